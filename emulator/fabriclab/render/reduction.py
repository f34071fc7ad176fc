"""Reduces a design to the part that runs.

ExaBGP stands in for the leaves and pods that were not chosen, and parallel links run as one link of their summed speed.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import gcd

from ..model.design import Design
from ..model.errors import InputError
from ..model.fabric import Fabric, Link, Node, NodeKind, Port
from ..model.intent import Endpoint, Intent, Reduction, by_role
from .policy import Policy

_LEAF = 1


@dataclass(frozen=True)
class StandIn:
    node: Node
    members: tuple[str, ...]
    routers: frozenset[str]
    """The real routers that it connects to. Each pod or leaf among its members connects to all of them."""


def choose_stand_ins(design: Design, chosen: Collection[str]) -> list[StandIn]:
    """One stand-in for all the absent pods, or all the absent leaves, that connect to the same real routers."""
    fabric = design.fabric
    real_pods = {fabric.nodes[name].pod for name in chosen} | {None}
    units: dict[tuple[str | None, str | None], list[Node]] = defaultdict(list)
    for node in fabric.nodes.values():
        if node.pod not in real_pods:
            units[node.pod, None].append(node)
        elif node.tier == _LEAF and node.name not in chosen:
            units[node.pod, node.name].append(node)
    absent = {node.name for unit in units.values() for node in unit}
    _require_enough(design, chosen, absent)
    groups: dict[tuple[str | None, str | None, frozenset[str]], list[Node]] = defaultdict(list)
    for (pod, leaf), unit in units.items():
        peers = {fabric.peer_of[port].node for node in unit for port in fabric.ports_of[node.name]}
        groups[unit[0].region, pod if leaf else None, frozenset(peers - absent)] += unit
    stand_ins: dict[str, StandIn] = {}
    for (region, pod, routers), members in groups.items():
        name = _free_name(pod or region, {*fabric.nodes, *stand_ins})
        node = Node(name, NodeKind.INJECTOR, "stand-in", max(each.tier or 0 for each in members), region, pod)
        stand_ins[name] = StandIn(node, tuple(each.name for each in members), routers)
    return list(stand_ins.values())


def _free_name(site: str | None, taken: set[str]) -> str:
    base = f"{site}-stand-in" if site else "stand-in"
    return next(name for name in (base, *(f"{base}{n}" for n in range(2, len(taken) + 3))) if name not in taken)


def _require_enough(design: Design, chosen: Collection[str], absent: set[str]) -> None:
    nodes = design.fabric.nodes
    if any(not node.tier for node in nodes.values()):
        if absent or any(not node.tier and name not in chosen for name, node in nodes.items()):
            raise InputError('ExaBGP stands in only for leaves and pods without routed servers; here write ["*"]')
        return
    leaves = [node for node in nodes.values() if node.tier == _LEAF]
    for region in dict.fromkeys(leaf.region for leaf in leaves):
        if all(leaf.name in absent for leaf in leaves if leaf.region == region):
            raise InputError(f"name a leaf or a pod of {region or 'the fabric'}, or none of its traffic is checked")
    for group in design.detours:
        own = [name for name in group if nodes[name].tier == _LEAF]
        if not absent.issuperset(group) and len(set(own) - absent) < min(2, len(own)):
            raise InputError(
                f"name at least two leaves of {nodes[own[0]].pod}: a spine that loses one rack reaches it through "
                "another leaf, and a stand-in carries no traffic"
            )


Bundle = list[Link]


def bundles_of(fabric: Fabric, absent: Collection[str], apart: Collection[Port], rule: str | None) -> list[Bundle]:
    """Groups the links between real routers into bundles. A link with a port in `apart` stays by itself.

    Only identical links are bundled. If a route does not take its weight from the link that it crosses, each link
    counts once. All bundles at that level of a pod must then have the same number of members.
    """
    levels: dict[Hashable, dict[Hashable, Bundle]] = defaultdict(lambda: defaultdict(list))
    for link in fabric.links:
        if link.a.node not in absent and link.b.node not in absent:
            lower, upper = sorted((fabric.nodes[port.node] for port in link.ports), key=lambda node: node.tier or 0)
            level = lower.pod, lower.tier, upper.tier, link.long_haul, link.backup, link.ucmp
            like = link.speed, link.mtu, link.delay_ms, link.macsec, link.length_m
            alone = link.a if link.a in apart or link.b in apart else None
            levels[level][link.a.node, link.b.node, like, alone].append(link)
    bundles: list[Bundle] = []
    for level_links in levels.values():
        parallel = list(level_links.values())
        if _weighted_by_speed(parallel[0][0], rule):
            bundles += parallel
        else:
            size = gcd(*map(len, parallel))
            bundles += (links[start : start + size] for links in parallel for start in range(0, len(links), size))
    return bundles


def _weighted_by_speed(link: Link, rule: str | None) -> bool:
    return rule == "link-speed" or (rule != "none" and (link.long_haul or link.backup) and link.ucmp != "summed")


def collapsed(bundle: Bundle) -> Link:
    first = bundle[0]
    return replace(first, a=_bond(first.a), b=_bond(first.b), speed=_total(bundle)) if bundle[1:] else first


def stand_in_links(fabric: Fabric, stand_in: StandIn) -> Iterator[Link]:
    """One link from each of a stand-in's routers, replacing all that router's links to the stand-in's members."""
    members = set(stand_in.members)
    for number, router in enumerate((name for name in fabric.nodes if name in stand_in.routers), start=1):
        ports = [port for port in fabric.ports_of[router] if fabric.peer_of[port].node in members]
        speed = _total([fabric.link_at[port] for port in ports])
        yield Link(Port(stand_in.node.name, f"eth{number}"), _bond(ports[0]), speed)


def _bond(first: Port) -> Port:
    """The port of a bundle. It has a name of its own, so that it is not mistaken for its first member."""
    return Port(first.node, f"bond{first.interface.removeprefix('eth')}")


def _total(links: Sequence[Link]) -> int | None:
    return sum(link.speed or 0 for link in links) or None


@dataclass(frozen=True)
class Reduced:
    fabric: Fabric
    stand_ins: list[StandIn]
    reduction: Reduction
    domains: dict[str, tuple[str, ...]]
    """The failure domains that the reduced lab can fail, each with its real routers."""

    def intent(self, whole: Intent) -> Intent:
        """What remains of the design's intent."""
        absent = self.reduction.stand_in_for
        endpoints = tuple(self._endpoints(whole))
        names = {each.name for each in endpoints}
        detours = (tuple(name for name in group if name not in absent) for group in whole.detours)
        return replace(
            whole,
            fabric=self.fabric,
            endpoints=endpoints,
            isolated=tuple(pair for pair in whole.isolated if names >= set(pair) and not absent.keys() >= set(pair)),
            aggregates=tuple(each for each in whole.aggregates if each.node not in absent),
            domains=self.domains,
            detours=tuple(filter(None, detours)),
            reduction=self.reduction,
        )

    def _endpoints(self, whole: Intent) -> Iterator[Endpoint]:
        """A stand-in takes over its leaves' endpoints. The racks behind a pod's prefix become one, the pod."""
        absent = self.reduction.stand_in_for
        hidden = [each for each in whole.aggregates if each.node in absent]
        racks = {prefix for each in hidden for prefix in each.contributors}
        for endpoint in whole.endpoints or ():
            if racks.isdisjoint(endpoint.prefixes):
                yield replace(endpoint, node=absent.get(endpoint.node, endpoint.node))
        pods: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
        for each in hidden:
            pods[whole.fabric.nodes[each.node].pod or each.node, absent[each.node]][each.prefix] = None
        yield from (Endpoint(pod, stand_in, tuple(prefixes)) for (pod, stand_in), prefixes in pods.items())


def reduce(
    design: Design,
    policy: Policy,
    chosen: Collection[str],
    apart: Collection[Port],
    domains: Mapping[str, tuple[str, ...]],
) -> Reduced:
    """`apart` has the ports that must keep a link of their own, and `domains` every failure domain of the lab."""
    whole = design.fabric
    stand_ins = choose_stand_ins(design, chosen)
    absent = {name: each for each in stand_ins for name in each.members}
    bundles = bundles_of(whole, absent, apart, policy.ucmp)
    real = {name: node for name, node in whole.nodes.items() if name not in absent}
    links = (*map(collapsed, bundles), *(link for each in stand_ins for link in stand_in_links(whole, each)))
    shown = {
        name: tuple(member for member in members if member in real)
        for name, members in domains.items()
        if _can_fail(set(members), whole, absent)
    }
    sizes = [len(bundle) for bundle in bundles if bundle[1:]]
    reduction = Reduction(
        real=by_role(real.values()),
        stand_ins={each.node.name: by_role(whole.nodes[name] for name in each.members) for each in stand_ins},
        bundles=len(sizes),
        bundled_links=sum(sizes),
        split_domains=tuple(name for name in domains if name not in shown),
    )
    return Reduced(Fabric(real | {each.node.name: each.node for each in stand_ins}, links), stand_ins, reduction, shown)


def _can_fail(domain: set[str], fabric: Fabric, absent: Mapping[str, StandIn]) -> bool:
    """Whether every real router that would notice the loss of its stood-in members is lost with them."""
    for name in domain & absent.keys():
        neighbors = {fabric.peer_of[port].node for port in fabric.ports_of[name]} & absent[name].routers
        if not domain >= (neighbors or absent[name].routers):
            return False
    return True
