"""Every pair of failures of generated fabrics, searched for cycles of buffers. `stripes` and `bag` are slow."""

import pytest

from tests.live.cli import checks_of, findings_of
from tests.soak.test_bundled_labs import outcome

THREE_TIERS = "fabric={kind: fat-tree, ip: ipv4}", "expect=[]", "scenarios={}"


@pytest.mark.parametrize(
    ("lab", "overrides", "pairs"),
    [
        pytest.param("leaf-spine", ["lossless={}"], 0, id="leaf-spine"),
        pytest.param("stripes", [], 0, id="stripes"),
        # Any of the four rack links of one pod, with any of the other's.
        pytest.param("leaf-spine", [*THREE_TIERS, "lossless={}"], 16, id="three-tiers"),
        pytest.param("leaf-spine", [*THREE_TIERS, "lossless={detour: {}}"], 0, id="three-tiers-with-a-class"),
        pytest.param("bag", [], 0, id="bag"),
    ],
)
def test_the_pairs_of_failures_that_can_deadlock(lab, overrides, pairs):
    settings = (word for each in (*overrides, "probes.flows=0") for word in ("--set", each))
    _, result = outcome("sweep", lab, "--depth", "2", *settings)
    failures = result["scenarios"]
    failed = [each for each in failures if checks_of(each)["lossless"]["status"] in ("failed", "error")]
    assert (result["sweep"]["not_run"], len(failed)) == (0, pairs), [each["name"] for each in failed]
    assert all("pfc-deadlock" in [finding["code"] for finding in findings_of(each)] for each in failed)
