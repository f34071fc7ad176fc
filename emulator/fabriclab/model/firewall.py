"""A node's firewall rules, in one form for nftables and iptables.

Counters, comments and statements that cannot change a packet's fate, such as `log`, are not recorded.
"""

from dataclasses import dataclass
from enum import StrEnum

PROTOCOLS = {
    "icmp": 1, "igmp": 2, "tcp": 6, "udp": 17, "gre": 47, "esp": 50, "ah": 51, "icmpv6": 58, "ospf": 89, "pim": 103,
    "vrrp": 112, "sctp": 132,
}  # fmt: skip
WITH_PORTS = ("tcp", "udp", "sctp")


class Key(StrEnum):
    """What the model knows of a packet. A match on anything else, such as `limit`, may or may not hold."""

    FAMILY = "family"
    """ip, ip6 or arp."""
    ETHER_TYPE = "ether type"
    SOURCE = "saddr"
    DESTINATION = "daddr"
    SOURCE_TYPE = "saddr type"
    DESTINATION_TYPE = "daddr type"
    """unicast, local, broadcast or multicast."""
    PACKET_TYPE = "pkttype"
    """host, broadcast, multicast or other."""
    PROTOCOL = "protocol"
    SOURCE_PORT = "sport"
    PORT = "dport"
    TCP_FLAGS = "tcp flags"
    ICMP_TYPE = "icmp type"
    ICMP_CODE = "icmp code"
    ARP_OPERATION = "arp operation"
    HOP_LIMIT = "ttl"
    FRAGMENT = "frag-off"
    STATE = "ct state"
    INCOMING = "iifname"
    OUTGOING = "oifname"
    VRF_MEMBER = "sdifname"
    """The interface by which a packet came into a VRF."""
    BRIDGE_IN = "ibrname"
    BRIDGE_OUT = "obrname"
    PORT_IN = "physdev-in"
    PORT_OUT = "physdev-out"
    """The bridge ports of a packet that br_netfilter shows to the IP hooks."""


ADDRESS_KEYS = (Key.SOURCE, Key.DESTINATION)
INTERFACE_KEYS = (Key.INCOMING, Key.OUTGOING, Key.VRF_MEMBER, Key.BRIDGE_IN, Key.BRIDGE_OUT, Key.PORT_IN, Key.PORT_OUT)
WORD_KEYS = (Key.FAMILY, Key.SOURCE_TYPE, Key.DESTINATION_TYPE, Key.PACKET_TYPE, Key.STATE)
ANYTHING = "*"


@dataclass(frozen=True)
class Match:
    """Holds if the packet fits one of the elements."""

    keys: tuple[str, ...]
    """One, or several for a concatenation."""
    elements: tuple[tuple[str, ...], ...] = ((ANYTHING,),)
    """Each has a value for each key: a word, a number, a prefix, a range `low-high`, or a name that may end in `*`."""
    negated: bool = False
    mask: int | None = None
    """The bits of a number that are compared."""

    @classmethod
    def of(cls, key: str, *values: str, negated: bool = False, mask: int | None = None) -> "Match":
        return cls((str(key),), tuple((value,) for value in values), negated, mask)


@dataclass(frozen=True)
class FirewallRule:
    position: int
    """Its place in the chain, from 1. A rule with several outcomes, such as a verdict map, is recorded for each."""
    matches: tuple[Match, ...]
    action: str
    """accept, drop, reject, jump, goto, return or notrack. Anything else, such as masquerade, is not modelled."""
    target: str = ""
    """The chain of a jump or a goto."""


@dataclass(frozen=True)
class Chain:
    name: str
    rules: tuple[FirewallRule, ...] = ()
    hook: str | None = None
    """For a base chain: ingress, prerouting, input, forward, output, postrouting or egress."""
    priority: int = 0
    policy: str = "accept"
    devices: tuple[str, ...] = ()
    """The interfaces of an ingress or egress hook."""
    nat: bool = False
    """It sees a packet only if connection tracking does."""


@dataclass(frozen=True)
class FirewallTable:
    family: str
    """ip, ip6, inet, arp, bridge or netdev."""
    name: str
    chains: tuple[Chain, ...]
    legacy: bool = False
    """It belongs to iptables-legacy, and not to nftables."""


@dataclass(frozen=True)
class Ruleset:
    tables: tuple[FirewallTable, ...] = ()
    """Without those that are dormant, or that can only accept."""
    bridged: tuple[str, ...] = ()
    """The families, of ip, ip6 and arp, whose hooks br_netfilter also shows bridged packets to."""
