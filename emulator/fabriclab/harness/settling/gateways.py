"""Telling a switch's SVIs of the hosts that ask for their anycast gateway.

Linux notes such a host on the gateway's macvlan, and FRR makes EVPN routes only of an SVI's neighbours. A switch has a
daemon that closes the gap, such as Cumulus's neighmgrd.
"""

import socket

from ...backends import netlink
from ..kernel.parsing import NEIGHBOR, NUD_DELAY, NUD_NOARP, NUD_PERMANENT, NUD_PROBE, NUD_REACHABLE, NUD_STALE
from ..kernel.reading import read_devices

_ADDRESS, _MAC = 1, 2
_UNCONFIRMED, _FIXED = NUD_STALE | NUD_DELAY | NUD_PROBE, NUD_NOARP | NUD_PERMANENT
_ROUTER, _FROM_EVPN = 0x80, 0x10


def share_neighbors(network: int) -> None:
    """An SVI's entry counts as reachable for as long as the macvlan's does. Multihoming advertises only those."""
    parents = {index: each.parent for index, each in read_devices(network).items() if each.driver == "macvlan"}
    if not parents:
        return
    with netlink.Netlink(network) as kernel:
        entries = {}
        for message in kernel.dump(netlink.GET_NEIGHBOR, bytes(NEIGHBOR.size)):
            family, index, state, flags, _ = NEIGHBOR.unpack_from(message.body)
            values = netlink.attributes(message.body, NEIGHBOR.size)
            if family in (socket.AF_INET, socket.AF_INET6) and _MAC in values:
                entries[family, index, bytes(values[_ADDRESS])] = state, flags, bytes(values[_MAC])
        for (family, index, address), (state, flags, mac) in entries.items():
            if index not in parents or not state & (NUD_REACHABLE | _UNCONFIRMED):
                continue
            known = entries.get((family, parents[index], address))
            if not known or (state == NUD_REACHABLE and not (known[0] & _FIXED or known[1] & _FROM_EVPN)):
                header = NEIGHBOR.pack(family, parents[index], state & NUD_REACHABLE or NUD_STALE, flags & _ROUTER, 0)
                body = header + netlink.attribute(_ADDRESS, address) + netlink.attribute(_MAC, mac)
                how = netlink.CREATE | netlink.REPLACE | netlink.ACKNOWLEDGE
                kernel.change(netlink.Message(netlink.NEW_NEIGHBOR, how, body))
