"""Results go to standard output, and progress to standard error."""

import json
import sys
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from .. import FORMAT_VERSION

if TYPE_CHECKING:
    from rich.console import Console

_PIPED_WIDTH = 160


def console() -> "Console":
    """Standard output. Markup is off, so that users' text stays text."""
    from rich.console import Console

    return Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else _PIPED_WIDTH)


def print_json(document: Mapping[str, object]) -> None:
    print(json.dumps({"format_version": FORMAT_VERSION, **document}, indent=2))


def progress() -> Callable[[str], None]:
    """A function that prints a line of progress, with the seconds since this call."""
    start = time.monotonic()
    return lambda text: print(f"{time.monotonic() - start:6.1f}s  {text}", file=sys.stderr, flush=True)
