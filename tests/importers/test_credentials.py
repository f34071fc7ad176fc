"""No credential of a switch's files is in what is read from them, even where the files are damaged."""

import json
import re

import pytest

from fabriclab.analysis.redaction import Redactor, input_digests
from fabriclab.common.codec import encode
from fabriclab.importers.switch_configs.credentials import StandIns
from fabriclab.labfile.load import generate_files, load_lab
from fabriclab.labfile.starter import lab_from_configs
from fabriclab.model.errors import InputError
from tests.nvue_builders import as_commands, as_yaml

SECRET = re.compile(r"Zq\w*")
NVUE = """
router bgp autonomous-system 65001
router bgp router-id 10.0.0.1
vrf default router bgp neighbor swp1 remote-as external
vrf default router bgp neighbor swp1 password Zq7bgp
vrf default router ospf enable on
interface swp1 router ospf area 0
interface swp1 router ospf authentication enable on
interface swp1 router ospf authentication message-digest-key 1
interface swp1 router ospf authentication md5-key Zq7ospf
system aaa user admin hashed-password '$6$Zq7salt$Zq7hash'
system aaa user admin ssh authorized-key laptop key Zq7ssh
system aaa tacacs server 5 secret Zq7tacacs
system aaa radius server 192.0.2.9 secret Zq7radius
system aaa ldap secret Zq7ldap
system aaa ldap ssl tls-key Zq7tls
system snmp-server readonly-community Zq7community access any
system snmp-server username monitor auth-sha Zq7auth encrypt-aes Zq7priv
service snmp-server trap-destination 192.0.2.7 community-password Zq7trap version 2c
service ntp mgmt key 1 value Zq7ntp
system dot1x radius server 192.0.2.9 shared-secret Zq7dot1x
system api token Zq7token
"""
CONFIG_DB = {
    "DEVICE_METADATA": {"localhost": {"bgp_asn": "65001", "frr_mgmt_framework_config": "true"}},
    "PORT": {"swp1": {"admin_status": "up"}},
    "INTERFACE": {"swp1": {}, "swp1|10.0.0.0/31": {}},
    "BGP_GLOBALS": {"default": {"local_asn": "65001"}},
    "BGP_NEIGHBOR": {"default|10.0.0.1": {"asn": "65002", "auth_password": "Zq7bgp"}},
    "OSPFV2_INTERFACE": {"swp1|0.0.0.0": {"authentication-key": "Zq7ospf"}},
    "SNMP_COMMUNITY": {"Zq7community": {"TYPE": "RO"}},
    "SNMP_USER": {"monitor": {"SNMP_USER_AUTH_PASSWORD": "Zq7auth"}},
    "TACPLUS": {"global": {"passkey": "Zq7tacacs"}},
    "RADIUS_SERVER": {"192.0.2.9": {"passkey": "Zq7radius"}},
    "LDAP": {"global": {"bind_password": "Zq7ldap"}},
    "NTP_KEY": {"1": {"value": "Zq7ntp"}},
    "USER": {"admin": {"password": "$6$Zq7salt$Zq7hash"}},
    "MACSEC_PROFILE": {"uplink": {"primary_cak": "Zq7cak"}},
    "OUR_AGENT": {"main": {"login": "Zq7token"}},
}
FRR = """\
password Zq7vty
enable password Zq7enable
interface swp1
 ip ospf message-digest-key 1 md5 Zq7ospf
router bgp 65001
 neighbor swp1 interface remote-as external
 neighbor swp1 password Zq7bgp
 neighbor swp1 description ask for Zq7bgp
"""
INTERFACES = """\
auto swp1
iface swp1
    address 10.0.0.0/31
    wpa-psk Zq7psk
    post-up curl -u admin:Zq7login http://192.0.2.1/up
    post-up ip macsec add macsec0 tx sa 0 pn 1 on key 01 Zq7sak
    pre-up TOKEN=Zq7token /usr/local/bin/register
"""
SWITCHES = {
    "commands": {"leaf1.sh": as_commands(NVUE)},
    "yaml": {"leaf1.yaml": re.sub(r":\n +(\S*Zq7\S*): \{\}", r": \1", as_yaml(NVUE))},
    "config_db": {"leaf1/config_db.json": json.dumps(CONFIG_DB, indent=1), "leaf1/frr.conf": FRR},
    "interfaces": {"leaf1/interfaces": INTERFACES, "leaf1/frr.conf": FRR},
    "frr": {"leaf1.conf": FRR},
}


def write(folder, files):
    peer = "router bgp 65002\n neighbor swp1 interface remote-as external\n"
    for name, text in {"leaf2.conf": peer, **files}.items():
        (folder / "configs" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "configs" / name).write_text(text)
    (folder / "cabling.csv").write_text("device_a,port_a,device_b,port_b\nleaf1,swp1,leaf2,swp1\n")
    (folder / "lab.yml").write_text("version: 1\nname: lab\nconfigs: configs\ncabling: cabling.csv\n")
    return str(folder / "lab.yml")


def kept(path):
    """What a run would store of the lab, or else the error."""
    try:
        lab = load_lab(path)
    except InputError as error:
        return str(error)
    lab = Redactor(lab).lab(lab)
    return f"{encode(lab)} {[file.content for node in lab.topology.nodes.values() for file in node.files.values()]}"


@pytest.mark.parametrize("form", SWITCHES)
def test_no_credential_is_stored_generated_or_digested(form, tmp_path):
    path = write(tmp_path, SWITCHES[form])
    assert b"Zq7bgp" in load_lab(path).topology.nodes["leaf1"].files["/etc/frr/frr.conf"].content
    generated, started = generate_files(path), lab_from_configs("lab", tmp_path / "configs", None, tmp_path)
    assert SECRET.findall(f"{kept(path)} {generated} {started}") == []
    assert re.search(rb"neighbor \S+ password pw\d\n", generated["leaf1/frr.conf"])
    digests = input_digests(load_lab(path))
    write(tmp_path, {name: text.replace("Zq7tacacs", "other") for name, text in SWITCHES[form].items()})
    assert input_digests(load_lab(path)) == digests


DAMAGE = {
    "repeated": lambda line: f"{line}\n{line}",
    "outdented": lambda line: line.removeprefix("  "),
    "unclosed": lambda line: line.replace("Zq7", "'Zq7").replace("\"'", ""),
    "alias": lambda line: line.replace("Zq7", "*Zq7"),
    "tag": lambda line: line.replace("Zq7", "!Zq7"),
    "spaced": lambda line: line.replace("Zq7", "Zq7 Zq8"),
    "semicolon": lambda line: line.replace("Zq7", "Zq7;Zq8"),
    "wrapped": lambda line: line.replace(" Zq7", "\nZq7"),
    "no colon": lambda line: line.replace(":", "", 1),
    "misspelt": lambda line: re.sub(r"(system|service|snmp-server|SNMP_COMMUNITY|vrf)", lambda x: x[0][1:], line),
}


@pytest.mark.parametrize("form", ["commands", "yaml", "config_db"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_line_gives_no_credential_away(form, damage, tmp_path):
    (name, text), leaks = next(iter(SWITCHES[form].items())), []
    lines = text.splitlines()
    for number, line in enumerate(lines):
        near = "".join(lines[number : number + 2])
        if (damaged := DAMAGE[damage](line)) != line and SECRET.search(near):
            path = write(tmp_path, {name: "\n".join([*lines[:number], damaged, *lines[number + 1 :]])})
            leaks += re.findall(r".{0,70}Zq\w*", kept(path))[:1]
    assert leaks == []


def test_a_key_on_a_line_of_its_own_is_not_quoted(tmp_path):
    error = kept(
        write(tmp_path, {"leaf1/interfaces": INTERFACES.replace(" Zq7sak", "\nZq7sak"), "leaf1/frr.conf": FRR})
    )
    assert error.endswith("interfaces:7: this may be the end of the line above; join the two")


def test_made_up_passwords_agree_where_the_real_ones_do():
    real = [
        "neighbor swp1 password one",
        "neighbor swp2 password two",
        "neighbor swp3 password one",
        " ip ospf message-digest-key 7 md5 two",
        " ip ospf authentication message-digest",
        " area-password md5 three authenticate snp validate",
    ]
    made_up = "\n".join(real).replace("one", "pw1").replace("two", "pw2").replace("three", "pw3")
    assert StandIns().config("\n".join(real)) == made_up
