"""The order of a change: the stages that the user names, and then the rest as an engineer would take it."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from ...analysis.targets import link_is_named, require_known
from ...common.groups import Groups
from ...model.errors import InputError
from ...model.fabric import Node, NodeKind
from ...model.lab import LabSpec
from .change import Cable, Change, State

GROUPINGS = ("node", "role", "tier", "plane", "pod", "region")

_Step = tuple[str, Collection[str], Collection[Cable]]
"""The name, the nodes and the cables of a stage."""


@dataclass(frozen=True)
class Stage:
    name: str
    old: State
    new: State

    @property
    def verb(self) -> str:
        old, new = self.old, self.new
        if old.updated != new.updated:
            return "apply"
        adds, removes = (bool(a.nodes - b.nodes or a.cables - b.cables) for a, b in ((new, old), (old, new)))
        if adds and removes:
            return "move" if old.nodes == new.nodes else "add" if new.nodes - old.nodes else "remove"
        return "add" if adds else "remove"


def stages_of(change: Change, labs: Sequence[LabSpec], selectors: Sequence[str], grouping: str) -> list[Stage]:
    """What no selector names follows: new nodes, new and moved links, configs, old links, and old nodes."""
    require_known("grouping", grouping, GROUPINGS)
    order = _Order(change, labs)
    named = [(selector, *order.take(selector)) for selector in selectors]
    state, stages = change.start, []
    for name, nodes, cables in (*named, *order.rest(grouping)):
        if (after := change.advance(state, (*nodes, *order.riders(nodes)), cables)) != state:
            stages.append(Stage(name, state, after))
            state = after
    return stages


class _Order:
    def __init__(self, change: Change, labs: Sequence[LabSpec]) -> None:
        before, after = (lab.intent for lab in labs)
        self._change, self._fabrics = change, (before.fabric, after.fabric)
        self._nodes = after.fabric.nodes | before.fabric.nodes
        self._domains = {
            name: {*before.domains.get(name, ()), *after.domains.get(name, ())}
            for name in before.domains | after.domains
        }
        self._left = dict.fromkeys((*change.added, *change.reconfigured, *change.removed))
        coming_or_going = {*change.added, *change.removed}
        cables = (*change.plugged, *change.unplugged)
        self._cables = [each for each in cables if all(port.node not in coming_or_going for port in each)]
        self._named: set[str] = set()
        self._riders = {name: self._carriers(name) for name in coming_or_going if self._carriers(name)}

    def _carriers(self, name: str) -> set[str]:
        """The routers that come or go with a host or a bridge that is cabled to them."""
        is_new = name in self._change.added
        fabric, alike = self._fabrics[is_new], self._change.added if is_new else self._change.removed
        peers = {fabric.peer_of[port].node for port in fabric.ports_of[name]}.intersection(alike)
        routers = {peer for peer in peers if self._nodes[peer].kind is NodeKind.ROUTER}
        return set() if self._nodes[name].kind is NodeKind.ROUTER else routers

    def riders(self, nodes: Collection[str]) -> list[str]:
        return [name for name, own in self._riders.items() if name not in self._named and not own.isdisjoint(nodes)]

    def take(self, selector: str) -> tuple[list[str], list[Cable]]:
        kind, *values = selector.replace(",", " ").split() or [""]
        if kind not in (*GROUPINGS, "domain", "link") or not values or (kind == "link" and values[2:]):
            raise InputError(
                f"{selector!r} is not a stage; write {', '.join(GROUPINGS)} or domain, and then which; or link A B"
            )
        if kind == "link":
            cables = [each for each in self._cables if link_is_named([*map(str, each)], values)]
            if not cables:
                left = ", ".join(str(self._change.link(each)) for each in self._cables) or "none"
                raise InputError(
                    f"the stage {selector!r} has no changed link that an earlier one lacks, and a node that comes or "
                    f"goes brings its own; left: {left}"
                )
            self._cables = [each for each in self._cables if each not in cables]
            return [], cables
        for name in values if kind == "domain" else ():
            require_known("domain", name, self._domains)
        nodes = [name for name in self._left if self._selects(kind, values, self._nodes[name])]
        if not nodes:
            left = ", ".join(self._left) or "none"
            raise InputError(f"the stage {selector!r} has no changed node that an earlier one lacks; left: {left}")
        self._named.update(nodes)
        self._left = dict.fromkeys(name for name in self._left if name not in nodes)
        return nodes, []

    def _selects(self, kind: str, values: Sequence[str], node: Node) -> bool:
        if kind == "domain":
            return any(node.name in self._domains[name] for name in values)
        own = _value(node, kind)
        return own is not None and any(fnmatchcase(str(own), value) for value in values)

    def rest(self, grouping: str) -> Iterator[_Step]:
        change = self._change
        routers = (name for name in change.reconfigured if self._nodes[name].kind is NodeKind.ROUTER)
        if lacking := [x for x in routers if x in self._left and _value(self._nodes[x], grouping) is None]:
            raise InputError(
                f"{lacking[0]} changes and has no {grouping}; name it in a --stage, or choose another --by"
            )
        moves, old_links = self._link_stages()
        yield from self._grouped(change.added, grouping)
        yield from moves
        yield from self._grouped(change.reconfigured, grouping)
        yield from old_links
        yield from self._grouped(change.removed, grouping)

    def _grouped(self, names: Sequence[str], grouping: str) -> Iterator[_Step]:
        nodes = [self._nodes[name] for name in names if name in self._left and name not in self._riders]
        placed = [node for node in nodes if grouping != "node" and _value(node, grouping) is not None]
        for value in sorted({getattr(node, grouping) for node in placed}):
            yield f"{grouping} {value}", [node.name for node in placed if _value(node, grouping) == value], ()
        yield from ((f"node {node.name}", [node.name], ()) for node in nodes if node not in placed)

    def _link_stages(self) -> tuple[list[_Step], list[_Step]]:
        """Those that plug a cable in, and those that only pull one. Cables that share a port change together."""
        groups, sharing = Groups(), dict[object, list[Cable]]()
        for cable in self._cables:
            groups.join(*cable)
        for cable in self._cables:
            sharing.setdefault(groups.of(min(cable)), []).append(cable)
        plugging, pulling = list[_Step](), list[_Step]()
        for cables in sharing.values():
            new = [each for each in cables if each in self._change.plugged]
            name = f"link {self._change.link(cables[0])}" + (f" and {len(new) - 1} more" if new[1:] else "")
            (plugging if new else pulling).append((name, (), cables))
        return plugging, pulling


def _value(node: Node, grouping: str) -> object:
    return node.name if grouping == "node" else getattr(node, grouping)
