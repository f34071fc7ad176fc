"""A result for a person at a terminal: the steps, each finding once, and the verdict last."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from ..common.text import percent
from ..model.result import Finding, RunResult, ScenarioResult, Severity, Status, StepResult, Trace
from . import load
from .extent import extent_text
from .text import (
    checked_text,
    convergence_text,
    distinct_findings,
    duration,
    finding_details,
    gravest_losses,
    is_foreseen,
    loss_text,
    places_text,
    starved_text,
    step_titles,
    verdict_text,
)

COLOURS: dict[Status | Severity, str] = {
    Status.PASSED: "green",
    Status.FAILED: "bold red",
    Status.ERROR: "bold magenta",
    Status.SKIPPED: "dim",
    Severity.FAILURE: "bold red",
    Severity.WARNING: "yellow",
}
_LOSSES_SHOWN = 8


def plain_table(*headings: str, numbers: tuple[str, ...] = ()) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for heading in numbers:
        table.add_column(heading, justify="right", no_wrap=True)
    return table


def result_view(result: RunResult) -> RenderableType:
    parts: list[RenderableType] = [checks_view(result.scenarios[0].steps[0])]
    if result.scenarios[1:]:
        parts += ["", _steps(result)]
    parts += _load(result)
    parts += findings_view(distinct_findings(result), several_steps=len(result.scenarios) > 1)
    return Group(*parts, "", Text(checked_text(result)), Text(verdict_text(result), COLOURS[result.status]))


def step_view(step: StepResult) -> RenderableType:
    """What one action did to a deployed lab."""
    parts: list[RenderableType] = []
    if measures := step.convergence:
        parts.append(f"{step.name}: {convergence_text(measures)}")
        parts += [f"  {loss_text(loss)}" for loss in gravest_losses(measures.losses, _LOSSES_SHOWN)]
        if more := measures.losses[_LOSSES_SHOWN:]:
            parts.append(f"  and {len(more):,} smaller losses")
    findings = distinct_findings(RunResult("", (ScenarioResult(step.name, (step,)),)))
    return Group(*parts, *findings_view(findings, several_steps=False), Text(extent_text(step.extent)))


def trace_view(trace: Trace) -> RenderableType:
    table = plain_table("Share", "Outcome", "Path")
    for path in trace.paths:
        table.add_row(percent(path.share), path.outcome, " > ".join(path.nodes))
    totals = {"delivered": trace.delivered, "looped": trace.looped, "not modelled": trace.unknown}
    totals |= {f"dropped at {node}": share for node, share in trace.dropped.items()}
    shown = sum(path.share for path in trace.paths)
    notes = [f"The paths above carry {percent(shown)} of the traffic."] if shown < 0.9995 else []
    return Group(table, "", *notes, ", ".join(f"{percent(share)} {what}" for what, share in totals.items() if share))


def checks_view(step: StepResult) -> Table:
    table = plain_table(f"Check ({step.name})", "Status", "")
    for check in step.checks:
        table.add_row(check.name, Text(check.status, COLOURS[check.status]), check.summary)
    return table


def _steps(result: RunResult) -> Table:
    table = plain_table("Step", "Status", numbers=("Converged", "Loss", "Routers", "Routes", "Updates"))
    lateness = starved = 0.0
    for title, step in _later_steps(result):
        cells: list[str] = []
        if measures := step.convergence:
            mark = "*" if measures.starved_ms else ""
            cells += (duration(time) + mark for time in (measures.convergence_ms, measures.loss_ms))
            cells += map(str, (measures.routers, measures.routes, measures.updates))
            lateness, starved = max(lateness, measures.lateness_ms), max(starved, measures.starved_ms)
        table.add_row(title, Text(step.status, COLOURS[step.status]), *cells)
    note = f"\n* These {starved_text(starved)}." if starved else ""
    table.caption, table.caption_justify = f"Events were stamped up to {duration(lateness)} late.{note}", "left"
    return table


def _load(result: RunResult) -> Iterator[RenderableType]:
    """Each step that differs from the first, and the first one's details."""
    steps = (titled for scenario in result.scenarios for titled in step_titles(scenario))
    if loads := [(title, step.load) for title, step in steps if step.load]:
        table, details = plain_table("Load", numbers=load.HEADINGS), Table.grid(padding=(0, 2, 0, 0))
        for title, figures in loads:
            if figures is loads[0][1] or figures != loads[0][1]:
                table.add_row(title, *load.load_cells(figures))
        details.add_column(style="dim", no_wrap=True)
        for label, text in load.load_details(loads[0][1]):
            details.add_row(label, text)
        yield from ("", table, Text(load.MODEL, "dim"), "", Text(f"Load ({loads[0][0]})", "bold"), details)


def _later_steps(result: RunResult) -> Iterator[tuple[str, StepResult]]:
    for scenario in result.scenarios[1:]:
        yield from step_titles(scenario)


def findings_view(findings: dict[Finding, list[str]], several_steps: bool) -> Iterator[RenderableType]:
    """What an injected fault is bound to cause takes one line, so that it does not bury the rest."""
    foreseen = [finding for finding in findings if is_foreseen(finding)]
    for finding, titles in findings.items():
        if not is_foreseen(finding):
            yield from ("", _finding(finding, places_text(titles) if several_steps else None))
    if foreseen:
        table = plain_table("Warning", "Caused by the fault itself", *(["In"] if several_steps else []))
        for finding in foreseen:
            step = [findings[finding][0].partition(":")[0]] if several_steps else []
            table.add_row(Text(finding.code, COLOURS[finding.severity]), finding.message, *step)
        yield from ("", table)


def _finding(finding: Finding, places: str | None) -> RenderableType:
    details = Table.grid(padding=(0, 2, 0, 0))
    details.add_column(style="dim", no_wrap=True)
    details.add_column(overflow="fold")
    for label, text in [*finding_details(finding), *([("in", places)] if places else [])]:
        details.add_row(f"  {label:<6}", text)
    label = f"{finding.severity} {finding.code}"
    return Group(Text.assemble((label, COLOURS[finding.severity]), "  ", finding.message), details)
