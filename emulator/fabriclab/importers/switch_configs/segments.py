"""The layer 2 segments that the switches' configs describe, and the subnets that each was meant to have."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from typing import NamedTuple

from ...analysis.frr.config import parse_config
from ...analysis.intent.addresses import InterfaceAddress, parse_addresses
from ...common.groups import Groups
from ...model.fabric import Link, Port
from .switch import Device, Switch

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network

_ADDRESS = re.compile(r"(?<![\w.:])(?:[0-9]+(?:\.[0-9]+){3}|[0-9a-fA-F]*:[0-9a-fA-F:]+)(?![\w.:/])")


class Segment(NamedTuple):
    """A VLAN of a bridge, a whole bridge that has no VLANs, or a routed interface."""

    switch: str
    device: str
    vlan: int | None = None


@dataclass(frozen=True)
class Gateway:
    segment: Segment
    address: InterfaceAddress
    is_anycast: bool
    routes: bool
    """False for the address by which a layer 2 switch is managed."""
    by_host_routes: bool = False
    """Whether its VRF has a VNI, and exports no subnets of its family."""


class Segments:
    def __init__(self, switches: dict[str, Switch], links: list[Link]) -> None:
        self._switches = switches
        self._stacked: dict[Port, list[Device]] = defaultdict(list)
        self.vnis: dict[Segment, int] = {}
        self.vteps: dict[Segment, str] = {}
        """For each of those, its tunnels' source address."""
        self.gateways: list[Gateway] = []
        self.peers: set[Address] = set()
        """The addresses that the configs name as neighbours, next hops and the like."""
        self.held: set[Address] = set()
        for switch in switches.values():
            for device in switch.devices.values():
                self._stacked[Port(switch.name, device.parent or "")].append(device)
        self._domains, self._bridged = Groups(), Groups()
        for switch in switches.values():
            self._read(switch)
        for link in links:
            near, far = (self.carried(port) for port in link.ports)
            for tag in near.keys() & far.keys():
                self._domains.join(near[tag], far[tag])
            if all(self.is_bridged(port) for port in link.ports):
                self._bridged.join(link.a.node, link.b.node)
        self._in_domain: dict[object, list[Gateway]] = defaultdict(list)
        self._by_subnet: dict[Network, list[Gateway]] = defaultdict(list)
        for gateway in self.gateways:
            self._in_domain[self.domain(gateway.segment)].append(gateway)
            self._by_subnet[gateway.address.network].append(gateway)
        self._by_vlan: dict[int | None, list[Segment]] = defaultdict(list)
        self._vteps_in: dict[object, set[str]] = defaultdict(set)
        for segment in dict.fromkeys((*self.vnis, *(each.segment for each in self.gateways if each.routes))):
            self._by_vlan[segment.vlan].append(segment)
        for segment, address in self.vteps.items():
            self._vteps_in[self.domain(segment)].add(address)

    def _read(self, switch: Switch) -> None:
        text = "\n".join(line.text for line in switch.frr)
        config = parse_config(text)
        self.peers.update(each.ip for each in parse_addresses(_ADDRESS.findall(text)))
        addresses = {name: [*device.addresses] for name, device in switch.devices.items()}
        for line in (*config.find("ip", "address"), *config.find("ipv6", "address")):
            if line.within("interface") and len(line.block) > 1:
                addresses.get(line.block[1], []).extend(line.words[2:3])
        held = {name: parse_addresses(texts) for name, texts in addresses.items()}
        with_subnets = [name for name, own in held.items() if any(each.network.num_addresses > 1 for each in own)]
        routes = bool(config.find("router")) or len(with_subnets) > 1
        with_vnis = {line.vrf for line in config.find("vni") if line.vrf}
        exporting = {(line.vrf, line.after("advertise")) for line in config.find("advertise")}
        stretched = {self._in_bridge(switch, x, x.untagged)[1:] for x in switch.devices.values() if x.kind == "vxlan"}
        for name, device in switch.devices.items():
            self.held.update(each.ip for each in held[name])
            if device.kind == "vxlan" and device.vni and device.master:
                self.vnis[segment := self._in_bridge(switch, device, device.untagged)] = device.vni
                self.vteps[segment] = device.local or switch.name
                self._domains.join(segment, device.vni)
            elif name in with_subnets and device.kind not in ("loopback", "vrf"):
                segment = self._under(switch, device)
                is_tunnelled = device.master in with_vnis and (segment.device, segment.vlan) in stretched
                for each in held[name]:
                    by_hosts = is_tunnelled and (device.master, f"ipv{each.version}") not in exporting
                    self.gateways.append(Gateway(segment, each, device.kind == "macvlan", routes, by_hosts))

    def _under(self, switch: Switch, device: Device) -> Segment:
        if device.kind == "macvlan" and device.parent in switch.devices:
            device = switch.devices[device.parent]
        parent = switch.devices.get(device.parent or "")
        if parent and parent.vlan_aware:
            return Segment(switch.name, parent.name, device.vlan)
        return Segment(switch.name, device.name, device.untagged if device.vlan_aware else None)

    def _in_bridge(self, switch: Switch, device: Device, vlan: int | None) -> Segment:
        bridge = switch.devices.get(device.master or "")
        if not bridge or bridge.kind != "bridge":
            return Segment(switch.name, device.name)
        return Segment(switch.name, bridge.name, vlan if bridge.vlan_aware else None)

    def top(self, port: Port) -> Device:
        """The port, or its bond."""
        devices = self._switches[port.node].devices
        master = devices.get(devices[port.interface].master or "")
        return master if master and master.kind == "bond" else devices[port.interface]

    def carried(self, port: Port) -> dict[int | None, Segment]:
        """The segment that takes a port's frames of each tag."""
        switch, device = self._switches[port.node], self.top(port)
        master = switch.devices.get(device.master or "")
        found: dict[int | None, Segment] = {}
        if master and master.vlan_aware:
            found = {vlan: Segment(switch.name, master.name, vlan) for vlan in device.tagged}
        if device.untagged or not (master and master.vlan_aware):
            found = {None: self._in_bridge(switch, device, device.untagged)} | found
        above = (each for each in self._stacked[Port(switch.name, device.name)] if each.kind == "vlan")
        return found | {each.vlan: self._in_bridge(switch, each, each.untagged) for each in above}

    def is_bridged(self, port: Port) -> bool:
        return any(self.is_bridge(each) for each in self.carried(port).values())

    def is_bridge(self, segment: Segment) -> bool:
        return self._switches[segment.switch].devices[segment.device].kind == "bridge"

    def domain(self, segment: Segment) -> object:
        """The same for all segments that cables and VNIs join."""
        return self._domains.of(segment)

    def meant_domain(self, segment: Segment) -> object:
        """A VLAN that leads to no gateway and no other VTEP was meant to join the others of its number."""
        own = self.domain(segment)
        if (
            any(each.routes for each in self._in_domain[own])
            or len(self._vteps_in[own]) > 1
            or segment.vlan in (None, 1)
        ):
            return own
        others = [
            self.domain(each)
            for each in self._by_vlan[segment.vlan]
            if each in self.vnis or self._bridged.of(each.switch) == self._bridged.of(segment.switch)
        ]
        whole = {each for each in others if len(self._vteps_in[each]) > 1 or self._in_domain[each]}
        if len(whole) > 1:
            return own
        return whole.pop() if whole else others[0] if others else own

    def subnets(self, segment: Segment, domain: object) -> Iterator[Gateway]:
        """A gateway in each family: the switch's own if it has one, and an anycast gateway before any other."""
        found = [each for each in self._in_domain[domain] if each.routes] or self._in_domain[domain]
        for version in (4, 6):
            if own := [each for each in found if each.address.version == version]:
                subnet = min(own, key=lambda each: each.segment != segment).address.network
                alike = (each for each in own if each.address.network == subnet)
                yield min(alike, key=lambda each: (not each.is_anycast, each.segment != segment))

    def holders(self, subnet: Network) -> list[Gateway]:
        return self._by_subnet.get(subnet, [])
