"""What FRR was told and what it says: configs, sessions, paths and their bandwidths."""
