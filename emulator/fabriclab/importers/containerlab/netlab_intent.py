"""What a netlab lab is meant to join and to keep apart, as its Ansible inventory shows.

The inventory has each interface's neighbours, as the topology states them and whatever the scripts make of that.
"""

import json
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from ipaddress import ip_interface
from itertools import combinations
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from ...common.groups import Groups
from ...inputs.folders import Folder, text_of
from ...model.errors import InputError, Location
from ...model.expectation import Reach
from ...model.lab import LabSpec

Pair = tuple[str, str]
# An unnumbered interface has `true`.
_Address = Annotated[str, BeforeValidator(lambda value: str(value or ""))]


class _Vlan(BaseModel):
    name: str = ""


class _End(BaseModel):
    ipv4: _Address = ""
    ipv6: _Address = ""
    vrf: str = ""
    vlan: _Vlan = _Vlan()

    @property
    def has_ip(self) -> bool:
        return bool(self.ipv4 or self.ipv6)

    @property
    def subnets(self) -> set[object]:
        return {ip_interface(each).network for each in (self.ipv4, self.ipv6) if "/" in each}


class _Neighbor(_End):
    node: str


class _Interface(_End):
    neighbors: list[_Neighbor] = []


class _Targets(BaseModel):
    imports: list[str] = Field([], alias="import")
    exports: list[str] = Field([], alias="export")

    def takes(self, other: "_Targets") -> bool:
        return not set(self.imports).isdisjoint(other.exports)

    def joins(self, other: "_Targets") -> bool:
        return self.takes(other) and other.takes(self)

    def shuns(self, other: "_Targets") -> bool:
        return not (self.takes(other) or other.takes(self))


class _Stretched(BaseModel):
    evpn: _Targets = _Targets.model_construct()


class _Node(BaseModel):
    role: str = "router"
    interfaces: list[_Interface] = []
    vlans: dict[str, _Stretched] = {}
    vrfs: dict[str, _Targets] = {}
    routing: dict[str, Any] = {}


def with_netlab_intent(lab: LabSpec, folder: Folder) -> LabSpec:
    """`folder` holds the topology. A lab without netlab's inventory, or with declared endpoints, stays as it is."""
    names = lab.topology.nodes
    if lab.intent.endpoints is not None or not (folder.is_folder("node_files") and folder.is_folder("host_vars")):
        return lab
    paths = {name: f"{name}/topology.json" for name in names}
    if not set(paths.values()) <= set(folder.walk("host_vars")):
        return lab
    design = _Design({name: _read(folder, f"host_vars/{path}") for name, path in paths.items()})
    apart = {*design.in_other_vlans(), *design.spokes(), *design.vrfs_apart()}
    isolated = (*lab.intent.isolated, *sorted(apart - {tuple(sorted(each)) for each in lab.intent.isolated}))
    intent = replace(lab.intent, isolated=isolated, islands=design.islands())
    joined = (Reach(*ends) for pair in design.vrfs_joined() for ends in (pair, pair[::-1]))
    return replace(lab, intent=intent, expectations=(*lab.expectations, *joined))


def _read(folder: Folder, path: str) -> _Node:
    file = folder.read(path)
    try:
        node = _Node.model_validate(json.loads(text_of(file)))
        for interface in node.interfaces:
            interface.subnets  # noqa: B018  It raises for an address that is none.
    except (ValueError, ValidationError, RecursionError) as error:
        location = Location(file.source, getattr(error, "lineno", None))
        raise InputError(
            "this is not a node's variables as netlab writes them; run `netlab create` again", location
        ) from None
    return node


class _Design:
    def __init__(self, nodes: dict[str, _Node]) -> None:
        self._nodes = nodes
        self._hosts = {
            name: node.interfaces[0]
            for name, node in sorted(nodes.items())
            if node.role == "host" and len(node.interfaces) == 1 and node.interfaces[0].has_ip
        }
        self._joined = Groups()
        for name, node in nodes.items():
            for interface in (each for each in node.interfaces if each.has_ip):
                self._joined.join(name, *(each.node for each in interface.neighbors if each.has_ip))
        sizes = Counter(map(self._joined.of, nodes))
        self._stranded = {name for name, x in nodes.items() if x.role == "host" and sizes[self._joined.of(name)] == 1}
        """A host that shares a subnet with nobody is more likely a mistake than a design."""

    def islands(self) -> tuple[tuple[str, ...], ...]:
        found: dict[object, list[str]] = {}
        for name in (each for each in self._nodes if each not in self._stranded):
            found.setdefault(self._joined.of(name), []).append(name)
        return tuple(map(tuple, found.values())) if len(found) > 1 else ()

    def in_other_vlans(self) -> Iterator[Pair]:
        """netlab gives two segments one subnet only if it is told to."""
        subnets = {name: each.subnets for name, each in self._hosts.items() if name not in self._stranded}
        for first, second in combinations(subnets, 2):
            if subnets[first] & subnets[second] and self._joined.of(first) != self._joined.of(second):
                yield first, second

    def spokes(self) -> Iterator[Pair]:
        """The hosts of a VLAN without a gateway whose switches exchange routes with a hub, and not with each other."""
        places = {name: found for name in self._hosts if (found := self._vlan_of(name))}
        for first, second in combinations(places, 2):
            (vlan, own), (other, theirs) = places[first], places[second]
            # A switch bridges its own ports, whatever it imports.
            if vlan == other and own is not theirs and own.shuns(theirs):
                hubs = (node.vlans[vlan].evpn for node in self._nodes.values() if vlan in node.vlans)
                yield from [(first, second)] * any(hub.joins(own) and hub.joins(theirs) for hub in hubs)

    def _vlan_of(self, host: str) -> tuple[str, _Targets] | None:
        """A host's VLAN, with the route targets that it has on the switch that the host is cabled to."""
        neighbors = self._hosts[host].neighbors
        if any(each.has_ip and each.node not in self._hosts for each in neighbors):
            return None
        for each in (each for each in neighbors if each.node in self._nodes):
            switch = self._nodes[each.node]
            ports = (port for port in switch.interfaces if not port.vlan.name)
            if each.vlan.name in switch.vlans and any(x.node == host for port in ports for x in port.neighbors):
                return each.vlan.name, switch.vlans[each.vlan.name].evpn
        return None

    def vrfs_joined(self) -> Iterator[Pair]:
        for pair, own, theirs in self._in_two_vrfs():
            first, second = ((bool(each.ipv4), bool(each.ipv6)) for each in map(self._hosts.__getitem__, pair))
            yield from [pair] * (own.joins(theirs) and first == second)

    def vrfs_apart(self) -> Iterator[Pair]:
        return (pair for pair, own, theirs in self._in_two_vrfs() if own.shuns(theirs))

    def _in_two_vrfs(self) -> Iterator[tuple[Pair, _Targets, _Targets]]:
        """The hosts of a lab's only router, where nothing but route targets can join its VRFs."""
        routers = [node for name, node in self._nodes.items() if name not in self._hosts]
        if len(routers) != 1 or routers[0].routing:
            return
        vrfs = dict(_vrfs_of_hosts(routers[0], self._hosts))
        for first, second in combinations(sorted(vrfs), 2):
            if vrfs[first] != vrfs[second]:
                yield (first, second), routers[0].vrfs[vrfs[first]], routers[0].vrfs[vrfs[second]]


def _vrfs_of_hosts(router: _Node, hosts: Collection[str]) -> Iterator[tuple[str, str]]:
    for port in (each for each in router.interfaces if each.has_ip and each.vrf in router.vrfs):
        yield from ((each.node, port.vrf) for each in port.neighbors if each.node in hosts)
