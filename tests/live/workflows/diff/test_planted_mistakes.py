"""Each edit is applied to one running lab. FABRICLAB_TEST_FRESH=1 starts a fresh lab for each instead."""

import os
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from fabriclab.analysis.changes import frr_configs
from fabriclab.backends.base import BackendOptions
from fabriclab.checks.judge import judge
from fabriclab.harness.runner import Runner
from fabriclab.labfile.load import load_lab
from fabriclab.model.recording import ScenarioRecord, StepRecord
from fabriclab.model.scenario import Apply, Restore, StepSpec
from fabriclab.model.topology import FRR_CONF
from fabriclab.reports.document import as_markdown
from fabriclab.workflows.diff.behaviour import behaviour_of
from fabriclab.workflows.diff.compare import compare
from fabriclab.workflows.diff.model import Comparison
from fabriclab.workflows.diff.views import diff_view
from tests.live.workflows.diff.edits import HARMLESS, POD_MISTAKES, REGION_MISTAKES, adding

FRESH = os.environ.get("FABRICLAB_TEST_FRESH")


class Bench:
    """An innocent node is edited along with the guilty one, so that blaming whoever was edited is not enough."""

    def __init__(self, lab, runner, innocent):
        self.lab, self.runner = lab, runner
        self.decoy = adding(innocent, "ip prefix-list UNUSED seq 5 permit 198.51.100.0/24")
        self.before = runner.run_all(lab.scenarios)
        self.applied = self.configs()

    def diff(self, *edits):
        names = {edit.scenario for edit in edits}
        scenarios = [each for each in self.lab.scenarios if each.name in names]
        before = replace(self.before, scenarios=tuple(each for each in self.before.scenarios if each.name in names))
        after = (self.started if FRESH else self.reconfigured)(self.configs(*edits, self.decoy), scenarios)
        if not FRESH:  # The applied lab's scenarios have no step that restores everything.
            before = replace(before, scenarios=tuple(replace(each, steps=each.steps[:1]) for each in before.scenarios))
        return compare(Comparison(*(behaviour_of(each, judge(each)) for each in (before, after))))

    def configs(self, *edits):
        files = frr_configs(self.lab.topology)
        for edit in edits:
            files[edit.node] = replace(files[edit.node], content=edit.of(files[edit.node].content.decode()).encode())
        return files

    def started(self, configs, scenarios):
        topology = self.lab.topology
        nodes = dict(topology.nodes)
        for name, config in configs.items():
            nodes[name] = replace(nodes[name], files=nodes[name].files | {FRR_CONF: config})
        with Runner(replace(self.lab, topology=replace(topology, nodes=nodes)), BackendOptions(), print) as runner:
            return runner.run_all(scenarios)

    def reconfigured(self, configs, scenarios):
        changed = {name: file for name, file in configs.items() if file != self.applied[name]}
        self.applied = configs
        applied = self.runner.perform(StepSpec("apply", Apply(changed)))
        baseline = StepRecord(self.before.baseline.step, applied.snapshot, unsettled=applied.unsettled)
        records = []
        for scenario in scenarios:
            (step,) = scenario.steps
            records.append(ScenarioRecord(scenario.name, (self.runner.perform(step),)))
            self.runner.perform(StepSpec("restore", Restore(step.action.target)))
        return replace(self.before, baseline=baseline, scenarios=tuple(records))


@contextmanager
def bench(name, innocent):
    lab = load_lab(str(Path(__file__).with_name(name)))
    with Runner(lab, BackendOptions(), print) as runner:
        yield Bench(lab, runner, innocent)


def assert_caught(diff, mistake):
    regressions = {
        change.finding.code if change.finding else change.kind: cause.nodes
        for cause in diff.causes
        for change in cause.changes
        if change.rating == "regression"
    }
    assert diff.status == "failed" and not diff.errors and mistake.shows in regressions, as_markdown(diff_view(diff))
    assert [cause.nodes for cause in diff.causes] == [(mistake.node,)], as_markdown(diff_view(diff))
    (edit,) = diff.causes[0].edits
    assert all(line.place.startswith(f"{mistake.node}/frr.conf:") for line in (*edit.removed, *edit.added))
    assert edit.removed or edit.added


@pytest.fixture(scope="class")
def pod():
    with bench("pod.yml", "leaf3") as running:
        yield running


@pytest.fixture(scope="class")
def regions():
    with bench("regions.yml", "west-pod1-leaf1") as running:
        yield running


class TestPod:
    def test_harmless_edits_raise_nothing(self, pod):
        diff = pod.diff(*HARMLESS.values())
        assert (diff.status, diff.causes, diff.standing) == ("passed", (), ()), as_markdown(diff_view(diff))

    @pytest.mark.parametrize("name", POD_MISTAKES)
    def test_a_mistake_is_traced_to_its_node(self, pod, name):
        assert_caught(pod.diff(POD_MISTAKES[name]), POD_MISTAKES[name])


class TestRegions:
    @pytest.mark.parametrize("name", REGION_MISTAKES)
    def test_a_mistake_is_traced_to_its_node(self, regions, name):
        assert_caught(regions.diff(REGION_MISTAKES[name]), REGION_MISTAKES[name])
