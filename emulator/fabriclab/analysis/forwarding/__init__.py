"""What the kernels do with every packet. Start reading at `forwarding.Forwarding`."""
