"""The NVUE translation, held against what Cumulus Linux's user guide shows for its own examples.

FABRICLAB_CUMULUS_EXAMPLES names a folder with a folder for each switch of an example. That holds the guide's tabs as
the files `nvue`, `frr.conf` and, where it was saved too, `interfaces`.
"""

import os
import re
from pathlib import Path

import pytest

from fabriclab.importers.switch_configs.nvue import read_nvue
from fabriclab.inputs.folders import read_path

FOLDER = os.environ.get("FABRICLAB_CUMULUS_EXAMPLES")
pytestmark = pytest.mark.skipif(not FOLDER, reason="FABRICLAB_CUMULUS_EXAMPLES does not name a folder of examples")

# The differences that are meant, as a pattern and what we write in its place.
REWRITES = {
    r"(router bgp \d+) vrf default": r"\1",
    r"evpn mh startup-delay \d+": "evpn mh startup-delay 0",
    r"(?i)[0-9a-f]{2}(:[0-9a-f]{2}){5}": lambda mac: mac[0].lower(),
}


def examples(name):
    return sorted(path.parent.name for path in Path(FOLDER).glob(f"*/{name}")) if FOLDER else [None]


def translation(example):
    switch = read_nvue(example, read_path(Path(FOLDER, example, "nvue")))
    assert [each for each in switch.omitted if each.affects_forwarding] == []
    return switch


def statements(lines):
    """Each line with the blocks around it. Cumulus does not indent them."""
    block, family = "", ""
    for text in (line.strip() for line in lines):
        for pattern, ours in REWRITES.items():
            text = re.sub(pattern, ours, text)
        if re.match(r"router |interface |vrf |route-map ", text):
            block, family = text, ""
        elif text.startswith("address-family"):
            family = text
        elif text.startswith("exit"):
            block, family = block * (text == "exit-address-family"), ""
        elif text.startswith("passive-interface "):  # FRR has deprecated this spelling.
            yield f"interface {text.split()[1]}", "", "ip ospf passive"
        elif text and not re.match(r"!|\.\.\.|cumulus@|frr defaults", text):
            yield block, family, text


@pytest.mark.parametrize("example", examples("frr.conf"))
def test_frr_conf(example):
    ours = set(statements(line.text for line in translation(example).frr))
    theirs = set(statements(Path(FOLDER, example, "frr.conf").read_text().splitlines()))
    assert ours == {each for each in theirs if not without_effect(each, theirs)}


def without_effect(statement, config):
    block, _, text = statement
    if not text.startswith("neighbor "):
        return False
    declared = [line for where, family, line in config if (where, family) == (block, "")]
    own = [line for line in declared if line.split()[:2] == text.split()[:2]]
    groups = [line.split()[-1] for line in own if " interface peer-group " in line]
    repeats_group = " remote-as " in text and any(
        f"neighbor {name} remote-as {text.split()[-1]}" in declared for name in groups
    )
    # The guide also activates a peer-group in VRFs that have none.
    return repeats_group or not own


def stanzas(text):
    for stanza in re.split(r"(?m)^iface ", text)[1:]:
        name, *lines = stanza.splitlines()
        for key, *values in (line.split() for line in lines if line.startswith(" ")):
            yield name.split()[0], key, values


def their_facts(text):
    for name, key, values in stanzas(text):
        if name in ("eth0", "mgmt") or name.endswith("_l3") or name == "br_l3vni":
            continue  # Cumulus chooses the VLAN of a layer 3 VNI, and so do we.
        if key in ("address", "clagd-vxlan-anycast-ip") and values[0] not in ("127.0.0.1/8", "::1/128"):
            yield name, "address", values[0] + "/32" * ("/" not in values[0])
        elif key in ("mtu", "vlan-id", "vlan-raw-device", "bridge-access", "es-sys-mac", "address-virtual"):
            yield name, key, " ".join(values).lower()
        elif key == "bond-lacp-bypass-allow" and values == ["yes"]:
            yield name, key, "yes"
        elif key == "vrf":
            yield name, "master", values[0]
        elif key in ("bond-slaves", "bridge-ports"):
            yield from ((port, "master", name) for port in values if not port.startswith("vxlan"))
        elif key == "bridge-vlan-vni-map":
            yield from (("vxlan", "vni", pair.partition("=")[2]) for pair in values)


def our_facts(switch):
    multihomed = {line.text.split()[-1] for line in switch.frr if "es-sys-mac" in line.text}
    for name, device in switch.devices.items():
        if "_l3" in name or name == "peerlink.4094":
            continue
        if device.kind == "vxlan":
            yield "vxlan", "vni", str(device.vni)
        elif device.kind == "macvlan":
            yield device.parent, "address-virtual", " ".join([device.mac, *device.addresses])
        else:
            yield from ((name, "address", address) for address in device.addresses)
            facts = {
                "master": device.master,
                "mtu": device.kind != "port" and device.mtu != 9216 and device.mtu,
                "vlan-id": device.vlan,
                "vlan-raw-device": device.parent,
                "bridge-access": not device.tagged and device.untagged,
                "es-sys-mac": device.system_mac in multihomed and device.system_mac,
                "bond-lacp-bypass-allow": device.lacp_bypass and "yes",
            }
            yield from ((name, key, str(value)) for key, value in facts.items() if value)


@pytest.mark.parametrize("example", examples("interfaces"))
def test_interfaces(example):
    assert set(our_facts(translation(example))) == set(their_facts(Path(FOLDER, example, "interfaces").read_text()))
