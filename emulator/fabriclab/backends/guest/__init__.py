"""Guest kernels, which run a lab that needs more than the machine's own kernel has."""
