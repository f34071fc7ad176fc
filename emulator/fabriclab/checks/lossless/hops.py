"""RoCE's hops in groups that are set up alike, and faults of groups joined into findings.

A fabric of 1,000 switches has 60,000 hops and a handful of groups, so each rule looks at groups.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from ipaddress import ip_network
from typing import NamedTuple

from ...analysis.lossless.headroom import Wire, uncabled, wire_of
from ...common.text import counted, listed
from ...model.errors import Origin
from ...model.fabric import DEFAULT_MTU, NodeKind, Port
from ...model.lossless import NodeQos, PortQos
from ...model.result import Finding, Severity, SourceLine
from ..context import StepContext
from .traffic import Roce, roce_traffic

_LINES_SHOWN = 4
_RACK = "servers"
"""In place of the interface, for the ports of a rack whose servers are not nodes."""


@dataclass(eq=False)
class End:
    """One end of each hop of a group."""

    node: NodeQos
    qos: PortQos
    is_server: bool
    ports: list[Port] = field(default_factory=list)

    def cite(self, setting: str, key: int | None = None) -> list[tuple[str, Origin]]:
        origin = self.qos.origin(setting, key)
        return [(self.ports[0].node, origin)] if origin else []

    def why(self, setting: str, key: int | None = None) -> str:
        notes = self.qos.notes
        return notes.get(f"{setting}.{key}") or notes.get(setting) or notes.get("") or ""


class Hops(NamedTuple):
    """An end is None where it is outside the lab."""

    sender: End | None
    receiver: End | None
    wire: Wire


class Fault(NamedTuple):
    code: str
    message: str
    """With `{ports}` for their names."""
    ports: list[Port]
    cause: str
    advice: str
    lines: list[tuple[str, Origin]]
    severity: Severity = Severity.FAILURE
    disputed: bool = False


class Unknown(NamedTuple):
    """A setting that a rule needed. `vital` ones decide whether a switch is lossless at all."""

    what: str
    ports: list[Port]
    why: str = ""
    lines: tuple[tuple[str, Origin], ...] = ()
    vital: bool = False


def unknown(end: End, what: str, setting: str, vital: bool = False) -> Unknown:
    if end.is_server and end.qos == PortQos():
        return Unknown("the settings of the servers' NICs", end.ports)
    lines = tuple(end.cite(setting)) if end.why(setting) else ()
    return Unknown(what, end.ports, end.why(setting), lines, vital and not end.is_server)


def roce_hops(context: StepContext) -> list[Hops]:
    """For `context.shared`."""
    return hops_of(context, context.shared(roce_traffic))


def hops_of(context: StepContext, roce: Roce) -> list[Hops]:
    return [*_cabled(context, roce), *_to_absent_servers(context, roce)]


def _cabled(context: StepContext, roce: Roce) -> Iterator[Hops]:
    fabric, lossless, interfaces = context.intent.fabric, roce.lossless, context.forwarding.interfaces
    kinds: dict[tuple[int, bool, bool], int] = {}
    nodes = {}
    for name in roce.paths.at:
        node, qos = fabric.nodes[name], lossless.node(name)
        kind = id(qos), node.kind is NodeKind.HOST or node.tier == 0, node.kind is NodeKind.INJECTOR
        nodes[name] = kinds.setdefault(kind, len(kinds)), qos.ports, roce.paths.sending[name], interfaces.get(name, {})

    def end(port: Port) -> End | None:
        node = fabric.nodes[port.node]
        is_server = node.kind is NodeKind.HOST or node.tier == 0
        return None if node.kind is NodeKind.INJECTOR else End(lossless.node(port.node), lossless.at(port), is_server)

    links = fabric.links
    if context.snapshot.conditions.rewired:
        links = tuple(replace(fabric.link_at[a], a=a, b=b) for a, b in roce.paths.peer_of.items() if a < b)
    groups: dict[tuple[object, ...], tuple[list[Port], list[Port]]] = defaultdict(lambda: ([], []))
    for link in links:
        a, b = link.a, link.b
        if a.node in nodes and b.node in nodes:
            (a_kind, a_own, a_sends, a_has), (b_kind, b_own, b_sends, b_has) = nodes[a.node], nodes[b.node]
            first, second = (a_kind, id(a_own.get(a.interface))), (b_kind, id(b_own.get(b.interface)))
            held = a_has.get(a.interface) or b_has.get(b.interface)
            wire = link.speed, link.length_m, link.delay_ms, link.macsec, held.mtu if held else link.mtu
            if a.interface in a_sends:
                senders, receivers = groups[first, second, wire]
                senders.append(a)
                receivers.append(b)
            if b.interface in b_sends:
                senders, receivers = groups[second, first, wire]
                senders.append(b)
                receivers.append(a)
    for senders, receivers in groups.values():
        ends = [side and replace(side, ports=own) for own in (senders, receivers) for side in [end(own[0])]]
        held = interfaces.get(receivers[0].node, {}).get(receivers[0].interface)
        link = fabric.link_at[receivers[0]]
        own = wire_of(link, held.mtu if held else link.mtu)
        if context.intent.reduction and receivers[0].interface.startswith("bond"):
            own = own._replace(speed=None)  # It is that of a whole bundle.
        yield Hops(ends[0], ends[1], own)


def _to_absent_servers(context: StepContext, roce: Roce) -> Iterator[Hops]:
    """A lab has only a few of the servers. The ports of the others carry RoCE all the same."""
    lossless = roce.lossless
    alike: dict[tuple[int, int, Wire], End] = {}
    for port, wire in (*_access_ports(context, roce), *_racks(context, roce)):
        node, qos = lossless.node(port.node), lossless.at(port)
        alike.setdefault((id(node), id(qos), wire), End(node, qos, False)).ports.append(port)
    for (_, _, wire), switch in alike.items():
        names = [Port(f"the server on {port.node}", port.interface) for port in switch.ports]
        nic = lossless.servers if lossless.declared else PortQos()
        server = End(NodeQos(), nic, True, names) if nic else None
        yield from (Hops(server, switch, wire), Hops(switch, server, wire))


def _racks(context: StepContext, roce: Roce) -> Iterator[tuple[Port, Wire]]:
    racks, nodes = context.intent.traffic.racks, context.intent.fabric.nodes
    for each in roce.senders.roce:
        node = nodes[each.node]
        is_leaf = node.kind is NodeKind.ROUTER and node.tier != 0 and not roce.lossless.node(each.node).system
        if is_leaf and each.name in racks and each.node in roce.paths.at:
            yield Port(each.node, _RACK), Wire(racks[each.name].speed, None, DEFAULT_MTU)


_network = lru_cache(maxsize=1 << 16)(ip_network)


def _access_ports(context: StepContext, roce: Roce) -> Iterator[tuple[Port, Wire]]:
    """The ports without a cable in the lab that serve a subnet with RoCE, or the VLAN of a server that sends it."""
    fabric, switches = context.intent.fabric, {name: x for name, x in roce.lossless.nodes.items() if x.switch_ports}
    if not switches:
        return
    prefixes: dict[str, set[str]] = defaultdict(set)
    vlans: dict[str, set[int | None]] = defaultdict(set)
    for each in roce.senders.roce:
        for key in (each.tenant, each.vrf) if each.vrf else (each.tenant,):
            prefixes[key].update(each.prefixes)
        for far in (fabric.peer_of[port] for port in fabric.ports_of[each.node] if each.node not in switches):
            if own := roce.lossless.node(far.node).switch_ports.get(far.interface):
                vlans[far.node].add(own.vlan)

    @lru_cache(maxsize=None)  # noqa: UP033
    def has_roce(vrf: str, subnet: str) -> bool:
        return subnet in prefixes[vrf] or any(_network(subnet).overlaps(_network(each)) for each in prefixes[vrf])

    for name, switch in switches.items():
        for interface, own in switch.switch_ports.items() if name in roce.paths.at else ():
            if (port := Port(name, interface)) not in fabric.link_at:
                same_vlan = not own.subnets and own.vlan is not None and own.vlan in vlans[name]
                if same_vlan or any(has_roce(*each) for each in own.subnets):
                    yield port, uncabled(own)


def joined(faults: Iterable[Fault]) -> Iterator[Finding]:
    """One finding for the faults with one cause in one file."""
    alike: dict[object, list[Fault]] = defaultdict(list)
    for each in faults:
        alike[each.code, each.severity, each.message, each.cause, each.lines[0][1].file if each.lines else ""].append(
            each
        )
    for group in alike.values():
        first, ports = group[0], _in_order(port for each in group for port in each.ports)
        yield Finding(
            first.code,
            first.severity,
            _nodes(ports),
            first.message.replace("{ports}", _names(ports)),
            cause=first.cause,
            advice=first.advice,
            locations=_locations((line for each in group for line in each.lines), first.disputed),
        )


def unknown_findings(unknowns: Iterable[Unknown]) -> Iterator[Finding]:
    """One error for the switches of which it is unknown whether they are lossless, and one warning for the rest."""
    by_subject: dict[bool, dict[tuple[str, str], list[Unknown]]] = {True: defaultdict(list), False: defaultdict(list)}
    for each in unknowns:
        by_subject[each.vital][each.what, each.why].append(each)
    for vital, subjects in by_subject.items():
        causes, everywhere = [], []
        for (what, why), group in subjects.items():
            # What is unknown for no special reason has no ports named, so that every step gives the same warning.
            ports = _in_order(port for each in group if vital or why or each.lines for port in each.ports)
            everywhere += ports
            causes.append(what + (f" at {_names(ports, 2)}" if ports else "") + (f" ({why})" if why else ""))
        if causes:
            subject = f"whether RoCE is lossless at {_names(_in_order(everywhere))}" if vital else ""
            yield Finding(
                "lossless-unknown",
                Severity.ERROR if vital else Severity.WARNING,
                _nodes(everywhere),
                f"it is unknown {subject}" if vital else f"{counted(len(causes), 'unknown setting')} went unchecked",
                cause="; ".join(causes),
                advice="give what you know in the lab file, under `lossless` and `links`",
                locations=_locations(line for group in subjects.values() for each in group for line in each.lines),
            )


def _in_order(ports: Iterable[Port]) -> list[Port]:
    return list({(port.node, port.interface): port for port in ports}.values())


def _names(ports: list[Port], limit: int = 3) -> str:
    shown = [str(port).removesuffix(":") for port in ports[: limit + 1]]
    return (
        listed(shown, limit)
        if len(ports) <= limit + 1
        else f"{', '.join(shown[:limit])} and {len(ports) - limit:,} more"
    )


def _nodes(ports: Iterable[Port]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(port.node.rpartition(" ")[2] for port in ports))


def _locations(lines: Iterable[tuple[str, Origin]], disputed: bool = False) -> tuple[SourceLine, ...]:
    once: dict[tuple[str, int], SourceLine] = {}
    for node, origin in lines:
        line = SourceLine(node.rpartition(" ")[2], origin.file, origin.line, origin.text, disputed=disputed)
        once.setdefault((origin.file, origin.line), line)
    return tuple(once.values())[:_LINES_SHOWN]
