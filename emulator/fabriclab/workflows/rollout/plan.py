"""A change as a scenario: its stages in order and back again, and what must hold on the way."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from ipaddress import ip_network
from itertools import product

from ...analysis.frr.captures import captured_routers
from ...analysis.frr.config import parse_config
from ...model.errors import InputError
from ...model.expectation import Expectation, standing
from ...model.intent import ALL_TENANTS, Endpoint, Intent, Ucmp
from ...model.lab import LabSpec
from ...model.recording import Problem
from ...model.scenario import Apply, Drain, Restore, Scenario, StepSpec, Target
from ...model.topology import FRR_CONF
from .change import Change, State
from .stages import Stage, stages_of

_SHOWN_BY_FILES = ("pair-mismatch", "wrong-vlan", "odd-vlan", "missing-cable")


def plan_rollout(
    before: LabSpec, after: LabSpec, selectors: Sequence[str], grouping: str, drain: bool
) -> tuple[LabSpec, Scenario]:
    """The lab to start, and what to do to it. Nodes that no selector names follow, in stages by `grouping`."""
    change = Change(before, after)
    if not (change.reconfigured or change.in_flux):
        raise InputError("both labs have the same nodes, links, devices and frr.conf, so there is nothing to roll out")
    stages = stages_of(change, (before, after), selectors, grouping)
    route = _Route(change, before, after, drain)
    there = [*route.steps(stages, forward=True)]
    back = [*route.steps([Stage(each.name, each.new, each.old) for each in reversed(stages)], forward=False)]
    is_altered = any(isinstance(step.action, Apply) and step.action.alteration for step, _ in there)
    # Ports are often configured before their cable is laid, so only the later lab is judged for missing cables.
    notes = tuple(each for each in before.notes if each.kind != "missing-cable")
    lab = replace(
        before,
        topology=replace(before.topology, later=after.topology if is_altered else None),
        intent=replace(before.intent, domains=before.intent.domains | route.domains),
        notes=notes,
        later_notes=(*_brought(notes, after.notes), *_left_out(before, after)),
    )
    interim = _interim(lab.intent, after.intent, change)
    steps = [*_ending_as(after, there, interim, change), *_ending_as(lab, back, interim, change)]
    # A step carries an intent only where that is not the lab's own.
    steps = [
        replace(step, budget=after.budget, intent=None if step.intent == lab.intent else step.intent) for step in steps
    ]
    return replace(lab, captured=captured_routers(after)), Scenario("rollout", tuple(steps))


def _brought(before: Sequence[Problem], after: Sequence[Problem]) -> tuple[Problem, ...]:
    """What the later lab does not emulate, or has wrong, and the earlier one does not."""
    known = {(each.node, each.setting or each.text) for each in before}
    found = (each for each in after if each.setting or each.kind in ("speed-mismatch", "untranslated"))
    new = tuple(each for each in found if (each.node, each.setting or each.text) not in known)
    return new + tuple(each for each in after if each.kind in _SHOWN_BY_FILES and each not in before)


def _left_out(before: LabSpec, after: LabSpec) -> Iterator[Problem]:
    """New nodes that do not run, as when their cables were forgotten."""
    known = {*before.topology.nodes, *(each.node for each in before.notes if each.kind == "skipped")}
    return (each for each in after.notes if each.kind == "skipped" and each.node not in known)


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
    """The position of the step that completes the change."""
    return next(number for number, step in enumerate(rollout.steps) if not step.staged)


class _Route:
    """The steps through some stages, each with the state that it leaves."""

    def __init__(self, change: Change, before: LabSpec, after: LabSpec, drain: bool) -> None:
        self._change, self._drain = change, drain
        self._specs = after.topology.nodes | before.topology.nodes
        self._expectations = _shared_expectations(before.expectations, after.expectations)
        self.domains: dict[str, tuple[str, ...]] = {}
        """So that one step drains a whole stage. A space keeps the names apart from any that a user can give."""

    def steps(self, stages: Sequence[Stage], forward: bool) -> Iterator[tuple[StepSpec, State]]:
        """Expectations are about a fabric in full service, so they wait for the end of a drain, unless `always`."""
        start, end = stages[0].old, stages[-1].new
        leaving = [*self._drains_of_leaving(start, end)] if self._drain else []
        yield from ((replace(step, standing=standing(self._expectations)), start) for step in leaving)
        for stage in stages:
            name, old, new = stage.name, stage.old, stage.new
            verb = stage.verb if forward else "roll back"
            steps = [(StepSpec(f"{verb} {name}", self._change.action(old, new)), new)]
            if self._drain and (target := self._domain(f"stage {name}", old.updated ^ new.updated)):
                drain, undrain = StepSpec(f"drain {name}", Drain(target)), StepSpec(f"undrain {name}", Restore(target))
                steps = [(drain, old), *steps, (undrain, new)]
            is_drained = bool(leaving and (new.nodes - end.nodes or new.cables - end.cables))
            for number, (step, state) in enumerate(steps, 1):
                if is_drained or number < len(steps):
                    yield replace(step, standing=standing(self._expectations)), state
                else:
                    yield replace(step, expectations=self._expectations, standing=()), state

    def _drains_of_leaving(self, start: State, end: State) -> Iterator[StepSpec]:
        """Whatever goes is drained first of all, since a neighbour's new config already ends its sessions."""
        nodes = start.nodes - end.nodes
        if target := self._domain(f"leaving {' '.join(sorted(nodes))}", nodes):
            yield StepSpec(f"drain node {' '.join(self.domains[target.names[0]])}", Drain(target))
        for link in self._change.fabric(start).links:
            ends = [port.node for port in link.ports]
            if frozenset(link.ports) not in end.cables and nodes.isdisjoint(ends) and all(map(self._speaks_bgp, ends)):
                target = Target("link", (str(link.a), str(link.b)))
                yield StepSpec(f"drain {target}", Drain(target, optional=True))

    def _domain(self, name: str, nodes: frozenset[str]) -> Target | None:
        if not (speakers := tuple(each for each in self._specs if each in nodes and self._speaks_bgp(each))):
            return None
        self.domains[name] = speakers
        return Target("domain", (name,))

    def _speaks_bgp(self, node: str) -> bool:
        config = self._specs[node].files.get(FRR_CONF)
        return bool(config and parse_config(config.content.decode(errors="replace")).instances)


def _ending_as(lab: LabSpec, steps: list[tuple[StepSpec, State]], interim: Intent, change: Change) -> list[StepSpec]:
    def staged(step: StepSpec, state: State) -> StepSpec:
        intent = interim
        if change.in_flux:
            domains = {name: tuple(filter(state.nodes.__contains__, own)) for name, own in interim.domains.items()}
            intent = replace(interim, fabric=change.fabric(state), domains=domains)
        return replace(step, intent=intent, staged=True, in_flux=change.in_flux)

    last = replace(steps[-1][0], intent=lab.intent, expectations=lab.expectations)
    return [*(staged(*each) for each in steps[:-1]), last]


def _interim(before: Intent, after: Intent, change: Change) -> Intent:
    """With other nodes, only what both labs say of traffic and probes can be sure to name none that is absent."""
    shared = shared_intent(before, after)
    if not change.in_flux:
        return shared
    demands = tuple(each for each in before.traffic.demands if each in after.traffic.demands)
    watch = tuple(each for each in before.probing.watch if each in after.probing.watch)
    return replace(
        shared,
        endpoints=shared.endpoints and tuple(each for each in shared.endpoints if each.node not in change.removed),
        traffic=replace(before.traffic, demands=demands if change.removed else before.traffic.demands),
        probing=replace(before.probing, watch=watch),
    )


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
        reserved=tuple(dict.fromkeys(before.reserved + after.reserved)),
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
