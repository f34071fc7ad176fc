"""Which ports can exchange packets, given the active faults."""

from collections.abc import Iterable, Iterator, Mapping

from ..model.fabric import Fabric, NodeKind, Port
from ..model.recording import Conditions


class Cabling:
    def __init__(self, fabric: Fabric, conditions: Conditions) -> None:
        self._fabric = fabric
        self._conditions = conditions
        self.peer_of = fabric.peer_of | {a: b for cable in conditions.rewired for a, b in (cable, cable[::-1])}
        self._dead = {
            *conditions.down,
            *(drop.port for drop in conditions.drops if drop.share >= 1),
            *(port for node in conditions.powered_off for port in fabric.ports_of[node]),
        }

    def works(self, port: Port) -> bool:
        """Whether the cable at this port carries packets both ways."""
        return port not in self._dead and self.peer_of[port] not in self._dead

    def segment(self, port: Port) -> list[Port]:
        """The ports that this one is cabled to, directly or through bridges."""
        return list(self._beyond(port, {port.node}, working=False))

    def working_segment(self, port: Port) -> list[Port]:
        """The ports on this one's segment with which it can exchange packets now."""
        return list(self._beyond(port, {port.node}, working=True))

    def joined(self, first: str, second: str) -> bool:
        """Whether working cables join two nodes, without passing a node on which a daemon has crashed."""
        crashed = {node for node, _ in self._conditions.crashed}
        seen, frontier = {first}, [first]
        while frontier and second not in seen:
            ports = self._fabric.ports_of[frontier.pop()]
            found = {self.peer_of[port].node for port in ports if self.works(port)} - seen
            seen |= found
            frontier += found - crashed
        return second in seen

    def _beyond(self, port: Port, passed: set[str], working: bool) -> Iterator[Port]:
        if working and not self.works(port):
            return
        far = self.peer_of[port]
        if self._fabric.nodes[far.node].kind is not NodeKind.BRIDGE:
            yield far
        elif far.node not in passed:
            passed.add(far.node)
            for onward in self._fabric.ports_of[far.node]:
                if onward != far:
                    yield from self._beyond(onward, passed, working)


def neighbours_of(fabric: Fabric) -> dict[str, list[str]]:
    """The nodes that each node is cabled to, each once."""
    near: dict[str, dict[str, None]] = {name: {} for name in fabric.nodes}
    for link in fabric.links:
        near[link.a.node][link.b.node] = near[link.b.node][link.a.node] = None
    return {name: list(nodes) for name, nodes in near.items()}


def distances(neighbours: Mapping[str, Iterable[str]], starts: Iterable[str]) -> dict[str, int]:
    """How many links each node that can be reached is from the nearest of `starts`."""
    found = dict.fromkeys(starts, 0)
    queue = list(found)
    for name in queue:
        for far in neighbours[name]:
            if far not in found:
                found[far] = found[name] + 1
                queue.append(far)
    return found
