"""Prefixes that nest as the fabric does: a rack's inside its pod's, and that inside its region's."""

from collections import Counter
from collections.abc import Mapping
from ipaddress import IPv4Network, IPv6Network, ip_network

from ..model.errors import SettingError
from ..model.fabric import Node
from .numbering import Overrides, places

Network = IPv4Network | IPv6Network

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
        seen: Counter[tuple[int, int]] = Counter()
        numbers = {}
        for name in racks:
            seen[self._places[name]] += 1
            numbers[name] = (*self._places[name], seen[self._places[name]])
        needed = [max((rack[level] for rack in numbers.values()), default=0).bit_length() for level in range(3)]
        self._widths = self._choose_widths(needed, max(racks.values(), default=0))
        self.racks = {name: self._block(rack) for name, rack in numbers.items()}
        self._apply(overrides, racks)

    def region_of(self, node: str) -> Network:
        return self._block(self._places[node][:1])

    def pod_of(self, node: str) -> Network:
        return self._block(self._places[node])

    def _choose_widths(self, needed: list[int], nics: int) -> list[int]:
        """Bits for the region, pod, rack and host: the most readable split that the pool has room for."""
        region, pod, rack = needed
        host = (nics + _RESERVED_HOSTS - 1).bit_length()
        if self._pool.version == 6:
            choices = [[*(_round_up(bits, unit) for bits in needed), 64] for unit in (16, 8, 4, 1)]
        else:
            octets = [_round_up(bits, 8) for bits in (region, pod, rack, host)]
            shared_octet = [*octets[:2], rack, _round_up(rack + host, 8) - rack]
            choices = [octets, shared_octet, [*needed, host]]
        for widths in choices:
            if sum(widths) <= self._pool.max_prefixlen - self._pool.prefixlen:
                return widths
        length = self._pool.max_prefixlen - sum(choices[-1])
        raise SettingError(f"{self._pool} is too small for this fabric, which needs a /{length}", self._key)

    def _block(self, numbers: tuple[int, ...]) -> Network:
        offset = sum(number << sum(self._widths[level + 1 :]) for level, number in enumerate(numbers))
        length = self._pool.max_prefixlen - sum(self._widths[len(numbers) :])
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


def _round_up(bits: int, unit: int) -> int:
    return -(-bits // unit) * unit


def _refuse_unroutable(prefix: Network, *keys: str) -> None:
    for reserved in map(ip_network, _NOT_ROUTABLE):
        if reserved.version == prefix.version and prefix.overlaps(reserved):
            raise SettingError(f"{prefix} overlaps {reserved}, which routers do not forward to", *keys)
