"""Puts a policy's decision into words, with the lines that made it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ...common.text import listed
from ...model.result import SourceLine
from ..frr.config import Statement, shown_name
from ..frr.policy import Clause, Ending, PolicyResult, PolicyRoute, TriedEntry, route_maps
from ..frr.policy_lists import ListEntry, prefix_numbers
from ..intent.addresses import parse_addresses
from .control_plane import ControlPlane, covers, disputed, nodes_of
from .model import Event, Hop
from .trail import Setter, Stage, setters

ATTRIBUTE_NAMES = {
    "as_path": "AS path",
    "communities": "communities",
    "large_communities": "large communities",
    "extended_communities": "extended communities",
    "origin": "origin",
    "med": "MED",
    "local_preference": "local preference",
    "weight": "weight",
    "tag": "tag",
    "next_hop": "next hop",
}
_MARKS = ("communities", "large_communities", "extended_communities")
_NEAR_MISSES = 3
_ALIKE_BITS = 8


@dataclass(frozen=True)
class Wording:
    text: str
    lines: tuple[SourceLine, ...]
    advice: str | None = None
    code: str = "route-filtered"


def shown(route: PolicyRoute, attribute: str) -> str:
    value = getattr(route, attribute)
    text = " ".join(sorted(value)) if isinstance(value, frozenset) else "" if value is None else str(value)
    return text or ("empty" if attribute == "as_path" else "none")


def denial(
    plane: ControlPlane, node: str, event: Event, opening: str, result: PolicyResult, stages: Sequence[Stage] = ()
) -> Hop:
    """`opening` says what the node does. `stages` lead to the policy, and show who else shaped the route."""
    wording = _denied(plane, node, result)
    applied = f" with {plane.cite(node, result.applied_by)}" if result.applied_by else ""
    through = "".join(f", through {plane.cite(node, call)}" for call in result.calls[:3])
    lines = (*wording.lines, *plane.lines(node, *result.calls, result.applied_by))
    text, advice = f"{opening}{applied}{through}: {wording.text}", wording.advice
    if wording.code == "undefined-policy":
        # It is one mistake, wherever the policy is applied.
        return Hop(
            node,
            event,
            f"{opening}: {wording.text}",
            result.route.prefix,
            None,
            wording.lines,
            (),
            advice,
            wording.code,
        )
    if other := _other_side(plane, node, result, _deciding(result), stages):
        text, lines, advice = f"{text}; {other.text}", (*lines, *other.lines), f"{advice}; or {other.advice}"
    lines = disputed(*lines)
    return Hop(node, event, text, result.route.prefix, None, lines, (), advice, wording.code, nodes_of(lines))


def _denied(plane: ControlPlane, node: str, result: PolicyResult) -> Wording:
    if undefined := next((clause for clause in _deciding(result) if clause.is_undefined), None):
        return _undefined(plane, node, undefined.statement, *(undefined.list_name or ("", "")))
    if result.ending is Ending.UNDEFINED and result.applied_by:
        return _undefined(plane, node, result.applied_by, "route-map", result.map_name)
    if result.ending is Ending.ENDLESS_CALLS:
        return Wording("its route-maps call each other without end", (), "remove one of the `call` lines")
    if result.ending is Ending.LIST:
        return _by_list(plane, node, result.lists[-1], result.route)
    misses = [_missed(plane, node, each, result.route) for each in _near_misses(result)]
    missed = "".join(f"; {each.text}" for each in misses)
    lines = tuple(line for each in misses for line in each.lines)
    if result.ending is Ending.ENTRY:
        last = result.tried[-1]
        reasons = [_matched(plane, node, clause) for clause in last.clauses]
        why = f"by {' and '.join(each.text for each in reasons)}" if reasons else "as it does every route"
        own = (*plane.lines(node, last.entry.statement), *(line for each in reasons for line in each.lines))
        advice = f"narrow entry {last.entry.sequence} of route-map {result.map_name}, or permit the route before it"
        text = f"{plane.cite(node, last.entry.statement)} matches it, {why}{missed}"
        return Wording(text, (*own, *lines), misses[0].advice if misses and not reasons else advice)
    entries = route_maps(plane.config(node))[result.map_name]
    head = plane.lines(node, entries[-1].statement, missing=True)
    advice = f"add an entry that permits it, such as `route-map {result.map_name} permit {entries[-1].sequence + 10}`"
    if onward := [each.entry.onward for each in _own(result) if each.matched and each.entry.onward]:
        text = f"after {plane.cite(node, onward[-1])}, no later entry of route-map {result.map_name} matches it"
        return Wording(f"{text}, and that denies it{missed}", (*head, *plane.lines(node, onward[-1]), *lines), advice)
    if not any(entry.permits for entry in entries):
        text = f"route-map {result.map_name} has no `permit` entry after {plane.cite(node, entries[-1].statement)}"
        return Wording(f"{text}, so it denies every route", head, advice)
    text = f"no entry of route-map {result.map_name} permits it{missed}"
    return Wording(text, (*head, *lines), misses[0].advice if misses else advice)


def _undefined(plane: ControlPlane, node: str, line: Statement, kind: str, name: str) -> Wording:
    text = f"{node} has {plane.cite(node, line)}, but never defines {kind} {name}"
    return Wording(text, plane.lines(node, line), "define it, or correct the name", "undefined-policy")


def _own(result: PolicyResult) -> list[TriedEntry]:
    return [each for each in result.tried if each.entry.name == result.map_name]


def _near_misses(result: PolicyResult, *, permits: bool = True) -> list[TriedEntry]:
    """The entries that would have decided the other way, and came nearest to matching."""
    other_family = "ip" if result.route.version == 6 else "ipv6"
    missed = [each for each in (_own(result) if permits else result.tried) if each.matched is False]
    missed = [each for each in missed if each.entry.permits == permits]
    fitting = [each for each in missed if all(c.statement.words[1] != other_family for c in each.clauses)]

    def distance(tried: TriedEntry) -> tuple[int, int]:
        failed = [clause for clause in tried.clauses if clause.matched is False]
        return len(failed), -max(_nearest(clause, result.route)[0] for clause in failed)

    return sorted(fitting or missed, key=distance)[:_NEAR_MISSES]


def _deciding(result: PolicyResult) -> list[Clause]:
    """The clauses that denied the route, by matching or by failing to."""
    if result.ending is Ending.LIST:
        return [result.lists[-1]]
    matched = result.tried[-1].clauses if result.ending is Ending.ENTRY else ()
    # An entry that names what it denies is reason enough.
    return list(matched) or [c for each in _near_misses(result) for c in each.clauses if c.matched is False]


def _entry_prefix(entry: ListEntry) -> str | None:
    return next((str(each.network) for each in parse_addresses(entry.value[:1]) if "/" in entry.value[0]), None)


def _nearest(clause: Clause, route: PolicyRoute) -> tuple[int, ListEntry | None]:
    """The list's `permit` entry that is most like the route, and how many leading bits they share."""
    entries = clause.policy_list.entries if clause.policy_list else ()
    network = prefix_numbers(route.prefix)

    def likeness(entry: ListEntry) -> int:
        prefix = _entry_prefix(entry) if clause.attribute == "prefix" else None
        version, first, length = prefix_numbers(prefix) if prefix else (0, 0, 0)
        bits = 32 if version == 4 else 128
        return min(bits - (first ^ network[1]).bit_length(), length) if version == network[0] else 0

    nearest = max([each for each in entries if each.permits] or entries, key=likeness, default=None)
    return likeness(nearest) if nearest else 0, nearest


def uses_undefined_name(result: PolicyResult) -> bool:
    return result.ending is Ending.UNDEFINED or any(clause.is_undefined for clause in _deciding(result))


def denies_by_omission(result: PolicyResult) -> bool:
    """Whether a route is denied with all the others that the policy does not name."""
    decisive = [each for each in _deciding(result) if each.matched or each.entry]
    return all(each.entry and each.entry.value[0] in ("any", "0.0.0.0/0", "::/0", ".*") for each in decisive)


def names_nothing_like_it(result: PolicyResult) -> bool:
    """Whether a route is denied only because it lies far from every prefix that the policy permits."""
    clauses = _deciding(result)
    unlisted = all(each.attribute == "prefix" and not each.entry and not each.matched for each in clauses)
    return bool(clauses) and unlisted and all(_nearest(each, result.route)[0] < _ALIKE_BITS for each in clauses)


def wanted_instead(result: PolicyResult) -> Iterator[tuple[str, Statement]]:
    """The shorter prefixes around a denied route that the policy's lists name, with the entries that name them."""
    for clause in _deciding(result):
        if clause.attribute == "prefix" and clause.policy_list and not clause.matched:
            for entry in clause.policy_list.entries:
                prefix = _entry_prefix(entry)
                around = prefix and prefix != result.route.prefix and covers(prefix, result.route.prefix)
                if prefix and around and entry.permits and clause.policy_list.answer(prefix).permitted:
                    yield prefix, entry.statement


def _by_list(plane: ControlPlane, node: str, clause: Clause, route: PolicyRoute) -> Wording:
    """Why a list does not permit the route."""
    kind, name = clause.list_name or ("", "")
    what = "it" if clause.attribute == "prefix" else f"its {ATTRIBUTE_NAMES[clause.attribute]}"
    what += "" if clause.attribute == "prefix" else f" ({shown(route, clause.attribute)})"
    if clause.entry:
        line = clause.entry.statement
        advice = f"narrow that entry of {name}, or permit the route before it"
        return Wording(f"{plane.cite(node, line)} denies {what}", plane.lines(node, line), advice)
    _, nearest = _nearest(clause, route)
    text = f"{kind} {name} has no entry for {what}"
    if not nearest:
        return Wording(text, (), f"define {kind} {name}")
    lines = plane.lines(node, nearest.statement, missing=True)
    return Wording(f"{text}, the nearest being {plane.cite(node, nearest.statement)}", lines, f"permit it in {name}")


def _missed(plane: ControlPlane, node: str, tried: TriedEntry, route: PolicyRoute) -> Wording:
    clause = next(each for each in tried.clauses if each.matched is False)
    text = f"entry {tried.entry.sequence} needs {plane.cite(node, clause.statement)}"
    lines = plane.lines(node, clause.statement)
    if clause.list_name:
        why = _by_list(plane, node, clause, route)
        return Wording(f"{text}, and {why.text}", (*why.lines, *lines), why.advice)
    name = ATTRIBUTE_NAMES.get(clause.attribute, clause.attribute)
    has = "" if clause.attribute == "peer" else f", and its {name} is {shown(route, clause.attribute)}"
    return Wording(text + has, lines, f"correct that `match` line, or add an entry to route-map {tried.entry.name}")


def _matched(plane: ControlPlane, node: str, clause: Clause) -> Wording:
    entry = clause.entry.statement if clause.entry else None
    text = plane.cite(node, clause.statement) + (f" with {plane.cite(node, entry)}" if entry else "")
    return Wording(text, plane.lines(node, clause.statement, entry))


def _other_side(
    plane: ControlPlane, node: str, result: PolicyResult, clauses: Sequence[Clause], stages: Sequence[Stage]
) -> Wording | None:
    """The lines that gave the route an attribute that the policy read, or that should have and did not."""
    earlier = [*setters(list(stages)), *(Setter(node, *each) for each in result.sets)]
    for clause in (each for each in clauses if each.attribute in ATTRIBUTE_NAMES):
        name = ATTRIBUTE_NAMES[clause.attribute]
        found = [each for each in earlier if each.attribute == clause.attribute]
        if clause.entry and clause.attribute in _MARKS:
            found = setting_any(found, {shown_name(word) for word in clause.entry.value}) or found
        if found := found[-2:]:
            text = listed(f"{each.node} sets its {name} with {plane.cite(each.node, each.line)}" for each in found)
            lines = tuple(line for each in found for line in plane.lines(each.node, each.line))
            return Wording(text, lines, f"correct that on {listed(each.node for each in found)}")
        origin = stages[0].origin if stages else None
        if clause.attribute in _MARKS and not clause.matched and origin and origin.line:
            first = stages[0].node
            entries = [each.entry.statement for each in (origin.policy.tried if origin.policy else ()) if each.matched]
            lines = plane.lines(first, *entries[-1:], origin.line, missing=True)
            text = f"{first} originates it with {plane.cite(first, origin.line)}, and no line sets its {name}"
            return Wording(text, lines, f"set its {name} on {first}")
    return None


def setting_any(found: Sequence[Setter], communities: set[str]) -> list[Setter]:
    return [each for each in found if communities & {shown_name(word) for word in each.line.words[2:]}]


def permission(plane: ControlPlane, node: str, result: PolicyResult) -> Wording:
    """The entries that let a route through. The text is empty if there is no policy."""
    entries = [clause.entry.statement for clause in result.lists if clause.entry]
    matched = [each for each in result.tried if each.matched]
    entries += (each.entry.statement for each in matched)
    reasons = [clause.entry.statement for each in matched for clause in each.clauses if clause.entry]
    text = listed((plane.cite(node, line) for line in entries), limit=4)
    return Wording(text and f"permitted by {text}", plane.lines(node, *entries, *reasons))


def failed_denial(plane: ControlPlane, node: str, result: PolicyResult, stages: Sequence[Stage]) -> Wording | None:
    """The `deny` entry that came nearest to stopping a route that was let through, or a call that went nowhere."""
    maps = route_maps(plane.config(node))
    for call in (each.entry.call for each in result.tried if each.matched and each.entry.call):
        if call.words[1] not in maps:
            return _undefined(plane, node, call, "route-map", call.words[1])
    for tried in _near_misses(result, permits=False)[:1]:
        failed = [clause for clause in tried.clauses if clause.matched is False]
        if failed[0].is_undefined:
            return _undefined(plane, node, failed[0].statement, *(failed[0].list_name or ("", "")))
        why = _missed(plane, node, tried, result.route)
        why = replace(why, text=f"{plane.cite(node, tried.entry.statement)} does not match it: {why.text}")
        if other := _other_side(plane, node, result, failed, stages):
            return Wording(f"{why.text}; {other.text}", (*why.lines, *other.lines))
        return replace(why, advice=None)
    return None


def unknown_clause(result: PolicyResult) -> Statement | None:
    clauses = (*result.lists, *(clause for each in result.tried[-1:] for clause in each.clauses))
    return next((clause.statement for clause in clauses if clause.matched is None), None)
