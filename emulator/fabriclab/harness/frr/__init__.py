"""Asking FRR's daemons, over their own sockets."""
