"""Policy coverage: what FRR counted, and which route-map and list entries a route matched."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from .errors import Origin
from .topology import FilePart


@dataclass(frozen=True)
class ConfigCounters:
    """What one router's daemons have counted while one config was in force, added up across their restarts."""

    node: str
    config: str | None
    """None for the config that the step's snapshot has."""
    parts: tuple[FilePart, ...]
    counts: dict[str, dict[str, int]] = field(default_factory=dict)
    """By daemon, and then by the line that defines the entry, as FRR spells it. Zeros are left out."""
    unoptimised: tuple[str, ...] = ()
    """The route-maps whose optimisation is switched off."""
    unread: tuple[str, ...] = ()
    """The daemons that did not answer, and so may have counted more."""
    between_steps: dict[str, dict[str, int]] = field(default_factory=dict)
    """Like `counts`, for what was counted outside any step. A user's `show` command can be the cause."""
    origins: tuple[Origin, ...] = ()
    """For a translated config, the user's line for each of its lines."""


@dataclass(frozen=True)
class PolicyCounters:
    """The counters of a lab since it booted."""

    configs: tuple[ConfigCounters, ...] = ()
    """For each router, each config with a route-map or a list that has been in force."""
    actions: int = 0
    """How many actions the lab has seen."""


class Matched(StrEnum):
    YES = "matched"
    NO = "unmatched"
    UNKNOWN = "unmeasured"


Evidence = Literal["counters", "routes", "config"]


@dataclass(frozen=True)
class PolicyEntry:
    """One entry of a route-map or of a list. Routers that share a file share its entries."""

    file: str
    line: int
    kind: str
    """The command that defines it, such as `route-map` or `ip prefix-list`."""
    name: str
    text: str
    status: Matched
    evidence: Evidence | None
    """What shows the status: FRR's counters, the recorded routes, or the config alone. None if it is unmeasured."""
    note: str = ""
    """Why it is unmeasured, or why nothing can match it."""
    nodes: tuple[str, ...] = ()
    matched_on: tuple[str, ...] = ()
    repository_path: str | None = None
    """The file's path from the top of its git repository, if it was in one."""
    in_file: bool = True
    """False for lines that a step appended or that vtysh was given. `file` then says where they came from."""


@dataclass(frozen=True)
class Coverage:
    """Which of a lab's route-map entries and list entries a route matched."""

    lab: str
    entries: tuple[PolicyEntry, ...]
    minimum: float | None = None
    """The share that the lab file demands."""
    notes: tuple[str, ...] = ()
    """Sentences on steps that it does not include."""
    recorded: bool = True
    """False for a run that an earlier release stored. It has no counters, and so no entries."""

    @property
    def matched(self) -> tuple[PolicyEntry, ...]:
        return self._having(Matched.YES)

    @property
    def unmatched(self) -> tuple[PolicyEntry, ...]:
        return self._having(Matched.NO)

    @property
    def unmeasured(self) -> tuple[PolicyEntry, ...]:
        return self._having(Matched.UNKNOWN)

    @property
    def share(self) -> float | None:
        """Of all entries, those that a route is known to have matched. None if there is no entry."""
        return len(self.matched) / len(self.entries) if self.entries else None

    def _having(self, status: Matched) -> tuple[PolicyEntry, ...]:
        return tuple(each for each in self.entries if each.status is status)
