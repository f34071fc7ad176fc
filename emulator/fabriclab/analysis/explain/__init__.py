"""Explains a route: where it came from, or where it was lost, and which config line decided."""
