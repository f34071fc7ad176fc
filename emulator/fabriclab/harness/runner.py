"""Running scenarios on a lab, each from its baseline."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Self

from ..backends.base import BackendOptions
from ..model.errors import FabriclabError
from ..model.lab import Lab
from ..model.recording import Recording, ScenarioRecord, StepRecord
from ..model.scenario import Restore, Scenario, Step
from .client import LiveLab
from .probes.witness import Witness

Progress = Callable[[str], None]


class Runner:
    """Owns a running lab. Where a scenario leaves it different from its baseline, the next gets a fresh one."""

    def __init__(self, lab: Lab, options: BackendOptions, progress: Progress, deploy_as: str | None = None) -> None:
        self._lab, self._options, self._progress, self._deploy_as = lab, options, progress, deploy_as
        self._last: StepRecord
        self._at_baseline = False

    def __enter__(self) -> Self:
        self._start()
        try:
            self.recording = replace(self._header, baseline=self._witness.probe(self._header.baseline))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._witness.close()
        self._live.__exit__(None, None, None)

    def run_all(self, scenarios: Iterable[Scenario]) -> Recording:
        return replace(self.recording, scenarios=tuple(map(self.run, scenarios)))

    def run(self, scenario: Scenario) -> ScenarioRecord:
        """The scenario's steps, and a last one that restores the lab unless they have."""
        if self.recording.baseline.unsettled:
            return ScenarioRecord(scenario.name, (), "it was not run, because the baseline did not settle")
        records: list[StepRecord] = []
        try:
            if not self._at_baseline:
                self._start_afresh()
            self._at_baseline = False
            for step in scenario.steps:
                records.append(self._perform(scenario, step))
                if records[-1].unsettled:
                    return ScenarioRecord(scenario.name, tuple(records))
            if self._last.snapshot.conditions != self.recording.baseline.snapshot.conditions:
                records.append(self._perform(scenario, Step("restore", Restore())))
        except FabriclabError as error:
            return ScenarioRecord(scenario.name, tuple(records), str(error))
        self._at_baseline = _is_back(self._last, self._header.baseline)
        return ScenarioRecord(scenario.name, tuple(records))

    def _perform(self, scenario: Scenario, step: Step) -> StepRecord:
        self._progress(f"{scenario.name}: {step.name}")
        self._last = self._witness.perform(step, self._last.snapshot)
        return self._last

    def _start(self) -> None:
        self._live = LiveLab.start(self._lab, self._options, deploy_as=self._deploy_as, progress=self._progress)
        self._header = self._live.recording()
        self._witness = Witness(self._live, self._header)
        self._last, self._at_baseline = self._header.baseline, True

    def _start_afresh(self) -> None:
        self._progress("the lab is not back at its baseline; starting it afresh")
        self._witness.close()
        self._live.destroy()
        self._start()


def _is_back(record: StepRecord, baseline: StepRecord) -> bool:
    def tables(of: StepRecord) -> dict[str, object]:
        return {name: node.kernel.tables for name, node in of.snapshot.nodes.items()}

    return not record.unsettled and not record.snapshot.deaths and tables(record) == tables(baseline)
