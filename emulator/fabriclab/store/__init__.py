"""Output folders: what they hold, and reading and writing it."""
