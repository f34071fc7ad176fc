"""Reading the firewall of a node from its kernel, so that neither the node nor the machine needs nft or iptables."""
