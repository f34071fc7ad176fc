"""From configs and a cabling sheet to a test of one router's own policy, with real FRR and ExaBGP."""

import pytest

from fabriclab.checks.judge import judge
from fabriclab.labfile.starter import lab_from_configs, write_new
from tests.labfile.labs import write
from tests.live.cases import failures_of, record

EDGE = """\
frr defaults datacenter
interface Loopback0
 ip address 10.0.0.1/32
exit
router bgp 65001
 neighbor swp1 interface remote-as external
 address-family ipv4 unicast
  network 10.0.0.1/32
  neighbor swp1 route-map TO-CORE out
 exit-address-family
exit
ip prefix-list PRIVATE permit 10.0.0.0/8 le 32
bgp as-path access-list VIA-BANNED permit _64666_
bgp community-list standard LOCAL permit 65001:1
route-map FROM-CUSTOMER deny 10
 match ip address prefix-list PRIVATE
route-map FROM-CUSTOMER deny 20
 match as-path VIA-BANNED
route-map FROM-CUSTOMER permit 30
 set local-preference 200
route-map TO-CORE deny 10
 match community LOCAL
route-map TO-CORE permit 20
 set community 65001:7 additive
end
"""
CORE = """\
frr defaults datacenter
interface lo
 ip address 10.0.0.2/32
router bgp 65000
 neighbor Ethernet0 interface remote-as external
 address-family ipv4 unicast
  network 10.0.0.2/32
"""
POLICY_TEST = """
injectors:
  customer:
    attach: [no]
    asn: 64512
    route_map_in: FROM-CUSTOMER
    announce:
      - {prefix: 203.0.113.0/24, as_path: [64600], communities: [64512:5]}
      - {prefix: 198.51.100.0/24, communities: [65001:1], reachable: false}
      - {prefix: 192.0.2.0/24, as_path: [64666], reachable: false}
      - {prefix: 10.9.0.0/16, reachable: false}
expect:
  - reachable: {from: 007, to: 10.0.0.1}
  - route: {at: no, prefix: 203.0.113.0/24, via: customer, as_path: [64512, 64600], local_preference: 200}
  - advertised: {from: no, to: 007, prefix: 203.0.113.0/24}
  - route: {at: 007, prefix: 203.0.113.0/24, via: no, communities: [64512:5, 65001:7]}
  - route: {at: no, prefix: 198.51.100.0/24}
  - not_advertised: {from: no, to: 007, prefix: 198.51.100.0/24}
  - no_route: {at: no, prefix: 192.0.2.0/24}
  - no_route: {at: no, prefix: 10.9.0.0/16}
scenarios:
  harmless-edit:
    steps:
      - apply: {no: edited.conf}
        expect:
          - route: {at: no, prefix: 203.0.113.0/24, local_preference: 300}
  leak:
    steps:
      - announce: {prefix: 198.51.100.0/24, reachable: false}
        expect:
          - not_advertised: {from: no, to: 007, prefix: 198.51.100.0/24}
"""


@pytest.fixture(scope="module")
def first_steps(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mes réseaux")
    configs = {"configs/no.conf": "\ufeff" + EDGE.replace("\n", "\r\n"), "configs/007/frr.conf": CORE}
    write(folder, configs | {"links.csv": "from,to\nno:swp1,007:Ethernet0"})
    files, _ = lab_from_configs("edge", folder / "configs", folder / "links.csv", folder)
    files["lab.yml"] += POLICY_TEST.encode()
    write_new(files | {"edited.conf": EDGE.replace("preference 200", "preference 300").encode()}, folder)
    return {scenario.name: scenario.steps[0] for scenario in judge(record(folder / "lab.yml")).scenarios}


@pytest.mark.parametrize("scenario", ["baseline", "harmless-edit"])
def test_what_the_router_accepts_and_advertises(first_steps, scenario):
    step = first_steps[scenario]
    assert failures_of(step) == []
    assert {check.name: check.status for check in step.checks}["expectations"] == "passed"


def test_a_route_that_leaks_fails_the_test(first_steps):
    assert failures_of(first_steps["leak"]) == ["expected-not-advertised"]
