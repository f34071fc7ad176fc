"""The part of a design that runs, and the intent that is left for it."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

from ...model.design import Design
from ...model.fabric import Fabric, Port
from ...model.intent import Endpoint, Intent
from ...model.reduction import Reduction, by_role
from ..policy import Policy
from .links import bundles_of, collapsed, stand_in_links
from .selection import StandIn, choose_stand_ins


@dataclass(frozen=True)
class Reduced:
    fabric: Fabric
    stand_ins: list[StandIn]
    reduction: Reduction
    domains: dict[str, tuple[str, ...]]
    """Those whose loss the lab can show, with their real routers."""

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
