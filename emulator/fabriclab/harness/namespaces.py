"""Sockets in a node's network namespace. Only a supervisor and its tools can open them."""

import socket

from ..backends.linux import in_network


def open_socket(network: int, family: int, kind: int, protocol: int = 0) -> socket.socket:
    with in_network(network):
        return socket.socket(family, kind, protocol)
