"""The command line: one file a verb or a close group, and no logic."""
