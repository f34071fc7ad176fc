"""When to give up on a lab that does not settle. Times are in seconds since settling began.

A busy machine is not the lab's fault, so the deadline allows for the time that routers waited for a processor.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Self

from ...backends.base import RunningNode
from ...backends.pace import SLOWDOWN
from ...backends.processes import read_start
from ...model.recording import Activity
from ..frr.daemons import NoAnswer
from .poll import Poll

_MOST_DEADLINES = 5
_GUEST_DEADLINES = 4  # Much of a step is FRR's timers, which run no slower in a guest.
_COUNTS_A_DEADLINE = 4

_PID_FILES = (*(f"frr/{daemon}.pid" for daemon in ("zebra", "bgpd", "bfdd", "ospfd", "ospf6d", "isisd")), "exabgp.pid")
_ACCOUNT_BYTES = 64
_OWN_SCHEDSTAT = "/proc/thread-self/schedstat"


class Deadline:
    def __init__(self, allowed_s: float) -> None:
        self._allowed_s = allowed_s * min(SLOWDOWN, _GUEST_DEADLINES)
        self._due: dict[tuple[str, str], float] = {}

    def await_timers(self, now_s: float, seconds_left: Mapping[tuple[str, str], float]) -> None:
        """Start the deadline only when these timers run out.

        Each timer counts once, or a session that keeps flapping would put the deadline off for ever.
        """
        for timer, left in seconds_left.items():
            self._due.setdefault(timer, now_s + left)

    def has_passed(self, now_s: float, waited_s: float) -> bool:
        """Time spent waiting for a processor does not count against a lab."""
        stretched_s = min(self._allowed_s + waited_s, _MOST_DEADLINES * self._allowed_s)
        return now_s >= max(self._due.values(), default=0.0) + stretched_s


class Flapping:
    """Tells when a starved lab is beyond waiting for.

    Routers that miss BFD or hold timers drop sessions, and the work of bringing those back makes them miss more.
    """

    def __init__(self, allowed_s: float) -> None:
        self._period_s = self._next_s = allowed_s / _COUNTS_A_DEADLINE
        self._drops: dict[str, int] = {}
        self._rises = 0

    def without_end(self, poll: Poll, now_s: float) -> list[Activity]:
        """Describe the routers that still lose sessions, once sessions have dropped in every part of a deadline."""
        if now_s < self._next_s:
            return []
        self._next_s, before = now_s + self._period_s, dict(self._drops)
        for node in poll.running("bgpd"):
            with suppress(NoAnswer):
                self._drops[node] = sum(entry["connectionsDropped"] for *_, entry in poll.every_neighbor(node))
        risen = [node for node, count in before.items() if self._drops[node] > count]
        self._rises = self._rises + 1 if risen else 0
        if self._rises < _COUNTS_A_DEADLINE:
            return []
        return [Activity(node, f"BGP sessions keep dropping, {self._drops[node]} times so far") for node in risen]


class Starvation:
    """Measures the time spent waiting for a processor, from the scheduler's accounts, starting now."""

    def __init__(self, nodes: Iterable[RunningNode]) -> None:
        self.routers_s = 0.0
        """The routers' wait. Each sample adds the longest wait of any daemon, as the slowest one delays a change."""
        self._nodes = list(nodes)
        self._own_start_s = _own_wait_s()
        self._accounts: dict[str, int] = {}
        """They stay open, since finding a file inside a node takes ten times as long as reading it."""
        self._waited: dict[int, float] = {}
        self.find_daemons()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._accounts:
            os.close(self._accounts.popitem()[1])

    @property
    def longest_s(self) -> float:
        """The routers' wait, or that of the thread that polls them, whichever is longer."""
        return max(self.routers_s, _own_wait_s() - self._own_start_s)

    def find_daemons(self) -> None:
        """Find the daemons to measure. Call this again after an action, which may have started some."""
        for path in {path for node in self._nodes for path in _schedstat_files(node)} - self._accounts.keys():
            with suppress(OSError):
                account = self._accounts[path] = os.open(path, os.O_RDONLY)
                self._waited[account] = _waited_s(account)

    def sample(self) -> None:
        before, self._waited = self._waited, {account: _waited_s(account) for account in self._waited}
        self.routers_s += max([0.0, *(waited - before[account] for account, waited in self._waited.items())])


def _schedstat_files(node: RunningNode) -> Iterator[str]:
    root = node.root
    for file in _PID_FILES:
        with suppress(OSError, ValueError):
            yield f"{root}/proc/{int(read_start(f'{root}/run/{file}'))}/schedstat"


def _waited_s(account: int) -> float:
    """The total time that a process has waited for a processor, or 0 if it has gone."""
    try:
        return int(os.pread(account, _ACCOUNT_BYTES, 0).split()[1]) / 1e9
    except OSError:
        return 0.0


def _own_wait_s() -> float:
    with suppress(OSError):
        return int(read_start(_OWN_SCHEDSTAT).split()[1]) / 1e9
    return 0.0
