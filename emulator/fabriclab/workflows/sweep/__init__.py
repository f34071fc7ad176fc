"""Every failure of a lab, ranked."""
