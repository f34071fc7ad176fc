"""Starting and stopping nodes. Faults, settling and observation are written once, above this."""
