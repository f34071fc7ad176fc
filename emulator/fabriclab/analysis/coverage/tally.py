"""Adding up what the steps of a run show about each route-map entry and list entry."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ...model.coverage import ConfigCounters, Coverage, Evidence, Matched, PolicyEntry
from ...model.errors import Origin
from ...model.recording import Recording, Snapshot, StepRecord
from ...model.topology import FilePart
from ..frr.policy_lists import ACCESS_LISTS, PREFIX_LISTS
from ..frr.routers import router_of
from ..reference import intent_of, reference_of
from .changes import changed_prefixes
from .counters import Proof, proofs
from .entries import ROUTE_MAP, Key, Name, Place, PolicyUse, key_of, places, policy_use
from .routes import Known, Replayed, is_replayed, replay

_COUNTED = (ROUTE_MAP, *PREFIX_LISTS.values())
_BEST_FIRST = (Matched.YES, Matched.UNKNOWN, Matched.NO)


class _Answer(NamedTuple):
    status: Matched
    evidence: Evidence | None
    note: str = ""


def _unmeasured(why: str) -> _Answer:
    return _Answer(Matched.UNKNOWN, None, why)


@dataclass
class _Config:
    """What is known of one config on one router."""

    text: str
    policy: PolicyUse
    origins: tuple[Origin, ...] = ()
    counted: Proof = field(default_factory=Proof)
    implied: set[Key] = field(default_factory=set)
    """Entries of uncounted lists that a counted route-map entry cannot have matched without."""
    replayed: Replayed = field(default_factory=Replayed)
    unread: bool = False
    misread: set[Name] = field(default_factory=set)
    """What FRR may not apply as it is written: it rejected a line, or a route-map has no optimisation."""
    last: ConfigCounters | None = None
    in_bgpd: Proof = field(default_factory=Proof)
    """What the last reading of bgpd's counters proves."""

    def count(self, counters: ConfigCounters) -> None:
        if counters == self.last:
            return
        by_daemon = proofs(self.policy, counters)
        self.last, self.in_bgpd = counters, by_daemon.get("bgpd", Proof())
        self.unread |= bool(counters.unread)
        self.misread.update((ROUTE_MAP, name) for name in counters.unoptimised)
        for daemon, proof in by_daemon.items():
            self.counted.add(proof)
            self.implied.update(self._implied(daemon, proof))

    def _implied(self, daemon: str, proof: Proof) -> Iterator[Key]:
        for name, own in self.policy.lists.items():
            permitting = [entry for entry in own.entries if entry.permits]
            for use in self.policy.uses[name] if len(permitting) == 1 and name[0] not in _COUNTED else ():
                # A daemon ignores a `match` line that it does not know.
                understood = daemon == "bgpd" or (name[0] in ACCESS_LISTS.values() and "address" in use.statement.words)
                if use.entry and use.is_match and understood and key_of(use.entry) in proof.certain:
                    yield Key(*name, permitting[0].sequence)

    def open_names(self) -> set[Name]:
        """The route-maps and lists about which routes could still tell something."""
        return {key[:2] for key in self.policy.entries if not self._settled(key)}

    def _settled(self, key: Key) -> _Answer | None:
        """The answer, unless only routes can give it."""
        policy, name = self.policy, key[:2]
        if key in self.counted.certain or (key in self.implied and name not in self.misread):
            return _Answer(Matched.YES, "counters")
        if key in self.replayed.certain:
            return _Answer(Matched.YES, "routes")
        if not policy.attachments[name]:
            return _Answer(Matched.NO, "config", f"nothing uses {key.name}")
        if key.kind in _COUNTED:
            return None if key in self.counted.possible else _Answer(Matched.NO, "counters")
        # A permit decides nothing unless the route-map entry that asks matches.
        needs_match = policy.entries[key].permits
        for use in policy.uses[name]:
            if not use.entry or key_of(use.entry) in self.counted.possible or (use.is_match and not needs_match):
                return None
        return _Answer(Matched.NO, "counters")

    def answer(self, key: Key, all_steps_seen: bool) -> _Answer:
        if settled := self._settled(key):
            return settled
        name = key[:2]
        if self.unread:
            return _unmeasured("a daemon's counters could not be read")
        lacking = "FRR's count need not be a match" if key.kind in _COUNTED else "FRR has no counter for it"
        if line := next((each for each in self.policy.attachments[name] if not is_replayed(each)), None):
            return _unmeasured(f"{lacking}, and the routes that meet `{line.text}` are not recorded")
        if name in self.replayed.blind or key in self.replayed.possible:
            return _unmeasured(f"{lacking}, and the recorded routes do not show whether one matched")
        if self._is_suspect(key):
            return _unmeasured(f"{lacking}, and its list permitted a route that no step recorded")
        if not all_steps_seen:
            return _unmeasured(f"{lacking}, and a deployed lab keeps no routes of earlier steps")
        return _Answer(Matched.NO, "routes")

    def _is_suspect(self, key: Key) -> bool:
        """Whether the counters show that some entry of its list permitted a route, and the routes show none."""
        if key.kind == ROUTE_MAP or not self.policy.entries[key].permits:
            return False
        users = (key_of(use.entry) for use in self.policy.uses[key[:2]] if use.entry and use.is_match)
        return any(each in self.counted.certain and each not in self.replayed.possible for each in users)


class CoverageTally:
    """It keeps little of a step, so a sweep can give it each failure in turn."""

    def __init__(self) -> None:
        self._lab = ""
        self._minimum: float | None = None
        self._configs: dict[str, dict[tuple[str, tuple[FilePart, ...]], _Config]] = {}
        self._recorded = True
        self._first: tuple[Snapshot, dict[str, int]] | None = None
        """The first settled step, and which config each router had in it."""
        self._actions_seen = self._actions = 0

    def add(self, recording: Recording) -> None:
        for record in (recording.baseline, *(record for each in recording.scenarios for record in each.steps)):
            self.add_step(recording, record)

    def add_step(self, recording: Recording, record: StepRecord) -> None:
        self._lab, self._minimum = recording.lab, recording.intent.min_coverage
        if record.counters is None:
            self._recorded = False
            return
        self._actions_seen += record.step.action is not None
        self._actions = max(self._actions, record.counters.actions)
        in_force: dict[str, _Config] = {}
        for counters in record.counters.configs:
            router = router_of(record.snapshot, counters.node)
            text = counters.config or (router.config if router else "")
            own = self._configs.setdefault(counters.node, {})
            config = own.setdefault((text, counters.parts), _Config(text, policy_use(text), counters.origins))
            config.count(counters)
            if counters.config is None:
                in_force[counters.node] = config
                if _has_rejected_policy(record, counters.node):
                    config.misread.update(config.policy.uses)
        self._replay(recording, record, in_force)
        if record.fresh_boot:
            booted = replace(recording, intent=intent_of(recording, record), baseline=record.fresh_boot)
            self.add_step(booted, record.fresh_boot)

    def _replay(self, recording: Recording, record: StepRecord, in_force: dict[str, _Config]) -> None:
        known = {node: Known(each.in_bgpd, each.open_names(), each.misread) for node, each in in_force.items()}
        if not any(each.wanted for each in known.values()):
            return
        snapshot, configs, only = record.snapshot, {node: id(each) for node, each in in_force.items()}, {}
        if self._first:
            first, first_configs = self._first
            only = changed_prefixes(first, snapshot)
            only = {node: own for node, own in only.items() if configs.get(node) == first_configs.get(node)}
        elif not record.unsettled:
            self._first = snapshot, configs
        found = replay(intent_of(recording, record).fabric, snapshot, reference_of(recording, record), known, only)
        for node, replayed in found.items():
            # In a lab that has not settled, a route that was sent need not have arrived.
            in_force[node].replayed.add(Proof(set(), replayed.possible) if record.unsettled else replayed)
            in_force[node].replayed.blind |= replayed.blind

    def coverage(self, steps_left_out: int = 0) -> Coverage:
        """`steps_left_out` were inferred by symmetry, or were not reached."""
        if not self._recorded:
            return Coverage(self._lab, (), self._minimum, recorded=False)
        found: dict[tuple[str, int, str], tuple[Key, Place, list[tuple[str, _Answer]]]] = {}
        for node, configs in self._configs.items():
            for key, place, answer in self._answers(configs):
                file = place.part.repository_path or place.part.source
                found.setdefault((file, place.line, place.text), (key, place, []))[2].append((node, answer))
        entries = sorted((_entry(*each) for each in found.values()), key=lambda each: (each.file, each.line))
        note = (
            "Some steps were not run, because a sweep inferred them by symmetry or the run stopped early. "
            "An entry that only they would match counts as unmatched."
        )
        return Coverage(self._lab, tuple(entries), self._minimum, (note,) if steps_left_out else ())

    def _answers(
        self, configs: dict[tuple[str, tuple[FilePart, ...]], _Config]
    ) -> Iterator[tuple[Key, Place, _Answer]]:
        all_seen = self._actions_seen >= self._actions
        answers = [
            (config.policy, {key: config.answer(key, all_seen) for key in config.policy.entries})
            for config in configs.values()
        ]
        placed = [(parts[0], *places(text, parts)) for text, parts in configs]
        latest = {first.source: version for first, _, version in placed}
        for (policy, own), (first, where, version), config in zip(answers, placed, configs.values(), strict=True):
            for key, place in where.items():
                if policy.guards_logins(key[:2]):
                    continue
                is_outdated = place.part == first and version != latest[first.source]
                place = place.at_origin(config.origins)
                if is_outdated:
                    earlier = f"an earlier version of {place.part.source}"
                    place = place._replace(part=FilePart(1, earlier, is_file=False))
                yield key, place, _carried_over(key, policy, own[key], answers)


def _has_rejected_policy(record: StepRecord, node: str) -> bool:
    rejected = (each.text for each in record.snapshot.nodes[node].problems if each.kind == "rejected-line")
    return any(word in text for text in rejected for word in ("match ", "set ", "call ", "continue", "-list", "-map"))


def _carried_over(
    key: Key, policy: PolicyUse, own: _Answer, configs: list[tuple[PolicyUse, dict[Key, _Answer]]]
) -> _Answer:
    """FRR does not run routes again through a policy that a new config leaves as it was.

    So a match under another config of the router counts if the policy is the same there, and is used in no more places.
    """
    for other, answers in configs if own.status is not Matched.YES else ():
        theirs = answers.get(key)
        if other is policy or not theirs or theirs.status is Matched.NO:
            continue
        here, there = policy.contexts[key[:2]], other.contexts[key[:2]]
        if theirs.status is Matched.YES and there and there <= here:
            return theirs
        if own.status is Matched.NO and there & here:
            own = _unmeasured(theirs.note or "it matched under another config, perhaps at a use that this one lacks")
    return own


def _entry(key: Key, place: Place, answers: list[tuple[str, _Answer]]) -> PolicyEntry:
    best = min((answer for _, answer in answers), key=lambda each: (_BEST_FIRST.index(each.status), bool(each.note)))
    return PolicyEntry(
        file=place.part.source,
        line=place.line,
        kind=key.kind,
        name=key.name,
        text=place.written or place.text,
        status=best.status,
        evidence=best.evidence,
        note=best.note,
        nodes=tuple(dict.fromkeys(node for node, _ in answers)),
        matched_on=tuple(dict.fromkeys(node for node, answer in answers if answer.status is Matched.YES)),
        repository_path=place.part.repository_path,
        in_file=place.part.is_file,
    )


def coverage_of(recording: Recording) -> Coverage:
    tally = CoverageTally()
    tally.add(recording)
    return tally.coverage(sum(each.error is not None for each in recording.scenarios))
