"""The public Python API: what `__all__` lists here keeps working in every later release.

    with start("bag") as lab:
        lab.fail("link east-bag1 west-bag1").assert_passed()

Methods take the words of scenario steps, and return once the lab has settled and been checked.
"""

import json
import os
import shlex
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from .analysis.forwarding.forwarding import trace
from .analysis.frr.releases import releases, releases_text
from .analysis.targets import require_known
from .backends.base import BackendOptions
from .checks.judge import judge, judge_step
from .harness.runner import Runner
from .labfile.load import command_step, load_lab
from .model import lab as model
from .model.errors import FabriclabError, InputError
from .model.result import Convergence, Finding, Loss, Severity, Status, StepResult, Trace, TracedPath, worst
from .model.scenario import Apply, StepSpec
from .model.topology import NodeFile
from .reports.text import finding_text, step_titles

__all__ = [
    "Convergence",
    "FabriclabError",
    "Finding",
    "InputError",
    "Lab",
    "Loss",
    "Outcome",
    "Severity",
    "Status",
    "Trace",
    "TracedPath",
    "start",
]


@dataclass(frozen=True)
class Outcome:
    """The verdict on one step, or the worst of several."""

    name: str
    status: Status
    checks: dict[str, Status]
    findings: tuple[Finding, ...]
    """Warnings too."""
    convergence: Convergence | None
    frr: str = ""
    """Which FRR ran, and which the lab names."""

    def __bool__(self) -> bool:
        """So that `assert lab.fail(...)` cannot pass by accident."""
        return self.status is Status.PASSED

    def __str__(self) -> str:
        grave = (finding for finding in self.findings if finding.severity is not Severity.WARNING)
        return "\n".join([f"{self.name}: {self.status}", *map(finding_text, grave), self.frr]).rstrip()

    __repr__ = __str__

    def assert_passed(self) -> None:
        """Raise an `AssertionError` whose message is the findings."""
        __tracebackhide__ = True
        if not self:
            raise AssertionError(str(self))


class Lab:
    """A private, running copy of a lab. `start` makes one."""

    def __init__(self, lab: model.LabSpec, runner: Runner) -> None:
        self._lab, self._runner = lab, runner
        self._applied: dict[str, NodeFile] = {}

    @property
    def baseline(self) -> Outcome:
        """The verdict on the lab as it started."""
        recording = self._runner.recording
        return self._outcome("baseline", judge_step(recording, None, recording.baseline))

    def run(self, *scenarios: str) -> Outcome:
        """Run these of the lab file's scenarios, or all, each from the baseline."""
        known = {each.name: each for each in self._lab.scenarios}
        if not known:
            raise InputError(f"the lab {self._lab.name} has no scenario to run")
        for name in scenarios:
            require_known("scenario", name, known)
        result = judge(self._runner.run_all(known[name] for name in dict.fromkeys(scenarios or known)))
        steps = dict(titled for scenario in result.scenarios for titled in step_titles(scenario))
        wrong = [title for title, step in steps.items() if step.status in (Status.FAILED, Status.ERROR)]
        return self._outcome("; ".join(wrong or scenarios or known), *steps.values())

    def fail(self, target: str, **settings: object) -> Outcome:
        """Settings are the step's other keys, such as `mode="silent"` or `budget={"loss": "200ms"}`."""
        return self._step(fail=target, **settings)

    def drain(self, target: str, **settings: object) -> Outcome:
        return self._step(drain=target, **settings)

    def restore(self, target: str = "all", **settings: object) -> Outcome:
        return self._step(restore=target, **settings)

    def announce(self, prefix: str, **route: object) -> Outcome:
        """Keywords are the route's keys, such as `bandwidth="400G"`."""
        return self._step(announce={"prefix": prefix, **route})

    def withdraw(self, prefix: str, **route: object) -> Outcome:
        return self._step(withdraw={"prefix": prefix, **route})

    def apply(self, configs: Mapping[str, object], **settings: object) -> Outcome:
        """For each node, the path of its new frr.conf, or `{"append": text}`."""
        return self._step(apply=dict(configs), **settings)

    def check(self, *expectations: Mapping[str, object]) -> Outcome:
        """Check the lab as it is now, also against expectations written as in a lab file."""
        step = self._read(name="check", expect=expectations) if expectations else StepSpec("check")
        now, start = self._runner.latest.snapshot, self._runner.recording.baseline.snapshot
        standing = self._lab.expectations_under(now.conditions, start.conditions)
        return self._perform(replace(step, expectations=standing + step.expectations))

    def trace(self, node: str, address: str) -> Trace:
        """Where traffic goes, as of the latest step."""
        return trace(self._runner.recording.intent, self._runner.latest.snapshot, node, address)

    def exec(self, node: str, command: Sequence[str]) -> subprocess.CompletedProcess[str]:
        if isinstance(command, str):
            raise InputError(f"give the command as a list of words, such as {shlex.split(command)}")
        return self._runner.live.run(node, list(map(str, command)))

    def _step(self, **keys: object) -> Outcome:
        return self._perform(self._read(**keys))

    def _read(self, **keys: object) -> StepSpec:
        reconfigured = self._runner.latest.snapshot.conditions.reconfigured
        in_force = {node: config for node, config in self._applied.items() if node in reconfigured}
        return command_step(self._lab, json.loads(_as_json(keys)), in_force)

    def _perform(self, step: StepSpec) -> Outcome:
        previous, record = self._runner.latest, self._runner.perform(step)
        if isinstance(step.action, Apply):
            self._applied |= step.action.configs
        return self._outcome(step.name, judge_step(self._runner.recording, previous, record))

    def _outcome(self, name: str, *steps: StepResult) -> Outcome:
        return replace(_outcome(name, *steps), frr=releases_text(releases(self._runner.recording)))


@contextmanager
def start(
    lab: str | os.PathLike[str],
    overrides: Mapping[str, object] | None = None,
    *,
    backend: str = "netns",
    frr: str | None = None,
) -> Iterator[Lab]:
    """Run a lab file, a containerlab topology or a bundled lab for the length of a `with` block.

    `overrides` maps dotted keys to values, as `--set` does.
    """
    loaded = load_lab(os.fspath(lab), [f"{key}={_as_json(value)}" for key, value in (overrides or {}).items()])
    with Runner(loaded, BackendOptions(backend, frr), lambda _: None) as runner:
        yield Lab(loaded, runner)


def _as_json(value: object) -> str:
    """Tuples become lists, and paths and addresses text, as a lab file would have them."""
    return json.dumps(value, default=str, ensure_ascii=False)  # YAML does not read JSON's surrogate pairs.


def _outcome(name: str, *steps: StepResult) -> Outcome:
    checks = [check for step in steps for check in step.checks]
    return Outcome(
        name,
        worst(check.status for check in checks),
        {check.name: worst(each.status for each in checks if each.name == check.name) for check in checks},
        tuple(dict.fromkeys(finding for check in checks for finding in check.findings)),
        max(filter(None, (step.convergence for step in steps)), key=lambda each: each.convergence_ms, default=None),
    )
