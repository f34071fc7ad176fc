"""`real`: what a reduced lab refuses, and that it reads back from its own files."""

import pytest

from fabriclab.labfile.load import command_step, generate_files, load_cabling, load_lab
from tests.labfile.labs import FABRIC_HEAD, HEAD, load_text, refusal, write

REGIONS = """\
version: 1
name: sample
fabric: {kind: bag, power_feeds: 2, buildings: [{pods: 2, leaves: 3, bag_links: 2 x 400G}]}
real: [east-pod1-leaf1, east-pod1-leaf2, west-pod1]
"""


def step(text):
    return f"scenarios: {{one: {{steps: [{text}]}}}}"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (step("fail: node east-pod2-spine1"), "stood in for by east-stand-in, and a stand-in cannot show a fault"),
        (step("drain: node east-stand-in"), "east-stand-in stands in for other routers"),
        (step("fail: link east-bag1 east-stand-in"), "cannot show a fault"),
        ("start: [fail: link east-pod1-leaf3 east-pod1-spine1]", "stood in for by east-pod1-stand-in"),
        (step("fail: domain east-hall1"), "part of the domain east-hall1 is stood in for"),
        ("domains: {firsts: ['east-*-spine1']}\n" + step("fail: domain firsts"), "part of the domain firsts"),
        ("domains: {rack: [east-pod2-leaf1, east-bag1]}\n" + step("fail: domain rack"), "part of the domain rack"),
        (step("fail: domain east-feed1, restore: node east-bag1"), "would also bring back"),
        (step("apply: {east-pod2-leaf1: {append: x}}"), "a stand-in has no frr.conf"),
        (step("apply: {east-bag1: {append: interface eth2}}"), "east-bag1:eth2, which the reduced lab has merged"),
        (step("{fail: node east-bag1, budget: {updates: 9}}"), "fewer of these than its design"),
        (step("withdraw: {injector: east-stand-in, prefix: 10.1.2.0/24}"), "the lab has no injector"),
        ("expect: [unreachable: {from: east-stand-in, to: west-pod1-leaf1}]", "a stand-in sends no traffic"),
        ("expect: [reachable: {from: west-pod1-leaf1, to: east-pod2-leaf1}]", "only its prefixes"),
        (
            "expect: [split: {from: west-pod1-leaf1, to: east-pod2, shares: {east-pod2-spine1: 0%}}]",
            "traffic is not followed into a stand-in",
        ),
        ("expect: [no_route: {at: east-pod2-spine1, prefix: 10.0.0.0/8}]", "has no routing table"),
        (
            "expect: [no_route: {at: east-bag1, prefix: 10.0.0.0/8, via: east-pod2-spine1}]",
            "neighbour is east-stand-in",
        ),
        ("expect: [no_route: {at: east-bag1, prefix: 10.0.0.0/8, bandwidth: 1T}]", "another bandwidth over a bundle"),
        ("expect: [not_advertised: {from: east-bag1, to: east-stand-in, prefix: 10.0.0.0/8}]", "is sent nothing but"),
        ("expect: [no_route: {at: 'east-*-spine1', prefix: 10.0.0.0/8}]", "has no routing table"),
        ("expect: [route: {at: 'east-bag*', prefix: 10.0.0.0/8, next_hops: 2}]", "fewer of these than its design"),
        ("probes: {watch: [{from: east-pod1-leaf3, to: west-pod1-leaf1}]}", "sends no traffic"),
        ("probes: {watch: [{from: east-pod2, to: west-pod1-leaf1}]}", "sends no traffic"),
        ("isolated: [[east-pod1-leaf3, west-pod1-leaf1]]", "east-pod1-leaf3 is stood in for"),
        ("isolated: [[east-pod2, west-pod2]]", "east-pod2 is stood in for"),
        ("injectors: {wan: {attach: [east-pod2-leaf1], asn: 64512}}", "east-pod2-leaf1 is stood in for"),
        ("traffic: {demands: {all: {pattern: region-to-region, rate: 1G}}}", "would understate the load"),
        ("hardware: {bag: {ecmp_width: 64}}", "fewer of these than its design"),
        ("policy: {add: {spine: log stdout}}", "policy.add: this applies to east-pod2-spine1"),
        ("policy: {states: {east-pod2: drained}}", "policy.states: this applies to east-pod2-leaf1"),
        ("policy: {templates: own}", "policy.templates: this applies to east-pod1-leaf3"),
        ("policy: {add: {east-bag1: interface eth3}}", "east-bag1:eth3, which the reduced lab has merged"),
        ("policy: {add: {bag: route-map ACROSS-AGG-LONG-800G-OUT deny 1}}", "ACROSS-AGG-LONG-800G is named after a"),
        ("policy: {templates: named}", "the peer group DOWN-400G is named after a speed"),
        (step("apply: {east-bag1: {append: route-map DOWN-1.6T-OUT deny 1}}"), "DOWN-1.6T is named after a speed"),
    ],
)
def test_what_a_stand_in_cannot_show_is_refused(tmp_path, body, cause):
    write(tmp_path, {"own/leaf/preference.j2": "", "named/bag/preference.j2": "route-map DOWN-400G-OUT deny 1"})
    error = refusal(load_text, tmp_path, body, head=REGIONS)
    assert cause in error.cause
    assert error.location.line == 4 + len(body.splitlines())


@pytest.mark.parametrize(
    ("head", "real", "cause"),
    [
        (REGIONS, "[east-pod1]", "name a leaf or a pod of west"),
        (REGIONS, "[east-pod1-leaf1, west-pod1]", "name at least two leaves of east-pod1"),
        (REGIONS, "[east-pod1, east-pod2-spine1, west-pod1]", "name at least two leaves of east-pod2"),
        (REGIONS, "[east-pod11]", "did you mean 'east-pod1'"),
        (REGIONS, "['north-*']", "no node matches"),
        (FABRIC_HEAD, "[spine1]", "name a leaf or a pod of the fabric"),
        ("version: 1\nname: x\nfabric: {kind: routed-hosts}\n", "[rack1]", "only for leaves and pods"),
        ("version: 1\nname: x\nfabric: {kind: routed-hosts}\n", "['leaf*']", "only for leaves and pods"),
        (HEAD, "[leaf1]", "real goes with `fabric`"),
    ],
)
def test_too_little_to_run_is_refused(tmp_path, head, real, cause):
    assert cause in refusal(load_text, tmp_path, "", f"real={real}", head=head).cause


def test_what_concerns_real_routers_is_accepted(tmp_path):
    write(tmp_path, {"own/bag/preference.j2": '{% include "bundled/preference.j2" %}! own\n'})
    body = """
        policy: {templates: own, states: {east-plane2: warm}}
        domains: {row: [east-bag1, 'east-*-spine1']}
        hardware: {bag: {routes: 100}}
        expect:
          - reachable: {from: west-pod1-leaf1, to: east-pod2}
          - split: {from: west-pod1-leaf1, to: east-pod1-leaf3, shares: {east-pod1-stand-in: 100%}}
        scenarios: {one: {steps: [fail: domain row, fail: domain east-pod1, restore: domain row]}}
    """
    lab = load_text(tmp_path, body, head=REGIONS)
    assert lab.intent.domains["row"] == ("east-bag1", "east-pod1-spine1")
    assert b"! own" in lab.topology.nodes["east-bag1"].files["/etc/frr/frr.conf"].content


def test_the_generated_files_are_the_same_reduced_lab_and_refuse_the_same(tmp_path):
    lab = load_text(tmp_path, "", head=REGIONS)
    write(tmp_path / "out", generate_files(str(tmp_path / "lab.yml")))
    again = load_lab(str(tmp_path / "out"))
    assert again.intent == lab.intent
    assert lab.intent.reduction.stand_ins["east-pod1-stand-in"] == {"leaf": ("east-pod1-leaf3",)}
    assert "cannot show a fault" in refusal(command_step, again, {"fail": "node east-pod2-leaf1"}).cause
    assert "no ExaBGP node" in refusal(load_lab, str(tmp_path / "out"), ["reduction.stand_ins.east-bag1={}"]).cause


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"apply": {"east-bag1": {"append": "interface eth2"}}}, "east-bag1:eth2, which the reduced lab has merged"),
        ({"fail": "node east-bag1", "budget": {"routers": 9}}, "fewer of these than its design"),
        ({"expect": [{"unreachable": {"from": "east-stand-in", "to": "west-pod1-leaf1"}}]}, "sends no traffic"),
    ],
)
def test_a_command_is_refused_as_a_step_would_be(tmp_path, keys, cause):
    assert cause in refusal(command_step, load_text(tmp_path, "", head=REGIONS), keys).cause


def test_the_design_stays_whole(tmp_path):
    write(tmp_path, {"lab.yml": REGIONS})
    assert len(load_cabling(str(tmp_path / "lab.yml")).routers) == 24


def test_a_fabric_too_large_to_run_is_told_of_real(tmp_path, monkeypatch):
    monkeypatch.setattr("fabriclab.labfile.generated.MAX_LINKS_TO_RUN", 30)
    assert "a few leaves under `real`" in refusal(load_text, tmp_path, "", "real=null", head=REGIONS).cause
    assert len(load_text(tmp_path, "", head=REGIONS).topology.links) <= 30
