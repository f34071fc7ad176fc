"""FRR images for the netns backend. Only `pull` in this package uses the network."""
