"""What the user asserted about this step holds. An assertion that cannot be judged is an error, never a pass."""

from collections.abc import Iterator
from ipaddress import ip_network

from ..analysis.endpoints import host_addresses
from ..analysis.frr.bandwidth import same_bandwidth
from ..analysis.frr.routers import advertised, bgp_of, local_preference
from ..model.bgp import BgpPath, BgpState
from ..model.expectation import Advertises, Expectation, HasRoute, Reach, Split
from ..model.result import Finding, Severity, Trace
from ..model.units import format_speed
from ..model.wording import counted, listed
from .base import StepContext, Verdict
from .causes.missing_route import explain
from .expectation_routes import interfaces_towards, other_protocols, runs_no_bgp

_ROUNDING = 1e-9


class _CannotJudge(Exception):
    pass


def check(context: StepContext) -> Verdict:
    expectations = context.record.step.expectations
    findings = tuple(finding for each in expectations if (finding := _judge(context, each)))
    met = f"{len(expectations) - len(findings)} of {counted(len(expectations), 'expectation')} met"
    return Verdict(len(expectations), met if expectations else "nothing is expected of this step", findings)


def _judge(context: StepContext, expectation: Expectation) -> Finding | None:
    try:
        match expectation:
            case Reach():
                return next(_reach(context, expectation), None)
            case Split():
                return next(_split(context, expectation), None)
            case HasRoute():
                return _has_route(context, expectation)
            case Advertises():
                return _advertises(context, expectation)
    except _CannotJudge as reason:
        node = expectation.source if isinstance(expectation, Reach | Split) else expectation.node
        message = f"a {expectation.kind} expectation on {node} could not be judged"
        return Finding("expectation-not-judged", Severity.ERROR, (node,), message, cause=str(reason))


def _reach(context: StepContext, wanted: Reach) -> Iterator[Finding]:
    source = wanted.source
    if source in context.snapshot.conditions.powered_off:
        if wanted.reachable:
            message = f"{source} should reach {wanted.destination}, but is powered off"
            yield Finding("expected-reachable", Severity.FAILURE, (source,), message)
        return
    traces = _traces(context, source, wanted.destination)
    for address, trace in traces.items():
        lost = trace.looped + sum(trace.dropped.values())
        if wanted.reachable and lost > 0:
            where = f"is dropped at {listed(trace.dropped)}" if trace.dropped else "loops"
            fate = f"{_percent(lost)} of its traffic to {address} {where}"
            cause = next(filter(None, (explain(context, node, address) for node in trace.dropped)), None)
            yield Finding(
                "expected-reachable",
                Severity.FAILURE,
                (source, *(node for node in trace.dropped if node != source)),
                f"{source} should reach {wanted.destination}, but {fate}",
                cause=cause.cause if cause else None,
                advice=cause.advice if cause else None,
                share=lost,
            )
        if not wanted.reachable and trace.delivered > 0:
            arrives = f"{_percent(trace.delivered)} of its traffic to {address} arrives"
            path = next((path.nodes for path in trace.paths if path.outcome == "delivered"), ())
            message = f"{source} should not reach {wanted.destination}, but {arrives}"
            yield Finding("expected-unreachable", Severity.FAILURE, (source,), message, path, share=trace.delivered)
    _require_modelled(traces)


def _split(context: StepContext, wanted: Split) -> Iterator[Finding]:
    traces = _traces(context, wanted.source, wanted.destination)
    _require_modelled(traces)
    for address, trace in traces.items():
        wrong = {
            node: f"{node} carries {_percent(trace.nodes.get(node, 0))} in place of {_percent(share)}"
            for node, share in wanted.shares.items()
            if abs(trace.nodes.get(node, 0) - share) > wanted.tolerance + _ROUNDING
        }
        if wrong:
            message = f"of the traffic from {wanted.source} to {address}, {listed(wrong.values())}"
            yield Finding("expected-split", Severity.FAILURE, (wanted.source, *wrong), message)


def _traces(context: StepContext, source: str, destination: str) -> dict[str, Trace]:
    if source not in context.snapshot.nodes:
        raise _CannotJudge(f"{source} is off or was not observed")
    try:
        prefixes = [str(ip_network(destination, strict=False))]
    except ValueError:
        families = {":" in prefix for prefix in _prefixes_of(context, source)} or {False, True}
        prefixes = [prefix for prefix in _prefixes_of(context, destination) if (":" in prefix) in families]
    if not prefixes:
        raise _CannotJudge(f"{destination} has no address in a family that {source} has")
    return {address: trace for each in prefixes for address, trace in context.forwarding.traces(source, each).items()}


def _prefixes_of(context: StepContext, name: str) -> list[str]:
    """Of the endpoint with that name, or else of the node's endpoints, or else of the node's own addresses."""
    named = [each for each in context.endpoints if each.name == name]
    if endpoints := named or [each for each in context.endpoints if each.node == name]:
        return [prefix for endpoint in endpoints for prefix in endpoint.prefixes]
    state = context.baseline.nodes.get(name)
    addresses = host_addresses(name, state, context.intent.fabric) if state else []
    return [str(ip_network(address.ip)) for address in addresses]


def _require_modelled(traces: dict[str, Trace]) -> None:
    for address, trace in traces.items():
        if trace.unknown > 0:
            raise _CannotJudge(f"{_percent(trace.unknown)} of the traffic to {address} meets something not modelled")


def _has_route(context: StepContext, wanted: HasRoute) -> Finding | None:
    node, prefix = wanted.node, wanted.prefix
    if protocols := other_protocols(context, wanted):
        message = f"{node} should not have that route to {prefix}, but has it from {listed(protocols)}"
        return (
            None
            if wanted.present
            else Finding("expected-no-route", Severity.FAILURE, (node,), message, prefixes=(prefix,))
        )
    held = () if runs_no_bgp(context, wanted) else _bgp(context, node).paths.get(prefix, ())
    paths = [path for path in held if path.valid or path.neighbor]
    differences = [(path, list(_differences(context, wanted, path))) for path in paths]
    if not wanted.present:
        if senders := [_sender(context, node, path) for path, different in differences if not different]:
            message = f"{node} should not have that route to {prefix}, but has it from {listed(senders)}"
            return Finding("expected-no-route", Severity.FAILURE, (node,), message, prefixes=(prefix,))
        if wanted.via and not _could_send(context, wanted.via, node):
            raise _CannotJudge(f"{wanted.via} is not a neighbour of {node}, so no route could come from it")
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


def _could_send(context: StepContext, sender: str, node: str) -> bool:
    peers = {node, *(session.peer for session in context.sessions[node].values())}
    return sender in peers or bool(interfaces_towards(context, node, sender))


def _differences(context: StepContext, wanted: HasRoute, path: BgpPath) -> Iterator[str]:
    for name, expected, found in (
        ("neighbour", wanted.via, _sender(context, wanted.node, path)),
        ("AS path", wanted.as_path, path.as_path),
        ("local preference", wanted.local_preference, local_preference(path)),
        ("MED", wanted.med, path.med or 0),
    ):
        if expected is not None and expected != found:
            yield f"{name} {found}, not {expected}"
    if missing := [community for community in wanted.communities if community not in path.communities]:
        yield f"no community {listed(missing)}"
    scale = context.intent.ucmp.scale
    if wanted.bandwidth is not None and path.bandwidth is None:
        yield "no link bandwidth"
    elif wanted.bandwidth is not None and not same_bandwidth(wanted.bandwidth / scale, path.bandwidth or 0):
        yield f"bandwidth {format_speed((path.bandwidth or 0) * scale)}, not {format_speed(wanted.bandwidth)}"


def _sender(context: StepContext, node: str, path: BgpPath) -> str:
    session = context.sessions[node].get(path.neighbor or "")
    return (session.peer or session.neighbor.name) if session else node


def _advertises(context: StepContext, wanted: Advertises) -> Finding | None:
    node, prefix = wanted.node, wanted.prefix
    _bgp(context, node)
    sessions = [session for session in context.sessions[node].values() if session.peer == wanted.to]
    if not sessions:
        raise _CannotJudge(f"{node} has no BGP session with {wanted.to}")
    if any(prefix in advertised(context.snapshot, session) for session in sessions) == wanted.present:
        return None
    if not wanted.present:
        message = f"{node} should not advertise {prefix} to {wanted.to}, but does"
        return Finding("expected-not-advertised", Severity.FAILURE, (node, wanted.to), message, prefixes=(prefix,))
    message = f"{node} should advertise {prefix} to {wanted.to}, but does not"
    cause = None if any(session.neighbor.established for session in sessions) else "their session is down"
    return Finding("expected-advertised", Severity.FAILURE, (node, wanted.to), message, (), cause, prefixes=(prefix,))


def _bgp(context: StepContext, node: str) -> BgpState:
    if bgp := bgp_of(context.snapshot, node):
        return bgp
    raise _CannotJudge(f"{node} has no BGP table to look in")


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"
