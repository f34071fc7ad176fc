import io

from rich.console import Console

from fabriclab.model.result import (
    CheckResult,
    Convergence,
    Finding,
    RunResult,
    ScenarioResult,
    Severity,
    Status,
    StepResult,
)
from fabriclab.reports.document import for_terminal

HOSTILE = "<b>[bold]x[/] | `y` @team \x07 & more"

BLACK_HOLE = Finding(
    "stale-aggregate",
    Severity.FAILURE,
    ("bag1",),
    "50% of traffic is dropped at bag1",
    path=("leaf1", "bag1"),
    cause=HOSTILE,
    advice="withdraw it",
)
PARTITION = Finding("partition", Severity.WARNING, ("leaf2",), "leaf2 is cut off")


def on_screen(document, verbose=False, width=160):
    Console(file=(screen := io.StringIO()), width=width).print(for_terminal(document, verbose))
    return screen.getvalue()


def step(name, status=Status.PASSED, findings=(), milliseconds=None):
    checks = (
        CheckResult("black-holes", status, findings, "4 pairs"),
        CheckResult("ucmp", Status.SKIPPED, (), "no weights"),
    )
    return StepResult(name, checks, milliseconds and Convergence(milliseconds, 5.0, 20.0, 1.0, 8, 2, 3))


def failing_run():
    steps = (
        step("fail", Status.FAILED, (BLACK_HOLE,), 130.0),
        step("fail", Status.FAILED, (BLACK_HOLE, PARTITION), 40.0),
        step("restore", Status.PASSED, (PARTITION,), 1200.0),
    )
    return RunResult("lab", (ScenarioResult("baseline", (step("baseline"),)), ScenarioResult("pod", steps)))
