"""What Cumulus Linux does that its files do not show, whether NVUE or ifupdown2 configures it."""

import hashlib

DEFAULT_MTU = 9216
MANAGEMENT_VRF = "mgmt"
SYSCTLS = {
    "net.ipv4.conf.all.arp_ignore": "1",
    "net.ipv4.conf.all.arp_announce": "2",
    "net.ipv4.fib_multipath_hash_policy": "1",
    "net.ipv6.fib_multipath_hash_policy": "1",
}
"""Where Cumulus's kernel settings differ from Linux's."""
WITHOUT_CLAGD = "clagd does not run: the pair's bonds share a system MAC, but nothing reacts if the peer link fails"


def switch_mac(name: str) -> str:
    """A switch has one MAC for its bridges and SVIs. It is not in the files, and must be the same in every run."""
    return "02:" + hashlib.sha256(name.encode()).digest()[:5].hex(":")
