"""From a fabric to a containerlab topology with FRR and ExaBGP configs."""
