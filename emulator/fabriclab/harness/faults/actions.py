"""Performing a step's action: working out which faults are active after it, and applying the difference."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from ...analysis.targets import require_known, target_nodes
from ...backends.base import Recabling, RunningNode
from ...backends.network_state import solicit_routers
from ...model.errors import FabriclabError, InputError
from ...model.fabric import Fabric
from ...model.lab import LabSpec
from ...model.recording import Conditions, ConditionsEvent
from ...model.scenario import Action, Alteration, Announce, Apply, Drain, Fail, FaultMode, Restore, Target, Withdraw
from ...model.topology import NodeFile
from ..frr.counters import CounterReader
from ..frr.daemons import Daemons
from ..injectors import Injectors
from ..physical.layer import PhysicalLayer
from .active import ActiveFault, combined, conditions_under, faults_of, without
from .actuator import Actuator
from .alterations import Alterations
from .configs import Configs
from .hand_edits import HandEdits

FLAP_HALF_PERIOD_S = 0.5
_TRANSIENT_MODES = (FaultMode.FLAP, FaultMode.RESTART)


class Actions:
    def __init__(
        self,
        lab: LabSpec,
        nodes: dict[str, RunningNode],
        routers: dict[str, Daemons],
        injectors: Injectors,
        physical: PhysicalLayer,
        backend: Recabling | None,
    ) -> None:
        self.counters = CounterReader(routers)
        self.configs = Configs(lab.topology, nodes, self.counters)
        self.hand_edits = HandEdits(nodes, routers, self.configs)
        self.put_back: tuple[str, ...] = ()
        """The routers on which the last action undid edits that were made by hand."""
        self._intent, self._nodes, self._injectors, self._physical = lab.intent, nodes, injectors, physical
        self._daemons = {name: list(node.daemons()) for name, node in nodes.items()}
        self._actuator = Actuator(lab.intent.fabric, nodes, routers, self.configs, physical)
        self._alterations = Alterations(lab.topology, backend, nodes, routers, self.configs, self._actuator.links)
        self._active: list[ActiveFault] = []
        self._applied: dict[str, NodeFile] = {}
        self._initial: list[ActiveFault] = []
        for action in lab.initial:
            if not (isinstance(action, Fail) and action.mode in _TRANSIENT_MODES):
                self._initial = combined(self._initial, self._faults_of(action))

    @property
    def conditions(self) -> Conditions:
        return self._actuator.conditions

    def perform(self, action: Action, fabric: Fabric | None = None) -> list[ConditionsEvent]:
        """Perform an action, and return each change of the lab's conditions with the time when it took effect.

        `fabric` is the one that an alteration leaves.
        """
        self._actuator.events, self.put_back = [], ()
        match action:
            case Fail(mode=FaultMode.FLAP):
                self._flap(self._faults_of(action), action.flaps)
            case Fail(mode=FaultMode.RESTART):
                self._restart(self._faults_of(action))
            case Fail() | Drain():
                self._reach(combined(self._active, self._faults_of(action)), self._applied)
            case Restore(target=None):
                before = self.conditions
                self._reach(self._initial, {})
                self._undo_edits(self.hand_edits.suspects)
                if action.hurried:
                    self._solicit_after(before)
                self._inject(self._injectors.reset)
            case Restore(target=target) if target:
                self._reach(without(self._active, target, self._intent), self._applied)
                named = () if target.kind == "link" else target_nodes(target, self._intent)
                self._undo_edits([node for node in self.hand_edits.suspects if node in named])
            case Apply():
                if action.alteration:
                    self._alter(action.alteration, fabric or self._intent.fabric)
                self._apply(action.configs)
            case Announce():
                self._inject(lambda: self._injectors.announce(action))
            case Withdraw():
                self._inject(lambda: self._injectors.withdraw(action))
        return self._actuator.events

    def undo_everything(self) -> None:
        self._reach([], {})

    def _faults_of(self, action: Fail | Drain) -> list[ActiveFault]:
        faults = faults_of(action, self._intent, self._daemons)
        if isinstance(action, Drain) and not action.optional and not self._has_bgp(faults):
            raise InputError(f"{action.target} has no BGP session to drain")
        if isinstance(action, Fail) and action.mode is FaultMode.KEY_MISMATCH:
            self._physical.require_keys()
        return faults

    def _has_bgp(self, drains: list[ActiveFault]) -> bool:
        ports = [port for drain in drains for port in drain.ports]
        return any(self.configs.parsed(drain.node).instances for drain in drains if drain.node) or any(
            self._actuator.bgp_neighbors_on(node, [port for port in ports if port.node == node])
            for node in dict.fromkeys(port.node for port in ports)
        )

    def _reach(self, faults: list[ActiveFault], applied: dict[str, NodeFile]) -> None:
        """Make exactly these faults and configs active. On an error, try to go back to the previous ones."""
        try:
            self._actuator.reach(conditions_under(faults, self.conditions), applied)
        except (FabriclabError, OSError):
            with suppress(FabriclabError, OSError):
                self._actuator.reach(conditions_under(self._active, self.conditions), self._applied)
            raise
        self._active, self._applied = faults, applied

    def _alter(self, change: Alteration, fabric: Fabric) -> None:
        """The drains of whatever is taken out end with it."""
        self._alterations.take_out(change, lambda: self._actuator.note(altered=change.altered))
        pulled = {port for link in change.unplugged for port in link.ports}
        lasting = [each for each in self._active if each.node not in change.stopped and pulled.isdisjoint(each.ports)]
        self._reach(lasting, self._applied)
        self._alterations.put_in(change, fabric)
        self._actuator.follow(fabric)
        self._intent = replace(self._intent, fabric=fabric)
        self._daemons |= {name: list(self._nodes[name].daemons()) for name in change.started}

    def _undo_edits(self, nodes: list[str]) -> None:
        comparable = [node for node in nodes if self._is_as_at_start(node)]
        self.put_back = tuple(filter(self.hand_edits.is_edited, comparable))
        if self.put_back:
            self._actuator.note()
        stubborn = [node for node in self.put_back if not self.hand_edits.undo(node)]
        if stubborn:
            active = self._active
            cuts = [ActiveFault("power", Target("node", (node,)), node) for node in stubborn]
            self._reach([*active, *cuts], self._applied)
            self._reach(active, self._applied)
        for node in self.put_back:
            solicit_routers(self._nodes[node].network, [port.interface for port in self._intent.fabric.ports_of[node]])
        for node in comparable:
            self.configs.forget(node)  # FRR may have refused to undo an applied line that a user had removed.

    def _is_as_at_start(self, node: str) -> bool:
        """Whether the router runs, with no applied config and no other drains than at the baseline."""
        now, start = self.conditions, conditions_under(self._initial, self.conditions)
        drained = {*now.drained_nodes} ^ {*start.drained_nodes}
        drained |= {port.node for port in {*now.drained_ports} ^ {*start.drained_ports}}
        return node not in (*now.powered_off, *now.reconfigured, *drained)

    def _solicit_after(self, faults: Conditions) -> None:
        ports = (port for node in faults.powered_off for port in self._intent.fabric.ports_of[node])
        for port in {*faults.down, *ports}:
            solicit_routers(self._nodes[port.node].network, [port.interface])

    def _flap(self, down: list[ActiveFault], flaps: int) -> None:
        before = self._active
        for count, faults in enumerate([combined(before, down), before] * flaps):
            if count:
                time.sleep(FLAP_HALF_PERIOD_S)
            self._reach(faults, self._applied)

    def _restart(self, crashes: list[ActiveFault]) -> None:
        """Kill the daemons and start them again. This also brings back a daemon that had crashed earlier."""
        restarted = {(fault.node, fault.daemon) for fault in crashes}
        self._reach(combined(self._active, crashes), self._applied)
        self._reach([fault for fault in self._active if (fault.node, fault.daemon) not in restarted], self._applied)

    def _apply(self, configs: dict[str, NodeFile]) -> None:
        for node, config in configs.items():
            require_known("router", node, self.configs.original)
            self.configs.require_applicable(node, config)
        wanted = self._applied | configs
        self._reach(self._active, {node: new for node, new in wanted.items() if new != self.configs.original[node]})

    def _inject(self, change: Callable[[], None]) -> None:
        began = time.monotonic_ns()
        try:
            change()
        finally:
            if self._injectors.announcements != self.conditions.announcements:
                self._actuator.note(at=began, announcements=self._injectors.announcements)
