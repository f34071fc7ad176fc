"""Just enough nftables to drop packets on a port, and to notice a user's firewall."""

import socket
import struct
from collections.abc import Iterator

from ...backends.netlink import (
    ACKNOWLEDGE,
    APPEND,
    CREATE,
    Message,
    Netlink,
    attribute,
    attributes,
    if_supported,
    nested,
    text,
)
from ...model.kernel import Effect, Scope

NETLINK_NETFILTER = 12
_SUBSYSTEM = 10
_BATCH_BEGIN, _BATCH_END = 16, 17
_NEW_TABLE, _DELETE_TABLE, _NEW_CHAIN, _GET_CHAIN, _NEW_RULE, _GET_RULE, _DELETE_RULE = (
    _SUBSYSTEM << 8 | operation for operation in (0, 2, 3, 4, 6, 7, 8)
)
_NETDEV = 5
_INGRESS, _EGRESS = 0, 1
_TABLE, _RULE_CHAIN, _CHAIN_NAME, _CHAIN_HOOK, _CHAIN_POLICY, _CHAIN_TYPE, _RULE_EXPRESSIONS = 1, 2, 3, 4, 5, 7, 4
_VERDICT_REGISTER, _FIRST_REGISTER = 0, 1
_META_LENGTH, _META_RANDOM, _AT_MOST, _MORE_THAN, _TO_NETWORK_ORDER, _DROP = 0, 24, 3, 4, 1, 0

_OUR_TABLES = "fabriclab-"
_IP_FAMILIES, _FORWARD_HOOK = {1: None, 2: 4, 10: 6}, struct.pack("!I", 2)
# Expressions that only look at a packet: always, or unless they have the attribute that makes them write or decide.
_READERS = {"cmp", "range", "bitwise", "byteorder", "counter", "log", "limit", "match", "fib", "rt"}
_READERS_WITHOUT = {"payload": 5, "meta": 3, "ct": 4, "exthdr": 7, "lookup": 3}
_HARMLESS_TARGETS = {"LOG", "NFLOG", "TRACE", "TCPMSS"}
_ACCEPT = 1  # Verdicts below zero only move between rules and chains.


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


def firewall_tables(network: int) -> dict[str, Effect]:
    """Tables, other than ours, that can drop or change a packet. One that only accepts, counts and logs cannot."""
    chains, rules = [], []
    with if_supported(), Netlink(network, NETLINK_NETFILTER) as kernel:
        chains = [(each.body[0], attributes(each.body, 4)) for each in kernel.dump(_GET_CHAIN, bytes(4))]
        rules = [(each.body[0], attributes(each.body, 4)) for each in kernel.dump(_GET_RULE, bytes(4))]
    dropping = struct.pack("!I", _DROP)
    acting = {
        (family, each[_TABLE], each[_CHAIN_NAME]) for family, each in chains if each.get(_CHAIN_POLICY) == dropping
    }
    acting |= {(family, each[_TABLE], each[_RULE_CHAIN]) for family, each in rules if _acts(each)}
    hooks = {
        (family, each[_TABLE], each[_CHAIN_NAME]): attributes(each[_CHAIN_HOOK])[1]
        for family, each in chains
        if _CHAIN_HOOK in each
    }
    places: dict[str, set[tuple[int, bytes]]] = {}
    for chain in sorted(acting):
        family, table, _ = chain
        # Any base chain of its table may jump to a chain that has no hook.
        reached = {hooks[chain]} if chain in hooks else {hook for key, hook in hooks.items() if key[:2] == chain[:2]}
        places.setdefault(text(table), set()).update((family, hook) for hook in reached)
    return {table: _effect(each) for table, each in places.items() if each and not table.startswith(_OUR_TABLES)}


def _effect(places: set[tuple[int, bytes]]) -> Effect:
    """Which traffic is affected by rules at these hooks. Each place is a family and a hook."""
    transit = all(family in _IP_FAMILIES and hook == _FORWARD_HOOK for family, hook in places)
    versions = {_IP_FAMILIES.get(family) for family, _ in places}
    return Effect(Scope.TRANSIT if transit else Scope.SESSIONS, versions.pop() if len(versions) == 1 else None)


def _acts(rule: dict[int, bytes]) -> bool:
    expressions = map(attributes, _elements(rule.get(_RULE_EXPRESSIONS, b"")))
    return not all(_is_harmless(text(each[1]), attributes(each.get(2, b""))) for each in expressions)


def _is_harmless(expression: str, settings: dict[int, bytes]) -> bool:
    if expression == "immediate":
        verdict = attributes(settings[2]).get(2)
        return verdict is None or (code := int.from_bytes(attributes(verdict)[1], signed=True)) < 0 or code == _ACCEPT
    if expression == "target":
        return text(settings[1]) in _HARMLESS_TARGETS
    return expression in _READERS or (expression in _READERS_WITHOUT and _READERS_WITHOUT[expression] not in settings)


def _elements(packed: bytes) -> Iterator[bytes]:
    """The elements of a netlink list, whose attributes all have the same type."""
    while packed:
        (length,) = struct.unpack_from("=H", packed)
        yield packed[4:length]
        packed = packed[(length + 3) & ~3 :]


def _table_name(interface: str, outgoing: bool) -> str:
    return f"{_OUR_TABLES}{'out' if outgoing else 'in'}-{interface}"


def _number(kind: int, value: int) -> bytes:
    return attribute(kind, struct.pack("!I", value))


def _expression(name: str, *settings: bytes) -> bytes:
    return nested(1, attribute(1, name), nested(2, *settings))


def _change(kind: int, flags: int, *content: bytes) -> Message:
    return Message(kind, flags | ACKNOWLEDGE, struct.pack("!BxH", _NETDEV, 0) + b"".join(content))


def _commit(kernel: Netlink, *changes: Message) -> None:
    batch = struct.pack("!BxH", socket.AF_UNSPEC, _SUBSYSTEM)
    kernel.change(Message(_BATCH_BEGIN, 0, batch), *changes, Message(_BATCH_END, 0, batch))
