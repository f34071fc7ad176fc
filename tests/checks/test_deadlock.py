from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fabriclab.checks.forwarding import check_black_holes, check_loops
from fabriclab.checks.lossless import check
from fabriclab.model.errors import InputError, Origin
from fabriclab.model.lossless import DSCPS, Lossless, NodeQos, PortQos
from fabriclab.model.result import Severity
from tests.builders import TIERS, Net, clos
from tests.lossless_builders import declare, grave
from tests.overlay_builders import Overlay, underlay, vtep

DETOUR = 34
PORT = PortQos(
    tuple({26: 3, DETOUR: 4}.get(dscp, 0) for dscp in DSCPS),
    pfc=(3, 4),
    obeys=(3, 4),
    link_pause=False,
    willing=False,
    origins={"": Origin("lab.yml", 7, "lossless")},
)
LOSSY = replace(PORT, pfc=(), obeys=())
PLAIN, REMARKING = NodeQos(PORT), NodeQos(PORT, detour_dscp=DETOUR)


def deadlocks(net, default=PLAIN, **nodes):
    net.intent_fields["lossless"] = Lossless(nodes, default, declared=True)
    return [each for each in check(net.context()).findings if each.code == "pfc-deadlock"]


def clockwise(size=4):
    names = [f"r{number}" for number in range(1, size + 1)]
    following = dict(zip(names, [*names[1:], names[0]], strict=True))
    net = Net(*(f"{near} {far}" for near, far in following.items()))
    for number, name in enumerate(names, 1):
        net.rack(name, f"10.1.{number}.0/24")
        for other in set(names) - {name}:
            net.route(other, f"10.1.{number}.0/24", following[other])
    return net


def bounced(net, prefix="10.1.{}.0/24"):
    """leaf1 has lost spine1 and leaf2 has lost spine2, so each reaches the other through leaf3 and leaf4."""
    for lost, kept in ((1, 2), (2, 1)):
        net.cut(f"leaf{lost}:spine{lost}").route(f"spine{lost}", prefix.format(lost), "leaf3", "leaf4")
        for other in {1, 2, 3, 4} - {lost}:
            net.route(f"leaf{lost}", prefix.format(other), f"spine{kept}")
    for lost, kept in ((1, 2), (2, 1)):
        for leaf in ("leaf3", "leaf4"):
            net.route(leaf, prefix.format(lost), f"spine{kept}")
    return net


def detoured(leaves=4):
    net = Net(*(f"leaf{leaf} spine{spine}" for leaf in range(1, leaves + 1) for spine in (1, 2)), tiers=TIERS)
    for leaf in range(1, leaves + 1):
        net.rack(f"leaf{leaf}", f"10.1.{leaf}.0/24")
    return net.cut("leaf1:spine1").cut("leaf2:spine2").converge()


def test_a_clockwise_ring_can_deadlock_without_a_routing_loop():
    net = clockwise()
    (finding,) = deadlocks(net)
    assert check_loops(net.context()).findings == check_black_holes(net.context()).findings == ()
    assert (finding.severity, finding.path) == (Severity.FAILURE, ("r1", "r2", "r3", "r4", "r1"))
    assert "priority 3" in finding.message and "a risk and not a certainty" in finding.message
    assert "r1:r2 > r2:r1, r2:r3 > r3:r2, r3:r4 > r4:r3 and r4:r1 > r1:r4." in finding.message
    assert finding.cause.startswith("r1's bgp route for 10.1.2.0/24 sends traffic from r4 on to r2; r2's")
    assert [(each.file, each.line) for each in finding.locations] == [("lab.yml", 7)]


def test_links_in_a_circle_are_no_cycle_while_no_traffic_takes_two_in_a_row():
    net = clockwise(3)
    assert deadlocks(net)
    assert not deadlocks(net.converge())


def test_a_healthy_clos_passes():
    assert not deadlocks(clos(4, 3))


@pytest.mark.parametrize(
    ("port", "found"),
    [
        (LOSSY, None),
        (replace(PORT, pfc=(4,)), None),
        (replace(PORT, priorities=(0,) * 64), None),
        (replace(PORT, pfc=None), Severity.ERROR),
        (replace(PORT, priorities=None), Severity.ERROR),
    ],
)
def test_a_hop_without_pfc_breaks_the_chain_and_an_unknown_one_is_no_pass(port, found):
    findings = deadlocks(clockwise(), r2=NodeQos(PORT, {"r1": port}))
    assert [each.severity for each in findings] == [found] * bool(found)
    assert all("unknown whether" in each.message for each in findings)


def test_a_sender_that_ignores_pauses_breaks_the_chain():
    assert not deadlocks(clockwise(), r1=NodeQos(PORT, {"r2": replace(PORT, obeys=())}))


def test_a_willing_port_pauses_what_its_far_end_advertises():
    offering, willing = NodeQos(replace(PORT, advertises=True)), NodeQos(replace(LOSSY, willing=True))
    assert [each.severity for each in deadlocks(clockwise(), offering, r2=willing)] == [Severity.FAILURE]
    assert not deadlocks(clockwise(), NodeQos(replace(PORT, advertises=False)), r2=willing)


def test_pause_frames_for_the_whole_link_hold_the_chain_together():
    paused = NodeQos(replace(LOSSY, link_pause=True))
    assert deadlocks(clockwise(), paused)


def test_a_rewrite_into_a_second_priority_cuts_a_ring():
    dateline = NodeQos(PORT, {"r2": replace(PORT, rewrites={3: DETOUR})})
    assert not deadlocks(clockwise(), r1=dateline)


def test_hosts_do_not_forward():
    net = Overlay(*(f"host{host} leaf{leaf}" for host in (1, 2) for leaf in (1, 2)), tiers=TIERS)
    for host in (1, 2):
        net.rack(f"host{host}", f"10.1.{host}.0/24")
    assert not deadlocks(net.converge())


def test_two_detours_close_a_cycle_and_their_routes_are_named_first():
    (finding,) = deadlocks(detoured())
    assert set(finding.nodes) == {"leaf3", "leaf4", "spine1", "spine2"}
    first, second = finding.cause.split("; ")[:2]
    assert first.startswith(("leaf3's", "leaf4's")) and "turns traffic from spine" in first and "turns" in second
    assert "`lossless.detour`" in finding.advice
    assert not deadlocks(detoured(3))


def test_a_class_for_detours_breaks_the_cycle_only_where_it_is_written_and_kept_apart():
    assert not deadlocks(detoured(), REMARKING)
    assert not deadlocks(detoured(), leaf3=REMARKING)
    assert deadlocks(detoured(5), leaf3=REMARKING)
    assert deadlocks(detoured(), spine1=REMARKING, spine2=REMARKING)
    same = replace(PORT, priorities=tuple(3 * bool(each) for each in PORT.priorities))
    (finding,) = deadlocks(detoured(), replace(REMARKING, default=same))
    assert "a priority of their own" in finding.advice


def declared(net, text):
    """The findings under a lab file's `lossless`, apart from the warning about unknown settings."""
    return [each for each in check(declare(net, text).context()).findings if each.code != "lossless-unknown"]


def test_a_lab_file_declares_the_class_for_all_switches_or_for_some():
    assert [each.code for each in declared(detoured(), "{}")] == ["pfc-deadlock"]
    assert declared(detoured(), "{detour: {}}") == declared(detoured(), "{detour: {nodes: [leaf*]}}") == []
    assert "detours move to DSCP 34 in priority 4" in check(declare(detoured(), "{detour: {}}").context()).summary
    assert [each.code for each in declared(detoured(), "{detour: {nodes: [leaf1, spine*]}}")] == ["pfc-deadlock"]


@pytest.mark.parametrize(
    ("setting", "code"),
    [
        ("priorities: {34: 0}", "not-lossless"),
        ("ets: {0: 10%, 3: 90%}", "starved-queue"),
    ],
)
def test_the_class_is_checked_on_the_hops_that_detours_take_and_on_no_other(setting, code):
    text = "{detour: {}, ports: {'%s': {%s}}}"
    (finding,) = grave(declare(detoured(), text % ("spine2:leaf1", setting)))
    assert finding.code == code and finding.message.startswith("on a detour, ") and "spine2:leaf1" in finding.message
    assert grave(declare(clos(4, 2), text % ("spine2:leaf1", setting))) == []
    assert grave(declare(detoured(), text % ("leaf1:spine1", setting))) == []


def test_lossy_detours_cannot_deadlock_and_are_a_warning_while_they_carry_traffic():
    (finding,) = declared(detoured(), "{detour: {lossless: false}}")
    assert (finding.code, finding.severity) == ("not-lossless", Severity.WARNING)
    assert declared(clos(4, 2), "{detour: {lossless: false}}") == []


def test_other_lossless_traffic_has_cycles_of_its_own():
    text = "{detour: {}, others: {storage: {dscp: 10, priority: 1, lossless: %s}}}"
    (finding,) = declared(detoured(), text % "true")
    assert "in priority 1," in finding.message and "moves only RoCE" in finding.advice
    assert declared(detoured(), text % "false") == []


@pytest.mark.parametrize(
    ("net", "text", "cause"),
    [
        (clos, "{detour: {priority: 3}}", "another `priority`"),
        (clos, "{detour: {dscp: 0}}", "a `dscp` of their own"),
        (clos, "{detour: {dscp: 48}}", "a `dscp` of their own"),
        (clos, "{detour: {}, pfc: [3]}", "the priority of detours"),
        (clos, "{detour: {nodes: [laef1]}}", "laef1"),
        (clockwise, "{detour: {}}", "`tier`"),
    ],
)
def test_a_class_that_could_break_no_cycle_is_refused(net, text, cause):
    with pytest.raises(InputError, match=cause):
        declare(net(), text)


def tunnelled():
    net = underlay(4, 2, *(f"leaf{number} host{number}" for number in range(1, 5)))
    net.l3vni("red", 100, **{f"leaf{number}": f"10.1.{number}.0/24" for number in range(1, 5)})
    for number in range(1, 5):
        net.attach(f"host{number}", f"leaf{number}", f"10.1.{number}.10/24", "red")
    return net


def test_a_cycle_under_tunnels_follows_the_outer_dscp():
    assert not deadlocks(tunnelled())
    net = bounced(tunnelled(), vtep("leaf{}") + "/32")
    (finding,) = deadlocks(net, replace(PLAIN, tunnel_dscp="copy"))
    assert "route for 10.0.0." in finding.cause and "turns tunnelled traffic" in finding.cause
    assert not deadlocks(net, replace(PLAIN, tunnel_dscp=0))
    assert "priority 4" in deadlocks(net, replace(PLAIN, tunnel_dscp=DETOUR))[0].message
    assert not deadlocks(net, replace(REMARKING, tunnel_dscp="copy"))


def test_a_rewrite_far_from_a_cycle_decides_its_priority():
    net = clockwise()
    names = [f"r{number}" for number in range(1, 5)]
    wide = Net(*net.fabric.links, *(f"{name} edge-{name}" for name in names), *(f"edge-{x} rack-{x}" for x in names))
    for number, name in enumerate(names, 1):
        wide.rack(f"rack-{name}", f"10.1.{number}.0/24")
    wide.converge()
    for number, name in enumerate(names, 1):
        for place, other in enumerate(names):
            if other != name:
                wide.route(other, f"10.1.{number}.0/24", names[(place + 1) % 4])
    rewriting = dict.fromkeys((f"edge-{name}" for name in names), NodeQos(replace(PORT, rewrites={3: DETOUR})))
    assert ["in priority 3," in each.message for each in deadlocks(wide)] == [True]
    assert ["in priority 4," in each.message for each in deadlocks(wide, **rewriting)] == [True]


def test_a_cycle_may_pass_a_bridge():
    net = Overlay("r1 switch", "switch r2", "r2 r3", "r3 r1").bridge("switch", "br", "r1", "r2")
    net.address("r1", "switch", "10.9.0.1/24").address("r2", "switch", "10.9.0.2/24")
    for number in (1, 2, 3):
        net.rack(f"r{number}", f"10.1.{number}.0/24")
        for name, hop in {"r1": "switch@10.9.0.2", "r2": "r3", "r3": "r1"}.items():
            if name != f"r{number}":
                net.route(name, f"10.1.{number}.0/24", hop)
    (finding,) = deadlocks(net)
    assert "switch bridges traffic for" in finding.cause
    assert not deadlocks(net, switch=NodeQos(LOSSY))


NAMES = ("leaf1", "leaf2", "leaf3", "spine1", "spine2")
LINKS = [*(f"{leaf} {spine}" for leaf in NAMES[:3] for spine in NAMES[3:]), "leaf1 leaf2", "spine1 spine2"]


def every_path(routes, path):
    """Each way to the destination, as the nodes on it."""
    if path[-1] not in routes:
        yield path
    for following in routes.get(path[-1], ()):
        yield from every_path(routes, [*path, following])


def on_cycles(edges):
    """The vertices that lead back to themselves."""
    while more := {(a, d) for a, b in edges for c, d in edges if b == c} - edges:
        edges = edges | more
    return {a for a, b in edges if a == b}


@settings(max_examples=60)
@given(st.data())
def test_the_check_agrees_with_following_every_path(data):
    net, tier = Net(*LINKS, tiers=TIERS), {name: name.startswith("spine") for name in NAMES}
    peers = {name: [port.interface for port in ports] for name, ports in net.fabric.ports_of.items()}
    remarking = data.draw(st.sets(st.sampled_from(NAMES), max_size=3))
    lossy = data.draw(st.sets(st.sampled_from([(a, b) for a in NAMES for b in peers[a]]), max_size=2))
    chance, edges = data.draw(st.randoms(use_true_random=True)), set()
    for number, owner in enumerate(NAMES):
        net.rack(owner, f"10.1.{number}.0/24")
        placed, routes = [owner], {}
        while left := [name for name in NAMES if name not in placed and set(peers[name]) & set(placed)]:
            name = chance.choice(left)
            ways = [each for each in peers[name] if each in placed]
            routes[name] = chance.sample(ways, chance.randint(1, len(ways)))
            net.route(name, f"10.1.{number}.0/24", *routes[name])
            placed.append(name)
        for path in (path for source in routes for path in every_path(routes, [source])):
            buffers, priority = [(path[1], path[0], 3)], 3
            for before, here, after in zip(path, path[1:], path[2:], strict=False):
                if here in remarking and tier[before] >= tier[here] <= tier[after]:
                    priority = 4
                buffers.append((after, here, priority))
            edges |= {(a, b) for a, b in pairwise(buffers) if lossy.isdisjoint((a[:2], b[:2]))}
    nodes = {
        name: replace(
            REMARKING if name in remarking else PLAIN,
            ports={peer: replace(PORT, pfc=()) for node, peer in lossy if node == name},
        )
        for name in NAMES
    }
    findings = deadlocks(net, **nodes)
    assert {node for each in findings for node in each.nodes} == {node for node, _, _ in on_cycles(edges)}
