"""Routers configured in ways other than a plain frr.conf. Each has a fault that only its config can reveal."""

from fabriclab.checks.judge import judge
from tests.live.backends.labs import router, write_lab
from tests.live.cases import findings_of, record
from tests.machine import soak_on_other_frr

HUB = """\
frr defaults datacenter
ip route 10.0.0.0/24 blackhole
interface eth3
 ip address 10.3.0.1/24
 ip ospf hello-interval 1
 ip ospf area 0
router ospf
router bgp 65000
 bgp router-id 10.0.0.1
 neighbor eth1 interface remote-as external
 neighbor eth2 interface remote-as external
 network 10.0.0.0/24
"""
FILES = {
    "daemons": "bgpd=yes\nospfd=yes\n",
    "hub.conf": HUB,
    "zebra.conf": "interface lo\n ip address 10.1.0.1/32\n",
    "bgpd.conf": "router bgp 65001\n neighbor eth1 interface remote-as external\n network 10.1.0.1/32\n nonsense\n",
    "setup.sh": "vtysh -c configure -c 'router bgp 65002' -c 'neighbor eth1 interface remote-as external' "
    "-c 'no bgp ebgp-requires-policy' -c 'network 10.2.0.1/32' -c 'address-family l2vpn evpn' "
    "-c 'neighbor eth1 activate'\n",
    "area.conf": "interface eth1\n ip address 10.3.0.2/24\n ip ospf hello-interval 1\n ip ospf area 1\nrouter ospf\n",
}
NODES = {
    "hub": router("hub.conf"),
    "no": {"binds": [f"{name}:/etc/frr/{name}" for name in ("daemons", "zebra.conf", "bgpd.conf")]},
    "007": {
        "binds": ["setup.sh:/setup.sh"],
        "exec": [
            "ip address add 10.2.0.1/32 dev lo",
            "sed -i s/bgpd=no/bgpd=yes/ /etc/frr/daemons",
            "/usr/lib/frr/frrinit.sh start",
            "sh /setup.sh",
        ],
    },
    "a-very-long-name-indeed": router("area.conf"),
}
LINKS = ["hub:eth1 no:eth1", "hub:eth2 007:eth1", "hub:eth3 a-very-long-name-indeed:eth1"]


@soak_on_other_frr
def test_none_hides_its_fault(tmp_path, frr):
    (step,) = judge(record(write_lab(tmp_path, NODES, LINKS, FILES), frr)).scenarios[0].steps
    assert {(finding.code, finding.nodes) for finding in findings_of(step, "config")} == {
        ("rejected-line", ("no",)),
    }
    assert {finding.code for finding in findings_of(step, "sessions")} == {
        "missing-policy",
        "adjacency-down",
        "family-not-negotiated",
    }
    lost = {prefix for finding in findings_of(step, "black-holes") for prefix in finding.prefixes}
    assert lost == {"10.0.0.0/24", "10.1.0.1/32", "10.2.0.1/32"}
