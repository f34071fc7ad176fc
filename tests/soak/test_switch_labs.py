"""A fabric of switches' configs, with no servers, on real FRR. It passes, and mistakes in its VLANs fail."""

from fabriclab.checks.judge import judge
from tests.live.cases import failures_of, findings_of, record, text_of
from tests.machine import require_kernel
from tests.switch_labs import CABLES, MLAG, MLAG_CABLES, routed_by_hosts, write_fabric


def baseline(folder, frr, **changes):
    require_kernel("VRF", "VLAN-aware bridge", "bond", "VXLAN")
    return judge(record(write_fabric(folder, **changes), frr)).scenarios[0].steps[0]


def test_a_sound_fabric_passes_and_says_what_is_outside(tmp_path, frr):
    step = baseline(tmp_path, frr, body="servers: {web: 10.1.10.80/24}")
    assert failures_of(step) == []
    assert "neighbor-outside-lab" in {finding.code for finding in findings_of(step)}


def test_a_wrong_vni_and_a_wrong_vlan_fail_without_servers(tmp_path, frr):
    edits = [
        ("leaf3", "vlan 20 vni 10020", "vlan 20 vni 10021"),
        ("leaf2", "bond3 bridge domain br_default access 10", "bond3 bridge domain br_default access 20"),
    ]
    step = baseline(tmp_path, frr, edits=edits, cables=CABLES + "leaf1:swp3,db:eth1\nleaf2:swp3,db:eth2\n")
    failures = " ".join(text_of(each) for each in findings_of(step) if each.severity == "failure")
    assert "test-leaf3-swp4" in failures
    assert "test-leaf1-bond3" in failures


def test_two_mlag_pairs_with_vxlan_pass(tmp_path, frr):
    assert failures_of(baseline(tmp_path, frr, cables=MLAG_CABLES, switches=MLAG)) == []


def test_type_2_routes_alone_join_the_subnets_of_a_vrf(tmp_path, frr):
    assert failures_of(baseline(tmp_path, frr, edits=routed_by_hosts())) == []
