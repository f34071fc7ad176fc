"""Which cables an interface sends through, and which interfaces of other nodes it meets there.

An interface may be a cabled port, or lie on such ports through VLANs, macvlans, bonds and bridges.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cache, cached_property
from typing import NamedTuple

from ..model.fabric import Port
from ..model.kernel import Interface
from ..model.layer2 import BridgePort
from .cabling import Cabling

Cable = tuple[Port, Port]


class Exit(NamedTuple):
    """A device at the bottom of a stack, and the VLAN tags with which frames leave it, the outermost first."""

    name: str
    tags: tuple[int, ...] = ()


class Stack:
    """One node's interfaces."""

    def __init__(self, interfaces: Mapping[str, Interface]) -> None:
        self.interfaces = interfaces
        self._members: dict[str, list[Interface]] = defaultdict(list)
        self.routed: list[str] = []
        """The interfaces that take packets themselves, and do not hand them to a bridge or a bond."""
        for each in interfaces.values():
            master = interfaces.get(each.master or "")
            if master and master.kind != "vrf":
                self._members[master.name].append(each)
            else:
                self.routed.append(each.name)
        self._above: dict[str, list[tuple[str, Exit]]] = defaultdict(list)
        for name in self.routed:
            for found in self.exits(name):
                self._above[found.name].append((name, found))

    def exits(self, name: str, tags: tuple[int, ...] = ()) -> Iterator[Exit]:
        if not (interface := self.interfaces.get(name)):
            yield Exit(name, tags)
        elif interface.parent and interface.vlan is not None:
            yield from self.exits(interface.parent, (interface.vlan, *tags))
        elif interface.parent and interface.kind.endswith("macvlan"):
            yield from self.exits(interface.parent, tags)
        elif interface.vlan_aware:
            vlan, inner = (tags[0], tags[1:]) if tags else ((interface.bridging or BridgePort()).pvid, ())
            for member in self._members[name]:
                if member.bridging and vlan in member.bridging.vlans:
                    yield from self.exits(member.name, inner if vlan in member.bridging.untagged else (vlan, *inner))
        elif name in self._members:
            for member in self._members[name]:
                yield from self.exits(member.name, tags)
        else:
            yield Exit(name, tags)

    def above(self, port: str, tags: tuple[int, ...] | None = None) -> list[str]:
        """The routed interfaces that get a port's frames with these tags, or with any tags."""
        return [name for name, found in self._above.get(port, ()) if tags in (None, found.tags)]

    @cached_property
    def bridged_ports(self) -> set[str]:
        """The devices at the bottom of the bridges, for any VLAN."""
        bridges = (name for name, each in self.interfaces.items() if each.kind.endswith("bridge"))
        return {found.name for name in bridges for each in self._members[name] for found in self.exits(each.name)}


class Wiring:
    def __init__(self, cabling: Cabling, interfaces_of: Callable[[str], Mapping[str, Interface]]) -> None:
        self._cabling = cabling
        self.stack = cache(lambda node: Stack(interfaces_of(node)))

    def facing(self, interface: Port, any_vlan: bool = False) -> dict[Port, list[Cable]]:
        """The routed interfaces at the far ends of its cables, each with those cables, whether they work or not."""
        found: dict[Port, list[Cable]] = defaultdict(list)
        for name, tags in self.stack(interface.node).exits(interface.interface):
            port = Port(interface.node, name)
            for far in self._cabling.segment(port) if port in self._cabling.peer_of else ():
                for above in self.stack(far.node).above(far.interface, None if any_vlan else tags):
                    found[Port(far.node, above)].append((port, far))
        return found

    def reached(self, interface: Port) -> list[Port]:
        """Those of them to which some cable works."""
        working = self._cabling.working_segment
        return [
            far for far, cables in self.facing(interface).items() if any(end in working(port) for port, end in cables)
        ]

    def is_closed(self, interface: Port) -> bool:
        """Whether `facing` finds all who hear it: its frames enter no tunnel, and no other node switches them on."""
        stack = self.stack(interface.node)
        ports = [Port(interface.node, found.name) for found in stack.exits(interface.interface)]
        if not all(port in self._cabling.peer_of for port in ports):
            return False
        far_ends = (far for port in ports for far in self._cabling.segment(port))
        return not any(self._switches(far) for far in far_ends)

    def _switches(self, port: Port) -> bool:
        bridged = self.stack(port.node).bridged_ports
        return port.interface in bridged and len(bridged) > 1
