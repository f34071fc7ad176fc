"""What all workflows share: their options, and the report that each returns."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

from ..analysis.coverage.tally import coverage_of
from ..backends.base import BackendOptions
from ..checks.judge import judge
from ..checks.registry import Checks, CheckSource, load_checks
from ..checks.waivers import require_known_codes
from ..common.progress import Progress
from ..common.text import listed
from ..labfile.load import load_lab
from ..model.coverage import Coverage
from ..model.errors import InputError
from ..model.lab import LabSpec
from ..model.recording import Recording
from ..model.result import Finding, RunResult, Status
from ..reports.document import Document
from ..reports.json_result import Json, result_json
from ..reports.text import distinct_findings
from ..reports.views import result_view, run_reports
from ..store import folder as store


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options that several commands have, as the user gave them."""

    overrides: Sequence[str] = ()
    backend: str = "netns"
    kernel: str = "auto"
    frr: str | None = None
    attach: bool = False
    check_sources: Iterable[CheckSource] = ()
    out: Path | None = None
    """A workflow makes sure early that it can write here. Its caller stores the report."""
    progress: Progress = lambda _: None

    @property
    def backend_options(self) -> BackendOptions:
        return BackendOptions(self.backend, self.frr, self.attach, self.kernel)

    @cached_property
    def checks(self) -> Checks:
        return load_checks(self.check_sources)

    def load(self, lab: str) -> LabSpec:
        return self.accept(load_lab(lab, self.overrides))

    def accept(self, lab: LabSpec) -> LabSpec:
        """A mistake in the checks, or a waiver that fits none of them, is found before the lab starts."""
        require_known_codes(lab.intent.waivers, self.checks)
        return lab


class Report(ABC):
    """A workflow's verdict, and the ways to show and store it."""

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def status(self) -> Status: ...

    @abstractmethod
    def findings(self) -> Iterable[Finding]: ...

    @abstractmethod
    def json(self) -> Json: ...

    @abstractmethod
    def view(self) -> Document: ...

    @abstractmethod
    def store(self, folder: Path) -> None: ...

    def coverage(self) -> Coverage:
        return coverage_of(self.whole_recording())

    def baseline_recording(self) -> Recording:
        """A recording whose baseline is the lab's."""
        return self.whole_recording()

    def scenario_names(self) -> Sequence[str]:
        return [each.name for each in self.whole_recording().scenarios]

    def recording_with(self, scenario: str) -> Recording:
        """A recording that has this one of `scenario_names`."""
        return self.whole_recording()

    @abstractmethod
    def whole_recording(self) -> Recording:
        """It raises `InputError` where no one recording has every step."""


class RunReport(Report):
    """Of one recording, which is judged when its verdict is first needed."""

    def __init__(self, recording: Recording, checks: Checks, stored_in: Path | None = None) -> None:
        self.recording = recording if stored_in else replace(recording, checks=checks.names)
        self._checks, self._stored_in = checks, stored_in

    @cached_property
    def result(self) -> RunResult:
        require_loaded(self.recording.checks, self._checks, self._stored_in)
        return judge(self.recording, self._checks)

    @property
    def name(self) -> str:
        return self.recording.lab

    @property
    def status(self) -> Status:
        return self.result.status

    def findings(self) -> Iterable[Finding]:
        return distinct_findings(self.result)

    def json(self) -> Json:
        return result_json(self.result)

    def view(self) -> Document:
        return result_view(self.result)

    def store(self, folder: Path) -> None:
        data = {store.RECORDING: store.packed_recording(self.recording)}
        store.write(folder, "run", data, run_reports(self.recording, self.result, self.coverage()))

    def whole_recording(self) -> Recording:
        return self.recording


def require_loaded(used: Iterable[str], checks: Checks, stored: object) -> None:
    """Without a check that failed the first time, a stored result could turn into a pass."""
    if missing := [repr(name) for name in used if name not in checks.names]:
        raise InputError(
            f"{stored} was judged with checks that are not loaded now: {listed(missing)}; "
            "give their file with --check (in Python, `checks=`), or install their package"
        )


def open_report(folder: Path, options: Options) -> Report:
    """The manifest names a workflow, whose `workflow.reopen` reads the folder."""
    kind = store.kind_of(folder)
    if kind is None:
        raise store.nothing_stored(folder)
    if kind not in (each.name for each in iter_modules([str(Path(__file__).parent)]) if each.ispkg):
        raise InputError(f"{folder} holds a result of the kind {kind!r}, which is unknown; upgrade fabriclab")
    report: Report = import_module(f".{kind}.workflow", __package__).reopen(folder, options.checks)
    return report
