"""Ports that the files show to be neighbours, and that no cable joins.

Their session would otherwise count as one to a router outside the lab, and redundancy hides the missing link.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import combinations, product

from ...analysis.frr.config import parse_asn, parse_config
from ...analysis.intent.addresses import InterfaceAddress, parse_addresses
from ...model.errors import Origin
from ...model.fabric import Link, Port
from ...model.recording import Problem
from .switch import Device, Switch
from .wiring import Wiring

_POINT_TO_POINT = 4
"""The addresses in a /30 or a /126."""


@dataclass(frozen=True)
class _Neighbor:
    """Of unnumbered BGP."""

    own_as: int | None
    remote_as: str
    origin: Origin

    def accepts(self, other: "_Neighbor") -> bool:
        by_word = {"external": other.own_as != self.own_as, "internal": other.own_as == self.own_as, "auto": True}
        return by_word.get(self.remote_as, parse_asn(self.remote_as) == other.own_as)


@dataclass(eq=False)
class _End:
    """A port or a bond, with its sub-interfaces."""

    port: Port
    device: Device
    has_cable: bool = False
    is_bridged: bool = False
    is_configured_in_frr: bool = False
    addresses: dict[InterfaceAddress, Origin] = field(default_factory=dict)
    """Those that can be used: an interface that is shut down has none, and no neighbours."""
    neighbors: list[_Neighbor] = field(default_factory=list)


_Pair = tuple[tuple[_End, Origin], tuple[_End, Origin], str]
"""Two ends, each with the line that shows it, and what the lines show."""


def missing_cables(switches: dict[str, Switch], wiring: Wiring) -> Iterator[Problem]:
    ends = {port: end for switch in switches.values() for port, end in _ends(switch).items()}
    for port in (*wiring.outside, *(port for link in wiring.links for port in link.ports)):
        ends[port].has_cable = True
    every = [*dict.fromkeys(ends.values())]
    loose: dict[str, list[_End]] = defaultdict(list)
    for end in (each for each in every if each.neighbors and not each.has_cable):
        loose[end.port.node].append(end)
    idle = [link for link in wiring.links if _carries_nothing(ends[link.a], ends[link.b])]
    joined = {frozenset(port.node for port in link.ports) for link in wiring.links}
    found: set[_End] = set()
    for *pair, reason in (
        *_in_one_subnet(every),
        *_peer_links(switches, every),
        *_beside_idle_cables(loose, idle),
        *_by_as_number(loose, joined),
    ):
        (near, _), (far, _) = pair
        if found.isdisjoint((near, far)):
            found |= {near, far}
            cause = f"no cable joins {near.port} and {far.port}, though {reason}"
            yield from (Problem("missing-cable", end.port.node, cause, at.text, at.location) for end, at in pair)


def _ends(switch: Switch) -> dict[Port, _End]:
    """By each interface that rests on the end, or is a member of it."""
    devices, config = switch.devices, parse_config("\n".join(line.text for line in switch.frr))
    tops: dict[str, _End] = {}
    ends: dict[str, _End] = {}
    for name, device in devices.items():
        # A plain frr.conf shows a sub-interface only by its name.
        top = devices.get(device.parent or name.rpartition(".")[0], device)
        master = devices.get(top.master or "")
        top = master if master and master.kind == "bond" else top
        if top.kind in ("port", "bond"):
            ends[name] = tops.setdefault(top.name, _End(Port(switch.name, top.name), top))
            ends[name].is_bridged |= device.master in devices and devices[device.master or ""].kind == "bridge"
    inside = [each for each in config.statements if each.within("interface") and each.block[1:]]
    shut = {each.block[1] for each in inside if each.starts("shutdown")}
    shut |= {name for name, device in devices.items() if not device.up}
    usable = {name: end for name, end in ends.items() if shut.isdisjoint((name, end.device.name))}
    for name, end in usable.items():
        end.addresses |= {x: at for text, at in devices[name].addresses.items() for x in parse_addresses([text])}
    for line in (each for each in inside if each.block[1] in usable):
        end = usable[line.block[1]]
        end.is_configured_in_frr |= not {"ospf", "ospf6", "isis", "openfabric"}.isdisjoint(line.words[:3])
        if line.words[1:2] == ("address",):
            end.addresses |= dict.fromkeys(parse_addresses(line.words[2:3]), switch.frr[line.line - 1].origin)
    for instance in map(config.in_vrf, config.instances):
        for name in instance.neighbors.keys() & usable.keys():
            remote = instance.neighbor_setting(name, "remote-as")
            if remote and not instance.neighbor_setting(name, "shutdown"):
                own = min(each.line for each in instance.neighbors[name] if each.words[1] == name)
                neighbor = _Neighbor(instance.asn, remote.after("remote-as") or "", switch.frr[own - 1].origin)
                usable[name].neighbors.append(neighbor)
    return {Port(switch.name, name): end for name, end in ends.items()}


def _in_one_subnet(ends: Iterable[_End]) -> Iterator[_Pair]:
    """Two ports that both lead out of the lab may meet there, through a firewall or an optical line."""
    holders: dict[object, dict[_End, InterfaceAddress]] = defaultdict(dict)
    for end in ends:
        for address in (each for each in end.addresses if each.network.num_addresses <= _POINT_TO_POINT):
            holders[address.network][end] = address
    for subnet, held in holders.items():
        if len(held) == len({*held.values()}) == len({end.port.node for end in held}) == 2:
            near, far = ((end, end.addresses[address]) for end, address in held.items())
            if not all(end.has_cable for end in held):
                yield near, far, f"they are the two ends of {subnet}"


def _peer_links(switches: dict[str, Switch], ends: Iterable[_End]) -> Iterator[_Pair]:
    sharing: dict[str, list[_End]] = defaultdict(list)
    for end in (each for each in ends if each.device.is_peer_link and each.device.up and not each.has_cable):
        bonds = switches[end.port.node].devices.values()
        for mac in sorted({each.system_mac for each in bonds if each.system_mac}):
            sharing[mac].append(end)
    for near, far in (pair for pair in sharing.values() if len(pair) == 2):
        yield (near, near.device.origin), (far, far.device.origin), "they are the peer link of an MLAG pair"


def _carries_nothing(near: _End, far: _End) -> bool:
    """A session on one end only is left to the check of sessions, which can say more about it."""
    shares_a_subnet = {each.network for each in near.addresses} & {each.network for each in far.addresses}
    is_routed = all(each.is_configured_in_frr for each in (near, far)) or near.neighbors or far.neighbors
    return not (shares_a_subnet or is_routed or (near.is_bridged and far.is_bridged))


def _beside_idle_cables(loose: dict[str, list[_End]], idle: list[Link]) -> Iterator[_Pair]:
    for link in idle:
        reason = f"each has a BGP neighbour; the cable {link} carries nothing, so it may belong there"
        for near, far in _agreeing(loose.get(link.a.node, []), loose.get(link.b.node, [])):
            yield near, far, reason
            break


def _by_as_number(loose: dict[str, list[_End]], joined: set[frozenset[str]]) -> Iterator[_Pair]:
    """Switches share AS numbers, and ports wait for future ones. So each must be the other's only match."""
    numbered = {name for name, ends in loose.items() if any(parse_asn(x.neighbors[0].remote_as) for x in ends)}
    # Ports that ask for the same count as one, or a large fabric would have millions of pairs.
    kinds = {name: [*{x.neighbors[0].remote_as: x for x in ends[::-1]}.values()] for name, ends in loose.items()}
    pairs = [
        (near, far)
        for first, second in (combinations(loose, 2) if numbered else ())
        if {first, second} & numbered and frozenset((first, second)) not in joined
        for near, far in _agreeing(kinds[first], kinds[second])
        if _names_another_as(near[0]) or _names_another_as(far[0])
    ]
    matches: dict[_End, int] = defaultdict(int)
    for end, _ in (each for pair in pairs for each in pair):
        matches[end] += 1
    for near, far in pairs:
        if matches[near[0]] == matches[far[0]] == 1:
            yield near, far, "each has a BGP neighbour, and by their AS numbers only the other can be it"


def _names_another_as(end: _End) -> bool:
    return parse_asn(end.neighbors[0].remote_as) not in (None, end.neighbors[0].own_as)


def _agreeing(first: list[_End], second: list[_End]) -> Iterator[tuple[tuple[_End, Origin], tuple[_End, Origin]]]:
    for near, far in product(first, second):
        own, theirs = near.neighbors[0], far.neighbors[0]
        if own.accepts(theirs) and theirs.accepts(own):
            yield (near, own.origin), (far, theirs.origin)
