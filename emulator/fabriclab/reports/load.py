"""Link load, for a person and for a script."""

from dataclasses import asdict

from ..common.units import rounded_speed
from ..model.load import LinkLoad, Load, TierLoad

HEADINGS = ("Busiest", "Fits", "Of optimum", "ECMP", "Slowdown")
MODEL = "A fluid model, with no queues. ECMP is what fits with equal weights on the same next hops."


def load_document(load: Load) -> dict[str, object]:
    collisions = load.collisions
    return {
        "model": "fluid",
        "offered_gbps": _gbps(load.offered),
        "cut_off_gbps": _gbps(load.cut_off),
        "lost_gbps": _gbps(load.lost),
        "throughput_gbps": _gbps(load.throughput),
        "optimum_gbps": load.optimum and _gbps(load.optimum),
        "no_optimum": load.no_optimum,
        "ecmp_gbps": load.ecmp and _gbps(load.ecmp),
        "of_optimum": load.of_optimum and round(load.of_optimum, 6),
        "slowdown": load.slowdown and round(load.slowdown, 6),
        "bottleneck": load.bottleneck and _usage(load.bottleneck, load.bottleneck.speed),
        "shortfalls": [asdict(shortfall) for shortfall in load.shortfalls],
        "collisions": collisions and {key: round(value, 6) for key, value in asdict(collisions).items()},
        "tiers": [_usage(tier, tier.capacity) for tier in load.tiers],
        "links": [_usage(link, link.speed) for link in load.links],
    }


def load_cells(load: Load) -> tuple[str, ...]:
    """One for each of `HEADINGS`."""
    return (
        _percent(load.bottleneck.utilisation) if load.bottleneck else "",
        rounded_speed(load.throughput),
        _percent(load.of_optimum) if load.of_optimum else "",
        rounded_speed(load.ecmp) if load.ecmp else "",
        f"{load.slowdown:.2f}x" if load.slowdown else "",
    )


def load_details(load: Load) -> list[tuple[str, str]]:
    """Labelled lines about one step."""
    details = [("offered", rounded_speed(load.offered))]
    if link := load.bottleneck:
        details.append(("bottleneck", f"{link}: {rounded_speed(link.load)} on {rounded_speed(link.speed)}"))
    if load.tiers:
        tiers = (f"{tier.source} > {tier.target} {_percent(tier.utilisation)}" for tier in load.tiers)
        details.append(("tiers", ", ".join(tiers)))
    if load.no_optimum:
        details.append(("no optimum", load.no_optimum))
    details += [(shortfall.code, shortfall.cause) for shortfall in load.shortfalls]
    if trials := load.collisions:
        spread = {"least": trials.least, "median": trials.median, "95th percentile": trials.p95, "most": trials.most}
        text = ", ".join(f"{name} {_percent(value)}" for name, value in spread.items())
        setting = f"flows a GPU: {trials.flows_per_gpu}; trials: {trials.trials}"
        details.append(("collisions", f"worst link {text}; over 100% in {_percent(trials.overloaded)} ({setting})"))
    return details


def _usage(usage: LinkLoad | TierLoad, capacity: int) -> dict[str, object]:
    return {
        "from": usage.source,
        "to": usage.target,
        "capacity_gbps": _gbps(capacity),
        "load_gbps": _gbps(usage.load),
        "utilisation": round(usage.utilisation, 6),
    }


def _gbps(rate: float) -> float:
    return round(rate / 10**9, 6)


def _percent(share: float) -> str:
    return f"{round(share * 100, 1):g}%"
