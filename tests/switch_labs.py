"""A small EVPN fabric of NVUE switches, with no servers: two multihoming leaves, a third leaf, a spine and a switch."""

from fabriclab.labfile.load import load_lab
from tests.labfile.labs import write
from tests.nvue_builders import as_commands

HEAD = "version: 1\nname: fabric\nconfigs: configs\ncabling: cables.csv\n"
CABLES = """\
from,to
leaf1:swp51,spine1:swp1
leaf2:swp51,spine1:swp2
leaf3:swp51,spine1:swp3
leaf1:swp1,web:eth1
leaf2:swp1,web:eth2
leaf1:swp2,access1:swp49
leaf2:swp2,access1:swp50
leaf1:eth0,access1:swp1
leaf3:swp9,provider:ge-0/0/1
"""
BGP = "vrf default router bgp"


def speaker(number, ports):
    return f"""
        interface lo ip address 10.0.0.{number}/32
        router bgp autonomous-system {65000 + number}
        router bgp router-id 10.0.0.{number}
        evpn enable on
        {BGP} address-family ipv4-unicast redistribute connected enable on
        {BGP} address-family l2vpn-evpn enable on
        {BGP} peer-group fabric remote-as external
        {BGP} peer-group fabric address-family l2vpn-evpn enable on
        {BGP} neighbor {ports} peer-group fabric
        interface {ports} link state up
    """


def leaf(number):
    return f"""{speaker(number, "swp51")}
        nve vxlan source address 10.0.0.{number}
        bridge domain br_default vlan 10 vni 10010
        bridge domain br_default vlan 20 vni 10020
        interface vlan10 ip address 10.1.10.{number + 1}/24
        interface vlan10 ip vrr address 10.1.10.1/24
        interface vlan10 ip vrf red
        vrf red evpn vni 4001
        vrf red router bgp address-family ipv4-unicast redistribute connected enable on
        vrf red router bgp address-family ipv4-unicast route-export to-evpn enable on
    """


def multihoming_leaf(number):
    bonds = (
        f"""
        interface bond{each} bond member swp{each}
        interface bond{each} evpn multihoming segment local-id {each}
        interface bond{each} evpn multihoming segment mac-address 44:38:39:ff:00:01
        interface bond{each} bridge domain br_default access 10
        """
        for each in (1, 2, 3)
    )
    return (
        f"{leaf(number)}evpn multihoming enable on\ninterface swp4 bridge domain br_default access 20{''.join(bonds)}"
    )


SWITCHES = {
    "leaf1": multihoming_leaf(1),
    "leaf2": multihoming_leaf(2),
    "leaf3": f"""{leaf(3)}
        interface swp1-2 bridge domain br_default access 10
        interface swp4 bridge domain br_default access 20
        interface swp5 ip address 10.3.0.0/31
        interface swp9 ip address 192.0.2.0/31
        {BGP} neighbor 192.0.2.1 remote-as 64512
    """,
    "spine1": speaker(9, "swp1-3"),
    "access1": """
        bridge domain br_default vlan 10
        interface uplink bond member swp49-50
        interface uplink,swp1-8 bridge domain br_default access 10
        interface vlan10 ip address 10.1.10.9/24
        vrf default router static 0.0.0.0/0 via 10.1.10.1
    """,
}


def mlag_leaf(number):
    """Leaves 1 and 2 are a pair, and so are 3 and 4. Each also has a port, and a subnet, that its peer lacks."""
    pair = (number + 1) // 2
    return f"""{leaf(number)}
        interface peerlink bond member swp49
        mlag peer-ip linklocal
        mlag mac-address 44:38:39:ff:00:0{pair}
        nve vxlan mlag shared-address 10.0.1.{pair}
        {BGP} neighbor peerlink.4094 peer-group fabric
        interface bond1 bond member swp1
        interface bond1 bond mlag id 1
        interface bond1 bridge domain br_default access 10
        interface bond2 bond member swp2
        interface bond2 bond mlag id 2
        interface bond2 bridge domain br_default access 10
        interface swp4 bridge domain br_default access 20
        interface swp5 bridge domain br_default access 10
        interface swp6 ip address 10.2.{number}.1/24
        interface swp6 ip vrf red
    """


MLAG = {
    **{f"leaf{number}": mlag_leaf(number) for number in (1, 2, 3, 4)},
    "spine1": f"{speaker(9, 'swp1-4')}{BGP} path-selection multipath aspath-ignore on",
    "access1": SWITCHES["access1"],
}
MLAG_CABLES = """\
from,to
leaf1:swp51,spine1:swp1
leaf2:swp51,spine1:swp2
leaf3:swp51,spine1:swp3
leaf4:swp51,spine1:swp4
leaf1:swp49,leaf2:swp49
leaf3:swp49,leaf4:swp49
leaf1:swp1,web:eth1
leaf2:swp1,web:eth2
leaf1:swp2,access1:swp49
leaf2:swp2,access1:swp50
"""


def routed_by_hosts():
    """The edits that give leaf3 subnets of its own, and leave only type-2 routes to join them to the pair's."""
    export = "vrf red router bgp address-family ipv4-unicast route-export to-evpn enable on"
    edits = [("leaf3", "vlan 10 vni 10010", "vlan 10 vni 10030"), ("leaf3", "10.1.10.", "10.1.30.")]
    for number, subnet in ((1, 10), (2, 10), (3, 30)):
        ipv6 = f"interface vlan10 ip address fd00:{subnet}::{number + 1}/64"
        edits.append((f"leaf{number}", export, f"{ipv6}\ninterface vlan10 ip vrr address fd00:{subnet}::1/64"))
    return edits


def write_fabric(folder, edits=(), body="", cables=CABLES, switches=SWITCHES):
    """Each edit has a switch, a text of its config, and the text to put there."""
    switches = dict(switches)
    for name, old, new in edits:
        assert old in switches[name]
        switches[name] = switches[name].replace(old, new)
    configs = {f"configs/{name}.sh": as_commands(text) for name, text in switches.items()}
    write(folder, configs | {"cables.csv": cables, "lab.yml": HEAD + body})
    return folder / "lab.yml"


def load_fabric(folder, edits=(), body="", cables=CABLES, switches=SWITCHES):
    return load_lab(str(write_fabric(folder, edits, body, cables, switches)))
