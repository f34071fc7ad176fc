"""Network namespaces, and sockets in them. Only a supervisor and its tools can open them."""

import os
import socket
from pathlib import Path

from ..backends.linux import Namespace, in_network, unshare

_OWN_NETWORK = Path("/proc/thread-self/ns/net")


def open_socket(network: int, family: int, kind: int, protocol: int = 0) -> socket.socket:
    with in_network(network):
        return socket.socket(family, kind, protocol)


def new_network() -> int:
    """The descriptor of an empty one, which ends when that is closed."""
    with _OWN_NETWORK.open("rb") as own, in_network(own.fileno()):  # Only for the way back.
        unshare(Namespace.NETWORK)
        return os.open(_OWN_NETWORK, os.O_RDONLY)
