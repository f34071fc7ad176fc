"""Seeded random fabrics that mix VRFs, VLANs, bonds and VXLAN, and mistakes to plant in them.

    net = RandomOverlay(seed)
    net.plant()

The tenants red and blue have two subnets each, often with the same addresses. One more host is in the default VRF.
The tables hold what zebra would install, so a fabric can be judged as it is, or be built in a real kernel.
"""

import random
from collections import defaultdict
from dataclasses import dataclass, field, replace
from ipaddress import ip_address, ip_interface

from fabriclab.model.kernel import HopGroup, NextHop
from fabriclab.model.layer2 import FLOOD_MAC, BridgeEntry, BridgePort, NeighborEntry, Vtep, VxlanEntry
from tests.builders import TIERS
from tests.overlay_builders import Overlay

LEAVES, SPINES, VRFS = ("leaf1", "leaf2", "leaf3"), ("spine1", "spine2"), ("red", "blue")
L3VNIS = {"red": 100, "blue": 200}
GATEWAY_MAC = "00:00:5e:00:01:01"
BRIDGE_EACH, DEVICE_EACH, ONE_DEVICE = "a bridge for each VNI", "a device for each VNI", "one device"


@dataclass
class Subnet:
    vrf: str
    number: int
    vni: int = 0
    """Zero for a routed port."""
    gateways: dict[str, str] = field(default_factory=dict)
    """The interface that routes it on each leaf."""

    def addresses(self, last):
        return f"10.{self.number}.0.{last}/24", f"fd00:{self.number}::{last}/64"

    @property
    def prefixes(self):
        return [str(ip_interface(each).network) for each in self.addresses(1)]


@dataclass
class Host:
    name: str
    subnet: Subnet
    last: int
    leaves: list[str]
    """The far end of each of its cables."""
    tagged: bool
    interface: str = ""

    @property
    def addresses(self):
        return [each.partition("/")[0] for each in self.subnet.addresses(self.last)]


class RandomOverlay(Overlay):
    def __init__(self, seed, *, frr=None):
        """With `frr`, a major version, it has only what that version supports, and none of zebra's entries."""
        chance = self.chance = random.Random(seed)
        self.frr, self.mistakes, self.commands = frr, [], defaultdict(list)
        self.ipv6_underlay = not frr and chance.random() < 0.3
        self.learning = not frr and chance.random() < 0.15
        styles = [BRIDGE_EACH, DEVICE_EACH, *([] if frr == 8 or self.learning else [ONE_DEVICE])]
        self.styles = {leaf: chance.choice(styles) for leaf in LEAVES}
        self.suppresses = not self.learning and chance.random() < 0.4
        self.sysctls = chance.choice([{}, {"ipv4/conf/all/arp_ignore": "1"}])
        self.symmetric = {vrf: chance.random() < 0.65 for vrf in VRFS}
        self.subnets, self.hosts, self.uplinks = [], [], {}
        self._place_hosts()
        cables = [f"{leaf} {spine}" for leaf in LEAVES for spine in SPINES]
        for host in self.hosts:
            cables += [f"{host.name}:eth{n} {leaf}:{host.name}p{n}" for n, leaf in enumerate(host.leaves, 1)]
        super().__init__(*cables, tiers=TIERS)
        self._build_underlay()
        for leaf in LEAVES:
            self._build_leaf(leaf)
            if self.suppresses:
                self._suppress_arp(leaf)
        for host in self.hosts:
            self._build_host(host)
        if not frr:
            self._advertise()

    def vtep(self, leaf):
        return f"fd00::{leaf[-1]}" if self.ipv6_underlay else f"10.0.0.{leaf[-1]}"

    def targets(self):
        """The addresses of the hosts, of one gateway in each subnet, and of a VTEP."""
        gateways = (each.partition("/")[0] for subnet in self.subnets for each in subnet.addresses(1))
        return sorted({*(each for host in self.hosts for each in host.addresses), *gateways, self.vtep("leaf1")})

    def pairs(self):
        return [(host.name, each) for host in self.hosts for each in self.targets() if each not in host.addresses]

    def plant(self, mistakes=None):
        """Make one random mistake. One that finds nothing to change is drawn again."""
        while True:
            mistake = self.chance.choice(mistakes or MISTAKES)
            try:
                self.mistakes.append(f"{mistake.__name__}: {mistake(self, self.chance.choice(LEAVES))}")
            except _NothingToChangeError:
                continue
            return self

    def pick(self, options):
        if not (options := list(options)):
            raise _NothingToChangeError
        return self.chance.choice(options)

    def device(self, node, condition):
        return self.pick(filter(condition, self.interfaces[node].values()))

    def sysctl(self, node, path, value):
        return self.kernel(node, sysctls={**self.kernel_fields[node].get("sysctls", {}), path: str(value)})

    def port_settings(self, node, name, **fields):
        settings = self.interfaces[node][name].bridging or BridgePort()
        return self.interface(node, name, bridging=replace(settings, **fields))

    def _place_hosts(self):
        chance = self.chance
        for vrf, start in zip(VRFS, (1, chance.choice((1, 3))), strict=True):
            routed = self.symmetric[vrf] and chance.random() < 0.6
            first = Subnet(vrf, start, L3VNIS[vrf] + 1)
            second = Subnet(vrf, start + 1, 0 if routed else L3VNIS[vrf] + 2)
            self.subnets += [first, second]
            for subnet, last in ((first, 11), (first, chance.choice((12, 13))), (second, 11)):
                self._place(subnet, last)
        self.subnets.append(Subnet("", 9))
        self._place(self.subnets[-1], 11)

    def _place(self, subnet, last):
        one, other = self.chance.sample(LEAVES, 2)
        multihomed = [[one, other]] if subnet.vni and not self.learning else []
        leaves = self.chance.choice([[one], [one], [one], [one, one], *multihomed])
        self.hosts.append(Host(f"host{len(self.hosts) + 1}", subnet, last, leaves, self.chance.random() < 0.4))

    def _build_underlay(self):
        self.mtu(9000, *LEAVES, *SPINES)
        for leaf in LEAVES:
            self.address(leaf, "lo", self._host_route(self.vtep(leaf)))
            kind = self.chance.choice(["cable", "cable", "vlan", "bond"])
            for spine in SPINES:
                self._add_uplink(leaf, spine, kind)
                self._add_uplink(spine, leaf, kind)
        for leaf in () if self.frr else LEAVES:
            self._route_to(leaf, self._host_route(self.vtep(leaf)))

    def _add_uplink(self, node, peer, kind):
        name = self.uplinks[node, peer] = {"cable": peer, "vlan": f"{peer}.7", "bond": f"{peer}b"}[kind]
        link_local = () if self.frr else self.interfaces[node][peer].addresses
        self.interface(node, peer, addresses=())
        if kind == "vlan":
            self.vlan(node, name, peer, 7)
        elif kind == "bond":
            self.bond(node, name, peer, mode="active-backup")
        self.interface(node, name, addresses=link_local, mtu=9000)

    def _route_to(self, leaf, prefix):
        def hop(node, peer):
            link_local = self.interfaces[peer][self.uplinks[peer, node]].addresses[0].partition("/")[0]
            return f"{self.uplinks[node, peer]}@{link_local}"

        for spine in SPINES:
            self.route(spine, prefix, hop(spine, leaf), metric=20)
        for other in (each for each in LEAVES if each != leaf):
            self.route(other, prefix, *(hop(other, spine) for spine in SPINES), metric=20)

    def _build_leaf(self, leaf):
        self.kernel(leaf, sysctls=self.sysctls)
        for vrf in VRFS:
            self.vrf(leaf, vrf)
            if self.symmetric[vrf]:
                self.vrf(leaf, vrf, self._add_vni(leaf, L3VNIS[vrf]))
        for subnet in (each for each in self.subnets if each.vni):
            svi = subnet.gateways[leaf] = self._add_vni(leaf, subnet.vni)
            anycast = f"gw{subnet.vni}"
            self.macvlan(leaf, anycast, svi, GATEWAY_MAC).vrf(leaf, subnet.vrf, svi, anycast)
            bridge, _, vlan = self._place_of(leaf, subnet.vni)
            self.entries(leaf, "bridge_fdb", BridgeEntry(bridge, vlan, GATEWAY_MAC, ""))
            for name, last in ((anycast, 1), (svi, 1 + int(leaf[-1]))):
                for address in subnet.addresses(last):
                    self.address(leaf, name, address)

    def _suppress_arp(self, leaf):
        for device in [each for each in self.interfaces[leaf].values() if each.vxlan]:
            self.port_settings(leaf, device.name, suppresses=True)

    def _place_of(self, leaf, vni):
        """A VNI's bridge, its VXLAN device and its VLAN, which differs from leaf to leaf."""
        if self.styles[leaf] == BRIDGE_EACH:
            return f"br{vni}", f"vni{vni}", 0
        return "br", "vxlan" if self.styles[leaf] == ONE_DEVICE else f"vni{vni}", vni + 10 * int(leaf[-1])

    def _add_vni(self, leaf, vni):
        """Returns its SVI."""
        bridge, device, vlan = self._place_of(leaf, vni)
        known = self.interfaces[leaf].get(device)
        self.bridge(leaf, bridge, vlan_aware=bool(vlan)).mac(leaf, bridge)
        fields = {"local": self.vtep(leaf), "learning": self.learning, "spreads": device != "vxlan"}
        self.vxlan(leaf, device, 0 if device == "vxlan" else vni, bridge, **fields)
        if not vlan:
            return bridge
        if device == "vxlan":
            mapped = dict(known.bridging.vnis if known else ()) | {vlan: vni}
            self.carry(leaf, device, *mapped, vnis=mapped.items())
        else:
            self.carry(leaf, device, access=vlan)
        self.carry(leaf, bridge, *(self.interfaces[leaf][bridge].bridging or BridgePort()).vlans, vlan)
        self.vlan(leaf, f"vlan{vni}", bridge, vlan)
        return f"vlan{vni}"

    def _build_host(self, host):
        name, subnet, tag = host.name, host.subnet, self._place_of(host.leaves[0], host.subnet.vni)[2] or 5
        host.interface = "eth1"
        if len(host.leaves) > 1:
            self.bond(name, "bond0", "eth1", "eth2", mode="balance-xor")
            host.interface = "bond0"
            host.tagged &= len(set(host.leaves)) == 1
        if host.tagged:
            self.vlan(name, "tagged", host.interface, tag)
            host.interface = "tagged"
        for address in subnet.addresses(host.last):
            self.host(name, host.interface, address, tenant=subnet.vrf)
        for leaf in dict.fromkeys(host.leaves):
            members = [f"{name}p{n}" for n, each in enumerate(host.leaves, 1) if each == leaf]
            port = members[0]
            if len(host.leaves) > 1:
                self.bond(leaf, port := f"{name}b", *members, mode="balance-xor")
            bridge, _, vlan = self._place_of(leaf, subnet.vni) if subnet.vni else ("", "", 0)
            if host.tagged and not vlan:
                self.vlan(leaf, f"{port}.{tag}", port, tag)
                port = f"{port}.{tag}"
            if not bridge:
                self._add_routed_port(leaf, port, subnet)
                continue
            self.enslave(leaf, bridge, port)
            if vlan:
                self.carry(leaf, port, *([vlan] if host.tagged else []), access=0 if host.tagged else vlan)

    def _add_routed_port(self, leaf, port, subnet):
        subnet.gateways[leaf] = port
        if subnet.vrf:
            self.vrf(leaf, subnet.vrf, port)
        for address in subnet.addresses(1):
            self.address(leaf, port, address)

    def _advertise(self):
        """What EVPN does with routes of types 2, 3 and 5. It does not know of a host that has been silent."""
        others = [(leaf, other) for leaf in LEAVES for other in LEAVES if leaf != other]
        for leaf, other in others:
            for vrf in (each for each in VRFS if self.symmetric[each]):
                mac = self.mac(other, self._svi(other, L3VNIS[vrf]))
                self._add_mac(leaf, L3VNIS[vrf], mac, [other])
                for gateway in dict.fromkeys(self._gateway(other, family) for family in ".:"):
                    self.entries(leaf, "evpn_neighbors", NeighborEntry(self._svi(leaf, L3VNIS[vrf]), gateway, mac))
        for subnet in self.subnets:
            for leaf in LEAVES if subnet.vni else ():
                self._add_mac(leaf, subnet.vni, FLOOD_MAC, [each for each in LEAVES if each != leaf])
            for prefix in () if subnet.vni else subnet.prefixes:
                if subnet.vrf:
                    self._add_routes(subnet.vrf, prefix, list(subnet.gateways))
                else:
                    self._route_to(*subnet.gateways, prefix)
        for host in self.hosts:
            if host.subnet.vni and not self.learning and self.chance.random() < 0.6:
                self._advertise_host(host)

    def _advertise_host(self, host):
        subnet, mac, homes = host.subnet, self.mac(host.name, host.interface), sorted(set(host.leaves))
        for leaf in LEAVES:
            if leaf not in homes:
                self._add_mac(leaf, subnet.vni, mac, homes)
                self.entries(
                    leaf,
                    "evpn_neighbors",
                    *(NeighborEntry(subnet.gateways[leaf], each, mac) for each in host.addresses),
                )
            elif len(homes) > 1:
                bridge, _, vlan = self._place_of(leaf, subnet.vni)
                self.entries(leaf, "bridge_fdb", BridgeEntry(bridge, vlan, mac, f"{host.name}b"))
        for address in host.addresses if self.symmetric[subnet.vrf] else ():
            self._add_routes(subnet.vrf, self._host_route(address), homes)

    def _add_mac(self, leaf, vni, mac, leaves):
        bridge, device, vlan = self._place_of(leaf, vni)
        vteps = tuple(Vtep(self.vtep(each)) for each in leaves)
        self.entries(leaf, "vxlan_fdb", VxlanEntry(device, vni if device == "vxlan" else 0, mac, vteps))
        if mac != FLOOD_MAC:
            self.entries(leaf, "bridge_fdb", BridgeEntry(bridge, vlan, mac, device))

    def _add_routes(self, vrf, prefix, homes):
        for leaf in (each for each in LEAVES if each not in homes):
            hops = (NextHop(self._svi(leaf, L3VNIS[vrf]), self._gateway(home, prefix)) for home in homes)
            self.put(leaf, prefix, HopGroup(tuple(hops), metric=20), self.table(leaf, vrf))

    def _svi(self, leaf, vni):
        return f"br{vni}" if self.styles[leaf] == BRIDGE_EACH else f"vlan{vni}"

    def _gateway(self, leaf, prefix):
        mapped = ":" in prefix and not self.ipv6_underlay
        return f"::ffff:{self.vtep(leaf)}" if mapped else self.vtep(leaf)

    @staticmethod
    def _host_route(address):
        return f"{address}/{ip_address(address).max_prefixlen}"


class _NothingToChangeError(Exception):
    pass


MISTAKES = []
"""Each takes a fabric and a leaf, changes the fabric, and says where."""


def mistake(function):
    MISTAKES.append(function)
    return function


@mistake
def device_down(net, leaf):
    device = net.device(leaf, lambda each: each.kind not in ("loopback", "veth"))
    net.interface(leaf, device.name, up=False)
    return leaf, device.name


@mistake
def cable_cut(net, leaf):
    ends = net.pick(each for each in net.fabric.links if leaf in (each.a.node, each.b.node)).ports
    noticed = net.chance.random() < 0.7
    for end in ends:
        if noticed and net.interfaces[end.node][end.interface].bond_active:
            net.interface(end.node, end.interface, bond_active=False)
    net.cut(str(ends[0]))
    return str(ends[0])


@mistake
def wrong_vlan(net, leaf):
    port = net.device(leaf, lambda each: each.bridging and each.bridging.vlans and each.master)
    vlan = net.pick(net.interfaces[leaf]["br"].bridging.vlans)
    tagged = net.chance.random() < 0.3
    net.port_settings(leaf, port.name, vlans=(vlan,), untagged=() if tagged else (vlan,), pvid=vlan, vnis=())
    return leaf, port.name, vlan, tagged


@mistake
def missing_vlan(net, leaf):
    port = net.device(leaf, lambda each: each.bridging and each.bridging.vlans)
    old = port.bridging
    vlan = net.pick(old.vlans)
    vlans, untagged = (tuple(each for each in held if each != vlan) for held in (old.vlans, old.untagged))
    vnis = tuple(each for each in old.vnis if each[0] != vlan)
    net.port_settings(leaf, port.name, vlans=vlans, untagged=untagged, pvid=old.pvid * (old.pvid != vlan), vnis=vnis)
    return leaf, port.name, vlan


@mistake
def flipped_tagging(net, leaf):
    port = net.device(leaf, lambda each: each.bridging and each.bridging.vlans)
    vlan = net.pick(port.bridging.vlans)
    untagged = tuple(set(port.bridging.untagged) ^ {vlan})
    net.port_settings(leaf, port.name, untagged=untagged, pvid=net.pick((0, vlan)))
    return leaf, port.name, vlan


@mistake
def swapped_vnis(net, leaf):
    first, second = net.chance.sample([each.vni for each in net.subnets if each.vni] + list(L3VNIS.values()), 2)
    swap = {first: second, second: first}
    for device in [each for each in net.interfaces[leaf].values() if each.vxlan]:
        if device.vxlan.vni:
            net.retune(leaf, device.name, vni=swap.get(device.vxlan.vni, device.vxlan.vni))
        else:
            vnis = tuple((vlan, swap.get(vni, vni)) for vlan, vni in device.bridging.vnis)
            net.port_settings(leaf, device.name, vnis=vnis)
    return leaf, first, second


@mistake
def unmapped_vlan(net, leaf):
    device = net.device(leaf, lambda each: each.bridging and each.bridging.vnis)
    gone = net.pick(device.bridging.vnis)
    vnis = tuple(each for each in device.bridging.vnis if each != gone)
    net.port_settings(leaf, device.name, vnis=vnis, pvid=net.pick((0, *device.bridging.vlans)))
    return leaf, gone


@mistake
def odd_tunnel_setting(net, leaf):
    device = net.device(leaf, lambda each: each.vxlan)
    local = net.pick([net.vtep("leaf9"), net.vtep(net.pick(LEAVES))])
    if local == net.vtep("leaf9") and net.chance.random() < 0.5:
        net.address(leaf, "lo", f"{local}/{ip_address(local).max_prefixlen}")
    change = net.pick([{"port": 8472}, {"local": local}, *([] if net.ipv6_underlay else [{"local": ""}])])
    net.retune(leaf, device.name, **change)
    return leaf, device.name, change


@mistake
def missing_entry(net, leaf):
    table = net.pick(("bridge_fdb", "vxlan_fdb", "evpn_neighbors"))
    entries = net.kernel_fields[leaf].get(table, ())
    gone = net.pick(entries)
    net.kernel(leaf, **{table: tuple(each for each in entries if each != gone)})
    return leaf, gone


@mistake
def no_flooding(net, leaf):
    entries = net.kernel_fields[leaf].get("vxlan_fdb", ())
    net.kernel(leaf, vxlan_fdb=tuple(each for each in entries if each.mac != FLOOD_MAC))
    return leaf


@mistake
def wrong_vtep(net, leaf):
    entries = net.kernel_fields[leaf].get("vxlan_fdb", ())
    old = net.pick(entries)
    new = old._replace(vteps=(Vtep(net.vtep(net.pick(each for each in LEAVES if each != leaf))),))
    net.kernel(leaf, vxlan_fdb=tuple(new if each == old else each for each in entries))
    return leaf, new


@mistake
def anycast_vtep(net, leaf):
    other = net.pick(each for each in LEAVES if each != leaf)
    prefix = net.interfaces[other]["lo"].addresses[0]
    spine = net.pick(SPINES)
    own = net.pick(group for key, group in net.routes[spine].items() if key[1].startswith(net.vtep(leaf) + "/"))
    net.address(leaf, "lo", prefix).put(spine, prefix, own)
    twin, entries = Vtep(net.vtep(other)), net.kernel_fields[leaf].get("vxlan_fdb", ())
    kept = (each._replace(vteps=tuple(vtep for vtep in each.vteps if vtep != twin)) for each in entries)
    net.kernel(leaf, vxlan_fdb=tuple(each for each in kept if each.vteps))
    return leaf, prefix, spine


@mistake
def underlay_hole(net, leaf):
    spine = net.pick(SPINES)
    net.route(spine, net.interfaces[leaf]["lo"].addresses[0], type="blackhole", metric=5)
    return spine, leaf


@mistake
def wrong_vrf(net, leaf):
    device = net.device(leaf, lambda each: each.master in VRFS)
    vrf = net.pick(each for each in (*VRFS, None) if each != device.master)
    routes = net.routes[leaf].items()
    net.routes[leaf] = {key: group for key, group in routes if all(hop.interface != device.name for hop in group.hops)}
    net.interface(leaf, device.name, master=vrf, addresses=())
    for address in (each for each in device.addresses if not each.startswith("fe80:")):
        net.address(leaf, device.name, address)
    return leaf, device.name, vrf


@mistake
def leak(net, leaf):
    """As `nexthop-vrf` and `import vrf` write it, or by hand."""
    subnet = net.pick(net.subnets)
    source = net.pick(each for each in (*VRFS, "") if each != subnet.vrf)
    through = net.pick([subnet.vrf or "lo", subnet.gateways.get(leaf, subnet.vrf or "lo")])
    for prefix in net.pick([subnet.prefixes, subnet.prefixes, ("0.0.0.0/0", "::/0")]):
        net.route(leaf, prefix, f"{through}@", table=net.table(leaf, source), metric=10)
    return leaf, source, through, prefix


MISTAKES += [leak, leak]


@mistake
def copied_route(net, leaf):
    """As `import vrf` copies a route that has a gateway."""
    (table, prefix, _), group = net.pick(each for each in net.routes[leaf].items() if each[1].metric == 20)
    other = net.pick(sorted({net.table(leaf, vrf) for vrf in (*VRFS, "")} - {table}))
    net.put(leaf, prefix, replace(group, metric=15), other)
    return leaf, prefix, other


@mistake
def unreachable_default(net, leaf):
    vrf = net.pick(VRFS)
    for prefix in ("0.0.0.0/0", "::/0"):
        net.route(leaf, prefix, type="unreachable", table=net.table(leaf, vrf), metric=4278198272)
    return leaf, vrf


@mistake
def cable_between_vrfs(net, leaf):
    net.pick([None] if "left" not in net.interfaces[leaf] else [])
    vrfs = net.chance.sample((*VRFS, ""), 2)
    for name, other, vrf, last in (("left", "right", vrfs[0], 1), ("right", "left", vrfs[1], 2)):
        net.interface(leaf, name, parent=other, master=vrf or None)
        net.address(leaf, name, f"10.99.0.{last}/30").address(leaf, name, f"fd00:99::{last}/64")
    for prefix, gateway in (("0.0.0.0/0", "10.99.0.2"), ("::/0", "fd00:99::2")):
        net.route(leaf, prefix, f"left@{gateway}", table=net.table(leaf, vrfs[0]), metric=30)
    return leaf, vrfs


@mistake
def gateway_in_the_default_vrf(net, leaf):
    device = net.device(leaf, lambda each: each.master in VRFS and any(".0.1/" in text for text in each.addresses))
    address = next(text for text in device.addresses if ".0.1/" in text)
    prefix = address.replace("/24", "/32")
    net.routes[leaf].pop((net.table(leaf, device.master), prefix, 0), None)
    net.interface(leaf, device.name, addresses=tuple(each for each in device.addresses if each != address))
    net.address(leaf, "lo", prefix)
    return leaf, device.name


@mistake
def shared_gateway(net, leaf):
    """Every leaf has the gateway's address and MAC on the SVI itself."""
    subnet = net.pick(each for each in net.subnets if each.vni and f"gw{each.vni}" in net.interfaces[leaf])
    for node, svi in subnet.gateways.items():
        gone, routes = net.interfaces[node].pop(f"gw{subnet.vni}").name, net.routes[node].items()
        net.routes[node] = {
            key: group for key, group in routes if not any(hop.interface in (gone, svi) for hop in group.hops)
        }
        net.interface(node, svi, addresses=()).mac(node, svi, GATEWAY_MAC)
        for address in subnet.addresses(1):
            net.address(node, svi, address)
    return subnet.vni


@mistake
def link_local_gateway(net, leaf):
    host = net.pick(net.hosts)
    for node, name in host.subnet.gateways.items():
        name = f"gw{host.subnet.vni}" if f"gw{host.subnet.vni}" in net.interfaces[node] else name
        addresses = net.interfaces[node][name].addresses
        net.interface(node, name, addresses=tuple(dict.fromkeys((*addresses, "fe80::1:1/64"))))
    for prefix in ("0.0.0.0/0", "::/0"):
        net.route(host.name, prefix, f"{host.interface}@fe80::1:1")
    return host.name


@mistake
def isolated_ports(net, leaf):
    bridge = net.device(leaf, lambda each: each.kind == "bridge")
    ports = [each.name for each in net.interfaces[leaf].values() if each.master == bridge.name]
    for name in (chosen := [each for each in ports if net.chance.random() < 0.7]):
        net.port_settings(leaf, name, isolated=True)
    return leaf, chosen


@mistake
def reverse_path_filter(net, leaf):
    mode = net.pick((1, 2))
    net.sysctl(leaf, "ipv4/conf/all/rp_filter", mode)
    return leaf, mode


@mistake
def forwarding_off(net, leaf):
    device = net.device(leaf, lambda each: each.kind == "vrf" or each.master in VRFS)
    net.sysctl(leaf, f"ipv4/conf/{device.name}/forwarding", 0)
    return leaf, device.name


def firewall_rule(net, leaf):
    """Only for a real kernel."""
    node = net.pick([leaf, leaf, leaf, net.pick(SPINES), net.pick(net.hosts).name])
    routed = (each.name for each in net.interfaces[node].values() if each.master in (None, *VRFS))
    name, subnet = net.pick(each for each in routed if each != "lo"), net.pick(net.subnets)
    table, chain, ways = net.pick(_CHAINS)
    for program, prefix in zip(("iptables", "ip6tables"), subnet.prefixes, strict=True):
        matches = [f"-s {prefix}", f"-d {prefix}", f"! -d {prefix}", "--dport 4789", "--dport 4791"]
        chosen = [net.pick(matches), f"-{net.pick(ways)} {name}", f"! -{net.pick(ways)} {name}"]
        rule = " ".join(net.pick([chosen[:1], chosen[:2], chosen[1:2], chosen[1:2], chosen[::2]]))
        net.commands[node].append(f"{program} -t {table} -A {chain} -p udp {rule} -j DROP")
    return node, net.commands[node][-2:]


_CHAINS = [
    *[("filter", "FORWARD", "io")] * 3,
    ("filter", "INPUT", "i"),
    ("filter", "OUTPUT", "o"),
    ("raw", "PREROUTING", "i"),
    ("mangle", "POSTROUTING", "o"),
]
