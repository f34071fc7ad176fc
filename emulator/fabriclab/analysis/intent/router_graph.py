"""A lab's routers as its cables and configs arrange them: peers, IGP domains, and who only carries transit."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Container, Iterable, Iterator
from functools import cached_property

from ...model.fabric import Fabric, NodeKind, Port
from ...model.recording import Conditions, Snapshot
from ..cabling import Cabling
from ..frr.config import FrrConfig, Statement
from ..frr.routers import config_of, router_of
from ..frr.sessions import sessions
from .addresses import parse_addresses, ports_under, speaks_a_protocol
from .devices import Footing, footing, footing_above, is_bridge, is_switch, members_of

DEFAULT_ROUTES = {4: "0.0.0.0/0", 6: "::/0"}
_FILTERS = ("route-map", "prefix-list", "filter-list", "distribute-list")

Adjacency = dict[str, set[str]]


class RouterGraph:
    """The graph of the nodes that run a routing protocol. Every other node is placed behind its gateways."""

    def __init__(self, fabric: Fabric, snapshot: Snapshot, edge: Container[Port]) -> None:
        """No path passes the ports of `edge`, which carry only tenants' traffic."""
        self.fabric, self._snapshot, self._edge = fabric, snapshot, edge
        self.configs = {name: config_of(snapshot, name) for name in fabric.nodes if speaks_a_protocol(snapshot, name)}
        self._cabling = Cabling(fabric, Conditions())
        self.neighbors = self.neighbors_under(Conditions())

    def neighbors_under(self, conditions: Conditions) -> Adjacency:
        cabling = Cabling(self.fabric, conditions)
        out = {node for node, daemon in conditions.crashed if daemon in ("zebra", "bgpd")}
        return {name: set() if name in out else set(self._routers_beyond(name, cabling)) - out for name in self.configs}

    def gateways_of(self, node: str) -> set[str]:
        """The routers through which a node reaches the lab. A router is its own gateway."""
        return {node} if node in self.configs else set(self._routers_beyond(node, self._cabling))

    @cached_property
    def out_of_band(self) -> frozenset[Port]:
        """The ports of a management network: a segment beside the fabric, with every router on it and no routing."""
        first = next(iter(self.configs), None)
        if first is None or len(self.configs) < 3 or any(len(self.fabric.ports_of[name]) < 2 for name in self.configs):
            return frozenset()
        segments = ({port, *self._cabling.segment(port)} for port in self.fabric.ports_of[first])
        shared = (ports for ports in segments if self.configs.keys() <= {port.node for port in ports})
        return frozenset(port for ports in shared if not any(map(self._routes_on, ports)) for port in ports)

    def _routes_on(self, port: Port) -> bool:
        """Whether a router has a neighbour there, sends hellos there, or originates the subnet."""
        config, router = self.configs.get(port.node), router_of(self._snapshot, port.node)
        if not config or not router:
            return False
        interface = self._snapshot.nodes[port.node].kernel.interfaces.get(port.interface)
        subnets = [address.network for address in parse_addresses(interface.addresses if interface else ())]
        networks = (word for line in config.find("network") for word in line.words[1:2])
        named = parse_addresses([*config.neighbors, *networks, *(router.bgp.paths if router.bgp else ())])
        return (
            port.interface in config.neighbors
            or any(port.interface in each for each in router.adjacencies.values())
            or any(each.ip in subnet for each in named for subnet in subnets)
        )

    def segment_of(self, start: Port) -> set[str]:
        """The nodes that share a segment with an interface, through bridges of any kind."""
        nodes, queue = set(), self._ports_under(start)
        seen, kernel = set(queue), self._snapshot.nodes[start.node].kernel
        tag = footing(kernel, start.interface).vlan
        for port in queue:
            for far in self._cabling.segment(port):
                nodes.add(far.node)
                state = self._snapshot.nodes.get(far.node)
                place = footing_above(state.kernel, far.interface, tag) if state else None
                members = self._members(far.node, place) if place else []
                queue += [member for member in members if member not in seen]
                seen.update(members)
        return nodes - {start.node}

    def _members(self, node: str, place: Footing) -> list[Port]:
        kernel = self._snapshot.nodes[node].kernel
        names = members_of(kernel, place) if is_bridge(kernel.interfaces.get(place.device)) else ()
        return [port for name in names if (port := Port(node, name)) in self.fabric.link_at]

    def _ports_under(self, interface: Port) -> list[Port]:
        return ports_under(interface.node, interface.interface, self._snapshot.nodes[interface.node], self.fabric)

    def faces_router(self, port: Port) -> bool:
        segment = self._cabling.segment(port) if port in self.fabric.link_at else []
        kinds = {self.fabric.nodes[far.node].kind for far in segment}
        return NodeKind.ROUTER in kinds and NodeKind.HOST not in kinds

    def twins_of(self, name: str) -> list[str]:
        """The routers that do the same job: by their declared role, or else by being cabled to the same routers."""
        return [other for other in self._twins.get(self._job(name), ()) if other != name]

    @cached_property
    def domain_of(self) -> dict[str, frozenset[str]]:
        """For each router, those that share its IGP."""
        domains: dict[str, frozenset[str]] = {}
        for name in self.configs:
            if name not in domains:
                members = frozenset(spread([name], self._igp_neighbors))
                domains |= dict.fromkeys(members, members)
        return domains

    def sends_default(self, name: str) -> bool:
        return any(default_lines(self.configs[name], family) for family in DEFAULT_ROUTES)

    def upstreams(self, with_racks: set[str]) -> set[str]:
        """The routers that stand for the outside, as a provider does.

        Such a router is in an AS of its own beyond a border, and either sends a default route or has a filter that
        is only for it. It shares no neighbour with the routers that have the fabric's racks.
        """
        candidates = {name for name in self.configs if self.neighbors[name] and self._beyond_a_border(name)}
        inside = with_racks - candidates
        near_inside = {near for name in inside for near in self.neighbors.get(name, ())}
        return {name for name in candidates if inside - self.neighbors[name] and not self.neighbors[name] & near_inside}

    def _beyond_a_border(self, name: str) -> bool:
        if any(self.configs[near].asn in (None, self.configs[name].asn) for near in self.neighbors[name]):
            return False
        if self.sends_default(name):
            return True
        filters = [self.outbound_filters.get(near, {}) for near in self.neighbors[name]]
        return all(each.get(name) and list(each.values()).count(each[name]) == 1 for each in filters)

    @cached_property
    def outbound_filters(self) -> dict[str, dict[str, set[str]]]:
        """The names of the outbound filters, by sending router and then by receiving router."""
        filters: dict[str, dict[str, set[str]]] = defaultdict(dict)
        for session in sessions(self.fabric, self._snapshot):
            lines = config_of(self._snapshot, session.node).neighbors.get(session.neighbor.name, ())
            names = {line.words[3] for line in lines if line.words[2] in _FILTERS and line.words[4:] == ("out",)}
            filters[session.node].setdefault(session.peer or "", set()).update(names)
        return filters

    @cached_property
    def _twins(self) -> dict[object, list[str]]:
        twins = defaultdict(list)
        for name in self.configs:
            twins[self._job(name)].append(name)
        return twins

    def _job(self, name: str) -> object:
        return self.fabric.nodes[name].role or frozenset(self.neighbors.get(name) or [name])

    def _routers_beyond(self, name: str, cabling: Cabling) -> Iterator[str]:
        """A node's adjacent routers, looking through switches and through routers that have only static routes."""

        def onward(node: str) -> Iterator[str]:
            if node == name or (node not in self.configs and self._passes_traffic(node)):
                for port in self.fabric.ports_of[node]:
                    if port not in self.out_of_band and port not in self._edge:
                        yield from (far.node for far in cabling.working_segment(port) if far not in self._edge)

        return (node for node in spread([name], onward) if node in self.configs and node != name)

    def _passes_traffic(self, node: str) -> bool:
        state = self._snapshot.nodes.get(node)
        bridged = state is not None and is_switch(state.kernel)
        return bridged or self.fabric.nodes[node].kind is NodeKind.ROUTER

    def _igp_neighbors(self, name: str) -> Iterator[str]:
        """The neighbours that share a router's IGP. One in another AS counts only if an adjacency is seen."""
        router, asn = router_of(self._snapshot, name), self.configs[name].asn
        by_protocol = router.adjacencies.values() if router else ()
        ports = (Port(name, interface) for each in by_protocol for interface, count in each.items() if count)
        adjacent = {far.node for port in ports if port in self.fabric.link_at for far in self._cabling.segment(port)}
        for near in self.neighbors[name]:
            if near in adjacent or asn is None or self.configs[near].asn in (asn, None):
                yield near


class Transit:
    """Finds the pairs of routers that need not reach each other, because one of them only carries transit.

    Spines that share an ASN refuse each other's loopbacks, and a path between two spines may not dip through a leaf.
    """

    def __init__(self, graph: RouterGraph, serving: Collection[str]) -> None:
        self._graph, self._serving = graph, serving
        self.routers = {name for name in graph.configs if name not in serving and self._carries_transit(name)}
        if self.routers == graph.configs.keys():
            self.routers -= self._servers_among_transit()
        self._bits = {name: 1 << position for position, name in enumerate(graph.configs)}
        self._edges = [name for name in graph.configs if name not in self.routers]
        self.screened = self._screened(self._edges)
        self._heights = dict.fromkeys(graph.configs, 0) | spread(self._edges, graph.neighbors.__getitem__)

    def apart(self, conditions: Conditions) -> dict[str, set[str]]:
        """For each router, the routers that it need not reach. Pairs that faults have partitioned are not listed."""
        apart: dict[str, set[str]] = defaultdict(set)
        if not self.routers:
            return apart
        now, bits = self._graph.neighbors_under(conditions), self._bits
        cabled, loop_free = self._reach(now), self._reach(now, loop_free=True)
        direct, designed = (self._reach(each, True, valley_free=True) for each in (now, self._graph.neighbors))
        edges = sum(bits[name] for name in self._edges)
        for first in self.routers:
            for second in bits:
                if first == second or not cabled[first] & bits[second]:
                    continue
                parallel = second in self.routers and designed[first] & edges == designed[second] & edges
                strict = parallel or (designed[first] & bits[second] and designed[second] & bits[first])
                reach = direct if strict else loop_free
                if not (reach[first] & bits[second] and reach[second] & bits[first]):
                    apart[first].add(second)
                    apart[second].add(first)
        return apart

    def _screened(self, names: Iterable[str]) -> frozenset[str]:
        """The routed servers among these nodes. Their switches filter routes to them differently than to uplinks."""

        def screens(switch: str, server: str) -> bool:
            filters = self._graph.outbound_filters.get(switch, {})
            uplinks = (near for near in self._graph.neighbors[switch] if near in self.routers)
            return bool(filters.get(server)) and sum(filters.get(near) != filters[server] for near in uplinks) > 1

        switches = {name: self._graph.neighbors[name] for name in names}
        return frozenset(
            name for name, own in switches.items() if own and own <= self.routers and all(screens(s, name) for s in own)
        )

    def _servers_among_transit(self) -> frozenset[str]:
        """Routed servers with two leaves look like spines, but the fabric stays connected without them."""
        servers = self._screened(self.routers)
        rest = self.routers - servers
        joined = spread(sorted(rest)[:1], lambda name: self._graph.neighbors[name] & rest)
        return servers if joined.keys() == rest else frozenset()

    def _carries_transit(self, name: str) -> bool:
        graph, config = self._graph, self._graph.configs[name]
        if (tier := graph.fabric.nodes[name].tier) is not None:
            return tier > 1
        # Among peers that have an ASN each, a shared one is a mistake.
        shared = self._shared_asns
        if config.asn in shared and any(graph.configs[twin].asn not in shared for twin in graph.twins_of(name)):
            return False
        settings = {line.words[2] for line in config.bgp.find("neighbor") if len(line.words) > 2}
        neighbors = graph.neighbors[name]
        return (
            sum(near in self._serving for near in neighbors) > 1
            or len({graph.configs[near].asn for near in neighbors} - {config.asn, None}) > 1
            or not settings.isdisjoint(("route-reflector-client", "as-override"))
            or ("allowas-in" not in settings and sum(map(self._allows_own_as, neighbors)) > 1)
        )

    @cached_property
    def _shared_asns(self) -> dict[int | None, list[str]]:
        members = defaultdict(list)
        for name, config in self._graph.configs.items():
            members[config.asn].append(name)
        return {asn: names for asn, names in members.items() if asn is not None and len(names) > 1}

    def _allows_own_as(self, name: str) -> bool:
        return any(line.words[2:3] == ("allowas-in",) for line in self._graph.configs[name].bgp.find("neighbor"))

    def _reach(self, neighbors: Adjacency, loop_free: bool = False, valley_free: bool = False) -> dict[str, int]:
        """For each router, a bit for each router that has a path to it."""
        asns = {name: config.asn for name, config in self._graph.configs.items()}
        refused = {
            asn: sum(self._bits[name] for name in names)
            for asn, names in self._shared_asns.items()
            if loop_free and not any(map(self._allows_own_as, names))
        }
        at = defaultdict(int, {(name, False): bit for name, bit in self._bits.items()})
        queue = deque(at)
        waiting = set(queue)
        while queue:
            name, descending = state = queue.popleft()
            waiting.remove(state)
            for near in neighbors[name]:
                rise = self._heights[near] - self._heights[name] if valley_free else 0
                following = near, descending or rise < 0
                senders = at[state] & ~(refused.get(asns[near], 0) if asns[near] != asns[name] else 0)
                if not (descending and rise > 0) and senders & ~at[following]:
                    at[following] |= senders
                    if following not in waiting:
                        waiting.add(following)
                        queue.append(following)
        return {name: at[name, False] | at[name, True] for name in self._bits}


def default_lines(config: FrrConfig, family: int) -> list[Statement]:
    """The lines by which a router originates a default route in BGP."""
    neighbors = (line for line in config.bgp.find("neighbor") if line.words[2:3] == ("default-originate",))
    lines = (*neighbors, *config.bgp.find("network", DEFAULT_ROUTES[family]))
    return [line for line in lines if line.ip_version == family]


def spread(starts: Iterable[str], onward: Callable[[str], Iterable[str]]) -> dict[str, int]:
    """Every node that can be reached, with its distance."""
    distances = dict.fromkeys(starts, 0)
    queue = list(distances)
    for node in queue:
        for near in onward(node):
            if near not in distances:
                distances[near] = distances[node] + 1
                queue.append(near)
    return distances
