"""500 real routers from start to verdict, and what more cores do for a run. Each run must pass."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from fabriclab.model.bgp import BgpNeighbor
from fabriclab.model.recording import Snapshot
from fabriclab.store.folder import read_recording

from .measuring import Row, typical
from .serial import spent

LAB = Path(__file__).parent / "labs/largest.yml"
FAILED_SESSION_ENDS = 2


def rows() -> Iterator[Row]:
    with TemporaryDirectory() as folder:
        run = spent("run", LAB, "--out", folder)
        recording = read_recording(Path(folder))
    first, last = recording.baseline.snapshot, recording.scenarios[-1].steps[-1].snapshot
    # At the start, two ends that connect at once can also drop a session, on any machine.
    expired = sum("hold timer" in each.last_reset.lower() for each in neighbors(first))
    dropped = sum(each.drops for each in neighbors(last)) - sum(each.drops for each in neighbors(first))
    yield Row(f"{len(last.nodes)} routers: a passing run, one failure", run.seconds, "s", "", target=None)
    yield Row("the same, neighbours lost to starvation", expired + dropped - FAILED_SESSION_ENDS, "", "limit", 0)
    yield Row("the same, our processor time on one core only", run.serial_s, "s", "all of it", run.machine_s, 0.1)
    yield Row("the same, as predicted for 64 cores", run.predicted_s(64), "s", "measured", run.seconds, None)


def core_rows() -> Iterator[Row]:
    """With a quarter of the pods, since 500 routers starve on one core."""
    one, two = (typical(partial(spent, cores=cores), "run", LAB, "--set", "fabric.pods=4")[0] for cores in (1, 2))
    yield Row("140 routers on two cores", two, "s", "one core", one, None)


def neighbors(snapshot: Snapshot) -> list[BgpNeighbor]:
    routers = (node.router for node in snapshot.nodes.values() if node.router)
    return [neighbor for router in routers if router.bgp for neighbor in router.bgp.neighbors]
