"""Headroom: the buffer that a port needs for what still arrives after it has decided to pause the far end."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import NamedTuple

from ...common.text import listed
from ...common.units import rounded_size
from ...model.design import Nic
from ...model.fabric import DEFAULT_MTU, Fabric, Link, NodeKind
from ...model.lossless import AUTO, Lossless, NodeQos, PortQos, SwitchPort
from ..sizing import BrokenRule

FIBRE_M_PER_MS = 200_000
_FRAMING = 38  # The header, the checksum, the preamble and the gap between frames.
_MACSEC_TAG = 32
_QUANTUM = 64
# How long a port may take to obey a pause, by its speed in Gb/s. SONiC's buffer manager has these from IEEE 802.3,
# annex 31B, and uses the last for 800G too.
_RESPONSE_QUANTA = {1: 2, 10: 67, 25: 80, 40: 118, 50: 147, 100: 394, 200: 453, 400: 905}


class Wire(NamedTuple):
    """What the headroom of a port depends on. A speed or a length that is None is unknown."""

    speed: int | None
    length_m: float | None
    mtu: int
    macsec: bool = False

    def at(self, port: PortQos) -> "Wire":
        return self._replace(macsec=True) if port.macsec else self


class Need(NamedTuple):
    least: int
    """What no chip can do without: all that is on the link, and never less than one frame."""
    safe: int
    """If the largest frames are in the way, and the far end takes as long as the standard allows."""


def wire_of(link: Link, mtu: int) -> Wire:
    return Wire(link.speed, max(link.length_m, link.delay_ms * FIBRE_M_PER_MS) or None, mtu, link.macsec)


def needed(
    speed: int,
    length_m: float,
    mtu: int,
    macsec: bool = False,
    macsec_delay_ms: float | None = None,
    occupancy: float = 1,
) -> Need:
    """The cable holds data both ways, the pause waits behind one frame, and the far end finishes another.

    MACsec's delay has no default. Without it, the result is a lower bound.
    """
    frame, bytes_per_ms = mtu + _FRAMING + _MACSEC_TAG * macsec, speed / 8000
    under_way = 2 * (length_m / FIBRE_M_PER_MS + (macsec_delay_ms or 0) * macsec) * bytes_per_ms
    quanta = next((each for gbps, each in _RESPONSE_QUANTA.items() if speed <= gbps * 10**9), _RESPONSE_QUANTA[400])
    return Need(ceil(max(under_way, mtu) * occupancy), ceil((under_way + 2 * frame + quanta * _QUANTUM) * occupancy))


def need_of(lossless: Lossless, node: NodeQos, port: PortQos, wire: Wire) -> Need | None:
    """Where the lab gives no length, the one that the port is set for counts. Without either, it is a lower bound."""
    if wire.speed is None:
        return None
    length = wire.length_m or port.cable_m or 0
    return needed(wire.speed, length, wire.mtu, wire.macsec, lossless.macsec_delay_ms, node.occupancy or 1)


@dataclass(frozen=True)
class PortHeadroom:
    """Ports of one switch that need the same."""

    ports: tuple[str, ...]
    count: int
    """It includes the ports for servers that are not nodes, which have no names."""
    wire: Wire
    priorities: int
    need: Need | None
    """For each lossless priority of each port."""
    given: int | str | None
    cable_m: float | None
    """The length that the ports are set for. It counts where the lab gives none."""
    lacks_macsec_delay: bool

    @property
    def is_complete(self) -> bool:
        """If not, `need` is a lower bound."""
        return bool(self.need and (self.wire.length_m or self.cable_m)) and not self.lacks_macsec_delay

    @property
    def shortfall(self) -> str:
        if self.given == AUTO and self.cable_m is not None and (self.wire.length_m or 0) > self.cable_m:
            return f"has headroom for {self.cable_m:,g} m of cable, and its link is {self.wire.length_m:,g} m long"
        if self.need and isinstance(self.given, int) and self.given < self.need.least:
            return f"has {rounded_size(self.given)} of headroom, and needs {rounded_size(self.need.safe)}"
        return ""


@dataclass(frozen=True)
class SwitchHeadroom:
    node: str
    ports: tuple[PortHeadroom, ...]
    buffer: int | None
    pool: int | None

    @property
    def total(self) -> int:
        return sum(each.need.safe * each.count * each.priorities for each in self.ports if each.need)

    @property
    def is_complete(self) -> bool:
        """Whether every speed, length and delay is known. If not, the total is a lower bound."""
        return all(each.is_complete for each in self.ports)

    @property
    def reserved(self) -> int:
        """What headroom takes from the buffer: the pool, or else what each port is given or needs."""
        sizes = ((x.given if isinstance(x.given, int) else x.need.safe if x.need else 0, x) for x in self.ports)
        return self.pool or sum(size * each.count * each.priorities for size, each in sizes)

    @property
    def is_over_buffer(self) -> bool:
        return self.buffer is not None and self.reserved > self.buffer

    @property
    def excess(self) -> str:
        """What does not fit, if anything. Ports seldom pause all at once, so a pool has to cover only the neediest."""
        if self.is_over_buffer:
            return f"headroom takes {rounded_size(self.reserved)}, and the buffer is {rounded_size(self.buffer or 0)}"
        neediest = max((each.need.least for each in self.ports if each.need), default=0)
        if self.pool and neediest > self.pool:
            return f"one port needs {rounded_size(neediest)}, and the headroom pool is {rounded_size(self.pool)}"
        return ""


def switch_headrooms(
    fabric: Fabric, lossless: Lossless, nics: Iterable[Nic] = (), names: Iterable[str] | None = None
) -> Iterator[SwitchHeadroom]:
    """For each switch that has ports with PFC, whether or not traffic uses them."""
    servers: dict[str, Counter[int]] = defaultdict(Counter)
    for nic in nics:
        if nic.server != nic.node:
            servers[nic.node][nic.speed] += 1
    wires = _wires(fabric, lossless)
    for name in fabric.nodes if names is None else names:
        if fabric.nodes[name].kind is not NodeKind.ROUTER or fabric.nodes[name].tier == 0:
            continue
        node = lossless.node(name)
        alike: dict[tuple[int, Wire], list[str]] = defaultdict(list)
        for interface, wire in wires[name].items():
            alike[id(node.ports.get(interface)), wire].append(interface)
        groups = [(node.port(own[0]), wire, own, len(own)) for (_, wire), own in alike.items()]
        groups += [(node.default, Wire(speed, None, DEFAULT_MTU), [], n) for speed, n in servers[name].items()]
        rows: dict[PortHeadroom, tuple[list[str], int]] = {}
        for port, wire, own, count in groups:
            if port.pfc:
                priority = lossless.priority if lossless.priority in port.pfc else port.pfc[0]
                given = None if port.headroom is None else port.headroom.get(priority, 0)
                need = need_of(lossless, node, port, wire.at(port))
                lacks_delay = wire.at(port).macsec and lossless.macsec_delay_ms is None
                row = PortHeadroom((), 0, wire.at(port), len(port.pfc), need, given, port.cable_m, lacks_delay)
                before, number = rows.get(row, ([], 0))
                rows[row] = [*before, *own], number + count
        if rows:
            ports = (replace(row, ports=tuple(own), count=count) for row, (own, count) in rows.items())
            yield SwitchHeadroom(name, tuple(ports), node.buffer, node.headroom_pool)


def _wires(fabric: Fabric, lossless: Lossless) -> dict[str, dict[str, Wire]]:
    wires: dict[str, dict[str, Wire]] = defaultdict(dict)
    for name, node in lossless.nodes.items():
        wires[name] = {interface: uncabled(port) for interface, port in node.switch_ports.items()}
    known: dict[object, Wire] = {}
    for link in fabric.links:
        if (wire := known.get(key := (link.speed, link.length_m, link.delay_ms, link.mtu, link.macsec))) is None:
            wire = known[key] = wire_of(link, link.mtu)
        for port in (link.a, link.b):
            own = (ports := wires[port.node]).get(port.interface)
            ports[port.interface] = wire._replace(speed=wire.speed or own.speed, mtu=own.mtu) if own else wire
    return wires


def uncabled(port: SwitchPort) -> Wire:
    return Wire(port.speed, None, port.mtu or DEFAULT_MTU)


def headroom_rules(switches: Sequence[SwitchHeadroom]) -> Iterator[BrokenRule]:
    """The design rules on headroom that a plan breaks."""
    if short := [(each.node, ports) for each in switches for ports in each.ports if ports.shortfall]:
        (node, ports), nodes = short[0], tuple(dict.fromkeys(node for node, _ in short))
        where = f"{node}:{ports.ports[0]}" if ports.ports else f"{node}'s port to a server"
        yield BrokenRule("too-little-headroom", nodes, f"{where} {ports.shortfall}{_likewise(nodes)}")
    if over := [each for each in switches if each.excess]:
        nodes = tuple(each.node for each in over)
        yield BrokenRule("headroom-over-buffer", nodes, f"on {nodes[0]}, {over[0].excess}{_likewise(nodes)}")


def _likewise(nodes: tuple[str, ...]) -> str:
    return f"; so it is on {listed(nodes[1:])}" if nodes[1:] else ""
