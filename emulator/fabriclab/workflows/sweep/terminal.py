"""A sweep for a person at a terminal: the worst failures, their findings, scenarios to paste, and the verdict."""

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from ...common.text import counted
from ...model.result import RunResult
from ...reports.terminal import COLOURS, checks_view, findings_view, plain_table
from ...reports.text import checked_text, distinct_findings, is_foreseen
from .plan import SweepResult
from .text import Row, footnotes, headings, notes, ranked_rows, scenarios_text, verdict_text, worth_pasting

_ROWS_SHOWN = 20
_FINDINGS_SHOWN = 8


def sweep_view(result: SweepResult) -> RenderableType:
    rows = ranked_rows(result)
    parts: list[RenderableType] = [checks_view(result.baseline.steps[0])]
    if rows:
        parts += ["", _ranking(rows)]
    parts += notes(result)
    found = distinct_findings(RunResult(result.lab, (result.baseline, *(row.outcome.result for row in rows))))
    notable = [(finding, titles) for finding, titles in found.items() if not is_foreseen(finding)]
    parts += findings_view(dict(notable[:_FINDINGS_SHOWN]), several_steps=True)
    if more := notable[_FINDINGS_SHOWN:]:
        parts += ["", f"--format json has {counted(len(more), 'more finding')}."]
    if rows:
        parts += ["", Text("To study the worst, paste this into the lab file:", "bold")]
        parts.append(scenarios_text(worth_pasting(rows)).rstrip())
    return Group(*parts, "", Text(checked_text(result.as_run)), Text(verdict_text(result), COLOURS[result.status]))


def _ranking(rows: list[Row]) -> Table:
    figures = headings(rows)
    table = plain_table("Failure that was run, the worst first", "Status", "Finding", numbers=tuple(figures))
    for row in rows[:_ROWS_SHOWN]:
        status, finding = row.outcome.status, row.worst_finding
        table.add_row(row.name, Text(status, COLOURS[status]), finding.code if finding else "", *row.cells(figures))
    hints = footnotes(rows[:_ROWS_SHOWN])
    hints += [f"--format json has {len(rows) - _ROWS_SHOWN} more."] * bool(rows[_ROWS_SHOWN:])
    table.caption, table.caption_justify = "\n".join(hints), "left"
    return table
