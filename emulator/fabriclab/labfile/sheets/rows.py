"""A sheet's text as rows of cells, within limits."""

import csv
import io
from collections.abc import Iterator
from typing import NamedTuple

from ...model.errors import InputError, Location

DELIMITERS = ",;\t|"
ROWS_ABOVE_HEADINGS = 50
MAX_LINES = 250_000
MAX_COLUMNS = 2000


class Row(NamedTuple):
    location: Location
    cells: list[str]

    def at(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


def read_rows(text: str, delimiter: str, file: str) -> Iterator[Row]:
    """Those that are not empty."""
    if max(map(text.count, "\r\n")) > MAX_LINES:
        raise InputError(f"this sheet has more than the limit of {MAX_LINES:,} lines", Location(file))
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if len(cells) > MAX_COLUMNS:
                cause = f"this row has more than the limit of {MAX_COLUMNS:,} columns"
                raise InputError(cause, Location(file, reader.line_num))
            if "".join(cells).strip():
                yield Row(Location(file, reader.line_num), [cell.strip() for cell in cells])
    except csv.Error as error:
        raise InputError(f"this is not valid CSV: {error}", Location(file, reader.line_num)) from error
