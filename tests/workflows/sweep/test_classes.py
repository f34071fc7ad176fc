"""Which failures may speak for which. Each difference between two routers must part them."""

from dataclasses import replace

import pytest

from fabriclab.labfile.load import load_lab
from fabriclab.model.fabric import Fabric, Port
from fabriclab.model.intent import Aggregate, Endpoint, Waiver
from fabriclab.model.kernel import MAIN_TABLE, HopGroup, KernelState, NextHop, RouteTable
from fabriclab.model.recording import Activity, NodeState, Snapshot, StepRecord
from fabriclab.model.scenario import StepSpec
from fabriclab.model.topology import FRR_CONF, FRR_DAEMONS, ExecLine, NodeFile
from fabriclab.workflows.sweep.symmetry.classes import plan_sweep

NOTHING_SEEN = StepRecord(StepSpec("baseline"), Snapshot({}))
ALL_ALIKE = "leaf1 leaf2 leaf3 | spine1 spine2 spine3"
LEAF2_APART = "leaf1 leaf3 | leaf2 | spine1 spine2 spine3"
SPINE2_APART = "leaf1 leaf2 leaf3 | spine1 spine3 | spine2"
BOTH_APART = "leaf1 leaf3 | leaf2 | spine1 spine3 | spine2"


def fabric(*overrides):
    return load_lab(
        "leaf-spine", ["fabric={kind: leaf-spine, leaves: 3, spines: 3}", "expect=[]", "scenarios={}", *overrides]
    )


@pytest.fixture(scope="module")
def lab():
    return fabric()


def plan_of(lab, depth=1, baseline=NOTHING_SEEN):
    return plan_sweep(lab, baseline, depth, symmetry=True)


def members(each):
    return [each.first, *(twin.failure for twin in each.twins)]


def alike(lab, **options):
    """The classes of node failures."""
    plan = plan_of(lab, **options)
    assert plan.no_symmetry is None
    classes = (members(each) for each in plan.classes if each.first.targets[0].kind == "node")
    return " | ".join(" ".join(sorted(failure.targets[0].names[0] for failure in each)) for each in classes)


def with_node(lab, name, **fields):
    nodes = lab.topology.nodes
    return replace(lab, topology=replace(lab.topology, nodes=nodes | {name: replace(nodes[name], **fields)}))


def with_file(lab, name, text, path=FRR_CONF):
    return with_node(lab, name, files=lab.topology.nodes[name].files | {path: NodeFile(text.encode(), f"{name}.conf")})


def config(lab, name):
    return lab.topology.nodes[name].files[FRR_CONF].content.decode()


def edited(lab, name, old, new):
    assert old in config(lab, name)
    return with_file(lab, name, config(lab, name).replace(old, new))


def appended(lab, text, *names):
    for name in names:
        lab = with_file(lab, name, config(lab, name) + text + "\n")
    return lab


def with_intent(lab, **fields):
    return replace(lab, intent=replace(lab.intent, **fields))


SPINES = "spine1", "spine2", "spine3"


def test_a_plain_fabric_has_one_class_each_of_links_leaves_and_spines(lab):
    assert [len(members(each)) for each in plan_of(lab).classes] == [9, 3, 3]
    assert alike(lab) == ALL_ALIKE


def test_pairs_of_failures_are_alike_only_if_they_meet_alike(lab):
    pairs = {each.first.name: len(members(each)) for each in plan_of(lab, 2).classes[3:]}
    first = "link leaf1:eth1 spine1:eth1 + "
    assert pairs == {
        first + "link leaf1:eth2 spine2:eth1": 9,
        first + "link leaf2:eth1 spine1:eth2": 9,
        first + "link leaf2:eth2 spine2:eth2": 18,
        first + "node leaf2": 18,
        first + "node spine2": 18,
        "node leaf1 + node leaf2": 3,
        "node leaf1 + node spine1": 9,
        "node spine1 + node spine2": 3,
    }


@pytest.mark.parametrize(
    ("lossless", "classes"),
    [
        ("{detour: {}}", ALL_ALIKE),
        ("{detour: {nodes: [leaf2]}}", LEAF2_APART),
        ("{ports: {'leaf2:eth2': {pfc: []}}}", BOTH_APART),
        ("{ports: {'spine2:*': {priorities: {26: 0}}}}", SPINE2_APART),
        ("{endpoints: [leaf1, leaf3]}", LEAF2_APART),
    ],
)
def test_whatever_can_make_or_break_a_buffer_cycle_parts_routers(lossless, classes):
    assert alike(fabric(f"lossless={lossless}")) == classes


def test_a_twins_renaming_leads_to_it_step_by_step(lab):
    def nodes(failure):
        return [name.partition(":")[0] for target in failure.targets for name in target.names]

    for each in plan_of(lab, 2).classes:
        for twin in each.twins:
            assert [twin.renamed.get(name, name) for name in nodes(each.first)] == nodes(twin.failure)


@pytest.mark.parametrize("name", ["leaf2", "spine2"])
def test_leaving_out_any_one_line_parts_a_router_from_the_others(lab, name):
    lines = config(lab, name).splitlines()
    said = [number for number, line in enumerate(lines) if line[0] != "!" and "description" not in line]
    assert len(said) > 40
    for number in said:
        plan = plan_of(with_file(lab, name, "\n".join(lines[:number] + lines[number + 1 :])))
        own = next(members(each) for each in plan.classes if f"node {name}" in [one.name for one in members(each)])
        assert len(own) == 1, lines[number]


@pytest.mark.parametrize(
    ("name", "old", "new", "classes"),
    [
        ("spine2", "set local-preference 50", "set local-preference 51", SPINE2_APART),
        ("spine2", "permit 65000:102", "permit 65000:103", SPINE2_APART),
        ("spine2", "route-map TO-DOWN permit 70", "route-map TO-DOWN deny 70", SPINE2_APART),
        ("spine2", "router bgp 4220000002", "router bgp 65002", SPINE2_APART),
        ("spine2", "router bgp 4220000002", "router bgp 4210000002", BOTH_APART),
        ("spine2", "router-id 172.18.0.2", "router-id 172.17.0.2", BOTH_APART),
        ("spine2", "router bgp 4220000002", "router bgp 4220000001", "leaf1 leaf2 leaf3 | spine1 spine2 | spine3"),
        ("spine2", " neighbor eth2 description leaf2", " neighbor eth2 shutdown", BOTH_APART),
        ("leaf2", "network 10.0.2.0/24", "network 10.0.2.0/25", LEAF2_APART),
        ("leaf2", "network 10.0.2.0/24", "network 10.0.9.0/24", LEAF2_APART),
        ("leaf2", "address 10.0.2.1/24", "address 10.0.2.255/24", LEAF2_APART),
        ("leaf2", "set extcommunity bandwidth 1", "set extcommunity bandwidth 2", LEAF2_APART),
        # What no router can tell.
        ("spine2", "description leaf2", "description the second rack", ALL_ALIKE),
        ("spine2", " coalesce-time 0\n", "! A comment.\n\n    coalesce-time   0\n", ALL_ALIKE),
        ("spine2", "router bgp 4220000002", "router bgp 4229999999", ALL_ALIKE),
        ("spine2", "router-id 172.18.0.2", "router-id 192.0.2.2", ALL_ALIKE),
    ],
)
def test_one_edited_line(lab, name, old, new, classes):
    assert alike(edited(lab, name, old, new)) == classes


@pytest.mark.parametrize(
    ("line", "classes"),
    [
        ("ip prefix-list A seq 5 deny 10.0.2.0/24", LEAF2_APART),
        ("ip prefix-list A seq 5 deny 10.0.2.128/25", LEAF2_APART),
        ("ip prefix-list A seq 5 permit 10.0.2.0/23 le 24", "leaf1 | leaf2 leaf3 | spine1 spine2 spine3"),
        ("ip prefix-list A seq 5 permit 10.0.0.0/16 le 24", ALL_ALIKE),
        ("ipv6 route fd00:0:0:2::/64 blackhole 250", LEAF2_APART),
        ("bgp as-path access-list A seq 5 deny _4210000002$", LEAF2_APART),
        ("route-map A permit 1\n set as-path prepend 4210000002", LEAF2_APART),
        ("route-map A permit 1\n match interface eth2", LEAF2_APART),
        ("interface eth2\n shutdown", LEAF2_APART),
    ],
)
def test_the_same_line_on_every_spine_can_single_out_a_leaf(lab, line, classes):
    assert alike(appended(lab, line, *SPINES)) == classes


@pytest.mark.parametrize(
    ("one", "other", "classes"),
    [
        ("ip prefix-list A permit any", "ip prefix-list A deny 10.0.0.0/8 le 32", SPINE2_APART),
        ("network 192.0.2.0/24", "ip route 198.51.100.0/24 blackhole", SPINE2_APART),  # The second ends the block.
        ("network 192.0.2.0/24", "network 198.51.100.0/24", ALL_ALIKE),
    ],
)
def test_two_lines_in_the_other_order(lab, one, other, classes):
    lab = appended(lab, f"router bgp\n{one}\n{other}", "spine1", "spine3")
    assert alike(appended(lab, f"router bgp\n{other}\n{one}", "spine2")) == classes


@pytest.mark.parametrize(
    "fields",
    [
        {"sysctls": {"net.ipv4.ip_forward": "0"}},
        {"exec": (ExecLine("ip route add 192.0.2.0/24 dev lo"),)},
        {"image": "frrouting/frr:10.3.0"},
        {"env": {"A": "1"}},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_what_else_a_node_is_given(lab, fields):
    assert alike(with_node(lab, "spine2", **fields)) == SPINE2_APART


def test_another_daemon(lab):
    assert alike(with_file(lab, "spine2", "bgpd=yes\nbfdd=yes\n", FRR_DAEMONS)) == SPINE2_APART


@pytest.mark.parametrize("fields", [{"speed": 10**11}, {"mtu": 1500}, {"backup": True}, {"delay_ms": 1.0}], ids=str)
def test_one_different_link(lab, fields):
    graph = lab.intent.fabric
    links = tuple(replace(link, **fields) if link.a == Port("leaf2", "eth2") else link for link in graph.links)
    assert alike(with_intent(lab, fabric=Fabric(graph.nodes, links))) == BOTH_APART


@pytest.mark.parametrize("fields", [{"role": "border"}, {"tier": 3}, {"region": "east"}], ids=str)
def test_one_node_with_another_place(lab, fields):
    graph = lab.intent.fabric
    nodes = graph.nodes | {"spine2": replace(graph.nodes["spine2"], **fields)}
    assert alike(with_intent(lab, fabric=Fabric(nodes, graph.links))) == SPINE2_APART


@pytest.mark.parametrize(
    ("fields", "classes"),
    [
        ({"endpoints": tuple(Endpoint(f"r{n}", f"leaf{n}", (f"10.0.{n}.0/24",)) for n in (1, 3))}, LEAF2_APART),
        ({"isolated": (("leaf1", "leaf3"),)}, LEAF2_APART),
        ({"domains": {"feed": ("leaf2", "spine2")}}, BOTH_APART),
        ({"detours": (("spine1", "spine3"),)}, SPINE2_APART),
        ({"waivers": (Waiver("black-hole", "known", ("spine2",)),)}, SPINE2_APART),
        ({"waivers": (Waiver("black-hole", "known"),)}, ALL_ALIKE),
        ({"aggregates": (Aggregate("spine2", "10.0.0.0/16", ("10.0.2.0/24",), ("leaf1", "leaf3")),)}, BOTH_APART),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_one_difference_in_the_intent(lab, fields, classes):
    assert alike(with_intent(lab, **fields)) == classes


@pytest.mark.parametrize(
    ("setting", "classes"),
    [
        ("start=[{drain: node spine2}]", SPINE2_APART),
        ("start=[{fail: link leaf2 spine2}]", BOTH_APART),
        ("probes.watch=[{from: leaf1, to: leaf2}]", "leaf1 | leaf2 | leaf3 | spine1 spine2 spine3"),
        ("traffic.demands.a={pattern: incast, from: [leaf1, leaf3], to: leaf2}", LEAF2_APART),
        ("traffic.demands.a={pattern: all-to-all}", ALL_ALIKE),
        ("injectors.wan={attach: [leaf2], asn: 64512}", LEAF2_APART + " | wan"),
    ],
)
def test_one_setting_of_the_lab_file(setting, classes):
    assert alike(fabric(setting)) == classes


def with_commands(lab, *commands, on=("leaf1", "leaf2", "leaf3")):
    """A command may have `{n}`, the node's number."""
    for name in on:
        added = (ExecLine(command.replace("{n}", name[-1])) for command in commands)
        lab = with_node(lab, name, exec=(*lab.topology.nodes[name].exec, *added))
    return lab


def with_command_edited(lab, name, old, new):
    lines = lab.topology.nodes[name].exec
    assert any(old in line.command for line in lines)
    return with_node(lab, name, exec=tuple(ExecLine(line.command.replace(old, new)) for line in lines))


@pytest.fixture(scope="module")
def shared():
    """With two tenants, and on each leaf a management VRF, a bond, VLANs and firewall rules."""
    lab = with_commands(
        fabric("fabric.tenants=[red, blue]"),
        "ip link add mgmt type vrf table 5",
        "ip link set eth0 master mgmt",
        "ip link add bond0 type bond mode 802.3ad miimon 100",
        "bridge vlan add dev bond0 vid 10 pvid untagged",
        "ip link add link bond0 name vlan20 type vlan id 20",
        "nft add table inet guard",
        "nft 'add chain inet guard rules { type filter hook forward priority 0 ; }'",
        "nft add rule inet guard rules ip saddr 100.65.{n}.0/24 udp dport 53 drop",
        "iptables -A FORWARD -d 10.0.{n}.0/24 -j DROP",
    )
    return appended(lab, "vrf mgmt\n ip route 0.0.0.0/0 172.20.20.1\nexit-vrf", *lab.topology.nodes)


def test_tenants_and_a_management_vrf_part_no_routers(shared):
    assert [len(members(each)) for each in plan_of(shared).classes] == [9, 3, 3]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("id 10001", "id 10003"),
        ("local 10.0.2.1", "local 10.0.2.2"),
        ("master red", "master blue"),
        ("table 1001", "table 1003"),
        ("802.3ad", "active-backup"),
        ("vid 10", "vid 11"),
        ("id 20", "id 21"),
        ("dport 53", "dport 4791"),
        ("saddr 100.65", "saddr 100.66"),
        ("address 02:", "address 03:"),
    ],
)
def test_a_device_or_rule_that_differs_parts_its_router(shared, old, new):
    assert alike(with_command_edited(shared, "leaf2", old, new)) == LEAF2_APART


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("vni 10001", "vni 10003"),
        ("import 65000:10001", "import 65000:10002"),
        ("export 65000:10001", "export 65001:10001"),
        ("  advertise ipv6 unicast\n", ""),
    ],
)
def test_an_overlay_line_that_differs_parts_its_router(shared, old, new):
    assert alike(edited(shared, "leaf2", old, new)) == LEAF2_APART


def test_what_every_spine_says_of_one_leaf_parts_that_leaf(shared):
    rule = with_commands(shared, "iptables -A FORWARD -d 10.0.2.1 -p udp --dport 4789 -j DROP", on=SPINES)
    derived = appended(shared, f"route-target import {4210000002 % 2**16}:10001", *SPINES)
    isolated = with_intent(shared, isolated_tenants=(("red-leaf2", "blue"),))
    assert {alike(each) for each in (rule, derived, isolated)} == {LEAF2_APART}


def test_leaves_that_share_a_router_mac_are_not_like_the_third(shared):
    lab = with_command_edited(shared, "leaf3", "0a:00:03:01", "0A:00:01:01")
    assert alike(lab) == LEAF2_APART


@pytest.mark.parametrize(
    "command",
    [
        "nft add rule inet guard rules iifname eth1* drop",
        "nft add rule inet guard rules ip daddr 10.0.1.0-10.0.2.9 drop",
        "nft add rule inet guard rules iif 3 drop",
        "iptables -A FORWARD -d 10.0.2.0/255.0.255.0 -j DROP",
        "ip link set br0 type bridge stp_state 1",
    ],
)
def test_a_command_that_could_tell_nodes_apart_unseen_stops_inference(lab, command):
    assert "is not understood" in plan_of(with_commands(lab, command)).no_symmetry


def test_a_router_that_forwards_otherwise_is_apart_whatever_its_config(lab):
    def routing(*hops):
        group = HopGroup(tuple(NextHop(hop, "fe80::1") for hop in hops))
        return NodeState(KernelState({}, {MAIN_TABLE: RouteTable.of([("0.0.0.0/0", group)])}))

    every = routing("eth1", "eth2", "eth3")
    seen = Snapshot({"leaf1": every, "leaf2": routing("eth1", "eth3"), "leaf3": every})
    assert alike(lab, baseline=replace(NOTHING_SEEN, snapshot=seen)) == BOTH_APART


@pytest.mark.parametrize(
    "line",
    [
        "router ospf",
        "bgp as-path access-list A seq 5 deny 2$",  # The last digit of leaf2's ASN.
        "access-list A seq 5 deny 10.0.2.0 0.0.1.255",
        "ip prefix-list A seq 5 deny 10.0.2.1/24",
        "neighbor eth1 maximum-prefix-out 2",
    ],
)
def test_a_line_that_is_not_understood_stops_all_inference_even_if_every_spine_has_it(lab, line):
    plan = plan_of(appended(lab, line, *SPINES))
    assert plan.no_symmetry == f"spine1.conf:{len(config(lab, 'spine1').splitlines()) + 1}: `{line}` is not understood"
    assert len(plan.classes) == 15


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda lab: with_node(lab, "leaf1", exec=(ExecLine("sh /setup.sh"),)), "`sh /setup.sh` is not understood"),
        (lambda lab: with_file(lab, "leaf1", "", "/etc/nftables.conf"), "a file of leaf1, is not understood"),
        (lambda lab: with_file(lab, "leaf1", 'bgpd_options="-M rpki"', FRR_DAEMONS), 'rpki"` is not understood'),
        (lambda _: fabric("budget.loss=1s"), "the lab has a budget"),
    ],
    ids=["command", "file", "daemon option", "budget"],
)
def test_other_reasons_to_infer_nothing(lab, change, reason):
    plan = plan_of(change(lab))
    assert reason in plan.no_symmetry
    assert len(plan.classes) == 15


@pytest.mark.parametrize(
    "fields",
    [
        {"unsettled": (Activity("leaf1", "routes still change"),)},
        {"snapshot": Snapshot({}, unobserved={"leaf1": "gone"})},
    ],
)
def test_nothing_is_inferred_from_a_baseline_that_was_not_seen_whole(lab, fields):
    plan = plan_of(lab, baseline=replace(NOTHING_SEEN, **fields))
    assert (plan.no_symmetry, len(plan.classes)) == ("the baseline was not seen settled", 15)


@pytest.mark.parametrize(("name", "failures", "classes"), [("leaf-spine", 30, 4), ("torus", 108, 2), ("bag", 65, 53)])
def test_the_lines_of_the_bundled_policies_are_understood(name, failures, classes):
    plan = plan_of(load_lab(name))
    assert (plan.no_symmetry, sum(len(members(each)) for each in plan.classes)) == (None, failures)
    assert len(plan.classes) <= classes


@pytest.mark.parametrize(
    ("rule", "classes"),
    [
        ("route: {at: spine2, prefix: 10.0.0.0/8 le 24}", ALL_ALIKE),
        ("route: {at: 'spine*', prefix: 10.0.0.0/8 le 24, next_hops: 1, always: true}", ALL_ALIKE),
        ("route: {at: spine2, prefix: 10.0.0.0/8 le 24, always: true}", SPINE2_APART),
        ("route: {at: 'spine*', prefix: 10.0.2.0/24, always: true}", LEAF2_APART),
        ("not_advertised: {from: leaf2, to: '*2', prefix: 0.0.0.0/0 ge 25, always: true}", BOTH_APART),
        ("reachable: {from: 'leaf*', to: 10.0.2.9, always: true}", LEAF2_APART),
        ("split: {from: 'leaf*', to: leaf2, shares: {spine2: 33%}, always: true}", BOTH_APART),
    ],
)
def test_a_standing_rule_parts_what_it_names(rule, classes):
    assert alike(fabric(f"expect=[{rule}]")) == classes


def test_nothing_is_inferred_under_a_standing_rule_that_sees_tie_breaks():
    rule = "no_route: {at: 'spine*', prefix: 10.0.0.0/8 le 24, via: 'leaf*', always: true}"
    assert "tie-break" in plan_of(fabric(f"expect=[{rule}]")).no_symmetry
