"""What a step is compared with. That is the baseline, unless a rollout has altered nodes, cables or devices."""

from collections.abc import Iterator
from dataclasses import replace

from ..model.fabric import NodeKind, Port
from ..model.intent import Endpoint, Intent
from ..model.recording import Recording, Snapshot, StepRecord
from ..model.scenario import InFlux
from .endpoints import DerivedEndpoint, endpoints, endpoints_at
from .intent.addresses import kernel_addresses, ports_under


def intent_of(recording: Recording, record: StepRecord) -> Intent:
    return record.step.intent or recording.intent


def reference_of(recording: Recording, record: StepRecord) -> Snapshot:
    """The baseline as the step's fabric has it: a node that was added or altered counts as it is now."""
    baseline, now = recording.baseline.snapshot, record.snapshot
    if not (altered := now.conditions.altered):
        return baseline
    kept = {name: state for name, state in baseline.nodes.items() if name not in altered}
    return replace(baseline, nodes=kept | {name: now.nodes[name] for name in altered if name in now.nodes})


def endpoints_of(recording: Recording, record: StepRecord, reference: Snapshot) -> tuple[Endpoint, ...]:
    """Who must reach whom. What the fabric was meant to do at the baseline, it must still do with other cables."""
    intent, step, now = intent_of(recording, record), record.step, record.snapshot
    expected = recording.baseline.step.expectations
    if intent.endpoints is not None or not (now.conditions.altered or step.in_flux):
        return endpoints_at(intent, reference, now, expected, grow=not step.staged)
    start = recording.intent if recording.intent.endpoints is None else replace(recording.intent, endpoints=None)
    first = endpoints(start, recording.baseline.snapshot, now.conditions, expected)
    first = tuple(each for each in first if each.node in intent.fabric.nodes)
    found = endpoints_at(intent, reference, now, expected, grow=not step.staged, first=first)
    return tuple(_staying(found, step.in_flux, recording)) if step.in_flux else found


def _staying(found: tuple[Endpoint, ...], flux: InFlux, recording: Recording) -> Iterator[Endpoint]:
    """Without the nodes that come or go, and without the subnets that a router has on the ports that are recabled."""
    fabric, ports = recording.intent.fabric, {*flux.ports}
    going: set[tuple[str, str]] = set()
    for name in {port.node for port in ports} & recording.baseline.snapshot.nodes.keys():
        state = recording.baseline.snapshot.nodes[name]
        for interface, address in kernel_addresses(name, state, fabric):
            under: list[Port] = ports_under(name, interface, state, fabric)
            if under and ports.issuperset(under) and fabric.nodes[name].kind is NodeKind.ROUTER:
                going.add((name, str(address.network)))
    for each in found:
        assert isinstance(each, DerivedEndpoint)
        own = {p: exempt for p, exempt in zip(each.prefixes, each.exempt, strict=True) if (each.node, p) not in going}
        if own and each.node not in flux.nodes:
            yield replace(each, prefixes=tuple(own), exempt=tuple(own.values()))
