"""What may change a packet's fate in a node, and is not in the recording."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ...backends.linux import in_network
from ...backends.netlink import Netlink, attributes, if_supported, text
from ...model.kernel import ENCRYPTED_PORT
from .mirror import Mirror
from .nftables import firewall_tables

_PLAIN_INTERFACES = {"loopback", "veth", "dummy", "bridge", "device", ENCRYPTED_PORT}

_GET_QDISC, _GET_FILTER, _TCA_KIND, _TCA_OPTIONS = 38, 46, 1, 2
_TC = struct.Struct("=BxxxiIII")
_CLSACT_HOOKS = (0xFFFFFFF2, 0xFFFFFFF3)
_NETEM = struct.Struct("=4xII12x")
_NETEM_CORRUPT, _NETEM_LOSS_MODEL = 4, 5

_NETLINK_XFRM, _GET_XFRM_POLICY = 6, 21


def unmodelled(network: int, mirror: Mirror) -> tuple[str, ...]:
    found = (*_interfaces(mirror), *_routes(mirror), *_firewalls(network), *_traffic_control(network, mirror))
    return tuple(dict.fromkeys((*found, *_ipsec(network))))


def _interfaces(mirror: Mirror) -> Iterator[str]:
    for link in mirror.links.values():
        if link.up and link.kind not in _PLAIN_INTERFACES:
            yield f"the {link.kind} interface {link.name}"


def _routes(mirror: Mirror) -> Iterator[str]:
    for route in {route for routes in mirror.routes.values() for route in routes}:
        if route.selective:
            yield "a route that matches on source address or type of service"
        if any(hop.encapsulated for hop in mirror.hops(route)):
            yield "a route that encapsulates packets"


def _firewalls(network: int) -> Iterator[str]:
    yield from (f"firewall rules in the table {table}" for table in firewall_tables(network))
    for listing in ("ip_tables_names", "ip6_tables_names"):
        tables = []
        with in_network(network), suppress(FileNotFoundError, PermissionError):
            tables = Path("/proc/thread-self/net", listing).read_text().split()
        yield from (f"the legacy iptables table {table}" for table in tables)


def _traffic_control(network: int, mirror: Mirror) -> Iterator[str]:
    with Netlink(network) as kernel:
        for qdisc in kernel.dump(_GET_QDISC, bytes(_TC.size)):
            _, index, handle, _, _ = _TC.unpack_from(qdisc.body)
            if not handle or index not in mirror.links:  # The kernel's defaults have no handle.
                continue
            settings = attributes(qdisc.body, _TC.size)
            kind, name = text(settings[_TCA_KIND]), mirror.links[index].name
            parents = _CLSACT_HOOKS if kind == "clsact" else (handle,)
            if any(kernel.dump(_GET_FILTER, _TC.pack(0, index, 0, parent, 0)) for parent in parents):
                yield f"a tc filter on {name}"
            if queue_loses(kind, settings.get(_TCA_OPTIONS, b"")):
                yield f"packet loss by {kind} on {name}"


def queue_loses(kind: str, options: bytes) -> bool:
    """Whether it loses packets even when it is empty."""
    if kind != "netem":
        return kind in ("blackhole", "plug") or (kind in ("pfifo", "bfifo") and not any(options))
    limit, loss = _NETEM.unpack_from(options)
    further = attributes(options, _NETEM.size)
    return bool(loss or not limit or _NETEM_LOSS_MODEL in further or any(further.get(_NETEM_CORRUPT, b"")[:4]))


def _ipsec(network: int) -> Iterator[str]:
    with if_supported(), Netlink(network, _NETLINK_XFRM) as kernel:
        if kernel.dump(_GET_XFRM_POLICY, b""):
            yield "an IPsec policy"
