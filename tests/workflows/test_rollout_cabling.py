"""Planning and judging a rollout that changes nodes, links or devices."""

import pytest

from fabriclab.checks import endpoints
from fabriclab.checks.context import StepContext
from fabriclab.checks.forwarding import check_black_holes
from fabriclab.labfile.load import load_lab
from fabriclab.model.errors import InputError
from fabriclab.model.result import Severity
from fabriclab.model.scenario import InFlux
from fabriclab.workflows.rollout.change import with_stranded_nodes
from fabriclab.workflows.rollout.plan import last_stage, plan_rollout
from tests.builders import Net, clos, codes, recording
from tests.rollout_labs import FABRIC, THIRD_RACK, topology, without
from tests.switch_labs import CABLES, write_fabric

MOVED = (*without("l2:eth2 s2:eth2"), "l2:eth2 s2:eth5")
CROSSED = (*without("l1:eth2 s2:eth1", "l2:eth2 s2:eth2"), "l1:eth2 s2:eth2", "l2:eth2 s2:eth1")
REPLACED = tuple(each.replace("s2", "s3") for each in FABRIC)


@pytest.fixture
def plan(tmp_path):
    def steps(before, after, stages=(), drain=False):
        old, new = (load_lab(topology(tmp_path / name, **keys)) for name, keys in (("a", before), ("b", after)))
        _, scenario = plan_rollout(old, with_stranded_nodes(old, new), stages, "node", drain)
        return scenario.steps[: last_stage(scenario) + 1], scenario.steps[last_stage(scenario) + 1 :]

    return steps


@pytest.mark.parametrize(
    ("before", "after", "stages", "names"),
    [
        (FABRIC, FABRIC + THIRD_RACK, [], "add node l3, apply node s1, apply node s2"),
        (FABRIC + THIRD_RACK, FABRIC, [], "apply node s1, apply node s2, remove node l3"),
        (FABRIC, FABRIC + THIRD_RACK, ["node s*", "node l3", "node h3"], "apply node s*, add node l3, add node h3"),
        (FABRIC, without("l2:eth2 s2:eth2"), [], "apply node s2, apply node l2, remove link l2:eth2 s2:eth2"),
        (FABRIC, without("l2:eth2 s2:eth2"), ["link s2 l*"], "remove link s2 l*, apply node s2, apply node l2"),
        (FABRIC, MOVED, [], "move link l2:eth2 s2:eth5, apply node s2"),
        (FABRIC, MOVED, ["link s2:eth2", "node s2"], "remove link s2:eth2, apply node s2, add link l2:eth2 s2:eth5"),
        (FABRIC, CROSSED, [], "move link l1:eth2 s2:eth2 and 1 more"),
        (FABRIC, REPLACED, [], "add node s3"),
    ],
)
def test_the_order_of_the_stages(plan, before, after, stages, names):
    there, back = plan({"cables": before}, {"cables": after}, stages)
    assert ", ".join(step.name for step in there) == names
    assert [step.name.removeprefix("roll back ") for step in back] == [x.name.split(" ", 1)[1] for x in there[::-1]]
    assert [step.action.alteration for step in back if step.action.alteration][-1].altered == ()


def test_what_goes_is_drained_first(plan):
    there, back = plan({"cables": FABRIC + THIRD_RACK}, {"cables": without("l2:eth2 s2:eth2")}, drain=True)
    assert [step.name for step in there[:3]] == ["drain node l3", "drain link l2:eth2 s2:eth2", "drain node s1"]
    assert back[0].name == "roll back node l3"


def test_a_node_that_loses_its_last_link_stays(plan):
    (step,), _ = plan({}, {"cables": without("h2:eth1 l2:eth9"), "configured": FABRIC})
    assert step.action.alteration.stopped == () and step.intent.fabric.ports_of["h2"] == []


def commands(step, node):
    change = step.action.alteration.devices[node]
    return [*change.undo, *(line.command for line in change.do)]


def test_a_ports_address_and_routes_come_with_its_cable(plan):
    (step,), _ = plan({}, {"cables": (*without("h1:eth1 l1:eth9"), "h1:eth1 l1:eth8")})
    assert commands(step, "l1") == ["ip addr add 10.1.1.1/24 dev eth8"]
    assert commands(step, "h1")[1:] == ["ip addr add 10.1.1.10/24 dev eth1", "ip route add default via 10.1.1.1"]


BRIDGE = "ip link add br0 type bridge"
VLAN = "bridge vlan add dev eth9 vid "


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ([], ["ip link set eth1 mtu 1500"], ["ip link set eth1 mtu 1500"]),
        (["ip link set eth1 mtu 1500"], [], ["ip link set dev eth1 mtu 9500"]),
        (
            ["sh -c 'ip a add 192.0.2.1/32 dev lo && ip link set lo up'"],
            ["ip link set lo up"],
            ["ip a del 192.0.2.1/32 dev lo"],
        ),
        (
            [VLAN + "10-14"],
            [VLAN + "10", VLAN + "14"],
            ["bridge vlan del dev eth9 vid 11-13", VLAN + "10", VLAN + "14"],
        ),
        (
            [BRIDGE, "ip link set eth1 master br0"],
            [],
            ["ip link set dev eth1 nomaster", "ip link set dev eth1 up", "ip link del br0"],
        ),
        (["sysctl -w net.ipv4.ip_forward=1"], ["sysctl -w net.ipv4.ip_forward=0"], ["sysctl -w net.ipv4.ip_forward=0"]),
        (["ip route add 10.9.0.0/16 dev eth1 scope link"], [], ["ip route del 10.9.0.0/16 dev eth1 scope link"]),
    ],
)
def test_changed_devices(plan, before, after, expected):
    (step,), _ = plan({"run": {"l1": before}}, {"run": {"l1": after}})
    assert commands(step, "l1") == expected


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ([], ["iptables -A FORWARD -j DROP"], "`iptables ...` is not a command that a rollout can run"),
        ([], ["sysctl -w net.ipv4.ip_forward=0"], "sets something that the other lab does not"),
        ([], ["tc qdisc add dev eth1 root netem loss 9%"], "cannot be undone"),
        (["ip link add red type vrf table 1"], ["ip link add red type vrf table 2"], "another table"),
        (["setup eth1"], ["setup eth1", "ip link set eth1 down"], "may set up eth1"),
    ],
)
def test_what_cannot_be_carried_out_is_refused_with_its_line(plan, before, after, message):
    with pytest.raises(InputError, match=rf"lab.clab.yml:\d+.*the change of l1 .*{message}"):
        plan({"run": {"l1": before}}, {"run": {"l1": after}})


def test_a_switchs_files_give_the_commands(tmp_path):
    edits = [("leaf3", "swp5 ip address 10.3.0.0/31", "swp5 ip address 10.3.0.2/31")]
    cables = CABLES.replace("leaf3:swp51,spine1:swp3", "leaf3:swp51,spine1:swp3\nleaf3:swp52,spine1:swp4")
    old, new = (
        load_lab(str(each))
        for each in (write_fabric(tmp_path / "a"), write_fabric(tmp_path / "b", edits, cables=cables))
    )
    _, scenario = plan_rollout(old, new, [], "node", drain=False)
    cabled, applied = scenario.steps[:2]
    assert (cabled.name, applied.name) == ("add link leaf3:swp52 spine1:swp4", "apply node leaf3")
    assert commands(applied, "leaf3") == ["ip address del 10.3.0.0/31 dev swp5", "ip address add 10.3.0.2/31 dev swp5"]


def altered(before, now, *nodes, **step):
    record = now.condition(altered=nodes).record(intent=now.intent(), **step)
    first = before.record()
    return StepContext(recording(before.intent(), first, record), first, record)


def test_a_missing_cable_excuses_nothing():
    now = Net("leaf1 spine1", "leaf2 spine2").rack("leaf1", "10.1.1.0/24").rack("leaf2", "10.1.2.0/24").converge()
    verdict = check_black_holes(altered(clos(), now, *now.fabric.nodes))
    assert {(each.code, each.severity) for each in verdict.findings} == {("partition", Severity.FAILURE)}


def derived(leaves, third="10.1.3.1/24"):
    net = clos(leaves)
    net.endpoints.clear()
    for number in range(1, leaves + 1):
        net.router(f"leaf{number}", f"router bgp {number}\n redistribute connected")
    return net.address("leaf3", "lo", third) if leaves > 2 else net


@pytest.mark.parametrize(("address", "found"), [("10.1.2.129/25", True), ("10.1.2.7/32", True), ("10.9.0.1/32", False)])
def test_a_new_router_may_not_take_a_part_of_a_rack(address, found):
    context = altered(derived(2), derived(3, address), "leaf3", "spine1", "spine2")
    assert ("hijacked-prefix" in codes(endpoints.check(context))) == found


@pytest.mark.parametrize("staged", [True, False])
def test_a_new_rack_is_demanded_only_at_the_last_stage(staged):
    now = derived(3).unroute("spine1", "10.1.3.0/24")
    step = {"staged": True, "in_flux": InFlux(("leaf3",), ())} if staged else {}
    context = altered(derived(2), now, "leaf3", "spine1", "spine2", **step)
    assert bool(check_black_holes(context).findings) != staged
    lost = altered(derived(2), now.unroute("spine1", "10.1.2.0/24"), "leaf3", "spine1", "spine2", **step)
    assert any("10.1.2.0/24" in each.prefixes for each in check_black_holes(lost).findings)
