"""Running part of a design: ExaBGP stands in for the rest, and parallel links run as one."""
