"""Keeping out of the way of routers that have just booted. This saves work, and proves nothing."""

import time
from collections.abc import Iterable
from contextlib import suppress

from ..frr.daemons import Daemons, NoAnswer

_PAUSE_S = 0.05


def await_lull(routers: Iterable[Daemons], patience_s: float) -> None:
    """Return once each has been idle for a moment. A large lab rewrites its tables many times before then."""
    end = time.monotonic() + patience_s
    for router in routers:
        with suppress(NoAnswer):
            while router.busy(router.alive()) and time.monotonic() < end:
                time.sleep(_PAUSE_S)
