"""Reading the state of FRR's daemons over their own sockets."""
