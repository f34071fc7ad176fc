"""What the kernels do with every packet. `forwarding.Forwarding` is the way in."""
