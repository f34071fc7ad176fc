"""The requests that make and change a link's devices."""

import struct

from ...backends import netlink
from ...backends.netlink import ACKNOWLEDGE, CREATE, IFLA_NET_NS_FD, LINK, REPLACE, Message, Netlink, attribute, u32
from ..kernel.parsing import Link, parse_link

_IFLA_NEW_IFINDEX = 49
_NEW_QDISC, _TCA_KIND, _TCA_OPTIONS, _NETEM_LATENCY64 = 36, 1, 2, 10
_ROOT_QDISC = 0xFFFFFFFF
_PACKETS_IN_FLIGHT = 1_000_000  # netem drops what exceeds this, and a fibre does not.


def move_to(network: int, ifindex: int) -> bytes:
    return u32(IFLA_NET_NS_FD, network) + u32(_IFLA_NEW_IFINDEX, ifindex)


def list_devices(network: int) -> list[Link]:
    with Netlink(network) as kernel:
        return [link for each in kernel.dump(netlink.GET_LINK, bytes(LINK.size)) if (link := parse_link(each.body))]


def add_device(network: int, ifindex: int, kind: str, settings: bytes = b"", kind_settings: bytes = b"") -> None:
    _request(network, netlink.new_device(ifindex, kind, settings, kind_settings))


def set_device(network: int, ifindex: int, settings: bytes = b"", *, up: bool) -> None:
    _request(network, netlink.device_change(ifindex, settings, up=up))


def delay_packets(network: int, ifindex: int, delay_ms: float) -> None:
    """Hold back all that a device sends."""
    latency = attribute(_NETEM_LATENCY64, struct.pack("=q", round(delay_ms * 1e6)))
    options = struct.pack("=4xI16x", _PACKETS_IN_FLIGHT) + latency
    qdisc = struct.pack("=4xi4xI4x", ifindex, _ROOT_QDISC) + attribute(_TCA_KIND, "netem")
    _request(network, Message(_NEW_QDISC, CREATE | REPLACE | ACKNOWLEDGE, qdisc + attribute(_TCA_OPTIONS, options)))


def _request(network: int, request: Message) -> None:
    with Netlink(network) as kernel:
        kernel.change(request)
