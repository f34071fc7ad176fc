"""`restart`: a lab that was changed while it ran equals a fresh boot of the same configs."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from ..analysis.restart import Difference, differences
from ..common.text import counted, listed
from ..model.recording import StepRecord
from ..model.result import Finding, Severity, StepResult
from . import registry
from .context import StepContext, Verdict


@registry.check("restart", codes=["differs-after-restart"])
def check_restart(context: StepContext, boot: StepRecord, booted: StepResult, own: Iterable[Verdict]) -> Verdict:
    """`booted` is the verdict on `boot`, and `own` what the other checks say of the changed lab."""
    known = {_identity(finding) for verdict in own for finding in verdict.findings}
    findings = [
        replace(finding, message=f"after a restart, {finding.message}")
        for finding in _failures_and_errors(booted)
        if _identity(finding) not in known
    ]
    if boot.unsettled or context.record.unsettled:
        return Verdict(0, "a lab that has not settled cannot be compared", tuple(findings))
    if found := differences(context.intent, context.snapshot, boot.snapshot):
        findings.append(_finding(found))
    nodes = len(boot.snapshot.nodes)
    return Verdict(nodes, f"{counted(nodes, 'node')} compared with a fresh boot", tuple(findings))


def _failures_and_errors(result: StepResult) -> Iterator[Finding]:
    """Waived findings are included, so that their waivers count as used."""
    findings = dict.fromkeys(finding for check in result.checks for finding in check.findings)
    return (each for each in findings if each.severity is not Severity.WARNING or each.waived is not None)


def _identity(finding: Finding) -> object:
    return finding.code, finding.severity, finding.nodes, finding.prefixes


def _finding(found: list[Difference]) -> Finding:
    first, nodes = found[0], tuple(dict.fromkeys(each.node for each in found))
    more = f"; and {counted(len(found) - 1, 'more difference')}" if found[1:] else ""
    return Finding(
        "differs-after-restart",
        Severity.FAILURE,
        nodes,
        f"a restart would change {listed(nodes)}: a fresh boot of these configs differs from the changed lab",
        cause=f"on {first.node}, {first.subject} is {first.changed} now, and {first.booted} after a restart{more}",
        advice="look for an edited prefix-list, which needs `clear bgp * soft`; a line that FRR applies only to "
        "later lines or new sessions, such as `bgp default`; or a removed line whose effect stays until a restart",
        prefixes=tuple(dict.fromkeys(each.prefix for each in found if each.prefix)),
    )
