"""Which route-map entries and list entries a route matched."""
