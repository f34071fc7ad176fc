"""The wording that every format shares."""

from collections import Counter
from collections.abc import Iterator
from heapq import nlargest
from ipaddress import ip_network

from ..analysis.frr.releases import releases_text
from ..common.text import counted, listed, percent, printable
from ..model.result import Convergence, Finding, Loss, RunResult, ScenarioResult, Severity, StepResult
from .extent import extent_text

_FORESEEN = ("neighbor-down-by-fault", "partition", "traffic-cut-off")


def duration(milliseconds: float) -> str:
    return f"{milliseconds:.0f} ms" if milliseconds < 1000 else f"{milliseconds / 1000:.2f} s"


def is_foreseen(finding: Finding) -> bool:
    """Whether it only says what an injected fault did."""
    return finding.severity is Severity.WARNING and not finding.waived and finding.code in _FORESEEN


def finding_details(finding: Finding) -> list[tuple[str, str]]:
    """The labelled lines below a finding's message."""
    details = {
        "path": " > ".join(finding.path),
        "cause": finding.cause,
        "try": finding.advice,
        "waived": finding.waived,
    }
    return [(label, text) for label, text in details.items() if text]


def finding_text(finding: Finding) -> str:
    lines = [f"{finding.code}  {finding.message}"]
    return printable("\n".join(lines + [f"  {label:<8}{text}" for label, text in finding_details(finding)]))


def convergence_text(measures: Convergence) -> str:
    return (
        f"converged in {duration(measures.convergence_ms)} (stamps up to {duration(measures.lateness_ms)} late): "
        f"{counted(measures.routes, 'route')} changed on {counted(measures.routers, 'router')}, "
        f"{counted(measures.updates, 'update')}, traffic lost for {duration(measures.loss_ms)}"
    ) + (f"; {starved_text(measures.starved_ms)}" if measures.starved_ms else "")


def starved_text(milliseconds: float) -> str:
    return f"times are unreliable: routers waited up to {duration(milliseconds)} for a processor"


def gravest_losses(losses: tuple[Loss, ...], limit: int) -> tuple[Loss, ...]:
    """Those that cost the most traffic, still in order of time."""
    kept = nlargest(limit, range(len(losses)), key=lambda index: _cost(losses[index]))
    return tuple(losses[index] for index in sorted(kept))


def _cost(loss: Loss) -> float:
    return loss.share * (loss.end_ms - loss.start_ms) * len(loss.sources) * len(loss.destinations)


def loss_text(loss: Loss) -> str:
    return (
        f"{duration(loss.start_ms)} to {duration(loss.end_ms)}: {percent(loss.share)} from {listed(loss.sources)} "
        f"to {listed(_outermost(loss.destinations))} {'looped' if loss.looped else 'dropped'} at {listed(loss.nodes)}"
    )


def _outermost(prefixes: tuple[str, ...]) -> list[str]:
    named = set(prefixes)
    return [
        prefix
        for prefix, network in zip(prefixes, map(ip_network, prefixes), strict=True)
        if not any(str(network.supernet(new_prefix=length)) in named for length in range(network.prefixlen))
    ]


def step_titles(scenario: ScenarioResult) -> Iterator[tuple[str, StepResult]]:
    """Each step under a name that is unique in the run, and stays the same from run to run."""
    for number, step in enumerate(scenario.steps, start=1):
        says_all = number == 1 and step.name in (scenario.name, f"fail {scenario.name}")
        yield step.name if says_all else f"{scenario.name} {number}: {step.name}", step


def distinct_findings(result: RunResult) -> dict[Finding, list[str]]:
    """Each finding once, the gravest first, with the steps in which it appears."""
    places: dict[Finding, list[str]] = {}
    for scenario in result.scenarios:
        for title, step in step_titles(scenario):
            for finding in dict.fromkeys(finding for check in step.checks for finding in check.findings):
                places.setdefault(finding, []).append(title)
    return dict(sorted(places.items(), key=lambda item: list(Severity).index(item[0].severity)))


def places_text(titles: list[str]) -> str:
    return titles[0] + (f", and {counted(len(titles) - 1, 'more step')}" if titles[1:] else "")


def verdict_text(result: RunResult) -> str:
    return f"{result.lab} {result.status}: {tally_text(result)}"


def checked_text(result: RunResult) -> str:
    return extent_text(result.extent, sum(len(scenario.steps) for scenario in result.scenarios) > 1)


def tally_text(result: RunResult) -> str:
    checks = Counter(check.status for each in result.scenarios for step in each.steps for check in step.checks)
    tally = ", ".join(f"{number} {status}" for status, number in sorted(checks.items()))
    steps = sum(len(scenario.steps) for scenario in result.scenarios)
    frr = f"; {releases_text(result.frr)}" if result.frr else ""
    covered = f"; {result.reduction.summary}" if result.reduction else ""
    return f"{counted(steps, 'step')}; checks: {tally or 'none'}{covered}{frr}"
