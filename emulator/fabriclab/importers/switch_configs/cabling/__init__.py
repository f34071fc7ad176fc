"""Reading a file that lists cables. Its content shows the format."""

import re
from collections.abc import Callable
from pathlib import PurePath

from ....inputs.folders import text_of
from ....model.errors import InputError, Location
from ....model.topology import NodeFile
from .cable import Cable
from .graphs import dot_cables, json_cables
from .sheets import csv_cables, workbook_cables

__all__ = ["Cable", "read_cables"]

_ZIP, _COMPOUND_FILE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_GRAPH = re.compile(rb"(?im)^(?:\xef\xbb\xbf)?[ \t]*+(?:strict\s++)?(?:di)?graph\b[^{,;]{0,200}\{")
_JSON = re.compile(rb"(?:\xef\xbb\xbf)?\s*+\{")


def read_cables(file: NodeFile, is_router: Callable[[str], bool], notes: list[str]) -> list[Cable]:
    """`notes` gets a line for each part of the file that is left out."""
    suffix = PurePath(file.source).suffix.lower()
    if file.content.startswith(_COMPOUND_FILE):
        cause = "this workbook is in the old .xls format, or has a password; save it as .xlsx without one"
        raise InputError(cause, Location(file.source))
    if file.content.startswith(_ZIP):
        cables = workbook_cables(file, is_router, notes)
    elif suffix == ".json" or _JSON.match(file.content):
        cables = json_cables(text_of(file), file.source, is_router)
    elif suffix in (".dot", ".gv") or _GRAPH.search(file.content):
        cables = dot_cables(text_of(file), file.source, is_router)
    else:
        cables = csv_cables(file, is_router, notes)
    if not cables:
        raise InputError("this file lists no cables", Location(file.source))
    return cables
