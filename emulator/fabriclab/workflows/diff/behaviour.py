"""Reducing a judged run to what the lab does."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import ceil

from ...analysis.endpoints import endpoints
from ...analysis.forwarding.flow import lost_share
from ...analysis.forwarding.forwarding import Forwarding
from ...analysis.forwarding.neighbors import Neighbors
from ...analysis.forwarding.plan import Claim, ReachabilityPlan
from ...analysis.forwarding.reachability import check_reachability
from ...analysis.frr.config import aliases_of
from ...analysis.frr.routers import config_of
from ...analysis.redaction import safe_inputs
from ...analysis.route_summary import RouteReader, in_vrf
from ...analysis.targets import target_links, target_nodes
from ...checks.registry import is_users_code
from ...harness.runner import RESTORE
from ...model.intent import Intent
from ...model.load import Load
from ...model.recording import Conditions, Recording, Snapshot, StepRecord
from ...model.result import BASELINE, Finding, RunResult, ScenarioResult, Severity, StepResult, overall_extent
from ..sweep.plan import Failure, SweepResult
from .delivery import delivery_of
from .model import SWEEP, Behaviour, Destination, NodeBehaviour, StepBehaviour, StepKind
from .settings import lossless_settings, settings_of
from .setup import commands_of, digest_of, setup_of


def behaviour_of(recording: Recording, result: RunResult) -> Behaviour:
    intent, baseline = recording.intent, recording.baseline.snapshot
    reader = RouteReader(intent, baseline)
    forwarding = Forwarding.of(intent, baseline, endpoints(intent, baseline))
    plan = forwarding.plan
    titled = list(_steps(recording, result))
    steps = {title: _step(recording, scenario, step, record) for title, scenario, step, record in titled}
    behaviour = Behaviour(
        lab=recording.lab,
        frr=recording.environment.versions.get("frr", "unknown"),
        nodes={name: _node(name, recording, reader, forwarding.neighbors) for name in sorted(intent.fabric.nodes)},
        sources={
            each.name: tuple(sorted({6 if ":" in prefix else 4 for prefix in each.prefixes})) for each in plan.endpoints
        },
        destinations=dict(_destinations(plan)),
        steps=steps,
        declared=intent.endpoints is not None,
        ordered=reader.ordered,
        checks=recording.checks,
        tenants={each.name: each.tenant for each in plan.endpoints if each.tenant},
        fabric=intent.fabric,
        inputs=safe_inputs(recording),
        reduction=intent.reduction,
        versions=recording.environment.versions,
        releases=result.frr,
        extent=result.extent,
        release_warnings=_release_warnings(result.scenarios),
        faults={title: replace(each.snapshot.conditions, announcements=()) for title, _, _, each in titled if each},
        domains=intent.domains,
        images={node: run.digest for run in recording.environment.frr if run.digest for node in run.nodes},
        older_run=not recording.environment.frr,
    )
    errors = [*steps[BASELINE].errors, *_missed_updates(baseline)]
    if not any(map(behaviour.senders_to, behaviour.destinations)):
        errors.append("no two endpoints are meant to reach each other")
    steps[BASELINE] = replace(steps[BASELINE], errors=tuple(errors))
    return behaviour


def _missed_updates(snapshot: Snapshot) -> Iterator[str]:
    for name, node in snapshot.nodes.items():
        instances = node.router.bgp_instances.values() if node.router else ()
        if any(rib.routes is None for bgp in instances for rib in bgp.sent or ()):
            yield f"{name} sent BGP updates faster than they could be read; raise the sysctl net.core.rmem_max"


def with_sweep(behaviour: Behaviour, sweep: SweepResult) -> Behaviour:
    """A failure that was inferred has its twin's load, and no prefixes, so none of our findings keep theirs.

    A user's findings do, because nothing is inferred while a user's check is loaded.
    """
    results = {each.failure.name: each.result for each in sweep.outcomes}
    steps, faults = dict(behaviour.steps), dict(behaviour.faults)
    for each in sorted(sweep.outcomes, key=lambda each: each.failure.name):
        findings = [finding for step in each.result.steps for finding in _findings(step)]
        grave = (f for f in findings if f.severity is Severity.FAILURE or (f.code == "partition" and not f.waived))
        run = results[each.inferred_from or each.failure.name]
        loads = filter(None, (step.load for step in run.steps))
        lowest = min(loads, key=lambda load: load.throughput, default=None)
        failures = tuple(dict.fromkeys(f if is_users_code(f.code) else replace(f, prefixes=()) for f in grave))
        kind = (
            StepKind.SWEPT_DOMAIN if [target.kind for target in each.failure.targets] == ["domain"] else StepKind.SWEPT
        )
        outcome = StepBehaviour(failures, {}, _throughput(lowest), _errors(findings), _waived(findings), SWEEP, kind)
        steps[f"{SWEEP}: {each.failure.name}"] = replace(
            outcome, leaks=_leaks(run.steps[: len(each.failure.targets)]), worst_links=_worst_links(lowest)
        )
        if behaviour.fabric:
            intent = Intent(behaviour.fabric, domains=behaviour.domains)
            faults[f"{SWEEP}: {each.failure.name}"] = _after(each.failure, faults[BASELINE], intent)
    warnings = _release_warnings(sweep.as_run.scenarios)
    extent = overall_extent((behaviour.extent, sweep.as_run.extent))
    return replace(
        behaviour, steps=steps, sweep_depth=sweep.plan.depth, release_warnings=warnings, extent=extent, faults=faults
    )


def _after(failure: Failure, start: Conditions, intent: Intent) -> Conditions:
    """From its targets, since a failure that was inferred has no recording."""
    links = (link for each in failure.targets if each.kind == "link" for link in target_links(each, intent.fabric))
    nodes = (node for each in failure.targets if each.kind != "link" for node in target_nodes(each, intent))
    down = (port for link in links for port in link)
    return replace(start, down=(*start.down, *down), powered_off=(*start.powered_off, *nodes))


def _release_warnings(scenarios: tuple[ScenarioResult, ...]) -> tuple[str, ...]:
    checks = (check for each in scenarios for step in each.steps for check in step.checks if check.name == "release")
    findings = (finding for check in checks for finding in check.findings if finding.severity is Severity.WARNING)
    return tuple(dict.fromkeys(finding.message for finding in findings))


def _step(recording: Recording, scenario: str, step: StepResult, record: StepRecord | None) -> StepBehaviour:
    findings = _findings(step)
    failures = tuple(finding for finding in findings if finding.severity is Severity.FAILURE)
    unreached = _unreached(recording, record.snapshot) if record else {}
    kind = StepKind.RESTORE if record and record.step.name == RESTORE.name else StepKind.SCENARIO
    return StepBehaviour(
        failures,
        unreached,
        _throughput(step.load),
        _errors(findings),
        _waived(findings),
        scenario,
        kind,
        _leaks([step]),
        _worst_links(step.load),
    )


def _leaks(steps: Sequence[StepResult]) -> tuple[tuple[str, str], ...]:
    return tuple(
        sorted({(each.source, each.destination) for step in steps if step.extent for each in step.extent.leaks})
    )


def _waived(findings: list[Finding]) -> tuple[str, ...]:
    return tuple(sorted({finding.code for finding in findings if finding.waived is not None}))


def _throughput(load: Load | None) -> int | None:
    return round(float(f"{load.throughput:.4g}")) if load else None


def _worst_links(load: Load | None) -> dict[str, tuple[float, float]]:
    links = load.collisions.by_spreading if load and load.collisions else {}
    return {name: (round(each.median, 3), round(each.p95, 3)) for name, each in links.items()}


def _findings(step: StepResult) -> list[Finding]:
    return list(dict.fromkeys(finding for check in step.checks for finding in check.findings))


def _errors(findings: list[Finding]) -> tuple[str, ...]:
    grave = (each for each in findings if each.severity is Severity.ERROR or each.code == "unsettled")
    said = ((each.message, each.cause, each.advice if each.code == "wrong-release" else None) for each in grave)
    return tuple(dict.fromkeys(": ".join(filter(None, parts)) for parts in said))


def _steps(recording: Recording, result: RunResult) -> Iterator[tuple[str, str, StepResult, StepRecord | None]]:
    """Each step's title, scenario, result and record. The last step of a scenario that stopped early has no record."""
    yield BASELINE, BASELINE, result.scenarios[0].steps[0], recording.baseline
    for records, scenario in zip(recording.scenarios, result.scenarios[1:], strict=True):
        for number, (step, record) in enumerate(zip(scenario.steps, (*records.steps, None), strict=False), start=1):
            yield " ".join(f"{scenario.name} {number}: {step.name}".split()), scenario.name, step, record


def _node(name: str, recording: Recording, reader: RouteReader, wiring: Neighbors) -> NodeBehaviour:
    fabric, snapshot = recording.intent.fabric, recording.baseline.snapshot
    omitted = [each for each in recording.notes if each.setting and each.node == name]
    setup = setup_of(name, fabric, snapshot, omitted)
    peers = sorted({fabric.peer_of[port].node for port in fabric.ports_of[name]})
    state, config = snapshot.nodes.get(name), config_of(snapshot, name)
    return NodeBehaviour(
        digest_of(setup),
        tuple(peers),
        reader.routes(name) if state else {},
        setup,
        delivery_of(name, state.kernel, fabric, wiring) if state else None,
        reader.sent(name),
        aliases_of(config),
        settings_of(name, snapshot, omitted) | lossless_settings(name, recording.intent)
        if state and _records_settings(snapshot)
        else None,
        commands_of(name, snapshot),
        recording.settings.get(name, {}),
    )


def _records_settings(snapshot: Snapshot) -> bool:
    return next((node.router.covers_vrfs for node in snapshot.nodes.values() if node.router), True)


def _destinations(plan: ReachabilityPlan) -> Iterator[tuple[str, Destination]]:
    for claims in plan.destinations.values():
        for claim in claims:
            owners = tuple(sorted(owner.name for owner in claim.owners))
            isolated = tuple(sorted(plan.forbidden(claim.owners)))
            yield _name(claim, plan), Destination(owners, isolated)


def _name(claim: Claim, plan: ReachabilityPlan) -> str:
    return in_vrf(str(plan.tree.networks[claim.prefix]), claim.tenant)


def _unreached(recording: Recording, snapshot: Snapshot) -> dict[str, dict[str, int]]:
    """For each destination, the loss of the addresses in it that fare worst."""
    intent = recording.intent
    forwarding = Forwarding.of(intent, snapshot, endpoints(intent, recording.baseline.snapshot, snapshot.conditions))
    plan = forwarding.plan
    unreached: dict[str, dict[str, int]] = {}
    for shortfall in check_reachability(forwarding).undelivered:
        claims = filter(None, (plan.claim(number, shortfall.owners[0].tenant) for number in shortfall.classes))
        for prefix in sorted({_name(claim, plan) for claim in claims}):
            for source, fate in shortfall.by_source.items():
                if percentage := ceil(round(lost_share(fate) * 100, 9)):
                    losses = unreached.setdefault(prefix, {})
                    losses[source.name] = max(percentage, losses.get(source.name, 0))
    return unreached
