"""Changes in how each step ends: reachability, failures and load."""

from collections.abc import Iterator

from ...checks.registry import is_users_code
from ...common.units import rounded_speed
from ...model.result import BASELINE, BYSTANDER_LOSS, Finding, Severity
from .model import SWEEP, Behaviour, Change, Kind, Rating, StepBehaviour, StepKind

# Weights that two FRR releases round differently move a share or a load by about this much.
_ROUNDING = 0.03
_REACHED = "reached"


def step_changes(before: Behaviour, after: Behaviour) -> Iterator[Change]:
    slack = _ROUNDING if before.frr != after.frr else 0.0
    at_baseline = [*_reachability(before, after, BASELINE, slack), *_leaks(before, after, BASELINE)]
    known = {(change.nodes, change.prefixes, change.after) for change in at_baseline}
    yield from at_baseline
    for title, new in after.steps.items():
        if not (old := before.steps.get(title)) or old.errors or new.errors:
            continue
        yield from _load(old, new, title, slack)
        yield from _worst_links(old, new, title, slack)
        if title != BASELINE:
            changes = *_reachability(before, after, title, slack), *_leaks(before, after, title)
            yield from (change for change in changes if (change.nodes, change.prefixes, change.after) not in known)
    for title in _untried(before, after):
        yield Change(Kind.UNTRIED, Rating.REGRESSION, (), (), "tried", "not tried", (title,))


def _untried(before: Behaviour, after: Behaviour) -> Iterator[str]:
    """A swept failure goes with its link or node, and a scenario's closing step moves when another is added."""
    if after.sweep_depth < before.sweep_depth:
        yield SWEEP
    lasting = (StepKind.SCENARIO, StepKind.SWEPT_DOMAIN) if after.sweep_depth else (StepKind.SCENARIO,)
    yield from (title for title, step in before.steps.items() if title not in after.steps and step.kind in lasting)


def failure_changes(before: Behaviour, after: Behaviour) -> Iterator[Change]:
    for title, new in after.steps.items():
        old = before.steps.get(title)
        for finding in failures_beyond(new, old or StepBehaviour()):
            if old or finding.severity is Severity.FAILURE:
                was = "not tried" if not old else "failed otherwise" if _failed(old) else "passed"
                yield _of_finding(Kind.FAILURE, Rating.REGRESSION, finding, was, finding.code, title)
        if old and not new.errors:
            still = {place for finding in new.failures for place in _places(finding)}
            for finding in old.failures:
                if finding.code not in new.waived and still.isdisjoint(_places(finding)):
                    now = "fails otherwise" if _failed(new) else "passed"
                    yield _of_finding(Kind.MENDED, Rating.HARMLESS, finding, finding.code, now, title)


def standing_failures(before: Behaviour, after: Behaviour) -> tuple[str, ...]:
    pairs = ((before.steps[title], new) for title, new in after.steps.items() if title in before.steps)
    return tuple(
        sorted({each.code for old, new in pairs for each in _failed(new) if each not in failures_beyond(new, old)})
    )


def _failed(outcome: StepBehaviour) -> list[Finding]:
    return [finding for finding in outcome.failures if finding.severity is Severity.FAILURE]


def _of_finding(kind: Kind, rating: Rating, finding: Finding, before: str, after: str, title: str) -> Change:
    return Change(kind, rating, finding.nodes, finding.prefixes, before, after, (title,), finding)


def failures_beyond(new: StepBehaviour, old: StepBehaviour) -> Iterator[Finding]:
    """The failures with a new code, a new node for their code, or a new subject for their code and node."""
    known: dict[tuple[str, str], set[str]] = {}
    for finding in old.failures:
        for place in _places(finding):
            known.setdefault(place, set()).update(_subjects(finding))
    for finding in new.failures:
        if not all(place in known and known[place].issuperset(_subjects(finding)) for place in _places(finding)):
            yield finding


def is_known_by_message(finding: Finding) -> bool:
    """Where a user's finding lists no prefixes, only its message tells it from another on the same nodes."""
    return not finding.prefixes and is_users_code(finding.code)


def _subjects(finding: Finding) -> tuple[str, ...]:
    if finding.code == BYSTANDER_LOSS:
        return ()
    return (finding.message,) if is_known_by_message(finding) else finding.prefixes


def _places(finding: Finding) -> list[tuple[str, str]]:
    nodes = () if finding.code == BYSTANDER_LOSS else finding.nodes
    return [(finding.code, node) for node in nodes or ("",)]


def _load(old: StepBehaviour, new: StepBehaviour, title: str, slack: float) -> Iterator[Change]:
    was, now = old.throughput, new.throughput
    if was is not None and (now is None or abs(now - was) > slack * was):
        rating = Rating.HARMLESS if now and now > was else Rating.REGRESSION
        yield Change(Kind.LOAD, rating, (), (), _fits(was), "not computed" if now is None else _fits(now), (title,))


def _worst_links(old: StepBehaviour, new: StepBehaviour, title: str, slack: float) -> Iterator[Change]:
    """A median that stays within the other side's 95th percentile may have moved by chance."""
    for spreading in [name for name in old.worst_links if name in new.worst_links]:
        (was, old_p95), (now, new_p95) = old.worst_links[spreading], new.worst_links[spreading]
        if now > old_p95 * (1 + slack) or was > new_p95 * (1 + slack):
            rating = Rating.REGRESSION if now > max(was, 1) else Rating.HARMLESS
            before, after = (f"{spreading}, the worst link is at {round(share * 100, 1):g}%" for share in (was, now))
            yield Change(Kind.LOAD, rating, (), (), before, after, (title,))


def _fits(throughput: int) -> str:
    return f"{rounded_speed(throughput) if throughput else 'nothing'} fits"


def _reachability(before: Behaviour, after: Behaviour, title: str, slack: float) -> Iterator[Change]:
    """Pairs that come or go with the intent are reported once, at the baseline."""
    old, new = before.steps[title].unreached, after.steps[title].unreached
    whole = title == BASELINE
    prefixes = before.destinations | after.destinations if whole else old | new
    for prefix in prefixes:
        meant, now_meant = before.senders_to(prefix), after.senders_to(prefix)
        for source in sorted(meant | now_meant if whole else meant & now_meant):
            was = old.get(prefix, {}).get(source, 0) if source in meant else None
            now = new.get(prefix, {}).get(source, 0) if source in now_meant else None
            if was is None or now is None or abs(now - was) > (slack * 100 if was and now else 0):
                texts = _state(before, source, prefix, was), _state(after, source, prefix, now)
                if verdict := _verdict(was, now, texts[0]):
                    yield Change(*verdict, (source,), (prefix,), *texts, (title,))


def _leaks(before: Behaviour, after: Behaviour, title: str) -> Iterator[Change]:
    """Traffic between tenants, whether or not the lab declares them isolated."""
    old, new = before.steps[title], after.steps[title]
    # A leak may be a shared service, which is lost. It was unwanted only if a check failed on it and no longer does.
    was_failing, is_failing = (any(each.code == "not-isolated" for each in step.failures) for step in (old, new))
    for source, destination in (
        sorted({*old.leaks} ^ {*new.leaks}) if before.has_settings and after.has_settings else ()
    ):
        closed, opened = f"{source} does not reach {destination}", f"{source} reaches {destination}"
        if (source, destination) in new.leaks:
            yield Change(Kind.CROSSING, Rating.REGRESSION, (), (), closed, opened, (title,))
        elif title == BASELINE or (source, destination) in after.steps[BASELINE].leaks:
            rating = Rating.HARMLESS if was_failing and not is_failing else Rating.REGRESSION
            yield Change(Kind.CROSSING, rating, (), (), opened, closed, (title,))


def _verdict(was: int | None, now: int | None, state_before: str) -> tuple[Kind, Rating] | None:
    """From the percentages lost, which are none for a pair that is not meant to connect."""
    lost_before, lost_now = (100 if share is None else share for share in (was, now))
    if lost_now == lost_before:
        return None
    if lost_now > lost_before:
        return Kind.UNREACHABLE, Rating.REGRESSION
    return Kind.REACHABLE, Rating.REGRESSION if state_before == "isolated" else Rating.HARMLESS


def _state(side: Behaviour, source: str, prefix: str, lost: int | None) -> str:
    if lost is not None:
        return f"{lost}% lost" if lost else _REACHED
    if prefix not in side.destinations:
        return "no such destination"
    return "isolated" if source in side.destinations[prefix].isolated else "no such source"
