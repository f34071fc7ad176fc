"""Finding features of a node that can drop or redirect packets, and that the forwarding model does not cover."""

import struct
from collections.abc import Iterator, Mapping
from ipaddress import ip_network

from ...backends.netlink import Netlink, attributes, if_supported, number, text
from ...model.kernel import ENCRYPTED_PORT, MAIN_TABLE, Effect, Scope
from .devices import XDP
from .fib import FibReplica
from .firewall.xtables import legacy_names
from .parsing import ENOUGH_HOPS
from .tc import OUR_PRIORITY, refused_port

_MODELLED = {"loopback", "veth", "dummy", "bridge", "device", "vrf", "vlan", "macvlan", "bond", "vxlan", ENCRYPTED_PORT}
# These take no frame from another interface, unless it is their member.
_SELF_CONTAINED = _MODELLED | {
    "geneve", "gre", "gretap", "ip6gre", "ip6gretap", "ipip", "sit", "ip6tnl", "wireguard", "tun", "ifb", "nlmon",
}  # fmt: skip

_GET_QDISC, _GET_FILTER, _TCA_KIND, _TCA_OPTIONS = 38, 46, 1, 2
_TC = struct.Struct("=BxxxiIII")
_CLSACT_HOOKS = (0xFFFFFFF2, 0xFFFFFFF3)
_NETEM = struct.Struct("=4xII12x")
_NETEM_CORRUPT, _NETEM_LOSS_MODEL = 4, 5
_TBF = struct.Struct("=8xI12xII4x")
_TBF_PARAMETERS, _TBF_RATE64, _TICK_S, _ETHERNET_HEADER = 1, 4, 64e-9, 14

_NETLINK_XFRM, _GET_XFRM_POLICY = 6, 21


def unmodelled(network: int, fib: FibReplica, sysctls: Mapping[str, str]) -> dict[str, Effect]:
    arptables = (f"the legacy arptables table {table}" for table in legacy_names(network, "arp"))
    filters = (*arptables, *_traffic_control(network, fib), *_ipsec(network))
    return {
        **dict(_interfaces(fib)),
        **dict.fromkeys((*_routes(fib), *_pinned_tunnels(fib)), Effect()),
        **dict(_hop_limits(sysctls)),
        **dict.fromkeys(filters, Effect(Scope.SESSIONS)),
    }


def _interfaces(fib: FibReplica) -> Iterator[tuple[str, Effect]]:
    for link in fib.links.values():
        if link.up and (kind := fib.kind(link)) not in _MODELLED:
            scope = Scope.INTERFACE if link.driver in _SELF_CONTAINED else Scope.TRAFFIC
            yield f"the {kind} interface {link.name}", Effect(Scope.SESSIONS if kind.startswith(XDP) else scope)
        if link.running and link.port and not link.port.forwarding:
            bridge = fib.links.get(link.master)
            if bridge and bridge.up and bridge.kind in _MODELLED:
                yield f"the bridge port {link.name}, whose state is not `forwarding`", Effect()


def _pinned_tunnels(fib: FibReplica) -> Iterator[str]:
    """The model follows a tunnel over all of a route's next hops. That is right only if all use the tunnel's parent."""
    for ifindex, remote in sorted(fib.switching.pinned_remotes()):
        tunnel = fib.links.get(ifindex)
        if not (tunnel and tunnel.up and (parent := fib.links.get(tunnel.parent)) and parent.table is None):
            continue
        master, host = fib.links.get(parent.master), ip_network(remote)
        table = (master and master.table) or MAIN_TABLE
        covering = ((table, str(host.supernet(new_prefix=length))) for length in range(host.prefixlen, -1, -1))
        groups = next(filter(None, map(fib.groups, covering)), ())
        if any(hop.interface != parent.name for group in groups[:1] for hop in group.hops):
            yield f"the tunnel {tunnel.name}, which is bound to {parent.name} although {remote} is routed elsewhere too"


def _hop_limits(sysctls: Mapping[str, str]) -> Iterator[tuple[str, Effect]]:
    for path, value in sysctls.items():
        if path.endswith(("/ip_default_ttl", "/hop_limit")) and "/all/" not in path and int(value) < ENOUGH_HOPS:
            yield f"a hop limit of {value} (net/{path})", Effect(family=4 if path.startswith("ipv4") else 6)


def _routes(fib: FibReplica) -> Iterator[str]:
    for route in {route for routes in fib.routes.values() for route in routes}:
        if route.selective:
            yield "a route that matches on source address or type of service"
        if any(hop.encapsulated for hop in fib.hops(route)):
            yield "a route that encapsulates packets"
        if 0 < route.hop_limit < ENOUGH_HOPS:
            yield f"a route with a hop limit of {route.hop_limit}"


def _traffic_control(network: int, fib: FibReplica) -> Iterator[str]:
    with Netlink(network) as kernel:
        for qdisc in kernel.dump(_GET_QDISC, bytes(_TC.size)):
            _, index, handle, _, _ = _TC.unpack_from(qdisc.body)
            if not handle or index not in fib.links:  # The kernel's defaults have no handle.
                continue
            settings = attributes(qdisc.body, _TC.size)
            kind, name = text(settings[_TCA_KIND]), fib.links[index].name
            parents = _CLSACT_HOOKS if kind == "clsact" else (handle,)
            filters = (
                each for parent in parents for each in kernel.dump(_GET_FILTER, _TC.pack(0, index, 0, parent, 0))
            )
            foreign = (each.body for each in filters if _TC.unpack_from(each.body)[-1] >> 16 != OUR_PRIORITY)
            if any(_split_from(fib, index, each) is None for each in foreign):
                yield f"a tc filter on {name}"
            if queue_loses(kind, settings.get(_TCA_OPTIONS, b"")):
                yield f"packet loss by {kind} on {name}"
            elif queue_refuses(kind, settings.get(_TCA_OPTIONS, b""), fib.links[index].mtu + _ETHERNET_HEADER):
                yield f"a {kind} queue on {name} whose burst or limit is less than a full-size packet"


def split_horizon(network: int, fib: FibReplica) -> Iterator[tuple[str, str]]:
    """The filters that keep the frames of one port of a bridge from a VXLAN device of that bridge."""
    if tunnels := [link for link in fib.links.values() if link.vxlan and link.port]:
        with Netlink(network) as kernel:
            for link in tunnels:
                for each in kernel.dump(_GET_FILTER, _TC.pack(0, link.ifindex, 0, _CLSACT_HOOKS[1], 0)):
                    if port := _split_from(fib, link.ifindex, each.body):
                        yield port, link.name


def _split_from(fib: FibReplica, ifindex: int, body: bytes) -> str | None:
    tunnel = fib.links[ifindex]
    if not (tunnel.vxlan and tunnel.port):
        return None
    port = refused_port(body)
    is_fellow = any(link.name == port and link.master == tunnel.master for link in fib.links.values())
    return port if is_fellow or not port else None


def queue_loses(kind: str, options: bytes) -> bool:
    """Whether a queueing discipline loses packets even when its queue is empty."""
    if kind != "netem":
        return kind in ("blackhole", "plug", "etf", "taprio") or (kind in ("pfifo", "bfifo") and not any(options))
    limit, loss = _NETEM.unpack_from(options)
    further = attributes(options, _NETEM.size)
    return bool(loss or not limit or _NETEM_LOSS_MODEL in further or any(further.get(_NETEM_CORRUPT, b"")[:4]))


def queue_refuses(kind: str, options: bytes, length: int) -> bool:
    """Whether a frame of this length can never fit in the queue."""
    if kind == "bfifo":
        return number(options) < length
    if kind != "tbf":
        return False
    settings = attributes(options)
    rate, limit, ticks = _TBF.unpack_from(settings[_TBF_PARAMETERS])
    if _TBF_RATE64 in settings:
        (rate,) = struct.unpack("=Q", settings[_TBF_RATE64])
    return bool(min(limit, rate * ticks * _TICK_S) < length)


def _ipsec(network: int) -> Iterator[str]:
    with if_supported(), Netlink(network, _NETLINK_XFRM) as kernel:
        if kernel.dump(_GET_XFRM_POLICY, b""):
            yield "an IPsec policy"
