"""One file a family of fabrics."""
