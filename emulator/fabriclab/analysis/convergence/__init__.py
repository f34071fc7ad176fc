"""What happened between two snapshots. `timeline.timeline` is the way in."""
