"""Finds the failures that differ only in names, so that one can be run for all. Start at `classes.plan_sweep`."""
