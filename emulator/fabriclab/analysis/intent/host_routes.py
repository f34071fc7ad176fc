"""Which of a tenant's hosts would not send to a router's prefix through their gateway."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property

from ...model.fabric import Fabric, Port
from ...model.kernel import MAIN_TABLE
from ...model.recording import Snapshot
from ..forwarding.prefixes import Network, parse_network
from .addresses import is_management
from .members import Member
from .origination import Origination
from .router_graph import RouterGraph


class HostRoutes:
    def __init__(
        self,
        fabric: Fabric,
        snapshot: Snapshot,
        members: dict[str, Member],
        graph: RouterGraph,
        origination: Origination,
    ) -> None:
        self._fabric, self._snapshot, self._graph, self._origination = fabric, snapshot, graph, origination
        self._members = {name: each for name, each in members.items() if each.home.node not in graph.configs}
        self.on_subnet = cache(self._on_subnet)
        self.without_route = cache(self._without_route)

    def _without_route(self, prefix: str) -> frozenset[str]:
        """The hosts whose routes do not cover the prefix. A host with no gateway at all is a mistake, and is not
        listed.
        """
        network = parse_network(prefix)
        return frozenset(
            name
            for routes, names in self._partial_routes[network.version].items()
            if not any(route.prefixlen <= network.prefixlen and network.network_address in route for route in routes)
            for name in names
        )

    @cached_property
    def _partial_routes(self) -> dict[int, dict[frozenset[Network], list[str]]]:
        """By family and by their routes, the hosts that have a gateway, but no default route into the tenant."""
        found: dict[int, dict[frozenset[Network], list[str]]] = {4: defaultdict(list), 6: defaultdict(list)}
        for name, member in self._members.items():
            node = member.home.node
            if not member.addresses and not (len(self._fabric.ports_of[node]) == 1 and self._graph.gateways_of(node)):
                continue
            routes = list(self._routes(member))
            for family, hosts in found.items():
                own = frozenset(network for network, _, is_own in routes if is_own and network.version == family)
                routed = any(gateway for network, gateway, _ in routes if network.version == family)
                if routed and all(network.prefixlen for network in own):
                    hosts[own].append(name)
        return found

    def _routes(self, member: Member) -> Iterator[tuple[Network, bool, bool]]:
        """Each route into the lab, whether it has a gateway, and whether it leads into the member's tenant."""
        node, vrf, _ = member.home
        kernel, own = self._snapshot.nodes[node].kernel, {each.interface for each in member.attachments}
        numbers = {kernel.vrfs.get(vrf) if vrf else MAIN_TABLE}
        numbers.update(rule.table for rule in kernel.rules if rule.source and own)
        for table in (table for number, table in kernel.tables.items() if number in numbers):
            for prefix, group in table.routes():
                if not any(is_management(Port(node, hop.interface), self._fabric) for hop in group.hops):
                    is_own = not own or not group.hops or any(hop.interface in own for hop in group.hops)
                    yield parse_network(prefix), any(hop.gateway for hop in group.hops), is_own

    def _on_subnet(self, prefix: str) -> frozenset[str]:
        """The nodes that are on a rack's subnet. They would send ARP for its servers, which the lab does not have."""
        network = parse_network(prefix)
        if network.num_addresses == 1:
            return frozenset()
        lengths = (length for length in self._subnet_lengths if length <= network.prefixlen)
        return frozenset().union(*(self._subnets.get(network.supernet(new_prefix=length), ()) for length in lengths))

    @cached_property
    def _subnet_lengths(self) -> set[int]:
        return {subnet.prefixlen for subnet in self._subnets}

    @cached_property
    def _subnets(self) -> dict[Network, set[str]]:
        names = defaultdict(set)
        for name, member in self._members.items():
            assigned = self._origination.addresses.get(member.home.node, ())
            for address in member.addresses or (each.address for each in assigned):
                if address.network.num_addresses > 1:
                    names[address.network].add(name)
        return names
