"""Packets that a node receives on its loopback and forwards, as a leaf does those of its servers."""

import socket
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress

from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether

from ...model.packets import Burst
from .roce import ROCE_PORT, family_of, payload
from .tool import node_socket

_LOOPBACK_MAC = "00:00:00:00:00:00"


def hand_to_source(burst: Burst, queue_pair: int, ports: Iterable[int]) -> Iterator[None]:
    """Pauses after each packet, so that the caller can empty the taps."""
    route = burst.route
    network = (IP if family_of(route) == socket.AF_INET else IPv6)(src=route.source_address, dst=route.address)
    # No router reads the UDP checksum, so one header serves every source port.
    headers = Ether(src=_LOOPBACK_MAC, dst=_LOOPBACK_MAC) / network / UDP(dport=ROCE_PORT, chksum=0)
    frame, end = bytes(headers / payload(route, burst.size, 0, 0)), len(headers)
    before_port, after_port = frame[: end - 8], frame[end - 6 : end]
    with node_socket(route.source, socket.AF_PACKET, socket.SOCK_RAW) as sender:
        for number, port in enumerate(ports):
            packet = before_port + struct.pack("!H", port) + after_port + payload(route, burst.size, queue_pair, number)
            with suppress(OSError):  # A loopback that is down; the check then says that nothing got there.
                sender.sendto(packet, ("lo", headers.type))
            yield
