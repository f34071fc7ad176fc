"""Telling zebra again of addresses that it missed while a router's devices were made.

FRR 8 reads addresses in one thread and devices in another. If a device is made, or put in a VRF, and given an address
before zebra next runs, the address may come first and be dropped. That depends on the machine's load, not on the lab.
"""

import socket
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import ip_address

from ...backends import netlink
from ...model.recording import Activity
from ..kernel.parsing import ADDRESS
from .poll import Poll

_IFA_ADDRESS, _IFA_LOCAL, _TENTATIVE = 1, 2, 0x40


class MissedAddresses:
    def __init__(self) -> None:
        self._checked: dict[str, int] = {}
        """The zebra process of each router that has been looked at."""

    def repeat(self, poll: Poll) -> Iterator[Activity]:
        """Call this while the daemons are idle. It looks at each zebra once."""
        for node in poll.running("zebra"):
            stacked = (
                each.master or each.kind not in ("veth", "loopback") for each in poll.monitor.interfaces(node).values()
            )
            if any(stacked) and self._checked.get(node) != (process := poll.routers[node].process("zebra")):
                repeated = _repeat(poll, node)
                self._checked[node] = process
                if repeated:
                    yield Activity(node, "zebra has yet to learn an address")


def _repeat(poll: Poll, node: str) -> bool:
    """Replacing an address with itself changes nothing, but makes the kernel announce it."""
    shown = poll.routers[node].json("zebra", "show interface vrf all")
    known = {
        (entry.get("index"), ip_address(each["address"].partition("/")[0]))
        for entry in shown.values()
        for each in entry.get("ipAddresses", ())
    }
    repeated = False
    with netlink.Netlink(poll.nodes[node].network) as kernel:
        for message in kernel.dump(netlink.GET_ADDRESS, bytes(ADDRESS.size)):
            family, _, flags, _, ifindex = ADDRESS.unpack_from(message.body)
            if family not in (socket.AF_INET, socket.AF_INET6) or flags & _TENTATIVE:
                continue
            values = netlink.attributes(message.body, ADDRESS.size)
            address = ip_address(bytes(values.get(_IFA_LOCAL) or values[_IFA_ADDRESS]))
            if not address.is_loopback and (ifindex, address) not in known:
                with suppress(OSError):  # It may have gone meanwhile.
                    kernel.change(
                        netlink.Message(netlink.NEW_ADDRESS, netlink.REPLACE | netlink.ACKNOWLEDGE, message.body)
                    )
                    repeated = True
    return repeated
