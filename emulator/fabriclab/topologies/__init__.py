"""Families of fabrics, one a file, and the parts that they are built from."""
