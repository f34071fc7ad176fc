"""Spreading work over the machine's cores. A forked process sees all the data, so only its result is copied.

Only fabriclab's own programs fork. Inside a user's program, or on one core, the same calls do the work in place.
"""

import ctypes
import gc
import os
import pickle
import signal
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from itertools import compress
from typing import BinaryIO, Generic, TypeVar

from .cores import allowed_cores
from .memory import gc_paused

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

WORKER = b"fabriclab-share"
"""The name of a process that has one share of a job."""
ROUTERS_A_WORKER = 16
"""With fewer, the fork costs about as much as it saves."""
_BEHIND = 5  # Work that nobody waits for yet gets a third of a router's share of a core.
_PR_SET_PDEATHSIG, _PR_SET_NAME = 1, 15

no_forks = threading.Lock()
"""A daemon thread holds this while it works on a lab's data. In a fork, nobody would free its locks."""
_allowed = False


def allow_forks() -> None:
    global _allowed
    _allowed = True


def usable_cores() -> int:
    is_alone = all(each.daemon != (each is threading.current_thread()) for each in threading.enumerate())
    return allowed_cores() if _allowed and is_alone else 1


class Forked(Generic[_Result]):
    """Work that goes on beside the caller's. It must do no harm if it is done twice.

    If it fails in the fork, for want of memory or by an exception, the caller does it and meets the error itself.
    """

    def __init__(self, work: Callable[[], _Result], *, is_share: bool = False) -> None:
        self._work = work
        self._child: tuple[int, BinaryIO] | None = None
        if usable_cores() > 1:
            with suppress(OSError):
                self._fork(is_share)

    def result(self) -> _Result:
        """Wait for it. Call this once."""
        try:
            if self._child:
                with gc_paused(), suppress(EOFError, pickle.UnpicklingError):
                    result: _Result = pickle.load(self._child[1])
                    return result
        finally:
            self.end()
        return self._work()

    def end(self) -> None:
        if self._child:
            (process, answer), self._child = self._child, None
            os.kill(process, signal.SIGKILL)
            os.waitpid(process, 0)
            answer.close()

    def _fork(self, is_share: bool) -> None:
        global _allowed
        reading, writing = os.pipe()
        answer = os.fdopen(reading, "rb")
        with os.fdopen(writing, "wb") as output:
            with no_forks:
                process = os.fork()
            if process:
                self._child = process, answer
                return
            try:
                gc.disable()
                signal.set_wakeup_fd(-1)
                prctl = ctypes.CDLL(None).prctl
                prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
                if is_share:
                    _allowed = False
                    prctl(_PR_SET_NAME, WORKER)
                else:
                    os.nice(_BEHIND)
                answer.close()
                pickle.dump(self._work(), output, pickle.HIGHEST_PROTOCOL)
                output.flush()
            finally:
                os._exit(0)


def in_shares(
    work: Callable[[Sequence[_Item]], _Result], items: Sequence[_Item], least: int = ROUTERS_A_WORKER
) -> list[_Result]:
    """Deal the items out like cards, at least so many to each core, and return the result of each share."""
    count = min(usable_cores(), len(items) // least)
    if count < 2:
        return [work(items)]
    with ExitStack() as running:
        workers = []
        for first in range(count):
            workers.append(Forked(partial(work, items[first::count]), is_share=True))
            running.callback(workers[-1].end)
        return [each.result() for each in workers]


def spread(work: Callable[[_Item], _Result], items: Sequence[_Item], least: int = ROUTERS_A_WORKER) -> list[_Result]:
    """The result for each item, in order."""
    shares = in_shares(lambda share: list(map(work, share)), items, least)
    return [shares[place % len(shares)][place // len(shares)] for place in range(len(items))]


def worth_a_look(matters: Callable[[_Item], bool], items: Sequence[_Item]) -> Sequence[_Item]:
    """The items, less those that other cores have found not to matter. For work that must then be done in place."""
    if min(usable_cores(), len(items) // ROUTERS_A_WORKER) < 2:
        return items
    return list(compress(items, spread(matters, items)))
