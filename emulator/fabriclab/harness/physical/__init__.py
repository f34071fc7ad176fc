"""What a link has beyond its veth pair: MACsec and delay."""
