from dataclasses import replace

import pytest

from fabriclab.analysis.frr.sessions import DownReason, sessions
from fabriclab.model.bgp import BgpNeighbor, BgpState
from fabriclab.model.fabric import Fabric, Link, Node, NodeKind, Port
from fabriclab.model.kernel import Interface, KernelState
from fabriclab.model.recording import Conditions, Drop, NodeState, RouterState, Snapshot

A1, A2, A3, B1, B2, C1 = (Port(name[0], f"eth{name[1]}") for name in ("a1", "a2", "a3", "b1", "b2", "c1"))
S1, S2 = Port("switch", "eth1"), Port("switch", "eth2")
FABRIC = Fabric(
    {name: Node(name) for name in "abc"} | {"switch": Node("switch", NodeKind.BRIDGE)},
    (Link(A1, B1), Link(A2, B2), Link(A3, S1), Link(S2, C1)),
)
ADDRESSES = {
    "a": {"eth2": "10.0.2.1/24", "eth3": "10.0.3.1/24"},
    "b": {"eth2": "10.0.2.2/24", "lo": "192.0.2.2/32"},
    "c": {"eth1": "10.0.3.3/24", "lo": "192.0.2.3/32"},
}


def neighbor(name, **settings):
    unnumbered = name.startswith("eth")
    return BgpNeighbor(name, "Idle", None, None if unnumbered else name, name if unnumbered else None, **settings)


def snapshot(neighbors, daemons=("bgpd",)):
    def node(name):
        interfaces = {port: Interface(port, addresses=(address,)) for port, address in ADDRESSES[name].items()}
        router = RouterState("", "", daemons, BgpState(1, "", tuple(neighbors.get(name, ()))))
        return NodeState(KernelState(interfaces), router)

    return Snapshot({name: node(name) for name in ADDRESSES})


def only_session(node, name, conditions=Conditions(), daemons=("bgpd",)):
    baseline = snapshot({node: [neighbor(name)]}, daemons)
    alive = {each: state for each, state in baseline.nodes.items() if each not in conditions.powered_off}
    (session,) = sessions(FABRIC, replace(baseline, nodes=alive, conditions=conditions), baseline)
    return session


@pytest.mark.parametrize(
    ("name", "peer", "ports"),
    [
        ("eth1", "b", (A1, B1)),
        ("eth3", "c", (A3, C1)),
        ("10.0.2.2", "b", (A2, B2)),
        ("10.0.2.99", "b", (A2, B2)),
        ("10.0.3.3", "c", (A3, C1)),
        ("192.0.2.3", "c", (None, None)),
    ],
)
def test_a_neighbour_is_found_in_the_lab(name, peer, ports):
    session = only_session("a", name)
    assert (session.peer, (session.port, session.peer_port), session.should_be_up) == (peer, ports, True)


@pytest.mark.parametrize("name", ["eth9", "203.0.113.1", "127.0.0.1"])
def test_a_neighbour_may_be_outside_the_lab(name):
    assert only_session("a", name).down_reason is DownReason.OUTSIDE


@pytest.mark.parametrize(
    ("node", "name", "conditions", "excuse"),
    [
        ("a", "eth1", Conditions(down=(A1, B1)), DownReason.CUT),
        ("a", "eth1", Conditions(down=(A2, B2)), None),
        ("a", "eth1", Conditions(drops=(Drop(B1),)), DownReason.CUT),
        ("a", "eth1", Conditions(drops=(Drop(B1, 0.1),)), DownReason.DISTURBED),
        ("a", "eth1", Conditions(crashed=(("b", "bgpd"),)), DownReason.CUT),
        ("a", "eth1", Conditions(crashed=(("b", "staticd"),)), None),
        ("a", "eth1", Conditions(crashed=(("b", "exabgp"),)), None),
        ("a", "eth1", Conditions(drained_nodes=("b",)), None),
        ("a", "10.0.3.3", Conditions(down=(S2, C1)), DownReason.CUT),
        ("a", "192.0.2.2", Conditions(powered_off=("b",)), DownReason.CUT),
        ("b", "192.0.2.3", Conditions(down=(A1, B1)), None),
        ("b", "192.0.2.3", Conditions(powered_off=("a",)), DownReason.CUT),
    ],
)
def test_only_a_fault_in_its_way_excuses_a_session(node, name, conditions, excuse):
    assert only_session(node, name, conditions).down_reason is excuse


def test_a_swapped_cable_leads_to_another_port():
    session = only_session("a", "eth1", Conditions(rewired=((A1, B2), (A2, B1))))
    assert (session.peer_port, session.down_reason) == (B2, DownReason.DISTURBED)


def test_a_shutdown_at_the_far_end_excuses_that_cable_alone():
    ends = {"a": [neighbor("eth1"), neighbor("eth2")], "b": [neighbor("eth1"), neighbor("eth2", shutdown=True)]}
    found = [(each.mirror.name, each.down_reason) for each in sessions(FABRIC, snapshot(ends)) if each.node == "a"]
    assert found == [("eth1", None), ("eth2", DownReason.SHUTDOWN)]


def test_an_exabgp_on_the_router_itself_should_be_up_until_it_is_crashed():
    assert only_session("a", "127.0.0.2", daemons=("bgpd", "exabgp")).should_be_up
    assert only_session("a", "127.0.0.2", Conditions(crashed=(("a", "exabgp"),))).down_reason is DownReason.CUT
