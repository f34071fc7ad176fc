import struct

import pytest
from scapy.contrib.roce import BTH
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Dot1Q, Ether
from scapy.layers.vxlan import VXLAN

from fabriclab.harness.probes.capture import _with_tag
from fabriclab.harness.probes.roce import payload
from fabriclab.harness.probes.tap import NUMBERS, ROCE_PORT, _hop_limit
from fabriclab.model.packets import ProbePair

MAC = "02:00:00:00:00:01"


@pytest.mark.parametrize(("layer", "address"), [(IP, "192.0.2.1"), (IPv6, "2001:db8::1")])
def test_a_probe_has_the_size_asked_for_and_dissects_as_rocev2(layer, address):
    data = payload(ProbePair("a", address, "b", address), 1500, queue_pair=7, sequence=9)
    packet = layer(bytes(layer(src=address, dst=address) / UDP(sport=50000, dport=ROCE_PORT) / data))
    header = packet[BTH]
    assert (len(packet.original), header.sprintf("%opcode%"), header.dqpn, header.psn) == (1500, "RC_SEND_ONLY", 7, 9)


@pytest.mark.parametrize("outer", [IP, IPv6])
@pytest.mark.parametrize("tag", [None, 10])
def test_the_hop_limit_is_the_probes_own_inside_a_tunnel(outer, tag):
    frame = Ether(src=MAC, dst=MAC) / Dot1Q(vlan=tag) if tag else Ether(src=MAC, dst=MAC)
    probe = IPv6(src="::1", dst="::1", hlim=61) / UDP(dport=ROCE_PORT) / bytes(NUMBERS.size)
    assert _hop_limit(bytes(outer() / UDP() / VXLAN() / frame / probe)) == _hop_limit(bytes(probe)) == 61


def test_a_capture_gets_its_vlan_tag_back():
    frame = Ether(src=MAC, dst=MAC) / IP() / UDP()
    tagged = Ether(_with_tag(bytes(frame), struct.pack("=I12xHH", 0x50, 0x6000 | 10, 0x8100)))
    assert (tagged[Dot1Q].vlan, tagged[Dot1Q].prio, bytes(tagged[IP])) == (10, 3, bytes(frame[IP]))
    assert _with_tag(bytes(frame), bytes(20)) == bytes(frame)
