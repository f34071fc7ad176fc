"""VRFs, bridges, VLANs, bonds and VXLAN for table tests, with the entries that Linux and zebra would make.

    net = underlay(2, 2, "leaf1 host1", "leaf2 host2")
    net.l3vni("red", 100, leaf1="10.1.1.0/24", leaf2="10.1.2.0/24")
    net.attach("host1", "leaf1", "10.1.1.10/24", vrf="red")

Leaf N has the VTEP address 10.0.0.N. Put an interface in its VRF before giving it an address.
"""

from dataclasses import replace
from ipaddress import ip_interface
from zlib import crc32

from fabriclab.model.kernel import MAIN_TABLE, HopGroup, NextHop, Rule
from fabriclab.model.layer2 import FLOOD_MAC, BridgeEntry, BridgePort, NeighborEntry, Vtep, Vxlan, VxlanEntry
from tests.builders import TIERS, Net

VRF_RULES = tuple(
    Rule(family, priority, table=table, other_selectors=() if table else ("l3mdev",))
    for family in (4, 6)
    for priority, table in ((0, 255), (1000, None), (32766, 254))
)


def vtep(leaf):
    return f"10.0.0.{leaf.removeprefix('leaf')}"


class Overlay(Net):
    def mac(self, node, name, mac=None):
        """An interface's MAC, which is set if one is given."""
        macs = self.kernel_fields[node].setdefault("macs", {})
        if mac or name not in macs:
            macs[name] = mac or "02:00:" + crc32(f"{node}:{name}".encode()).to_bytes(4).hex(":")
        return macs[name]

    def entries(self, node, table, *entries):
        """Add to `bridge_fdb`, `vxlan_fdb` or `evpn_neighbors`."""
        return self.kernel(node, **{table: (*self.kernel_fields[node].get(table, ()), *entries)})

    def enslave(self, node, master, *names, **fields):
        for name in names:
            self.interface(node, name, master=master, **fields)
        return self

    def vrf(self, node, name, *members):
        if name not in self.interfaces[node]:
            table = 1001 + sum(each.kind == "vrf" for each in self.interfaces[node].values())
            self.interface(node, name, kind="vrf", table=table, mtu=65575).kernel(node, rules=VRF_RULES)
        return self.enslave(node, name, *members)

    def table(self, node, vrf):
        return self.interfaces[node][vrf].table if vrf else MAIN_TABLE

    def bridge(self, node, name, *members, vlan_aware=False):
        return self.interface(node, name, kind="bridge", vlan_aware=vlan_aware).enslave(node, name, *members)

    def carry(self, node, name, *tagged, access=0, vnis=()):
        """The VLANs of a port of a VLAN-aware bridge, or of the bridge itself."""
        untagged = (access,) if access else ()
        return self.interface(node, name, bridging=BridgePort((*tagged, *untagged), untagged, access, tuple(vnis)))

    def vlan(self, node, name, parent, vlan):
        self.mac(node, name, self.mac(node, parent))
        return self.interface(node, name, kind="vlan", parent=parent, vlan=vlan)

    def macvlan(self, node, name, parent, mac):
        self.mac(node, name, mac)
        return self.interface(node, name, kind="macvlan", parent=parent)

    def bond(self, node, name, *members, mode="802.3ad"):
        return self.interface(node, name, kind="bond", bond_mode=mode).enslave(node, name, *members, bond_active=True)

    def vxlan(self, node, name, vni, bridge=None, **fields):
        settings = Vxlan(vni, **{"local": vtep(node), **fields})
        return self.interface(node, name, kind="vxlan", vxlan=settings, master=bridge)

    def flood(self, node, name, *leaves, vni=0, mac=FLOOD_MAC):
        return self.entries(node, "vxlan_fdb", VxlanEntry(name, vni, mac, tuple(Vtep(vtep(each)) for each in leaves)))

    def l2vni(self, vni, **ports):
        """A bridge brVNI with a device vniVNI on each leaf that is named, which holds the ports given for it."""
        for leaf, members in ports.items():
            self.bridge(leaf, f"br{vni}", *members.split()).vxlan(leaf, f"vni{vni}", vni, f"br{vni}")
            self.flood(leaf, f"vni{vni}", *(other for other in ports if other != leaf))
        return self

    def l3vni(self, vrf, vni, **prefixes):
        """A VRF on each leaf that is named, with type-5 routes to the prefixes given for the others."""
        bridge, device = f"br{vni}", f"vni{vni}"
        for leaf in prefixes:
            self.bridge(leaf, bridge).vxlan(leaf, device, vni, bridge).vrf(leaf, vrf, bridge)
        for leaf, other in ((leaf, other) for leaf in prefixes for other in prefixes if leaf != other):
            mac = self.mac(other, bridge)
            self.entries(leaf, "bridge_fdb", BridgeEntry(bridge, 0, mac, device)).flood(leaf, device, other, mac=mac)
            for prefix in prefixes[other].split():
                gateway = f"::ffff:{vtep(other)}" if ":" in prefix else vtep(other)
                self.entries(leaf, "evpn_neighbors", NeighborEntry(bridge, gateway, mac))
                self.put(leaf, prefix, HopGroup((NextHop(bridge, gateway),), metric=20), self.table(leaf, vrf))
        return self

    def host(self, name, interface, address, gateway=True, **endpoint):
        """An endpoint, with a default route through the first address of its subnet."""
        parsed = ip_interface(address)
        self.address(name, interface, address)
        if gateway:
            self.route(name, "::/0" if ":" in address else "0.0.0.0/0", f"{interface}@{parsed.network[1]}")
        known = self.endpoints[name].prefixes if name in self.endpoints else ()
        return self.endpoint(name, *known, f"{parsed.ip}/{parsed.max_prefixlen}", **endpoint)

    def attach(self, host, leaf, address, vrf=""):
        """A host on a routed port of a leaf. Its tenant is the port's VRF."""
        network = ip_interface(address).network
        if vrf:
            self.vrf(leaf, vrf, host)
        self.address(leaf, host, f"{network[1]}/{network.prefixlen}")
        return self.host(host, leaf, address, tenant=vrf)

    def retune(self, node, name, **fields):
        """Change a VXLAN device's settings."""
        return self.interface(node, name, vxlan=replace(self.interfaces[node][name].vxlan, **fields))

    def mtu(self, mtu, *nodes):
        """Set the MTU of every cable between these nodes."""
        for link in self.fabric.links:
            for end in link.ports if {link.a.node, link.b.node} <= set(nodes) else ():
                self.interface(end.node, end.interface, mtu=mtu)
        return self


def underlay(leaves=2, spines=2, *further, **intent):
    """A leaf-spine fabric that routes each leaf's VTEP address, with room for tunnels, and no endpoints yet."""
    names = [f"leaf{number}" for number in range(1, leaves + 1)], [f"spine{number}" for number in range(1, spines + 1)]
    net = Overlay(*(f"{leaf} {spine}" for leaf in names[0] for spine in names[1]), *further, tiers=TIERS, **intent)
    for leaf in names[0]:
        net.address(leaf, "lo", f"{vtep(leaf)}/32")
        for other in names[0]:
            if other != leaf:
                net.route(other, f"{vtep(leaf)}/32", *names[1])
        for spine in names[1]:
            net.route(spine, f"{vtep(leaf)}/32", leaf)
    return net.mtu(9000, *names[0], *names[1])


def stretched(leaves=2, **intent):
    net = underlay(leaves, 2, "leaf1 host1", "leaf2 host2", **intent).l2vni(10, leaf1="host1", leaf2="host2")
    return net.host("host1", "leaf1", "10.9.0.1/24", False).host("host2", "leaf2", "10.9.0.2/24", False)


def two_tenants(blue="10.1", **intent):
    net = underlay(
        2, 2, *(f"leaf{number} host-{name}{number}" for name in ("red", "blue") for number in (1, 2)), **intent
    )
    for vrf, vni, start in (("red", 100, "10.1"), ("blue", 200, blue)):
        net.l3vni(vrf, vni, leaf1=f"{start}.1.0/24", leaf2=f"{start}.2.0/24")
        for number in (1, 2):
            net.attach(f"host-{vrf}{number}", f"leaf{number}", f"{start}.{number}.10/24", vrf)
    return net


def bonded(tag=10):
    net = Overlay("host1:a leaf1:a", "host1:b leaf1:b", "leaf1 host2").attach("host2", "leaf1", "10.2.0.10/24")
    net.bond("host1", "bond0", "a", "b").vlan("host1", "up", "bond0", tag).host("host1", "up", "10.1.0.10/24")
    net.bond("leaf1", "bond0", "a", "b").bridge("leaf1", "br", "bond0", vlan_aware=True)
    net.carry("leaf1", "bond0", 10).carry("leaf1", "br", 10).vlan("leaf1", "vlan10", "br", 10)
    return net.address("leaf1", "vlan10", "10.1.0.1/24")
