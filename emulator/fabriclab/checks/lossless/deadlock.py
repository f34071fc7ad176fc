"""`pfc-deadlock`: buffers of lossless traffic that can wait for each other in a cycle."""

from collections.abc import Iterator
from functools import partial

from ...analysis.forwarding.fib import FibEntry
from ...analysis.lossless.deadlock import (
    EVERY_PRIORITY,
    UNKNOWN_PRIORITY,
    BufferCycle,
    Dependency,
    Pausing,
    buffer_cycles,
)
from ...analysis.lossless.marks import is_below
from ...analysis.lossless.paths import Paths, paths_between
from ...analysis.lossless.senders import STORAGE, named_endpoints
from ...common.text import counted, listed
from ...model.fabric import Port
from ...model.result import Finding, Severity, SourceLine
from ..causes.lines import route_lines
from ..context import StepContext
from .hops import End
from .pause import negotiated
from .traffic import Roce

CODES = ("pfc-deadlock",)
_STEPS_NAMED = 12


def findings(context: StepContext, roce: Roce) -> Iterator[Finding]:
    traffic = [(roce.lossless.dscp, roce.paths), *_other_traffic(context, roce)]
    # A cycle often has a twin that runs the other way round, and one finding does for both.
    by_nodes: dict[tuple[frozenset[str], bool], BufferCycle] = {}
    for cycle in buffer_cycles(context.intent.fabric, roce.lossless, traffic, partial(_pausing, roce)):
        first = by_nodes.get(key := (frozenset(buffer.node for buffer in cycle.knot), cycle.certain), cycle)
        by_nodes[key] = first._replace(knot=first.knot | cycle.knot)
    return (_finding(context, roce, cycle) for cycle in by_nodes.values())


def _other_traffic(context: StepContext, roce: Roce) -> Iterator[tuple[int, Paths]]:
    """Other lossless traffic, such as storage's. Its endpoints exchange it with each other and with the GPUs."""
    lossless, gpus = roce.lossless, {each.name for each in roce.senders.roce}
    for other in lossless.others:
        if other.lossless and not (lossless.detour and other == lossless.detour.traffic):
            own = {each.name for each in named_endpoints(context.intent, context.endpoints, other.endpoints)}
            everyone = gpus | own | {each.name for each in roce.senders.left_out.get(STORAGE, ())}
            for ends in ((own, everyone), (gpus, own)) if other.endpoints else ((everyone, everyone),):
                yield other.dscp, roce.paths if ends == (gpus, gpus) else paths_between(context.data_plane, *ends)


def _pausing(roce: Roce, ingress: Port, dscp: int) -> Pausing | None:
    ports = ingress, roce.paths.peer_of[ingress]
    receiver, sender = (End(roce.lossless.node(port.node), roce.lossless.at(port), False) for port in ports)
    near, far = negotiated(receiver, sender).qos, negotiated(sender, receiver).qos
    if near.link_pause and far.link_pause is not False:
        return Pausing(EVERY_PRIORITY, bool(far.link_pause))
    priority = near.priority(dscp)
    sides = near.pfc, far.obeys
    if priority is None:
        return None if () in sides else Pausing(UNKNOWN_PRIORITY, False)
    if any(side is not None and priority not in side for side in sides):
        return None
    return Pausing(priority, None not in sides)


def _finding(context: StepContext, roce: Roce, cycle: BufferCycle) -> Finding:
    closing = [step for step in cycle.steps if _turns_back(context, roce, step)]
    first = cycle.steps.index(closing[0]) if closing else 0
    steps = (*cycle.steps[first:], *cycle.steps[:first])
    path = tuple(step.egress.node for step in steps)
    links = listed((f"{step.egress} > {roce.paths.peer_of[step.egress]}" for step in steps), _STEPS_NAMED)
    further = len({buffer[:2] for buffer in cycle.knot} - {step.buffer[:2] for step in steps})
    message = (
        f"PFC could deadlock in {_priorities(cycle)}, because these links can pause each other in a cycle: {links}"
        + (f"; other cycles take {counted(further, 'more link')}" if further else "")
        + ". This is a risk and not a certainty: it takes congestion on all of a cycle's links at once"
        + ("" if cycle.certain else ", and it is unknown whether all of them pause")
    )
    named = [*closing, *(step for step in steps if step not in closing)]
    causes = [_route_text(context, roce, step, step in closing) for step in named]
    if len(causes) > _STEPS_NAMED + 1:
        causes[_STEPS_NAMED:] = [f"and {counted(len(causes) - _STEPS_NAMED, 'more route')}"]
    return Finding(
        "pfc-deadlock",
        Severity.FAILURE if cycle.certain else Severity.ERROR,
        # Every node of the knot, so that neither a waiver nor a diff takes one cycle for all of them.
        tuple(dict.fromkeys((*path, *sorted(buffer.node for buffer in cycle.knot)))),
        message,
        (*path, path[0]),
        "; ".join(causes),
        _advice(roce, closing),
        locations=_locations(context, roce, (closing or named)[:_STEPS_NAMED]),
    )


def _priorities(cycle: BufferCycle) -> str:
    priorities = sorted({step.buffer.priority for step in cycle.steps} - {EVERY_PRIORITY, UNKNOWN_PRIORITY})
    if not priorities:
        return "a lossless class"
    return f"{'priority' if len(priorities) == 1 else 'priorities'} {listed(priorities)}"


def _turns_back(context: StepContext, roce: Roce, step: Dependency) -> bool:
    """Whether traffic that came down or across goes up or across again. With tiers, no cycle closes without that."""
    ends = (roce.paths.peer_of[port].node for port in (step.buffer.ingress, step.egress))
    return not any(is_below(context.intent.fabric, end, step.egress.node) for end in ends)


def _route_text(context: StepContext, roce: Roce, step: Dependency, turns_back: bool) -> str:
    junction, forwarding = step.junction, context.forwarding
    before, after = (roce.paths.peer_of[port].node for port in (step.buffer.ingress, step.egress))
    way = f"from {before} {'back out' if turns_back else 'on'} to {after}"
    if junction.bridged:
        return f"{junction.node} bridges traffic for {forwarding.plan.tree.networks[step.destination]} {way}"
    route = forwarding.describe_route(junction.node, step.destination, junction.header, junction.vrf)
    return f"{route} {'turns' if turns_back else 'sends'} {'tunnelled ' * bool(junction.tunnel)}traffic {way}"


def _advice(roce: Roce, closing: list[Dependency]) -> str:
    if not closing:
        return "change one of these routes so that no traffic makes that turn, or turn PFC off on one of these links"
    nodes, advice = (
        [roce.lossless.node(step.egress.node) for step in closing],
        "filter the routes that turn traffic back",
    )
    if all(node.system for node in nodes):
        return f"{advice}, or turn PFC off on a link that only detours use"
    if any(node.detour_dscp is None for node in nodes):
        return f"{advice}, or have those routers re-mark it into another priority, and declare `lossless.detour`"
    if any(step.buffer.priority == roce.lossless.priority for step in closing):
        return f"{advice}, or give detours a priority of their own at every port"
    return (
        f"{advice}; `detour` moves only RoCE, and only at its first turn, so for a second one give it `lossless: false`"
    )


def _locations(context: StepContext, roce: Roce, steps: list[Dependency]) -> tuple[SourceLine, ...]:
    """The static routes among them. Where a route was learned, the line that turns PFC on."""
    lines: dict[tuple[str, int], SourceLine] = {}
    for step in steps:
        origin = roce.lossless.at(step.buffer.ingress).origin("pfc")
        setting = [SourceLine(step.egress.node, origin.file, origin.line, origin.text)] if origin else []
        for line in _static_lines(context, step) or setting:
            lines.setdefault((line.file, line.line), line)
    return tuple(lines.values())


def _static_lines(context: StepContext, step: Dependency) -> list[SourceLine]:
    junction, forwarding = step.junction, context.forwarding
    route = forwarding.fibs[junction.node].look_up(step.destination, "", junction.header.sources)
    if junction.bridged or junction.vrf or not isinstance(route, FibEntry) or route.group.protocol == "bgp":
        return []
    network = forwarding.plan.tree.networks[route.prefix]
    return [line for to, line in route_lines(context.snapshot, junction.node, network.version) if to == str(network)]
