"""Policy coverage on real FRR. A comment before each entry of the configs says what must be reported for it."""

import json
import re
import subprocess

from fabriclab import api
from tests.labfile.labs import write
from tests.live.cli import fabriclab, on
from tests.machine import soak_on_machine_frr, soak_on_other_frr

EDGE = """\
frr defaults datacenter
interface lo
 ip address 10.0.0.1/32
 ip address 10.0.9.1/32
exit
! matched
ip prefix-list PRIVATE permit 10.0.0.0/8 le 32
! unmatched
ip prefix-list PRIVATE permit 172.16.0.0/12 le 32
! matched: only in a step, before bgpd restarts
ip prefix-list PRIVATE permit 192.168.0.0/16 ge 16 le 32
! unmatched: the optimiser looks it up, but entry 10 takes all of 10/8
ip prefix-list SHADOWED seq 5 permit 10.9.0.0/16
! matched
ip prefix-list SHADOWED seq 10 permit 100.64.0.0/24
! unmatched
ip prefix-list UNUSED seq 5 permit any
! unmatched
ipv6 prefix-list SIX seq 5 deny 2001:DB8:BAD::/48
! matched
ipv6 prefix-list SIX seq 10 permit any
! matched
bgp as-path access-list BANNED permit _64666_
! unmatched
bgp as-path access-list BANNED permit _64667_
! unmatched: such a route has looped, and meets no policy
bgp as-path access-list BANNED permit _65001_
! matched
bgp community-list standard TAGS permit 64512:5
! unmatched
bgp community-list standard TAGS permit 64512:6
! unmatched
bgp community-list standard NEVER permit 64512:99
! unmatched
bgp large-community-list standard LARGE permit 1:1:1
! matched
bgp large-community-list standard LARGE permit 1:2:3
! matched
bgp community-list standard STRIP permit 64512:5
! unmatched
bgp community-list standard STRIP permit 64512:7
! matched
access-list OWN seq 5 permit 10.0.0.1/32
! unmeasured
access-list OWN seq 10 permit 10.0.0.77/32
! matched
route-map FROM-CUSTOMER deny 10
 match ip address prefix-list PRIVATE
! matched
route-map FROM-CUSTOMER deny 15
 match ip address prefix-list SHADOWED
! matched
route-map FROM-CUSTOMER deny 20
 match as-path BANNED
! matched
route-map FROM-CUSTOMER permit 30
 match community TAGS
 set local-preference 200
 on-match next
! unmatched: FRR counts the route that entry 30 passed on
route-map FROM-CUSTOMER deny 40
 match community NEVER
! matched
route-map FROM-CUSTOMER permit 45
 match large-community LARGE
 set extcommunity rt 65001:45
! matched
route-map FROM-CUSTOMER permit 50
! unmatched
route-map FROM-CUSTOMER permit 60
! matched
route-map TO-CORE permit 10
 set comm-list STRIP delete
! matched
route-map CONNECTED permit 10
 match ip address OWN
! matched: by zebra
route-map SOURCE permit 10
 set src 10.0.0.1
exit
ip protocol bgp route-map SOURCE
zebra route-map delay-timer 1
bgp route-map delay-timer 1
router bgp 65001
 neighbor eth1 interface remote-as external
 address-family ipv4 unicast
  redistribute connected route-map CONNECTED
  neighbor eth1 route-map TO-CORE out
 address-family ipv6 unicast
  neighbor eth1 activate
  neighbor eth1 prefix-list SIX out
"""
CORE = """\
frr defaults datacenter
interface lo
 ip address 10.0.0.2/32
exit
! unmatched
bgp extcommunity-list standard TARGETS permit rt 65001:44
! matched
bgp extcommunity-list standard TARGETS permit rt 65001:45
! matched
route-map FROM-EDGE permit 10
 match extcommunity TARGETS
 set local-preference 300
! matched
route-map FROM-EDGE permit 20
! unmatched: FRR counts every route that it tries
route-map PLAIN deny 10
 match metric 77
! matched
route-map PLAIN permit 20
exit
no route-map PLAIN optimization
bgp route-map delay-timer 1
router bgp 65000
 neighbor eth1 interface remote-as external
 address-family ipv4 unicast
  network 10.0.0.2/32
  neighbor eth1 route-map FROM-EDGE in
  neighbor eth1 route-map PLAIN out
 address-family ipv6 unicast
  neighbor eth1 activate
"""
# The counter of entry 10 goes on from its old value. FRR runs no route through PLAIN again.
EDITED = CORE.replace(
    "! matched\nroute-map FROM-EDGE permit 10\n match extcommunity TARGETS",
    "! unmatched\nroute-map FROM-EDGE permit 10\n match metric 78",
).replace("! matched\nbgp extcommunity", "! unmatched\nbgp extcommunity")
TOPOLOGY = """\
name: covered
topology:
  defaults: {kind: linux, image: "frrouting/frr:latest"}
  nodes:
    edge: {binds: [edge.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]}
    core: {binds: [core.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]}
  links:
    - endpoints: [edge:eth1, core:eth1]
"""
LAB = """\
version: 1
name: covered
topology: covered.clab.yml
coverage: {minimum: 90%}
endpoints:
  edge: {node: edge, prefixes: [10.0.0.1/32]}
  core: {node: core, prefixes: [10.0.0.2/32]}
injectors:
  customer:
    attach: [edge]
    asn: 64512
    route_map_in: FROM-CUSTOMER
    announce:
      - {prefix: 203.0.113.0/24, communities: [64512:5], reachable: false}
      - {prefix: 198.51.100.0/24, communities: [1:2:3], reachable: false}
      - {prefix: 192.0.2.0/24, as_path: [64666], reachable: false}
      - {prefix: 198.18.0.0/24, as_path: [65001], reachable: false}
      - {prefix: 10.9.0.0/16, reachable: false}
      - {prefix: 100.64.0.0/24, reachable: false}
      - {prefix: "2001:db8:1::/48", reachable: false}
scenarios:
  all:
    steps:
      - announce: {prefix: 192.168.1.0/24, reachable: false}
      - withdraw: {prefix: 192.168.1.0/24}
      - drain: link edge core
      - restore: all
      - apply: {core: edited.conf}
      - {fail: node edge, mode: crash, daemon: bgpd}
"""
CONFIGS = {"edge.conf": EDGE, "core.conf": CORE, "edited.conf": EDITED}


def wanted():
    for name, text in CONFIGS.items():
        for number, line in enumerate(text.splitlines(), start=1):
            if status := re.match(r"! (\w+)", line):
                yield f"lab/{name}", number + 1, status[1]


@soak_on_machine_frr
def test_each_entry_gets_its_status_and_the_minimum_fails_the_run(tmp_path, frr):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    write(tmp_path / "lab", {**CONFIGS, "daemons": "bgpd=yes\n", "covered.clab.yml": TOPOLOGY, "covered.lab.yml": LAB})
    out = tmp_path / "out"
    result = api.run(tmp_path / "lab/covered.lab.yml", frr=frr, out=out)

    assert {(each.repository_path, each.line, each.status) for each in result.coverage.entries} == set(wanted())
    assert api.coverage(out) == result.coverage
    assert "low-coverage" in {finding.code for finding in result.findings}
    assert json.loads((out / "result.json").read_text())["status"] == "failed"
    assert "SF:lab/edge.conf\nDA:7,1\nDA:9,0\n" in (out / "coverage.lcov").read_text()
    assert "route-map FROM-CUSTOMER deny 40" in (out / "report.html").read_text()


@soak_on_other_frr
def test_a_users_show_command_matches_nothing(tmp_path, frr):
    core = "frr defaults datacenter\nrouter bgp 65000\n neighbor eth1 interface remote-as external\n"
    edge = core.replace("65000", "65001") + (
        " no bgp network import-check\n address-family ipv4 unicast\n  network 10.0.0.1/32\n"
        "  redistribute static route-map STATIC\nroute-map STATIC permit 10\n"
    )
    write(tmp_path, {"edge.conf": edge, "core.conf": core, "daemons": "bgpd=yes\n", "covered.clab.yml": TOPOLOGY})
    lab = tmp_path / "covered.clab.yml"
    fabriclab("deploy", lab, *on(frr))
    try:
        assert [each.status for each in api.coverage(lab).entries] == ["unmatched"]
        shown = fabriclab("exec", lab, "edge", "--", "vtysh", "-c", "show bgp ipv4 unicast route-map STATIC")
        assert "10.0.0.1/32" in shown.stdout
        assert [each.status for each in api.coverage(lab).entries] == ["unmeasured"]
    finally:
        fabriclab("destroy", lab)
