"""Cabling as a sheet, in CSV or in a workbook. The headings say which column holds what."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from ....inputs.sheets import COMMENT, DELIMITERS, ROWS_ABOVE_HEADINGS, Rates, SheetRow, read_rows
from ....inputs.workbooks import UNREADABLE, read_workbook
from ....model.errors import InputError, Location
from ....model.fabric import Port
from ....model.topology import NodeFile
from .cable import Cable

_NEAR = {"a", "1", "src", "source", "from", "local", "left", "start", "near"}
_FAR = {"b", "z", "2", "dst", "dest", "destination", "target", "to", "remote", "peer", "neighbor", "neighbour"}
_FAR |= {"right", "end", "far"}
_DEVICE = {"node", "device", "host", "hostname", "switch", "router", "system", "endpoint"}
_PORT = {"port", "interface", "intf", "iface", "if", "int", "ifname"}
_FILLER = {"name", "side"}
_SPEED = {"speed", "bandwidth", "rate"}
_UNITS = {"g": "G", "gb": "G", "gbps": "G", "gbit": "G", "m": "M", "mb": "M", "mbps": "M", "mbit": "M"}

_EMPTY = ("-", "n/a")
_NO_HEADINGS = "no row has headings for both ends of a cable; add one such as `device_a,port_a,device_b,port_b,speed`"


@dataclass(frozen=True)
class Columns:
    devices: tuple[int, ...]
    ports: tuple[int, ...]
    """Empty if each device's cell has the form DEVICE:PORT."""
    speed: int | None = None
    speed_unit: str = ""
    """The unit that the heading gives, for speeds that are bare numbers."""


def find_columns(headings: Sequence[str]) -> Columns | None:
    """Read a row as headings. Return None unless it names both ends of a cable."""
    words = [_words(heading) for heading in headings]
    about_ends = [
        index for index, cell in enumerate(words) if cell and {*cell} <= _NEAR | _FAR | _DEVICE | _PORT | _FILLER
    ]
    about_ends.sort(key=lambda index: _is_far(words[index]))
    ports = tuple(index for index in about_ends if _PORT.intersection(words[index]))
    devices = tuple(index for index in about_ends if index not in ports and not {*words[index]} <= _FILLER)
    if len(devices) != 2 or len(ports) not in (0, 2):
        return None
    speed = next((index for index, cell in enumerate(words) if _SPEED.intersection(cell)), None)
    unit = "" if speed is None else next((_UNITS[word] for word in words[speed] if word in _UNITS), "")
    return Columns(devices, ports, speed, unit)


def _words(heading: str) -> list[str]:
    """`Source Port`, `source_port` and `SourcePort` are the same words."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=\b[A-Z])(?=[A-Z][a-z])", " ", heading[:80])
    return re.findall(r"[a-z]+|[0-9]+", spaced.lower().replace("band width", "bandwidth"))


def _is_far(words: list[str]) -> bool:
    return not _NEAR.intersection(words) and bool(_FAR.intersection(words))


def csv_cables(file: NodeFile, is_router: Callable[[str], bool], notes: list[str]) -> list[Cable]:
    if b"\0" in file.content:
        raise InputError("this is not CSV text; save the sheet as 'CSV UTF-8'", Location(file.source))
    # Names are ASCII and are checked, so a remark in another encoding does no harm.
    columns, rows, delimiter = _table(file.content.decode("utf-8-sig", errors="replace"), file.source, is_router)
    rates = Rates({row.at(columns.speed) for row in rows}, columns.speed_unit, delimiter == ",")
    return _cables(columns, rows, rates, is_router, notes)


def workbook_cables(file: NodeFile, is_router: Callable[[str], bool], notes: list[str]) -> list[Cable]:
    """The cables of every visible sheet that has headings for them."""
    cables, has_table = [], False
    for sheet in read_workbook(file):
        rows = list(_tidied(sheet.rows))
        table = _below_headings(iter(rows)) or _without_headings(iter(rows), is_router)
        if table and not sheet.is_hidden:
            has_table, (columns, rows) = True, table
            for row in rows:
                for cell in map(row.at, (*columns.devices, *columns.ports, columns.speed)):
                    if cell in UNREADABLE:
                        raise InputError(UNREADABLE[cell], row.location)
            rates = Rates({row.at(columns.speed) for row in rows}, columns.speed_unit, comma_separated=True)
            cables += _cables(columns, rows, rates, is_router, notes)
        elif table:
            notes.append(f"{sheet.location}: this sheet is hidden, so it was left out")
        elif any(is_router(cell.partition(":")[0]) for row in rows for cell in row.cells):
            notes.append(f"{sheet.location}: this sheet has no headings for both ends of a cable, so it was left out")
    if not has_table:
        raise InputError(f"in the visible sheets, {_NO_HEADINGS}", Location(file.source))
    return cables


def _cables(
    columns: Columns, rows: list[SheetRow], rates: Rates, is_router: Callable[[str], bool], notes: list[str]
) -> list[Cable]:
    cables = []
    for row in rows:
        location, cells = row
        filled = [cell for cell in cells if cell]
        if not filled or COMMENT.match(filled[0]) or find_columns(cells) == columns:
            continue
        ends = _ends(row, columns)
        if all(end.node and end.interface for end in ends):
            cables.append(Cable(ends, _speed(row.at(columns.speed), rates, location), location))
        elif Port("", "") in ends or not any(end.interface or is_router(end.node) for end in ends):
            notes.append(f"{location}: this row does not name two ends, so it was left out: {', '.join(filled)}")
        else:
            lacking = "port" if all(end.node for end in ends) else "device"
            raise InputError(f"this cable lacks a {lacking}; fill in every row, without merged cells", location)
    return cables


def _table(text: str, file: str, is_router: Callable[[str], bool]) -> tuple[Columns, list[SheetRow], str]:
    """Find the columns, the rows and the delimiter. Rows above the headings are taken for a title."""
    for delimiter in DELIMITERS:
        if table := _below_headings(_tidied(read_rows(text, delimiter, file))):
            return *table, delimiter
    for delimiter in DELIMITERS:
        if table := _without_headings(_tidied(read_rows(text, delimiter, file)), is_router):
            return *table, delimiter
    raise InputError(_NO_HEADINGS, Location(file, 1))


def _below_headings(rows: Iterator[SheetRow]) -> tuple[Columns, list[SheetRow]] | None:
    for row in islice(rows, ROWS_ABOVE_HEADINGS):
        if columns := find_columns(row.cells):
            return columns, list(rows)
    return None


def _without_headings(
    rows: Iterator[SheetRow], is_router: Callable[[str], bool]
) -> tuple[Columns, list[SheetRow]] | None:
    first = next(rows, None)
    if first and len(first.cells) == 4 and is_router(first.at(0)) and is_router(first.at(2)):
        return Columns((0, 2), (1, 3)), [first, *rows]
    return None


def _tidied(rows: Iterable[SheetRow]) -> Iterator[SheetRow]:
    for location, cells in rows:
        yield SheetRow(location, ["" if cell.lower() in _EMPTY else cell for cell in cells])


def _ends(row: SheetRow, columns: Columns) -> tuple[Port, ...]:
    if columns.ports:
        pairs = zip(columns.devices, columns.ports, strict=True)
        return tuple(Port(row.at(device), row.at(port)) for device, port in pairs)
    parts = (row.at(index).partition(":") for index in columns.devices)
    return tuple(Port(device.strip(), port.strip()) for device, _, port in parts)


def _speed(text: str, rates: Rates, location: Location) -> int | None:
    try:
        return rates.read(text) or None
    except ValueError as error:
        raise InputError(str(error), location) from error
