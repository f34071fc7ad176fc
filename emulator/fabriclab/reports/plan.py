"""A plan as tables, and as JSON."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict

from rich.console import Group, RenderableType
from rich.table import Table

from ..analysis.sizing import DomainLoss, Pair, PathLength, Plan, RegionPair, Tier
from ..common.text import counted, percent
from ..common.units import format_speed
from .terminal import plain_table


def plan_document(plan: Plan) -> dict[str, object]:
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
        "domains": [_loss_document(loss) for loss in plan.domains],
        "memory_mib": plan.memory_mib,
        "broken_rules": [asdict(rule) for rule in plan.broken_rules],
    }


def plan_tables(plan: Plan) -> RenderableType:
    tables = (_capacity_table(plan), _ports_table(plan), _domains_table(plan))
    parts: list[RenderableType] = [_overview(plan)]
    for table in tables:
        parts += ["", table] if table.row_count else []
    rules = [f"{rule.code}  {rule.message}" for rule in plan.broken_rules]
    return Group(*parts, "", *rules, f"{plan.name} breaks {counted(len(rules), 'design rule')}")


def _gbps(capacity: int) -> float:
    whole, rest = divmod(capacity, 10**9)
    return capacity / 10**9 if rest else whole


def _load(layer: Tier | RegionPair) -> dict[str, object]:
    return {"capacity_gbps": _gbps(layer.capacity), "oversubscription": layer.oversubscription}


def _loss_document(loss: DomainLoss) -> dict[str, object]:
    return {
        "name": loss.domain,
        "gpus": loss.gpus,
        "tiers": [
            {"lower": lower, "upper": upper, "capacity_gbps": _gbps(left)}
            for (lower, upper), left in loss.tiers.items()
        ],
        "region_pairs": [{"regions": pair, "capacity_gbps": _gbps(left)} for pair, left in loss.region_pairs.items()],
    }


def _overview(plan: Plan) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_row("Switches", f"{plan.switches:,}, with {counted(plan.links, 'link')} between them")
    table.add_row("Servers", f"{plan.servers:,}, with {counted(plan.server_links, 'link')}")
    table.add_row("GPUs", f"{plan.gpus:,}")
    table.add_row("Bisection", format_speed(plan.bisection))
    rail = f"; within a rail, {_path(plan.longest_rail_path)}" * (plan.longest_rail_path != plan.longest_path)
    table.add_row("Longest path", _path(plan.longest_path) + rail)
    table.add_row("Memory to emulate", f"about {plan.memory_mib / 1024:.1f} GiB")
    return table


def _path(length: PathLength | None) -> str:
    if length is None:
        return "none"
    return counted(length.switches, "switch", "switches") if length.switches else counted(length.hops, "hop")


def _capacity_table(plan: Plan) -> Table:
    table = plain_table("Between", numbers=("Capacity", "Oversubscription"))
    for tier in plan.tiers:
        table.add_row(_joined((tier.lower, tier.upper)), format_speed(tier.capacity), _ratio(tier.oversubscription))
    for pair in plan.region_pairs:
        table.add_row(_joined(pair.regions), format_speed(pair.capacity), _ratio(pair.oversubscription))
    return table


def _joined(pair: Pair) -> str:
    return " - ".join(pair)


def _ratio(value: float | None) -> str:
    if value is None:
        return ""
    return f"{round(value, 2):g}:1" if value >= 1 else f"1:{round(1 / value, 2):g}"


def _ports_table(plan: Plan) -> Table:
    table = plain_table("Role", numbers=("Nodes", "Most ports used", "Ports"))
    for role in plan.ports:
        table.add_row(role.role, f"{role.nodes:,}", f"{role.most_used:,}", f"{role.available or ''}")
    return table


def _domains_table(plan: Plan) -> Table:
    """Domains that leave the same behind share a row."""
    tiers = {(tier.lower, tier.upper): tier.capacity for tier in plan.tiers}
    pairs = {pair.regions: pair.capacity for pair in plan.region_pairs}
    alike: dict[tuple[str, int], list[str]] = {}
    for loss in plan.domains:
        left = ", ".join([*_reduced(loss.tiers, tiers), *_reduced(loss.region_pairs, pairs)])
        alike.setdefault((left, loss.gpus), []).append(loss.domain)
    table = plain_table("After losing", "Capacity left", numbers=("GPUs left",))
    for (left, gpus), domains in alike.items():
        table.add_row(domains[0] + f" (and {len(domains) - 1} alike)" * bool(domains[1:]), left, f"{gpus:,}")
    return table


def _reduced(left: Mapping[Pair, int], whole: Mapping[Pair, int]) -> Iterable[str]:
    return (f"{_joined(pair)} {percent(left[pair] / whole[pair])}" for pair in left if left[pair] < whole[pair])
