from dataclasses import replace
from itertools import permutations

import pytest

from fabriclab.checks import convergence
from fabriclab.model.expectation import Budget
from fabriclab.model.intent import Announcement
from fabriclab.model.result import Severity
from fabriclab.model.scenario import Apply, Drain, Fail, Scenario, StepSpec, Target
from tests.builders import Story, clos, codes, port
from tests.overlay_builders import two_tenants

RACK, RACK6 = "10.1.2.0/24", "fd00:2::/64"
NONE = Budget(bystander_loss_ms=0)
MS = 10**6


def hole(story, net, start=10, end=40, prefix=RACK):
    """spine1 is without its route to leaf2 for a while."""
    net.unroute("spine1", prefix)
    story.at(start)
    net.route("spine1", prefix, "leaf2")
    return story.at(end)


def victims(context):
    return {source for loss in context.convergence.losses if loss.harms_bystanders for source in loss.sources}


def figures(context):
    measures = context.convergence
    return measures.bystander_loss_ms, measures.micro_loop_ms, measures.unavoidable_loss_ms


def crash(net, node, daemon="bgpd"):
    return net.condition(crashed=((node, daemon),))


@pytest.mark.parametrize(
    ("fault", "hurt"),
    [
        (lambda net: net.cut("leaf3:spine2"), {"leaf1"}),
        (lambda net: net.drop("leaf3:spine2"), {"leaf1"}),  # Against the traffic, but the session is on that link.
        (lambda net: net.power_off("leaf3"), {"leaf1"}),
        (lambda net: crash(net, "leaf3"), {"leaf1"}),
        (lambda net: crash(net, "spine2"), set()),
        (lambda net: net.drop("spine2:leaf2"), set()),
        (lambda net: net.condition(drained_nodes=("spine1",)), {"leaf1", "leaf3"}),
        (lambda net: net.condition(reconfigured=("spine1",)), {"leaf1", "leaf3"}),
    ],
)
def test_a_pair_with_any_path_through_the_fault_is_no_bystander(fault, hurt):
    story = Story(net := clos(3))
    fault(net)
    story.at(0)
    hole(story, net).at(50)
    net.converge()
    assert victims(story.at(60).context()) == hurt


def test_a_link_that_flaps_has_failed_although_it_is_up_again():
    story = Story(net := clos())
    story.at(0)
    net.drop("leaf2:spine1")
    story.at(5)
    net.condition(drops=())
    assert figures(story.at(25).context()) == (0, 0, 20)


@pytest.mark.parametrize(("daemon", "hurt"), [("bgpd", {"leaf1"}), ("zebra", set())])
def test_a_repair_fails_nothing_unless_it_restarts_the_other_daemons(daemon, hurt):
    story = Story(net := crash(clos(), "spine1", daemon))
    net.condition(crashed=())
    assert victims(hole(story.at(0), net).context()) == hurt


def test_undoing_a_swap_pulls_the_cables():
    cables = (port("spine1:leaf1"), port("leaf1:spine1")), (port("spine2:leaf1"), port("leaf1:spine2"))
    story = Story(net := clos(3).condition(rewired=cables))
    net.condition(rewired=())
    assert victims(hole(story.at(0), net).context()) == {"leaf3"}


def test_in_a_repair_a_pair_that_had_no_path_is_no_bystander():
    story = Story(net := clos(3).power_off("leaf3").converge())
    net.conditions, net.interfaces = clos(3).conditions, clos(3).interfaces
    hole(story.at(0), net)
    net.converge()
    context = story.at(90).context()
    assert (victims(context), figures(context)) == ({"leaf1"}, (30, 0, 0))


def test_traffic_that_is_only_moved_onto_the_fault_is_a_bystanders():
    story = Story(net := clos().route("leaf1", RACK, "spine2").route("leaf2", "10.1.1.0/24", "spine2"))
    net.drop("leaf2:spine1")
    story.at(0)
    net.route("leaf1", RACK, "spine1")
    story.at(10)
    net.route("leaf1", RACK, "spine2")
    assert story.at(17).context().convergence.bystander_loss_ms == 7


def test_an_aggregate_that_goes_before_its_specifics_come_names_victims_place_and_cause():
    net = clos(3).unroute("leaf1", RACK).unroute("leaf1", "10.1.3.0/24").route("leaf1", "10.1.0.0/16", "spine1")
    story = Story(net)
    net.power_off("leaf3")
    story.at(0)
    net.unroute("leaf1", "10.1.0.0/16")
    story.at(12)
    net.converge()
    (finding,) = convergence.check(story.at(376).context(NONE)).findings
    assert (finding.code, finding.severity, finding.nodes) == ("bystander-loss", Severity.FAILURE, ("leaf1",))
    assert finding.message == "bystanders lost traffic for 364 ms; the budget is 0 ms"
    assert finding.cause == (
        "from 12.0 to 376.0 ms, 100% of traffic from leaf1 to 10.1.2.0/24 and 10.1.2.1/32 was dropped at leaf1; "
        "leaf1 lost 10.1.0.0/16 at 12.0 ms; leaf1 routed 10.1.2.0/24 to spine1 and spine2 at 376.0 ms"
    )


def test_a_loop_of_traffic_that_the_fault_hit_is_not_unavoidable():
    story = Story(net := clos())
    net.cut("spine1:leaf2").route("leaf2", "10.1.1.0/24", "spine2").route("leaf2", "fd00:1::/64", "spine2")
    net.route("leaf1", RACK6, "spine2")
    story.at(0)
    net.route("spine1", RACK, "leaf1")
    story.at(10)
    net.converge()
    assert figures(story.at(13).context()) == (0, 3, 10)


@pytest.mark.parametrize(
    ("withdrawn", "prefix", "hurt"),
    [
        ("10.9.0.0/16", "10.9.0.0/16", set()),
        ("10.9.0.0/16", "10.8.0.0/16", {"leaf1", "leaf2"}),
        ("0.0.0.0/0", "10.8.0.0/16", {"leaf1", "leaf2"}),
        ("10.8.0.0/24", "10.8.0.0/16", {"leaf1", "leaf2"}),
    ],
)
def test_a_withdrawal_fails_the_injectors_link_for_that_prefix_alone(withdrawn, prefix, hurt):
    routes = [Announcement("injector", each, f"spine{n}") for each in (withdrawn, "10.8.0.0/16") for n in (1, 2)]
    net = clos(2, 2, "injector spine1", "injector spine2", announcements=tuple(routes))
    for each in routes:
        net.route(each.to, each.prefix, "injector")
        net.route("leaf1", each.prefix, "spine1", "spine2").route("leaf2", each.prefix, "spine1", "spine2")
    story = Story(net)
    net.condition(announcements=tuple(routes[1:]))
    story.at(0)
    net.unroute("spine1", prefix).unroute("spine1", withdrawn)
    story.at(10)
    for each in (prefix, withdrawn):
        net.route("leaf1", each, "spine2").route("leaf2", each, "spine2")
    context = story.at(30).context()
    assert (victims(context), context.convergence.loss_ms) == (hurt, 20)


@pytest.mark.parametrize(("by", "hurt"), [(("spine1", "spine2"), set()), (("spine1",), {"host-red1", "host-blue1"})])
def test_the_paths_of_a_tunnel_are_those_of_its_underlay(by, hurt):
    story = Story(net := two_tenants().route("leaf1", "10.0.0.2/32", *by))
    crash(net, "spine2")
    story.at(0)
    net.unroute("spine1", "10.0.0.2/32")
    story.at(10)
    net.route("spine1", "10.0.0.2/32", "leaf2")
    context = story.at(30).context()
    assert (victims(context) & {"host-red1", "host-blue1"}, context.convergence.loss_ms) == (hurt, 20)


def reads(*batches):
    return tuple((Story.STARTED + round(first * MS), Story.STARTED + round(last * MS)) for first, last in batches)


MAKE_BEFORE_BREAK = (
    lambda net: net.route("spine2", RACK, "leaf2"),
    lambda net: net.route("leaf1", RACK, "spine2"),
    lambda net: net.unroute("spine1", RACK),
)


def told(changes, times):
    story = Story(net := clos().unroute("spine2", RACK).route("leaf1", RACK, "spine1"))
    for change, time in zip(changes, times, strict=True):
        change(net)
        story.at(time)
    return story


@pytest.mark.parametrize("order", list(permutations(MAKE_BEFORE_BREAK))[1:])
def test_only_an_order_that_the_stamps_prove_harms_a_bystander(order):
    story = told(order, (10, 20, 30))
    together = convergence.check(story.context(NONE, lateness_ms=25, reads=reads((5, 30))))
    assert codes(together) == ["unmeasured"]
    # One late stamp elsewhere in the step does not cast doubt on these.
    apart = story.context(NONE, lateness_ms=90, waited_ms=5000, reads=reads((9, 10), (19, 20), (29, 30), (40, 130)))
    assert codes(convergence.check(apart)) == ["bystander-loss"]


@pytest.mark.parametrize(("lateness_ms", "expected"), [(9, ["bystander-loss"]), (11, ["unmeasured"])])
def test_a_recording_without_batches_goes_by_its_latest_stamp(lateness_ms, expected):
    make, move, brake = MAKE_BEFORE_BREAK
    context = told((make, brake, move), (10, 20, 30)).context(NONE, lateness_ms=lateness_ms)
    assert codes(convergence.check(context)) == expected


@pytest.mark.parametrize(
    ("batches", "limit", "expected"),
    [
        ([(9, 10), (19, 20), (29, 330)], 0, []),
        ([(9, 10), (15, 330)], 0, ["unmeasured"]),
        ([(5, 20), (29, 330)], 0, ["unmeasured"]),
        ([(5, 20), (29, 330)], 5, []),
    ],
)
def test_a_harmless_order_passes_only_if_the_stamps_prove_it(batches, limit, expected):
    context = told(MAKE_BEFORE_BREAK, (10, 20, 330)).context(Budget(bystander_loss_ms=limit), reads=reads(*batches))
    assert (context.convergence.losses, codes(convergence.check(context))) == ((), expected)


def test_a_loop_that_late_stamps_may_hide_is_named():
    story = Story(net := clos(3).route("leaf3", RACK, "spine1").route("leaf1", RACK, "spine2"))
    net.route("leaf3", RACK, "spine2")
    story.at(200)
    net.route("spine1", RACK, "leaf3")
    (finding,) = convergence.check(story.at(201).context(NONE, lateness_ms=191, reads=reads((10, 201)))).findings
    assert (finding.code, finding.severity, finding.nodes) == ("unmeasured", Severity.ERROR, ("leaf3", "spine1"))
    assert "up to 190 ms" in finding.message and "from leaf3 to 10.1.2.0/24 and 10.1.2.1/32 loops" in finding.cause


@pytest.mark.parametrize(("lateness_ms", "expected"), [(5, []), (15, ["unmeasured"])])
def test_a_race_in_the_underlay_is_the_tenants_too(lateness_ms, expected):
    story = Story(net := two_tenants().route("leaf1", "10.0.0.2/32", "spine1"))
    net.route("leaf1", "10.0.0.2/32", "spine2")
    story.at(10)
    net.unroute("spine1", "10.0.0.2/32")
    context = story.at(20).context(NONE, lateness_ms=lateness_ms)
    hurt = {source for loss in context.replayed(any_order=True).losses for source in loss.sources}
    assert (codes(convergence.check(context)), "host-red1" in hurt) == (expected, bool(expected))


def test_changes_that_are_harmless_in_any_order_need_no_order():
    story = Story(net := clos())
    net.route("leaf1", RACK, "spine2")
    story.at(10)
    net.route("spine1", RACK, "leaf1")
    story.at(500)
    net.route("leaf2", "10.1.1.0/24", "spine1").route("leaf1", RACK6, "spine1")
    assert codes(convergence.check(story.at(501).context(NONE, reads=reads((0, 10), (20, 501))))) == []


def test_a_route_that_went_just_before_the_action_is_not_the_faults_doing():
    story = Story(net := clos(3))
    net.unroute("spine1", RACK)
    story.at(-1)
    net.drop("leaf3:spine2")
    story.at(0)
    net.route("spine1", RACK, "leaf2")
    assert victims(story.at(30).context()) == {"leaf1"}


def test_a_long_loss_is_certain_although_its_share_changes_all_the_time():
    story = Story(net := clos().unroute("spine2", RACK).route("leaf1", RACK, "spine1"))
    for time in range(1, 11):
        net.route("leaf1", RACK, "spine1", f"spine2*{time}")
        story.at(time)
    net.route("spine2", RACK, "leaf2")
    assert story.at(11).context(lateness_ms=3).convergence.bystander_loss_ms == 10


@pytest.mark.parametrize(("busy", "harm"), [(False, 0.25), (True, 0)])
def test_one_routers_events_are_in_order_unless_another_may_have_moved_the_traffic(busy, harm):
    story = Story(net := clos())
    hole(story, net, 10, 10.25)
    if busy:
        net.route("leaf1", RACK, "spine2")
    assert story.at(10.5).context(lateness_ms=2).convergence.bystander_loss_ms == harm


def test_a_route_that_zebra_deletes_to_add_it_again_always_counts_and_names_the_option():
    story = Story(net := clos())
    hole(story, net, 10, 10.25, RACK6)
    net.route("leaf1", RACK6, "spine1*2", "spine2")
    (finding,) = convergence.check(story.at(10.5).context(NONE, lateness_ms=2)).findings
    assert "--v6-rr-semantics" in finding.advice


def test_a_limit_above_zero_is_a_time_like_any_other():
    story = hole(Story(net := clos()), net)
    cases = [(30, 0), (29, 0), (29, 60)]
    contexts = [story.context(Budget(bystander_loss_ms=limit), waited_ms=waited) for limit, waited in cases]
    assert [codes(convergence.check(each)) for each in contexts] == [[], ["bystander-loss"], ["unmeasured"]]


def test_an_incomplete_timeline_never_passes_and_a_starved_one_does():
    def moved(net):
        story = Story(net)
        net.route("leaf1", RACK, "spine2")
        return story.at(20)

    sound = moved(clos()).context(NONE, waited_ms=5000, lateness_ms=400)
    assert (convergence.check(sound).checked, codes(convergence.check(sound))) == (1, [])
    retuned = Story(net := clos().kernel("spine1", sysctls={"net.ipv4.conf.all.rp_filter": "0"}))
    net.kernel("spine1", sysctls={"net.ipv4.conf.all.rp_filter": "2"})
    contexts = [
        retuned.at(0).context(NONE),
        moved(clos()).context(NONE, lost_events=("spine1",)),
        moved(clos().kernel("spine2", unmodelled=("a firewall",))).context(NONE),
        moved(clos(endpoints=())).context(NONE),
        replace(sound, record=replace(sound.record, unsettled=("leaf1: bgpd is busy",))),
    ]
    assert [codes(convergence.check(context)) for context in contexts] == [["unmeasured"]] * 5


@pytest.mark.parametrize(
    ("steps", "limit"),
    [
        ([(Fail, 0), (None, None)], 0),
        ([(Drain, 0), (Fail, 50)], 50),
        ([(Fail, 0), (Fail, None)], None),
        ([(Apply, 0)], None),
        ([(None, None)], None),
    ],
)
def test_the_last_repair_has_the_loosest_limit_of_its_scenario(steps, limit):
    actions = {Fail: Fail(Target("node", ("a",))), Drain: Drain(Target("node", ("a",))), Apply: Apply(), None: None}
    specs = (StepSpec("", actions[kind], budget=Budget(loss_ms=5, bystander_loss_ms=most)) for kind, most in steps)
    assert Scenario("", tuple(specs)).repair_budget == Budget(bystander_loss_ms=limit)
