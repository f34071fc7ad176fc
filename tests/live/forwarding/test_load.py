"""Load on real routers, with the kernel's weights, its interface counters and real packets as evidence."""

from collections import Counter
from dataclasses import replace
from itertools import islice, permutations
from pathlib import Path

import pytest

from benchmarks.ucmp import load_of, long_haul_failures, running
from fabriclab.analysis.probes import watched_routes
from fabriclab.checks.judge import judge, judge_step
from fabriclab.labfile.load import load_lab
from fabriclab.model.packets import SMALL_PACKET, Burst, Probing
from fabriclab.model.result import Status
from fabriclab.model.scenario import Fail, StepSpec, Target
from tests.live.cases import failures_of
from tests.live.cli import checks_of, document
from tests.machine import require, soak_on_machine_frr

FLOWS = 10_000
PROBES = "probes.flows=8"
G = 10**9
SEED = "/proc/sys/net/ipv4/fib_multipath_hash_seed"

FOUR_BY_FOUR = """
version: 1
name: four-by-four
fabric:
  kind: bag
  regions: [near, far]
  planes: 1
  buildings: [{pods: 1, leaves: 1, spines_per_plane: 4, uplinks: 1600G, bag_links: 4 x 400G, servers_per_leaf: 2}]
  long_haul: {links: 6400G}
traffic:
  demands: {out: {pattern: region-to-region, from: near, to: far}}
"""
THREE_CHOICES = """
version: 1
name: three-choices
fabric: {kind: fat-tree, leaves: 1, cores: 2}
"""
PLAIN_ECMP = """
version: 1
name: plain-ecmp
fabric: {kind: leaf-spine, leaves: 2, spines: 2, uplinks: 2 x 400G}
policy: {ucmp: none}
traffic:
  demands: {mine: {matrix: demand.csv}}
load: {min_of_optimum: 95%}
start: [fail: link leaf2:eth1 spine1]
"""


def written(folder, text):
    (folder / "lab.yml").write_text(text)
    return str(folder / "lab.yml")


def routes_between(runner, pairs):
    """One in each IP version for each pair."""
    intent = runner.recording.intent
    return watched_routes(
        replace(intent, probing=Probing(watch=tuple(pairs))), intent.endpoints, runner.latest.snapshot
    )


def send(runner, routes):
    """At least 10,000 flows, shared equally among the routes."""
    each = -(-FLOWS // len(routes))
    bursts = tuple(Burst(route, each, SMALL_PACKET, patient=True) for route in routes)
    outcomes = runner.probes.send(bursts, runner.latest.snapshot)
    assert [outcome.delivered for outcome in outcomes] == [each] * len(routes)
    return outcomes


def packets_sent(runner):
    """The kernel's own count for each port."""
    counts = Counter()
    for node in runner.recording.intent.fabric.nodes:
        for line in runner.live.run(node, ["cat", "/proc/net/dev"]).stdout.splitlines()[2:]:
            interface, columns = line.split(":")
            counts[f"{node}:{interface.strip()}"] = int(columns.split()[9])
    return counts


def assert_counters_agree(runner, load):
    leaves = [node for node in runner.recording.intent.fabric.nodes.values() if node.role == "leaf"]
    pairs = [(a.name, b.name) for a, b in permutations(leaves, 2) if a.region != b.region]
    before = packets_sent(runner)
    flows = sum(outcome.delivered for outcome in send(runner, routes_between(runner, pairs)))
    sent = packets_sent(runner) - before
    # Each direction has half of the traffic. Shares are of one direction's, which is the stricter.
    predicted = {link.source: 2 * link.load / load.offered for link in load.links if link.source in before}
    assert len(predicted) > 60
    assert max(predicted.values()) > 0.25
    assert {port: 2 * sent[port] / flows for port in predicted} == pytest.approx(predicted, abs=0.03)


@soak_on_machine_frr
def test_a_switch_that_loses_one_of_four_uplinks_gets_three_fifteenths(frr, tmp_path):
    with running(written(tmp_path, FOUR_BY_FOUR), frr=frr) as runner:
        fabric = runner.recording.intent.fabric
        leaf, spine = "near-pod1-leaf1", "near-pod1-spine1"
        (down,) = [port for port in fabric.ports_of[leaf] if fabric.peer_of[port].node == spine]
        uplink = next(port for port in fabric.ports_of[spine] if fabric.peer_of[port].node == "near-bag1")

        def weights(record):
            routes = dict(record.snapshot.nodes[leaf].kernel.tables[254].routes())
            for prefix in ("10.2.0.0/16", "fd00:2::/32"):
                hops = {hop.interface: hop.weight for hop in routes[prefix].hops}
                assert len(hops) == 4
                yield hops[down.interface] / sum(hops.values())

        assert list(weights(runner.recording.baseline)) == [1 / 4] * 2
        record = runner.perform(StepSpec("fail", Fail(Target("link", (str(uplink), "near-bag1")))))
        assert list(weights(record)) == pytest.approx([3 / 15] * 2, abs=0.01)
        outcomes = send(runner, routes_between(runner, [(leaf, "far-pod1-leaf1")]))
        assert sum(dict(each.sent_from)[down] for each in outcomes) / FLOWS == pytest.approx(3 / 15, abs=0.02)
        load = load_of(runner, record)
    assert (load.optimum, load.ecmp) == pytest.approx((15 * 400 * G, 12 * 400 * G))
    assert load.of_optimum >= 0.95


def assert_scenario_passes(runner, lab, name):
    recording = runner.run_all(each for each in load_lab(lab).scenarios if each.name == name)
    result = judge(recording)
    assert [code for each in result.scenarios for step in each.steps for code in failures_of(step)] == []
    assert result.status is Status.PASSED and len(result.scenarios) == 2
    return recording


def test_bag_spread_survives_the_crossed_failure_keeps_95_percent_and_agrees_with_the_counters():
    with running("bag-spread", PROBES) as runner:
        assert_scenario_passes(runner, "bag-spread", "crossed-failure")
        capacity = sum(link.speed for link in runner.recording.intent.fabric.links if link.long_haul)
        plain_ecmp = []
        # These are east-bag1's links. east-bag2's mirror them.
        for link, load in islice(long_haul_failures(runner), 3):
            assert load.optimum == pytest.approx(2 * (capacity - link.speed)), link
            assert load.of_optimum >= 0.95, link
            plain_ecmp.append(load.ecmp / load.optimum)
        assert plain_ecmp == pytest.approx([2 / 3, 4 / 7, 4 / 7])
        assert_counters_agree(runner, load)


@pytest.fixture(scope="module")
def stripes():
    with running("stripes", PROBES) as runner:
        return assert_scenario_passes(runner, "stripes", "link-failure")


@pytest.mark.parametrize(("uplinks", "offered"), [("200G", 2.0), ("400G", 1.0), ("800G", 0.5)])
def test_stripes_pass_and_offer_their_uplinks_the_published_load(stripes, uplinks, offered):
    # Bandwidth is scaled to the links' speed, so the routers have the same tables at each.
    recording = replace(stripes, intent=load_lab("stripes", [f"fabric.uplinks={uplinks}"]).intent)
    step = judge_step(recording, None, recording.baseline)
    load = step.load
    tiers = {(tier.source, tier.target): tier.utilisation for tier in load.tiers}
    assert step.status is Status.PASSED
    assert load.offered == 64 * 400 * G
    assert tiers == pytest.approx({("leaf", "spine"): offered, ("spine", "leaf"): offered})
    assert [link.utilisation for link in load.links if ":eth" in link.source] == pytest.approx([offered] * 128)
    figures = load.collisions
    assert figures.pinned.most == figures.sprayed.most == offered < figures.hashed.median / 1.25


def test_a_failed_link_of_stripes_moves_the_queue_pairs_that_were_pinned_to_it(stripes):
    figures = judge_step(stripes, stripes.baseline, stripes.scenarios[0].steps[0]).load.collisions
    # Four go up that link and four come down it. Each of the three links that are left keeps its own four.
    assert figures.moved == 8
    assert figures.sprayed.most < 1.5 == figures.pinned.least <= figures.pinned.median < figures.hashed.median


def test_plain_ecmp_fails_a_limit_and_is_told_why(tmp_path):
    (tmp_path / "demand.csv").write_text("from,to,rate\nleaf1,leaf2,1 Tbps\n")
    (baseline,) = document("run", written(tmp_path, PLAIN_ECMP), status=1)["scenarios"]
    assert [each["code"] for each in checks_of(baseline)["load"]["findings"]] == ["below-optimum"]
    load = baseline["load"]
    assert (load["throughput_gbps"], load["optimum_gbps"]) == pytest.approx((800, 1200))
    assert [(each["code"], each["node"]) for each in load["shortfalls"]] == [("equal-weights", "leaf1")]


@pytest.mark.parametrize("ip", ["ipv4", "ipv6"])
def test_equal_hash_seeds_polarise_the_later_tier(tmp_path, ip):
    require(Path(SEED).exists(), "a kernel with a hash seed for each namespace (Linux 6.11)")

    def findings(record):
        checks = judge_step(runner.recording, None, record).checks
        found = (each for check in checks if check.name == "packets" for each in check.findings)
        return {(each.code, each.severity, *each.nodes) for each in found}

    def findings_once_alike(seed, *nodes):
        for node in nodes:
            runner.live.run(node, ["sh", "-c", f"echo {seed} > {SEED}"]).check_returncode()
        return findings(runner.perform(StepSpec("look")))

    with running(written(tmp_path, THREE_CHOICES), f"fabric.ip={ip}", "probes.flows=512") as runner:
        assert findings(runner.recording.baseline) == set()
        behind_the_source = {("polarisation", "failure", "pod1-spine1", "pod1-leaf1")}
        assert findings_once_alike(7, "pod1-leaf1", "pod1-spine1") == behind_the_source
        further_on = {("polarisation", "failure", "core1", "pod1-spine1", "pod1-spine2")}
        assert findings_once_alike(8, "pod1-spine1", "pod1-spine2", "core1") == further_on
