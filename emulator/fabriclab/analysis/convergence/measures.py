"""The measures of one step's convergence."""

from collections.abc import Iterable, Iterator

from ...model.kernel import HopGroup, Interface
from ...model.recording import HARMLESS_WAIT_SHARE, ConditionsEvent, InterfaceEvent, RouteEvent, Snapshot, Transition
from ...model.result import Convergence, Loss

_NOT_DAEMONS = ("kernel", "boot", "ra", "redirect")
# Routers that react at once wait a little for each other on any machine.
_HARMLESS_WAIT_MS = 50


def measure(before: Snapshot, transition: Transition, losses: tuple[Loss, ...]) -> Convergence:
    changes = list(_route_changes(before, transition))
    times = [(event.time - transition.started) / 1e6 for event, _ in changes]
    convergence_ms = max(times, default=0.0)
    starved = transition.waited_ms > max(_HARMLESS_WAIT_MS, HARMLESS_WAIT_SHARE * convergence_ms)
    return Convergence(
        convergence_ms=convergence_ms,
        detection_ms=next((time for time, (_, by_daemon) in zip(times, changes, strict=True) if by_daemon), None),
        loss_ms=time_losing(losses),
        lateness_ms=transition.lateness_ms,
        updates=transition.updates_sent,
        routers=len({event.node for event, _ in changes}),
        routes=len({(event.node, event.table, event.prefix) for event, _ in changes}),
        losses=losses,
        starved_ms=transition.waited_ms if starved else 0.0,
    )


def time_losing(losses: Iterable[Loss]) -> float:
    """For how long anything at all was being lost."""
    total = covered = 0.0
    for loss in sorted(losses, key=lambda loss: loss.start_ms):
        total += max(0.0, loss.end_ms - max(loss.start_ms, covered))
        covered = max(covered, loss.end_ms)
    return total


def _route_changes(before: Snapshot, transition: Transition) -> Iterator[tuple[RouteEvent, bool]]:
    """Each event since the start that changed something, and whether a routing daemon made it."""
    tables: dict[tuple[str, int], dict[str, tuple[HopGroup, ...]]] = {}
    interfaces = {name: dict(node.kernel.interfaces) for name, node in before.nodes.items()}
    for event in sorted(transition.events, key=lambda event: (event.time, isinstance(event, RouteEvent))):
        if isinstance(event, InterfaceEvent):
            interfaces.setdefault(event.node, {})[event.interface.name] = event.interface
        elif not isinstance(event, ConditionsEvent):
            if (event.node, event.table) not in tables:
                tables[event.node, event.table] = _routes(before, event.node, event.table)
            routes = tables[event.node, event.table]
            old, routes[event.prefix] = routes.get(event.prefix, ()), event.groups
            if old != event.groups and event.time >= transition.started:
                yield event, _by_daemon(old, event.groups, interfaces.get(event.node, {}))


def _routes(snapshot: Snapshot, node: str, number: int) -> dict[str, tuple[HopGroup, ...]]:
    routes: dict[str, tuple[HopGroup, ...]] = {}
    if node in snapshot.nodes and (table := snapshot.nodes[node].kernel.tables.get(number)):
        for prefix, group in table.routes():
            routes[prefix] = (*routes.get(prefix, ()), group)
    return routes


def _by_daemon(old: tuple[HopGroup, ...], new: tuple[HopGroup, ...], interfaces: dict[str, Interface]) -> bool:
    """The kernel itself flags hops as dead, and removes a route once all of its interfaces are shut down."""

    def installed(groups: tuple[HopGroup, ...]) -> list[object]:
        return [
            (group.type, group.metric, [(hop.interface, hop.gateway, hop.weight) for hop in group.hops])
            for group in groups
            if group.protocol not in _NOT_DAEMONS
            and not (group.hops and all(is_shut(hop.interface) for hop in group.hops))
        ]

    def is_shut(name: str) -> bool:
        return name in interfaces and not interfaces[name].up

    return installed(old) != installed(new)
