"""Expands a declared demand, such as an all-reduce in a pod, into how much each endpoint sends to each other one."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from fnmatch import fnmatchcase
from typing import NamedTuple

from ...common.text import suggestion
from ...model.errors import InputError, SettingError
from ...model.intent import Endpoint, Intent
from ...model.load import Demand, Pattern, Rack, RackUse

_SINGLE_GPU = Rack()


class Groups:
    """Resolves the names in a demand, such as a pod, a role or a pattern, to endpoints."""

    def __init__(self, intent: Intent, endpoints: Sequence[Endpoint]) -> None:
        self._racks = intent.traffic.racks
        self._nodes = {endpoint.name: intent.fabric.nodes[endpoint.node] for endpoint in endpoints}
        self._tenants = {endpoint.name: endpoint.tenant for endpoint in endpoints}
        self._tenant: str | None = None
        self._shared_out: dict[tuple[tuple[str, ...], RackUse], dict[str, list[str]]] = {}
        by_node: dict[str, list[str]] = defaultdict(list)
        places: dict[str, list[str]] = defaultdict(list)
        for name, node in self._nodes.items():
            by_node[node.name].append(name)
            for label in dict.fromkeys(filter(None, (node.region, node.pod, node.role))):
                places[label].append(name)
        domains = {
            domain: [name for node in nodes for name in by_node.get(node, ())]
            for domain, nodes in intent.domains.items()
        }
        # The name of a node whose servers all belong to tenants means those, and not its endpoint in the underlay.
        let_out = {each.node for each in endpoints if each.tenant and each.name in self._racks} - self._racks.keys()
        # Where a name has several meanings, the last one here wins.
        meanings = places, domains, by_node, {name: [name] for name in self._nodes if name not in let_out}
        self.by_name = {name: members for each in meanings for name, members in each.items() if members}

    @property
    def has_tenants(self) -> bool:
        return any(self._tenants.values())

    def rack(self, endpoint: str) -> Rack:
        return self._racks.get(endpoint, _SINGLE_GPU)

    def members(self, names: Iterable[str], use: RackUse = "gpu") -> list[str]:
        """The endpoints of the named groups. A group that has racks with this use contributes only those."""
        if self._tenant is not None:
            return self.by_tenant(names, use).get(self._tenant, [])
        return self._members(names, use)

    def by_tenant(self, names: Iterable[str], use: RackUse = "gpu") -> dict[str, list[str]]:
        if (key := (tuple(names), use)) not in self._shared_out:
            found: dict[str, list[str]] = {}
            for name in self._members(*key):
                found.setdefault(self._tenants[name], []).append(name)
            self._shared_out[key] = found
        return self._shared_out[key]

    def within(self, tenant: str) -> "Groups":
        """The same groups, with only one tenant's endpoints as members."""
        own = copy(self)
        own._tenant = tenant
        return own

    def everyone(self) -> list[str]:
        return self.members(["*"])

    def storage(self) -> list[str]:
        return self._with_use(self.members(["*"], "storage"), "storage")

    def regions(self) -> list[list[str]]:
        regions: dict[str, list[str]] = defaultdict(list)
        for name in self.everyone():
            if region := self._nodes[name].region:
                regions[region].append(name)
        return list(regions.values())

    def _members(self, names: Iterable[str], use: RackUse) -> list[str]:
        found: list[str] = []
        for name in names:
            matches = self._matches(name)
            found += self._with_use(matches, use) or matches
        return list(dict.fromkeys(found))

    def _matches(self, name: str) -> list[str]:
        found = self.by_name.get(name) or [each for each in self._nodes if fnmatchcase(each, name)]
        if not found:
            raise InputError(f"{name[:80]!r} names no endpoint, nor a group with one; {suggestion(name, self.by_name)}")
        return found

    def _with_use(self, names: Iterable[str], use: RackUse) -> list[str]:
        return [name for name in names if name in self._racks and self._racks[name].use == use]


MAX_PAIRS = 1_000_000


class Sender(NamedTuple):
    """Some GPUs of one endpoint that all send the same traffic."""

    endpoint: str
    gpus: int
    shares: dict[str, float]
    """The share of their traffic for each destination. The share for their own endpoint stays in the rack."""
    rate: float = 0.0
    """Their total rate."""
    converging: bool = False
    """Whether all of it goes to one NIC of the destination, rather than being spread over the rack."""


def senders(demand: Demand, groups: Groups) -> list[Sender]:
    found = _rated(demand, groups, demand.pattern) if demand.pattern else list(_matrix(demand, groups))
    if not any(destination != sender.endpoint for sender in found for destination in sender.shares):
        within = " of one tenant" * groups.has_tenants
        raise InputError("none of this traffic leaves its rack; it needs at least two endpoints" + within)
    if sum(len(sender.shares) for sender in found) > MAX_PAIRS:
        raise _too_many_pairs()
    return found


def _rated(demand: Demand, groups: Groups, pattern: Pattern) -> list[Sender]:
    every = (sender for own in _tenants_in(demand, groups) for sender in _PATTERNS[pattern](demand, own))
    found = [sender for sender in every if sender.gpus and sender.shares]
    gpus = sum(sender.gpus for sender in found)

    def each_gpu(endpoint: str) -> float:
        rate = demand.total / gpus if demand.total else demand.rate or groups.rack(endpoint).speed
        if not rate:
            raise InputError(f"{endpoint} has no rack with a NIC speed, so this needs a `rate` or a `total`")
        return rate

    return [sender._replace(rate=sender.gpus * each_gpu(sender.endpoint)) for sender in found]


def _tenants_in(demand: Demand, groups: Groups) -> list[Groups]:
    """A pattern runs once in each tenant that has both senders and receivers of it."""
    if not groups.has_tenants:
        return [groups]
    use: RackUse = "storage" if demand.pattern == "checkpoint" else "gpu"
    _members(groups, demand.sources, "from")
    _members(groups, demand.destinations, "to", use)
    receivers = demand.destinations or (groups.storage() if use == "storage" else ())
    taking_part = groups.by_tenant(demand.sources or ["*"])
    return [groups.within(each) for each in taking_part if not receivers or each in groups.by_tenant(receivers, use)]


def _all_to_all(demand: Demand, groups: Groups) -> Iterator[Sender]:
    sources = _sources(demand, groups)
    destinations = _members(groups, demand.destinations, "to") or sources
    _limit(sources, destinations)
    sizes = {name: groups.rack(name).size for name in destinations}
    for source in sources:
        others = {name: size - (name == source) for name, size in sizes.items()}
        yield Sender(source, groups.rack(source).size, _shares(others))


def _all_reduce(demand: Demand, groups: Groups) -> Iterator[Sender]:
    """A ring for each rail, through its servers in order. Only a rack's last server sends to another rack."""
    rings: dict[int, list[str]] = defaultdict(list)
    for name in _sources(demand, groups):
        rack = groups.rack(name)
        for rail in range(rack.rail, rack.rail + rack.nics):
            rings[rail].append(name)
    for ring in rings.values():
        for name, following in zip(ring, [*ring[1:], ring[0]], strict=True):
            yield Sender(name, groups.rack(name).servers - 1, {name: 1.0})
            yield Sender(name, 1, {following: 1.0})


def _incast(demand: Demand, groups: Groups) -> Iterator[Sender]:
    targets = _members(groups, demand.destinations, "to")
    sources = [name for name in _sources(demand, groups) if name not in targets]
    _limit(sources, targets)
    shares = _shares(dict.fromkeys(targets, 1))
    return (Sender(name, groups.rack(name).size, shares, converging=True) for name in sources)


def _checkpoint(demand: Demand, groups: Groups) -> Iterator[Sender]:
    stores = _members(groups, demand.destinations, "to", "storage") or groups.storage()
    if not stores:
        raise InputError("this lab has no storage rack; say with `to` where checkpoints go")
    return _spread([name for name in _sources(demand, groups) if name not in stores], stores, groups)


def _region_to_region(demand: Demand, groups: Groups) -> Iterator[Sender]:
    near = [_members(groups, [name], "from") for name in demand.sources] or groups.regions()
    far = [_members(groups, [name], "to") for name in demand.destinations]
    far = far or (near if len(near) > 1 else groups.regions())
    if not near or not far:
        raise InputError("this lab has no regions; list groups in `from`, such as two pods")
    for group in near:
        own = set(group)
        yield from _spread(group, [name for each in far for name in each if name not in own], groups)


def _matrix(demand: Demand, groups: Groups) -> Iterator[Sender]:
    """A cell between groups is shared among their GPUs. A rack's GPUs are shared among its cells by rate."""
    parts: list[Sender] = []
    pairs = 0
    for source, destination, rate in demand.cells:
        near, far = groups.by_tenant([source]), groups.by_tenant([destination])
        cell = [sender for each in near if each in far for sender in _spread(near[each], far[each], groups)]
        if not cell:
            raise InputError(f"{source} and {destination} have no tenant in common, and traffic stays inside a tenant")
        if (pairs := pairs + sum(len(sender.shares) for sender in cell)) > MAX_PAIRS:
            raise _too_many_pairs()
        gpus = sum(sender.gpus for sender in cell)
        parts += [sender._replace(rate=rate * sender.gpus / gpus) for sender in cell if rate]
    sent: dict[str, float] = defaultdict(float)
    for part in parts:
        sent[part.endpoint] += part.rate
    return (part._replace(gpus=max(1, round(part.gpus * part.rate / sent[part.endpoint]))) for part in parts)


def _spread(sources: Sequence[str], destinations: Sequence[str], groups: Groups) -> Iterator[Sender]:
    _limit(sources, destinations)
    shares = _shares({name: groups.rack(name).size for name in destinations})
    return (Sender(name, groups.rack(name).size, shares) for name in sources)


def _sources(demand: Demand, groups: Groups) -> list[str]:
    return _members(groups, demand.sources, "from") or groups.everyone()


def _members(groups: Groups, names: Sequence[str], key: str, use: RackUse = "gpu") -> list[str]:
    try:
        return groups.members(names, use)
    except InputError as error:
        raise SettingError(error.cause, key) from error


def _shares(sizes: dict[str, int]) -> dict[str, float]:
    total = sum(sizes.values())
    return {name: size / total for name, size in sizes.items() if size}


def _limit(sources: Sequence[str], destinations: Sequence[str]) -> None:
    if len(sources) * len(destinations) > MAX_PAIRS:
        raise _too_many_pairs()


def _too_many_pairs() -> InputError:
    return InputError(f"this joins more than the limit of {MAX_PAIRS:,} pairs of endpoints; name smaller groups")


_PATTERNS: dict[Pattern, Callable[[Demand, Groups], Iterator[Sender]]] = {
    "all-to-all": _all_to_all,
    "all-reduce": _all_reduce,
    "incast": _incast,
    "checkpoint": _checkpoint,
    "region-to-region": _region_to_region,
}
