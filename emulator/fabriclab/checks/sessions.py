"""Every neighbour that should be up is up, and able to carry routes."""

from collections.abc import Iterator, Sequence

from ..analysis.frr.routers import config_of
from ..analysis.frr.sessions import BfdSession, DownReason, Session
from ..common.text import counted, listed
from ..model.result import Finding, Severity
from . import registry
from .base import StepContext, Verdict
from .causes.cause import Cause
from .causes.sessions import family_not_activated, missing_policy, why_down
from .session_adjacencies import expected_adjacencies, missing_adjacencies, stuck_adjacencies
from .session_bfd import bfd_excuse, configured_bfd, why_bfd_down
from .session_drops import dropped_unasked

_BY_FAULT = Cause("neighbor-down-by-fault", "an injected fault")
_SHUT_DOWN = Cause("neighbor-shutdown", "a configured shutdown")
_OUTSIDE = Cause("neighbor-outside-lab", "no node of the lab is that neighbour")
_EXCUSES = {
    DownReason.CUT: _BY_FAULT,
    DownReason.DISTURBED: _BY_FAULT,
    DownReason.SHUTDOWN: _SHUT_DOWN,
    DownReason.OUTSIDE: _OUTSIDE,
}

_Symptom = tuple[Severity, str, Cause]


CODES = (
    "daemon-not-running", "wrong-as", "ipv6-disabled", "no-router-id", "interface-down", "miscabled",
    "wrong-neighbor-address", "neighbor-not-configured", "password-mismatch", "session-down", "adjacency-down",
    "bfd-down", "missing-policy", "family-not-negotiated", "neighbor-down-by-fault", "neighbor-shutdown",
    "neighbor-outside-lab", "swapped-cables", "neighbor-flapped",
)  # fmt: skip


@registry.check("sessions", codes=CODES)
def check(context: StepContext) -> Verdict:
    sessions = [session for own in context.sessions.values() for session in own.values()]
    groups: dict[_Symptom, list[Session]] = {}
    for session in sessions:
        for symptom in _symptoms(context, session):
            groups.setdefault(symptom, []).append(session)
    for session in dropped_unasked(context):
        cause = Cause(
            "neighbor-flapped",
            "no fault touched it, so the step's timings may include its recovery",
            "look for a prefix limit or tight timers in the config, or a machine short of CPU",
        )
        groups.setdefault((Severity.WARNING, "dropped and came back", cause), []).append(session)
    adjacencies, bfd = expected_adjacencies(context), configured_bfd(context)
    findings = (
        *(_finding(symptom, group) for symptom, group in groups.items()),
        *missing_adjacencies(context.snapshot, adjacencies),
        *stuck_adjacencies(context, adjacencies),
        *_bfd_down(context, bfd),
        *_swapped(context),
    )
    up = sum(session.neighbor.established for session in sessions)
    summary = f"{up:,} of {counted(len(sessions), 'neighbour')} up" if sessions else "no router has a BGP neighbour"
    if adjacencies:
        summary += f"; {counted(len(adjacencies), 'OSPF or IS-IS interface')} checked"
    bfd_up = sum(session.end.status == "up" for session in bfd)
    if bfd:
        summary += f"; {bfd_up:,} of {counted(len(bfd), 'BFD peer')} up"
    return Verdict(len(judged_sessions(context)) + len(adjacencies) + bfd_up, summary, findings)


def judged_sessions(context: StepContext) -> list[Session]:
    """Those that are up, or should be. One that is excused for being down shows nothing."""
    sessions = (session for own in context.sessions.values() for session in own.values())
    return [session for session in sessions if session.neighbor.established or not _excuse(context, session)]


def _excuse(context: StepContext, session: Session) -> Cause | None:
    if session.down_reason:
        return _EXCUSES[session.down_reason]
    return _SHUT_DOWN if _interface_shut_down(context, session) else None


def _symptoms(context: StepContext, session: Session) -> Iterator[_Symptom]:
    neighbor = session.neighbor
    if not neighbor.established:
        if excuse := _excuse(context, session):
            yield Severity.WARNING, "down", excuse
        else:
            yield _severity(context, session), "down", why_down(context, session)
        return
    if neighbor.lacks_policy:
        yield Severity.FAILURE, "up, with routes discarded", missing_policy(session.node)
    for family in sorted(set(neighbor.families) - set(neighbor.negotiated)):
        severity = Severity.FAILURE if _activated_on_purpose(context, session, family) else Severity.WARNING
        yield severity, f"up without IPv{family}", family_not_activated(session.peer or neighbor.name, family)


def _bfd_down(context: StepContext, sessions: list[BfdSession]) -> Iterator[Finding]:
    groups: dict[_Symptom, list[BfdSession]] = {}
    for session in (each for each in sessions if each.end.status != "up"):
        if excuse := bfd_excuse(context, session) or (_interface_shut_down(context, session) and DownReason.SHUTDOWN):
            symptom = Severity.WARNING, "down", _EXCUSES[excuse]
        else:
            symptom = _severity(context, session), "down", why_bfd_down(context, session)
        groups.setdefault(symptom, []).append(session)
    return (_finding(symptom, group, "BFD") for symptom, group in groups.items())


def _severity(context: StepContext, session: Session | BfdSession) -> Severity:
    """A rollout adds or removes a session one end at a time. Its last stage judges what is left."""
    changed = context.snapshot.conditions.reconfigured
    one_end = not session.mirror and (session.node in changed) != (session.peer in changed)
    return Severity.WARNING if context.record.step.staged and one_end else Severity.FAILURE


def _activated_on_purpose(context: StepContext, session: Session, family: int) -> bool:
    """FRR activates IPv4 unasked, even on a session that is meant for IPv6."""
    lines = config_of(context.snapshot, session.node).neighbors.get(session.neighbor.name, ())
    return family == 6 or any(line.words[2] == "activate" and line.ip_version == 4 for line in lines)


def _interface_shut_down(context: StepContext, session: Session | BfdSession) -> bool:
    return any(
        line.block == ("interface", port.interface)
        for port in filter(None, (session.port, session.peer_port))
        for line in config_of(context.snapshot, port.node).find("shutdown")
    )


def _finding(symptom: _Symptom, group: Sequence[Session | BfdSession], protocol: str = "BGP") -> Finding:
    severity, state, cause = symptom
    names = list(dict.fromkeys(map(_name, group)))
    nodes = (*cause.nodes, *(node for session in group for node in (session.node, session.peer) if node))
    message = f"{counted(len(names), f'{protocol} session')} {state}: {listed(names)}"
    return Finding(cause.code, severity, tuple(dict.fromkeys(nodes)), message, cause=cause.cause, advice=cause.advice)


def _name(session: Session | BfdSession) -> str:
    """The same from both ends."""
    if not session.peer:
        return f"{session.node} - {session.neighbor.name if isinstance(session, Session) else session.end.address}"
    return " - ".join(sorted((str(session.port or session.node), str(session.peer_port or session.peer))))


def _swapped(context: StepContext) -> Iterator[Finding]:
    cables = context.snapshot.conditions.rewired
    if not cables:
        return
    moved = {port for cable in cables for port in cable}
    up = [
        _name(session)
        for node in sorted({port.node for port in moved})
        for session in context.sessions[node].values()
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
