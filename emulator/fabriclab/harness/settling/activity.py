"""Work that a node has in hand: threads that want to run, timers that will change routes, and queued messages."""

import socket
from collections.abc import Iterator

from ...model.fabric import Port
from ..frr.bgp import families
from ..frr.zebra import route_updates
from ..kernel.parsing import Link
from .look import Look
from .timers import pending_timers

_CONTROLLER_SOCKET = "run/fabriclab/idle.sock"
_CONTROLLER_TIMEOUT_S = 30


def node_activity(look: Look, node: str) -> Iterator[str]:
    yield from _carriers(look, node)
    daemons = look.alive(node)
    if busy := look.routers[node].busy(daemons):
        yield f"{busy} is busy"
    yield from pending_timers(look, node)
    if "zebra" in daemons:
        look.counters[node, "zebra still changes routes"] = route_updates(look.routers[node])
    if "bgpd" in daemons:
        yield from _bgp_messages(look, node)
    if "exabgp" in daemons:
        yield from _controller(look, node)


def _carriers(look: Look, node: str) -> Iterator[str]:
    """The kernel tells FRR about a carrier in its own time."""
    for port in look.intent.fabric.ports_of[node]:
        near, far = _link(look, port), _link(look, look.cabling.peer_of[port])
        if near and far and not near.running == near.carrier == (near.up and far.up):
            yield f"the carrier of {port.interface} is changing"


def _link(look: Look, port: Port) -> Link | None:
    return look.watch.mirror(port.node).link_named(port.interface)


def _bgp_messages(look: Look, node: str) -> Iterator[str]:
    for name, entry in look.neighbors(node).items():
        stats = entry["messageStats"]
        counts = [stats[f"{kind}{way}"] for kind in ("updates", "routeRefresh") for way in ("Sent", "Recv")]
        look.counters[node, f"BGP updates still pass to or from {name}"] = counts, entry["connectionsEstablished"]
        unsent = any(settings.get("packetQueueLength") for settings in families(entry).values())
        # A router with many neighbours always has some keepalive queued. If it is an update, a counter will move.
        if entry["bgpState"] == "Clearing" or stats["depthInq"] > 1 or stats["depthOutq"] > 1 or unsent:
            yield f"bgpd has messages queued for {name}"


def _controller(look: Look, node: str) -> Iterator[str]:
    """An aggregation controller answers with what it still has to do, or with an empty line."""
    with socket.socket(socket.AF_UNIX) as controller:
        controller.settimeout(_CONTROLLER_TIMEOUT_S)
        try:
            controller.connect(str(look.nodes[node].root / _CONTROLLER_SOCKET))
            with controller.makefile() as answer:
                line = answer.readline()
        except FileNotFoundError:
            return
        except OSError:
            line = ""
    if line != "\n":
        yield line.strip() or "the aggregation controller does not answer"
