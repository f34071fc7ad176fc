"""Reaching a supervisor that runs in a guest kernel, as if it ran on the machine."""
