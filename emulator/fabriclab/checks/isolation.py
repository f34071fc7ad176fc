"""`isolation`: endpoints that are declared isolated do not reach each other."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from ..analysis.forwarding.flow import Disposition, Reason
from ..analysis.forwarding.plan import TrafficSource
from ..analysis.forwarding.reachability import Undelivered
from ..common.text import counted, listed
from ..model.result import Finding, Severity
from . import registry
from .affected_traffic import AffectedTraffic, group_traffic
from .context import Cause, StepContext, Verdict
from .rules.traffic import AccidentalLosses


@registry.check("isolation", codes=["not-isolated", "expectation-not-judged", "unmodelled"])
def check(context: StepContext) -> Verdict:
    if not context.intent.isolated:
        return Verdict(0, "no endpoints are declared isolated")
    forbidden = list(_forbidden_traffic(context))
    pairs = sum(len(each.by_source) for each in forbidden)
    groups = group_traffic(context, forbidden, _unless_lost)
    findings = tuple(
        _leak(affected) if reason is Reason.DELIVERED else _unmodelled(affected) for reason, affected in groups.items()
    )
    findings += (*_not_endpoints(context), *_without_traffic(context, forbidden), *_by_accident(context, forbidden))
    return Verdict(pairs, f"every path of {counted(pairs, 'isolated pair')} of source and prefix", findings)


def _not_endpoints(context: StepContext) -> Iterator[Finding]:
    """Without declared endpoints, a lab file may name any node: only the running lab shows which are endpoints."""
    if context.intent.endpoints is not None:
        return
    known = {each.name for each in context.endpoints} | {each.injector for each in context.intent.announcements}
    if names := tuple(dict.fromkeys(name for pair in context.intent.isolated for name in pair if name not in known)):
        yield Finding(
            "expectation-not-judged",
            Severity.ERROR,
            names,
            f"the isolation of {listed(names)} could not be judged",
            cause="only endpoints can be isolated: a host that has an address, or a router that originates a prefix",
            advice="declare `endpoints`, or expect `unreachable`",
        )


def _without_traffic(context: StepContext, forbidden: list[Undelivered]) -> Iterator[Finding]:
    """Isolated pairs that cannot be judged, because no traffic can be sent between them in either direction."""
    judged = {
        frozenset((source.name, owner.name)) for each in forbidden for source in each.by_source for owner in each.owners
    }
    node_of = {each.name: each.node for each in context.endpoints if each.node not in context.intent.stand_ins}
    pairs = [pair for pair in context.intent.isolated if node_of.keys() >= set(pair) and frozenset(pair) not in judged]
    if pairs:
        yield Finding(
            "expectation-not-judged",
            Severity.ERROR,
            tuple(dict.fromkeys(node_of[name] for pair in pairs for name in pair)),
            f"the isolation of {listed(f'{first} from {second}' for first, second in pairs)} could not be judged",
            cause="neither has a prefix of its own in a family that the other has",
            advice="give them prefixes in one family, or remove the pair",
        )


def _by_accident(context: StepContext, forbidden: list[Undelivered]) -> Iterator[Finding]:
    """Isolated pairs whose traffic is lost to a gap in the lab, and not stopped by policy."""
    accidental, tree = AccidentalLosses(context), context.forwarding.plan.tree

    @cache
    def explain(disposition: Disposition, number: int) -> str | None:
        return accidental.explain(disposition, str(tree.address_in(number)))

    groups = group_traffic(
        context,
        forbidden,
        lambda each, _, disposition: disposition.reason if explain(disposition, *each.classes) else None,
    )
    for affected in groups.values():
        _, number, disposition = affected.example
        advice = "bring up or add what is missing, so that routing policy alone has to keep them apart"
        cause = Cause("expectation-not-judged", explain(disposition, number) or "", advice)
        yield affected.finding(
            cause, Severity.ERROR, f"the isolation of {affected.senders} from {affected.receivers} could not be judged"
        )


def _forbidden_traffic(context: StepContext) -> Iterator[Undelivered]:
    forwarding, plan = context.forwarding, context.forwarding.plan
    for family, claims in plan.destinations.items():
        for claim, classes in claims.items():
            forbidden = plan.forbidden(claim.owners)
            sources = [source for source in plan.sources[family] if source.name in forbidden]
            for number in classes if sources else ():
                flows = {source.header: forwarding.flow(number, source.header) for source in sources}
                all_shares = {
                    source: flows[source.header].dispositions(forwarding.origin(source.node, source.vrf))
                    for source in sources
                }
                yield Undelivered((number,), claim.owners, all_shares)


def _unless_lost(undelivered: Undelivered, source: TrafficSource, disposition: Disposition) -> Reason | None:
    return None if disposition.lost else disposition.reason


def _leak(affected: AffectedTraffic) -> Finding:
    advice = "filter each side's prefixes from the other, aggregates and default routes too"
    cause = Cause("not-isolated", "they are declared isolated, but routes lead from one to the other", advice)
    finding = affected.finding(cause, Severity.FAILURE, f"{affected.description} is delivered")
    ends = {source.node for source in affected.sources} | {owner.node for owner in affected.owners}
    return replace(finding, nodes=tuple(sorted(ends)))


def _unmodelled(affected: AffectedTraffic) -> Finding:
    cause = Cause("unmodelled", listed(disposition.detail for disposition in affected.dispositions))
    message = f"{affected.description} must not arrive, and cannot be followed past {listed(affected.places)}"
    return affected.finding(cause, Severity.ERROR, message)
