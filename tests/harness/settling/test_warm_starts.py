from types import SimpleNamespace

import pytest

from fabriclab.harness.settling import warm_starts
from fabriclab.harness.settling.warm_starts import WarmStarts
from fabriclab.model.recording import RouteEvent, Transition

WARM = "router bgp 65001\n bgp max-med on-startup 5\nexit\n"
ENDING = ["router bgp 65001", "no bgp max-med on-startup", " bgp max-med on-startup 5"]


@pytest.fixture
def clock(monkeypatch):
    now = SimpleNamespace(s=100)
    monkeypatch.setattr(
        warm_starts, "time", SimpleNamespace(monotonic=lambda: now.s, monotonic_ns=lambda: now.s * 10**9)
    )
    return now


def routers(told, **configs):
    def router(name, config):
        return SimpleNamespace(running_config=lambda _: config, configure=lambda _, lines: told.append((name, lines)))

    return {name: router(name, config) for name, config in configs.items()}


def test_periods_end_as_far_apart_as_they_would_have_and_later_events_keep_their_times(clock):
    told = []
    skipping = WarmStarts(routers(told, a=WARM, b=WARM), may_skip=True)
    skipping.skip(SimpleNamespace(warm_starts={"b": 104, "a": 103}))
    skipping.end_those_due()
    assert told == [("a", ENDING)]
    clock.s = 101
    skipping.end_those_due()
    assert told == [("a", ENDING), ("b", ENDING)]
    events = tuple(RouteEvent(second * 10**9, "a", 254, "10.0.0.0/8", ()) for second in (99, 101))
    reads = tuple((event.time - 5, event.time) for event in events)
    moved = skipping.on_the_labs_clock(Transition(98 * 10**9, 102 * 10**9, events, reads=reads))
    assert [time // 10**9 for time in (moved.started, *(e.time for e in moved.events), moved.ended)] == [
        98,
        99,
        104,
        105,
    ]
    assert moved.reads == tuple((event.time - 5, event.time) for event in moved.events)


@pytest.mark.parametrize("other", ["", WARM.replace("65001", "65001 vrf red"), WARM + WARM.replace("1", "1 vrf red")])
def test_nothing_is_skipped_if_one_period_cannot_be_ended(clock, other):
    told = []
    skipping = WarmStarts(routers(told, a=WARM, b=other), may_skip=True)
    skipping.skip(SimpleNamespace(warm_starts={"a": 103, "b": 104}))
    skipping.end_those_due()
    assert (told, skipping.may_skip, skipping.on_the_labs_clock(Transition(0, 200 * 10**9)).ended) == ([], False, 2e11)
