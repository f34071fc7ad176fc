"""Whether a step was seen whole and at rest. Other checks mean little where it was not."""

from collections.abc import Iterator

from ..common.text import listed
from ..model.result import Finding, Severity
from . import registry
from .base import StepContext, Verdict

CODES = (
    "unsettled", "starved", "unobserved", "daemon-died", "lost-events", "scenario-error", "not-run", "broken-check",
)  # fmt: skip


@registry.check("observation", codes=CODES)
def check(context: StepContext) -> Verdict:
    findings = tuple(_findings(context))
    return Verdict(0, "the lab was not seen whole and at rest" if findings else "", findings)


def _findings(context: StepContext) -> Iterator[Finding]:
    snapshot, transition = context.snapshot, context.record.transition
    if moving := context.record.unsettled:
        nodes = tuple(dict.fromkeys(phrase.partition(":")[0] for phrase in moving))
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
    if transition and (nodes := transition.lost_events):
        message = f"kernel events were lost on {listed(nodes)}, so convergence was not measured"
        yield Finding("lost-events", Severity.ERROR, nodes, message, cause="; ".join(transition.lost_causes) or None)
