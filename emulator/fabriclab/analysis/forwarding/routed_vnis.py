"""The outcomes of routes into layer 3 VNIs, without following each one's frames.

Every leaf has a route to every other in each tenant. Those of one leaf and tenant enter their tunnels alike, and those
to one leaf and tenant leave them alike. So one route of each kind is followed, and stands for the rest.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from ...model.fabric import Port
from ...model.kernel import HopGroup, NextHop, vrf_of
from ...model.layer2 import Vtep
from .devices import Devices
from .flow import Branch, Decision, Disposition, Hop
from .frames import Leg
from .layer2 import Layer2
from .tunnels import Underlay

Receiver = Callable[[Port, int], Hop]
"""The hop of a packet of an address family that an interface takes."""


class _Entry(NamedTuple):
    """The way from a routed interface into a VXLAN device, for untagged frames whose MAC the bridge knows there."""

    bridge: str
    vlan: int
    device: str
    key: int
    """The VNI under which the device lists its entries."""
    vni: int
    port: int
    outcomes: dict[Vtep, int | None]
    """The number of each tunnel's set of outcomes. All of a node's devices with one source address share it."""


class RoutedVnis:
    def __init__(self, devices: Mapping[str, Devices], layer2: Layer2, underlay: Underlay, receiver: Receiver) -> None:
        self._devices, self._layer2, self._underlay, self._receiver = devices, layer2, underlay, receiver
        self._entries: dict[str, dict[str, _Entry | None]] = defaultdict(dict)
        self._tunnels: dict[tuple[str, str, str, int], dict[Vtep, int | None]] = defaultdict(dict)
        self._numbers: dict[tuple[tuple[Disposition, float], ...], int] = {}
        self._exits: dict[tuple[int, int, int, str, int], Decision | None] = {}
        self._blends: dict[tuple[tuple[Decision, int], ...], Decision] = {}

    def decisions(self, node: str, groups: Sequence[HopGroup | None], family: int) -> list[Decision | None]:
        """What each route does, in branches that name neither ports nor tunnels. None for one of another kind."""
        unicast = (group.hops if group and group.type == "unicast" else () for group in groups)
        through = self._follower(node, family)
        return [through(hops[0]) if len(hops) == 1 else self._blend(hops, through) for hops in unicast]

    def _blend(self, hops: Sequence[NextHop], through: Callable[[NextHop], Decision | None]) -> Decision | None:
        parts = [(through(each), each.weight) for each in hops if not each.dead]
        key = tuple((decision, weight) for decision, weight in parts if decision)
        if not key or len(key) < len(parts):
            return None
        if key not in self._blends:
            total = sum(weight for _, weight in key)
            shared = ((branch, weight / total) for decision, weight in key for branch in decision.branches)
            self._blends[key] = Decision(Branch(branch.share * part, branch.target) for branch, part in shared)
        return self._blends[key]

    def _follower(self, node: str, family: int) -> Callable[[NextHop], Decision | None]:
        """The function runs once for each route of the lab, so it has its tables at hand."""
        devices, entries, exits = self._devices[node], self._entries[node], self._exits
        neighbors, bridged, tunnelled = devices.evpn_neighbors, devices.bridge_fdb, devices.vxlan_fdb

        def through(next_hop: NextHop) -> Decision | None:
            name = next_hop.interface
            if next_hop.vtep or not (mac := neighbors.get((name, next_hop.gateway))):
                return None
            if name not in entries:
                entries[name] = self._entry(Port(node, name), mac)
            if (entry := entries[name]) is None:
                return None
            bridge, vlan, device, key, vni, port, outcomes = entry
            vteps = tunnelled.get((device, key, mac), ())
            if len(vteps) != 1 or bridged.get((bridge, vlan, mac)) != device:
                return None
            if (number := outcomes.get(vtep := vteps[0])) is None:
                number = outcomes[vtep] = self._number(node, device, vtep)
                if number is None:
                    return None
            leaving = number, vtep.vni or vni, vtep.port or port, mac, family
            if (decision := exits.get(leaving)) is None and leaving not in exits:
                decision = exits[leaving] = self._exit(self._layer2.send(Port(node, name), mac), family)
            return decision

        return through

    def _entry(self, sender: Port, mac: str) -> _Entry | None:
        devices = self._devices[sender.node]
        leg, interfaces = self._layer2.into_tunnel(sender, mac), devices.interfaces
        if leg.ports or not (leg.passage and leg.passage.bridges and leg.passage.tunnels):
            return None
        _, bridge, vlan, incoming, name = leg.passage.bridges[0]
        device, interface = interfaces[name], interfaces[sender.interface]
        if (
            not device.vxlan
            or incoming != bridge
            or self._vxlan_macs.get(devices.mac(interface.name), set()) - {sender.node}
        ):
            return None
        vni = device.vxlan.vni
        if interfaces[bridge].vlan_aware and device.bridging and bridge in (interface.name, interface.parent):
            mapped = dict(device.bridging.vnis).get(vlan, 0)
            untagged, vni = bool(mapped) or vlan in device.bridging.untagged, vni or mapped
        else:
            untagged = interface.name == bridge
        tunnels = self._tunnels[sender.node, device.parent or "", device.vxlan.local, device.vxlan.port]
        key = 0 if device.vxlan.vni else vni
        return _Entry(bridge, vlan, name, key, vni, device.vxlan.port, tunnels) if untagged else None

    def _number(self, node: str, name: str, vtep: Vtep) -> int | None:
        """Tunnels with the same outcomes get the same number, wherever they start."""
        interfaces = self._devices[node].interfaces
        device = interfaces[name]
        assert device.vxlan
        vrf, port = vrf_of(interfaces, device.parent or ""), vtep.port or device.vxlan.port
        crossings = self._underlay.crossings(node, vrf, device.vxlan.local, vtep.address, port)
        if not crossings or any(each.end.node == node and not each.loss for each in crossings):
            return None
        if any(not each.loss and self._layer2.vteps.comes_from_own_address(each) for each in crossings):
            return None
        outcomes = tuple((each.loss or each.end, round(each.share, 12)) for each in crossings)
        return self._numbers.setdefault(outcomes, len(self._numbers))

    def _exit(self, legs: list[Leg], family: int) -> Decision | None:
        """None if the outcome may depend on the sender, as when the far end drops the frames or passes them on."""
        branches = []
        for share, end, ports, passage in (leg for leg in legs if leg.share):
            if ports or not passage or len(passage.tunnels) != 1 or (isinstance(end, Disposition) and not end.tunnel):
                return None
            branches.append(Branch(share, self._receiver(end, family) if isinstance(end, Port) else end))
        return Decision(branches)

    @cached_property
    def _vxlan_macs(self) -> dict[str, set[str]]:
        """A VXLAN device drops frames that come from its own MAC."""
        nodes = defaultdict(set)
        for node, devices in self._devices.items():
            for device in (device for each in devices.stacking.vxlans.values() for device in each):
                nodes[devices.mac(device.name)].add(node)
        return nodes
