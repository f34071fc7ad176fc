"""ASNs and router IDs that can be read off a router's place."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from ipaddress import IPv4Address
from typing import TypeVar

from ..model.errors import SettingError
from ..model.fabric import Node
from .parameters import NodeOverride

_FIRST_PRIVATE_ASN = 4_200_000_000
_LAST_ASN = 4_294_967_294
_AS_TRANS = 23456
_FIRST_ROUTER_ID = IPv4Address("172.16.0.0")

Number = TypeVar("Number", int, IPv4Address)
Overrides = Mapping[str, tuple[str, NodeOverride]]
"""By a node's final name: the key that the lab file has for it, and what it sets."""


def places(nodes: Iterable[Node]) -> dict[str, tuple[int, int]]:
    """Each node's region and pod, counted from 1 in order of appearance; 0 for none."""
    regions: dict[str | None, int] = {None: 0}
    pods: dict[str | None, dict[str | None, int]] = {}
    result = {}
    for node in nodes:
        siblings = pods.setdefault(node.region, {None: 0})
        result[node.name] = regions.setdefault(node.region, len(regions)), siblings.setdefault(node.pod, len(siblings))
    return result


def asns(
    nodes: Mapping[str, Node], groups: Mapping[str, str], first: int | None, overrides: Overrides
) -> dict[str, int]:
    """The ASN of each node. Nodes of one group share theirs."""
    place = places(nodes.values())
    seen: Counter[tuple[int, int, int]] = Counter()
    digits: dict[str, tuple[int, int, int, int]] = {}
    for name, node in nodes.items():
        if groups[name] not in digits:
            where = (node.tier or 0, *place[name])
            seen[where] += 1
            digits[groups[name]] = (*where, seen[where])
    if first is None and all(map(_fits, digits.values())):
        by_group = {group: _by_place(*numbers) for group, numbers in digits.items()}
    else:
        by_group = dict(zip(digits, _in_sequence(first or _FIRST_PRIVATE_ASN + 1, len(digits)), strict=True))
    return _overridden({name: by_group[groups[name]] for name in nodes}, groups, overrides, "asn")


def router_ids(nodes: Mapping[str, Node], overrides: Overrides) -> dict[str, str]:
    seen: Counter[int] = Counter()
    ids = {}
    for name, node in nodes.items():
        tier = node.tier or 0
        seen[tier] += 1
        ids[name] = _FIRST_ROUTER_ID + (tier << 16) + seen[tier]
    ids = _overridden(ids, {name: name for name in nodes}, overrides, "router_id")
    return {name: str(router_id) for name, router_id in ids.items()}


def _fits(numbers: tuple[int, int, int, int]) -> bool:
    return all(number < limit for number, limit in zip(numbers, (9, 100, 100, 1000), strict=True))


def _by_place(tier: int, region: int, pod: int, index: int) -> int:
    return _FIRST_PRIVATE_ASN + int(f"{tier}{region:02}{pod:02}{index:03}")


def _in_sequence(first: int, count: int) -> range:
    numbers = range(first, first + count)
    for reserved in (_AS_TRANS, 65535, _LAST_ASN + 1):
        if reserved in numbers:
            raise SettingError(f"{count} ASNs from {first} would include {reserved}, which is reserved", "first_asn")
    return numbers


def _overridden(
    values: dict[str, Number], groups: Mapping[str, str], overrides: Overrides, field: str
) -> dict[str, Number]:
    """Apply the overrides of one field, and refuse a value that a node outside the group also has."""
    chosen = {name: value for name, (_, entry) in overrides.items() if (value := getattr(entry, field)) is not None}
    result = values | chosen
    holders: defaultdict[Number, list[str]] = defaultdict(list)
    for name, value in result.items():
        holders[value].append(name)
    for name, value in chosen.items():
        keys = ("overrides", overrides[name][0], field)
        if not int(value):
            raise SettingError(f"{field} cannot be {value}", *keys)
        if other := next((other for other in holders[value] if groups[other] != groups[name]), None):
            raise SettingError(f"{name} and {other} would both have {field} {value}", *keys)
    return result
