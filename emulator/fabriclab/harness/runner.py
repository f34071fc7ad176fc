"""Running scenarios on a lab, each from its baseline."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from subprocess import CompletedProcess
from typing import Self

from ..analysis.redaction import input_digests
from ..backends.base import BackendOptions
from ..common.progress import Count, Progress
from ..model.errors import FabriclabError
from ..model.lab import LabSpec
from ..model.recording import Recording, RouterState, ScenarioRecord, Snapshot, StepRecord
from ..model.scenario import Apply, Restore, Scenario, StepSpec
from .client import Lifeline, SupervisorClient
from .probes.client import ProbeClient

RESTORE = StepSpec("restore", Restore(hurried=True))
CURRENT = StepSpec("current")


def _ignore(_: object) -> None:
    pass


class Runner:
    """Owns a running lab. Where a scenario leaves it different from its baseline, the next gets a fresh one."""

    live: SupervisorClient
    recording: Recording
    """The header and the baseline."""
    latest: StepRecord
    previous: StepRecord | None
    """The record before `latest`, unless the lab is at its start."""
    probes: ProbeClient
    """A lab's probers take turns, so a second one would wait for this one to end."""

    def __init__(self, lab: LabSpec, options: BackendOptions, progress: Progress, deploy_as: str | None = None) -> None:
        self.lab, self.options, self._progress, self._deploy_as = lab, options, progress, deploy_as
        self._needs = options.needs
        self.lifeline = Lifeline()

    @classmethod
    @contextmanager
    def attach(cls, name: str) -> Iterator[Self]:
        """To a deployed lab, which stays up. `latest` is its baseline until a step or `refresh`."""
        with SupervisorClient.attach(name) as live:
            runner = cls(live.lab(), BackendOptions(), lambda _: None)
            runner._use(live)
            runner.recording = runner._header
            with runner.probes:
                yield runner

    def __enter__(self) -> Self:
        self._start()
        try:
            baseline = replace(self.latest, step=replace(self.latest.step, expectations=self.lab.expectations))
            self.recording = replace(self._header, baseline=self.probes.probe(baseline), inputs=input_digests(self.lab))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.probes.close()
        self.live.__exit__(None, None, None)

    def run_named(self, names: Collection[str]) -> Recording:
        """On a lab that has just started: these of the lab file's scenarios, or all if none is named."""
        chosen = self.lab.scenarios_named(names)
        return replace(self.run_all(chosen), all_scenarios=len(chosen) == len(self.lab.scenarios))

    def run_all(self, scenarios: Iterable[Scenario]) -> Recording:
        scenarios, records, done = list(scenarios), list[ScenarioRecord](), 0
        total = sum(len(scenario.steps) for scenario in scenarios)
        for scenario in scenarios:
            records.append(self.run(scenario, done, total))
            done += len(scenario.steps)
        return replace(self.recording, scenarios=tuple(records))

    def run(
        self, scenario: Scenario, done: int = 0, total: int = 0, recorded: Callable[[ScenarioRecord], None] = _ignore
    ) -> ScenarioRecord:
        """The scenario's steps, and a last one that restores the lab unless they have.

        `done` and `total` count the steps of a longer run that it is part of.
        """
        if self.recording.baseline.unsettled:
            return ScenarioRecord(scenario.name, (), "it was not run, because the baseline did not settle")
        records: list[StepRecord] = []
        try:
            self.ensure_baseline()
            drops = self.latest.snapshot.session_drops()
            restore = replace(RESTORE, budget=scenario.repair_budget)
            for number, step in enumerate((*scenario.steps, restore), done):
                self._progress(Count(number, total or len(scenario.steps), "steps"))
                if step is not restore or self.is_changed:
                    self._progress(f"{scenario.name}: {step.name}")
                    records.append(replace(self.perform(step), drops_before=None if records else drops))
                    recorded(ScenarioRecord(scenario.name, tuple(records)))
                if self.latest.unsettled:
                    break
        except FabriclabError as error:
            return ScenarioRecord(scenario.name, tuple(records), str(error))
        return ScenarioRecord(scenario.name, tuple(records))

    def perform(self, step: StepSpec) -> StepRecord:
        self._edited |= isinstance(step.action, Apply)
        try:
            self.previous, self.latest = self.latest, self.probes.perform(step, self.latest.snapshot)
        except BaseException:
            self._interrupted = True  # Part of the action may hold.
            raise
        return self.latest

    def refresh(self) -> None:
        """Take a snapshot, and send no probes."""
        self.latest = self.live.perform(CURRENT)

    def exec(self, node: str, words: Sequence[str]) -> CompletedProcess[str]:
        self._edited = True
        return self.live.run(node, words)

    def reset(self) -> None:
        """Return to the baseline. A command or a config can leave what no snapshot shows, so those take a fresh lab."""
        if self._edited or self._interrupted:
            self._restart()
        else:
            try:
                if self.is_changed:
                    self.perform(RESTORE)
                self.refresh()
            except FabriclabError:
                self._interrupted = True
            self.ensure_baseline()
        self.previous, self.latest = None, replace(self.latest, step=self._header.baseline.step)

    @property
    def is_changed(self) -> bool:
        """Whether there is anything to restore."""
        now, start = self.latest.snapshot, self._header.baseline.snapshot
        penalised = now is not start and any(_has_penalties(node.router) for node in now.nodes.values() if node.router)
        return now.conditions != start.conditions or penalised

    def starts_as(self, baseline: StepRecord) -> bool:
        """Whether this copy's baseline is as good as another's, so that its scenarios can be judged against that."""
        own = self.recording.baseline
        is_sound = not any(
            each.unsettled or each.snapshot.deaths or each.snapshot.unobserved for each in (own, baseline)
        )
        return is_sound and _routing(own.snapshot) == _routing(baseline.snapshot)

    def ensure_baseline(self) -> None:
        """Start the lab afresh, unless it is as it was at the start."""
        now, start = self.latest.snapshot, self._header.baseline.snapshot
        alike = _routing(now) == _routing(start)
        if self._interrupted or self.is_changed or self.latest.unsettled or now.deaths or not alike:
            self._progress("the lab is not back at its baseline; starting it afresh")
            self._restart()

    def _restart(self) -> None:
        self.probes.close()
        self.live.destroy()
        self._start()
        if moving := self.latest.unsettled:
            raise FabriclabError(f"a fresh copy of the lab did not settle ({moving[0]})")

    def _start(self) -> None:
        options = replace(self.options, needs=self._needs)
        self._use(
            SupervisorClient.start(
                self.lab, options, deploy_as=self._deploy_as, progress=self._progress, lifeline=self.lifeline
            )
        )
        self._needs = self._header.environment.needs

    def _use(self, live: SupervisorClient) -> None:
        self.live, self._header = live, live.recording()
        self.probes = ProbeClient(self.live, self._header)
        self.previous, self.latest = None, self._header.baseline
        self._interrupted = self._edited = False


def _has_penalties(router: RouterState) -> bool:
    return bool(router.penalised) or any(each.penalised for each in router.vrf_routing.values())


def _routing(snapshot: Snapshot) -> dict[str, object]:
    """A session that stays down may change no route, and still spoil the next failure."""
    routing: dict[str, object] = {}
    for name, node in snapshot.nodes.items():
        instances = node.router.bgp_instances if node.router else {}
        up = {(vrf, each.name) for vrf, bgp in instances.items() for each in bgp.neighbors if each.established}
        routing[name] = node.kernel.tables, up
    return routing
