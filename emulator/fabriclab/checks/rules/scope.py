"""What every kind of expectation shares: its cases, and what an injected fault takes out of them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple, NoReturn

from ...analysis.cabling import Cabling
from ...analysis.explain.evpn import EvpnTables
from ...analysis.explain.scopes import Instance, internal_name, vrf_names
from ...analysis.frr.bandwidth import same_bandwidth
from ...analysis.frr.down_sessions import DownSessions
from ...analysis.frr.routers import bgp_of, spellings
from ...analysis.frr.sessions import DownReason, Session, sessions
from ...analysis.targets import is_pattern, matching
from ...common.prefix_range import parse_range
from ...common.text import suggestion
from ...common.units import format_speed
from ...model.expectation import Advertises, Expectation, HasRoute
from ...model.fabric import NodeKind, Port
from ...model.result import Finding
from ..causes.drops import Drop
from ..causes.tenants import Tenants
from ..context import CannotJudge, StepContext

_ATTRIBUTES = {
    "AS path": "as_path",
    "local preference": "local_preference",
    "MED": "med",
    "next hop": "next_hop",
    "community": "communities",
}


class Question(NamedTuple):
    """What the cause of a violation has to explain."""

    node: str
    target: str
    """A prefix or an address."""
    wanted: bool = True
    """Whether the route is missing. Otherwise it is there, and should not be."""
    to: str | None = None
    """The neighbour, if this is about what the node advertises."""
    via: str | None = None
    """The neighbour, if this is about the path from it."""
    attributes: tuple[str, ...] = ()
    """The route is there, and these attributes of it are wrong."""
    is_traffic: bool = False
    """Any route that covers the target would do."""
    too_few_next_hops: bool = False
    carriers: tuple[str, ...] = ()
    """The nodes that carry the traffic to the target, if the question is why `node` is not among them."""
    vrf: str = ""
    tenant: str | None = None
    """Whose addresses the target means, where that is known."""
    in_evpn: bool = False
    """The route is missing from the node's EVPN table."""
    drop: Drop | None = None
    """The traffic that ends at the node."""


@dataclass(frozen=True)
class Violation:
    finding: Finding
    questions: tuple[Question, ...] = ()
    """The first that has an answer gives the cause. They are asked only of the violation that is shown."""


class Case(NamedTuple):
    """One node, or one pair of nodes, that an expectation covers."""

    node: str
    judge: Callable[[], Violation | None]
    """It raises `CannotJudge` if there is no verdict."""
    other: str | None = None


class Scope:
    """One step, as all of its expectations see it."""

    def __init__(self, context: StepContext, whole: "Scope | None" = None) -> None:
        self.whole = whole or self
        """The step with all of its VRFs, where this is one VRF's view of it."""
        self._inner: dict[int, Scope] = {id(context): self}
        self.context, self.fabric, self.conditions = context, context.intent.fabric, context.snapshot.conditions
        self.select = cache(self._selector)
        self.obstacle = cache(self._obstacle)
        self.cabled_to = cache(self._cabled_to)
        self.sessions_of = cache(self._sessions_by_peer)

    def routers(self, pattern: str, rule: Expectation) -> list[str]:
        """The matching routers, without those that a fault excuses."""
        found = (name for name in matching(pattern, self.fabric.nodes) if self.kind(name) is NodeKind.ROUTER)
        return [name for name in found if not (self.excuses(pattern, rule) and self.is_silenced(name))]

    @cached_property
    def vrf_names(self) -> list[str]:
        return list(dict.fromkeys((*vrf_names(self.context.snapshot), *vrf_names(self.context.baseline))))

    def known_vrfs(self, pattern: str) -> list[str]:
        """The VRFs of any node that match. A mistyped name must not make a rule empty."""
        if not (found := matching(pattern, self.vrf_names)):
            raise CannotJudge(f"no node has a VRF {pattern!r}; {suggestion(pattern, self.vrf_names)}")
        return found

    def vrfs_of(self, node: str, pattern: str) -> list[str]:
        """The node's VRFs that match. One that a fault has hidden is known from the baseline."""
        state = self.context.snapshot.nodes.get(node) or self.context.baseline.nodes.get(node)
        return [internal_name(each) for each in matching(pattern, ["default", *(state.kernel.vrfs if state else ())])]

    def without_vrf(self, node: str, pattern: str) -> NoReturn:
        self.known_vrfs(pattern)
        raise CannotJudge(f"{node} has no VRF {pattern!r}")

    def in_vrf(self, node: str, vrf: str) -> "Scope":
        context = self.context.shared(Tenants).context_in(Instance(node, vrf))
        if id(context) not in self._inner:
            self._inner[id(context)] = Scope(context, self)
        return self._inner[id(context)]

    @cached_property
    def evpn_before(self) -> EvpnTables:
        return EvpnTables(self.context.baseline)

    def has_lost_in(self, node: str, vrf: str, prefix: str) -> bool:
        """Whether a fault has removed a prefix that one VRF had."""
        return self.is_silenced(node) or self.in_vrf(node, vrf).is_unplugged(node, prefix)

    def kind(self, node: str) -> NodeKind:
        return self.fabric.nodes[node].kind

    @staticmethod
    def excuses(pattern: str, rule: Expectation) -> bool:
        """Whether a fault takes a node out of the rule. Someone who names it for one step means that very node."""
        return rule.always or is_pattern(pattern)

    def is_silenced(self, node: str) -> bool:
        """Whether a fault has stopped the node from speaking BGP."""
        daemon = "bgpd" if self.kind(node) is NodeKind.ROUTER else "exabgp"
        return self.is_gone(node) or (node, daemon) in self.conditions.crashed

    def is_gone(self, node: str) -> bool:
        """Whether a node is off, is being added or removed, or is no router and has lost every link."""
        if node in self.conditions.powered_off or node in self.context.in_flux.nodes:
            return True
        ports = self.fabric.ports_of[node]
        return self.kind(node) is not NodeKind.ROUTER and bool(ports) and all(map(self._is_cut, ports))

    def is_cut_from(self, node: str, peer: str, family: int | None) -> bool:
        """Whether a fault has taken down the sessions, or else the cables, between two nodes. None is EVPN."""
        both = [*self.sessions_of(node).get(peer, ()), *self.sessions_of(peer).get(node, ())]
        if self.is_silenced(peer) or self.is_silenced(node):
            return True
        if both := [
            each for each in both if (family in each.neighbor.families if family else each.neighbor.evpn_activated)
        ]:
            faulty = any(each.down_reason in (DownReason.CUT, DownReason.DISTURBED) for each in both)
            return faulty and not any(each.neighbor.established for each in both)
        ports = self.cabled_to(node).get(peer, ())
        return bool(ports) and all(map(self._is_cut, ports))

    def sources(self, prefix: str) -> list[str]:
        """The nodes that originated the prefix at the baseline, or else were attached to it."""
        return self._baseline_sessions.originators(prefix) or self._connected.get(prefix, [])

    def has_lost_origin(self, prefix: str) -> bool:
        """Whether a fault has removed the prefix at every node that was its source at the baseline."""
        sources = self.sources(prefix)
        return bool(sources) and all(self.is_silenced(node) or self.is_unplugged(node, prefix) for node in sources)

    def is_unplugged(self, node: str, prefix: str) -> bool:
        """Whether the prefix was a subnet, or a static route, on links that a fault has cut."""
        state = self.context.baseline.nodes.get(node)
        groups = state.kernel.routes_to(prefix) if state else []
        ports = [Port(node, hop.interface) for group in groups if group.protocol != "bgp" for hop in group.hops]
        return bool(ports) and all(port in self.fabric.peer_of and self._is_cut(port) for port in ports)

    def has_lost_all(self, prefix: str, matched_before: Iterable[str]) -> bool:
        """Whether faults have removed the source of everything that a prefix or a range matched at the baseline."""
        before = self.select(prefix)(matched_before)
        return bool(before) and all(map(self.has_lost_origin, before))

    def peers(self, node: str) -> set[str]:
        """The nodes with which a node has a BGP session at either end, or had one at the baseline."""
        return self._peers.get(node, set())

    def all_peers(self, node: str) -> set[str]:
        """Like `peers`, in any of the node's VRFs."""
        return self.peers(node) | {peer for peers in self.peers_by_vrf.get(node, {}).values() for peer in peers}

    @cached_property
    def peers_by_vrf(self) -> dict[str, dict[str, set[str]]]:
        """For each node and VRF, the nodes with which it has a session at either end."""
        found: dict[str, dict[str, set[str]]] = {}
        for each in (each for each in self.context.all_sessions if each.peer):
            found.setdefault(each.node, {}).setdefault(each.vrf, set()).add(each.peer or "")
            found.setdefault(each.peer or "", {}).setdefault(each.peer_vrf, set()).add(each.node)
        return found

    def likely_peers(self, node: str) -> set[str]:
        """The peers, and the speakers at the far end of a cable. Those on a LAN may rightly use a reflector."""
        far = (self.fabric.peer_of[port].node for port in self.fabric.ports_of[node])
        return self.peers(node) | {name for name in far if self.kind(name) in (NodeKind.ROUTER, NodeKind.INJECTOR)}

    def require_bgp(self, node: str) -> None:
        if not bgp_of(self.context.snapshot, node):
            unobserved = node in self.context.snapshot.unobserved
            raise CannotJudge(f"{node} was not observed" if unobserved else f"{node} has no BGP table to look in")

    def _obstacle(self, node: str, prefix: str) -> tuple[str, str] | None:
        """A down session that keeps a matching prefix from the node whatever the policy, and that prefix."""
        if not (prefixes := parse_range(prefix)).is_exact:
            return self.down.before_range(node, prefixes)
        found = self.down.before_prefix(node, prefix)
        return (found, prefix) if found else None

    def bandwidth_differences(self, rule: HasRoute | Advertises, signalled: int | None) -> Iterator[str]:
        scale = self.context.intent.ucmp.scale
        if rule.bandwidth is not None and signalled is None:
            yield "no link bandwidth"
        elif rule.bandwidth is not None and not same_bandwidth(rule.bandwidth / scale, signalled or 0):
            yield f"bandwidth {format_speed((signalled or 0) * scale)}, not {format_speed(rule.bandwidth)}"

    @cached_property
    def down(self) -> DownSessions:
        return DownSessions(self.context.snapshot, self.context.baseline, self.context.sessions)

    @cached_property
    def _baseline_sessions(self) -> DownSessions:
        return DownSessions(self.context.baseline, self.context.baseline, {})

    @cached_property
    def _connected(self) -> dict[str, list[str]]:
        """The nodes on which each prefix was a subnet or an address at the baseline."""
        found: dict[str, list[str]] = {}
        for name, state in self.context.baseline.nodes.items():
            for table in state.kernel.tables.values():
                for prefix, group in table.routes():
                    if group.protocol == "kernel":
                        found.setdefault(prefix, []).append(name)
        return found

    @cached_property
    def _cabling(self) -> Cabling:
        return Cabling(self.fabric, self.conditions)

    @cached_property
    def _peers(self) -> dict[str, set[str]]:
        every = [each for by_name in self.context.sessions.values() for each in by_name.values()]
        every += () if self.context.is_baseline else sessions(self.fabric, self.context.baseline)
        peers: dict[str, set[str]] = {}
        for each in every:
            if each.peer:
                peers.setdefault(each.node, set()).add(each.peer)
                peers.setdefault(each.peer, set()).add(each.node)
        return peers

    def _is_cut(self, port: Port) -> bool:
        return not self._cabling.works(port)

    def _cabled_to(self, node: str) -> dict[str, list[Port]]:
        """The node's ports towards each node that it is cabled to, directly or through bridges."""
        found: dict[str, list[Port]] = {}
        for port in self.fabric.ports_of[node]:
            for far in self._cabling.segment(port):
                found.setdefault(far.node, []).append(port)
        return found

    def _sessions_by_peer(self, node: str) -> dict[str, list[Session]]:
        found: dict[str, list[Session]] = {}
        for each in self.context.sessions[node].values():
            found.setdefault(each.peer or "", []).append(each)
        return found

    @staticmethod
    def _selector(prefix: str) -> Callable[[Iterable[str]], list[str]]:
        """A function that picks the prefixes that match a prefix or a range."""
        prefixes = parse_range(prefix)
        fits = set(spellings(prefix)).__contains__ if prefixes.is_exact else cache(prefixes.__contains__)
        return lambda candidates: list(filter(fits, candidates))


def in_vrf(case: Case, vrf: str, rule: Expectation) -> Case:
    """The case, with its VRF named in whatever it says."""

    def judge() -> Violation | None:
        try:
            violation = case.judge()
        except CannotJudge as reason:
            raise CannotJudge(f"in VRF {vrf}, {reason}") from None
        if not violation:
            return None
        finding = replace(violation.finding, message=f"in VRF {vrf}, {violation.finding.message}")
        if rule.vrf is None and not finding.advice:
            finding = replace(finding, advice="if only the default VRF is meant, add `vrf: default`")
        return Violation(finding, tuple(each._replace(vrf=vrf) for each in violation.questions))

    return case._replace(judge=judge) if vrf else case


def family_of(prefix: str) -> int:
    return 6 if ":" in prefix else 4


def differences(*values: tuple[str, object, object]) -> Iterator[str]:
    """Each value is a name, what is expected if anything is, and what was found."""
    for name, expected, found in values:
        if expected is not None and expected != found:
            yield f"no {name}" if found is None else f"{name} {_shown(found)}, not {_shown(expected)}"


def attributes_of(different: Iterable[str]) -> tuple[str, ...]:
    """The attributes, as the engine calls them, that some differences are about."""
    return tuple(dict.fromkeys(key for each in different for name, key in _ATTRIBUTES.items() if name in each))


def _shown(value: object) -> str:
    return f"[{' '.join(map(str, value))}]" if isinstance(value, tuple) else str(value)
