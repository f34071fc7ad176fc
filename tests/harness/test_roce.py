import pytest
from scapy.contrib.roce import BTH
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6

from fabriclab.harness.probes.roce import payload
from fabriclab.harness.probes.tap import ROCE_PORT
from fabriclab.model.packets import ProbePair


@pytest.mark.parametrize(("layer", "address"), [(IP, "192.0.2.1"), (IPv6, "2001:db8::1")])
def test_a_probe_has_the_size_asked_for_and_dissects_as_rocev2(layer, address):
    data = payload(ProbePair("a", address, "b", address), 1500, queue_pair=7, sequence=9)
    packet = layer(bytes(layer(src=address, dst=address) / UDP(sport=50000, dport=ROCE_PORT) / data))
    header = packet[BTH]
    assert (len(packet.original), header.sprintf("%opcode%"), header.dqpn, header.psn) == (1500, "RC_SEND_ONLY", 7, 9)
