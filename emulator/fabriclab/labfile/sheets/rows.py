"""A sheet's text as rows of cells, within limits."""

import csv
import io
import re
from collections.abc import Iterator
from typing import NamedTuple

from ...model.errors import InputError, Location

DELIMITERS = ",;\t|"
ROWS_ABOVE_HEADINGS = 50
MAX_LINES = 250_000
MAX_COLUMNS = 2000
COMMENT = re.compile(r"#(?![0-9]|[A-Z/0]+[!?]|N/A|$)")  # not a row's number, a column headed #, or an error: #REF!
_AS_COMMAS = str.maketrans(dict.fromkeys(DELIMITERS, ","))


class Row(NamedTuple):
    location: Location
    cells: list[str]

    def at(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


def read_rows(text: str, delimiter: str, file: str) -> Iterator[Row]:
    """Those that are not empty."""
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
                yield Row(Location(file, reader.line_num), [cell.strip() for cell in cells])
    except csv.Error as error:
        raise InputError(f"this is not valid CSV: {error}", Location(file, reader.line_num)) from error


def _require_closed_quotes(lines: list[str], location: Location) -> None:
    """An open one would swallow the rows below. The delimiter may yet be a wrong guess, so any will do."""
    try:
        list(csv.reader((line.translate(_AS_COMMAS) for line in lines), skipinitialspace=True, strict=True))
    except csv.Error as error:
        raise InputError('a quote in this row is never closed; inside quotes, write one as ""', location) from error
