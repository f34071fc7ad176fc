"""Listing a node's tables, chains, rules and sets."""

import struct
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache, partial

from ....backends.netlink import Netlink, attribute, attributes, if_supported, repeated, text
from ....model.firewall import Chain, FirewallRule, FirewallTable, Ruleset
from ..nftables import NETLINK_NETFILTER, OUR_TABLES
from ..sysctls import read_sysctls
from .expressions import Element, RuleDecoder, integer
from .xtables import HOOKS, legacy_tables

_GET_TABLE, _GET_CHAIN, _GET_RULE, _GET_SET, _GET_ELEMENTS = (10 << 8 | operation for operation in (1, 4, 7, 10, 13))
_FAMILIES = {1: "inet", 2: "ip", 3: "arp", 5: "netdev", 7: "bridge", 10: "ip6"}
_HOOKS = {"netdev": ("ingress", "egress"), "arp": ("input", "output", "forward")}
_TABLE, _TABLE_FLAGS, _DORMANT = 1, 2, 1
_CHAIN_NAME, _CHAIN_HOOK, _CHAIN_POLICY, _CHAIN_TYPE = 3, 4, 5, 7
_HOOK_NUMBER, _HOOK_PRIORITY, _HOOK_DEVICE, _HOOK_DEVICES = 1, 2, 3, 4
_ITEM, _PREFIX = 1, 2
_RULE_CHAIN, _RULE_EXPRESSIONS = 2, 4
_SET_NAME, _SET_FLAGS, _ELEMENTS = 2, 3, 3
_INTERVALS, _TIMEOUTS, _FILLED_BY_PACKETS = 0x4, 0x10, 0x20
_KEY, _DATA, _FLAGS, _EXPRESSION, _KEY_END, _EXPRESSIONS = 1, 2, 3, 7, 10, 11
_INTERVAL_END, _CONCATENATION = 1, 0x80
_BRIDGE_SYSCTLS = {f"bridge/bridge-nf-call-{family}tables": family for family in ("ip", "ip6", "arp")}
_PASSING = ("accept", "jump", "goto", "return")

_Attributes = dict[int, bytes]
_TableKey = tuple[int, bytes]


def read_firewall(network: int, names: Mapping[int, str]) -> Ruleset | None:
    """The node's rules, or None if none can drop or change a packet. `names` has the interfaces by index."""
    tables = list(legacy_tables(network))
    chains: dict[_TableKey, list[_Attributes]] = {}
    with if_supported(), Netlink(network, NETLINK_NETFILTER) as kernel:
        chains = _by_table(kernel, _GET_CHAIN)
    if chains:
        with Netlink(network, NETLINK_NETFILTER) as kernel:
            tables += _tables(kernel, chains, names)
    if not (acting := tuple(filter(_acts, tables))):
        return None
    settings = read_sysctls(network, _BRIDGE_SYSCTLS)
    return Ruleset(acting, tuple(_BRIDGE_SYSCTLS[path] for path, value in settings.items() if value != "0"))


def _acts(table: FirewallTable) -> bool:
    return any(chain.hook for chain in table.chains) and any(
        chain.policy != "accept" or any(rule.action not in _PASSING for rule in chain.rules) for chain in table.chains
    )


def _by_table(kernel: Netlink, request: int) -> dict[_TableKey, list[_Attributes]]:
    found = defaultdict(list)
    for message in kernel.dump(request, bytes(4)):
        settings = attributes(message.body, 4)
        if not text(settings[_TABLE]).startswith(OUR_TABLES):
            found[message.body[0], settings[_TABLE]].append(settings)
    return found


def _tables(
    kernel: Netlink, chains: Mapping[_TableKey, list[_Attributes]], names: Mapping[int, str]
) -> Iterator[FirewallTable]:
    rules, sets = _by_table(kernel, _GET_RULE), _by_table(kernel, _GET_SET)
    for key, (table,) in _by_table(kernel, _GET_TABLE).items():
        if integer(table[_TABLE_FLAGS]) & _DORMANT:
            continue
        family, listed = _FAMILIES[key[0]], [(text(each[_RULE_CHAIN]), _expressions(each)) for each in rules[key]]
        filled = {text(settings[1]) for _, each in listed for name, settings in each if name == "dynset"}
        flags = {text(each[_SET_NAME]): integer(each.get(_SET_FLAGS, b"")) for each in sets[key]}
        steady = {name: bits for name, bits in flags.items() if name not in filled}
        decoder = RuleDecoder(family, names, cache(partial(_elements, kernel, key, steady)))
        by_chain = defaultdict(list)
        for chain, expressions in listed:
            by_chain[chain].append(expressions)
        decoded = {
            chain: tuple(rule for position, one in enumerate(each, 1) for rule in decoder.decode(position, one))
            for chain, each in by_chain.items()
        }
        yield FirewallTable(family, text(key[1]), tuple(_chain(family, each, decoded) for each in chains.get(key, ())))


def _expressions(rule: _Attributes) -> list[tuple[str, _Attributes]]:
    listed = (attributes(each) for each in repeated(rule.get(_RULE_EXPRESSIONS, b""), 0, _ITEM))
    return [(text(each[1]), attributes(each.get(2, b""))) for each in listed]


def _chain(family: str, settings: _Attributes, rules: Mapping[str, tuple[FirewallRule, ...]]) -> Chain:
    name = text(settings[_CHAIN_NAME])
    if _CHAIN_HOOK not in settings:
        return Chain(name, rules.get(name, ()))
    hook = attributes(settings[_CHAIN_HOOK])
    listed = hook.get(_HOOK_DEVICES, b"")
    devices = [*map(text, repeated(listed, 0, _ITEM)), *(f"{text(each)}*" for each in repeated(listed, 0, _PREFIX))]
    return Chain(
        name,
        rules.get(name, ()),
        _HOOKS.get(family, (*HOOKS, "ingress"))[integer(hook[_HOOK_NUMBER])],
        integer(hook[_HOOK_PRIORITY], signed=True),
        "accept" if integer(settings[_CHAIN_POLICY]) else "drop",
        tuple(devices or filter(None, [text(hook.get(_HOOK_DEVICE, b""))])),
        nat=text(settings[_CHAIN_TYPE]) == "nat",
    )


def _elements(kernel: Netlink, table: _TableKey, flags: Mapping[str, int], name: str) -> list[Element] | None:
    """The elements of a set, or None if packets or time change what it matches."""
    if name not in flags or flags[name] & (_TIMEOUTS | _FILLED_BY_PACKETS):
        return None
    selector = struct.pack("!Bxxx", table[0]) + attribute(_TABLE, table[1]) + attribute(_SET_NAME, name)
    try:
        lists = [attributes(each.body, 4).get(_ELEMENTS, b"") for each in kernel.dump(_GET_ELEMENTS, selector)]
    except FileNotFoundError:  # It has just been deleted.
        return None
    listed = [attributes(each) for packed in lists for each in repeated(packed, 0, _ITEM)]
    if any(map(_has_state, listed)):
        return None
    others = [Element(None, None, each.get(_DATA)) for each in listed if _KEY not in each]
    keyed = sorted(
        (attributes(each[_KEY])[1], not integer(each.get(_FLAGS, b"")) & _INTERVAL_END, number)
        for number, each in enumerate(listed)
        if _KEY in each
    )
    # A plain interval is two elements, of which the second is the first value beyond it.
    paired = flags[name] & _INTERVALS and not flags[name] & _CONCATENATION
    elements = []
    for place, (low, starts, number) in enumerate(keyed):
        if not starts:
            continue
        high = attributes(listed[number].get(_KEY_END, b"")).get(1, low)
        if paired:
            beyond = integer(keyed[place + 1][0]) if place + 1 < len(keyed) else 1 << 8 * len(low)
            high = (beyond - 1).to_bytes(len(low))
        elements.append(Element(low, high, listed[number].get(_DATA)))
    return elements + others


def _has_state(element: _Attributes) -> bool:
    """Whether an element has a statement, such as a limit, that decides if it matches."""
    statements = [*filter(None, [element.get(_EXPRESSION)]), *repeated(element.get(_EXPRESSIONS, b""), 0, _ITEM)]
    return any(text(attributes(each)[1]) != "counter" for each in statements)
