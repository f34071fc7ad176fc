"""From before and after to their changes, grouped by cause and matched with those that the user expects."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from ipaddress import ip_network

from ...common.text import suggestion
from ...model.errors import InputError, Location
from ...model.intent import DEFAULT_TENANT
from ...model.result import BASELINE
from .delivery import delivery_changes
from .model import ROUTE_KINDS, SWEEP, Behaviour, Cause, Change, Comparison, Diff, Edit, Kind, Rating
from .older_files import brought_up_to_date
from .origins import Origin, Origins
from .route_changes import covers, network_of, oldest_path_changes, route_changes
from .settings import settings_changes
from .setup import edits
from .step_changes import failure_changes, standing_failures, step_changes

_KINDS = {kind.value: (kind,) for kind in Kind} | {"routes": ROUTE_KINDS}


@dataclass(frozen=True)
class Declaration:
    text: str
    kinds: tuple[Kind, ...]
    names: tuple[str, ...]
    prefixes: tuple[str, ...]

    def matches(self, change: Change, origin: tuple[str, ...], scenarios: tuple[str, ...]) -> bool:
        code = (change.finding.code,) if change.finding else ()
        subjects = origin, change.nodes, scenarios, code
        return (
            change.kind in self.kinds
            and (not self.names or any(names and self._has_names(names) for names in subjects))
            and (not self.prefixes or (bool(change.prefixes) and self._has_prefixes(change.prefixes)))
        )

    def _has_names(self, names: Iterable[str]) -> bool:
        return all(any(fnmatchcase(name, pattern) for pattern in self.names) for name in names)

    def _has_prefixes(self, prefixes: Iterable[str]) -> bool:
        return all(any(_declares(outer, prefix) for outer in self.prefixes) for prefix in prefixes)


def _declares(outer: str, prefix: str) -> bool:
    """A declared prefix without `@VRF` stands for that prefix in every VRF."""
    vrf = outer.partition("@")[2]
    return covers(outer, prefix) and vrf in ("", prefix.partition("@")[2] or DEFAULT_TENANT)


def parse_declaration(text: str) -> Declaration:
    location = Location(f"--expect {text!r}")
    kind, *words = text.replace(",", " ").split() or [""]
    if kind not in _KINDS:
        raise InputError(f"{kind!r} is not a kind of change; {suggestion(kind, _KINDS)}", location)
    prefixes = tuple(word for word in words if "/" in word)
    for prefix in prefixes:
        try:
            ip_network(prefix.partition("@")[0])
        except ValueError as error:
            raise InputError(str(error), location) from error
    return Declaration(text, _KINDS[kind], tuple(word for word in words if "/" not in word), prefixes)


def compare(comparison: Comparison) -> Diff:
    before, after = comparison.before, comparison.after
    declarations = [parse_declaration(text) for text in comparison.expected]
    edited = edits(before, after)
    before, undated = brought_up_to_date(before, after, edited)
    errors = (*(f"before: {each}" for each in before.errors), *(f"after: {each}" for each in after.errors), *undated)
    by_origin: dict[Origin, list[Change]] = {}
    used: set[str] = set()
    steps = before.steps | after.steps
    for change, origin in _changes(before, after, edited):
        scenarios = tuple(steps[title].scenario if title in steps else SWEEP for title in change.steps)
        matching = {each.text for each in declarations if each.matches(change, origin, scenarios)}
        used |= matching
        is_expected = matching and change.rating is not Rating.HARMLESS
        by_origin.setdefault(origin, []).append(replace(change, rating=Rating.EXPECTED) if is_expected else change)
    swept = {title for title, step in steps.items() if step.is_swept}
    causes = sorted(_causes(by_origin, edited, swept), key=lambda cause: (_gravity(cause.changes[0]), cause.nodes))
    blamed = {node for cause in causes for node in cause.nodes}
    return Diff(
        comparison,
        tuple(causes),
        errors,
        tuple(edit for node, edit in edited.items() if node not in blamed),
        tuple(text for text in comparison.expected if text not in used),
        standing_failures(before, after),
    )


def _changes(before: Behaviour, after: Behaviour, edited: dict[str, Edit]) -> Iterator[tuple[Change, Origin]]:
    """The routes of a side that was not seen whole and at rest mean nothing, so only its failures are compared."""
    outcomes, routes, oldest_wins = list(failure_changes(before, after)), [], []
    settings: list[Change] = []
    if not before.steps[BASELINE].errors and not after.steps[BASELINE].errors:
        outcomes += step_changes(before, after)
        routes, oldest_wins = list(route_changes(before, after, outcomes)), list(oldest_path_changes(before, after))
        routes += delivery_changes(before, after)
        settings += settings_changes(before, after)
    origins = Origins(before, after, edited, routes)
    # The same routers on the same FRR can have other routes only by chance.
    same_images = before.images is None or after.images is None or before.images == after.images
    by_chance = not edited and before.frr == after.frr and same_images and bool(routes)
    for change, _ in routes:
        origin = origins.of_route(change.nodes[0], change.prefixes[0])
        yield (_unstable(change) if by_chance else change), origin
    yield from ((change, change.nodes) for change in settings)
    for change in oldest_wins:
        yield change, origins.of_outcome(change) if change.before != change.after and edited else change.nodes
    for change in outcomes:
        follows_age = change.kind is Kind.LOAD and any(each.before == each.after for each in oldest_wins)
        is_unstable = follows_age or (by_chance and change.kind not in (Kind.FAILURE, Kind.UNTRIED))
        origin = () if change.kind is Kind.UNTRIED else origins.of_outcome(change)
        yield (_unstable(change) if is_unstable else change), origin


def _unstable(change: Change) -> Change:
    return replace(change, kind=Kind.UNSTABLE, rating=Rating.UNSTABLE)


def _causes(by_origin: dict[Origin, list[Change]], edited: dict[str, Edit], swept: Collection[str]) -> Iterator[Cause]:
    """Origins that share an edited node, or have the same edits, are one cause; so are all those without edits."""
    groups: list[tuple[set[object], list[Origin]]] = []
    for origin in by_origin:
        marks = {_essence(edited[node]) for node in origin if node in edited} or {None}
        joined = [group for group in groups if group[0] & marks]
        groups = [group for group in groups if not group[0] & marks]
        groups.append((marks.union(*(each for each, _ in joined)), [*(o for _, each in joined for o in each), origin]))
    for _, origins in groups:
        nodes = tuple(sorted({node for origin in origins for node in origin}))
        changes = sorted(_merged((change for origin in origins for change in by_origin[origin]), swept), key=_gravity)
        yield Cause(nodes, tuple(edited[node] for node in nodes if node in edited), tuple(changes))


def _essence(edit: Edit) -> object:
    removed, added = (frozenset(line.text for line in lines) for lines in (edit.removed, edit.added))
    return (removed, added) if removed or added else edit.node


def _merged(changes: Iterable[Change], swept: Collection[str]) -> Iterator[Change]:
    """Changes that differ only in their prefixes, then only in their nodes, then only in their steps, become one."""
    merged = list(_once_a_code(changes, swept))
    for field in ("prefixes", "nodes", "steps"):
        groups: dict[Change, dict[str, None]] = {}
        for change in merged:
            key = replace(change, **{field: ()})  # type: ignore[arg-type]
            groups.setdefault(key, {}).update(dict.fromkeys(getattr(change, field)))
        merged = [replace(key, **{field: tuple(values)}) for key, values in groups.items()]  # type: ignore[arg-type]
    for change in merged:
        yield replace(change, prefixes=tuple(sorted(change.prefixes, key=prefix_order)))


def _once_a_code(changes: Iterable[Change], swept: Collection[str]) -> Iterator[Change]:
    """One mistake spoils many of a sweep's failures alike, so the first finding stands for them all."""
    alike: dict[object, list[Change]] = {}
    for change in changes:
        if change.finding and change.steps[0] in swept:
            alike.setdefault((change.kind, change.rating, change.before, change.after), []).append(change)
        else:
            yield change
    for group in alike.values():
        nodes = tuple(sorted({node for each in group for node in each.nodes}))
        yield replace(group[0], nodes=nodes, steps=tuple(dict.fromkeys(each.steps[0] for each in group)))


def prefix_order(prefix: str) -> tuple[int, int, int, str]:
    network = network_of(prefix)
    return network.version, int(network.network_address), network.prefixlen, prefix


def _gravity(change: Change) -> tuple[int, int]:
    return list(Rating).index(change.rating), list(Kind).index(change.kind)
