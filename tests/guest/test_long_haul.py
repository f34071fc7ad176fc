"""Real MACsec and delay. The driver holds every step to its replay, and every restore to the baseline.

The guest is slow, so the tests share one lab, and the last two leave it changed.
"""

import re
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

from fabriclab.checks.judge import judge_step
from fabriclab.harness.probes.capture import capture_packets
from fabriclab.harness.probes.client import ProbeClient
from fabriclab.model.kernel import ENCRYPTED_PORT
from fabriclab.model.result import Status
from fabriclab.model.scenario import Fail, FaultMode
from tests.live.harness.labs import Driver, down_neighbors, exits, target
from tests.live.harness.long_haul import DELAYS_MS, long_haul_lab

ENCRYPTED, PLAIN = target("link r1:eth1 r2"), target("link r1:eth2 r2")
RACK2 = "10.2.0.0/24"
MACSEC_ETHERTYPE, BGP_MARKER = b"\x88\xe5", b"\xff" * 16


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Driver(long_haul_lab(tmp_path_factory.mktemp("lab"))) as driver:
        yield driver


@pytest.fixture(scope="module")
def judged(lab):
    """Probes the lab as it stands, of which this is the record, and returns its checks by name."""
    recording = lab.live.recording()
    with ProbeClient(lab.live, recording) as probes:
        yield lambda record: {check.name: check for check in judge_step(recording, None, probes.probe(record)).checks}


def codes(checks):
    return {finding.code for check in checks.values() for finding in check.findings}


def carrier(snapshot, node):
    return snapshot.nodes[node].kernel.interfaces["eth1"].carrier


def quickest_echo_ms(lab, interface):
    return float(re.search(r"= ([\d.]+)/", lab.run("r1", f"ping -q -c3 -i0.2 -W20 -L ff02::1%{interface}"))[1])


def frames(pcap):
    found, rest = [], pcap.read_bytes()[24:]
    while rest:
        (length,) = struct.unpack_from("=I", rest, 8)
        found.append(rest[16 : 16 + length])
        rest = rest[16 + length :]
    return found


def test_bgp_runs_over_the_encrypted_port_and_every_check_holds(lab, judged):
    assert not lab.first.unsettled
    assert not lab.live.recording().notes
    for node in lab.baseline.nodes.values():
        ports = {name: (each.kind, each.mtu) for name, each in node.kernel.interfaces.items() if name != "lo"}
        assert ports == {"eth1": (ENCRYPTED_PORT, 9500), "eth2": ("veth", 9500)}
        assert not node.kernel.unmodelled
    assert exits(lab.baseline, "r1", RACK2) == {"eth1", "eth2"}
    checks = judged(lab.first)
    assert not codes(checks)
    assert {checks[name].status for name in ("sessions", "black-holes", "packets")} == {Status.PASSED}


def test_the_wire_shows_no_clear_text_and_the_port_does(lab, tmp_path):
    def capture(name):
        capture_packets(lab.live, "r1:eth1", tmp_path / name, 8, None, len, wire=name == "wire")
        return frames(tmp_path / name)

    with ThreadPoolExecutor() as pool:
        wire, port = pool.map(capture, ("wire", "port"))
    assert any(BGP_MARKER in frame for frame in port)
    assert {frame[12:14] for frame in wire} == {MACSEC_ETHERTYPE}
    assert not any(BGP_MARKER in frame for frame in wire)


def test_each_link_is_delayed_in_both_directions(lab):
    for interface, delay_ms in DELAYS_MS.items():
        assert quickest_echo_ms(lab, interface) >= 2 * delay_ms
    assert "delay 30ms" in lab.run("r2", "tc qdisc show dev eth2")


def test_a_key_mismatch_is_a_silent_drop_with_an_exact_undo(lab):
    def keys_differ(node):
        heading, counts = re.search(r"(InOctetsValidated.*)\n(.*)", lab.run(node, "ip -s macsec show eth1")).groups()
        return dict(zip(heading.split()[::-1], counts.split()[::-1], strict=False))["InPktsNotValid"] != "0"

    assert not keys_differ("r1") and not keys_differ("r2")
    snapshot = lab.do(Fail(ENCRYPTED, FaultMode.KEY_MISMATCH))
    assert [(str(drop.port), drop.share) for drop in snapshot.conditions.drops] == [("r1:eth1", 1), ("r2:eth1", 1)]
    for node in ("r1", "r2"):
        assert keys_differ(node) and carrier(snapshot, node)
        assert down_neighbors(snapshot, node) == {"eth1"}
    assert exits(snapshot, "r1", RACK2) == {"eth2"}
    lab.restore("link r1:eth1 r2")


def test_a_silent_drop_holds_on_an_encrypted_link(lab):
    snapshot = lab.do(Fail(ENCRYPTED, FaultMode.SILENT))
    assert carrier(snapshot, "r1") and exits(snapshot, "r1", RACK2) == {"eth2"}
    lab.restore()


def test_a_failed_link_and_a_dead_node_cut_the_carrier(lab):
    snapshot = lab.do(Fail(ENCRYPTED))
    assert not carrier(snapshot, "r1") and not carrier(snapshot, "r2")
    assert exits(snapshot, "r1", RACK2) == {"eth2"}
    lab.restore()
    assert not carrier(lab.do(Fail(target("node r2"))), "r1")
    lab.restore()


def test_a_port_that_its_node_shuts_cuts_the_carrier(lab):
    lab.run("r1", "vtysh -c configure -c 'interface eth1' -c shutdown")
    record = lab.observe()
    assert not record.unsettled and not carrier(record.snapshot, "r2")
    lab.run("r1", "vtysh -c configure -c 'interface eth1' -c 'no shutdown'")
    assert exits(lab.observe().snapshot, "r1", RACK2) == {"eth1", "eth2"}


def test_encryption_and_delay_stay_with_a_swapped_cable(lab):
    snapshot = lab.do(Fail(ENCRYPTED, FaultMode.SWAP, swap_with=PLAIN))
    assert snapshot.nodes["r2"].kernel.interfaces["eth2"].kind == ENCRYPTED_PORT
    assert exits(snapshot, "r1", RACK2) == {"eth1", "eth2"}
    assert "delay 30ms" in lab.run("r2", "tc qdisc show dev eth1")
    lab.restore()
    assert quickest_echo_ms(lab, "eth2") >= 2 * DELAYS_MS["eth2"]


def test_probes_find_an_mtu_black_hole_on_an_encrypted_link(lab, judged):
    lab.run("r2", "ip link set eth1 mtu 9400")
    assert "mtu-black-hole" in codes(judged(lab.observe()))


def test_macsec_that_a_node_builds_for_itself_is_not_modelled(lab):
    lab.run("r1", "ip link add link eth2 name own up type macsec")
    assert lab.observe().snapshot.nodes["r1"].kernel.unmodelled == ("the macsec interface own",)
