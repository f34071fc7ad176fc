"""A diff as JSON, JUnit XML and Markdown."""

import re
from dataclasses import asdict

from ... import FORMAT_VERSION
from ...model.result import CheckResult, Finding, RunResult, ScenarioResult, Severity, Status, StepResult, worst
from ...reports.extent import extent_document
from ...reports.junit import junit_xml
from ...reports.markdown import escaped, left_out
from .model import Behaviour, Cause, Change, Diff, Kind, Rating
from .text import (
    cause_title,
    change_details,
    change_text,
    checked_text,
    edit_lines,
    notes,
    side_names,
    subject_text,
    verdict_text,
)

_CAUSES_SHOWN = 8
_CHANGES_SHOWN = 12
_SEVERITIES = {Rating.REGRESSION: Severity.FAILURE, Rating.UNSTABLE: Severity.ERROR}
_STATUSES = {Severity.FAILURE: Status.FAILED, Severity.ERROR: Status.ERROR}


def diff_document(diff: Diff) -> dict[str, object]:
    comparison = diff.comparison
    return {
        "format_version": FORMAT_VERSION,
        "lab": comparison.after.lab,
        "status": diff.status,
        "before": _side(comparison.labels[0], comparison.before),
        "after": _side(comparison.labels[1], comparison.after),
        "causes": [{"rating": cause.rating, **asdict(cause)} for cause in diff.causes],
        "errors": diff.errors,
        "idle_edits": [asdict(edit) for edit in diff.idle_edits],
        "unused_declarations": diff.unused,
        "standing_failures": diff.standing,
    }


def _side(label: str, side: Behaviour) -> dict[str, object]:
    releases = {"releases": [asdict(each) for each in side.releases], "release_warnings": side.release_warnings}
    return {"name": label, "lab": side.lab, "frr": side.frr, "checked": extent_document(side.extent), **releases}


def diff_junit(diff: Diff) -> str:
    """The same cases every time: one for each kind of change, and one for whether both sides were seen."""
    errors = [Finding("incomplete", Severity.ERROR, (), error) for error in diff.errors]
    checks = [_case("observation", errors + [Finding("note", Severity.WARNING, (), note) for note in notes(diff)])]
    for kind in Kind:
        changes = ((cause, change) for cause in diff.causes for change in cause.changes if change.kind is kind)
        checks.append(_case(kind, [_as_finding(diff, cause, change) for cause, change in changes]))
    scenario = ScenarioResult("diff", (StepResult("diff", tuple(checks)),))
    return junit_xml(
        RunResult(diff.comparison.after.lab, (scenario,), frr=diff.comparison.after.releases), checked_text(diff)
    )


def _case(name: str, findings: list[Finding]) -> CheckResult:
    status = worst([Status.PASSED, *(_STATUSES.get(finding.severity, Status.PASSED) for finding in findings)])
    return CheckResult(name, status, tuple(findings))


def _as_finding(diff: Diff, cause: Cause, change: Change) -> Finding:
    why = "\n          ".join([cause_title(cause, diff), *(" ".join(line) for line in edit_lines(cause))])
    severity = _SEVERITIES.get(change.rating, Severity.WARNING)
    return Finding(change.rating, severity, cause.nodes, change_text(change), cause=why)


def diff_markdown(diff: Diff) -> str:
    before, after = map(escaped, side_names(diff))
    lines = [f"## {escaped(verdict_text(diff))}", "", f"Before: {before}. After: {after}.", ""]
    lines += [escaped(checked_text(diff)), ""]
    lines += [f"- **error** {escaped(error)}" for error in diff.errors[:_CHANGES_SHOWN]]
    lines += [f"- {escaped(note)}" for note in notes(diff)]
    for cause in diff.causes[:_CAUSES_SHOWN]:
        lines += ["", f"### {escaped(cause_title(cause, diff))}", "", *_fenced_edits(cause)]
        lines += [
            "| | Change | | Before | After |",
            "|---|---|---|---|---|",
            *map(_row, cause.changes[:_CHANGES_SHOWN]),
        ]
        lines += left_out(len(cause.changes) - _CHANGES_SHOWN, "change")
    lines += left_out(len(diff.causes) - _CAUSES_SHOWN, "cause")
    return "\n".join([*lines, ""])


def _fenced_edits(cause: Cause) -> list[str]:
    lines = [f"{'@@' if sign == '@' else sign} {' '.join(text.splitlines())}" for sign, text in edit_lines(cause)]
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", "".join(lines))))
    return [f"{fence}diff", *lines, fence, ""] if lines else []


def _row(change: Change) -> str:
    details = (f"{label}: {text}" for label, text in change_details(change))
    subject = "<br>".join(map(escaped, (subject_text(change), *details)))
    rating = f"**{change.rating}**" if change.rating in _SEVERITIES else change.rating
    return f"| {rating} | {change.kind} | {subject} | {escaped(change.before)} | {escaped(change.after)} |"
