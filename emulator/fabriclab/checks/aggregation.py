"""`aggregation`: each aggregate is advertised exactly while its condition holds, and specifics only when needed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from ipaddress import ip_network

from ..analysis.explain.model import Hop
from ..analysis.explain.questions import why_not_sent, why_unwanted
from ..analysis.frr.contributors import Contributors, LiveContributors, is_demoted
from ..analysis.frr.routers import advertised, bgp_of, cite, config_of, valid_paths
from ..common.forks import spread
from ..common.text import counted, listed
from ..model.intent import Aggregate
from ..model.recording import Snapshot
from ..model.result import Finding, Severity
from . import forwarding, registry
from .causes.drops import STALE_AGGREGATE
from .causes.explained import route_causes
from .context import StepContext, Verdict, explaining

_CODES = (
    "aggregate-not-withdrawn", "aggregate-missing", "stale-aggregate", "specifics-missing", "specifics-leaked",
)  # fmt: skip


@dataclass(frozen=True)
class _Member:
    """One router that makes an aggregate. `least` leaves out its drained and stale paths, and `most` counts them."""

    aggregate: Aggregate
    condition: str
    least: LiveContributors
    most: LiveContributors
    sent: list[tuple[str, frozenset[str]]]
    """For each working session with a node in `towards`: that node, and the prefixes sent to it."""

    def sends(self, prefix: str) -> list[str]:
        return [peer for peer, prefixes in self.sent if prefix in prefixes]

    def withholds(self, prefix: str) -> list[str]:
        return [peer for peer, prefixes in self.sent if prefix not in prefixes]

    @property
    def lacking(self) -> list[str]:
        return [prefix for prefix in self.aggregate.contributors if prefix not in self.most.contributors]


@dataclass(frozen=True)
class _Violation:
    code: str
    aggregate: Aggregate
    message: str
    """It has `{}` in place of the aggregate, so that one violation in both families becomes one finding."""
    cause: str
    advice: str
    specifics: tuple[str, ...] = ()
    hop: Hop | None = None
    """The line that decided. The finding shows that of its first violation."""


def _explained(violation: _Violation, hop: Hop | None) -> _Violation:
    return replace(violation, hop=hop, advice=hop.advice or violation.advice) if hop and hop.lines else violation


@registry.check("aggregation", codes=_CODES)
def check(context: StepContext) -> Verdict:
    contributors = Contributors(context.intent, context.snapshot, context.sessions)
    planes: dict[str, list[_Member]] = {}
    for each in spread(lambda aggregate: _member(context, contributors, aggregate), context.intent.aggregates):
        planes.setdefault(each.aggregate.prefix, []).append(each)
    damaged = [prefix for prefix, members in planes.items() if not all(_healthy(context, each) for each in members)]
    violations: list[_Violation] = []
    for prefix, members in planes.items():
        violations += (violation for member in members for violation in _condition(context, member))
        violations += _unreachable_contributors(context, members)
        if prefix not in damaged:
            violations += (violation for member in members for violation in _leaks(context, member, damaged))
    checked = sum(bool(member.sent) for members in planes.values() for member in members)
    summary = f"{counted(checked, 'aggregate')} against their conditions" if planes else "no aggregate is declared"
    findings = _with_dropped_traffic(context, [*_findings(violations), *_without_session(context, planes)])
    return Verdict(checked, summary, tuple(dict.fromkeys(findings)))


def _with_dropped_traffic(context: StepContext, findings: list[Finding]) -> Iterator[Finding]:
    """A stale aggregate also fails `black-holes`. Both give that check's finding, which says whose traffic is lost."""
    for finding in findings:
        holes = context.verdict_of(forwarding.check_black_holes).findings if finding.code == STALE_AGGREGATE else ()
        same = [each for each in holes if (each.code, each.nodes) == (finding.code, finding.nodes)]
        yield same[-1] if same else finding


def _member(context: StepContext, contributors: Contributors, aggregate: Aggregate) -> _Member:
    snapshot, node = context.snapshot, aggregate.node
    sent = [
        (session.peer, frozenset(advertised(snapshot, session)))
        for session in context.sessions[node].values()
        if session.peer and session.peer in aggregate.towards and session.neighbor.established
        if ip_network(aggregate.prefix).version in session.neighbor.negotiated
    ]
    # Without its controller, a router falls back on the one condition that FRR can test alone.
    uncounted = aggregate.condition in ("count", "capacity") and (node, "exabgp") in snapshot.conditions.crashed
    least = contributors.live(aggregate, lambda path: not is_demoted(path) and not path.stale)
    most = contributors.live(aggregate, lambda path: True)
    return _Member(aggregate, "all" if uncounted else aggregate.condition, least, most, sent)


def _healthy(context: StepContext, member: _Member) -> bool:
    node, conditions = member.aggregate.node, context.snapshot.conditions
    backups = (s for s in context.sessions[node].values() if s.port and context.intent.fabric.link_at[s.port].backup)
    return (
        member.least.satisfies(member.aggregate, "all")
        and member.least.satisfies(member.aggregate, member.condition)
        and node not in conditions.drained_nodes
        and all(session.neighbor.established for session in backups)
    )


def _condition(context: StepContext, member: _Member) -> Iterator[_Violation]:
    aggregate, node = member.aggregate, member.aggregate.node
    if (peers := member.sends(aggregate.prefix)) and not member.most.satisfies(aggregate, member.condition):
        advice = "make the aggregate depend on each contributor, as the policy library does with sentinel routes"
        for line in config_of(context.snapshot, node).bgp.find("neighbor"):
            if "exist-map" in line.words and line.ip_version == ip_network(aggregate.prefix).version:
                advice = f"{cite(context.snapshot, node, line)} holds while ANY listed prefix exists; {advice}"
                break
        message = f"{node} still advertises {{}} to {listed(peers)}"
        hop = _why_sent(context, node, peers[0], aggregate.prefix)
        violation = _Violation("aggregate-not-withdrawn", aggregate, message, _state(member, member.most), advice)
        yield replace(_explained(violation, hop), advice=advice)
    if (peers := member.withholds(aggregate.prefix)) and member.least.satisfies(aggregate, member.condition):
        made = valid_paths(context.snapshot, node, aggregate.prefix)
        advice = "look at its outbound policy, and for a sentinel route that is still in use"
        if not made:
            advice = "it is not in the router's BGP table: look at its `aggregate-address` line"
        message, cause = f"{node} does not advertise {{}} to {listed(peers)}", _state(member, member.least)
        hop = _why_not_sent(context, node, peers[0], aggregate.prefix)
        yield _explained(_Violation("aggregate-missing", aggregate, message, cause, advice), hop)


def _why_sent(context: StepContext, node: str, peer: str, prefix: str) -> Hop | None:
    with explaining(context):
        return why_unwanted(route_causes(context).explainer.plane, node, prefix, to=peer)
    return None


def _why_not_sent(context: StepContext, node: str, peer: str, prefix: str) -> Hop | None:
    with explaining(context):
        return why_not_sent(route_causes(context).explainer, node, peer, prefix)
    return None


def _state(member: _Member, holding: LiveContributors) -> str:
    aggregate = member.aggregate
    if member.condition == "capacity":
        return f"it has {holding.capacity:.0%} of its capacity, and the condition is {aggregate.threshold or 0:.0%}"
    needed = f"at least {aggregate.threshold or 1:g}" if member.condition == "count" else member.condition
    has = f"it has {len(holding.contributors)} of {counted(len(aggregate.contributors), 'contributor')}"
    return f"{has}, and the condition is {needed}"


def _unreachable_contributors(context: StepContext, members: list[_Member]) -> Iterator[_Violation]:
    """Every contributor that some plane has must be reached through an aggregate that works, or be advertised."""
    prefix = members[0].aggregate.prefix
    senders = [member for member in members if member.sends(prefix)]
    hidden = {
        member.aggregate.node: [each for each in member.least.contributors if member.withholds(each)]
        for member in members
    }
    for member in senders:
        if not member.most.satisfies(member.aggregate, member.condition):
            continue  # reported as not withdrawn
        node = member.aggregate.node
        drawn = [each for each in member.lacking if any(each in own for own in hidden.values())]
        if dropped := [each for each in drawn if not _forwards(context, node, each)]:
            message = f"{node} advertises {{}}, and draws traffic that it cannot deliver"
            cause = "it lacks a contributor and has no detour, and the planes that have it do not advertise it"
            advice = "policy.aggregation.mode: conditional"
            yield _Violation("stale-aggregate", member.aggregate, message, cause, advice, tuple(dropped))
    if senders or any(member.least.satisfies(member.aggregate, member.condition) for member in members):
        return
    for member in members:
        if withheld := hidden[member.aggregate.node]:
            message = f"{member.aggregate.node} hides the contributors that it still has of {{}}"
            cause = "no plane advertises the aggregate, so nothing leads to them"
            advice = "advertise the specifics while the aggregate is withdrawn"
            peer = member.withholds(withheld[0])[0]
            hop = _why_not_sent(context, member.aggregate.node, peer, withheld[0])
            violation = _Violation("specifics-missing", member.aggregate, message, cause, advice, tuple(withheld))
            yield replace(_explained(violation, hop), advice=advice)


def _forwards(context: StepContext, node: str, prefix: str) -> bool:
    groups = context.snapshot.nodes[node].kernel.routes_to(prefix)
    return bool(groups) and groups[0].type == "unicast"


def _leaks(context: StepContext, member: _Member, damaged: list[str]) -> Iterator[_Violation]:
    """Specifics that need not be advertised. Injected routes are exempt, and so are parts of a damaged aggregate."""
    aggregate = member.aggregate
    injected = {each.prefix for each in context.snapshot.conditions.announcements} - set(aggregate.contributors)
    excused = [prefix for prefix in damaged if _inside(prefix, aggregate.prefix)]
    specifics = sorted(
        prefix
        for prefix in frozenset().union(*(prefixes for _, prefixes in member.sent)) - injected
        if _inside(prefix, aggregate.prefix) and not any(_inside(prefix, inner) for inner in excused)
    )
    if specifics:
        peers = listed(peer for prefix in specifics for peer in member.sends(prefix))
        message = f"{aggregate.node} advertises specifics of {{}} to {peers}"
        cause = "every plane has every contributor, so the aggregate alone would do"
        advice = "filter them outbound, or use `summary-only`"
        peer = member.sends(specifics[0])[0]
        hop = _why_sent(context, aggregate.node, peer, specifics[0])
        violation = _Violation("specifics-leaked", aggregate, message, cause, advice, tuple(specifics))
        yield replace(_explained(violation, hop), advice=advice)


def _inside(prefix: str, outer: str) -> bool:
    inner, around = ip_network(prefix), ip_network(outer)
    return inner.prefixlen > around.prefixlen and inner.network_address in around


def _without_session(context: StepContext, planes: dict[str, list[_Member]]) -> Iterator[Finding]:
    """An aggregate that is declared towards a node that is no neighbour would otherwise never be judged."""
    for member in (member for members in planes.values() for member in members):
        aggregate = member.aggregate
        sessions = [s for s in context.sessions[aggregate.node].values() if s.peer in aggregate.towards]
        silent = not sessions or (not member.sent and all(session.neighbor.established for session in sessions))
        if silent and not _out_of_action(context.snapshot, aggregate.node) and not context.snapshot.conditions.rewired:
            message = f"{aggregate.node} does not advertise {aggregate.prefix} to {listed(aggregate.towards)}"
            cause = "it has no BGP session with them in that family"
            yield Finding("aggregate-missing", Severity.FAILURE, (aggregate.node,), message, cause=cause)


def _out_of_action(snapshot: Snapshot, node: str) -> bool:
    """The node is off, unobserved or lacks its bgpd. That is an injected fault, or another check reports it."""
    return node not in snapshot.nodes or (not bgp_of(snapshot, node) and bool(config_of(snapshot, node).bgp.statements))


def _findings(violations: list[_Violation]) -> Iterator[Finding]:
    groups: dict[tuple[str, str], list[_Violation]] = {}
    for violation in violations:
        groups.setdefault((violation.message, violation.cause), []).append(violation)
    for group in groups.values():
        first = group[0]
        aggregates = [violation.aggregate.prefix for violation in group]
        specifics = [prefix for violation in group for prefix in violation.specifics]
        yield Finding(
            first.code,
            Severity.FAILURE,
            (first.aggregate.node,),
            first.message.replace("{}", listed(aggregates)) + (f": {listed(specifics)}" if specifics else ""),
            cause=f"{first.cause}; {first.hop.text}" if first.hop else first.cause,
            locations=first.hop.lines if first.hop else (),
            advice=first.advice,
            prefixes=(*aggregates, *specifics),
        )
