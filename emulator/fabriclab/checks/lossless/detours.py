"""RoCE that a switch has moved into the class for detours is held to the same rules, on the hops that it takes."""

from collections.abc import Iterator
from dataclasses import replace

from ...analysis.lossless.marks import detoured_paths
from ...common.text import listed
from ...model.lossless import Detour
from ...model.result import Finding, Severity, SourceLine
from ..context import StepContext
from . import buffers, pause, queues
from .hops import Fault, Hops, Unknown, hops_of, joined, roce_hops, unknown_findings
from .traffic import Roce

# The other codes say the same whichever class is asked about.
_OF_ONE_CLASS = (
    "not-lossless",
    "no-headroom",
    "too-little-headroom",
    "no-ecn",
    "late-ecn",
    "shared-queue",
    "starved-queue",
)


def findings(context: StepContext, roce: Roce) -> Iterator[Finding]:
    if (detour := roce.lossless.detour) is None:
        return
    others = tuple(each for each in roce.lossless.others if each != detour.traffic)
    moved = replace(
        roce, lossless=replace(roce.lossless, dscp=detour.traffic.dscp, priority=detour.priority, others=others)
    )
    # Detours take some of RoCE's hops. If all of those would do, there is no need to find out which.
    if detour.traffic.lossless and not _faults(context, moved, context.shared(roce_hops)):
        return
    paths = detoured_paths(context.intent.fabric, roce.lossless, roce.paths, detour.traffic.dscp)
    if not paths.junctions:
        return
    moved = replace(moved, paths=paths)
    if not detour.traffic.lossless:
        yield _lossy(detour, sorted(node for node, ports in paths.sending.items() if ports))
        return
    found = _faults(context, moved, hops_of(context, moved))
    for finding in (
        *joined(x for x in found if isinstance(x, Fault)),
        *unknown_findings(x for x in found if isinstance(x, Unknown)),
    ):
        yield replace(finding, message=f"on a detour, {finding.message}")


def _faults(context: StepContext, moved: Roce, groups: list[Hops]) -> list[Fault | Unknown]:
    found = [each for hops in groups for rule in (pause.faults, buffers.faults) for each in rule(moved.lossless, hops)]
    found += queues.faults(context, moved, groups)
    return [each for each in found if (each.vital if isinstance(each, Unknown) else each.code in _OF_ONE_CLASS)]


def _lossy(detour: Detour, nodes: list[str]) -> Finding:
    origin = detour.traffic.origin
    return Finding(
        "not-lossless",
        Severity.WARNING,
        tuple(nodes),
        f"on a detour, RoCE can be dropped at {listed(nodes)}",
        cause=f"the lab file moves detours into priority {detour.priority}, which has no PFC",
        locations=(SourceLine(nodes[0], origin.file, origin.line, origin.text),) if origin else (),
    )
