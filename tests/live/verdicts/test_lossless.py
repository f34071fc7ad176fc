"""A lossy switch on real routers, where BGP keeps RoCE away from it until a link fails."""

from tests.live.cli import document, findings_of
from tests.lossless_builders import cumulus, write_lossless

LESS_PREFERRED = (
    "router policy route-map FAR rule 10 action permit",
    "router policy route-map FAR rule 10 set metric 100",
    *(
        f"vrf default router bgp neighbor 10.0.{leaf}2.1 address-family ipv4-unicast policy outbound route-map FAR"
        for leaf in (1, 2)
    ),
)
LAB = "probes: {flows: 0}\nscenarios: {cut: {steps: [{fail: link leaf1 spine1}]}}\n"


def routed(name, *settings):
    """Without the VLAN, which may need a guest kernel."""
    lines = cumulus(name, *settings).replace("interface vlan10 ip", "interface swp3 ip").splitlines()
    return "\n".join(line for line in lines if "bridge" not in line and "vlan" not in line)


def test_a_lossy_backup_path_fails_only_once_it_is_in_use(tmp_path):
    lab = write_lossless(tmp_path, routed, LAB, spine2=routed("spine2", "qos roce mode lossy", *LESS_PREFERRED))
    result = document("run", lab, status=1)
    baseline, (cut, restored) = result["scenarios"][0], result["scenarios"][1]["steps"]
    assert (baseline["status"], restored["status"]) == ("passed", "passed")
    (finding,) = (each for each in findings_of(cut) if each["severity"] != "warning")
    assert (finding["code"], finding["nodes"]) == ("not-lossless", ["spine2"])
    assert finding["locations"][0]["text"] == "nv set qos roce mode lossy"
