"""A result as Markdown that fits in a pull request."""

import re

from ..common.text import counted, printable
from ..model.result import Finding, RunResult, Severity, StepResult
from .text import (
    checked_text,
    distinct_findings,
    duration,
    finding_details,
    is_foreseen,
    places_text,
    step_titles,
    verdict_text,
)

_FINDINGS_SHOWN = 20
_STEPS_SHOWN = 100
_MARKUP = re.compile(r"[\\`*_\[\]<|&~$@#]|^>|:(?=//)|(?<=www)\.")


def escaped(text: str) -> str:
    """Users' text on one line, with no markup, link or mention left in it."""
    plain = _MARKUP.sub(lambda match: f"&#{ord(match[0])};", printable(" ".join(text.split())))
    # Mentions and issue numbers are found after rendering, so only a zero-width space stops them.
    return re.sub("&#(64|35);", r"\g<0>&#8203;", plain)


def summary_markdown(result: RunResult) -> str:
    lines = [f"## {escaped(verdict_text(result))}", "", escaped(checked_text(result)), ""]
    findings = [each for each in distinct_findings(result).items() if not is_foreseen(each[0])]
    warnings = [each for each in findings if each[0].severity is Severity.WARNING]
    lines += _listed([each for each in findings if each[0].severity is not Severity.WARNING])
    if warnings:
        summary = f"<details><summary>{counted(len(warnings), 'warning')}</summary>"
        lines += ["", summary, "", *_listed(warnings), "", "</details>"]
    steps = [titled for scenario in result.scenarios for titled in step_titles(scenario)]
    lines += ["", "| Step | Status | Convergence | Loss | Routers | Routes |", "|---|---|--:|--:|--:|--:|"]
    lines += [_row(title, step) for title, step in steps[:_STEPS_SHOWN]]
    lines += left_out(len(steps) - _STEPS_SHOWN, "step")
    versions = ", ".join(f"{name} {version}" for name, version in result.versions.items())
    return "\n".join([*lines, "", escaped(versions), ""])


def _listed(findings: list[tuple[Finding, list[str]]]) -> list[str]:
    lines = [line for finding, titles in findings[:_FINDINGS_SHOWN] for line in finding_lines(finding, titles)]
    return lines + left_out(len(findings) - _FINDINGS_SHOWN, "finding")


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
