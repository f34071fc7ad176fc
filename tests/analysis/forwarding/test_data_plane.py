import gc
import weakref

import pytest

from fabriclab.analysis.forwarding import reachability as module
from fabriclab.analysis.forwarding.reachability import data_plane
from fabriclab.model.kernel import Rule
from tests.builders import clos

RACK = "10.1.2.0/24"


def state_of(net):
    return data_plane(net.intent(), net.snapshot(), tuple(net.endpoints.values()))


def test_equal_states_share_one_model():
    assert state_of(clos()) is state_of(clos().router("leaf1", "hostname leaf1"))


@pytest.mark.parametrize(
    "change",
    [
        lambda net: net.unroute("spine1", RACK),
        lambda net: net.interface("spine1", "leaf2", carrier=False),
        lambda net: net.kernel("spine1", sysctls={"ipv4/ip_forward": "0"}),
        lambda net: net.kernel("spine1", rules=(Rule(4, 1, "blackhole"),)),
        lambda net: net.drop("leaf2:spine1"),
        lambda net: net.endpoint("leaf2", "10.9.0.0/24"),
    ],
)
def test_a_state_that_differs_does_not_get_a_healthy_ones_verdict(change):
    assert not state_of(clos()).reachability.undelivered
    assert state_of(change(clos())).reachability.undelivered


def test_old_states_are_let_go():
    first = weakref.ref(state_of(clos()))
    for number in range(module._STATES_KEPT):
        state_of(clos().route("leaf1", f"10.9.{number}.0/24", "spine1"))
    assert first() is None


def test_a_large_state_is_not_kept(monkeypatch):
    monkeypatch.setattr(module, "_ROUTES_KEPT", 1)
    state = weakref.ref(state_of(clos()))
    gc.collect()
    assert state() is None
