"""Recording steps inside the supervisor: perform the action, wait until the lab settles, and take a snapshot."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from .. import __version__
from ..analysis.frr.captures import senders_in
from ..analysis.frr.routers import router_of
from ..analysis.targets import require_known
from ..backends.base import BackendOptions, Recabling, RunningNode
from ..model.coverage import PolicyCounters
from ..model.errors import InputError
from ..model.lab import LabSpec
from ..model.recording import ConditionsEvent, Environment, FrrRun, Recording, Snapshot, StepRecord, Transition
from ..model.scenario import Apply, Restore, StepSpec
from .faults.actions import Actions
from .faults.configs import Dampening
from .frr.daemons import Daemons
from .frr.updates import UpdateTap
from .injectors import Injectors
from .kernel.monitor import FibMonitor
from .observer import Observer
from .physical.layer import PhysicalLayer
from .settling.deadline import Starvation
from .settling.settler import Settlement, Settler, wait_until_idle
from .settling.warm_starts import WarmStarts


class StepRecorder:
    def __init__(
        self,
        lab: LabSpec,
        nodes: Mapping[str, RunningNode],
        options: BackendOptions,
        versions: dict[str, str],
        physical: PhysicalLayer,
        tap: UpdateTap,
        frr: Callable[[], Sequence[FrrRun]],
        backend: Recabling | None,
    ) -> None:
        """Record the baseline. This returns once the lab has settled, or its deadline has passed."""
        self.lab, self.physical = lab, physical
        self._fabric, nodes = lab.intent.fabric, dict(nodes)
        self.networks = {name: node.network for name, node in {**nodes, **(backend.spares if backend else {})}.items()}
        self._nodes, self._attached = nodes, options.attach
        routers = {name: Daemons(name, node) for name, node in nodes.items()}
        self._routers, self._tap = routers, tap
        injectors = Injectors(lab.topology, lab.intent, nodes)
        self._actions = Actions(lab, nodes, routers, injectors, physical, backend)
        self._dampening = Dampening(routers, self._actions.configs)
        self._observer = Observer(nodes, routers, self._actions.configs)
        self._observer.entered.update(nodes if options.name == "containerlab" else ())  # By `docker exec`.
        switches = {node.name for node in lab.topology.all_specs if node.system}
        self._settler = Settler(lab.intent, nodes, routers, injectors, self._observer, self.networks, switches, frr)
        self.latest = StepRecord(StepSpec("start"), Snapshot({}))
        self._actions_performed = 0
        self._actions.perform(Restore())  # To the start, which has the lab's initial faults.
        environment = Environment(options.name, {"fabriclab": __version__, **versions, "linux": os.uname().release})
        wait_until_idle(routers.values(), lab.deadline_s)
        step = StepSpec("baseline", expectations=lab.expectations)
        baseline = self._perform(step) if self._attached else self._perform_without_dampening(step)
        baseline = replace(baseline, snapshot=tap.finish(baseline.snapshot, routers))
        if not self._attached:
            read = [name for name in self._actions.configs.original if name in baseline.snapshot.nodes]
            self._actions.hand_edits.remember(read)
        settings = {name: node.settings for name, node in lab.topology.nodes.items() if node.settings}
        notes = lab.notes + physical.notes
        self.recording = Recording(
            lab.name, lab.intent, environment, baseline, notes=notes, settings=settings, later_notes=lab.later_notes
        )

    def undo_everything(self) -> None:
        """Undo all faults and drains, for attached nodes that outlive the supervisor."""
        self._actions.undo_everything()

    def command(self, node: str, words: Sequence[str]) -> list[str]:
        require_known("node", node, self._nodes)
        if node in self._actions.conditions.powered_off:
            raise InputError(f"{node} is powered off; restore it first")
        if not words:
            raise InputError("there is no command to run")
        self._actions.hand_edits.enter(node)
        self._observer.entered.add(node)
        return self._nodes[node].command(words)

    def perform(self, step: StepSpec) -> StepRecord:
        if self._attached and isinstance(step.action, Apply):
            raise InputError("configs cannot be applied to containers that you deployed: they may be your own files")
        if isinstance(step.action, Restore) and step.action.target is None:
            return self._perform_without_dampening(step)
        return self._perform(step)

    def _perform_without_dampening(self, step: StepSpec) -> StepRecord:
        """Return to the baseline with no flap dampening penalties, either from earlier steps or from this one."""
        try:
            return self._perform(step, self._dampening.switch_off)
        finally:
            self._dampening.switch_on()

    def _perform(self, step: StepSpec, prepare: Callable[[], None] = lambda: None) -> StepRecord:
        self._count_between_steps()
        before = {name: node.kernel for name, node in self.latest.snapshot.nodes.items()}
        with FibMonitor(self.networks, before) as monitor, Starvation(self._nodes.values()) as starvation:
            died_before = self._observer.deaths(self._actions.conditions)  # A fault on their node would hide them.
            updates_before = self._observer.updates_sent
            prepare()
            self._actions_performed += step.action is not None
            intent = step.intent or self.lab.intent
            changes = self._actions.perform(step.action, intent.fabric) if step.action else []
            if isinstance(step.action, Apply) and step.action.alteration:
                self._fabric = intent.fabric
                self._settler.follow(intent)
            prepare()  # Again, for routers that the action has booted or reconfigured.
            started = changes[0].time if changes else time.monotonic_ns()
            # Packets, and whatever a user runs in a node, keep the real time.
            may_skip = self.lab.topology.is_generated and not (intent.probing.watch or self._observer.entered)
            warm_starts = WarmStarts(self._routers, may_skip=may_skip, is_timed=step.action is not None)
            conditions = self._actions.conditions
            settlement = self._settler.settle(monitor, starvation, warm_starts, conditions, self.lab.deadline_s)
            updates = self._observer.updates_sent - updates_before
            transition = self._transition(monitor, started, changes, updates, settlement) if step.action else None
        snapshot = replace(settlement.snapshot, deaths=died_before | settlement.snapshot.deaths)
        expected = *self.lab.expectations, *step.expectations, *(step.standing or ())
        snapshot = self._tap.add_captured(snapshot, self._routers, senders_in(expected, self._fabric))
        counters = self._policy_counters(snapshot)
        self.latest = StepRecord(
            step,
            snapshot,
            transition and warm_starts.on_the_labs_clock(transition),
            settlement.unsettled,
            starved=settlement.starved,
            counters=counters,
            put_back=self._actions.put_back if step.action else (),
        )
        return self.latest

    def _count_between_steps(self) -> None:
        """Some of a user's `show` commands raise FRR's counters, so what was counted between steps proves no match."""
        configs, powered_off = self._actions.configs, self._actions.conditions.powered_off
        if self._attached or (self._observer.entered and self.latest.counters):
            running = (node for node in configs.original if node not in powered_off)
            self._actions.counters.read({node: configs.in_force(node) for node in running}, between_steps=True)

    def _policy_counters(self, snapshot: Snapshot) -> PolicyCounters:
        reader = self._actions.counters
        configs = {node: self._actions.configs.in_force(node) for node in self._actions.configs.original}
        for node, config in configs.items():
            reader.expect(node, config)
        reader.read({node: config for node, config in configs.items() if node not in snapshot.conditions.powered_off})
        shown = {node: config for node, config in configs.items() if router_of(snapshot, node)}
        return PolicyCounters(reader.totals(shown), self._actions_performed)

    def _transition(
        self, monitor: FibMonitor, started: int, changes: list[ConditionsEvent], updates: int, settlement: Settlement
    ) -> Transition:
        dead = set(settlement.snapshot.conditions.powered_off)
        kernel_events = (event for event in monitor.events if event.node not in dead)
        return Transition(
            started=started,
            ended=time.monotonic_ns(),
            events=tuple(sorted((*changes, *kernel_events), key=lambda event: event.time)),
            updates_sent=updates,
            lateness_ms=monitor.lateness_ns / 1e6,
            lost_events=tuple(settlement.lost_events),
            lost_causes=tuple(f"{node}: {cause}" for node, cause in settlement.lost_events.items()),
            waited_ms=settlement.waited_s * 1000,
            reads=tuple(monitor.reads.items()),
            restored_macs=settlement.restored_macs,
        )
