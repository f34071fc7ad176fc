"""BFD that is configured is up. A session that never came up protects nothing, and FRR routes on without a word."""

from collections.abc import Iterator
from ipaddress import ip_address

from ..analysis.frr.config import Statement
from ..analysis.frr.routers import config_of, router_of
from ..analysis.frr.sessions import BfdSession, DownReason, bfd_sessions
from ..analysis.intent.addresses import parse_addresses
from ..model.recording import BfdPeer
from .base import StepContext
from .causes.cause import Cause

_ASK = "fabriclab exec LAB {} -- vtysh -c 'show bfd peers'"


def configured_bfd(context: StepContext) -> list[BfdSession]:
    """Those that bfdd has, and those that BGP should have asked it for. One whose BGP session is down is left to it."""
    found = bfd_sessions(context.intent.fabric, context.snapshot, context.baseline)
    return [*(session for session in found if not _follows_bgp(context, session)), *_unregistered(context)]


def _follows_bgp(context: StepContext, session: BfdSession) -> bool:
    end = session.end
    if end.status == "up":
        return False
    return ip_address(end.address).is_unspecified or any(
        not each.neighbor.established
        and each.neighbor.address == end.address
        and (not each.neighbor.interface or end.interface in ("", each.neighbor.interface))
        for each in context.sessions[session.node].values()
    )


def _unregistered(context: StepContext) -> Iterator[BfdSession]:
    for node, own in context.sessions.items():
        if not (router := router_of(context.snapshot, node)) or router.bfd is None:
            continue
        known, config = {end.address for end in router.bfd}, config_of(context.snapshot, node)
        for name, each in own.items():
            wanted = any(line.words[2] == "bfd" for line in config.neighbors.get(name, ()))
            if wanted and each.neighbor.established and (address := each.neighbor.address) and address not in known:
                end = BfdPeer(address, "missing")
                yield BfdSession(node, end, each.peer, each.port, each.peer_port, down_reason=each.down_reason)


def bfd_excuse(context: StepContext, session: BfdSession) -> DownReason | None:
    """A failure can also leave two routers cabled together, and without a route to each other."""
    if session.down_reason is DownReason.OUTSIDE and not session.peer and not _may_be_outside(context, session):
        return None
    conditions = context.snapshot.conditions
    failed = conditions.down or conditions.powered_off or conditions.drops or conditions.crashed
    if session.down_reason or session.port or not failed:
        return session.down_reason
    ends = [(session.node, session.end), (session.peer, session.mirror)]
    traces = (context.forwarding.trace(node, end.address) for node, end in ends if node and end and end.multihop)
    return DownReason.CUT if any(trace.delivered < 1 - 1e-9 for trace in traces) else None


def _may_be_outside(context: StepContext, session: BfdSession) -> bool:
    """Whether a line beyond the `bfd` block has the address or its subnet. Otherwise the address is mistyped."""
    lines = (line for line in config_of(context.snapshot, session.node).statements if not line.within("bfd"))
    named = [word for line in lines for word in (line.words if line.within("interface") else _addresses(line))]
    interfaces = context.snapshot.nodes[session.node].kernel.interfaces
    named += (address for interface in interfaces.values() for address in interface.addresses)
    address = ip_address(session.end.address)
    return address.is_link_local or any(address in each.network for each in parse_addresses(named))


def _addresses(line: Statement) -> Iterator[str]:
    """Not prefixes: a static route or a prefix-list can cover any address."""
    return (word for word in line.words if "/" not in word)


def why_bfd_down(context: StepContext, session: BfdSession) -> Cause:
    """Both ends give the same cause."""
    node, end, peer = session.node, session.end, session.peer
    if not peer:
        cause = f"no node has {end.address}, and it is no neighbour, next hop or address on a subnet of {node}"
        return Cause("bfd-down", cause, f"correct the `peer` line on {node}, or remove it", (node,))
    if end.status == "missing":
        cause = f"bgpd on {node} has `bfd` for the neighbour, but bfdd has no session to it"
        return Cause("bfd-down", cause, f"ask FRR: {_ASK.format(node)}", (node,))
    router = router_of(context.snapshot, peer)
    if peer in context.snapshot.nodes and not (router and "bfdd" in router.daemons):
        advice = f"set bfdd=yes in {peer}'s daemons file, and configure BFD there, or " if router else ""
        return Cause("bfd-down", f"{peer} does not run bfdd", f"{advice}remove BFD on {node}", (peer,))
    first, second = sorted((node, peer))
    if session.mirror:
        advice = f"look for two passive ends, a minimum TTL, a filter or a missing route: {_ASK.format(first)}"
        return Cause("bfd-down", f"{first} and {second} both have the session, and it has not come up", advice)
    if _differs_in_hops(context, session):
        advice = "give both ends the same `multihop`, `ebgp-multihop` and `update-source` settings"
        return Cause("bfd-down", f"one of {first} and {second} runs multihop BFD, and the other single-hop", advice)
    return Cause(
        "bfd-down",
        f"{node} sends BFD to {end.address}, but {peer} has no BFD session from that address to {node}",
        f"configure BFD on {peer} too, correct the addresses, or remove it on {node}",
        (peer,),
    )


def _differs_in_hops(context: StepContext, session: BfdSession) -> bool:
    end, router = session.end, router_of(context.snapshot, session.peer)
    return any(
        far.multihop != end.multihop and (far.address == end.local_address or far.local_address == end.address)
        for far in (router.bfd or () if router else ())
    )
