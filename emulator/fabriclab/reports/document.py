"""What a report says, and its two renderings: for a terminal and as Markdown.

A view builds a `Document` from plain text. Only the renderers add markup, so users' text stays text.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum

import rich.table
from rich.console import Group, RenderableType
from rich.text import Text

from ..common.text import counted, listed, printable


class Tone(Enum):
    """The values are a terminal's styles."""

    PLAIN = ""
    QUIET = "dim"
    GOOD = "green"
    WARNING = "yellow"
    ERROR = "bold magenta"
    BAD = "bold red"


@dataclass(frozen=True)
class Styled:
    text: str
    tone: Tone


Cells = Sequence[str | Styled]


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    lines: Sequence[str | Styled]


@dataclass(frozen=True)
class Fields:
    """Pairs of a label and its text."""

    pairs: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Code:
    lines: Sequence[str]
    language: str


@dataclass(frozen=True)
class Column:
    heading: str
    numeric: bool = False
    detail: bool = False
    """A terminal shows it only with `--verbose`."""
    clipped: bool = False
    """Without `--verbose`, a narrow terminal cuts its cells short, to keep each row on one line."""


@dataclass(frozen=True)
class Table:
    """A column with no text in any row is left out."""

    columns: Sequence[Column]
    rows: Sequence[Cells]
    notes: Sequence[str] = ()
    noun: str = "row"
    detail_from: int | None = None
    """The first of the rows that a terminal shows only with `--verbose`."""


@dataclass(frozen=True)
class Entry:
    """A finding, or anything that reads like one."""

    label: Styled
    code: str
    message: str
    details: Sequence[tuple[str, str]] = ()


@dataclass(frozen=True)
class Findings:
    entries: Sequence[Entry]


@dataclass(frozen=True)
class Detail:
    """A terminal only counts it, unless `--verbose` is given. Markdown folds it away."""

    count: int
    noun: str
    blocks: Sequence["Block"]
    title: str = ""
    """What Markdown calls it, if not its count."""


Block = Heading | Paragraph | Fields | Code | Table | Findings | Detail


@dataclass(frozen=True)
class Document:
    """A terminal is read from the bottom and a page from the top, so the two put these parts in opposite order."""

    body: Sequence[Block]
    overview: Sequence[Block] = ()
    scope: Sequence[str | Styled] = ()
    """Lines on what the verdict covers."""
    verdict: Styled | None = None


def columns(*headings: str, numeric: Iterable[str] = ()) -> list[Column]:
    return [*map(Column, headings), *(Column(heading, numeric=True) for heading in numeric)]


def _filled_columns(table: Table) -> list[int]:
    return [index for index in range(len(table.columns)) if any(row[index] for row in table.rows)]


# The terminal

_CODE = re.compile(r"\S{0,24}")
_DIFF_SIGNS = {"-": "red", "+": "green", "@": "dim"}


def for_terminal(document: Document, verbose: bool = False) -> RenderableType:
    screen = _Screen(verbose)
    sections = [*screen.sections(document.overview), *screen.sections(document.body)]
    last: list[str | Styled] = [*document.scope, *filter(None, [document.verdict])]
    if hidden := [counted(count, noun) for noun, count in sorted(screen.hidden.items()) if count]:
        last.insert(0, Styled(f"--verbose also shows {listed(hidden, limit=len(hidden))}.", Tone.QUIET))
    sections += [Group(*map(_text, last))] if last else []
    return Group(*[part for section in sections for part in (Text(), section)][1:])


class _Screen:
    def __init__(self, verbose: bool) -> None:
        self._verbose = verbose
        self.hidden = Counter[str]()

    def sections(self, blocks: Sequence[Block]) -> Iterator[RenderableType]:
        """A blank line goes between them, so a heading is part of the section that it starts."""
        headings: list[Text] = []
        for block in blocks:
            if isinstance(block, Heading):
                headings.append(Text(block.text, "bold"))
                continue
            for section in self._block(block):
                yield Group(*headings, section)
                headings = []

    def _block(self, block: Block) -> Iterator[RenderableType]:
        match block:
            case Paragraph(lines) if lines:
                yield Group(*map(_text, lines))
            case Fields(pairs) if pairs:
                yield _grid(pairs)
            case Code(lines, language) if lines:
                signs = _DIFF_SIGNS if language == "diff" else {}
                yield Group(*(Text(line, signs.get(line[:1], "")) for line in lines))
            case Table():
                yield from self._table(block)
            case Findings(entries):
                for entry in entries:
                    label = f"{entry.label.text} {entry.code}", entry.label.tone.value
                    details = [(f"  {name:<6}", text) for name, text in entry.details]
                    yield Group(Text.assemble(label, "  ", entry.message), *([_grid(details)] if details else []))
            case Detail(blocks=blocks) if self._verbose:
                yield from self.sections(blocks)
            case Detail(count, noun):
                self.hidden[noun] += count

    def _table(self, table: Table) -> Iterator[RenderableType]:
        rows = table.rows if self._verbose else table.rows[: table.detail_from]
        self.hidden[f"more {table.noun}"] += len(table.rows) - len(rows)
        if not rows:
            return
        shown = [index for index in _filled_columns(table) if self._verbose or not table.columns[index].detail]
        headed = any(column.heading for column in table.columns)
        drawn = rich.table.Table(box=None, pad_edge=False, show_header=headed, header_style="bold")
        for index in shown:
            column = table.columns[index]
            # A narrow terminal folds the sentences, and keeps figures and codes whole.
            whole = column.numeric or all(_CODE.fullmatch(_text(row[index]).plain) for row in rows)
            justify: rich.console.JustifyMethod = "right" if column.numeric else "left"
            drawn.add_column(Text(column.heading), justify=justify, no_wrap=whole, overflow="fold")
        for row in rows:
            drawn.add_row(*(_text(row[index], table.columns[index].clipped and not self._verbose) for index in shown))
        yield Group(drawn, *(Text(note, "dim") for note in table.notes))


def _text(content: str | Styled, clipped: bool = False) -> Text:
    text, style = (content, "") if isinstance(content, str) else (content.text, content.tone.value)
    return Text(text, style, no_wrap=True, overflow="ellipsis") if clipped else Text(text, style)


def _grid(pairs: Sequence[tuple[str, str]]) -> rich.table.Table:
    grid = rich.table.Table.grid(padding=(0, 2, 0, 0))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for label, text in pairs:
        grid.add_row(Text(label), Text(text))
    return grid


# Markdown

_MOST_ENTRIES = 20
_MOST_ROWS = 100
_MOST_CHARACTERS = 60_000  # A comment on a pull request holds 65,536.
_MARKUP = re.compile(r"[\\`*_\[\]<|&~$@#]|^[>+=-]|(?<=^\d)[.)](?= )|:(?=//)|(?<=www)\.")


def as_markdown(document: Document) -> str:
    """It fits in a comment on a pull request."""
    title = [f"## {escaped(document.verdict.text)}", ""] if document.verdict else []
    blocks = Paragraph(document.scope), *document.body, *document.overview
    lines, room = title, _MOST_CHARACTERS
    for block in blocks:
        for piece in _pieces(block):
            if (room := room - len(piece) - 1) < 0:
                return "\n".join([*lines, "", "`result.json` has the rest.", ""])
            lines.append(piece)
    return "\n".join(lines)


def escaped(text: str) -> str:
    """Users' text on one line, with no markup, link or mention left in it."""
    plain = _MARKUP.sub(lambda match: f"&#{ord(match[0])};", printable(" ".join(text.split())))
    # Mentions and issue numbers are found after rendering, so only a zero-width space stops them.
    return re.sub("&#(64|35);", r"\g<0>&#8203;", plain)


def _pieces(block: Block) -> Iterator[str]:
    """The page can end after any piece. Each block ends with a blank line."""
    match block:
        case Heading(text):
            yield f"### {escaped(text)}\n"
        case Paragraph(lines):
            yield from (f"{_inline(line)}\n" for line in lines)
        case Fields(pairs) if pairs:
            yield "".join(f"- {escaped(label)}: {escaped(text)}\n" for label, text in pairs)
        case Code(lines, language) if lines:
            code = printable("\n".join(" ".join(line.splitlines()) for line in lines))
            fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", code)))
            yield f"{fence}{language}\n{code}\n{fence}\n"
        case Table(rows=rows) if rows:
            yield from _markdown_table(block)
        case Findings(entries) if entries:
            yield from map(_markdown_entry, entries[:_MOST_ENTRIES])
            yield from _left_out(len(entries) - _MOST_ENTRIES, "finding")
        case Detail(count, noun, blocks, title) if count:
            inside = (piece for each in blocks for piece in _pieces(each))
            yield "\n".join([f"<details><summary>{title or counted(count, noun)}</summary>\n", *inside, "</details>\n"])


def _markdown_table(table: Table) -> Iterator[str]:
    shown = _filled_columns(table)
    head = " | ".join(escaped(table.columns[index].heading) for index in shown)
    yield f"| {head} |\n|{''.join('--:|' if table.columns[index].numeric else '---|' for index in shown)}"
    for row in table.rows[:_MOST_ROWS]:
        yield f"| {' | '.join(_inline(row[index]) for index in shown)} |"
    yield from _left_out(len(table.rows) - _MOST_ROWS, table.noun)
    yield from _pieces(Paragraph(table.notes))


def _markdown_entry(entry: Entry) -> str:
    code = f"`{entry.code}`" if re.fullmatch(r"[\w.-]+", entry.code) else escaped(entry.code)
    head = f"- **{escaped(entry.label.text)}** {code} {escaped(entry.message)}"
    return "\n".join([head, *(f"  - {escaped(label)}: {escaped(text)}" for label, text in entry.details)])


def _inline(content: str | Styled) -> str:
    if isinstance(content, str):
        return "<br>".join(map(escaped, content.split("\n")))
    return f"**{escaped(content.text)}**" if content.tone in (Tone.BAD, Tone.ERROR) else escaped(content.text)


def _left_out(number: int, noun: str) -> Iterator[str]:
    yield f"\n`result.json` has {counted(number, 'more ' + noun)}.\n" if number > 0 else ""
