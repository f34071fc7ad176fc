"""A traffic matrix as a spreadsheet saves it: a row for each pair, or a grid with sources down the side."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from ..common.text import suggestion
from ..common.units import format_speed
from ..inputs.folders import text_of
from ..inputs.sheets import COMMENT, DELIMITERS, ROWS_ABOVE_HEADINGS, Rates, SheetRow, read_rows, unit_in
from ..model.errors import InputError, Location
from ..model.topology import NodeFile

Cells = tuple[tuple[str, str, int], ...]

_SOURCE = {"from", "source", "src", "sender", "origin"}
_DESTINATION = {"to", "destination", "dst", "dest", "target", "receiver"}
_RATE = {"rate", "demand", "traffic", "load", "bandwidth", "speed", "throughput"}
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum", re.IGNORECASE)
_NOT_TRAFFIC = re.compile(rf"{_TOTAL.pattern}|notes?|comments?|remarks?", re.IGNORECASE)


class _Entry(NamedTuple):
    location: Location
    source: str
    destination: str
    rate: str
    is_total: bool
    """True if the row's label says that it is a total."""


def read_matrix(file: NodeFile, names: Collection[str]) -> Cells:
    """Read a matrix whose sources and destinations are among `names`. Rows for the same pair add up."""
    text = text_of(file)
    for delimiter in DELIMITERS:
        sheet = _Sheet(text, delimiter, file.source, names)
        if cells := sheet.read():
            return cells
    raise InputError(
        "this is not a traffic matrix; it needs the headings `from,to,rate`, or a row of the lab's endpoints "
        f"or groups, such as {', '.join(islice(names, 3))}",
        Location(file.source, 1),
    )


def matrix_text(cells: Cells) -> str:
    return "from,to,rate\n" + "".join(f"{source},{to},{format_speed(rate)}\n" for source, to, rate in cells)


class _Sheet:
    def __init__(self, text: str, delimiter: str, file: str, names: Collection[str]) -> None:
        self._text, self._delimiter, self._file = text, delimiter, file
        self._names = {name.lower(): name for name in names} | {name: name for name in names}

    def read(self) -> Cells | None:
        """Read the sheet, or return None if no row looks like headings with this delimiter. Earlier rows are titles."""
        rows = (row for row in read_rows(self._text, self._delimiter, self._file) if not COMMENT.match(row.cells[0]))
        titles: list[str] = []
        for row in islice(rows, ROWS_ABOVE_HEADINGS):
            if columns := _list_columns(row):
                return self._cells(self._listed(rows, row, columns), _unit(row, columns[2], titles))
            if self._is_pair(row):
                return self._cells(self._listed(chain([row], rows), None, (0, 1, 2)), unit_in(titles))
            if (side := self._grid_side(row)) is not None:
                return self._cells(self._grid(rows, row, side), _unit(row, side, titles))
            titles.insert(0, " ".join(row.cells))
        return None

    def _is_pair(self, row: SheetRow) -> bool:
        """Whether a row is a source, a destination and a rate. A list of such rows needs no headings."""
        named = self._knows(row.at(0)) or self._knows(row.at(1))
        return named and all(row.cells[:2]) and row.at(2)[:1].isdigit() and not self._knows(row.at(2))

    def _grid_side(self, row: SheetRow) -> int | None:
        """The column that names the sources, if this row names the destinations."""
        first = next(column for column, cell in enumerate(row.cells) if cell)
        side = max(0, first - 1) if self._knows(row.cells[first]) else first
        headings = [cell for cell in row.cells[side + 1 :] if cell and not self._is_remark(cell)]
        return side if headings and 2 * sum(map(self._knows, headings)) >= len(headings) else None

    def _listed(self, rows: Iterator[SheetRow], headings: SheetRow | None, columns: Sequence[int]) -> Iterator[_Entry]:
        width = max(column for column, cell in enumerate(headings.cells) if cell) + 1 if headings else 3
        for row in rows:
            source, destination, rate = map(row.at, columns)
            repeated = headings and row.cells == headings.cells
            is_summary = self._has_remark_first(row) and not self._names_pair(row, columns)
            if repeated or is_summary or self._is_caption(row):
                continue
            _refuse_extra_cells(row, width)
            if not (source and destination and rate):
                raise InputError("this row lacks a source, a destination or a rate; fill in every cell", row.location)
            pair = self._name(source, row), self._name(destination, row)
            yield _Entry(row.location, *pair, rate, self._is_total(row))

    def _grid(self, rows: Iterator[SheetRow], headings: SheetRow, side: int) -> Iterator[_Entry]:
        tops = {
            column: self._name(cell, headings)
            for column, cell in enumerate(headings.cells)
            if column > side and cell and not self._is_remark(cell)
        }
        if twice := [name for name, count in Counter(tops.values()).items() if count > 1]:
            raise InputError(f"two columns are headed {twice[0]!r}", headings.location)
        corner = _words(headings.cells[side])
        transposed = bool(corner) and corner[0] in _DESTINATION
        for row in rows:
            is_summary = self._has_remark_first(row) and not self._knows(row.at(side))
            if row.cells == headings.cells or is_summary or self._is_caption(row):
                continue
            if stray := [cell for column, cell in enumerate(row.cells) if column > side and not headings.at(column)]:
                _refuse_extra_cells(row._replace(cells=stray), 0)
            left, is_total = self._name(row.at(side), row), self._is_total(row)
            for column, top in tops.items():
                yield _Entry(row.location, *((top, left) if transposed else (left, top)), row.at(column), is_total)

    def _cells(self, found: Iterator[_Entry], unit: str | None) -> Cells:
        entries = list(found)
        _refuse_subtotals(entries)
        rates = Rates({entry.rate for entry in entries}, unit, comma_separated=self._delimiter == ",")
        totals: Counter[tuple[str, str]] = Counter()
        for entry in entries:
            if entry.source == entry.destination and entry.rate.lower() in ("x", "n/a"):
                continue
            try:
                totals[entry.source, entry.destination] += rates.read(entry.rate)
            except ValueError as error:
                raise InputError(f"{entry.source} to {entry.destination}: {error}", entry.location) from error
        if not any(totals.values()):
            raise InputError("this matrix holds no traffic", Location(self._file))
        return tuple((*pair, rate) for pair, rate in totals.items() if rate)

    def _knows(self, cell: str) -> bool:
        return cell.lower() in self._names

    def _name(self, cell: str, row: SheetRow) -> str:
        if not cell:
            raise InputError("this row names no source; fill in every row, without merged cells", row.location)
        if not self._knows(cell):
            advice = suggestion(cell, self._names.values())
            raise InputError(f"{cell[:80]!r} is not an endpoint, nor a group with one; {advice}", row.location)
        return self._names.get(cell) or self._names[cell.lower()]

    def _is_remark(self, cell: str) -> bool:
        return bool(_NOT_TRAFFIC.fullmatch(cell)) and not self._knows(cell)

    def _has_remark_first(self, row: SheetRow) -> bool:
        return self._is_remark(next(filter(None, row.cells)))

    def _is_total(self, row: SheetRow) -> bool:
        label = next(filter(None, row.cells))
        return bool(_TOTAL.fullmatch(label)) and not self._knows(label)

    def _names_pair(self, row: SheetRow, columns: Sequence[int]) -> bool:
        """Whether a row seems to name a pair, even misplaced or mistyped. Such a row is refused and not skipped."""
        *ends, rate = map(row.at, columns)
        filled = rate and all(end and not self._is_remark(end) for end in ends)
        return sum(map(self._knows, row.cells)) >= (1 if filled else 2)

    def _is_caption(self, row: SheetRow) -> bool:
        """Whether a row is a footnote: one cell of words that does not begin with an endpoint's name."""
        first, *others = filter(None, row.cells)
        return not others and " " in first and not self._knows(re.split(r"[\s,;|]", first)[0])


def _list_columns(row: SheetRow) -> tuple[int, int, int] | None:
    """The columns of the source, the destination and the rate, if this row has their headings."""
    words = [set(_words(cell)) for cell in row.cells]
    sources = [column for column, each in enumerate(words) if each & _SOURCE and not each & _DESTINATION]
    destinations = [column for column, each in enumerate(words) if each & _DESTINATION and not each & _SOURCE]
    others = [column for column, each in enumerate(words) if each and column not in (*sources, *destinations)]
    rates = [column for column in others if words[column] & _RATE or unit_in([row.cells[column]])] or others
    if not (sources and destinations and rates):
        return None
    for what, columns in {"source": sources, "destination": destinations, "rate": rates}.items():
        if len(columns) > 1:
            both = " and ".join(repr(row.cells[column][:40]) for column in columns[:2])
            raise InputError(f"{both} could each be the {what}; keep one, or rename the other", row.location)
    return sources[0], destinations[0], rates[0]


def _unit(headings: SheetRow, column: int, titles: list[str]) -> str | None:
    """The unit of the rates. A title's unit is not used if the headings give their own, as `rate (TB/day)` does."""
    heading = headings.cells[column]
    has_own = re.search(r"[(\[]", heading) or any({"unit", "units"} & set(_words(cell)) for cell in headings.cells)
    return unit_in([heading] if has_own else [heading, *titles])


def _words(heading: str) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading[:80]).lower())


def _refuse_subtotals(entries: Sequence[_Entry]) -> None:
    """Refuse a total beside other rows for its pair.

    Adding it could double traffic, and skipping it could lose some.
    """
    rows = Counter((entry.source, entry.destination) for entry in entries)
    for entry in entries:
        if entry.is_total and rows[entry.source, entry.destination] > 1:
            raise InputError(
                f"this total for {entry.source} to {entry.destination} may repeat the pair's other rows; "
                "delete it, or give it another label if it is further traffic",
                entry.location,
            )


def _refuse_extra_cells(row: SheetRow, width: int) -> None:
    if extra := next(filter(None, row.cells[width:]), None):
        raise InputError(f"{extra[:80]!r} is under no heading; put a number that has a comma in quotes", row.location)
