"""`lossless`: every port on RoCE's paths treats it alike, and their buffers cannot wait for each other in a cycle."""

from collections.abc import Callable, Iterable

from ...common.text import counted
from ...model.result import Finding
from .. import registry
from ..context import StepContext, Verdict
from . import deadlock, detours, settings
from .traffic import Roce, roce_traffic

CODES = [*settings.CODES, *deadlock.CODES]
_PARTS: list[Callable[[StepContext, Roce], Iterable[Finding]]] = [
    settings.findings,
    detours.findings,
    deadlock.findings,
]


@registry.check("lossless", codes=CODES)
def check(context: StepContext) -> Verdict:
    lossless = context.intent.lossless
    if lossless is None or not (
        lossless.declared or any(x.has_pfc for x in (lossless.default, *lossless.nodes.values()))
    ):
        found = tuple(settings.unknown_pfc(lossless)) if lossless else ()
        return Verdict(0, "no switch is known to have PFC, and the lab file has no `lossless`", found)
    roce = context.shared(roce_traffic)
    findings = tuple(finding for part in _PARTS for finding in part(context, roce))
    ports = sum(map(len, roce.paths.sending.values()))
    senders = counted(len(roce.senders.roce), "endpoint")
    summary = f"DSCP {lossless.dscp} in priority {lossless.priority}, over {counted(ports, 'hop')} between {senders}"
    if detour := lossless.detour:
        summary += f"; detours move to DSCP {detour.traffic.dscp} in priority {detour.priority}"
    left_out = [f"{why} ({len(endpoints):,})" for why, endpoints in roce.senders.left_out.items()]
    return Verdict(ports, summary + f"; not taken for RoCE: {', '.join(left_out)}" * bool(left_out), findings)
