"""Why a BGP session is down, or is up and carries nothing. Both ends of a session give the same cause."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from ...analysis.frr.config import Statement, parse_asn
from ...analysis.frr.routers import bgp_of, config_of, router_of
from ...analysis.frr.sessions import Session
from ...analysis.targets import target_nodes
from ...common.text import listed
from ...model.result import Loss
from ...model.scenario import Fail, FaultMode
from ..context import Cause, StepContext
from . import peering
from .lines import Lines, block, config_lines, either, family_block, lacking
from .peering import both_ends, own_lines, setting

_Diagnosis = Callable[[StepContext, Session], Cause | None]


def why_down(context: StepContext, session: Session) -> Cause:
    ends = both_ends(context, session)
    for diagnose in _DIAGNOSES:
        for end in ends:
            if cause := diagnose(context, end):
                return cause
    nodes = tuple(sorted({session.node, session.peer or session.node}))
    reports = (
        f"{end.node} is in {end.neighbor.state} ({end.neighbor.last_reset or 'no reason given'})" for end in ends
    )
    show = f"show bgp {f'vrf {ends[0].vrf} ' if ends[0].vrf else ''}neighbors {ends[0].neighbor.name}"
    advice = f"ask FRR: fabriclab exec LAB {ends[0].node} -- vtysh -c '{show}'"
    return Cause("session-down", f"the cause is unknown: {'; '.join(reports)}", advice, nodes)


def last_words(context: StepContext, session: Session) -> str:
    """FRR's last notification and last log line about a session that is down."""
    ends = both_ends(context, session)
    notified = [end for end in ends if "Notification" in end.neighbor.last_reset]
    said = [f"{end.node} reports `{end.neighbor.last_reset}`" for end in notified[:1]]
    # FRR logs a failed start of the state machine for every unnumbered neighbour.
    logged = [end for end in ends if end.neighbor.last_log and "[FSM]" not in end.neighbor.last_log]
    return "; ".join([*said, *(f"{end.node} logged `{end.neighbor.last_log}`" for end in logged[:1])])


def bgpd_off(context: StepContext, node: str) -> Cause | None:
    router = router_of(context.snapshot, node)
    if not router or "bgpd" in router.daemons or not config_of(context.snapshot, node).instances:
        return None
    if node in context.snapshot.deaths or (node, "bgpd") in context.snapshot.conditions.crashed:
        return Cause("daemon-not-running", f"bgpd on {node} has died", None, (node,))
    advice = f"set bgpd=yes in {node}'s daemons file"
    return Cause("daemon-not-running", f"{node} has a BGP config, but does not run bgpd", advice, (node,))


def missing_policy(context: StepContext, node: str, family: int | None, vrf: str = "") -> Cause:
    """The family None is EVPN."""
    snapshot = context.snapshot
    config = config_of(snapshot, node, vrf)
    stated = config.bgp.find("bgp", "ebgp-requires-policy")
    advice = "attach a route-map in each direction, or add `no bgp ebgp-requires-policy`"
    return Cause(
        "missing-policy",
        f"{node} has no policy for these eBGP neighbours, and FRR's traditional profile then passes no routes",
        advice if stated else f"{advice}, or start the config with `frr defaults datacenter`",
        (node,),
        (
            *lacking(family_block(snapshot, node, family, vrf)),
            *config_lines(snapshot, node, stated or config.find("frr", "defaults", "traditional")),
        ),
    )


def family_name(family: int | None) -> str:
    return f"IPv{family}" if family else "EVPN"


def family_not_activated(context: StepContext, node: str, family: int | None, vrf: str = "") -> Cause:
    """The family None is EVPN."""
    config = config_of(context.snapshot, node, vrf)
    turned_off = (line for line in config.bgp.find("no", "neighbor") if "activate" in line.words)
    in_family = (line for line in turned_off if line.ip_version == (family or 0))
    words = f"ipv{family} unicast" if family else "l2vpn evpn"
    return Cause(
        "family-not-negotiated",
        f"{node} has not activated {family_name(family)} for its neighbour{f' in VRF {vrf}' if vrf else ''}",
        f"add `neighbor ... activate` under `address-family {words}` on {node}",
        (node,),
        config_lines(context.snapshot, node, in_family) or lacking(family_block(context.snapshot, node, family, vrf)),
    )


def shutdown_lines(context: StepContext, session: Session) -> Lines:
    return tuple(
        line
        for end in both_ends(context, session)
        if end.neighbor.shutdown
        for line in own_lines(context, end, "shutdown")
        or config_lines(
            context.snapshot, end.node, config_of(context.snapshot, end.node, end.vrf).find("bgp", "shutdown")
        )
    )


def no_graceful_restart(context: StepContext) -> Cause | None:
    """Why a restart of bgpd lost traffic, if the router or a peer of it does not keep routes meanwhile."""
    snapshot = context.snapshot
    for node in _restarted(context):
        config = config_of(snapshot, node)
        per_neighbor = any("graceful-restart" in line.words[2:] for line in config.bgp.find("neighbor"))
        options = {line.words[2:3] for line in config.find("bgp", "graceful-restart")}
        lines = lacking(block(snapshot, node, "router", "bgp"))
        if lines and () not in options and not per_neighbor:
            text = f"{node} lacks `bgp graceful-restart`, so its routes are withdrawn while bgpd restarts"
            advice = f"add `bgp graceful-restart` and `bgp graceful-restart preserve-fw-state` on {node}"
            return Cause("over-budget", text, advice, (node,), lines)
        for peer in sorted({each.peer for each in context.sessions[node].values() if each.peer}):
            if off := config_of(snapshot, peer).find("bgp", "graceful-restart-disable"):
                text = f"{peer} has `bgp graceful-restart-disable`, so it drops the routes of {node} at once"
                return Cause("over-budget", text, "remove that line", (peer,), config_lines(snapshot, peer, off))
    return None


def restarted_too_soon(context: StepContext, losses: Sequence[Loss]) -> str | None:
    """Why a graceful restart lost traffic that it would keep in a network that has been up for a while.

    FRR deletes its stale routes as soon as a neighbour says that it has just started too.
    """
    dropping = {node for loss in losses for node in loss.nodes}
    if not dropping or not dropping <= set(_restarted(context)) or no_graceful_restart(context):
        return None
    young = []
    for node in sorted(dropping):
        peers = [
            each.peer or each.neighbor.name for each in context.sessions[node].values() if each.neighbor.just_started
        ]
        if not peers or not config_of(context.snapshot, node).find("bgp", "graceful-restart", "preserve-fw-state"):
            return None
        young += peers
    return (
        f"{listed(dict.fromkeys(young))} had been up for less than two minutes, "
        f"so FRR deleted the stale routes of {listed(sorted(dropping))} before it had new ones"
    )


def _restarted(context: StepContext) -> Sequence[str]:
    """The nodes whose bgpd this step restarts."""
    action = context.record.step.action
    if not isinstance(action, Fail) or action.mode is not FaultMode.RESTART or action.daemon != "bgpd":
        return ()
    return tuple(target_nodes(action.target, context.intent))


def _peer_bgpd_off(context: StepContext, end: Session) -> Cause | None:
    return bgpd_off(context, end.peer) if end.peer else None


def _no_router_id(context: StepContext, end: Session) -> Cause | None:
    bgp = bgp_of(context.snapshot, end.node, end.vrf)
    if not bgp or bgp.router_id not in ("", "0.0.0.0"):
        return None
    cause = f"{end.node} has no router ID, and no IPv4 address to take one from"
    lines = lacking(block(context.snapshot, end.node, "router", "bgp", vrf=end.vrf))
    return Cause("no-router-id", cause, f"add `bgp router-id A.B.C.D` on {end.node}", (end.node,), lines)


def _same_router_id(context: StepContext, end: Session) -> Cause | None:
    """Routers of different ASes may share an ID (RFC 6286), so FRR must have refused it."""
    own, far = bgp_of(context.snapshot, end.node, end.vrf), bgp_of(context.snapshot, end.peer, end.peer_vrf)
    if not own or not far or not end.peer or end.peer == end.node or own.router_id != far.router_id:
        return None
    if own.asn != far.asn and "Bad BGP Identifier" not in last_words(context, end):
        return None
    ends = sorted(((end.node, end.vrf), (end.peer, end.peer_vrf)))
    nodes = tuple(node for node, _ in ends)
    sides = (
        config_lines(context.snapshot, node, config_of(context.snapshot, node, vrf).bgp.find("bgp", "router-id")[-1:])
        or lacking(block(context.snapshot, node, "router", "bgp", vrf=vrf))
        for node, vrf in ends
    )
    text = f"{' and '.join(nodes)} have the same router ID, {own.router_id}"
    return Cause("duplicate-router-id", text, "give each its own `bgp router-id`", nodes, either(*sides))


def _over_limit(context: StepContext, end: Session) -> Cause | None:
    line = setting(context, end, "maximum-prefix")
    if not line or not (end.neighbor.over_limit or "Reached received prefix count" in end.neighbor.last_reset):
        return None
    text = f"{end.peer or end.neighbor.name} sent {end.node} more prefixes than `{line.text}` allows"
    advice = "raise the limit, or filter what is sent; then clear the session"
    return Cause("prefix-limit", text, advice, (end.node,), config_lines(context.snapshot, end.node, [line]))


def _swapped_cables(context: StepContext, end: Session) -> Cause | None:
    """Two neighbours each have the AS that the other should have."""
    wanted, found = _configured_asn(context, end), _peer_asn(context, end)
    if wanted is None or wanted == found or not end.port:
        return None
    for other in context.sessions_in(end.vrf)[end.node].values():
        if other.port and (_configured_asn(context, other), _peer_asn(context, other)) == (found, wanted):
            first, second = sorted((end, other), key=lambda session: session.neighbor.name)
            cause = f"{first.port} runs to {first.peer} and {second.port} to {second.peer}, the reverse of the config"
            lines = (*own_lines(context, first, "remote-as"), *own_lines(context, second, "remote-as"))
            return Cause("miscabled", cause, "swap the two cables, or the two `remote-as` lines", (end.node,), lines)
    return None


def _no_remote_as(context: StepContext, end: Session) -> Cause | None:
    config = config_of(context.snapshot, end.node, end.vrf)
    group = config.neighbor_setting(end.neighbor.name, "peer-group")
    line = setting(context, end, "remote-as")
    if not group or (line and line.line not in peering.rejected_lines(context, end.node)):
        return None
    name = group.after("peer-group")
    text = f"{end.node} has no `remote-as` in force for its neighbours in peer group {name}"
    advice = f"add `neighbor {name} remote-as ...` after `neighbor {name} peer-group`"
    return Cause(
        "wrong-as", text, advice, (end.node,), lacking(block(context.snapshot, end.node, "router", "bgp", vrf=end.vrf))
    )


def _wrong_as(context: StepContext, end: Session) -> Cause | None:
    """Other sessions show which end is wrong, if all of them bear out one end."""
    line, found = setting(context, end, "remote-as"), _peer_asn(context, end)
    if not line or not end.peer or found is None or _accepts(context, end, line):
        return None
    text = f"{end.node} has `{line.text}`, but {end.peer} is in AS {found}"
    expecting = config_lines(context.snapshot, end.node, [line])
    far = context.far_end(end)
    stating = (far and own_lines(context, far, "local-as")) or block(
        context.snapshot, end.peer, "router", "bgp", vrf=end.peer_vrf
    )[:1]
    if line.after("remote-as") in ("internal", "external") and not _is_confirmed(context, end, end.peer):
        expecting += block(context.snapshot, end.node, "router", "bgp", vrf=end.vrf)[:1]
    opinions = dict(_opinions(context, end.peer, end.peer_vrf, end.node))
    if opinions and all(opinions.values()):
        return Cause("wrong-as", text, f"write `remote-as {found}` on {end.node}", (end.node,), expecting)
    if opinions and not any(opinions.values()):
        text = f"{end.peer} is in AS {found}, and its neighbours expect another"
        return Cause("wrong-as", text, f"correct the AS of {end.peer}", (end.peer,), stating)
    advice = f"write `remote-as {found}`, or correct the AS of {end.peer}"
    return Cause("wrong-as", text, advice, (end.node,), either(expecting, stating))


def _accepts(context: StepContext, end: Session, line: Statement) -> bool:
    found = _peer_asn(context, end)
    internal = found == _own_asn(context, end.node, end.vrf, end.neighbor.name)
    agrees = {"external": not internal, "internal": internal, "auto": True}
    return agrees.get(line.after("remote-as") or "", _configured_asn(context, end) == found)


def _opinions(context: StepContext, node: str, vrf: str, besides: str) -> Iterator[tuple[str, bool]]:
    """For each other peer that expects a certain AS of the node, whether the node is in it."""
    for session in context.sessions_in(vrf)[node].values():
        if session.peer not in (besides, node) and (far := context.far_end(session)):
            line = setting(context, far, "remote-as")
            if line and line.after("remote-as") not in ("external", "auto"):
                yield far.node, _accepts(context, far, line)


def _is_confirmed(context: StepContext, end: Session, besides: str) -> bool:
    return any(agrees for _, agrees in _opinions(context, end.node, end.vrf, besides))


def _no_common_family(context: StepContext, end: Session) -> Cause | None:
    if not end.mirror or not end.peer:
        return None
    ours, theirs = ([*each.families, *([None] if each.evpn_activated else [])] for each in (end.neighbor, end.mirror))
    if not ours or set(ours) & set(theirs):
        return None
    # FRR activates IPv4 unasked, so EVPN is the family that was meant.
    if None in theirs:
        return family_not_activated(context, end.node, None, end.vrf)
    cause = family_not_activated(context, end.peer, None if None in ours else ours[0], end.peer_vrf)
    if not theirs or None in ours:
        return cause
    other = family_not_activated(context, end.node, theirs[0], end.vrf)
    return replace(cause, locations=either(cause.locations, other.locations))


def _passwords_differ(context: StepContext, end: Session) -> Cause | None:
    ends = both_ends(context, end)
    lines = [setting(context, each, "password") for each in ends]
    if len({line and line.after("password") for line in lines}) < 2:
        return None
    nodes = tuple(each.node for each in ends)
    sides = (
        # The recording's fingerprint of a password is of no use to a reader.
        tuple(replace(line, text=line.text.partition(" password ")[0] + " password ...") for line in stated)
        or lacking(block(context.snapshot, each.node, "router", "bgp", vrf=each.vrf))
        for each in ends
        for stated in [own_lines(context, each, "password")]
    )
    text = f"{' and '.join(nodes)} have different BGP passwords"
    return Cause("password-mismatch", text, "make them equal", nodes, either(*sides))


def _configured_asn(context: StepContext, end: Session) -> int | None:
    line = setting(context, end, "remote-as")
    return parse_asn(line.after("remote-as") or "") if line else None


def _peer_asn(context: StepContext, end: Session) -> int | None:
    return _own_asn(context, end.peer, end.peer_vrf, end.mirror.name if end.mirror else "")


def _own_asn(context: StepContext, node: str | None, vrf: str, neighbor: str) -> int | None:
    """The AS that a router shows to one neighbour."""
    config = config_of(context.snapshot, node, vrf)
    if line := config.neighbor_setting(neighbor, "local-as"):
        return parse_asn(line.after("local-as") or "")
    return None if config.bgp.find("bgp", "confederation") else config.asn


_DIAGNOSES: tuple[_Diagnosis, ...] = (
    _peer_bgpd_off,
    peering.no_vrf_device,
    peering.in_another_vrf,
    _no_router_id,
    _over_limit,
    peering.unusable_interface,
    peering.on_another_vlan,
    peering.shared_segment,
    peering.address_not_on_cable,
    peering.cable_to_another_node,
    _swapped_cables,
    peering.numbered_at_one_end,
    peering.no_source_address,
    _no_remote_as,
    peering.one_sided,
    _wrong_as,
    peering.no_route_to_peer,
    peering.both_passive,
    peering.wrong_source,
    peering.too_few_hops,
    _no_common_family,
    peering.no_ipv6_next_hop,
    _passwords_differ,
    _same_router_id,
)
