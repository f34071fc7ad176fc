"""`expectations`: what the lab file asserts about traffic and routes.

An expectation that cannot be judged is an error, never a pass. Its patterns make it a number of cases, and all the
cases that fail become one finding.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from ipaddress import ip_network

from ..analysis.explain.control_plane import length_of
from ..analysis.explain.questions import (
    why_bypassed,
    why_changed,
    why_few_next_hops,
    why_missing,
    why_not_sent,
    why_unwanted,
)
from ..analysis.explain.scopes import Instance
from ..analysis.forwarding.flow import Reason
from ..analysis.frr.routers import valid_paths
from ..common.text import counted, listed
from ..model.expectation import Advertises, Expectation, HasRoute, Reach, Split, standing
from ..model.result import Finding, Severity
from . import registry
from .causes.drops import drop_cause
from .causes.explained import route_causes
from .causes.faults import unless_cut_off
from .causes.firewalls import by_rule
from .causes.imports import why_imported
from .causes.missing_routes import explain
from .causes.overlay import Overlay
from .causes.tenants import Tenants
from .context import CannotJudge, Cause, StepContext, Verdict, explaining
from .rules.advertisements import advertisement_cases
from .rules.routes import route_cases
from .rules.scope import Case, Question, Scope, Violation
from .rules.traffic import TrafficRule

_CODES = (
    "expected-reachable", "expected-unreachable", "expected-split", "expected-route", "expected-no-route",
    "expected-advertised", "expected-not-advertised", "expectation-not-judged", "longer-prefix-advertised",
)  # fmt: skip


@registry.check("expectations", codes=_CODES)
def check(context: StepContext) -> Verdict:
    scope, rules = Scope(context), _in_force(context)
    verdicts = [findings for rule in rules if (findings := _judge(scope, rule)) is not None]
    met = sum(all(each.severity is Severity.WARNING for each in findings) for findings in verdicts)
    summary = f"{met} of {counted(len(verdicts), 'expectation')} met" if rules else "nothing is expected of this step"
    if suspended := len(rules) - len(verdicts):
        summary += f"; the faults leave nothing to judge of {suspended} more"
    return Verdict(len(verdicts), summary, tuple(each for findings in verdicts for each in findings))


def _in_force(context: StepContext) -> tuple[Expectation, ...]:
    step = context.record.step
    always = standing(context.recording.baseline.step.expectations) if step.standing is None else step.standing
    return *step.expectations, *(each for each in always if each not in step.expectations)


def _cause(context: StepContext, question: Question) -> Cause | None:
    """The one place that asks why a route is missing, unwanted, changed or unused."""
    with explaining(context):
        return _ask(context, question)
    return None


def _ask(context: StepContext, question: Question) -> Cause | None:
    tenants, start = context.shared(Tenants), Instance(question.node, question.vrf)
    node, prefix = question.node, str(ip_network(question.target, strict=False))
    if question.drop and question.drop.end.reason is Reason.FILTERED:
        return by_rule(context, question.drop.end)
    if question.drop and question.drop.is_beyond_plain_routing(context):
        return drop_cause(context, question.drop)
    if question.is_traffic:
        cause = explain(context, question.node, question.target, always=True)
        return unless_cut_off(context, question.node, question.target, cause)
    if question.in_evpn:
        return tenants.why_not_in_evpn(node, prefix, question.tenant)
    scoped = tenants.context_in(start)
    is_missing = question.wanted and not (question.attributes or question.too_few_next_hops or question.carriers)
    if scoped is not context and is_missing and not valid_paths(scoped.snapshot, node, prefix) and not question.via:
        return tenants.explain(start, prefix, length_of(prefix), always=True)
    if scoped is not context and not question.wanted and (imported := why_imported(context, start, prefix)):
        return imported
    return _ask_the_engine(scoped, question, prefix)


def _ask_the_engine(context: StepContext, question: Question, prefix: str) -> Cause | None:
    causes, node = route_causes(context), question.node
    explainer, via, to = causes.explainer, question.via, question.to
    if node not in context.snapshot.nodes:
        return None
    if question.carriers:
        hop = why_bypassed(explainer, question.carriers, node, prefix)
    elif question.too_few_next_hops:
        hop = why_few_next_hops(explainer, node, prefix)
    elif question.attributes:
        hop = why_changed(explainer.plane, node, question.target, question.attributes, via, to)
    elif not question.wanted:
        hop = why_unwanted(explainer.plane, node, question.target, via, to)
    elif to:
        hop = why_not_sent(explainer, node, to, prefix)
    elif not via and (fault := unless_cut_off(context, node, prefix, None)):
        return fault
    elif not (hop := why_missing(explainer, node, prefix, via)):
        return None if via else explain(context, node, prefix, always=True)
    # Each expectation is a finding of its own, so its cause keeps its own words.
    return Cause(hop.code or "", hop.text, hop.advice, hop.blamed, hop.lines) if hop else None


def _judge(scope: Scope, rule: Expectation) -> list[Finding] | None:
    """None if the faults have removed all that a standing rule is about."""
    broken: dict[Severity, list[tuple[Case, Violation]]] = {severity: [] for severity in Severity}
    count = 0
    for case in _cases(scope, rule):
        count += 1
        try:
            violation = case.judge()
        except CannotJudge as reason:
            violation = Violation(_not_judged(rule, (case.node,), case.node, str(reason)))
        if violation:
            broken[violation.finding.severity].append((case, violation))
    if count:
        return [_merged(scope.context, each, count) for each in broken.values() if each]
    if rule.always and scope.conditions != scope.context.baseline.conditions:
        return None
    subject = rule.source if isinstance(rule, Reach | Split) else rule.node
    covered = f"that matches {subject} has a working session with {rule.to}" if isinstance(rule, Advertises) else ""
    cause = f"no router {covered}" if covered else "it covers no node that is running, or only a node with itself"
    return [_not_judged(rule, (), subject, cause)]


def _cases(scope: Scope, rule: Expectation) -> Iterator[Case]:
    match rule:
        case Reach() | Split():
            return TrafficRule(scope, rule).cases()
        case HasRoute():
            return route_cases(scope, rule)
        case Advertises():
            return advertisement_cases(scope, rule)


def _not_judged(rule: Expectation, nodes: tuple[str, ...], subject: str, cause: str) -> Finding:
    message = f"a {rule.kind} expectation on {subject} could not be judged"
    return Finding("expectation-not-judged", Severity.ERROR, nodes, message, cause=cause)


def _merged(context: StepContext, broken: list[tuple[Case, Violation]], count: int) -> Finding:
    """The first case in full, and the others by name. It has every node, so that a waiver must list them all."""
    (case, first), *rest = broken
    finding = first.finding
    if root := next(filter(None, (_cause(context, question) for question in first.questions)), None):
        finding = replace(
            finding, cause=context.shared(Overlay).told(root), advice=root.advice, locations=root.locations
        )
    if not rest:
        return finding
    others = listed(f"{each.node} to {each.other}" if each.other else each.node for each, _ in rest)
    extent = f"{len(broken):,} of {counted(count, 'pair' if case.other else 'node')}"
    return replace(
        finding,
        message=f"{finding.message}; likewise {others} ({extent})",
        nodes=_distinct(each.finding.nodes for _, each in broken),
        prefixes=_distinct(each.finding.prefixes for _, each in broken),
        share=max((each.finding.share for _, each in broken if each.finding.share is not None), default=None),
    )


def _distinct(groups: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each for group in groups for each in group))
