"""The model of overlays against a naive walk and against real packets, on many random fabrics."""

import pytest

from tests.analysis.forwarding.test_against_naive_walk import check_fabric, check_timeline
from tests.live.forwarding.overlay_labs import FEATURES, built_fabrics, changing_fabric
from tests.live.forwarding.test_random_overlays import agreed
from tests.machine import require_kernel


@pytest.mark.parametrize("seed", range(300))
def test_against_a_naive_walk(seed):
    assert check_fabric(seed).total()
    check_timeline(seed)


@pytest.mark.parametrize("first", range(100, 160, 20))
def test_fabrics_built_by_hand(first, tmp_path, monkeypatch):
    require_kernel(*FEATURES)
    counts = agreed(built_fabrics(range(first, first + 20), tmp_path, monkeypatch))
    assert counts["unknown"] < counts.total() / 10


@pytest.mark.parametrize("seed", [12, 124])
def test_fabrics_that_frr_runs(seed, frr, tmp_path, monkeypatch):
    require_kernel(*FEATURES)
    counts = agreed(changing_fabric(seed, frr, 4, tmp_path, monkeypatch))
    assert counts["delivered"] > counts.total() / 4
