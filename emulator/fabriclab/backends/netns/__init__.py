"""The embedded backend: a lab made of Linux namespaces, with neither root nor Docker."""
