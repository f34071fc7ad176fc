"""The checks. Each is a pure function of one step of a recording, and declares its codes with `@check`."""
