"""Applying faults, drains and config changes to a running lab, and undoing them exactly."""
