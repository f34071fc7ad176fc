"""When to give up on a lab that still moves. Times are seconds since settling began.

How long a lab's routers have waited for a processor, by the scheduler's own accounts.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from ...backends.base import RunningNode
from ...backends.processes import read_start

_MOST_DEADLINES = 5

_PID_FILES = (*(f"frr/{daemon}.pid" for daemon in ("zebra", "bgpd", "bfdd", "ospfd", "ospf6d", "isisd")), "exabgp.pid")
_OWN_ACCOUNT = "/proc/thread-self/schedstat"


class Deadline:
    def __init__(self, allowed_s: float) -> None:
        self._allowed_s = allowed_s
        self._due: dict[tuple[str, str], float] = {}

    def await_timers(self, now_s: float, seconds_left: Mapping[tuple[str, str], float]) -> None:
        """The lab gets its time after they run out. Each counts once, or a flapping session would never be given up."""
        for timer, left in seconds_left.items():
            self._due.setdefault(timer, now_s + left)

    def has_passed(self, now_s: float, waited_s: float) -> bool:
        """Time spent waiting for a processor does not count against a lab."""
        stretched_s = min(self._allowed_s + waited_s, _MOST_DEADLINES * self._allowed_s)
        return now_s >= max(self._due.values(), default=0.0) + stretched_s


class Starvation:
    """Counts from its making, in the thread that made it."""

    def __init__(self, nodes: Iterable[RunningNode]) -> None:
        self.routers_s = 0.0
        """From each sample to the next, the longest wait of any one daemon: a change is as late as its slowest."""
        self._nodes = list(nodes)
        self._own_start_s = _waited_s(_OWN_ACCOUNT)
        self._waited: dict[str, float] = {}
        self.find_daemons()

    @property
    def longest_s(self) -> float:
        """The routers' wait, or that of the thread that questions them."""
        return max(self.routers_s, _waited_s(_OWN_ACCOUNT) - self._own_start_s)

    def find_daemons(self) -> None:
        """Again after an action, which may have started some."""
        accounts = (account for node in self._nodes for account in _accounts(node))
        self._waited = {account: _waited_s(account) for account in accounts} | self._waited

    def sample(self) -> None:
        before, self._waited = self._waited, {account: _waited_s(account) for account in self._waited}
        self.routers_s += max([0.0, *(waited - before[account] for account, waited in self._waited.items())])


def _accounts(node: RunningNode) -> Iterator[str]:
    root = node.root
    for file in _PID_FILES:
        with suppress(OSError, ValueError):
            yield f"{root}/proc/{int(read_start(f'{root}/run/{file}'))}/schedstat"


def _waited_s(account: str) -> float:
    """0 once the process has gone."""
    with suppress(OSError):
        return int(read_start(account).split()[1]) / 1e9
    return 0.0
