"""Who summarises what, and the spare addresses that conditional aggregation signals with."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from ipaddress import ip_network
from typing import Literal

from ..model.design import Design, Summary
from ..model.errors import SettingError
from ..model.intent import Aggregate
from .policy import Aggregation

# Each pod's alarm is a static route with a distance of its own, and 255 means unusable.
_MOST_PODS = 254
_CONTROLLER_NEXT_HOPS = ("192.0.0.8/32", "100::1/128")


@dataclass(frozen=True)
class Block:
    """A pod's or a region's prefix."""

    prefix: str
    signal: str | None = None
    """A prefix in it that no contributor covers: a region's alarm of two addresses, or a pod's echo of one."""
    pods: tuple["Block", ...] = ()
    canary: str | None = None
    """A pod's host route in its region's prefix. BAG nodes use it to compare their paths to the pod."""

    @property
    def version(self) -> int:
        return ip_network(self.prefix).version

    @property
    def address(self) -> str | None:
        return self.signal and self.signal.partition("/")[0]

    @property
    def signal_hosts(self) -> list[str]:
        """A host route for each address of the signal."""
        return [str(ip_network(address)) for address in ip_network(self.signal)] if self.signal else []


@dataclass(frozen=True)
class SafetyNet:
    """One IP version's routes of last resort."""

    prefix: str
    """It covers every region."""
    anchors: dict[str, str]
    """By a region's prefix: the host route that its BAG nodes always advertise."""


@dataclass(frozen=True)
class Echo:
    """A leaf announces `pod.signal` for as long as it hears `region.signal`."""

    pod: Block
    region: Block


class Summaries:
    def __init__(self, design: Design, aggregation: Aggregation) -> None:
        self._design = design
        self._aggregation = aggregation
        self._all = () if aggregation.mode == "none" else design.summaries
        self._by_prefix = {summary.prefix: summary for summary in self._all}
        self._by_node: dict[str, list[Summary]] = defaultdict(list)
        for summary in self._all:
            self._by_node[summary.node].append(summary)

    def scope(self, node: str) -> Literal["pod", "region"] | None:
        return next((summary.scope for summary in self._by_node[node]), None)

    def towards(self, node: str) -> frozenset[str]:
        return frozenset(peer for summary in self._by_node[node] for peer in summary.towards)

    def blocks(self, node: str) -> list[Block]:
        return [self._blocks[summary.prefix] for summary in self._by_node[node]]

    def echoes(self, node: str) -> list[Echo]:
        """The echoes that a leaf announces: those of the pods whose spines are its neighbours."""
        fabric = self._design.fabric
        peers = dict.fromkeys(fabric.peer_of[port].node for port in fabric.ports_of[node])
        pods = [each.prefix for peer in peers for each in self._by_node[peer] if node not in each.towards]
        return [self._echoes[pod] for pod in dict.fromkeys(pods) if pod in self._echoes]

    def controlled(self, node: str) -> bool:
        """Whether the node needs the controller, because FRR cannot count."""
        wanted = self._aggregation
        counts = wanted.min_pods or wanted.min_capacity or wanted.bandwidth == "surviving"
        return bool(counts) and wanted.mode == "conditional" and self.scope(node) == "region"

    @cached_property
    def safety_nets(self) -> list[SafetyNet]:
        regions: dict[int, list[str]] = defaultdict(list)
        for block in (each for each in self._blocks.values() if each.pods):
            regions[block.version].append(block.prefix)
        routers = (router for name, router in self._design.routers.items() if not self._design.fabric.nodes[name].pod)
        outside = [prefix for router in routers for prefix in router.originates]
        return [_safety_net(prefixes, outside) for prefixes in regions.values()]

    def reserved(self) -> tuple[str, ...]:
        """The prefixes that the policy routes and discards, outside the aggregates or beside them."""
        nets = (prefix for net in self.safety_nets for prefix in (net.prefix, *net.anchors.values()))
        canaries = (block.canary for block in self._blocks.values() if block.canary)
        return (*nets, *canaries, *(_CONTROLLER_NEXT_HOPS if any(map(self.controlled, self._design.routers)) else ()))

    def aggregates(self) -> tuple[Aggregate, ...]:
        most = max((len(each.contributors) for each in self._design.summaries if each.scope == "region"), default=0)
        if (self._aggregation.min_pods or 0) > most:
            raise SettingError(f"no region has that many pods; the largest has {most}", "aggregation", "min_pods")
        aggregates = tuple(self._aggregate(summary) for summary in self._all)
        self._require_detours(aggregates)
        return aggregates

    def _require_detours(self, aggregates: tuple[Aggregate, ...]) -> None:
        """A node that keeps its aggregate after losing a pod needs a backup link to a node that still has the pod."""
        backed = {port.node for link in self._design.fabric.links if link.backup for port in link.ports}
        senders = Counter(each.prefix for each in aggregates)
        for each in aggregates:
            pods = len(each.contributors)
            whole = {"count": pods, "capacity": 1}.get(each.condition)
            lenient = pods > 1 and whole is not None and each.threshold != whole
            if lenient and senders[each.prefix] > 1 and each.node not in backed:
                raise SettingError(
                    f"{each.node} would keep {each.prefix} without one of its pods, and drop that pod's traffic; "
                    "this needs two planes or more, with `backup_links`",
                    "aggregation",
                    "min_pods" if each.condition == "count" else "min_capacity",
                )

    def _aggregate(self, summary: Summary) -> Aggregate:
        wanted, where = self._aggregation, (summary.node, summary.prefix, summary.contributors, summary.towards)
        if summary.scope == "pod" or wanted.mode == "static":
            return Aggregate(*where, condition="any")
        follows = wanted.bandwidth == "surviving"
        if wanted.min_capacity:
            return Aggregate(*where, "capacity", wanted.min_capacity, follows)
        if not wanted.min_pods:
            return Aggregate(*where, "all", None, follows)
        return Aggregate(*where, "count", min(wanted.min_pods, len(summary.contributors)), follows)

    @cached_property
    def _echoes(self) -> dict[str, Echo]:
        return {pod.prefix: Echo(pod, region) for region in self._blocks.values() for pod in region.pods}

    @cached_property
    def _blocks(self) -> dict[str, Block]:
        blocks = {prefix: Block(prefix) for prefix in self._by_prefix}
        if self._aggregation.mode == "conditional":
            for region in (summary for summary in self._by_prefix.values() if summary.scope == "region"):
                if len(region.contributors) > _MOST_PODS:
                    raise _unfit(f"takes at most {_MOST_PODS} pods in a region, and {region.prefix} has more")
                alarm = _spare(region, 2)
                canaries = _spare_hosts(region.prefix, (*region.contributors, alarm), len(region.contributors))
                pods = tuple(
                    Block(pod, _spare(self._by_prefix[pod], 1), canary=canary)
                    for pod, canary in zip(region.contributors, canaries, strict=True)
                )
                blocks |= {block.prefix: block for block in (*pods, Block(region.prefix, alarm, pods))}
        return blocks


def _spare(summary: Summary, size: Literal[1, 2]) -> str:
    """The highest prefix of that many addresses in the summary that lies outside its contributors."""
    whole = ip_network(summary.prefix)
    offset = whole.num_addresses - size
    for used in sorted(map(ip_network, summary.contributors), key=lambda each: int(each[-1]), reverse=True):
        if offset >= 0 and (whole[offset] in used or whole[offset + size - 1] in used):
            offset = (int(used[0]) - int(whole[0])) // size * size - size
    if offset < 0:
        spare = "one spare address" if size == 1 else "two spare addresses"
        raise _unfit(f"signals with {spare} in {summary.prefix}, which is full")
    return f"{whole[offset]}/{whole.max_prefixlen - size + 1}"


def _safety_net(regions: list[str], used: list[str]) -> SafetyNet:
    """Regions are numbered from 1, so the block below the first has room for the anchors, beside what is `used`."""
    networks = [ip_network(each) for each in regions]
    first = min(networks, key=lambda each: int(each[0]))
    whole = below = ip_network(f"{first[0] - first.num_addresses}/{first.prefixlen}")
    while not all(each[0] in whole for each in networks):
        whole = whole.supernet()
    return SafetyNet(str(whole), dict(zip(regions, _spare_hosts(str(below), used, len(regions)), strict=True)))


def _spare_hosts(prefix: str, used: Sequence[str], count: int) -> list[str]:
    """Host routes for the highest addresses in the prefix that lie outside those that are used."""
    whole = ip_network(prefix)
    taken = sorted((each for each in map(ip_network, used) if each[0] in whole), key=lambda each: int(each[0]))
    hosts: list[str] = []
    offset = whole.num_addresses - 1
    while len(hosts) < count:
        if offset < 0:
            raise _unfit(f"signals with {count} spare addresses in {prefix}, which has {len(hosts)} left")
        if taken and whole[offset] in taken[-1]:
            offset = int(taken.pop()[0]) - int(whole[0])
        else:
            hosts.append(str(ip_network(whole[offset])))
        offset -= 1
    return hosts


def _unfit(cause: str) -> SettingError:
    return SettingError(f"conditional aggregation {cause}", "aggregation", "mode")
