"""A change, applied stage by stage."""
