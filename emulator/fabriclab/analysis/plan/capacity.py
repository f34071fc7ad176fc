"""The capacity of a design: between its tiers, between its regions, and after losing a failure domain."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from ...model.design import Design

SERVER = "server"
Pair = tuple[str, str]


@dataclass(frozen=True)
class Tier:
    lower: str
    upper: str
    capacity: int
    oversubscription: float | None
    """The capacity that reaches the lower switches from below, divided by this tier's."""


@dataclass(frozen=True)
class RegionPair:
    regions: Pair
    capacity: int
    oversubscription: float | None
    """The smaller of the regions' capacities from their own pods, divided by this pair's."""


@dataclass(frozen=True)
class DomainLoss:
    domain: str
    gpus: int
    """Those whose leaf, or own router, still has power."""
    tiers: dict[Pair, int]
    region_pairs: dict[Pair, int]


class _Layer:
    """The links of one tier or region pair, with their capacity summed for each two nodes."""

    def __init__(self) -> None:
        self.total = 0
        self.lower_nodes: set[str] = set()
        self.upper_nodes: set[str] = set()
        self._neighbours: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def add(self, lower: str | None, upper: str, capacity: int) -> None:
        """`lower` is None for servers that are not nodes, and so are in no failure domain."""
        self.total += capacity
        self.upper_nodes.add(upper)
        self._neighbours[upper][lower or ""] += capacity
        if lower:
            self.lower_nodes.add(lower)
            self._neighbours[lower][upper] += capacity

    def without(self, dead: set[str]) -> int:
        return self.total - sum(
            capacity
            for node in dead & self._neighbours.keys()
            for other, capacity in self._neighbours[node].items()
            if other not in dead or node < other
        )


class Capacities:
    """Backup links count for nothing here: they carry no traffic while all is well."""

    def __init__(self, design: Design) -> None:
        self.between: Counter[Pair] = Counter()
        """By the two nodes, in the order in which the links have them."""
        self.down: Counter[str] = Counter()
        self.up: Counter[str] = Counter()
        """To a higher tier, or to an equal in another region."""
        self._nodes = design.fabric.nodes
        self._gpus = Counter(gpu.node for gpu in design.gpus)
        self._from_own_region: Counter[str] = Counter()
        self._tiers: defaultdict[tuple[int, int, str, str], _Layer] = defaultdict(_Layer)
        self._region_pairs: defaultdict[Pair, _Layer] = defaultdict(_Layer)
        for nic in design.nics:
            if nic.server != nic.node:
                self.down[nic.node] += nic.speed
        for name, capacity in self.down.items():
            node = self._nodes[name]
            self._tiers[0, node.tier or 0, SERVER, node.role or "switch"].add(None, name, capacity)
        for link in design.fabric.links:
            if not link.backup:
                self.between[link.a.node, link.b.node] += link.speed or 0
        for pair, capacity in self.between.items():
            self._add(*pair, capacity)

    def tiers(self) -> list[Tier]:
        """From the servers upward."""
        return [
            Tier(lower, upper, layer.total, _ratio(sum(self.down[node] for node in layer.lower_nodes), layer.total))
            for (_, _, lower, upper), layer in self._sorted_tiers()
        ]

    def region_pairs(self) -> list[RegionPair]:
        pairs = []
        for regions, layer in self._region_pairs.items():
            sides = (layer.lower_nodes, layer.upper_nodes)
            offered = [sum(self._from_own_region[node] for node in side) for side in sides]
            pairs.append(RegionPair(regions, layer.total, _ratio(min(filter(None, offered), default=0), layer.total)))
        return pairs

    def after_losing(self, domain: str, nodes: Iterable[str]) -> DomainLoss:
        dead = set(nodes)
        return DomainLoss(
            domain,
            gpus=self._gpus.total() - sum(self._gpus[node] for node in dead),
            tiers={(lower, upper): layer.without(dead) for (_, _, lower, upper), layer in self._sorted_tiers()},
            region_pairs={regions: layer.without(dead) for regions, layer in self._region_pairs.items()},
        )

    def _sorted_tiers(self) -> list[tuple[tuple[int, int, str, str], _Layer]]:
        return sorted(self._tiers.items(), key=lambda item: item[0][:2])

    def _add(self, first: str, second: str, capacity: int) -> None:
        a, b = self._nodes[first], self._nodes[second]
        if a.region and b.region and a.region != b.region:
            near, far = (a, b) if a.region < b.region else (b, a)
            self._region_pairs[str(near.region), str(far.region)].add(near.name, far.name, capacity)
            if a.tier == b.tier:
                self.up.update({first: capacity, second: capacity})
        if a.tier is None or b.tier is None or a.tier == b.tier:
            return
        lower, upper = (a, b) if a.tier < b.tier else (b, a)
        key = (min(a.tier, b.tier), max(a.tier, b.tier), lower.role or "switch", upper.role or "switch")
        self._tiers[key].add(lower.name, upper.name, capacity)
        self.up[lower.name] += capacity
        self.down[upper.name] += capacity
        if a.region == b.region:
            self._from_own_region[upper.name] += capacity


def _ratio(offered: int, capacity: int) -> float | None:
    return offered / capacity if offered and capacity else None
