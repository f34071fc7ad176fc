"""Conditional aggregation survives what static aggregation does not.

The bundled scenarios of bag-spread and bag-hub hold one failure of each kind, so by default only bag runs here.
FABRICLAB_TEST_EVERY_FAILURE=1 tries every link, node and domain of all three.
"""

import os
from dataclasses import replace

import pytest

from fabriclab.labfile.load import load_lab
from fabriclab.model.result import Status
from fabriclab.model.scenario import Fail, Scenario, Step
from fabriclab.model.targets import parse_target
from tests.live.policy.runs import failures, run

EVERY_FAILURE = bool(os.environ.get("FABRICLAB_TEST_EVERY_FAILURE"))
LOST_POD = {
    "bag": "link east-bag1 east-pod2-spine1",
    "bag-spread": "link east-bag1 east-pod2-spine1",
    "bag-hub": "link east-bag1 east-pod2-edge1",
}
OTHER_PLANE = "link east-bag2 east-pod1-spine2"
LABS = list(LOST_POD) if EVERY_FAILURE else ["bag"]


def failing(*targets):
    return Scenario(" + ".join(targets), tuple(Step(each, Fail(parse_target(each.split()))) for each in targets))


def single_failures(intent):
    if not EVERY_FAILURE:
        return ["node east-pod1-spine1", "domain east-plane2"]
    return [
        *(f"link {link}" for link in intent.fabric.links),
        *(f"node {node}" for node in intent.fabric.nodes),
        *(f"domain {domain}" for domain in intent.domains),
    ]


@pytest.mark.parametrize("name", LABS)
def test_conditional_aggregation_leaves_no_black_hole(name):
    lab = load_lab(name)
    result = run(lab, [failing(LOST_POD[name], OTHER_PLANE), *map(failing, single_failures(lab.intent))])
    assert failures(result) == []
    assert result.status is Status.PASSED


@pytest.mark.parametrize("name", LABS)
def test_static_aggregation_draws_traffic_and_drops_it(name):
    lab = replace(load_lab(name, ["policy.aggregation.mode=static"]), expectations=())
    result = run(lab, [failing(LOST_POD[name], OTHER_PLANE)])
    dropped_at = {}
    for _, step, finding in failures(result):
        if finding.code == "stale-aggregate" and finding.share:
            dropped_at.setdefault(step, set()).add(finding.nodes[0])
    assert dropped_at == {LOST_POD[name]: {"east-bag1"}, OTHER_PLANE: {"east-bag1", "east-bag2"}}
    assert {step for _, step, _ in failures(result)} == set(dropped_at)
