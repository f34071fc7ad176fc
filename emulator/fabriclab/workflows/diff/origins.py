"""Tracing each change back to the node at which it starts."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from ...analysis.route_summary import node_of, split_vrf
from .model import Behaviour, Change, Kind, Rating
from .route_changes import RouteChange, covers

Origin = tuple[str, ...]

# Findings whose nodes say where a harm was noticed, not where it began.
_CONSEQUENCES = ("expected-", "traffic-")


class Origins:
    """A changed route is followed upstream for as long as the sender's route has changed too. The change starts at the
    end of that trail: on the last router, or on the neighbour that sent it something else, whichever was edited."""

    def __init__(
        self, before: Behaviour, after: Behaviour, edited: Collection[str], changes: Sequence[RouteChange]
    ) -> None:
        self._sides, self._edited = (before, after), edited
        self._senders: dict[str, dict[str, list[str]]] = {}
        for change, senders in changes:
            self._senders.setdefault(change.prefixes[0], {}).setdefault(change.nodes[0], []).extend(senders)
        self._guilty = set(self._sole_suspects())
        self._nearest: dict[Origin, Origin] = {}
        self._starts: dict[tuple[str, str], Origin] = {}
        self._failures: dict[tuple[str, ...], list[tuple[Change, Origin]]] = {}

    def of_route(self, node: str, prefix: str) -> Origin:
        if (node, prefix) not in self._starts:
            self._starts[node, prefix] = self._trace(node, prefix)
        return self._starts[node, prefix]

    def of_outcome(self, change: Change) -> Origin:
        """For a change in how a step ends. Ask for the routes first, then the failures, which explain the rest."""
        earlier = self._failures.setdefault(change.steps, [])
        if change.kind is Kind.FAILURE and not change.after.startswith(_CONSEQUENCES):
            earlier.append((change, self._of_failure(change)))
            return earlier[-1][1]
        if change.rating is not Rating.HARMLESS:
            for failure, origin in earlier:
                if not change.prefixes or any(_overlap(each, failure.prefixes) for each in change.prefixes):
                    return origin
        return self._by_routes(change)

    def _of_failure(self, change: Change) -> Origin:
        """A finding may name the nodes that are hurt, so being edited does not outweigh what the routes show."""
        edited = tuple(node for node in change.nodes if node in self._edited)
        if guilty := tuple(node for node in edited if node in self._guilty):
            return guilty
        if not edited or any(_overlap(prefix, change.prefixes) for prefix in self._senders):
            return self._by_routes(change)
        return edited

    def _by_routes(self, change: Change) -> Origin:
        related = [(prefix, nodes) for prefix, nodes in self._senders.items() if _overlap(prefix, change.prefixes)]
        for prefix, nodes in related:
            if node := next((node for node in change.nodes if node in nodes), None):
                return self.of_route(node, prefix)
        if related:
            return self.of_route(next(iter(related[0][1])), related[0][0])
        if change.nodes:
            return self._near(change.nodes)
        traced = set(self._starts.values()) or {tuple(sorted(self._edited))}
        return traced.pop() if len(traced) == 1 else ()

    def _trace(self, node: str, prefix: str) -> Origin:
        changed = self._senders[prefix]
        trail, ends = [node], []
        for here in trail:
            upstream = [sender for sender in changed[here] if sender in changed and sender not in trail]
            unchanged = [sender for sender in changed[here] if sender not in changed]
            if unchanged or not upstream:
                if edited := self._edited_among(here, unchanged):
                    return edited
                ends.append(here)
            trail += dict.fromkeys(upstream)
        # The cause is in something that is not compared, such as an AS number, or in another prefix's routes.
        on_trail = [here for here in reversed(trail) if here in self._edited]
        return tuple(on_trail[:1]) or self._upstream(ends, prefix) or self._near(tuple(ends[:1]))

    def _edited_among(self, here: str, senders: list[str]) -> Origin:
        """Where both ends of a session were edited, one that is known to change other routes is the likelier cause."""
        suspects = self._suspects(here, senders)
        return tuple(sorted((suspects & self._guilty if here in suspects else None) or suspects))

    def _suspects(self, here: str, senders: Iterable[str]) -> set[str]:
        return {node for node in (here, *senders) if node in self._edited}

    def _sole_suspects(self) -> Iterator[str]:
        """The edited nodes to which some trail leads without error."""
        for changed in self._senders.values():
            for here, senders in changed.items():
                unchanged = [sender for sender in senders if sender not in changed]
                suspects = self._suspects(here, unchanged)
                if (unchanged or not senders) and (here not in suspects or len(suspects) == 1):
                    yield from suspects

    def _upstream(self, nodes: list[str], prefix: str) -> Origin:
        def senders(node: str) -> Iterable[str]:
            routes = (side.nodes[node].routes.get(prefix) for side in self._sides if node in side.nodes)
            return (node_of(sender) for route in routes if route for sender in route.paths)

        return self._search(nodes, senders)

    def _near(self, nodes: Origin) -> Origin:
        """The nearest edited nodes; if there are none, these themselves."""

        def peers(node: str) -> Iterable[str]:
            return (peer for side in self._sides if node in side.nodes for peer in side.nodes[node].peers)

        if nodes not in self._nearest:
            self._nearest[nodes] = self._search(nodes, peers) or tuple(sorted(self._edited)) or nodes
        return self._nearest[nodes]

    def _search(self, start: Iterable[str], step: Callable[[str], Iterable[str]]) -> Origin:
        ring = set(start)
        seen = set(ring)
        while ring and ring.isdisjoint(self._edited):
            ring = {far for node in ring for far in step(node)} - seen
            seen |= ring
        return tuple(sorted(ring.intersection(self._edited)))


def _overlap(prefix: str, others: Iterable[str]) -> bool:
    """A finding's prefixes have no VRF, and may be any tenant's."""
    vrf = split_vrf(prefix)[1]
    alike = (other for other in others if not vrf or split_vrf(other)[1] in ("", vrf))
    return any(covers(prefix, other) or covers(other, prefix) for other in alike)
