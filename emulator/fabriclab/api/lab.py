"""A live lab. Its methods take the words of scenario steps, and return once the lab has settled and been checked."""

import json
import os
import shlex
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager

from ..analysis.forwarding.trace import trace
from ..analysis.frr.captures import capturing_all
from ..analysis.frr.releases import releases, releases_text
from ..analysis.targets import require_known
from ..checks.registry import Checks, CheckSource
from ..checks.step import Step
from ..harness.runner import Runner
from ..labfile.load import command_step
from ..model.errors import InputError
from ..model.result import BASELINE, Status, StepResult, Trace, worst
from ..model.scenario import Apply, StepSpec
from ..model.topology import NodeFile
from ..reports.text import step_titles
from ..workflows.base import Options, RunReport
from ..workflows.live import JudgedStep, judged, perform, record_now
from .results import Outcome, steps_of
from .workflows import Overrides, StrPath, as_json, options_of

Section = Mapping[str, object]
"""A part of a lab file, such as `{"loss": "200ms"}`."""

_WRONG = (Status.FAILED, Status.ERROR)


class Lab:
    """A private, running copy of a lab. `start` makes one."""

    def __init__(self, runner: Runner, checks: Checks) -> None:
        self._runner, self._checks = runner, checks
        self._applied: dict[str, NodeFile] = {}

    @property
    def baseline(self) -> Outcome:
        """The verdict on the lab as it started."""
        recording = self._runner.recording
        return self._outcome_of(BASELINE, judged(recording, None, recording.baseline, self._checks))

    @property
    def step(self) -> Step:
        """The lab as of the latest step. `check()` looks again."""
        return Step(self._runner.recording, self._runner.previous, self._runner.latest)

    def run(self, *scenarios: str) -> Outcome:
        """Run these of the lab file's scenarios, or all, each from the baseline."""
        known = {each.name: each for each in self._runner.lab.scenarios}
        if not known:
            raise InputError(f"the lab {self._runner.lab.name} has no scenario to run")
        for name in scenarios:
            require_known("scenario", name, known)
        report = RunReport(
            self._runner.run_all(known[name] for name in dict.fromkeys(scenarios or known)), self._checks
        )
        recording, (first, *rest) = report.recording, report.result.scenarios
        views = [(Step(recording, None, recording.baseline), first.steps[0])]
        for record, scenario in zip(recording.scenarios, rest, strict=True):
            views += zip(steps_of(recording, record), scenario.steps, strict=False)
        view = next((view for view, result in views if result.status in _WRONG), views[-1][0])
        steps = dict(titled for scenario in (first, *rest) for titled in step_titles(scenario))
        wrong = [title for title, step in steps.items() if step.status in _WRONG]
        return self._outcome("; ".join(wrong or scenarios or known), view, *steps.values())

    def fail(
        self,
        target: str,
        *,
        mode: str | None = None,
        loss: str | float | None = None,
        one_way: bool | None = None,
        flaps: int | None = None,
        swap_with: str | None = None,
        daemon: str | None = None,
        name: str | None = None,
        expect: Sequence[Section] | None = None,
        budget: Section | None = None,
        load: Section | None = None,
    ) -> Outcome:
        """Inject a fault at `link A B`, `node N` or `domain D`."""
        fault = _given(mode=mode, loss=loss, one_way=one_way, flaps=flaps, swap_with=swap_with, daemon=daemon)
        return self._act(fail=target, **fault, **_given(name=name, expect=expect, budget=budget, load=load))

    def drain(
        self,
        target: str,
        *,
        name: str | None = None,
        expect: Sequence[Section] | None = None,
        budget: Section | None = None,
        load: Section | None = None,
    ) -> Outcome:
        """Move traffic away with graceful shutdown."""
        return self._act(drain=target, **_given(name=name, expect=expect, budget=budget, load=load))

    def restore(
        self,
        target: str = "all",
        *,
        name: str | None = None,
        expect: Sequence[Section] | None = None,
        budget: Section | None = None,
        load: Section | None = None,
    ) -> Outcome:
        """Undo a target's faults, drains and edits in vtysh. `all` also undoes announcements and applied configs."""
        return self._act(restore=target, **_given(name=name, expect=expect, budget=budget, load=load))

    def announce(
        self,
        prefix: str,
        *,
        bandwidth: str | None = None,
        as_path: Sequence[int] | None = None,
        communities: Sequence[str] | None = None,
        reachable: bool | None = None,
        injector: str | None = None,
        to: str | None = None,
    ) -> Outcome:
        """Have ExaBGP announce a route, or change one."""
        route = _given(bandwidth=bandwidth, as_path=as_path, communities=communities, reachable=reachable)
        return self._act(announce={"prefix": prefix, **route, **_given(injector=injector, to=to)})

    def withdraw(self, prefix: str, *, injector: str | None = None, to: str | None = None) -> Outcome:
        """Have ExaBGP withdraw a route."""
        return self._act(withdraw={"prefix": prefix, **_given(injector=injector, to=to)})

    def apply(
        self,
        configs: Mapping[str, object],
        *,
        name: str | None = None,
        expect: Sequence[Section] | None = None,
        budget: Section | None = None,
        load: Section | None = None,
    ) -> Outcome:
        """For each node, the path of its new frr.conf, or `{"append": text}`."""
        return self._act(apply=dict(configs), **_given(name=name, expect=expect, budget=budget, load=load))

    def check(self, *expectations: Mapping[str, object]) -> Outcome:
        """Check the lab as it is now, also against expectations written as in a lab file."""
        step = self._read(name="check", expect=expectations) if expectations else StepSpec("check")
        previous, record = self._runner.latest, record_now(self._runner, step)
        return self._outcome_of(step.name, judged(self._runner.recording, previous, record, self._checks))

    def reset(self) -> None:
        """Put the lab back at its baseline, by starting it afresh where undoing might not be enough."""
        self._runner.reset()

    def trace(
        self, node: str, address: str, *, vrf: str | None = None, protocol: str | None = None, port: int | None = None
    ) -> Trace:
        """Where traffic to an address or a node goes, as of the latest step."""
        recording = self._runner.recording
        return trace(
            recording.intent,
            self._runner.latest.snapshot,
            node,
            str(address),
            recording.baseline.snapshot,
            vrf,
            protocol,
            port,
        )

    def exec(self, node: str, command: Sequence[str]) -> subprocess.CompletedProcess[str]:
        if isinstance(command, str):
            raise InputError(f"give the command as a list of words, such as {shlex.split(command)}")
        return self._runner.exec(node, list(map(str, command)))

    def _read(self, **keys: object) -> StepSpec:
        reconfigured = self._runner.latest.snapshot.conditions.reconfigured
        in_force = {node: config for node, config in self._applied.items() if node in reconfigured}
        return command_step(self._runner.lab, json.loads(as_json(keys)), in_force)

    def _act(self, **keys: object) -> Outcome:
        step = self._read(**keys)
        done = perform(self._runner, step, self._checks)
        if isinstance(step.action, Apply):
            self._applied |= step.action.configs
        return self._outcome_of(step.name, done)

    def _outcome_of(self, name: str, done: JudgedStep) -> Outcome:
        return self._outcome(name, Step(done.recording, done.previous, done.record), done.result)

    def _outcome(self, name: str, view: Step, *steps: StepResult) -> Outcome:
        checks = [check for step in steps for check in step.checks]
        return Outcome(
            name,
            worst(check.status for check in checks),
            {check.name: worst(each.status for each in checks if each.name == check.name) for check in checks},
            tuple(dict.fromkeys(finding for check in checks for finding in check.findings)),
            max(filter(None, (step.convergence for step in steps)), key=lambda each: each.convergence_ms, default=None),
            releases_text(releases(self._runner.recording)),
            step=view,
            put_back=tuple(dict.fromkeys(node for step in steps for node in step.put_back)),
        )


def _given(**keys: object) -> dict[str, object]:
    return {key: value for key, value in keys.items() if value is not None}


@contextmanager
def start(
    lab: StrPath,
    overrides: Overrides | None = None,
    *,
    backend: str = "netns",
    frr: str | None = None,
    checks: Iterable[CheckSource] = (),
    kernel: str = "auto",
) -> Iterator[Lab]:
    """Run a lab file, a containerlab topology or a bundled lab for the length of a `with` block.

    `overrides` maps dotted keys to values, as `--set` does.
    """
    with closing(LabPool()) as pool:
        yield pool.take(lab, options_of(overrides, checks, backend, kernel, frr))


class LabPool:
    """Running labs that tests use in turn."""

    def __init__(self) -> None:
        self._running = ExitStack()
        self._idle: list[Runner] = []
        self._taken: list[Runner] = []

    def take(self, lab: StrPath, options: Options) -> Lab:
        """At its baseline. The files are read each time, so a lab that was edited gets a copy of its own."""
        wanted = capturing_all(options.load(os.fspath(lab))), options.backend_options
        if runner := next((each for each in self._idle if (each.lab, each.options) == wanted), None):
            self._idle.remove(runner)
            runner.reset()
        else:
            runner = self._running.enter_context(Runner(*wanted, options.progress))
        self._taken.append(runner)
        return Lab(runner, options.checks)

    def give_back(self) -> None:
        self._idle += self._taken
        self._taken.clear()

    def close(self) -> None:
        self._running.close()
