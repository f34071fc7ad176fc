"""Probe packets, which test the forwarding model's answers with real traffic, and packet captures."""
