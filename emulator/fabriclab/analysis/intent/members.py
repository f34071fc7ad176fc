"""The parts of a lab that send and receive for a tenant, each with the prefixes that it was given."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ...model.fabric import Fabric, NodeKind, Port
from ...model.intent import Endpoint, tenant_label, tenant_named
from ...model.recording import Snapshot
from ..forwarding.prefixes import Address, parse_network
from ..frr.routers import config_of
from .addresses import (
    Assigned,
    InterfaceAddress,
    Use,
    host_addresses,
    host_prefix,
    kernel_addresses,
    meant_addresses,
    static_routes,
)
from .origination import Originated, Origination, Visibility
from .router_graph import RouterGraph
from .tenancy import Attachment, Tenancy
from .vrf_origination import vrf_prefixes


class Place(NamedTuple):
    node: str
    vrf: str


class Home(NamedTuple):
    node: str
    vrf: str = ""
    tenant: str = ""


@dataclass
class Member:
    """A host's addresses in one tenant, or what a router originates in one VRF."""

    home: Home
    prefixes: dict[str, Originated]
    addresses: list[InterfaceAddress] = field(default_factory=list)
    """Only a host has these."""
    attachments: list[Attachment] = field(default_factory=list)
    """Those of a host in a lab that has tenants."""


def members_of(
    fabric: Fabric, snapshot: Snapshot, tenancy: Tenancy, graph: RouterGraph, origination: Origination
) -> dict[str, Member]:
    """By name: the node's own, or `node@tenant` for a router's VRF and for a node that is in several tenants."""
    members = list(_hosts(fabric, snapshot, tenancy, graph))
    hosts = {each.home.node for each in members}
    in_tenants: dict[str, list[Address]] = defaultdict(list)
    for each in members:
        in_tenants[each.home.tenant] += (address.ip for address in each.addresses)
    for name, own in origination.prefixes.items():
        for tenant in tenancy.outside.get(name, ("",)) if name not in hosts else ():
            in_tenants[tenant] += (each.address.ip for each in origination.addresses[name] if tenant)
            members += [_member(Home(name, "", tenant), own)] * (tenant not in tenancy.management)
    by_vrf: dict[str, dict[str, list[Assigned]]] = defaultdict(dict)
    for name, vrfs in tenancy.vrfs.items():
        for vrf in sorted(vrfs) if name not in tenancy.attachments else ():
            by_vrf[vrf][name] = origination.in_vrfs.get((name, vrf), [])
    for vrf, addresses in by_vrf.items():
        prefixes = vrf_prefixes(snapshot, vrf, addresses, in_tenants[vrf])
        members += (_member(Home(name, vrf, vrf), own) for name, own in prefixes.items())
    return _by_name([each for each in members if each.prefixes])


def _member(home: Home, prefixes: list[Originated]) -> Member:
    return Member(home, {each.prefix: each for each in prefixes})


def _host(home: Home, addresses: list[InterfaceAddress], attachments: list[Attachment]) -> Member:
    prefixes = [Originated(host_prefix(address), Visibility.LAB, Use.RACK) for address in addresses]
    return Member(home, {each.prefix: each for each in prefixes}, addresses, attachments)


def _hosts(fabric: Fabric, snapshot: Snapshot, tenancy: Tenancy, graph: RouterGraph) -> Iterator[Member]:
    for name, node in fabric.nodes.items():
        if name in tenancy.attachments:
            homes: dict[Home, list[Attachment]] = defaultdict(list)
            for each in tenancy.attachments[name]:
                for tenant in each.tenants if Port(name, each.interface) not in graph.out_of_band else ():
                    homes[Home(name, each.vrf, tenant)].append(each)
            subnets = {address.network for each in tenancy.attachments[name] for address in each.addresses}
            # In the underlay, a server that is a router counts by what its gateway originates.
            if node.kind is NodeKind.HOST or homes.keys() - {Home(name)} or subnets & tenancy.stretched:
                for home, own in homes.items():
                    yield _host(home, [address for each in own for address in each.addresses], own)
        elif node.kind is NodeKind.HOST and (state := snapshot.nodes.get(name)):
            held = kernel_addresses(name, state, fabric)
            managed = [address for interface, address in held if Port(name, interface) in graph.out_of_band]
            yield _host(Home(name), [each for each in host_addresses(name, state, fabric) if each not in managed], [])


def _by_name(members: list[Member]) -> dict[str, Member]:
    homes = defaultdict(list)
    for each in members:
        homes[each.home.node].append(each.home)

    def name_of(member: Member) -> str:
        node, vrf, tenant = member.home
        if member.home == Home(node) or (len(homes[node]) == 1 and (member.addresses or not vrf)):
            return node
        twice = member.addresses and vrf and sum(each.tenant == tenant for each in homes[node]) > 1
        return f"{node}@{tenant_label(tenant)}" + (f"@{vrf}" if twice else "")

    return {name_of(each): each for each in members}


class Placement:
    """Infers the VRF and the tenant that a declared endpoint leaves out."""

    def __init__(self, fabric: Fabric, snapshot: Snapshot, tenancy: Tenancy) -> None:
        self._fabric, self._snapshot, self._tenancy = fabric, snapshot, tenancy

    def resolved(self, endpoint: Endpoint) -> Endpoint:
        _, vrf, tenant = self.homes(endpoint)[0]
        return replace(endpoint, vrf=vrf, tenant=tenant)

    def homes(self, endpoint: Endpoint) -> list[Home]:
        """Where the endpoint may be. There are several if the node has its addresses in several VRFs or tenants."""
        node, vrf, tenant = endpoint.node, tenant_named(endpoint.vrf), tenant_named(endpoint.tenant)
        if endpoint.vrf and (endpoint.tenant or (vrf and node not in self._tenancy.attachments)):
            return [Home(node, vrf, tenant if endpoint.tenant else vrf)]
        found = self._holding(endpoint)
        if endpoint.vrf:
            found = [each for each in found if each.vrf == vrf] or [Home(node, vrf, vrf)]
        if endpoint.tenant:
            named = [Home(node, tenant)] if tenant in self._tenancy.vrfs.get(node, ()) else [Home(node)]
            found = [each for each in found if each.tenant == tenant] or found or named
            return list(dict.fromkeys(each._replace(tenant=tenant) for each in found))
        everywhere = [each for own in self._tenancy.attachments.get(node, ()) for each in _homes_of(own)]
        outside = [Home(node, "", each) for each in self._tenancy.outside.get(node, ("",))]
        return found or list(dict.fromkeys(everywhere)) or outside

    def _holding(self, endpoint: Endpoint) -> list[Home]:
        """The node's VRFs that have an address in the endpoint's prefixes, or else a static route for one."""
        node, tenancy, networks = endpoint.node, self._tenancy, list(map(parse_network, endpoint.prefixes))
        if node in tenancy.attachments:
            own = tenancy.attachments[node]
            held = (each for each in own if any(a.ip in network for a in each.addresses for network in networks))
            return list(dict.fromkeys(home for each in held for home in _homes_of(each)))
        if node not in tenancy.vrfs:
            return []
        addresses = meant_addresses(node, self._snapshot, self._fabric)
        names = (name for name, address in addresses if any(map(address.network.overlaps, networks)))
        vrfs = {tenancy.vrf_of(node, name) for name in names} - tenancy.management or {
            vrf
            for vrf, lines in static_routes(config_of(self._snapshot, node)).items()
            if any(line.words[2] in endpoint.prefixes for line in lines if len(line.words) > 2)
        }
        return [Home(node, vrf, vrf) for vrf in sorted(vrfs)]


def _homes_of(attachment: Attachment) -> list[Home]:
    return [Home(attachment.node, attachment.vrf, each) for each in attachment.candidates or attachment.tenants]


class Homes:
    """The tenants of each VRF and interface of a lab, by the names that its endpoints give them."""

    def __init__(self, endpoints: Sequence[Endpoint], tenancy: Tenancy) -> None:
        self._tenancy = tenancy
        self._at: dict[tuple[str, str], tuple[str, ...]] = {}
        called = defaultdict(set)
        for each in endpoints:
            self._at[each.node, each.vrf] = tuple(sorted({*self._at.get((each.node, each.vrf), ()), each.tenant}))
            for name in self._attached(each.node, each.vrf) or [each.vrf]:
                called[name].add(each.tenant)
        tenants = {each.tenant for each in endpoints}
        self._renamed = {
            name: own.pop() for name, own in called.items() if len(own) == 1 and name not in tenants and name
        }

    def tenants_at(self, node: str, vrf: str) -> tuple[str, ...]:
        if own := self._at.get((node, vrf)):
            return own
        own = self._attached(node, vrf) or ((vrf,) if vrf else self._tenancy.outside.get(node, ("",)))
        return tuple(self._renamed.get(name, name) for name in own)

    def tenants_on(self, port: Port) -> tuple[str, ...]:
        """A host may be in another tenant on each of its interfaces."""
        here = self.tenants_at(port.node, self._tenancy.vrf_of(port.node, port.interface))
        own = self._tenancy.attachments.get(port.node, ())
        names = [
            self._renamed.get(name, name) for each in own if each.interface == port.interface for name in each.tenants
        ]
        return tuple(name for name in names if name in here) or (tuple(names) if len(own) > 1 else ()) or here

    def _attached(self, node: str, vrf: str) -> tuple[str, ...]:
        own = self._tenancy.attachments.get(node, ())
        return tuple({name: None for each in own if each.vrf == vrf for name in each.tenants})
