"""ASNs, router IDs and prefixes, derived from each router's place in the fabric.

Prefixes nest as the fabric does: a rack's is inside its pod's, and a pod's is inside its region's.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from ipaddress import IPv4Address, IPv4Network, IPv6Network, ip_network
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


Network = IPv4Network | IPv6Network
Place = tuple[int, int]
Widths = tuple[int, int, int, int]
"""The bits of an address that number the region, the pod, the rack and the host."""

# The network address and the router's own come before the NICs, and the broadcast address after them.
FIRST_NIC_HOST = 2
_RESERVED_HOSTS = 3
_NOT_ROUTABLE = ("0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3", "::/8", "fe80::/10", "ff00::/8")


class AddressPlan:
    """One IP version's prefixes. `racks` gives the number of NICs behind each node that has a prefix."""

    def __init__(self, pool: str, nodes: Mapping[str, Node], racks: Mapping[str, int], overrides: Overrides) -> None:
        self._pool = ip_network(pool)
        self._key = f"ipv{self._pool.version}_pool"
        _refuse_unroutable(self._pool, self._key)
        self._nodes = nodes
        self._places = places(nodes.values())
        pods: defaultdict[Place, list[str]] = defaultdict(list)
        for name in racks:
            pods[self._places[name]].append(name)
        self._widths = self._choose_widths({place: [racks[name] for name in pod] for place, pod in pods.items()})
        self.racks = {
            name: self._block(place, (*place, number))
            for place, pod in pods.items()
            for number, name in enumerate(pod, 1)
        }
        self._apply(overrides, racks)

    def region_of(self, node: str) -> Network:
        return self._block(self._places[node], self._places[node][:1])

    def pod_of(self, node: str) -> Network:
        return self._block(self._places[node], self._places[node])

    def _choose_widths(self, pods: Mapping[Place, list[int]]) -> dict[Place, Widths]:
        """The most readable split that the pool has room for. Numbers count from 1, so each block has space left."""
        region, pod = (max((place[level] for place in pods), default=0).bit_length() for level in (0, 1))
        rack_bits = {place: len(nics).bit_length() for place, nics in pods.items()}
        host_bits = {place: (max(nics) + _RESERVED_HOSTS - 1).bit_length() for place, nics in pods.items()}
        rack, host = max(rack_bits.values(), default=0), max(host_bits.values(), default=0)
        # Bits for the region, the pod, the rack (None: as few as each pod needs), and rack and host together.
        choices: list[tuple[int, int, int | None, int]]
        if self._pool.version == 6:
            rounded = ([_round_up(bits, unit) for bits in (region, pod, rack)] for unit in (16, 8, 4, 1))
            choices = [(region, pod, rack, rack + 64) for region, pod, rack in rounded]
        else:
            inside = max((rack_bits[place] + host_bits[place] for place in pods), default=0)
            choices = [
                (_round_up(region), _round_up(pod), _round_up(rack), _round_up(rack) + _round_up(host)),
                (_round_up(region), _round_up(pod), None, _round_up(inside)),
                (region, pod, None, inside),
            ]
        for region, pod, every_rack, inside in choices:
            if (length := self._pool.max_prefixlen - region - pod - inside) >= self._pool.prefixlen:
                own = {place: every_rack or rack_bits.get(place, 0) for place in self._places.values()}
                return {place: (region, pod, bits, inside - bits) for place, bits in own.items()}
        raise SettingError(f"{self._pool} is too small for this fabric, which needs a /{length}", self._key)

    def _block(self, place: Place, numbers: tuple[int, ...]) -> Network:
        widths = self._widths[place]
        offset = sum(number << sum(widths[level + 1 :]) for level, number in enumerate(numbers))
        length = self._pool.max_prefixlen - sum(widths[len(numbers) :])
        return type(self._pool)((int(self._pool.network_address) + offset, length))

    def _apply(self, overrides: Overrides, racks: Mapping[str, int]) -> None:
        chosen = {}
        for name, (key, override) in overrides.items():
            prefixes = [prefix for prefix in map(ip_network, override.prefixes) if prefix.version == self._pool.version]
            if prefixes and name not in racks:
                raise SettingError(f"{name} has no rack, and so no prefix", "overrides", key, "prefixes")
            if len(prefixes) > 1:
                raise SettingError(f"{name} can have one prefix of each IP version", "overrides", key, "prefixes")
            if prefixes:
                _refuse_unroutable(prefixes[0], "overrides", key, "prefixes")
                chosen[name] = prefixes[0]
        self.racks |= chosen
        for name in chosen:
            if problem := self._problem(name, racks[name]):
                raise SettingError(f"{self.racks[name]} {problem}", "overrides", overrides[name][0], "prefixes")

    def _problem(self, name: str, nics: int) -> str | None:
        prefix, pod = self.racks[name], self._nodes[name].pod
        if prefix.num_addresses < nics + _RESERVED_HOSTS:
            return f"is too small for the {nics} NICs of {name}"
        if pod and not (prefix.overlaps(self.pod_of(name)) and prefix.prefixlen > self.pod_of(name).prefixlen):
            return f"must lie inside {self.pod_of(name)}, the prefix of {pod}"
        for other, taken in self.racks.items():
            if other != name and prefix.overlaps(taken):
                return f"overlaps {taken}, the prefix of {other}"
            region = self._nodes[other].region
            if region and not pod and prefix.overlaps(self.region_of(other)):
                return f"overlaps {self.region_of(other)}, the prefix of {region}"
        return None


def _round_up(bits: int, unit: int = 8) -> int:
    return -(-bits // unit) * unit


def _refuse_unroutable(prefix: Network, *keys: str) -> None:
    for reserved in map(ip_network, _NOT_ROUTABLE):
        if reserved.version == prefix.version and prefix.overlaps(reserved):
            raise SettingError(f"{prefix} overlaps {reserved}, which routers do not forward to", *keys)
