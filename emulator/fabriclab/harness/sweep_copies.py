"""Private copies of one lab, each running one scenario at a time."""

from collections.abc import Generator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import replace
from queue import Empty, SimpleQueue
from typing import Self

from ..backends.base import BackendOptions
from ..model.lab import Lab
from ..model.recording import Recording, ScenarioRecord
from ..model.scenario import Scenario
from .runner import Progress, Runner


class _Stopped(BaseException):
    """Ends a copy's work at its next step."""


class Copies:
    """The first starts at once, and others when there is work for them."""

    recording: Recording
    """The first copy's header and baseline."""

    def __init__(self, lab: Lab, options: BackendOptions, progress: Progress) -> None:
        self._lab, self._options, self._progress = lab, options, progress
        self._labs = ExitStack()
        self._idle: SimpleQueue[Runner] = SimpleQueue()
        self._stopping = False

    def __enter__(self) -> Self:
        runner = self._start()
        self.recording = runner.recording
        self._idle.put(runner)
        return self

    def __exit__(self, *_: object) -> None:
        self._labs.close()

    def run(self, waiting: list[Scenario], jobs: int) -> Generator[Recording, None, None]:
        """A recording for each scenario, as it ends. It empties `waiting`, to which the caller may add meanwhile."""
        running: set[Future[Recording]] = set()
        with ThreadPoolExecutor(jobs) as threads:
            try:
                while waiting or running:
                    while waiting and len(running) <= jobs:  # One more, so that no copy waits for the caller.
                        running.add(threads.submit(self._record, waiting.pop(0)))
                    done, running = wait(running, return_when=FIRST_COMPLETED)
                    yield from (future.result() for future in done)
            finally:
                self._stopping = bool(running)

    def _start(self) -> Runner:
        return self._labs.enter_context(Runner(self._lab, self._options, self._say))

    def _say(self, text: str) -> None:
        if self._stopping:
            raise _Stopped
        self._progress(text)

    def _record(self, scenario: Scenario) -> Recording:
        """It starts from the state that this copy was in, so it can be judged alone."""
        if self._stopping:
            raise _Stopped
        try:
            runner = self._idle.get_nowait()
        except Empty:
            runner = self._start()
        runner.ensure_baseline()
        start = runner.latest
        if start.unsettled:
            record = ScenarioRecord(scenario.name, (), "it was not run, because a fresh copy of the lab did not settle")
        else:
            record = runner.run(scenario)
        self._idle.put(runner)
        baseline = replace(start, transition=None, packets=None)
        return replace(self.recording, baseline=baseline, scenarios=(record,), inputs={}, reference_baseline=True)
