"""Every line that the user wrote took effect, and whatever is not modelled is said."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..analysis.frr.config import Statement, parse_config
from ..analysis.frr.references import serves_platform
from ..analysis.shell import would_have_changed
from ..common.text import counted, listed
from ..model.kernel import MANAGEMENT_INTERFACE
from ..model.recording import NodeState, Problem
from ..model.result import Finding, Severity
from . import registry
from .base import StepContext, Verdict
from .config_lines import Remark, remarks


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
}


CODES = (
    "rejected-line", "daemon-not-running", "undefined-policy", "config-not-loaded", "vrf-not-modelled",
    "evpn-not-modelled", "protocol-not-awaited", "failed-exec", "management-default-route", "skipped-node",
    "not-emulated",
)  # fmt: skip


@registry.check("config", codes=CODES)
def check(context: StepContext) -> Verdict:
    """Warnings are about how the lab was set up, so a later step repeats none of the baseline's."""
    found = list(_remarks(context))
    if context.previous and not context.recording.reference_baseline:
        known = set(_remarks(StepContext(context.recording, None, context.recording.baseline)))
        found = [remark for remark in found if remark.finding.severity is not Severity.WARNING or remark not in known]
    routers = sum(state.router is not None for state in context.snapshot.nodes.values())
    return Verdict(routers, counted(routers, "FRR config") if routers else "no node runs FRR", _merged(found))


def _remarks(context: StepContext) -> Iterator[Remark]:
    for note in context.recording.notes:
        yield from _hidden_default_route(context, note) if note.kind == "management-route" else [_from_problem(note)]
    for name, state in context.snapshot.nodes.items():
        for problem in _first_problems(state):
            yield _failed_exec(context, problem) if problem.kind == "failed-exec" else _from_problem(problem)
        yield from remarks(context, name)


def _failed_exec(context: StepContext, problem: Problem) -> Remark:
    """It is held against the node as it first booted, because a fault may take away what made it needless."""
    remark, booted = _from_problem(problem), context.baseline.nodes.get(problem.node)
    state = booted if booted and problem in booted.problems else context.snapshot.nodes[problem.node]
    finding = remark.finding
    if problem.in_script:
        finding = replace(finding, message=f"`{problem.text.strip()}` failed in the script of an exec line")
    if would_have_changed(problem.text, problem.cause, state.kernel):
        advice = "correct it; if forwarding does not depend on it, waive `failed-exec` with this `line`"
        message = f"{finding.message}, so the node may not forward as it is meant to"
        finding = replace(finding, severity=Severity.ERROR, message=message, advice=advice)
    return Remark(finding, remark.node, remark.place)


def _hidden_default_route(context: StepContext, note: Problem) -> Iterator[Remark]:
    """One that is in force only because there is no management network here."""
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
        yield Remark(finding, note.node, str(note.location or ""))


def _first_problems(state: NodeState) -> Iterator[Problem]:
    """Once FRR has rejected the line that opens a block, the rejection of that block's lines is no news."""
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


def _from_problem(problem: Problem) -> Remark:
    if problem.kind == "rejected-line" and serves_platform(problem.text):
        problem = replace(problem, kind="not-emulated", cause="it only serves a switch's platform, and not its routing")
    kind, text = _PROBLEMS[problem.kind], problem.text.strip()
    subject = f"`{text}`" if text else "part of the lab"
    message = kind.message.format(text=text, subject=subject) if problem.node or not text else text
    lines = (" ".join(text.split()),) if text and problem.node else ()
    finding = Finding(kind.code, kind.severity, (), message, cause=problem.cause, advice=kind.advice, lines=lines)
    return Remark(finding, problem.node, str(problem.location or ""))


def _merged(found: list[Remark]) -> tuple[Finding, ...]:
    """One mistake that was copied to many nodes is one finding."""
    groups: dict[Finding, list[Remark]] = {}
    for remark in found:
        groups.setdefault(replace(remark.finding, lines=()), []).append(remark)
    return tuple(_located(finding, group) for finding, group in groups.items())


def _located(finding: Finding, group: list[Remark]) -> Finding:
    nodes = tuple(dict.fromkeys(remark.node for remark in group if remark.node))
    places = listed(remark.place for remark in group if remark.place)
    message = f"{listed(nodes)}: {finding.message}" if nodes else finding.message
    lines = tuple(dict.fromkeys(line for remark in group for line in remark.finding.lines))
    return replace(finding, nodes=nodes, message=f"{message} ({places})" if places else message, lines=lines)
