"""Reading a containerlab topology as containerlab does, and saying what of it cannot run here."""
