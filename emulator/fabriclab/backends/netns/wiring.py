"""Joining nodes with veth pairs."""

from collections.abc import Mapping, Sequence

from ...model.errors import FabriclabError
from ...model.fabric import Link, Port
from .. import netlink
from ..netlink import Netlink, attribute, u32
from .node import NetnsNode

_LOOPBACK = 1
_FIRST_INDEX = 1000  # Clear of the interfaces that a kernel puts into every namespace.
_VETH_INFO_PEER = 1


def wire(links: Sequence[Link], nodes: Mapping[str, NetnsNode]) -> None:
    # The kernel delays carrier events by up to a second when both ends of a veth have the same index.
    indexes = {port: index for index, port in enumerate((p for link in links for p in link.ports), _FIRST_INDEX)}

    def end(port: Port, link: Link) -> bytes:
        # The link-local address is made from this one when the port comes up, and is then the same in every run.
        pinned = link.mac_at(port)
        mac = bytes.fromhex(pinned.replace(":", "")) if pinned else b"\xaa\xc1\xab" + indexes[port].to_bytes(3)
        identity = attribute(netlink.IFLA_IFNAME, port.interface) + attribute(netlink.IFLA_ADDRESS, mac)
        return identity + u32(netlink.IFLA_MTU, link.mtu)

    for link in links:
        far = netlink.LINK.pack(0, 0, indexes[link.b], 0, 0) + end(link.b, link)
        peer = attribute(_VETH_INFO_PEER, far + u32(netlink.IFLA_NET_NS_FD, nodes[link.b.node].network))
        try:
            with Netlink(nodes[link.a.node].network) as kernel:
                kernel.change(netlink.new_device(indexes[link.a], "veth", end(link.a, link), peer))
        except OSError as error:
            raise FabriclabError(f"cannot create the link {link}: {error.strerror}") from error
    for name, node in nodes.items():
        with Netlink(node.network) as kernel:
            for index in (_LOOPBACK, *(indexes[Port(name, port)] for port in node.ports)):
                kernel.change(netlink.device_change(index, up=True))
