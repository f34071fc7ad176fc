"""When to give up on a lab that still moves. Times are seconds since settling began."""

from collections.abc import Mapping

_MOST_DEADLINES = 5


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
