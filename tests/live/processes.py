"""Watching the processes that a test started."""

import time
from contextlib import suppress
from pathlib import Path


def _listings(process):
    try:
        return list(Path(f"/proc/{process}/task").glob("*/children"))
    except (FileNotFoundError, ProcessLookupError):  # It has just ended.
        return []


def descendants(process):
    found = [process]
    for parent in found:
        for listing in _listings(parent):
            with suppress(OSError):
                found += map(int, listing.read_text().split())
    return found[1:]


def has_ended(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except OSError:
        return True


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
