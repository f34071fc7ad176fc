"""What the forwarding model makes of firewall rules. tests/live/harness holds single nodes against the kernel."""

import pytest

from fabriclab.analysis.forwarding.firewall import services
from fabriclab.analysis.forwarding.trace import trace
from fabriclab.model.errors import InputError
from tests.builders import clos
from tests.firewall_builders import ACL, chain, guard, rule, tcp, udp
from tests.overlay_builders import bonded, stretched, two_tenants

WHOLE, HALF_DROPPED, HALF_UNKNOWN = {}, {"filtered spine1": 0.5}, {"unknown spine1": 0.5}


def losses(net, node, target, **service):
    found = {}
    for each in trace(net.intent(), net.snapshot(), node, target, **service).reasons:
        found[f"{each.outcome} {each.node}"] = found.get(f"{each.outcome} {each.node}", 0) + each.share
    return pytest.approx(found, abs=1e-4)


ON_A_SPINE = {
    "another destination": ("forward", [rule("drop", daddr="10.1.2.128/25")], {}, WHOLE),
    "a range of destinations": ("forward", [rule("drop", daddr="10.1.2.1-10.1.2.6")], {}, HALF_DROPPED),
    "a source": ("forward", [rule("drop", saddr="10.1.0.0/16")], {}, HALF_DROPPED),
    "all but the source": ("forward", [rule("drop", saddr="!10.1.1.0/24")], {}, WHOLE),
    "the other family": ("forward", [], {"family": "ip6", "policy": "drop"}, WHOLE),
    "input": ("input", [], {"policy": "drop"}, WHOLE),
    "both interfaces": ("forward", [rule("drop", iifname="leaf1", oifname="leaf*")], {}, HALF_DROPPED),
    "the way back": ("forward", [rule("drop", iifname="leaf2")], {}, WHOLE),
    "a quarter of the source ports": ("forward", [udp("drop", sport="49152-65535")], {}, {"filtered spine1": 0.125}),
    "only what is established": ("forward", [ACL[0]], {"policy": "drop"}, HALF_DROPPED),
    "a limit": ("forward", [rule("drop", limit="*")], {}, HALF_UNKNOWN),
    "a limit on other traffic": ("forward", [tcp("drop", limit="*")], {}, WHOLE),
    "a doubt that changes nothing": ("forward", [rule("accept", mark="*"), tcp("drop")], {}, WHOLE),
    "a doubt before a sure drop": ("forward", [rule("drop", mark="*"), rule("reject")], {}, HALF_DROPPED),
    "a doubtful way round a drop": ("forward", [rule("accept", mark="*")], {"policy": "drop"}, HALF_UNKNOWN),
    "NAT": ("postrouting", [rule("masquerade", oifname="leaf2")], {"nat": True}, HALF_UNKNOWN),
    "NAT of other traffic": ("postrouting", [rule("masquerade", oifname="eth0")], {"nat": True}, WHOLE),
    "jump comes back": ("forward", [rule("jump a"), rule("drop")], {"chains": [chain("a")]}, HALF_DROPPED),
    "goto does not": ("forward", [rule("goto a"), rule("drop")], {"chains": [chain("a")]}, WHOLE),
    "another port's ingress": ("ingress", [rule("drop")], {"family": "netdev", "devices": ("leaf2",)}, WHOLE),
    "egress": ("egress", [rule("drop")], {"family": "netdev", "devices": ("leaf2",)}, HALF_DROPPED),
}


@pytest.mark.parametrize(("hook", "rules", "fields", "expected"), ON_A_SPINE.values(), ids=ON_A_SPINE)
def test_a_rule_on_one_of_two_paths(hook, rules, fields, expected):
    assert losses(guard(clos(), "spine1", hook, *rules, **fields), "leaf1", "10.1.2.1") == expected


def test_dnat_may_rescue_traffic_that_has_no_route():
    net = guard(clos().route("leaf1", "10.9.0.0/16", "spine1"), "spine1", "prerouting", rule("nat", daddr="10.9.0.1"))
    assert losses(net, "leaf1", "10.9.0.1") == {"unknown spine1": 1}
    assert losses(net, "leaf1", "10.9.0.2") == {"no-route spine1": 1}


def test_a_switch_that_denies_by_default_is_still_reached_but_not_by_every_service():
    net = guard(clos(), "leaf2", "input", *ACL, policy="drop")
    assert losses(net, "leaf1", "10.1.2.1") == WHOLE
    assert losses(net, "leaf1", "10.1.2.1", protocol="icmp") == WHOLE
    assert losses(net, "leaf1", "10.1.2.1", protocol="udp", port=4791) == {"filtered leaf2": 1}


@pytest.mark.parametrize("named", [udp("drop", dport=4791), rule("drop", saddr="10.1.1.0/24")])
def test_a_switch_that_refuses_this_very_traffic_is_not_reached(named):
    assert losses(guard(clos(), "leaf2", "input", named), "leaf1", "10.1.2.1") == {"filtered leaf2": 1}


TUNNELLED = {
    "a spine sees the outer packet": ("spine1", "forward", [udp("drop", dport=4789)], {}, HALF_DROPPED),
    "and not the inner one": ("spine1", "forward", [rule("drop", daddr="10.1.0.0/16")], {}, WHOLE),
    "the first VTEP sends it": ("leaf1", "output", [udp("drop", dport=4789)], {}, {"filtered leaf1": 1}),
    "an ACL that forgets VXLAN": ("leaf2", "input", ACL, {"policy": "drop"}, {"filtered leaf2": 1}),
    "one that does not": ("leaf2", "input", [*ACL, udp("accept", dport=4789)], {"policy": "drop"}, WHOLE),
    "forward sees the VRF": ("leaf1", "forward", [rule("drop", iifname="red")], {}, {"filtered leaf1": 1}),
    "and not its member": ("leaf1", "forward", [rule("drop", iifname="host-red1")], {}, WHOLE),
    "prerouting sees both": ("leaf1", "prerouting", [rule("drop", iifname="!host-red1")], {}, {"filtered leaf1": 1}),
}


@pytest.mark.parametrize(("node", "hook", "rules", "fields", "expected"), TUNNELLED.values(), ids=TUNNELLED)
def test_vrfs_and_tunnels(node, hook, rules, fields, expected):
    assert losses(guard(two_tenants(), node, hook, *rules, **fields), "host-red1", "10.1.2.10") == expected


@pytest.mark.parametrize(
    ("fields", "expected"),
    [({}, WHOLE), ({"bridged": ("ip",)}, {"filtered leaf1": 1}), ({"family": "bridge"}, {"filtered leaf1": 1})],
    ids=["ip rules", "with br_netfilter", "bridge rules"],
)
def test_what_sees_bridged_traffic(fields, expected):
    assert losses(guard(stretched(), "leaf1", "forward", policy="drop", **fields), "host1", "10.9.0.2") == expected


def test_a_rule_on_one_member_of_a_bond_drops_its_share():
    net = guard(bonded(), "leaf1", "ingress", rule("drop"), family="netdev", devices=("a",))
    assert losses(net, "host1", "10.2.0.10") == {"filtered leaf1": 0.5}


def examples(*rules):
    return [
        each.example()
        for each in services([guard(clos(), "spine1", "forward", *rules).snapshot().nodes["spine1"].kernel])
    ]


def test_services_fall_into_the_classes_that_rules_tell_apart():
    assert examples(rule("drop", daddr="10.0.0.0/8")) == [("udp", 4791)]
    assert examples(udp("drop")) == [("udp", 4791), ("tcp", 1)]
    assert examples(rule("drop", protocol="1,6,17,58")) == [("udp", 4791), ("sctp", 1)]
    assert ("tcp", 22) in examples(tcp("accept", dport="22,80"), rule("drop"))
    assert ("tcp", 80) not in examples(tcp("accept", dport="22,80"), rule("drop"))


@pytest.mark.parametrize(
    ("service", "cause"),
    [
        ({"port": 22}, "needs the protocol"),
        ({"protocol": "tcp"}, "needs a port"),
        ({"protocol": "ssh"}, "not a protocol"),
    ],
)
def test_a_trace_needs_a_whole_service(service, cause):
    with pytest.raises(InputError, match=cause):
        losses(clos(), "leaf1", "leaf2", **service)
