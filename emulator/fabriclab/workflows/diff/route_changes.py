"""Changes in the routes that nodes hold at the baseline."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache
from ipaddress import IPv4Network, IPv6Network, ip_network

from ...analysis.frr.config import without_aliases
from ...analysis.route_summary import (
    ANY_ASN,
    CONNECTED,
    LOOPED,
    OWN,
    Attributes,
    RouteSummary,
    in_vrf,
    node_of,
    shares_text,
    split_vrf,
)
from ...model.result import BASELINE
from .model import Behaviour, Change, Kind, Rating

_NO_ROUTE = "no route"
_DEFAULTS = {"length": "0", "preference": "100", "med": "0", "origin": "igp", "next-hop": "self"}
_NAMES = {
    "length": "AS-path length",
    "preference": "local preference",
    "med": "MED",
    "path": "AS path",
    "next-hop": "next hop",
}
_FOLLOWS_CAPACITY = ("bandwidth",)
# These also go away when a route is left with one next hop, which is no repair.
_ABOUT_WEIGHTS = ("wrong-weights", "missing-bandwidth", "bandwidth-overflow", "bandwidth-ignored")


@dataclass(frozen=True)
class _Difference:
    kind: Kind
    before: str
    after: str
    senders: tuple[str, ...] = ()
    """The neighbours whose paths it concerns."""
    growth: bool = False
    """It takes nothing away, and is harmless in itself."""
    ripple: bool = False
    """New paths to the prefix elsewhere would explain it."""


_Found = tuple[str, str, _Difference]
"""With its node and prefix."""
RouteChange = tuple[Change, tuple[str, ...]]
"""With the nodes that sent the paths concerned."""


def route_changes(before: Behaviour, after: Behaviour, others: Sequence[Change]) -> Iterator[RouteChange]:
    """`others` are the changes in how steps end, which show what the change has mended."""
    comparer = _Comparer(before, after)
    found = [(node, prefix, each) for node in before.nodes if node in after.nodes for prefix, each in comparer.at(node)]
    found += _exports(comparer, found, others)
    grown = {prefix for _, prefix, each in found if each.kind is Kind.PATHS and each.growth}
    grown -= {prefix for _, prefix, each in found if each.kind in (Kind.PATHS, Kind.WITHDRAWN) and not each.growth}
    mended = _mended_prefixes(before, others)
    rerouted = _mended_prefixes(before, [each for each in others if each.before not in _ABOUT_WEIGHTS])
    survives_more = any(each.kind is Kind.MENDED and each.steps != (BASELINE,) for each in others)
    for node, prefix, each in found:
        excusing = mended if each.ripple else set() if each.kind is Kind.ATTRIBUTES else rerouted
        mends = comparer.forwards_any(node, prefix, excusing)
        is_backup = survives_more and each.kind is Kind.LEAKED and each.ripple
        harmless = each.growth or (each.ripple and prefix in grown) or mends or is_backup
        kind = Kind.ADDED if harmless and each.kind is Kind.LEAKED else each.kind
        rating = Rating.HARMLESS if harmless else Rating.REGRESSION
        senders = tuple(dict.fromkeys(node_of(sender) for sender in each.senders if sender != OWN))
        yield Change(kind, rating, (node,), (prefix,), each.before, each.after), senders


def _exports(comparer: "_Comparer", found: Sequence[_Found], others: Sequence[Change]) -> list[_Found]:
    """Changes in what routers send, unless the receiver's own table has shown them."""

    def sort(each: _Difference) -> object:
        return each.kind is Kind.ATTRIBUTES and (each.kind, each.ripple)

    shown = {(node_of(sender), node, prefix, sort(each)) for node, prefix, each in found for sender in each.senders}
    repaired = {
        node for each in others if each.kind is Kind.MENDED and each.steps == (BASELINE,) for node in each.nodes
    }
    return [
        (node, prefix, each)
        for node, peer, prefix, each in comparer.exports(repaired)
        if (node, node_of(peer), prefix, sort(each)) not in shown
    ]


def oldest_path_changes(before: Behaviour, after: Behaviour) -> Iterator[Change]:
    for name in sorted(before.nodes.keys() | after.nodes.keys()):
        sides = [side.nodes[name].routes if name in side.nodes else {} for side in (before, after)]
        for prefix in sorted({prefix for routes in sides for prefix, route in routes.items() if route.oldest_wins}):
            old, new = (route_text(routes.get(prefix)) for routes in sides)
            yield Change(Kind.UNSTABLE, Rating.UNSTABLE, (name,), (prefix,), old, new)


@lru_cache(maxsize=1 << 16)
def network_of(prefix: str) -> IPv4Network | IPv6Network:
    return ip_network(prefix.partition("@")[0], strict=False)


def covers(outer: str, inner: str) -> bool:
    first, second = network_of(outer), network_of(inner)
    return first.version == second.version and first.prefixlen <= second.prefixlen and first.overlaps(second)


def covers_in_vrf(outer: str, inner: str) -> bool:
    """Tenants may use the same addresses, so a prefix covers only those of its own VRF."""
    return split_vrf(outer)[1] == split_vrf(inner)[1] and covers(outer, inner)


def longest_match(routes: Collection[str], prefix: str) -> str | None:
    if prefix in routes:
        return prefix
    covering = (each for each in routes if covers_in_vrf(each, prefix))
    return max(covering, key=lambda each: network_of(each).prefixlen, default=None)


def _mended_prefixes(before: Behaviour, others: Sequence[Change]) -> set[str]:
    mended: set[str] = set()
    # A finding does not say whose its prefixes are.
    of_tenants = {bare for bare, tenant in map(split_vrf, before.destinations) if tenant}
    for change in others:
        if change.steps == (BASELINE,) and change.kind is Kind.MENDED:
            mended.update(each for each in change.prefixes if each not in of_tenants)
        elif change.steps == (BASELINE,) and change.kind is Kind.REACHABLE:
            mended.update(prefix for prefix in change.prefixes if change.nodes[0] in before.senders_to(prefix))
    return mended


class _Comparer:
    def __init__(self, before: Behaviour, after: Behaviour) -> None:
        self._before, self._after = before, after
        self._welcome = self._welcome_prefixes()

    def at(self, node: str) -> Iterator[tuple[str, _Difference]]:
        old, new = self._before.nodes[node].routes, self._after.nodes[node].routes
        for prefix in sorted(old.keys() | new.keys()):
            if old.get(prefix) != new.get(prefix):
                yield from (
                    (prefix, each) for each in self._differences(node, prefix, old.get(prefix), new.get(prefix))
                )

    def exports(self, repaired: set[str]) -> Iterator[tuple[str, str, str, _Difference]]:
        """By sender, receiver and prefix. A new link's session sends nothing amiss, nor does a repaired router's."""
        for name, old in self._before.nodes.items():
            new = self._after.nodes.get(name)
            if not new or old.sent is None or new.sent is None:
                continue
            for peer in sorted(old.sent.keys() | new.sent.keys()):
                was, now = old.sent.get(peer, {}), new.sent.get(peer, {})
                is_new_link = node_of(peer) in new.peers and node_of(peer) not in old.peers
                is_welcome = peer not in old.sent and (is_new_link or name in repaired)
                for prefix in sorted(was.keys() | now.keys()) if was != now else ():
                    growth = is_welcome or prefix in self._welcome
                    for each in _export_differences(peer, was.get(prefix), now.get(prefix), growth):
                        yield name, peer, prefix, each

    def forwards_any(self, node: str, prefix: str, destinations: set[str]) -> bool:
        """Whether it is the node's longest match for one of them, on either side."""
        tables = self._before.nodes[node].routes, self._after.nodes[node].routes
        covered = (each for each in destinations if covers_in_vrf(prefix, each))
        return any(prefix == longest_match(table, each) for each in covered for table in tables)

    def _welcome_prefixes(self) -> set[str]:
        """Those that no node had, and that a new node originates or the lab now declares."""
        before, after = self._before, self._after
        arrivals = after.nodes.keys() - before.nodes.keys()
        welcome = {
            prefix
            for name in arrivals
            for prefix, route in after.nodes[name].routes.items()
            if OWN in route.paths or CONNECTED in route.via
        }
        for prefix, destination in after.destinations.items():
            if prefix not in before.destinations and (after.declared or arrivals.issuperset(destination.owners)):
                welcome.add(prefix)
        welcome -= {prefix for node in before.nodes.values() for prefix in node.routes}
        return {prefix for prefix in welcome if not self._is_carved_out(prefix)}

    def _is_carved_out(self, prefix: str) -> bool:
        """Whether it draws a part of an existing subnet away from the nodes on that subnet."""
        nodes, network = self._after.nodes, network_of(prefix)
        vrf = split_vrf(prefix)[1]
        outer = {in_vrf(str(network.supernet(new_prefix=length)), vrf) for length in range(1, network.prefixlen)}
        holders = {
            name
            for name, node in self._before.nodes.items()
            for each in outer & node.routes.keys()
            if CONNECTED in node.routes[each].via and name in nodes and each in nodes[name].routes
        }
        near = holders.union(*(nodes[name].peers for name in holders))
        routes = (nodes[name].routes.get(prefix) for name in nodes.keys() - near)
        return bool(holders) and any(route and OWN in route.paths for route in routes)

    def _differences(
        self, node: str, prefix: str, old: RouteSummary | None, new: RouteSummary | None
    ) -> Iterator[_Difference]:
        if old and new:
            yield from self._next_hops(old, new)
            aliases = self._before.nodes[node].aliases | self._after.nodes[node].aliases
            yield from _attributes(old, new, aliases)
            if self._before.ordered and self._after.ordered:
                yield from self._spare(node, old, new)
        elif new:
            growth = prefix in self._welcome or new == RouteSummary({CONNECTED: 1}) or self._seals(node, prefix, new)
            yield _Difference(Kind.LEAKED, _NO_ROUTE, route_text(new), (*new.paths, *new.via), growth)
        elif old:
            yield _Difference(Kind.WITHDRAWN, route_text(old), _NO_ROUTE, (*old.paths, *old.via))

    def _seals(self, node: str, prefix: str, route: RouteSummary) -> bool:
        """Whether it is the `unreachable` default route of a VRF that is new on the node."""
        vrf, known = split_vrf(prefix)[1], self._before.nodes[node].settings
        return bool(vrf) and known is not None and f"vrf {vrf}" not in known and [*route.via] == ["[unreachable]"]

    def _next_hops(self, old: RouteSummary, new: RouteSummary) -> Iterator[_Difference]:
        if old.via.keys() != new.via.keys() or old.oldest_wins != new.oldest_wins:
            growth = bool(old.via) and old.via.keys() <= new.via.keys() and not new.oldest_wins
            moved = sorted(old.via.keys() ^ new.via.keys())
            yield _Difference(Kind.PATHS, route_text(old), route_text(new), tuple(moved), growth)
        elif old.paths.keys() != new.paths.keys():
            texts = (f"heard from {', '.join(route.paths) or 'nobody'}" for route in (old, new))
            moved = sorted(old.paths.keys() ^ new.paths.keys())
            kind = Kind.LEAKED if not old.paths else Kind.WITHDRAWN if not new.paths else Kind.PATHS
            yield _Difference(kind, next(texts), next(texts), tuple(moved))
        elif not same_shares(
            [*old.via.values()], [new.via[hop] for hop in old.via], self._before.frr != self._after.frr
        ):
            moved = [name for name, attributes in old.paths.items() if attributes != new.paths[name]]
            yield _Difference(Kind.WEIGHTS, shares_text(old.via), shares_text(new.via), tuple(moved), ripple=True)

    def _spare(self, node: str, old: RouteSummary, new: RouteSummary) -> Iterator[_Difference]:
        if gone := sorted(set(old.spare) - new.senders):
            yield _Difference(Kind.WITHDRAWN, f"a spare path from {', '.join(gone)}", "none", tuple(gone))
        if come := sorted(set(new.spare) - old.senders):
            difference = _Difference(Kind.LEAKED, "none", f"a spare path from {', '.join(come)}", tuple(come))
            peers = set(self._after.nodes[node].peers) - set(self._before.nodes[node].peers)
            yield replace(difference, growth=peers.issuperset(map(node_of, come)), ripple=True)


def _export_differences(
    peer: str, old: Attributes | None, new: Attributes | None, growth: bool
) -> Iterator[_Difference]:
    if old == new or any(side and side.get("path") == LOOPED for side in (old, new)):
        return
    if old is None:
        yield _Difference(Kind.LEAKED, f"not sent to {peer}", "sent", growth=growth)
    elif new is None:
        yield _Difference(Kind.WITHDRAWN, f"sent to {peer}", "not sent")
    else:
        paths = [side.get("path", "").split(",") for side in (old, new)]
        fits = len(paths[0]) == len(paths[1]) and all(a == b or ANY_ASN in (a, b) for a, b in zip(*paths, strict=True))
        # With `as-set`, each further equal path adds an ASN.
        only_ties = [asn for asn in paths[0] if asn != ANY_ASN] == [asn for asn in paths[1] if asn != ANY_ASN]
        for name in old | new:
            if old.get(name) != new.get(name) and not (name == "path" and fits):
                before, after = _attribute_texts(name, old, new)
                ripple = name in _FOLLOWS_CAPACITY or (name == "path" and only_ties)
                yield _Difference(Kind.ATTRIBUTES, f"to {peer}: {before}", after, ripple=ripple)


def _numeric(attributes: Attributes, aliases: dict[str, str]) -> Attributes:
    if not aliases or "communities" not in attributes:
        return attributes
    return attributes | {
        "communities": ",".join(sorted(without_aliases(attributes["communities"].split(","), aliases)))
    }


def _attributes(old: RouteSummary, new: RouteSummary, aliases: dict[str, str]) -> Iterator[_Difference]:
    senders: dict[tuple[str, str, str], list[str]] = {}
    for sender in sorted(old.paths.keys() & new.paths.keys()):
        was, now = (_numeric(route.paths[sender], aliases) for route in (old, new))
        for name in was | now:
            if was.get(name) != now.get(name):
                senders.setdefault((name, *_attribute_texts(name, was, now)), []).append(sender)
    for (name, before, after), each in senders.items():
        yield _Difference(Kind.ATTRIBUTES, before, after, tuple(each), ripple=name in _FOLLOWS_CAPACITY)


def _attribute_texts(name: str, old: Attributes, new: Attributes) -> tuple[str, str]:
    if name != "communities":
        before, after = (
            f"{_NAMES.get(name, name)} {side.get(name, _DEFAULTS.get(name, 'none'))}" for side in (old, new)
        )
        return before.replace(",", " "), after.replace(",", " ")
    was, now = (set(side[name].split(",")) if name in side else set() for side in (old, new))
    gone, come = " ".join(sorted(was - now)), " ".join(sorted(now - was))
    return f"community {gone}" if gone else "without it", f"community {come}" if come else "without it"


def route_text(route: RouteSummary | None) -> str:
    if route is None:
        return _NO_ROUTE
    if not route.via:
        return f"in BGP only, from {', '.join(route.paths)}" if route.paths else "in BGP only"
    return f"{'the oldest of' if route.oldest_wins else 'via'} {', '.join(route.via)}".replace("via [", "[")


_PERCENT = 100
_WIDEST = 254


def same_shares(first: Sequence[int], second: Sequence[int], rounded: bool) -> bool:
    """With `rounded`: whether some set of bandwidths gives both, as each FRR release rounds down to its own scale."""
    if _shares(first) == _shares(second):
        return True
    pairs = list(zip(_before_rounding(first), _before_rounding(second), strict=True))
    least = max(theirs[0] / ours[1] for ours, theirs in pairs)
    return rounded and all(least * ours[0] <= theirs[1] for ours, theirs in pairs)


def _shares(weights: Sequence[int]) -> list[Fraction]:
    return [Fraction(weight, sum(weights)) for weight in weights]


def _before_rounding(weights: Sequence[int]) -> list[tuple[Fraction, Fraction]]:
    """The least and the most that each weight can stand for. FRR gives no path less than 1."""
    if len(set(weights)) == 1:
        weights = [max(1, _PERCENT // len(weights))] * len(weights)
    elif max(weights) < _WIDEST and abs(sum(weights) - _PERCENT) > len(weights):
        return [(Fraction(weight), Fraction(weight)) for weight in weights]  # on neither of FRR's scales
    return [(Fraction(weight if weight > 1 else 0), Fraction(weight + 1)) for weight in weights]
