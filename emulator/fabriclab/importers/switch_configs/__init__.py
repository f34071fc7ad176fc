"""A topology made from switches' own configs and a list of the cables between them."""
