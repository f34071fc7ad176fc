"""Further copies of a lab, which take some of a run's scenarios off the first."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from itertools import count
from threading import Event
from typing import Self

from ...backends import features
from ...backends.base import BackendOptions
from ...backends.capacity import shortages
from ...common.cores import idle_cores
from ...common.progress import Count, Progress
from ...harness.runner import Runner
from ...model.errors import FabriclabError
from ...model.lab import LabSpec
from ...model.recording import Recording, ScenarioRecord
from ...model.scenario import Scenario

_MOST_COPIES = 8
_MOST_NODES = 64  # The steps of a larger lab are better judged in forks, which the copies' threads rule out.
_NODES_A_CORE = 24
_SCENARIOS_WORTH_A_COPY = 2
_OWN_THREADS = 2  # The command, and its first supervisor.


def worthwhile_copies(lab: LabSpec, options: BackendOptions, scenarios: int) -> int:
    """With the first. Only generated routers are sure to start alike, and to share nothing with another copy."""
    topology, nodes = lab.topology, len(lab.topology.nodes)
    is_copyable = topology.is_generated and not topology.setup and options.name == "netns" and options.kernel != "guest"
    if not is_copyable or lab.is_timed or lab.intent.min_coverage is not None:
        return 1
    idle = idle_cores(_OWN_THREADS)
    most = min(_MOST_COPIES, scenarios // _SCENARIOS_WORTH_A_COPY, idle, idle * _NODES_A_CORE // nodes)
    if most < 2 or nodes > _MOST_NODES or features.lacking(features.needs_of(topology)):
        return 1
    # The needs are low estimates, so there must be room for twice as many.
    return next((each for each in range(most, 1, -1) if not shortages(lab, in_own_group=True, copies=2 * each)), 1)


class Copies:
    """The further copies boot beside the first. One that does not reach the first's baseline runs nothing."""

    _first: Runner
    _recorded: Callable[[Recording], None]

    def __init__(
        self, lab: LabSpec, options: BackendOptions, progress: Progress, scenarios: Sequence[Scenario], copies: int
    ) -> None:
        self._progress, self._scenarios = progress, scenarios
        self._further = [Runner(lab, options, self._further_says) for _ in range(copies - 1)]
        self._threads = ThreadPoolExecutor(copies)
        self._waiting = deque(scenarios)
        self._records: dict[str, ScenarioRecord] = {}
        self._steps_done = count(1)
        self._working: set[Runner] = set()
        self._begun = Event()

    def __enter__(self) -> Self:
        self._helping = {copy: self._threads.submit(self._help, copy) for copy in self._further}
        return self

    def __exit__(self, *_: object) -> None:
        self._waiting.clear()
        self._begun.set()
        for copy in self._further:
            copy.lifeline.cut()
        self._threads.shutdown()

    def first_says(self, update: str | Count) -> None:
        """The first copy's progress. The steps are counted here, for all copies."""
        if isinstance(update, str) or update.unit != "steps":
            self._progress(update)

    def run(self, first: Runner, recorded: Callable[[Recording], None]) -> Recording:
        """`recorded` is given the recording with one scenario so far, after each step and from any thread."""
        self._first, self._recorded = first, recorded
        self._count(0)
        self._begun.set()
        self._work(first)
        for copy in list(self._working):
            self._helping[copy].result()
        return replace(first.recording, scenarios=tuple(self._records[each.name] for each in self._scenarios))

    def _help(self, copy: Runner) -> None:
        with suppress(FabriclabError), copy:
            self._begun.wait()
            if self._waiting and copy.starts_as(self._first.recording.baseline):
                self._working.add(copy)
                self._work(copy)

    def _work(self, copy: Runner) -> None:
        while scenario := self._next():
            self._run(copy, scenario)

    def _next(self) -> Scenario | None:
        with suppress(IndexError):
            return self._waiting.popleft()
        return None

    def _run(self, copy: Runner, scenario: Scenario) -> None:
        def step_ended(so_far: ScenarioRecord) -> None:
            self._recorded(replace(self._first.recording, scenarios=(so_far,)))
            if len(so_far.steps) <= len(scenario.steps):
                self._count(next(self._steps_done))

        self._records[scenario.name] = copy.run(scenario, recorded=step_ended)

    def _count(self, done: int) -> None:
        if total := sum(len(each.steps) for each in self._scenarios):
            self._progress(Count(done, total, "steps"))

    def _further_says(self, update: str | Count) -> None:
        """Only which step it takes. How it boots would repeat what the first says."""
        if isinstance(update, str) and update.startswith(tuple(f"{each.name}: " for each in self._scenarios)):
            self._progress(update)
