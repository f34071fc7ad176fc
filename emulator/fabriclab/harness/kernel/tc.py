"""tc filters: dropping packets on a port in a kernel that has no nftables, and knowing a split horizon."""

import errno
import os
import struct
from contextlib import suppress

from ...backends import netlink
from ...backends.netlink import ACKNOWLEDGE, CREATE, REPLACE, Message, Netlink, attribute, nested, u32

OUR_PRIORITY = 0xFAB1

_TC = struct.Struct("=4xiIII")
_NEW_QDISC, _NEW_FILTER, _DELETE_FILTER, _KIND, _OPTIONS = 36, 44, 45, 1, 2
_CLSACT, _CLSACT_HANDLE, _INGRESS, _EGRESS = 0xFFFFFFF1, 0xFFFF0000, 0xFFFFFFF2, 0xFFFFFFF3
_ALL_PROTOCOLS = struct.unpack("=H", b"\0\3")[0]
_BPF_LENGTH, _BPF_PROGRAM, _BPF_FLAGS, _DIRECT_ACTION = 4, 5, 8, 1

_INSTRUCTION = struct.Struct("=HBBI")
_LOAD, _JUMP_IF_MORE, _RETURN = 0x20, 0x25, 0x06
_RANDOM_NUMBER, _DROP, _GO_ON = 0xFFFFF038, 2, 0xFFFFFFFF
_CHAIN, _FLOWER_INCOMING, _FLOWER_ACTIONS, _FLOWER_NOTES = 11, 2, 3, {22, 86}
_ACTION_KIND, _ACTION_OPTIONS, _VERDICT, _CHANCE = 1, 2, 2, 3


def refused_port(body: bytes) -> str | None:
    """The X of a listed filter that is exactly `egress flower indev X action drop`.

    It is "" for the entry that heads a list of such filters, and None for any other filter.
    """
    _, handle, parent, info = _TC.unpack_from(body)
    found = netlink.attributes(body, _TC.size)
    is_first_chain = not netlink.number(found.get(_CHAIN, bytes(4)))
    if (netlink.text(found[_KIND]), parent, info & 0xFFFF) != ("flower", _EGRESS, _ALL_PROTOCOLS) or not is_first_chain:
        return None
    if not handle:
        return ""
    options = netlink.attributes(found.get(_OPTIONS, b""))
    if options.keys() - _FLOWER_NOTES != {_FLOWER_INCOMING, _FLOWER_ACTIONS}:
        return None
    actions = list(map(netlink.attributes, netlink.attributes(options[_FLOWER_ACTIONS]).values()))
    if len(actions) != 1 or netlink.text(actions[0][_ACTION_KIND]) != "gact":
        return None
    settings = netlink.attributes(actions[0][_ACTION_OPTIONS])
    drops = _CHANCE not in settings and struct.unpack_from("=8xi", settings[_VERDICT])[0] == _DROP
    return netlink.text(options[_FLOWER_INCOMING]) if drops else None


def drop_packets(kernel: Netlink, interface: str, share: float, *, outgoing: bool) -> None:
    """Drop a share of an interface's packets at random."""
    ifindex = _index_of(kernel, interface)
    with suppress(FileExistsError):
        hooks = _TC.pack(ifindex, _CLSACT_HANDLE, _CLSACT, 0) + attribute(_KIND, "clsact")
        kernel.change(Message(_NEW_QDISC, CREATE | netlink.EXCLUSIVE | ACKNOWLEDGE, hooks))
    program = (
        (_LOAD, 0, 0, _RANDOM_NUMBER),
        (_JUMP_IF_MORE, 1, 0, round(share * 0xFFFFFFFF)),
        (_RETURN, 0, 0, _DROP),
        (_RETURN, 0, 0, _GO_ON),
    )
    options = nested(
        _OPTIONS,
        attribute(_BPF_LENGTH, struct.pack("=H", len(program))),
        attribute(_BPF_PROGRAM, b"".join(_INSTRUCTION.pack(*each) for each in program)),
        u32(_BPF_FLAGS, _DIRECT_ACTION),
    )
    kernel.change(Message(_NEW_FILTER, CREATE | REPLACE | ACKNOWLEDGE, _filter(ifindex, 1, outgoing) + options))


def pass_packets(kernel: Netlink, interface: str, *, outgoing: bool) -> None:
    """Undo `drop_packets`. The filter is added first, so this works even if something else has removed it."""
    drop_packets(kernel, interface, 0, outgoing=outgoing)
    kernel.change(Message(_DELETE_FILTER, ACKNOWLEDGE, _filter(_index_of(kernel, interface), 0, outgoing)))


def _filter(ifindex: int, handle: int, outgoing: bool) -> bytes:
    place = _TC.pack(ifindex, handle, _EGRESS if outgoing else _INGRESS, OUR_PRIORITY << 16 | _ALL_PROTOCOLS)
    return place + attribute(_KIND, "bpf")


def _index_of(kernel: Netlink, interface: str) -> int:
    for link in kernel.dump(netlink.GET_LINK, bytes(netlink.LINK.size)):
        if netlink.text(netlink.attributes(link.body, netlink.LINK.size)[netlink.IFLA_IFNAME]) == interface:
            return int(netlink.LINK.unpack_from(link.body)[2])
    raise OSError(errno.ENODEV, os.strerror(errno.ENODEV))
