"""A live lab: its supervisor, faults, settling, observers and probes."""
