"""A result as the JSON that scripts read."""

from dataclasses import asdict, replace

from .. import FORMAT_VERSION
from ..analysis.inventory import Inventory
from ..model.load import Collisions, LinkLoad, Load, TierLoad, WorstLink
from ..model.result import BASELINE, CheckResult, Convergence, Extent, RunResult, ScenarioResult, StepResult, worst
from .text import fault_lines, gravest_losses

Json = dict[str, object]

_LOSSES_LISTED = 100


def result_json(result: RunResult) -> Json:
    return {
        "format_version": FORMAT_VERSION,
        "lab": result.lab,
        "status": result.status,
        "checked": extent_json(result.extent),
        "versions": result.versions,
        "guest": result.guest or None,
        "frr": [asdict(release) for release in result.frr],
        **({"reduction": asdict(result.reduction)} if result.reduction else {}),
        "scenarios": [scenario_json(scenario) for scenario in result.scenarios],
    }


def step_json(step: StepResult) -> Json:
    return {
        "name": step.name,
        "status": step.status,
        "checked": extent_json(step.extent),
        "convergence_ms": step.convergence and step.convergence.convergence_ms,
        "bystander_loss_ms": step.convergence and step.convergence.bystander_loss_ms,
        "convergence": step.convergence and _convergence(step.convergence),
        "load": step.load and load_json(step.load),
        "checks": [_check([check]) for check in step.checks],
        **({"put_back": list(step.put_back)} if step.put_back else {}),
    }


def scenario_json(scenario: ScenarioResult) -> Json:
    by_name: dict[str, list[CheckResult]] = {}
    for step in scenario.steps:
        for check in step.checks:
            by_name.setdefault(check.name, []).append(check)
    measures = [step.convergence for step in scenario.steps if step.convergence]
    loads = [step.load for step in scenario.steps if step.load]
    return {
        "name": scenario.name,
        "status": scenario.status,
        "convergence_ms": max((each.convergence_ms for each in measures), default=None),
        "bystander_loss_ms": max((each.bystander_loss_ms for each in measures), default=None),
        "load": load_json(min(loads, key=lambda load: load.throughput)) if loads else None,
        "checks": [_check(results) for results in by_name.values()],
        "steps": [] if scenario.name == BASELINE else [step_json(step) for step in scenario.steps],
    }


def _convergence(measures: Convergence) -> Json:
    shortened = replace(measures, losses=gravest_losses(measures.losses, _LOSSES_LISTED))
    return asdict(shortened) | {"guest": measures.guest or None, "loss_count": len(measures.losses)}


def _check(results: list[CheckResult]) -> Json:
    """The worst of one check's results, with the findings of them all."""
    status = worst(result.status for result in results)
    findings = dict.fromkeys(finding for result in results for finding in result.findings)
    return {
        "name": results[0].name,
        "status": status,
        "summary": next(result.summary for result in results if result.status is status),
        "findings": [asdict(finding) for finding in findings],
    }


def extent_json(extent: Extent | None) -> Json | None:
    return asdict(extent) if extent else None


def inventory_json(inventory: Inventory) -> Json:
    return {
        "backend": inventory.environment.backend,
        "versions": inventory.environment.versions,
        "guest": inventory.environment.guest or None,
        "settled": not inventory.unsettled,
        "nodes": [asdict(node) for node in inventory.nodes],
        "links": [
            {
                "ends": [{**asdict(port), "mtu": mtu} for port, mtu in zip((link.a, link.b), link.mtus, strict=True)],
                "state": link.state,
                "speed_gbps": link.speed and _gbps(link.speed),
            }
            for link in inventory.links
        ],
        "faults": fault_lines(inventory.conditions),
    }


def load_json(load: Load) -> Json:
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
        "optimum_without_backup_gbps": load.optimum_without_backup and _gbps(load.optimum_without_backup),
        "of_optimum_without_backup": load.of_optimum_without_backup and round(load.of_optimum_without_backup, 6),
        "slowdown": load.slowdown and round(load.slowdown, 6),
        "bottleneck": load.bottleneck and _usage(load.bottleneck, load.bottleneck.speed),
        "shortfalls": [asdict(shortfall) for shortfall in load.shortfalls],
        "collisions": load.collisions and _collisions(load.collisions),
        "tiers": [_usage(tier, tier.capacity) for tier in load.tiers],
        "links": [_usage(link, link.speed) for link in load.links],
    }


def _collisions(collisions: Collisions) -> Json:
    def worst(link: WorstLink) -> Json:
        return {key: round(value, 6) if isinstance(value, float) else value for key, value in asdict(link).items()}

    return {
        "flows_per_gpu": collisions.flows_per_gpu,
        "trials": collisions.trials,
        **worst(collisions.hashed),
        "pinned": worst(collisions.pinned) | {"moved": collisions.moved},
        "sprayed": worst(collisions.sprayed),
    }


def _usage(usage: LinkLoad | TierLoad, capacity: int) -> Json:
    return {
        "from": usage.source,
        "to": usage.target,
        "capacity_gbps": _gbps(capacity),
        "load_gbps": _gbps(usage.load),
        "utilisation": round(usage.utilisation, 6),
    }


def _gbps(rate: float) -> float:
    return round(rate / 10**9, 6)
