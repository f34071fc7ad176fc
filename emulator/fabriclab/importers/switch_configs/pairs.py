"""Switches that share a bond, under multihoming or MLAG, and the settings on which they disagree.

Traffic seldom shows such a mistake: the far end bundles one switch's links and leaves the other's idle.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

from ...analysis.frr.config import parse_config
from ...common.groups import Groups
from ...common.text import counted, listed
from ...model.errors import Origin
from ...model.fabric import Port
from ...model.recording import Problem
from .segments import Segments
from .switch import Device, Switch
from .wiring import Wiring

_LACP = "802.3ad"


class _Setting(NamedTuple):
    value: object
    origin: Origin


@dataclass(eq=False)
class _Leg:
    """One switch's part of what may be a shared bond."""

    port: Port
    device: Device
    identity: dict[str, _Setting]
    """What makes it one bond with another switch's."""
    devices: set[str] = field(default_factory=set)
    """The devices that it is cabled to."""

    @property
    def is_shared(self) -> bool:
        return bool(self.device.system_mac) or "segment ID" in self.identity

    @property
    def key(self) -> frozenset[tuple[str, object]]:
        return frozenset((name, each.value) for name, each in self.identity.items())

    @property
    def vlans(self) -> set[int | None]:
        return {self.device.untagged, *self.device.tagged} - {1, None}


def disagreements(switches: dict[str, Switch], wiring: Wiring, segments: Segments) -> list[Problem]:
    return list(_Pairs(switches, wiring, segments).problems())


class _Pairs:
    def __init__(self, switches: dict[str, Switch], wiring: Wiring, segments: Segments) -> None:
        self._switches, self._segments = switches, segments
        self._legs = {leg.port: leg for switch in switches.values() for leg in _legs(switch)}
        self._at_server: dict[str, dict[_Leg, None]] = defaultdict(dict)
        self._at_bond: dict[Port, dict[_Leg, None]] = defaultdict(dict)
        self._peers: dict[tuple[str, str], None] = {}
        for near, far in wiring.outside.items():
            if far.node not in switches:
                self._at_server[far.node][self._cabled(near, far)] = None
        for near, far in (ends for link in wiring.links for ends in ((link.a, link.b), (link.b, link.a))):
            leg, top = self._cabled(near, far), segments.top(far)
            if top.kind == "bond" and top.bond_mode == _LACP:
                self._at_bond[Port(far.node, top.name)][leg] = None
            if leg.device.is_peer_link and top.is_peer_link and near.node < far.node:
                self._peers[near.node, far.node] = None
        self._paired = Groups()
        for pair in self._peers:
            self._paired.join(*pair)
        self._partners = self._find_partners()
        self._together = {*self._peers, *((a.port.node, b.port.node) for a, own in self._partners.items() for b in own)}

    def _cabled(self, near: Port, far: Port) -> _Leg:
        leg = self._legs[Port(near.node, self._segments.top(near).name)]
        leg.devices.add(far.node)
        return leg

    def _find_partners(self) -> dict[_Leg, list[_Leg]]:
        """Several MLAG pairs may use one MAC and the same IDs. An Ethernet segment is one in the whole fabric."""
        alike: dict[object, list[_Leg]] = defaultdict(list)
        with_peers = {name for pair in self._peers for name in pair}
        for leg in (each for each in self._legs.values() if each.is_shared):
            is_local = leg.port.node in with_peers and "segment ID" not in leg.identity
            alike[leg.key, is_local and self._paired.of(leg.port.node)].append(leg)
        return {leg: [x for x in own if x.port.node != leg.port.node] for own in alike.values() for leg in own}

    def problems(self) -> Iterator[Problem]:
        meant = {frozenset(pair): sorted(pair, key=lambda leg: leg.port) for pair in self._meant_as_one()}
        found: dict[tuple[str, tuple[str, Origin], tuple[str, Origin]], list[str]] = defaultdict(list)
        for first, second in meant.values():
            if difference := self._difference(first, second):
                what, own, theirs = difference
                server = min(first.devices & second.devices, default=None)
                bond = f"{first.port} with {second.port}" + (f" (to {server})" if server else "")
                found[what, (first.port.node, own), (second.port.node, theirs)].append(bond)
        for (what, *ends), bonds in found.items():
            yield from _mismatch(f"the {what} differs in {counted(len(bonds), 'bond')}: {listed(bonds)}", *ends)
        for pair in self._peers:
            yield from self._tunnel_addresses(*pair)
        joined = {leg for pair in meant for leg in pair}
        if lone := [str(leg.port) for leg in self._partners if leg not in joined]:
            text = f"no other switch of the lab shares {listed(lone)}, so nothing shows that the far end can bundle it"
            yield Problem("not-emulated", "", "a bond is shared only if its system MAC and its ID are the same", text)

    def _meant_as_one(self) -> Iterator[tuple[_Leg, _Leg]]:
        for legs in self._at_bond.values():
            yield from ((a, b) for a, b in combinations(legs, 2) if a.port.node != b.port.node)
        for legs in self._at_server.values():
            yield from self._of_one_server([*legs])
        by_name: dict[str, list[_Leg]] = defaultdict(list)
        for leg in (each for each in self._legs.values() if each.device.kind == "bond"):
            by_name[leg.port.interface] += [] if self._partners.get(leg) else [leg]
        for leg, partners in self._partners.items():
            # The cabling knows better than the IDs.
            yield from ((leg, each) for each in partners if not _lead_apart(leg, each) or leg.vlans == each.vlans)
            yield from ((leg, each) for each in ([] if partners else self._namesakes(leg, by_name[leg.port.interface])))

    def _of_one_server(self, legs: list[_Leg]) -> Iterator[tuple[_Leg, _Leg]]:
        """A server may have several bonds, so only the legs that are left over are matched with each other."""
        left = [leg for leg in legs if not any(each in legs for each in self._partners.get(leg, ()))]
        for leg in (each for each in left if each.is_shared):
            alike = [each for each in legs if each.port.node != leg.port.node and _are_alike(leg, each)]
            named = [each for each in alike if each.port.interface == leg.port.interface]
            others = [] if self._partners[leg] else [each for each in alike if each in left]
            yield from ((leg, each) for each in (named or others)[:1])

    def _namesakes(self, leg: _Leg, lone: list[_Leg]) -> list[_Leg]:
        """Without cables: the bond of that name on the pair's other switch, or the only one that is like it."""
        node = leg.port.node
        others = [each for each in lone if each.port.node != node and not (leg.devices and each.devices)]
        paired = [each for each in others if {(node, each.port.node), (each.port.node, node)} & self._together]
        alike = [each for each in others if each.is_shared and each.vlans == leg.vlans and each.key & leg.key]
        return paired or (alike if len(alike) == 1 else [])

    def _difference(self, first: _Leg, second: _Leg) -> tuple[str, Origin, Origin] | None:
        for name in first.identity | second.identity:
            own, theirs = (each.identity.get(name, _Setting(None, each.device.origin)) for each in (first, second))
            if own.value != theirs.value:
                return name, own.origin, theirs.origin
        # Each switch may have its own number for a VNI's VLAN.
        native = [self._segments.carried(each.port).get(None) for each in (first, second)]
        vnis = {each and self._segments.vnis.get(each) for each in native}
        if first.device.untagged != second.device.untagged and (None in vnis or len(vnis) > 1):
            return "untagged VLAN", first.device.origin_of("untagged"), second.device.origin_of("untagged")
        return None

    def _tunnel_addresses(self, *pair: str) -> Iterator[Problem]:
        tunnels = ((each for each in self._switches[name].devices.values() if each.local) for name in pair)
        own, theirs = (next(each, None) for each in tunnels)
        if own and theirs and own.local != theirs.local:
            cause = f"an MLAG pair is one VTEP, but its tunnels start at {own.local} and at {theirs.local}"
            yield from _mismatch(cause, (pair[0], own.origin_of("local")), (pair[1], theirs.origin_of("local")))


def _legs(switch: Switch) -> Iterator[_Leg]:
    config = parse_config("\n".join(line.text for line in switch.frr))
    stated = {
        (line.block[1], line.words[2]): _Setting(line.words[-1].lower(), switch.frr[line.line - 1].origin)
        for line in config.find("evpn", "mh")
        if line.within("interface") and len(line.block) > 1 and len(line.words) > 3
    }
    for device in switch.devices.values():
        identity = {}
        if device.kind == "port" or (device.kind == "bond" and device.bond_mode == _LACP):
            identity["system MAC"] = _Setting(device.system_mac or switch.name, device.origin_of("system_mac"))
        if device.mlag_id:
            identity["MLAG ID"] = _Setting(device.mlag_id, device.origin_of("mlag_id"))
        if number := stated.get((device.name, "es-id")):
            identity["segment ID"] = number
            # A whole identifier of ten bytes is not made from the MAC.
            if ":" not in str(number.value) and (mac := stated.get((device.name, "es-sys-mac"))):
                identity["segment's MAC"] = mac
        yield _Leg(Port(switch.name, device.name), device, identity)


def _lead_apart(first: _Leg, second: _Leg) -> bool:
    return bool(first.devices and second.devices and first.devices.isdisjoint(second.devices))


def _are_alike(shared: _Leg, other: _Leg) -> bool:
    return bool(shared.vlans & other.vlans or shared.key & other.key)


def _mismatch(cause: str, *ends: tuple[str, Origin]) -> Iterator[Problem]:
    return (Problem("pair-mismatch", node, cause, origin.text, origin.location) for node, origin in ends)
