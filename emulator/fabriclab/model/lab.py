"""A lab that is ready to run."""

from dataclasses import dataclass

from .expectation import Budget, Expectation
from .intent import Intent
from .recording import Problem
from .scenario import Drain, Fail, Scenario
from .topology import Topology


@dataclass(frozen=True)
class Lab:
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
    """What the reader left out, such as a node without links."""
    description: str = ""
    budget: Budget = Budget()
    """For steps that no scenario lists, such as those of a sweep or a rollout."""
