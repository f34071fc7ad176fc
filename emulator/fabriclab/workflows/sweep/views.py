"""A sweep's reports. Each is a run's, with the ranking, what was inferred, and scenarios to paste."""

import json
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from ...common.text import counted
from ...common.units import rounded_speed
from ...model.recording import Recording, ScenarioRecord
from ...model.result import Finding, RunResult, ScenarioResult, Status
from ...reports.coverage import lcov_files
from ...reports.document import Block, Cells, Code, Column, Detail, Document, Heading, Paragraph, Styled, Table, columns
from ...reports.html.coverage import coverage_values
from ...reports.html.page import render_page, run_values
from ...reports.html.routes import for_the_page
from ...reports.json_result import Json, extent_json, result_json, scenario_json
from ...reports.junit import Case, junit_xml
from ...reports.text import distinct_findings, duration, titled_steps
from ...reports.views import (
    TONES,
    bystander_blocks,
    checks_blocks,
    findings_blocks,
    report_files,
    scope_lines,
    styled,
    versions_block,
)
from .plan import Failure, FailureResult, SweepResult
from .verdict import result_findings

InFull = Callable[[Failure], tuple[ScenarioRecord, ScenarioResult] | None]
"""A stored failure and its whole result. The page's picture needs more than a sweep keeps of each."""

_LONGEST_NAME = 60
_SCENARIOS_SHOWN = 5
_PASSED_ROWS_SHOWN = 10
_WARNINGS_SHOWN = 8
_PAGE_ROWS = 500
_PAGE_DETAILS = 30


@dataclass
class Row:
    """A failure that was run, and those that were inferred from it."""

    outcome: FailureResult
    inferred: list[Failure] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.outcome.failure.name

    @property
    def worst_finding(self) -> Finding | None:
        """Every fault takes neighbours down, so that says nothing."""
        findings = result_findings(self.outcome.result)
        return next((finding for finding in findings if finding.code != "neighbor-down-by-fault"), None)

    @property
    def figures(self) -> dict[str, str]:
        """By heading, from the steps that fail something. Bystanders may also be hurt by the repair."""
        steps = self.outcome.result.steps[: len(self.outcome.failure.targets)]
        measures = [step.convergence for step in steps if step.convergence]
        loads = [step.load.throughput for step in steps if step.load]
        harm = max(
            (each.convergence.bystander_loss_ms for each in self.outcome.result.steps if each.convergence), default=0
        )
        mark = "*" if any(each.starved_ms for each in measures) else ""
        return {
            "Alike": f"+{len(self.inferred)}" if self.inferred else "",
            "Converged": duration(max(each.convergence_ms for each in measures)) + mark if measures else "",
            "Loss": duration(max(each.loss_ms for each in measures)) + mark if measures else "",
            "Bystanders": duration(harm) if harm else "",
            "Load that fits": rounded_speed(min(loads)) if loads else "",
        }

    def cells(self, headings: list[str]) -> list[str]:
        return [self.figures[heading] for heading in headings]


def sweep_reports(baseline: Recording, result: SweepResult, in_full: InFull) -> dict[str, bytes]:
    by_name = sorted(result.outcomes, key=lambda each: each.failure.name)
    narrowing = result.plan.narrowing
    left_out = [Case(f"sweep {narrowing}", Status.SKIPPED, narrowing.left_out)] if narrowing else []
    junit = junit_xml(replace(result, outcomes=tuple(by_name)).as_run, left_out)
    files = report_files(sweep_json(result), junit, sweep_view(result), _page(baseline, result, in_full))
    return files | (lcov_files(result.coverage) if result.coverage else {})


def sweep_view(result: SweepResult) -> Document:
    rows = ranked_rows(result)
    run = RunResult(result.lab, (result.baseline, *(row.outcome.result for row in rows)))
    steps = titled_steps(run)
    checks = checks_blocks(steps)
    return Document(
        overview=[
            _ranking(rows),
            Paragraph(notes(result)),
            *bystander_blocks(steps),
            *checks,
            versions_block(result.versions),
        ],
        body=[*findings_blocks(distinct_findings(run), len(steps), _WARNINGS_SHOWN), *_to_paste(rows)],
        scope=scope_lines(result.as_run),
        verdict=Styled(f"{result.lab} {result.status}: {tally_text(result)}", TONES[result.status]),
    )


def _ranking(rows: list[Row]) -> Table:
    """Only failures that passed can be detail, and they rank last."""
    figures = headings(rows)
    cells: list[Cells] = [
        (row.name, styled(row.outcome.status), found.code if (found := row.worst_finding) else "", *row.cells(figures))
        for row in rows
    ]
    shown = sum(row.outcome.status in (Status.FAILED, Status.ERROR) for row in rows) + _PASSED_ROWS_SHOWN
    names = columns("Failure, the worst first", "Status", "Finding")
    names += [Column(heading, numeric=True, detail=heading == "Converged") for heading in figures]
    return Table(names, cells, footnotes(rows), noun="ranked failure", detail_from=shown)


def _to_paste(rows: list[Row]) -> list[Block]:
    """The worst of those that did not pass; or else, as detail, the very worst."""
    grave = [row for row in rows if row.outcome.status is not Status.PASSED]
    failures = [row.outcome.failure for row in grave[:_SCENARIOS_SHOWN] or rows[:1]]
    blocks: list[Block] = [
        Heading("To study the worst, paste this into the lab file:"),
        Code(scenarios_text(failures).splitlines(), "yaml"),
    ]
    return blocks if grave else [Detail(1, "scenario to paste", blocks)] if rows else []


def sweep_json(result: SweepResult) -> Json:
    failures = (
        scenario_json(each.result)
        | {
            "targets": list(map(str, each.failure.targets)),
            "run": each.was_run,
            "inferred_from": each.inferred_from,
            "scenario": scenarios_text([each.failure]),
        }
        for each in result.outcomes
    )
    return result_json(replace(result.as_run, scenarios=())) | {
        "status": result.status,
        "checked": extent_json(result.as_run.extent),
        "sweep": {"depth": result.plan.depth, **counts(result), **_narrowing_json(result), "notes": notes(result)},
        "scenarios": [scenario_json(result.baseline), *failures],
    }


def _narrowing_json(result: SweepResult) -> Json:
    if not (narrowing := result.plan.narrowing):
        return {"only": [], "left_out": 0}
    return {"only": list(narrowing.patterns), "left_out": narrowing.total - narrowing.chosen}


def _page(baseline: Recording, result: SweepResult, in_full: InFull) -> str:
    rows = ranked_rows(result)
    records, results, step_of = [], [result.baseline], {}
    for row in rows[:_PAGE_DETAILS]:
        if stored := in_full(row.outcome.failure):
            record, judged = stored
            grave = (number for number, step in enumerate(judged.steps) if step.status is judged.status)
            last_fault = min(len(row.outcome.failure.targets), len(judged.steps)) - 1
            chosen = last_fault if judged.steps[last_fault].status is judged.status else next(grave)
            step_of[row.name] = sum(len(each.steps) for each in results) + chosen
            steps = (replace(step, snapshot=for_the_page(step.snapshot), transition=None) for step in record.steps)
            records.append(replace(record, steps=tuple(steps)))
            results.append(judged)
    return render_page(
        "sweep.html",
        __package__,
        **run_values(replace(baseline, scenarios=tuple(records)), replace(result.as_run, scenarios=tuple(results))),
        **coverage_values(result.coverage),
        sweep=result,
        tally=tally_text(result),
        notes=footnotes(rows) + notes(result),
        scenarios_text=scenarios_text,
        rows=rows[:_PAGE_ROWS],
        headings=headings(rows),
        rows_left_out=len(rows[_PAGE_ROWS:]),
        step_of=step_of,
    )


def headings(rows: list[Row]) -> list[str]:
    """Of the figures that any row has."""
    return [heading for heading in rows[0].figures if any(row.figures[heading] for row in rows)] if rows else []


def ranked_rows(result: SweepResult) -> list[Row]:
    rows = {each.failure.name: Row(each) for each in result.outcomes if each.was_run}
    for each in result.outcomes:
        if each.inferred_from:
            rows[each.inferred_from].inferred.append(each.failure)
    return list(rows.values())


def scenarios_text(failures: list[Failure]) -> str:
    """A lab file's `scenarios` section."""
    lines, names = ["scenarios:"], Counter[str]()
    for failure in failures:
        name = re.sub(r"[^A-Za-z0-9._]+", "-", failure.name)[: _LONGEST_NAME - 4].rstrip("-")
        names[name] += 1
        lines += [f"  {name}{f'_{names[name]}' if names[name] > 1 else ''}:", "    steps:"]
        lines += [f"      - fail: {_scalar(str(target))}" for target in failure.targets]
    return "\n".join(lines) + "\n"


def _scalar(text: str) -> str:
    return text if re.fullmatch(r"[\w.-]+(?:[ :/][\w.-]+)*", text) else json.dumps(text)


def counts(result: SweepResult) -> dict[str, int]:
    run = sum(each.was_run for each in result.outcomes)
    inferred = sum(each.inferred_from is not None for each in result.outcomes)
    total = len(result.outcomes)
    return {"failures": total, "run": run, "inferred": inferred, "not_run": total - run - inferred}


def tally_text(result: SweepResult) -> str:
    numbers = counts(result)
    ways = (f"{numbers[way]} {way.replace('_', ' ')}" for way in ("run", "inferred", "not_run") if numbers[way])
    statuses = (f"{number} {status}" for status, number in Counter(each.status for each in result.outcomes).items())
    reduced = f"; {result.reduction.summary}, and only their failures were tried" if result.reduction else ""
    narrowing = result.plan.narrowing
    return (f"{narrowing}, so {narrowing.left_out}; " if narrowing else "") + (
        f"baseline {result.baseline.status}; {counted(numbers['failures'], 'failure')} at depth {result.plan.depth} "
        f"({', '.join(ways)}): {', '.join(statuses)}{reduced}"
    )


def notes(result: SweepResult) -> list[str]:
    return [f"The sweep stopped early: {result.stopped_by}."] * bool(result.stopped_by) + _symmetry_notes(result)


def footnotes(rows: list[Row]) -> list[str]:
    starved = any(row.figures["Converged"].endswith("*") for row in rows)
    return [
        *["Alike: further failures whose verdict is inferred from it."] * any(row.inferred for row in rows),
        *["Bystanders: loss of traffic that the fault did not touch, or loss during the repair."]
        * any(row.figures["Bystanders"] for row in rows),
        *["* Unreliable, because routers waited for a CPU; fewer --jobs may help."] * starved,
    ]


def _symmetry_notes(result: SweepResult) -> list[str]:
    """Why more was run than symmetry promised."""
    if result.plan.no_symmetry:
        return [f"Symmetry was not used: {result.plan.no_symmetry}."]
    with_twins = {each.first for each in result.plan.classes if each.twins}
    unproven = [each for each in result.outcomes if each.unrepresentative and each.failure in with_twins]
    shown = [f"Those like {each.failure.name} were run as well: {each.unrepresentative}." for each in unproven[:3]]
    return shown + (
        [f"So were those of {counted(len(unproven) - 3, 'more class', 'more classes')}."] * bool(unproven[3:])
    )
