"""`redundancy`: the loss of one link or node cuts off no endpoints but those attached to it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from ipaddress import ip_network

from ..analysis.forwarding.flow import DELIVERED, Disposition
from ..analysis.forwarding.partition import Connectivity
from ..analysis.forwarding.plan import Owner, TrafficSource
from ..analysis.forwarding.reachability import Undelivered
from ..analysis.targets import target_links
from ..model.fabric import NodeKind, Port
from ..model.intent import Endpoint, Intent
from ..model.result import Finding, Severity
from ..model.scenario import Target
from . import registry
from .affected_traffic import AffectedTraffic, group_traffic
from .context import Cause, StepContext, Verdict

_CODE = "single-point-of-failure"
_LINK_SUBNET = 4  # Addresses in a /30.


def is_single(target: Target, intent: Intent) -> bool:
    """Whether it is one node or one cable. A reduced lab's `bond` stands for several."""
    if target.kind != "link":
        return target.kind == "node"
    (near, _), *others = target_links(target, intent.fabric)
    return not others and not (intent.reduction and near.interface.startswith("bond"))


@registry.check("redundancy", codes=["single-point-of-failure"])
def check(context: StepContext, target: Target) -> Verdict:
    """`context` is the step in which `target`, a single node or cable, has failed."""
    reachability = context.reachability
    groups = (
        group_traffic(context, reachability.undelivered, _Cut(context, target).key_of)
        if reachability.undelivered
        else {}
    )
    findings = tuple(_finding(target, affected) for affected in groups.values())
    return Verdict(reachability.pairs, f"who is cut off by the loss of {target}", findings)


class _Cut:
    def __init__(self, context: StepContext, target: Target) -> None:
        self._context, self._fabric = context, context.intent.fabric
        sources = [each.node for each in context.endpoints]
        self._now, self._before = (
            Connectivity(context.intent, snapshot, context.baseline, sources)
            for snapshot in (context.snapshot, context.baseline)
        )
        self._attached = self._attached_to(target)
        self._serving = {each.node for each in context.endpoints if self._serves(each)} | {
            name for name, node in self._fabric.nodes.items() if node.kind is NodeKind.INJECTOR
        }
        self._victims = cache(self._victims_of)
        self._cabled: dict[str, set[str]] = {}

    def key_of(self, undelivered: Undelivered, source: TrafficSource, _: Disposition) -> str | None:
        is_cut = DELIVERED not in undelivered.by_source[source] and source.node in self._victims(undelivered)
        return _CODE if is_cut else None

    def _victims_of(self, undelivered: Undelivered) -> set[str]:
        """The sources that had a path to an owner which is not attached, and now have none."""
        addresses = list(filter(None, map(self._context.forwarding.plan.tree.address_in, undelivered.classes)))
        owners = [
            owner
            for owner in undelivered.owners
            if owner.node not in self._attached
            and not all(self._now.unplugged(owner.node, a, owner.vrf) for a in addresses)
        ]
        cut_off = self._now.cut_off(owners) - self._before.cut_off(owners) - self._attached
        return {source for source in cut_off if all(self._counts(source, owner) for owner in owners)}

    def _counts(self, source: str, owner: Owner) -> bool:
        """Valley-free routing may not reach a spine's loopback, so a spine is cut off only if no cable leads to it."""
        return {source, owner.node} <= self._serving or owner.node not in self._cabled_to(source)

    def _serves(self, endpoint: Endpoint) -> bool:
        """Whether the endpoint has servers, and is not just the addresses of a transit router."""
        node = self._fabric.nodes[endpoint.node]
        if node.kind is not NodeKind.ROUTER or node.tier in (0, 1):
            return True
        return any(ip_network(prefix, strict=False).num_addresses > _LINK_SUBNET for prefix in endpoint.prefixes)

    def _cabled_to(self, source: str) -> set[str]:
        if source not in self._cabled:
            reached, relays = {source}, [source]
            for node in relays:
                working = filter(self._now.works, self._fabric.ports_of[node])
                found = {self._fabric.peer_of[port].node for port in working} - reached
                reached |= found
                relays += filter(self._now.carries_transit, found)
            self._cabled |= dict.fromkeys(relays if self._now.carries_transit(source) else [source], reached)
        return self._cabled[source]

    def _attached_to(self, target: Target) -> set[str]:
        """A node itself, and the hosts, servers and injectors on its LANs; or those on a link's LAN."""
        if target.kind == "node":
            failed, ports = set(target.names), self._fabric.ports_of[target.names[0]]
        else:
            failed, ports = set(), list(target_links(target, self._fabric)[0])
        return failed | set(filter(self._is_at_edge, self._on_lans(ports)))

    def _on_lans(self, ports: list[Port]) -> Iterator[str]:
        seen, waiting = set(), list(ports)
        for port in waiting:
            if (name := self._fabric.peer_of[port].node) not in seen:
                seen.add(name)
                yield name
                if self._fabric.nodes[name].kind is not NodeKind.ROUTER and self._now.carries_transit(name):
                    waiting += self._fabric.ports_of[name]

    def _is_at_edge(self, name: str) -> bool:
        node = self._fabric.nodes[name]
        is_server = node.kind is not NodeKind.ROUTER or not self._now.carries_transit(name)
        return is_server and name not in self._context.intent.stand_ins


def _finding(target: Target, affected: AffectedTraffic) -> Finding:
    nodes = tuple(dict.fromkeys(name.partition(":")[0] for name in target.names))
    advice = f"add a path that avoids it, or waive {_CODE} with `nodes: [{', '.join(nodes)}]`"
    fabric = affected.context.intent.fabric
    routers = (fabric.nodes[source.node] for source in affected.sources)
    if any(each.kind is NodeKind.ROUTER and each.tier is None for each in routers):
        advice += "; if a router that is cut off is a server, give it `tier: 0` under `nodes`"
    cause = Cause(_CODE, f"every path that routing may use between them crosses {target}", advice, nodes)
    message = f"{target} is a single point of failure: without it, {affected.senders} cannot reach {affected.receivers}"
    return replace(affected.finding(cause, Severity.FAILURE, message), path=())
