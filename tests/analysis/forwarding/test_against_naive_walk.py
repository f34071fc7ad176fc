"""The model of overlays against a naive walk of single packets, on random fabrics with planted mistakes."""

import re
from collections import Counter
from ipaddress import ip_address

import pytest

from fabriclab.analysis.forwarding.flow import DELIVERED, Reason
from fabriclab.checks.isolation import tenant_traffic
from tests import random_overlays
from tests.analysis.forwarding.naive_walk import Walk
from tests.builders import Story
from tests.random_overlays import MISTAKES, RandomOverlay

NOISE = 1e-9
RARE_SEEDS = (74, 105, 118)
"""A wrong UDP port, a cut under a layer 3 VNI, and a leak through a VRF's device, each in use."""
NOT_MODELLED = re.compile(r"form a ring|VRF \w+ is down|has no `local`|into a tunnel|may each answer")
NOT_EVENTS = (random_overlays.shared_gateway, random_overlays.reverse_path_filter, random_overlays.forwarding_off)


def fabric(seed):
    """Each kind of mistake comes in turn if the fabric allows it, with up to two others."""
    net = RandomOverlay(seed).plant([MISTAKES[seed % len(MISTAKES)]] * 500 + MISTAKES)
    for _ in range(seed % 3):
        net.plant()
    return net


def walked(net, pairs):
    walk, own = Walk(net.fabric, net.snapshot()), {host.name: host.addresses for host in net.hosts}
    return {(node, address): walk.send(node, own[node][":" in address], address) for node, address in pairs}


def between_hosts(net, same_tenant):
    for source, owner in ((source, owner) for source in net.hosts for owner in net.hosts if source is not owner):
        if (source.subnet.vrf == owner.subnet.vrf) == same_tenant:
            yield from ((source, owner, each) for each in owner.addresses if each not in source.addresses)


def assert_within(share, odds, owner, about):
    """The bounds are for all receivers together."""
    low = odds.low if odds.receivers == {owner} else 0
    assert low - NOISE <= share <= odds.high * (owner in odds.receivers) + NOISE, about


def check_traces(net, context, odds):
    counts = Counter()
    for pair, expected in odds.items():
        trace, shares = context.forwarding.trace(*pair), Counter()
        for path in (each for each in trace.paths if each.outcome in ("delivered", "misdelivered")):
            shares[path.nodes[-1]] += path.share
        counts["unknown" if trace.unknown else "exact" if expected.low == expected.high else "bounded"] += 1
        about = pair, net.mistakes, trace.reasons, expected
        assert expected.low - trace.unknown - NOISE <= shares.total() <= expected.high + NOISE, about
        assert all(NOT_MODELLED.search(each.text) for each in trace.reasons if each.outcome == "unknown"), about
        assert (+shares).keys() <= expected.receivers, about
    return counts


def check_proof(net, context, odds):
    unproved = {
        (source.node, number): shares
        for each in context.reachability.undelivered
        for source, shares in each.by_source.items()
        for number in each.classes
    }
    for source, owner, address in between_hosts(net, same_tenant=True):
        shares = unproved.get((source.name, context.forwarding.plan.tree.class_of(ip_address(address))), {DELIVERED: 1})
        if all(each.reason is not Reason.UNKNOWN for each in shares):
            about = source.name, address, net.mistakes, shares
            assert_within(shares.get(DELIVERED, 0), odds[source.name, address], owner.name, about)


def check_leaks(net, context, odds):
    found = {
        (source.node, owner.node)
        for leak in context.shared(tenant_traffic).leaks
        for each in leak.traffic
        for source in each.by_source
        for owner in each.owners
    }
    for source, owner, address in between_hosts(net, same_tenant=False):
        expected = odds[source.name, address]
        if expected.low and expected.receivers == {owner.name}:
            assert (source.name, owner.name) in found, (address, net.mistakes)


def check_fabric(seed):
    net = fabric(seed)
    context, odds = net.context(), walked(net, net.pairs())
    check_proof(net, context, odds)
    check_leaks(net, context, odds)
    return check_traces(net, context, odds)


def check_timeline(seed):
    """Mistakes are made one by one, and then all are mended at once."""
    net = RandomOverlay(seed)
    pairs = list(between_hosts(net, same_tenant=True))
    story, moments = Story(net), []
    for millisecond in range(3):
        net.plant([each for each in MISTAKES if each not in NOT_EVENTS])
        moments.append(walked(net, [(source.name, address) for source, _, address in pairs]))
        story.at(millisecond)
    mistakes, net.__dict__ = net.mistakes, RandomOverlay(seed).__dict__
    timeline = story.at(3).context().timeline
    for millisecond, odds in enumerate(() if timeline.unknown else moments):
        during = [loss for loss in timeline.losses if loss.start_ms <= millisecond < loss.end_ms]
        for source, owner, address in pairs:
            prefix = f"{address}/{ip_address(address).max_prefixlen}"
            lost = sum(loss.share for loss in during if source.name in loss.sources and prefix in loss.destinations)
            about = millisecond, source.name, address, mistakes
            assert_within(1 - lost, odds[source.name, address], owner.name, about)
    return len(timeline.losses)


@pytest.mark.parametrize("seed", range(8))
def test_a_sound_fabric_delivers_everything_within_its_tenants_and_nothing_between_red_and_blue(seed):
    context = RandomOverlay(seed).context()
    assert (context.reachability.pairs, context.reachability.undelivered) == (24, ())
    assert all("" in (leak.source, leak.destination) for leak in context.shared(tenant_traffic).leaks)


def test_traces_the_proof_and_the_search_for_leaks_agree():
    counts = sum(map(check_fabric, [*range(len(MISTAKES)), *RARE_SEEDS]), Counter())
    assert counts["exact"] > 0.7 * counts.total()


def test_the_timeline_agrees_at_every_moment():
    assert sum(map(check_timeline, range(8))) > 8
