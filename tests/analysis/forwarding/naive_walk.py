"""Walks one packet through a snapshot, device by device, as Linux does. It shares no code with the model.

Every choice of a hash is tried. Where timing decides, as between two answers to ARP, the result has a lower and an
upper bound.
"""

from collections.abc import Callable
from functools import cache
from ipaddress import ip_address, ip_interface, ip_network
from math import prod
from typing import NamedTuple

from fabriclab.model.fabric import NodeKind, Port

EVERYONE, DEFAULT_ENTRY = "ff:ff:ff:ff:ff:ff", "00:00:00:00:00:00"
network, address_of, interface_of = cache(ip_network), cache(ip_address), cache(ip_interface)


class Odds(NamedTuple):
    """The share of flows that some socket gets."""

    low: float = 0
    high: float = 0
    receivers: frozenset = frozenset()
    taken: bool = False
    """Whether some interface takes the frame, so that a bridge can learn this way."""


LOST = Odds()


def mixed(ways):
    """Each way comes with its share."""
    low, high = (sum(share * odds[bound] for share, odds in ways) for bound in (0, 1))
    return Odds(
        low, high, frozenset().union(*(odds.receivers for _, odds in ways)), any(odds.taken for _, odds in ways)
    )


def hashed(ways):
    return ways[0] if len(ways) == 1 else mixed([(1 / len(ways), each) for each in ways])


def copied(ways):
    """Each way gets a copy, until one of them is learned."""
    ways = [each for each in ways if each.taken]
    if not ways:
        return LOST
    return hashed(ways)._replace(low=min(each.low for each in ways), high=1 - prod(1 - each.high for each in ways))


class Frame(NamedTuple):
    source: str
    destination: str
    take: Callable
    """Called with the node and the interface that hand it to IP or to ARP."""
    asks: str = ""
    tags: tuple = ()
    vni: int = 0
    depth: int = 0


class Packet(NamedTuple):
    source: str
    destination: str
    take: Callable
    """Called with the node that has the address."""
    seen: tuple = ()

    @property
    def family(self):
        return address_of(self.destination).version


def suppresses(port):
    return port.bridging and port.bridging.suppresses


class Walk:
    def __init__(self, fabric, snapshot):
        self.fabric, self.down = fabric, snapshot.conditions.down
        self.kernels = {name: node.kernel for name, node in snapshot.nodes.items()}
        self.routes = {
            (name, number): [(network(prefix), group) for prefix, group in table.routes()]
            for name, kernel in self.kernels.items()
            for number, table in kernel.tables.items()
        }
        self.learned, self.proxied = {}, set()
        for name in ("resolve", "look_up", "underlay", "members", "own", "works"):
            setattr(self, name, cache(getattr(self, name)))

    def send(self, node, source, destination):
        return self.route(node, None, "", Packet(source, destination, lambda at: Odds(1, 1, frozenset([at]))))

    def underlay(self, node, source, remote):
        """The share of a tunnel's packets that each node takes."""

        def share(far):
            return self.route(node, None, "", Packet(source, remote, lambda at: Odds(at == far, at == far))).high

        return [(far, share(far)) for far in self.send(node, source, remote).receivers]

    def device(self, node, name):
        return self.kernels[node].interfaces.get(name)

    def works(self, node, name):
        device = self.device(node, name)
        return device and device.up and device.carrier and Port(node, name) not in self.down

    def mac(self, node, name):
        return self.kernels[node].macs.get(name, f"{node} {name}")

    def vrf(self, node, name):
        device = self.device(node, name)
        master = self.device(node, device.master)
        return name if device.table else master.name if master and master.table else ""

    def own(self, node, name):
        return [str(interface_of(each).ip) for each in self.device(node, name).addresses]

    def setting(self, node, name, key):
        return self.kernels[node].sysctls.get(f"ipv4/conf/{name}/{key}")

    def look_up(self, node, vrf, text):
        """The rules name the local table, then the VRF's, then the main one."""
        address = address_of(text)
        for table in (255, vrf and self.device(node, vrf).table, 254):
            matches = [each for each in self.routes.get((node, table), ()) if address in each[0]]
            if matches:
                return min(matches, key=lambda each: (-each[0].prefixlen, each[1].metric))[1]
        return None

    def valid_source(self, node, incoming, source):
        """As `fib_validate_source`, which ARP passes too."""
        if ":" in source:
            return True
        back = self.look_up(node, self.vrf(node, incoming), source)
        if back and back.type == "local":
            return False
        mode = int(self.setting(node, "all", "rp_filter") or 0)
        if not mode or not back or back.type != "unicast":
            return not mode
        numbered = any("." in each for each in self.own(node, incoming))
        return any(hop.interface == incoming for hop in back.hops) or (mode == 2 and numbered)

    def route(self, node, incoming, vrf, packet):
        if (vrf and not self.works(node, vrf)) or (node, incoming, vrf) in packet.seen:
            return LOST
        packet = packet._replace(seen=(*packet.seen, (node, incoming, vrf)))
        group = self.look_up(node, vrf, packet.destination)
        if not group or (incoming and not self.valid_source(node, incoming, packet.source)):
            return LOST
        if group.type == "local":
            return packet.take(node)
        if incoming and not self.forwards(node, incoming, packet):
            return LOST
        return hashed([self.output(node, hop, packet) for hop in group.hops if group.type == "unicast"])

    def forwards(self, node, name, packet):
        is_router = self.fabric.nodes[node].kind is NodeKind.ROUTER
        return is_router and (packet.family == 6 or self.setting(node, name, "forwarding") != "0")

    def output(self, node, hop, packet):
        name = hop.interface
        if name == "lo":
            return LOST
        if self.device(node, name).table:
            return self.route(node, None, name, packet)

        def take(far, incoming):
            return self.route(far, incoming, self.vrf(far, incoming), packet)._replace(taken=True)

        macs, surely = self.resolve(node, name, hop.gateway or packet.destination)
        ways = [self.transmit(node, name, Frame(self.mac(node, name), mac, take)) for mac in macs]
        low, high = min((each.low for each in ways), default=0), max((each.high for each in ways), default=0)
        return hashed(ways)._replace(low=low * surely, high=high)

    def resolve(self, node, name, address):
        """The MACs that answer over any path, and whether no hash can lose an answer that another lets through."""
        for entry in self.kernels[node].evpn_neighbors:
            if (entry.interface, entry.address) == (name, address):
                return [entry.mac], True
        own, answers, shares = self.mac(node, name), set(), set()
        held = map(interface_of, self.device(node, name).addresses)
        source = next((str(each.ip) for each in held if address_of(address) in each.network), None)

        def answer(far, incoming):
            def heard(*receiver):
                if receiver == (node, name):
                    answers.add(self.mac(far, incoming))
                return Odds(*[receiver == (node, name)] * 2, taken=True)

            if (far, incoming) != (node, name) and self.answers(far, incoming, address, source):
                shares.update(self.transmit(far, incoming, Frame(self.mac(far, incoming), own, heard))[:2])
            return LOST

        self.transmit(node, name, Frame(own, EVERYONE, answer, address))
        if self.differs(node, name, own, address, source):
            shares.add(0.5)
        return sorted(answers | {mac for *question, mac in self.proxied if question == [own, address]}), shares <= {
            0,
            1,
        }

    def differs(self, node, bond, mac, address, source):
        """Whether a request is heard through only some members of a bond."""

        def hear(far, incoming):
            return Odds(1, 1, taken=True) if self.answers(far, incoming, address, source) else LOST

        members = self.members(node, bond) if self.device(node, bond).bond_mode else ()
        return len({self.transmit(node, each.name, Frame(mac, EVERYONE, hear)).taken for each in members}) > 1

    def answers(self, node, name, address, source):
        vrf = self.vrf(node, name)
        if ":" in address:
            return address in self.own(node, name) and (not vrf or self.works(node, vrf))
        group = self.look_up(node, vrf, address)
        if self.setting(node, "all", "arp_ignore") and address not in self.own(node, name):
            return False
        return group and group.type == "local" and (not source or self.valid_source(node, name, source))

    def transmit(self, node, name, frame):
        if not self.works(node, name):
            return LOST
        assert frame.depth < 30, "a ring"
        device, frame = self.device(node, name), frame._replace(depth=frame.depth + 1)
        match device.kind:
            case "vlan":
                return self.transmit(node, device.parent, frame._replace(tags=(device.vlan, *frame.tags)))
            case "macvlan":
                return self.transmit(node, device.parent, frame)
            case "bond":
                active = [each for each in self.members(node, name) if each.bond_active]
                return hashed([self.transmit(node, each.name, frame) for each in active])
            case "bridge":
                return self.switch(node, device, device, frame)
            case "vxlan":
                return self.encapsulate(node, device, frame)
        far = Port(node, device.parent) if device.parent else self.fabric.peer_of[Port(node, name)]
        return self.receive(far.node, far.interface, frame._replace(vni=0))

    def members(self, node, master):
        return [each for each in self.kernels[node].interfaces.values() if each.master == master]

    def receive(self, node, name, frame):
        if not self.works(node, name):
            return LOST
        device = self.device(node, name)
        above = [each for each in self.kernels[node].interfaces.values() if each.parent == name]
        for each in above:
            if each.kind == "vlan" and frame.tags[:1] == (each.vlan,):
                return self.receive(node, each.name, frame._replace(tags=frame.tags[1:]))
        master = self.device(node, device.master)
        if master and master.kind == "bridge":
            return self.switch(node, master, device, frame) if self.works(node, master.name) else LOST
        if master and master.kind == "bond":
            return self.receive(node, master.name, frame) if device.bond_active else LOST
        ways = [
            self.receive(node, each.name, frame)
            for each in above
            if each.kind == "macvlan" and frame.destination in (EVERYONE, self.mac(node, each.name))
        ]
        if not frame.tags and frame.destination in (EVERYONE, self.mac(node, name)):
            ways.append(frame.take(node, name))
        return copied(ways)

    def switch(self, node, bridge, incoming, frame):
        vlan = 0
        if bridge.vlan_aware:
            if not (port := incoming.bridging):
                return LOST
            vlan = frame.tags[0] if frame.tags else {vni: vlan for vlan, vni in port.vnis}.get(frame.vni, port.pvid)
            if vlan not in port.vlans:
                return LOST
            frame = frame._replace(tags=frame.tags[1:])
        fdb = {each.mac: each.port for each in self.kernels[node].bridge_fdb if each[:2] == (bridge.name, vlan)}
        fdb.setdefault(self.mac(node, bridge.name), "")
        ports = [bridge, *self.members(node, bridge.name)]
        if frame.asks and not suppresses(incoming):
            ports = self.suppress(node, bridge, incoming, vlan, frame, fdb, ports)
        if frame.destination in fdb:
            ports = [self.device(node, fdb[frame.destination] or bridge.name)]
        return copied([self.leave(node, incoming, each, vlan, frame) for each in ports if each != incoming])

    def suppress(self, node, bridge, incoming, vlan, frame, fdb, ports):
        """As `br_do_proxy_suppress_arp`. Returns the ports that still get the request."""
        devices = self.kernels[node].interfaces.values()
        svi = next((each.name for each in devices if (each.parent, each.vlan) == (bridge.name, vlan)), bridge.name)
        known = {each.address: each.mac for each in self.kernels[node].evpn_neighbors if each.interface == svi}
        mac = known.get(frame.asks)
        is_own = any(frame.asks in self.own(node, each.name) for each in devices if svi in (each.name, each.parent))
        if not is_own and fdb.get(mac) and suppresses(self.device(node, fdb[mac])):
            tags = (vlan,) if vlan and vlan != incoming.bridging.pvid else ()
            answer = Frame(mac, frame.source, lambda *_: self.proxied.add((frame.source, frame.asks, mac)) or LOST)
            (self.receive if incoming == bridge else self.transmit)(node, incoming.name, answer._replace(tags=tags))
        return [each for each in ports if not (suppresses(each) and (is_own or mac in fdb))]

    def leave(self, node, incoming, outgoing, vlan, frame):
        port, frame = outgoing.bridging, frame._replace(vni=0)
        if vlan:
            if not port or vlan not in port.vlans:
                return LOST
            vni = 0 if vlan in port.untagged else dict(port.vnis).get(vlan, 0)
            frame = frame._replace(vni=vni, tags=frame.tags if vni or vlan in port.untagged else (vlan, *frame.tags))
        if outgoing.kind == "bridge":
            return self.receive(node, outgoing.name, frame)
        if port and port.isolated and incoming.bridging and incoming.bridging.isolated:
            return LOST
        return self.transmit(node, outgoing.name, frame)

    def encapsulate(self, node, device, frame):
        vxlan, entries = device.vxlan, self.kernels[node].vxlan_fdb
        vni, scope = vxlan.vni or frame.vni, 0 if vxlan.vni else frame.vni
        is_own = any(vxlan.local in self.own(node, name) for name in self.kernels[node].interfaces)
        if not vni or ("." in vxlan.local and not is_own):
            return LOST
        fdb = {each.mac: [vtep.address for vtep in each.vteps] for each in entries if each[:2] == (device.name, scope)}
        if known := self.learned.get((node, device.name, frame.destination)):
            fdb.setdefault(frame.destination, [known])
        remotes = fdb.get(frame.destination) or fdb.get(DEFAULT_ENTRY, ())
        source = vxlan.local or self.own(node, "lo")[0]

        def take(far):
            for each in self.kernels[far].interfaces.values():
                if each.vxlan and each.vxlan.vni in (vni, 0) and each.vxlan.port == vxlan.port and each.up:
                    if each.vxlan.learning:
                        self.learned[far, each.name, frame.source] = source
                    return self.receive(far, each.name, frame._replace(vni=0 if each.vxlan.vni else vni))
            return LOST

        ways = [mixed([(share, take(far)) for far, share in self.underlay(node, source, each)]) for each in remotes]
        return hashed(ways) if frame.destination in fdb else copied(ways)
