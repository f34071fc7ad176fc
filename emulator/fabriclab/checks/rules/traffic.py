"""`reachable`, `unreachable` and `split`. Each covers every address of its source and of its destination."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial
from ipaddress import ip_address, ip_network

from ...analysis.endpoints import DerivedEndpoint, traffic_endpoints
from ...analysis.forwarding.fib import FibEntry
from ...analysis.forwarding.firewall import service_name
from ...analysis.forwarding.flow import Disposition, Dispositions, Flow, Hop, Reason, arrivals
from ...analysis.forwarding.header import Ends, Header
from ...analysis.forwarding.paths import follow, path_to
from ...analysis.forwarding.prefixes import parse_address, parse_network
from ...analysis.intent.addresses import host_addresses, host_prefix, kernel_addresses
from ...analysis.targets import is_pattern, matching
from ...common.text import listed, percent
from ...model.expectation import Reach, Split
from ...model.fabric import NodeKind
from ...model.firewall import WITH_PORTS
from ...model.intent import Endpoint
from ...model.kernel import vrf_of
from ...model.result import Finding, Severity, Trace
from ..causes.drops import Drop
from ..context import CannotJudge, StepContext
from .accidental import AccidentalLosses
from .scope import Case, Question, Scope, Violation

_FLOWS_KEPT = 1024
_ROUNDING = 1e-9
# A node that has the address answers, even where the address is meant to be another's.
_ARRIVALS = (Reason.DELIVERED, Reason.MISDELIVERED)
# Routing delivered the traffic, but the lab has no host at that address.
_UNANSWERED = (Reason.NO_NEIGHBOR, Reason.LEFT_LAB)

_Target = tuple[str, str | None]
"""A prefix, and the tenant whose it is if that is known."""


@dataclass
class _Traffic:
    prefix: str
    address: str
    """One address that represents its address class within the prefix."""
    flow: Flow
    origin: Hop
    tenant: str | None
    """Whose address it is meant to be. None if that is any tenant's."""
    is_named: bool
    """The rule names the address's owner, and so does not mean another tenant's host with that address."""
    service: str = ""
    """Such as ` on tcp port 22`, where the service matters."""

    @property
    def shares(self) -> Dispositions:
        return self.flow.dispositions(self.origin)

    @property
    def inside(self) -> str:
        return f" in VRF {self.origin.vrf}" if self.origin.vrf else ""

    @cached_property
    def trace(self) -> Trace:
        return follow(self.flow, self.origin)

    def share_of(self, *reasons: Reason) -> float:
        return sum(share for disposition, share in self.shares.items() if disposition.reason in reasons)


class TrafficRule:
    def __init__(self, scope: Scope, rule: Reach | Split) -> None:
        self._scope, self._context, self._rule = scope, scope.context, rule
        self._flow = lru_cache(_FLOWS_KEPT)(self._context.forwarding.flow)
        self._prefixes_of = cache(partial(_prefixes_of, self._context))
        self._accidental = AccidentalLosses(self._context)
        self._is_excused = cache(self._has_lost_owner)

    def cases(self) -> Iterator[Case]:
        """Every matching source with every matching destination, but for a node with itself."""
        scope, rule = self._scope, self._rule
        homes = {each.name: each.node for each in self._context.intent.endpoints or ()}
        homes = {name: name for name in scope.fabric.nodes} | homes
        sources = self._ends(rule.source, {name: name for name in scope.fabric.nodes})
        is_named = is_pattern(rule.destination) or rule.destination in homes
        has_pattern = is_pattern(rule.source) or is_pattern(rule.destination)
        for destination in self._ends(rule.destination, homes) if is_named else [rule.destination]:
            for source in sources:
                if has_pattern and homes.get(destination) == source:
                    continue
                if self._keeps_an_owner(source, destination):
                    yield Case(source, partial(self._judge, source, destination), destination)

    def _ends(self, pattern: str, homes: dict[str, str]) -> list[str]:
        scope, names = self._scope, matching(pattern, homes)
        if is_pattern(pattern):
            names = [name for name in names if scope.kind(homes[name]) is not NodeKind.BRIDGE]
        return [name for name in names if not (scope.excuses(pattern, self._rule) and scope.is_gone(homes[name]))]

    @cached_property
    def _is_under_fault(self) -> bool:
        """Whether this is a standing rule, met here under other faults than at the baseline."""
        now, start = self._scope.conditions, self._context.baseline.conditions
        faults = ((each.powered_off, each.down, each.drops, each.crashed) for each in (now, start))
        return self._rule.always and len(set(faults)) > 1

    def _keeps_an_owner(self, source: str, destination: str) -> bool:
        if not self._is_under_fault:
            return True
        try:
            return bool(self._traffic(source, destination))
        except CannotJudge:
            return True

    def _has_lost_owner(self, address: str, tenant: str | None) -> bool:
        """Whether a fault has removed every node that had the address, or else the longest prefix around it."""
        parsed, scope = parse_address(address), self._scope
        claim = self._context.forwarding.plan.claim(self._context.forwarding.plan.tree.class_of(parsed), tenant)
        if tenant and claim:
            prefix = str(self._context.forwarding.plan.tree.networks[claim.prefix])
            return all(
                scope.is_gone(each.node) or scope.in_vrf(each.node, each.vrf).is_unplugged(each.node, prefix)
                for each in claim.owners
            )
        for length in range(parsed.max_prefixlen, -1, -1):
            prefix = str(ip_network((parsed, length), strict=False))
            if owners := self._owners.get(prefix):
                return all(scope.is_gone(node) or scope.is_unplugged(node, prefix) for node in owners)
            if scope.sources(prefix) and not scope.has_lost_origin(prefix):
                break
        return False

    @cached_property
    def _owners(self) -> dict[str, set[str]]:
        context = self._context
        owned = [(each.node, prefix) for each in context.endpoints for prefix in each.prefixes]
        owned += ((name, prefix) for name in context.baseline.nodes for prefix in _addresses_of(context, name))
        owned += ((each.injector, each.prefix) for each in context.baseline.conditions.announcements)
        owners: dict[str, set[str]] = {}
        for node, prefix in owned:
            owners.setdefault(str(parse_network(prefix)), set()).add(node)
        return owners

    def _judge(self, source: str, destination: str) -> Violation | None:
        rule = self._rule
        if isinstance(rule, Split):
            return self._split(rule, source, destination)
        if source in self._scope.conditions.powered_off:
            message = f"{source} should reach {destination}, but is powered off"
            off = Violation(Finding("expected-reachable", Severity.FAILURE, (source,), message))
            return off if rule.reachable else None
        traffic = self._traffic(source, destination)
        violation = (_lost if rule.reachable else self._arrived)(source, destination, traffic)
        if not violation:
            _require_modelled(traffic)
        # The baseline has shown that policy stops the traffic. A fault may well stop it sooner.
        if not violation and not rule.reachable and not self._is_under_fault:
            self._require_stopped(source, traffic)
        return violation

    def _arrived(self, source: str, destination: str, traffic: list[_Traffic]) -> Violation | None:
        ends = (
            (each, {end: share for end, share in each.shares.items() if share and self._arrives(each, end)})
            for each in traffic
        )
        return _arrived(source, destination, [each for each in ends if each[1]])

    def _arrives(self, traffic: _Traffic, end: Disposition) -> bool:
        return end.reason in _ARRIVALS and not self._is_of_another_tenant(traffic, end)

    def _is_of_another_tenant(self, traffic: _Traffic, end: Disposition) -> bool:
        """Whether the traffic ends in another tenant, which has the same address for a host of its own."""
        plan = self._context.forwarding.plan
        if not traffic.is_named or len(plan.tenants) < 2:
            return False
        return end.reason is Reason.MISDELIVERED and traffic.tenant not in self._tenants_at(end.node, end.vrf)

    def _tenants_at(self, node: str, vrf: str) -> set[str]:
        return {each.tenant for each in self._endpoints_on.get(node, ()) if each.vrf == vrf} or {vrf}

    def _accident(self, traffic: _Traffic, end: Disposition) -> str | None:
        """VLANs and VNIs keep the hosts of one subnet apart by design. On the way to a gateway they are broken."""
        if end.tunnel or end.reason not in (Reason.NO_NEIGHBOR, Reason.VLAN_DROP, Reason.TUNNEL_DROP):
            return self._accidental.explain(end, traffic.address)
        forwarding, flow = self._context.forwarding, traffic.flow
        number = forwarding.plan.tree.class_of(ip_address(traffic.address))
        hops = [hop for hop in arrivals(flow, traffic.origin) if end in flow.decision(hop).ends]
        routes = (forwarding.fibs[hop.node].look_up(number, "", frozenset(), hop.vrf) for hop in hops)
        on_subnet = all(
            isinstance(each, FibEntry) and not any(hop.gateway for hop in each.group.hops) for each in routes
        )
        if end.reason is not Reason.NO_NEIGHBOR:
            return None if on_subnet else f"routing passes the traffic on, and it is lost only because {end.detail}"
        is_other = traffic.is_named and all(traffic.tenant not in self._tenants_at(hop.node, hop.vrf) for hop in hops)
        has_own = all(
            forwarding.plan.claim(number, each) for hop in hops for each in self._tenants_at(hop.node, hop.vrf)
        )
        return None if on_subnet and is_other and has_own else self._accidental.explain(end, traffic.address)

    def _require_stopped(self, source: str, traffic: list[_Traffic]) -> None:
        for each in traffic:
            for disposition in each.shares:
                if accident := self._accident(each, disposition):
                    raise CannotJudge(accident)
        if self._scope.kind(source) is NodeKind.HOST:
            families = {
                ":" in prefix for prefix in (*dict(self._prefixes_of(source)), *_addresses_of(self._context, source))
            }
            if families.isdisjoint(":" in each.address for each in traffic):
                raise CannotJudge(f"{source} has no address from which to send to {traffic[0].address}")

    def _split(self, rule: Split, source: str, destination: str) -> Violation | None:
        traffic, scope = self._traffic(source, destination), self._scope
        _require_modelled(traffic)
        # A node that is named outright keeps its own share, whichever pattern also matches it.
        shares = {
            node: rule.shares[pattern]
            for pattern in sorted(rule.shares, key=is_pattern, reverse=True)
            for node in matching(pattern, scope.fabric.nodes)
            if not (scope.excuses(pattern, rule) and scope.is_gone(node))
        }
        if not shares:
            raise CannotJudge("no node is left whose share is given")
        if skewed := [
            (each, wrong) for each in traffic if (wrong := _wrong_shares(shares, rule.tolerance, each.trace))
        ]:
            first, wrong = skewed[0]
            message = f"of the traffic from {source} to {first.address}, {listed(wrong.values())}"
            prefixes = _prefixes([each for each, _ in skewed])
            finding = Finding("expected-split", Severity.FAILURE, (source, *wrong), message, prefixes=prefixes)
            carriers = tuple(node for node, share in first.trace.nodes.items() if share)
            bypassed = (node for node in wrong if node not in carriers)
            return Violation(finding, tuple(Question(node, first.address, carriers=carriers) for node in bypassed))
        if not any(each.trace.links for each in traffic):
            raise CannotJudge(f"no traffic to {destination} leaves {source}")
        for each in traffic:
            if not any(disposition.reason in (*_ARRIVALS, *_UNANSWERED) for disposition in each.shares):
                raise CannotJudge(f"none of the traffic from {source} to {each.address} arrives")
        return None

    def _traffic(self, source: str, destination: str) -> list[_Traffic]:
        if source not in self._context.snapshot.nodes:
            raise CannotJudge(f"{source} is off or was not observed")
        targets: list[_Target]
        try:
            targets = [(str(ip_network(destination, strict=False)), None)]
        except ValueError:
            families = {":" in prefix for prefix, _ in self._prefixes_of(source)} or {False, True}
            targets = [each for each in self._prefixes_of(destination) if (":" in each[0]) in families]
        if not targets:
            raise CannotJudge(f"{destination} has no address in a family that {source} has")
        return [
            each
            for vrf, prefix, tenant in self._pairs(source, targets)
            for each in self._traffic_in(source, vrf, prefix, tenant)
            if not (self._is_under_fault and self._is_excused(each.address, each.tenant))
        ]

    def _pairs(self, source: str, targets: list[_Target]) -> list[tuple[str, str, str | None]]:
        """Each VRF that the source sends in, with each prefix that it is to reach from there, or not to reach."""
        rule, scope = self._rule, self._scope
        sending = {each.vrf: each.tenant for each in self._endpoints_on.get(source, ())}
        vrfs = scope.vrfs_of(source, rule.vrf or "*")
        if rule.vrf and not vrfs:  # A host is in its tenant's VRF, although its own kernel has none.
            vrfs = [vrf for vrf, tenant in sending.items() if matching(rule.vrf, [tenant or "default"])]
        if rule.vrf and not vrfs:
            scope.without_vrf(source, rule.vrf)
        pairs = [(vrf, *target) for target in targets for vrf in vrfs]
        if isinstance(rule, Reach) and not rule.reachable:
            return pairs
        # A node that serves several tenants stands for its addresses in the source's own.
        alike = [each for each in pairs if each[2] is not None and each[2] == sending.get(each[0], each[0])]
        if rule.vrf:
            served = {vrf for vrf, _, _ in alike}
            return alike + [each for each in pairs if each[0] not in served]
        first = min(sending, default="")
        return alike or [each for each in pairs if each[0] == (first if first in vrfs else "")]

    @cached_property
    def _endpoints_on(self) -> dict[str, list[Endpoint]]:
        found: dict[str, list[Endpoint]] = {}
        for each in self._context.endpoints:
            found.setdefault(each.node, []).append(each)
        return found

    def _traffic_in(self, source: str, vrf: str, prefix: str, tenant: str | None) -> Iterator[_Traffic]:
        forwarding, network = self._context.forwarding, ip_network(prefix)
        plan, headers = forwarding.plan, forwarding.headers_of(source, network.version, vrf)
        for address in plan.tree.addresses_across(network):
            number = plan.tree.class_of(address)
            # A bare address is that of the source's own tenant, if that has it.
            own = next((each.tenant for each in headers if plan.claim(number, each.tenant)), None)
            meant = own if tenant is None else tenant
            for sources in dict.fromkeys(each.sources for each in headers):
                for header in self._services(Header(sources, meant)):
                    service = f" on {service_name(header.protocol, header.port)}" * (header.ends is Ends.EXACT)
                    origin = forwarding.origin(source, vrf)
                    yield _Traffic(
                        prefix, str(address), self._flow(number, header), origin, meant, tenant is not None, service
                    )

    def _services(self, header: Header) -> list[Header]:
        rule = self._rule
        if isinstance(rule, Split) or (rule.reachable and not rule.protocol):
            return [header]
        if rule.protocol and (rule.port or rule.protocol not in WITH_PORTS):
            return [header._replace(protocol=rule.protocol, port=rule.port or 0, ends=Ends.EXACT)]
        return self._context.forwarding.every_service(header, rule.protocol)


def _lost(source: str, destination: str, traffic: list[_Traffic]) -> Violation | None:
    if not (losing := [each for each in traffic if any(end.lost and share for end, share in each.shares.items())]):
        return None
    address, ends = losing[0].address, {end: share for end, share in losing[0].shares.items() if end.lost}
    lost, dropping = sum(ends.values()), dict.fromkeys(end.node for end in ends if end.reason is not Reason.LOOPED)
    where = f"is dropped at {listed(dropping)}" if dropping else "loops"
    what = f"its traffic{losing[0].inside} to {address}{losing[0].service}"
    finding = Finding(
        "expected-reachable",
        Severity.FAILURE,
        (source, *(node for node in dropping if node != source)),
        f"{source} should reach {destination}, but {percent(lost)} of {what} {where}",
        prefixes=_prefixes(losing),
        share=lost,
    )
    first = losing[0]
    drops = (
        Drop(first.flow, first.origin, address, first.tenant, end) for end in ends if end.reason is not Reason.LOOPED
    )
    asked = {each.end.node: Question(each.end.node, address, is_traffic=True, drop=each) for each in drops}
    return Violation(finding, tuple(asked.values()))


def _arrived(source: str, destination: str, leaks: list[tuple[_Traffic, Dispositions]]) -> Violation | None:
    if not leaks:
        return None
    first, share = leaks[0][0], sum(leaks[0][1].values())
    arrives = f"{percent(share)} of its traffic{first.inside} to {first.address}{first.service} arrives"
    finding = Finding(
        "expected-unreachable",
        Severity.FAILURE,
        (source,),
        f"{source} should not reach {destination}, but {arrives}",
        path_to(first.flow, first.origin, next(iter(leaks[0][1]))),
        prefixes=_prefixes([each for each, _ in leaks]),
        share=share,
    )
    return Violation(finding)


def _wrong_shares(shares: dict[str, float], tolerance: float, trace: Trace) -> dict[str, str]:
    return {
        node: f"{node} carries {percent(trace.nodes.get(node, 0))} in place of {percent(share)}"
        for node, share in shares.items()
        if abs(trace.nodes.get(node, 0) - share) > tolerance + _ROUNDING
    }


def _prefixes(traffic: list[_Traffic]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each.prefix for each in traffic))


def _prefixes_of(context: StepContext, name: str) -> list[_Target]:
    """The prefixes that a name means: an endpoint's, or else a node's endpoints', or else the node's addresses."""
    candidates = traffic_endpoints(context.intent, context.endpoints)
    named = [each for each in candidates if each.name == name] or [each for each in candidates if each.node == name]
    prefixes: list[_Target] = [(prefix, endpoint.tenant) for endpoint in named for prefix in endpoint.prefixes]
    own = _addresses_in_vrfs(context, name)
    if any(isinstance(each, DerivedEndpoint) for each in named):
        # A router originates its racks' subnets, but its name means only its own addresses in them.
        served = [(prefix, endpoint) for endpoint in named for prefix in endpoint.prefixes]
        inside = (
            (address, each.tenant)
            for address, vrf in own
            for prefix, each in served
            if each.vrf == vrf and _holds(prefix, address)
        )
        return list(dict.fromkeys(inside)) or prefixes
    return prefixes or [(address, vrf or None) for address, vrf in own]


def _addresses_in_vrfs(context: StepContext, name: str) -> list[tuple[str, str]]:
    state = context.baseline.nodes.get(name)
    held = kernel_addresses(name, state, context.intent.fabric) if state else []
    found = [(host_prefix(own), vrf_of(state.kernel.interfaces, interface)) for interface, own in held if state]
    return found + [(each, "") for each in _addresses_of(context, name)[len(found) :]]


def _holds(prefix: str, address: str) -> bool:
    network = ip_network(prefix)
    return network.prefixlen > 0 and ip_network(address).network_address in network


def _addresses_of(context: StepContext, name: str) -> list[str]:
    state = context.baseline.nodes.get(name)
    addresses = host_addresses(name, state, context.intent.fabric) if state else []
    return [str(ip_network(address.ip)) for address in addresses]


def _require_modelled(traffic: list[_Traffic]) -> None:
    for each in traffic:
        if share := each.share_of(Reason.UNKNOWN):
            what = f"{percent(share)} of the traffic to {each.address}{each.service}"
            details = listed(end.detail for end in each.shares if end.reason is Reason.UNKNOWN)
            raise CannotJudge(f"{what} meets something not modelled: {details}")
