"""What a verdict covers: how many pairs were checked in one step, and what was left out."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache

from ..analysis.endpoints import default_intent
from ..analysis.forwarding.flow import Reason
from ..analysis.intent.addresses import kernel_addresses, ports_under
from ..analysis.intent.devices import is_switch
from ..model.expectation import Reach
from ..model.fabric import TEST_SERVER, NodeKind
from ..model.intent import tenant_label
from ..model.result import Extent, Omission, TenantExtent
from .context import StepContext
from .forwarding import check_black_holes, cut_off_pairs
from .isolation import tenant_leaks


def extent_of(context: StepContext) -> Extent:
    holes = context.verdict_of(check_black_holes).findings
    cut_off = set(cut_off_pairs(context)) if any(each.code == "partition" for each in holes) else set()
    unknown = {
        (undelivered, source)
        for undelivered in context.reachability.undelivered
        for source, shares in undelivered.by_source.items()
        if any(disposition.reason is Reason.UNKNOWN for disposition in shares)
    }
    left_out, unchecked = Counter(_nodes_left_out(context)), Counter[str]()
    for why, traffic in ((Omission.CUT_OFF, cut_off), (Omission.UNMODELLED, unknown - cut_off)):
        for undelivered, _ in traffic:
            left_out[why] += len(undelivered.classes)
            unchecked[undelivered.owners[0].tenant] += len(undelivered.classes)
    pairs = context.reachability.pairs - unchecked.total()
    families, by_tenant, counts = _count_pairs(context, left_out)
    nodes = set[str]().union(*by_tenant.values())
    addressed = _count_addresses(context, left_out)

    def kinds(names: set[str]) -> tuple[int, int]:
        hosts = sum(context.intent.fabric.nodes[name].kind is NodeKind.HOST for name in names)
        return hosts, len(names) - hosts

    del left_out[Omission.OWN_SUBNET]  # A host and the unused addresses of its own subnet are no real pair.
    reasons = {why: left_out[why] for why in Omission if left_out[why]}
    declared, tenants = context.intent.endpoints is not None, context.forwarding.plan.tenants
    return Extent(
        pairs,
        *kinds(nodes),
        (*families,),
        declared,
        reasons,
        (*sorted(addressed - {*families}),),
        tuple(
            TenantExtent(tenant_label(name), counts[name] - unchecked[name], *kinds(by_tenant[name]))
            for name in sorted(tenants, key=lambda name: (not name, name))
            if any(tenants)
        ),
        tuple(tenant_leaks(context)),
    )


def _count_pairs(
    context: StepContext, left_out: Counter[Omission]
) -> tuple[list[int], dict[str, set[str]], Counter[str]]:
    """The families that have pairs, and each tenant's nodes and pairs. Counts the pairs that are left out."""
    intent, plan, now = context.intent, context.forwarding.plan, context.snapshot.conditions
    unreachable = tuple(
        each for each in context.recording.baseline.step.expectations if isinstance(each, Reach) and each.keeps_apart
    )
    exempt = default_intent(intent, context.baseline).reasons(now, unreachable) if intent.endpoints is None else {}
    reasons = {(name, plan.tree.number_of.get(prefix)): each for (name, prefix), each in exempt.items()}
    node_of = {each.name: each.node for each in plan.endpoints}
    dead = {name for name, node in node_of.items() if node in now.powered_off}
    families, counts = {}, Counter[str]()
    names: dict[str, set[str]] = defaultdict(set)
    nodes: dict[str, set[str]] = defaultdict(set)

    @cache
    def senders(tenant: str, family: int) -> tuple[Counter[str], set[str], set[str]]:
        # Policy rules make several sources of one endpoint.
        sources = Counter(source.name for source in plan.sources_in(tenant, family))
        return sources, set(sources), {name for name, number in sources.items() if number > 1}

    for family, claims in plan.destinations.items():
        for claim, classes in claims.items():
            sources, everyone, several = senders(tenant := claim.tenant, family)
            excused = plan.excused(claim.owners) & everyone
            if sending := everyone - excused:
                families[family] = True
                names[tenant] |= sending
                nodes[tenant].update(owner.node for owner in claim.owners)
                further = sum(sources[name] - 1 for name in (several & sending) - dead)
                counts[tenant] += len(classes) * (len(sending) - len(dead & sending) + further)
            parts = {Omission.CUT_OFF: (dead & everyone) - excused}
            # `isolation` checks the pairs that are forbidden.
            rest = excused - {owner.name for owner in claim.owners} - plan.forbidden(claim.owners)
            own = reasons.get((claim.owners[0].name, claim.prefix), {}) if rest else {}
            for why in filter(own.get, Omission) if own else ():
                parts[why] = rest & own[why]
                rest -= parts[why]
            parts[Omission.DECLARED_APART] = parts.get(Omission.DECLARED_APART, set()) | rest
            for why, part in parts.items():
                left_out[why] += len(classes) * (len(part) + sum(sources[name] - 1 for name in several & part))
    for tenant, sending in names.items():
        nodes[tenant].update(map(node_of.__getitem__, sending))
    return list(families), nodes, counts


def _nodes_left_out(context: StepContext) -> Iterator[Omission]:
    fabric, snapshot = context.intent.fabric, context.snapshot
    problems = (*context.recording.notes, *(each for state in snapshot.nodes.values() for each in state.problems))
    for _ in {each.node for each in problems if each.kind == "skipped"} | snapshot.unobserved.keys():
        yield Omission.NODES
    with_endpoint = {each.node for each in context.endpoints}
    managed = default_intent(context.intent, context.baseline).tenancy.managed
    for name, state in snapshot.nodes.items():
        if fabric.nodes[name].kind is NodeKind.HOST and name not in with_endpoint:
            if name in managed:
                yield Omission.MANAGEMENT
            elif fabric.nodes[name].role == TEST_SERVER:
                continue  # The subnets of its ports are endpoints.
            elif not is_switch(state.kernel) or kernel_addresses(name, state, fabric):
                yield Omission.HOSTS


def _count_addresses(context: StepContext, left_out: Counter[Omission]) -> set[int]:
    """The families that have addresses. Counts the addresses and originated prefixes that nobody has to reach."""
    fabric, plan = context.intent.fabric, context.forwarding.plan
    with_endpoint = {each.node for each in context.endpoints}

    tenancy = default_intent(context.intent, context.baseline).tenancy

    def is_intended(number: int) -> bool:
        return bool((claim := plan.claims[number]) and claim.intended)

    families, links, addresses, attached = set[int](), set(), set(), set()
    for name, state in context.snapshot.nodes.items():
        kind = fabric.nodes[name].kind
        for interface, address in kernel_addresses(name, state, fabric):
            if tenancy.management and (
                name in tenancy.managed or tenancy.vrf_of(name, interface) in tenancy.management
            ):
                continue
            families.add(address.version)
            attached.add(subnet := plan.tree.number_of[str(address)])
            if is_intended(plan.tree.class_of(address.ip)) or (kind is NodeKind.HOST and name not in with_endpoint):
                continue
            ends = {
                fabric.nodes[fabric.peer_of[port].node].kind for port in ports_under(name, interface, state, fabric)
            }
            if ends and NodeKind.HOST not in (kind, *ends) and address.network.num_addresses > 1:
                links.add(subnet)
            else:
                addresses.add(address.ip)
    left_out[Omission.LINKS], left_out[Omission.ADDRESSES] = len(links), len(addresses)
    accounted = attached | {plan.tree.number_of[prefix] for prefix in context.intent.reserved}
    left_out[Omission.PREFIXES] = sum(
        number not in accounted and not any(map(is_intended, plan.tree.within(number)))
        for number in context.anomalies.originated
    )
    return families
