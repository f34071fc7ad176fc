"""Questions to a deployed lab or a stored run."""
