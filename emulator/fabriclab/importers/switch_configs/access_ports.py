"""Access ports that the files show to be in the wrong VLAN. A test server follows its port, so it cannot find them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from itertools import combinations
from typing import NamedTuple

from ...common.text import counted, listed
from ...model.fabric import Port
from ...model.recording import Problem
from .segments import Segment, Segments
from .switch import Device, Switch
from .wiring import Wiring


class _Access(NamedTuple):
    port: Port
    """The port, or its bond."""
    device: Device
    segment: Segment
    far: Port | None


def wrong_vlans(
    switches: dict[str, Switch], wiring: Wiring, segments: Segments, declared: Collection[Port]
) -> list[Problem]:
    """`declared` has the ports of the servers whose addresses the lab file gives. Their traffic is the better test."""
    return list(_AccessPorts(switches, wiring, segments, declared).problems())


class _AccessPorts:
    def __init__(
        self, switches: dict[str, Switch], wiring: Wiring, segments: Segments, declared: Collection[Port]
    ) -> None:
        self._switches, self._segments = switches, segments
        self._with_servers = {near.node for near in wiring.outside}
        self._served = {segments.domain(each) for each in (*segments.vnis, *(x.segment for x in segments.gateways))}
        linked = {self._top(port) for link in wiring.links for port in link.ports}
        far = {self._top(near): each for near, each in wiring.outside.items()}
        given = set(map(self._top, declared))
        ports = (
            Port(name, x.name) for name, each in switches.items() for x in each.devices.values() if x.kind == "port"
        )
        self._edge = [port for port in dict.fromkeys(map(self._top, ports)) if port not in linked]
        self._ports = [
            _Access(port, device, segments.carried(port)[None], far.get(port))
            for port in self._edge
            if (device := segments.top(port)).up and device.untagged and not device.tagged
            if port not in given and not device.is_peer_link
        ]

    def _top(self, port: Port) -> Port:
        return Port(port.node, self._segments.top(port).name)

    def problems(self) -> Iterator[Problem]:
        yield from self._in_unserved_vlans()
        yield from self._unlike_their_other_legs()
        if self._ports:
            names = listed(str(each.port) for each in self._ports)
            text = (
                f"whether {counted(len(self._ports), 'access port')} should be in another VLAN was not checked: {names}"
            )
            yield Problem("not-emulated", "", "the configs do not give servers' subnets; `servers` does", text)

    def _in_unserved_vlans(self) -> Iterator[Problem]:
        """A VLAN without a gateway or a VNI may be meant to join a few servers, or to park unused ports."""
        domain = self._segments.domain
        unserved = [each for each in self._ports if each.segment.vlan != 1 and domain(each.segment) not in self._served]
        users: dict[object, set[object]] = defaultdict(set)
        for port in self._edge if unserved else ():
            device = self._segments.top(port)
            for segment in () if device.is_peer_link else self._segments.carried(port).values():
                users[domain(segment)].add((device.lacp_system, device.name) if device.system_mac else port)
        for port, device, segment, far in unserved:
            listing = self._switches[port.node].devices[segment.device].vlans
            start = f"{port} is in VLAN {segment.vlan}, which has no gateway"
            if listing and segment.vlan not in listing:
                yield _wrong(port, device, f"{start} and no VNI, and is not among the VLANs of {segment.device}")
            elif len(users[domain(segment)]) == 1 and (far or port.node not in self._with_servers):
                yield _wrong(port, device, f"{start}, no VNI and no other port")

    def _unlike_their_other_legs(self) -> Iterator[Problem]:
        """Two ports of a server may be meant for two networks. The other servers that are cabled alike show that."""
        servers = defaultdict(list)
        for each in self._ports:
            if each.far and each.far.node not in self._switches and not each.device.system_mac:
                servers[each.far.node].append((each.port.node, each.far.interface, each))
        pairs = [
            (server, (*first[:2], *second[:2]), first[2], second[2])
            for server, legs in servers.items()
            for first, second in combinations(sorted(legs, key=lambda leg: leg[:2]), 2)
            if first[0] != second[0]
        ]
        counts = Counter((cabling, self._agree(first, second)) for _, cabling, first, second in pairs)
        named = set()
        for server, cabling, first, second in pairs:
            agreeing, differing = counts[cabling, True], counts[cabling, False] - 1
            is_alone = not (agreeing or differing) and first.port.interface == second.port.interface
            if server not in named and not self._agree(first, second) and (agreeing > differing or is_alone):
                named.add(server)
                legs = " and ".join(f"VLAN {each.segment.vlan} on {each.port}" for each in (first, second))
                cause = f"{server} has {legs}" + ("" if is_alone else ", unlike the servers that are cabled as it is")
                yield from (_wrong(each.port, each.device, cause, is_alone) for each in (first, second))

    def _agree(self, first: _Access, second: _Access) -> bool:
        domain = self._segments.domain
        return first.segment.vlan == second.segment.vlan or domain(first.segment) == domain(second.segment)


def _wrong(port: Port, device: Device, cause: str, is_doubtful: bool = False) -> Problem:
    origin = device.origin_of("untagged")
    return Problem("odd-vlan" if is_doubtful else "wrong-vlan", port.node, cause, origin.text, origin.location)
