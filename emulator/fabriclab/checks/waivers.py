"""Findings that the user has accepted, with a reason."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ..model.intent import Waiver
from ..model.result import Finding, Severity
from ..model.wording import counted, listed
from .base import Verdict


def waive(finding: Finding, waivers: Sequence[Waiver]) -> Finding:
    """A waived finding stays in the report, as a warning."""
    waiver = next((waiver for waiver in waivers if _covers(waiver, finding)), None)
    return replace(finding, severity=Severity.WARNING, waived=waiver.reason) if waiver else finding


def unused_waivers(waivers: Sequence[Waiver], findings: Iterable[Finding]) -> Verdict:
    """Given a whole run's findings. A waiver that outlives its finding would hide that finding's return."""
    waived = [finding for finding in findings if finding.waived is not None]
    unused = tuple(
        Finding(
            "unused-waiver",
            Severity.WARNING,
            waiver.nodes,
            f"the waiver of {waiver.code}{f' on {listed(waiver.nodes)}' if waiver.nodes else ''} matched no finding",
            advice="remove it, or correct its code and nodes",
        )
        for waiver in waivers
        if not any(_covers(waiver, finding) for finding in waived)
    )
    # Waivers say nothing about the lab, so they must not turn a run that checked nothing into a pass.
    return Verdict(0, f"{len(waivers) - len(unused)} of {counted(len(waivers), 'waiver')} used", unused)


def _covers(waiver: Waiver, finding: Finding) -> bool:
    if waiver.code != finding.code:
        return False
    return not waiver.nodes or (bool(finding.nodes) and set(finding.nodes) <= set(waiver.nodes))
