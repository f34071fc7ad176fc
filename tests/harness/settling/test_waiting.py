"""What settling makes of the daemons' answers."""

from types import SimpleNamespace

import pytest

from fabriclab.harness.frr.adjacencies import IgpInterface
from fabriclab.harness.frr.daemons import parse_timers
from fabriclab.harness.settling import adjacencies, settler
from fabriclab.harness.settling.timers import pending_timers
from fabriclab.model.recording import Activity
from tests.builders import clos


def bgpd(timers, stale=False, reuse_s=None):
    suppressed = {"routes": {"10.0.0.0/24": [{"reuseTimerMsecs": reuse_s * 1000}]}} if reuse_s else {}
    router = SimpleNamespace(timers=lambda _, ignored: parse_timers(timers, ignored), json=lambda *_: suppressed)
    return SimpleNamespace(
        routers={"r": router},
        alive=lambda _: {"bgpd"},
        has_stale_paths=lambda _: stale,
        instances=lambda _: [""],
        deadline_s=120,
        skips_warm_starts=False,
        detecting={},
        beyond_deadline={},
    )


@pytest.mark.parametrize(
    ("poll", "expected"),
    [
        (bgpd("  (bgp_holdtime_timer)  00:00:08.000\n  bgp_reuse_timer  00:00:03.000"), []),
        (bgpd("  &bgp_novel_timer  00:00:30.000"), ["bgpd has the timer `bgp_novel_timer` running, for another 30 s"]),
        (bgpd("  zebra_evpn_mh_startup_delay_exp_cb  00:02:50.000\n  zebra_evpn_mac_hold_exp_cb  00:17:00.000"), []),
        (bgpd("  zebra_evpn_mac_hold_exp_cb  00:00:01.000"), ["bgpd still holds a host of an Ethernet segment"]),
        (bgpd("  zebra_evpn_es_df_delay_exp_cb  00:00:01.000"), ["bgpd has yet to elect a designated forwarder"]),
        (bgpd("  (bgp_graceful_stale_timer_expire)  00:05:00.000"), []),
        (
            bgpd("  (bgp_graceful_stale_timer_expire)  00:05:00.000", stale=True),
            ["bgpd waits for a graceful restart, for another 300 s"],
        ),
        (
            bgpd("  bgp_reuse_timer  00:00:03.000", reuse_s=200),
            ["bgpd suppresses routes by flap dampening, for another 200 s"],
        ),
    ],
)
def test_a_timer_is_waited_for_unless_it_is_known_to_be_harmless(poll, expected):
    assert list(pending_timers(poll, "r")) == expected


@pytest.mark.parametrize(("deadline_s", "waited_for"), [(120, False), (7200, True)])
def test_routes_held_for_an_hour_are_reported_unless_the_deadline_allows_it(deadline_s, waited_for):
    poll = bgpd("  bgp_llgr_stale_timer_expire  01:00:00.000", stale=True)
    poll.deadline_s = deadline_s
    assert bool(list(pending_timers(poll, "r"))) is bool(poll.detecting) is waited_for
    assert bool(poll.beyond_deadline) is not waited_for


@pytest.mark.parametrize(
    ("function", "added_s"),
    [("bgp_maxmed_onstartup_timer", [300]), ("bgp_update_delay_timer", [300]), ("bgp_novel_timer", [])],
)
def test_a_configured_wait_at_start_up_is_added_to_the_deadline(function, added_s):
    poll = bgpd(f"  {function}  00:05:00.000")
    assert list(pending_timers(poll, "r"))
    assert list(poll.detecting.values()) == added_s


def test_an_exchange_that_follows_a_long_election_gets_its_own_time(monkeypatch):
    clock, interface = SimpleNamespace(now=0.0), IgpInterface(10, electing=True)
    monkeypatch.setattr(adjacencies, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(adjacencies, "IGPS", {"ospfd": ("OSPF", lambda *_: {"eth1": interface})})
    monkeypatch.setattr(adjacencies, "_heard", lambda *_: [interface])
    poll = SimpleNamespace(running=lambda daemon: ["r"] * (daemon == "ospfd"), routers={"r": None}, counters={})
    poll.vrfs = lambda _: []
    waiting = adjacencies.Adjacencies()

    def pending_at(now):
        clock.now = now
        return list(waiting.pending(poll, None, quiet_s=now))

    assert pending_at(39) == [Activity("r", "OSPF on eth1 has yet to elect a designated router")]
    interface = IgpInterface(10, forming={"10.0.0.2"})
    assert pending_at(40) == pending_at(70) == [Activity("r", "OSPF on eth1 has yet to form an adjacency")]
    assert pending_at(73) == []


@pytest.mark.parametrize(("hold_s", "given_up_at"), [({}, 120), ({("r", "eth1"): 180}, 420)])
def test_a_router_that_is_always_busy_hides_no_hold_timer_from_the_deadline(monkeypatch, hold_s, given_up_at):
    clock = SimpleNamespace(now=0.0)

    def sleep(_):
        clock.now += 1

    monkeypatch.setattr(settler, "time", SimpleNamespace(monotonic=lambda: clock.now, sleep=sleep))
    settling = settler.Settler(clos().intent(), {}, {}, None, None, {})
    settling._starvation = SimpleNamespace(longest_s=0)
    settling._round = lambda _: [Activity("r", "bgpd has queued work")]
    settling._awaited = lambda poll: poll.detecting.update(hold_s)
    settling._give_up = lambda _, moving: settler.Settlement(None, tuple(moving), {})
    outcome = settling._settle(None, lambda: SimpleNamespace(nodes={}, detecting={}), 120)
    assert (outcome.unsettled, clock.now) == ((Activity("r", "bgpd has queued work"),), given_up_at)
