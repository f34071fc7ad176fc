"""The analysis against a naive walk of every path for every address, on random tables."""

from collections import Counter
from ipaddress import ip_address, ip_network
from itertools import combinations, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fabriclab.analysis.forwarding.flow import lost_share
from fabriclab.analysis.forwarding.prefixes import PrefixTree
from fabriclab.model.fabric import Port
from fabriclab.model.kernel import LOCAL_TABLE, MAIN_TABLE
from tests.builders import Net, Story

UNUSED_TABLE = 9
NODES = "abcde"
RACKS = {"a": "10.0.0.0/29", "b": "10.0.0.8/30", "c": "10.0.0.12/30"}
PREFIXES = ["0.0.0.0/0", "10.0.0.0/28", *RACKS.values(), "10.0.0.4/30", "10.0.0.8/29", "10.0.0.10/31", "10.0.0.15/32"]
PORTS = [f"{near}:{far}" for near in NODES for far in NODES if near != far]


@st.composite
def changes(draw):
    """A method of `Net`, and its arguments."""
    node, prefix = draw(st.sampled_from(NODES)), draw(st.sampled_from(PREFIXES))
    metric = draw(st.sampled_from([0, 0, 20]))
    match draw(st.sampled_from(["route"] * 8 + ["discard", "unroute", "unroute", "cut", "drop"])):
        case "route":
            peers = draw(st.lists(st.sampled_from(NODES.replace(node, "")), min_size=1, max_size=3, unique=True))
            hops = [f"{peer}*{draw(st.integers(1, 3))}{draw(st.sampled_from(['', '', '', '!']))}" for peer in peers]
            return "route", (node, prefix, *hops), {"metric": metric}
        case "discard":
            return "route", (node, prefix), {"type": "blackhole", "metric": metric}
        case "unroute":
            return "unroute", (node, prefix), {}
        case "cut":
            return "cut", (draw(st.sampled_from(PORTS)),), {}
    return "drop", (draw(st.sampled_from(PORTS)), draw(st.sampled_from([0.25, 1.0]))), {}


def changed(net, listed):
    for method, arguments, keywords in listed:
        if method != "drop" or all(str(drop.port) != arguments[0] for drop in net.conditions.drops):
            getattr(net, method)(*arguments, **keywords)
    return net


def mesh():
    net = Net(*(f"{a} {b}" for a, b in combinations(NODES, 2)))
    for node, prefix in RACKS.items():
        net.rack(node, prefix)
    return net.converge()


def best_route(net, node, address):
    usable = [
        (-ip_network(prefix).prefixlen, table != LOCAL_TABLE, metric, prefix)
        for (table, prefix, metric), group in net.routes[node].items()
        if table != UNUSED_TABLE
        and address in ip_network(prefix)
        and not (group.hops and all(hop.dead for hop in group.hops))
    ]
    if not usable:
        return None, None
    _, main, metric, prefix = min(usable)
    return prefix, net.routes[node][MAIN_TABLE if main else LOCAL_TABLE, prefix, metric]


def walk(net, address, path, share, totals):
    """Adds up the share of each ending, node and link."""
    node = path[-1]
    if node in path[:-1]:
        totals["looped"] += share
        return totals
    totals[f"at {node}"] += share
    prefix, group = best_route(net, node, address)
    if group is None or group.type != "unicast":
        kept = group and (group.type == "local" or prefix == RACKS.get(node))
        totals["delivered" if kept else f"dropped at {node}"] += share
        return totals
    hops = [hop for hop in group.hops if not hop.dead]
    for hop in hops:
        part = share * hop.weight / sum(each.weight for each in hops)
        if Port(node, hop.interface) in net.conditions.down:
            totals[f"dropped at {node}"] += part
            continue
        totals[f"over {node}:{hop.interface}"] += part
        dropped = sum(drop.share for drop in net.conditions.drops if drop.port == Port(hop.interface, node))
        totals[f"dropped at {node}"] += part * dropped
        walk(net, address, [*path, hop.interface], part * (1 - dropped), totals)
    return totals


def naive(net, source, address):
    return dict(+walk(net, address, [source], 1.0, Counter()))


def pairs():
    for source in RACKS:
        yield from ((source, address) for owner in RACKS if owner != source for address in ip_network(RACKS[owner]))


def naive_losses(net):
    return {pair: 1 - naive(net, *pair).get("delivered", 0) for pair in pairs()}


@settings(max_examples=150)
@given(st.lists(changes(), min_size=10, max_size=40), st.sampled_from(NODES), st.integers(0, 15))
def test_a_trace_agrees(listed, source, host):
    net, address = changed(mesh(), listed), ip_address("10.0.0.0") + host
    trace = net.context().forwarding.trace(source, str(address))
    found = Counter(delivered=trace.delivered, looped=trace.looped)
    for word, shares in (("dropped at", trace.dropped), ("at", trace.nodes), ("over", trace.links)):
        found.update({f"{word} {place}": share for place, share in shares.items()})
    assert dict(+found) == pytest.approx(naive(net, source, address))
    assert sum(path.share for path in trace.paths) == pytest.approx(1)
    assert [round(path.share, 9) for path in trace.paths] == sorted(
        (round(p.share, 9) for p in trace.paths), reverse=True
    )


@given(st.lists(changes(), min_size=3, max_size=40))
def test_the_survey_misses_no_address(listed):
    net = changed(mesh(), listed)
    context = net.context()
    lost = {
        (source.node, number): lost_share(fate)
        for shortfall in context.reachability.undelivered
        for source, fate in shortfall.by_source.items()
        for number in shortfall.classes
    }
    class_of = context.forwarding.plan.tree.class_of
    found = {(source, address): lost.get((source, class_of(address)), 0) for source, address in pairs()}
    assert found == pytest.approx(naive_losses(net))


@settings(max_examples=40)
@given(st.lists(changes(), max_size=10), st.lists(st.lists(changes(), min_size=1, max_size=4), min_size=2, max_size=6))
def test_the_timeline_agrees_at_every_moment(first, instants):
    net = changed(mesh(), first)
    # Routes that nothing passes, so that every prefix is a class whatever else is drawn.
    for prefix in PREFIXES:
        net.route("e", prefix, type="blackhole", table=UNUSED_TABLE)
    story, before, moments = Story(net), naive_losses(net), []
    for millisecond, listed in enumerate(instants):
        moments.append(naive_losses(changed(net, listed)))
        story.at(millisecond)
    context = story.context()
    tree = PrefixTree([*PREFIXES, *(str(ip_network(prefix)[1]) for prefix in RACKS.values())])
    for millisecond, lost in enumerate(moments):
        during = [loss for loss in context.timeline.losses if loss.start_ms <= millisecond < loss.end_ms]
        for source, address in pairs():
            expected = max(0, lost[source, address] - max(before[source, address], moments[-1][source, address]))
            prefix = str(tree.networks[tree.class_of(address)])
            found = sum(loss.share for loss in during if source in loss.sources and prefix in loss.destinations)
            assert found == pytest.approx(expected, abs=1e-9)


def crosses(net, pair, links):
    """Whether any path of the pair takes one of the links, or ends at it."""
    nodes = (place.removeprefix("at ") for place in naive(net, *pair) if place.startswith("at "))
    routes = ((node, best_route(net, node, pair[1])[1]) for node in nodes)
    used = (
        {node, hop.interface}
        for node, group in routes
        if group and group.type == "unicast"
        for hop in group.hops
        if not hop.dead
    )
    return any(link in links for link in used)


def route_changes(**sizes):
    return st.lists(changes().filter(lambda change: change[0] in ("route", "unroute")), **sizes)


@settings(max_examples=60)
@given(
    route_changes(max_size=10),
    st.lists(st.tuples(st.sampled_from(["cut", "drop"]), st.sampled_from(PORTS)), max_size=2),
    st.lists(route_changes(min_size=1, max_size=4), min_size=1, max_size=5),
)
def test_bystanders_agree_at_every_moment(first, faults, instants):
    net = changed(mesh(), first)
    for prefix in PREFIXES:
        net.route("e", prefix, type="blackhole", table=UNUSED_TABLE)
    links = [set(place.split(":")) for _, place in faults]
    untouched = {pair for pair in pairs() if not crosses(net, pair, links)}
    story, before, moments = Story(net), naive_losses(net), []
    for millisecond, listed in enumerate(
        [[(how, (place,), {}) for how, place in faults], *instants, [("converge", (), {})]]
    ):
        moments.append(naive_losses(changed(net, listed)))
        story.at(millisecond)
    measures, harmful = story.context().convergence, 0
    tree = PrefixTree([*PREFIXES, *(str(ip_network(prefix)[1]) for prefix in RACKS.values())])
    for millisecond, lost in enumerate(moments):
        hurt = (pair for pair in untouched if lost[pair] > max(before[pair], moments[-1][pair]) + 1e-9)
        expected = {(source, str(tree.networks[tree.class_of(address)])) for source, address in hurt}
        during = (loss for loss in measures.losses if loss.bystander and loss.start_ms <= millisecond < loss.end_ms)
        assert {pair for loss in during for pair in product(loss.sources, loss.destinations)} == expected
        harmful += bool(expected)
    assert measures.bystander_loss_ms == pytest.approx(harmful)
