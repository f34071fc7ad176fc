"""ifupdown2's interfaces file, translated without routers."""

import pytest

from fabriclab.importers.switch_configs.ifupdown import read_interfaces
from fabriclab.importers.switch_configs.nvue import read_nvue
from fabriclab.inputs.folders import DiskFolder, read_path
from fabriclab.labfile.load import load_lab
from fabriclab.model.fabric import NodeKind
from fabriclab.model.topology import FRR_DAEMONS, NodeFile
from tests.labfile.labs import refusal, write

LEAF = """\
source /etc/network/interfaces.d/*.intf
auto lo
iface lo inet loopback
    address 10.0.0.1/32
    vxlan-local-tunnelip 10.0.0.1
    clagd-vxlan-anycast-ip 10.0.1.1
auto mgmt eth0
iface mgmt
    address 127.0.0.1/8
    vrf-table auto
iface eth0 inet dhcp
    vrf mgmt
auto swp[51-52] RED peerlink.4094 vlan10 br_default
iface swp[51-52]
    link-speed 100000
    alias uplink
iface RED
    vrf-table auto
iface bond1
    mtu 9000
    bond-slaves glob swp1-2
    clag-id 7
    bridge-access 10
    mstpctl-bpduguard yes
iface peerlink
    bond-slaves swp49
iface peerlink.4094
    clagd-peer-ip linklocal
    clagd-sys-mac 44:38:39:FF:00:01
iface vlan10
    address 10.1.0.2/24
    address-virtual 00:00:5E:00:01:01 10.1.0.1/24
    vlan-raw-device br_default
    vrf RED
iface vxlan48
    bridge-vlan-vni-map 10=1010 20-21=auto+1000
iface br_default
    bridge-vlan-aware yes
    bridge-ports bond1 peerlink \\
        vxlan48
    bridge-vids 10 20-21
"""
SAME_IN_NVUE = """interface lo ip address 10.0.0.1/32
    interface swp51-52 link speed 100G
    interface bond1 bond member swp1-2
    interface bond1 link mtu 9000
    interface bond1 bond mlag id 7
    interface bond1 bridge domain br_default access 10
    interface bond1 bridge domain br_default stp bpdu-guard on
    interface peerlink bond member swp49
    mlag mac-address 44:38:39:ff:00:01
    mlag peer-ip linklocal
    nve vxlan mlag shared-address 10.0.1.1
    interface vlan10 ip address 10.1.0.2/24
    interface vlan10 ip vrr address 10.1.0.1/24
    interface vlan10 ip vrf RED
    bridge domain br_default vlan 10 vni 1010
    bridge domain br_default vlan 20 vni 1020
    bridge domain br_default vlan 21 vni 1021"""
PORT = "auto swp1\niface swp1\n"


@pytest.fixture
def read(tmp_path):
    def read(text, frr=None, files=()):
        write(tmp_path / "network", {"interfaces": text, **dict(files)})
        config = NodeFile(frr.encode(), "frr.conf") if frr else None
        return read_interfaces(
            "a", read_path(tmp_path / "network/interfaces"), config, DiskFolder(tmp_path / "network")
        )

    return read


def facts(switch):
    def plain(device):
        keys = {"addresses": [*device.addresses], "tagged": [*device.tagged], "origin": None, "origins": None}
        return vars(device) | keys

    return {name: plain(device) for name, device in switch.devices.items()}, [line.text for line in switch.commands]


def named(switch):
    return [(each.origin.line, each.affects_forwarding) for each in switch.omitted]


@pytest.mark.parametrize(
    "text", [LEAF, "\ufeff" + LEAF.replace("\n", " \r\n"), LEAF.replace("    ", "\t"), LEAF.replace("    ", "")]
)
def test_it_gives_the_switch_that_nvue_gives(read, text):
    commands = "".join(f"nv set {line.strip()}\n" for line in SAME_IN_NVUE.split("\n"))
    switch = read(text)
    assert facts(switch) == facts(read_nvue("a", NodeFile(commands.encode(), "a.sh")))
    assert named(switch) == [(28, False)]


def test_each_part_has_its_line(read):
    devices = read(LEAF).devices
    assert read(LEAF).settings["iface bond1 mtu 9000"].line == 20
    assert [devices["swp2"].origins[key].line for key in ("master", "mtu")] == [21, 20]
    assert (devices["vni1021"].origin.line, devices["peerlink"].tagged[21].line) == (36, 41)


def test_only_auto_interfaces_and_what_they_rest_on_come_up(read):
    switch = read(
        "auto br1\niface br1\n bridge-ports swp1.10 swp2\niface swp2\n link-down yes\niface swp3\nauto swp3\n"
    )
    up = {name: device.up for name, device in switch.devices.items()}
    assert up == {"br1": True, "swp1.10": True, "swp1": True, "swp2": False, "swp3": False}
    assert sorted(named(switch)) == [(6, False), (7, False)]
    assert (switch.devices["br1"].vlan_aware, switch.devices["swp1.10"].untagged) == (False, None)


@pytest.mark.parametrize(
    ("port", "untagged", "tagged"),
    [
        ("", 5, [10, 11]),
        ("bridge-access 11", 11, []),
        ("bridge-vids 20,30\nbridge-pvid 20", 20, [30]),
        ("bridge_allow_untagged no", None, [10, 11]),
        ("bridge-vids 20\nbridge-vids 30", 5, [20]),
        ("bridge-vids 20\niface swp1\nbridge-vids 30", 5, [30]),
    ],
)
def test_a_bridge_port_s_vlans(read, port, untagged, tagged):
    bridge = "auto b\niface b\nbridge-vlan-aware yes\nbridge-ports swp1\nbridge-vids 10-11\nbridge-pvid 5\n"
    device = read(bridge + PORT + port).devices["swp1"]
    assert (device.untagged, [*device.tagged]) == (untagged, tagged)


def test_a_port_that_is_down_runs_no_commands(read):
    switch = read(PORT + "link-down yes\nip-forward off\ngateway 10.0.0.9\npost-up ip route add 10.0.0.0/8 dev swp1")
    assert (switch.commands, switch.omitted) == ([], [])


def test_addresses(read):
    text = (
        "address 10.0.0.1\nnetmask 255.255.255.0\naddress 10.9.0.1\niface swp1:1 inet6 static\naddress 2001:DB8::1/64"
    )
    assert [*read(PORT + text).devices["swp1"].addresses] == ["10.0.0.1/24", "10.9.0.1/32", "2001:db8::1/64"]


def test_static_flood_lists(read):
    text = "iface vx\nbridge-vlan-vni-map 1-2=11-12\nvxlan-remoteip-map 11-12=10.0.0.2 12=10.0.0.4-10.0.0.5"
    devices = read(text).devices
    assert [each.remotes for each in devices.values()] == [("10.0.0.2",), ("10.0.0.2", "10.0.0.4", "10.0.0.5")]


@pytest.mark.parametrize(
    ("port", "frr", "policy", "expected"),
    [
        ("swp1", None, None, (9216, "802.3ad")),
        ("swp1", "frr version 4.0+cl3u9\n", None, (1500, "802.3ad")),
        ("swp1", None, '{"address": {"defaults": {"mtu": "9000"}}}', (9000, "802.3ad")),
        ("eth1", None, None, (1500, "balance-rr")),
    ],
)
def test_defaults(read, port, frr, policy, expected):
    files = {"ifupdown2/policy.d/mtu.json": policy} if policy else {}
    devices = read(f"auto bond1\niface bond1\nbond-slaves {port}\n", frr, files).devices
    assert (devices[port].mtu, devices["bond1"].bond_mode) == expected


def test_frr_gets_cumulus_s_profile_and_no_startup_delay(read):
    switch = read(PORT, "hostname tor1\nevpn mh startup-delay 180\nagentx\nrouter bgp 1\n")
    texts = ["frr defaults datacenter", "evpn mh startup-delay 0", "hostname tor1", "router bgp 1"]
    assert ([line.text for line in switch.frr], switch.aliases) == (texts, {"tor1"})


def test_sourced_files_keep_their_names(read):
    files = {"interfaces.d/a.intf": "\n" + PORT, "interfaces.d/a.intf.bak": "auto swp2\niface swp2\n"}
    switch = read("source /etc/network/interfaces.d/*.intf\nsource more\nsource /etc/hosts\n", files=files)
    (device,) = switch.devices.values()
    assert (device.origin.file.endswith("interfaces.d/a.intf"), device.origin.line) == (True, 3)
    assert named(switch) == [(2, True), (3, True)]


def test_access_lists_beside_the_file_are_named(read):
    files = {f"../cumulus/acl/policy.d/{name}.rules": "[iptables]\n" for name in ("00control_plane", "50own")}
    assert [(each.setting, each.affects_forwarding) for each in read(PORT, files=files).omitted] == [
        ("50own.rules", True)
    ]


@pytest.mark.parametrize(
    ("line", "commands"),
    [
        ("post-up /sbin/ip route add 10.0.0.0/8 dev $IFACE || true", ["ip route add 10.0.0.0/8 dev swp1"]),
        ("up sleep 1; ip route add blackhole 10.0.0.0/8 table 1005", ["ip route add blackhole 10.0.0.0/8 vrf RED"]),
        ("post-up echo 1 > /proc/sys/net/ipv4/conf/swp1/proxy_arp", ["sysctl -w net/ipv4/conf/swp1/proxy_arp=1"]),
        ("post-up ip link set swp1 promisc on", []),
        ("pre-down anything at all", []),
        ("gateway 10.0.0.9", ["ip route append default via 10.0.0.9 dev swp1 proto kernel onlink"]),
        ("ip6-forward off", ["sysctl -w net/ipv6/conf/swp1/forwarding=0"]),
    ],
)
def test_commands(read, line, commands):
    switch = read(f"{PORT}{line}\nauto RED\niface RED\nvrf-table 1005\n")
    assert ([each.text for each in switch.commands], switch.omitted) == (commands, [])


@pytest.mark.parametrize(
    ("line", "is_error"),
    [
        ("MTU 9000", True),
        ("vrrp 1 10.0.0.1/24", True),
        ("vlan-protocol 802.1ad", True),
        ("vrf BLUE", True),
        ("iface swp1 inet dhcp", True),
        ("post-up /usr/local/bin/routes.sh --password hunter2", True),
        ("post-up ip route add 10.0.0.0/8 via $(cat /tmp/gateway)", True),
        ("pre-up ip link add gre1 type gre", True),
        ("bridge-access 10", False),
        ("clag-id 1", False),
    ],
)
def test_what_is_not_translated_is_named(read, line, is_error):
    switch = read(PORT + line)
    assert (named(switch), switch.commands) == ([(3, is_error)], [])
    assert "hunter2" not in repr(switch)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("%for v in range(10):", ":3: %for v in range(10):: this is a template"),
        ("address 10.0.${v}.1/24", "this is a template"),
        ("mtu", ":3: mtu: this needs a value"),
        ("mtu 9000 # jumbo", "a comment only on a line of its own"),
        ("address 10.0.0.256/24", "write an address"),
        ("auto swp2\nmtu 9000", ":4: mtu 9000: this line is in no `iface` stanza"),
        ("iface swp[1-999999]", "at most 20,000 names"),
        ("iface b\nbridge-ports glob a1-15000 glob c1-15000", "the limit of 20,000 interfaces"),
        ("iface b\nbridge-vlan-aware yes\nbridge-ports swp1\nbridge-vids" + " 1-4000" * 501, "limit of 2,000,000"),
        ("source interfaces", "this reads interfaces twice"),
        ("iface a\nbond-slaves swp1\niface b\nbridge-ports swp1", ":6: bridge-ports swp1: swp1 is already in a"),
        ("iface a\nvxlan-id 5\nauto a b\niface a\niface b\nvxlan-id 5", ":8: vxlan-id 5: line 4 already uses"),
        ("iface a\nbridge-vlan-vni-map 1-2=5", "as many VNIs as VLANs"),
        ("iface vlan10", "needs `vlan-raw-device`"),
        ("iface vlan10\nvlan-raw-device brigde", ":4: vlan-raw-device brigde: no stanza makes brigde"),
    ],
    ids=lambda text: text[:30],
)
def test_refusals(read, text, message):
    assert message in str(refusal(read, PORT + text))


def test_a_lab_has_switches_and_servers_of_this_form(tmp_path):
    files = {
        "configs/leaf1/etc/network/interfaces": "source interfaces.d/*\n",
        "configs/leaf1/etc/network/interfaces.d/swp1": PORT + "address 10.0.0.1/24\n",
        "configs/leaf1/etc/frr/frr.conf": "router bgp 1\n neighbor 10.0.0.9 remote-as 2\n neighbor 10.0.0.9 bfd\n",
        "configs/leaf1/etc/frr/daemons": 'bgpd=no\nbfdd=no\nzebra_options="-M cumulus_mlag"\n',
        "configs/web1/interfaces": "auto eth0 eth1\niface eth0 inet dhcp\niface eth1\naddress 10.0.0.2/24\n",
        "configs/web1/#interfaces#": PORT,
        "configs/web1/interfaces~": PORT,
        "topology.dot": "graph { leaf1:swp1 -- web1:eth1 }",
        "lab.yml": "version: 1\nname: a\nconfigs: configs\n",
    }
    write(tmp_path, files)
    lab = load_lab(str(tmp_path / "lab.yml"))
    leaf, server = lab.topology.nodes.values()
    assert lab.notes == ()
    assert leaf.files[FRR_DAEMONS].content.split() == [b"bgpd=no", b"bfdd=yes", b"vtysh_enable=yes"]
    assert "ip address add 10.0.0.1/24 dev swp1" in [line.command for line in leaf.exec]
    assert (server.kind, server.exec[-1].command) == (NodeKind.HOST, "ip address add 10.0.0.2/24 dev eth1")


def test_two_pairs_with_one_mlag_mac_have_their_own_test_servers(tmp_path):
    text = """auto all\niface bond1\nbond-slaves swp1\nclag-id 1\niface peerlink\nbond-slaves swp49\niface peerlink.4094
        clagd-peer-ip linklocal\nclagd-sys-mac 44:38:39:ff:00:01\niface bridge\nbridge-vlan-aware yes
        bridge-ports bond1 peerlink\nbridge-vids {0}\niface bridge.{0}\naddress 10.{0}.0.{1}/24\n"""
    files = {
        f"configs/{name}{n}/interfaces": text.format(vlan, n) for name, vlan in (("a", 10), ("b", 20)) for n in (1, 2)
    }
    files["topology.dot"] = "graph { a1:swp49 -- a2:swp49; b1:swp49 -- b2:swp49 }"
    write(tmp_path, files | {"lab.yml": "version: 1\nname: a\nconfigs: configs\n"})
    links = load_lab(str(tmp_path / "lab.yml")).topology.links
    ends = (sorted(port.node for port in link.ports) for link in links)
    servers = {switch: other for switch, other in ends if other.startswith("test-")}
    assert servers == {"a1": "test-a1-bond1", "a2": "test-a1-bond1", "b1": "test-b1-bond1", "b2": "test-b1-bond1"}


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("post-up /opt/enrol leaf1 Zq7xW", "post-up /opt/enrol (hidden)"),
        ("postup curl -H 'X-Site: Zq7xW' localhost", "postup curl (hidden)"),
        ("up X=Zq7xW enrol", "up (hidden)"),
        ("pre-up echo Zq7xW | enrol", "pre-up echo (hidden)"),
        ("pre-up enrol 'Zq7xW", "pre-up enrol (hidden)"),
        ("post-up ip xfrm state add auth sha1 Zq7xW", "post-up ip (hidden)"),
        ("post-up ip route add 10.0.0.0/8 via $(ask Zq7xW)", "post-up ip route add (hidden)"),
        ("post-up logger Zq7xW; ip route del 10.0.0.0/8", "post-up logger (hidden); ip route del 10.0.0.0/8"),
        ("post-up ip route del 10.0.0.0/8 # Zq7xW", "post-up ip route del 10.0.0.0/8"),
    ],
)
def test_only_the_name_of_an_unknown_program_is_shown(read, line, shown):
    switch, changed = read(PORT + line), read(PORT + line.replace("Zq7xW", "other"))
    assert "Zq7xW" not in repr(switch)
    assert [each.origin.text for each in (*switch.omitted, *switch.commands)] == [shown]
    assert all(old.setting != new.setting for old, new in zip(switch.omitted, changed.omitted, strict=True))


@pytest.mark.parametrize("lines", ["post-up enrol {{ site }} Zq7xW", "post-up enrol leaf1\nZq7xW"])
def test_an_error_does_not_show_its_arguments_either(read, lines):
    assert "Zq7xW" not in str(refusal(read, PORT + lines))
