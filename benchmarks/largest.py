"""500 real routers, and a design of 100,000 GPUs in part, from start to verdict. Each run must pass."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from fabriclab.model.bgp import BgpNeighbor
from fabriclab.model.recording import Snapshot
from fabriclab.store.folder import read_recording

from .measuring import Row, timed

LAB = Path(__file__).parent / "labs/largest.yml"
FAILED_SESSION_ENDS = 2


def rows() -> Iterator[Row]:
    with TemporaryDirectory() as folder:
        seconds = timed("run", LAB, "--out", folder)
        recording = read_recording(Path(folder))
    first, last = recording.baseline.snapshot, recording.scenarios[-1].steps[-1].snapshot
    # At the start, two ends that connect at once can also drop a session, on any machine.
    expired = sum("hold timer" in each.last_reset.lower() for each in neighbors(first))
    dropped = sum(each.drops for each in neighbors(last)) - sum(each.drops for each in neighbors(first))
    yield Row(f"{len(last.nodes)} routers: a passing run, one failure", seconds, "s", "", target=None)
    yield Row("the same, neighbours lost to starvation", expired + dropped - FAILED_SESSION_ENDS, "", "limit", 0)


def prometheus_rows() -> Iterator[Row]:
    yield Row("fabriclab run prometheus", timed("run", "prometheus"), "s", "limit", 600, 1)


def neighbors(snapshot: Snapshot) -> list[BgpNeighbor]:
    routers = (node.router for node in snapshot.nodes.values() if node.router)
    return [neighbor for router in routers if router.bgp for neighbor in router.bgp.neighbors]
