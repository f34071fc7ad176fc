"""A lab file's `scenarios` and `start`: the faults, drains and other actions to perform on the lab."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, model_validator

from ..analysis.targets import parse_target, target_links, target_nodes
from ..common.schema import KeyProblem, Prefix, Section, Share
from ..importers.frr_files import appended, cleaned
from ..inputs.document import Place
from ..inputs.folders import Folder
from ..inputs.validation import given, known, validate
from ..model.expectation import Budget
from ..model.fabric import NodeKind
from ..model.intent import Intent
from ..model.scenario import (
    Action,
    Announce,
    Apply,
    Drain,
    Fail,
    FaultMode,
    Restore,
    Scenario,
    StepSpec,
    Target,
    Withdraw,
)
from ..model.topology import FRR_CONF, NodeFile, Topology
from .expectations import BudgetSection, ExpectationSection, read_expectations
from .injectors import RouteSection, attached_routers, checked_announcement, chosen_injector, with_injector_lines
from .intent import known_router
from .reduction import refuse_lost_interface, refuse_renamed_group, refuse_step_if_reduced, refuse_target_if_reduced
from .traffic import LoadSection, read_limits

if TYPE_CHECKING:
    from .lab import LabFile


_ACTIONS = ("fail", "drain", "restore", "announce", "withdraw", "apply")
_MODES_OF_OPTION = {
    "loss": (FaultMode.SILENT,),
    "one_way": (FaultMode.SILENT,),
    "flaps": (FaultMode.FLAP,),
    "swap_with": (FaultMode.SWAP,),
    "daemon": (FaultMode.CRASH, FaultMode.RESTART),
}
Daemon = Literal["bgpd", "zebra", "staticd", "bfdd", "ospfd", "ospf6d", "isisd", "exabgp"]

MAX_APPLIED_BYTES = 64 * 2**20

_LINK_MODES = (FaultMode.FLAP, FaultMode.SILENT, FaultMode.SWAP, FaultMode.KEY_MISMATCH)
_NODE_MODES = (FaultMode.CRASH, FaultMode.RESTART)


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
    """One action, after which the lab settles and is checked. A step with only expect changes nothing."""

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


@dataclass(frozen=True)
class ScenarioContext:
    """The lab that scenarios act on."""

    topology: Topology
    intent: Intent
    folder: Folder


def read_scenarios(file: "LabFile", context: ScenarioContext, place: Place) -> tuple[Scenario, ...]:
    scenarios, applied_bytes = [], 0
    for name, section in file.scenarios.items():
        if name in ("baseline", "current"):
            raise (place / name).error(f"reports keep the name {name} for the lab outside any scenario; choose another")
        reader = _StepReader(context, Budget(**given(file.budget) | given(section.budget)))
        limits, steps = read_limits(section.load, context.intent, place / name / "load"), []
        for index, written in enumerate(section.steps):
            step = reader.step(written, here := place / name / "steps" / index)
            steps.append(replace(step, load=step.load.over(limits)))
            if isinstance(step.action, Apply):
                applied_bytes += sum(len(config.content) for config in step.action.configs.values())
            if applied_bytes > MAX_APPLIED_BYTES:
                raise here.error(f"the steps apply more than the limit of {MAX_APPLIED_BYTES // 2**20} MiB of configs")
        scenarios.append(Scenario(name, tuple(steps), section.description))
    return tuple(scenarios)


def read_step(place: Place, context: ScenarioContext, budget: Budget, applied: Mapping[str, NodeFile]) -> StepSpec:
    """Read a single step. It may withdraw any prefix, because earlier announcements are not known here."""
    reader = _StepReader(context, budget, follows_routes=False)
    reader.configs.update(applied)
    return reader.step(validate(StepSection, place), place)


class _StepReader:
    """Reads one scenario's steps in order, following what they have announced and configured."""

    def __init__(self, context: ScenarioContext, budget: Budget, follows_routes: bool = True) -> None:
        self._follows_routes = follows_routes
        self._context = context
        self._budget = budget
        self._return_to_start()

    def _return_to_start(self) -> None:
        self.configs: dict[str, NodeFile] = {}
        self._announced = [(route.injector, route.prefix) for route in self._context.intent.announcements]

    def step(self, section: StepSection, place: Place) -> StepSpec:
        refuse_step_if_reduced(section, self._context.intent, place)
        action = self._action(section, place)
        if action is None and not section.expect and not given(section.load):
            raise place.error("this step does nothing; write fail, drain, restore, announce, withdraw, apply or expect")
        if action is None and given(section.budget):
            raise (place / "budget").error("a step that only looks has nothing to measure; move this to an action")
        expectations = read_expectations(section.expect, self._context.intent, place / "expect")
        for index, each in enumerate(expectations):
            if each.always:
                raise (place / "expect" / index).error("always belongs in the expect at the top of the lab file")
        return StepSpec(
            " ".join((section.name or "").split()) or _describe(action),
            action,
            expectations,
            replace(self._budget, **given(section.budget)) if action else Budget(),
            read_limits(section.load, self._context.intent, place / "load"),
        )

    def _action(self, section: StepSection, place: Place) -> Action | None:
        if section.restore == "all":
            self._return_to_start()
            return Restore()
        if section.restore is not None:
            return Restore(read_target(section.restore, self._context.intent, place / "restore"))
        if section.announce is not None:
            routes = section.announce if isinstance(section.announce, list) else [section.announce]
            return self._announce(routes, place / "announce")
        if section.withdraw is not None:
            return self._withdraw(section.withdraw, place / "withdraw")
        if section.apply is not None:
            configs = {name: self._config(name, new, place / "apply" / name) for name, new in section.apply.items()}
            for name, config in configs.items() if self._context.intent.reduction else ():
                with (place / "apply" / name).blamed():
                    refuse_lost_interface(name, config.content, self._context.intent.fabric)
            self.configs |= configs
            return Apply(configs)
        return read_fault(section, self._context.intent, place)

    def _announce(self, sections: list[AnnounceSection], place: Place) -> Announce:
        topology, scale = self._context.topology, self._context.intent.ucmp.scale
        routes = [
            checked_announcement(each.injector, each, topology, scale, place / n) for n, each in enumerate(sections)
        ]
        self._announced += [(route.injector, route.prefix) for route in routes]
        return Announce(tuple(routes))

    def _withdraw(self, section: WithdrawSection, place: Place) -> Withdraw:
        injector = chosen_injector(section.injector, self._context.topology, place)
        prefixes = [prefix for name, prefix in self._announced if name == injector]
        if self._follows_routes and section.prefix not in prefixes:
            sent = ", ".join(prefixes[:12]) or "nothing"
            raise (place / "prefix").error(f"{injector} has not announced {section.prefix}; it has announced {sent}")
        if section.to is not None:
            routers = attached_routers(injector, self._context.topology)
            known(f"router attached to {injector}", section.to, routers, place / "to")
        return Withdraw(injector, section.prefix, section.to)

    def _config(self, router: str, change: str | AppendSection, place: Place) -> NodeFile:
        known_router(router, self._context.intent.fabric, place)
        first = self._context.topology.nodes[router].files.get(FRR_CONF)
        if isinstance(change, str):
            with place.blamed():
                new = cleaned(self._context.folder.read(change))
            return with_injector_lines(new, first, self._context.topology) if first else new
        config = self.configs.get(router) or first
        if config is None:
            raise place.error(f"{router} has no frr.conf to append to; give the path of a whole one")
        if self._context.intent.reduction:
            with place.blamed():
                refuse_renamed_group(change.append)
        source = f"lines appended at {place.location}" if place.location.file else f"lines appended to {router}"
        return appended(config, change.append.encode(), source)


def _describe(action: Action | None) -> str:
    match action:
        case Fail():
            return f"fail {action.target}" + ("" if action.mode is FaultMode.DOWN else f" ({action.mode})")
        case Drain() | Restore():
            return f"{action.kind} {action.target or 'all'}"
        case Announce():
            return f"announce {' '.join(dict.fromkeys(route.prefix for route in action.announcements))}"
        case Withdraw():
            return f"withdraw {action.prefix}"
        case Apply():
            return f"apply {' '.join(action.configs)}"
    return "expect"


def read_target(text: str, intent: Intent, place: Place) -> Target:
    with place.blamed():
        target = parse_target(text.split())
        refuse_target_if_reduced(target, intent)
        if target.kind == "link":
            target_links(target, intent.fabric)
        else:
            target_nodes(target, intent)
    return target


def read_fault(section: FaultSection, intent: Intent, place: Place) -> Fail | Drain | None:
    if section.drain is not None:
        return Drain(read_target(section.drain, intent, place / "drain"))
    if section.fail is None:
        return None
    target = read_target(section.fail, intent, place / "fail")
    other = None if section.swap_with is None else read_target(section.swap_with, intent, place / "swap_with")
    fault = Fail(target, section.mode, section.loss, section.one_way, section.flaps, other, section.daemon)
    if problem := _mode_problem(fault, intent):
        raise (place / "mode").error(problem)
    return fault


def read_start(sections: tuple[FaultSection, ...], intent: Intent, place: Place) -> tuple[Fail | Drain, ...]:
    faults = []
    for index, section in enumerate(sections):
        fault = read_fault(section, intent, place / index)
        if fault is None:
            raise (place / index).error("write `fail: TARGET` or `drain: TARGET`")
        if section.mode in (FaultMode.FLAP, FaultMode.RESTART):
            raise (place / index / "mode").error(f"a {section.mode} does not last; make it a scenario's step")
        faults.append(fault)
    return tuple(faults)


def _mode_problem(fault: Fail, intent: Intent) -> str | None:
    fabric, target = intent.fabric, fault.target
    if fault.mode in (_NODE_MODES if target.kind == "link" else _LINK_MODES):
        return f"{fault.mode} does not apply to a {target.kind}"
    if fault.swap_with:
        cables = [target_links(each, fabric) if each.kind == "link" else [] for each in (target, fault.swap_with)]
        if [len(links) for links in cables] != [1, 1] or set(cables[0][0]) == set(cables[1][0]):
            return "a swap takes two different cables; among parallel ones, name the interface, as A:IF"
    if fault.mode is FaultMode.KEY_MISMATCH and not all(
        fabric.link_at[port].macsec for port, _ in target_links(target, fabric)
    ):
        return f"{target} does not run MACsec"
    if fault.mode in _NODE_MODES and all(
        fabric.nodes[name].kind in (NodeKind.HOST, NodeKind.BRIDGE) for name in target_nodes(target, intent)
    ):
        return f"{target} runs no daemons"
    return None
