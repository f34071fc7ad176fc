"""What a verdict covers: how many pairs were checked in one step, and what was left out."""

from collections import Counter
from collections.abc import Iterator

from ..analysis.endpoints import default_intent
from ..analysis.forwarding.flow import Reason
from ..analysis.intent.addresses import kernel_addresses, ports_under
from ..model.expectation import Reach
from ..model.fabric import NodeKind
from ..model.result import Extent, Omission
from .context import StepContext
from .forwarding import check_black_holes, cut_off_pairs


def extent_of(context: StepContext) -> Extent:
    holes = context.verdict_of(check_black_holes).findings
    cut_off = set(cut_off_pairs(context)) if any(each.code == "partition" for each in holes) else set()
    unknown = {
        (undelivered, source)
        for undelivered in context.reachability.undelivered
        for source, shares in undelivered.by_source.items()
        if any(disposition.reason is Reason.UNKNOWN for disposition in shares)
    }
    left_out = Counter(_nodes_left_out(context))
    left_out[Omission.CUT_OFF] = sum(len(undelivered.classes) for undelivered, _ in cut_off)
    left_out[Omission.UNMODELLED] = sum(len(undelivered.classes) for undelivered, _ in unknown - cut_off)
    pairs = context.reachability.pairs - left_out[Omission.CUT_OFF] - left_out[Omission.UNMODELLED]
    families, nodes = _count_pairs(context, left_out)
    addressed = _count_addresses(context, left_out)
    hosts = sum(context.intent.fabric.nodes[name].kind is NodeKind.HOST for name in nodes)
    del left_out[Omission.OWN_SUBNET]  # A host and the unused addresses of its own subnet are no real pair.
    reasons = {why: left_out[why] for why in Omission if left_out[why]}
    declared = context.intent.endpoints is not None
    return Extent(
        pairs, hosts, len(nodes) - hosts, (*families,), declared, reasons, (*sorted(addressed - {*families}),)
    )


def _count_pairs(context: StepContext, left_out: Counter[Omission]) -> tuple[list[int], set[str]]:
    """The families and nodes that have pairs. Counts the pairs that are exempt, or whose source has no power."""
    intent, plan, now = context.intent, context.forwarding.plan, context.snapshot.conditions
    unreachable = tuple(
        each for each in context.recording.baseline.step.expectations if isinstance(each, Reach) and each.keeps_apart
    )
    exempt = default_intent(intent, context.baseline).reasons(now, unreachable) if intent.endpoints is None else {}
    reasons = {(name, plan.tree.number_of.get(prefix)): each for (name, prefix), each in exempt.items()}
    node_of = {each.name: each.node for each in plan.endpoints}
    dead = {name for name, node in node_of.items() if node in now.powered_off}
    families, names, nodes = {}, set[str](), set[str]()
    for family, claims in plan.destinations.items():
        # Policy rules make several sources of one endpoint.
        sources = Counter(source.name for source in plan.sources[family])
        everyone, several = set(sources), {name for name, number in sources.items() if number > 1}
        for claim, classes in claims.items():
            excused = plan.excused(claim.owners) & everyone
            if len(excused) < len(everyone):
                families[family] = True
                names |= everyone - excused
                nodes.update(owner.node for owner in claim.owners)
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
    return list(families), nodes | {node_of[name] for name in names}


def _nodes_left_out(context: StepContext) -> Iterator[Omission]:
    fabric, snapshot = context.intent.fabric, context.snapshot
    problems = (*context.recording.notes, *(each for state in snapshot.nodes.values() for each in state.problems))
    for _ in {each.node for each in problems if each.kind == "skipped"} | snapshot.unobserved.keys():
        yield Omission.NODES
    with_endpoint = {each.node for each in context.endpoints}
    for name, state in snapshot.nodes.items():
        is_switch = any(interface.master for interface in state.kernel.interfaces.values())
        if fabric.nodes[name].kind is NodeKind.HOST and name not in with_endpoint:
            yield from [Omission.HOSTS] * bool(not is_switch or kernel_addresses(name, state, fabric))


def _count_addresses(context: StepContext, left_out: Counter[Omission]) -> set[int]:
    """The families that have addresses. Counts the addresses and originated prefixes that nobody has to reach."""
    fabric, plan = context.intent.fabric, context.forwarding.plan
    with_endpoint = {each.node for each in context.endpoints}

    def is_intended(number: int) -> bool:
        return bool((claim := plan.claims[number]) and claim.intended)

    families, links, addresses, attached = set[int](), set(), set(), set()
    for name, state in context.snapshot.nodes.items():
        kind = fabric.nodes[name].kind
        for interface, address in kernel_addresses(name, state, fabric):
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
    left_out[Omission.PREFIXES] = sum(
        number not in attached and not any(map(is_intended, plan.tree.within(number)))
        for number in context.anomalies.originated
    )
    return families
