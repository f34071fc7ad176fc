"""A plan as tables, and as JSON."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict

from ..analysis.imported_sizing import ImportedPlan, Layer
from ..analysis.lossless.headroom import SwitchHeadroom, headroom_rules
from ..analysis.sizing import DomainLoss, NamePair, PathLength, Plan, RegionPair, Tier
from ..common.text import counted, listed, percent
from ..common.units import format_speed
from .document import Document, Fields, Table, columns
from .headroom import headroom_json, headroom_tables
from .json_result import Json


def plan_json(plan: Plan, headroom: Sequence[SwitchHeadroom] = ()) -> Json:
    return {
        "lab": plan.name,
        "switches": plan.switches,
        "links": plan.links,
        "gpus": plan.gpus,
        "servers": plan.servers,
        "server_links": plan.server_links,
        "tiers": [{"lower": tier.lower, "upper": tier.upper, **_load(tier)} for tier in plan.tiers],
        "region_pairs": [{"regions": pair.regions, **_load(pair)} for pair in plan.region_pairs],
        "bisection_gbps": _gbps(plan.bisection),
        "longest_path": plan.longest_path and asdict(plan.longest_path),
        "longest_rail_path": plan.longest_rail_path and asdict(plan.longest_rail_path),
        "ports": [asdict(role) for role in plan.ports],
        "domains": [_loss_json(loss) for loss in plan.domains],
        "memory_mib": plan.memory_mib,
        "broken_rules": [asdict(rule) for rule in (*plan.broken_rules, *headroom_rules(headroom))],
        "headroom": headroom_json(headroom),
        "tenants": [asdict(tenant) for tenant in plan.tenants],
    }


def plan_view(plan: Plan, headroom: Sequence[SwitchHeadroom] = ()) -> Document:
    rules = [f"{rule.code}  {rule.message}" for rule in (*plan.broken_rules, *headroom_rules(headroom))]
    return Document(
        [
            _overview(plan),
            _capacity_table(plan),
            _ports_table(plan),
            _tenants_table(plan),
            _domains_table(plan),
            *headroom_tables(headroom),
        ],
        scope=[*rules, f"{plan.name} breaks {counted(len(rules), 'design rule')}"],
    )


def _gbps(capacity: int) -> float:
    whole, rest = divmod(capacity, 10**9)
    return capacity / 10**9 if rest else whole


def _load(layer: Tier | RegionPair) -> Json:
    return {"capacity_gbps": _gbps(layer.capacity), "oversubscription": layer.oversubscription}


def _loss_json(loss: DomainLoss) -> Json:
    return {
        "name": loss.domain,
        "gpus": loss.gpus,
        "tiers": [
            {"lower": lower, "upper": upper, "capacity_gbps": _gbps(left)}
            for (lower, upper), left in loss.tiers.items()
        ],
        "region_pairs": [{"regions": pair, "capacity_gbps": _gbps(left)} for pair, left in loss.region_pairs.items()],
    }


def _overview(plan: Plan) -> Fields:
    rail = f"; within a rail, {_path(plan.longest_rail_path)}" * (plan.longest_rail_path != plan.longest_path)
    fields = {
        "Switches": f"{plan.switches:,}, with {counted(plan.links, 'link')} between them",
        "Servers": f"{plan.servers:,}, with {counted(plan.server_links, 'link')}",
        "GPUs": f"{plan.gpus:,}",
        "Bisection": format_speed(plan.bisection),
        "Longest path": _path(plan.longest_path) + rail,
        "Memory to emulate": f"about {plan.memory_mib / 1024:.1f} GiB",
    }
    return Fields(list(fields.items()))


def _path(length: PathLength | None) -> str:
    if length is None:
        return "none"
    return counted(length.switches, "switch", "switches") if length.switches else counted(length.hops, "hop")


def _capacity_table(plan: Plan) -> Table:
    layers: list[tuple[NamePair, Tier | RegionPair]] = [((tier.lower, tier.upper), tier) for tier in plan.tiers]
    layers += [(pair.regions, pair) for pair in plan.region_pairs]
    rows = [(_joined(ends), format_speed(layer.capacity), _ratio(layer.oversubscription)) for ends, layer in layers]
    return Table(columns("Between", numeric=("Capacity", "Oversubscription")), rows)


def _joined(pair: NamePair) -> str:
    return " - ".join(pair)


def _ratio(value: float | None) -> str:
    if value is None:
        return ""
    return f"{round(value, 2):g}:1" if value >= 1 else f"1:{round(1 / value, 2):g}"


def _ports_table(plan: Plan | ImportedPlan) -> Table:
    rows = [(role.role, f"{role.nodes:,}", f"{role.most_used:,}", f"{role.available or ''}") for role in plan.ports]
    return Table(columns("Role", numeric=("Nodes", "Most ports used", "Ports")), rows)


def _tenants_table(plan: Plan) -> Table:
    rows = [(each.name, each.route_target, str(each.vni), f"{each.racks:,}", f"{each.gpus:,}") for each in plan.tenants]
    return Table(columns("Tenant", "Route target", numeric=("VNI", "Racks", "GPUs")), rows)


def _domains_table(plan: Plan) -> Table:
    """Domains that leave the same behind share a row."""
    tiers = {(tier.lower, tier.upper): tier.capacity for tier in plan.tiers}
    pairs = {pair.regions: pair.capacity for pair in plan.region_pairs}
    alike: dict[tuple[str, int], list[str]] = {}
    for loss in plan.domains:
        left = ", ".join([*_reduced(loss.tiers, tiers), *_reduced(loss.region_pairs, pairs)])
        alike.setdefault((left, loss.gpus), []).append(loss.domain)
    rows = [
        (domains[0] + f" (and {len(domains) - 1} alike)" * bool(domains[1:]), left, f"{gpus:,}")
        for (left, gpus), domains in alike.items()
    ]
    return Table(columns("After losing", "Capacity left", numeric=("GPUs left",)), rows)


def _reduced(left: Mapping[NamePair, int], whole: Mapping[NamePair, int]) -> Iterable[str]:
    return (f"{_joined(pair)} {percent(left[pair] / whole[pair])}" for pair in left if left[pair] < whole[pair])


def imported_plan_json(plan: ImportedPlan, notes: Sequence[str], headroom: Sequence[SwitchHeadroom] = ()) -> Json:
    """It has all the keys of a generated fabric's plan. A figure that is not known is null."""
    return {
        "lab": plan.name,
        "switches": plan.switches,
        "links": plan.links,
        "links_gbps": _known_gbps(plan.capacity),
        "gpus": None,
        "servers": plan.servers,
        "server_links": plan.server_links,
        **_layers_json(plan.tiers, plan.region_pairs, with_ratio=True),
        "tiers_derived": plan.tiers_derived,
        "bisection_gbps": _known_gbps(plan.bisection),
        "longest_path": plan.longest_path and asdict(plan.longest_path),
        "longest_rail_path": None,
        "ports": [asdict(role) for role in plan.ports],
        "domains": [
            {"name": left.domain, "gpus": None, **_layers_json(left.tiers, left.region_pairs, with_ratio=False)}
            for left in plan.domains
        ],
        "memory_mib": plan.memory_mib,
        "broken_rules": [asdict(rule) for rule in headroom_rules(headroom)],
        "headroom": headroom_json(headroom),
        "tenants": None,
        "unknown": {"speeds": list(map(str, plan.without_speed)), "tiers": plan.without_tier},
        "notes": [*notes, *_limits(plan, bool(headroom))],
    }


def _known_gbps(capacity: int | None) -> float | None:
    return None if capacity is None else _gbps(capacity)


def _layers_json(tiers: list[Layer], region_pairs: list[Layer], with_ratio: bool) -> Json:
    def figures(layer: Layer) -> Json:
        ratio = {"oversubscription": layer.oversubscription} if with_ratio else {}
        return {"links": layer.links, "capacity_gbps": _known_gbps(layer.capacity), **ratio}

    return {
        "tiers": [{"lower": tier.ends[0], "upper": tier.ends[1], **figures(tier)} for tier in tiers],
        "region_pairs": [{"regions": pair.ends, **figures(pair)} for pair in region_pairs],
    }


def imported_plan_view(plan: ImportedPlan, notes: Sequence[str], headroom: Sequence[SwitchHeadroom] = ()) -> Document:
    path = f"{_path(plan.longest_path)}, between two {plan.path_ends}"
    capacity = "unknown" if plan.capacity is None else format_speed(plan.capacity) if plan.capacity else "none"
    fields = {
        "Switches": f"{plan.switches:,}, with {counted(plan.links, 'link')} between them",
        "Capacity of those links": capacity,
        "Servers": f"{plan.servers:,} in the lab, with {counted(plan.server_links, 'link')}",
        "Bisection": "unknown" if plan.bisection is None else format_speed(plan.bisection),
        "Longest path": path if plan.longest_path else f"none: some {plan.path_ends} have no path to each other",
        "Memory to emulate": f"about {plan.memory_mib / 1024:.1f} GiB",
    }
    rows = [
        (
            _joined(layer.ends),
            f"{layer.links:,}",
            _capacity(layer),
            (_ratio(layer.oversubscription) or "unknown") * layer.has_ratio,
        )
        for layer in (*plan.tiers, *plan.region_pairs)
    ]
    layers = Table(columns("Between", numeric=("Links", "Capacity", "Oversubscription")), rows)
    return Document(
        [
            Fields(list(fields.items())),
            layers,
            _ports_table(plan),
            _imported_domains_table(plan),
            *headroom_tables(headroom),
        ],
        scope=[
            *notes,
            *_limits(plan, bool(headroom)),
            *(f"{rule.code}  {rule.message}" for rule in headroom_rules(headroom)),
        ],
    )


def _capacity(layer: Layer) -> str:
    if layer.capacity is not None:
        return format_speed(layer.capacity)
    return f"unknown, at least {format_speed(layer.at_least)}" if layer.at_least else "unknown"


def _imported_domains_table(plan: ImportedPlan) -> Table:
    def share(left: Layer, whole: Layer) -> str:
        if left.capacity is not None and whole.capacity:
            return percent(left.capacity / whole.capacity)
        return f"unknown ({left.links:,} of {counted(whole.links, 'link')})"

    rows = []
    for domain in plan.domains:
        pairs = zip((*domain.tiers, *domain.region_pairs), (*plan.tiers, *plan.region_pairs), strict=True)
        reduced = [f"{_joined(left.ends)} {share(left, whole)}" for left, whole in pairs if left.links < whole.links]
        unaffected = "unknown" if plan.without_tier or not plan.tiers else "100% between the tiers"
        rows.append((domain.domain, ", ".join(reduced) or unaffected))
    return Table(columns("After losing", "Capacity left"), rows)


def _limits(plan: ImportedPlan, has_headroom: bool) -> Iterator[str]:
    """What is not known, and how to declare it."""
    if plan.without_speed:
        ends = f"{plan.without_speed[0].a.node} {plan.without_speed[0].b.node}"
        yield (
            f"The speed of {counted(len(plan.without_speed), 'link')} is unknown: "
            f"{listed(f'{link.a} - {link.b}' for link in plan.without_speed)}. "
            f'Declare speeds in the lab file, such as `links: {{"{ends}": {{speed: 100G}}}}`, '
            """or give every link one with `--set 'links.* *.speed=100G'`."""
        )
    if plan.without_tier:
        yield (
            f"The tier of {listed(plan.without_tier)} is unknown, and so are capacity and oversubscription there. "
            f'Declare tiers in the lab file, such as `nodes: {{"{plan.without_tier[0]}": {{tier: 1}}}}`, or with '
            "`--set 'nodes.PATTERN.tier=1'`. Servers are tier 0, leaves 1 and spines 2."
        )
    if plan.tiers_derived:
        yield "The lab declares no tiers, so each is the distance from the hosts. `nodes` in the lab file sets them."
    if plan.servers < 2:
        yield (
            "The bisection needs two servers, and the leaves' oversubscription needs their servers' links. "
            "Add hosts to the topology, or give `tier: 0` to the routers that are servers."
        )
    if plan.injectors:
        yield f"No figure includes the ExaBGP nodes: {listed(plan.injectors)}."
    rules, others = (
        ("Only the headroom that is known was checked", "other design rules")
        if has_headroom
        else ("No design rule was checked", "those")
    )
    yield f"Only the links in the lab count. {rules}, since {others} need a generated fabric."
