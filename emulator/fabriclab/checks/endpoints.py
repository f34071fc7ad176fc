"""`endpoints`: no mistake removes traffic from what is checked, or gives one address to two places."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

from ..analysis.endpoints import DefaultIntent, default_intent
from ..analysis.explain.origination import why_idle
from ..analysis.forwarding.prefixes import Network, parse_network
from ..analysis.frr.routers import cite, config_of
from ..analysis.intent.addresses import InterfaceAddress, Use, host_addresses, kernel_addresses, ports_under
from ..analysis.intent.origination import idle_networks
from ..analysis.intent.router_graph import DEFAULT_ROUTES, default_lines, spread
from ..common.text import counted, listed
from ..model.expectation import Reach, Split
from ..model.fabric import NodeKind, Port
from ..model.recording import Conditions
from ..model.result import Finding, Severity
from . import registry
from .causes.addresses import colliding, meant_for
from .causes.explained import route_causes
from .causes.lines import config_lines, no_address
from .causes.missing_routes import explain
from .context import StepContext, Verdict, explaining

_DECLARE = "if it is meant to be so, declare `endpoints` in a lab file"
_NOTHING_TO_CHECK = Finding(
    "nothing-to-check",
    Severity.ERROR,
    (),
    "no forwarding was checked: no two nodes have addresses that are meant to reach each other",
    advice="give hosts addresses with exec lines, let routers originate prefixes, or declare `endpoints` in a lab file",
)


_CODES = (
    "duplicate-address", "network-without-route", "no-default-route", "host-without-address", "nothing-to-check",
)  # fmt: skip


@registry.check("endpoints", codes=_CODES)
def check(context: StepContext) -> Verdict:
    findings = list(_duplicate_addresses(context))
    if context.intent.endpoints is None:
        derived = default_intent(context.intent, context.baseline)
        if _is_undisturbed(context):
            findings += (*_idle_networks(context), *_missing_defaults(context, derived))
        if context.previous is None:
            findings += (*_duplicate_subnets(context, derived), *_hosts_without_addresses(context, derived))
    if context.previous is None and not _checks_forwarding(context):
        findings.append(_NOTHING_TO_CHECK)
    count = len(context.endpoints)
    origin = "declared" if context.intent.endpoints is not None else "derived from the configs"
    return Verdict(count if context.reachability.pairs else 0, f"{counted(count, 'endpoint')}, {origin}", (*findings,))


def suggesting_endpoints(finding: Finding) -> Finding:
    if finding.severity is not Severity.FAILURE:
        return finding
    return replace(finding, advice=f"{finding.advice}; {_DECLARE}" if finding.advice else _DECLARE)


def _checks_forwarding(context: StepContext) -> bool:
    steps = (context.record, *(step for scenario in context.recording.scenarios for step in scenario.steps))
    expected = (each for record in steps for each in record.step.expectations)
    announced = (each for record in steps for each in record.snapshot.conditions.announcements if each.reachable)
    return bool(
        context.reachability.pairs
        or context.intent.isolated
        or any(isinstance(each, Reach | Split) for each in expected)
        or any(context.forwarding.plan.sources[parse_network(each.prefix).version] for each in announced)
    )


def _is_undisturbed(context: StepContext) -> bool:
    """Whether no fault is active. During a fault, any route may rightly be missing."""
    now = context.snapshot.conditions
    same_routes = now.announcements == context.baseline.conditions.announcements
    return same_routes and replace(now, reconfigured=(), announcements=()) == Conditions()


def _duplicate_addresses(context: StepContext) -> Iterator[Finding]:
    fabric = context.intent.fabric
    ports: dict[object, dict[str, Port]] = defaultdict(dict)
    addresses: dict[tuple[Port, object], InterfaceAddress] = {}
    for name, state in context.snapshot.nodes.items():
        for interface, address in kernel_addresses(name, state, fabric):
            if fabric.nodes[name].kind is NodeKind.HOST and ports_under(name, interface, state, fabric):
                ports[address.ip][name] = Port(name, interface)
                addresses[Port(name, interface), address.ip] = address
    for ip, holders in ports.items():
        if len(holders) > 1 and not all(_declares(context, name, parse_network(str(ip))) for name in holders):
            yield Finding(
                "duplicate-address",
                Severity.FAILURE,
                tuple(holders),
                f"{listed(holders.values())} have the same address, {ip}",
                cause="traffic and replies for one of them go to the other",
                advice="renumber one; for anycast, put the address on `lo`, or declare it in `endpoints` for each",
                prefixes=(str(parse_network(str(ip))),),
                locations=colliding(context, {port: addresses[port, ip] for port in holders.values()}),
            )


def _declares(context: StepContext, node: str, network: Network) -> bool:
    own = (prefix for each in context.intent.endpoints or () if each.node == node for prefix in each.prefixes)
    return any(network.overlaps(parse_network(prefix)) for prefix in own)


def _duplicate_subnets(context: StepContext, derived: DefaultIntent) -> Iterator[Finding]:
    """Two gateways may serve one rack. Two racks with one subnet each get a part of the traffic for both."""
    gateways: dict[Network, dict[Port, InterfaceAddress]] = defaultdict(dict)
    for name, own in derived.origination.scopes.items():
        for each, scope in own.items():
            if scope and each.use is Use.RACK and each.interface != "lo":
                gateways[each.address.network][Port(name, each.interface)] = each.address
    for subnet, ports in gateways.items():
        if len({port.node for port in ports}) < 2:
            continue
        segments = {port: {port.node} | derived.graph.segment_of(port) for port in ports}
        pairs = [(a, b) for a, b in combinations(ports, 2) if a.node != b.node]
        if apart := [port for a, b in pairs if not segments[a] & segments[b] for port in (a, b)]:
            message = f"{listed(apart)} serve the same subnet, {subnet}, and are not on one segment"
        elif same := [port for a, b in pairs if ports[a] == ports[b] and b.node in segments[a] for port in (a, b)]:
            message = f"{listed(same)} have the same address, {ports[same[0]].ip}, on one segment"
        else:
            continue
        yield Finding(
            "duplicate-address",
            Severity.FAILURE,
            tuple(dict.fromkeys(port.node for port in ports)),
            message,
            cause="traffic for the servers behind one of them also goes to the other",
            advice="renumber one; for anycast, put the prefix on `lo`, or declare it in `endpoints` for each",
            prefixes=(str(subnet),),
            locations=colliding(context, ports),
        )


def _idle_networks(context: StepContext) -> Iterator[Finding]:
    for name, state in context.snapshot.nodes.items():
        for line in idle_networks(state.router) if state.router else ():
            nearest = meant_for(context, name, line.words[1]) if "/" in line.words[1] else None
            seen, lines = nearest or ("", ())
            finding = Finding(
                "network-without-route",
                Severity.FAILURE,
                (name,),
                f"{name}: {cite(context.snapshot, name, line)} originates nothing",
                cause="the router has no route for exactly that prefix" + (f": {seen}" if seen else ""),
                advice="correct the prefix, or add an address or a discard route for it",
                locations=(*config_lines(context.snapshot, name, [line]), *lines),
            )
            with explaining(context):
                hop = why_idle(route_causes(context).explainer.plane, name, line) if line.after("route-map") else None
                if hop and hop.code != finding.code:
                    finding = replace(finding, cause=hop.text, advice=hop.advice, locations=hop.lines)
            yield suggesting_endpoints(finding)


def _missing_defaults(context: StepContext, derived: DefaultIntent) -> Iterator[Finding]:
    """A default route is meant for the neighbours that it is sent to, and through transit routers for those beyond."""
    graph, snapshot = derived.graph, context.snapshot
    for family, prefix in DEFAULT_ROUTES.items():
        senders = {name for name, config in graph.configs.items() if default_lines(config, family)}
        onward = defaultdict(set, {name: graph.neighbors[name] for name in derived.transit.routers - senders})
        lacking: dict[str, str] = {}
        for sender in sorted(senders & snapshot.nodes.keys()):
            meant = spread(_recipients(context, sender, family) & graph.configs.keys(), onward.__getitem__)
            for name in meant.keys() - senders - derived.origination.upstreams - derived.transit.routers:
                if name in snapshot.nodes and not snapshot.nodes[name].kernel.routes_to(prefix):
                    lacking.setdefault(name, sender)
        for sender in dict.fromkeys(lacking.values()):
            nodes = tuple(sorted(name for name in lacking if lacking[name] == sender))
            root = None
            with explaining(context):
                root = explain(context, nodes[0], prefix, always=True)
            finding = Finding(
                "no-default-route",
                Severity.FAILURE,
                nodes,
                f"{sender} originates {prefix}, which does not come to {listed(nodes)}",
                cause=root.cause if root else None,
                advice=(root and root.advice) or "look at the filters between them",
                locations=root.locations if root else (),
                prefixes=(prefix,),
            )
            yield suggesting_endpoints(finding)


def _recipients(context: StepContext, sender: str, family: int) -> set[str]:
    """The peers with an unconditional `default-originate`. One from a `network` line may be filtered on purpose."""
    config = config_of(context.snapshot, sender)
    return {
        session.peer
        for name, session in context.sessions[sender].items()
        if session.peer and session.neighbor.established and family in session.neighbor.negotiated
        if any(
            line.words[2:] == ("default-originate",) and line.ip_version == family
            for line in config.neighbors.get(name, ())
        )
    }


def _hosts_without_addresses(context: StepContext, derived: DefaultIntent) -> Iterator[Finding]:
    fabric, baseline = context.intent.fabric, context.baseline
    hosts = {
        name: {address.version for address in host_addresses(name, state, fabric)}
        for name, state in baseline.nodes.items()
        if fabric.nodes[name].kind is NodeKind.HOST
    }
    usual = {family for families in hosts.values() for family in families}
    served: dict[str, set[int]] = defaultdict(set)
    for name, own in derived.origination.addresses.items():
        for each in own:
            for host in derived.graph.segment_of(Port(name, each.interface)) if each.use is Use.RACK else ():
                served[host].add(each.address.version)
    groups: dict[tuple[Severity, str, str | None], list[str]] = defaultdict(list)
    for name, families in hosts.items():
        state = baseline.nodes[name]
        if not families and any(interface.master for interface in state.kernel.interfaces.values()):
            continue  # a switch built by exec lines
        if missing := (served[name] & usual) - families:
            what = f"IPv{min(missing)} address" if families else "address"
            groups[Severity.FAILURE, what, "its gateway has a subnet for it, and other hosts have theirs"].append(name)
        elif not families and any(
            each.node == name and each.text for each in (*state.problems, *context.recording.notes)
        ):
            cause = "a command that failed or was left out may have been meant to give it one"
            groups[Severity.ERROR, "address", cause].append(name)
        elif not families:
            groups[Severity.WARNING, "address", None].append(name)
    for (severity, what, why), names in groups.items():
        message = f"{listed(names)}: the host has no {what}, so that traffic was not checked"
        advice = "give it one, or declare `endpoints` in a lab file"
        ports = (port for name in names for port in fabric.ports_of[name][:1] if severity is Severity.FAILURE)
        lines = tuple(line for port in ports for line in no_address(baseline, port))
        yield Finding("host-without-address", severity, tuple(names), message, (), why, advice, locations=lines)
