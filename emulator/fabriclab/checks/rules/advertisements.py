"""`advertised` and `not_advertised`.

bgpd says which prefixes it sends. Their attributes come only from its captured updates, because bgpd shows them as they
are before the last changes that it makes.
"""

from collections.abc import Iterator, Sequence
from functools import partial

from ...analysis.frr.config import shown_name
from ...analysis.frr.down_sessions import carries, why_down
from ...analysis.frr.routers import advertised, bgp_of, spellings
from ...analysis.frr.sessions import Session
from ...analysis.targets import is_pattern, matching
from ...common.prefix_range import PrefixRange, parse_range
from ...common.text import counted, listed
from ...model.bgp import SentRoutes
from ...model.expectation import Advertises, Expectation
from ...model.fabric import NodeKind
from ...model.result import Finding, Severity
from ..context import CannotJudge
from .evpn import EvpnRule, evpn_sessions, is_unrecorded, require_recorded
from .scope import Case, Question, Scope, Violation, attributes_of, differences, family_of, in_vrf

_NOT_CAPTURED = (
    "the attributes that {node} sends were not recorded; they are for a router that an expectation of the lab file "
    "names with attributes, and from Python for every router of a small lab"
)
_MISSED = (
    "some updates from {node} to {peer} were not captured, so their attributes are unknown; either the session is "
    "older than the capture, or the sysctl net.core.rmem_max is too low"
)


def advertisement_cases(scope: Scope, rule: Advertises) -> Iterator[Case]:
    receivers = matching(rule.to, scope.fabric.nodes)
    for node in scope.routers(rule.node, rule):
        if node in scope.context.snapshot.unobserved:
            yield Case(node, partial(scope.require_bgp, node))
        elif is_unrecorded(scope, node) and _looks_beyond_default(rule):
            yield Case(node, partial(require_recorded, scope, node))
        elif rule.vrf and not matching(rule.vrf, scope.vrf_names):
            yield Case(node, partial(scope.without_vrf, node, rule.vrf))
        else:
            yield from _cases_at(scope, rule, node, receivers)


def _looks_beyond_default(rule: Advertises) -> bool:
    if rule.is_evpn or rule.vrf not in (None, "default"):
        return True
    return not rule.present and (rule.vrf, rule.family) != ("default", "unicast")


def _cases_at(scope: Scope, rule: Advertises, node: str, receivers: list[str]) -> Iterator[Case]:
    """A VRF's routes leave on its own sessions, and as EVPN routes on those of the default VRF."""
    own = [] if rule.is_evpn else scope.vrfs_of(node, rule.vrf or ("default" if rule.present else "*"))
    peers = scope.peers_by_vrf.get(node, {})
    vrfs = [vrf for vrf in own if not peers.get(vrf, set()).isdisjoint(receivers)]
    by_evpn = [peer for peer in receivers if rule.family != "unicast" and evpn_sessions(scope, node, peer)]
    if rule.present and not rule.is_evpn:
        served = {peer for vrf in vrfs for peer in peers[vrf]}
        by_evpn = [peer for peer in by_evpn if rule.vrf not in (None, "default") and peer not in served]
    if rule.is_evpn and (rule.present or not by_evpn):
        by_evpn = _peers(scope, rule, node, receivers) if is_pattern(rule.node) or is_pattern(rule.to) else receivers
    for vrf in vrfs or ([] if by_evpn else own[:1]):
        yield from (in_vrf(case, vrf, rule) for case in _unicast_cases(scope.in_vrf(node, vrf), rule, node, receivers))
    if not (own or by_evpn) and rule.present:
        yield Case(node, partial(_without_peer, rule, node))
    evpn, excuses = EvpnRule(scope, rule, node), scope.excuses(rule.node, rule) or is_pattern(rule.to)
    for peer in by_evpn:
        if not (excuses and scope.is_cut_from(node, peer, None)) and not evpn.has_lost_its_routes():
            yield Case(node, partial(evpn.sends if rule.present else evpn.withholds, peer), peer)


def _unicast_cases(scope: Scope, rule: Advertises, node: str, receivers: list[str]) -> Iterator[Case]:
    has_pattern, family = is_pattern(rule.node) or is_pattern(rule.to), family_of(rule.prefix)
    peers = _peers(scope, rule, node, receivers) if has_pattern else receivers
    if not peers and rule.present and receivers != [node]:
        yield Case(node, partial(_without_peer, rule, node))
    for peer in peers:
        pair = _Pair(scope, rule, node, peer)
        is_cut = (rule.always or has_pattern) and scope.is_cut_from(node, peer, family)
        if not is_cut and not pair.has_lost_its_routes():
            yield Case(node, pair.sends if rule.present else pair.withholds, peer)


def _peers(scope: Scope, rule: Advertises, node: str, receivers: Sequence[str]) -> list[str]:
    """The pairs that count: those with a session at either end, and those whose cable suggests that one is missing."""
    peers = scope.peers(node)
    if peers.isdisjoint(receivers):
        peers = {name for name in scope.cabled_to(node) if scope.kind(name) in (NodeKind.ROUTER, NodeKind.INJECTOR)}
    elif rule.present:
        peers = scope.likely_peers(node)
    return [name for name in receivers if name in peers]


def _without_peer(rule: Advertises, node: str) -> Violation:
    message = f"{node} should advertise {rule.prefix} to {rule.to}, but has no BGP session with such a node"
    return Violation(Finding("expected-advertised", Severity.FAILURE, (node,), message))


class _Pair:
    """What one router sends to one node, over all of their sessions."""

    def __init__(self, scope: Scope, rule: Advertises, node: str, peer: str) -> None:
        self._scope, self._snapshot = scope, scope.context.snapshot
        self._rule, self._node, self._peer = rule, node, peer
        self._range = parse_range(rule.prefix)
        self._sessions = scope.sessions_of(node).get(peer, [])

    def has_lost_its_routes(self) -> bool:
        """Whether a standing rule has nothing left to demand, because a fault removed the source of its routes."""
        context, rule = self._scope.context, self._rule
        if not (rule.always and rule.present) or context.is_baseline or self._sent(rule.prefix):
            return False
        before = (prefix for session in self._sessions for prefix in advertised(context.baseline, session))
        return self._scope.has_lost_all(rule.prefix, before)

    def sends(self) -> Violation | None:
        rule, node, peer = self._rule, self._node, self._peer
        self._scope.require_bgp(node)
        if not (is_pattern(rule.node) or is_pattern(rule.to)):
            self._require_session()
        if not (sent := self._sent(rule.prefix)):
            message = f"{node} should advertise {rule.prefix} to {peer}, but does not"
            if not any(session.neighbor.established for session in self._sessions):
                cause = "their session is down" if self._sessions else f"{node} has no BGP session with {peer}"
                return self._broken("expected-advertised", message, [str(self._range.network)], cause=cause)
            asked = [Question(node, rule.prefix, to=peer)] if self._range.is_exact else []
            return self._broken("expected-advertised", message, [str(self._range.network)], asked)
        if not rule.names_attributes:
            return None
        if not (wrong := {prefix: different for prefix, different in self._compared() if different}):
            return None
        first, *rest = (prefix for prefix in sent if prefix in wrong)
        message = f"{node} advertises {first} to {peer} with {listed(wrong[first])}"
        message += f" ({counted(len(rest), 'more route')} too: {listed(rest)})" if rest else ""
        attributes = attributes_of(wrong[first])
        if copies := self._only_some_copies(first):
            return self._broken("expected-advertised", message, [first, *rest], cause=copies)
        asked = [Question(node, first, to=peer, attributes=attributes)] if attributes else []
        return self._broken("expected-advertised", message, [first, *rest], asked)

    def withholds(self) -> Violation | None:
        rule, node, peer = self._rule, self._node, self._peer
        self._scope.require_bgp(node)
        self._require_session()
        sent = self._sent(rule.prefix)
        if rule.names_attributes:
            sent = list(dict.fromkeys(prefix for prefix, different in self._compared() if not different))
        if not sent:
            self._require_could_send()
            return self._longer_prefixes() if self._range.is_exact else None
        what = f"{rule.prefix} to {peer}{' with those attributes' if rule.names_attributes else ''}"
        message = (
            f"{node} should not advertise {what}, but {'does' if self._range.is_exact else f'sends {listed(sent)}'}"
        )
        if rule.names_attributes and (cause := self._only_some_copies(sent[0])):
            return self._broken("expected-not-advertised", message, sent, cause=cause)
        return self._broken("expected-not-advertised", message, sent, [Question(node, sent[0], False, peer)])

    def _only_some_copies(self, prefix: str) -> str | None:
        """An explanation follows the best path. With add-path, another may be the one that breaks the rule."""
        fitting = [not different for each, different in self._compared() if each == prefix]
        if len(fitting) <= len(self._sessions) or len(set(fitting)) == 1:
            return None
        copies = f"{len(fitting)} paths to {prefix}, and the attributes fit {sum(fitting)} of them"
        return f"with add-path, {self._node} sends {copies}"

    def _longer_prefixes(self) -> Violation | None:
        """Whoever keeps a prefix from a neighbour usually means its addresses."""
        network = self._range.network
        if network.prefixlen == network.max_prefixlen or self._rule.names_attributes:
            return None
        if not (inside := self._sent(str(PrefixRange(network, network.prefixlen + 1, network.max_prefixlen)))):
            return None
        if any(self._asks_for(each, inside) for each in self._scope.context.record.step.expectations):
            return None
        message = f"{self._node} does not advertise {network} to {self._peer}, but does advertise {listed(inside)}"
        advice = f"to forbid the longer prefixes too, write `prefix: {network} le {network.max_prefixlen}`"
        nodes = self._node, self._peer
        return Violation(
            Finding("longer-prefix-advertised", Severity.WARNING, nodes, message, advice=advice, prefixes=tuple(inside))
        )

    def _asks_for(self, other: Expectation, prefixes: list[str]) -> bool:
        """Whether a rule expects one of these prefixes on this session, so that its author knows of them."""
        if not (isinstance(other, Advertises) and other.present and other.prefix in prefixes):
            return False
        return (other.node, other.to) == (self._rule.node, self._rule.to)

    def _broken(
        self, code: str, message: str, prefixes: list[str], asked: Sequence[Question] = (), cause: str | None = None
    ) -> Violation:
        nodes = self._node, self._peer
        return Violation(Finding(code, Severity.FAILURE, nodes, message, cause=cause, prefixes=(*prefixes,)), (*asked,))

    def _sent(self, prefix: str) -> list[str]:
        select = self._scope.select(prefix)
        return list(dict.fromkeys(p for each in self._sessions for p in select(advertised(self._snapshot, each))))

    def _compared(self) -> Iterator[tuple[str, list[str]]]:
        """Each matching route on each session, and how it differs from the rule. Add-path sends a prefix often."""
        select = self._scope.select(self._rule.prefix)
        for session in self._sessions:
            if not (listed_by_bgpd := select(advertised(self._snapshot, session))):
                continue
            on_the_wire: dict[str, list[list[str]]] = {}
            for routes in self._captured(session):
                if prefixes := select(routes.prefixes):
                    different = list(self._differences(routes))
                    for prefix in prefixes:
                        on_the_wire.setdefault(prefix, []).append(different)
            for prefix in listed_by_bgpd:
                copies = on_the_wire.get(prefix) or [c for each in spellings(prefix) for c in on_the_wire.get(each, ())]
                if not copies:
                    raise CannotJudge(f"{self._node} lists {prefix} as sent to {self._peer}, but no update carried it")
                yield from ((prefix, different) for different in copies)

    def _captured(self, session: Session) -> tuple[SentRoutes, ...]:
        bgp = bgp_of(self._snapshot, self._node)
        if not bgp or bgp.captured is None:
            raise CannotJudge(_NOT_CAPTURED.format(node=self._node))
        routes = next((rib.routes for rib in bgp.captured if session.neighbor.name in rib.neighbors), None)
        if routes is None:
            raise CannotJudge(_MISSED.format(node=self._node, peer=self._peer))
        return routes

    def _differences(self, sent: SentRoutes) -> Iterator[str]:
        rule = self._rule
        is_own = rule.next_hop == "self" and self._is_own_address(sent.next_hop)
        yield from differences(
            ("AS path", rule.as_path, sent.as_path),
            ("local preference", rule.local_preference, sent.local_preference),
            ("MED", rule.med, sent.med or 0),
            ("next hop", rule.next_hop, "self" if is_own else sent.next_hop or "link-local"),
        )
        if missing := [community for community in rule.communities if shown_name(community) not in sent.communities]:
            yield f"no community {listed(missing)}"
        yield from self._scope.bandwidth_differences(rule, sent.bandwidth)
        length = len(sent.as_path) if sent.as_path_length is None else sent.as_path_length
        if rule.max_as_path_length is not None and length > rule.max_as_path_length:
            yield f"an AS path of length {length}, over the limit of {rule.max_as_path_length}"

    def _is_own_address(self, address: str | None) -> bool:
        """None is a link-local address, which a router sends alone only if it is its own."""
        interfaces = self._snapshot.nodes[self._node].kernel.interfaces.values()
        return address is None or any(own.partition("/")[0] == address for each in interfaces for own in each.addresses)

    def _require_session(self) -> None:
        if not self._sessions:
            raise CannotJudge(f"{self._node} has no BGP session with {self._peer}")

    def _require_could_send(self) -> None:
        """`not_advertised` tests policy only if the router could have had the route, and could have sent it."""
        down, family = self._scope.down, self._range.network.version
        # A standing rule has been tested at the baseline, so a later step may shut its session.
        is_accident = down.was_never_up if self._rule.always else down.is_idle
        idle = [each for each in self._sessions if is_accident(each, family)]
        if idle and not any(carries(each, family) for each in self._sessions):
            raise CannotJudge(f"{why_down(idle[0], family)}, so nothing could be sent over it")
        if obstacle := self._scope.obstacle(self._node, self._rule.prefix):
            raise CannotJudge(f"{obstacle[0]}, so {self._node} has no route to {obstacle[1]} to keep back")
