"""What a node's kernel still holds of its BGP sessions' streams."""

import socket
import struct

from ...backends.netlink import Netlink

_NETLINK_SOCK_DIAG, _BY_FAMILY = 4, 20
_ESTABLISHED = 1 << 1
_REQUEST = struct.Struct("=BBxxI48x")
_PORTS = struct.Struct("!4xHH")
_QUEUES = struct.Struct("=56xII")
_BGP_PORT = 179
# One keepalive is shorter than any other message. Two are as long as an update that withdraws three addresses.
_AT_MOST_A_KEEPALIVE = (0, 19)


def has_bgp_in_flight(network: int) -> bool:
    """Whether more than a keepalive is unread or unacknowledged, as after a lost packet."""
    return any(queued not in _AT_MOST_A_KEEPALIVE for _, queues in _connections(network) for queued in queues)


def still_sending(network: int) -> set[tuple[int, int]]:
    """The local and the remote port of each connection on which more than a keepalive is unsent or unacknowledged."""
    return {ports for ports, (_, unsent) in _connections(network) if unsent not in _AT_MOST_A_KEEPALIVE}


def _connections(network: int) -> list[tuple[tuple[int, int], tuple[int, int]]]:
    with Netlink(network, _NETLINK_SOCK_DIAG) as kernel:
        return [
            (ports, _QUEUES.unpack_from(connection.body))
            for family in (socket.AF_INET, socket.AF_INET6)
            for connection in kernel.dump(_BY_FAMILY, _REQUEST.pack(family, socket.IPPROTO_TCP, _ESTABLISHED))
            if _BGP_PORT in (ports := _PORTS.unpack_from(connection.body))
        ]
