import pytest

from fabriclab.analysis.load import optimum as program
from fabriclab.checks.judge import judge_step
from fabriclab.checks.load import check
from fabriclab.model.load import LoadLimits, Traffic
from fabriclab.model.result import Status
from tests.bgp_builders import BgpNet, G, assert_findings
from tests.builders import TIERS, clos, link
from tests.load_builders import FAR, diamond, full_mesh, one_way


def status(context):
    step = judge_step(context.recording, context.previous, context.record)
    return next(each.status for each in step.checks if each.name == "load")


def halved(**limits):
    """One of two spines is lost, so 600G meets 400G."""
    baseline = diamond((400, 400), None, one_way(600))
    return baseline.copy().cut("leaf1:spine1").converge().context(baseline, load=LoadLimits(**limits))


def test_without_traffic_it_is_skipped():
    context = clos().context()
    assert (status(context), check(context).summary) == (Status.SKIPPED, "no traffic is declared")


@pytest.mark.parametrize(
    "limits",
    [{}, {"max_utilisation": 1.5}, {"min_bandwidth": 0.5}, {"min_bandwidth": 400 * G}, {"min_of_optimum": 1.0}],
)
def test_a_limit_that_is_just_met_passes(limits):
    assert status(halved(**limits)) is Status.PASSED
    assert check(halved(**limits)).summary == "busiest link 150%, 400G fits, 100.0% of the optimum"


@pytest.mark.parametrize(
    ("limits", "finding"),
    [
        ({"max_utilisation": 1.49}, ("failure overloaded", "leaf1:spine2 > spine2:leaf1 is offered 600G, 150.0%")),
        ({"min_bandwidth": 0.51}, ("failure too-little-bandwidth", "400G fits", "408G must (51.0% of the baseline's)")),
        ({"min_bandwidth": 401 * G}, ("failure too-little-bandwidth", "401G must")),
    ],
)
def test_a_limit_that_is_just_missed_fails(limits, finding):
    assert_findings(check(halved(**limits)), finding)


@pytest.mark.parametrize(
    ("limit", "findings"),
    [
        (0.95, [("failure below-optimum", "800G, 66.7% of the 1.2T", "equal weights", "signal link bandwidth")]),
        (None, [("warning below-optimum", "66.7%")]),
        (0.6, []),
    ],
)
def test_a_shortfall_fails_only_against_a_limit(limit, findings):
    assert_findings(check(diamond((800, 400), load=LoadLimits(min_of_optimum=limit)).context()), *findings)


def test_a_steps_limits_replace_only_those_that_they_set():
    net = diamond((800, 400), load=LoadLimits(max_utilisation=0.1, min_of_optimum=0.95))
    assert_findings(check(net.context(load=LoadLimits(min_of_optimum=0))), ("failure overloaded",))


def test_a_limit_without_an_optimum_is_an_error(monkeypatch):
    monkeypatch.setattr(program, "MAX_VARIABLES", 3)
    context = diamond((800, 400)).context(load=LoadLimits(min_of_optimum=0.5))
    assert_findings(check(context), ("error load-unknown", "min_of_optimum cannot be judged", "more than 3 variables"))


@pytest.mark.parametrize(
    ("damage", "phrase"),
    [
        (lambda net: net.route("spine1", FAR, type="blackhole"), "200G of 400G is lost at spine1"),
        (lambda net: net.route("spine1", FAR, "leaf1"), "200G of 400G loops at leaf1 and spine1"),
        (lambda net: net.drop("leaf2:spine1", 0.01), "2G of 400G is lost at spine1"),
    ],
)
def test_lost_traffic_fails_although_it_lightens_the_links(damage, phrase):
    verdict = check(damage(diamond()).context(diamond(), load=LoadLimits(max_utilisation=1)))
    assert_findings(verdict, ("failure traffic-lost", phrase))
    assert (verdict.load.throughput, verdict.load.slowdown) == (0, None)


@pytest.mark.parametrize(
    ("net", "phrase"),
    [
        (diamond().kernel("spine1", unmodelled=("a firewall rule",)), "spine1 has a firewall rule"),
        (diamond((400, None)), "has no speed"),
        (diamond().rack("leaf2", "fd00:2::/64"), "no IP version in common"),
        (diamond().endpoint("leaf1", "10.1.1.9/32", name="leaf2"), "none of the traffic crosses a link"),
        (diamond((400,), None, one_way(1, "spine1")), "'spine1' names no endpoint"),
    ],
)
def test_what_cannot_be_modelled_is_an_error(net, phrase):
    assert_findings(check(net.context()), ("error load-unknown", phrase))


def test_a_job_that_loses_a_rack_does_not_pass_and_its_rest_can_still_fail():
    baseline = full_mesh(3, 2, one_way(), one_way(200, "leaf1", "leaf3"))
    after = baseline.copy().power_off("leaf3").converge()
    context = after.context(baseline, load=LoadLimits(max_utilisation=1))
    assert_findings(check(context), ("warning traffic-cut-off", "200G of 600G has no path", "leaf1 to leaf3"))
    assert (status(context), check(context).load.slowdown) == (Status.SKIPPED, None)
    assert status(after.context(baseline, load=LoadLimits(max_utilisation=0.4))) is Status.FAILED


@pytest.mark.parametrize(
    ("limits", "expected"),
    [({"min_bandwidth": G}, Status.FAILED), ({"max_utilisation": 9}, Status.FAILED), ({}, Status.SKIPPED)],
)
def test_running_racks_that_are_parted_have_no_bandwidth(limits, expected):
    baseline = full_mesh(3, 1, one_way(), one_way(200, "leaf1", "leaf3"))
    after = baseline.copy().cut("leaf3:spine1").converge()
    assert status(after.context(baseline, load=LoadLimits(**limits))) is expected


def test_no_limit_is_met_by_carrying_nothing():
    after = diamond().power_off("leaf1")
    assert status(after.context(diamond())) is Status.SKIPPED
    assert status(after.context(diamond(), load=LoadLimits(max_utilisation=1))) is Status.FAILED


def test_traffic_without_a_path_at_the_baseline_fails():
    assert_findings(check(diamond((400,)).cut("leaf2:spine1").converge().context()), ("failure traffic-cut-off",))


def test_a_share_of_a_baseline_that_lost_traffic_is_an_error():
    broken = diamond().route("spine1", FAR, type="blackhole")
    context = diamond().context(broken, load=LoadLimits(min_bandwidth=0.5))
    assert_findings(check(context), ("error load-unknown", "did not all arrive at the baseline"))


@pytest.mark.parametrize("prefix", [FAR, "fd00:2::/64"])
def test_one_ip_version_that_finds_a_way_does_not_hide_that_the_other_has_none(prefix):
    baseline = full_mesh(3, 2, one_way(), one_way(200, "leaf1", "leaf3"))
    for number in (1, 2, 3):
        baseline.rack(f"leaf{number}", f"10.1.{number}.0/24", f"fd00:{number}::/64")
    through_a_valley = baseline.converge().copy().cut("leaf1:spine2").cut("leaf2:spine1").converge()
    context = through_a_valley.unroute("leaf1", prefix).context(baseline, load=LoadLimits(min_bandwidth=G))
    assert_findings(check(context), ("failure traffic-cut-off", "leaf1 to leaf2"))


def with_backup_link(*hops, **limits):
    """spine1 has little room towards leaf2, and a backup link to spine2, which has plenty."""
    speeds = {"leaf1 spine1": 800, "leaf1 spine2": 200, "leaf2 spine1": 200, "leaf2 spine2": 800}
    cables = [
        *(link(ends, speed=speed * G) for ends, speed in speeds.items()),
        link("spine1 spine2", speed=400 * G, backup=True),
    ]
    net = BgpNet(*cables, tiers=TIERS, traffic=Traffic((one_way(),)), detours=(("spine1", "spine2"),))
    net.rack("leaf1", "10.1.1.0/24").rack("leaf2", FAR).converge().route("spine1", FAR, *hops)
    return check(net.context(load=LoadLimits(**limits)))


def test_the_limit_leaves_out_backup_links_while_they_are_idle():
    idle = with_backup_link("leaf2", min_of_optimum=1)
    assert (idle.load.optimum, idle.load.optimum_without_backup) == pytest.approx((800 * G, 400 * G))
    assert idle.summary.endswith("50.0% of the optimum, 100.0% of that without idle backup links")
    assert (idle.findings, idle.load.shortfalls) == ((), ())
    assert_findings(
        with_backup_link("leaf2", "spine2", min_of_optimum=0.8), ("failure below-optimum", "50.0% of the 800G")
    )


def test_only_the_lab_file_makes_an_idle_link_a_backup():
    verdict = check(diamond().route("leaf1", FAR, "spine1").context(load=LoadLimits(min_of_optimum=0.8)))
    assert verdict.load.optimum_without_backup == verdict.load.optimum
    assert_findings(verdict, ("failure below-optimum", "50.0% of the 800G"))


def test_weights_that_carry_less_than_equal_ones_are_named_and_capacity_is_not_the_advice():
    net = diamond().route("leaf1", FAR, "spine1*2", "spine2")
    verdict = check(net.context(load=LoadLimits(min_bandwidth=700 * G, min_of_optimum=0.5)))
    more = "equal weights would carry more: 800G"
    assert_findings(verdict, ("failure too-little-bandwidth", more), ("warning below-ecmp", "carries 600G", more))
    assert not any("add capacity" in finding.advice for finding in verdict.findings)
