"""Judging the steps of a run while later ones are still to come."""

from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Self

from ...checks.judge import judge_step
from ...checks.registry import Checks, lab_checks
from ...common.forks import ROUTERS_A_WORKER, Forked, usable_cores
from ...model.recording import Recording, StepRecord
from ...model.result import Status, StepResult


class EarlyVerdicts:
    """A small lab's steps share one thread, and so its caches. Each step of a large lab gets a fork of its own."""

    def __init__(self, checks: Checks) -> None:
        self._checks = checks
        self._thread = ThreadPoolExecutor(1)
        self._forks: dict[int, Forked[StepResult]] = {}
        self._verdicts: dict[int, Future[StepResult]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.shutdown(cancel_futures=True)
        for each in self._forks.values():
            each.end()

    def begin(self, so_far: Recording) -> None:
        """Start on the recording's last step. That record must live until its verdict is asked for."""
        *earlier, record = so_far.baseline, *(so_far.scenarios[-1].steps if so_far.scenarios else ())
        work = partial(judge_step, so_far, earlier[-1] if earlier else None, record, self._checks)
        if len(so_far.intent.fabric.nodes) < 2 * ROUTERS_A_WORKER or (cores := usable_cores()) == 1:
            self._verdicts[id(record)] = self._thread.submit(work)
            return
        lab_checks()  # Imported once, and not in each fork.
        if len(self._forks) >= cores // 2:
            self._collect(next(iter(self._forks)))
        self._forks[id(record)] = Forked(work)

    def step(self, recording: Recording, previous: StepRecord | None, record: StepRecord, checks: Checks) -> StepResult:
        """In place of `judge_step`, once the run has ended."""
        if id(record) in self._forks:
            self._collect(id(record))
        verdict = self._verdicts[id(record)].result()
        # Whether a baseline without endpoints is an error depends on what later steps expect.
        is_final = previous or any(each.name == "endpoints" and each.status is Status.PASSED for each in verdict.checks)
        return verdict if is_final else judge_step(recording, previous, record, checks)

    def _collect(self, key: int) -> None:
        self._verdicts[key] = Future()
        self._verdicts[key].set_result(self._forks.pop(key).result())
