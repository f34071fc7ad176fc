"""Fabrics of `interfaces` and frr.conf on real FRR. Each planted mistake is found with the user's line."""

import re
from collections import defaultdict
from inspect import cleandoc

import pytest

from fabriclab.checks.judge import judge
from fabriclab.reports.text import finding_text
from tests.labfile.labs import write
from tests.live.cases import findings_of, record

# In these texts, # is the number of the leaf or of the tenant, and % is that of the tenant's leaf.
# The line of dashes parts the interfaces file from frr.conf.
LEAF = """
    auto lo
    iface lo inet loopback
        address 10.0.0.#/32
        vxlan-local-tunnelip 10.0.0.#
    auto eth0
    iface eth0 inet dhcp
        vrf mgmt
    auto swp51
    iface swp51
        mtu 9216
        link-speed 100000
        link-down no
        ip-forward on
        ipv6-addrgen on
    ---
    router bgp 651#
     neighbor swp51 interface remote-as 65000
     neighbor swp51 timers connect 1
     address-family ipv4 unicast
      redistribute connected
"""
RACK = """
    auto swp1
    iface swp1
        address 10.#.0.1/24
        post-up ip route add blackhole 192.0.2.0/24
    ---
"""
EVPN = """
    auto bridge
    iface bridge
        bridge-vlan-aware yes
        bridge-ports vxlan48
    ---
     address-family l2vpn evpn
      neighbor swp51 activate
      advertise-all-vni
     exit-address-family
    exit
"""
ROUTED = """
    auto T# vlan%# vlan40#
    iface T#
        vrf-table auto
    iface swp#
        bridge-access %#
    iface vlan%#
        address 10.#.%.1/24
        vlan-raw-device bridge
        vrf T#
    iface vlan40#
        vlan-raw-device bridge
        vrf T#
    iface l3vni#
        vxlan-id 50#
        bridge-access 40#
    iface bridge
        bridge-ports swp# l3vni#
    ---
    vrf T#
     vni 50#
    exit-vrf
    router bgp 6511% vrf T#
     address-family ipv4 unicast
      redistribute connected
     address-family l2vpn evpn
      advertise ipv4 unicast
      route-target export 1:#
      route-target import 1:#
     exit-address-family
    exit
"""
STRETCHED = """
    iface vxlan48
        bridge-vlan-vni-map #=10#
    iface swp#
        bridge-access #
    iface bridge
        bridge-ports swp#
    auto vlan#
    iface vlan#
        address 10.#.0.1%/24
        address-virtual 00:00:5e:00:01:01 10.#.0.1/24
        vlan-raw-device bridge
    ---
"""
TRADITIONAL = """
    auto br#
    iface br#
        address 10.#.0.1%/24
        bridge-ports swp#.# vx#
    iface vx#
        vxlan-id 10#
        vxlan-local-tunnelip 10.0.0.1%
    ---
"""

# The right text, the wrong one, and the line that a finding must cite, if that is another.
UNDERLAY = {
    "no-auto": ("auto swp51", "auto lo", "iface swp51"),
    "link-down": ("link-down no", "link-down yes"),
    "mtu": ("mtu 9216", "mtu 1500"),
    "speed": ("link-speed 100000", "link-speed 40000"),
    "forwarding": ("ip-forward on", "ip-forward off"),
    "no-link-local": ("ipv6-addrgen on", "ipv6-addrgen off"),
    "misspelt": ("mtu 9216", "mut 9216"),
    "discard-route": ("blackhole 192.0.2.0/24", "blackhole 10.10.0.0/25"),
    "remote-as": ("remote-as 65000", "remote-as 65001"),
}
OVERLAY = {
    "layer-2-vni": (STRETCHED, "#=10#", "#=20#"),
    "layer-3-vni": (ROUTED, "vxlan-id 50#", "vxlan-id 60#"),
    "route-target": (ROUTED, "import 1:#", "import 2:#"),
    "svi-without-ports": (ROUTED, "bridge-access %#", "bridge-access 9#", "iface vlan%#"),
    "traditional": (TRADITIONAL, "vxlan-id 10#", "vxlan-id 20#"),
}


class Fabric:
    def __init__(self, is_sound):
        self.files, self.cables, self.blamed, self._is_sound = defaultdict(str), [], {}, is_sound
        spine = "router bgp 65000\n neighbor LEAVES peer-group\n neighbor LEAVES remote-as external\n"
        self.files["spine/frr.conf"] = f"{spine} neighbor LEAVES timers connect 1\n network 10.0.0.1/32\n"
        self.files["spine/frr.conf"] += " bgp bestpath as-path multipath-relax\n"
        self.files["spine/interfaces"] = "auto lo\niface lo\n address 10.0.0.1/32\n"

    def add(self, switch, text, number, side=1, name=None, mistake=()):
        def filled(text):
            return text.replace("#", str(number)).replace("%", str(side))

        if mistake and mistake[0] in text and not self._is_sound:
            text = text.replace(*mistake[:2])
            self.blamed[name] = switch, filled(mistake[-1])
        for file, part in zip(("interfaces", "frr.conf"), cleandoc(filled(text)).split("---"), strict=True):
            self.files[f"{switch}/{file}"] += f"{part}\n"

    def leaf(self, switch, number, more, mistake=()):
        for text in (LEAF, more):
            self.add(switch, text, number, 1, switch, mistake)
        self.add(
            "spine", "auto swp#\niface swp#\n link-speed 100000\n---neighbor swp# interface peer-group LEAVES", number
        )
        self.cables.append(f'"spine":"swp{number}" -- "{switch}":"swp51"')

    def findings(self, folder):
        write(folder / "configs", self.files)
        cabling = "\n".join(["graph lab {", *self.cables, "}"])
        write(folder, {"topology.dot": cabling, "lab.yml": "version: 1\nname: cumulus\nconfigs: configs\n"})
        (step,) = judge(record(folder / "lab.yml", "host")).scenarios[0].steps
        return [finding_text(each) for each in findings_of(step) if each.severity != "warning"]

    def places(self, switch, cited):
        for file in (f"{switch}/interfaces", f"{switch}/frr.conf"):
            yield from (f"{file}:{n}" for n, line in enumerate(self.files[file].split("\n"), 1) if cited in line)


def underlay(is_sound):
    fabric = Fabric(is_sound)
    for number, (name, mistake) in enumerate({"sound": (), **UNDERLAY}.items(), 10):
        fabric.leaf(name, number, RACK, mistake)
    return fabric


def overlay(is_sound):
    fabric = Fabric(is_sound)
    for side, leaf in enumerate(("near", "far"), 1):
        fabric.leaf(leaf, 10 + side, EVPN)
        for number, (name, (text, *mistake)) in enumerate(OVERLAY.items(), 20):
            fabric.add(leaf, text, number, side, name, mistake * (leaf == "far"))
    fabric.files["spine/frr.conf"] += " address-family l2vpn evpn\n  neighbor LEAVES activate\n"
    return fabric


@pytest.mark.parametrize(("build", "mistakes"), [(underlay, UNDERLAY), (overlay, OVERLAY)], ids=["underlay", "overlay"])
def test_each_mistake_is_found_with_its_line(tmp_path, vrf_kernel, build, mistakes):
    fabric = build(is_sound=False)
    report = "\n".join(fabric.findings(tmp_path))
    cited = {*re.findall(r"[\w-]+/(?:interfaces|frr\.conf):[0-9]+", report)}
    assert [name for name in mistakes if not cited & {*fabric.places(*fabric.blamed[name])}] == [], report


@pytest.mark.parametrize("build", [underlay, overlay])
def test_the_sound_fabrics_pass(tmp_path, vrf_kernel, build):
    assert build(is_sound=True).findings(tmp_path) == []
