"""A diff's reports: each cause with its config lines and its changes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from itertools import pairwise

from ... import FORMAT_VERSION
from ...analysis.frr.releases import releases_text
from ...analysis.route_summary import node_of
from ...common.text import counted, listed
from ...model.result import BASELINE, Finding, Severity, Status, worst
from ...reports.document import (
    Block,
    Cells,
    Code,
    Document,
    Entry,
    Fields,
    Findings,
    Heading,
    Styled,
    Table,
    Tone,
    columns,
)
from ...reports.html.layout import lay_out
from ...reports.html.page import fault_marks, render_page, wire_name
from ...reports.json_result import Json, extent_json
from ...reports.junit import Case, Suite, suites_xml
from ...reports.text import extent_text, finding_details, places_text
from ...reports.views import TONES, report_files
from .model import Behaviour, Cause, Change, Diff, Edit, Kind, Rating, SetupLine
from .route_changes import longest_match

_TONES = {
    Rating.REGRESSION: Tone.BAD,
    Rating.UNSTABLE: Tone.ERROR,
    Rating.EXPECTED: Tone.GOOD,
    Rating.HARMLESS: Tone.QUIET,
}
_HARMLESS_SHOWN = 10
_LINES_SHOWN = 8
_EDITS_SHOWN = 4
_ADVICE = (
    "add `bgp bestpath as-path multipath-relax` to use them all, or `bgp bestpath compare-routerid` to fix the choice"
)


def diff_reports(diff: Diff) -> dict[str, bytes]:
    return report_files(diff_json(diff), diff_junit(diff), diff_view(diff), diff_page(diff))


def diff_view(diff: Diff) -> Document:
    errors = [Styled(f"error: {error}", Tone.ERROR) for error in diff.errors]
    causes = [block for cause in diff.causes for block in _cause_blocks(cause, diff)]
    return Document(
        [Fields(list(zip(("before", "after"), side_names(diff), strict=True))), *causes],
        scope=[*errors, *notes(diff), checked_text(diff)],
        verdict=Styled(f"{diff.comparison.after.lab} diff {diff.status}: {tally_text(diff)}", TONES[diff.status]),
    )


def _cause_blocks(cause: Cause, diff: Diff) -> Iterator[Block]:
    """A new failure reads as it does in a run. Declared changes, and harmless ones beyond a few, are detail."""
    failures = [each for each in cause.changes if each.kind is Kind.FAILURE and each.rating is Rating.REGRESSION]
    others = [change for change in cause.changes if change not in failures]
    others.sort(key=lambda change: change.rating is Rating.EXPECTED)
    ratings = Counter(change.rating for change in others)
    shown = ratings[Rating.REGRESSION] + ratings[Rating.UNSTABLE] + min(ratings[Rating.HARMLESS], _HARMLESS_SHOWN)
    yield Heading(cause_title(cause, diff))
    yield Code([f"{sign} {text}" for sign, text in edit_lines(cause)], "diff")
    rows = list(map(_row, others))
    yield Table(columns("", "Change", "", "Before", "After"), rows, noun="change", detail_from=shown)
    yield Findings(list(map(_entry, failures)))


def _row(change: Change) -> Cells:
    subject = "\n".join([subject_text(change), *(f"{label}: {text}" for label, text in change_details(change))])
    return Styled(change.rating, _TONES[change.rating]), change.kind, subject, change.before, change.after


def _entry(change: Change) -> Entry:
    details = [("before", change.before), ("after", change.after), *change_details(change)]
    return Entry(Styled(change.rating, _TONES[change.rating]), change.kind, subject_text(change), details)


def diff_json(diff: Diff) -> Json:
    comparison = diff.comparison
    return {
        "format_version": FORMAT_VERSION,
        "lab": comparison.after.lab,
        "status": diff.status,
        "before": _side(comparison.labels[0], comparison.before),
        "after": _side(comparison.labels[1], comparison.after),
        "causes": [{"rating": cause.rating, **asdict(cause, dict_factory=_public)} for cause in diff.causes],
        "errors": diff.errors,
        "idle_edits": [asdict(edit, dict_factory=_public) for edit in diff.idle_edits],
        "unused_declarations": diff.unused,
        "standing_failures": diff.standing,
    }


def _public(fields: list[tuple[str, object]]) -> Json:
    """An edit's lines have the user's text as their `text`."""
    return {key: value for key, value in fields if key != "written"}


def _side(label: str, side: Behaviour) -> Json:
    releases = {"releases": [asdict(each) for each in side.releases], "release_warnings": side.release_warnings}
    return {
        "name": label,
        "lab": side.lab,
        "frr": side.frr,
        "checked": extent_json(side.extent),
        "checks": side.checks,
        **releases,
    }


def diff_findings(diff: Diff) -> Iterator[Finding]:
    """A regression is a failure, and a change that is expected or harmless is a warning."""
    severities = {Rating.REGRESSION: Severity.FAILURE, Rating.UNSTABLE: Severity.ERROR}
    yield from (Finding("incomplete", Severity.ERROR, (), error) for error in diff.errors)
    for cause in diff.causes:
        for change in cause.changes:
            severity = severities.get(change.rating, Severity.WARNING)
            code = change.finding.code if change.finding and change.kind is Kind.FAILURE else change.kind.value
            why = cause_title(cause, diff)
            yield Finding(code, severity, change.nodes, _change_text(change), cause=why, prefixes=change.prefixes)


def diff_junit(diff: Diff) -> str:
    """The same cases every time: one for whether both sides were seen, and one for each kind of change."""
    after = diff.comparison.after
    remarks = [*(f"incomplete  {error}" for error in diff.errors), *(f"note  {note}" for note in notes(diff))]
    status = Status.ERROR if diff.errors else Status.PASSED
    seen = Case("diff: observation", status, "".join(diff.errors[:1]), "\n".join(remarks))
    properties = {"frr": releases_text(after.releases), "checked": checked_text(diff)}
    suite = Suite(f"{after.lab}.diff", [seen, *(_case(diff, kind) for kind in Kind)], properties)
    return suites_xml(after.lab, [suite])


def _case(diff: Diff, kind: Kind) -> Case:
    changes = [(cause, change) for cause in diff.causes for change in cause.changes if change.kind is kind]
    status = worst([Status.PASSED, *(change.rating.status for _, change in changes)])
    gravest = (_change_text(change) for _, change in changes if change.rating.status is status)
    details = []
    for cause, change in changes:
        why = "\n          ".join([cause_title(cause, diff), *map(" ".join, edit_lines(cause))])
        details.append(f"{change.rating}  {_change_text(change)}\n  cause   {why}")
    return Case(f"diff: {kind}", status, next(gravest, ""), "\n".join(details))


def diff_page(diff: Diff) -> str:
    before, after = diff.comparison.before, diff.comparison.after
    fabrics = before.fabric or after.fabric, after.fabric or before.fabric  # A baseline file has no picture.
    return render_page(
        "diff.html",
        __package__,
        diff=diff,
        tally=tally_text(diff),
        checked=checked_text(diff),
        notes=notes(diff),
        cause_title=cause_title,
        edit_lines=edit_lines,
        subject_text=subject_text,
        change_details=change_details,
        sides=list(zip(("Before", "After"), side_names(diff), (before, after), fabrics, strict=True)),
        layouts=[fabric and lay_out(fabric) for fabric in fabrics],
        faults={step: _faults(step, before, after) for step in dict.fromkeys(each.steps[0] for each in diff.changes)},
        marks=lambda change: _marks(change, before, after),
    )


def _marks(change: Change, before: Behaviour, after: Behaviour) -> dict[str, object]:
    """Where it shows, and for each side the links of its finding's path, or those that carry its first prefix."""
    wires: list[list[str]] = [[], []]
    if change.finding:
        wires[change.kind is Kind.FAILURE] = [wire_name(*hop) for hop in pairwise(change.finding.path)]
    elif change.prefixes and change.steps == (BASELINE,):
        wires = [_wires(side, change.nodes, change.prefixes[0]) for side in (before, after)]
    step, *others = change.steps
    return {"nodes": change.nodes, "wires": wires, "step": step, "others": len(others), "rating": change.rating}


def _faults(step: str, before: Behaviour, after: Behaviour) -> list[dict[str, object] | None]:
    """For each side's picture. A side that lacks the step has none, and a baseline file borrows the other side's."""
    drawn = before if before.fabric else after, after if after.fabric else before
    return [
        fault_marks(side.faults[step], side.fabric) if side.fabric and step in side.faults else None for side in drawn
    ]


def _wires(side: Behaviour, nodes: tuple[str, ...], prefix: str) -> list[str]:
    reached, wires = [node for node in nodes if node in side.nodes], set()
    for node in reached:
        routes = side.nodes[node].routes
        if longest := longest_match(routes, prefix):
            for far in {node_of(hop) for hop in routes[longest].via} & side.nodes.keys():
                wires.add(wire_name(node, far))
                reached += [] if far in reached else [far]
    return sorted(wires)


def side_names(diff: Diff) -> list[str]:
    comparison = diff.comparison
    sides = zip(comparison.labels, (comparison.before, comparison.after), strict=True)
    return [f"{label} ({releases_text(side.releases) or 'FRR ' + side.frr})" for label, side in sides]


def tally_text(diff: Diff) -> str:
    ratings = Counter(change.rating for change in diff.changes)
    parts = [
        counted(ratings[rating], rating if rating is Rating.REGRESSION else f"{rating} change")
        for rating in Rating
        if ratings[rating]
    ]
    if diff.errors:
        return ", ".join([*parts, "the comparison is incomplete"])
    after = diff.comparison.after
    routes = sum(len(node.routes) for node in after.nodes.values())
    extent = f"{counted(routes, 'route')} on {counted(len(after.nodes), 'node')}, {counted(len(after.steps), 'step')}"
    if reduction := after.reduction or diff.comparison.before.reduction:
        extent += f"; {reduction.summary}"
    return f"{', '.join(parts) or 'no change'} ({extent})"


def checked_text(diff: Diff) -> str:
    """Of the side after the change."""
    after = diff.comparison.after
    if after.extent:
        return extent_text(after.extent, len(after.steps) > 1)
    pairs = sum(len(after.senders_to(prefix)) for prefix in after.destinations)
    origin = "declared endpoints" if after.declared else "derived from the configs"
    return f"Checked {counted(pairs, 'pair')} ({origin}). {diff.comparison.labels[1]} does not say what was left out."


def cause_title(cause: Cause, diff: Diff) -> str:
    before, after = diff.comparison.before, diff.comparison.after
    if cause.edits:
        return f"Starts at {listed(cause.nodes)}"
    if not cause.nodes:
        return "Not traced to one node"
    if all(change.kind is Kind.UNSTABLE for change in cause.changes):
        return f"Depends on timing at {listed(cause.nodes)}"
    reason = f"FRR {before.frr} against {after.frr}" if before.frr != after.frr else "No config differs"
    return f"{reason}; it shows first at {listed(cause.nodes)}"


def edit_lines(cause: Cause, shown: int = _LINES_SHOWN) -> Iterator[tuple[str, str]]:
    """Each is a sign and a text: `@` names nodes, and `-` and `+` are their lines. Like edits are shown once."""
    alike: dict[object, list[Edit]] = {}
    for edit in cause.edits:
        alike.setdefault(tuple(tuple(line.text for line in side) for side in (edit.removed, edit.added)), []).append(
            edit
        )
    for edits in list(alike.values())[:_EDITS_SHOWN]:
        first, nodes = edits[0], listed(edit.node for edit in edits)
        if not first.removed and not first.added:
            yield "@", f"{nodes}: set up differently, in a secret or in lines that a baseline file does not keep"
            continue
        yield "@", nodes
        for sign, lines in (("-", first.removed), ("+", first.added)):
            yield from ((sign, _line_text(line)) for line in lines[:shown])
            if more := lines[shown:]:
                yield sign, f"... and {counted(len(more), 'more line')}"
    if len(alike) > _EDITS_SHOWN:
        yield "@", f"... and {counted(len(alike) - _EDITS_SHOWN, 'more edit')}"


def _line_text(line: SetupLine) -> str:
    where = ", in ".join(filter(None, (line.place, line.block)))
    return f"{line.text}    ({where})" if where else line.text


def subject_text(change: Change) -> str:
    """What changes, and where."""
    nodes, prefixes = listed(change.nodes), listed(change.prefixes)
    if change.finding:
        return change.finding.message or " ".join(filter(None, (prefixes, nodes and f"at {nodes}")))
    if change.kind is Kind.SETTINGS:
        return f"on {nodes}"
    if change.kind is Kind.CROSSING:
        return "traffic between tenants"
    if not prefixes:
        return "no longer compared" if change.kind is Kind.UNTRIED else "the declared traffic"
    return f"{prefixes} {'from' if change.kind in (Kind.REACHABLE, Kind.UNREACHABLE) else 'on'} {nodes}"


def change_details(change: Change) -> list[tuple[str, str]]:
    details = finding_details(change.finding) if change.finding and change.kind is Kind.FAILURE else []
    if change.kind is Kind.UNSTABLE and "the oldest of" in change.after:
        details.append(("try", _ADVICE))
    return details + ([("in", places_text(change.steps))] if change.steps != (BASELINE,) else [])


def _change_text(change: Change) -> str:
    head = f"{change.kind}  {subject_text(change)}: {change.before} -> {change.after}"
    return "\n".join([head, *(f"  {label:<8}{text}" for label, text in change_details(change))])


def notes(diff: Diff) -> Iterator[str]:
    yield from (f"The declaration '{text}' matched no change; remove or correct it." for text in diff.unused)
    for label, parts in diff.comparison.unrecorded:
        yield f"Not compared, because {label} does not record them: {listed(parts)}. Store that side again."
    sides = diff.comparison.before, diff.comparison.after
    yield from dict.fromkeys(f"{warning}." for side in sides for warning in side.release_warnings)
    if checks := diff.comparison.after.checks:
        yield f"Your own checks ran too: {', '.join(checks)}."
    if diff.standing:
        yield f"Both sides fail with {listed(diff.standing)}, which is no regression; `fabriclab run` has the details."
    if diff.idle_edits and not diff.errors:
        yield f"No change was traced to the edits on {listed(edit.node for edit in diff.idle_edits)}."
