"""A result as the JSON that scripts read."""

from dataclasses import asdict, replace

from .. import FORMAT_VERSION
from ..model.result import BASELINE, CheckResult, Convergence, RunResult, ScenarioResult, StepResult, worst
from .extent import extent_document
from .load import load_document
from .text import gravest_losses

Document = dict[str, object]

_LOSSES_LISTED = 100


def result_document(result: RunResult) -> Document:
    return {
        "format_version": FORMAT_VERSION,
        "lab": result.lab,
        "status": result.status,
        "checked": extent_document(result.extent),
        "versions": result.versions,
        "frr": [asdict(release) for release in result.frr],
        **({"reduction": asdict(result.reduction)} if result.reduction else {}),
        "scenarios": [scenario_document(scenario) for scenario in result.scenarios],
    }


def step_document(step: StepResult) -> Document:
    return {
        "name": step.name,
        "status": step.status,
        "checked": extent_document(step.extent),
        "convergence_ms": step.convergence and step.convergence.convergence_ms,
        "convergence": step.convergence and _convergence(step.convergence),
        "load": step.load and load_document(step.load),
        "checks": [_check([check]) for check in step.checks],
    }


def scenario_document(scenario: ScenarioResult) -> Document:
    by_name: dict[str, list[CheckResult]] = {}
    for step in scenario.steps:
        for check in step.checks:
            by_name.setdefault(check.name, []).append(check)
    times = [step.convergence.convergence_ms for step in scenario.steps if step.convergence]
    loads = [step.load for step in scenario.steps if step.load]
    return {
        "name": scenario.name,
        "status": scenario.status,
        "convergence_ms": max(times, default=None),
        "load": load_document(min(loads, key=lambda load: load.throughput)) if loads else None,
        "checks": [_check(results) for results in by_name.values()],
        "steps": [] if scenario.name == BASELINE else [step_document(step) for step in scenario.steps],
    }


def _convergence(measures: Convergence) -> Document:
    shortened = replace(measures, losses=gravest_losses(measures.losses, _LOSSES_LISTED))
    return asdict(shortened) | {"loss_count": len(measures.losses)}


def _check(results: list[CheckResult]) -> Document:
    """The worst of one check's results, with the findings of them all."""
    status = worst(result.status for result in results)
    findings = dict.fromkeys(finding for result in results for finding in result.findings)
    return {
        "name": results[0].name,
        "status": status,
        "summary": next(result.summary for result in results if result.status is status),
        "findings": [asdict(finding) for finding in findings],
    }
