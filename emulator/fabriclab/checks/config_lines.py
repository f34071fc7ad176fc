"""Lines that FRR accepts and that still do nothing, or that do something which is not modelled."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from ipaddress import ip_address

from ..analysis.frr.config import FrrConfig, Statement, parse_config
from ..analysis.frr.references import lines_by_daemon, references, serves_platform, undefined_references
from ..analysis.frr.routers import place
from ..analysis.intent.origination import idle_networks
from ..model.fabric import Port
from ..model.kernel import MAIN_TABLE, MANAGEMENT_INTERFACE
from ..model.recording import NodeState, RouterState
from ..model.result import Finding, Severity
from .base import StepContext

_MANAGEMENT_VRFS = ("mgmt", "management")
_NOT_AWAITED = ("ripd", "ripngd", "babeld", "eigrpd", "fabricd", "ldpd", "vrrpd")
_DEFAULT_ROUTES = ("0.0.0.0/0", "::/0")

_Found = Iterator[tuple[Finding, Statement | None]]


@dataclass(frozen=True)
class Remark:
    """A finding about one node, worded without the node, so that those of many nodes can be merged."""

    finding: Finding
    node: str
    place: str = ""


def remarks(context: StepContext, node: str) -> Iterator[Remark]:
    state = context.snapshot.nodes[node]
    if finding := competing_default_route(context, node):
        yield Remark(finding, node)
    if not (router := state.router):
        return
    config = parse_config(router.config)
    found = [*_undefined(config), *_unmodelled(config, state), *_not_awaited(config, router)]
    crashed = any(name == node for name, _ in context.snapshot.conditions.crashed)
    if not crashed and node not in context.snapshot.deaths:
        found += [*_without_daemon(config, router), *_not_loaded(config, router, state)]
    if context.previous is None and context.intent.endpoints is not None:
        found += _networks_without_routes(router)
    for finding, statement in found:
        if statement:
            yield Remark(replace(finding, lines=(statement.text,)), node, place(router, statement))
        else:
            yield Remark(finding, node)


def competing_default_route(context: StepContext, node: str) -> Finding | None:
    """The management network's default route is in force on a node that was given one of its own."""
    state = context.snapshot.nodes[node]
    if MANAGEMENT_INTERFACE not in state.kernel.interfaces or MAIN_TABLE not in state.kernel.tables:
        return None
    if Port(node, MANAGEMENT_INTERFACE) in context.intent.fabric.link_at:
        return None
    for prefix in _DEFAULT_ROUTES:
        groups = [group for found, group in state.kernel.tables[MAIN_TABLE].routes() if found == prefix]
        managed = groups and any(hop.interface == MANAGEMENT_INTERFACE for hop in groups[0].hops)
        if managed and (len(groups) > 1 or _offered_default(state, prefix)):
            return Finding(
                "management-default-route",
                Severity.WARNING,
                (),
                f"the lab's default route {prefix} loses to the management network's, on {MANAGEMENT_INTERFACE}",
                advice="use `ip route replace default`, or run `ip route del default` first",
            )
    return None


def _offered_default(state: NodeState, prefix: str) -> bool:
    failed = [problem.text for problem in state.problems if problem.kind == "failed-exec"]
    if any(" add default " in text and (":" in text) == (":" in prefix) for text in failed):
        return True
    router = state.router
    if not router:
        return False
    static = any(line.words[1:3] == ("route", prefix) for line in parse_config(router.config).statements)
    return static or any(path.neighbor for path in (router.bgp.paths.get(prefix, ()) if router.bgp else ()))


def _without_daemon(config: FrrConfig, router: RouterState) -> _Found:
    for daemon, lines in lines_by_daemon(config).items():
        if daemon not in router.daemons:
            message = f"{daemon} is not running, so FRR ignores `{lines[0].text}` and every other line for it"
            advice = f"set {daemon}=yes in the node's daemons file"
            yield Finding("daemon-not-running", Severity.FAILURE, (), message, advice=advice), lines[0]


def _not_awaited(config: FrrConfig, router: RouterState) -> _Found:
    for daemon, lines in lines_by_daemon(config).items():
        if daemon in _NOT_AWAITED and daemon in router.daemons:
            finding = Finding(
                "protocol-not-awaited",
                Severity.ERROR,
                (),
                f"fabriclab cannot tell when {daemon} has converged, so it may have judged the lab too early",
                advice="waive protocol-not-awaited to accept that",
            )
            yield finding, lines[0]


def _undefined(config: FrrConfig) -> _Found:
    used_maps = {reference.name for reference in references(config) if reference.kind == "route-map"}
    for reference in undefined_references(config):
        line = reference.statement
        idle = line.within("route-map") and line.block[1] not in used_maps
        effect = "an undefined list matches nothing"
        if "advertise-map" in line.words:
            effect = "FRR then advertises as if there were no condition"
        elif reference.kind == "route-map":
            effect = "an undefined route-map permits nothing"
        finding = Finding(
            "undefined-policy",
            Severity.WARNING if idle else Severity.FAILURE,
            (),
            f"{reference.kind} {reference.name} is used but never defined",
            cause=f"it does no harm yet, because nothing uses route-map {line.block[1]}" if idle else effect,
            advice=f"define `{reference.kind} {reference.name}`, or correct the name",
        )
        yield finding, line


def _not_loaded(config: FrrConfig, router: RouterState, state: NodeState) -> _Found:
    """A rejected line explains a missing neighbour well enough."""
    rejected = (problem.text for problem in state.problems if problem.kind == "rejected-line")
    if "bgpd" not in router.daemons or not all(map(serves_platform, rejected)):
        return
    if router.bgp:
        loaded = {_canonical(neighbor.name) for neighbor in router.bgp.neighbors}
        lost = [lines[0] for name, lines in config.neighbors.items() if _canonical(name) not in loaded]
    else:
        lost = list(config.bgp.statements)
    if lost:
        finding = Finding(
            "config-not-loaded",
            Severity.FAILURE,
            (),
            f"bgpd runs without `{lost[0].text}`",
            cause="the config was loaded before bgpd was ready, which varies from start to start, or has changed since",
            advice="load the config only once every daemon answers, as FRR's own start-up does",
        )
        yield finding, lost[0]


def _canonical(neighbor: str) -> str:
    try:
        return str(ip_address(neighbor))
    except ValueError:
        return neighbor


def _networks_without_routes(router: RouterState) -> _Found:
    for line in idle_networks(router):
        finding = Finding(
            "network-without-route",
            Severity.WARNING,
            (),
            f"`{line.text}` originates nothing",
            cause="the router has no route for exactly that prefix",
            advice="correct the prefix, or add an address or a discard route for it",
        )
        yield finding, line


def _unmodelled(config: FrrConfig, state: NodeState) -> _Found:
    vrfs: dict[str, Statement | None] = {
        interface.name: None for interface in state.kernel.interfaces.values() if interface.kind == "vrf"
    }
    vrfs.update({line.vrf: line for line in reversed(config.statements) if line.vrf})
    for name, line in vrfs.items():
        harmless = name.lower() in _MANAGEMENT_VRFS
        message = f"VRF {name} is not modelled: its neighbours and routes were not checked"
        yield _not_modelled("vrf-not-modelled", Severity.WARNING if harmless else Severity.ERROR, message), line
    for line in config.find("address-family", "l2vpn", "evpn")[:1]:
        message = "EVPN is not modelled: its routes and tunnels were not checked"
        yield _not_modelled("evpn-not-modelled", Severity.ERROR, message), line


def _not_modelled(code: str, severity: Severity, message: str) -> Finding:
    return Finding(code, severity, (), message, advice=f"waive {code} to accept a verdict on the default VRF alone")
