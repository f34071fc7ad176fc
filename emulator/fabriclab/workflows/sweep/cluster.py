"""Copies of one lab on the workers of a Dask cluster.

Each task starts a copy, runs a few scenarios and destroys it. So a worker keeps nothing between tasks, and Dask can
repeat a dead worker's tasks on another.
"""

from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from itertools import islice
from math import ceil
from typing import Self

from distributed import Client, Future, KilledWorker, as_completed
from distributed.comm import resolve_address

from ...backends.base import BackendOptions
from ...common.progress import Progress
from ...common.text import counted, listed
from ...harness.runner import Runner
from ...model.errors import FabriclabError
from ...model.lab import LabSpec
from ...model.recording import Recording
from ...model.scenario import Scenario
from .copies import record_alone

_CONNECT_S = 10
_RUNS_A_TASK = 16
"""Enough to pay for starting a copy, and few enough to repeat."""


class ClusterCopies:
    """No router runs on this machine."""

    recording: Recording

    def __init__(self, lab: LabSpec, options: BackendOptions, progress: Progress, scheduler: str) -> None:
        self._lab, self._options, self._progress, self._scheduler = lab, options, progress, scheduler

    def __enter__(self) -> Self:
        with self._explained():
            resolve_address(self._scheduler)  # A client that is given a malformed one hangs as it is closed.
            self._client = Client(self._scheduler, timeout=_CONNECT_S, set_as_default=False)
            try:
                self._progress(f"running the baseline on the cluster, which has {counted(self._threads, 'thread')}")
                self.recording = self._client.submit(_baseline, self._lab, self._options, pure=False).result()
            except BaseException:
                self.__exit__()
                raise
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def run(self, scenarios: Sequence[Scenario], jobs: int | None) -> Generator[Recording, None, None]:
        with self._explained():
            copies = jobs or max(1, self._threads)
            count = min(len(scenarios), copies * ceil(len(scenarios) / copies / _RUNS_A_TASK))
            # Dealt out in turn, because nodes take longer than links and come last.
            tasks = (self._submit(scenarios[first::count]) for first in range(count))
            running = as_completed(list(islice(tasks, jobs)), loop=self._client.loop)
            for done in running:
                recordings: list[Recording] = done.result()
                running.update(list(islice(tasks, 1)))
                self._require_same_software(recordings[0])
                yield from recordings

    @property
    def _threads(self) -> int:
        return int(sum(self._client.nthreads().values()))

    def _submit(self, scenarios: Sequence[Scenario]) -> Future:
        return self._client.submit(_run, self._lab, self._options, tuple(scenarios), pure=False)

    def _require_same_software(self, recording: Recording) -> None:
        ours, theirs = self.recording.environment.versions, recording.environment.versions
        if names := sorted(name for name in {*ours, *theirs} - {"linux"} if ours.get(name) != theirs.get(name)):
            both = listed(f"{name} {ours.get(name, 'none')} and {theirs.get(name, 'none')}" for name in names)
            raise FabriclabError(f"the cluster's workers differ: they have {both}; give them all the same")
        if _images(self.recording) != _images(recording):
            raise FabriclabError("the cluster's workers have different images; run `fabriclab pull` on each of them")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, RuntimeError, CancelledError, KilledWorker) as error:
            raise FabriclabError(f"cannot use the Dask cluster at {self._scheduler}: {error}") from error


def _images(recording: Recording) -> set[tuple[str | None, str]]:
    return {(run.image, run.digest) for run in recording.environment.frr if run.digest}


def _baseline(lab: LabSpec, options: BackendOptions) -> Recording:
    with Runner(lab, options, lambda _: None) as runner:
        return runner.recording


def _run(lab: LabSpec, options: BackendOptions, scenarios: Sequence[Scenario]) -> list[Recording]:
    with Runner(lab, options, lambda _: None) as runner:
        return [record_alone(runner, scenario) for scenario in scenarios]
