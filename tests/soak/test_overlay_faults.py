"""Every fault on bonds, bridges, VLANs and VRFs, with both FRR releases."""

import pytest

from fabriclab.model.packets import ProbePair
from fabriclab.model.scenario import Fail, FaultMode
from tests.live.harness.labs import target
from tests.live.harness.overlay_lab import BRIDGED, FLOWS, ROUTED, Overlay


@pytest.fixture(scope="module", params=["machine", "rootfs"])
def lab(request, tmp_path_factory, vrf_kernel):
    frr = request.getfixturevalue("other_frr") if request.param == "rootfs" else None
    with Overlay(tmp_path_factory.mktemp("overlay"), frr) as overlay:
        yield overlay


def test_lacp_takes_a_silent_member_out_and_back_in(lab):
    lab.do(Fail(target("link leaf1:eth2 red1"), FaultMode.SILENT))
    assert (lab.active("leaf1"), lab.active("red1")) == ({"eth3"}, {"eth2"})
    assert lab.send(BRIDGED).delivered == FLOWS
    lab.restore()


def test_flapped_links_come_back(lab):
    for link in "leaf1:eth2 red1", "leaf1 leaf2", "leaf2 red2", "leaf2 blue2":
        lab.do(Fail(target(f"link {link}"), FaultMode.FLAP, flaps=2))
    lab.restore()


@pytest.mark.parametrize(
    ("first", "second"), [("link red1:eth1 leaf1", "link blue1 leaf1"), ("link red2 leaf2", "link blue2 leaf2")]
)
def test_swapped_ports_keep_their_bond_bridge_vrf_and_vlans(lab, first, second):
    def settings():
        interfaces = (each for node in lab.snapshot.nodes.values() for each in node.kernel.interfaces.values())
        return sorted((each.name, each.up, each.addresses, str((each.master, each.bridging))) for each in interfaces)

    before = settings()
    lab.do(Fail(target(first), FaultMode.SWAP, swap_with=target(second)))
    assert settings() == before
    assert lab.send(ROUTED, patient=False).delivered == 0
    lab.restore()


def test_a_leaf_boots_again_with_all_its_devices(lab):
    lab.do(Fail(target("node leaf1")))
    assert not lab.active("red1")
    lab.restore()
    assert lab.send(ProbePair("blue1", "10.1.0.11", "leaf1", "10.1.0.1", vrf="blue")).delivered == FLOWS


@pytest.mark.parametrize("daemon", ["bgpd", "zebra"])
def test_a_crashed_daemon_brings_the_overlay_back(lab, daemon):
    lab.do(Fail(target("node leaf2"), FaultMode.CRASH, daemon=daemon))
    lab.restore()
