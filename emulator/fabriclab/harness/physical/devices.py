"""Netlink requests that create and change a link's devices: veth, netem and MACsec.

MACsec uses GCM-AES-256, with one static key in each direction.
"""

import errno
import struct
from contextlib import suppress

from ...backends import netlink
from ...backends.netlink import (
    ACKNOWLEDGE,
    CREATE,
    IFLA_ADDRESS,
    IFLA_IFNAME,
    IFLA_LINK,
    IFLA_MTU,
    IFLA_NET_NS_FD,
    REPLACE,
    Message,
    Netlink,
    attribute,
    attributes,
    nested,
    text,
    u32,
)
from ..kernel.devices import Device

_IFLA_NEW_IFINDEX = 49
_NEW_QDISC, _TCA_KIND, _TCA_OPTIONS, _NETEM_LATENCY64 = 36, 1, 2, 10
_ROOT_QDISC = 0xFFFFFFFF
_PACKETS_IN_FLIGHT = 1_000_000  # netem drops what exceeds this, and a fibre does not.

KEY_BYTES = 32
OVERHEAD = 32
"""The bytes that a frame grows by."""

_IFLA_SCI, _IFLA_CIPHER_SUITE, _IFLA_ENCRYPT = 1, 4, 7
_GCM_AES_256 = 0x0080C20001000002

_NETLINK_GENERIC, _CONTROLLER, _GET_FAMILY, _FAMILY_ID, _FAMILY_NAME = 16, 16, 3, 1, 2
_GENERIC = struct.Struct("=BBxx")
_ADD_CHANNEL = 1
_SENDING, _RECEIVING = (4, 5, 6), (7, 8, 9)  # The commands that add, delete and update an association.
_IFINDEX, _CHANNEL, _ASSOCIATION, _CHANNEL_SCI = 1, 2, 3, 1
_NUMBER, _ACTIVE, _PACKET_NUMBER, _KEY, _KEY_ID = 1, 2, 3, 4, 5


def move_to(network: int, ifindex: int) -> bytes:
    return u32(IFLA_NET_NS_FD, network) + u32(_IFLA_NEW_IFINDEX, ifindex)


def add_device(network: int, ifindex: int, kind: str, settings: bytes = b"", kind_settings: bytes = b"") -> None:
    _request(network, netlink.new_device(ifindex, kind, settings, kind_settings))


def set_device(network: int, ifindex: int, settings: bytes = b"", *, up: bool) -> None:
    _request(network, netlink.device_change(ifindex, settings, up=up))


def delay_packets(network: int, ifindex: int, delay_ms: float) -> None:
    """Delay every packet that a device sends."""
    latency = attribute(_NETEM_LATENCY64, struct.pack("=q", round(delay_ms * 1e6)))
    options = struct.pack("=4xI16x", _PACKETS_IN_FLIGHT) + latency
    qdisc = struct.pack("=4xi4xI4x", ifindex, _ROOT_QDISC) + attribute(_TCA_KIND, "netem")
    _request(network, Message(_NEW_QDISC, CREATE | REPLACE | ACKNOWLEDGE, qdisc + attribute(_TCA_OPTIONS, options)))


def _request(network: int, request: Message) -> None:
    with Netlink(network) as kernel:
        kernel.change(request)


def add_macsec(wires: int, wire: int, network: int, port: Device, channel: int) -> None:
    """Put a device with the identity of `port` into `network`, on top of a wire in the namespace `wires`."""
    identity = attribute(IFLA_IFNAME, port.name) + attribute(IFLA_ADDRESS, port.mac)
    place = u32(IFLA_LINK, wire) + u32(IFLA_NET_NS_FD, network)
    cipher = attribute(_IFLA_CIPHER_SUITE, struct.pack("=Q", _GCM_AES_256)) + attribute(_IFLA_ENCRYPT, b"\1")
    add_device(wires, port.ifindex, "macsec", identity + place, _channel_id(_IFLA_SCI, channel) + cipher)
    set_device(network, port.ifindex, u32(IFLA_MTU, port.mtu), up=True)


def set_key(network: int, ifindex: int, key: bytes, sender: int | None) -> None:
    """Replace a MACsec key: the receiving key for the channel `sender`, or the sending key if `sender` is None."""
    add, delete, update = _SENDING if sender is None else _RECEIVING
    channel = b"" if sender is None else nested(_CHANNEL, _channel_id(_CHANNEL_SCI, sender))
    with Netlink(network, _NETLINK_GENERIC) as kernel:
        family = _family(kernel)

        def request(command: int, *settings: bytes) -> None:
            association = nested(_ASSOCIATION, attribute(_NUMBER, b"\0"), *settings)
            body = _GENERIC.pack(command, 1) + u32(_IFINDEX, ifindex) + channel + association
            kernel.change(Message(family, ACKNOWLEDGE, body))

        if channel:
            with suppress(FileExistsError):
                request(_ADD_CHANNEL)
        try:
            request(update, attribute(_ACTIVE, b"\0"))  # An active one cannot be deleted.
            request(delete)
        except OSError as error:
            if error.errno != errno.ENODEV:  # It had no key yet.
                raise
        secret = attribute(_KEY, key) + attribute(_KEY_ID, bytes(16))
        request(add, attribute(_ACTIVE, b"\1"), u32(_PACKET_NUMBER, 1), secret)


def _channel_id(kind: int, channel: int) -> bytes:
    return attribute(kind, struct.pack("!Q", channel))


def _family(kernel: Netlink) -> int:
    families = (
        attributes(each.body, _GENERIC.size) for each in kernel.dump(_CONTROLLER, _GENERIC.pack(_GET_FAMILY, 1))
    )
    (found,) = (family[_FAMILY_ID] for family in families if text(family[_FAMILY_NAME]) == "macsec")
    return int(struct.unpack("=H", found)[0])
