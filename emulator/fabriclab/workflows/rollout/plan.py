"""A change as a scenario: its stages in order and back again, and what must hold on the way."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from ipaddress import ip_network
from itertools import groupby, product

from ...analysis.changes import frr_configs, require_only_configs_differ
from ...analysis.frr.captures import captured_routers
from ...analysis.targets import require_known
from ...model.errors import InputError
from ...model.expectation import Expectation, standing
from ...model.fabric import Node
from ...model.intent import ALL_TENANTS, Endpoint, Intent, Ucmp
from ...model.lab import LabSpec
from ...model.scenario import Apply, Drain, Restore, Scenario, StepSpec, Target
from ...model.topology import NodeFile

GROUPINGS = ("node", "role", "tier", "plane", "pod", "region")

Stages = dict[str, tuple[str, ...]]
"""The changed nodes of each stage, by its name, in order."""


def plan_rollout(
    before: LabSpec, after: LabSpec, selectors: Sequence[str], grouping: str, drain: bool
) -> tuple[LabSpec, Scenario]:
    """The lab to start, and what to do to it. Nodes that no selector names follow, in stages by `grouping`."""
    require_only_configs_differ(before.topology, after.topology)
    old, new = frr_configs(before.topology), frr_configs(after.topology)
    changed = [before.intent.fabric.nodes[name] for name in new if new[name].content != old[name].content]
    if not changed:
        raise InputError("every frr.conf is the same in both labs, so there is nothing to roll out")
    stages = _stages(changed, selectors, grouping, before.intent)
    domains = before.intent.domains | (_as_domains(stages) if drain else {})
    known = {(each.node, each.setting) for each in before.notes}
    brought = tuple(each for each in after.notes if each.setting and (each.node, each.setting) not in known)
    brought += tuple(each for each in after.notes if each.kind == "pair-mismatch" and each not in before.notes)
    lab = replace(before, intent=replace(before.intent, domains=domains), later_notes=brought)
    interim = shared_intent(lab.intent, after.intent)
    shared = _shared_expectations(before.expectations, after.expectations)
    steps = [
        *_ending_as(after, [*_steps("apply", stages, new, drain, shared)], interim),
        *_ending_as(lab, [*_steps("roll back", dict(reversed(stages.items())), old, drain, shared)], interim),
    ]
    # A step carries an intent only where that is not the lab's own.
    steps = [
        replace(step, budget=after.budget, intent=None if step.intent == lab.intent else step.intent) for step in steps
    ]
    return replace(lab, captured=captured_routers(after)), Scenario("rollout", tuple(steps))


def _shared_expectations(before: Sequence[Expectation], after: Sequence[Expectation]) -> tuple[Expectation, ...]:
    """Those that both labs have. One that either lab gives with `always` has it."""
    shared = []
    for old in before:
        if alike := [new for new in after if replace(new, always=old.always) == old]:
            shared.append(replace(old, always=old.always or any(new.always for new in alike)))
    return tuple(shared)


def lab_to_boot(started: LabSpec, after: LabSpec) -> LabSpec:
    """`after` under the faults and drains with which the rollout started, since those still hold in the changed lab."""
    domains = after.intent.domains | started.intent.domains
    return replace(after, initial=started.initial, intent=replace(after.intent, domains=domains))


def last_stage(rollout: Scenario) -> int:
    """The position of the step that completes the change. The way back has as many steps as the way there."""
    return len(rollout.steps) // 2 - 1


def _stages(changed: list[Node], selectors: Sequence[str], grouping: str, intent: Intent) -> Stages:
    require_known("grouping", grouping, GROUPINGS)
    stages: Stages = {}
    for selector in selectors:
        members = [node for node in changed if _selects(selector, node, intent)]
        if not members:
            left = ", ".join(node.name for node in changed) or "none"
            raise InputError(f"the stage {selector!r} has no changed node that an earlier one lacks; left: {left}")
        stages[selector] = tuple(node.name for node in members)
        changed = [node for node in changed if node not in members]
    if lacking := [node.name for node in changed if _value(node, grouping) is None]:
        raise InputError(f"{lacking[0]} changes and has no {grouping}; name it in a --stage, or choose another --by")
    if grouping != "node":
        changed.sort(key=lambda node: getattr(node, grouping))
    for value, group in groupby(changed, key=lambda node: _value(node, grouping)):
        stages[f"{grouping} {value}"] = tuple(node.name for node in group)
    return stages


def _value(node: Node, grouping: str) -> object:
    return node.name if grouping == "node" else getattr(node, grouping)


def _selects(selector: str, node: Node, intent: Intent) -> bool:
    kind, *values = selector.replace(",", " ").split() or [""]
    if kind not in (*GROUPINGS, "domain") or not values:
        raise InputError(f"{selector!r} is not a stage; write {', '.join(GROUPINGS)} or domain, and then which")
    if kind == "domain":
        for name in values:
            require_known("domain", name, intent.domains)
        return any(node.name in intent.domains[name] for name in values)
    own = _value(node, kind)
    return own is not None and any(fnmatchcase(str(own), value) for value in values)


def _as_domains(stages: Stages) -> dict[str, tuple[str, ...]]:
    """So that one step drains a whole stage. A space keeps the names apart from any that a user can give."""
    return {f"stage {name}": nodes for name, nodes in stages.items()}


def _steps(
    verb: str, stages: Stages, configs: dict[str, NodeFile], drain: bool, expectations: tuple[Expectation, ...]
) -> Iterator[StepSpec]:
    """Expectations are about a fabric in full service, so they wait for the end of a drain, unless `always`."""
    for (name, nodes), domain in zip(stages.items(), _as_domains(stages), strict=True):
        steps = [StepSpec(f"{verb} {name}", Apply({node: configs[node] for node in nodes}))]
        if drain:
            target = Target("domain", (domain,))
            steps = [StepSpec(f"drain {name}", Drain(target)), *steps, StepSpec(f"undrain {name}", Restore(target))]
        yield from (replace(step, standing=standing(expectations)) for step in steps[:-1])
        yield replace(steps[-1], expectations=expectations, standing=())


def _ending_as(lab: LabSpec, steps: list[StepSpec], interim: Intent) -> list[StepSpec]:
    last = replace(steps[-1], intent=lab.intent, expectations=lab.expectations)
    return [*(replace(step, intent=interim, staged=True) for step in steps[:-1]), last]


def shared_intent(before: Intent, after: Intent) -> Intent:
    """Whatever both mean to hold. Endpoints are matched by node and addresses, and keep their earlier names."""
    endpoints = before.endpoints
    old_names: dict[str, list[str]] = {}
    if endpoints is not None and after.endpoints is not None:
        kept: dict[Endpoint, dict[str, None]] = {}
        for old, new, prefix in _overlaps(endpoints, after.endpoints):
            kept.setdefault(old, {})[prefix] = None
            old_names.setdefault(new.name, []).append(old.name)
        endpoints = tuple(replace(each, prefixes=tuple(prefixes)) for each, prefixes in kept.items())
    renamed = (product(*(old_names.get(name, [name]) for name in pair)) for pair in after.isolated)
    earlier = {(min(pair), max(pair)) for pair in before.isolated}
    later = {(min(pair), max(pair)) for pairs in renamed for pair in pairs}
    return replace(
        before,
        endpoints=endpoints,
        isolated=tuple(pair for pair in before.isolated if (min(pair), max(pair)) in later),
        isolated_tenants=tuple(dict.fromkeys(_isolated_in_both(before, after))),
        undecided=tuple(sorted(earlier ^ later)),
        aggregates=tuple(each for each in before.aggregates if each in after.aggregates),
        ucmp=before.ucmp if before.ucmp == after.ucmp else Ucmp(),
        detours=tuple(dict.fromkeys(before.detours + after.detours)),
        waivers=tuple(dict.fromkeys(before.waivers + after.waivers)),
    )


def _isolated_in_both(before: Intent, after: Intent) -> Iterator[tuple[str, ...]]:
    for old, new in product(before.isolated_tenants, after.isolated_tenants):
        both = new if ALL_TENANTS in old else old if ALL_TENANTS in new else tuple(name for name in old if name in new)
        if len(both) > 1 or ALL_TENANTS in both:
            yield both


def _overlaps(before: Sequence[Endpoint], after: Sequence[Endpoint]) -> Iterator[tuple[Endpoint, Endpoint, str]]:
    """Each prefix that one node serves in both, in the same VRF."""
    on_node: dict[str, list[Endpoint]] = {}
    for each in after:
        on_node.setdefault(each.node, []).append(each)
    for old, new in (pair for each in before for pair in product([each], on_node.get(each.node, ()))):
        same_vrf = old.vrf == new.vrf or not (old.vrf and new.vrf)  # A lab file need not name the VRF.
        for pair in product(old.prefixes, new.prefixes) if same_vrf else ():
            first, second = map(ip_network, pair)
            if first.version == second.version and first.overlaps(second):
                yield old, new, pair[0] if first.prefixlen >= second.prefixlen else pair[1]
