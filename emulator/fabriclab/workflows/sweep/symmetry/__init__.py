"""Which failures are the same but for names. `classes.plan_sweep` is the way in."""
