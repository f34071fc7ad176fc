"""Deciding that a lab has converged, from the state of its daemons and not from a period of silence."""
