"""`release`: whether the FRR that ran behaves as the release that the lab names would."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ..analysis.frr.release_differences import DIFFERENCES, RouterStep
from ..analysis.frr.releases import (
    KNOWN,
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
from .context import StepContext, Verdict

WRONG_RELEASE = "wrong-release"
_CHECKS_OF_WEIGHTS = ("ucmp", "load", "packets", "expectations", "restoration")
_SAME_ON_EVERY_RELEASE = (
    *("forwarding-off", "ipv6-disabled", "miscabled", "swapped-cables"),
    *("mtu-black-hole", "mtu-mismatch", "small-mtu", "failed-exec", "rejected-line"),
)


@dataclass(frozen=True)
class _Difference:
    """A known difference between the two releases that affects this lab."""

    naming: Naming
    difference: str
    changes: str
    rejected: tuple[str, ...] = ()
    """The line that was rejected for it."""

    @property
    def is_error(self) -> bool:
        """A vendor patches its build, so the release that a switch names does not show how it behaves."""
        release = self.naming.release
        return release.choice != "option" and (self.changes == "config" or not release.stands_in_for)

    @property
    def advice(self) -> str:
        release = self.naming.release
        if release.stands_in_for and release.choice != "option":
            return "to run an upstream release that is nearer to the switch's, give its files with `--frr ROOT`"
        if not self.is_error:
            return f"--frr chose FRR {release.ran}, and the verdict holds for that release"
        wanted = f"FRR {release.named}" if release.named else "the image's FRR"
        return (
            ("fetch the image with `fabriclab pull LAB`, or " if release.image else "")
            + f"run {wanted} with `--frr ROOT`, a root file system that has it, or with `--backend containerlab`; "
            f"`--frr host` accepts a verdict on this machine's FRR"
        )

    def may_cause(self, check: str, finding: Finding) -> bool:
        if finding.code in _SAME_ON_EVERY_RELEASE:
            return False
        if self.changes == "weights":
            return check in _CHECKS_OF_WEIGHTS
        if self.changes == "vnis":
            return finding.code == "l3vni-down" or check not in ("config", "sessions")
        return check not in {"config": (), "sessions": ("config",), "routes": ("config", "sessions")}[self.changes]


@registry.check("release", codes=[WRONG_RELEASE, "unknown-release"])
def check_release(differences: "ReleaseDifferences") -> Verdict:
    return differences.verdict


class ReleaseDifferences:
    """The differences between the two releases that affect one step. `config` is that check's waived findings."""

    def __init__(self, context: StepContext, config: Sequence[Finding]) -> None:
        self._context = context
        namings = {run: naming_of(run) for run in context.recording.environment.frr}
        self._namings = {run: naming for run, naming in namings.items() if naming.candidates or run.system}
        self._rejected = [each for each in config if each.code == "rejected-line" and each.waived is None]
        self._met: dict[_Difference, dict[str, str]] = {}
        for run, naming in self._namings.items():
            for node in run.nodes:
                for met, evidence in self._met_by(naming, node, parse_version(run.saved_by or "")):
                    self._met.setdefault(met, {}).setdefault(node, evidence)

    @property
    def verdict(self) -> Verdict:
        findings = [_finding(met, evidence) for met, evidence in self._met.items()]
        return Verdict(0, "another FRR ran than the lab names", (*findings, *self._unknown_releases()))

    def reconsidered(self, check: str, verdict: Verdict) -> Verdict:
        """A failure that might not happen on the lab's own release becomes an error."""
        return replace(verdict, findings=tuple(self._reconsidered(check, each) for each in verdict.findings))

    def _reconsidered(self, check: str, finding: Finding) -> Finding:
        if finding.severity is not Severity.FAILURE:
            return finding
        candidates = [met for met in self._met if met.is_error]
        if finding.code == "rejected-line":
            candidates = [met for met in candidates if met.rejected and met.rejected == finding.lines]
            if not {node for met in candidates for node in self._met[met]}.issuperset(finding.nodes):
                return finding
        else:
            candidates = [met for met in candidates if met.may_cause(check, finding)]
        if not candidates:
            return finding
        cause = f"this may not happen on the release that the lab names: {candidates[0].difference}"
        return replace(finding, code=WRONG_RELEASE, severity=Severity.ERROR, cause=cause, advice=candidates[0].advice)

    def _met_by(self, naming: Naming, node: str, saved_by: Version | None) -> Iterator[tuple[_Difference, str]]:
        context, ran = self._context, naming.ran
        if not (router := router_of(context.snapshot, node)):
            return
        vrfs = ["", *(vrf for vrf, bgp in router.vrf_bgp.items() if bgp.neighbors)]
        yield from self._syntax(naming, node)
        previous = context.previous.snapshot if context.previous else None
        for difference in DIFFERENCES:
            holds = difference.holds_in(ran)
            if any(difference.holds_in(each) != holds for each in naming.candidates):
                steps = (
                    RouterStep(
                        node, context.snapshot, previous, context.sessions_in(vrf)[node].values(), holds, saved_by, vrf
                    )
                    for vrf in vrfs
                )
                if evidence := next((each for step in steps for each in difference.evidence(step)), None):
                    text = f"FRR {', or '.join(map(str, difference.spans))} {difference.behaviour}"
                    yield _Difference(naming, text, difference.changes), evidence

    def _syntax(self, naming: Naming, node: str) -> Iterator[tuple[_Difference, str]]:
        snapshot, ran = self._context.snapshot, naming.ran

        def is_missing_here(line: str) -> bool:
            candidates = KNOWN if naming.release.stands_in_for else naming.candidates
            return bool(ran) and ran not in accepted_in(line) and any(each in accepted_in(line) for each in candidates)

        def met(line: str, *rejected: str) -> _Difference:
            return _Difference(naming, f"only FRR {accepted_in(line)} has the command `{line}`", "config", rejected)

        problems = snapshot.nodes[node].problems
        ran_as = {each.origin.text: " ".join(each.text.split()) for each in reversed(problems) if each.origin}
        for text in (text for finding in self._rejected if node in finding.nodes for text in finding.lines):
            if is_missing_here(line_run := ran_as.get(text, text)):
                yield met(line_run, text), f"FRR {naming.release.ran} rejected it"
        rejected = {tuple(problem.text.split()) for problem in problems if problem.kind == "rejected-line"}
        for line in (line for line in versioned_lines(config_of(snapshot, node)) if line.words not in rejected):
            if is_missing_here(line.text):  # An older release takes a static route's `weight` for an interface.
                yield met(line.text), f"FRR {naming.release.ran} gives {cite(snapshot, node, line)} another meaning"
            elif naming.exact and ran in accepted_in(line.text) and naming.candidates[0] not in accepted_in(line.text):
                yield met(line.text), f"FRR {naming.release.named} would not accept {cite(snapshot, node, line)}"

    def _unknown_releases(self) -> Iterator[Finding]:
        for run, naming in self._namings.items() if self._context.previous is None else ():
            if run.system:
                continue
            pair = naming.ran[:2], naming.candidates[0][:2]
            if pair[0] != pair[1] and not OLDEST[:2] <= min(pair) <= max(pair) <= NEWEST[:2]:
                cause = f"fabriclab knows how releases differ only from {dotted(OLDEST)} to {dotted(NEWEST)}"
                advice = _Difference(naming, "", "").advice
                yield Finding(
                    "unknown-release", Severity.WARNING, run.nodes, _pair(naming, run.nodes), (), cause, advice
                )


def _finding(met: _Difference, evidence: dict[str, str]) -> Finding:
    return Finding(
        WRONG_RELEASE,
        Severity.ERROR if met.is_error else Severity.WARNING,
        tuple(evidence),
        f"{_pair(met.naming, list(evidence))}, and {met.difference}",
        cause=next(iter(evidence.values())),
        advice=met.advice,
    )


def _pair(naming: Naming, nodes: Sequence[str]) -> str:
    release = naming.release
    meant = f"`{release.named_by}`" if release.named_by else f"the build of {release.stands_in_for}"
    return f"{listed(nodes)} ran FRR {release.ran} in place of {meant}"
