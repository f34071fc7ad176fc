"""Why traffic is dropped at a node, and why that node lacks the route.

A missing route stopped at some session between the routers that have it and those that lack it. A broken session
is blamed before a filter, because the filter may be doing what its author meant.
"""

from collections.abc import Iterator
from ipaddress import ip_network

from ...analysis.endpoints import default_intent
from ...analysis.forwarding.flow import Disposition, Reason
from ...analysis.forwarding.reachability import Undelivered
from ...analysis.frr.config import Statement
from ...analysis.frr.references import undefined_references
from ...analysis.frr.routers import advertised, bgp_of, cite, config_of, router_of, valid_paths
from ...analysis.frr.sessions import DownReason, Session
from ...analysis.intent.addresses import parse_addresses
from ...analysis.intent.origination import idle_networks
from ...common.text import listed
from ...model.bgp import BgpPath
from ..config import competing_default_route
from ..context import Cause, StepContext
from .outside_bgp import after_bgp, before_bgp, with_lines
from .sessions import bgpd_off, family_not_activated, missing_policy, why_down

STALE_AGGREGATE = "stale-aggregate"

# Each search for a root cause may visit every router. Beyond this many visits, a drop is reported without one.
_VISITS = 100_000
_ADVICE = {
    Reason.DISCARD_RULE: "remove the rule, or narrow it",
    Reason.FORWARDING_OFF: "turn forwarding on: `ip forwarding` and `ipv6 forwarding` in frr.conf, or the sysctls",
    Reason.RP_FILTER: "route the source back through that interface, or set rp_filter to 0 there and for `all`",
    Reason.LINK_DOWN: "let a routing protocol withdraw the route, or turn graceful restart off",
    Reason.NO_NEIGHBOR: "check the addresses and ARP settings at both ends, and the cabling",
    Reason.INJECTED_DROP: "drain the link, or let BFD take it down",
    Reason.MISDELIVERED: "give the address to one node only",
}
_FILTERS = ("route-map", "prefix-list", "filter-list", "distribute-list")
_ALREADY_THERE = ("File exists", "already assigned")


class DropCauses:
    def __init__(self, context: StepContext) -> None:
        self._context = context
        self._searches_left = _VISITS // len(context.intent.fabric.nodes)
        self._known: dict[tuple[Disposition, int], Cause] = {}

    def of(self, undelivered: Undelivered, disposition: Disposition) -> Cause:
        key = disposition, undelivered.classes[0]
        if key not in self._known:
            self._known[key] = with_lines(self._context, self._find(*key), *key)
        return self._known[key]

    def aggregate_over(self, node: str, prefix: str) -> str | None:
        """The longest aggregate of a node that holds a prefix."""
        bgp = bgp_of(self._context.snapshot, node)
        declared = {each.prefix for each in self._context.intent.aggregates if each.node == node}
        network = ip_network(prefix)
        for outer in (str(network.supernet(new_prefix=length)) for length in reversed(range(network.prefixlen))):
            if outer in declared or (bgp and any(path.aggregate for path in bgp.paths.get(outer, ()))):
                return outer
        return None

    def _find(self, disposition: Disposition, number: int) -> Cause:
        node, plan = disposition.node, self._context.forwarding.plan
        claim = plan.claims[number]
        owned = plan.tree.networks[claim.prefix if claim else number]
        if disposition.reason is Reason.NO_NEIGHBOR and claim:
            owners = (owner.node for owner in claim.owners if owner.node in self._context.snapshot.nodes)
            if cause := next(filter(None, (failed_exec(self._context, owner) for owner in owners)), None):
                return cause
        if disposition.reason in _ADVICE:
            return Cause(disposition.reason.value, disposition.detail, _ADVICE[disposition.reason], (node,))
        if disposition.reason is Reason.LEFT_LAB:
            return self._search(node, str(owned)) or Cause("left-lab", disposition.detail, None, (node,))
        if disposition.reason is Reason.NO_ROUTE:
            return self._search(node, str(owned)) or Cause("no-route", "there is no route to it there")
        discard = Cause("discard-route", f"{node} has a discard route for {disposition.detail}", "remove it", (node,))
        if ip_network(disposition.detail).prefixlen > owned.prefixlen:
            return discard
        if self.aggregate_over(node, str(owned)):
            root = self._search(node, str(owned))
            if root and root.code == "not-originated":  # No way of aggregating would help.
                return root
            return Cause(STALE_AGGREGATE, "", self._aggregate_advice(node), (node,))
        return discard if disposition.detail == str(owned) else self._search(node, str(owned)) or discard

    def _search(self, node: str, prefix: str) -> Cause | None:
        self._searches_left -= 1
        return explain(self._context, node, prefix) if self._searches_left >= 0 else None

    def _aggregate_advice(self, node: str) -> str:
        if any(each.node == node and each.condition == "any" for each in self._context.intent.aggregates):
            return "policy.aggregation.mode: conditional"
        return f"advertise the aggregate only while {node} has all of its parts, or give {node} a backup path"


def explain(context: StepContext, node: str, prefix: str) -> Cause | None:
    if node not in context.snapshot.nodes:
        return None
    return (
        _competing_default(context, node)
        or bgpd_off(context, node)
        or before_bgp(context, node, prefix)
        or _Search(context, prefix).explain(node)
        or _lost_loopback(context, prefix)
        or (None if bgp_of(context.snapshot, node) else failed_exec(context, node))
        or after_bgp(context, node, prefix)
    )


def failed_exec(context: StepContext, node: str) -> Cause | None:
    """The first `exec` line that was to add an address or a route, and failed."""
    for problem in context.snapshot.nodes[node].problems:
        needless = any(phrase in problem.cause for phrase in _ALREADY_THERE)
        if problem.kind == "failed-exec" and {"add", "replace"} & set(problem.text.split()) and not needless:
            where = f" ({problem.location})" if problem.location else ""
            cause = f"the exec line `{problem.text}`{where} failed on {node}: {problem.cause}"
            return Cause("failed-exec", cause, "correct the line", (node,))
    return None


def _lost_loopback(context: StepContext, prefix: str) -> Cause | None:
    if context.intent.endpoints is None:
        for name, meant in default_intent(context.intent, context.baseline).origination.lost_loopbacks.items():
            if str(meant.address) == prefix:
                cause = f"{meant.address.ip} is {name}'s router ID; its peers have theirs on a loopback, and it has not"
                return Cause("not-originated", cause, f"add {prefix} to `lo` on {name}", (name,))
    return None


def _competing_default(context: StepContext, node: str) -> Cause | None:
    finding = competing_default_route(context, node)
    return Cause(finding.code, f"on {node}, {finding.message}", finding.advice, (node,)) if finding else None


class _Search:
    def __init__(self, context: StepContext, prefix: str) -> None:
        self._context = context
        self._snapshot = context.snapshot
        self._network = ip_network(prefix, strict=False)
        self._covering = [str(self._network.supernet(new_prefix=n)) for n in range(self._network.prefixlen, 0, -1)]

    def explain(self, node: str) -> Cause | None:
        if self._held(node):
            return self._not_installed(node)
        lacking, border = self._walk(node)
        broken = (self._broken(session) for session in border)
        unoriginated = (self._not_originated(name) for name in lacking if bgp_of(self._snapshot, name))
        stopped = (self._stopped(session) for session in border if session.neighbor.established)
        return next((cause for causes in (broken, unoriginated, stopped) for cause in causes if cause), None)

    def _held(self, node: str | None) -> tuple[str, BgpPath] | None:
        """The longest BGP route that leads to the prefix. A router's own aggregate leads nowhere."""
        for prefix in self._covering:
            for path in valid_paths(self._snapshot, node, prefix):
                if path.best and not path.aggregate and not (path.neighbor is None and path.local_preference == 0):
                    return prefix, path
        return None

    def _walk(self, start: str) -> tuple[list[str], list[Session]]:
        """The routers around `start` that lack the route, and their sessions to those that have it; nearest first."""
        lacking, seen, border = [start], {start}, []
        for node in lacking:
            for peer, session in self._sessions_of(node):
                if session.down_reason is DownReason.CUT:
                    continue
                if self._held(peer) or self._owns_without_bgp(peer):
                    border.append(session)
                elif peer not in seen and peer in self._snapshot.nodes:
                    seen.add(peer)
                    lacking.append(peer)
        return lacking, border

    def _sessions_of(self, node: str) -> Iterator[tuple[str, Session]]:
        """Each peer and its session. This includes sessions that only the node at the far end of a cable has."""
        fabric, sessions = self._context.intent.fabric, self._context.sessions
        yield from ((session.peer, session) for session in sessions[node].values() if session.peer)
        cabled = {fabric.peer_of[port].node for port in fabric.ports_of[node]}
        for peer in sorted(cabled - {session.peer for session in sessions[node].values()}):
            yield from ((peer, session) for session in sessions[peer].values() if session.peer == node)

    def _owns_without_bgp(self, node: str) -> bool:
        return bool(router_of(self._snapshot, node)) and not bgp_of(self._snapshot, node) and any(self._subnets(node))

    def _broken(self, session: Session) -> Cause | None:
        neighbor, peer, family = session.neighbor, session.peer or "", self._network.version
        if not neighbor.established:
            if session.down_reason is DownReason.SHUTDOWN:
                cause = f"the session between {session.node} and {peer} is shut down"
                return Cause("neighbor-shutdown", cause, "remove the `shutdown`", (session.node, peer))
            return why_down(self._context, session) if session.should_be_up else None
        if not session.mirror:
            return None
        if family not in neighbor.negotiated:
            return family_not_activated(self._context, peer if family in neighbor.families else session.node, family)
        if "out" in session.mirror.lacks_policy:
            return missing_policy(self._context, peer, family)
        if "in" in neighbor.lacks_policy:
            return missing_policy(self._context, session.node, family)
        return self._undefined(peer, session.mirror.name, "out") or self._undefined(session.node, neighbor.name, "in")

    def _undefined(self, node: str, neighbor: str, direction: str) -> Cause | None:
        for line in self._filters(node, neighbor, direction):
            for reference in undefined_references(config_of(self._snapshot, node)):
                if reference.statement == line or reference.statement.within("route-map", line.words[3]):
                    used = cite(self._snapshot, node, reference.statement)
                    cause = f"{node} has {used}, but never defines {reference.kind} {reference.name}"
                    return Cause("undefined-policy", cause, "define it, or correct the name", (node,))
        return None

    def _stopped(self, session: Session) -> Cause | None:
        """Why the route does not cross a session that is up, although the peer has it."""
        held = self._held(session.peer)
        if not held or not session.peer or not session.mirror:
            return None
        prefix, path = held
        sender = self._context.sessions[session.peer][session.mirror.name]
        if prefix in advertised(self._snapshot, sender):
            return self._refused(session, prefix, path)
        return self._not_sent(sender, path)

    def _not_sent(self, session: Session, path: BgpPath) -> Cause | None:
        node = session.node
        source = self._context.sessions[node].get(path.neighbor or "")
        if source and self._internal(source) and self._internal(session):
            config = config_of(self._snapshot, node)
            if not any(config.neighbor_setting(s.neighbor.name, "route-reflector-client") for s in (source, session)):
                cause = f"{node} learned the route by iBGP, and passes it to no other iBGP neighbour"
                return Cause(
                    "ibgp-not-reflected", cause, f"make {node} a route reflector, or mesh the routers", (node,)
                )
        return self._filtered(session, "out")

    def _refused(self, session: Session, prefix: str, path: BgpPath) -> Cause | None:
        node, bgp = session.node, bgp_of(self._snapshot, session.node)
        if not bgp:
            return None
        if any(own.neighbor == session.neighbor.name and not own.valid for own in bgp.paths.get(prefix, ())):
            cause = f"{node} has the route from {session.peer}, but no route to its next hop"
            advice = f"add `next-hop-self` on {session.peer}, or carry the next hop in the IGP"
            return Cause("next-hop-unreachable", cause, advice, (node,))
        allowed = config_of(self._snapshot, node).neighbor_setting(session.neighbor.name, "allowas-in")
        if bgp.asn in path.as_path and not allowed:
            members = self._members(bgp.asn)
            cause = f"AS {bgp.asn} ({listed(members)}) refuses a route that has already passed through it"
            return Cause("as-path-loop", cause, "give the routers different ASNs, or use `allowas-in`", members)
        return self._filtered(session, "in")

    def _filtered(self, session: Session, direction: str) -> Cause | None:
        for line in self._filters(session.node, session.neighbor.name, direction)[:1]:
            cause = f"{session.node} filters the route with {cite(self._snapshot, session.node, line)}"
            return Cause("route-filtered", cause, f"permit the prefix in {line.words[3]}", (session.node,))
        return None

    def _filters(self, node: str, neighbor: str, direction: str) -> list[Statement]:
        return [
            line
            for line in config_of(self._snapshot, node).neighbors.get(neighbor, ())
            if line.words[2] in _FILTERS and line.words[4:] == (direction,) and line.ip_version == self._network.version
        ]

    def _internal(self, session: Session) -> bool:
        return session.neighbor.remote_asn == config_of(self._snapshot, session.node).asn

    def _not_originated(self, node: str) -> Cause | None:
        for subnet in self._subnets(node):
            if idle := self._idle_network(config_of(self._snapshot, node).asn):
                return idle
            cause = f"{node} is attached to {subnet}, but does not originate it in BGP"
            return Cause("not-originated", cause, f"add `network {subnet}` on {node}", (node,))
        if config_of(self._snapshot, node).find(
            "ip" if self._network.version == 4 else "ipv6", "route", str(self._network)
        ):
            cause = f"{node} has a static route for {self._network}, but does not originate it in BGP"
            return Cause("not-originated", cause, f"add `network {self._network}` on {node}", (node,))
        return None

    def _idle_network(self, asn: int | None) -> Cause | None:
        """A line in the owner's AS that was meant to cover the prefix."""
        for node in self._members(asn):
            router = router_of(self._snapshot, node)
            for line in idle_networks(router) if router else ():
                if self._network.network_address in ip_network(line.words[1], strict=False):
                    cause = f"{cite(self._snapshot, node, line)} originates nothing, since {node} has no such route"
                    return Cause("network-without-route", cause, f"add a discard route for it on {node}", (node,))
        return None

    def _members(self, asn: int | None) -> tuple[str, ...]:
        return tuple(node for node in self._snapshot.nodes if config_of(self._snapshot, node).asn == asn)

    def _subnets(self, node: str) -> Iterator[str]:
        for interface in self._snapshot.nodes[node].kernel.interfaces.values():
            for address in parse_addresses(interface.addresses):
                if interface.carrier and self._network.network_address in address.network:
                    yield str(address.network)

    def _not_installed(self, node: str) -> Cause | None:
        router, held = router_of(self._snapshot, node), self._held(node)
        if not router or not held or held[0] not in router.unsynced:
            return None
        cause = f"FRR on {node} shows the route as installed, but the kernel does not hold it that way"
        return Cause("kernel-out-of-sync", cause, "add `no zebra nexthop kernel enable`", (node,))
