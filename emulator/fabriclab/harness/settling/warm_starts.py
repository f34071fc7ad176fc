"""Skipping the idle part of a generated router's warm start, the 5 s of `bgp max-med on-startup`.

Once a lab has nothing left to do but wait for that timer, the lab's clock is put forward, and bgpd is told to end the
period. Later events get the times that they would have had. bgpd's running config ends as it was.
"""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from ...model.recording import Event, Transition
from ..frr.daemons import Daemons, NoAnswer
from .poll import Poll

_SETTING = "bgp max-med on-startup"


class WarmStarts:
    """Those of one step."""

    def __init__(self, routers: Mapping[str, Daemons], *, may_skip: bool, is_timed: bool = True) -> None:
        """Unless the step `is_timed`, all the periods end together."""
        self.may_skip, self._is_timed, self._routers = may_skip, is_timed, routers
        self._due: dict[str, tuple[float, list[str]]] = {}
        """When each period now ends, and the lines that end it."""
        self._ended: set[str] = set()
        self._skips: list[tuple[int, int]] = []
        """When the clock was put forward, and by how much."""

    @property
    def next_due_s(self) -> float:
        return min((due for due, _ in self._due.values()), default=float("inf")) - time.monotonic()

    def skip(self, poll: Poll) -> None:
        """Go on to the end of the first period. Call this only while the lab is idle."""
        for node in poll.warm_starts.keys() - self._due.keys():
            if node in self._ended or not (lines := self._ending_lines(node)):
                self.may_skip = False
                return
            self._due[node] = poll.warm_starts[node], lines
        if self._due and (ahead_s := self.next_due_s) > 0:
            self._skips.append((time.monotonic_ns(), round(ahead_s * 1e9)))
            self._due = {node: (due - ahead_s, lines) for node, (due, lines) in self._due.items()}

    def end_those_due(self) -> None:
        for node, (due, lines) in sorted(self._due.items(), key=lambda each: each[1][0]):
            if due <= time.monotonic() or not self._is_timed:
                del self._due[node]
                self._ended.add(node)
                with suppress(NoAnswer):  # The next poll reports it.
                    self._routers[node].configure("bgpd", lines)

    def on_the_labs_clock(self, transition: Transition) -> Transition:
        def ahead(stamp: int) -> int:
            return sum(length for moment, length in self._skips if moment <= stamp)

        def moved(event: Event) -> Event:
            return replace(event, time=event.time + length) if (length := ahead(event.time)) else event

        if not self._skips:
            return transition
        return replace(
            transition,
            ended=transition.ended + ahead(transition.ended),
            events=tuple(map(moved, transition.events)),
            reads=tuple((earliest + ahead(stamp), stamp + ahead(stamp)) for earliest, stamp in transition.reads),
        )

    def _ending_lines(self, node: str) -> list[str]:
        """To remove the setting ends its period, and to give it again starts none. Only the default VRF's is known."""
        instance, found = "", []
        with suppress(NoAnswer):
            for line in self._routers[node].running_config("bgpd").split("\n"):
                instance = line if line.startswith("router bgp ") else instance
                found += [[instance, f"no {_SETTING}", line]] if line.startswith(f" {_SETTING} ") else []
        return found[0] if len(found) == 1 and " vrf " not in found[0][0] else []
