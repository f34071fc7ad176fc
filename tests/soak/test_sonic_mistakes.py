"""Mistakes in SONiC switches' files are caught, and the findings cite the lines that hold them.

Each leaf of a lab has one mistake. The first two leaves have none, so that the others have something to differ from.
"""

from pathlib import Path

import pytest

from fabriclab.checks.judge import judge
from fabriclab.reports.text import finding_text
from tests.live.cases import record
from tests.sonic_builders import dropping, every_unified_field, evpn_fabric, mclag_fabric, routed_fabric, save

HEALTHY = 2


def put(table, key, **fields):
    return lambda leaf, n: leaf.setdefault(table, {}).setdefault(key.replace("#", str(n)), {}).update(fields)


def rekey(table, old, new):
    return lambda leaf, n: leaf[table].update({new.replace("#", str(n)): leaf[table].pop(old.replace("#", str(n)))})


def readdress(leaf, n):
    rekey("INTERFACE", "Ethernet0|10.0.#.1/31", "Ethernet0|10.0.#.3/31")(leaf, n)
    put("BGP_NEIGHBOR", "10.0.#.0", local_addr=f"10.0.{n}.3")(leaf, n)


# Each mistake, with words of the line that must be cited.
ROUTED = {
    "wrong remote AS": (put("BGP_NEIGHBOR", "10.0.#.0", asn="65999"), '"65999"'),
    "wrong own AS": (put("DEVICE_METADATA", "localhost", bgp_asn="64999"), '"64999"'),
    "neighbour shut": (put("BGP_NEIGHBOR", "10.0.#.0", admin_status="down"), '"down"'),
    "uplink down": (put("PORT", "Ethernet0", admin_status="down"), '"down"'),
    "small MTU": (put("PORT", "Ethernet0", mtu="1500"), '"1500"'),
    "wrong subnet": (readdress, "Ethernet0|"),
    "wrong local address": (put("BGP_NEIGHBOR", "10.0.#.0", local_addr="10.99.0.1"), "10.99.0.1"),
    "misspelt field": (put("PORT", "Ethernet4", admin_staus="up"), "admin_staus"),
    "discard route": (put("STATIC_ROUTE", "172.16.1.0/25", blackhole="true", advertise="false"), "172.16.1.0/25"),
    "ACL": (lambda leaf, _: leaf.update(dropping("Ethernet0", SRC_IP="10.255.0.1/32")), "GUARD|one"),
}
EVPN = {
    "wrong VNI": (put("VXLAN_TUNNEL_MAP", "vtep|ten", vni="1011"), '"1011"'),
    "family off": (put("BGP_NEIGHBOR_AF", "default|10.0.#.0|l2vpn_evpn", admin_status="down"), '"down"'),
    "wrong route target": (put("BGP_GLOBALS_AF", "Vrf1|l2vpn_evpn", **{"import-rts": ["1:77"]}), "import-rts"),
    "wrong tunnel source": (put("VXLAN_TUNNEL", "vtep", src_ip="10.254.0.9"), "10.254.0.9"),
}


def errors_in(folder, files, frr):
    result = judge(record(save(folder, files), frr or "host"))
    steps = (step for scenario in result.scenarios for step in scenario.steps)
    return [each for step in steps for each in step.findings if each.severity != "warning"]


def cited(findings, folder, leaf):
    places = {(Path(at.file), at.line) for each in findings for at in each.locations}
    path = folder / "configs" / leaf / "config_db.json"
    lines = path.read_text().splitlines()
    return [lines[number - 1].strip() for file, number in places if file.parts[-2:] == path.parts[-2:]]


@pytest.mark.parametrize(("fabric", "mistakes"), [(routed_fabric, ROUTED), (evpn_fabric, EVPN)], ids=["routed", "evpn"])
def test_each_mistake_is_cited(tmp_path, frr, fabric, mistakes):
    files = fabric(HEALTHY + len(mistakes))
    numbered = dict(enumerate(mistakes, HEALTHY + 1))
    for number, name in numbered.items():
        mistakes[name][0](files[f"leaf{number}/config_db.json"], number)
    findings = errors_in(tmp_path, files, frr)
    found = {name: cited(findings, tmp_path, f"leaf{number}") for number, name in numbered.items()}
    assert {name: lines for name, lines in found.items() if not any(mistakes[name][1] in each for each in lines)} == {}


@pytest.mark.parametrize("fabric", [lambda: routed_fabric(HEALTHY), mclag_fabric], ids=["routed", "mclag"])
def test_the_fabrics_pass_without_mistakes(tmp_path, frr, fabric):
    assert [finding_text(each) for each in errors_in(tmp_path, fabric(), frr)] == []


def test_frr_takes_every_line_that_is_made(tmp_path, frr):
    files = routed_fabric(1) | {"unified/config_db.json": every_unified_field()}
    files["unified/config_db.json"]["DEVICE_NEIGHBOR"] = {"Ethernet0": {"name": "leaf1", "port": "Ethernet8"}}
    leaf = files["leaf1/config_db.json"]
    leaf["PORT"]["Ethernet8"] = {"admin_status": "up"}
    leaf["DEVICE_METADATA"]["localhost"]["type"] = "ToRRouter"
    leaf["LOOPBACK_INTERFACE"]["Loopback0|2001:db8:1::1/128"] = {}
    leaf["BGP_DEVICE_GLOBAL"] = {"STATE": {"tsa_enabled": "true", "wcmp_enabled": "true"}}
    leaf["BGP_PEER_RANGE"] = {"VIPS": {"ip_range": ["10.5.0.0/24"], "peer_asn": "65432", "src_address": "10.255.0.1"}}
    leaf["BGP_AGGREGATE_ADDRESS"] = {"172.16.0.0/16": {"summary-only": "true"}}
    files["spine/frr.conf"] += "ip community-list standard OLD permit internet\nip as-path access-list OLD permit _1_\n"
    findings = errors_in(tmp_path, files, frr)
    assert [finding_text(each) for each in findings if each.code in ("rejected-line", "untranslated")] == []
    assert findings  # The unified switch's neighbours do not answer.
