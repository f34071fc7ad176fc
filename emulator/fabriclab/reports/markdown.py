"""A result as Markdown that fits in a pull request."""

import re

from ..checks.wording import counted
from ..model.result import Finding, RunResult, StepResult
from .text import distinct_findings, duration, finding_details, places_text, step_titles, verdict_text

_FINDINGS_SHOWN = 25
_STEPS_SHOWN = 100


def escaped(text: str) -> str:
    """Users' text on one line, with no markup, link or mention left in it."""
    return re.sub(r"[\\`*_\[\]<>|&~$@#]|:(?=//)", lambda match: f"&#{ord(match[0])};", " ".join(text.split()))


def summary_markdown(result: RunResult) -> str:
    lines = [f"## {escaped(verdict_text(result))}", ""]
    findings = distinct_findings(result)
    for finding, titles in list(findings.items())[:_FINDINGS_SHOWN]:
        lines += finding_lines(finding, titles)
    lines += left_out(len(findings) - _FINDINGS_SHOWN, "finding")
    steps = [titled for scenario in result.scenarios for titled in step_titles(scenario)]
    lines += ["", "| Step | Status | Convergence | Loss | Routers | Routes |", "|---|---|--:|--:|--:|--:|"]
    lines += [_row(title, step) for title, step in steps[:_STEPS_SHOWN]]
    lines += left_out(len(steps) - _STEPS_SHOWN, "step")
    versions = ", ".join(f"{name} {version}" for name, version in result.versions.items())
    return "\n".join([*lines, "", escaped(versions), ""])


def finding_lines(finding: Finding, titles: list[str]) -> list[str]:
    details = [*finding_details(finding), ("in", places_text(titles))]
    head = f"- **{finding.severity}** `{finding.code}` {escaped(finding.message)}"
    return [head, *(f"  - {label}: {escaped(text)}" for label, text in details)]


def _row(title: str, step: StepResult) -> str:
    cells = [escaped(title), step.status, "", "", "", ""]
    if measures := step.convergence:
        cells[2:] = (
            duration(measures.convergence_ms),
            duration(measures.loss_ms),
            *map(str, (measures.routers, measures.routes)),
        )
    return f"| {' | '.join(cells)} |"


def left_out(number: int, noun: str) -> list[str]:
    return ["", f"`result.json` has {counted(number, 'more ' + noun)}."] if number > 0 else []
