"""Waiting for OSPF, IS-IS and BFD to find the neighbours that are there, and to lose those that are not."""

from collections.abc import Iterator

from ...model.fabric import Port
from ..frr.bgp import Json
from ..frr.igp import IGPS, IgpInterface, isis_databases
from .look import Look

# Beyond two hellos: enough for two retransmissions of a database exchange, or for a round of IS-IS CSNPs.
_EXCHANGE_S = 12.0
# BFD sends once a second until it is up.
_BFD_HANDSHAKE_S = 5.0


def igp_pending(look: Look, still_s: float) -> Iterator[str]:
    """`still_s` is how long no kernel has changed. What has not formed after that many hellos never will."""
    for daemon, (protocol, read) in IGPS.items():
        routers = {node: read(look.routers[node]) for node in look.running(daemon)}
        interfaces = {Port(node, name): each for node, listed in routers.items() for name, each in listed.items()}
        for port, interface in interfaces.items():
            look.counters[port.node, f"{protocol} neighbours on {port.interface} still change"] = interface.adjacent
            if phrase := _adjacency(interface, _heard(look, port, interfaces), still_s):
                yield f"{port.node}: {protocol} on {port.interface} {phrase}"
        if daemon == "isisd" and still_s < _EXCHANGE_S:
            yield from _isis_flooding(look, interfaces)


def _heard(look: Look, port: Port, interfaces: dict[Port, IgpInterface]) -> list[IgpInterface] | None:
    far_ends = _far_ends(look, port)
    return None if far_ends is None else [interfaces[far] for far in far_ends if far in interfaces]


def _adjacency(interface: IgpInterface, heard: list[IgpInterface] | None, still_s: float) -> str | None:
    if heard is not None and len(interface.adjacent) > len(heard):
        return "has yet to notice that a neighbour has gone"
    if interface.unacknowledged:
        return "has link states to flood"
    possible = sum(other.terms == interface.terms for other in heard or ())
    if interface.electing and (possible or interface.adjacent):
        return "has yet to elect a designated router"
    incomplete = len(interface.adjacent) < possible or (interface.forming and (possible or heard is None))
    unheard = heard is None and not interface.adjacent
    if (incomplete or unheard) and still_s < 2 * interface.hello_s + _EXCHANGE_S:
        return "has yet to form an adjacency"
    return None


def _isis_flooding(look: Look, interfaces: dict[Port, IgpInterface]) -> Iterator[str]:
    databases = {node: dict(isis_databases(look.routers[node])) for node in look.running("isisd")}
    for node, database in databases.items():
        look.counters[node, "the IS-IS database still changes"] = database
    for port, interface in interfaces.items():
        for far in _far_ends(look, port) or ():
            levels = interface.levels & interfaces[far].levels if far in interfaces else set()
            if any(databases[port.node].get(level) != databases[far.node].get(level) for level in levels):
                yield f"{port.node}: the IS-IS database differs from that of {far.node}"


def bfd_pending(look: Look, still_s: float) -> Iterator[str]:
    peers: dict[str, list[Json]] = {n: look.routers[n].json("bfdd", "show bfd peers") for n in look.running("bfdd")}
    speakers = {Port(node, peer.get("interface", "")) for node, listed in peers.items() for peer in listed}
    for node, listed in peers.items():
        look.counters[node, "BFD sessions still change"] = [peer["status"] for peer in listed]
        for peer in listed:
            far_ends = _far_ends(look, Port(node, peer.get("interface", "")))
            if peer["status"] == "up":
                alive = any(far.node in peers for far in far_ends or ())
                if not (alive or (far_ends is None and look.reaches(node, peer["peer"]))):
                    yield f"{node}: BFD has yet to notice that {peer['peer']} has gone"
            elif peer["status"] != "shutdown" and still_s < _BFD_HANDSHAKE_S:
                answers = any({far, Port(far.node, "")} & speakers for far in far_ends or ())
                if answers or (far_ends is None and look.reaches(node, peer["peer"])):
                    yield f"{node}: BFD with {peer['peer']} has yet to come up"


def _far_ends(look: Look, port: Port) -> list[Port] | None:
    """The interfaces that one can exchange packets with. None if it is no cabled port, nor a bridge of such ports."""
    interfaces = look.watch.interfaces(port.node)
    cabled = [
        own
        for own in look.intent.fabric.ports_of[port.node]
        if own.interface in interfaces and port.interface in (own.interface, interfaces[own.interface].master)
    ]
    if not cabled:
        return [] if port.interface in interfaces and interfaces[port.interface].kind == "dummy" else None
    found = []
    for far in (far for own in cabled for far in look.cabling.working_segment(own)):
        master = getattr(look.watch.interfaces(far.node).get(far.interface), "master", None)
        if master and "zebra" not in look.alive(far.node):
            return None  # A host that acts as a switch hides who is behind it.
        found.append(Port(far.node, master or far.interface))
    return found
