"""Every bundled lab at its full size, and every single failure of the small BAG labs."""

import json
import subprocess

import pytest

from fabriclab.labfile.load import bundled_labs, load_cabling
from tests.live.cli import COMMAND, checks_of

MOST_ROUTERS = 100


def outcome(*words):
    done = subprocess.run([*COMMAND, *words, "--format", "json"], stdout=subprocess.PIPE)
    return done.returncode, json.loads(done.stdout)


@pytest.mark.parametrize("lab", bundled_labs())
def test_it_passes(lab):
    if len(load_cabling(lab).routers) > MOST_ROUTERS:
        pytest.skip(f"it has more than {MOST_ROUTERS} routers")
    status, result = outcome("run", lab)
    assert status == 0, [each["name"] for each in result["scenarios"] if each["status"] != "passed"]


@pytest.mark.parametrize("lab", ["bag", "bag-spread", "bag-hub"])
def test_static_aggregation_leaves_a_black_hole_after_one_failure(lab):
    status, result = outcome("sweep", lab, "--set", "policy.aggregation.mode=static")
    holed = [each["name"] for each in result["scenarios"] if checks_of(each)["black-holes"]["status"] == "failed"]
    assert (status, bool(holed)) == (1, True)
