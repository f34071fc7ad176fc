"""Run, sweep, diff and rollout: each drives labs, judges them, and shows its result."""
