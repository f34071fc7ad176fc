"""Facts about the graph, and about what the checks hold a lab to."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace

from ....analysis.load.groups import Groups
from ....analysis.load.patterns import senders
from ....model.fabric import Fabric, Port
from ....model.intent import Endpoint, Intent
from ....model.lab import Lab
from ....model.scenario import Fail, Target
from ....model.targets import target_links, target_nodes
from .facts import Fact, NotUnderstood, Symbol, group, node, pinned, port, prefix

_READ_HERE = {"fabric", "endpoints", "isolated", "announcements", "aggregates", "domains", "detours", "waivers"}
_READ_HERE |= {"probing", "traffic", "reduction"}
_SAME_FOR_ALL = {"ucmp", "hardware", "load"}
_NOWHERE = Port("", "")


def intent_facts(lab: Lab, endpoints: Sequence[Endpoint]) -> Iterator[Fact]:
    intent, plain = lab.intent, Intent(lab.intent.fabric)
    for name in {field.name for field in fields(intent)} - _READ_HERE - _SAME_FOR_ALL:
        if getattr(intent, name) != getattr(plain, name):
            raise NotUnderstood(f"the lab's `{name}` cannot be renamed")
    yield from _graph(intent.fabric)
    yield from _endpoints(intent, endpoints)
    yield from _node_sets(intent)
    yield from _aggregates(intent)
    yield from _traffic(intent, endpoints)
    yield from map(pinned, _singled_out(lab, endpoints))


def target_symbols(target: Target, intent: Intent) -> frozenset[Symbol]:
    if target.kind == "link":
        return frozenset(port(end) for link in target_links(target, intent.fabric) for end in link)
    return frozenset({Symbol(target.kind, target.names[0])})


def _endpoint(name: str) -> Symbol:
    return Symbol("endpoint", name)


def _graph(fabric: Fabric) -> Iterator[Fact]:
    for name, each in fabric.nodes.items():
        yield "node", node(name), replace(each, name="", region=None, pod=None, plane=None)
        for label, value in (("region", each.region), ("pod", each.pod), ("plane", each.plane)):
            if value is not None:
                yield label, node(name), Symbol("label", f"{label} {value}")
    for near, far in fabric.peer_of.items():
        link = fabric.link_at[near]
        unplaced = replace(link, a=_NOWHERE, b=_NOWHERE, macs=(link.mac_at(near), link.mac_at(far)))
        yield "link", node(near.node), port(near), port(far), unplaced


def _endpoints(intent: Intent, endpoints: Sequence[Endpoint]) -> Iterator[Fact]:
    for each in endpoints:
        yield "endpoint", _endpoint(each.name), node(each.node), intent.traffic.racks.get(each.name)
        yield from (("serves", _endpoint(each.name), prefix(text)) for text in each.prefixes)
    for pair in intent.isolated:
        yield from (("isolated", *map(_endpoint, either)) for either in (pair, pair[::-1]))


def _node_sets(intent: Intent) -> Iterator[Fact]:
    for name, members in intent.domains.items():
        yield from (("domain", Symbol("domain", name), node(member)) for member in members)
    for number, members in enumerate(intent.detours):
        yield from group(f"detour {number}", ("detour",), map(node, members))
    for number, waiver in enumerate(intent.waivers):
        yield from group(f"waiver {number}", (replace(waiver, nodes=()),), map(node, waiver.nodes))


def _aggregates(intent: Intent) -> Iterator[Fact]:
    for number, each in enumerate(intent.aggregates):
        rule = replace(each, node="", prefix="", contributors=(), towards=())
        members = *map(prefix, each.contributors), *map(node, each.towards)
        yield from group(f"aggregate {number}", (rule, node(each.node), prefix(each.prefix)), members)


def _traffic(intent: Intent, endpoints: Sequence[Endpoint]) -> Iterator[Fact]:
    """Who sends what to whom, since a pattern can tell endpoints apart that look alike: a ring has an order."""
    groups = Groups(intent, endpoints)
    flows = Counter(
        (demand.name, _endpoint(each.endpoint), _endpoint(name), share, each.gpus, each.rate, each.converging)
        for demand in intent.traffic.demands
        for each in senders(demand, groups)
        for name, share in each.shares.items()
    )
    return (("sends", *flow, count) for flow, count in flows.items())


def _singled_out(lab: Lab, endpoints: Sequence[Endpoint]) -> Iterator[Symbol]:
    intent = lab.intent
    yield from map(node, intent.stand_ins)
    for route in intent.announcements:
        yield from (node(route.injector), prefix(route.prefix), *(Symbol("asn", str(asn)) for asn in route.as_path))
    watched = {name for pair in intent.probing.watch for name in pair}
    yield from map(node, watched & intent.fabric.nodes.keys())
    yield from map(_endpoint, watched & {each.name for each in endpoints})
    for action in lab.initial:
        other = action.swap_with if isinstance(action, Fail) else None
        for target in filter(None, (action.target, other)):
            links = target.kind == "link"
            yield from target_symbols(target, intent) if links else map(node, target_nodes(target, intent))
