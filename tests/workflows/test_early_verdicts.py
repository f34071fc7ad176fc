"""A step's verdict is the same whenever it is reached, and on however many cores."""

from dataclasses import replace
from pathlib import Path

import pytest

from fabriclab.analysis import convergence
from fabriclab.checks import ucmp
from fabriclab.checks.judge import judge
from fabriclab.checks.registry import load_checks
from fabriclab.common import forks
from fabriclab.model.expectation import Reach
from fabriclab.model.recording import ScenarioRecord
from fabriclab.store.folder import read_recording
from fabriclab.workflows.run import early
from tests.builders import Net, recording

STORED = read_recording(Path(__file__).parents[1] / "compatibility")


def judged_early(whole):
    checks = load_checks()
    with early.EarlyVerdicts(checks) as verdicts:
        verdicts.begin(replace(whole, scenarios=()))
        for place, scenario in enumerate(whole.scenarios):
            for count in range(len(scenario.steps)):
                last = replace(scenario, steps=scenario.steps[: count + 1])
                verdicts.begin(replace(whole, scenarios=(*whole.scenarios[:place], last)))
        return judge(whole, checks, verdicts.step)


@pytest.mark.parametrize("cores", [1, 3])
def test_a_run_is_judged_alike_step_by_step(monkeypatch, cores):
    expected = judge(STORED)
    assert any(step.convergence and step.convergence.losses for each in expected.scenarios for step in each.steps)
    for module in (forks, early):
        monkeypatch.setattr(module, "usable_cores", lambda: cores)
    monkeypatch.setattr(early, "ROUTERS_A_WORKER", 1)
    monkeypatch.setattr(convergence, "_DECISIONS_A_WORKER", 1)
    monkeypatch.setattr(ucmp, "_ROUTES_A_WORKER", 1)
    assert judged_early(STORED) == expected


def test_a_baseline_without_endpoints_waits_for_what_later_steps_expect():
    net = Net("a b").router("a", "hostname a\n")
    start = recording(net.intent(), net.record())
    later = replace(net.record(), step=replace(start.baseline.step, expectations=(Reach("a", "10.0.0.1"),)))
    whole = replace(start, scenarios=(ScenarioRecord("later", (later,)),))
    assert judge(start).scenarios[0] != judge(whole).scenarios[0]
    assert judged_early(whole) == judge(whole)
