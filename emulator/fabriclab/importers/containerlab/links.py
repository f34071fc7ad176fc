"""Reading a topology's links, in containerlab's brief and extended formats."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from ...common.text import suggestion
from ...inputs.document import Place
from ...inputs.validation import known
from ...model.fabric import Link, Port
from ...model.recording import Problem
from ...model.topology import ExecLine
from ..ports import OUTSIDE_NODES, interface_problem, stand_in_command
from .schema import InheritedNode, LinkDefinition, LinkEnd

_TWO_ENDED = ("veth", "brief", "veth-stitch")
_ONE_ENDED = (*OUTSIDE_NODES, "vxlan", "vxlan-stitch", "dummy")


@dataclass
class Wiring:
    links: list[Link] = field(default_factory=list)
    setup: dict[str, list[ExecLine]] = field(default_factory=lambda: defaultdict(list))
    """For each node, the commands that create its ports that have no link in the lab."""
    notes: list[Problem] = field(default_factory=list)
    places: dict[Port, Place] = field(default_factory=dict)

    def refuse_impossible_ports(self) -> None:
        """Call this after refusing vendors' nodes, whose ports have names such as ethernet-1/1."""
        for port, place in self.places.items():
            if problem := interface_problem(port.interface):
                raise place.error(problem)


def read_links(definitions: list[LinkDefinition], nodes: dict[str, InheritedNode], place: Place) -> Wiring:
    wiring = Wiring()
    for index, definition in enumerate(definitions):
        here = place / index
        ends = [end for end in _ends(definition, here) if not _is_outside(end, nodes)]
        ports = [_claim(end, nodes, wiring.places, here) for end in ends]
        if len(ports) == 2:
            macs = ends[0].mac or None, ends[1].mac or None
            wiring.links.append(Link(ports[0], ports[1], mtu=definition.mtu, macs=macs))
        elif ends:
            wiring.setup[ends[0].node].append(ExecLine(stand_in_command(ends[0].interface, ends[0].mac), here.location))
        if len(ends) == 1 and definition.type.lower() != "dummy":
            cause = f"{ends[0].interface} leads out of the lab, so nothing is behind it; attach an injector for routes"
            wiring.notes.append(Problem("not-emulated", ends[0].node, cause, location=here.location))
    return wiring


def _ends(definition: LinkDefinition, place: Place) -> list[LinkEnd]:
    kind = definition.type.strip().lower()
    if kind in _TWO_ENDED:
        if len(definition.endpoints) != 2:
            raise place.error(f"a link needs two endpoints, and this one has {len(definition.endpoints)}")
        return definition.endpoints
    if kind not in _ONE_ENDED:
        raise (place / "type").error(f"unknown link type {kind!r}; {suggestion(kind, _TWO_ENDED + _ONE_ENDED)}")
    if not definition.endpoint:
        raise place.error(f"a link of type {kind} needs an endpoint")
    return [definition.endpoint]


def _is_outside(end: LinkEnd, nodes: dict[str, InheritedNode]) -> bool:
    return nodes[end.node].kind == "host" if end.node in nodes else end.node in OUTSIDE_NODES


def _claim(end: LinkEnd, nodes: dict[str, InheritedNode], used: dict[Port, Place], place: Place) -> Port:
    known("node", end.node, nodes, place)
    if end.mac and not re.fullmatch(r"[0-9A-Fa-f]{2}(:[0-9A-Fa-f]{2}){5}", end.mac):
        raise place.error(f"{end.mac!r} is not a MAC address; write it like 02:00:00:00:00:01")
    if end.mac and (int(end.mac[:2], 16) & 1 or not end.mac.strip("0:")):
        raise place.error(f"a port cannot have {end.mac}, which is multicast or zero; begin it with 02")
    port = Port(end.node, end.interface)
    if port in used:
        raise place.error(f"{port} already has the link on line {used[port].location.line}")
    used[port] = place
    return port
