"""Private copies of one lab, each running one scenario at a time."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from queue import Empty, SimpleQueue
from typing import Protocol, Self

from ...backends.base import BackendOptions, Requirement
from ...backends.capacity import guest_shortages, shortages
from ...common.cores import allowed_cores
from ...common.progress import Count, Progress
from ...harness.runner import Runner
from ...model.errors import FabriclabError
from ...model.lab import LabSpec
from ...model.recording import Recording
from ...model.scenario import Scenario

_COPIES_A_CORE = 2  # A copy spends about half of its time waiting for FRR's timers.
_MOST_COPIES = 8
_NODES_IN_ALL_COPIES = 200
_RUNS_WORTH_A_COPY = 8


class Copies(Protocol):
    recording: Recording
    """The first copy's header and baseline."""

    def run(self, scenarios: Sequence[Scenario], jobs: int | None) -> Generator[Recording, None, None]:
        """A recording for each scenario, as it ends. `jobs` limits how many copies run at once."""


def record_alone(runner: Runner, scenario: Scenario) -> Recording:
    """Its baseline is the state that this copy was in, so it can be judged without the other copies."""
    if moving := runner.recording.baseline.unsettled:
        raise FabriclabError(f"a further copy of the lab did not settle ({moving[0]}); try fewer --jobs")
    runner.ensure_baseline()
    baseline = replace(runner.latest, step=runner.recording.baseline.step, transition=None, packets=None)
    scenarios = (runner.run(scenario),)
    return replace(runner.recording, baseline=baseline, scenarios=scenarios, inputs={}, reference_baseline=True)


class _Stopped(BaseException):
    """Ends a copy's work at its next step."""


class LocalCopies:
    """The first starts at once, and others when there is work for them."""

    recording: Recording

    def __init__(self, lab: LabSpec, options: BackendOptions, progress: Progress, jobs: int | None) -> None:
        self._lab, self._options, self._progress = lab, options, progress
        self._jobs, self._copies_a_core = jobs, _COPIES_A_CORE
        self._fit(partial(shortages, lab, in_own_group=options.name == "netns"))
        self._labs = ExitStack()
        self._idle: SimpleQueue[Runner] = SimpleQueue()
        self._stopping = False

    def __enter__(self) -> Self:
        runner = self._start()
        self.recording = runner.recording
        self._idle.put(runner)
        if runner.recording.environment.guest:  # A guest keeps a core busy.
            self._options, self._copies_a_core = replace(self._options, needs=runner.recording.environment.needs), 1
            with ExitStack() as on_failure:
                on_failure.push(self)
                self._fit(partial(guest_shortages, self._lab))
                on_failure.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._labs.close()

    def run(self, scenarios: Sequence[Scenario], jobs: int | None) -> Generator[Recording, None, None]:
        with ThreadPoolExecutor(jobs or self._worthwhile_copies(len(scenarios))) as threads:
            try:
                for done in as_completed(threads.submit(self._record, scenario) for scenario in scenarios):
                    yield done.result()
            except BaseException:
                self._stopping = True
                raise

    def _fit(self, lacking: Callable[..., list[Requirement]]) -> None:
        """Copies start together, so each by itself would find room."""
        if (jobs := self._jobs) and not lacking() and (short := lacking(copies=jobs)):
            raise FabriclabError(f"{jobs} copies do not fit ({short[0].name}); lower --jobs, or {short[0].advice}")
        self._most = next((count for count in range(_MOST_COPIES, 1, -1) if not lacking(copies=count)), 1)

    def _worthwhile_copies(self, runs: int) -> int:
        room = self._copies_a_core * allowed_cores(), _NODES_IN_ALL_COPIES // len(self._lab.topology.nodes)
        return max(1, min(*room, self._most, runs // _RUNS_WORTH_A_COPY))

    def _start(self) -> Runner:
        return self._labs.enter_context(Runner(self._lab, self._options, self._say))

    def _say(self, update: str | Count) -> None:
        """The sweep counts failures, so each copy's own counts are left out."""
        if self._stopping:
            raise _Stopped
        if isinstance(update, str):
            self._progress(update)

    def _record(self, scenario: Scenario) -> Recording:
        if self._stopping:
            raise _Stopped
        try:
            runner = self._idle.get_nowait()
        except Empty:
            runner = self._start()
        recording = record_alone(runner, scenario)
        self._idle.put(runner)
        return recording
