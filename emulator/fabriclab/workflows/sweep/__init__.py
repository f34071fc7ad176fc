"""Every failure of a lab, ranked."""

MAX_JOBS = 64
