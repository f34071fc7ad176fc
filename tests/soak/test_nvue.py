"""NVUE fabrics on real FRR. Each planted mistake is found with the user's line, and the sound fabrics pass."""

import re
from collections import defaultdict

import pytest

from fabriclab.checks.judge import judge
from fabriclab.importers.switch_configs.nvue.forms import read_config
from fabriclab.inputs.folders import read_path
from fabriclab.reports.text import finding_text
from tests.live.cases import findings_of, record
from tests.nvue_builders import BGP, EVERYTHING, FORMS, respelled

UPLINK = f"{BGP} neighbor swp51"
OUT = f"{UPLINK} address-family ipv4-unicast policy outbound route-map"
# In these texts, # is the number of the leaf or of the tenant, and % is that of the tenant's leaf.
LEAF = f"""interface lo ip address 10.0.0.#/32
    interface swp51 link mtu 9216
    interface swp51 link state up
    router bgp autonomous-system 651#
    router bgp router-id 10.0.0.#
    {UPLINK} remote-as 65000
    {UPLINK} timers connection-retry 1
    {BGP} address-family ipv4-unicast redistribute connected enable on
"""
RACK = f"""interface swp1 ip address 10.#.0.1/24
    {UPLINK} password right
    {UPLINK} shutdown off
    {OUT} OWN
    router policy route-map OWN rule 10 action permit
    router policy route-map OWN rule 10 match ip-prefix-list OWN
    router policy prefix-list OWN rule 10 action permit
    router policy prefix-list OWN rule 10 match 10.0.0.#/32
    router policy prefix-list OWN rule 20 action permit
    router policy prefix-list OWN rule 20 match 10.#.0.0/24
    acl GUARD type ipv4
    acl GUARD rule 10 action deny
    acl GUARD rule 10 match ip source-ip 192.0.2.0/24
    interface swp51 acl GUARD inbound
    vrf default router static 192.0.2.0/24 via blackhole
"""
TENANT = """vrf T# evpn vni 50#
    vrf T# router bgp address-family ipv4-unicast redistribute connected enable on
    vrf T# router bgp address-family ipv4-unicast route-export to-evpn enable on
    vrf T# router bgp route-export to-evpn route-target 1:#
    vrf T# router bgp route-import from-evpn route-target 1:#
    bridge domain br_default vlan %#
    interface swp# bridge domain br_default access %#
    interface vlan%# ip address 10.#.%.1/24
    interface vlan%# ip vrf T#
"""
STRETCHED = """bridge domain br_default vlan # vni 10#
    interface bond# bond member swp#
    interface bond# bridge domain br_default access #
    interface bond# evpn multihoming segment local-id #
    interface bond# evpn multihoming segment mac-address 44:38:39:ff:00:#
"""

# The right setting, the wrong one, and the setting that a finding must cite, if that is another.
UNDERLAY = {
    "remote-as": (f"{UPLINK} remote-as 65000", f"{UPLINK} remote-as 65001"),
    "password": (f"{UPLINK} password right", f"{UPLINK} password wrong"),
    "shutdown": (f"{UPLINK} shutdown off", f"{UPLINK} shutdown on"),
    "port-down": ("interface swp51 link state up", "interface swp51 link state down"),
    "mtu": ("interface swp51 link mtu 9216", "interface swp51 link mtu 1500"),
    "no-such-map": (f"{OUT} OWN", f"{OUT} OWM"),
    "prefix-list": (
        "router policy prefix-list OWN rule 20 action permit",
        "router policy prefix-list OWN rule 20 action deny",
        "router policy prefix-list OWN rule 20 match 10.#.0.0/24",
    ),
    "acl": (
        "acl GUARD rule 10 match ip source-ip 192.0.2.0/24",
        "acl GUARD rule 10 match ip source-ip 10.0.0.0/8",
        "acl GUARD rule 10 action deny",
    ),
    "discard-route": (
        "vrf default router static 192.0.2.0/24 via blackhole",
        "vrf default router static 10.10.0.0/24 via blackhole",
    ),
    "misspelt": ("interface swp51 link mtu 9216", "interface swp51 link mut 9216"),
}
ROUTED = {
    "route-target": (
        "vrf T# router bgp route-import from-evpn route-target 1:#",
        "vrf T# router bgp route-import from-evpn route-target 2:#",
    ),
    "layer-3-vni": ("vrf T# evpn vni 50#", "vrf T# evpn vni 60#"),
}
BRIDGED = {
    "layer-2-vni": ("bridge domain br_default vlan # vni 10#", "bridge domain br_default vlan # vni 20#"),
    "access-vlan": (
        "interface bond# bridge domain br_default access #",
        "interface bond# bridge domain br_default access 99",
    ),
}


class Fabric:
    def __init__(self, is_sound):
        self.configs, self.cables, self.blamed, self._is_sound = defaultdict(str), [], {}, is_sound
        self.configs["spine"] = f"""interface lo ip address 10.0.0.1/32\nrouter bgp autonomous-system 65000
            {BGP} peer-group LEAVES remote-as external\n{BGP} address-family ipv4-unicast network 10.0.0.1/32
            {BGP} peer-group LEAVES timers connection-retry 1\n"""

    def add(self, switch, text, number, side=1, name=None, mistake=()):
        def filled(text):
            return text.replace("#", str(number)).replace("%", str(side))

        if mistake and not self._is_sound:
            assert mistake[0] in text
            text = text.replace(*mistake[:2])
            self.blamed[name] = switch, filled(mistake[-1])
        self.configs[switch] += filled(text)

    def leaf(self, switch, number, more, name=None, mistake=()):
        self.add(switch, LEAF + more, number, 1, name, mistake)
        self.add("spine", f"interface swp#\n{BGP} neighbor swp# peer-group LEAVES\n", number)
        self.cables.append(f"spine,swp{number},{switch},swp51")

    def findings(self, folder, form, frr=None):
        (folder / "configs").mkdir()
        for index, (switch, text) in enumerate(self.configs.items()):
            (folder / f"configs/{switch}.{form}").write_text(FORMS[form](respelled(text) if index % 2 else text))
        (folder / "links.csv").write_text("\n".join(["device_a,port_a,device_b,port_b", *self.cables, ""]))
        (folder / "lab.yml").write_text("version: 1\nname: nvue\nconfigs: configs\ncabling: links.csv\n")
        (step,) = judge(record(folder / "lab.yml", frr or "host")).scenarios[0].steps
        return findings_of(step)


def underlay(is_sound):
    fabric = Fabric(is_sound)
    fabric.configs["spine"] += f"{BGP} peer-group LEAVES password right\n"
    for number, (name, mistake) in enumerate({"sound": (), **UNDERLAY}.items(), 10):
        fabric.leaf(name, number, RACK, name, mistake)
    return fabric


def overlay(is_sound):
    fabric = Fabric(is_sound)
    fabric.configs["spine"] += f"{BGP} peer-group LEAVES address-family l2vpn-evpn enable on\n"
    evpn = f"evpn enable on\nevpn multihoming enable on\n{UPLINK} address-family l2vpn-evpn enable on\n"
    for side, leaf in enumerate(("near", "far"), 1):
        fabric.leaf(leaf, 10 + side, evpn)
        for number, (name, mistake) in enumerate((ROUTED | BRIDGED).items(), 20):
            fabric.add(leaf, TENANT if name in ROUTED else STRETCHED, number, side, name, mistake * (leaf == "far"))
        # A server on each leaf, which only the tunnel joins.
        fabric.add(leaf, "interface swp40 bridge domain br_default access 22\n", 0)
    return fabric


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("build", [underlay, overlay])
def test_each_mistake_is_found_with_its_line(tmp_path, vrf_kernel, build, form):
    fabric = build(is_sound=False)
    findings = [each for each in fabric.findings(tmp_path, form) if each.severity != "warning"]
    report = "\n".join(map(finding_text, findings))
    missed = []
    for name, (switch, setting) in fabric.blamed.items():
        file = read_path(tmp_path / f"configs/{switch}.{form}")
        root = read_config(file).root
        cited = root / setting or root / respelled(setting)
        assert cited.word in file.content.decode().splitlines()[cited.line - 1]
        missed += [name] * (not re.search(rf"\b{switch}\.{form}:{cited.line}\b", report))
    assert missed == [], report
    assert "password wrong" not in report


@pytest.mark.parametrize("build", [underlay, overlay])
def test_the_sound_fabrics_pass(tmp_path, vrf_kernel, build):
    findings = build(is_sound=True).findings(tmp_path, "sh")
    assert [finding_text(each) for each in findings if each.severity != "warning"] == []


def test_frr_takes_every_line(tmp_path, vrf_kernel, frr):
    fabric = Fabric(is_sound=True)
    fabric.configs["leaf"] = EVERYTHING
    fabric.configs["spine"] += "interface swp1\n"
    fabric.cables.append("spine,swp1,leaf,swp1")
    findings = fabric.findings(tmp_path, "sh", frr)
    assert [finding_text(each) for each in findings if each.code in ("rejected-line", "untranslated")] == []
    assert any("2001:DB8::/48" in finding_text(each) for each in findings), "FRR did not get the config"
