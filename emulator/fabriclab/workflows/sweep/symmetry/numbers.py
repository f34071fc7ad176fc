"""Facts about prefixes and ASNs themselves: what a router can tell from the number alone."""

from collections.abc import Iterable, Iterator
from ipaddress import IPv4Network, IPv6Network, ip_network

from .facts import Fact, Symbol, pinned, prefix

# Ranges that FRR or the kernel treat unlike others.
_SPECIAL = (
    *("0.0.0.0/0", "0.0.0.0/8", "0.0.0.0/32", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/4", "240.0.0.0/4"),
    "169.254.0.1/32",
    *("::/0", "::/96", "::/128", "::1/128", "::ffff:0:0/96", "fe80::/10", "fec0::/10", "ff00::/8"),
)
_RESERVED_ASNS = (0, 23456, 65535, 2**32 - 1)


def number_facts(symbols: Iterable[Symbol]) -> Iterator[Fact]:
    prefixes = set(map(prefix, _SPECIAL))
    yield from map(pinned, sorted(prefixes))
    for symbol in symbols:
        if symbol.kind == "prefix":
            prefixes.add(symbol)
        elif symbol.kind == "asn":
            asn = int(symbol.name)
            yield pinned(symbol) if asn in _RESERVED_ASNS else ("asn", symbol, asn < 2**16)
    yield from _nesting([ip_network(symbol.name) for symbol in prefixes])


def _nesting(networks: list[IPv4Network | IPv6Network]) -> Iterator[Fact]:
    """Lengths, and what lies in what, are all that a prefix-list, an aggregate or a look-up can see."""
    around: list[IPv4Network | IPv6Network] = []
    for network in sorted(networks, key=lambda each: (each.version, int(each.network_address), each.prefixlen)):
        while around and network.network_address not in around[-1]:
            around.pop()
        if around:
            outer = around[-1]
            edges = (
                network.network_address == outer.network_address,
                network.broadcast_address == outer.broadcast_address,
            )
            # A subnet's first and last addresses are not ordinary ones, unless it has no others.
            special = edges if network.num_addresses == 1 and outer.num_addresses > 2 else None
            yield "within", prefix(str(network)), prefix(str(outer)), network.prefixlen, special
        around.append(network)
