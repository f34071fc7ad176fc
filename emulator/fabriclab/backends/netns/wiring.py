"""Joining nodes with veth pairs."""

from collections.abc import Mapping, Sequence
from typing import Any

from pyroute2 import IPRoute, NetlinkError

from ...model.errors import FabriclabError
from ...model.fabric import Link, Port
from ..linux import in_network
from .node import NetnsNode

_LOOPBACK = 1
_FIRST_INDEX = 1000  # Clear of the interfaces that a kernel puts into every namespace.


def wire(links: Sequence[Link], nodes: Mapping[str, NetnsNode]) -> None:
    # The kernel delays carrier events by up to a second when both ends of a veth have the same index.
    indexes = {port: index for index, port in enumerate((p for link in links for p in link.ports), _FIRST_INDEX)}

    def end(port: Port, mtu: int) -> dict[str, Any]:
        # A fixed address gives the same link-local next hops in every run.
        address = f"aa:c1:ab:{indexes[port].to_bytes(3).hex(':')}"
        network = nodes[port.node].network
        return {"ifname": port.interface, "index": indexes[port], "address": address, "mtu": mtu, "net_ns_fd": network}

    with IPRoute() as netlink:
        for link in links:
            # pyroute2's short form, `peer=`, has no place for an index.
            far = end(link.b, link.mtu)
            peer = {"index": far.pop("index"), "attrs": [(f"IFLA_{key.upper()}", value) for key, value in far.items()]}
            try:
                netlink.link("add", kind="veth", **end(link.a, link.mtu), VETH_INFO_PEER=peer)
            except NetlinkError as error:
                raise FabriclabError(f"cannot create the link {link}: {error.args[-1]}") from error
    for name, node in nodes.items():
        with in_network(node.network), IPRoute() as netlink:
            for index in (_LOOPBACK, *(indexes[Port(name, port)] for port in node.ports)):
                netlink.link("set", index=index, state="up")
