"""`endpoints`: no mistake removes traffic from what is checked, or gives one address to two places."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from ..analysis.endpoints import DefaultIntent, default_intent
from ..analysis.explain.origination import why_idle
from ..analysis.forwarding.prefixes import parse_network
from ..analysis.frr.routers import cite, config_of
from ..analysis.intent.addresses import Use, host_addresses
from ..analysis.intent.devices import is_switch
from ..analysis.intent.origination import idle_networks
from ..analysis.intent.router_graph import DEFAULT_ROUTES, default_lines, spread
from ..common.text import counted, listed
from ..model.expectation import Reach, Split
from ..model.fabric import TEST_SERVER, NodeKind, Port
from ..model.kernel import KernelState
from ..model.recording import Conditions
from ..model.result import Finding, Severity
from . import registry, tenants
from .causes.addresses import meant_for
from .causes.explained import route_causes
from .causes.lines import config_lines, no_address
from .causes.missing_routes import explain
from .context import StepContext, Verdict, explaining
from .duplicates import duplicate_addresses, duplicate_subnets, hijacked_prefixes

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
    "split-subnet", "hijacked-prefix", *tenants.CODES,
)  # fmt: skip


@registry.check("endpoints", codes=_CODES)
def check(context: StepContext) -> Verdict:
    derived, is_first = default_intent(context.intent, context.baseline), context.previous is None
    findings = list(duplicate_addresses(context, derived.tenancy))
    if context.intent.endpoints is None:
        if _is_undisturbed(context):
            findings += (*_idle_networks(context), *_missing_defaults(context, derived))
            findings += _missing_defaults_in_vrfs(context, derived)
        if context.snapshot.conditions.altered:
            findings += hijacked_prefixes(context, derived)
        if is_first:
            findings += (*duplicate_subnets(context, derived), *_hosts_without_addresses(context, derived))
            findings += tenants.of_derived_endpoints(context, derived)
    elif is_first:
        findings += tenants.of_declared_endpoints(context, derived)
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
        or context.intent.isolated_tenants
        or any(isinstance(each, Reach | Split) for each in expected)
        or any(context.forwarding.plan.sources[parse_network(each.prefix).version] for each in announced)
    )


def _is_undisturbed(context: StepContext) -> bool:
    """Whether no fault is active. During a fault, any route may rightly be missing."""
    now = context.snapshot.conditions
    same_routes = now.announcements == context.baseline.conditions.announcements
    return same_routes and replace(now, reconfigured=(), altered=(), announcements=()) == Conditions()


def _idle_networks(context: StepContext) -> Iterator[Finding]:
    for name, state in context.snapshot.nodes.items():
        for line in idle_networks(state.router) if state.router and not context.in_flux.touches(name) else ():
            nearest = meant_for(context, name, line.words[1]) if "/" in line.words[1] and not line.vrf else None
            seen, lines = nearest or ("", ())
            finding = Finding(
                "network-without-route",
                Severity.FAILURE,
                (name,),
                f"{name}: {cite(context.snapshot, name, line)} originates nothing",
                cause=f"{f'its VRF {line.vrf}' if line.vrf else 'the router'} has no route for exactly that prefix"
                + (f": {seen}" if seen else ""),
                advice="correct the prefix, or add an address or a discard route for it",
                locations=(*config_lines(context.snapshot, name, [line]), *lines),
            )
            with explaining(context):
                filtered = line.after("route-map") and not line.vrf
                hop = why_idle(route_causes(context).explainer.plane, name, line) if filtered else None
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
        for sender in sorted(senders & snapshot.nodes.keys() - {*context.in_flux.nodes}):
            recipients = _recipients(context, sender, family) & graph.configs.keys()
            meant = spread(recipients - _in_vrfs(derived, sender), onward.__getitem__)
            for name in meant.keys() - senders - derived.origination.upstreams - derived.transit.routers:
                if (
                    name in snapshot.nodes
                    and name not in context.in_flux.nodes
                    and not snapshot.nodes[name].kernel.routes_to(prefix)
                ):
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


def _in_vrfs(derived: DefaultIntent, router: str) -> set[str]:
    """The routers to which a router is cabled only by their tenants' ports."""
    fabric = derived.graph.fabric
    peers = {fabric.peer_of[port] for port in fabric.ports_of[router]}
    return {far.node for far in peers & derived.tenancy.edge} - derived.graph.neighbors[router]


def _missing_defaults_in_vrfs(context: StepContext, derived: DefaultIntent) -> Iterator[Finding]:
    """`default-originate` in EVPN is meant for all of a tenant's routers; an outside router's, for its peers."""
    snapshot, routers = context.snapshot, defaultdict[str, list[str]](list)
    for name, vrf, _ in (each.home for each in derived.members.values() if each.home.vrf and not each.addresses):
        routers[vrf] += [name] if name in snapshot.nodes and name not in context.in_flux.nodes else []
    for family, prefix in DEFAULT_ROUTES.items():
        meant: dict[str, dict[str, list[str]]] = defaultdict(dict)
        for name in derived.tenancy.vrfs:
            for line in config_of(snapshot, name).find("default-originate", f"ipv{family}"):
                meant[line.vrf or ""][name] = routers[line.vrf or ""]
        for name, own in derived.tenancy.outside.items():
            peers = (
                _recipients(context, name, family) & _in_vrfs(derived, name) if name in derived.graph.configs else ()
            )
            if len(own) == 1 and peers:
                meant[own[0]][name] = sorted(each for each in peers if each in snapshot.nodes)
        for vrf, senders in meant.items():
            for sender, names in senders.items():
                lacking = [
                    x for x in names if x not in senders and not _has_learned(snapshot.nodes[x].kernel, prefix, vrf)
                ]
                if lacking and sender not in context.in_flux.nodes:
                    message = f"{sender} originates {prefix} in tenant {vrf}, which does not come to {listed(lacking)}"
                    advice = "look at the route targets and filters between them"
                    finding = Finding("no-default-route", Severity.FAILURE, (*lacking,), message, advice=advice)
                    yield suggesting_endpoints(replace(finding, prefixes=(prefix,)))


def _has_learned(kernel: KernelState, prefix: str, vrf: str) -> bool:
    """Many VRFs have an unreachable default route of their own, with the highest metric."""
    return any(group.type == "unicast" for group in kernel.routes_to(prefix, vrf))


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
        if fabric.nodes[name].kind is NodeKind.HOST and fabric.nodes[name].role != TEST_SERVER
    }
    usual = {family for families in hosts.values() for family in families}
    served: dict[str, set[int]] = defaultdict(set)
    origination, subnets = derived.origination, defaultdict(list)
    for name, own in (*origination.addresses.items(), *((name, own) for (name, _), own in origination.in_vrfs.items())):
        for each in own:
            if each.use is Use.RACK:
                subnets[Port(name, each.interface)].append(each.address.network)
    for port, networks in subnets.items():
        for host in derived.graph.segment_of(port):
            # A trunk may carry VLANs that its host has no part in.
            held = [a.network for each in derived.tenancy.attachments.get(host, ()) for a in each.addresses]
            if not held or not set(held).isdisjoint(networks):
                served[host].update(network.version for network in networks)
    groups: dict[tuple[Severity, str, str | None], list[str]] = defaultdict(list)
    for name, families in hosts.items():
        state = baseline.nodes[name]
        if not families and is_switch(state.kernel):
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
