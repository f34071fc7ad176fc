"""500 real routers, run from start to verdict. The run must pass."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from fabriclab.model.recording import Snapshot
from fabriclab.reports.stored_run import read_recording

from .measuring import Row, timed

LAB = Path(__file__).parent / "labs/largest.yml"
FAILED_SESSION_ENDS = 2


def rows() -> Iterator[Row]:
    with TemporaryDirectory() as folder:
        seconds = timed("run", LAB, "--out", folder)
        last = read_recording(Path(folder)).scenarios[-1].steps[-1].snapshot
    yield Row(f"{len(last.nodes)} routers: a passing run, one failure", seconds, "s", "", target=None)
    yield Row("the same, neighbours lost unasked", drops(last) - FAILED_SESSION_ENDS, "", "limit", 0)


def drops(snapshot: Snapshot) -> int:
    """FRR's counters, which run from the start of the lab."""
    routers = (node.router for node in snapshot.nodes.values() if node.router)
    return sum(neighbor.drops for router in routers if router.bgp for neighbor in router.bgp.neighbors)
