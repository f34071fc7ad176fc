"""Other people's formats, one module or folder for each. An importer knows nothing about our lab file."""
