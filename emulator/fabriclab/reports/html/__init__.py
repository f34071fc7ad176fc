"""One offline page for a change request."""
