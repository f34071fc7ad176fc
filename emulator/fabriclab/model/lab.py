"""A lab that is ready to run."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from .expectation import Budget, Expectation
from .intent import Intent
from .recording import Conditions, Problem
from .scenario import Drain, Fail, Scenario
from .topology import Topology


@dataclass(frozen=True)
class LabSpec:
    name: str
    topology: Topology
    intent: Intent
    scenarios: tuple[Scenario, ...] = ()
    expectations: tuple[Expectation, ...] = ()
    """What must hold at the baseline."""
    initial: tuple[Fail | Drain, ...] = ()
    """Faults and drains that are part of the baseline."""
    deadline_s: float = 120.0
    """How long each step may take to settle."""
    notes: tuple[Problem, ...] = ()
    """What was left out when the lab file was read, such as a node without links."""
    description: str = ""
    budget: Budget = Budget()
    """The limits for steps that no scenario lists, such as those of a command, a sweep or a rollout."""
    captured: tuple[str, ...] = ()
    """Routers whose BGP updates are captured throughout, for expectations that the lab file does not have."""

    later_notes: tuple[Problem, ...] = ()
    """For a rollout: the settings that the change brings, and that are not emulated."""

    @property
    def is_timed(self) -> bool:
        """Whether other work on the machine could change a verdict."""
        has_limit = any(step.budget.needs_quiet_machine for scenario in self.scenarios for step in scenario.steps)
        return has_limit or bool(self.intent.probing.watch) or self.topology.has_bfd

    def scenarios_named(self, names: Collection[str]) -> tuple[Scenario, ...]:
        """All of them, if none is named."""
        return tuple(each for each in self.scenarios if not names or each.name in names)

    def expectations_under(self, now: Conditions, start: Conditions) -> tuple[Expectation, ...]:
        """The baseline's expectations apply while no further fault is active, even after configs were applied."""
        return self.expectations if replace(now, reconfigured=()) == start else ()
