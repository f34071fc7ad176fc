"""`coverage`: the run's routes matched at least the share of the policy's entries that the lab demands."""

from ..analysis.coverage.tally import coverage_of
from ..common.text import counted, listed, percent
from ..model.coverage import PolicyEntry
from ..model.errors import Location
from ..model.recording import Recording
from ..model.result import Finding, Severity
from . import registry
from .context import Verdict

_ENTRIES_NAMED = 3


@registry.check("coverage", codes=["low-coverage", "unmeasured-coverage"])
def check_coverage(recording: Recording, minimum: float) -> Verdict:
    """The minimum is about the lab file's scenarios together, so no other set of steps can meet or miss it."""
    demanded = f"the minimum of {percent(minimum)}"
    if not recording.all_scenarios:
        return Verdict(0, f"only a run of all the lab's scenarios is held to {demanded}")
    coverage = coverage_of(recording)
    total, matched = len(coverage.entries), len(coverage.matched)
    if not total:
        cause = "no router has a route-map or a list" if coverage.recorded else "the run holds no counters"
        return _error(f"policy coverage cannot be held to {demanded}", cause, "remove `coverage`, or run again")
    summary = f"routes matched {matched:,} of {counted(total, 'policy entry', 'policy entries')}"
    summary += f" ({percent(matched / total)})"
    if matched / total >= minimum:
        return Verdict(total, f"{summary}, which meets {demanded}")
    steps = (recording.baseline, *(record for each in recording.scenarios for record in each.steps))
    if any(each.error is not None for each in recording.scenarios) or any(record.unsettled for record in steps):
        return _error(f"{summary}, which may be below {demanded}", "some of the run's steps did not finish")
    if (matched + len(unknown := coverage.unmeasured)) / total >= minimum:
        cause = f"{_named(unknown)} could not be measured: {unknown[0].note}"
        advice = "`fabriclab coverage` says why for each entry; an unmeasured entry never counts as matched"
        return _error(f"{summary}, and those that are unmeasured decide whether that meets {demanded}", cause, advice)
    finding = Finding(
        "low-coverage",
        Severity.FAILURE,
        (),
        f"{summary}, which is below {demanded}",
        cause=f"no route matched {_named(coverage.unmatched)}",
        advice="announce a route that each should match, or remove it; `fabriclab coverage` lists them all",
    )
    return Verdict(total, summary, (finding,))


def _named(entries: tuple[PolicyEntry, ...]) -> str:
    return listed((f"`{each.text}` ({Location(each.file, each.line)})" for each in entries), _ENTRIES_NAMED)


def _error(message: str, cause: str, advice: str | None = None) -> Verdict:
    finding = Finding("unmeasured-coverage", Severity.ERROR, (), message, cause=cause, advice=advice)
    return Verdict(0, message, (finding,))
