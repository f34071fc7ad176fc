"""From a lab file's scenarios to the model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from ..model.expectation import Budget
from ..model.intent import Intent
from ..model.scenario import Action, Announce, Apply, Drain, Fail, FaultMode, Restore, Scenario, StepSpec, Withdraw
from ..model.topology import FRR_CONF, NodeFile, Topology
from .document import Place
from .expectations import read_expectations
from .faults import read_fault, read_target
from .folders import Folder
from .frr_files import appended, cleaned
from .injectors import attached_routers, checked_announcement, chosen_injector, with_injector_lines
from .intent_reader import given
from .names import known, known_router
from .sections.lab import LabFile
from .sections.scenarios import AnnounceSection, AppendSection, StepSection, WithdrawSection
from .traffic import read_limits
from .unshown import refuse_lost_interface, refuse_renamed_group, refuse_unshown_step
from .validation import validate

MAX_APPLIED_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Stage:
    """The lab that scenarios act on."""

    topology: Topology
    intent: Intent
    folder: Folder


def read_scenarios(file: LabFile, stage: Stage, place: Place) -> tuple[Scenario, ...]:
    scenarios, applied_bytes = [], 0
    for name, section in file.scenarios.items():
        if name in ("baseline", "current"):
            raise (place / name).error(f"reports keep the name {name} for the lab outside any scenario; choose another")
        reader = _StepReader(stage, Budget(**given(file.budget) | given(section.budget)))
        limits, steps = read_limits(section.load, stage.intent, place / name / "load"), []
        for index, written in enumerate(section.steps):
            step = reader.step(written, here := place / name / "steps" / index)
            steps.append(replace(step, load=step.load.over(limits)))
            if isinstance(step.action, Apply):
                applied_bytes += sum(len(config.content) for config in step.action.configs.values())
            if applied_bytes > MAX_APPLIED_BYTES:
                raise here.error(f"the steps apply more than the limit of {MAX_APPLIED_BYTES // 2**20} MiB of configs")
        scenarios.append(Scenario(name, tuple(steps), section.description))
    return tuple(scenarios)


def read_step(place: Place, stage: Stage, budget: Budget, applied: Mapping[str, NodeFile]) -> StepSpec:
    """A step by itself. It may withdraw anything, since what was announced before it is not known here."""
    reader = _StepReader(stage, budget, follows_routes=False)
    reader.configs.update(applied)
    return reader.step(validate(StepSection, place), place)


class _StepReader:
    """Reads one scenario's steps in order, following what they have announced and configured."""

    def __init__(self, stage: Stage, budget: Budget, follows_routes: bool = True) -> None:
        self._follows_routes = follows_routes
        self._stage = stage
        self._budget = budget
        self._return_to_start()

    def _return_to_start(self) -> None:
        self.configs: dict[str, NodeFile] = {}
        self._announced = [(route.injector, route.prefix) for route in self._stage.intent.announcements]

    def step(self, section: StepSection, place: Place) -> StepSpec:
        refuse_unshown_step(section, self._stage.intent, place)
        action = self._action(section, place)
        if action is None and not section.expect and not given(section.load):
            raise place.error("this step does nothing; write fail, drain, restore, announce, withdraw, apply or expect")
        if action is None and given(section.budget):
            raise (place / "budget").error("a step that only looks has nothing to measure; move this to an action")
        return StepSpec(
            " ".join((section.name or "").split()) or _describe(action),
            action,
            read_expectations(section.expect, self._stage.intent, place / "expect"),
            replace(self._budget, **given(section.budget)) if action else Budget(),
            read_limits(section.load, self._stage.intent, place / "load"),
        )

    def _action(self, section: StepSection, place: Place) -> Action | None:
        if section.restore == "all":
            self._return_to_start()
            return Restore()
        if section.restore is not None:
            return Restore(read_target(section.restore, self._stage.intent, place / "restore"))
        if section.announce is not None:
            routes = section.announce if isinstance(section.announce, list) else [section.announce]
            return self._announce(routes, place / "announce")
        if section.withdraw is not None:
            return self._withdraw(section.withdraw, place / "withdraw")
        if section.apply is not None:
            configs = {name: self._config(name, new, place / "apply" / name) for name, new in section.apply.items()}
            for name, config in configs.items() if self._stage.intent.reduction else ():
                with (place / "apply" / name).blamed():
                    refuse_lost_interface(name, config.content, self._stage.intent.fabric)
            self.configs |= configs
            return Apply(configs)
        return read_fault(section, self._stage.intent, place)

    def _announce(self, sections: list[AnnounceSection], place: Place) -> Announce:
        topology, scale = self._stage.topology, self._stage.intent.ucmp.scale
        routes = [
            checked_announcement(each.injector, each, topology, scale, place / n) for n, each in enumerate(sections)
        ]
        self._announced += [(route.injector, route.prefix) for route in routes]
        return Announce(tuple(routes))

    def _withdraw(self, section: WithdrawSection, place: Place) -> Withdraw:
        injector = chosen_injector(section.injector, self._stage.topology, place)
        prefixes = [prefix for name, prefix in self._announced if name == injector]
        if self._follows_routes and section.prefix not in prefixes:
            sent = ", ".join(prefixes[:12]) or "nothing"
            raise (place / "prefix").error(f"{injector} has not announced {section.prefix}; it has announced {sent}")
        if section.to is not None:
            routers = attached_routers(injector, self._stage.topology)
            known(f"router attached to {injector}", section.to, routers, place / "to")
        return Withdraw(injector, section.prefix, section.to)

    def _config(self, router: str, change: str | AppendSection, place: Place) -> NodeFile:
        known_router(router, self._stage.intent.fabric, place)
        first = self._stage.topology.nodes[router].files.get(FRR_CONF)
        if isinstance(change, str):
            with place.blamed():
                new = cleaned(self._stage.folder.read(change))
            return with_injector_lines(new, first, self._stage.topology) if first else new
        config = self.configs.get(router) or first
        if config is None:
            raise place.error(f"{router} has no frr.conf to append to; give the path of a whole one")
        if self._stage.intent.reduction:
            with place.blamed():
                refuse_renamed_group(change.append)
        return appended(config, change.append.encode())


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
