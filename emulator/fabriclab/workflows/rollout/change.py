"""How two labs differ in nodes, cables, devices and configs, and the states in between."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property

from ...analysis.changes import frr_configs, require_same_setup, require_same_software
from ...analysis.targets import target_links, target_nodes
from ...model.errors import InputError
from ...model.fabric import Fabric, Link, NodeKind, Port
from ...model.lab import LabSpec
from ...model.scenario import Alteration, Apply, DeviceChange, InFlux
from .commands import Command
from .devices import NodeSetup, device_change, differ

Cable = frozenset[Port]
_BEFORE, _AFTER = 0, 1


@dataclass(frozen=True)
class State:
    nodes: frozenset[str]
    cables: frozenset[Cable]
    updated: frozenset[str] = frozenset()
    """The nodes of both labs that have the config and the devices of the later one."""

    def ports_of(self, node: str) -> set[str]:
        return self._ports.get(node, set())

    @cached_property
    def _ports(self) -> dict[str, set[str]]:
        ports: dict[str, set[str]] = {}
        for port in (port for cable in self.cables for port in cable):
            ports.setdefault(port.node, set()).add(port.interface)
        return ports


class Change:
    def __init__(self, before: LabSpec, after: LabSpec) -> None:
        self._labs = before, after
        old, new = before.topology, after.topology
        self._links = old_links, new_links = _by_cable(before.intent.fabric), _by_cable(after.intent.fabric)
        self.added = [name for name in new.nodes if name not in old.nodes]
        self.removed = [name for name in old.nodes if name not in new.nodes]
        self.plugged = [cable for cable in new_links if cable not in old_links]
        self.unplugged = [cable for cable in old_links if cable not in new_links]
        self.start = State(frozenset(old.nodes), frozenset(old_links))
        ports = sorted({port for cable in (*self.plugged, *self.unplugged) for port in cable})
        self.in_flux = (
            InFlux((*self.added, *self.removed), tuple(ports)) if ports or self.added or self.removed else None
        )
        self._require_possible()
        self._setups = cache(self._setups_of)
        self._configs = frr_configs(old), frr_configs(new)
        self.reconfigured = [name for name in new.nodes if name in old.nodes and self._is_reconfigured(name)]

    def link(self, cable: Cable) -> Link:
        return self._links[_BEFORE].get(cable) or self._links[_AFTER][cable]

    def fabric(self, state: State) -> Fabric:
        """What both labs have keeps the earlier one's role and speed."""
        old, new = (lab.intent.fabric.nodes for lab in self._labs)
        nodes = {name: old.get(name) or new[name] for name in (*old, *new) if name in state.nodes}
        return Fabric(nodes, self._ordered(state.cables))

    def advance(self, state: State, nodes: Collection[str], cables: Collection[Cable]) -> State:
        """Add, remove or reconfigure some nodes, and plug or unplug some cables.

        A node brings its cables. A new cable displaces an old one from its port, and a node that is to go and has
        lost its last cable in that way goes at once.
        """
        present = (state.nodes | {*self.added}.intersection(nodes)) - {*self.removed}.intersection(nodes)
        wanted = (each for each in self.plugged if each in cables or not _ends(each).isdisjoint(self.added))
        new = {each for each in wanted if _ends(each) <= present}
        taken = {port for cable in new for port in cable}
        displaced = {each for each in state.cables - new if not taken.isdisjoint(each)}
        kept = {each for each in state.cables - displaced - {*cables} if _ends(each) <= present} | new
        present -= {node for each in displaced for node in _ends(each) if node in self.removed} - _all_ends(kept)
        return State(present, frozenset(kept), state.updated | {*self.reconfigured}.intersection(nodes))

    def action(self, old: State, new: State) -> Apply:
        """What takes the lab from one state to another, in either direction."""
        switched = [name for name in self.reconfigured if (name in old.updated) != (name in new.updated)]
        configs = {name: self._configs[name in new.updated][name] for name in switched if self._has_new_config(name)}
        started = tuple(sorted(new.nodes - old.nodes))
        devices = {name: DeviceChange(lines=tuple(x.line for x in self._commands(name, new))) for name in started}
        ends = {port for cable in old.cables ^ new.cables for port in cable}
        for name in sorted({*switched, *(port.node for port in ends)} & old.nodes & new.nodes):
            recabled = {port.interface for port in ends if port.node == name}
            before, after = self._commands(name, old), self._commands(name, new)
            if recabled or differ(before, after):
                devices[name] = device_change(self._setups(name)[name in new.updated], before, after, recabled)
        if not devices and old.nodes == new.nodes:
            return Apply(configs)
        alteration = Alteration(
            stopped=tuple(sorted(old.nodes - new.nodes)),
            unplugged=self._ordered(old.cables - new.cables),
            plugged=self._ordered(new.cables - old.cables),
            started=started,
            devices=devices,
            altered=self._altered(new),
        )
        return Apply(configs, alteration=alteration)

    def _altered(self, state: State) -> tuple[str, ...]:
        rebuilt = (name for name in state.updated if differ(*(self._commands(name, x) for x in (self.start, state))))
        return tuple(sorted({*state.nodes ^ self.start.nodes, *_all_ends(state.cables ^ self.start.cables), *rebuilt}))

    def _ordered(self, cables: Collection[Cable]) -> tuple[Link, ...]:
        return tuple(self.link(each) for each in self._links[_BEFORE] | self._links[_AFTER] if each in cables)

    def _commands(self, name: str, state: State) -> list[Command]:
        own, other = self._setups(name)[:: -1 if name in state.updated else 1]
        return own.in_force(state.ports_of(name), other)

    def _setups_of(self, name: str) -> tuple[NodeSetup, NodeSetup]:
        """As each lab has the node. One that only one lab has is that lab's in both."""
        labs = [lab for lab in self._labs if name in lab.topology.nodes]
        old, new = (lab.intent.fabric for lab in (labs[0], labs[-1]))
        sizes = [{x.interface: each.link_at[x].mtu for x in each.ports_of[name]} for each in (old, new)]
        resized = [port for port, mtu in sizes[0].items() if sizes[1].get(port, mtu) != mtu]
        first, last = (lab.topology.nodes[name] for lab in (labs[0], labs[-1]))
        return NodeSetup(first, sizes[0], resized), NodeSetup(last, sizes[1], resized)

    def _has_new_config(self, name: str) -> bool:
        old, new = (each.get(name) for each in self._configs)
        return bool(old and new and old.content != new.content)

    def _is_reconfigured(self, name: str) -> bool:
        """Whether more changes than the settings of the ports that come and go, which do so with their cables."""
        if self._has_new_config(name):
            return True
        old, new = self._setups(name)
        cablings = {*old.ports}, {*new.ports}, {*old.ports, *new.ports}
        return any(differ(old.in_force(ports, new), new.in_force(ports, old)) for ports in cablings)

    def _require_possible(self) -> None:
        before, after = self._labs
        old, new = before.topology, after.topology
        ports = self.in_flux.ports if self.in_flux else ()
        require_same_setup(old, new)
        for name in (name for name in new.nodes if name in old.nodes):
            require_same_software(old.nodes[name], new.nodes[name], [x.interface for x in ports if x.node == name])
        for cable in self._links[_BEFORE].keys() & self._links[_AFTER].keys():
            first, second = (links[cable] for links in self._links)
            if any(first.mac_at(port) != second.mac_at(port) for port in cable):
                raise InputError(f"the link {first} has another MAC address, which cannot change in a running lab")
            if (first.macsec, first.delay_ms) != (second.macsec, second.delay_ms):
                raise InputError(f"the link {first} differs in MACsec or delay, which cannot change in a running lab")
        for link in map(self.link, (*self.plugged, *self.unplugged)):
            kinds = {(old.nodes | new.nodes)[port.node].kind for port in link.ports}
            if NodeKind.INJECTOR in kinds or link.macsec or link.delay_ms:
                what = "leads to an injector or a stand-in" if NodeKind.INJECTOR in kinds else "has MACsec or delay"
                raise InputError(f"the link {link} {what}, so it cannot come or go; compare the labs with `diff`")
        for target in (each.target for each in before.initial):
            if target.kind == "link":
                clashes = any(port in ports for link in target_links(target, before.intent.fabric) for port in link)
            else:
                clashes = not {port.node for port in ports}.isdisjoint(target_nodes(target, before.intent))
            if clashes:
                raise InputError(f"the lab starts with a fault or a drain on {target}, whose cables the change alters")


def with_stranded_nodes(before: LabSpec, after: LabSpec) -> LabSpec:
    """A lab leaves out a node that has no link. One that loses its last link is not removed: it is cut off."""
    skipped = dict.fromkeys(each.node for each in after.notes if each.kind == "skipped")
    stranded = [name for name in skipped if name in before.topology.nodes and name not in after.topology.nodes]
    if not stranded:
        return after
    specs, nodes = dict(after.topology.nodes), dict(after.intent.fabric.nodes)
    for name in stranded:
        setup = NodeSetup(before.topology.nodes[name], dict.fromkeys(before.topology.interfaces[name], 0))
        specs[name] = replace(setup.spec, exec=tuple(each.line for each in setup.in_force((), setup)))
        nodes[name] = before.intent.fabric.nodes[name]
    intent = replace(after.intent, fabric=replace(after.intent.fabric, nodes=nodes))
    return replace(after, topology=replace(after.topology, nodes=specs), intent=intent)


def _by_cable(fabric: Fabric) -> dict[Cable, Link]:
    return {frozenset(link.ports): link for link in fabric.links}


def _ends(cable: Cable) -> set[str]:
    return {port.node for port in cable}


def _all_ends(cables: Iterable[Cable]) -> set[str]:
    return {port.node for cable in cables for port in cable}
