from dataclasses import replace

import pytest

from fabriclab.checks.context import StepContext
from fabriclab.checks.forwarding import check_black_holes
from fabriclab.model.intent import Aggregate, Announcement
from fabriclab.model.kernel import LOCAL_TABLE, MAIN_TABLE, Rule
from fabriclab.model.packets import SMALL_PACKET, Burst, BurstResult, PacketRecord, ProbePair
from fabriclab.model.recording import Problem
from fabriclab.model.result import Severity
from tests.builders import TIERS, Net, clos, codes, recording

RACK = "10.1.2.0/24"


def findings(net, baseline=None):
    return check_black_holes(net.context(baseline)).findings


def test_a_healthy_fabric_passes():
    verdict = check_black_holes(clos(3).context())
    assert verdict.findings == ()
    assert verdict.checked == 3 * 2 * 4  # Each rack has two classes in each family: its router, and the rest.


def test_one_endpoint_is_nothing_to_check():
    assert check_black_holes(Net("a b").rack("a", RACK).context()).checked == 0


DROPS = {
    "no-route": (lambda net: net.unroute("spine1", RACK), "spine1", "no route"),
    "discard-route": (lambda net: net.route("spine1", RACK, type="blackhole"), "spine1", RACK),
    "forwarding-off": (
        lambda net: net.kernel("spine1", sysctls={"ipv6/conf/all/forwarding": "0"}),
        "spine1",
        "does not forward IPv6",
    ),
    "link-down": (lambda net: net.route("leaf1", RACK, "spine1", "eth9@10.9.0.1"), "leaf1", "leaf1:eth9 is down"),
    "no-neighbor": (lambda net: net.route("spine1", RACK, "leaf2@10.9.0.1"), "spine1", "has 10.9.0.1"),
    "left-lab": (
        lambda net: net.interface("spine1", "eth0").route("spine1", RACK, "eth0@172.20.20.1"),
        "spine1",
        "eth0",
    ),
    "injected-drop": (lambda net: net.drop("leaf2:spine1"), "spine1", "spine1:leaf2 to leaf2:spine1"),
    "misdelivered": (lambda net: net.address("spine1", "lo", "10.1.2.9/32"), "spine1", "10.1.2.9/32"),
}


@pytest.mark.parametrize("code", DROPS)
def test_each_kind_of_drop_is_named(code):
    change, node, words = DROPS[code]
    (finding,) = findings(change(clos()))
    assert (finding.code, finding.severity, finding.nodes, finding.share) == (code, Severity.FAILURE, (node,), 0.5)
    assert words in finding.cause
    assert finding.path[-1] == node


def test_strict_rp_filter_drops_traffic_whose_way_back_differs():
    net = clos().route("leaf2", "10.1.1.0/24", "spine1").kernel("leaf2", sysctls={"ipv4/conf/all/rp_filter": "1"})
    assert [(each.code, each.nodes, each.share) for each in findings(net)] == [("rp-filter", ("leaf2",), 0.5)]


def test_an_address_outside_the_intent_fails_if_only_some_paths_deliver_it():
    address = "10.255.0.2/32"
    net = clos().address("leaf2", "lo", address).route("leaf1", address, "spine1", "spine2")
    (finding,) = findings(net.route("spine1", address, "leaf2"))
    assert (finding.code, finding.nodes, finding.prefixes) == ("partly-delivered", ("spine2",), (address,))


def test_one_lost_address_in_a_rack_is_found():
    (finding,) = findings(clos().route("spine2", "fd00:2::dead:beef/128", type="unreachable"))
    assert finding.prefixes == ("fd00:2::dead:beef/128",)


def test_one_source_address_that_a_rule_drops_is_found():
    rules = (
        Rule(4, 0, table=LOCAL_TABLE),
        Rule(4, 5, "blackhole", source="10.1.1.200/32"),
        Rule(4, 9, table=MAIN_TABLE),
    )
    (finding,) = findings(clos().kernel("spine1", rules=rules))
    assert (finding.code, finding.path) == ("discard-rule", ("leaf1", "spine1"))


def test_a_stale_aggregate_is_one_finding_that_names_the_pod():
    links = [f"{leaf} bag{plane}" for leaf in ("leaf-a", "leaf-b", *(f"leaf{n}" for n in range(4))) for plane in (1, 2)]
    aggregate = Aggregate("bag1", "10.1.0.0/16", ("10.1.2.0/24",), (), "any")
    net = Net(*links, tiers=TIERS, aggregates=(aggregate,), domains={"east-pod2": ("leaf-a", "leaf-b")})
    net.rack("leaf-a", "10.1.2.0/26").rack("leaf-b", "10.1.2.64/26")
    for number in range(4):
        net.rack(f"leaf{number}", f"10.2.{number}.0/24")
    net.converge().unroute("bag1", "10.1.2.0/26").unroute("bag1", "10.1.2.64/26")
    (finding,) = findings(net.route("bag1", "10.1.0.0/16", type="blackhole"))
    assert (finding.code, finding.nodes, finding.share) == ("stale-aggregate", ("bag1",), 0.5)
    assert finding.message == "50% of traffic from 6 racks to 10.1.2.0/24 (east-pod2) is dropped at bag1"
    assert finding.cause == "bag1 advertises 10.1.0.0/16 but has no route to 10.1.2.0/24"
    assert finding.advice == "policy.aggregation.mode: conditional"


def test_unequal_shares_are_given_as_the_worst():
    (finding,) = findings(clos(3).unroute("spine1", RACK).route("leaf3", RACK, "spine1*9", "spine2"))
    assert finding.message.startswith("up to 90% of traffic from leaf1 and leaf3")
    assert finding.path == ("leaf3", "spine1")


def test_a_host_whose_address_was_never_added_names_the_line():
    net = Net("host1 host2").address("host1", "host2", "10.0.0.1/24").endpoint("host1", "10.0.0.1/32")
    net.endpoint("host2", "10.0.0.2/32")
    net.problems["host2"] = (Problem("failed-exec", "host2", "no such device", "ip addr add 10.0.0.2/24 dev eht1"),)
    (finding,) = findings(net)
    assert (finding.code, finding.nodes) == ("failed-exec", ("host2",))


def test_a_dead_leaf_is_a_partition_and_a_warning():
    (finding,) = findings(clos(3).power_off("leaf2").converge(), clos(3))
    assert (finding.code, finding.severity, finding.nodes) == ("partition", Severity.WARNING, ("leaf2",))
    assert finding.cause == "leaf2 lost power"


def test_leaves_that_die_together_are_one_finding():
    (finding,) = findings(clos(4).power_off("leaf1").power_off("leaf2").converge(), clos(4))
    assert finding.nodes == ("leaf1", "leaf2")


def test_a_partition_at_the_baseline_fails_and_goes_on_failing():
    def apart():
        return Net("leaf1 spine1", "leaf2 spine2", tiers=TIERS).rack("leaf1", "10.1.1.0/24").rack("leaf2", RACK)

    for found in (findings(apart()), findings(apart().cut("leaf1:spine1"), apart())):
        assert {(each.code, each.severity) for each in found} == {("partition", Severity.FAILURE)}


def test_a_partition_does_not_excuse_a_black_hole_beside_it():
    net = clos(3).power_off("leaf3").converge().unroute("spine1", RACK)
    assert codes(check_black_holes(net.context(clos(3)))) == ["no-route", "partition"]


def test_an_address_on_a_failed_link_is_cut_off_though_its_node_is_not():
    def fabric():
        net = clos().address("leaf2", "spine1", "10.9.0.1/31")
        return net.endpoint("leaf2", RACK, "fd00:2::/64", "10.9.0.1/32").converge()

    net = fabric().cut("leaf2:spine1").converge().unroute("leaf1", "10.9.0.1/32")
    (finding,) = findings(net, fabric())
    assert (finding.code, finding.severity, finding.prefixes) == ("partition", Severity.WARNING, ("10.9.0.1/32",))


def test_isolated_pairs_need_not_reach_each_other():
    net = clos(3, isolated=(("leaf2", "leaf1"),)).unroute("leaf1", RACK).unroute("leaf2", "10.1.1.0/24")
    assert findings(net) == ()
    assert len(findings(net.unroute("leaf3", RACK))) == 1


def test_anycast_is_delivered_at_any_owner():
    net = clos(3)
    for leaf, spine in (("leaf2", "spine1"), ("leaf3", "spine2")):
        net.address(leaf, "lo", "9.9.9.9/32").endpoint(leaf, "9.9.9.9/32", name=f"dns-{leaf}")
        net.route(spine, "9.9.9.9/32", leaf)
    assert findings(net.route("leaf1", "9.9.9.9/32", "spine1", "spine2")) == ()
    assert [each.code for each in findings(net.unroute("spine2", "9.9.9.9/32"))] == ["no-route"]


@pytest.mark.parametrize(("reachable", "expected"), [(True, ["no-route"]), (False, [])])
def test_an_announced_prefix_must_be_reached_unless_it_says_otherwise(reachable, expected):
    net = clos(2, 2, "spine1 injector", announcements=(Announcement("injector", "9.0.0.0/8", reachable=reachable),))
    assert codes(check_black_holes(net.context())) == expected


def test_an_announced_default_does_not_claim_the_lab_s_own_addresses():
    net = clos(2, 1, "spine1 injector", announcements=(Announcement("injector", "0.0.0.0/0"),))
    net.address("spine1", "lo", "192.0.2.1/32").address("leaf1", "lo", "127.0.0.1/8")
    net.route("leaf1", "0.0.0.0/0", "spine1").route("leaf2", "0.0.0.0/0", "spine1")
    assert findings(net.route("spine1", "0.0.0.0/0", "injector")) == ()


def test_a_test_announcement_that_steals_part_of_a_rack_is_a_black_hole():
    net = clos(2, 2, "spine1 injector", announcements=(Announcement("injector", "10.1.2.128/25", reachable=False),))
    (finding,) = findings(net.route("spine1", "10.1.2.128/25", "injector"))
    assert (finding.nodes, finding.prefixes) == (("injector",), ("10.1.2.128/25",))


def probed(net, delivered):
    """The findings once so many of 64 flows from leaf1 have reached each address at leaf2."""
    bursts = tuple(
        BurstResult(Burst(ProbePair("leaf1", "10.1.1.1", "leaf2", address), 64, SMALL_PACKET), count)
        for address, count in delivered.items()
    )
    record = replace(net.record(), packets=PacketRecord(bursts))
    return check_black_holes(StepContext(recording(net.intent(), record), None, record)).findings


@pytest.mark.parametrize(
    ("delivered", "code", "severity"),
    [(None, "unmodelled", Severity.ERROR), (64, "unmodelled", Severity.ERROR), (63, "probes-lost", Severity.FAILURE)],
)
def test_probes_can_fail_what_is_not_modelled_but_not_pass_it(delivered, code, severity):
    net = clos().kernel("spine1", unmodelled=("firewall rules",))
    findings = probed(net, {"10.1.2.1": 64} | ({} if delivered is None else {"10.1.2.9": delivered}))
    (finding,) = (each for each in findings if "10.1.2.0/24" in each.prefixes)
    assert (finding.code, finding.severity, finding.nodes) == (code, severity, ("spine1",))
    assert "firewall rules" in finding.cause
