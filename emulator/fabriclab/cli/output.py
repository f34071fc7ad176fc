"""Results go to standard output, and progress to standard error."""

import io
import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

from .. import FORMAT_VERSION
from ..common.progress import Count, Notice, Progress
from ..common.text import printable, printable_values
from ..model.errors import FabriclabError

if TYPE_CHECKING:
    import rich.progress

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


def print_lines(lines: Iterable[str]) -> None:
    _write(printable("\n".join(lines)) + "\n")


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
        # One write, so that the lines of parallel copies do not run together.
        print(f"{printable(hide_quoted(text))}\n", end="", file=sys.stderr, flush=True)
    except OSError:
        _discard(sys.stderr)


def _discard(stream: TextIO) -> None:
    """Python would try what is left again as it exits, and change the status."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def progress() -> Progress:
    """Prints each sentence on a line, with the seconds since this call."""
    start = time.monotonic()
    return lambda update: tell(f"{time.monotonic() - start:6.1f}s  {update}") if isinstance(update, str) else None


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar that is gone when the block ends, however it ends; or lines, where standard error is no terminal."""
    if not sys.stderr.isatty() or not (bar := _bar()).console.is_interactive:
        yield progress()
        return
    from ..common.secrets import hide_quoted

    task = bar.add_task("", total=None, count="")

    def draw(update: str | Count) -> None:
        if isinstance(update, Count):
            count = f"{update.done}/{update.total} {update.unit}"
            bar.update(task, completed=update.done, total=update.total, count=count)
        elif isinstance(update, Notice):
            tell(update)
        else:
            bar.update(task, description=" ".join(printable(hide_quoted(update)).split()))
            _on_terminal(bar.refresh)

    try:
        _on_terminal(bar.start)
        _on_terminal(bar.console.show_cursor)  # A command that is killed could not bring it back.
        yield draw
    finally:
        _on_terminal(bar.stop)


def _bar() -> "rich.progress.Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, ProgressColumn, Task, TextColumn
    from rich.table import Column
    from rich.text import Text

    class Elapsed(ProgressColumn):
        """Rich's own clock stops when a count is full, and the next count may be of something else."""

        def render(self, task: Task) -> Text:
            return Text(f"{task.get_time() - (task.start_time or 0):4.0f}s", "dim")

    sentence = Column(no_wrap=True, overflow="ellipsis", ratio=1)
    return Progress(
        Elapsed(),
        BarColumn(bar_width=20),
        TextColumn("{task.fields[count]}", markup=False),
        TextColumn("{task.description}", markup=False, table_column=sentence),
        console=Console(file=sys.stderr, markup=False, emoji=False, highlight=False),
        refresh_per_second=4,
        transient=True,
        redirect_stdout=False,
        expand=True,
    )


def _on_terminal(action: Callable[[], object]) -> None:
    """If the terminal has gone, the work goes on and its status stands."""
    try:
        action()
    except OSError:
        _discard(sys.stderr)
