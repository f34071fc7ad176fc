"""Verdicts: an `Outcome` for steps of a live lab, and a `Result` for a whole run, sweep, diff or rollout."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..checks.step import Step
from ..common.text import printable_values
from ..model.coverage import Coverage
from ..model.errors import InputError
from ..model.recording import Recording, ScenarioRecord
from ..model.result import Convergence, Finding, Severity, Status
from ..reports.coverage import NOT_RECORDED
from ..reports.text import finding_text
from ..workflows.base import Report


@dataclass(frozen=True)
class Outcome:
    """The verdict on one step, or the worst of several."""

    name: str
    status: Status
    checks: dict[str, Status]
    findings: tuple[Finding, ...]
    """Warnings too."""
    convergence: Convergence | None
    frr: str = ""
    """Which FRR ran, and which the lab names."""
    step: Step = field(kw_only=True, compare=False)
    """The lab after the step. Of several steps, the first that went wrong, or else the last."""
    put_back: tuple[str, ...] = field(default=(), kw_only=True)
    """The routers on which `restore` undid edits that were made by hand."""

    def __bool__(self) -> bool:
        """So that `assert lab.fail(...)` cannot pass by accident."""
        return self.status is Status.PASSED

    def __str__(self) -> str:
        return f"{_verdict_text(self.name, self.status, self.findings)}\n{self.frr}".rstrip()

    __repr__ = __str__

    def assert_passed(self) -> None:
        """Raise an `AssertionError` whose message is the findings."""
        __tracebackhide__ = True
        if not self:
            raise AssertionError(str(self))


class Result:
    """The verdict on a run, a sweep, a diff or a rollout. It is true only if that passed."""

    def __init__(self, report: Report) -> None:
        self._report = report

    @property
    def status(self) -> Status:
        return self._report.status

    @property
    def findings(self) -> tuple[Finding, ...]:
        """Warnings too. A diff has one for each change."""
        return tuple(self._report.findings())

    @property
    def data(self) -> dict[str, Any]:
        """What `--format json` prints."""
        data: dict[str, Any] = json.loads(json.dumps(printable_values(self._report.json())))
        return data

    @cached_property
    def baseline(self) -> Step:
        """The lab as it started. A diff has none, and raises `InputError`."""
        recording = self._report.baseline_recording()
        return Step(recording, None, recording.baseline)

    @cached_property
    def scenarios(self) -> Mapping[str, tuple[Step, ...]]:
        """The steps of each scenario, or of each failure that a sweep ran, by name. A diff raises `InputError`."""
        return _Scenarios(self._report)

    @cached_property
    def coverage(self) -> Coverage:
        """Which route-map entries and list entries a route matched in any step. A diff raises `InputError`."""
        coverage = self._report.coverage()
        if not coverage.recorded:
            raise InputError(f"{self._report.name} {NOT_RECORDED}")
        return coverage

    def __bool__(self) -> bool:
        return self.status is Status.PASSED

    def __str__(self) -> str:
        return _verdict_text(self._report.name, self.status, self.findings)

    __repr__ = __str__

    def assert_passed(self) -> None:
        """Raise an `AssertionError` whose message is the findings."""
        __tracebackhide__ = True
        if not self:
            raise AssertionError(str(self))


class _Scenarios(Mapping[str, tuple[Step, ...]]):
    """Each is read when it is asked for, because a sweep's recordings may not all fit in memory."""

    def __init__(self, report: Report) -> None:
        self._report, self._names = report, dict.fromkeys(report.scenario_names())

    def __getitem__(self, name: str) -> tuple[Step, ...]:
        if name not in self._names:
            raise KeyError(name)
        recording = self._report.recording_with(name)
        return steps_of(recording, next(each for each in recording.scenarios if each.name == name))

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return f"<Scenarios {list(self._names)}>"


def steps_of(recording: Recording, scenario: ScenarioRecord) -> tuple[Step, ...]:
    start = None if recording.is_spot_check else recording.baseline
    return tuple(Step(recording, *pair) for pair in zip((start, *scenario.steps), scenario.steps, strict=False))


def _verdict_text(name: str, status: Status, findings: Iterable[Finding]) -> str:
    grave = (finding for finding in findings if finding.severity is not Severity.WARNING)
    return "\n".join([f"{name}: {status}", *map(finding_text, grave)])
