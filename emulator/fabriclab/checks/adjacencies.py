"""The OSPF and IS-IS adjacencies that the `sessions` check expects, and those that are down."""

from collections.abc import Iterator

from ..analysis.cabling import Cabling
from ..analysis.wiring import Wiring
from ..common.text import listed
from ..model.fabric import Port
from ..model.result import Finding, Severity
from .causes.igp import why_no_adjacency
from .context import StepContext

_ADVICE = "give both ends the same area or level, subnet, MTU, timers, network type and password"


def expected_adjacencies(context: StepContext) -> dict[tuple[str, Port], list[Port]]:
    """For each protocol and port, the ports whose hellos should reach it. Nodes with an active fault are skipped."""
    snapshot, conditions = context.snapshot, context.snapshot.conditions
    cabling = Cabling(context.intent.fabric, conditions)
    disturbed = {node for node, _ in conditions.crashed} | {port.node for cable in conditions.rewired for port in cable}
    disturbed |= {port.node for drop in conditions.drops for port in (drop.port, *cabling.segment(drop.port))}
    speakers = {
        (protocol, port): None
        for name, state in snapshot.nodes.items()
        if state.router and name not in disturbed
        for protocol, interfaces in state.router.adjacencies.items()
        for port in (Port(name, interface) for interface in interfaces)
    }
    wiring = Wiring(cabling, lambda node: snapshot.nodes[node].kernel.interfaces if node in snapshot.nodes else {})
    return {
        (protocol, port): heard
        for protocol, port in speakers
        if (heard := [far for far in wiring.reached(port) if (protocol, far) in speakers])
    }


def missing_adjacencies(context: StepContext, expected: dict[tuple[str, Port], list[Port]]) -> Iterator[Finding]:
    snapshot = context.snapshot
    segments = {
        (protocol, tuple(sorted((port, *heard), key=str))): None
        for (protocol, port), heard in expected.items()
        if (router := snapshot.nodes[port.node].router) and not router.adjacencies[protocol][port.interface]
    }
    for protocol, ports in segments:
        mtus = {snapshot.nodes[port.node].kernel.interfaces[port.interface].mtu for port in ports}
        seen = f"their MTUs are {listed(map(str, sorted(mtus)))}" if len(mtus) > 1 else "each sends hellos"
        cause = why_no_adjacency(context, protocol, ports[0], ports[1]) if len(ports) == 2 else None
        yield Finding(
            "adjacency-down",
            Severity.WARNING if any(port in context.in_flux.ports for port in ports) else Severity.FAILURE,
            tuple(dict.fromkeys(port.node for port in ports)),
            f"{protocol} adjacency down: {' - '.join(map(str, ports))}",
            cause=cause.cause if cause else seen,
            advice=cause.advice if cause else _ADVICE,
            locations=cause.locations if cause else (),
        )


def stuck_adjacencies(context: StepContext, expected: dict[tuple[str, Port], list[Port]]) -> Iterator[Finding]:
    """Stuck neighbours that `missing_adjacencies` misses: beside a good one on a LAN, or on a VLAN or bridge."""
    conditions = context.snapshot.conditions
    if conditions.drops or conditions.crashed or conditions.rewired:
        return
    for name, state in context.snapshot.nodes.items():
        for each in state.router.stuck_neighbors if state.router else ():
            port = Port(name, each.interface)
            if (
                (each.protocol, port) in expected
                and state.router
                and not state.router.adjacencies[each.protocol][each.interface]
            ):
                continue
            message = f"{each.protocol} adjacency down: {port} - {each.router_id}"
            cause = f"the neighbour stays in {each.state}"
            yield Finding("adjacency-down", Severity.FAILURE, (name,), message, cause=cause, advice="compare the MTUs")
