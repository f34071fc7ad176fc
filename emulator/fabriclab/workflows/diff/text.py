"""The wording that every format of a diff shares."""

from collections import Counter
from collections.abc import Iterator

from ...analysis.frr.releases import releases_text
from ...common.text import counted, listed
from ...reports.extent import extent_text
from ...reports.text import finding_details, places_text
from .model import BASELINE_STEP, Behaviour, Cause, Change, Diff, Edit, Kind, Rating, SetupLine

_LINES_SHOWN = 8
_EDITS_SHOWN = 4
_ADVICE = (
    "add `bgp bestpath as-path multipath-relax` to use them all, or `bgp bestpath compare-routerid` to fix the choice"
)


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


def verdict_text(diff: Diff) -> str:
    return f"{diff.comparison.after.lab} diff {diff.status}: {tally_text(diff)}"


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
    if not prefixes:
        return "no longer compared" if change.kind is Kind.UNTRIED else "the declared traffic"
    return f"{prefixes} {'from' if change.kind in (Kind.REACHABLE, Kind.UNREACHABLE) else 'on'} {nodes}"


def change_details(change: Change) -> list[tuple[str, str]]:
    details = finding_details(change.finding) if change.finding and change.kind is Kind.FAILURE else []
    if change.kind is Kind.UNSTABLE and "the oldest of" in change.after:
        details.append(("try", _ADVICE))
    return details + ([("in", places_text(list(change.steps)))] if change.steps != (BASELINE_STEP,) else [])


def change_text(change: Change) -> str:
    head = f"{change.kind}  {subject_text(change)}: {change.before} -> {change.after}"
    return "\n".join([head, *(f"  {label:<8}{text}" for label, text in change_details(change))])


def _unrecorded(diff: Diff) -> Iterator[str]:
    comparison = diff.comparison
    sides = comparison.before, comparison.after
    for label, side, other in zip(comparison.labels, sides, reversed(sides), strict=True):
        lacking = {
            "what routers send to their eBGP neighbours": _has_sent(other)
            and not _has_sent(side)
            and side.nodes.keys() == other.nodes.keys(),
            "the nodes' own addresses": _has_delivery(other) and not _has_delivery(side),
        }
        if parts := [part for part, lacks in lacking.items() if lacks]:
            yield f"Not compared, because {label} does not record them: {listed(parts)}. Store that side again."


def _has_sent(side: Behaviour) -> bool:
    return any(node.sent is not None for node in side.nodes.values())


def _has_delivery(side: Behaviour) -> bool:
    return any(node.delivery for node in side.nodes.values())


def notes(diff: Diff) -> Iterator[str]:
    yield from (f"The declaration '{text}' matched no change; remove or correct it." for text in diff.unused)
    yield from _unrecorded(diff)
    sides = diff.comparison.before, diff.comparison.after
    yield from dict.fromkeys(f"{warning}." for side in sides for warning in side.release_warnings)
    if diff.standing:
        yield f"Both sides fail with {listed(diff.standing)}, which is no regression; `fabriclab run` has the details."
    if diff.idle_edits and not diff.errors:
        yield f"No change was traced to the edits on {listed(edit.node for edit in diff.idle_edits)}."
