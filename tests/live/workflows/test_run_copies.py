"""A run's scenarios give the same verdicts on several copies of the lab as on one."""

import os
from dataclasses import replace

import pytest

from fabriclab.backends.base import BackendOptions
from fabriclab.harness.runner import Runner
from fabriclab.labfile.load import load_lab
from fabriclab.workflows.base import Options
from fabriclab.workflows.run import copies
from fabriclab.workflows.run.workflow import run
from tests.live.processes import descendants, has_ended

LAB = """
version: 1
name: copies
fabric: {kind: leaf-spine, leaves: 2, spines: 2}
scenarios:
  cut: {steps: [fail: link leaf1 spine1]}
  wrong: {steps: [{fail: node spine1, expect: [unreachable: {from: leaf1, to: leaf2}]}]}
  flap: {steps: [{fail: link leaf2 spine2, mode: flap}]}
  other: {steps: [fail: link leaf2 spine1]}
"""


@pytest.fixture
def lab(tmp_path):
    (file := tmp_path / "lab.yml").write_text(LAB)
    return str(file)


@pytest.fixture
def runners(monkeypatch):
    """Which runner took each scenario."""
    taken, original = {}, Runner.run

    def noted(self, scenario, **options):
        taken[scenario.name] = self
        return original(self, scenario, **options)

    monkeypatch.setattr(Runner, "run", noted)
    return taken


def with_idle_cores(monkeypatch, count):
    monkeypatch.setattr(copies, "idle_cores", lambda _: count)


def verdicts(report):
    return [
        (scenario.name, step.name, check.name, check.status, [(each.code, each.nodes) for each in check.findings])
        for scenario in report.result.scenarios
        for step in scenario.steps
        for check in step.checks
    ]


def test_two_copies_give_the_verdicts_of_one(lab, monkeypatch, runners):
    with_idle_cores(monkeypatch, 2)
    shared = run(lab, Options())
    assert len(set(runners.values())) == 2
    with_idle_cores(monkeypatch, 1)
    alone = run(lab, Options())
    assert len(set(runners.values())) == 1
    assert verdicts(shared) == verdicts(alone)
    assert [each.name for each in shared.result.scenarios if each.status != "passed"] == ["wrong"]


def test_a_copy_with_other_routes_does_not_stand_in_for_the_first(lab):
    def started(*overrides):
        return Runner(load_lab(lab, overrides), BackendOptions(), lambda _: None)

    with started() as first, started("policy.ucmp=none") as other:
        baseline = first.recording.baseline
        assert first.starts_as(baseline)
        assert not other.starts_as(baseline)
        assert not first.starts_as(replace(baseline, unsettled=("leaf1 is busy",)))


@pytest.mark.parametrize("moment", ["nodes", "steps"])
def test_an_interrupt_ends_every_copy(lab, monkeypatch, moment):
    before, running = set(descendants(os.getpid())), set()

    def interrupt(update):
        if getattr(update, "unit", "") == moment and not running:
            running.update(set(descendants(os.getpid())) - before)
            raise KeyboardInterrupt

    with_idle_cores(monkeypatch, 2)
    with pytest.raises(KeyboardInterrupt):
        run(lab, Options(progress=interrupt))
    assert running and all(map(has_ended, running)) and set(descendants(os.getpid())) <= before
