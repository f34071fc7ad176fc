"""The way from BGP to the kernel: why a next hop does not resolve, and why a best path is not the kernel's route.

Zebra's table says at which step a route was lost. The config is read only to name the line.
"""

from collections.abc import Iterable
from ipaddress import ip_address, ip_network

from ...model.bgp import BgpPath
from ...model.kernel import MAIN_TABLE, HopGroup, KernelState, RouteTable
from ...model.recording import RouterState, Snapshot
from ...model.result import SourceLine
from ..frr.config import FrrConfig, Statement
from ..frr.policy import Ending, PolicyResult, PolicyRoute, apply_route_map
from ..frr.routers import router_of, statements_of, written_as
from .model import Event, Hop

_NEVER_INSTALLED = "255"
_MULTIHOP = ("ebgp-multihop", "disable-connected-check", "ttl-security")


def longest_route(kernel: KernelState, address: str) -> tuple[str, HopGroup] | None:
    """The main table's route for an address."""
    parsed = ip_address(address)
    covering = {str(ip_network((parsed, length), strict=False)): length for length in range(parsed.max_prefixlen + 1)}
    routes = (route for route in kernel.tables.get(MAIN_TABLE, RouteTable()).routes() if route[0] in covering)
    return max(routes, key=lambda route: covering[route[0]], default=None)


def unresolved(snapshot: Snapshot, node: str, address: str, neighbor: str) -> Hop | None:
    """Why next-hop tracking refuses an address, of a neighbour or its path, to which the kernel has a route.

    None if tracking accepts it, if that was not recorded, or if the node simply has no route to it.
    """
    router = router_of(snapshot, node)
    if not router or address not in (router.unresolved or {}):
        return None
    route = longest_route(snapshot.nodes[node].kernel, address)
    if not route or not route[1].hops:
        return None
    config, ip = statements_of(router), _ip(address)

    def hop(text: str, advice: str, lines: Iterable[Statement]) -> Hop:
        located = _lines(node, router, lines)
        return Hop(node, Event.UNUSABLE, text, lines=located, advice=advice, code="next-hop-unreachable")

    if (router.unresolved or {})[address] and any(each.gateway for each in route[1].hops):
        for line in filter(None, (config.neighbor_setting(neighbor, each) for each in _MULTIHOP)):
            text = f"next-hop tracking on {node} refuses {address} as not connected, in spite of `{line.text}`"
            return hop(text, f"reset the session with `clear bgp {neighbor}` on {node}", [line])
        text = f"{address} is not on a subnet of {node}, and a single-hop eBGP session accepts no other address"
        advice = f"add `neighbor {neighbor} ebgp-multihop` or `disable-connected-check` on {node}"
        return hop(text, advice, filter(None, [config.neighbor_setting(neighbor, "remote-as")]))
    nht_maps = _zebra_maps(config, ip, "nht", "bgp")
    if route[0].endswith("/0") and not config.find(ip, "nht", "resolve-via-default") and not nht_maps:
        text = f"{node} reaches {address} only by its default route, which next-hop tracking ignores"
        advice = f"add `{ip} nht resolve-via-default` on {node}, or a route to {address}"
        return hop(text, advice, config.find("no", ip, "nht", "resolve-via-default"))
    for line in nht_maps:
        result = apply_route_map(config, line.words[-1], PolicyRoute(route[0], protocol=route[1].protocol), line)
        if result.permitted is False:
            text = f"`{line.text}` on {node} does not let {route[0]} resolve {address}: {_denial(result)}"
            return hop(text, f"permit {route[0]} in {result.map_name}", _deciding(result))
    return None


def not_installed(snapshot: Snapshot, node: str, prefix: str) -> Hop | None:
    """Why the kernel's route for a prefix is not the best path that the node has learned. None if it is."""
    router = router_of(snapshot, node)
    paths = router.bgp.paths.get(prefix, ()) if router and router.bgp else ()
    best = next((path for path in paths if path.best and path.neighbor), None)
    if not router or not best:
        return None
    routes = snapshot.nodes[node].kernel.routes_to(prefix)
    if routes and routes[0].protocol == "bgp" and prefix not in router.unsynced:
        return None
    return _Installation(node, router, snapshot.nodes[node].kernel, prefix, best).explain(routes)


class _Installation:
    def __init__(self, node: str, router: RouterState, kernel: KernelState, prefix: str, best: BgpPath) -> None:
        self._node, self._router, self._kernel, self._prefix, self._best = node, router, kernel, prefix, best
        self._config, self._ip = statements_of(router), _ip(prefix)
        self._bgp = [line for line in self._config.bgp.statements if line.ip_version == ip_network(prefix).version]

    def explain(self, routes: list[HopGroup]) -> Hop:
        node, zebra = self._node, self._router.uninstalled
        if "zebra" not in self._router.daemons:
            return self._hop(f"zebra is not running on {node}", None, code="daemon-not-running")
        if zebra and self._prefix in zebra.refused:
            return self._refused(zebra.error)
        if self._prefix in self._router.unsynced:
            return self._out_of_sync(routes)
        if zebra and self._prefix in zebra.inactive and (denied := self._denied_by_zebra() or self._not_recursive()):
            return denied
        if routes:
            return self._outranked(routes[0])
        if zebra and self._prefix not in zebra.inactive and (withheld := self._withheld()):
            return withheld
        seen = "zebra finds none of its next hops usable" if zebra and self._prefix in zebra.inactive else ""
        text = f"{node} has the route in BGP and not in its kernel; {seen or 'the cause is unknown'}"
        return self._hop(text, self._ask(), known=False)

    def _refused(self, error: str) -> Hop:
        node, result = self._node, self._zebra_policy()
        text = f"the kernel of {node} refused the route" + (f" ({error})" if error else "")
        own = {each.partition("/")[0] for port in self._kernel.interfaces.values() for each in port.addresses}
        entries = [each.entry for each in result.tried if each.matched] if result else []
        for line in (line for entry in entries for line in entry.sets.values()):
            if line.starts("set", "src") and len(line.words) == 3 and line.words[2].lower() not in own:
                advice = f"name an address of {node} in `set src`, or add {line.words[2]} to `lo`"
                text = f"{text}: `{line.text}` names an address that {node} does not have"
                return self._hop(text, advice, [line], code="kernel-refused")
        return self._hop(text, self._ask(), code="kernel-refused", known=bool(error))

    def _out_of_sync(self, routes: list[HopGroup]) -> Hop:
        """Only a next-hop group that has lost members is cured by doing without such groups."""
        text = f"FRR on {self._node} shows the route as installed, but the kernel does not hold it that way"
        in_groups = not self._config.find("no", "zebra", "nexthop", "kernel", "enable")
        stale_group = in_groups and routes and routes[0].protocol == "bgp"
        advice = "add `no zebra nexthop kernel enable`" if stale_group else self._ask()
        return self._hop(text, advice, code="kernel-out-of-sync")

    def _denied_by_zebra(self) -> Hop | None:
        result = self._zebra_policy()
        if not result or result.permitted is not False or not result.applied_by:
            return None
        text = f"`{result.applied_by.text}` on {self._node} keeps the route out of the kernel: {_denial(result)}"
        return self._hop(text, f"permit the prefix in {result.map_name}", _deciding(result))

    def _not_recursive(self) -> Hop | None:
        """A session that the peer opens comes up without multihop, but zebra then wants a connected next hop."""
        name, next_hop = self._best.neighbor or "", self._best.next_hop
        route = longest_route(self._kernel, next_hop) if next_hop else None
        if not route or not any(hop.gateway for hop in route[1].hops) or self._is_internal():
            return None
        allowing = ("ebgp-multihop", "ttl-security", "disable-connected-check")
        if any(self._config.neighbor_setting(name, word) for word in allowing):
            return None
        if self._config.find("bgp", "disable-ebgp-connected-route-check"):
            return None
        text = f"the next hop {next_hop} is not on a subnet of {self._node}, as single-hop eBGP needs"
        lines = filter(None, [self._config.neighbor_setting(name, "remote-as")])
        return self._hop(text, f"add `neighbor {name} ebgp-multihop` on {self._node}", lines)

    def _is_internal(self) -> bool:
        neighbors = self._router.bgp.neighbors if self._router.bgp else ()
        return any(each.name == self._best.neighbor and each.remote_asn == self._config.asn for each in neighbors)

    def _outranked(self, winner: HopGroup) -> Hop:
        kind = {"kernel": "connected", "boot": "kernel"}.get(winner.protocol, winner.protocol)
        text = f"{self._node} prefers its {kind} route for the same prefix, which has a lower distance than BGP's"
        lines = self._config.find(self._ip, "route", self._prefix) if kind == "static" else []
        lines += [line for line in self._bgp if line.starts("distance")]
        return self._hop(text, f"remove the {kind} route, or give it a higher distance", lines)

    def _withheld(self) -> Hop | None:
        """Zebra was never given the route, or was told not to use it."""
        node = self._node
        for line in self._config.find("bgp", "no-rib"):
            return self._hop(f"`bgp no-rib` on {node} keeps all BGP routes from zebra", "remove it", [line])
        for line in [line for line in self._bgp if line.starts("table-map") and len(line.words) == 2][-1:]:
            result = apply_route_map(self._config, line.words[1], self._for_table_map(), line)
            if result.permitted is False:
                text = f"`{line.text}` on {node} keeps the route from zebra: {_denial(result)}"
                return self._hop(text, f"permit the prefix in {result.map_name}", _deciding(result))
        for line in [line for line in self._bgp if line.starts("distance", "bgp") and len(line.words) == 5][-1:]:
            if line.words[3 if self._is_internal() else 2] == _NEVER_INSTALLED:
                text = f"`{line.text}` on {node} gives the route a distance of 255, which is never installed"
                return self._hop(text, "use a distance below 255", [line])
        return None

    def _for_table_map(self) -> PolicyRoute:
        path = self._best
        return PolicyRoute(
            self._prefix,
            " ".join(map(str, path.as_path)),
            frozenset(each for each in path.communities if each.count(":") != 2),
            frozenset(each for each in path.communities if each.count(":") == 2),
            origin=path.origin,
            med=path.med,
            local_preference=path.local_preference,
            next_hop=path.next_hop,
            unknown=frozenset({"tag", "extended_communities"}),
        )

    def _zebra_policy(self) -> PolicyResult | None:
        route = PolicyRoute(self._prefix, protocol="bgp", unknown=frozenset({"tag"}))
        for line in _zebra_maps(self._config, self._ip, "protocol", "bgp"):
            return apply_route_map(self._config, line.words[-1], route, line)
        return None

    def _ask(self) -> str:
        return f"ask zebra: fabriclab exec LAB {self._node} -- vtysh -c 'show {self._ip} route'"

    def _hop(
        self,
        text: str,
        advice: str | None,
        lines: Iterable[Statement] = (),
        code: str = "not-installed",
        known: bool = True,
    ) -> Hop:
        located = _lines(self._node, self._router, lines)
        event = Event.NOT_INSTALLED
        return Hop(self._node, event, text, self._prefix, lines=located, advice=advice, code=code, known=known)


def _ip(address: str) -> str:
    return "ipv6" if ":" in address else "ip"


def _zebra_maps(config: FrrConfig, ip: str, command: str, protocol: str) -> list[Statement]:
    """The line that attaches a route-map for the protocol, or else the one for `any`."""
    for name in (protocol, "any"):
        if lines := [line for line in config.find(ip, command, name, "route-map") if not line.vrf]:
            return lines[-1:]
    return []


def _denial(result: PolicyResult) -> str:
    if result.ending is Ending.UNDEFINED:
        return f"route-map {result.map_name} is not defined"
    if result.ending is Ending.ENTRY:
        return f"`{result.tried[-1].entry.statement.text}` denies it"
    return f"no entry of route-map {result.map_name} matches it, and a route-map ends with a deny"


def _deciding(result: PolicyResult) -> list[Statement]:
    last = [each.entry.statement for each in result.tried[-1:]]
    return [*last, *filter(None, [result.applied_by])]


def _lines(node: str, router: RouterState, lines: Iterable[Statement]) -> tuple[SourceLine, ...]:
    written = ((written_as(router, line), line.text) for line in lines)
    return tuple(SourceLine(node, origin.file, origin.line, text) for origin, text in written)
