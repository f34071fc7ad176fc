"""Doing things to a running lab, and undoing them exactly."""
