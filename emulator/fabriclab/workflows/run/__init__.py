"""A lab's baseline and its scenarios."""
