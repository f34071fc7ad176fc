"""Reading and writing our lab file. Each section's schema is in the same module as its reader.

A schema field has the name of the model field that it sets. Its key in the file is its alias.
"""
