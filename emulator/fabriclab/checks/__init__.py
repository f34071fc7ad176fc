"""One file a check. Each judges a recording, and none touches a lab."""
