"""Mistakes, and harmless edits, to make in the generated configs of pod.yml and regions.yml."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Edit:
    node: str
    pattern: str
    replacement: str
    shows: str = ""
    """A regression that the diff must report: a kind of change, or a finding's code."""
    scenario: str | None = None
    """Set where only a failure shows it."""

    def of(self, config):
        edited = re.sub(self.pattern, self.replacement, config)
        assert edited != config, f"{self.node}'s config no longer has {self.pattern!r}"
        return edited


def adding(node, text, shows="", scenario=None):
    return Edit(node, r"\Z", text + "\n", shows, scenario)


def in_bgp(*lines):
    return r"\g<0>" + "".join(f"  {line}\n" for line in lines)


IPV4 = r" address-family ipv4 unicast\n"
OUT = r"route-map TO-DOWN permit 70\n"

POD_MISTAKES = {
    "a dropped community": Edit("leaf1", "set community 65000:1 ", "set community ", "unreachable"),
    "a dropped tag that nothing filters on yet": Edit("leaf1", " 65002:0", "", "attributes"),
    "a community set without additive": Edit("spine1", OUT, r"\g<0> set community 65000:1\n", "attributes"),
    "a wrong prefix length": Edit("leaf2", "network 10.0.2.0/24", "network 10.0.2.0/25", "unreachable"),
    "a lost multipath-relax": Edit("leaf1", " bgp bestpath as-path multipath-relax\n", "", "unused-path"),
    "maximum-paths too low": Edit("leaf2", IPV4, in_bgp("maximum-paths 2"), "paths"),
    "a leaked static route": Edit(
        "leaf1",
        rf"(?s)(router bgp.*?{IPV4})",
        r"ip route 192.0.2.0/24 blackhole\n\1  redistribute static route-map ORIGINATE\n",
        "leaked",
    ),
    "a leak out of the fabric": Edit("leaf1", "route-map TO-EXTERNAL deny", "route-map TO-EXTERNAL permit", "leaked"),
    "a valley": Edit("leaf1", r"route-map TO-UP deny 30\n.*\nexit\n", "", "leaked"),
    "another rack's addresses": Edit(
        "leaf1",
        rf"(?s)(router bgp.*?{IPV4})",
        r"ip route 10.0.2.128/25 blackhole\n\1  network 10.0.2.128/25 route-map ORIGINATE\n",
        "unreachable",
    ),
    "a bandwidth left unscaled": Edit("leaf2", "bandwidth 2\n", "bandwidth 800000\n", "rejected-line"),
    "a bandwidth on another scale": Edit("leaf2", "bandwidth 2\n", "bandwidth 800\n", "wrong-weights"),
    "a missing bandwidth": Edit("leaf1", " set extcommunity bandwidth 1\n", "", "missing-bandwidth"),
    "bandwidth ignored": Edit("spine2", " coalesce-time 0\n", in_bgp("bgp bestpath bandwidth ignore"), "weights"),
    "a prepend left behind": Edit("spine2", OUT, r"\g<0> set as-path prepend 4220000002\n", "paths"),
    "a drain left behind": Edit("spine1", " coalesce-time 0\n", in_bgp("bgp graceful-shutdown"), "paths"),
    "a local preference on one link": Edit(
        "leaf2",
        rf"(?s)(router bgp.*?{IPV4})",
        r"route-map PIN permit 10\n set local-preference 200\nexit\n\1  neighbor eth1 route-map PIN in\n",
        "paths",
    ),
    "a misspelt route-map": Edit("spine2", "route-map FROM-DOWN in", "route-map FROM-DWON in", "undefined-policy"),
    "a filter that catches a rack": adding(
        "spine2",
        "ip prefix-list BOGONS seq 5 permit 10.0.2.0/23 le 32\n"
        "route-map FROM-DOWN deny 5\n match ip address prefix-list BOGONS\nexit",
        "unreachable",
        "spine-death",
    ),
    "no-export at the origin": Edit("leaf2", "set community 65000:1 ", r"\g<0>no-export ", "unreachable"),
    "a neighbour left shut down": Edit(
        "spine1", " neighbor eth1 description.*\n", in_bgp("neighbor eth1 shutdown"), "paths"
    ),
    "an ASN reused": Edit("leaf2", "router bgp 4210000002", "router bgp 4210000001", "as-path-loop"),
}

REGION_MISTAKES = {
    "pod prefixes leaked past the aggregate": Edit(
        "east-bag2", r"route-map TO-ACROSS-AGG deny 50\n.*\nexit\n", "", "specifics-leaked"
    ),
    "an aggregate of the wrong length": Edit(
        "east-bag1", "aggregate-address 10.1.0.0/16", "aggregate-address 10.1.0.0/23", "aggregate-missing"
    ),
    "a long-haul link understated": Edit(
        "east-bag1", r"(ACROSS-AGG-LONG-200G-OUT permit 30\n set extcommunity bandwidth) 2", r"\1 1", "load"
    ),
    "an aggregate that ignores its condition": Edit(
        "east-bag1", " match origin igp\n", "", "aggregate-not-withdrawn", "lost-pod"
    ),
}

HARMLESS = {
    "comments and descriptions": Edit("leaf1", "description (.*)", r"description to \1\n! checked"),
    "a renamed route-map": Edit("leaf2", "FROM-UP", "FROM-SPINES"),
    "renumbered entries": Edit("spine1", "route-map TO-DOWN permit 70", "route-map TO-DOWN permit 700"),
    "a filter that matches nothing": adding(
        "spine2",
        "ip prefix-list BOGONS seq 5 permit 192.168.0.0/16 le 32\n"
        "route-map FROM-DOWN deny 5\n match ip address prefix-list BOGONS\nexit",
    ),
    "a default spelt out": Edit("leaf1", "route-map PREFERENCE permit 30\n", r"\g<0> set local-preference 100\n"),
    "a generous prefix limit": Edit("spine1", IPV4, in_bgp("neighbor DOWN-800G maximum-prefix 1000")),
}
