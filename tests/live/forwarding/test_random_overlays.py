"""The model of overlays against real packets. `tests/soak` tries many more fabrics, and those that FRR runs."""

from collections import Counter

from tests.live.forwarding.overlay_labs import FEATURES, built_fabrics
from tests.machine import require_kernel


def agreed(results):
    """How many pairs had each result, after checking that the packets confirm all of them."""
    counts = Counter()
    for result in results:
        assert not result["differences"], result
        counts.update(result["counts"])
    return counts


def test_packets_go_where_the_model_says(tmp_path, monkeypatch):
    require_kernel(*FEATURES)
    counts = agreed(built_fabrics([101, 111], tmp_path, monkeypatch))
    assert min(counts["delivered"], counts["lost"]) > 50
    assert not counts["unknown"]
