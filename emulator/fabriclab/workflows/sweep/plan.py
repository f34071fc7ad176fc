"""Trying every failure of a lab: what to try, and what came of it."""

from dataclasses import dataclass, field, replace

from ...model.coverage import Coverage
from ...model.expectation import Budget
from ...model.intent import Reduction
from ...model.recording import Release
from ...model.result import RunResult, ScenarioResult, Status
from ...model.scenario import Fail, Scenario, StepSpec, Target

USERS_CHECKS = "a user's check can tell any two nodes apart"
"""Why nothing is inferred while one is loaded."""


@dataclass(frozen=True)
class Failure:
    """Things that fail one after the other, and then are all down at once."""

    targets: tuple[Target, ...]

    @property
    def name(self) -> str:
        return " + ".join(map(str, self.targets))

    @property
    def step_names(self) -> list[str]:
        return [f"fail {target}" for target in self.targets]

    def scenario(self, budget: Budget) -> Scenario:
        named = zip(self.step_names, self.targets, strict=True)
        return Scenario(self.name, tuple(StepSpec(name, Fail(target), budget=budget) for name, target in named))


@dataclass(frozen=True)
class Twin:
    """A failure into which a verified renaming turns another."""

    failure: Failure
    renamed: dict[str, str]
    """The nodes that the renaming moves: each in the other failure, and its counterpart in this one."""


@dataclass(frozen=True)
class FailureClass:
    first: Failure
    """The one that is run."""
    twins: tuple[Twin, ...] = ()


@dataclass(frozen=True)
class Narrowing:
    """What `--only` left of the lab's links, nodes and domains."""

    patterns: tuple[str, ...]
    chosen: int
    total: int

    def __str__(self) -> str:
        return "narrowed to " + ", ".join(map(repr, self.patterns))

    @property
    def left_out(self) -> str:
        return f"{self.total - self.chosen:,} of the {self.total:,} links, nodes and domains were not tried"


@dataclass(frozen=True)
class SweepPlan:
    depth: int
    classes: tuple[FailureClass, ...]
    no_symmetry: str | None = None
    """Why nothing may be inferred, where that was ruled out for the whole lab."""
    narrowing: Narrowing | None = None

    def without_symmetry(self, why: str) -> "SweepPlan":
        every = (failure for each in self.classes for failure in (each.first, *(twin.failure for twin in each.twins)))
        return replace(self, classes=tuple(map(FailureClass, every)), no_symmetry=why)


@dataclass(frozen=True)
class FailureResult:
    failure: Failure
    result: ScenarioResult
    was_run: bool = True
    inferred_from: str | None = None
    """The name of the failure that was run in its place."""
    unrepresentative: str | None = None
    """Why one that was run cannot speak for its twins."""

    @property
    def status(self) -> Status:
        return self.result.status


@dataclass(frozen=True)
class SweepResult:
    lab: str
    plan: SweepPlan
    baseline: ScenarioResult
    outcomes: tuple[FailureResult, ...]
    """One for every failure of the plan, the worst first."""
    versions: dict[str, str] = field(default_factory=dict)
    stopped_by: str | None = None
    """Why it ended early, where that is known."""
    reduction: Reduction | None = None
    frr: tuple[Release, ...] = ()
    coverage: Coverage | None = field(default=None, compare=False)
    """None until the sweep has ended, and for one that is not stored. It is no part of the verdict."""
    guest: str = ""

    @property
    def as_run(self) -> RunResult:
        """The baseline, and a scenario for each failure."""
        scenarios = self.baseline, *(each.result for each in self.outcomes)
        return RunResult(self.lab, scenarios, self.versions, self.reduction, self.frr, self.guest)

    @property
    def status(self) -> Status:
        return self.as_run.status
