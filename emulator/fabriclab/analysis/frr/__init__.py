"""FRR's side of a snapshot: configs, sessions, BGP paths and their bandwidths."""
