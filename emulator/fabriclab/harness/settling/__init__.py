"""Telling, from evidence and not from a quiet period, that a lab has stopped moving."""
