"""Why an OSPF adjacency is down, and why OSPF does not carry an address."""

from ipaddress import ip_address

from ...analysis.frr.config import Statement
from ...analysis.frr.routers import config_of, router_of
from ...analysis.intent.addresses import InterfaceAddress, parse_addresses
from ...model.fabric import Port
from ...model.kernel import vrf_of
from ...model.recording import Snapshot
from ..context import Cause, StepContext
from .addresses import addresses_of, facing, given_to_another, holders, mtu_lines
from .lines import Lines, address_lines, block, config_lines, either, lacking, no_address

_COMMANDS = {"OSPF": ("ip", "ospf"), "OSPFv3": ("ipv6", "ospf6")}
_DEFAULTS = {"hello-interval": "10", "dead-interval": "40", "network": "broadcast"}
_KEYS = ("authentication", "authentication-key", "message-digest-key")


def why_no_adjacency(context: StepContext, protocol: str, first: Port, second: Port) -> Cause | None:
    """The first setting on which two interfaces that both send hellos disagree."""
    snapshot, ports = context.snapshot, (first, second)

    def differ(what: str, values: list[object], lines: Lines) -> Cause:
        text = f"{what} is {values[0]} on {first} and {values[1]} on {second}"
        return Cause("adjacency-down", text, "make the two equal", (first.node, second.node), lines)

    if protocol not in _COMMANDS:
        return None
    if protocol == "OSPF" and (cause := _other_subnets(context, first, second)):
        return cause
    areas = [_area_line(snapshot, port, protocol) for port in ports]
    numbers: list[object] = [_area_number(line) for line in areas if line]
    if len(set(numbers)) == 2:
        lines = (config_lines(snapshot, port.node, [line]) for port, line in zip(ports, areas, strict=True))
        return differ("the area", numbers, either(*lines))
    for keyword in (*_DEFAULTS, *_KEYS):
        found = [_setting(snapshot, port, protocol, keyword) for port in ports]
        values: list[object] = [" ".join(line.words[3:]) or "on" if line else _DEFAULTS.get(keyword) for line in found]
        if values[0] != values[1]:
            sides = (
                config_lines(snapshot, port.node, [line])
                or lacking(block(snapshot, port.node, "interface", port.interface))
                for port, line in zip(ports, found, strict=True)
            )
            if keyword in _KEYS:
                text = f"{first} and {second} differ in `{keyword}`"
                return Cause("adjacency-down", text, "make the two equal", (first.node, second.node), either(*sides))
            return differ(f"`{keyword}`", values, either(*sides))
    mtus = sorted(snapshot.nodes[port.node].kernel.interfaces[port.interface].mtu for port in ports)
    if mtus[0] != mtus[1]:
        text = f"their MTUs are {mtus[0]} and {mtus[1]}"
        return Cause(
            "adjacency-down", text, "make the two equal", (first.node, second.node), mtu_lines(snapshot, *ports)
        )
    return None


def _other_subnets(context: StepContext, first: Port, second: Port) -> Cause | None:
    snapshot = context.snapshot
    near, far = (addresses_of(snapshot, port, 4) for port in (first, second))
    if not near or not far or any(a.network == b.network and a != b for a in near for b in far):
        return None
    if near[0].network.prefixlen == far[0].network.prefixlen == 32:
        return None
    lines = either(address_lines(snapshot, first, near[0]), address_lines(snapshot, second, far[0]))
    text = f"{first} has {near[0]}, and {second} has {far[0]}"
    return Cause("adjacency-down", text, "give them two addresses of one subnet", (first.node, second.node), lines)


def _setting(snapshot: Snapshot, port: Port, protocol: str, keyword: str) -> Statement | None:
    lines = config_of(snapshot, port.node).find(*_COMMANDS[protocol], keyword)
    return next((line for line in reversed(lines) if line.within("interface", port.interface)), None)


def _area_line(
    snapshot: Snapshot, port: Port, protocol: str, address: InterfaceAddress | None = None
) -> Statement | None:
    """The line that puts an interface in an area."""
    if line := _setting(snapshot, port, protocol, "area"):
        return line
    own = [address] if address else addresses_of(snapshot, port, 4) if protocol == "OSPF" else []
    vrf = vrf_of(snapshot.nodes[port.node].kernel.interfaces, port.interface)
    networks = (line for line in config_of(snapshot, port.node).find("network") if line.within("router", "ospf"))
    networks = (line for line in networks if (line.vrf or "") == vrf)
    covering = (
        line
        for line in networks
        if line.words[1:2] == ("0.0.0.0/0",)
        or any(each.ip in prefix.network for prefix in parse_addresses(line.words[1:2]) for each in own)
    )
    return max(covering, key=lambda line: int(line.words[1].partition("/")[2] or 0), default=None)


def is_in_ospf(snapshot: Snapshot, port: Port, address: InterfaceAddress) -> bool:
    return address.version == 4 and _area_line(snapshot, port, "OSPF", address) is not None


def _area_number(line: Statement) -> str:
    area = line.after("area") or ""
    return str(int(ip_address(area))) if parse_addresses([area]) and "." in area else area.replace("0.0.0.0", "0")


def not_in_ospf(context: StepContext, node: str, owner: str, address: str) -> Cause | None:
    """Why a router has no OSPF route to a loopback address of another, where both are configured for OSPF."""
    snapshot = context.snapshot
    if ":" in address or not all(block(snapshot, each, "router", "ospf") for each in (node, owner)):
        return None
    for name in (owner, node):
        if (router := router_of(snapshot, name)) and "ospfd" not in router.daemons:
            return _ospfd_off(snapshot, name)
    for port, own in holders(context, owner, address):
        redistributes = any(each.within("router", "ospf") for each in config_of(snapshot, owner).find("redistribute"))
        if not _area_line(snapshot, port, "OSPF", own) and not redistributes:
            text = f"{owner} has {own} on {port.interface}, and no `network` line of its OSPF covers it"
            lines = (*_ospf_networks(snapshot, owner), *address_lines(snapshot, port, own))
            return Cause("not-originated", text, f"add `network {own.network} area ...` on {owner}", (owner,), lines)
    return next(filter(None, (_isolated(context, name) for name in (owner, node))), None)


def _ospfd_off(snapshot: Snapshot, node: str) -> Cause | None:
    if node in snapshot.deaths or (node, "ospfd") in snapshot.conditions.crashed:
        return Cause("daemon-not-running", f"ospfd on {node} has died", None, (node,))
    text = f"{node} has an OSPF config, but does not run ospfd"
    return Cause("daemon-not-running", text, f"set ospfd=yes in {node}'s daemons file", (node,))


def _ospf_networks(snapshot: Snapshot, node: str) -> Lines:
    return lacking(block(snapshot, node, "router", "ospf"))


def _isolated(context: StepContext, node: str) -> Cause | None:
    """Why a router has no adjacency at all."""
    snapshot = context.snapshot
    own = _adjacencies(snapshot, node)
    if any(own.values()):
        return None
    for port in context.intent.fabric.ports_of[node]:
        speakers = [far for far in facing(context, port) if far.interface in _adjacencies(snapshot, far.node)]
        if not speakers or not context.cabling.works(port):
            continue
        if port.interface in own:
            cause = why_no_adjacency(context, "OSPF", *sorted((port, speakers[0]), key=str))
        else:
            cause = _silent(context, port, speakers[0])
        if cause:
            return cause
    return None


def _adjacencies(snapshot: Snapshot, node: str) -> dict[str, int]:
    router = router_of(snapshot, node)
    return router.adjacencies.get("OSPF", {}) if router else {}


def _silent(context: StepContext, port: Port, far: Port) -> Cause | None:
    snapshot, node = context.snapshot, port.node
    text = f"{far} sends OSPF hellos, and {port} does not"
    if not addresses_of(snapshot, port, 4):
        moved = given_to_another(context, port, 4)
        lines = no_address(snapshot, port)
        return moved or Cause("adjacency-down", f"{text}: it has no address", "give it one", (node,), lines)
    if not _area_line(snapshot, port, "OSPF"):
        advice = f"add a `network` line that covers {addresses_of(snapshot, port, 4)[0].ip} on {node}"
        return Cause("adjacency-down", f"{text}: it is in no area", advice, (node,), _ospf_networks(snapshot, node))
    passive = config_of(snapshot, node).find("passive-interface")
    named = [
        _setting(snapshot, port, "OSPF", "passive"),
        *(x for x in passive if {port.interface, "default"} & {*x.words}),
    ]
    if lines := config_lines(snapshot, node, named):
        return Cause("adjacency-down", f"{text}: it is passive", "remove that line", (node,), lines)
    return None
