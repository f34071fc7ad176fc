import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fabriclab.analysis.load import optimum as program
from fabriclab.model.fabric import Port
from fabriclab.model.load import Demand
from tests.bgp_builders import G, M
from tests.builders import port
from tests.load_builders import FAR, diamond, fabric, load_of, one_way

CROSSED = (800, 100), (100, 800)
"""Each leaf has 900G of links, and only 200G can pass."""


def explained(net):
    return {each.code: each.cause for each in load_of(net).shortfalls}


def test_the_optimum_is_that_of_the_surviving_links():
    assert load_of(diamond(*CROSSED)).optimum == pytest.approx(200 * G)
    baseline = diamond((400, 400, 200))
    assert load_of(baseline.copy().cut("spine1:leaf2").converge(), baseline).optimum == pytest.approx(600 * G)


@pytest.mark.parametrize(("detours", "optimum"), [((), 200), ((("leaf1", "leaf2", "leaf3", "spine1", "spine2"),), 600)])
def test_the_optimum_takes_a_valley_only_where_policy_allows_one(detours, optimum):
    links = {"leaf1 spine1": 800, "leaf1 spine2": 100, "leaf2 spine1": 100, "leaf2 spine2": 800}
    net = fabric(links | {"leaf3 spine1": 400, "leaf3 spine2": 400}, detours=detours)
    assert load_of(net).optimum == pytest.approx(optimum * G)


@pytest.mark.parametrize("drained", [{"drained_nodes": ("spine1",)}, {"drained_ports": (port("spine1:leaf2"),)}])
def test_what_is_drained_is_not_missed(drained):
    net = diamond().route("leaf1", FAR, "spine2")
    assert load_of(net).of_optimum == pytest.approx(0.5)
    assert load_of(net.condition(**drained)).of_optimum == pytest.approx(1)


def test_a_path_that_policy_forbids_gives_no_optimum():
    load = load_of(fabric({"leaf1 spine1": 400, "leaf3 spine1": 100, "leaf3 spine2": 400, "leaf2 spine2": 400}))
    assert (load.throughput, load.optimum) == (100 * G, None)
    assert "policy does not allow" in load.no_optimum


def test_past_the_limit_the_optimum_is_skipped_and_says_so(monkeypatch):
    monkeypatch.setattr(program, "MAX_VARIABLES", 3)
    assert load_of(diamond(*CROSSED)).no_optimum == "the linear program would have more than 3 variables"
    assert load_of(diamond()).of_optimum == 1, "evenly filled uplinks need no program"


def test_a_symmetric_fabric_folds_to_a_few_variables(monkeypatch):
    net = diamond((800, 100) * 16, (100, 800) * 16)
    monkeypatch.setattr(program, "MAX_UNLIKE_VARIABLES", 5)
    assert load_of(net).optimum == pytest.approx(3200 * G)
    monkeypatch.setattr(program, "MAX_UNLIKE_VARIABLES", 4)
    assert "more than 4 unlike variables" in load_of(net).no_optimum


@settings(max_examples=30)
@given(st.dictionaries(st.tuples(st.integers(1, 4), st.integers(1, 4)), st.sampled_from([100, 800]), max_size=5))
def test_folding_never_changes_the_optimum(odd_speeds):
    links = {f"leaf{a} spine{b}": odd_speeds.get((a, b), 400) for a in range(1, 5) for b in range(1, 5)}
    net = fabric(links, Demand("job", "all-reduce", rate=100 * G), one_way(100, "leaf3", "leaf1"))
    folded = load_of(net).optimum
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(program, "colours", lambda matrix, *_: map(np.arange, matrix.shape))
        assert load_of(net).optimum == pytest.approx(folded)


def test_scipy_is_imported_only_to_solve():
    code = "import sys, fabriclab.checks.judge, fabriclab.labfile.load; sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_good_weights_need_no_explanation():
    assert explained(diamond((800, 400)).learn("leaf1", FAR, {"spine1": 8 * M, "spine2": 4 * M}, (66, 33))) == {}


def test_equal_weights_over_unequal_paths():
    assert explained(diamond((800, 800), (800, 200))) == {
        "equal-weights": "leaf1 splits 10.1.2.0/24 50%:50% over spine1 (spine1), spine2 (spine2): "
        "equal weights, over paths that can carry 800G:200G"
    }


@pytest.mark.parametrize(("second", "weights"), [(8, (50, 50)), (4, (66, 33))])
def test_a_bandwidth_that_ignores_a_thin_link(second, weights):
    net = diamond((100, 800), (800, second * 100)).learn("leaf1", FAR, {"spine1": 8 * M, "spine2": second * M}, weights)
    ((code, cause),) = explained(net).items()
    assert code == "thin-link"
    assert "ignores the thin link leaf1:spine1 > spine1:leaf1 (100G)" in cause


def test_weights_rounded_too_coarsely():
    net = diamond((3200, 10)).learn("leaf1", FAR, {"spine1": 320 * M, "spine2": M}, (99, 1))
    ((code, cause),) = explained(net).items()
    assert code == "coarse-weights"
    assert "99%:1%" in cause
    assert "ask for 99.7%:0.312%" in cause


def test_a_more_specific_route_funnels_traffic_onto_one_plane():
    net = diamond().route("leaf1", "10.1.0.0/16", "spine1", "spine2").route("leaf1", FAR, "spine1")
    assert explained(net) == {
        "funnelled": "leaf1 hears the more specific 10.1.2.0/24 only from spine1, "
        "so spine2, which offers 10.1.0.0/16, gets none"
    }


def test_a_path_that_routing_leaves_idle():
    assert explained(diamond().route("leaf1", FAR, "spine1")) == {
        "idle-path": "leaf1 sends nothing for leaf2 to spine2, although policy allows a path that way"
    }


def test_a_parallel_link_that_routing_leaves_idle():
    net = fabric({"leaf1:a spine1:a": 400, "leaf1:b spine1:b": 400, "leaf2 spine1": 800}).route("leaf1", FAR, "a")
    assert explained(net) == {"idle-path": f"{Port('leaf1', 'b')} carries nothing, although a link beside it does"}


def test_weights_that_are_right_for_each_route_alone():
    links = {"leaf1 spine1": 400, "leaf1 spine2": 400, "leaf2 spine1": 400, "leaf2 spine2": 400, "leaf3 spine1": 400}
    net = fabric(links, one_way(), one_way(400, "leaf3"))
    assert load_of(net).of_optimum == pytest.approx(2 / 3)
    assert list(explained(net)) == ["shared-link"]
