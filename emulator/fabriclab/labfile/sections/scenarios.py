"""Sections that say what to do to a lab."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ...common.schema import KeyProblem, Prefix, Section, Share
from ...model.scenario import FaultMode
from .expectations import BudgetSection, ExpectationSection
from .intent import RouteSection
from .traffic import LoadSection

_ACTIONS = ("fail", "drain", "restore", "announce", "withdraw", "apply")
_MODES_OF_OPTION = {
    "loss": (FaultMode.SILENT,),
    "one_way": (FaultMode.SILENT,),
    "flaps": (FaultMode.FLAP,),
    "swap_with": (FaultMode.SWAP,),
    "daemon": (FaultMode.CRASH, FaultMode.RESTART),
}
Daemon = Literal["bgpd", "zebra", "staticd", "bfdd", "ospfd", "ospf6d", "isisd", "exabgp"]


class FaultSection(Section):
    """A fault or a drain. A target is `link A[:IF] B[:IF]`, `node N` or `domain D`."""

    fail: str | None = None
    """The target of a fault."""
    mode: FaultMode = FaultMode.DOWN
    loss: Annotated[Share, Field(gt=0)] = 1.0
    """The share of packets that a silent link drops."""
    one_way: bool = False
    """A silent link drops only from its first end to its second."""
    flaps: int = Field(3, ge=1, le=100)
    swap_with: str | None = None
    """The link with which this one exchanges its second end."""
    daemon: Daemon = "bgpd"
    """What crashes or restarts."""
    drain: str | None = None
    """The target to move traffic away from."""

    @model_validator(mode="after")
    def _one_action_with_its_options(self) -> Self:
        actions = [action for action in _ACTIONS if getattr(self, action, None) is not None]
        if len(actions) > 1:
            raise KeyProblem(f"{actions[0]} and {actions[1]} each need a list item of their own", actions[1])
        for action in self.model_fields_set.intersection(_ACTIONS).difference(actions):
            advice = "; write a target, or `restore: all`" if action == "restore" else ""
            raise KeyProblem(f"{action} has no value{advice}", action)
        if self.fail is None and "mode" in self.model_fields_set:
            raise KeyProblem("mode goes with fail", "mode")
        for option, modes in _MODES_OF_OPTION.items():
            if option in self.model_fields_set and self.mode not in modes:
                raise KeyProblem(f"{option} goes with fail and `mode: {modes[0]}`", option)
        if self.mode is FaultMode.SWAP and self.swap_with is None:
            raise KeyProblem("a swap needs the other cable: add `swap_with: link C D`", "mode")
        return self


class AnnounceSection(RouteSection):
    injector: str | None = None
    """Needed only in a lab with several."""


class WithdrawSection(Section):
    prefix: Prefix
    injector: str | None = None
    """Needed only in a lab with several."""
    to: str | None = None
    """One attached router. All of them unless set."""


class AppendSection(Section):
    append: str = Field(min_length=1)
    """Lines to add to the router's frr.conf."""


class StepSection(FaultSection):
    """One action, after which the lab settles and is checked. A step with only expect just looks."""

    name: str | None = None
    restore: str | None = None
    """The target whose faults and drains to undo, or `all`."""
    announce: AnnounceSection | Annotated[list[AnnounceSection], Field(min_length=1)] | None = None
    withdraw: WithdrawSection | None = None
    apply: Annotated[dict[str, str | AppendSection], Field(min_length=1)] | None = None
    """For each router, the path of its new frr.conf, or lines to append."""
    expect: tuple[ExpectationSection, ...] = ()
    budget: BudgetSection = Field(default_factory=BudgetSection)
    load: LoadSection = Field(default_factory=LoadSection)


class ScenarioSection(Section):
    description: str = ""
    budget: BudgetSection = Field(default_factory=BudgetSection)
    load: LoadSection = Field(default_factory=LoadSection)
    steps: tuple[StepSection, ...] = Field(min_length=1)
