"""Adding an ExaBGP node to a topology, and writing routes as ExaBGP reads them."""

import re
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count

from ..analysis.frr.config import FrrConfig, parse_config
from ..common.units import format_speed
from ..model.errors import InputError, Origin
from ..model.fabric import Link, NodeKind, Port
from ..model.intent import Announcement, Injector
from ..model.topology import EXABGP_CONF, FRR_CONF, NodeFile, NodeSpec, Topology
from ..resources import IMAGES

AGENT = "/etc/exabgp/agent.py"
AGENT_SOCKET = "run/exabgp-agent.sock"
_PERMIT_ALL = "FABRICLAB-PERMIT-ALL"
_AS_TRANS = 23456
_LARGEST_BANDWIDTH = 8 * (2**32 - 256)  # The last 32-bit float that FRR can hold as bytes a second.
# ExaBGP ends on a name that it does not know, and knows fewer than FRR.
_COMMUNITY_NUMBERS = {
    "graceful-shutdown": "65535:0",
    "blackhole": "65535:666",
    "no-export": "65535:65281",
    "no-advertise": "65535:65282",
    "local-AS": "65535:65283",
    "no-peer": "65535:65284",
}


@dataclass(frozen=True)
class Peering:
    """One of an injector's links. ExaBGP names a neighbour by its address, so each link has a pair of its own."""

    router: Port
    interface: str

    @property
    def router_address(self) -> str:
        return f"fe80::{self.interface.removeprefix('eth')}:1"

    @property
    def address(self) -> str:
        return f"fe80::{self.interface.removeprefix('eth')}:2"


def peerings(injector: str, links: Iterable[Link]) -> list[Peering]:
    return [
        Peering(far, near.interface)
        for link in links
        for near, far in (link.ports, link.ports[::-1])
        if near.node == injector
    ]


def bandwidth_community(asn: int, bits_per_second: float) -> str:
    """The transitive form, in hex: FRR 10.3 gives no weight to what ExaBGP's `bandwidth:` keyword sends."""
    return "0x" + struct.pack("!HHf", 0x0004, asn if asn < 2**16 else _AS_TRANS, bits_per_second / 8).hex()


def route_text(announcement: Announcement, peering: Peering, asn: int, scale: int) -> str:
    # The next hop is spelt out, because `self` sends the router ID for an IPv4 route.
    words = [f"route {announcement.prefix} next-hop {peering.address}"]
    if announcement.as_path:
        words.append(_listed("as-path", [asn, *announcement.as_path]))
    numbers = [_COMMUNITY_NUMBERS.get(value, value) for value in announcement.communities]
    for keyword, colons in (("community", 1), ("large-community", 2)):
        if values := [value for value in numbers if value.count(":") == colons]:
            words.append(_listed(keyword, values))
    if announcement.bandwidth is not None:
        signalled = signalled_bandwidth(announcement.bandwidth, scale, announcement.prefix)
        words.append(_listed("extended-community", [bandwidth_community(asn, signalled)]))
    return " ".join(words)


def _listed(keyword: str, values: Iterable[object]) -> str:
    return f"{keyword} [ {' '.join(map(str, values))} ]"


def signalled_bandwidth(bandwidth: int, scale: int, prefix: str) -> float:
    """FRR holds whole bytes a second, in 32 bits."""
    signalled = bandwidth / scale
    if signalled > _LARGEST_BANDWIDTH or 0 < signalled < 8:
        raise InputError(
            f"{format_speed(bandwidth)} for {prefix} cannot be signalled at the lab's scale of 1:{scale}; "
            f"FRR holds from {format_speed(8 * scale)} to {format_speed(_LARGEST_BANDWIDTH * scale)} at that scale"
        )
    return signalled


def attach_injector(topology: Topology, injector: Injector, scale: int) -> Topology:
    """The topology with the ExaBGP node and its links."""
    nodes, links = dict(topology.nodes), list(topology.links)
    neighbors = []
    for number, name in enumerate(injector.attach, start=1):
        peering = Peering(_free_port(nodes[name], links), f"eth{number}")
        links.append(Link(Port(injector.name, peering.interface), peering.router))
        router_asn = _asn_of(nodes[name], injector.name)
        nodes[name] = _with_neighbor(nodes[name], router_asn, peering, injector)
        neighbors.append(
            _neighbor_text(injector, peering, router_asn, scale, router_id=f"192.0.2.{len(nodes) % 254 + 1}")
        )
    own = peerings(injector.name, links)
    arguments = " ".join(f"{peering.interface}={peering.address}" for peering in own)
    process = f"process agent {{\n  run python3 {AGENT} {arguments};\n  encoder json;\n}}\n"
    files = {
        EXABGP_CONF: NodeFile("\n".join([process, *neighbors]).encode(), f"{injector.name}/exabgp.conf"),
        AGENT: NodeFile((IMAGES / "exabgp_agent.py").read_bytes(), f"{injector.name}/agent.py"),
    }
    nodes[injector.name] = NodeSpec(injector.name, NodeKind.INJECTOR, files=files)
    return replace(topology, nodes=nodes, links=tuple(links))


def _free_port(router: NodeSpec, links: list[Link]) -> Port:
    """A port that no link or file of the router mentions. An uncabled port may have a policy in the config."""
    texts = [*(file.content for file in router.files.values()), *(line.command.encode() for line in router.exec)]
    used = {name.decode() for text in texts for name in re.findall(rb"\beth[0-9]+", text)}
    used |= {port.interface for link in links for port in link.ports if port.node == router.name}
    return next(Port(router.name, name) for number in count(1) if (name := f"eth{number}") not in used)


def _asn_of(router: NodeSpec, injector: str) -> int:
    if FRR_CONF not in router.files or (asn := _config_of(router).asn) is None:
        raise InputError(f"{injector} cannot attach to {router.name}, whose frr.conf has no `router bgp`")
    return asn


def _config_of(router: NodeSpec) -> FrrConfig:
    return parse_config(router.files[FRR_CONF].content.decode(errors="replace"))


def _route_maps(injector: Injector, config: FrrConfig) -> dict[str, str]:
    """The route-map for each direction. If FRR requires a policy and the user names none, one that permits all."""
    named = {"in": injector.route_map_in, "out": injector.route_map_out}
    by_default = not config.find("frr", "defaults", "datacenter") and not config.bgp.find(
        "no", "bgp", "ebgp-requires-policy"
    )
    demanded = not injector.peer_group and (by_default or config.bgp.find("bgp", "ebgp-requires-policy"))
    return {direction: name or _PERMIT_ALL for direction, name in named.items() if name or demanded}


def _with_neighbor(router: NodeSpec, asn: int, peering: Peering, injector: Injector) -> NodeSpec:
    port, config = peering.router.interface, router.files[FRR_CONF]
    route_maps = _route_maps(injector, _config_of(router))
    membership = f"peer-group {injector.peer_group}" if injector.peer_group else f"remote-as {injector.asn}"
    lines = [
        f"! {injector.name}: ExaBGP",
        *([f"route-map {_PERMIT_ALL} permit 10", "exit"] if _PERMIT_ALL in route_maps.values() else []),
        f"interface {port}",
        f" ipv6 address {peering.router_address}/64",
        "exit",
        f"router bgp {asn}",
        f" neighbor {port} interface {membership}",
    ]
    if injector.peer_group and not _config_of(router).bgp.find("neighbor", injector.peer_group, "remote-as"):
        lines.append(f" neighbor {port} remote-as {injector.asn}")
    for family in ("ipv4", "ipv6"):
        lines.append(f" address-family {family} unicast")
        if not injector.peer_group:  # A group's policy covers only the families that the group activates.
            lines.append(f"  neighbor {port} activate")
        # So that a changed inbound policy is applied without waiting for ExaBGP to send again.
        lines.append(f"  neighbor {port} soft-reconfiguration inbound")
        lines += [f"  neighbor {port} route-map {name} {direction}" for direction, name in route_maps.items()]
        lines.append(" exit-address-family")
    # Nothing after `end` is read as configuration.
    head = re.sub(rb"(?m)^end\s*?$", b"!", config.content).rstrip()
    content = head + "\n".join(["", *lines, "exit", ""]).encode()
    origins = config.origins[: head.count(b"\n") + 1]
    if origins:
        source = f"lines added for {injector.name}"
        origins += tuple(Origin(source, number, line.strip()) for number, line in enumerate([*lines, "exit"], 1))
    return replace(router, files={**router.files, FRR_CONF: replace(config, content=content, origins=origins)})


def _neighbor_text(injector: Injector, peering: Peering, router_asn: int, scale: int, router_id: str) -> str:
    routes = [
        f"    {route_text(announcement, peering, injector.asn, scale)};"
        for announcement in injector.announcements
        if announcement.to in (None, peering.router.node)
    ]
    api = "neighbor-changes; send { parsed; update; }"
    return neighbor_text(peering, peering.address, router_id, injector.asn, router_asn, api, routes)


def neighbor_text(
    peering: Peering, address: str, router_id: str, asn: int, router_asn: int, api: str, routes: Sequence[str] = ()
) -> str:
    """One `neighbor` block of exabgp.conf. `api` lists the messages that the `agent` process receives."""
    lines = [
        f"# {peering.router}",
        f"neighbor {peering.router_address} {{",
        f"  router-id {router_id};",
        f"  local-address {address};",
        f"  source-interface {peering.interface};",
        f"  local-as {asn};",
        f"  peer-as {router_asn};",
        "  family { ipv4 unicast; ipv6 unicast; }",
        "  capability { nexthop enable; }",
        "  nexthop { ipv4 unicast ipv6; }",
        f"  api {{ processes [ agent ]; {api} }}",
        *(["  static {", *routes, "  }"] if routes else []),
        "}",
    ]
    return "\n".join(lines) + "\n"


def injector_asn(node: NodeSpec) -> int:
    """The ASN in an injector's exabgp.conf."""
    (asn,) = set(re.findall(rb"local-as (\d+);", node.files[EXABGP_CONF].content))
    return int(asn)
