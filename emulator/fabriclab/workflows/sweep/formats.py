"""A sweep as JSON, JUnit, Markdown and HTML. Each is a run's, with the ranking and what was inferred."""

import json
from collections.abc import Callable
from dataclasses import replace

from ...checks.judge import judge
from ...common.text import counted, printable_values
from ...model.recording import Recording
from ...model.result import RunResult, Severity
from ...reports.extent import extent_document
from ...reports.html.page import run_page
from ...reports.json_result import Document, result_document, scenario_document
from ...reports.junit import junit_xml
from ...reports.markdown import escaped, finding_lines
from ...reports.text import checked_text, distinct_findings
from . import text as sweep_text
from .plan import Failure, SweepResult
from .text import Row, headings, ranked_rows, scenarios_text

Recordings = Callable[[Failure], Recording | None]

_MARKDOWN_ROWS = 30
_MARKDOWN_FINDINGS = 10
_PAGE_ROWS = 500
_PAGE_DETAILS = 30


def sweep_reports(baseline: Recording, result: SweepResult, recordings: Recordings) -> dict[str, bytes]:
    by_name = sorted(result.outcomes, key=lambda each: each.failure.name)
    texts = {
        "result.json": json.dumps(printable_values(sweep_document(result)), indent=2) + "\n",
        "junit.xml": junit_xml(replace(result, outcomes=tuple(by_name)).as_run),
        "summary.md": _markdown(result),
        "report.html": _page(baseline, result, recordings),
    }
    return {name: text.encode() for name, text in texts.items()}


def sweep_document(result: SweepResult) -> Document:
    failures = (
        scenario_document(each.result)
        | {
            "targets": list(map(str, each.failure.targets)),
            "run": each.was_run,
            "inferred_from": each.inferred_from,
            "scenario": scenarios_text([each.failure]),
        }
        for each in result.outcomes
    )
    return result_document(replace(result.as_run, scenarios=())) | {
        "status": result.status,
        "checked": extent_document(result.as_run.extent),
        "sweep": {"depth": result.plan.depth, **sweep_text.counts(result), "notes": sweep_text.notes(result)},
        "scenarios": [scenario_document(result.baseline), *failures],
    }


def _markdown(result: SweepResult) -> str:
    rows = ranked_rows(result)
    lines = [f"## {escaped(sweep_text.verdict_text(result))}", "", escaped(checked_text(result.as_run)), ""]
    found = distinct_findings(RunResult(result.lab, (result.baseline, *(row.outcome.result for row in rows))))
    for finding in [each for each in found if each.severity is not Severity.WARNING][:_MARKDOWN_FINDINGS]:
        lines += finding_lines(finding, found[finding])
    if rows:
        figures = headings(rows)
        lines += ["", f"| {' | '.join(['Failure that was run', 'Status', 'Finding', *figures])} |"]
        lines += ["|---|---|---|" + "--:|" * len(figures)]
        lines += [_markdown_row(row, figures) for row in rows[:_MARKDOWN_ROWS]]
        lines += [line for text in sweep_text.footnotes(rows[:_MARKDOWN_ROWS]) for line in ("", escaped(text))]
        if more := rows[_MARKDOWN_ROWS:]:
            lines += ["", f"`result.json` has {counted(len(more), 'more failure')} that were run."]
        pasted = scenarios_text(sweep_text.worth_pasting(rows)).splitlines()
        lines += ["", "To study the worst, paste this into the lab file:", "", "```yaml", *pasted, "```"]
    versions = ", ".join(f"{name} {version}" for name, version in result.versions.items())
    for text in (*sweep_text.notes(result), versions):
        lines += ["", escaped(text)]
    return "\n".join([*lines, ""])


def _markdown_row(row: Row, figures: list[str]) -> str:
    code = row.worst_finding.code if row.worst_finding else ""
    return f"| {' | '.join([escaped(row.name), row.outcome.status, code, *row.cells(figures)])} |"


def _page(baseline: Recording, result: SweepResult, recordings: Recordings) -> str:
    """The worst are judged again, because the picture needs more than a sweep keeps of each."""
    rows = ranked_rows(result)
    records, results, step_of = [], [result.baseline], {}
    for row in rows[:_PAGE_DETAILS]:
        if recording := recordings(row.outcome.failure):
            (record,), (judged,) = recording.scenarios, judge(recording).scenarios
            grave = (number for number, step in enumerate(judged.steps) if step.status is judged.status)
            last_fault = min(len(row.outcome.failure.targets), len(judged.steps)) - 1
            chosen = last_fault if judged.steps[last_fault].status is judged.status else next(grave)
            step_of[row.name] = sum(len(each.steps) for each in results) + chosen
            steps = (replace(step, snapshot=replace(step.snapshot, nodes={}), transition=None) for step in record.steps)
            records.append(replace(record, steps=tuple(steps)))
            results.append(judged)
    return run_page(
        replace(baseline, scenarios=tuple(records)),
        replace(result.as_run, scenarios=tuple(results)),
        "sweep.html",
        sweep=result,
        sweep_text=sweep_text,
        rows=rows[:_PAGE_ROWS],
        headings=headings(rows),
        rows_left_out=len(rows[_PAGE_ROWS:]),
        step_of=step_of,
    )
