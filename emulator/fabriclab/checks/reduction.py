"""What a reduced lab could not show. It only states that, and never passes."""

from collections import Counter
from collections.abc import Iterable, Iterator

from ..common.text import counted, listed
from ..model.intent import Reduction, Roles
from ..model.result import Finding, Severity
from . import registry
from .base import StepContext, Verdict

_ROLES_SHOWN = 8


@registry.check("reduction", codes=["stood-in", "bundled-links"])
def check(context: StepContext) -> Verdict:
    """It speaks once in a run: on the step that has none before it."""
    reduction = context.intent.reduction
    if reduction is None or context.previous is not None:
        return Verdict(0, "")
    return Verdict(0, reduction.summary, tuple(_findings(context, reduction)))


def _findings(context: StepContext, reduction: Reduction) -> Iterator[Finding]:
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
