"""The sockets on which probes are watched for."""

import selectors
from collections.abc import Iterator

from ...model.packets import ProbePair
from .roce import Sighting, open_receiver, open_tap, sightings
from .tool import networks


class Receivers:
    """Kept open from step to step, because the kernel takes some 10 ms to close a packet socket."""

    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._destinations: set[tuple[str, str, bool]] = set()
        self._queue_pair = 0
        for node in networks():
            self._selector.register(open_tap(node), selectors.EVENT_READ, (node, None))

    def expect(self, route: ProbePair) -> int:
        """A queue pair number for the route's packets, which no earlier packet still on its way can have."""
        destination = route.destination, route.address, route.listening
        if destination not in self._destinations:
            self._destinations.add(destination)
            self._selector.register(open_receiver(route), selectors.EVENT_READ, (route.destination, route.listening))
        self._queue_pair += 1
        return self._queue_pair

    def read(self, timeout_s: float = 0) -> Iterator[tuple[str, bool | None, list[Sighting]]]:
        """What each socket holds, with its node, and with `ProbePair.listening` for a receiver; none for a tap."""
        for key, _ in self._selector.select(timeout_s):
            node, listening = key.data
            yield node, listening, sightings(key.fileobj)  # type: ignore[arg-type]
