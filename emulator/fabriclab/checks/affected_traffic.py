"""Grouping lost or leaked traffic by its cause, and describing each group in a finding."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from ..analysis.forwarding.flow import Disposition
from ..analysis.forwarding.paths import path_to
from ..analysis.forwarding.plan import Owner, TrafficSource
from ..analysis.forwarding.reachability import Undelivered
from ..common.text import counted, listed, percent
from ..model.fabric import NodeKind
from ..model.result import Finding, Severity
from .context import Cause, StepContext, Verdict

Key = TypeVar("Key", bound=Hashable)


@dataclass(eq=False)
class AffectedTraffic:
    context: StepContext
    example: tuple[TrafficSource, int, Disposition]
    """The source and address class that lose the largest share, and how that traffic ends."""
    most: float = 0.0
    least: float = 1.0
    sources: dict[TrafficSource, None] = field(default_factory=dict)
    dispositions: dict[Disposition, None] = field(default_factory=dict)
    classes: set[int] = field(default_factory=set)
    owners: dict[Owner, None] = field(default_factory=dict)

    @property
    def places(self) -> tuple[str, ...]:
        """The nodes at which the traffic ends."""
        return tuple(
            sorted({node for disposition in self.dispositions for node in disposition.cycle or (disposition.node,)})
        )

    @property
    def description(self) -> str:
        """Such as `50% of traffic from 8 racks to 10.1.2.0/24 (east-pod2)`."""
        most = percent(self.most)
        share = most if percent(self.least) == most else f"up to {most}"
        return f"{share} of traffic from {self.senders} to {self.receivers}"

    @property
    def senders(self) -> str:
        nodes = {source.name: self.context.intent.fabric.nodes[source.node] for source in self.sources}
        if len(nodes) <= 3:
            return listed(nodes)
        if all(node.kind is NodeKind.HOST for node in nodes.values()):
            return counted(len(nodes), "host")
        return counted(len(nodes), "rack" if all(node.tier == 1 for node in nodes.values()) else "endpoint")

    @property
    def receivers(self) -> str:
        nodes = {owner.node for owner in self.owners}
        served = {endpoint.node for endpoint in self.context.endpoints}
        domains = (name for name, members in self.context.intent.domains.items() if served & set(members) == nodes)
        domain = next(domains, None) if len(nodes) > 1 else None
        return f"{listed(self.prefixes)} ({domain or listed(owner.name for owner in self.owners)})"

    @property
    def prefixes(self) -> tuple[str, ...]:
        """The affected prefixes. Where every class inside a larger prefix is affected, only that prefix is named."""
        plan = self.context.forwarding.plan
        tenants = {owner.tenant for owner in self.owners}
        claims = [each for family in plan.destinations.values() for each in family.items() if each[0].tenant in tenants]
        intended = {number for _, classes in claims for number in classes}
        contributors = {prefix for aggregate in self.context.intent.aggregates for prefix in aggregate.contributors}
        claimed = {claim.prefix for claim, classes in claims if not self.classes.isdisjoint(classes)}
        left, named = set(self.classes), set()
        for number in sorted(claimed | {plan.tree.number_of[prefix] for prefix in contributors}):
            inside = intended.intersection(plan.tree.within(number))
            if len(inside) > 1 and inside <= left:
                left -= inside
                named.add(number)
        return tuple(str(plan.tree.networks[number]) for number in sorted(named | left))

    def finding(self, cause: Cause, severity: Severity, message: str) -> Finding:
        source, number, disposition = self.example
        forwarding = self.context.forwarding
        path = path_to(forwarding.flow(number, source.header), forwarding.origin(source.node, source.vrf), disposition)
        nodes = cause.nodes or self.places
        share = round(self.most, 12)
        details = cause.cause, cause.advice, self.prefixes, share
        return Finding(cause.code, severity, nodes, message, path, *details, locations=cause.locations)


def group_traffic(
    context: StepContext,
    all_undelivered: Iterable[Undelivered],
    key_of: Callable[[Undelivered, TrafficSource, Disposition], Key | None],
) -> dict[Key, AffectedTraffic]:
    """Group the traffic by the key that `key_of` gives each disposition. A key of None leaves it out."""
    groups: dict[Key, AffectedTraffic] = {}
    last: tuple[Key, AffectedTraffic] | None = None
    for undelivered in all_undelivered:
        touched: set[AffectedTraffic] = set()
        for source, shares in undelivered.by_source.items():
            losing: dict[AffectedTraffic, tuple[float, Disposition]] = {}
            for disposition, share in shares.items():
                if (key := key_of(undelivered, source, disposition)) is not None:
                    if not last or last[0] is not key:  # Most sources share a cause, which is slow to hash.
                        if key not in groups:
                            groups[key] = AffectedTraffic(context, (source, undelivered.classes[0], disposition))
                        last = key, groups[key]
                    affected = last[1]
                    affected.dispositions[disposition] = None
                    losing[affected] = share + (losing[affected][0] if affected in losing else 0), disposition
            for affected, (share, disposition) in losing.items():
                if share > affected.most + 1e-9 or not affected.most:
                    affected.example = source, undelivered.classes[0], disposition
                affected.most, affected.least = max(affected.most, share), min(affected.least, share)
                affected.sources[source] = None
            touched.update(losing)
        for affected in touched:
            affected.classes.update(undelivered.classes)
            affected.owners.update(dict.fromkeys(undelivered.owners))
    return groups


def pairs_verdict(context: StepContext, findings: Iterable[Finding]) -> Verdict:
    """The verdict of a check that looks at every intended pair."""
    pairs = context.reachability.pairs
    if not pairs:
        return Verdict(0, "no two endpoints are meant to reach each other", tuple(findings))
    return Verdict(pairs, f"every path of {counted(pairs, 'pair')} of source and prefix", tuple(findings))
