"""Expectations that would hold by accident, idle equal paths, and what `diff` must see beside the routes."""

from tests.live.verdicts.fabric import Fabric, verdict_of
from tests.machine import soak_on_other_frr

RELAX = " bgp bestpath as-path multipath-relax\n"
OUTSIDE, MAPPED = "203.0.113.0/24", "::ffff:0:0/96"


def on(frr):
    return ("--frr", frr) if frr else ()


def bgp(fabric, node, *lines, family="ipv4"):
    opening = f" address-family {family} unicast\n"
    return fabric.edit(node, opening, opening + "".join(f"  {line}\n" for line in lines))


def test_no_negative_holds_by_accident(tmp_path, frr):
    fabric = Fabric(leaves=3, spines=1)
    bgp(fabric, "spine1", "neighbor FABRIC addpath-tx-all-paths", "neighbor eth3 shutdown")
    fabric.add("leaf1", "bgp community alias 65000:100 CUSTOMER", "bgp community alias 65000:1:2 LARGE")
    announce = [{"prefix": OUTSIDE, "communities": ["65000:100", "65000:1:2"]}, {"prefix": MAPPED, "reachable": False}]
    broken = [
        {"not_advertised": {"from": "spine1", "to": "leaf2", "prefix": "10.1.0.0/24"}},
        {"no_route": {"at": "leaf1", "prefix": OUTSIDE, "communities": ["65000:100", "65000:1:2"]}},
        {"no_route": {"at": "leaf2", "prefix": MAPPED}},
        {"not_advertised": {"from": "leaf1", "to": "spine1", "prefix": MAPPED}},
        {"not_advertised": {"from": "spine1", "to": "leaf3", "prefix": "10.1.0.0/24"}},
        {"no_route": {"at": "leaf1", "prefix": "fd00:3::/64"}},
        {"unreachable": {"from": "h1", "to": "h3"}},
        {"unreachable": {"from": "h1", "to": "fd00:2::50"}},
    ]
    sound = [
        {"route": {"at": "leaf1", "prefix": OUTSIDE, "communities": ["65000:1:2"]}},
        {"advertised": {"from": "spine1", "to": "leaf2", "prefix": "10.1.0.0/24"}},
        {"not_advertised": {"from": "spine1", "to": "leaf2", "prefix": "192.0.2.0/24"}},
        {"unreachable": {"from": "h1", "to": "192.0.2.1"}},
    ]
    fabric.declare(
        injectors={"customer": {"attach": ["leaf1"], "asn": 64512, "announce": announce}},
        endpoints={name: {"node": name, "prefixes": [f"10.{name[1]}.0.10/32"]} for name in ("h1", "h2", "h3")},
        isolated=[["h1", "h3"], ["h2", "h3"]],
        expect=broken + sound,
    )
    findings = [each for each in fabric.run(tmp_path, *on(frr)).findings if each["code"].startswith("expect")]
    wanted = [
        ("expectation-not-judged", "spine1 with leaf3 is shut down"),
        ("expected-not-advertised", "10.1.0.0/24"),
        ("expected-no-route", OUTSIDE),
        ("expected-no-route", "::ffff:"),
        ("expected-not-advertised", "::ffff:"),
        ("expectation-not-judged", "nothing could be sent"),
        ("expectation-not-judged", "fd00:3::/64 could not come"),
        ("expectation-not-judged", "could learn no route"),
        ("expectation-not-judged", "leaf2 routes the traffic for fd00:2::50 on"),
    ]
    assert [each["code"] for each in findings] == [code for code, _ in wanted]
    for finding, (_, phrase) in zip(findings, wanted, strict=True):
        assert phrase in f"{finding['message']} {finding['cause']}".replace("leaf3 with spine1", "spine1 with leaf3")


def test_only_paths_that_lack_multipath_relax_are_idle_by_mistake(tmp_path):
    fabric = Fabric(leaves=5, hosts=False).edit("spine2", "bgp 65100", "bgp 65101")
    for leaf in range(1, 6):
        fabric.edit(f"leaf{leaf}", RELAX, "")
    for leaf in ("leaf2", "leaf3", "leaf4"):
        fabric.edit(leaf, "frr defaults datacenter\n", "").edit(
            leaf, " bgp router-id", " no bgp ebgp-requires-policy\n bgp router-id"
        )
    bgp(fabric, "leaf2", "maximum-paths 8", family="ipv6")
    fabric.daemons["leaf3"] += 'frr_profile="datacenter"\n'
    for family in ("ipv4", "ipv6"):
        bgp(fabric, "leaf5", "neighbor eth1 weight 10", family=family)
    verdict = fabric.run(tmp_path)
    assert (verdict.codes, verdict.status) == (["unused-path"], 1)
    prefixes = {node: each["prefixes"] for each in verdict.findings for node in each["nodes"]}
    assert prefixes.keys() == {"leaf1", "leaf2", "leaf3"}
    assert all(":" in prefix for prefix in prefixes["leaf2"])


def border(*settings):
    """leaf1 sends to an injector, and leaf2 with add-path to a spine that drops its IPv6."""
    fabric = Fabric(hosts=False, loopbacks=True).edit("spine2", "bgp 65100", "bgp 65101")
    for prefix, name in (("10.1.0.0/24", "RACK"), ("10.255.0.1/32", "LOOPBACK")):
        fabric.add("leaf1", f"ip prefix-list {name} seq 5 permit {prefix}")
    fabric.add("leaf1", "route-map UP permit 10", " match ip address prefix-list RACK", *settings, "exit")
    fabric.add("leaf1", "route-map UP permit 20", "exit")
    fabric.add("leaf2", "route-map OUT permit 10", *settings, "exit").add("spine1", "route-map NONE deny 10", "exit")
    bgp(fabric, "leaf2", "neighbor eth1 route-map OUT out", "neighbor eth1 addpath-tx-all-paths", family="ipv6")
    bgp(fabric, "spine1", "neighbor eth2 route-map NONE in", family="ipv6")
    return fabric.declare(injectors={"up": {"attach": ["leaf1"], "asn": 64512, "route_map_out": "UP"}})


@soak_on_other_frr
def test_diff_sees_what_is_sent_and_what_is_shadowed(tmp_path, frr):
    before = border(
        " set as-path prepend 7 7",
        " set community 1:1 no-export",
        " set large-community 1:2:3",
        " set extcommunity rt 65000:5",
        " set metric 50",
        " set origin egp",
    )
    after = border(" set ipv6 next-hop global fd00:9::9").add(
        "spine2", "interface lo", " ip address 10.2.0.129/25", " ipv6 address fd00:1::77/128", "exit"
    )
    after.add("spine1", "interface lo", " ip address 10.255.9.9/32", "exit")
    verdict = verdict_of("diff", before.write(tmp_path / "before"), after.write(tmp_path / "after"), *on(frr))
    changes = {
        (*change["nodes"], prefix, change["before"], change["after"])
        for cause in verdict.document["causes"]
        for change in cause["changes"]
        if change["rating"] != "harmless" and change["before"] not in ("passed", "reached")
        for prefix in change["prefixes"]
    }
    wanted = {
        ("spine2", "10.2.0.128/25", "via leaf2", "a local address that shadows 10.2.0.0/24 of leaf2"),
        ("spine2", "fd00:1::77/128", "via leaf1", "a local address that shadows fd00:1::/64 of leaf1"),
    }
    for node, peer, prefix, asn in (("leaf1", "up", "10.1.0.0/24", 65201), ("leaf2", "spine1", "fd00:2::/64", 65202)):
        wanted |= {
            (node, prefix, f"to {peer}: AS path {asn} 7 7", f"AS path {asn}"),
            (node, prefix, f"to {peer}: MED 50", "MED 0"),
            (node, prefix, f"to {peer}: next hop self", "next hop fd00:9::9"),
            (node, prefix, f"to {peer}: origin egp", "origin igp"),
            (node, prefix, f"to {peer}: community 1:1 1:2:3 RT:65000:5 no-export", "without it"),
        }
    assert changes == wanted
    assert verdict.status == 1


def test_a_router_is_reached_at_its_own_addresses(tmp_path):
    pairs = ("h1", "leaf1"), ("leaf1", "h1"), ("h1", "leaf2")
    fabric = Fabric(spines=1).declare(expect=[{"reachable": {"from": a, "to": b}} for a, b in pairs])
    assert fabric.run(tmp_path).status == 0
