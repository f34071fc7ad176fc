"""Just enough nftables to drop packets on a port."""

import socket
import struct

from ...backends.netlink import (
    ACKNOWLEDGE,
    APPEND,
    CREATE,
    Message,
    Netlink,
    attribute,
    nested,
)

NETLINK_NETFILTER = 12
_SUBSYSTEM = 10
_BATCH_BEGIN, _BATCH_END = 16, 17
_NEW_TABLE, _DELETE_TABLE, _NEW_CHAIN, _NEW_RULE, _DELETE_RULE = (
    _SUBSYSTEM << 8 | operation for operation in (0, 2, 3, 6, 8)
)
_NETDEV = 5
_INGRESS, _EGRESS = 0, 1
_TABLE, _RULE_CHAIN, _CHAIN_NAME, _CHAIN_HOOK, _CHAIN_TYPE, _RULE_EXPRESSIONS = 1, 2, 3, 4, 7, 4
_VERDICT_REGISTER, _FIRST_REGISTER = 0, 1
_META_LENGTH, _META_RANDOM, _AT_MOST, _MORE_THAN, _TO_NETWORK_ORDER, _DROP = 0, 24, 3, 4, 1, 0

OUR_TABLES = "fabriclab-"


def drop_packets(kernel: Netlink, interface: str, share: float, *, outgoing: bool) -> None:
    """Drop a share of an interface's packets at random."""
    _drop_where(kernel, interface, outgoing, _META_RANDOM, _AT_MOST, round(share * 0xFFFFFFFF))


def drop_longer_packets(kernel: Netlink, interface: str, length: int) -> None:
    """Drop arriving packets that are longer than `length`, not counting the Ethernet header."""
    _drop_where(kernel, interface, False, _META_LENGTH, _MORE_THAN, length)


def _drop_where(kernel: Netlink, interface: str, outgoing: bool, figure: int, comparison: int, bound: int) -> None:
    """Add a drop rule, replacing any earlier one for the same interface and direction."""
    table, chain = attribute(_TABLE, _table_name(interface, outgoing)), "loss"
    hook = nested(_CHAIN_HOOK, _number(1, _EGRESS if outgoing else _INGRESS), _number(2, 0), attribute(3, interface))
    in_place = _number(1, _FIRST_REGISTER), _number(2, _FIRST_REGISTER)
    rule = nested(
        _RULE_EXPRESSIONS,
        _expression("meta", _number(1, _FIRST_REGISTER), _number(2, figure)),
        _expression("byteorder", *in_place, _number(3, _TO_NETWORK_ORDER), _number(4, 4), _number(5, 4)),
        _expression("cmp", _number(1, _FIRST_REGISTER), _number(2, comparison), nested(3, _number(1, bound))),
        _expression("immediate", _number(1, _VERDICT_REGISTER), nested(2, nested(2, _number(1, _DROP)))),
    )
    _commit(
        kernel,
        _change(_NEW_TABLE, CREATE, table),
        _change(_NEW_CHAIN, CREATE, table, attribute(_CHAIN_NAME, chain), hook, attribute(_CHAIN_TYPE, "filter")),
        _change(_DELETE_RULE, 0, table, attribute(_RULE_CHAIN, chain)),
        _change(_NEW_RULE, CREATE | APPEND, table, attribute(_RULE_CHAIN, chain), rule),
    )


def pass_packets(kernel: Netlink, interface: str, *, outgoing: bool) -> None:
    """Undo `drop_packets`. The table is added first, so this works even if something else has removed it."""
    table = attribute(_TABLE, _table_name(interface, outgoing))
    _commit(kernel, _change(_NEW_TABLE, CREATE, table), _change(_DELETE_TABLE, 0, table))


def _table_name(interface: str, outgoing: bool) -> str:
    return f"{OUR_TABLES}{'out' if outgoing else 'in'}-{interface}"


def _number(kind: int, value: int) -> bytes:
    return attribute(kind, struct.pack("!I", value))


def _expression(name: str, *settings: bytes) -> bytes:
    return nested(1, attribute(1, name), nested(2, *settings))


def _change(kind: int, flags: int, *content: bytes) -> Message:
    return Message(kind, flags | ACKNOWLEDGE, struct.pack("!BxH", _NETDEV, 0) + b"".join(content))


def _commit(kernel: Netlink, *changes: Message) -> None:
    batch = struct.pack("!BxH", socket.AF_UNSPEC, _SUBSYSTEM)
    kernel.change(Message(_BATCH_BEGIN, 0, batch), *changes, Message(_BATCH_END, 0, batch))
