"""Labs with VRFs, VLANs, bonds, VXLAN and firewalls whose traces were confirmed with real flows."""

import json

import pytest

from tests.live.cli import document, findings_of, on

CASES = (
    "bond-svi-mgmt-vrf", "evpn-l2", "evpn-l2-wrong-vni", "evpn-l3", "evpn-l3-wrong-route-target", "evpn-underlay-hole",
    "evpn-underlay-hole-unseen", "firewall-on-a-thin-path", "firewall-on-input", "tenant-leak", "wrong-vlan",
)  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_case(name, frr, shared, tmp_path):
    folder = shared / "overlay-cases" / name
    expected = json.loads((folder / "expect.json").read_text())
    result = document("run", folder, *on(frr), "--out", tmp_path, status=expected["exit"])
    failures = [each for each in findings_of(result["scenarios"][0]) if each["severity"] != "warning"]
    said = json.dumps([[each[key] for key in ("code", "message", "cause", "advice")] for each in failures]).lower()
    assert [word for word in expected.get("mentions", ()) if word.lower() not in said] == []
    for wanted in expected["traces"]:
        found = document("trace", tmp_path, wanted["from"], wanted["to"])
        assert (found["delivered"], found["unknown"]) == pytest.approx((wanted["delivered"], 0), abs=0.01)
        for key in ("dropped", "nodes"):
            shares = wanted.get(key, {})
            assert {node: found[key].get(node, 0) for node in shares} == pytest.approx(shares, abs=0.01)
        if "at" in wanted:
            assert {path["nodes"][-1] for path in found["paths"]} == {wanted["at"]}
