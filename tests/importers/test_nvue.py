"""Reading NVUE in its forms and spellings, and what it becomes."""

import json

import pytest
import yaml

from fabriclab.importers.switch_configs.nvue import is_nvue, read_nvue
from fabriclab.importers.switch_configs.nvue.forms import expanded, read_config
from fabriclab.inputs.folders import read_path
from fabriclab.model.errors import InputError, Location
from fabriclab.model.topology import NodeFile
from tests.nvue_builders import (
    BGP,
    EVERYTHING,
    FORMS,
    ROUTER,
    TRANSLATIONS,
    as_commands,
    as_yaml,
    read,
    respelled,
    switch_of,
    without_origins,
)

LEAF = f"""{ROUTER}
interface lo ip address 10.0.0.1/32
interface swp1 link breakout 2x100G
interface swp1s0-1,swp2-3 link mtu 9100
interface swp3 link state down
interface bond1 bond member swp1s0-1
interface bond1 link mtu 9000
interface bond1 bond lacp-bypass on
interface bond1 bridge domain br_default access 10
interface bond1 evpn multihoming segment local-id 1
interface swp2 bridge domain br_default untagged 20
interface swp3.7 ip address 2001:db8::1/64
interface swp3.7 ip vrf RED
bridge domain br_default vlan 10,20 vni auto
bridge domain br_default vlan-vni-offset 1000
interface vlan10 ip address 10.1.0.2/24
interface vlan10 ip vrf RED
interface vlan10 ip vrr address 10.1.0.1/24
interface vlan10 ip vrr state up
vrf RED evpn vni 4001
vrf RED evpn vlan 3001
evpn enable on
evpn multihoming enable on
evpn multihoming segment mac-address 44:38:39:FF:00:01
interface eth0 ip address dhcp
system hostname rack-1
qos roce mode lossless
"""


def texts(lines):
    return [line.text.strip() for line in lines]


@pytest.fixture(scope="module")
def everything():
    return switch_of(EVERYTHING)


def test_each_setting_gives_its_lines(everything):
    assert everything.omitted == []
    assert [
        line for lines in TRANSLATIONS.values() for line in lines.split("\n") if line not in texts(everything.frr)
    ] == []


@pytest.mark.parametrize("config", [EVERYTHING, LEAF], ids=["routing", "devices"])
@pytest.mark.parametrize("form", FORMS.values())
def test_forms_spellings_and_order_give_one_switch(config, form):
    expected = without_origins(switch_of(config))
    for text in (config, respelled(config), "\n".join(reversed(config.splitlines()))):
        assert without_origins(read(form(text))) == expected


SAVED = {
    "windows": lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
    "old mac": lambda text: text.replace("\n", "\r"),
    "a remark in Latin-1": lambda text: b"# caf\xe9, isn't it\n" + text.encode(),
    "a prompt above": lambda text: f"cumulus@leaf1:mgmt:~$ nv config show\n{text}cumulus@leaf1:mgmt:~$ ",
    "prompts": lambda text: text.replace("nv ", "cumulus@leaf1:mgmt:~$ sudo nv "),
    "spacing": lambda text: text.replace("nv set ", "  nv\tset  \\\n  ").replace("9100\n", "9100 # jumbo\n"),
    "one line": lambda text: text.replace("\nnv ", " && nv "),
    "booleans": lambda text: text.replace("'on': {}", "True: {}"),
    "JSON": lambda text: text if text.startswith("nv") else json.dumps([{"header": {}}, *yaml.safe_load(text)]),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize("form", FORMS.values())
def test_however_it_is_saved(form, save):
    content = save(form(LEAF))
    assert is_nvue(NodeFile(content if isinstance(content, bytes) else content.encode(), "leaf1"))
    assert without_origins(read(content)) == without_origins(switch_of(LEAF))


@pytest.mark.parametrize(
    "text", ["router bgp 1\n", "name: lab\nset: 1\n", '{"PORT": {}}', "- name: x\n  shell: nv set a"]
)
def test_other_files_are_not_nvue(text):
    assert not is_nvue(NodeFile(text.encode(), "file"))


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("swp1,3-4", "swp1 swp3 swp4"),
        ("uplink,swp9-10,bond1s0-1,3", "uplink swp9 swp10 bond1s0 bond1s1 bond1s3"),
        ("swp1-2s0-1", "swp1s0 swp1s1 swp2s0 swp2s1"),
        ("swp1.10-11,rack-a", "swp1.10 swp1.11 rack-a"),
        ("10,20-21", "10 20 21"),
        ("10.0.0.1,2001:db8::1", "10.0.0.1 2001:db8::1"),
    ],
)
def test_ranges(text, names):
    assert expanded(text, Location("file")) == names.split()


def test_devices():
    switch = switch_of(LEAF)
    devices = switch.devices
    assert (switch.aliases, switch.omitted, "eth0" in devices) == ({"rack-1"}, [], False)
    assert [name for name, device in devices.items() if not device.up] == ["swp1", "swp3"]
    member, bond, trunk, sub = (devices[name] for name in ("swp1s1", "bond1", "swp2", "swp3.7"))
    assert (member.master, member.mtu, member.speed) == ("bond1", 9000, 100 * 10**9)
    assert (bond.untagged, bond.tagged, bond.lacp_bypass, bond.system_mac) == (10, {}, True, "44:38:39:ff:00:01")
    assert (trunk.master, trunk.untagged, [*trunk.tagged]) == ("br_default", 20, [10])
    assert (sub.parent, sub.vlan, sub.mtu, sub.master, [*sub.addresses]) == ("swp3", 7, 9100, "RED", ["2001:db8::1/64"])
    gateway = devices["vlan10-v0"]
    assert (gateway.master, gateway.mac, [*gateway.addresses]) == ("RED", "00:00:5e:00:01:01", ["10.1.0.1/24"])
    assert [(each.vni, each.untagged, each.master, each.local) for each in devices.values() if each.vni] == [
        (1010, 10, "br_default", "10.0.0.1"),
        (1020, 20, "br_default", "10.0.0.1"),
        (4001, 3001, "br_l3vni", "10.0.0.1"),
    ]
    assert devices["vlan3001_l3"].master == "RED"


def test_the_bonds_of_an_mlag_pair_agree_only_if_their_ids_do():
    def pair(number):
        return switch_of(f"""interface peerlink bond member swp9\ninterface bond1 bond member swp1
            interface bond1 bond mlag id {number}\nmlag peer-ip linklocal\nsystem global anycast-id 258
            bridge domain br_default vlan 10 vni 10\nnve vxlan mlag shared-address 10.0.1.1""").devices

    assert pair(1)["bond1"].lacp_system == pair(1)["bond1"].lacp_system != pair(2)["bond1"].lacp_system
    assert (pair(1)["vni10"].local, [*pair(1)["lo"].addresses]) == ("10.0.1.1", ["10.0.1.1/32"])
    assert ([*pair(1)["peerlink"].tagged], pair(1)["peerlink.4094"].parent) == ([10], "peerlink")


def test_later_commands_replace_and_unset_earlier_ones():
    connected = f"{BGP} address-family ipv4-unicast redistribute connected"
    switch = read(f"""{as_commands(ROUTER)}
        nv set interface swp1-4 link mtu 9000
        nv set interface swp1-2 link mtu 1500
        nv unset interface swp2 link mtu 1500
        nv unset interface swp3
        nv set {connected} enable on
        nv unset {connected} enable
        nv config apply -y
        nv set interface swp4 link mtu 1400
        nv config detach""")
    assert {name: each.mtu for name, each in switch.devices.items()} == {
        "lo": None,
        "swp1": 1500,
        "swp2": 9216,
        "swp4": 9000,
    }
    assert switch.devices["swp1"].origins["mtu"].text == "nv set interface swp1-2 link mtu 1500"
    assert (switch.omitted, "redistribute connected" in texts(switch.frr)) == ([], False)


def test_yaml_cites_the_line_of_the_value_and_of_each_line_of_a_snippet():
    switch = read("""- header: {version: Cumulus Linux 5.16.1}
- set:
    interface:
      swp1-2:
        link:
          mtu: 1500
    system:
      config:
        snippet:
          frr.conf: |
            router bgp 1
             neighbor swp1 password SEKRET
- unset:
    interface:
      swp1:
""")
    origin = switch.devices["swp2"].origins["mtu"]
    assert (switch.release, origin.line, origin.text) == ("5.16.1", 6, "interface swp2 link mtu 1500")
    assert "swp1" not in switch.devices
    assert (switch.frr[-1].origin.line, switch.frr[-1].origin.text) == (12, "neighbor swp1 password (hidden)")


@pytest.mark.parametrize(
    ("setting", "matters"),
    [
        ("interface swp1 link mut 9000", True),
        ("interface swp1 link mtu 9000 jumbo", True),
        ("interface swp1 ip address dhcp", True),
        ("interface swp1-9 router pbr map M", True),
        ("interface vlan1 ip vrrp virtual-router 1 address 10.0.0.1", True),
        ("interface swp1 type tunnel", True),
        (f"{BGP} path-selection multipath bandwidth other", True),
        ("system nat mode dynamic", True),
        ("system config snippet ifupdown2_eni swp1 'post-up true'", True),
        ("sytem hostname a", True),
        ("interface swp1 router adaptive-routing enable on", False),
        ("system newer-service state enabled", False),
    ],
)
@pytest.mark.parametrize("form", FORMS.values())
def test_what_is_not_translated_is_named_once(form, setting, matters):
    text = form(ROUTER + setting)
    (omitted,) = {each.origin: each for each in read(text).omitted}.values()
    assert omitted.affects_forwarding is matters
    assert setting.split()[-1].strip("'") in text.splitlines()[omitted.origin.line - 1]


@pytest.mark.parametrize("command", ["nv config patch more.yaml", "for n in 1 2", "vtysh -c 'router bgp 1'"])
def test_other_commands_are_named(command):
    (omitted,) = read(f"#!/bin/bash\nset -e\nnv set interface swp1\n{command}\n").omitted
    assert (omitted.origin.line, omitted.affects_forwarding) == (4, True)


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("interface swp4-1", "runs backwards"),
        ("interface swp1-99999", "limit of 4,096 names"),
        ("interface swp1-4000 bridge domain br_default vlan 1-4000", "limit of 1,000,000 words"),
        ("interface swp1 link mtu jumbo", "a number from 552"),
        ("interface swp1 ip address 10.0.0.300/24", "not an IP address"),
        ("interface 'swp1;reboot'", "at most 15 letters"),
        ("interface swp1 description 'open\nnv set interface swp2", "never closed"),
        ("interface swp1 description Bob's\nnv set interface swp2 description Al's", "over other commands"),
        ("interface bond1,bond2 bond member swp1", "already a member of bond1"),
        ("bridge domain br_default vlan 10,20 vni 10", "already uses this VNI"),
        (f"{BGP} neighbor swp1 peer-group NONE", "no such peer-group"),
        (f"{BGP} neighbor swp1 remote-as 'external\n exit'", "one word"),
        (f"{BGP} neighbor swp1 shutdown on", "no remote-as"),
        ("router policy route-map M rule 10 set weight 1", "no `action`"),
        ("interface swp1 acl NONE inbound", "no such ACL"),
    ],
)
def test_bad_input_names_its_line(setting, cause):
    with pytest.raises(InputError, match=cause) as caught:
        read(f"nv set interface lo ip address 10.0.0.1/32; nv set router bgp autonomous-system 1\nnv set {setting}\n")
    assert caught.value.location == Location("leaf1.sh", 2)


@pytest.mark.parametrize("form", FORMS.values())
def test_credentials_reach_only_the_lines_that_need_them(form):
    switch = read(
        form(f"""{ROUTER}{BGP} neighbor swp1-2 remote-as external
            {BGP} neighbor swp1 password SEKRET1
            {BGP} neighbor swp2 password '$nvsec$SEKRET2'
            {BGP} neighbor swp2 pasword SEKRET3
            interface swp1 router ospf authentication md5-key SEKRET4
            system dot1x radius server 10.0.0.9 shared-secret 'two SEKRET5'
            system aaa user a hashed-password SEKRET6""")
    )
    needed = ["ip ospf message-digest-key 1 md5 SEKRET4", "neighbor swp1 password SEKRET1"]
    assert [text for text in texts(switch.frr) if "SEKRET" in text] == needed
    assert len(switch.omitted) == 3
    assert "SEKRET" not in repr([switch.omitted, switch.devices, [line.origin for line in switch.frr]])


ACL = """acl A type ipv4
acl A rule 10 match ip protocol udp
acl A rule 10 match ip udp dest-port 4791
acl A rule 10 match ip source-ip 10.1.0.0/16
acl A rule 10 action permit
acl A rule 20 action deny
acl MARK rule 1 match ip dscp 26
acl MARK rule 1 action set class 3
interface swp1 acl MARK inbound
acl UNUSED rule 1 match ip fragment
acl UNUSED rule 1 action deny
"""


@pytest.mark.parametrize(
    ("use", "start"),
    [
        ("interface swp1 acl A inbound", "iptables -t mangle -A PREROUTING -i swp1"),
        ("interface swp1 acl A outbound", "iptables -t mangle -A POSTROUTING -o swp1"),
        ("interface swp1 acl A inbound control-plane", "iptables -A INPUT -i swp1"),
        ("system control-plane acl A outbound", "iptables -A OUTPUT"),
    ],
)
def test_access_lists(use, start):
    switch = switch_of(ACL + use)
    assert texts(switch.commands) == [f"{start} -s 10.1.0.0/16 -p udp --dport 4791 -j ACCEPT", f"{start} -j DROP"]
    assert switch.omitted == []


def test_an_access_list_on_a_bridge_port_sees_bridged_frames():
    switch = switch_of(f"{ACL}interface swp1 acl A inbound\ninterface swp1 bridge domain br_default")
    assert switch.commands[-1].text == """nft add rule bridge acl inbound iifname '"swp1"' meta protocol ip drop"""


def test_a_rule_is_never_written_without_one_of_its_matches():
    switch = switch_of(f"{ACL}acl A rule 20 match ip dscp 8\ninterface swp1 acl A inbound")
    assert [each.affects_forwarding for each in switch.omitted] == [True]
    assert not any("DROP" in text for text in texts(switch.commands))


BUILT_IN = """system control-plane acl acl-default-whitelist inbound\nsystem control-plane acl acl-default-dos inbound
    acl acl-default-whitelist rule 9999 action deny\nacl acl-default-whitelist rule 10 action permit
    acl acl-default-whitelist rule 10 match ip tcp dest-port bgp\nacl acl-default-whitelist rule 200 action permit
    acl acl-default-dos rule 50 match ip fragment\nacl acl-default-dos rule 50 action deny
    acl acl-default-dos rule 140 match ip hashlimit burst 2\nacl acl-default-dos rule 140 action deny
"""


def with_rule(rule, *settings):
    return switch_of(BUILT_IN + "\n".join(f"acl acl-default-{rule} {each}" for each in settings))


def test_cumulus_own_control_plane_rules_give_nothing():
    switch = switch_of(BUILT_IN)
    assert (switch.commands, switch.omitted) == ([], [])


@pytest.mark.parametrize("rule", ["whitelist rule 7", "dos rule 7"])
@pytest.mark.parametrize(
    ("matches", "words"),
    [
        (["source-ip 10.0.0.0/8"], "-s 10.0.0.0/8"),
        (["protocol tcp"], "-p tcp"),
        (["tcp source-port bgp"], "-p tcp --sport 179"),
        (["tcp dest-port bgp", "connection-state new"], "-p tcp --dport 179 --syn"),
        (["tcp dest-port bgp", "connection-state new", "connection-state established"], "-p tcp --dport 179"),
    ],
)
def test_a_deny_that_is_added_to_cumulus_own_lists_is_translated(rule, matches, words):
    switch = with_rule(rule, "action deny", *(f"match ip {each}" for each in matches))
    assert (texts(switch.commands)[0], switch.omitted) == (f"iptables -A INPUT {words} -j DROP", [])


def test_the_whitelist_accepts_bgp_before_a_later_deny():
    commands = texts(with_rule("whitelist rule 180", "action deny", "match ip protocol tcp").commands)
    assert commands.index("iptables -A INPUT -p tcp --dport 179 -j ACCEPT") < commands.index(
        "iptables -A INPUT -p tcp -j DROP"
    )


@pytest.mark.parametrize(
    ("rule", "settings"),
    [
        ("whitelist rule 10", ["match ip source-ip 10.0.0.0/8"]),
        ("whitelist rule 100", ["action deny"]),
        ("whitelist rule 7", ["action deny", "match ip dscp 48"]),
    ],
)
def test_any_other_way_to_refuse_routing_is_an_error(rule, settings):
    (omitted,) = with_rule(rule, *settings).omitted
    assert omitted.affects_forwarding and omitted.setting.endswith(settings[-1])


def test_a_list_that_only_permits_counts_before_one_that_denies():
    lists = "acl A rule 1 match ip protocol tcp\nacl A rule 1 action permit\nacl B rule 1 action deny\n"
    switch = switch_of(lists + "system control-plane acl A inbound\nsystem control-plane acl B inbound")
    assert texts(switch.commands) == ["iptables -A INPUT -p tcp -j ACCEPT", "iptables -A INPUT -j DROP"]


def test_the_tree_keeps_qos():
    root = read_config(NodeFile(as_yaml(LEAF).encode(), "leaf1.yaml")).root
    assert (root / "qos roce mode").value.word == "lossless"


def test_nvidias_two_forms_are_one_switch(shared):
    folder = shared / "vendor-configs/nvidia-2-4-3-200"
    paths = sorted((folder / "yaml").glob("*.yaml"))
    assert len(paths) == 4
    for path in paths:
        one, other = (read_nvue(path.stem, read_path(each)) for each in (path, folder / f"commands/{path.stem}.sh"))
        assert without_origins(one) == without_origins(other)
        assert not any(each.affects_forwarding for each in one.omitted)
        assert "SEKRET" not in repr([one, other])


@pytest.mark.parametrize(
    ("setting", "default", "other"),
    [
        ("nve vxlan port", "4789", "8472"),
        ("bridge domain br_default vlan 10 vni auto flooding enable", "auto", "off"),
        (f"{BGP} peer-group fabric graceful-shutdown", "off", "on"),
        (f"{BGP} address-family ipv4-unicast nhg-per-origin", "off", "on"),
        ("interface swp2 dot1x eap", "disabled", "enabled"),
        ("maintenance unit all-protocols mode", "disabled", "enabled"),
    ],
)
def test_a_default_that_is_spelt_out_is_no_error(setting, default, other):
    for value in (default, other):
        switch = read_nvue("leaf", NodeFile(as_commands(f"{LEAF}{setting} {value}").encode(), "leaf.sh"))
        assert any(each.affects_forwarding for each in switch.omitted) == (value == other)


def test_a_trunk_may_have_no_tagged_vlans():
    text = as_commands(f"{LEAF}interface swp2 bridge domain br_default vlan none")
    port = read_nvue("leaf", NodeFile(text.encode(), "leaf.sh")).devices["swp2"]
    assert (port.untagged, port.tagged) == (20, {})
