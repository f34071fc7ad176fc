"""Small labs with known answers. Each expect.json says which links to fail, and what must then be found."""

import json

import pytest

from fabriclab.analysis.forwarding.trace import trace
from fabriclab.backends.base import BackendOptions
from fabriclab.checks.judge import judge_step
from fabriclab.harness.client import SupervisorClient
from fabriclab.labfile.load import load_lab
from fabriclab.model.result import Status
from fabriclab.model.scenario import Fail, StepSpec, Target
from tests.live.cases import CASES, failures_of, findings_of, text_of

EXIT_STATUS = {Status.PASSED: 0, Status.FAILED: 1, Status.ERROR: 2}

FAILURES = {
    "bgpd-off": ["daemon-not-running"],
    "forwarding-off": ["forwarding-off"],
    "missing-bandwidth": ["missing-bandwidth"],
    "no-policy": ["missing-policy"],
    "saturated-bandwidth": ["bandwidth-overflow"],
    "stale-aggregate": ["stale-aggregate"],
    "static-loop": ["loop"],
}


@pytest.mark.parametrize("name", sorted(path.parent.name for path in CASES.glob("*/expect.json")))
def test_case(name, frr):
    expected = json.loads((CASES / name / "expect.json").read_text())
    lab = load_lab(str(CASES / name / "lab.clab.yml"))
    with SupervisorClient.start(lab, BackendOptions(frr=frr), progress=lambda message: None) as live:
        recording = live.recording()
        last = recording.baseline
        for ends in expected.get("fail_links", ()):
            last = live.perform(StepSpec("fail", Fail(Target("link", tuple(ends)))))
    step = judge_step(recording, None, last)

    assert failures_of(step) == FAILURES.get(name, [])
    assert EXIT_STATUS[step.status] == expected["exit"]
    said = " ".join(map(text_of, findings_of(step)))
    assert [word for word in expected.get("mentions", ()) if word not in said] == []
    for wanted in expected["traces"]:
        found = trace(recording.intent, last.snapshot, wanted["from"], wanted["to"])
        assert found.delivered == pytest.approx(wanted["delivered"], abs=0.01)
        assert found.looped == pytest.approx(wanted.get("looped", 0), abs=0.01)
        assert found.dropped == pytest.approx(wanted.get("dropped", {}), abs=0.01)
        shares = wanted.get("nodes", {})
        assert {node: found.nodes.get(node, 0) for node in shares} == pytest.approx(shares, abs=0.01)
