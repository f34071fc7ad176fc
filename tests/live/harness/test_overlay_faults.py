"""Faults and probes on bonds, bridges, VLANs, VRFs and tunnels. The slower faults are in tests/soak."""

import pytest

from fabriclab.model.fabric import Port
from fabriclab.model.layer2 import FLOOD_MAC, BridgePort, Vtep, Vxlan, VxlanEntry
from fabriclab.model.packets import Burst, ProbePair
from fabriclab.model.scenario import Fail
from tests.live.harness.labs import target
from tests.live.harness.overlay_lab import BRIDGED, FLOWS, Overlay


@pytest.fixture(scope="module")
def lab(tmp_path_factory, vrf_kernel):
    with Overlay(tmp_path_factory.mktemp("overlay")) as overlay:
        yield overlay


def test_the_devices_and_their_tables_are_recorded(lab):
    assert not any(node.problems or node.kernel.unmodelled for node in lab.baseline.nodes.values())
    kernel = lab.baseline.nodes["leaf1"].kernel
    assert kernel.vrfs == {"red": 100, "blue": 200}
    assert (kernel.interfaces["eth4.20"].parent, kernel.interfaces["eth4.20"].vlan) == ("eth4", 20)
    assert kernel.interfaces["bond0"].bridging == BridgePort(vlans=(1, 10), untagged=(1,), pvid=1)
    assert kernel.interfaces["vni10"].vxlan == Vxlan(10, "10.0.0.1")
    assert VxlanEntry("vni10", 0, FLOOD_MAC, (Vtep("10.0.0.2"),)) in kernel.vxlan_fdb
    assert ("vlan200", "10.0.0.2", lab.baseline.nodes["leaf2"].kernel.macs["vlan200"]) in kernel.evpn_neighbors
    assert (lab.active("leaf1"), lab.active("red1")) == ({"eth2", "eth3"}, {"eth1", "eth2"})


def test_probes_are_counted_on_tagged_links_and_inside_tunnels(lab):
    result = lab.send(BRIDGED)
    sent = dict(result.sent_from)
    assert result.delivered == sent[Port("leaf1", "eth1")] == sent[Port("leaf2", "eth2")] == FLOWS
    assert sent[Port("red1", "eth1")] + sent[Port("red1", "eth2")] == FLOWS


def test_probes_tell_tenants_with_the_same_addresses_apart(lab):
    def delivered(*ends, **settings):
        return lab.send(ProbePair(*ends, **settings), patient=False).delivered

    assert lab.send(ProbePair("leaf1", "10.1.0.1", "blue1", "10.1.0.11", source_vrf="blue")).delivered == FLOWS
    assert lab.send(ProbePair("leaf1", "10.1.0.1", "red1", "10.1.0.11", source_vrf="red")).delivered == FLOWS
    assert delivered("leaf1", "10.1.0.1", "blue1", "10.1.0.11", source_vrf="red") == 0
    for listening in (True, False):
        assert delivered("blue1", "10.1.0.11", "leaf1", "10.1.0.1", listening=listening, vrf="blue") == FLOWS
        assert delivered("blue1", "10.1.0.11", "leaf1", "10.1.0.1", listening=listening, vrf="red") == 0


def test_a_loss_is_placed_behind_the_tunnel(lab):
    lab.send(BRIDGED)
    lab.run("leaf2", "ip link set eth2 mtu 1000")
    (result,) = lab.probes.send((Burst(BRIDGED, FLOWS, 1200),), lab.snapshot)
    lab.run("leaf2", "ip link set eth2 mtu 9500")
    lab.observe()
    assert result.lost_at == ((Port("leaf2", ""), FLOWS),)


def test_a_bond_member_and_a_vlans_parent_fail_and_come_back(lab):
    lab.do(Fail(target("link leaf1:eth2 red1")))
    assert (lab.active("leaf1"), lab.active("red1")) == ({"eth3"}, {"eth2"})
    lab.do(Fail(target("link leaf1 blue1")))
    assert lab.send(BRIDGED).delivered == FLOWS
    lab.restore()
