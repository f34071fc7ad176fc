"""`lossless`: every port on RoCE's paths treats it alike, and their buffers cannot wait for each other in a cycle."""

from collections.abc import Callable, Iterable

from ...common.text import counted
from ...model.result import Finding
from .. import registry
from ..context import StepContext, Verdict
from . import deadlock
from .traffic import Roce, roce_traffic

_CODES: list[str] = [*deadlock.CODES]
_PARTS: list[Callable[[StepContext, Roce], Iterable[Finding]]] = [deadlock.findings]


@registry.check("lossless", codes=_CODES)
def check(context: StepContext) -> Verdict:
    if context.intent.lossless is None:
        return Verdict(0, "no lossless settings are given")
    roce = context.shared(roce_traffic)
    findings = tuple(finding for part in _PARTS for finding in part(context, roce))
    ports = sum(map(len, roce.paths.sending.values()))
    return Verdict(ports, f"{counted(ports, 'port')} on the paths of DSCP {roce.lossless.dscp}", findings)
