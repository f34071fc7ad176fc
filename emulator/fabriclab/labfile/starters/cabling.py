"""A cabling sheet, as a spreadsheet saves it."""

import csv
import io
from collections.abc import Callable
from dataclasses import dataclass

from ...model.errors import InputError, Location
from ...model.fabric import Port
from ...model.topology import NodeFile
from ..matrix_rates import Rates
from .columns import Columns, find_columns

_DELIMITERS = ",;\t|"
_ROWS_ABOVE_HEADINGS = 50
_EMPTY = ("", "-", "n/a")

Row = tuple[Location, list[str]]


@dataclass(frozen=True)
class Cable:
    ends: tuple[Port, ...]
    speed: int | None
    location: Location


def read_cables(file: NodeFile, is_router: Callable[[str], bool], notes: list[str]) -> list[Cable]:
    if b"\0" in file.content:
        raise InputError("this is not CSV text; save the sheet as 'CSV UTF-8'", Location(file.source))
    # Names are ASCII and are checked, so a remark in another encoding does no harm.
    columns, rows, delimiter = _table(file.content.decode("utf-8-sig", errors="replace"), file.source, is_router)
    rates = Rates({_at(cells, columns.speed) for _, cells in rows}, columns.speed_unit, delimiter == ",")
    cables = []
    for location, cells in rows:
        filled = [cell for cell in cells if cell]
        if not filled or filled[0].startswith("#") or find_columns(cells) == columns:
            continue
        ends = _ends(cells, columns)
        if all(end.node and end.interface for end in ends):
            cables.append(Cable(ends, _speed(_at(cells, columns.speed), rates, location), location))
        elif Port("", "") in ends or not any(end.interface or is_router(end.node) for end in ends):
            notes.append(f"{location}: this row does not name two ends, so it was left out: {', '.join(filled)}")
        else:
            lacking = "port" if all(end.node for end in ends) else "device"
            raise InputError(f"this cable lacks a {lacking}; fill in every row, without merged cells", location)
    if not cables:
        raise InputError("this sheet lists no cables", Location(file.source))
    return cables


def _table(text: str, file: str, is_router: Callable[[str], bool]) -> tuple[Columns, list[Row], str]:
    """The delimiter is the one under which some row makes sense, and what is above that row is a title."""
    for delimiter in _DELIMITERS:
        rows = _rows(text, delimiter, file)
        for index, (_, cells) in enumerate(rows[:_ROWS_ABOVE_HEADINGS]):
            if columns := find_columns(cells):
                return columns, rows[index + 1 :], delimiter
    for delimiter in _DELIMITERS:
        rows = _rows(text, delimiter, file)
        first = next((cells for _, cells in rows if any(cells)), [])
        if len(first) == 4 and is_router(first[0]) and is_router(first[2]):
            return Columns((0, 2), (1, 3)), rows, delimiter
    raise InputError(
        "no row has headings for both ends of a cable; add one such as `device_a,port_a,device_b,port_b,speed`",
        Location(file, 1),
    )


def _rows(text: str, delimiter: str, file: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        return [(Location(file, reader.line_num), [_cell(cell) for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"this is not valid CSV: {error}", Location(file, reader.line_num)) from error


def _cell(text: str) -> str:
    text = text.strip()
    return "" if text.lower() in _EMPTY else text


def _at(cells: list[str], index: int | None) -> str:
    return cells[index] if index is not None and index < len(cells) else ""


def _ends(cells: list[str], columns: Columns) -> tuple[Port, ...]:
    if columns.ports:
        pairs = zip(columns.devices, columns.ports, strict=True)
        return tuple(Port(_at(cells, device), _at(cells, port)) for device, port in pairs)
    parts = (_at(cells, index).partition(":") for index in columns.devices)
    return tuple(Port(device.strip(), port.strip()) for device, _, port in parts)


def _speed(text: str, rates: Rates, location: Location) -> int | None:
    try:
        return rates.read(text) or None
    except ValueError as error:
        raise InputError(str(error), location) from error
