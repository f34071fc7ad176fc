"""Expectations about the routes that a router has, from BGP or another source, and those that it sends."""

from collections.abc import Iterator
from dataclasses import replace

from ..analysis.cabling import Cabling
from ..analysis.frr.bandwidth import same_bandwidth
from ..analysis.frr.config import aliases_of, shown_name, unclear_name, without_aliases
from ..analysis.frr.down_sessions import DownSessions, carries, why_down
from ..analysis.frr.routers import advertised, bgp_of, config_of, held_paths, local_preference, router_of, spellings
from ..analysis.frr.sessions import Session
from ..common.text import listed
from ..common.units import format_speed
from ..model.bgp import BgpPath
from ..model.expectation import Advertises, HasRoute
from ..model.kernel import HopGroup
from ..model.result import Finding, Severity
from .base import CannotJudge, StepContext
from .causes.missing_route import explain


def has_route(context: StepContext, wanted: HasRoute) -> Finding | None:
    node, prefix = wanted.node, wanted.prefix
    if protocols := _other_protocols(context, wanted):
        message = f"{node} should not have that route to {prefix}, but has it from {listed(protocols)}"
        return (
            None
            if wanted.present
            else Finding("expected-no-route", Severity.FAILURE, (node,), message, prefixes=(prefix,))
        )
    if not _runs_no_bgp(context, wanted):
        _require_bgp(context, node)
    paths = [path for path in held_paths(context.snapshot, node, prefix) if path.valid or path.neighbor]
    differences = [(path, list(_differences(context, wanted, path))) for path in paths]
    if not wanted.present:
        if senders := [_sender(context, node, path) for path, different in differences if not different]:
            message = f"{node} should not have that route to {prefix}, but has it from {listed(senders)}"
            return Finding("expected-no-route", Severity.FAILURE, (node,), message, prefixes=(prefix,))
        if wanted.via and not _could_send(context, wanted.via, node):
            raise CannotJudge(f"{wanted.via} is not a neighbour of {node}, so no route could come from it")
        _require_an_offer(context, wanted)
        return None
    if any(path.valid and not different for path, different in differences):
        return None
    if paths:
        path, different = min(differences, key=lambda each: len(each[1]))
        nearest = f"the nearest, from {_sender(context, node, path)}, has {listed(different) or 'no usable next hop'}"
        message = f"{node} has no path to {prefix} as expected: {nearest}"
        return Finding("expected-route", Severity.FAILURE, (node,), message, prefixes=(prefix,))
    root = explain(context, node, prefix)
    cause, advice = (root.cause, root.advice) if root else (None, None)
    message = f"{node} should have a route to {prefix}, and has none"
    return Finding("expected-route", Severity.FAILURE, (node,), message, (), cause, advice, (prefix,))


def _require_an_offer(context: StepContext, wanted: HasRoute) -> None:
    """A route that nobody could offer says nothing of the policy that is to keep it out."""
    down, family = DownSessions(context.snapshot, context.baseline, context.sessions), _family(wanted.prefix)
    sessions = [each for each in context.sessions[wanted.node].values() if wanted.via in (None, each.peer)]
    sessions = [each for each in sessions if family in each.neighbor.families]
    if sessions and all(down.was_never_up(each, family) for each in sessions):
        raise CannotJudge(f"{why_down(sessions[0], family)}, so no route could come over it")
    if obstacle := down.before_prefix(wanted.via or wanted.node, wanted.prefix):
        raise CannotJudge(f"{obstacle}, so {wanted.prefix} could not come to {wanted.node} whatever the policy")


def _family(prefix: str) -> int:
    return 6 if ":" in prefix else 4


def _could_send(context: StepContext, sender: str, node: str) -> bool:
    peers = {node, *(session.peer for session in context.sessions[node].values())}
    return sender in peers or bool(_interfaces_towards(context, node, sender))


def _differences(context: StepContext, wanted: HasRoute, path: BgpPath) -> Iterator[str]:
    for name, expected, found in (
        ("neighbour", wanted.via, _sender(context, wanted.node, path)),
        ("AS path", wanted.as_path, path.as_path),
        ("local preference", wanted.local_preference, local_preference(path)),
        ("MED", wanted.med, path.med or 0),
    ):
        if expected is not None and expected != found:
            yield f"{name} {found}, not {expected}"
    aliases = aliases_of(config_of(context.snapshot, wanted.node))
    if alias := unclear_name(path.communities, aliases, wanted.communities):
        raise CannotJudge(f"{wanted.node} shows a community as {alias}, and its config does not settle which that is")
    held = without_aliases(path.communities, aliases)
    if missing := [community for community in wanted.communities if shown_name(community) not in held]:
        yield f"no community {listed(missing)}"
    scale = context.intent.ucmp.scale
    if wanted.bandwidth is not None and path.bandwidth is None:
        yield "no link bandwidth"
    elif wanted.bandwidth is not None and not same_bandwidth(wanted.bandwidth / scale, path.bandwidth or 0):
        yield f"bandwidth {format_speed((path.bandwidth or 0) * scale)}, not {format_speed(wanted.bandwidth)}"


def _sender(context: StepContext, node: str, path: BgpPath) -> str:
    session = context.sessions[node].get(path.neighbor or "")
    return (session.peer or session.neighbor.name) if session else node


def advertises(context: StepContext, wanted: Advertises) -> Finding | None:
    node, prefix = wanted.node, wanted.prefix
    _require_bgp(context, node)
    sessions = [session for session in context.sessions[node].values() if session.peer == wanted.to]
    if not sessions:
        raise CannotJudge(f"{node} has no BGP session with {wanted.to}")
    sent = any(each in advertised(context.snapshot, session) for session in sessions for each in spellings(prefix))
    if not sent and not wanted.present:
        _require_a_choice(context, wanted, sessions)
    if sent == wanted.present:
        return None
    if not wanted.present:
        message = f"{node} should not advertise {prefix} to {wanted.to}, but does"
        return Finding("expected-not-advertised", Severity.FAILURE, (node, wanted.to), message, prefixes=(prefix,))
    message = f"{node} should advertise {prefix} to {wanted.to}, but does not"
    cause = None if any(session.neighbor.established for session in sessions) else "their session is down"
    return Finding("expected-advertised", Severity.FAILURE, (node, wanted.to), message, (), cause, prefixes=(prefix,))


def _require_a_choice(context: StepContext, wanted: Advertises, sessions: list[Session]) -> None:
    """A router keeps a route back only if it could have had it, and could have sent it."""
    down, family = DownSessions(context.snapshot, context.baseline, context.sessions), _family(wanted.prefix)
    idle = [each for each in sessions if down.is_idle(each, family)]
    if idle and not any(carries(each, family) for each in sessions):
        raise CannotJudge(f"{why_down(idle[0], family)}, so nothing could be sent over it")
    if obstacle := down.before_prefix(wanted.node, wanted.prefix):
        raise CannotJudge(f"{obstacle}, so {wanted.node} has no route to {wanted.prefix} to keep back")


def _require_bgp(context: StepContext, node: str) -> None:
    if not bgp_of(context.snapshot, node):
        raise CannotJudge(f"{node} has no BGP table to look in")


def _names_bgp_attributes(wanted: HasRoute) -> bool:
    return replace(wanted, via=None) != HasRoute(wanted.node, wanted.prefix, wanted.present)


def _other_protocols(context: StepContext, wanted: HasRoute) -> list[str]:
    """Those, apart from BGP, whose route in the kernel fits."""
    state = context.snapshot.nodes.get(wanted.node)
    if not state or _names_bgp_attributes(wanted):
        return []
    return [
        group.protocol
        for prefix in spellings(wanted.prefix)
        for group in state.kernel.routes_to(prefix)
        if group.protocol != "bgp"
        if wanted.via is None or _leads_to(context, wanted.node, group, wanted.via)
    ]


def _leads_to(context: StepContext, node: str, group: HopGroup, via: str) -> bool:
    """By a gateway that the neighbour holds, or by a route that only names the interface towards it."""
    far = context.snapshot.nodes.get(via)
    held = {a.partition("/")[0] for each in far.kernel.interfaces.values() for a in each.addresses} if far else ()
    towards = () if group.protocol == "kernel" else _interfaces_towards(context, node, via)
    return any(hop.gateway in held if hop.gateway else hop.interface in towards for hop in group.hops)


def _interfaces_towards(context: StepContext, node: str, other: str) -> list[str]:
    """Those of a node that are cabled to another, directly or through bridges."""
    cabling = Cabling(context.intent.fabric, context.snapshot.conditions)
    ports = context.intent.fabric.ports_of[node]
    return [port.interface for port in ports if any(far.node == other for far in cabling.segment(port))]


def _runs_no_bgp(context: StepContext, wanted: HasRoute) -> bool:
    """Whether the kernel's table is all there is to look in."""
    router = router_of(context.snapshot, wanted.node)
    return (
        bool(router)
        and not config_of(context.snapshot, wanted.node).bgp.statements
        and not _names_bgp_attributes(wanted)
    )
