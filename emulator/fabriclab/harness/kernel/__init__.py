"""KernelReading the kernels of a lab's nodes, at one moment and over time."""
