"""A started lab, as its supervisor sees it: each step acts, settles and records."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from .. import __version__
from ..analysis.targets import require_known
from ..backends.base import BackendOptions, RunningNode
from ..model.errors import InputError
from ..model.lab import LabSpec
from ..model.recording import ConditionsEvent, Environment, Recording, Snapshot, StepRecord, Transition
from ..model.scenario import Apply, Restore, StepSpec
from .faults.actions import Actions
from .faults.dampening import Dampening
from .frr.daemons import Daemons
from .frr.updates import UpdateTap
from .injectors import Injectors
from .kernel.watch import KernelWatch
from .observer import Observer
from .physical.layer import PhysicalLayer
from .settling.lull import await_lull
from .settling.settler import Outcome, Settler
from .settling.starvation import Starvation


class RunningLab:
    def __init__(
        self,
        lab: LabSpec,
        nodes: Mapping[str, RunningNode],
        options: BackendOptions,
        versions: dict[str, str],
        physical: PhysicalLayer,
        tap: UpdateTap,
    ) -> None:
        """Returns once the baseline has settled, or its deadline has passed."""
        self.lab, self.physical = lab, physical
        self.networks = {name: node.network for name, node in nodes.items()}
        self._nodes, self._attached = nodes, options.attach
        routers = {name: Daemons(name, node) for name, node in nodes.items()}
        injectors = Injectors(lab.topology, lab.intent, nodes)
        self._actions = Actions(lab, nodes, routers, injectors, physical)
        self._dampening = Dampening(routers, self._actions.configs)
        self._observer = Observer(nodes, routers, self._actions.configs)
        self._settler = Settler(lab.intent, nodes, routers, injectors, self._observer)
        self.latest = StepRecord(StepSpec("start"), Snapshot({}))
        self._actions.perform(Restore())  # To the start, which has the lab's initial faults.
        environment = Environment(options.name, {"fabriclab": __version__, **versions, "linux": os.uname().release})
        await_lull(routers.values(), lab.deadline_s)
        step = StepSpec("baseline", expectations=lab.expectations)
        baseline = self._perform(step) if self._attached else self._perform_without_dampening(step)
        baseline = replace(baseline, snapshot=tap.finish(baseline.snapshot, routers))
        self.recording = Recording(lab.name, lab.intent, environment, baseline, notes=lab.notes + physical.notes)

    def undo_everything(self) -> None:
        """For nodes that outlive the supervisor."""
        self._actions.undo_everything()

    def command(self, node: str, words: Sequence[str]) -> list[str]:
        require_known("node", node, self._nodes)
        if node in self._actions.conditions.powered_off:
            raise InputError(f"{node} is powered off; restore it first")
        if not words:
            raise InputError("there is no command to run")
        return self._nodes[node].command(words)

    def perform(self, step: StepSpec) -> StepRecord:
        if self._attached and isinstance(step.action, Apply):
            raise InputError("configs cannot be applied to containers that you deployed: they may be your own files")
        if isinstance(step.action, Restore) and step.action.target is None:
            return self._perform_without_dampening(step)
        return self._perform(step)

    def _perform_without_dampening(self, step: StepSpec) -> StepRecord:
        """The start has no penalties: neither earlier ones, nor those of the way there."""
        try:
            return self._perform(step, self._dampening.switch_off)
        finally:
            self._dampening.switch_on()

    def _perform(self, step: StepSpec, prepare: Callable[[], None] = lambda: None) -> StepRecord:
        before = {name: node.kernel for name, node in self.latest.snapshot.nodes.items()}
        with KernelWatch(self.networks, before) as watch:
            died_before = self._observer.deaths(self._actions.conditions)  # A fault on their node would hide them.
            updates_before, starvation = self._observer.updates_sent, Starvation(self._nodes.values())
            prepare()
            changes = self._actions.perform(step.action) if step.action else []
            prepare()  # Again, for routers that the action has booted or reconfigured.
            started = changes[0].time if changes else time.monotonic_ns()
            outcome = self._settler.settle(watch, starvation, self._actions.conditions, self.lab.deadline_s)
            updates = self._observer.updates_sent - updates_before
            transition = self._transition(watch, started, changes, updates, outcome) if step.action else None
        snapshot = replace(outcome.snapshot, deaths=died_before | outcome.snapshot.deaths)
        self.latest = StepRecord(step, snapshot, transition, outcome.unsettled, starved=outcome.starved)
        return self.latest

    def _transition(
        self, watch: KernelWatch, started: int, changes: list[ConditionsEvent], updates: int, outcome: Outcome
    ) -> Transition:
        dead = set(outcome.snapshot.conditions.powered_off)
        kernel_events = (event for event in watch.events if event.node not in dead)
        return Transition(
            started=started,
            ended=time.monotonic_ns(),
            events=tuple(sorted((*changes, *kernel_events), key=lambda event: event.time)),
            updates_sent=updates,
            lateness_ms=watch.lateness_ns / 1e6,
            lost_events=tuple(outcome.lost_events),
            lost_causes=tuple(f"{node}: {cause}" for node, cause in outcome.lost_events.items()),
            waited_ms=outcome.waited_s * 1000,
        )
