"""Reading CSV files as spreadsheets save them, within size limits.

A rate's unit may be in a heading, and its decimal mark depends on the spreadsheet's locale.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import NamedTuple

from ..common.units import parse_speed
from ..model.errors import InputError, Location

DELIMITERS = ",;\t|"
ROWS_ABOVE_HEADINGS = 50
MAX_LINES = 250_000
MAX_COLUMNS = 2000
COMMENT = re.compile(r"#(?![0-9]|[A-Z/0]+[!?]|N/A|$)")  # not a row's number, a column headed #, or an error: #REF!
_AS_COMMAS = str.maketrans(dict.fromkeys(DELIMITERS, ","))

_NOTHING = ("", "-", "\N{EN DASH}", "\N{EM DASH}")
_UNIT = re.compile(
    r"(?<![a-z0-9])(?<![0-9] )[kmgtp]?(?:bps|b/s|bits?/s)(?![a-z])|(?<=[(\[])[kmgtp](?:b|bit)?(?=[)\]])", re.I
)
_CELL = re.compile(r"\+?([0-9.,][0-9.,'\N{RIGHT SINGLE QUOTATION MARK}\s]{0,30})(e[+-]?[0-9]{1,2})?\s*([a-z/]*)", re.I)
_GROUPING = re.compile(r"['\N{RIGHT SINGLE QUOTATION MARK}\s](?=[0-9]{3}(?![0-9]))")
_NUMBERS = {
    ".": re.compile(r"([0-9]*|[1-9][0-9]{0,2}(,[0-9]{3})+)(\.[0-9]+)?"),
    ",": re.compile(r"([0-9]*|[1-9][0-9]{0,2}(\.[0-9]{3})+)(,[0-9]+)?"),
}
"""The pattern of a number, for each decimal mark."""


class SheetRow(NamedTuple):
    location: Location
    cells: list[str]

    def at(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


def read_rows(text: str, delimiter: str, file: str) -> Iterator[SheetRow]:
    """Yield the rows that are not empty."""
    if max(map(text.count, "\r\n")) > MAX_LINES:
        raise InputError(f"this sheet has more than the limit of {MAX_LINES:,} lines", Location(file))
    lines, start = io.StringIO(text, newline=None).readlines(), 0
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if reader.line_num > start + 1:
                _require_closed_quotes(lines[start : reader.line_num], Location(file, start + 1))
            start = reader.line_num
            if len(cells) > MAX_COLUMNS:
                cause = f"this row has more than the limit of {MAX_COLUMNS:,} columns"
                raise InputError(cause, Location(file, reader.line_num))
            if "".join(cells).strip():
                yield SheetRow(Location(file, reader.line_num), [cell.strip() for cell in cells])
    except csv.Error as error:
        raise InputError(f"this is not valid CSV: {error}", Location(file, reader.line_num)) from error


def _require_closed_quotes(lines: list[str], location: Location) -> None:
    """Refuse an unclosed quote, which would swallow the rows below. Any delimiter counts, as ours may be wrong."""
    try:
        list(csv.reader((line.translate(_AS_COMMAS) for line in lines), skipinitialspace=True, strict=True))
    except csv.Error as error:
        raise InputError('a quote in this row is never closed; inside quotes, write one as ""', location) from error


def unit_in(texts: Iterable[str]) -> str | None:
    """The first unit that these headings name, as in `Rate (Gbps)`. A speed, as in `400 Gbps fabric`, is ignored."""
    return next((match[0] for text in texts if (match := _UNIT.search(text[:200]))), None)


class Rates:
    def __init__(self, cells: Iterable[str], unit: str | None, comma_separated: bool) -> None:
        """Work out the decimal mark from all the cells, because `1,200` alone can be read in two ways.

        If the cells do not decide it, a comma-separated file has decimal points.
        """
        self._unit = unit
        self._read: dict[str, int] = {}
        matches = filter(None, map(_CELL.fullmatch, cells))
        shown = {marks[0] for match in matches if len(marks := _marks(_digits(match[1]))) == 1}
        self._mark = shown.pop() if len(shown) == 1 else "." if comma_separated and not shown else None

    def read(self, cell: str) -> int:
        if cell not in self._read:
            self._read[cell] = 0 if cell in _NOTHING else self._parse(cell)
        return self._read[cell]

    def _parse(self, cell: str) -> int:
        match = _CELL.fullmatch(cell)
        digits = _digits(match[1]) if match else ""
        if not match or not (marks := _marks(digits)):
            raise ValueError(f"{cell[:80]!r} is not a rate; write a number and a unit, such as 400G or 3.2 Tbps")
        mark = self._mark if self._mark in marks else marks[0]
        if len(marks) > 1 and not digits.isdigit() and mark != self._mark:
            raise ValueError(f"{cell!r} could have a decimal mark or a thousands separator; write it without either")
        number = Decimal(digits.replace("," if mark == "." else ".", "").replace(",", ".") + (match[2] or ""))
        unit = match[3] or self._unit
        if number and not unit:
            raise ValueError(f"{cell!r} has no unit; write one in the cell, as 400G, or in a heading, as `Rate (Gbps)`")
        short = round(number, 15).normalize() if number < 10**12 else int(number)
        return parse_speed(f"{short:f} {unit}") if number else 0


def _digits(text: str) -> str:
    return _GROUPING.sub("", text.strip())


def _marks(digits: str) -> list[str]:
    """The decimal marks with which this text is a valid number."""
    return [mark for mark, pattern in _NUMBERS.items() if pattern.fullmatch(digits)]
