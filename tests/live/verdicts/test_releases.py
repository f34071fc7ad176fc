"""The table of differences between FRR's releases, held against two real ones, and what a verdict makes of it."""

import pytest

from fabriclab.analysis.frr.releases import accepted_in, parse_version
from fabriclab.store.folder import read_recording
from tests.live.cli import fabriclab, findings_of, invoke, on
from tests.live.verdicts.fabric import Fabric

# By the block that they stand in.
LINES = {
    "router bgp 65201": """
        bgp allow-martian-nexthop; neighbor X local-role peer; bgp fast-convergence;
        bgp bestpath aigp; bgp tcp-keepalive 5 5 5; neighbor X aigp; neighbor X graceful-shutdown;
        neighbor X path-attribute discard 99; neighbor X path-attribute treat-as-withdraw 98;
        neighbor X capability software-version; neighbor Y remote-as 1.10; bgp labeled-unicast explicit-null;
        bgp default software-version-capability; bgp default-originate timer 5; no bgp enforce-first-as;
        neighbor X capability fqdn; neighbor X oad; bgp default dynamic-capability;
        neighbor X extended-link-bandwidth; bgp ipv6-auto-ra; neighbor Y remote-as auto;
        neighbor X local-as 7 no-prepend replace-as dual-as; bgp network import-check exact; neighbor X ip-transparent;
        bgp default link-local-capability; neighbor X bfd strict; bgp suppress-fib-pending 5""",
    "address-family ipv4 unicast": """
        neighbor X addpath-tx-best-selected 2; neighbor X addpath-rx-paths-limit 2; neighbor X dampening;
        redistribute table-direct 9; redistribute local; neighbor X allowas-in route-map M""",
    "route-map M permit 10": """
        set as-path replace any; set aigp-metric 5; set extcommunity nt 1.1.1.1:0; set max-metric 9; set min-metric 1;
        set as-path exclude all; set as-path exclude as-path-access-list A; set as-path replace any 7;
        match community C any; match large-community L any; set extended-comm-list E delete; set tag untagged;
        match tag untagged; set extcommunity bandwidth 25600; set extcommunity bandwidth 25601;
        set extcommunity bandwidth 400000; set extcommunity bandwidth 0; match community-limit 3; match src-peer X;
        set metric igp; set community 1:1 internet; match as-path-count 3; match extcommunity E any;
        match source-protocol local; set extcommunity color 5""",
    "interface rack": """
        ip router isis A; ip ospf capability opaque; ip ospf prefix-suppression; ip ospf graceful-restart hello-delay 5;
        ip ospf neighbor-filter P; ip ospf retransmit-window 50; ip ospf authentication key-chain K;
        ip ospf network point-to-multipoint delay-reflood; ipv6 ospf6 network point-to-multipoint;
        ipv6 ospf6 p2p-p2mp config-neighbors-only; isis hello padding during-adjacency-formation; multicast enable;
        ipv6 nd nat64; ip ospf network point-to-multipoint non-broadcast""",
    "router ospf": "flood-reduction; socket buffer all 100000; no socket-per-interface; forwarding-address-self",
    "router ospf6": "interface rack area 0.0.0.0",
    "router isis A": "advertise-high-metrics; advertise-passive-only; log-pdu-drops; set-overload-bit on-startup 5",
    "line vty": """
        bgp session-dscp 48;
        bgp input-queue-limit 500; bgp community-list standard I permit internet; affinity-map RED bit-position 1;
        ip route 192.0.2.0/24 10.1.0.9 rack bfd; ip route 192.0.3.0/24 10.1.0.9 rack weight 5; ip import-table 9 mrib;
        ip multicast rpf-lookup-mode urib-only""",
}


def every_finding(verdict):
    return [finding for scenario in verdict.document["scenarios"] for finding in findings_of(scenario)]


def differences(verdict):
    steps = verdict.document["scenarios"]
    return [
        each for step in steps for check in step["checks"] if check["name"] == "release" for each in check["findings"]
    ]


def naming(fabric, tag):
    for name in fabric.configs:
        fabric.nodes[name]["image"] = f"quay.io/frrouting/frr:{tag}"
    return fabric


def test_each_release_accepts_the_lines_that_the_table_gives_it(tmp_path, frr):
    fabric = Fabric(leaves=1, spines=1, hosts=False).declare(deadline="1s")  # Only the loading matters.
    fabric.daemons["leaf1"] += "ospfd=yes\nospf6d=yes\nisisd=yes\nbfdd=yes\n"
    fabric.add("leaf1", "router bgp 65201", "neighbor X peer-group", "neighbor X remote-as 9", "neighbor Y peer-group")
    lines = []
    for block, text in LINES.items():
        own = [" ".join(line.split()) for line in text.split(";")]
        fabric.add("leaf1", block, *own)
        lines += own
    verdict = fabric.run(tmp_path / "lab", "--out", tmp_path / "out", *on(frr))
    ran = parse_version(verdict.document["versions"]["frr"])
    # From the recording, because a busy machine that misses the deadline has its checks skipped.
    problems = read_recording(tmp_path / "out").baseline.snapshot.nodes["leaf1"].problems
    rejected = {each.text.strip() for each in problems if each.kind == "rejected-line" and each.text}
    assert sorted(rejected ^ {line for line in lines if ran not in accepted_in(line)}) == [], rejected


SPINE = """\
interface eth2
 ip address 10.9.{n}.0/31
exit
ip route 198.51.100.0/24 blackhole
route-map TRANSITIVE permit 10
 set extcommunity bandwidth {speed}
route-map NON-TRANSITIVE permit 10
 set extcommunity bandwidth {speed} non-transitive
router bgp 65100
 neighbor 10.9.{n}.1 remote-as external
 neighbor eth4 interface remote-as internal
 address-family ipv4 unicast
  network 198.51.100.0/24
  neighbor 10.9.{n}.1 route-map TRANSITIVE out
  neighbor eth3 attribute-unchanged as-path
  neighbor eth4 route-map NON-TRANSITIVE out"""
RECURSIVE = """\
interface eth{n}
 ip address 10.9.{n}.1/31
exit
ip route 10.8.{n}.1/32 10.9.{n}.0
route-map VIA{n} permit 10
 set ip next-hop 10.8.{n}.1
router bgp 65202
 bgp disable-ebgp-connected-route-check
 neighbor 10.9.{n}.0 remote-as external
 neighbor 10.9.{n}.0 route-map VIA{n} in"""


def touched_by_everything():
    """leaf1 loses a link, leaf2 and leaf4 weigh two paths, and leaf3 meets the differences in routes."""
    fabric = Fabric(leaves=4, hosts=False, loopbacks=True)
    fabric.edit("leaf4", "65204", "65100").edit("leaf4", "external", "internal")
    for n, speed in ((1, 100), (2, 300)):
        for node, port in ((f"spine{n}", 2), (f"spine{n}", 4), ("leaf2", n)):
            fabric.edit(node, f" neighbor eth{port} interface peer-group FABRIC\n", "")
        fabric.add(f"spine{n}", SPINE.format(n=n, speed=speed)).add("leaf2", RECURSIVE.format(n=n))
    fabric.edit("leaf3", "frr defaults datacenter\n", "")
    fabric.add(
        "leaf3",
        *("ip route 0.0.0.0/0 10.3.0.9", "ip route 192.0.2.0/24 172.16.0.1"),
        *("bgp community-list standard ZERO permit 0:0", "route-map IN permit 10", "match community ZERO"),
        *("set local-preference 200", "route-map IN permit 20"),
        *("router bgp 65203", "no bgp ebgp-requires-policy", "neighbor FABRIC route-map IN in", "exit"),
    )
    return fabric


@pytest.mark.parametrize("newer", [False, True])
def test_the_differences_in_behaviour_are_real_and_found(tmp_path, request, newer):
    fabric = naming(touched_by_everything(), "8.4.4" if newer else "10.3.0")
    fabric.declare(
        probes={"flows": 0},
        scenarios={"flap": {"steps": [{"fail": "link leaf1 spine1"}]}},
    )
    root = request.getfixturevalue("other_frr") if newer else None
    verdict = fabric.run(tmp_path / "lab", "--out", tmp_path / "out", *on(root))
    said = " ".join(each["message"] for each in differences(verdict))
    for words in ("enforce-first-as", "resolve-via-default", "0:0", "repaired link", "non-transitive", "recursive"):
        assert words in said
    assert {each["severity"] for each in differences(verdict)} == {"warning" if newer else "error"}

    recording = read_recording(tmp_path / "out")
    nodes, repaired = recording.baseline.snapshot.nodes, recording.scenarios[0].steps[-1].snapshot.nodes

    def is_weighted(node, prefix):
        first, second = nodes[node].kernel.routes_to(prefix)[0].hops
        return first.weight != second.weight

    paths = nodes["leaf3"].router.bgp.paths
    assert ("10.1.0.0/24" not in paths) is newer
    assert bool(nodes["leaf3"].kernel.routes_to("192.0.2.0/24")) is newer
    assert (paths["10.255.1.1/32"][0].local_preference != 200) is newer
    assert (len(repaired["leaf1"].kernel.routes_to("10.2.0.0/24")[0].hops) == 2) is newer
    assert is_weighted("leaf4", "198.51.100.0/24") is not newer
    assert is_weighted("leaf2", "198.51.100.0/24") is newer


def test_a_bug_of_the_running_release_is_an_error_until_the_user_chooses_that_release(tmp_path):
    fabric = naming(Fabric(), "10.3.0").declare(scenarios={"flap": {"steps": [{"fail": "link leaf1 spine1"}]}})
    verdict = fabric.run(tmp_path)
    assert (verdict.status, verdict.codes) == (2, ["wrong-release"])
    assert "run FRR 10.3.0 with `--frr ROOT`" in verdict.text
    chosen = fabric.run(tmp_path, "--frr", "host")
    assert chosen.status == 1 and "not-restored" in chosen.codes
    assert [(each["named"], each["choice"]) for each in chosen.document["frr"]] == [("10.3.0", "option")]
    assert [each["severity"] for each in differences(chosen)] == ["warning"]


def test_settings_that_make_the_releases_agree_do_so(tmp_path, other_frr):
    fabric = naming(Fabric(), "8.4.4")
    for spine in ("spine1", "spine2"):
        fabric.add(spine, "router bgp 65100", "neighbor FABRIC attribute-unchanged as-path")
    fabric.edit("leaf1", "frr defaults", "frr version 8.4.4\nfrr defaults")
    fabric.add("leaf2", "router bgp 65202", "no neighbor FABRIC enforce-first-as")
    verdict = fabric.run(tmp_path, "--frr", other_frr)
    assert (verdict.status, differences(verdict)) == (0, [])


def test_a_diff_names_both_releases_and_cannot_pass_over_a_difference(tmp_path):
    fabric = naming(Fabric(spines=1), "10.3.0").add("spine1", "router bgp 65100", "neighbor FABRIC attribute-unchanged")
    document = invoke("diff", fabric.write(tmp_path), tmp_path, status=2)
    assert document["after"]["releases"][0]["named"] == "10.3.0"
    assert "enforce-first-as" in document["errors"][0] and "--frr ROOT" in document["errors"][0]


def test_platform_lines_and_modules_are_notes_and_a_waiver_covers_only_its_line(tmp_path, frr):
    fabric = Fabric(spines=1).add("leaf1", "agentx", "fpm address 127.0.0.1", "no fpm use-next-hop-groups")
    fabric.daemons["leaf1"] += (
        'bgpd_options="-M snmp"\nzebra_options="-M dplane_fpm_nl -Msnmp --asic-offload=notify_on_offload"\n'
    )
    fabric.add("leaf2", "vendor knob 1", "ip prefix-lst X deny any")
    fabric.declare(waivers=[{"code": "rejected-line", "line": "vendor knob *", "reason": "Our build has it."}])
    verdict = fabric.run(tmp_path, *on(frr))
    assert [each["lines"] for each in verdict.findings] == [["ip prefix-lst X deny any"]]
    notes = " ".join(
        each["message"] + each["cause"] for each in every_finding(verdict) if each["code"] == "not-emulated"
    )
    assert all(words in notes for words in ("fpm address", "-M snmp", "-M dplane_fpm_nl"))


def test_a_long_prefix_list_filters_and_its_mistakes_are_found_once(tmp_path):
    fabric = Fabric(spines=1)
    fabric.add("leaf1", *(f"ip prefix-list LONG deny 172.16.{n // 4}.{n % 4}/32" for n in range(500)))
    fabric.add("leaf1", "ip prefix-list LONG deny 10.2.0.0/24", "ip prefix-list LONG permit any", "ip prefix-lst X")
    fabric.add("leaf1", "router bgp 65201", "neighbor FABRIC prefix-list LONG in", "neighbor 192.0.2.1 passive")
    verdict = fabric.run(tmp_path)
    assert verdict.codes == ["rejected-line", "route-filtered"]
    rejected = [each["lines"] for each in verdict.findings if each["code"] == "rejected-line"]
    assert rejected == [["ip prefix-lst X"], ["neighbor 192.0.2.1 passive"]]


def test_a_prefix_list_that_cannot_load_in_time_is_refused_with_advice(tmp_path):
    fabric = Fabric(leaves=1, spines=1)
    fabric.add("leaf1", *(f"ipv6 prefix-list HUGE deny 2001:db8:{n:x}::/48" for n in range(10_000)))
    said = fabriclab("run", fabric.write(tmp_path), status=2).stderr
    assert "`ipv6 prefix-list HUGE` has 10,000 entries" in said and "--frr ROOT" in said


def test_a_module_that_this_frr_lacks_is_no_failure_of_the_lab(tmp_path):
    fabric = Fabric(leaves=1, spines=1, hosts=False)
    fabric.daemons["leaf1"] += 'bgpd_options="-M absent"\n'
    said = fabriclab("run", fabric.write(tmp_path), status=2).stderr
    assert "leaf1: bgpd did not start" in said and "install the module" in said
