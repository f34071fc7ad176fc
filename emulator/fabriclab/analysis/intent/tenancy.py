"""Which tenant each host, and each router outside the fabric, was meant to be in.

The answer comes from cables, addresses, gateways and the names of VRFs. VLAN and VNI numbers only choose between
tenants that have the same subnet, so a wrong number leaves a host in its tenant, where it fails.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from ...common.groups import Groups
from ...model.fabric import Fabric, NodeKind, Port
from ...model.kernel import Interface, KernelState, vrf_of
from ...model.recording import Conditions, Snapshot
from ..cabling import Cabling
from ..forwarding.prefixes import Address, Network, parse_address
from ..frr.routers import config_of
from .addresses import InterfaceAddress, is_management, meant_addresses, parse_addresses, speaks_a_protocol
from .devices import (
    Footing,
    devices_above,
    devices_under,
    footing,
    footing_above,
    interfaces_on,
    is_bond,
    is_bridge,
    is_stretched,
    is_switch,
    vni_of,
)

_MANAGEMENT_NAME = re.compile(r"(?i)(^|[-_.]|vrf)(mgmt|mgt|management|oob)")
_ENSLAVES = re.compile(r"\bset\s+(?:dev\s+)?(\S+)\s.*?\b(master|vrf)\s+(\S+)")

Tenants = tuple[str, ...]
"""Usually one. A router outside the fabric that peers into several VRFs is in each, and so are its hosts."""


@dataclass(eq=False)
class Attachment:
    """An interface with addresses, by which a host or an outside router joins a tenant."""

    node: str
    interface: str
    vrf: str
    """The node's own VRF."""
    addresses: list[InterfaceAddress]
    gateways: list[Address]
    """The next hops of the node's routes through it."""
    tenants: Tenants = ()
    routed: bool = False
    """Whether some node has an address in its subnet, and routes for it."""
    bridged: bool = False
    """Whether it is cabled to a port of a bridge."""
    candidates: Tenants = ()
    """Set if nothing tells in which of several tenants with its subnet it is."""

    @property
    def keys(self) -> list[Network | Address]:
        return [*(each.network for each in self.addresses), *self.gateways]


class Misplaced(NamedTuple):
    """The VRF that an interface in the default VRF was meant to be in, and what shows that."""

    vrf: str
    evidence: str


class Tenancy:
    def __init__(self, fabric: Fabric, snapshot: Snapshot) -> None:
        self._fabric, self._snapshot, self._cabling = fabric, snapshot, Cabling(fabric, Conditions())
        self._kernels = {name: state.kernel for name, state in snapshot.nodes.items()}
        self.management: set[str] = set()
        """The names of management VRFs."""
        self.managed: set[str] = set()
        """The hosts that have addresses only in such VRFs."""
        self.vteps: set[str] = set()
        self.misplaced: dict[Port, Misplaced] = {}
        self.edge: set[Port] = set()
        """The routers' ports that carry only tenants' traffic, and so are no part of the underlay."""
        self.outside: dict[str, Tenants] = {}
        """The routers whose default VRF is joined to the fabric only through tenants."""
        self.unjoined: dict[str, list[Attachment]] = {}
        """The tenants of outside routers that share no subnet with the fabric, each with its interfaces towards it."""
        self.attachments: dict[str, list[Attachment]] = {}
        """For each host, and each router that only stands for a server. Empty in a lab without tenants."""
        self.stretched: set[Network] = set()
        """The subnets that have a gateway in the default VRF of a VTEP, on a bridge with a tunnel."""
        self.vrfs: dict[str, set[str]] = {}
        """The tenants' VRFs that each node has, or is configured for."""
        self._read_vrfs()
        interfaces = (each for kernel in self._kernels.values() for each in kernel.interfaces.values())
        self.is_plain = not (
            self.vrfs or self.management or self.vteps or any(each.vlan or each.vlan_aware for each in interfaces)
        )
        if self.is_plain:
            return
        self._gateways: dict[Hashable, dict[Tenants, None]] = defaultdict(dict)
        """By subnet or address, and by where they are, the tenants of the gateways that have it."""
        self._routers: dict[Hashable, set[str]] = defaultdict(set)
        self._held = {name: meant_addresses(name, snapshot, fabric) for name in snapshot.nodes}
        self._above = cache(lambda port: devices_above(self._kernel(port.node), port.interface))
        self._domain = cache(self._domain_of)
        self._place_everyone()

    def vrf_of(self, node: str, interface: str) -> str:
        """The VRF that an interface was meant to be in."""
        if self.misplaced and (meant := self.misplaced.get(Port(node, interface))):
            return meant.vrf
        return vrf_of(self._kernel(node).interfaces, interface)

    def vni_under(self, gateway: Port) -> int | None:
        """The VNI of a gateway's bridge, or of the bridge that it is cabled to."""
        kernel = self._kernel(gateway.node)
        place = footing(kernel, gateway.interface)
        if self.is_plain or is_bridge(kernel.interfaces.get(place.device)):
            return vni_of(kernel, place)
        far = ((self._kernel(each.node), each.interface) for each in self._far_ports(gateway.node, gateway.interface))
        return next(filter(None, (vni_of(own, footing_above(own, name, place.vlan)) for own, name in far)), None)

    def routers_of(self, attachment: Attachment) -> set[str]:
        """The routers that have an address in an attachment's subnet, in its tenant."""
        return {node for key in attachment.keys for node in self._routers.get((key, attachment.tenants), ())}

    def _kernel(self, node: str) -> KernelState:
        return self._kernels.get(node) or KernelState()

    def _read_vrfs(self) -> None:
        names: dict[str, set[str]] = {}
        routed, managing = set[str](), set[str]()
        for name, kernel in self._kernels.items():
            config = config_of(self._snapshot, name)
            own = {line.vrf for line in (*config.find("router"), *config.find("vni")) if line.vrf}
            names[name] = own | kernel.vrfs.keys()
            routed |= own
            for vrf in kernel.vrfs:
                ports = [Port(name, each.name) for each in kernel.members.get(vrf, ())]
                if ports and all(is_management(port, self._fabric) for port in ports):
                    managing.add(vrf)
            if config.find("advertise-all-vni") or any(each.vxlan for each in kernel.interfaces.values()):
                self.vteps.add(name)
        every = set[str]().union(*names.values())
        self.management = {vrf for vrf in every - routed if vrf in managing or _MANAGEMENT_NAME.search(vrf)}
        self.vrfs = {name: own - self.management for name, own in names.items() if own - self.management}

    def _place_everyone(self) -> None:
        nodes = self._fabric.nodes
        routers = [name for name in self._kernels if nodes[name].kind is NodeKind.ROUTER]
        next_hops = {
            name: self._next_hops(name)
            for name in self._kernels
            if not speaks_a_protocol(self._snapshot, name) and not (name in self.vteps and name in routers)
        }
        servers = self._servers(routers, next_hops)
        routers = [name for name in routers if name not in servers]
        self._find_misplaced(routers)
        core = [name for name in routers if name in self.vrfs or name in self.vteps]
        managed = [name for name in routers if self._kernels[name].vrfs and name not in core]
        self.edge = {port for name in (*core, *managed) for port in self._fabric.ports_of[name] if self._is_edge(port)}
        underlay = self._joined(core, servers) if core else set(routers)
        hosts = [name for name in self._kernels if nodes[name].kind is NodeKind.HOST or name in servers]
        for name in filter(underlay.__contains__, routers):
            self._add_gateways(name, ("",), in_vrfs=bool(hosts) or not underlay.issuperset(routers))
        self._place_sites([name for name in routers if name not in underlay], underlay, servers)
        self.attachments = {name: self._attachments_of(name, next_hops.get(name, {})) for name in hosts}
        self._place_hosts([each for own in self.attachments.values() for each in own])

    def _next_hops(self, node: str) -> dict[str, list[Address]]:
        groups = (group for table in self._kernels[node].tables.values() for group in table.groups)
        found = defaultdict(list)
        for interface, gateway in dict.fromkeys((hop.interface, hop.gateway) for each in groups for hop in each.hops):
            if gateway:
                found[interface].append(parse_address(gateway))
        return found

    def _servers(self, routers: list[str], next_hops: dict[str, dict[str, list[Address]]]) -> set[str]:
        """Labs often run their servers from the FRR image. Nothing is routed or bridged through such a node."""
        quiet = [name for name in routers if name in next_hops and any(each != "lo" for each, _ in self._held[name])]
        if not quiet:
            return set()
        used = {ip for name in self._kernels for own in self._next_hops(name).values() for ip in own}
        peers, nodes = self._fabric.peer_of, self._fabric.nodes
        return {
            name
            for name in quiet
            if not is_switch(self._kernels[name])
            and not any(address.ip in used for _, address in self._held[name])
            and all(nodes[peers[port].node].kind is not NodeKind.HOST for port in self._fabric.ports_of[name])
        }

    def _find_misplaced(self, routers: list[str]) -> None:
        in_vrfs: dict[Network, dict[str, set[Port]]] = defaultdict(lambda: defaultdict(set))
        loose = []
        for name in filter(self.vrfs.__contains__, routers):
            self.misplaced |= self._told_to_join(name)
            for interface, address in self._held[name]:
                if vrf := self.vrf_of(name, interface):
                    in_vrfs[address.network][vrf].add(Port(name, interface))
                elif interface not in ("", "lo") and address.network.num_addresses > 1:
                    loose.append((Port(name, interface), address.network))
        for port, subnet in loose:
            if meant := self._belongs_with(port, subnet, in_vrfs.get(subnet, {})):
                self.misplaced[port] = meant

    def _told_to_join(self, node: str) -> dict[Port, Misplaced]:
        """The interfaces in the default VRF that a line of the config, or a failed command, puts in another."""
        told = {
            line.block[1]: Misplaced(line.vrf, f"the config has `{line.text}`")
            for line in config_of(self._snapshot, node).find("interface")
            if line.vrf and line.words == line.block
        }
        for problem in self._snapshot.nodes[node].problems:
            if problem.kind == "failed-exec" and (found := _ENSLAVES.search(problem.text)):
                told[found[1]] = Misplaced(found[3], f"`{problem.text}` failed")
        interfaces = self._kernels[node].interfaces
        return {
            Port(node, name): meant
            for name, meant in told.items()
            if meant.vrf in self.vrfs[node] and not vrf_of(interfaces, name)
        }

    def _belongs_with(self, port: Port, subnet: Network, holders: dict[str, set[Port]]) -> Misplaced | None:
        """The VRF that has a gateway's subnet, unless the default VRF may well be a tenant with the same addresses."""
        node, kernel = port.node, self._kernels[port.node]
        place = footing(kernel, port.interface)
        for vrf, others in holders.items():
            for other in others:
                if other.node == node and footing(kernel, other.interface) == place:
                    return Misplaced(vrf, f"{other}, which is on the same segment, has {subnet} there")
        lacking = [vrf for vrf in sorted(self.vrfs[node]) if all(each.node != node for each in holders.get(vrf, ()))]
        instances = config_of(self._snapshot, node).instances
        stating = [vrf for vrf, instance in instances.items() if instance.find("network", str(subnet))]
        if len(stating) == 1 and stating[0] in lacking:
            return Misplaced(stating[0], f"that VRF has `network {subnet}`")
        if is_stretched(kernel, port.interface) and "" not in stating:
            for vrf in lacking:
                if vrf in holders:
                    return Misplaced(vrf, f"{min(holders[vrf])} has {subnet} there")
        return None

    def _is_edge(self, port: Port) -> bool:
        kernel, devices = self._kernels[port.node], self._above(port)
        far = [each.node for each in self._cabling.segment(port)]
        if all(self._fabric.nodes[node].kind is NodeKind.HOST and not is_switch(self._kernel(node)) for node in far):
            return False  # Nothing lies beyond a host.
        interfaces = [each for device in devices for each in interfaces_on(kernel, device)]
        plain = {each.name for each in interfaces if not self.vrf_of(port.node, each.name)}
        if len(plain) == len(interfaces) and kernel.tunnel_bridges.isdisjoint(plain):
            return False
        config, router = config_of(self._snapshot, port.node), self._snapshot.nodes[port.node].router
        greeted = (name for each in (router.adjacencies.values() if router else ()) for name in each)
        if plain & {*config.neighbors, *greeted}:
            return False
        own = {address.network for name, address in self._held[port.node] if name in plain}
        return own.isdisjoint(address.network for node in far for _, address in self._held.get(node, ()))

    def _joined(self, starts: list[str], servers: set[str]) -> set[str]:
        """The routers and switches to which cables lead from these, without passing a tenant's port."""
        found, queue = set(starts), list(starts)
        for name in queue:
            ports = (port for port in self._fabric.ports_of[name] if port not in self.edge)
            for far in (each for port in ports for each in self._cabling.segment(port) if each not in self.edge):
                is_router = self._fabric.nodes[far.node].kind is NodeKind.ROUTER and far.node not in servers
                if far.node not in found and (is_router or is_switch(self._kernel(far.node))):
                    found.add(far.node)
                    queue.append(far.node)
        return found

    def _add_gateways(self, node: str, default: Tenants, in_vrfs: bool = True) -> None:
        """Indexes a router's addresses. `default` has the tenants of its default VRF."""
        kernel = self._kernels[node]
        for interface, address in self._held[node]:
            vrf, place = self.vrf_of(node, interface), footing(kernel, interface)
            if interface in ("", "lo", vrf) or (vrf and not in_vrfs):
                continue
            wheres: list[Hashable] = [Port(node, place.device), self._domain(node, place), ("vlan", place.vlan)]
            if is_bridge(kernel.interfaces.get(place.device)) or self._is_bridged(node, interface):
                wheres.append("anywhere")
            tenants = (vrf,) if vrf else default
            for key in (address.network, address.ip):
                self._routers[key, tenants].add(node)
                for where in wheres:
                    self._gateways[key, where][tenants] = None
            if not vrf and (place.device in kernel.tunnel_bridges or self._is_bridged(node, interface, True)):
                self.stretched.add(address.network)

    def _is_bridged(self, node: str, interface: str, to_a_tunnel: bool = False) -> bool:
        if is_bridge(self._kernel(node).interfaces.get(footing(self._kernel(node), interface).device)):
            return False
        return any(
            is_bridge(device) and (not to_a_tunnel or device.name in self._kernel(far.node).tunnel_bridges)
            for far in self._far_ports(node, interface)
            for device in self._above(far)
        )

    def _domain_of(self, node: str, place: Footing) -> Hashable:
        vni = vni_of(self._kernel(node), place)
        return ("vni", vni) if vni else (node, place)

    def _far_ports(self, node: str, interface: str) -> list[Port]:
        """The ports that face an interface, through switches that are no more than that."""
        own = [Port(node, name) for name in devices_under(self._kernel(node), interface)]
        near = [port for port in own if port in self._fabric.link_at]
        if not near and interface not in self._kernel(node).interfaces:
            near = list(self._fabric.ports_of[node])
        found: dict[Port, None] = {}
        passed = {node}
        for port in near:
            for far in self._cabling.segment(port):
                found[far] = None
                if far.node not in passed and self._is_mere_switch(far):
                    passed.add(far.node)
                    near += [each for each in self._fabric.ports_of[far.node] if any(map(is_bridge, self._above(each)))]
        return [port for port in found if port.node != node]

    def _is_mere_switch(self, port: Port) -> bool:
        return port.node not in self.vteps and port.node not in self.vrfs and any(map(is_bridge, self._above(port)))

    def _attachments_of(self, node: str, next_hops: dict[str, list[Address]]) -> list[Attachment]:
        held = defaultdict(list)
        for interface, address in self._held[node]:
            held[interface].append(address)
        return [
            Attachment(node, interface, vrf, addresses, next_hops.get(interface, []))
            for interface, addresses in held.items()
            if (vrf := self.vrf_of(node, interface)) not in self.management
        ]

    def _resolve(self, attachment: Attachment) -> None:
        """Gives an attachment the tenants of its gateway, or else those of the port that it is cabled to."""
        far_ports = self._far_ports(attachment.node, attachment.interface)
        devices = [(far.node, device) for far in far_ports for device in self._above(far)]

        def at(wheres: Iterable[Hashable]) -> list[Tenants]:
            found = (self._gateways.get((key, where), ()) for where in wheres for key in attachment.keys)
            return list({tenants: None for each in found for tenants in each})

        found = near = at(Port(node, device.name) for node, device in devices)
        tag = footing(self._kernel(attachment.node), attachment.interface).vlan
        places = [(far.node, footing_above(self._kernel(far.node), far.interface, tag)) for far in far_ports]
        in_vrfs: list[Tenants] = sorted({(vrf,) for node, place in places if (vrf := self._vrf_at(node, place))})
        attachment.bridged = any(is_bridge(device) for _, device in devices)
        if attachment.bridged or not (near or in_vrfs):
            found = list(dict.fromkeys((*near, *(at(["anywhere"]) if far_ports else ()))))
        attachment.routed = bool(found)
        # A bridge in a VRF may have no address on purpose, and then its hosts have no gateway either.
        if not found and (attachment.gateways or not attachment.bridged or not attachment.addresses):
            found = in_vrfs
        if len(found) > 1:
            exact = at(self._domain(node, place) for node, place in places)
            by_tag = at(("vlan", place.vlan) for _, place in places if place.vlan)
            found = next(
                (each for each in (exact, in_vrfs, near, by_tag) if len(each) == 1 and each[0] in found), found
            )
        if len(found) > 1:
            attachment.candidates = tuple(sorted({name for each in found for name in each}))
        attachment.tenants = found[0] if found else self._routed_port(devices)

    def _vrf_at(self, node: str, place: Footing) -> str:
        """The VRF of a routed port or an SVI, which may have lost its address."""
        kernel = self._kernel(node)
        device = kernel.interfaces.get(place.device)
        on_it = (each.name for each in kernel.stacked.get(place.device, ()) if place.vlan and each.vlan == place.vlan)
        fallback = "" if device is None or device.vlan_aware else device.name
        return self.vrf_of(node, next(on_it, fallback))

    def _routed_port(self, devices: list[tuple[str, Interface]]) -> Tenants:
        """The tenants of a port that routes for some other subnet, so that one of the two addresses is wrong."""
        for node, device in devices:
            is_host = node in self.attachments or self._fabric.nodes[node].kind is NodeKind.HOST
            if not is_host and not device.vlan_aware and parse_addresses(device.addresses):
                return self.outside.get(node, ("",))
        return ()

    def _place_sites(self, routers: list[str], underlay: set[str], servers: set[str]) -> None:
        """Places each group of routers that hangs on tenants' ports."""
        sites: list[tuple[set[str], list[Attachment]]] = []
        left = set(routers)
        for name in routers:
            if name in left:
                left -= (members := self._joined([name], servers) & left)
                sites.append((members, [each for node in sorted(members) for each in self._uplinks(node, underlay)]))
        groups = Groups()
        for members, uplinks in sites:
            for each in uplinks:
                self._resolve(each)
                groups.join(min(members), *(() if each.tenants else (address.network for address in each.addresses)))
        tenants: dict[Hashable, set[str]] = defaultdict(set)
        for members, uplinks in sites:
            tenants[groups.of(min(members))].update(name for each in uplinks for name in each.tenants)
        for members, uplinks in sites:
            own = tenants[groups.of(min(members))]
            managed = own & self.management
            if uplinks and not own:
                own.add(min(members))
                self.unjoined[min(members)] = uplinks
            placed = tuple(sorted(own - managed or own)) or ("",)
            for name in sorted(members):
                if placed != ("",):
                    self.outside[name] = placed
                self._add_gateways(name, placed)

    def _uplinks(self, node: str, underlay: set[str]) -> Iterator[Attachment]:
        """An outside router's interfaces towards the fabric. An unnumbered one counts if it has a BGP neighbour."""
        found = self._attachments_of(node, {})
        unnumbered = config_of(self._snapshot, node).neighbors.keys() - {each.interface for each in found}
        found += [
            Attachment(node, name, "", [], []) for name in sorted(unnumbered & self._kernel(node).interfaces.keys())
        ]
        return (each for each in found if any(far.node in underlay for far in self._far_ports(node, each.interface)))

    def _place_hosts(self, attachments: list[Attachment]) -> None:
        for each in attachments:
            self._resolve(each)
        if loose := [each for each in attachments if not each.tenants]:
            self._place_by_subnet(attachments, loose)
        for name, own in self.attachments.items():
            own[:] = [each for each in own if self.management.isdisjoint(each.tenants)]
            self.managed.update([name] if self._held[name] and not own else [])

    def _place_by_subnet(self, attachments: list[Attachment], loose: list[Attachment]) -> None:
        """Hosts without a gateway on a router join those of their subnet, or the host that is their gateway."""
        sharing: dict[Network, dict[Tenants, None]] = defaultdict(dict)
        for each in attachments:
            for address in each.addresses if each.tenants else ():
                sharing[address.network][each.tenants] = None
        holders = {address.ip: each.node for each in loose for address in each.addresses}
        groups, forwarding = Groups(), set()
        for each in loose:
            through = [holders[ip] for ip in each.gateways if ip in holders]
            each.routed = bool(through)
            forwarding.update(through)
            groups.join(each, *(address.network for address in each.addresses if self._is_cabled(each)), *through)
        # Hosts whose masks differ were still meant to share the subnet.
        networks = {address.network for each in loose if self._is_cabled(each) for address in each.addresses}
        for length in {each.prefixlen for each in networks}:
            for subnet in networks:
                if subnet.prefixlen > length and (wider := subnet.supernet(new_prefix=length)) in networks:
                    groups.join(subnet, wider)
        for node, own in self.attachments.items():
            # An address on a loopback goes with the host's first interface that has a gateway.
            cabled = sorted(filter(self._is_cabled, own), key=lambda each: not each.gateways)
            for each in own:
                if node in forwarding:
                    groups.join(each, node)
                elif each not in cabled:
                    groups.join(each, *[other for other in cabled if other.vrf == each.vrf][:1])
        members: dict[Hashable, list[Attachment]] = defaultdict(list)
        for each in attachments:
            members[groups.of(each)].append(each)
        for group in members.values():
            if any(not each.tenants for each in group):
                subnets = [address.network for each in group if self._is_cabled(each) for address in each.addresses]
                known = [each.tenants for each in group if each.tenants]
                known += (tenants for subnet in subnets for tenants in sharing.get(subnet, ()))
                first = min(subnets, key=lambda subnet: (subnet.version, subnet), default="")
                if len({each.node for each in group}) == 1 and not any(each.bridged for each in group):
                    first = ""  # Its port was meant to route for it.
                for each in group:
                    if not each.tenants and len(set(known)) > 1:
                        each.candidates = tuple(sorted({name for tenants in known for name in tenants}))
                    each.tenants = each.tenants or (known[0] if known else (str(first),))

    def _is_cabled(self, attachment: Attachment) -> bool:
        kernel = self._kernel(attachment.node)
        interface = kernel.interfaces.get(footing(kernel, attachment.interface).device)
        return (
            interface is None
            or is_bond(interface)
            or is_bridge(interface)
            or Port(attachment.node, interface.name) in self._fabric.link_at
        )
