"""The lab file's schema. A field has the name of the model field that it sets; its key in the file is its alias."""
