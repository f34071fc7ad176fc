"""Servers, which have no configs: those whose addresses the lab file gives, and test servers on other access ports.

A subnet on one switch is an endpoint without any server. One that spans switches is proved only by hosts on both sides,
and one that EVPN knows only by its hosts needs a host.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from ipaddress import IPv4Network, ip_interface

from ...analysis.frr.config import parse_config
from ...analysis.intent.addresses import InterfaceAddress
from ...common.groups import Groups
from ...common.text import suggestion
from ...model.errors import SettingError
from ...model.fabric import DEFAULT_MTU, Link, NodeKind, Port
from ...model.topology import ExecLine, NodeSpec
from ...render.tenants import LAST_RESORT
from .nodes import bond_type
from .segments import Gateway, Network, Segment, Segments
from .switch import Device, Switch
from .wiring import Wiring, node_name

_BENCHMARKING = IPv4Network("198.18.0.0/15")
"""RFC 2544 sets these addresses aside for tests. A VLAN in which no switch has an address gets a /27 of them."""
_FEW_VLANS = 32
"""A trunk that has more than this lists whole ranges, and not the VLANs that its server uses."""
_LAST_ADDRESSES = 64


@dataclass
class _Attachment:
    """The ports that one interface of a server is cabled to: a single port, or the members of a bond."""

    tops: dict[str, Device] = field(default_factory=dict)
    """The port or the bond on each switch."""
    ports: list[Port] = field(default_factory=list)
    far: list[Port] = field(default_factory=list)
    """The server's ends, where the cabling has them."""
    addresses: dict[int | None, list[tuple[InterfaceAddress, Gateway | None]]] = field(default_factory=dict)
    """By VLAN tag."""


@dataclass
class Server:
    spec: NodeSpec
    links: list[Link]
    is_test: bool


def servers(
    switches: dict[str, Switch], wiring: Wiring, segments: Segments, declared: Mapping[str, Sequence[str]]
) -> list[Server]:
    """`declared` has addresses by `SERVER`, `SERVER:PORT` or `SWITCH:PORT`."""
    return _Servers(switches, wiring, segments).place(declared)


class _Servers:
    def __init__(self, switches: dict[str, Switch], wiring: Wiring, segments: Segments) -> None:
        self._switches, self._wiring, self._segments = switches, wiring, segments
        self._taken = self._segments.held | self._segments.peers
        self._invented: dict[object, Network] = {}
        self._identifiers = {
            Port(name, line.block[1]): line.words[-1]
            for name, switch in switches.items()
            for line in parse_config("\n".join(each.text for each in switch.frr)).find("evpn", "mh", "es-id")
            if len(line.block) > 1
        }
        self._attachments = self._find_attachments()

    def _find_attachments(self) -> list[_Attachment]:
        linked = {port for link in self._wiring.links for port in link.ports}
        inside = {Port(port.node, self._segments.top(port).name) for port in linked}
        members: dict[Port, list[Port]] = defaultdict(list)
        for name, switch in self._switches.items():
            for port in (Port(name, each.name) for each in switch.devices.values() if each.kind == "port"):
                device = self._segments.top(port)
                is_up = device.up and switch.devices[port.interface].up
                if (
                    is_up
                    and Port(name, device.name) not in inside
                    and not device.is_peer_link
                    and device.name != "peerlink"
                ):
                    members[Port(name, device.name)].append(port)
        groups, outside, pairs = Groups(), self._wiring.outside, self._mlag_pairs()
        for top, ports in members.items():
            if mac := self._switches[top.node].devices[top.interface].lacp_system:
                server = next((outside[port].node for port in ports if port in outside), None)
                shared = sum(each.lacp_system == mac for each in self._switches[top.node].devices.values()) > 1
                # Several MLAG pairs may use one MAC and the same IDs.
                place = server or (None if top in self._identifiers else pairs.of(top.node))
                groups.join(top, (place, mac, self._identifiers.get(top) or (shared and top.interface)))
                # Bonds of one name that lead to one server were meant as one, even if their identifiers differ.
                groups.join(top, *([(server, top.interface)] if server else []))
        found: dict[object, _Attachment] = defaultdict(_Attachment)
        for top, ports in members.items():
            attachment = found[groups.of(top)]
            attachment = found[top, None] if top.node in attachment.tops else attachment
            attachment.tops[top.node] = self._switches[top.node].devices[top.interface]
            cabled = [port for port in ports if port in outside]
            attachment.ports += cabled or ports[: attachment.tops[top.node].min_links or 1]
            attachment.far += [outside[port] for port in cabled]
        return sorted(found.values(), key=lambda each: (not each.far, -len(each.tops)))

    def _mlag_pairs(self) -> Groups:
        """The switches that a peer link joins: a link between bridges that is no part of a shared bond."""
        pairs = Groups()
        for link in self._wiring.links:
            if all(self._segments.is_bridged(end) and not self._segments.top(end).system_mac for end in link.ports):
                pairs.join(link.a.node, link.b.node)
        return pairs

    def place(self, declared: Mapping[str, Sequence[str]]) -> list[Server]:
        named: dict[str, list[_Attachment]] = defaultdict(list)
        for key, addresses in declared.items():
            candidates = self._named(key)
            for address in map(ip_interface, addresses):
                if address.ip in self._segments.held:
                    raise SettingError(f"a switch already has {address.ip}", "servers", key)
                attachment = self._give(candidates, address)
                far = [each.node for each in attachment.far if each.node not in self._switches]
                own = named[node_name(far[0] if far else f"server-{_label(attachment)}")]
                own += [] if any(each is attachment for each in own) else [attachment]
        given = [self._server(name, own, is_test=False) for name, own in named.items()]
        tests = {f"test-{_label(each)}": [each] for each in self._tested()}
        for each in filter(self._serves_a_small_subnet, self._attachments):
            tests.setdefault(f"test-{next(iter(each.tops))}", []).append(each)
        return given + [self._server(node_name(name), own, is_test=True) for name, own in tests.items()]

    def _serves_a_small_subnet(self, attachment: _Attachment) -> bool:
        """A routed /31 counts as a link to another router, unless a host is cabled to it. That needs no address."""
        segments = self._segments
        routed = (each for each in self._carried(attachment).values() if not segments.is_bridge(each))
        subnets = (
            gateway.address.network for each in routed for gateway in segments.subnets(each, segments.domain(each))
        )
        return not attachment.addresses and any(
            each.num_addresses <= 4 and len(segments.holders(each)) == 1 and not self._has_peer(each)
            for each in subnets
        )

    def _has_peer(self, subnet: Network) -> bool:
        return any(each in self._segments.peers for each in subnet)

    def _named(self, key: str) -> list[_Attachment]:
        def names(each: _Attachment) -> set[str]:
            tops = (Port(switch, top.name) for switch, top in each.tops.items())
            return {*map(str, (*each.ports, *each.far, *tops)), *(far.node for far in each.far)} - {*self._switches}

        if found := [each for each in self._attachments if key.lower() in map(str.lower, names(each))]:
            return found
        known = sorted({name for each in self._attachments for name in names(each)})
        cause = f"{key!r} is neither a cabled device without a config, nor a switch's free port that is up"
        raise SettingError(f"{cause}; {suggestion(key, known)}", "servers", key)

    def _give(self, candidates: list[_Attachment], address: InterfaceAddress) -> _Attachment:
        """Put an address in the VLAN that has its subnet. If the port has no such VLAN, it is untagged, and fails."""
        holders = self._segments.holders(address.network)
        domains = {self._segments.domain(each.segment) for each in holders}
        fitting = (
            (each, tag)
            for each in candidates
            for tag, segment in self._carried(each).items()
            if self._segments.meant_domain(segment) in domains
        )
        nearest = min(candidates, key=lambda each: not any(held.segment.switch in each.tops for held in holders))
        attachment, tag = next(fitting, (nearest, None))
        gateways = (each for each in holders if each.routes)
        gateway = min(gateways, key=lambda g: (not g.is_anycast, g.segment.switch not in attachment.tops), default=None)
        attachment.addresses.setdefault(tag, []).append((address, gateway))
        self._taken.add(address.ip)
        return attachment

    def _carried(self, attachment: _Attachment) -> dict[int | None, Segment]:
        return {tag: each for port in reversed(attachment.ports) for tag, each in self._segments.carried(port).items()}

    def _tested(self) -> Iterator[_Attachment]:
        """One attachment for each VLAN of each switch or pair, and every bond whose switches disagree about it."""
        segments, covered = self._segments, set()
        wanted: list[tuple[_Attachment, int | None, Segment, object]] = []
        reach: dict[object, set[str]] = defaultdict(set)
        for each in sorted(self._attachments, key=lambda each: not each.addresses):
            carried, is_odd = self._carried(each), self._is_odd(each)
            for tag, segment in carried.items():
                key = frozenset(each.tops), segment
                if not segments.is_bridge(segment) or (key in covered and not is_odd):
                    continue
                is_chosen = tag is None or len(carried) <= _FEW_VLANS
                domain = segments.meant_domain(segment) if is_chosen else segments.domain(segment)
                if tag in each.addresses or not each.addresses:
                    covered.add(key)
                    reach[domain].update(each.tops)
                wanted += [] if each.addresses else [(each, tag, segment, domain)]
        stretched = {segments.domain(each) for each in segments.vnis}
        for each, tag, segment, domain in wanted:
            gateways = [gateway for gateway in segments.subnets(segment, domain) if self._is_for_servers(gateway)]
            held = (other for gateway in gateways for other in segments.holders(gateway.address.network))
            if len(reach[domain] | {other.segment.switch for other in held}) < 2 and not any(
                gateway.by_host_routes for gateway in gateways
            ):
                continue
            subnets: list[tuple[Network, Gateway | None]] = [
                (g.address.network, g if g.routes else None) for g in gateways
            ]
            if not any(segments.subnets(segment, domain)) and (domain in stretched or segment.vlan != 1):
                subnets = [(self._invent(domain, segment), None)]
            for subnet, gateway in subnets:
                if address := self._free_address(subnet, _label(each)):
                    each.addresses.setdefault(tag, []).append((address, gateway))
        return iter({id(each): each for each, *_ in wanted if each.addresses}.values())

    def _is_odd(self, attachment: _Attachment) -> bool:
        settings = {
            (
                top.untagged,
                *sorted(top.tagged),
                top.lacp_system,
                top.bond_mode,
                self._identifiers.get(Port(name, top.name)),
            )
            for name, top in attachment.tops.items()
        }
        return len(settings) > 1

    def _is_for_servers(self, gateway: Gateway) -> bool:
        """A small subnet that holds a neighbour or a next hop joins routers."""
        subnet = gateway.address.network
        return subnet.num_addresses > 16 or (subnet.num_addresses > 4 and not self._has_peer(subnet))

    def _invent(self, domain: object, segment: Segment) -> Network:
        if domain not in self._invented:
            start, used = segment.vlan or self._segments.vnis.get(segment, 0), {*self._invented.values()}
            # The third byte shows the VLAN, where it can.
            subnets = (
                IPv4Network((int(_BENCHMARKING.network_address) + (start + step) % 512 * 256 + step // 512 * 32, 27))
                for step in range(4096)
            )
            self._invented[domain] = next(each for each in subnets if each not in used)
        return self._invented[domain]

    def _free_address(self, subnet: Network, label: str) -> InterfaceAddress | None:
        """One of the subnet's last addresses. The port chooses it, so that it stays when other servers come and go."""
        size = min(subnet.num_addresses, 2**16) - 2
        start = zlib.crc32(label.encode()) % min(size // 2, _LAST_ADDRESSES)
        for step in range(size):
            if (address := subnet[size - (start + step) % size]) not in self._taken:
                self._taken.add(address)
                return ip_interface(f"{address}/{subnet.prefixlen}")
        return None

    def _server(self, name: str, attachments: list[_Attachment], is_test: bool) -> Server:
        links: list[Link] = []
        commands: list[str] = []
        interfaces = []
        for number, attachment in enumerate(attachments):
            own = [f"eth{len(links) + index}" for index, _ in enumerate(attachment.ports, 1)]
            links += [
                Link(port, Port(name, end), self._wiring.speeds.get(port))
                for port, end in zip(attachment.ports, own, strict=True)
            ]
            top, device = next(iter(attachment.tops.values())), own[0]
            if top.kind == "bond":
                commands.append(f"ip link add name {(device := f'bond{number}')} type {bond_type(top.bond_mode)}")
                commands += [
                    f"ip link set dev {end} {change}" for end in own for change in ("down", f"master {device}")
                ]
            mtu = min(each.mtu or DEFAULT_MTU for each in attachment.tops.values())
            commands.append(f"ip link set dev {device} mtu {mtu} up")
            for tag, addresses in attachment.addresses.items():
                if tag:
                    commands.append(f"ip link add link {device} name {device}.{tag} up type vlan id {tag}")
                interfaces.append((f"{device}.{tag}" if tag else device, addresses))
        for table, (interface, addresses) in enumerate(interfaces, 1001):
            commands += _addressed(interface, addresses, table if len(interfaces) > 1 else None)
        sysctls = {"net.ipv4.ip_forward": "0", "net.ipv6.conf.default.accept_ra": "0"}
        return Server(
            NodeSpec(name, NodeKind.HOST, exec=tuple(map(ExecLine, commands)), sysctls=sysctls), links, is_test
        )


def _addressed(
    interface: str, addresses: list[tuple[InterfaceAddress, Gateway | None]], table: int | None
) -> Iterator[str]:
    """With several interfaces, each has a VRF of its own, so that its traffic leaves by its own gateway."""
    in_table = f" table {table}" if table else ""
    if table:
        yield f"ip link add name v{interface} up type vrf{in_table}"
        yield f"ip link set dev {interface} master v{interface}"
        yield from (f"ip route add unreachable {each} metric {LAST_RESORT}{in_table}" for each in ("0.0.0.0/0", "::/0"))
    yield from (f"ip address add {address} dev {interface}" for address, _ in addresses)
    for gateway in {address.version: gateway for address, gateway in reversed(addresses) if gateway}.values():
        yield f"ip route add default via {gateway.address.ip} dev {interface}{in_table}"


def _label(attachment: _Attachment) -> str:
    switch, top = next(iter(attachment.tops.items()))
    return f"{switch}-{top.name}"
