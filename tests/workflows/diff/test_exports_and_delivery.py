from dataclasses import replace

import pytest

from fabriclab.model.bgp import AdjRibOut, SentRoutes
from fabriclab.model.result import Finding, Severity
from fabriclab.workflows.diff.baseline_file import baseline_text, parse_baseline
from fabriclab.workflows.diff.model import Destination
from fabriclab.workflows.diff.views import notes
from tests.diff_builders import RACK1, RACK2, diff_of, fabric, outline, relearn, side

LEAF1, SPINE1 = 65001, 65002
OTHER = "192.0.2.0/24"


def sending(*prefixes, **attributes):
    routes = SentRoutes(prefixes or (RACK1,), **{"as_path": (LEAF1,), **attributes})
    return fabric().bgp("leaf1", sent=(AdjRibOut(("spine1",), (routes,)),))


def edited(net):
    return net.configure("leaf1", " bgp log-neighbor-changes")


def stored(net, without=()):
    lines = baseline_text(side(net)).splitlines()
    return parse_baseline("\n".join(line for line in lines if not line.lstrip().startswith(without)), "x")


def as_first_written(net):
    return stored(net, without=("forwards", "address", "sends", "sent"))


@pytest.mark.parametrize(
    ("after", "kinds"),
    [
        (sending(), []),
        (sending(as_path=(LEAF1, LEAF1)), ["attributes"]),
        (sending(as_path=(LEAF1, SPINE1)), ["attributes"]),
        (sending(as_path=(64999,)), ["attributes"]),
        (sending(extended_communities=("0x030b000000000001",)), ["attributes"]),
        (sending(next_hop="192.0.2.9"), ["attributes"]),
        (sending(next_hop="10.1.1.1"), []),
        (sending(RACK1, OTHER), ["leaked"]),
        (sending(OTHER), ["leaked", "withdrawn"]),
    ],
)
def test_what_a_peer_is_sent_and_does_not_show(after, kinds):
    wanted = {"leaf1": [f"regression {kind} leaf1" for kind in kinds]} if kinds else {}
    assert outline(diff_of(sending(), edited(after))) == wanted
    assert outline(diff_of(stored(sending()), after)) == wanted


def test_a_change_that_the_peer_shows_is_reported_once():
    after = relearn(edited(sending(med=5)), "spine1", RACK1, "leaf1", med=5)
    assert outline(diff_of(sending(), after)) == {"leaf1": ["regression attributes spine1"]}


def test_which_of_two_equal_paths_is_sent_on_is_no_change():
    def best(asn):
        net = fabric().forget("leaf1", RACK2).route("leaf1", RACK2, "spine1", "spine2")
        net.path("leaf1", RACK2, "spine1", as_path=(7, 9)).path("leaf1", RACK2, "spine2", as_path=(8, 9))
        return net.bgp("leaf1", sent=(AdjRibOut(("spine1",), (SentRoutes((RACK2,), (LEAF1, asn, 9)),)),))

    assert diff_of(best(7), best(8)).causes == ()


def test_the_order_in_which_add_path_sends_is_no_change():
    routes = tuple(SentRoutes((RACK1,), (LEAF1,), communities=(each,)) for each in ("1:1", "1:2"))
    before, after = (fabric().bgp("leaf1", sent=(AdjRibOut(("spine1",), each),)) for each in (routes, routes[::-1]))
    assert diff_of(before, after).causes == ()


def test_a_route_that_only_went_back_where_it_came_from_may_be_filtered():
    before = relearn(sending(RACK2, as_path=(LEAF1, SPINE1)), "leaf1", RACK2, "spine1", as_path=(SPINE1,))
    assert diff_of(before, edited(before.copy().bgp("leaf1", sent=(AdjRibOut(("spine1",), ()),)))).causes == ()


def test_missed_updates_leave_the_comparison_incomplete():
    diff = diff_of(sending(), fabric().bgp("leaf1", sent=(AdjRibOut(("spine1",), None),)))
    assert (diff.status, diff.causes) == ("error", ()) and "rmem_max" in diff.errors[0]


def numbered():
    return fabric().address("spine1", "leaf2", "10.9.0.1/24").address("leaf2", "spine1", "10.9.0.2/24")


def static(gateway):
    return numbered().route("spine1", OTHER, f"leaf2@{gateway}", protocol="boot")


def with_aggregate():
    return fabric().route("spine1", "10.0.0.0/8", "leaf1").route("leaf1", "10.0.0.0/8", type="blackhole")


def by_default():
    return numbered().route("leaf1", "0.0.0.0/0", "spine1")


def lan():
    return fabric().address("leaf2", "spine1", "10.9.0.2/24").route("spine1", "10.0.0.0/8", "leaf1")


@pytest.mark.parametrize(
    ("before", "after", "texts"),
    [
        (by_default(), by_default().address("leaf1", "lo", "10.9.0.129/25"), ["shadows 10.9.0.0/24"]),
        (by_default(), by_default().address("leaf1", "spine2", "10.9.5.1/16"), ["connected subnet that shadows"]),
        (by_default(), by_default().address("leaf1", "lo", "10.8.0.1/32"), []),
        (with_aggregate(), with_aggregate().address("spine1", "lo", "10.8.0.1/32"), []),
        (lan(), lan().address("spine1", "leaf2", "10.9.0.1/24"), []),
        (fabric().address("spine1", "lo", "10.8.0.1/32"), fabric(), ["a local address -> none"]),
        (static("10.9.0.2"), static("10.9.0.3"), ["a gateway that no neighbour has"]),
        (
            fabric().address("spine1", "leaf1", "10.9.0.1/24"),
            fabric().address("spine1", "leaf2", "10.9.0.1/24"),
            ["on the link to leaf1 -> on the link to leaf2"],
        ),
        (fabric(), fabric().kernel("leaf1", sysctls={"ipv4/ip_forward": "0"}), ["forwards IPv4 -> does not"]),
    ],
)
def test_losses_that_no_endpoint_shows(before, after, texts):
    for first in (before, stored(before)):
        changes = [each for each in diff_of(first, after).changes if each.rating != "harmless"]
        assert [each.rating for each in changes] == ["regression"] * len(texts)
        assert all(text in f"{each.before} -> {each.after}" for text, each in zip(texts, changes, strict=True))


def test_a_new_node_may_not_take_a_part_of_another_subnet():
    def grown(prefix):
        net = fabric(3).rack("leaf3", prefix).path("leaf3", prefix).converge()
        return net.address("leaf2", "spine1", "10.9.0.2/24")

    before = fabric().address("leaf2", "spine1", "10.9.0.2/24")
    assert diff_of(before, grown("10.8.0.128/25")).status == "passed"
    assert diff_of(before, grown("10.9.0.128/25")).status == "failed"


def test_a_baseline_without_the_newer_lines_gives_no_false_regression_and_says_what_it_lacks():
    def lab():
        net = relearn(sending(), "leaf1", RACK2, "spine1", "spine2", communities=("CUSTOMER",))
        return net.address("leaf1", "lo", "10.8.0.1/32").configure("leaf1", "bgp community alias 1:1 CUSTOMER")

    old = as_first_written(lab())
    paths = old.nodes["leaf1"].routes[RACK2].paths
    paths.update({sender: attributes | {"communities": "CUSTOMER"} for sender, attributes in paths.items()})
    diff = diff_of(old, edited(lab()))
    assert diff.causes == ()
    assert "does not record" in next(notes(diff))


def test_a_failure_that_was_not_looked_for_when_the_baseline_was_written_is_no_regression():
    net = relearn(fabric(), "leaf1", RACK2, "spine1").path("leaf1", RACK2, "spine2", used=False, as_path=(3, 2))
    net.configure("leaf1", "maximum-paths 2")
    diff = diff_of(stored(net, without=("forwards", "address", "failure unused-path")), net)
    assert (diff.causes, diff.standing) == ((), ("unused-path",))
    assert diff_of(stored(net, without=("failure unused-path",)), net).status == "failed"


def test_such_a_baseline_still_shows_a_shadow():
    after = by_default().address("leaf1", "lo", "10.9.0.129/25")
    assert outline(diff_of(as_first_written(by_default()), after)) == {"leaf1": ["regression unreachable leaf1"]}


def by_addresses(net):
    """A baseline whose derived intent has only each leaf's own address."""
    old = as_first_written(net)
    addresses = {each.replace(".0/24", ".1/32"): Destination(to.owners) for each, to in old.destinations.items()}
    return replace(old, destinations=addresses, declared=False)


def derived(net):
    return replace(side(net), declared=False)


def test_a_wider_default_intent_is_no_change_and_hides_no_loss():
    assert diff_of(by_addresses(fabric()), derived(fabric())).causes == ()
    broken = fabric().kernel("spine1", sysctls={"ipv4/conf/leaf1/forwarding": "0"})
    (change,) = diff_of(by_addresses(fabric()), derived(broken)).changes
    assert (change.kind, change.rating, change.prefixes) == ("unreachable", "regression", (RACK2,))


def test_such_a_baseline_cannot_date_a_fault_in_an_mtu():
    net = fabric().interface("leaf1", "spine1", mtu=1400)
    diff = diff_of(stored(net, without=("forwards", "address", "failure")), net)
    assert (diff.status, diff.causes) == ("error", ())
    assert "mtu-mismatch is new; store that side again" in diff.errors[0]


def test_a_run_that_did_not_record_bfd_excuses_it_only_where_neither_end_changed():
    def with_bfd_down(net):
        now, down = side(net), Finding("bfd-down", Severity.FAILURE, ("spine1",), "")
        return replace(now, steps={"baseline": replace(now.steps["baseline"], failures=(down,))}, older_run=False)

    old = replace(side(fabric()), older_run=True)
    assert diff_of(old, with_bfd_down(fabric())).standing == ("bfd-down",)
    assert diff_of(old, with_bfd_down(edited(fabric()))).status == "failed"
    assert diff_of(replace(old, older_run=False), with_bfd_down(fabric())).status == "failed"
