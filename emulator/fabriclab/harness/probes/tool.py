"""Processes that the supervisor starts inside a lab, and that talk to a client over two pipes."""

import json
import os
import signal
import socket
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, BinaryIO

from ...backends.linux import open_socket
from ...model.packets import Burst, ProbePair

if TYPE_CHECKING:
    from ..client import SupervisorClient

ALL_PROTOCOLS = 0x0003
_RECEIVE_BUFFER = 8 * 2**20


@dataclass(frozen=True)
class ProbeRequest:
    bursts: tuple[Burst, ...] = ()
    watch: tuple[ProbePair, ...] = ()
    entrances: dict[ProbePair, frozenset[str]] = field(default_factory=dict)
    """For a pair that only has to reach a node with VRFs, the interfaces that lead into the right one."""
    switched: bool = False
    """Whether packets may pass several devices between two routers, so that the hop limit cannot order them."""
    first_of_step: bool = False


def start_tool(live: "SupervisorClient", module: str, arguments: Sequence[str] = ()) -> tuple[BinaryIO, BinaryIO]:
    """Start a tool, and return its standard input and output. The tool ends when its input is closed."""
    (its_input, requests), (answers, its_output) = os.pipe(), os.pipe()
    pipes = os.fdopen(requests, "wb", buffering=0), os.fdopen(answers, "rb")
    try:
        live.start_tool(module, arguments, its_input, its_output)
    finally:
        os.close(its_input)
        os.close(its_output)
    return pipes


def end_with_client() -> None:
    """Inside a tool: if the client has gone, end without writing a traceback on its terminal."""
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)


@cache
def networks() -> dict[str, int]:
    """Inside a tool: the descriptor of each node's network namespace."""
    descriptors: dict[str, int] = json.loads(os.environ["FABRICLAB_NETWORKS"])
    return descriptors


def wire_of(node: str, interface: str) -> tuple[int, str]:
    """Inside a tool: the namespace and the interface of a port's wire. Without MACsec, that is the port itself."""
    network, name = json.loads(os.environ["FABRICLAB_WIRES"]).get(f"{node}:{interface}", (networks()[node], interface))
    return network, name


def node_socket(node: str, family: int, kind: int, protocol: int = 0) -> socket.socket:
    return network_socket(networks()[node], family, kind, protocol)


def network_socket(network: int, family: int, kind: int, protocol: int) -> socket.socket:
    opened = open_socket(network, family, kind, protocol)
    opened.setblocking(False)
    opened.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER)
    return opened
