"""The sides of a diff: reading what each argument names, and running those that are labs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...analysis.targets import require_known
from ...backends.base import BackendOptions
from ...checks.judge import judge
from ...common.progress import Progress
from ...harness.runner import Runner
from ...labfile.load import load_lab
from ...labfile.revision import checked_out, split_revision
from ...model.errors import InputError
from ...model.lab import LabSpec
from ...store.runs import RECORDING, read_recording
from ..sweep.folder import holds_sweep, read_sweep
from ..sweep.workflow import sweep_lab
from .baseline_file import is_baseline_file, read_baseline
from .behaviour import behaviour_of, with_sweep
from .folder import holds_diff
from .model import BASELINE_STEP, Behaviour, is_swept
from .step_changes import scenario_of


@dataclass(frozen=True)
class Side:
    label: str
    content: LabSpec | Behaviour
    options: BackendOptions

    @property
    def scenarios(self) -> list[str]:
        if isinstance(self.content, LabSpec):
            return [BASELINE_STEP, *(each.name for each in self.content.scenarios)]
        return [scenario_of(title) for title in self.content.steps if not is_swept(title)]


def read_side(reference: str, overrides: Sequence[str], options: BackendOptions) -> Side:
    """Nothing runs yet, so that a mistake in either argument is found at once."""
    if at := split_revision(reference):
        with checked_out(*at) as checkout:
            content = _stored(str(checkout.path)) or checkout.load(overrides)
    else:
        content = _stored(reference) or load_lab(reference, overrides)
    return Side(reference, content, options)


def observe(sides: Sequence[Side], scenarios: Sequence[str], depth: int, progress: Progress) -> list[Behaviour]:
    """One lab at a time. A lab is swept at least as deep as a stored side was, unless scenarios are chosen."""
    for wanted in scenarios:
        require_known("scenario", wanted, dict.fromkeys(name for side in sides for name in side.scenarios))
    stored = [side.content.sweep_depth for side in sides if isinstance(side.content, Behaviour)]
    depth = depth or (0 if scenarios else max(stored, default=0))
    behaviours = []
    for side in sides:
        if isinstance(side.content, LabSpec):
            progress(f"running {side.label}")
            behaviours.append(_run(side.content, side.options, scenarios, depth, progress))
        else:
            behaviours.append(_narrowed(side.content, scenarios, depth) if scenarios else side.content)
    return behaviours


def _stored(reference: str) -> Behaviour | None:
    path = Path(reference)
    if is_baseline_file(path):
        return read_baseline(path)
    if holds_diff(path):
        raise InputError(f"{reference} holds a diff, which `fabriclab report` shows; name a stored run or a lab")
    if not (path / RECORDING).is_file():
        return None
    if any(path.glob("*lab.y*ml")):
        raise InputError(f"{reference} holds both a lab and a stored run; name the lab's file, or move the run")
    if holds_sweep(path):
        recording, sweep = read_sweep(path)
        return with_sweep(behaviour_of(recording, judge(recording)), sweep)
    recording = read_recording(path)
    if recording.reference_baseline:
        raise InputError(f"{reference} holds a check of a deployed lab; store a whole run with `fabriclab run --out`")
    return behaviour_of(recording, judge(recording))


def _run(lab: LabSpec, options: BackendOptions, scenarios: Sequence[str], depth: int, progress: Progress) -> Behaviour:
    with Runner(lab, options, progress) as runner:
        recording = runner.run_all(each for each in lab.scenarios if not scenarios or each.name in scenarios)
    behaviour = behaviour_of(recording, judge(recording))
    return with_sweep(behaviour, sweep_lab(lab, options, progress, depth=depth)[1]) if depth else behaviour


def _narrowed(behaviour: Behaviour, scenarios: Sequence[str], depth: int) -> Behaviour:
    steps = {
        title: outcome
        for title, outcome in behaviour.steps.items()
        if (depth if is_swept(title) else scenario_of(title) in (BASELINE_STEP, *scenarios))
    }
    return replace(behaviour, steps=steps, sweep_depth=behaviour.sweep_depth if depth else 0)
