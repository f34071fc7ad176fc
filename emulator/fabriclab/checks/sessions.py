"""`sessions`: every BGP, OSPF, IS-IS and BFD neighbour that should be up is up, and can carry routes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from ipaddress import ip_address
from itertools import pairwise

from ..analysis.forwarding.forwarding import Forwarding
from ..analysis.frr.config import Statement
from ..analysis.frr.routers import bgp_of, config_of, router_of
from ..analysis.frr.sessions import BfdSession, DownReason, Session, bfd_sessions, sessions
from ..analysis.frr.transport import trace_session
from ..analysis.intent.addresses import parse_addresses
from ..analysis.reference import intent_of, reference_of
from ..analysis.targets import target_links, target_nodes
from ..common.text import counted, listed
from ..model.fabric import Port
from ..model.intent import Intent
from ..model.recording import BfdPeer, StepRecord
from ..model.result import Finding, Severity
from ..model.scenario import Apply, Drain, Fail
from . import firewalls, registry
from .adjacencies import expected_adjacencies, missing_adjacencies, stuck_adjacencies
from .causes.lines import Lines, block, config_lines, either, lacking
from .causes.peering import both_ends, too_few_hops
from .causes.sessions import family_name, family_not_activated, last_words, missing_policy, why_down
from .context import Cause, StepContext, Verdict

_BY_FAULT = Cause("neighbor-down-by-fault", "an injected fault")
_SHUT_DOWN = Cause("neighbor-shutdown", "a configured shutdown")
_OUTSIDE = Cause("neighbor-outside-lab", "no node of the lab is that neighbour")
_EXPECTED_DOWN = {
    DownReason.CUT: _BY_FAULT,
    DownReason.DISTURBED: _BY_FAULT,
    DownReason.SHUTDOWN: _SHUT_DOWN,
    DownReason.OUTSIDE: _OUTSIDE,
}

_Symptom = tuple[Severity, str, Cause]


_CODES = (
    "daemon-not-running", "wrong-as", "ipv6-disabled", "no-router-id", "interface-down", "miscabled",
    "wrong-neighbor-address", "neighbor-not-configured", "password-mismatch", "session-down", "adjacency-down",
    "bfd-down", "missing-policy", "family-not-negotiated", "neighbor-down-by-fault", "neighbor-shutdown",
    "neighbor-outside-lab", "swapped-cables", "neighbor-flapped", "shared-segment", "wrong-source",
    "peer-unreachable", "both-passive", "listen-limit", "ttl-too-low", "prefix-limit", "duplicate-router-id",
    "missing-vrf", "wrong-vrf", "vlan-mismatch",
)  # fmt: skip
_ASK = "fabriclab exec LAB {} -- vtysh -c 'show bfd peers'"


@registry.check("sessions", codes=(*_CODES, *firewalls.SESSION_CODES))
def check(context: StepContext) -> Verdict:
    sessions = context.all_sessions
    groups: dict[_Symptom, list[Session]] = {}
    for session in sessions:
        for symptom in _symptoms(context, session):
            groups.setdefault(symptom, []).append(session)
    for session in flapped_sessions(context):
        cause = Cause(
            "neighbor-flapped",
            "no fault touched it, so the step's timings may include its recovery",
            "look for a prefix limit or tight timers in the config, or a machine short of CPU",
        )
        groups.setdefault((Severity.WARNING, "dropped and came back", cause), []).append(session)
    adjacencies, bfd = expected_adjacencies(context), _configured_bfd(context)
    findings = (
        *(_quoting_frr(context, _finding(symptom, group), group[0]) for symptom, group in groups.items()),
        *missing_adjacencies(context, adjacencies),
        *stuck_adjacencies(context, adjacencies),
        *_bfd_down(context, bfd),
        *_swapped(context),
        *firewalls.blocked_sessions(context),
    )
    up = sum(session.neighbor.established for session in sessions)
    summary = f"{up:,} of {counted(len(sessions), 'neighbour')} up" if sessions else "no router has a BGP neighbour"
    if adjacencies:
        summary += f"; {counted(len(adjacencies), 'OSPF or IS-IS interface')} checked"
    bfd_up = sum(session.end.status == "up" for session in bfd)
    if bfd:
        summary += f"; {bfd_up:,} of {counted(len(bfd), 'BFD peer')} up"
    return Verdict(len(_judged_sessions(context)) + len(adjacencies) + bfd_up, summary, findings)


def _judged_sessions(context: StepContext) -> list[Session]:
    """The sessions that are up, or should be. One that is expected to be down proves nothing."""
    sessions = context.all_sessions
    return [session for session in sessions if session.neighbor.established or not _expected_down(context, session)]


def _expected_down(context: StepContext, session: Session) -> Cause | None:
    if session.down_reason:
        return _EXPECTED_DOWN[session.down_reason]
    if _interface_shut_down(context, session):
        return _SHUT_DOWN
    return _BY_FAULT if _lost_its_route(context, session) else None


def _lost_its_route(context: StepContext, session: Session) -> bool:
    """Whether a fault has taken away the route of an overlay session or a VRF's, or made it longer than its TTL.

    Cables may still join the two ends: a leaf that loses its link to a spine has no route to that spine's loopback.
    """
    now, neighbor = context.snapshot.conditions, session.neighbor
    if session.port or not (now.down or now.powered_off or now.drops or now.crashed):
        return False
    if not (
        neighbor.evpn_activated or session.vrf or session.peer_vrf or session.link or _is_tunnelled(context, session)
    ):
        return False
    for end in both_ends(context, session):
        address = None if end.neighbor.interface else end.neighbor.address
        is_cut = address and trace_session(context.forwarding, end.node, address, end.vrf).dropped
        if is_cut or too_few_hops(context, end):
            return _was_up(context, session)
    return False


def _is_tunnelled(context: StepContext, session: Session) -> bool:
    """Whether the session crosses a tunnel, as one between two of a tenant's own routers does."""
    address = None if session.neighbor.interface else session.neighbor.address
    if not address or session.node not in context.baseline.nodes:
        return False
    return bool(trace_session(context.shared(_forwarding_at_baseline), session.node, address, session.vrf).tunnels)


def _forwarding_at_baseline(context: StepContext) -> Forwarding:
    return Forwarding.of(context.intent, context.baseline, ())


def _was_up(context: StepContext, session: Session) -> bool:
    """A lab that starts with a fault has no baseline without it."""
    bgp = bgp_of(context.baseline, session.node, session.vrf)
    before = (each for each in (bgp.neighbors if bgp else ()) if each.name == session.neighbor.name)
    start = context.baseline.conditions
    return bool(start.down or start.powered_off or start.drops) or all(each.established for each in before)


def _symptoms(context: StepContext, session: Session) -> Iterator[_Symptom]:
    neighbor = session.neighbor
    if not neighbor.established:
        if reason := _expected_down(context, session):
            yield Severity.WARNING, "down", reason
        else:
            yield _severity(context, session), "down", why_down(context, session)
        return
    if neighbor.lacks_policy:
        yield (
            Severity.FAILURE,
            "up, with routes discarded",
            missing_policy(
                context,
                session.node,
                min(neighbor.negotiated, default=None if neighbor.evpn_negotiated else 4),
                session.vrf,
            ),
        )
    missing: list[int | None] = [*sorted(set(neighbor.families) - set(neighbor.negotiated))]
    for family in missing + [None] * (neighbor.evpn_activated and not neighbor.evpn_negotiated):
        severity = Severity.FAILURE if _activated_on_purpose(context, session, family) else Severity.WARNING
        cause = family_not_activated(context, session.peer or neighbor.name, family, session.peer_vrf)
        yield (
            severity,
            f"up without {family_name(family)}",
            cause if severity is Severity.FAILURE else replace(cause, locations=()),
        )


def _bfd_down(context: StepContext, sessions: list[BfdSession]) -> Iterator[Finding]:
    groups: dict[_Symptom, list[BfdSession]] = {}
    for session in (each for each in sessions if each.end.status != "up"):
        if reason := _bfd_down_reason(context, session) or (
            _interface_shut_down(context, session) and DownReason.SHUTDOWN
        ):
            symptom = Severity.WARNING, "down", _EXPECTED_DOWN[reason]
        else:
            symptom = _severity(context, session), "down", _why_bfd_down(context, session)
        groups.setdefault(symptom, []).append(session)
    return (_finding(symptom, group, "BFD") for symptom, group in groups.items())


def _severity(context: StepContext, session: Session | BfdSession) -> Severity:
    """A rollout adds or removes a session one end at a time. Its last stage judges what is left."""
    if _is_in_flux(context, session):
        return Severity.WARNING
    changed = context.snapshot.conditions.reconfigured
    one_end = not session.mirror and (session.node in changed) != (session.peer in changed)
    return Severity.WARNING if context.record.step.staged and one_end else Severity.FAILURE


def _is_in_flux(context: StepContext, session: Session | BfdSession) -> bool:
    """Whether the session is of a node or on a cable that a rollout has yet to finish with."""
    flux = context.in_flux
    if session.node in flux.nodes or session.peer in flux.nodes:
        return True
    if session.link:
        return any(port in flux.ports for cable in session.link.cables for port in cable)
    if session.port:
        return session.port in flux.ports or session.peer_port in flux.ports
    # Its address may be on a cable that has been pulled.
    return flux.touches(session.node) and flux.touches(session.peer)


def _activated_on_purpose(context: StepContext, session: Session, family: int | None) -> bool:
    """FRR activates IPv4 unasked, even on a session that is meant for IPv6 or EVPN."""
    if family is None:
        return _needs_evpn(context, session)
    lines = config_of(context.snapshot, session.node, session.vrf).neighbors.get(session.neighbor.name, ())
    is_activated = family == 6 or any(line.words[2] == "activate" and line.ip_version == 4 for line in lines)
    return is_activated and not _is_carried_on_a_cable(context, session, family)


def _is_carried_on_a_cable(context: StepContext, session: Session, family: int) -> bool:
    """Whether this is an overlay session between two routers that exchange the family in a session of their own."""
    if session.interfaces or session.vrf or not session.neighbor.evpn_negotiated:
        return False
    return any(
        each.peer == session.peer and each.interfaces and family in each.neighbor.families
        for each in context.sessions[session.node].values()
    )


def _needs_evpn(context: StepContext, session: Session) -> bool:
    """Whether the peer is meant to have EVPN. A peer group often activates it for servers and outside routers too.

    It is if it is named, is not on a cable, has VXLAN or EVPN of its own, or lies between this router and a VTEP.
    """
    router = router_of(context.snapshot, session.peer)
    if session.peer_vrf or not (router and router.bgp):
        return False
    is_named = config_of(context.snapshot, session.node).evpn.find("neighbor", session.neighbor.name, "activate")
    if is_named or not session.interfaces or router.evpn or config_of(context.snapshot, session.peer).evpn.statements:
        return True
    return session.peer in _underlay_of(context, session.node)


def _underlay_of(context: StepContext, node: str) -> set[str]:
    """The nodes that a router's packets pass on their way to the other VTEPs."""
    devices = (
        (name, each) for name, state in context.snapshot.nodes.items() for each in state.kernel.interfaces.values()
    )
    vteps = {each.vxlan.local for name, each in devices if each.vxlan and each.vxlan.local and name != node}
    return {name for vtep in sorted(vteps) for name in context.forwarding.trace(node, vtep, vrf="").nodes}


def _interface_shut_down(context: StepContext, session: Session | BfdSession) -> bool:
    return any(
        line.within("interface", port.interface)
        for port in session.interfaces or ()
        for line in config_of(context.snapshot, port.node).find("shutdown")
    )


def _finding(symptom: _Symptom, group: Sequence[Session | BfdSession], protocol: str = "BGP") -> Finding:
    severity, state, cause = symptom
    names = list(dict.fromkeys(map(_name, group)))
    ends = (node for session in group for node in (session.node, session.peer) if node)
    nodes = tuple(dict.fromkeys((*cause.nodes, *ends)))
    message = f"{counted(len(names), f'{protocol} session')} {state}: {listed(names)}"
    return Finding(cause.code, severity, nodes, message, (), cause.cause, cause.advice, locations=cause.locations)


def _quoting_frr(context: StepContext, finding: Finding, session: Session) -> Finding:
    is_down = finding.severity is Severity.FAILURE and not session.neighbor.established
    said = last_words(context, session) if is_down else ""
    return replace(finding, cause=f"{finding.cause}; {said}") if said else finding


def _name(session: Session | BfdSession) -> str:
    """A name for the session that is the same from both ends."""
    far = session.peer or (session.neighbor.name if isinstance(session, Session) else session.end.address)
    ends = zip(session.interfaces or (session.node, far), (session.vrf, session.peer_vrf), strict=True)
    names = [f"{end} (VRF {vrf})" if vrf else str(end) for end, vrf in ends]
    return " - ".join(sorted(names) if session.peer else names)


def _swapped(context: StepContext) -> Iterator[Finding]:
    cables = context.snapshot.conditions.rewired
    if not cables:
        return
    moved = {port for cable in cables for port in cable}
    up = [
        _name(session)
        for session in sorted(context.all_sessions, key=lambda session: session.node)
        if session.port in moved and session.neighbor.established
    ]
    yield Finding(
        "swapped-cables",
        Severity.WARNING,
        tuple(dict.fromkeys(port.node for cable in cables for port in cable)),
        f"swapped cables now join {listed(f'{a} to {b}' for a, b in cables)}",
        cause=f"BGP did not notice, and came up on {listed(up)}" if up else "BGP refused the wrong neighbours",
        advice="name each neighbour's AS in place of `remote-as external`, to refuse the wrong one" if up else None,
    )


def flapped_sessions(context: StepContext) -> list[Session]:
    before = _record_before(context)
    if not before:
        return []
    recording, touched = context.recording, _touched(context.intent, before, context.record)
    earlier = sessions(intent_of(recording, before).fabric, before.snapshot, reference_of(recording, before), vrf=None)
    # A session that is not on one cable can be cut by a fault anywhere.
    disturbed = bool(touched) or any(session.down_reason for session in earlier if session.port)
    drops = context.record.drops_before
    drops = before.snapshot.session_drops() if drops is None else drops
    counts = {(each.node, each.vrf, each.neighbor): each.count for each in drops}
    return [
        now
        for then in earlier
        if (now := context.sessions_in(then.vrf).get(then.node, {}).get(then.neighbor.name))
        and now.neighbor.established
        and now.neighbor.drops > counts.get((then.node, then.vrf, then.neighbor.name), 0)
        and then.should_be_up
        and now.should_be_up
        and not {now.node, now.peer, now.port, now.peer_port} & touched
        and (now.port or not disturbed)
    ]


def _record_before(context: StepContext) -> StepRecord | None:
    """The record taken just before this one. FRR's drop counters carry over from one scenario to the next."""
    recording = context.recording
    if recording.is_spot_check:
        return None  # A deployed lab is checked as it stands, and what was done to it is not recorded.
    if context.previous is not recording.baseline or context.record.drops_before is not None:
        return context.previous
    records = [recording.baseline, *(record for scenario in recording.scenarios for record in scenario.steps)]
    return next((before for before, record in pairwise(records) if record is context.record), None)


def _touched(intent: Intent, before: StepRecord, record: StepRecord) -> set[str | Port]:
    """The nodes and ports that this step acted on, or that a restore since the previous record may have."""
    conditions = before.snapshot.conditions
    touched: set[str | Port] = {*conditions.reconfigured, *conditions.drained_nodes, *conditions.drained_ports}
    touched.update(node for node, _ in conditions.crashed)
    touched.update(record.snapshot.deaths, record.put_back)
    action = record.step.action
    if isinstance(action, Apply):
        touched.update(action.configs, action.alteration.devices if action.alteration else ())
    if isinstance(action, Fail | Drain) and action.target.kind == "link":
        touched.update(port for link in target_links(action.target, intent.fabric) for port in link)
    elif isinstance(action, Fail | Drain):
        touched.update(target_nodes(action.target, intent))
    return touched


def _configured_bfd(context: StepContext) -> list[BfdSession]:
    """The sessions that bfdd has, or that BGP should have asked for. Those of a down BGP session are left out."""
    found = bfd_sessions(context.intent.fabric, context.snapshot, context.baseline)
    return [*(session for session in found if not _follows_bgp(context, session)), *_unregistered(context)]


def _follows_bgp(context: StepContext, session: BfdSession) -> bool:
    end = session.end
    if end.status == "up":
        return False
    return ip_address(end.address).is_unspecified or any(
        not each.neighbor.established
        and each.neighbor.address == end.address
        and (not each.neighbor.interface or end.interface in ("", each.neighbor.interface))
        for each in context.sessions_in(session.vrf)[session.node].values()
    )


def _unregistered(context: StepContext) -> Iterator[BfdSession]:
    routers = {name: state.router for name, state in context.snapshot.nodes.items() if state.router}
    known = {
        name: {(end.vrf, end.address) for end in each.bfd} for name, each in routers.items() if each.bfd is not None
    }
    for each in (session for session in context.all_sessions if session.node in known and session.neighbor.established):
        lines = config_of(context.snapshot, each.node, each.vrf).neighbors.get(each.neighbor.name, ())
        wanted, address = any(line.words[2] == "bfd" for line in lines), each.neighbor.address
        if wanted and address and (each.vrf, address) not in known[each.node]:
            end = BfdPeer(address, "missing", vrf=each.vrf)
            yield BfdSession(
                each.node, end, each.peer, each.port, each.peer_port, None, each.down_reason, each.peer_vrf, each.link
            )


def _bfd_down_reason(context: StepContext, session: BfdSession) -> DownReason | None:
    """Why the session may be down. A fault can also remove the route that a multihop session needs."""
    if session.down_reason is DownReason.OUTSIDE and not session.peer and not _may_be_outside(context, session):
        return None
    conditions = context.snapshot.conditions
    failed = conditions.down or conditions.powered_off or conditions.drops or conditions.crashed
    if session.down_reason or session.port or not failed:
        return session.down_reason
    ends = [(session.node, session.end), (session.peer, session.mirror)]
    traces = (
        context.forwarding.trace(node, end.address, vrf=end.vrf)
        for node, end in ends
        if node and end and (end.multihop or not end.address.startswith("fe80:"))
    )
    return DownReason.CUT if any(trace.delivered < 1 - 1e-9 for trace in traces) else None


def _may_be_outside(context: StepContext, session: BfdSession) -> bool:
    """Whether the config has the address or its subnet outside the `bfd` block. If not, the address is mistyped."""
    lines = (
        line for line in config_of(context.snapshot, session.node, session.vrf).statements if not line.within("bfd")
    )
    named = [word for line in lines for word in (line.words if line.within("interface") else _addresses_in(line))]
    interfaces = context.snapshot.nodes[session.node].kernel.interfaces
    named += (address for interface in interfaces.values() for address in interface.addresses)
    address = ip_address(session.end.address)
    return address.is_link_local or any(address in each.network for each in parse_addresses(named))


def _addresses_in(line: Statement) -> Iterator[str]:
    """The line's words without its prefixes, because a static route or a prefix-list can cover any address."""
    return (word for word in line.words if "/" not in word)


def _why_bfd_down(context: StepContext, session: BfdSession) -> Cause:
    """Both ends give the same cause."""
    node, end, peer = session.node, session.end, session.peer
    if not peer:
        cause = f"no node has {end.address}, and it is no neighbour, next hop or address on a subnet of {node}"
        return Cause(
            "bfd-down", cause, f"correct the `peer` line on {node}, or remove it", (node,), _bfd_lines(context, session)
        )
    if end.status == "missing":
        cause = f"bgpd on {node} has `bfd` for the neighbour, but bfdd has no session to it"
        return Cause("bfd-down", cause, f"ask FRR: {_ASK.format(node)}", (node,))
    router = router_of(context.snapshot, peer)
    if peer in context.snapshot.nodes and not (router and "bfdd" in router.daemons):
        advice = f"set bfdd=yes in {peer}'s daemons file, and configure BFD there, or " if router else ""
        return Cause("bfd-down", f"{peer} does not run bfdd", f"{advice}remove BFD on {node}", (peer,))
    first, second = sorted((node, peer))
    if session.mirror:
        advice = f"look for two passive ends, a minimum TTL, a filter or a missing route: {_ASK.format(first)}"
        return Cause("bfd-down", f"{first} and {second} both have the session, and it has not come up", advice)
    if _differs_in_hops(context, session):
        advice = "give both ends the same `multihop`, `ebgp-multihop` and `update-source` settings"
        return Cause("bfd-down", f"one of {first} and {second} runs multihop BFD, and the other single-hop", advice)
    return Cause(
        "bfd-down",
        f"{node} sends BFD to {end.address}, but {peer} has no BFD session from that address to {node}",
        f"configure BFD on {peer} too, correct the addresses, or remove it on {node}",
        (peer,),
        either(_bfd_lines(context, session), _bfd_place(context, peer, session)),
    )


def _bfd_lines(context: StepContext, session: BfdSession) -> Lines:
    """The lines that ask for the session."""
    config, end = config_of(context.snapshot, session.node, session.vrf), session.end
    names = [
        name
        for name, each in context.sessions_in(session.vrf)[session.node].items()
        if each.neighbor.address == end.address
    ]
    names = [name for name in names if not end.address.startswith("fe80:") or name in (end.interface, end.address)]
    asking = (*config.find("peer", end.address), *(config.neighbor_setting(name, "bfd") for name in names))
    return config_lines(context.snapshot, session.node, asking)


def _bfd_place(context: StepContext, peer: str, session: BfdSession) -> Lines:
    """The block of the peer in which the other end of the session belongs."""
    static = config_of(context.snapshot, session.node, session.vrf).find("peer", session.end.address)
    return lacking(
        block(context.snapshot, peer, "bfd")
        if static
        else block(context.snapshot, peer, "router", "bgp", vrf=session.peer_vrf)
    )


def _differs_in_hops(context: StepContext, session: BfdSession) -> bool:
    end, router = session.end, router_of(context.snapshot, session.peer)
    return any(
        far.multihop != end.multihop and (far.address == end.local_address or far.local_address == end.address)
        for far in (router.bfd or () if router else ())
    )
