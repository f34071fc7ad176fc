"""Each mistake is refused with its line, its cause and, where there is one, the nearest valid word."""

import pytest

from fabriclab.inputs.folders import MAX_FILE_BYTES
from fabriclab.labfile.load import load_lab
from tests.labfile.labs import FABRIC_HEAD, HEAD, INJECTOR, load_text, refusal, write

AGGREGATE = "aggregates:\n- {node: spine1, prefix: 10.0.0.0/8, towards: [leaf1],\n   contributors: "

# The mistake is on each body's last line.
SECTIONS = [
    ("deadline: 1s\nscenarois: {}", "unknown key 'scenarois'; did you mean 'scenarios'?"),
    ("ucmp:\n  rule: cumulativ", "did you mean 'cumulative'?"),
    ("ucmp:\n  scale: 0", "should be greater than 0, found 0"),
    ("ucmp:\n  scale: big", "expected a whole number, found 'big'"),
    ("deadline: 30", "'30' is not a time"),
    ("policy: {ucmp: none}", "policy goes with `fabric`"),
    ("nodes:\n  laef1: {role: leaf}", "did you mean 'leaf1'?"),
    ("nodes:\n  core*: {role: core}", "no node matches 'core*'"),
    ("links:\n  leaf1 leaf2: {speed: 400G}", "no link joins leaf1 and leaf2"),
    ("links:\n  h* spine*: {speed: 400G}", "no link matches"),
    ("links:\n  leaf1: {speed: 400G}", "two ends"),
    ("links:\n  leaf1 spine1:\n    speed: 400", "is not a speed"),
    ("links:\n  leaf1 spine1:\n    long-haul: true", "did you mean 'long_haul'?"),
    ("domains:\n  feed:\n  - leaf1\n  - spine", "did you mean 'spine1'?"),
    ("domains:\n  feed: leaf1", "expected a list, found 'leaf1'"),
    ("domains:\n  feed a: [leaf1]", "'feed a' is not a name"),
    ("endpoints:\n  a: {node: leaf1, prefixes: [10.1.0.1/24]}", "did you mean 10.1.0.0/24?"),
    ("endpoints:\n  a: {node: leaf, prefixes: [10.1.0.0/24]}", "no node is called 'leaf'"),
    ("isolated:\n- [h1, h2]", "no endpoint is called 'h2'"),
    ("isolated:\n- [h1]", "at least 2"),
    ("hardware:\n  leaf: {routes: 10}", "no role is called 'leaf'"),
    ("probes:\n  watch: [{from: h1, to: leaf3}]", "no node or endpoint is called 'leaf3'"),
    ("waivers:\n- {code: wrong-asn, reason: known}", "did you mean 'wrong-as'?"),
    ("waivers:\n- {code: loop}", "the key 'reason' is missing"),
    ("waivers:\n- {code: loop, reason: known, nodes: [laef1]}", "did you mean 'leaf1'?"),
    (AGGREGATE + "[11.0.0.0/24]}", "11.0.0.0/24 is not within 10.0.0.0/8"),
    (AGGREGATE + "[10.1.0.0/24], condition: capacity, threshold: 75}", "needs a share"),
    (AGGREGATE + "[10.1.0.0/24], condition: count, threshold: 50%}", "needs a whole number"),
    (AGGREGATE + "[10.1.0.0/24], threshold: 1}", "only the conditions count and capacity"),
    ("injectors:\n  wan: {attach: [leaf1]}", "the key 'asn' is missing"),
    ("injectors:\n  wan: {attach: [h1], asn: 1}", "no router is called 'h1'"),
    ("injectors:\n  wan: {attach: [leaf1, leaf1], asn: 1}", "listed twice"),
    ("injectors:\n  h1: {attach: [leaf1], asn: 1}", "already has a node called h1"),
    ("expect:\n- reachable:\n    from: h1\n    to: leef2", "did you mean 'leaf2'?"),
    ("expect:\n- reachable: {from: h1, to: 10.0.0.300}", "not an address or a prefix"),
    ("expect:\n- no_route: {at: h1, prefix: 10.0.0.0/8}", "h1 is not a router"),
    ("expect:\n- no_route: {at: leaf1, prefix: 10.0.0.0/8, via: spine}", "did you mean 'spine1'?"),
    ("expect:\n- not_advertised: {from: leaf1, to: spine, prefix: 10.0.0.0/8}", "did you mean 'spine1'?"),
    ("expect:\n- reachable: {from: h1, to: leaf2, protocol: ssh}", "'ssh' is not a protocol"),
    ("expect:\n- unreachable: {from: h1, to: leaf2, port: 22}", "a port needs the protocol tcp, udp or sctp"),
    ("expect:\n- unreachable: {from: h1, to: leaf2, protocol: 6, port: 65536}", "65536 is not a port"),
    ("expect:\n- split: {from: h1, to: leaf2, shares: {spine1: 75}}", "'75' is not a share"),
    ("expect:\n- split: {from: h1, to: leaf2, shares: {spine2: 75%}}", "no node is called 'spine2'"),
    ("expect:\n- no_route: {at: 'lef*', prefix: 10.0.0.0/8}", "no router matches 'lef*'; did you mean 'leaf*'?"),
    ("expect:\n- reachable: {from: 'leaf[12]', to: h1}", "only * and ? are special"),
    ("expect:\n- route: {at: leaf1, prefix: 10.0.0.0/8 le 33}", "did you mean '10.0.0.0/8 le 32'?"),
    ("expect:\n- route: {at: leaf1, prefix: 10.0.0.0/8 ge 24 le 16}", "did you mean '10.0.0.0/8 ge 16 le 24'?"),
    ("expect:\n- route: {at: leaf1, prefix: 10.0.0.0/8 gt 24}", "did you mean '10.0.0.0/8 ge 25'?"),
    ("expect:\n- reachable: {from: h1, to: 10.0.0.0/8 le 24}", "did you mean '10.0.0.0/8'?"),
    ("expect:\n- route: {at: leaf1, prefix: 10.0.0.0/8, min_next_hops: 2, max_next_hops: 1}", "at least 2"),
    ("expect:\n- advertised: {from: leaf1, to: SPINE1, prefix: 10.0.0.0/8}", "did you mean 'spine1'?"),
    ("expect:\n- no_route: {at: leaf1, prefix: 10.0.0.0/8, next_hops: 1}", "unknown key 'next_hops'"),
    ("expect:\n- advertised: {from: leaf1, to: spine1, prefix: 10.0.0.0/8, next_hop: me}", "an address, or self"),
    ("expect:\n- reachable: {from: h1, to: leaf2}\n  always: true", "always goes inside"),
    ("expect:\n- route: {at: leaf1, prefix: 10.0.0.0/8, route_targets: [red]}", "is not a route target"),
    ("expect:\n- route: {at: leaf1, prefix: 10.0.0.0/8, family: unicast, vni: 1}", "only EVPN routes have vni"),
    ("expect:\n- route: {at: leaf1, prefix: 10.0.0.0/8, vni: 1, next_hops: 1}", "cannot judge next_hops"),
    (
        "expect:\n- not_advertised: {from: leaf1, to: spine1, prefix: 0.0.0.0/0, family: evpn, med: 0}",
        "cannot judge med",
    ),
    ("expect:\n- reachable:", "this asserts nothing"),
    ("expect:\n- reachable: {from: h1, to: leaf1}\n  unreachable: {from: h1, to: leaf2}", "list item of their own"),
    ("start:\n- fail: link leaf1 spine1\n  mode: flap", "does not last"),
    ("start:\n- {}", "write `fail: TARGET`"),
    ("scenarios:\n  baseline: {steps: [drain: node leaf1]}", "choose another"),
    ("scenarios:\n  empty:\n    steps: []", "at least 1"),
]
STEPS = [
    ("fail: node spine", "did you mean 'spine1'?"),
    ("fail: spine1", "is not a target"),
    ("fail: link leaf1:eth9 spine1", "no interface of leaf1 is called 'eth9'"),
    ("drain: domain feed", "no domain is called 'feed'"),
    ("restore: node leaf", "no node is called 'leaf'"),
    ("restore:", "`restore: all`"),
    ("name: nothing", "this step does nothing"),
    ("{fail: node leaf1, drain: node leaf2}", "list item of their own"),
    ("{fail: node leaf1, mode: silent}", "silent does not apply to a node"),
    ("{fail: link leaf1 spine1, mode: crash}", "crash does not apply to a link"),
    ("{fail: link leaf1 spine1, mode: slient}", "did you mean 'silent'?"),
    ("{fail: link leaf1 spine1, loss: 10%}", "`mode: silent`"),
    ("{drain: node leaf1, mode: silent}", "mode goes with fail"),
    ("{fail: link leaf1 spine1, mode: swap}", "swap_with"),
    ("{fail: link leaf1 spine1, mode: swap, swap_with: link leaf2 spine1}", "two different cables"),
    ("{fail: link leaf1 spine1, mode: key-mismatch}", "does not run MACsec"),
    ("{fail: node h1, mode: crash}", "runs no daemons"),
    ("{fail: node leaf1, mode: crash, daemon: bgp}", "did you mean 'bgpd'?"),
    ("{expect: [reachable: {from: h1, to: leaf2, always: true}]}", "at the top of the lab file"),
    ("{expect: [reachable: {from: h1, to: leaf2}], budget: {loss: 0}}", "nothing to measure"),
    ("announce: {prefix: 10.0.0.0/8, to: leaf2}", "no router attached to wan is called 'leaf2'"),
    ("announce: {prefix: 10.0.0.0/8, injector: wna}", "did you mean 'wan'?"),
    ("announce: [{prefix: 10.0.0.0/8, comunities: []}]", "did you mean 'communities'?"),
    ("announce: {prefix: 10.0.0.0/8, communities: ['1:2 ] med 5']}", "is not a community"),
    ("announce: {prefix: 10.0.0.0/8, communities: [70000:1]}", "is not a community"),
    ("announce: {prefix: 10.0.0.0/8, bandwidth: 400G}", "cannot be signalled"),
    ("withdraw: {prefix: 203.0.114.0/24}", "wan has not announced 203.0.114.0/24"),
    ("apply: {leaf1: absent.conf}", "absent.conf: No such file"),
    ("apply: {leaf1: {apend: x}}", "did you mean 'append'?"),
    ("apply: {h1: leaf1.conf}", "h1 is not a router"),
]
FABRICS = [
    ("fabric:\n  kind: leafspine", "did you mean 'leaf-spine'?"),
    (f"fabric: {{kind: bag, buildings: [{'{}, ' * 65}]}}", "buildings: expected a list of at most 64"),
    (f"fabric: {{kind: bag, long_haul: {{links: [{'1G, ' * 65}]}}}}", "links: expected a list of at most 64"),
    ("fabric: {kind: leaf-spine, leaves: 200, spines: 100}", "20,000 links, and at most 16,384 can run"),
    ("fabric: {kind: leaf-spine, front_end: {routers: 33}}", "routers: should be less than or equal to 32"),
    ("fabric: {kind: bag, regions: [1, '1']}", "a region is listed twice"),
    ("fabric: {leaves: 2}", "the key 'kind' is missing"),
    ("fabric:\n  kind: leaf-spine\n  spines: 2\n  leafs: 2", "did you mean 'leaves'?"),
    ("fabric: {kind: bag}\ntopology: sample.clab.yml", "not both"),
]
BESIDE_A_FABRIC = [
    ("policy:\n  aggregation:\n    mode: statik", "did you mean 'static'?"),
    ("links: {leaf1 spine1: {speed: 1G}}", "links goes with `topology`"),
    ("scenarios:\n  a:\n    steps:\n    - fail: node spine3", "no node is called 'spine3'"),
    ("injectors:\n  wan:\n    asn: 1\n    attach: [leaf3]", "no router is called 'leaf3'"),
]
CASES = [
    *((HEAD + body, words) for body, words in SECTIONS),
    *((f"{HEAD}{INJECTOR}scenarios:\n  a:\n    steps:\n    - {step}", words) for step, words in STEPS),
    *((f"version: 1\nname: sample\n{body}", words) for body, words in FABRICS),
    *((FABRIC_HEAD + body, words) for body, words in BESIDE_A_FABRIC),
    (HEAD + "scenarios:\n  a:\n    steps: [withdraw: {prefix: 10.0.0.0/8}]", "the lab has no injector"),
    ("version: 1\nname: sample\ntopology: absent.yml", "absent.yml: No such file"),
    ("future: true\nversion: 2", "upgrade fabriclab"),
    ("{version: 1, name: sample}", "needs either `fabric`"),
    ("{name: sample, fabric: {kind: bag}}", "start the file with `version: 1`"),
    ("", "not a lab file"),
]


@pytest.mark.parametrize(("text", "words"), CASES, ids=[words for _, words in CASES])
def test_a_mistake_is_named_with_its_line(tmp_path, text, words):
    error = refusal(load_text, tmp_path, "", head=text)
    assert words in error.cause
    assert (error.location.file, error.location.line) == (str(tmp_path / "lab.yml"), text.count("\n") + 1)


def test_a_renderer_s_complaint_gets_the_line_of_its_setting(tmp_path):
    error = refusal(load_text, tmp_path, "policy:\n\n  templates: absent", head=FABRIC_HEAD)
    assert error.cause.startswith("policy.templates: ")
    assert error.location.line == 6


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("fabric.leafs=3", "did you mean 'leaves'?"),
        ("polcy.aggregation.mode=static", "did you mean 'policy'?"),
        ("policy.aggregation.mode=statik", "did you mean 'static'?"),
        ("policy={aggregation: {mode: statik}}", "did you mean 'static'?"),
        ("fabric.leaves=many", "expected a whole number"),
        ("fabric.leaves", "write --set dotted.key=value"),
        ("budget.loss=", "the value is missing"),
        ("fabric.leaves.count=3", "single value"),
        ("fabric.leaves=[3", "not valid YAML"),
        ("start.1.drain=node leaf1", "not a position in a list of 1"),
        ("start.0.drain=node laef1", "did you mean 'leaf1'?"),
    ],
)
def test_a_wrong_override_is_blamed_and_not_the_file(tmp_path, override, words):
    error = refusal(load_text, tmp_path, "start: [drain: node spine1]", override, head=FABRIC_HEAD)
    assert words in error.cause
    assert str(error.location) == f"--set {override}"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (FABRIC_HEAD.encode("utf-16"), "save the file as UTF-8"),
        (f"{FABRIC_HEAD}# é".encode("cp1252"), "lab.yml:4: this is not UTF-8"),
        (b"#" * (MAX_FILE_BYTES + 1), "larger than the limit of 4 MiB"),
    ],
    ids=["utf-16", "cp1252", "size"],
)
def test_unreadable_files(tmp_path, content, words):
    write(tmp_path, {"lab.yml": content})
    assert words in str(refusal(load_lab, str(tmp_path / "lab.yml")))


def test_appended_lines_that_add_up_without_end_are_refused(tmp_path):
    steps = ["{apply: {leaf1: {append: '! " + "x" * 2000 + "'}}}"] * 300
    error = refusal(load_text, tmp_path, f"scenarios: {{long: {{steps: [{', '.join(steps)}]}}}}", head=FABRIC_HEAD)
    assert "more than the limit of 64 MiB of configs" in error.cause


@pytest.mark.parametrize(
    ("reference", "words"),
    [
        ("bagg", "did you mean 'bag'?"),
        ("absent.yml", "there is no file absent.yml"),
        (".", "is a folder without"),
        ("/dev/null", "not an ordinary file"),
        ("x" * 5000, "neither a file nor a bundled lab"),
    ],
    ids=lambda value: value[:20],
)
def test_a_wrong_reference(tmp_path, monkeypatch, reference, words):
    monkeypatch.chdir(tmp_path)
    assert words in str(refusal(load_lab, reference))
