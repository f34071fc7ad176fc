"""Each kind of expectation: the cases that its patterns cover, and whether each one holds."""
