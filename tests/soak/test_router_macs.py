"""FRR 8.4 deletes a router MAC when an EVPN route's best path changes. Settling has it installed again."""

from fabriclab.checks.judge import judge
from tests.live.cases import failures_of, findings_of, record

RELAYED = """version: 1
name: relayed
fabric: {kind: leaf-spine, leaves: 2, spines: 2, tenants: 1}
policy: {evpn: relayed}
scenarios:
  first: {steps: [{fail: link leaf1 spine1}]}
  second: {steps: [{fail: link leaf1 spine2}]}
"""


def test_tenants_survive_the_loss_of_either_path_to_a_vtep(tmp_path, vrf_kernel):
    (tmp_path / "lab.yml").write_text(RELAYED)
    recording = record(tmp_path / "lab.yml")
    steps = [step for scenario in judge(recording).scenarios[1:] for step in scenario.steps]
    assert [failures_of(step) for step in steps] == [[]] * 4
    restored = [bool(step.transition.restored_macs) for scenario in recording.scenarios for step in scenario.steps]
    assert ["stand-in-times" in {each.code for each in findings_of(step)} for step in steps] == restored
    assert any(restored) == (recording.environment.frr[0].ran == "8.4.4")
