"""Finds the deployed lab or stored run that a query's RUN names, and the step that `--step` names.

Every query waits for this module's imports, so those that only one kind of run needs come late.
"""

import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Literal

from ...common.text import listed
from ...harness.client import SupervisorClient, is_deployed
from ...labfile.locate import lab_name
from ...model.errors import InputError
from ...model.intent import Intent
from ...model.recording import Recording, StepRecord
from ...model.result import BASELINE
from ...model.scenario import StepSpec
from ...reports.text import step_title
from ...store import folder as store

_CURRENT = "current"
_NAMES_OFFERED = 8

_Loaded = tuple[Recording, StepRecord]


class _NotRecorded(InputError):
    """A sweep's file for a failure turned out not to have the step."""


@dataclass(frozen=True)
class RunStep:
    title: str
    """As reports print it."""
    recording: Recording
    """For its header and its baseline. It may lack its scenarios."""
    record: StepRecord

    @property
    def intent(self) -> Intent:
        return self.record.step.intent or self.recording.intent


@dataclass(frozen=True)
class _Entry:
    """A step that has not been read yet."""

    title: str
    load: Callable[[], _Loaded]
    names: tuple[str, ...] = ()
    """Other names for it. Several steps may share one."""
    absent: str | None = None
    """Why the run has no recording of it."""


@dataclass(frozen=True)
class Run:
    """A deployed lab, or a folder with a run, a rollout or a sweep. A step is read only when it is asked for."""

    source: Literal["deployed", "stored"]
    name: str
    """The deployed lab's name, or the folder."""
    _entries: Sequence[_Entry]
    """The default step comes first."""

    def __str__(self) -> str:
        return f"the {'deployed lab' if self.source == 'deployed' else 'run stored in'} {self.name}"

    def step(self, name: str | None = None) -> RunStep:
        """By default, the present of a deployed lab and the baseline of a folder."""
        entry = self._entries[0] if name is None else self._named(name)
        if entry.absent:
            raise InputError(f"{self} has no recording of {entry.title!r}: {entry.absent}")
        return RunStep(entry.title, *entry.load())

    @property
    def steps_not_recorded(self) -> int:
        return sum(bool(each.absent) for each in self._entries)

    def steps(self) -> Iterator[RunStep]:
        """Every step that was recorded, the default one first."""
        for entry in (each for each in self._entries if not each.absent):
            with suppress(_NotRecorded):
                yield RunStep(entry.title, *entry.load())

    def _named(self, name: str) -> _Entry:
        wanted = " ".join(name.split())
        found = [each for each in self._entries if each.title in (name, wanted)]
        found = found or [each for each in self._entries if {name, wanted} & {*each.names}]
        if len(found) == 1:
            return found[0]
        if found:
            raise InputError(f"{name!r} names {len(found)} steps of {self}; choose one of:{_lines(found)}")
        raise InputError(f"{self} has no step called {name!r}; {self._advice(wanted)}")

    def _advice(self, wanted: str) -> str:
        names = {name for each in self._entries for name in (each.title, *each.names)}
        scenario = re.sub(r"[ :]\d+$", "", wanted[:200])
        nearest = [scenario] if scenario in names else get_close_matches(wanted[:200], sorted(names), n=1)
        near = [each for each in self._entries if {*nearest} & {each.title, *each.names}]
        near = near or [each for each in self._entries if wanted and wanted.lower() in each.title.lower()]
        if len(near) == 1:
            return f"did you mean {near[0].title!r}?"
        return f"{'the nearest are' if near else 'its steps are'}:{_lines(near or self._entries)}"


def _lines(entries: Sequence[_Entry]) -> str:
    shown = [f"--step {shlex.quote(each.title)}" for each in entries[:_NAMES_OFFERED]]
    more = [f"and {len(entries) - len(shown):,} more"] if entries[len(shown) :] else []
    return "".join(f"\n  {line}" for line in shown + more)


def open_run(reference: str, name: str | None = None) -> Run:
    """`name` is `--name`, which always means a deployed lab. What could mean two runs is refused."""
    if name:
        return _deployed(name)
    path, is_file = Path(reference), os.path.isfile(reference)  # noqa: PTH113  Path raises on a long name
    if is_file and path.name.endswith(".json.gz"):
        if path.name != store.RECORDING:
            raise InputError(f"{reference} is only a part of a stored result; name its output folder")
        return _stored(path.parent)
    if is_file:
        from ..diff.baseline_file import is_baseline_file

        if is_baseline_file(path):
            raise InputError(f"{reference} is a baseline file, which keeps no routing tables; {_STORE_ONE}")
        return _deployed(lab_name(reference))
    if not os.path.isdir(reference):  # noqa: PTH112
        if "/" in reference:
            raise InputError(f"there is no folder or file {reference}")
        try:
            return _deployed(reference)
        except InputError as error:
            raise InputError(f"there is no folder {reference!r}, and {error}") from None
    return _from_folder(reference)


_STORE_ONE = "`fabriclab run LAB --out DIR` stores a run that can be queried"


def _from_folder(reference: str) -> Run:
    """A folder may hold a stored run, hold a lab that is deployed, and have the name of another deployed lab."""
    folder = Path(reference)
    is_stored = store.kind_of(folder) is not None
    try:
        held = lab_name(reference)
    except InputError:
        if not is_stored:
            raise
        held = reference
    deployed = [name for name in dict.fromkeys((held, reference)) if is_deployed(name)]
    meanings = {f"the deployed lab {name!r}": f"add --name {shlex.quote(name)}" for name in deployed}
    if is_stored:
        meanings["the run stored in that folder"] = f"write {shlex.quote(str(folder / store.RECORDING))}"
    elif deployed == [reference] and held != reference:
        meanings[f"the lab {held!r} in that folder"] = "deploy it"
    if len(meanings) > 1:
        ways = "".join(f"\n  for {meaning}, {way}" for meaning, way in meanings.items())
        raise InputError(f"{reference!r} could mean {listed(meanings).replace(' and ', ' or ')}:{ways}")
    if is_stored or (held == reference and not deployed):
        return _stored(folder)
    return _deployed(held)


def _deployed(name: str) -> Run:
    live = SupervisorClient.attach(name)
    header = cache(live.recording)
    now = _Entry(_CURRENT, lambda: (header(), live.perform(StepSpec(_CURRENT))))
    return Run("deployed", name, (now, _Entry(BASELINE, lambda: (header(), header().baseline))))


def _stored(folder: Path) -> Run:
    match store.kind_of(folder):
        case "run":
            entries = _run_entries(folder)
        case "sweep":
            entries = _sweep_entries(folder)
        case "diff":
            raise InputError(f"{folder} holds a diff, which keeps what changed and no routing tables; {_STORE_ONE}")
        case None:
            raise store.nothing_stored(folder)
        case kind:
            raise InputError(f"{folder} holds a result of the kind {kind!r}, which is unknown; upgrade fabriclab")
    return Run("stored", str(folder), entries)


def _run_entries(folder: Path) -> list[_Entry]:
    stored, positions = store.StoredSteps(folder), count(1)

    def load(position: int) -> _Loaded:
        return stored.header, stored.record(position)

    entries = [_Entry(BASELINE, partial(load, 0))]
    for scenario in stored.outline.scenarios:
        for number, record in enumerate(scenario.steps, start=1):
            entries.append(_step_entry(scenario.name, number, record.step.name, partial(load, next(positions))))
        if scenario.error is not None:
            number = len(scenario.steps) + 1
            entries.append(_step_entry(scenario.name, number, "stopped", entries[0].load, scenario.error))
    # What `fabriclab check` stores is about the lab as it stood, and has the baseline only to compare with.
    is_spot_check = stored.outline.reference_baseline and [each.title for each in entries[1:]] == [_CURRENT]
    return entries[::-1] if is_spot_check else entries


def _step_entry(
    scenario: str, number: int, name: str, load: Callable[[], _Loaded], absent: str | None = None
) -> _Entry:
    names = f"{scenario} {number}", f"{scenario}:{number}", f"{scenario} {number}: {name}", name, scenario
    return _Entry(step_title(scenario, number, name), load, names, absent)


def _sweep_entries(folder: Path) -> list[_Entry]:
    from ...checks.registry import Checks
    from ..sweep.folder import SweepFolder, read_plan
    from ..sweep.plan import Failure

    baseline = store.StoredSteps(folder).header
    failures = SweepFolder(folder, baseline, Checks())

    def load(failure: Failure, number: int) -> _Loaded:
        recording = failures.recording(failure)
        if recording is None:
            raise _NotRecorded(f"{folder} has {failure.name!r} only from a sweep of another lab; sweep again")
        (scenario,) = recording.scenarios
        if number > len(scenario.steps):
            cause = scenario.error or "the lab did not settle"
            raise _NotRecorded(f"{failure.name!r} stopped before step {number}: {cause}")
        return recording, scenario.steps[number - 1]

    entries = [_Entry(BASELINE, lambda: (baseline, baseline.baseline))]
    for each in read_plan(folder).classes:
        for failure in (each.first, *(twin.failure for twin in each.twins)):
            absent = None
            if not failures.has(failure):
                inferred = failure is not each.first and failures.has(each.first)
                advice = f"ask about {each.first.name!r}, or sweep with --no-symmetry"
                absent = f"the sweep inferred it by symmetry; {advice}" if inferred else "the sweep did not run it"
            for number, name in enumerate(failure.step_names, start=1):
                entry = _step_entry(failure.name, number, name, partial(load, failure, number), absent)
                # A failure's name means the step in which all of it is down.
                names = entry.names[:3] + ((failure.name,) if number == len(failure.targets) else ())
                entries.append(_Entry(entry.title, entry.load, names, absent))
    return entries
