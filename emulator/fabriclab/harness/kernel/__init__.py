"""Reading the nodes' kernels: their state at one moment, and every change during a step."""
