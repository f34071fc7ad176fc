"""Prefixes that nest as the fabric does: a rack's inside its pod's, and that inside its region's."""

from collections import defaultdict
from collections.abc import Mapping
from ipaddress import IPv4Network, IPv6Network, ip_network

from ..model.errors import SettingError
from ..model.fabric import Node
from .numbering import Overrides, places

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
