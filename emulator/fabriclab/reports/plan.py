"""A plan as tables, and as JSON."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict

from ..analysis.sizing import DomainLoss, NamePair, PathLength, Plan, RegionPair, Tier
from ..common.text import counted, percent
from ..common.units import format_speed
from .document import Document, Fields, Table, columns
from .json_result import Json


def plan_json(plan: Plan) -> Json:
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
        "broken_rules": [asdict(rule) for rule in plan.broken_rules],
    }


def plan_view(plan: Plan) -> Document:
    rules = [f"{rule.code}  {rule.message}" for rule in plan.broken_rules]
    return Document(
        [_overview(plan), _capacity_table(plan), _ports_table(plan), _domains_table(plan)],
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


def _ports_table(plan: Plan) -> Table:
    rows = [(role.role, f"{role.nodes:,}", f"{role.most_used:,}", f"{role.available or ''}") for role in plan.ports]
    return Table(columns("Role", numeric=("Nodes", "Most ports used", "Ports")), rows)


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
