"""Whether the FRR that ran can speak for the release that the lab names."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ..analysis.frr.release_differences import DIFFERENCES, RouterStep
from ..analysis.frr.releases import (
    NEWEST,
    OLDEST,
    Naming,
    Version,
    accepted_in,
    dotted,
    naming_of,
    parse_version,
    versioned_lines,
)
from ..analysis.frr.routers import cite, config_of, router_of
from ..common.text import listed
from ..model.result import Finding, Severity
from . import registry
from .base import StepContext, Verdict

WRONG_RELEASE = "wrong-release"
_CHECKS_OF_WEIGHTS = ("ucmp", "load", "packets", "expectations", "restoration")
_NEVER_FRRS_DOING = (
    *("forwarding-off", "ipv6-disabled", "miscabled", "swapped-cables"),
    *("mtu-black-hole", "mtu-mismatch", "small-mtu", "failed-exec", "rejected-line"),
)


@dataclass(frozen=True)
class _Touch:
    """A difference between the two releases, which the lab meets."""

    naming: Naming
    difference: str
    changes: str
    rejected: tuple[str, ...] = ()
    """The line that was rejected for it."""

    @property
    def is_error(self) -> bool:
        return self.naming.release.choice != "option"

    @property
    def advice(self) -> str:
        release = self.naming.release
        if not self.is_error:
            return f"--frr chose FRR {release.ran}, and the verdict holds for that release"
        wanted = f"FRR {release.named}" if release.named else "the image's FRR"
        return (
            ("" if release.named else "name the release in the image's tag, ")
            + f"run {wanted} with `--frr ROOT`, a root file system that has it, or with `--backend containerlab`; "
            f"`--frr host` accepts a verdict on this machine's FRR"
        )

    def may_cause(self, check: str, finding: Finding) -> bool:
        if finding.code in _NEVER_FRRS_DOING:
            return False
        if self.changes == "weights":
            return check in _CHECKS_OF_WEIGHTS
        return check not in {"config": (), "sessions": ("config",), "routes": ("config", "sessions")}[self.changes]


@registry.check("release", codes=[WRONG_RELEASE, "unknown-release"])
def check(differences: "ReleaseCheck") -> Verdict:
    return differences.verdict


class ReleaseCheck:
    """One step's differences. `config` has the config check's findings, after waivers."""

    def __init__(self, context: StepContext, config: Sequence[Finding]) -> None:
        self._context = context
        namings = {run: naming_of(run) for run in context.recording.environment.frr}
        self._namings = {run: naming for run, naming in namings.items() if naming.candidates}
        self._rejected = [each for each in config if each.code == "rejected-line" and each.waived is None]
        self._touches: dict[_Touch, dict[str, str]] = {}
        for run, naming in self._namings.items():
            for node in run.nodes:
                for touch, evidence in self._touching(naming, node, parse_version(run.saved_by or "")):
                    self._touches.setdefault(touch, {}).setdefault(node, evidence)

    @property
    def verdict(self) -> Verdict:
        findings = [_finding(touch, evidence) for touch, evidence in self._touches.items()]
        return Verdict(0, "another FRR ran than the lab names", (*findings, *self._beyond_the_table()))

    def reconsider(self, check: str, finding: Finding) -> Finding:
        """A failure that the other release may not have is no verdict on the lab."""
        if finding.severity is not Severity.FAILURE:
            return finding
        touches = [touch for touch in self._touches if touch.is_error]
        if finding.code == "rejected-line":
            touches = [touch for touch in touches if touch.rejected and touch.rejected == finding.lines]
            if not {node for touch in touches for node in self._touches[touch]}.issuperset(finding.nodes):
                return finding
        else:
            touches = [touch for touch in touches if touch.may_cause(check, finding)]
        if not touches:
            return finding
        cause = f"this may not happen on the release that the lab names: {touches[0].difference}"
        return replace(finding, code=WRONG_RELEASE, severity=Severity.ERROR, cause=cause, advice=touches[0].advice)

    def _touching(self, naming: Naming, node: str, saved_by: Version | None) -> Iterator[tuple[_Touch, str]]:
        context, ran = self._context, naming.ran
        if not router_of(context.snapshot, node):
            return
        yield from self._syntax(naming, node)
        previous = context.previous.snapshot if context.previous else None
        for difference in DIFFERENCES:
            holds = difference.holds_in(ran)
            if any(difference.holds_in(each) != holds for each in naming.candidates):
                step = RouterStep(node, context.snapshot, previous, context.sessions[node].values(), holds, saved_by)
                if evidence := next(difference.evidence(step), None):
                    text = f"FRR {', or '.join(map(str, difference.spans))} {difference.behaviour}"
                    yield _Touch(naming, text, difference.changes), evidence

    def _syntax(self, naming: Naming, node: str) -> Iterator[tuple[_Touch, str]]:
        snapshot, ran = self._context.snapshot, naming.ran

        def is_missing_here(line: str) -> bool:
            return ran not in accepted_in(line) and any(each in accepted_in(line) for each in naming.candidates)

        def touch(line: str, *rejected: str) -> _Touch:
            return _Touch(naming, f"only FRR {accepted_in(line)} has the command `{line}`", "config", rejected)

        for text in (text for finding in self._rejected if node in finding.nodes for text in finding.lines):
            if is_missing_here(text):
                yield touch(text, text), f"FRR {naming.release.ran} rejected it"
        problems = snapshot.nodes[node].problems
        rejected = {tuple(problem.text.split()) for problem in problems if problem.kind == "rejected-line"}
        for line in (line for line in versioned_lines(config_of(snapshot, node)) if line.words not in rejected):
            if is_missing_here(line.text):  # An older release takes a static route's `weight` for an interface.
                yield touch(line.text), f"FRR {naming.release.ran} gives {cite(snapshot, node, line)} another meaning"
            elif naming.exact and ran in accepted_in(line.text) and naming.candidates[0] not in accepted_in(line.text):
                yield touch(line.text), f"FRR {naming.release.named} would not accept {cite(snapshot, node, line)}"

    def _beyond_the_table(self) -> Iterator[Finding]:
        for run, naming in self._namings.items() if self._context.previous is None else ():
            pair = naming.ran[:2], naming.candidates[0][:2]
            if pair[0] != pair[1] and not OLDEST[:2] <= min(pair) <= max(pair) <= NEWEST[:2]:
                cause = f"fabriclab knows how releases differ only from {dotted(OLDEST)} to {dotted(NEWEST)}"
                advice = _Touch(naming, "", "").advice
                yield Finding(
                    "unknown-release", Severity.WARNING, run.nodes, _pair(naming, run.nodes), (), cause, advice
                )


def _finding(touch: _Touch, evidence: dict[str, str]) -> Finding:
    return Finding(
        WRONG_RELEASE,
        Severity.ERROR if touch.is_error else Severity.WARNING,
        tuple(evidence),
        f"{_pair(touch.naming, list(evidence))}, and {touch.difference}",
        cause=next(iter(evidence.values())),
        advice=touch.advice,
    )


def _pair(naming: Naming, nodes: Sequence[str]) -> str:
    return f"{listed(nodes)} ran FRR {naming.release.ran} in place of `{naming.release.named_by}`"
