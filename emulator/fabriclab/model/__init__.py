"""Plain data that every other package shares. Speeds are in bits a second; prefixes are canonical text."""
