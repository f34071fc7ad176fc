"""Describes a lab's graph, intent and numbering as a set of facts about symbols.

A renaming of the symbols that leaves the set unchanged is a symmetry of the lab.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from functools import cache
from ipaddress import IPv4Network, IPv6Network, ip_interface, ip_network
from typing import Literal, NamedTuple

from ....analysis.load.demands import Groups, senders
from ....analysis.lossless.senders import named_endpoints, roce_senders
from ....analysis.targets import matching, target_links, target_nodes
from ....model.expectation import Advertises, Expectation, HasRoute, Reach, Split
from ....model.fabric import Fabric, Port
from ....model.intent import Endpoint, Intent
from ....model.kernel import NextHop
from ....model.lab import LabSpec
from ....model.recording import Snapshot
from ....model.scenario import Fail, Target

Kind = Literal["node", "port", "domain", "endpoint", "label", "group", "asn", "prefix", "mac"]


class Symbol(NamedTuple):
    """Something that may be renamed, to another of its kind. An address is a prefix of full length."""

    kind: Kind
    name: str


Fact = tuple[Hashable, ...]
"""A statement about symbols. A renaming changes only its `Symbol` words."""

Renaming = dict[Symbol, Symbol]
"""Lists only the symbols that change."""


class NotUnderstood(Exception):
    """The lab has text that we cannot parse, and which might treat any two routes or neighbours differently."""


class FactSet:
    def __init__(self, facts: Iterable[Fact]) -> None:
        self.facts = dict.fromkeys(facts)
        self.about: dict[Symbol, list[Fact]] = {}
        for fact in self.facts:
            for word in fact:
                if type(word) is Symbol:
                    self.about.setdefault(word, []).append(fact)

    def kept_by(self, renaming: Renaming) -> bool:
        """Whether a renaming is a symmetry: it is one to one, keeps kinds, and turns every fact into a fact."""
        return (
            renaming.keys() == set(renaming.values())
            and all(old.kind == new.kind for old, new in renaming.items())
            and all(
                tuple(renaming.get(word, word) if type(word) is Symbol else word for word in fact) in self.facts
                for symbol in renaming
                for fact in self.about.get(symbol, ())
            )
        )


def node(name: str) -> Symbol:
    return Symbol("node", name)


def port(end: Port) -> Symbol:
    return Symbol("port", str(end))


def prefix(text: str) -> Symbol:
    return Symbol("prefix", str(ip_interface(text).network))


def addresses(text: str) -> tuple[Symbol, Symbol]:
    """The address and the subnet in a text such as 10.0.0.1/24. Raises ValueError for other text."""
    return prefix(text.partition("/")[0]), prefix(text)


def mac(text: str) -> Symbol:
    return Symbol("mac", text.lower())


def administrator(number: int) -> Symbol:
    """The first half of a route target."""
    return Symbol("label", f"route target {number}")


def pinned(symbol: Symbol) -> Fact:
    """A fact that stops a symbol from being renamed."""
    return "pinned", symbol, symbol.name


def group(name: str, about: Fact, members: Iterable[Symbol]) -> list[Fact]:
    """Facts about an unnamed set and its members. `name` only has to be unique."""
    symbol = Symbol("group", name)
    return [(*about, symbol), *(("member", symbol, member) for member in members)]


# Ranges that FRR or the kernel treat unlike others.
_SPECIAL = (
    *("0.0.0.0/0", "0.0.0.0/8", "0.0.0.0/32", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/4", "240.0.0.0/4"),
    "169.254.0.1/32",
    *("::/0", "::/96", "::/128", "::1/128", "::ffff:0:0/96", "fe80::/10", "fec0::/10", "ff00::/8"),
)
_RESERVED_ASNS = (0, 23456, 65535, 2**32 - 1)


def number_facts(symbols: Collection[Symbol]) -> Iterator[Fact]:
    """What a router can tell from a prefix, an ASN or a MAC address alone, such as that it is reserved."""
    prefixes = set(map(prefix, _SPECIAL))
    yield from map(pinned, sorted(prefixes))
    for symbol in symbols:
        if symbol.kind == "prefix":
            prefixes.add(symbol)
        elif symbol.kind == "asn":
            asn = int(symbol.name)
            yield pinned(symbol) if asn in _RESERVED_ASNS else ("asn", symbol, asn < 2**16)
            # FRR derives a route target from the ASN's last 16 bits, and another router may name that one.
            if (derived := administrator(asn % 2**16)) in symbols:
                yield "derives", symbol, derived
        elif symbol.kind == "mac" and (int(symbol.name[:2], 16) % 2 or not symbol.name.strip("0:")):
            yield pinned(symbol)
    yield from _nesting([ip_network(symbol.name) for symbol in prefixes])


def _nesting(networks: list[IPv4Network | IPv6Network]) -> Iterator[Fact]:
    """Each prefix's length and parent, which are all that a prefix-list, an aggregate or a look-up can see."""
    around: list[IPv4Network | IPv6Network] = []
    for network in sorted(networks, key=lambda each: (each.version, int(each.network_address), each.prefixlen)):
        while around and network.network_address not in around[-1]:
            around.pop()
        if around:
            outer = around[-1]
            edges = (
                network.network_address == outer.network_address,
                network.broadcast_address == outer.broadcast_address,
            )
            # A subnet's first and last addresses are not ordinary ones, unless it has no others.
            special = edges if network.num_addresses == 1 and outer.num_addresses > 2 else None
            yield "within", prefix(str(network)), prefix(str(outer)), network.prefixlen, special
        around.append(network)


_READ_HERE = {"fabric", "endpoints", "isolated", "announcements", "aggregates", "domains", "detours", "waivers"}
_READ_HERE |= {"probing", "traffic", "reduction", "isolated_tenants", "reserved", "lossless"}
_SAME_FOR_ALL = {"ucmp", "hardware", "load", "min_coverage"}
_NOWHERE = Port("", "")


def intent_facts(lab: LabSpec, endpoints: Sequence[Endpoint]) -> Iterator[Fact]:
    intent, plain = lab.intent, Intent(lab.intent.fabric)
    for name in {field.name for field in fields(intent)} - _READ_HERE - _SAME_FOR_ALL:
        if getattr(intent, name) != getattr(plain, name):
            raise NotUnderstood(f"the lab's `{name}` cannot be renamed")
    yield from _graph(intent.fabric)
    yield from _endpoints(intent, endpoints)
    yield from _node_sets(intent)
    yield from _aggregates(intent)
    yield from _traffic(intent, endpoints)
    yield from _lossless(intent, endpoints)
    yield from _expectations(lab, endpoints)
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
        if address := link.mac_at(near):
            yield pinned(mac(address))


def _endpoints(intent: Intent, endpoints: Sequence[Endpoint]) -> Iterator[Fact]:
    for each in endpoints:
        yield (
            "endpoint",
            _endpoint(each.name),
            node(each.node),
            each.tenant,
            each.vrf,
            intent.traffic.racks.get(each.name),
        )
        yield from (("serves", _endpoint(each.name), prefix(text)) for text in each.prefixes)
    for pair in intent.isolated:
        yield from (("isolated", *map(_endpoint, either)) for either in (pair, pair[::-1]))
    # Tenants keep their names. Any other name among them, or one that is no endpoint's, singles out what it may mean.
    names = {each.name for each in endpoints}
    others = {name for pair in intent.isolated for name in pair} - names
    for name in sorted(others.union(*intent.isolated_tenants)):
        yield from (pinned(_endpoint(name)), pinned(node(name.partition("@")[0])))


def _node_sets(intent: Intent) -> Iterator[Fact]:
    for name, members in intent.domains.items():
        yield from (("domain", Symbol("domain", name), node(member)) for member in members)
    for number, members in enumerate(intent.detours):
        yield from group(f"detour {number}", ("detour",), map(node, members))
    for number, waiver in enumerate(intent.waivers):
        yield from group(f"waiver {number}", (replace(waiver, nodes=()),), map(node, waiver.nodes))


def _lossless(intent: Intent, endpoints: Sequence[Endpoint]) -> Iterator[Fact]:
    if (lossless := intent.lossless) is None:
        return
    texts = {
        id(each): repr(each)
        for x in (lossless.default, *lossless.nodes.values())
        for each in (x.default, *x.ports.values())
    }
    for name, cabled in intent.fabric.ports_of.items():
        own = lossless.node(name)
        uncabled = own.switch_ports.keys() - {each.interface for each in cabled}
        spare = frozenset((texts[id(own.port(each))], replace(own.switch_ports[each], subnets=())) for each in uncabled)
        yield "lossless", node(name), repr(replace(own, ports={}, switch_ports={})), spare
        yield from (("lossless", port(each), texts[id(own.port(each.interface))]) for each in cabled)
    yield from (("sends RoCE", _endpoint(each.name)) for each in roce_senders(intent, lossless, endpoints).roce)
    for other in lossless.others:
        yield from (
            ("sends", other.name, _endpoint(each.name)) for each in named_endpoints(intent, endpoints, other.endpoints)
        )


def _aggregates(intent: Intent) -> Iterator[Fact]:
    yield from (("reserved", prefix(each)) for each in intent.reserved)
    for number, each in enumerate(intent.aggregates):
        rule = replace(each, node="", prefix="", contributors=(), towards=())
        members = *map(prefix, each.contributors), *map(node, each.towards)
        yield from group(f"aggregate {number}", (rule, node(each.node), prefix(each.prefix)), members)


def _traffic(intent: Intent, endpoints: Sequence[Endpoint]) -> Iterator[Fact]:
    """Facts about who sends what to whom. A pattern can tell alike endpoints apart, as the order of a ring does."""
    groups = Groups(intent, endpoints)
    flows = Counter(
        (demand.name, _endpoint(each.endpoint), _endpoint(name), share, each.gpus, each.rate, each.converging)
        for demand in intent.traffic.demands
        for each in senders(demand, groups)
        for name, share in each.shares.items()
    )
    return (("sends", *flow, count) for flow, count in flows.items())


def _expectations(lab: LabSpec, endpoints: Sequence[Endpoint]) -> Iterator[Fact]:
    """What a failure is judged by: rules with `always`, and an `unreachable` that excuses derived endpoints."""
    nodes, names = lab.intent.fabric.nodes, [each.name for each in endpoints]
    for number, rule in enumerate(lab.expectations):
        excuses = isinstance(rule, Reach) and rule.keeps_apart and lab.intent.endpoints is None
        if not (rule.always or excuses):
            continue
        if _sees_tie_breaks(rule):
            raise NotUnderstood("an expectation with `always` names a path, and a BGP tie-break can decide that")
        if isinstance(rule, HasRoute | Advertises):
            patterns = [rule.node, *([rule.to] if isinstance(rule, Advertises) else ())]
            yield pinned(prefix(rule.prefix.split()[0]))
        else:
            patterns = [rule.source, rule.destination, *(rule.shares if isinstance(rule, Split) else ())]
            with suppress(ValueError):
                yield pinned(prefix(rule.destination))
        for place, pattern in enumerate(patterns):
            yield from (("expected", number, place, node(name)) for name in matching(pattern, nodes))
            yield from (("expected", number, place, _endpoint(name)) for name in matching(pattern, names))


def _sees_tie_breaks(rule: Expectation) -> bool:
    """Which of several equal paths a router passes on shows in the AS path, and in its neighbours' spare paths."""
    if isinstance(rule, HasRoute):
        return rule.via is not None or rule.names_attributes
    return isinstance(rule, Advertises) and (rule.as_path is not None or rule.next_hop is not None)


def _singled_out(lab: LabSpec, endpoints: Sequence[Endpoint]) -> Iterator[Symbol]:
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


def route_facts(snapshot: Snapshot, fabric: Fabric) -> Iterator[Fact]:
    """Every kernel's next hops, but for the routes that only follow from its addresses, and its bonds' members."""
    symbol_of = cache(prefix)
    for name, state in snapshot.nodes.items():
        ports = {end.interface: port(end) for end in fabric.ports_of[name]}
        for each in state.kernel.interfaces.values():
            if each.master:
                yield node(name), ports.get(each.name, each.name), each.master, each.bond_active
        for number, table in state.kernel.tables.items():
            for text, hops in table.routes():
                if hops.protocol != "kernel":
                    route = node(name), number, symbol_of(text), hops.type, hops.metric
                    yield route
                    for hop in hops.hops:
                        yield *route, ports.get(hop.interface, hop.interface), hop.weight, hop.dead
                        if hop.interface not in ports and (far := _far_end(hop)):
                            yield *route, hop.interface, symbol_of(far), hop.vni, hop.weight


def _far_end(hop: NextHop) -> str:
    """The VTEP or the gateway of a hop on a device such as a bridge, whose name does not say where it leads."""
    address = (hop.vtep or hop.gateway).removeprefix("::ffff:")
    return "" if address.startswith(("fe80:", "169.254.")) else address
