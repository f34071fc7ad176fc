"""How long work tells its caller what is going on, and how far it is."""

from collections.abc import Callable
from typing import NamedTuple


class Count(NamedTuple):
    done: int
    total: int
    unit: str
    """A plural, such as `steps`."""


class Notice(str):
    """A sentence that the user still needs when the work has ended."""


Progress = Callable[[str | Count], None]
"""It is given a sentence when something begins or ends, and a count when that changes. Any thread may call it."""
