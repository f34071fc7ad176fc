"""What to do to a running lab. Commands and scenario steps share these actions."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from .expectation import Budget, Expectation
from .fabric import Link, Port
from .intent import Announcement, Intent
from .load import LoadLimits
from .topology import ExecLine, NodeFile


@dataclass(frozen=True)
class Target:
    """`link A[:IF] B[:IF]`, `node N` or `domain D`. A link without interfaces means all parallel links."""

    kind: Literal["link", "node", "domain"]
    names: tuple[str, ...]

    def __str__(self) -> str:
        return " ".join((self.kind, *self.names))


class FaultMode(StrEnum):
    DOWN = "down"
    """A link loses carrier; a node or domain loses power."""
    FLAP = "flap"
    SILENT = "silent"
    """A link drops `loss` of its packets and keeps its carrier."""
    SWAP = "swap"
    CRASH = "crash"
    """`daemon` is killed, and stays dead until restored."""
    RESTART = "restart"
    """`daemon` is killed and started again at once."""
    KEY_MISMATCH = "key-mismatch"


@dataclass(frozen=True)
class Fail:
    target: Target
    mode: FaultMode = FaultMode.DOWN
    loss: float = 1.0
    one_way: bool = False
    """Only packets from the target's first end to its second are dropped."""
    flaps: int = 3
    swap_with: Target | None = None
    """The two links exchange their second ends."""
    daemon: str = "bgpd"
    kind: Literal["fail"] = "fail"


@dataclass(frozen=True)
class Drain:
    target: Target
    optional: bool = field(default=False, kw_only=True)
    """It is no error if the target has no BGP session."""
    kind: Literal["drain"] = "drain"


@dataclass(frozen=True)
class Restore:
    target: Target | None = None
    """If None, the lab returns to its start: faults, drains, announcements and applied configs are all undone."""
    hurried: bool = False
    """Unnumbered neighbours are prompted to find each other, so the step takes less than FRR's own time."""
    kind: Literal["restore"] = "restore"


@dataclass(frozen=True)
class Announce:
    announcements: tuple[Announcement, ...]
    kind: Literal["announce"] = "announce"


@dataclass(frozen=True)
class Withdraw:
    injector: str
    prefix: str
    to: str | None = None
    kind: Literal["withdraw"] = "withdraw"


@dataclass(frozen=True)
class DeviceChange:
    """How one node gets other devices, addresses and routes."""

    undo: tuple[str, ...] = ()
    """Commands that run before its cables change."""
    do: tuple[ExecLine, ...] = ()
    """Those that run afterwards."""
    lines: tuple[ExecLine, ...] = ()
    """All that are in force then, and with which it would boot."""
    remade: tuple[str, ...] = ()
    """The devices that are deleted on the way."""


@dataclass(frozen=True)
class Alteration:
    """What a rollout's stage changes outside FRR, in the order in which it happens."""

    stopped: tuple[str, ...]
    unplugged: tuple[Link, ...]
    plugged: tuple[Link, ...]
    devices: dict[str, DeviceChange]
    started: tuple[str, ...]
    altered: tuple[str, ...]
    """What `Conditions.altered` becomes."""


@dataclass(frozen=True)
class InFlux:
    """The nodes that only one of a rollout's labs has, and the ports that they cable differently."""

    nodes: tuple[str, ...]
    ports: tuple[Port, ...]

    def touches(self, node: str | None) -> bool:
        return node in self.nodes or any(port.node == node for port in self.ports)


@dataclass(frozen=True)
class Apply:
    configs: dict[str, NodeFile] = field(default_factory=dict)
    """The whole new frr.conf of each node."""
    alteration: Alteration | None = field(default=None, kw_only=True)
    """It comes before the configs. The step's intent has the fabric that it leaves."""
    kind: Literal["apply"] = "apply"


Action = Fail | Drain | Restore | Announce | Withdraw | Apply


@dataclass(frozen=True)
class StepSpec:
    """One step to perform: an action, and what must hold afterwards."""

    name: str
    action: Action | None = None
    """None for a step that only checks the lab."""
    expectations: tuple[Expectation, ...] = ()
    budget: Budget = Budget()
    load: LoadLimits = field(default_factory=LoadLimits)
    """Load limits for this step. Each one that is set replaces the lab's."""
    intent: Intent | None = None
    """The intent for this step, if an applied config is meant to change the lab's intent."""
    staged: bool = False
    """The step is in the middle of a rollout, so a prefix that the change adds need not be reachable yet."""
    standing: tuple[Expectation, ...] | None = None
    """In a rollout, the expectations that replace those of the baseline with `always`."""
    in_flux: InFlux | None = None
    """In the middle of a rollout that changes nodes or links: what need not work yet, or any longer."""


@dataclass(frozen=True)
class Scenario:
    name: str
    steps: tuple[StepSpec, ...]
    description: str = ""

    @property
    def repair_budget(self) -> Budget:
        """For the restoration that ends it. That is hurried, so only bystander loss is limited, as loosely as any step.

        Taking back applied configs, on all routers at once, is no repair.
        """
        acting = [step for step in self.steps if step.action]
        limits = [limit for step in acting if (limit := step.budget.bystander_loss_ms) is not None]
        if len(limits) < len(acting) or any(isinstance(step.action, Apply) for step in acting):
            return Budget()
        return Budget(bystander_loss_ms=max(limits, default=None))
