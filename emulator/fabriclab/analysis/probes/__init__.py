"""Which probe packets to send, and what their fates show."""
