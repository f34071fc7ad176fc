"""`observation` and `reduction`: what a run could not see. They only add findings, and never pass."""

from collections import Counter
from collections.abc import Iterable, Iterator

from ..common.text import counted, listed
from ..model.intent import Reduction, Roles
from ..model.result import Finding, Severity
from . import registry
from .context import StepContext, Verdict

_OBSERVATION_CODES = (
    "unsettled", "starved", "unobserved", "daemon-died", "lost-events", "scenario-error", "not-run", "broken-check",
    "explanation-failed",
)  # fmt: skip
_ROLES_SHOWN = 8


@registry.check("observation", codes=_OBSERVATION_CODES)
def check_observation(context: StepContext) -> Verdict:
    findings = tuple(_findings(context))
    return Verdict(0, "the lab was not seen whole and at rest" if findings else "", findings)


def _findings(context: StepContext) -> Iterator[Finding]:
    snapshot, transition = context.snapshot, context.record.transition
    if moving := context.record.unsettled:
        nodes = tuple(dict.fromkeys(activity.node for activity in moving))
        advice = "raise the lab's deadline if it is only slow"
        message = f"the lab did not settle in time, on {listed(nodes)}"
        code, severity = "unsettled", Severity.FAILURE
        if context.record.starved:
            code, severity, message = "starved", Severity.ERROR, "the machine was too busy for the lab to settle"
            advice = "run it on a quieter or larger machine, or raise the deadline"
        yield Finding(code, severity, nodes, message, cause=listed(moving, 5), advice=advice)
    absent = context.intent.fabric.nodes.keys() - snapshot.nodes.keys() - set(snapshot.conditions.powered_off)
    unobserved = dict.fromkeys(sorted(absent), "it is missing from the recording") | snapshot.unobserved
    if context.recording.reference_baseline and context.intent.endpoints is None:
        missed = context.baseline.unobserved.items()
        unobserved = {node: f"at the baseline, which gives the endpoints: {why}" for node, why in missed} | unobserved
    for why in dict.fromkeys(unobserved.values()):
        nodes = tuple(node for node in unobserved if unobserved[node] == why)
        yield Finding("unobserved", Severity.ERROR, nodes, f"{listed(nodes)} could not be observed", cause=why)
    for node, death in snapshot.deaths.items():
        advice = f"in a deployed lab, `fabriclab fail LAB node {node}` and `restore` boot the node afresh"
        yield Finding("daemon-died", Severity.ERROR, (node,), f"a daemon died unasked on {node}", (), death, advice)
    if errors := context.explanation_errors:
        # A finding's code follows its cause, so without the cause a waiver may cover a finding that it should not.
        message, advice = "the search for a cause did not finish", "report it: this is a fault in fabriclab"
        yield Finding("explanation-failed", Severity.ERROR, (), message, cause=listed(errors), advice=advice)
    if transition and (nodes := transition.lost_events):
        message = f"kernel events were lost on {listed(nodes)}, so convergence was not measured"
        yield Finding("lost-events", Severity.ERROR, nodes, message, cause="; ".join(transition.lost_causes) or None)


@registry.check("reduction", codes=["stood-in", "bundled-links"])
def check_reduction(context: StepContext) -> Verdict:
    """What a reduced lab left out. It is reported once in a run, on the first step."""
    reduction = context.intent.reduction
    if reduction is None or context.previous is not None:
        return Verdict(0, "")
    return Verdict(0, reduction.summary, tuple(_reduction_findings(context, reduction)))


def _reduction_findings(context: StepContext, reduction: Reduction) -> Iterator[Finding]:
    if reduction.stand_ins:
        senders = (each.node for each in context.endpoints if each.node not in reduction.stand_ins)
        yield Finding(
            "stood-in",
            Severity.WARNING,
            tuple(reduction.stand_ins),
            f"FRR ran on {_by_role([reduction.real])}; ExaBGP stood in for {_by_role(reduction.stand_ins.values())}",
            cause=f"traffic was sent only from {listed(senders, _ROLES_SHOWN)}, and counts as delivered once it "
            "reaches a stand-in; a stand-in only announces routes and echoes the aggregation alarm, so the configs, "
            "forwarding, backup paths and convergence of the routers that it speaks for were not checked",
            advice="name them under `real` to run them",
        )
    if reduction.bundles:
        yield Finding(
            "bundled-links",
            Severity.WARNING,
            (),
            f"{reduction.bundled_links:,} parallel links ran as {reduction.bundles:,} with their summed speeds",
            cause="a bundle is one session and one next hop, and fails as a whole; ECMP width, the rounding of its "
            "members' weights and sums of bandwidth after a step were not checked",
        )


def _by_role(groups: Iterable[Roles]) -> str:
    counts: Counter[str] = Counter()
    for roles in groups:
        counts.update({role: len(names) for role, names in roles.items()})
    roles_text = ", ".join(f"{count:,} {role}" for role, count in counts.items())
    return f"{counted(counts.total(), 'router')} ({roles_text})"
