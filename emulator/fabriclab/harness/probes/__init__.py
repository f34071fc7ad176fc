"""Real packets, as a second witness beside the forwarding model. They are sent by processes of their own."""
