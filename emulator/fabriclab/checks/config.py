"""`config`: every config and exec line took effect, and anything that is not modelled is reported."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from ipaddress import ip_address

from ..analysis.frr.config import FrrConfig, Statement, parse_config
from ..analysis.frr.references import (
    lines_by_daemon,
    misnamed_definitions,
    references,
    serves_platform,
    undefined_references,
)
from ..analysis.frr.routers import config_of, place
from ..analysis.intent.origination import idle_networks
from ..analysis.shell import would_have_changed
from ..common.forks import worth_a_look
from ..common.text import counted, listed
from ..model.fabric import Port
from ..model.kernel import MAIN_TABLE, MANAGEMENT_INTERFACE
from ..model.recording import NodeState, Problem, RouterState
from ..model.result import Finding, Severity, SourceLine
from . import registry, vrf_config
from .causes.lines import block, config_lines, lacking
from .context import StepContext, Verdict
from .translated import in_users_words

_CODES = (
    "rejected-line", "daemon-not-running", "undefined-policy", "config-not-loaded",
    "protocol-not-awaited", "failed-exec", "management-default-route", "skipped-node",
    "not-emulated", "untranslated", "speed-mismatch", "network-without-route",
    "failed-setup", "unused-setup", "pair-mismatch", "wrong-vlan", "missing-cable", *vrf_config.CODES,
)  # fmt: skip
_NOT_AWAITED = ("ripd", "ripngd", "babeld", "eigrpd", "fabricd", "ldpd", "vrrpd")
_DEFAULT_ROUTES = ("0.0.0.0/0", "::/0")
_NO_SUCH_NEIGHBOR = ("peer-group or interface first", "the peer-group first", "peer-group commands first")
_GIVE_ADDRESS = "correct the VLAN; if it is meant to be so, give the server its address under `servers`"
_Found = Iterator[tuple[Finding, Statement | None]]


@dataclass(frozen=True)
class _NodeFinding:
    """A finding about one node, worded without the node, so that those of many nodes can be merged."""

    finding: Finding
    node: str
    place: str = ""
    is_omitted: bool = False
    """Whether it notes a harmless setting that was not translated. Those with one reason become one finding."""


@dataclass(frozen=True)
class _Kind:
    code: str
    severity: Severity
    message: str
    advice: str | None = None


_PROBLEMS = {
    "rejected-line": _Kind(
        "rejected-line",
        Severity.FAILURE,
        "FRR rejected `{text}`",
        "correct or remove the line, or use --frr to run the FRR version that it was written for",
    ),
    "failed-exec": _Kind("failed-exec", Severity.WARNING, "the exec line `{text}` failed"),
    "skipped": _Kind("skipped-node", Severity.WARNING, "the node was skipped"),
    "not-emulated": _Kind("not-emulated", Severity.WARNING, "{subject} is not emulated"),
    "untranslated": _Kind(
        "untranslated",
        Severity.ERROR,
        "{subject} is not emulated, and could affect forwarding",
        "to accept a verdict without it, waive `untranslated` with this `line`",
    ),
    "failed-setup": _Kind(
        "failed-setup",
        Severity.ERROR,
        "`{text}` failed in the set-up script, so the nodes may not be set up as they are meant to be",
        "correct it; if forwarding does not depend on it, waive `failed-setup` with this `line`",
    ),
    "unused-setup": _Kind(
        "unused-setup",
        Severity.WARNING,
        "{text} sets containers up with `docker`, and was not run",
        "if the lab needs it, add `--setup {text}`",
    ),
    "speed-mismatch": _Kind(
        "speed-mismatch", Severity.FAILURE, "a link is down because of `{text}`", "give both ends the same speed"
    ),
    "pair-mismatch": _Kind(
        "pair-mismatch", Severity.FAILURE, "the switches disagree on what they share", "give both the same value"
    ),
    "missing-cable": _Kind(
        "missing-cable",
        Severity.FAILURE,
        "the cabling lacks a link that the configs have",
        "add or correct the cable; if there is none yet, shut one of the ports down",
    ),
    "wrong-vlan": _Kind("wrong-vlan", Severity.FAILURE, "an access port is in the wrong VLAN", _GIVE_ADDRESS),
    "odd-vlan": _Kind("wrong-vlan", Severity.WARNING, "an access port may be in the wrong VLAN", _GIVE_ADDRESS),
}
_TRANSLATED = {
    "rejected-line": _Kind(
        "rejected-line",
        Severity.FAILURE,
        "FRR rejected the translation of `{text}`",
        "correct the setting, or use --frr to run a later FRR; `fabriclab generate` shows the translation",
    ),
    "failed-exec": _Kind("failed-exec", Severity.WARNING, "Linux refused the translation of `{text}`"),
}


@registry.check("config", codes=_CODES)
def check(context: StepContext) -> Verdict:
    """Warnings are about how the lab was set up, so later steps do not repeat the baseline's."""
    found = list(_node_findings(context))
    if found and context.previous and not context.recording.reference_baseline:
        known = set(_node_findings(StepContext(context.recording, None, context.recording.baseline)))
        found = [entry for entry in found if entry.finding.severity is not Severity.WARNING or entry not in known]
    routers = sum(state.router is not None for state in context.snapshot.nodes.values())
    return Verdict(routers, counted(routers, "FRR config") if routers else "no node runs FRR", _merged(found))


def _node_findings(context: StepContext) -> Iterator[_NodeFinding]:
    for note in context.recording.notes:
        yield from _hidden_default_route(context, note) if note.kind == "management-route" else [_from_problem(note)]
    yield from map(_from_problem, context.recording.later_notes if context.record.fresh_boot else ())
    doubtful = set(worth_a_look(lambda name: any(_config_findings(context, name)), list(context.snapshot.nodes)))
    for name, state in context.snapshot.nodes.items():
        for problem in _first_problems(state):
            if problem.kind == "failed-exec":
                yield _failed_exec(context, problem)
            else:
                yield _with_earlier_mistake(context, problem, _from_problem(problem))
        yield from _config_findings(context, name) if name in doubtful else ()


def _with_earlier_mistake(context: StepContext, problem: Problem, entry: _NodeFinding) -> _NodeFinding:
    """FRR also rejects a line that is right in itself, when a line that it depends on is wrong or missing."""
    snapshot, node, finding = context.snapshot, problem.node, entry.finding
    if finding.code != "rejected-line" or not finding.locations:
        return entry
    number = (problem.location and problem.location.line) or 0
    earlier = [each for each in config_of(snapshot, node).bgp.statements if each.line < number]
    lines = lacking(block(snapshot, node, "router", "bgp")) if earlier else ()
    if problem.text.strip() == "exit-address-family" and earlier:
        opened = [each for each in earlier if each.starts("address-family")][-1:] if earlier[-1].family else []
        lines = config_lines(snapshot, node, opened) or lines
        advice = "open the block with `address-family`, for the family of the lines in it"
    elif any(phrase in problem.cause for phrase in _NO_SUCH_NEIGHBOR):
        advice = "declare that neighbour or peer group on an earlier line, or correct its name"
    else:
        return entry
    finding = replace(finding, advice=advice, locations=(*finding.locations, *lines))
    return replace(entry, finding=in_users_words(snapshot, finding))


def _failed_exec(context: StepContext, problem: Problem) -> _NodeFinding:
    """The line is judged against the node's state at boot. A later fault may remove what made the line unnecessary."""
    entry, booted = _from_problem(problem), context.baseline.nodes.get(problem.node)
    state = booted if booted and problem in booted.problems else context.snapshot.nodes[problem.node]
    finding = entry.finding
    if problem.in_script:
        finding = replace(finding, message=f"`{problem.text.strip()}` failed in the script of an exec line")
    if would_have_changed(problem.text, problem.cause, state.kernel):
        advice = "correct it; if forwarding does not depend on it, waive `failed-exec` with this `line`"
        message = f"{finding.message}, so the node may not forward as it is meant to"
        finding = replace(finding, severity=Severity.ERROR, message=message, advice=advice)
    return _NodeFinding(finding, entry.node, entry.place)


def _hidden_default_route(context: StepContext, note: Problem) -> Iterator[_NodeFinding]:
    """A default route that works here only because the lab has no management network."""
    state = context.snapshot.nodes.get(note.node)
    if not state or MANAGEMENT_INTERFACE in state.kernel.interfaces:
        return
    if any(group.hops for group in state.kernel.routes_to("0.0.0.0/0")):
        finding = Finding(
            "management-default-route",
            Severity.WARNING,
            (),
            "the lab's default route works here, but under `containerlab deploy` it loses to the management network's",
            cause=note.cause,
            advice="make `ip route del default dev eth0` the node's first exec line",
        )
        yield _NodeFinding(finding, note.node, str(note.location or ""))


def _first_problems(state: NodeState) -> Iterator[Problem]:
    """If FRR rejected the line that opens a block, the rejected lines inside that block are left out."""
    statements = {each.line: each for each in parse_config(state.router.config).statements} if state.router else {}
    texts = state.router.config.split("\n") if state.router else []
    refused: Statement | None = None
    for problem in state.problems:
        line = problem.location.line if problem.kind == "rejected-line" and problem.location else None
        statement = statements.get(line or 0)
        if refused and line and _belongs_to(refused, statement, problem.text, texts):
            continue
        if statement and (statement.words == statement.block or statement.starts("address-family")):
            refused = statement
        yield problem


def _belongs_to(opening: Statement, statement: Statement | None, text: str, texts: list[str]) -> bool:
    """A block need not end in `exit`, so only its indent tells its lines from a mistyped line after it."""
    if statement is None:
        return text.strip().startswith("exit")
    outer, inner = (len(line) - len(line.lstrip()) for line in (texts[opening.line - 1], texts[statement.line - 1]))
    is_inside = inner > outer or bool(opening.family)
    return is_inside and statement.block == opening.block and opening.family in ((), statement.family)


def _from_problem(problem: Problem) -> _NodeFinding:
    if problem.kind == "rejected-line" and serves_platform(problem.text):
        problem = replace(problem, kind="not-emulated", cause="it only serves a switch's platform, and not its routing")
    kind = _PROBLEMS[problem.kind]
    if origin := problem.origin:
        if origin.text.split() != problem.text.split():
            kind = _TRANSLATED.get(problem.kind, kind)
        problem = replace(problem, text=origin.text, location=origin.location)
    text = problem.text.strip()
    subject = f"`{text}`" if text else "part of the lab"
    is_line = bool(problem.node) or problem.kind in ("failed-setup", "unused-setup")
    message = kind.message.format(text=text, subject=subject) if is_line or not text else text
    lines = (" ".join(text.split()),) if text and is_line else ()
    advice = kind.advice and kind.advice.format(text=text)
    finding = Finding(kind.code, kind.severity, (), message, cause=problem.cause or None, advice=advice, lines=lines)
    if (
        lines
        and problem.node
        and (where := problem.location)
        and where.line
        and (problem.kind != "not-emulated" or problem.setting)
    ):
        finding = replace(finding, locations=(SourceLine(problem.node, where.file, where.line, lines[0]),))
    is_omitted = problem.kind == "not-emulated" and bool(problem.setting)
    return _NodeFinding(finding, problem.node, str(problem.location or ""), is_omitted)


def _merged(found: list[_NodeFinding]) -> tuple[Finding, ...]:
    """One mistake that was copied to many nodes is one finding."""
    groups: dict[Finding, list[_NodeFinding]] = {}
    for entry in found:
        message = "" if entry.is_omitted else entry.finding.message
        groups.setdefault(replace(entry.finding, message=message, lines=(), locations=()), []).append(entry)
    return tuple(_located(finding, group) for finding, group in groups.items())


def _located(finding: Finding, group: list[_NodeFinding]) -> Finding:
    nodes = tuple(dict.fromkeys(entry.node for entry in group if entry.node))
    places = listed(entry.place for entry in group if entry.place)
    lines = tuple(dict.fromkeys(line for entry in group for line in entry.finding.lines))
    message = finding.message or group[0].finding.message
    if not finding.message and lines[1:]:
        message = f"`{lines[0]}` and {counted(len(lines) - 1, 'more line')} are not emulated"
        places = listed((entry.place for entry in group), 2)
    message = f"{listed(nodes)}: {message}" if nodes else message
    locations = tuple(dict.fromkeys(line for entry in group for line in entry.finding.locations))
    message = f"{message} ({places})" if places else message
    return replace(finding, nodes=nodes, message=message, lines=lines, locations=locations)


def _config_findings(context: StepContext, node: str) -> Iterator[_NodeFinding]:
    state = context.snapshot.nodes[node]
    if finding := competing_default_route(context, node):
        yield _NodeFinding(finding, node)
    if not (router := state.router):
        return
    config = parse_config(router.config)
    found = [*_undefined(config), *vrf_config.unchecked(config, router, state.kernel), *_not_awaited(config, router)]
    found += vrf_config.missing_vrfs(context.intent.fabric, node, config, router, state.kernel)
    crashed = any(name == node for name, _ in context.snapshot.conditions.crashed)
    if not crashed and node not in context.snapshot.deaths:
        found += [*_without_daemon(config, router), *vrf_config.idle_vnis(config, router, state.kernel)]
        vrfs = [vrf for vrf in config.instances if vrf in state.kernel.vrfs and router.covers_vrfs]
        found += (each for vrf in ("", *vrfs) for each in _not_loaded(config.in_vrf(vrf), router.in_vrf(vrf), state))
    if context.previous is None and context.intent.endpoints is not None:
        found += _networks_without_routes(router)
    for finding, statement in found:
        if statement:
            misnamed = misnamed_definitions(config, statement) if finding.code == "undefined-policy" else []
            blamed = config_lines(context.snapshot, node, [statement, *misnamed])
            located = replace(finding, lines=(statement.text,), locations=blamed)
            yield _NodeFinding(in_users_words(context.snapshot, located), node, place(router, statement))
        else:
            yield _NodeFinding(finding, node)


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
    """Neighbours that bgpd lacks. If FRR rejected a line, that line is the likelier cause and is reported instead."""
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
