"""Reading the sheets of an .xlsx workbook as rows of text, within size limits."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

from ..model.errors import InputError, Location
from ..model.topology import NodeFile
from .sheets import MAX_LINES, SheetRow

MAX_UNPACKED_BYTES = 64 * 2**20
MAX_CELLS = 2_000_000

_DATE, _ERROR, _NO_VALUE = "(a date)", "(an error)", "(a formula)"
UNREADABLE = {
    _DATE: "the spreadsheet has turned a cell of this row into a date; format it as text, and type it again",
    _ERROR: "a formula in this row gives an error",
    _NO_VALUE: "a formula in this row has no stored value; open the workbook in a spreadsheet, and save it",
}
"""What stands in a row for a cell that has no text, and why it has none."""


class Sheet(NamedTuple):
    location: Location
    """Such as `links.xlsx[Spines]`."""
    rows: list[SheetRow]
    is_hidden: bool


def read_workbook(file: NodeFile) -> list[Sheet]:
    try:
        with zipfile.ZipFile(io.BytesIO(file.content)) as archive:
            # zipfile unpacks no more of a member than the size that it declares.
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                cause = f"this workbook unpacks to more than the limit of {MAX_UNPACKED_BYTES // 2**20} MiB"
                raise InputError(cause, Location(file.source))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions that openpyxl could not write back
            return list(_sheets(file))
    except InputError:
        raise
    except Exception as error:  # openpyxl has no error of its own for a damaged file
        cause = "this is not an .xlsx workbook, or it is damaged; save it again as .xlsx or as CSV"
        raise InputError(cause, Location(file.source)) from error


def _sheets(file: NodeFile) -> Iterator[Sheet]:
    from openpyxl import load_workbook

    def opened(data_only: bool) -> Any:
        return closing(load_workbook(io.BytesIO(file.content), read_only=True, data_only=data_only, keep_links=False))

    count = 0
    # openpyxl gives either a cell's formula or its value.
    with opened(True) as values, opened(False) as formulas:
        for sheet, twin in zip(values.worksheets, formulas.worksheets, strict=True):
            name, rows = f"{file.source}[{sheet.title}]", []
            # Some programs store a wrong size, which would cut rows off.
            sheet.reset_dimensions()
            twin.reset_dimensions()
            for number, (cells, written) in enumerate(zip(sheet.rows, twin.rows, strict=True), 1):
                count += len(cells) or 1
                texts = [_text(cell, formula.data_type == "f") for cell, formula in zip(cells, written, strict=True)]
                while texts and not texts[-1]:
                    texts.pop()
                if count > MAX_CELLS or (texts and number > MAX_LINES):
                    cause = f"this workbook is past the limit of {MAX_CELLS:,} cells, or {MAX_LINES:,} rows in a sheet"
                    raise InputError(cause, Location(name, number))
                rows += [SheetRow(Location(name, number), texts)] if texts else []
            yield Sheet(Location(name), rows, sheet.sheet_state != "visible")


def _text(cell: Any, is_formula: bool) -> str:
    if cell.value is None:
        return _NO_VALUE if is_formula and cell.data_type == "n" else ""
    if cell.data_type in ("d", "e"):
        return _DATE if cell.data_type == "d" else _ERROR
    return str(cell.value).removesuffix(".0") if cell.data_type == "n" else str(cell.value).strip()
