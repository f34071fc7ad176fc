"""What a change does to routing."""
