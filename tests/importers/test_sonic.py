import json
import os
from pathlib import Path

import pytest

from fabriclab.importers.switch_configs.frr import frr_lines
from fabriclab.importers.switch_configs.sonic import is_config_db, neighbor_cables, read_sonic
from fabriclab.importers.switch_configs.sonic.tables import read_tables
from fabriclab.inputs.folders import read_path
from fabriclab.model.errors import InputError
from fabriclab.model.topology import NodeFile
from tests.sonic_builders import (
    config_db,
    dropping,
    every_unified_field,
    evpn_fabric,
    ports,
    routed,
    routed_fabric,
    translated,
)

VENDORS = {"localhost": {"default_config_profile": "l3"}}


def leaf(**tables):
    return routed_fabric(1)["leaf1/config_db.json"] | tables


def evpn_leaf(**tables):
    return evpn_fabric(1)["leaf1/config_db.json"] | tables


def texts(lines):
    return [line.text.strip() for line in lines]


def errors(switch):
    return [f"{each.setting}: {each.why}" for each in switch.omitted if each.affects_forwarding]


def line_at(tables, origin):
    return config_db(tables).content.decode().splitlines()[origin.line - 1].strip().rstrip(",")


def test_a_port_is_down_with_an_mtu_of_9100_until_told_otherwise():
    tables = {"PORT": {"Ethernet0": {"alias": "etp1", "speed": "400000"}, "Ethernet8": {"mtu": 1500}}}
    devices = translated(tables).devices
    first = devices["Ethernet0"]
    assert (first.up, first.mtu, first.speed, first.aliases) == (False, 9100, 400 * 10**9, ("etp1",))
    assert line_at(tables, devices["Ethernet8"].origins["mtu"]) == '"mtu": 1500'


def test_port_channels_vlans_and_sub_interfaces_are_stacked():
    switch = translated(
        {
            "PORT": ports(0, 4, 8),
            "PORTCHANNEL": {"PortChannel1": {"admin_status": "up", "mtu": "9000", "min_links": "2"}},
            "PORTCHANNEL_MEMBER": {"PortChannel1|Ethernet0": {}, "PortChannel1|Ethernet4": {}},
            "VLAN": {"Vlan10": {}, "Vlan20": {}},
            "VLAN_MEMBER": {"Vlan10|PortChannel1": {}, "Vlan20|PortChannel1": {"tagging_mode": "tagged"}},
            "VRF": {"Vrf1": {}},
            "VLAN_SUB_INTERFACE": {"Eth8.1": {"vlan": "30", "vrf_name": "Vrf1"}, "Eth8.1|10.0.0.0/31": {}},
        }
    )
    member, bond, sub = (switch.devices[name] for name in ("Ethernet4", "PortChannel1", "Eth8.1"))
    assert (member.master, member.mtu) == ("PortChannel1", 9000)
    assert (bond.master, bond.untagged, [*bond.tagged], bond.min_links) == ("Bridge", 10, [20], 2)
    assert (sub.parent, sub.vlan, sub.master, [*sub.addresses]) == ("Ethernet8", 30, "Vrf1", ["10.0.0.0/31"])
    assert switch.omitted == []


def test_an_evpn_leaf_gets_its_tunnels_and_its_gateway():
    switch = translated(evpn_leaf())
    tunnel = switch.devices["vtep-10"]
    assert (tunnel.vni, tunnel.local, tunnel.untagged) == (1010, "10.255.0.1", 10)
    assert line_at(evpn_leaf(), tunnel.origin) == '"vni": "1010"'
    assert switch.devices["Vlan10"].mac == "00:00:5e:00:01:01" != switch.devices["Vlan101"].mac
    assert "vrf Vrf1|vni 5000|exit-vrf" in "|".join(texts(switch.frr))
    assert switch.omitted == []


def test_a_vendors_anycast_gateway_goes_beside_the_switchs_own_address():
    listed = {"Vlan101|IPv4": {"gwip": ["10.20.1.254/24"]}}
    mac = {"IP": {"gwmac": "00:00:00:00:00:aa", "IPv4": "enable"}}
    gateway = translated(evpn_leaf(SAG=listed, SAG_GLOBAL=mac)).devices["sag101"]
    assert (gateway.parent, gateway.master, [*gateway.addresses]) == ("Vlan101", "Vrf1", ["10.20.1.254/24"])


def test_an_mclag_pair_shares_a_system_mac_only_if_its_settings_mirror_each_other():
    def mac(source, peer):
        domain = {"MCLAG_DOMAIN": {"1": {"source_ip": source, "peer_ip": peer}}}
        bond = {"PORTCHANNEL": {"PortChannel1": {}}, "MCLAG_INTERFACE": {"1|PortChannel1": {}}}
        return translated(domain | bond).devices["PortChannel1"].system_mac

    assert mac("10.0.0.1", "10.0.0.2") == mac("10.0.0.2", "10.0.0.1") != mac("10.0.0.2", "10.0.0.3")


def test_the_templates_advertise_the_loopback_the_vlans_and_the_static_routes():
    tables = leaf(VLAN={"Vlan10": {}}, VLAN_INTERFACE=routed(Vlan10="10.10.0.1/24"))
    tables["LOOPBACK_INTERFACE"]["Loopback0|2001:DB8::1/128"] = {}
    tables["DEVICE_METADATA"]["localhost"]["type"] = "ToRRouter"
    switch = translated(tables)
    assert {
        "network 10.255.0.1/32",
        "network 2001:db8::/64",
        "ipv6 route 2001:db8::/64 Loopback0",
        "network 10.10.0.0/24",
        "neighbor PEER_V4 allowas-in 1",
        "neighbor 10.0.1.0 activate",
        "ip route 172.16.1.0/24 10.1.1.1 tag 1",
        "redistribute static route-map STATIC_ROUTE_FILTER",
    } <= {*texts(switch.frr)}
    remote = next(line for line in switch.frr if "remote-as" in line.text)
    assert line_at(tables, remote.origin) == '"asn": "65100"'
    assert [(each.affects_forwarding, "allow-list" in each.why) for each in switch.omitted] == [(False, True)]


def test_a_static_route_has_a_line_for_each_next_hop():
    route = {"nexthop": "10.0.0.1,0.0.0.0", "ifname": ",Ethernet4", "distance": "0,20", "nexthop-vrf": "default,"}
    tables = evpn_leaf(STATIC_ROUTE={"Vrf1|10.5.0.0/16": route, "mgmt|0.0.0.0/0": {"nexthop": "192.0.2.1"}})
    assert [each for each in texts(translated(tables).frr) if each.startswith("ip route")] == [
        "ip route 10.5.0.0/16 10.0.0.1 nexthop-vrf default vrf Vrf1",
        "ip route 10.5.0.0/16 Ethernet4 20 vrf Vrf1",
    ]


def test_the_unified_tables_become_frr_lines():
    switch = translated(every_unified_field())
    assert switch.omitted == []
    assert {
        "ip prefix-list OWN seq 10 permit 10.0.0.0/8 ge 24 le 32",
        "ipv6 prefix-list SIX permit 2001:db8::/32 le 64",
        "bgp community-list standard TAGS permit 1:1 1:2",
        "set as-path prepend 65001 65001",
        "set extcommunity rt 1:5",
        "set metric +10",
        "no bgp network import-check",
        "maximum-paths 256",
        "neighbor CORE local-as 64999 no-prepend replace-as",
        "neighbor CORE maximum-prefix 100 80 warning-only",
        "neighbor Ethernet0 interface peer-group LINKS",
        "neighbor 10.6.0.1 shutdown",
        "route-target import 1:2",
    } <= {*texts(switch.frr)}


def test_frr_conf_keeps_its_own_neighbours_and_gains_those_that_only_the_tables_have():
    tables = leaf()
    tables["BGP_NEIGHBOR"]["10.1.1.1"] = {"asn": "64512"}
    switch = translated(tables, "router bgp 65001\n neighbor 10.0.1.0 remote-as 65100\nno ip forwarding\n")
    assert [each for each in texts(switch.frr) if "remote-as" in each or "forwarding" in each or "network" in each] == [
        "neighbor 10.0.1.0 remote-as 65100",
        "neighbor 10.1.1.1 remote-as 64512",
    ]
    assert errors(switch) == []


def test_the_templates_do_not_overwrite_the_policy_in_a_saved_frr_conf():
    saved = "router bgp 65001\n neighbor PEER_V4 peer-group\nroute-map TO_BGP_PEER_V4 deny 100\n"
    lines = texts(translated(leaf(), saved).frr)
    assert [each for each in lines if "TO_BGP" in each] == ["route-map TO_BGP_PEER_V4 deny 100"]
    assert "neighbor 10.0.1.0 peer-group PEER_V4" in lines


@pytest.mark.parametrize(
    ("tables", "frr", "words"),
    [
        (leaf(Vlan={"Vlan10": {}}), None, "check its spelling"),
        (leaf(VRRP={"Vlan10|1": {}}), None, "VRRP is not emulated"),
        (leaf(PORT=ports(0)), None, "PORT lacks Ethernet4"),
        (leaf(PORT=ports(0) | {"Ethernet4": {"tpid": "0x9100"}}), None, "PORT Ethernet4 tpid"),
        (leaf(LOOPBACK_INTERFACE={"Loopback0|10.255.0.1/32": {}}), None, "has no entry 'Loopback0'"),
        (leaf(BGP_NEIGHBOR={"10.0.1.0": {"asn": "1", "local_addr": "10.9.9.9"}}), None, "never adds the neighbour"),
        (leaf(), "router bgp 65001\n neighbor 10.0.1.0 remote-as 7", "frr.conf gives this neighbour AS 7"),
        (leaf(), "router bgp 65002", "frr.conf has AS 65002"),
        (leaf(ACL_RULE={"GONE|one": {}}), None, "ACL_TABLE has no GONE"),
        (leaf(**dropping("Ethernet0", INNER_SRC_IP="10.0.0.1")), None, "this match is not emulated"),
        (leaf(**dropping("Ethernet0", PACKET_ACTION="REDIRECT:10.0.0.1")), None, "only FORWARD and DROP"),
        (leaf(FEATURE={"bgp": {"state": "disabled"}}), None, "would not run this service"),
        ({"BGP_DEVICE_GLOBAL": {"STATE": {"tsa_enabled": "true"}}}, "router bgp 1", "not reproduced"),
        (leaf(DEVICE_METADATA=VENDORS, **dropping("Ethernet0", DSCP="1")), None, "may drop what no rule matches"),
        (evpn_leaf(VXLAN_TUNNEL={"vtep": {"src_ip": "10.9.9.9"}}), None, "src_ip 10.9.9.9: no interface has"),
        (evpn_leaf(VXLAN_EVPN_NVO={}), None, "no VXLAN_EVPN_NVO"),
        (evpn_leaf(VRF={"Vrf1": {}}), "vrf Vrf1\n vni 5000", "lacks this VNI"),
        (evpn_leaf(), "router bgp 65001\n neighbor Ethernet4 interface remote-as 1", "a routed interface"),
        (evpn_leaf(ROUTE_REDISTRIBUTE={"Vrf2|connected|bgp|ipv4": {}}), None, "SONiC ignores this entry"),
        (evpn_leaf(DEVICE_METADATA={}), None, "frr_mgmt_framework_config"),
        (routed_fabric(1)["spine/config_db.json"], None, "routing is in frr.conf"),
    ],
)
def test_what_could_affect_forwarding_is_an_error(tables, frr, words):
    assert any(words in each for each in errors(translated(tables, frr)))


def test_harmless_tables_pass_and_stay_reachable():
    tables = evpn_leaf(BUFFER_PG={"Ethernet0|3-4": {"profile": "lossless"}}, NTP_SERVER={"192.0.2.1": {}})
    tables |= dropping("Ethernet0")
    tables["ACL_TABLE"]["GUARD"]["type"] = "CTRLPLANE"
    switch = translated(tables)
    assert (switch.omitted, switch.commands) == ([], [])
    assert (read_tables(config_db(tables)) / "BUFFER_PG" / "Ethernet0|3-4" / "profile").text == "lossless"


@pytest.mark.parametrize(
    ("service", "match", "of_a_vendor", "is_error"),
    [
        ("SSH", {}, True, False),
        ("ANY", {"SRC_IP": "10.0.0.0/8"}, False, False),
        ("ANY", {"SRC_IP": "10.0.0.0/8"}, True, True),
        ("ANY", {"IP_PROTOCOL": "17"}, True, False),
        ("ANY", {"L4_DST_PORT": "22"}, True, False),
        ("", {"L4_DST_PORT_RANGE": "100-200"}, True, True),
        ("BGP", {}, False, True),
        ("EXTERNAL_CLIENT", {"L4_DST_PORT": "179"}, False, True),
        ("EXTERNAL_CLIENT", {}, True, False),
    ],
)
def test_a_control_plane_rule_that_may_block_bgp_is_an_error(service, match, of_a_vendor, is_error):
    tables = evpn_leaf(**dropping("Ethernet0", **match))
    tables["ACL_TABLE"]["GUARD"] = {"type": "CTRLPLANE", "services": [service]}
    tables["DEVICE_METADATA"]["localhost"] |= VENDORS["localhost"] if of_a_vendor else {}
    omitted = translated(tables).omitted
    assert [each.origin.text for each in omitted if each.affects_forwarding] == ["ACL_RULE GUARD|one"] * is_error


def test_control_plane_rules_beside_bfd_give_a_warning():
    tables = evpn_leaf(**dropping("Ethernet0"))
    tables["ACL_TABLE"]["GUARD"] = {"type": "CTRLPLANE", "services": ["SSH"]}
    omitted = translated(tables, "bfd\n peer 10.0.1.0\n").omitted
    assert [each.affects_forwarding for each in omitted if "BFD and OSPF" in each.why] == [False]


def test_credentials_stay_out():
    tables = evpn_leaf(VENDOR_LOGIN={"hunter2-key": {"word": "hunter2-value"}})
    tables["BGP_NEIGHBOR"]["default|10.0.1.0"] |= {"auth_password": "hunter2-bgp", "md5": "hunter2-misspelt"}
    assert "hunter2" not in repr(translated(tables, "password hunter2-vty\nenable password hunter2-enable\n"))


def test_acl_rules_go_by_priority_and_a_port_alone_means_tcp_and_udp():
    tables = leaf(**dropping("Ethernet0", L4_DST_PORT_RANGE="80-90"))
    tables["ACL_RULE"]["GUARD|two"] = {"priority": "200", "packet_action": "forward", "src_ip": "10.0.0.1/8"}
    assert [each.removeprefix("iptables -t mangle ") for each in texts(translated(tables).commands)] == [
        "-N acl_GUARD",
        "-A acl_GUARD -s 10.0.0.0/8 -j RETURN",
        "-A acl_GUARD -p tcp --dport 80:90 -j DROP",
        "-A acl_GUARD -p udp --dport 80:90 -j DROP",
        "-A PREROUTING -i Ethernet0 -j acl_GUARD",
    ]


def test_an_acl_on_a_port_of_a_vlan_filters_bridged_frames():
    last = translated(evpn_leaf(**dropping("Ethernet4", DST_IP="10.10.0.9/32"))).commands[-1].text
    assert last.startswith("nft add rule bridge acl")
    assert last.endswith("ip daddr 10.10.0.9/32 drop")


def test_device_neighbor_gives_cables_without_the_management_ports():
    entries = {"Ethernet0": {"name": "spine", "port": "etp1"}, "eth0": {"name": "oob", "port": "1"}}
    ((near, far, at),) = neighbor_cables("leaf1", config_db({"DEVICE_NEIGHBOR": entries}))
    assert (str(near), str(far), at.line) == ("leaf1:Ethernet0", "spine:etp1", 3)


@pytest.mark.parametrize(
    "saved",
    [
        lambda tables: json.dumps(tables).encode(),
        lambda tables: json.dumps(tables, indent="\t", sort_keys=True).encode(),
        lambda tables: json.dumps(tables, indent=2).replace("\n", "\r\n").encode("utf-8-sig"),
        lambda tables: json.dumps(tables).replace('"up"', '"UP"').replace('"true"', "true").encode(),
    ],
)
def test_the_result_is_the_same_however_the_file_is_saved(saved):
    file = NodeFile(saved(evpn_leaf()), "config_db.json")
    switch, usual = read_sonic("leaf1", file, None), translated(evpn_leaf())
    assert is_config_db(file)
    assert (texts(switch.frr), [*switch.devices], switch.omitted) == (texts(usual.frr), [*usual.devices], [])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"PORT": {\n"Ethernet0": {}\n"Ethernet4": {}}}', "3: this is not valid JSON"),
        ('{"PORT": {},\n"PORT": {}}', "2: line 1 has the same key"),
        ('{"X": {"a": {"b": [{"c": {"d": 1}}]}},\n"PORT": {"Ethernet0": {\n"mtu": "big"}}}', "3: PORT Ethernet0 mtu"),
        ('{"PORT": {"Ethernet0; reboot": {}}}', "an interface's name"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=["syntax", "duplicate", "value", "name", "depth"],
)
def test_bad_files_are_refused_with_their_line(text, words):
    with pytest.raises(InputError, match=words):
        read_sonic("leaf1", NodeFile(text.encode(), "config_db.json"), None)


def test_frr_lines_leave_the_platform_out_and_respell_old_lines():
    text = """Building configuration...
agentx
fpm address 127.0.0.1
password zebra
vrf mgmt
 ip route 0.0.0.0/0 192.0.2.1
exit-vrf
ip route 10.0.0.0/8 blackhole
ip route 0.0.0.0/0 192.0.2.1 eth0 200
interface eth0
 ip address 192.0.2.2/24
ip nht resolve-via-default
ip community-list standard OLD permit internet
router bgp 1
 neighbor swp1 password hunter2
 neighbor swp2 password U2FsdGVk encrypted
 address-family evpn
line vty
 exec-timeout 0 0
end
"""
    lines, omitted = frr_lines(NodeFile(text.encode(), "frr.conf"))
    assert [(line.origin.line, line.text.strip()) for line in lines] == [
        (8, "ip route 10.0.0.0/8 blackhole"),
        (12, "ip nht resolve-via-default"),
        (13, "bgp community-list standard OLD permit 0:0"),
        (14, "router bgp 1"),
        (15, "neighbor swp1 password hunter2"),
        (17, "address-family l2vpn evpn"),
    ]
    assert [(each.origin.line, each.affects_forwarding) for each in omitted] == [(16, False)]
    assert "hunter2" not in repr([line.origin for line in lines])
    assert "U2Fs" not in repr(omitted)


@pytest.mark.skipif("FABRICLAB_SHARED" not in os.environ, reason="FABRICLAB_SHARED is not set")
def test_the_published_example_lacks_only_the_ports_of_its_vlans():
    folders = sorted(Path(os.environ["FABRICLAB_SHARED"], "vendor-configs/sonic-example/sonic_configs").iterdir())
    switches = [read_sonic(f.name, read_path(f / "config_db.json"), read_path(f / "frr.conf")) for f in folders]
    assert [each.why[:10] for switch in switches for each in switch.omitted] == ["PORT lacks"] * 8


@pytest.mark.parametrize(("status", "count"), [("up", 0), ("down", 1), ("disabled", 1)])
def test_an_admin_status_that_nothing_reads_may_only_be_up(status, count):
    tables = {"PORT": {"Ethernet0": {}}, "INTERFACE": {"Ethernet0": {"admin_status": status}}}
    assert len(errors(translated(tables))) == count
