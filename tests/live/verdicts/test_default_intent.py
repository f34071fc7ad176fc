"""Ordinary mistakes fail, and ordinary designs pass, with nothing declared."""

import pytest

from .fabric import Fabric


def without_hosts():
    return Fabric(leaves=3, hosts=False, loopbacks=True)


def looping():
    """leaf1 and spine1 each send a subnet that leaf1 originates to the other."""
    fabric = Fabric(spines=1).add("spine1", "interface eth1", " ip address 172.16.0.0/31")
    lines = ("interface eth1", " ip address 172.16.0.1/31", "exit", "ip route 10.9.0.0/24 172.16.0.0")
    return fabric.add("leaf1", *lines, "router bgp 65201", " network 10.9.0.0/24")


def lost_by_one_spine():
    """The declared endpoints leave the loopbacks out."""
    fabric = Fabric(loopbacks=True).exec("spine1", "ip rule add to 10.255.0.2 blackhole")
    return fabric.declare(endpoints={f"h{n}": {"node": f"h{n}", "prefixes": [f"10.{n}.0.10/32"]} for n in (1, 2)})


def without_ipv6():
    fabric = Fabric().edit("h2", "ip addr add fd00:2::10/64 dev eth1", "")
    return fabric.edit("h2", "ip -6 route replace default via fd00:2::1", "")


def no_forwarding():
    fabric = Fabric(hosts=False)
    for n in (1, 2):
        fabric.edit(f"leaf{n}", f"  network 10.{n}.0.0/24\n", "").edit(f"leaf{n}", f"  network fd00:{n}::/64\n", "")
    return fabric


MISTAKES = {
    "mistyped network": (
        without_hosts().edit("leaf2", "network 10.2.0.0/24", "network 10.22.0.0/24"),
        1, "network-without-route", "10.2.0.0/24",
    ),
    "forgotten loopback": (
        Fabric(loopbacks=True).edit("leaf2", "  network 10.255.0.2/32\n", ""), 1, "not-originated", "declare",
    ),
    "loopback that was never added": (
        without_hosts().edit("leaf2", " ip address 10.255.0.2/32\n", "").edit("leaf2", "  network 10.255.0.2/32\n", ""),
        1, "not-originated", "router ID",
    ),
    "host without its IPv6": (
        without_ipv6(),
        1, "host-without-address", "h2",
    ),
    "loop for an originated prefix": (looping(), 1, "loop", "10.9.0.0/24"),
    "lost on some paths, outside the intent": (lost_by_one_spine(), 1, "partly-delivered", "10.255.0.2"),
    "no forwarding": (no_forwarding(), 2, "nothing-to-check", "endpoints"),
}  # fmt: skip


@pytest.mark.parametrize(("fabric", "status", "code", "phrase"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_does_not_pass(tmp_path, fabric, status, code, phrase):
    verdict = fabric.run(tmp_path)
    assert (verdict.status, code in verdict.codes, phrase in verdict.text) == (status, True, True), verdict.findings


def test_spines_that_share_an_asn_pass_also_while_a_link_is_down(tmp_path):
    scenarios = {"cut": {"steps": [{"fail": "link leaf1 spine1"}]}}
    fabric = without_hosts().declare(scenarios=scenarios)
    for router in fabric.configs:  # FRR 8.4 would leave the repaired link out of its groups.
        fabric.add(router, "no zebra nexthop kernel enable")
    verdict = fabric.run(tmp_path)
    assert (verdict.status, verdict.findings) == (0, [])
