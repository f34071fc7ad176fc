"""Sizing a design. `sizing.make_plan` is the way in."""
