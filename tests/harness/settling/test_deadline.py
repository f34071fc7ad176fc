from types import SimpleNamespace

import pytest

from fabriclab.harness.settling.deadline import Deadline, Flapping


def assert_passes_at(deadline, moment_s, waited_s=0):
    assert deadline.has_passed(moment_s, waited_s) and not deadline.has_passed(moment_s - 1, waited_s)


@pytest.mark.parametrize(("waited_s", "expected"), [(0, 120), (30, 150), (10_000, 600)])
def test_waiting_stretches_it_but_not_for_ever(waited_s, expected):
    assert_passes_at(Deadline(120), expected, waited_s)


def test_a_timer_that_is_seen_only_after_another_is_waited_for_in_full():
    deadline = Deadline(120)
    deadline.await_timers(0, {("helper", "bgpd"): 120})
    deadline.await_timers(120, {("crashed", "zebra"): 380})
    assert_passes_at(deadline, 620)


def test_a_timer_that_keeps_starting_again_counts_once():
    deadline = Deadline(120)
    for now_s in range(0, 1000, 10):
        deadline.await_timers(now_s, {("helper", "bgpd"): 30})
    assert_passes_at(deadline, 150)


@pytest.mark.parametrize(("calm", "given_up_at"), [((), 150), (range(60, 100), 210), (range(100, 1000), None)])
def test_sessions_that_drop_throughout_a_deadline_end_the_wait(calm, given_up_at):
    flapping, entry = Flapping(120), {"connectionsDropped": 0}
    poll = SimpleNamespace(running=lambda _: ["r"], every_neighbor=lambda _: [("", "eth1", entry)])

    def ends_at(second):
        entry["connectionsDropped"] += second not in calm
        return flapping.without_end(poll, second)

    assert next(filter(ends_at, range(1000)), None) == given_up_at
