"""Joining nodes with veth pairs. pyroute2 takes ten times as long as `ip`, and a third of a second to import."""

import subprocess
from collections import defaultdict
from collections.abc import Mapping, Sequence

from ...model.errors import FabriclabError
from ...model.fabric import Link, Port
from ..linux import in_network
from .node import NetnsNode
from .requirements import SEARCH_PATH

_FIRST_INDEX = 1000  # Clear of the interfaces that a kernel puts into every namespace.


def wire(links: Sequence[Link], nodes: Mapping[str, NetnsNode]) -> None:
    # The kernel delays carrier events by up to a second when both ends of a veth have the same index.
    indexes = {port: index for index, port in enumerate((p for link in links for p in link.ports), _FIRST_INDEX)}

    def end(port: Port, mtu: int) -> str:
        # A fixed address gives the same link-local next hops in every run.
        address = f"aa:c1:ab:{indexes[port].to_bytes(3).hex(':')}"
        return f"name {port.interface} index {indexes[port]} address {address} mtu {mtu}"

    turn = {name: position for position, name in enumerate(nodes)}
    to_create: dict[str, list[tuple[Port, Port, int]]] = defaultdict(list)
    for link in links:
        near, far = sorted(link.ports, key=lambda port: turn[port.node])
        to_create[near.node].append((near, far, link.mtu))
    for name, node in nodes.items():
        commands = [
            f"link add {end(near, mtu)} type veth peer {end(far, mtu)} netns /proc/self/fd/{nodes[far.node].network}"
            for near, far, mtu in to_create[name]
        ]
        commands += [f"link set dev {interface} up" for interface in ("lo", *node.ports)]
        with in_network(node.network):
            done = subprocess.run(
                ["ip", "-batch", "-"],
                input="\n".join(commands) + "\n",
                capture_output=True,
                text=True,
                env={"PATH": SEARCH_PATH},
                pass_fds=[nodes[far.node].network for _, far, _ in to_create[name]],
            )
        if done.returncode:
            raise FabriclabError(f"cannot create the links of {name}: {done.stderr.splitlines()[0]}")
