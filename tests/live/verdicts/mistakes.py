"""One lab with many mistakes, each in a few routers of its own around one hub, and the same lab with all repaired.

In a config, `;` ends a line, `#` is the mistake's number, and `@` its name. A line that starts with `-` is there only
with the mistake, and one with `+` only after the repair. Routers are `a`, `b` and so on; `a` is cabled to the hub.
"""

import re
from dataclasses import dataclass, field

import yaml

from fabriclab.checks.judge import judge
from fabriclab.reports.text import finding_text
from tests.live.cases import record

UNNUMBERED = "router bgp 65000; neighbor e# interface remote-as external"
UPLINK = "neighbor eth1 interface remote-as external"
HUB_LINK, LINK = "interface e#; ip address 172.16.#.0/31", "interface eth1; ip address 172.16.#.1/31"
TO_HUB = "neighbor 172.16.#.0 remote-as 65000"
NUMBERED = f"{HUB_LINK}; router bgp 65000; neighbor 172.16.#.1 remote-as external"
TO_LOOPBACK = (
    f"{HUB_LINK}; ip route 10.#.0.1/32 172.16.#.1; router bgp 65000; neighbor 10.#.0.1 remote-as external;"
    "neighbor 10.#.0.1 ebgp-multihop 2; neighbor 10.#.0.1 timers connect 1"
)
FROM_LOOPBACK = "neighbor 10.0.0.1 remote-as 65000; neighbor 10.0.0.1 timers connect 1"
IPV4 = "address-family ipv4 unicast"
RESTART = {"scenarios": {"restart": {"budget": {"loss": "0ms"}, "steps": [{"fail": "node @-a", "mode": "restart"}]}}}


def bgp(router=1, asn=None):
    """A router with a loopback, which it originates. Its BGP block is left open."""
    own = f"10.#.0.{router}"
    return (
        f"interface lo; ip address {own}/32; router bgp {asn or f'4200#00{router}'}; bgp router-id {own};"
        f"{IPV4}; network {own}/32; exit-address-family"
    )


@dataclass(frozen=True)
class Mistake:
    code: str
    blamed: tuple[str, str]
    """A router, and words of its line that a finding with that code must blame. Without words, no line is to blame."""
    configs: dict[str, str]
    hub: str = UNNUMBERED
    links: tuple[str, ...] = ()
    """Besides the hub's to `a`. A node named `lan` is a bridge."""
    says: str = ""
    lab: dict = field(default_factory=dict)


MISTAKES = {
    "listen-both": Mistake(
        "both-passive",
        ("a", "bgp listen range"),
        {"a": f"{LINK}; {bgp()}; -neighbor H peer-group; -neighbor H remote-as external;"
              f"-bgp listen range 172.16.#.0/24 peer-group H; +{TO_HUB}"},
        f"{HUB_LINK}; router bgp 65000; neighbor L peer-group; neighbor L remote-as external;"
        "bgp listen range 172.16.#.0/24 peer-group L",
    ),
    "passive": Mistake(
        "both-passive",
        ("a", "passive"),
        {"a": f"{LINK}; {bgp()}; {TO_HUB}; -neighbor 172.16.#.0 passive"},
        f"{NUMBERED}; neighbor 172.16.#.1 passive",
    ),
    "nht-default": Mistake(
        "peer-unreachable",
        ("a", "no ip nht resolve-via-default"),
        {"a": f"{LINK}; ip route 0.0.0.0/0 172.16.#.0; -no ip nht resolve-via-default; +ip nht resolve-via-default;"
              f"{bgp()}; {FROM_LOOPBACK}; neighbor 10.0.0.1 ebgp-multihop 2; neighbor 10.0.0.1 update-source lo;"
              f"{IPV4}; neighbor 10.0.0.1 route-map NONE in; route-map NONE deny 10"},
        f"{TO_LOOPBACK}; neighbor 10.#.0.1 passive",
    ),
    "no-update-source": Mistake(
        "wrong-source",
        ("a", "router bgp"),
        {"a": f"{LINK}; ip route 10.0.0.1/32 172.16.#.0; {bgp()}; {FROM_LOOPBACK};"
              "neighbor 10.0.0.1 ebgp-multihop 2; +neighbor 10.0.0.1 update-source lo"},
        TO_LOOPBACK,
        says="update-source",
    ),
    "no-multihop": Mistake(
        "not-installed",
        ("a", "remote-as"),
        {"a": f"{LINK}; ip route 10.0.0.1/32 172.16.#.0; {bgp()}; {FROM_LOOPBACK};"
              "+neighbor 10.0.0.1 ebgp-multihop 2; neighbor 10.0.0.1 update-source lo"},
        f"{TO_LOOPBACK}; neighbor 10.#.0.1 update-source lo",
        says="ebgp-multihop",
    ),
    "ttl-security": Mistake(
        "ttl-too-low",
        ("a", "ttl-security"),
        {"a": f"{LINK}; {bgp()}; {TO_HUB}; -neighbor 172.16.#.0 ttl-security hops 1"},
        NUMBERED,
    ),
    "ttl-hops": Mistake(
        "ttl-too-low",
        ("c", "ttl-security hops 1"),
        {"a": f"{bgp()}; {UPLINK}; neighbor eth2 interface remote-as external; neighbor 10.#.0.3 remote-as external;"
              "neighbor 10.#.0.3 update-source lo; neighbor 10.#.0.3 ttl-security hops 2;"
              f"{IPV4}; neighbor 10.#.0.3 route-map NONE in; route-map NONE deny 10",
         "b": f"{bgp(2)}; {UPLINK}; neighbor eth2 interface remote-as external",
         "c": f"{bgp(3)}; {UPLINK}; neighbor 10.#.0.1 remote-as external; neighbor 10.#.0.1 update-source lo;"
              "-neighbor 10.#.0.1 ttl-security hops 1; +neighbor 10.#.0.1 ttl-security hops 2;"
              f"{IPV4}; neighbor 10.#.0.1 route-map NONE in; route-map NONE deny 10"},
        links=("a:eth2 b:eth1", "b:eth2 c:eth1"),
    ),
    "prefix-limit": Mistake(
        "prefix-limit",
        ("a", "maximum-prefix"),
        {"a": f"{bgp()}; {UPLINK}; {IPV4}; -neighbor eth1 maximum-prefix 1"},
    ),
    "same-id": Mistake(
        "duplicate-router-id",
        ("b", "bgp router-id"),
        {"a": f"{bgp(1, 64700)}; {UPLINK}; neighbor eth2 interface remote-as internal",
         "b": f"{bgp(2, 64700)}; -bgp router-id 10.#.0.1; neighbor eth1 interface remote-as internal"},
        links=("a:eth2 b:eth1",),
    ),
    "unnumbered-31": Mistake(
        "wrong-neighbor-address",
        ("a", "ip address 172.16"),
        {"a": f"{LINK}; {bgp()}; {UPLINK}"},
        f"interface e#; +ip address 172.16.#.0/31; {UNNUMBERED}",
    ),
    "unnumbered-lan": Mistake(
        "shared-segment",
        ("a", "neighbor eth2 interface"),
        {"a": f"{bgp()}; {UPLINK}; neighbor eth2 interface remote-as external;"
              "+neighbor eth3 interface remote-as external",
         "b": f"{bgp(2)}; {UPLINK}", "c": f"{bgp(3)}; {UPLINK}"},
        links=("-a:eth2 lan:p1", "-b:eth1 lan:p2", "-c:eth1 lan:p3", "+a:eth2 b:eth1", "+a:eth3 c:eth1"),
    ),
    "set-src": Mistake(
        "kernel-refused",
        ("a", "set src"),
        {"a": f"{bgp()}; {UPLINK}; route-map SRC permit 10; -set src 198.51.100.11; +set src 10.#.0.1;"
              "ip protocol bgp route-map SRC"},
    ),
    "zebra-map": Mistake(
        "not-installed",
        ("a", "ip protocol bgp route-map SRC"),
        {"a": f"{bgp()}; {UPLINK}; ip prefix-list HUB permit 10.0.0.1/32; route-map SRC permit 10;"
              "match ip address prefix-list HUB; +route-map SRC permit 20; ip protocol bgp route-map SRC"},
    ),
    "table-map": Mistake(
        "not-installed",
        ("a", "route-map FIB deny"),
        {"a": f"-route-map FIB deny 10; +route-map FIB permit 10; {bgp()}; {UPLINK}; {IPV4}; table-map FIB"},
    ),
    "distance": Mistake(
        "not-installed",
        ("a", "distance bgp 255"),
        {"a": f"{bgp()}; {UPLINK}; {IPV4}; -distance bgp 255 200 200"},
    ),
    "map-call": Mistake(
        "route-filtered",
        ("a", "route-map SANITY"),
        {"a": "ip prefix-list BOGONS permit 192.168.0.0/16 le 32; route-map SANITY deny 10;"
              "match ip address prefix-list BOGONS; +route-map SANITY permit 20; route-map IN permit 10; call SANITY;"
              f"{bgp()}; {UPLINK}; {IPV4}; neighbor eth1 route-map IN in"},
    ),
    "no-export": Mistake(
        "route-filtered",
        ("a", "set community no-export"),
        {"a": "route-map OUT permit 10; -set community no-export; +set community 65002:666;"
              f"{bgp()}; {UPLINK}; {IPV4}; neighbor eth1 route-map OUT out"},
    ),
    "cluster-id": Mistake(
        "reflection-loop",
        ("b", "bgp cluster-id"),
        {"a": f"{bgp(1, 64701)}; bgp cluster-id 192.0.2.100; {UPLINK}; neighbor eth2 interface remote-as internal;"
              f"{IPV4}; neighbor eth2 next-hop-self force",
         "b": f"{bgp(2, 64701)}; -bgp cluster-id 192.0.2.100; neighbor eth1 interface remote-as internal;"
              f"neighbor eth2 interface remote-as internal; {IPV4}; neighbor eth2 route-reflector-client;"
              "neighbor eth1 next-hop-self force; neighbor eth2 next-hop-self force",
         "c": f"{bgp(3, 64701)}; neighbor eth1 interface remote-as internal"},
        links=("a:eth2 b:eth1", "b:eth2 c:eth1"),
    ),
    "v6-over-v4": Mistake(
        "next-hop-unreachable",
        ("a", ""),
        {"a": f"{LINK}; +ipv6 address fd00:#::1/64; interface lo; ipv6 address fd00:#:1::1/128;"
              "ip route 10.0.0.1/32 172.16.#.0; +route-map NH permit 10; +set ipv6 next-hop global fd00:#::1;"
              f"{bgp()}; {FROM_LOOPBACK}; neighbor 10.0.0.1 ebgp-multihop 2; neighbor 10.0.0.1 update-source 10.#.0.1;"
              "address-family ipv6 unicast; network fd00:#:1::1/128; neighbor 10.0.0.1 activate;"
              "+neighbor 10.0.0.1 route-map NH out"},
        f"interface e#; +ipv6 address fd00:#::2/64; interface lo; ipv6 address fd00:#:2::1/128;"
        f"+route-map NH permit 10; +set ipv6 next-hop global fd00:#::2; {TO_LOOPBACK};"
        "neighbor 10.#.0.1 update-source lo; address-family ipv6 unicast; network fd00:#:2::1/128;"
        "neighbor 10.#.0.1 activate; +neighbor 10.#.0.1 route-map NH out; exit-address-family",
    ),
    "anycast-addpath": Mistake(
        "expected-split",
        ("b", "address-family"),
        {"a": f"interface eth2; ip address 172.16.#.1/24; {bgp(1, 64702)}; {UPLINK};"
              f"neighbor 172.16.#.2 remote-as internal; {IPV4}; neighbor 172.16.#.2 next-hop-self",
         "b": f"interface eth1; ip address 172.16.#.2/24; {bgp(2, 64702)}; neighbor C peer-group;"
              f"neighbor C remote-as internal; bgp listen range 172.16.#.0/24 peer-group C; {IPV4};"
              "neighbor C route-reflector-client; +neighbor C addpath-tx-all-paths",
         **{name: f"interface eth1; ip address 172.16.#.{n}/24; interface lo; ip address 203.0.113.10/32;"
                  f"{bgp(n, 64702)}; neighbor 172.16.#.2 remote-as internal; neighbor 172.16.#.2 timers connect 1;"
                  f"{IPV4}; network 203.0.113.10/32" for name, n in (("c", 3), ("d", 4))}},
        links=("a:eth2 lan:p1", "b:eth1 lan:p2", "c:eth1 lan:p3", "d:eth1 lan:p4"),
        says="addpath",
        lab={"expect": [{"split": {"from": "@-a", "to": "203.0.113.10", "shares": {"@-c": "50%", "@-d": "50%"}}}]},
    ),
    "default-orig-hole": Mistake(
        "no-route",
        ("a", "default-originate"),
        {**{name: "ip prefix-list UP permit 10.0.0.1/32; route-map COND permit 10; match ip address prefix-list UP;"
                  f"route-map NONE deny 10; router bgp 64703; bgp router-id 10.#.0.{n}; {UPLINK};"
                  f"neighbor eth2 interface remote-as external; {IPV4}; neighbor eth2 route-map NONE out;"
                  "-neighbor eth2 default-originate; +neighbor eth2 default-originate route-map COND"
            for name, n in (("a", 1), ("b", 2))},
         "c": f"{bgp(3)}; {UPLINK}; neighbor eth2 interface remote-as external"},
        # FRR 8.4 never puts a repaired link back into a kernel next-hop group.
        f"no zebra nexthop kernel enable; {UNNUMBERED}; neighbor f# interface remote-as external",
        links=("hub:f# b:eth1", "a:eth2 c:eth1", "b:eth2 c:eth2"),
        lab={"scenarios": {"uplink": {"steps": [{"fail": "link @-a hub"}]}}},
    ),
    "gr-restart": Mistake(
        "over-budget",
        ("a", "router bgp"),
        # In a lab this young, FRR deletes the router's own stale routes, so a static route has to cover them.
        {"a": f"{LINK}; ip route 10.0.0.0/8 172.16.#.0; {bgp()}; {TO_HUB};"
              "+bgp graceful-restart; +bgp graceful-restart preserve-fw-state"},
        NUMBERED,
        says="graceful-restart",
        lab=RESTART,
    ),
    "gr-too-soon": Mistake(
        "unmeasured",
        ("a", ""),
        {"a": f"{LINK}; +ip route 10.0.0.0/8 172.16.#.0; {bgp()}; {TO_HUB};"
              "bgp graceful-restart; bgp graceful-restart preserve-fw-state"},
        NUMBERED,
        says="less than two minutes",
        lab=RESTART,
    ),
}  # fmt: skip


AT_BASELINE = [name for name, mistake in MISTAKES.items() if "scenarios" not in mistake.lab]


def write_lab(folder, repaired, names):
    """Writes the lab, and returns its lab file."""
    configs, links, lab = (
        {"hub": _lines(f"{bgp(1, 65000)}; {IPV4}; redistribute static; exit-address-family", 0, repaired)},
        [],
        {"expect": [], "scenarios": {}},
    )
    for number, name in enumerate(names, 1):
        mistake = MISTAKES[name]
        configs["hub"] += _lines(mistake.hub, number, repaired)
        configs |= {f"{name}-{each}": _lines(text, number, repaired) for each, text in mistake.configs.items()}
        for link in _lines(";".join(("hub:e# a:eth1", *mistake.links)), number, repaired):
            links.append([re.sub(r"^(?!hub)", f"{name}-", end) for end in link.split()])
        own = yaml.safe_load(yaml.safe_dump(mistake.lab, default_style='"').replace("@", name))
        lab["expect"] += own.get("expect", [])
        lab["scenarios"] |= own.get("scenarios", {})
    (folder / "daemons").write_text("bgpd=yes\n")
    nodes = {end.partition(":")[0]: {"kind": "bridge"} for link in links for end in link}
    for node, lines in configs.items():
        (folder / f"{node}.conf").write_text("\n".join(["frr defaults datacenter", "ipv6 forwarding", *lines, ""]))
        binds = ["daemons:/etc/frr/daemons", f"{node}.conf:/etc/frr/frr.conf"]
        nodes[node] = {"kind": "linux", "image": "quay.io/frrouting/frr:latest", "binds": binds}
    topology = {"nodes": nodes, "links": [{"endpoints": link} for link in links]}
    (folder / "lab.clab.yml").write_text(yaml.safe_dump({"name": "mistakes", "topology": topology}))
    settings = {"version": 1, "name": "mistakes", "topology": "lab.clab.yml"}
    (folder / "lab.yml").write_text(yaml.safe_dump(settings | {key: value for key, value in lab.items() if value}))
    return folder / "lab.yml"


def findings_in(folder, repaired, names, frr):
    """The failures and errors of a whole run."""
    result = judge(record(write_lab(folder, repaired, names), frr or "host"))
    steps = (step for scenario in result.scenarios for step in scenario.steps)
    return [each for step in steps for each in step.findings if each.severity != "warning"]


def assert_named(name, findings):
    mistake = MISTAKES[name]
    router, words = f"{name}-{mistake.blamed[0]}", mistake.blamed[1]
    blaming = [each for each in findings if any(at.node == router and words in at.text for at in each.locations)]
    blaming = blaming if words else [each for each in findings if router in each.nodes]
    assert mistake.code in {each.code for each in blaming if mistake.says in finding_text(each)}, name


def _lines(text, number, repaired):
    lines = (line.strip() for line in text.replace("#", str(number)).split(";"))
    return [line.lstrip("+-") for line in lines if not line.startswith("-" if repaired else "+")]
