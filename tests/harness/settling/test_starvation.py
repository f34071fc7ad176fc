from types import SimpleNamespace

import pytest

from fabriclab.analysis.convergence import measure
from fabriclab.harness.settling.deadline import Starvation
from fabriclab.model.kernel import MAIN_TABLE, HopGroup
from fabriclab.model.recording import RouteEvent, Snapshot, Transition


def account(root, daemon, pid, waited_s):
    for path, text in {f"run/frr/{daemon}.pid": f"{pid}\n", f"proc/{pid}/schedstat": f"7 {waited_s * 10**9} 3"}.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)


def test_the_longest_wait_between_samples_adds_up(tmp_path):
    near, far = tmp_path / "near", tmp_path / "far"
    account(near, "bgpd", 5, 100)
    account(far, "zebra", 5, 200)
    starvation = Starvation(SimpleNamespace(root=root) for root in (near, far, tmp_path / "powered-off"))
    account(near, "bgpd", 5, 103)
    account(far, "zebra", 5, 201)
    starvation.sample()
    assert starvation.routers_s == 3

    (near / "proc/5/schedstat").unlink()
    account(near, "bgpd", 9, 50)
    starvation.find_daemons()
    account(near, "bgpd", 9, 52)
    starvation.sample()
    assert starvation.routers_s == 5


@pytest.mark.parametrize(
    ("convergence_ms", "waited_ms", "starved_ms"), [(100, 40, 0), (100, 60, 60), (9000, 600, 0), (9000, 2000, 2000)]
)
def test_times_are_unreliable_where_waiting_is_a_real_part_of_them(convergence_ms, waited_ms, starved_ms):
    last = RouteEvent(convergence_ms * 10**6, "leaf", MAIN_TABLE, "10.0.0.0/24", (HopGroup(type="blackhole"),))
    transition = Transition(0, last.time, (last,), waited_ms=waited_ms)
    assert measure(Snapshot({}), transition, ()).starved_ms == starved_ms
