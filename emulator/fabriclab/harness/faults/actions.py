"""What each action of a step does to a lab."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from ...analysis.targets import require_known
from ...backends.base import RunningNode
from ...backends.network_state import solicit_routers
from ...model.errors import FabriclabError, InputError
from ...model.lab import LabSpec
from ...model.recording import Conditions, ConditionsEvent
from ...model.scenario import Action, Announce, Apply, Drain, Fail, FaultMode, Restore, Withdraw
from ...model.topology import NodeFile
from ..frr.daemons import Daemons
from ..injectors import Injectors
from ..physical.layer import PhysicalLayer
from .actuator import Actuator
from .configs import Configs
from .holds import Hold, combined, conditions_under, holds_for, without

FLAP_HALF_PERIOD_S = 0.5
_PASSING = (FaultMode.FLAP, FaultMode.RESTART)


class Actions:
    def __init__(
        self,
        lab: LabSpec,
        nodes: Mapping[str, RunningNode],
        routers: Mapping[str, Daemons],
        injectors: Injectors,
        physical: PhysicalLayer,
    ) -> None:
        self.configs = Configs(lab.topology, nodes)
        self._intent, self._nodes, self._injectors, self._physical = lab.intent, nodes, injectors, physical
        self._daemons = {name: list(node.daemons()) for name, node in nodes.items()}
        self._actuator = Actuator(lab.intent.fabric, nodes, routers, self.configs, physical)
        self._holds: list[Hold] = []
        self._applied: dict[str, NodeFile] = {}
        self._initial: list[Hold] = []
        for action in lab.initial:
            if not (isinstance(action, Fail) and action.mode in _PASSING):
                self._initial = combined(self._initial, self._holds_for(action))

    @property
    def conditions(self) -> Conditions:
        return self._actuator.conditions

    def perform(self, action: Action) -> list[ConditionsEvent]:
        """Returns each change of the conditions, at the moment that it took effect."""
        self._actuator.events = []
        match action:
            case Fail(mode=FaultMode.FLAP):
                self._flap(self._holds_for(action), action.flaps)
            case Fail(mode=FaultMode.RESTART):
                self._restart(self._holds_for(action))
            case Fail() | Drain():
                self._reach(combined(self._holds, self._holds_for(action)), self._applied)
            case Restore(target=None):
                before = self.conditions
                self._reach(self._initial, {})
                if action.hurried:
                    self._solicit_after(before)
                self._inject(self._injectors.reset)
            case Restore(target=target) if target:
                self._reach(without(self._holds, target, self._intent), self._applied)
            case Apply():
                self._apply(action.configs)
            case Announce():
                self._inject(lambda: self._injectors.announce(action))
            case Withdraw():
                self._inject(lambda: self._injectors.withdraw(action))
        return self._actuator.events

    def undo_everything(self) -> None:
        self._reach([], {})

    def _holds_for(self, action: Fail | Drain) -> list[Hold]:
        holds = holds_for(action, self._intent, self._daemons)
        if isinstance(action, Drain) and not any(map(self._has_bgp, holds)):
            raise InputError(f"{action.target} has no BGP session to drain")
        if isinstance(action, Fail) and action.mode is FaultMode.KEY_MISMATCH:
            self._physical.require_keys()
        return holds

    def _has_bgp(self, drain: Hold) -> bool:
        if drain.node:
            return self.configs.parsed(drain.node).asn is not None
        return any(self._actuator.bgp_neighbors_on(port.node, [port]) for port in drain.ports)

    def _reach(self, holds: list[Hold], applied: dict[str, NodeFile]) -> None:
        """All of it, or as far as possible none of it."""
        try:
            self._actuator.reach(conditions_under(holds, self.conditions), applied)
        except (FabriclabError, OSError):
            with suppress(FabriclabError, OSError):
                self._actuator.reach(conditions_under(self._holds, self.conditions), self._applied)
            raise
        self._holds, self._applied = holds, applied

    def _solicit_after(self, faults: Conditions) -> None:
        ports = (port for node in faults.powered_off for port in self._intent.fabric.ports_of[node])
        for port in {*faults.down, *ports}:
            solicit_routers(self._nodes[port.node].network, [port.interface])

    def _flap(self, down: list[Hold], flaps: int) -> None:
        before = self._holds
        for count, holds in enumerate([combined(before, down), before] * flaps):
            if count:
                time.sleep(FLAP_HALF_PERIOD_S)
            self._reach(holds, self._applied)

    def _restart(self, crashes: list[Hold]) -> None:
        """It also brings back a daemon that had crashed."""
        restarted = {(hold.node, hold.daemon) for hold in crashes}
        self._reach(combined(self._holds, crashes), self._applied)
        self._reach([hold for hold in self._holds if (hold.node, hold.daemon) not in restarted], self._applied)

    def _apply(self, configs: dict[str, NodeFile]) -> None:
        for node, config in configs.items():
            require_known("router", node, self.configs.original)
            self.configs.require_applicable(node, config)
        wanted = self._applied | configs
        self._reach(self._holds, {node: new for node, new in wanted.items() if new != self.configs.original[node]})

    def _inject(self, change: Callable[[], None]) -> None:
        began = time.monotonic_ns()
        try:
            change()
        finally:
            if self._injectors.announcements != self.conditions.announcements:
                self._actuator.note(at=began, announcements=self._injectors.announcements)
