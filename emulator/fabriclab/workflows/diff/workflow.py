"""Reading what each argument of a diff names, running those that are labs, and comparing them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...analysis.targets import require_known
from ...backends.base import BackendOptions
from ...checks.registry import Checks
from ...common.secrets import hide_secrets
from ...common.text import listed
from ...harness.runner import Runner
from ...labfile.load import load_lab
from ...labfile.revision import checked_out, split_revision
from ...model.errors import FabriclabError, InputError
from ...model.lab import LabSpec
from ...model.recording import Recording
from ...model.result import BASELINE, Finding, Severity, Status
from ...reports.document import Document
from ...reports.json_result import Json
from ...store import folder as store
from ..base import Options, Report, RunReport, require_loaded
from ..sweep.folder import read_sweep
from ..sweep.workflow import sweep_lab
from .baseline_file import is_baseline_file, read_baseline, require_replaceable, write_baseline
from .behaviour import behaviour_of, with_sweep
from .compare import compare, parse_declaration
from .model import COMPARISON_VERSION, Behaviour, Comparison
from .older_files import upgraded_comparison
from .views import diff_findings, diff_json, diff_reports, diff_view

COMPARISON = "diff.json.gz"


@dataclass(frozen=True)
class Operand:
    """BEFORE or AFTER as the user gave it, with the options that hold for it alone."""

    reference: str
    overrides: Sequence[str] = ()
    frr: str | None = None


class DiffReport(Report):
    def __init__(self, comparison: Comparison) -> None:
        self.diff = compare(comparison)

    @property
    def name(self) -> str:
        return f"{self.diff.comparison.after.lab} diff"

    @property
    def status(self) -> Status:
        return self.diff.status

    def findings(self) -> Iterable[Finding]:
        return diff_findings(self.diff)

    def json(self) -> Json:
        return diff_json(self.diff)

    def view(self) -> Document:
        return diff_view(self.diff)

    def store(self, folder: Path) -> None:
        store.write(folder, "diff", {COMPARISON: store.packed(self.diff.comparison)}, diff_reports(self.diff))

    def whole_recording(self) -> Recording:
        raise InputError("a diff keeps the changes that it found, and no steps; store each lab with `run`")


def diff(
    before: Operand,
    after: Operand,
    options: Options,
    *,
    expect: Sequence[str] = (),
    scenarios: Sequence[str] = (),
    sweep: int = 0,
) -> DiffReport:
    expected = tuple(parse_declaration(text).text for text in expect)
    old, new = read_operand(before, options), read_operand(after, options)
    _require_a_lab((old, new), options.overrides or options.frr)
    earlier = old.content.checks if isinstance(old.content, Behaviour) else ()
    if isinstance(new.content, Behaviour):
        _require_judged_with((*earlier, *options.checks.names), new.content, new.label)
    else:
        require_loaded(earlier, options.checks, old.label)
    store.prepare(options.out, COMPARISON)
    first, second = _observe((old, new), scenarios, sweep, options)
    return DiffReport(Comparison(first, second, (old.label, new.label), expected))


def baseline(lab: str, file: Path, options: Options, *, scenarios: Sequence[str] = (), sweep: int = 0) -> list[str]:
    """Write a baseline file, and return the codes of the failures that it records as known."""
    require_replaceable(file)
    source = read_operand(Operand(lab), options)
    _require_a_lab((source,), options.overrides or options.frr)
    (behaviour,) = _observe([source], scenarios, sweep, options)
    _require_judged_with(options.checks.names, behaviour, lab)
    if behaviour.errors:
        raise FabriclabError(f"{file} was not written: {behaviour.errors[0]}")
    write_baseline(file, behaviour)
    found = (each for step in behaviour.steps.values() for each in step.failures)
    return [each.code for each in found if each.severity is Severity.FAILURE]


def reopen(folder: Path, checks: Checks) -> DiffReport:
    comparison = upgraded_comparison(store.read_stored(folder / COMPARISON, Comparison, COMPARISON_VERSION))
    _require_judged_with(checks.names, comparison.after, f"the diff in {folder}")
    return DiffReport(comparison)


def _require_judged_with(names: Iterable[str], behaviour: Behaviour, label: str) -> None:
    """A baseline file and a stored diff hold findings and no recording, so no further check can run on them."""
    if missing := [repr(name) for name in dict.fromkeys(names) if name not in behaviour.checks]:
        raise InputError(f"{label} was made without the check {listed(missing)}; make it again with that check")


@dataclass(frozen=True)
class _Loaded:
    label: str
    content: LabSpec | Behaviour
    backend: BackendOptions

    @property
    def scenarios(self) -> list[str]:
        if isinstance(self.content, LabSpec):
            return [BASELINE, *(each.name for each in self.content.scenarios)]
        return [step.scenario for step in self.content.steps.values() if not step.is_swept]


def read_operand(operand: Operand, options: Options) -> _Loaded:
    """Nothing runs yet, so that a mistake in either argument is found at once."""
    reference, overrides = operand.reference, [*options.overrides, *operand.overrides]
    if at := split_revision(reference):
        with checked_out(*at) as checkout:
            content = _stored(str(checkout.path), options.checks) or options.accept(checkout.load(overrides))
    else:
        content = _stored(reference, options.checks) or options.accept(load_lab(reference, overrides))
    loaded = _Loaded(
        reference, content, BackendOptions(options.backend, operand.frr or options.frr, kernel=options.kernel)
    )
    _require_a_lab((loaded,), operand.overrides or operand.frr)
    own = ", ".join(map(hide_secrets, operand.overrides))
    return replace(loaded, label=f"{reference} with {own}") if own else loaded


def _require_a_lab(operands: Sequence[_Loaded], has_options: object) -> None:
    if has_options and not any(isinstance(each.content, LabSpec) for each in operands):
        raise InputError(f"{operands[0].label} has already run, so --set and --frr cannot change it")


def _stored(reference: str, checks: Checks) -> Behaviour | None:
    path = Path(reference)
    if is_baseline_file(path):
        return read_baseline(path)
    if (kind := store.kind_of(path)) is None:
        return None
    if kind not in ("run", "sweep"):
        raise InputError(f"{reference} holds a {kind}, which `fabriclab report` shows; name a stored run or a lab")
    if any(path.glob("*lab.y*ml")):
        raise InputError(f"{reference} holds both a lab and a stored run; name the lab's file, or move the run")
    recording, swept = read_sweep(path, checks) if kind == "sweep" else (store.read_recording(path), None)
    if swept and swept.plan.narrowing:
        raise InputError(f"{reference} holds a sweep that was {swept.plan.narrowing}; sweep again without --only")
    if any(step.snapshot.conditions.altered for each in recording.scenarios for step in each.steps):
        raise InputError(f"{reference} holds a rollout that changes nodes, links or devices; name one of its two labs")
    if recording.is_spot_check:
        raise InputError(f"{reference} holds a check of a deployed lab; store a whole run with `fabriclab run --out`")
    require_loaded(recording.checks, checks, reference)
    behaviour = _judged(recording, checks)
    return with_sweep(behaviour, swept) if swept else behaviour


def _judged(recording: Recording, checks: Checks) -> Behaviour:
    report = RunReport(recording, checks)
    return behaviour_of(report.recording, report.result)


def _observe(operands: Sequence[_Loaded], scenarios: Sequence[str], depth: int, options: Options) -> list[Behaviour]:
    """One lab runs at a time. A lab is swept at least as deep as a stored one was, unless scenarios are chosen."""
    if depth < 0:
        raise InputError(f"the depth of a sweep cannot be {depth}")
    for wanted in scenarios:
        require_known("scenario", wanted, dict.fromkeys(name for each in operands for name in each.scenarios))
    stored = [each.content.sweep_depth for each in operands if isinstance(each.content, Behaviour)]
    depth = depth or (0 if scenarios else max(stored, default=0))
    behaviours = []
    for each in operands:
        if isinstance(each.content, LabSpec):
            options.progress(f"running {each.label}")
            behaviours.append(_run(each.content, each.backend, scenarios, depth, options))
        else:
            behaviours.append(_narrowed(each.content, scenarios, depth) if scenarios else each.content)
    return behaviours


def _run(lab: LabSpec, backend: BackendOptions, scenarios: Sequence[str], depth: int, options: Options) -> Behaviour:
    with Runner(lab, backend, options.progress) as runner:
        recording = runner.run_named(scenarios)
    behaviour = _judged(recording, options.checks)
    if not depth:
        return behaviour
    return with_sweep(behaviour, sweep_lab(lab, backend, options.progress, options.checks, depth=depth)[1])


def _narrowed(behaviour: Behaviour, scenarios: Sequence[str], depth: int) -> Behaviour:
    steps = {
        title: step
        for title, step in behaviour.steps.items()
        if (depth if step.is_swept else step.scenario in (BASELINE, *scenarios))
    }
    if any(not step.is_swept for title, step in behaviour.steps.items() if title not in steps):
        # A lab that runs only these scenarios is not held to its minimum coverage, so a stored one must not be.
        failures = tuple(each for each in steps[BASELINE].failures if each.code != "low-coverage")
        steps[BASELINE] = replace(steps[BASELINE], failures=failures)
    return replace(behaviour, steps=steps, sweep_depth=behaviour.sweep_depth if depth else 0)
