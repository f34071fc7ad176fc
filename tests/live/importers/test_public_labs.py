"""Other people's published labs do here what they were observed to do, or are refused for the true reason."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from fabriclab.backends.base import BackendOptions
from fabriclab.checks.judge import judge
from fabriclab.harness.client import SupervisorClient
from fabriclab.labfile.load import load_lab
from fabriclab.model.errors import InputError
from tests.live.cases import failures_of
from tests.machine import require


@pytest.mark.parametrize(
    "name",
    [
        "ciscoittech-ebgp",
        "hfd-ibr",
        "martimy-fdc",
        "oshothebig-ipclos",
        pytest.param("thangphan-apricot", marks=pytest.mark.soak),
        "thangphan-broken-filter",
    ],
)
def test_neighbors_and_pings_are_as_observed(shared, name):
    require(shutil.which("ping"), "ping")
    folder = shared / "public-labs" / name
    observed = json.loads((folder / "observed.json").read_text())
    (topology,) = folder.rglob("*.clab.y*ml")
    with SupervisorClient.start(load_lab(str(topology)), BackendOptions()) as lab, ThreadPoolExecutor(4) as pool:
        recording = lab.recording()
        pings = list(pool.map(lambda ping: ping | {"answers": answers(lab, ping)}, observed["pings"]))
    routers = [node.router for node in recording.baseline.snapshot.nodes.values() if node.router]
    neighbors = [neighbor for router in routers if router.bgp for neighbor in router.bgp.neighbors]
    established = sum(neighbor.established for neighbor in neighbors)
    assert recording.baseline.unsettled == ()
    assert {"neighbors": len(neighbors), "established": established, "pings": pings} == observed
    (baseline,) = judge(recording).scenarios[0].steps
    if pings:
        lost = any(check.name == "black-holes" and check.status == "failed" for check in baseline.checks)
        assert lost == (not all(ping["answers"] for ping in pings)), failures_of(baseline)


def answers(lab, ping):
    result = lab.run(ping["from"], ["ping", "-c", "1", "-W", "3", ping["to"]])
    assert result.returncode < 2 or "unreachable" in result.stderr, result.stderr
    return result.returncode == 0


@pytest.mark.parametrize(
    ("file", "reason"),
    [("clos3.yml", "inside its image"), ("clos5.yml", "inside its image"), ("clos3.clab.gotmpl", "Go template")],
)
def test_a_lab_that_cannot_run_is_refused(shared, file, reason):
    with pytest.raises(InputError, match=reason):
        load_lab(str(shared / "public-labs" / "sflow-clos" / file))
