"""`route` and `no_route`: what is in a VRF's BGP table and in its kernel table, or in a router's EVPN table."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial

from ...analysis.explain.control_plane import details_of, is_imported
from ...analysis.frr.config import aliases_of, shown_name, unclear_name, without_aliases
from ...analysis.frr.down_sessions import why_down
from ...analysis.frr.routers import bgp_of, config_of, local_preference, router_of
from ...analysis.intent.addresses import is_management
from ...analysis.targets import is_pattern, matching
from ...common.prefix_range import parse_range
from ...common.text import counted, listed
from ...model.bgp import BgpPath
from ...model.expectation import HasRoute
from ...model.fabric import Port
from ...model.kernel import MAIN_TABLE, HopGroup, RouteTable
from ...model.recording import Snapshot
from ...model.result import Finding, Severity
from ..causes.tunnels import Tunnels
from ..context import CannotJudge
from .evpn import EvpnRule, require_evpn_up
from .scope import Case, Question, Scope, Violation, attributes_of, differences, family_of, in_vrf

_ROUTING_PROTOCOLS = ("bgp", "ospf", "isis", "openfabric", "rip", "ripng", "eigrp", "babel")
_OWN_ROUTES = "the range has the router's own routes too; `learned: true` leaves them out"


def route_cases(scope: Scope, rule: HasRoute) -> Iterator[Case]:
    nodes, pattern = scope.routers(rule.node, rule), rule.vrf or ("default" if rule.present else "*")
    anywhere = any(scope.vrfs_of(node, pattern) for node in nodes)
    for node in nodes:
        evpn, vrfs = EvpnRule(scope, rule, node), scope.vrfs_of(node, pattern)
        if rule.is_evpn:
            if not evpn.has_lost_its_routes():
                yield Case(node, evpn.has_routes if rule.present else evpn.lacks_routes)
        elif not vrfs and not anywhere:
            yield Case(node, partial(scope.without_vrf, node, pattern))
        elif not vrfs and rule.present:
            yield Case(node, partial(_without_vrf, rule, node))
        elif vrfs:
            cases = [in_vrf(case, vrf, rule) for vrf in vrfs for case in _unicast_cases(scope, rule, node, vrf)]
            if (
                not (rule.present or rule.vrf or rule.family)
                and config_of(scope.context.snapshot, node).evpn.statements
            ):
                cases.append(Case(node, evpn.lacks_routes))
            yield from [Case(node, partial(_worst, cases))] if cases else ()


def _unicast_cases(scope: Scope, rule: HasRoute, node: str, vrf: str) -> Iterator[Case]:
    router = _Router(scope.in_vrf(node, vrf), rule, node, vrf)
    if not rule.present:
        yield Case(node, router.lacks_routes)
    elif not router.is_excused():
        yield Case(node, router.has_routes)


def _worst(cases: list[Case]) -> Violation | None:
    """A node breaks a rule if one of its tables does, although another may not be fit to judge."""
    unjudged = None
    for case in cases:
        try:
            if violation := case.judge():
                return violation
        except CannotJudge as reason:
            unjudged = unjudged or reason
    if unjudged:
        raise unjudged
    return None


def _without_vrf(rule: HasRoute, node: str) -> Violation:
    message = f"{node} should have a route to {rule.prefix} in VRF {rule.vrf}, but has no such VRF"
    return Violation(Finding("expected-route", Severity.FAILURE, (node,), message))


class _Router:
    """One router's routes that match an expectation's prefix or range."""

    def __init__(self, scope: Scope, rule: HasRoute, node: str, vrf: str) -> None:
        self._vrf = vrf
        self._scope, self._context, self._rule, self._node = scope, scope.context, rule, node
        self._is_exact, self._family = parse_range(rule.prefix).is_exact, family_of(rule.prefix)
        self._paths = self._paths_in(self._context.snapshot)
        self._kernel = self._kernel_in(self._context.snapshot)

    def is_excused(self) -> bool:
        """Whether a fault has removed every neighbour that `via` names, or the source of every matching route."""
        if self._neighbors and not self._live_neighbors:
            return True
        if not self._rule.always or self._context.is_baseline or self._prefixes():
            return False
        before = self._paths_in(self._context.baseline), self._kernel_in(self._context.baseline)
        matched = [prefix for prefix in {**before[0], **before[1]} if self._counts(prefix, *before)]
        evpn = EvpnRule(self._scope.whole, self._rule, self._node)
        return self._scope.has_lost_all(self._rule.prefix, matched) or (bool(self._vrf) and evpn.has_lost_its_routes())

    def has_routes(self) -> Violation | None:
        rule, node, prefixes = self._rule, self._node, self._prefixes()
        if not (self._is_exact and any(map(self._other_protocols, prefixes))):
            self._require_tables()
        if is_pattern(rule.via or "") and not self._neighbors:
            return self._broken(f"{node} should have a route via {rule.via}, and has no such neighbour", [rule.prefix])
        if not prefixes:
            message = f"{node} should have a route to {rule.prefix}, and has none"
            asked = [Question(node, rule.prefix)] if self._is_exact else []
            return self._broken(message + self._elsewhere(), [rule.prefix], asked)
        if not (wrong := {prefix: problem for prefix in prefixes if (problem := self._problem(prefix))}):
            return None
        first, *rest = wrong
        more = f" ({counted(len(rest), 'more route')} of {node} too: {listed(rest)})" if rest else ""
        is_own = not self._is_exact and _is_own(self._paths.get(first, ()), self._kernel.get(first, ()))
        return self._broken(
            wrong[first] + more, list(wrong), [*self._questions(first)], advice=_OWN_ROUTES if is_own else None
        )

    def _elsewhere(self) -> str:
        """A rule that names no VRF may have been meant for another."""
        state = self._scope.whole.context.snapshot.nodes.get(self._node)
        select, vrfs = self._scope.select(self._rule.prefix), state.kernel.vrfs if state and not self._rule.vrf else ()
        having = [vrf for vrf in vrfs if state and select(state.kernel.table_of(vrf).prefixes)]
        return f" in its default VRF (`vrf` names another, such as {listed(having)})" if having else ""

    def lacks_routes(self) -> Violation | None:
        rule, node, neighbors = self._rule, self._node, self._neighbors
        found = {prefix: protocols for prefix in self._kernel if (protocols := self._unwanted_protocols(prefix))}
        if not found:
            self._require_tables()
        for prefix, paths in self._paths.items():
            senders = [
                self._sender(path)
                for path in paths
                if (path.neighbor or is_imported(path) or not rule.learned)
                and (not rule.via or self._sender(path) in neighbors)
                if prefix not in found and not any(self._differences(path))
            ]
            found |= {prefix: senders} if senders else {}
        if not found:
            if rule.via and not neighbors:
                raise CannotJudge(f"{rule.via} is not a neighbour of {node}, so no route could come from it")
            self._require_could_receive()
            return None
        first, *rest = found
        has = f"has it from {listed(found[first])}" if self._is_exact else f"has {first} from {listed(found[first])}"
        message = f"{node} should not have {'that' if self._is_exact else 'a'} route to {rule.prefix}, but {has}"
        message += f" (and {listed(rest)})" if rest and not self._is_exact else ""
        sender = next((each for each in found[first] if each in self._context.sessions), None)
        return self._broken(message, list(found), [Question(node, first, wanted=False, via=sender)])

    def _broken(
        self, message: str, prefixes: list[str], asked: Sequence[Question] = (), advice: str | None = None
    ) -> Violation:
        code = "expected-route" if self._rule.present else "expected-no-route"
        prefixes = [str(parse_range(self._rule.prefix).network) if p == self._rule.prefix else p for p in prefixes]
        finding = Finding(code, Severity.FAILURE, (self._node,), message, advice=advice, prefixes=tuple(prefixes))
        return Violation(finding, tuple(asked))

    def _paths_in(self, snapshot: Snapshot) -> dict[str, list[BgpPath]]:
        table = bgp.paths if (bgp := bgp_of(snapshot, self._node)) else {}
        held = ((prefix, table[prefix]) for prefix in self._scope.select(self._rule.prefix)(table))
        return {prefix: kept for prefix, paths in held if (kept := [p for p in paths if p.valid or p.neighbor])}

    def _kernel_in(self, snapshot: Snapshot) -> dict[str, list[HopGroup]]:
        """The main table's routes, the lowest metric first. A range leaves out the management network."""
        state = snapshot.nodes.get(self._node)
        table = state.kernel.tables.get(MAIN_TABLE, RouteTable()) if state else RouteTable()
        wanted = set(self._scope.select(self._rule.prefix)(table.prefixes))
        kept = [self._is_exact or not self._is_management(group) for group in table.groups]
        found: dict[str, list[HopGroup]] = {}
        for prefix, index in zip(table.prefixes, table.group_indexes, strict=True):
            if prefix in wanted and kept[index]:
                found.setdefault(prefix, []).append(table.groups[index])
        return found

    def _is_management(self, group: HopGroup) -> bool:
        ports = [Port(self._node, hop.interface) for hop in group.hops]
        return bool(ports) and all(is_management(port, self._scope.fabric) for port in ports)

    def _prefixes(self) -> list[str]:
        """The routes of which a positive rule must be true."""
        return [each for each in {**self._paths, **self._kernel} if self._counts(each, self._paths, self._kernel)]

    def _counts(self, prefix: str, paths: dict[str, list[BgpPath]], kernel: dict[str, list[HopGroup]]) -> bool:
        groups = kernel.get(prefix, ())
        if self._rule.learned and _is_own(paths.get(prefix, ()), groups):
            return False
        return prefix in paths or (not self._rule.names_attributes and any(each.protocol != "bgp" for each in groups))

    @cached_property
    def _neighbors(self) -> list[str]:
        """The nodes that `via` names and that could send a route. Only its own name means the router itself."""
        scope, node, via = self._scope, self._node, self._rule.via
        if via is None:
            return []
        cabled = scope.cabled_to(node).keys()
        if not is_pattern(via):
            could_send = via == node or via in cabled or via in scope.whole.all_peers(node)
            return [via] if could_send or self._rule.present or self._leads_anywhere_to(via) else []
        senders = scope.likely_peers(node) if self._rule.present else set()
        found = matching(via, sorted(senders - {node}))
        return found or matching(via, sorted((scope.whole.all_peers(node) | cabled) - {node}))

    def _leads_anywhere_to(self, via: str) -> bool:
        return any(self._other_protocols(prefix, via) for prefix in self._kernel)

    @cached_property
    def _live_neighbors(self) -> list[str]:
        scope = self._scope
        if not scope.excuses(self._rule.via or "", self._rule):
            return self._neighbors
        return [name for name in self._neighbors if not scope.is_cut_from(self._node, name, self._family)]

    def _questions(self, prefix: str) -> Iterator[Question]:
        node, rule = self._node, self._rule
        senders: Sequence[str | None] = self._live_neighbors if rule.via else [None]
        for via in (each for each in senders if self._path_problem(prefix, each)):
            paths = [path for path in self._paths.get(prefix, ()) if path.valid and via in (None, self._sender(path))]
            nearest = min(paths, key=lambda path: len([*self._differences(path)]), default=None)
            if not nearest:
                yield Question(node, prefix, via=via)
            elif attributes := attributes_of(self._differences(nearest)):
                yield Question(node, prefix, via=self._sender(nearest), attributes=attributes)
            return
        hops = [hop for group in self._kernel.get(prefix, ())[:1] for hop in group.hops if not hop.dead]
        if self._length_problem(prefix):
            yield Question(node, prefix, attributes=("as_path",))
        elif len(hops) < (rule.next_hops or rule.min_next_hops or 0):
            yield Question(node, prefix, too_few_next_hops=True)

    def _problem(self, prefix: str) -> str | None:
        senders: Sequence[str | None] = self._live_neighbors if self._rule.via else [None]
        problems = (self._path_problem(prefix, via) for via in senders)
        return next(filter(None, problems), None) or self._length_problem(prefix) or self._count_problem(prefix)

    def _path_problem(self, prefix: str, via: str | None) -> str | None:
        if self._other_protocols(prefix, via):
            return None
        compared = []
        for path in self._paths.get(prefix, ()):
            different = [*differences(("neighbour", via, self._sender(path))), *self._differences(path)]
            if path.valid and not different:
                return None
            compared.append((path, different))
        if via and via not in (senders := [self._sender(path) for path, _ in compared]):
            has = f"has it only from {listed(senders)}" if senders else "has none"
            return f"{self._node} should have a route to {prefix} via {via}, and {has}"
        path, different = min(compared, key=lambda each: len(each[1]))
        nearest = f"the nearest, from {self._sender(path)}, has {listed(different) or 'no usable next hop'}"
        return f"{self._node} has no path to {prefix} as expected: {nearest}"

    def _length_problem(self, prefix: str) -> str | None:
        """The limit is on the paths in use, and on those that `via` names. A spare path may be longer."""
        if (limit := self._rule.max_as_path_length) is None:
            return None
        for path in self._paths.get(prefix, ()):
            length = path.metrics[1] if path.metrics else len(path.as_path)
            if length > limit and (path.best or path.multipath or self._sender(path) in self._neighbors):
                has = (
                    f"has an AS path of length {length} ({' '.join(map(str, path.as_path))}), over the limit of {limit}"
                )
                return f"the route of {self._node} to {prefix} from {self._sender(path)} {has}"
        return None

    def _count_problem(self, prefix: str) -> str | None:
        rule, groups = self._rule, self._kernel.get(prefix)
        hops = groups[0].hops if groups and groups[0].type == "unicast" else ()
        count = sum(not hop.dead for hop in hops)
        if rule.next_hops not in (None, count):
            wanted = str(rule.next_hops)
        elif rule.min_next_hops is not None and count < rule.min_next_hops:
            wanted = f"at least {rule.min_next_hops}"
        elif rule.max_next_hops is not None and count > rule.max_next_hops:
            wanted = f"at most {rule.max_next_hops}"
        else:
            return None
        return f"the route of {self._node} to {prefix} has {counted(count, 'next hop')} in the kernel, not {wanted}"

    def _differences(self, path: BgpPath) -> Iterator[str]:
        rule = self._rule
        yield from differences(
            ("AS path", rule.as_path, path.as_path),
            ("local preference", rule.local_preference, local_preference(path)),
            ("MED", rule.med, path.med or 0),
        )
        if rule.communities:
            aliases = aliases_of(config_of(self._context.snapshot, self._node))
            if alias := unclear_name(path.communities, aliases, rule.communities):
                unclear = "and its config does not settle which that is"
                raise CannotJudge(f"{self._node} shows a community as {alias}, {unclear}")
            held = without_aliases(path.communities, aliases)
            if missing := [community for community in rule.communities if shown_name(community) not in held]:
                yield f"no community {listed(missing)}"
        yield from self._scope.bandwidth_differences(rule, path.bandwidth)

    def _sender(self, path: BgpPath) -> str:
        whole, details = self._scope.whole, details_of(path)
        scope = whole if details.from_rd else self._scope
        scope = scope if details.from_vrf is None else whole.in_vrf(self._node, details.from_vrf)
        session = scope.context.sessions[self._node].get(path.neighbor or "")
        return (session.peer or session.neighbor.name) if session else self._node

    def _unwanted_protocols(self, prefix: str) -> list[str]:
        senders: Sequence[str | None] = self._neighbors if self._rule.via else [None]
        found = (protocol for via in senders for protocol in self._other_protocols(prefix, via))
        return [protocol for protocol in found if protocol in _ROUTING_PROTOCOLS or not self._rule.learned]

    def _other_protocols(self, prefix: str, via: str | None = None) -> list[str]:
        """The protocols other than BGP that have a matching route in the kernel."""
        groups = () if self._rule.names_attributes else self._kernel.get(prefix, ())
        return [each.protocol for each in groups if each.protocol != "bgp" and (not via or self._leads_to(each, via))]

    def _leads_to(self, group: HopGroup, via: str) -> bool:
        """Whether a next hop is one of the neighbour's addresses, or an interface towards it."""
        far = self._context.snapshot.nodes.get(via)
        held = {a.partition("/")[0] for each in far.kernel.interfaces.values() for a in each.addresses} if far else ()
        ports = () if group.protocol == "kernel" else self._scope.cabled_to(self._node).get(via, ())
        return any(
            hop.gateway in held if hop.gateway else Port(self._node, hop.interface) in ports for hop in group.hops
        )

    def _require_tables(self) -> None:
        """On a router that is not meant to run BGP, the kernel's table is all there is to look in."""
        snapshot = self._context.snapshot
        runs_no_bgp = router_of(snapshot, self._node) and not config_of(snapshot, self._node).bgp.statements
        if self._rule.names_attributes or not runs_no_bgp:
            self._scope.require_bgp(self._node)

    def _require_could_receive(self) -> None:
        """`no_route` tests policy only if the route could have come: from anywhere, or from each that `via` names."""
        scope, node, family = self._scope, self._node, self._family
        senders: Sequence[str | None] = self._neighbors or [None]
        if self._vrf and scope.whole.context.shared(Tunnels).l3vni(node, self._vrf):
            require_evpn_up(scope.whole, node)
        for via in senders:
            sessions = scope.sessions_of(node).get(via, []) if via else list(self._context.sessions[node].values())
            sessions = [each for each in sessions if family in each.neighbor.families]
            if sessions and all(scope.down.was_never_up(each, family) for each in sessions):
                raise CannotJudge(f"{why_down(sessions[0], family)}, so no route could come over it")
            if obstacle := scope.obstacle(via or node, self._rule.prefix):
                raise CannotJudge(f"{obstacle[0]}, so {obstacle[1]} could not come to {node} whatever the policy")


def _is_own(paths: Sequence[BgpPath], groups: Sequence[HopGroup]) -> bool:
    """Whether a route is connected, static, or originated by the router."""
    if groups and groups[0].protocol != "bgp":
        return groups[0].protocol not in _ROUTING_PROTOCOLS
    return any(path.best and path.neighbor is None and not is_imported(path) for path in paths)
