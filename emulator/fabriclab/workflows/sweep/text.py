"""The wording that every format of a sweep shares."""

import json
import re
from collections import Counter
from dataclasses import dataclass, field

from ...analysis.frr.releases import releases_text
from ...common.text import counted
from ...common.units import rounded_speed
from ...model.result import Finding, Status
from ...reports.text import duration
from .plan import Failure, FailureResult, SweepResult
from .verdict import result_findings

_LONGEST_NAME = 60
_SCENARIOS_SHOWN = 5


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
        """By heading, from the steps that fail something."""
        steps = self.outcome.result.steps[: len(self.outcome.failure.targets)]
        measures = [step.convergence for step in steps if step.convergence]
        loads = [step.load.throughput for step in steps if step.load]
        mark = "*" if any(each.starved_ms for each in measures) else ""
        return {
            "Alike": f"+{len(self.inferred)}" if self.inferred else "",
            "Converged": duration(max(each.convergence_ms for each in measures)) + mark if measures else "",
            "Loss": duration(max(each.loss_ms for each in measures)) + mark if measures else "",
            "Load that fits": rounded_speed(min(loads)) if loads else "",
        }

    def cells(self, headings: list[str]) -> list[str]:
        return [self.figures[heading] for heading in headings]


def headings(rows: list[Row]) -> list[str]:
    """Of the figures that any row has."""
    return [heading for heading in rows[0].figures if any(row.figures[heading] for row in rows)] if rows else []


def ranked_rows(result: SweepResult) -> list[Row]:
    rows = {each.failure.name: Row(each) for each in result.outcomes if each.was_run}
    for each in result.outcomes:
        if each.inferred_from:
            rows[each.inferred_from].inferred.append(each.failure)
    return list(rows.values())


def worth_pasting(rows: list[Row]) -> list[Failure]:
    """The worst of those that did not pass; or else the very worst."""
    grave = [row for row in rows if row.outcome.status is not Status.PASSED]
    return [row.outcome.failure for row in grave[:_SCENARIOS_SHOWN] or rows[:1]]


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
    frr = f"; {releases_text(result.frr)}" if result.frr else ""
    reduced = f"; {result.reduction.summary}, and only their failures were tried" if result.reduction else ""
    return (
        f"baseline {result.baseline.status}; {counted(numbers['failures'], 'failure')} at depth {result.plan.depth} "
        f"({', '.join(ways)}): {', '.join(statuses)}{reduced}{frr}"
    )


def verdict_text(result: SweepResult) -> str:
    return f"{result.lab} {result.status}: {tally_text(result)}"


def notes(result: SweepResult) -> list[str]:
    return [f"The sweep stopped early: {result.stopped_by}."] * bool(result.stopped_by) + _symmetry_notes(result)


def footnotes(rows: list[Row]) -> list[str]:
    starved = any(row.figures["Converged"].endswith("*") for row in rows)
    return [
        *["Alike: further failures whose verdict is inferred from it."] * any(row.inferred for row in rows),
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
