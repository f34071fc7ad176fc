"""OSPF and IS-IS routers that share a working cable and both send hellos on it are neighbours."""

from collections.abc import Iterator

from ..analysis.cabling import Cabling
from ..common.text import listed
from ..model.fabric import Port
from ..model.recording import Snapshot
from ..model.result import Finding, Severity
from .base import StepContext

_ADVICE = "give both ends the same area or level, subnet, MTU, timers, network type and password"


def expected_adjacencies(context: StepContext) -> dict[tuple[str, Port], list[Port]]:
    """For a protocol on a port, the ports whose hellos reach it. Faults short of a cut excuse their nodes."""
    snapshot, conditions = context.snapshot, context.snapshot.conditions
    cabling = Cabling(context.intent.fabric, conditions)
    disturbed = {node for node, _ in conditions.crashed} | {port.node for cable in conditions.rewired for port in cable}
    disturbed |= {port.node for drop in conditions.drops for port in (drop.port, *cabling.segment(drop.port))}
    speakers = {
        (protocol, port): None
        for name, state in snapshot.nodes.items()
        if state.router and name not in disturbed
        for protocol, interfaces in state.router.adjacencies.items()
        for port in context.intent.fabric.ports_of[name]
        if port.interface in interfaces
    }
    return {
        (protocol, port): heard
        for protocol, port in speakers
        if (heard := [far for far in cabling.working_segment(port) if (protocol, far) in speakers])
    }


def missing_adjacencies(snapshot: Snapshot, expected: dict[tuple[str, Port], list[Port]]) -> Iterator[Finding]:
    segments = {
        (protocol, tuple(sorted((port, *heard), key=str))): None
        for (protocol, port), heard in expected.items()
        if (router := snapshot.nodes[port.node].router) and not router.adjacencies[protocol][port.interface]
    }
    for protocol, ports in segments:
        mtus = {snapshot.nodes[port.node].kernel.interfaces[port.interface].mtu for port in ports}
        yield Finding(
            "adjacency-down",
            Severity.FAILURE,
            tuple(dict.fromkeys(port.node for port in ports)),
            f"{protocol} adjacency down: {' - '.join(map(str, ports))}",
            cause=f"their MTUs are {listed(map(str, sorted(mtus)))}" if len(mtus) > 1 else "each sends hellos",
            advice=_ADVICE,
        )


def stuck_adjacencies(context: StepContext, expected: dict[tuple[str, Port], list[Port]]) -> Iterator[Finding]:
    """Those that `missing_adjacencies` cannot see: beside a good neighbour on a LAN, or on a VLAN or a bridge."""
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
