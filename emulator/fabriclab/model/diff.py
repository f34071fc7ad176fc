"""What a change does to a lab."""

from dataclasses import dataclass
from enum import StrEnum

from .behaviour import BASELINE_STEP, Behaviour, SetupLine
from .result import Finding, Status

COMPARISON_VERSION = 1


class Kind(StrEnum):
    """The gravest first."""

    UNREACHABLE = "unreachable"
    FAILURE = "failure"
    REACHABLE = "reachable"
    LEAKED = "leaked"
    WITHDRAWN = "withdrawn"
    PATHS = "paths"
    WEIGHTS = "weights"
    ATTRIBUTES = "attributes"
    LOAD = "load"
    UNTRIED = "untried"
    UNSTABLE = "unstable"
    MENDED = "mended"
    ADDED = "added"


ROUTE_KINDS = (Kind.LEAKED, Kind.WITHDRAWN, Kind.PATHS, Kind.WEIGHTS, Kind.ATTRIBUTES, Kind.ADDED)


class Rating(StrEnum):
    """The gravest first."""

    REGRESSION = "regression"
    UNSTABLE = "unstable"
    EXPECTED = "expected"
    HARMLESS = "harmless"


@dataclass(frozen=True)
class Change:
    """One difference, which holds for each of its nodes, prefixes and steps."""

    kind: Kind
    rating: Rating
    nodes: tuple[str, ...]
    """Where it shows: the routers, the sources that lose or gain a destination, or the nodes of a finding."""
    prefixes: tuple[str, ...]
    before: str
    after: str
    steps: tuple[str, ...] = (BASELINE_STEP,)
    finding: Finding | None = None


@dataclass(frozen=True)
class Edit:
    node: str
    removed: tuple[SetupLine, ...] = ()
    added: tuple[SetupLine, ...] = ()
    """Both are empty where only a secret differs, or a side is a baseline file."""


@dataclass(frozen=True)
class Cause:
    nodes: tuple[str, ...]
    """Where its changes start."""
    edits: tuple[Edit, ...]
    """Empty if no node is set up differently."""
    changes: tuple[Change, ...]

    @property
    def rating(self) -> Rating:
        return min((change.rating for change in self.changes), key=list(Rating).index)


@dataclass(frozen=True)
class Comparison:
    """All that a diff is made from. `--out` stores it."""

    before: Behaviour
    after: Behaviour
    labels: tuple[str, str] = ("before", "after")
    expected: tuple[str, ...] = ()
    """The user's declarations, as typed."""
    format_version: int = COMPARISON_VERSION


@dataclass(frozen=True)
class Diff:
    comparison: Comparison
    causes: tuple[Cause, ...] = ()
    doubts: tuple[str, ...] = ()
    idle_edits: tuple[Edit, ...] = ()
    """Those to which no change was traced."""
    unused: tuple[str, ...] = ()
    """Declarations that matched nothing."""
    standing: tuple[str, ...] = ()
    """The codes of failures that both sides have."""

    @property
    def changes(self) -> list[Change]:
        return [change for cause in self.causes for change in cause.changes]

    @property
    def status(self) -> Status:
        ratings = {change.rating for change in self.changes}
        if Rating.REGRESSION in ratings:
            return Status.FAILED
        return Status.ERROR if self.doubts or Rating.UNSTABLE in ratings else Status.PASSED
