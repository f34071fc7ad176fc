"""One forwarding model for each state that a lab keeps returning to.

A step's state is looked at to plan its probes, to judge it, and as an end of two timelines. Every restoration
comes back to the baseline's.
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from threading import Lock

from ...model.intent import Endpoint, Intent
from ...model.recording import Snapshot
from .forwarding import Forwarding
from .reachability import Reachability, survey

_STATES_KEPT = 16
_ROUTES_KEPT = 200_000
_TRACES_KEPT = 256


class Surveyed:
    """A forwarding model, and what has been worked out from it. It is shared, so none of it may be changed."""

    def __init__(self, forwarding: Forwarding) -> None:
        self.forwarding = forwarding
        self.trace = lru_cache(_TRACES_KEPT)(forwarding.trace)

    @cached_property
    def reachability(self) -> Reachability:
        return survey(self.forwarding)

    @property
    def size(self) -> int:
        """The most routes that its nodes could hold."""
        return len(self.forwarding.fibs) * len(self.forwarding.plan.tree)


# States cannot be hashed, so they are searched for, the latest first.
_recent: list[tuple[object, Surveyed]] = []
_lock = Lock()


def surveyed(intent: Intent, snapshot: Snapshot, endpoints: Sequence[Endpoint]) -> Surveyed:
    """The same object for equal states, while they are recent."""
    kernels = [(name, node.kernel) for name, node in snapshot.nodes.items()]
    state = snapshot.conditions, kernels, intent, tuple(endpoints)
    with _lock:
        place = next((place for place, (known, _) in enumerate(_recent) if known == state), None)
        found = Surveyed(Forwarding.of(intent, snapshot, endpoints)) if place is None else _recent.pop(place)[1]
        _recent.insert(0, (state, found))
        while len(_recent) > _STATES_KEPT or sum(each.size for _, each in _recent) > _ROUTES_KEPT:
            _recent.pop()
    return found
