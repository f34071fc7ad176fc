"""Results go to standard output, and progress to standard error."""

import io
import json
import os
import sys
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, TextIO

from .. import FORMAT_VERSION
from ..common.text import printable, printable_values
from ..model.errors import FabriclabError

if TYPE_CHECKING:
    from ..reports.document import Document

_PIPED_WIDTH = 160


class _Piped(io.StringIO):
    """Standard output, without the blanks that pad each row of a table to its width."""

    def write(self, text: str) -> int:
        _write("\n".join(line.rstrip(" ") for line in text.split("\n")))
        return len(text)


def show(document: "Document", verbose: bool = False) -> None:
    """On standard output."""
    from rich.console import Console
    from rich.segment import Segments

    from ..reports.document import for_terminal

    file, width = (None, None) if sys.stdout.isatty() else (_Piped(), _PIPED_WIDTH)
    console = Console(file=file, width=width)
    segments = console.render(for_terminal(document, verbose))
    console.print(Segments(segment._replace(text=printable(segment.text)) for segment in segments))


def print_json(document: Mapping[str, object]) -> None:
    _write(json.dumps({"format_version": FORMAT_VERSION, **printable_values(dict(document))}, indent=2) + "\n")


def _write(text: str) -> None:
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except OSError as error:
        _discard(sys.stdout)
        if not isinstance(error, BrokenPipeError):  # A reader such as `head` has seen enough; the verdict stands.
            raise FabriclabError(f"cannot write the results: {error.strerror}") from error


def tell(text: str) -> None:
    """A line on standard error. If that is full or closed, the work goes on and its status stands."""
    from ..common.secrets import hide_quoted

    try:
        print(printable(hide_quoted(text)), file=sys.stderr, flush=True)
    except OSError:
        _discard(sys.stderr)


def _discard(stream: TextIO) -> None:
    """Python would try what is left again as it exits, and change the status."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def progress() -> Callable[[str], None]:
    """A function that prints a line of progress, with the seconds since this call."""
    start = time.monotonic()
    return lambda text: tell(f"{time.monotonic() - start:6.1f}s  {text}")
