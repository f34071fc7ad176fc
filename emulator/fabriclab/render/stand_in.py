"""A stand-in: an ExaBGP node that sends the routes of the routers that a reduced lab leaves out."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from ipaddress import ip_network
from typing import Any, Literal

from ..model.errors import InputError
from ..model.fabric import NodeKind
from ..model.intent import Ucmp
from ..model.topology import EXABGP_CONF, FRR_CONF, NodeFile, NodeSpec, Topology
from ..resources import IMAGES, POLICIES
from .exabgp import Peering, bandwidth_community, neighbor_text, peerings, signalled_bandwidth
from .reduction import StandIn
from .router import RouterView

_RACK, _POD, _ECHO, _CANARY = "65000:1", "65000:2", "65000:6", "65000:9"


@dataclass(frozen=True)
class StandInRoute:
    prefix: str
    as_path: tuple[int, ...]
    communities: tuple[str, ...]
    bandwidth: int
    """The real speed, summed over the links that would bring the route."""
    alarm: str | None = None
    """While the stand-in hears this prefix, the route is ORIGIN incomplete."""
    quiet: Literal["sent", "withheld"] = "sent"
    """Whether the route is sent while the alarm is not heard."""


class StandInRoutes:
    def __init__(self, routers: Mapping[str, RouterView], cumulative: bool) -> None:
        """`routers` are those of the whole design."""
        self._routers, self._cumulative = routers, cumulative

    def heard_by(self, router: str, members: frozenset[str]) -> list[StandInRoute]:
        """One path for each prefix: the one that the router would pass on, with the bandwidth of them all."""
        links = Counter(
            (each.node, each.group.speed or 0) for each in self._routers[router].neighbors if each.node in members
        )
        paths: dict[str, StandInRoute] = {}
        for name, speed in sorted(links, key=lambda link: _router_id(self._routers[link[0]])):
            for route in self._sent(self._routers[name], speed):
                first = paths.get(route.prefix) or replace(route, bandwidth=0)
                paths[route.prefix] = replace(first, bandwidth=first.bandwidth + route.bandwidth * links[name, speed])
        return list(paths.values())

    def _sent(self, sender: RouterView, speed: int) -> Iterator[StandInRoute]:
        """The routes that a router would send upward over one link, under the bundled policy."""
        yield from (StandInRoute(each, (sender.asn,), _communities(_RACK, sender), speed) for each in sender.originates)
        for echo in sender.echoes:
            yield StandInRoute(str(echo.pod.signal), (sender.asn,), (_ECHO,), speed, echo.region.signal, "withheld")
        below = [each for each in sender.neighbors if each.group.direction == "down"]
        if sender.blocks:
            alarms = {echo.pod.prefix: echo.region.signal for echo in self._routers[below[0].node].echoes}
            for block in sender.blocks:
                yield StandInRoute(
                    block.prefix, (sender.asn,), _communities(_POD, sender), speed, alarms.get(block.prefix)
                )
                if block.canary:
                    yield StandInRoute(block.canary, (sender.asn,), (_CANARY, f"65001:{sender.region}"), speed)
            return
        sums: Counter[str] = Counter()
        for each in below:
            sums[each.node] += each.group.speed or 0
        for name, total in sums.items():
            for route in self._sent(self._routers[name], total if self._cumulative else speed):
                yield replace(route, as_path=(sender.asn, *route.as_path))


def _communities(kind: str, router: RouterView) -> tuple[str, ...]:
    return kind, f"65001:{router.region}", f"65002:{router.pod}"


def _router_id(router: RouterView) -> list[int]:
    return [int(part) for part in router.router_id.split(".")]


MAX_ROUTES = 50_000
"""The most routes for one stand-in, over all its sessions. ExaBGP sends a few thousand a second."""
_PROGRAM, _ROUTES_FILE = "/etc/exabgp/stand_in.py", "/etc/exabgp/routes.json"
# The same on every link, so that one command can give a route to many neighbours.
_ADDRESS = "fe80::2"
_API = "neighbor-changes; receive { parsed; update; } send { parsed; update; }"


def attach_stand_in(topology: Topology, stand_in: StandIn, routers: Mapping[str, RouterView], ucmp: Ucmp) -> Topology:
    """`topology` already has its links, and `routers` are those of the whole design."""
    name, members = stand_in.node.name, frozenset(stand_in.members)
    nodes, own = dict(topology.nodes), peerings(name, topology.links)
    config = [f"process agent {{\n  run python3 {_PROGRAM} {_ROUTES_FILE};\n  encoder json;\n}}\n"]
    script = _script(stand_in, own, StandInRoutes(routers, ucmp.rule == "cumulative"), ucmp)
    for peering in own:
        router = routers[peering.router.node]
        first = routers[next(each.node for each in router.neighbors if each.node in members)]
        config.append(neighbor_text(peering, _ADDRESS, first.router_id, first.asn, router.asn, _API))
        nodes[router.name] = _with_session(nodes[router.name], router.asn, peering, name, script["alarms"])
    contents = {
        EXABGP_CONF: "\n".join(config).encode(),
        _ROUTES_FILE: json.dumps(script, indent=1).encode(),
        _PROGRAM: (POLICIES / "stand_in.py").read_bytes(),
        "/etc/exabgp/exabgp_agent.py": (IMAGES / "exabgp_agent.py").read_bytes(),
    }
    files = {path: NodeFile(content, f"{name}/{path.rpartition('/')[2]}") for path, content in contents.items()}
    return replace(topology, nodes=nodes | {name: NodeSpec(name, NodeKind.INJECTOR, files=files)})


def _with_session(router: NodeSpec, asn: int, peering: Peering, stand_in: str, alarms: Collection[str]) -> NodeSpec:
    """Adds the stand-in's session settings. The policy has already made it a neighbour like those that it replaces."""
    port, config, wanted = peering.router.interface, router.files[FRR_CONF], f"TO-STAND-IN-{peering.router.interface}"
    lines = [f"! {stand_in}: ExaBGP", "! It is sent only the alarm, because ExaBGP reads slowly."]
    for ip, version in (("ip", 4), ("ipv6", 6)):
        entries = [f"permit {alarm}" for alarm in alarms if ip_network(alarm).version == version] or ["deny any"]
        lines += (f"{ip} prefix-list {wanted} seq {number} {entry}" for number, entry in enumerate(entries, start=1))
    lines += [
        "! Each of its paths starts with the ASN of the router that would have sent it.",
        "! One process has many sessions, so a hold timer would only measure the machine's load.",
        f"router bgp {asn}",
        f" no neighbor {port} enforce-first-as",
        f" neighbor {port} timers 0 0",
    ]
    for version in (4, 6):
        family = f" address-family ipv{version} unicast"
        lines += family, f"  neighbor {port} prefix-list {wanted} out", " exit-address-family"
    lines += "exit", f"interface {port}", f" ipv6 address {peering.router_address}/64", "exit"
    content = config.content + "".join(f"{line}\n" for line in lines).encode()
    return replace(router, files={**router.files, FRR_CONF: replace(config, content=content)})


def _script(stand_in: StandIn, own: list[Peering], routes: StandInRoutes, ucmp: Ucmp) -> dict[str, Any]:
    """What stand_in.py reads: the commands to start with, and those for each alarm."""
    receivers: dict[StandInRoute, list[str]] = defaultdict(list)
    count = 0
    for peering in own:
        heard = routes.heard_by(peering.router.node, frozenset(stand_in.members))
        if (count := count + len(heard)) > MAX_ROUTES:
            raise InputError(
                f"{stand_in.node.name} would have to send over {MAX_ROUTES:,} routes; "
                "let spines summarise their racks, or reduce a smaller design"
            )
        for route in heard:
            receivers[route].append(f"neighbor {peering.router_address}")
    start: list[str] = []
    alarms: dict[str, dict[str, list[str]]] = defaultdict(lambda: {"raised": [], "cleared": []})
    for route, neighbors in receivers.items():
        to, text = " , ".join(neighbors), _route_text(route, ucmp)
        quiet = f"{to} announce {text} origin igp" if route.quiet == "sent" else f"{to} withdraw {text}"
        if route.quiet == "sent":
            start.append(quiet)
        if route.alarm:
            alarms[route.alarm]["raised"].append(f"{to} announce {text} origin incomplete")
            alarms[route.alarm]["cleared"].append(quiet)
    links = {peering.router_address: peering.interface for peering in own}
    return {"address": _ADDRESS, "links": links, "start": start, "alarms": alarms}


def _route_text(route: StandInRoute, ucmp: Ucmp) -> str:
    text = (
        f"route {route.prefix} next-hop {_ADDRESS} as-path [ {' '.join(map(str, route.as_path))} ] "
        f"community [ {' '.join(route.communities)} ]"
    )
    if ucmp.rule == "none":
        return text
    bandwidth = signalled_bandwidth(route.bandwidth, ucmp.scale, route.prefix)
    return f"{text} extended-community [ {bandwidth_community(route.as_path[0], bandwidth)} ]"
