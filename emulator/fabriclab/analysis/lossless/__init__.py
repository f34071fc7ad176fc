"""Lossless Ethernet: the paths that RoCE takes, and what they need of each port."""
