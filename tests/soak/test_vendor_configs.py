"""NVIDIA's reference architecture and a SONiC fabric go from `init` to a verdict with no edit."""

import shutil

import pytest

from fabriclab.checks.judge import judge
from tests.forked_cli import document, fabriclab
from tests.live.cases import findings_of, record

FAULTS = """scenarios:
  link: {steps: [{fail: "link core-01:swp27s0 core-02:swp27s0"}]}
  core: {steps: [{fail: node core-02}]}
"""


def started(folder, shared, name):
    shutil.copytree(shared / "vendor-configs" / name, folder / "files")
    fabriclab("init", "--from-configs", "files", cwd=folder)
    return folder / "lab.yml"


def problems(step):
    found = (each for each in findings_of(step) if each.severity != "warning")
    return sorted((each.code, *(line.text for line in each.locations)) for each in found)


def test_nvidias_only_failures_are_its_loopbacks_in_the_gpu_subnet(tmp_path, shared, vrf_kernel, frr):
    lab = started(tmp_path, shared, "nvidia-2-4-3-200")
    lab.write_text(lab.read_text() + FAULTS * (not frr))
    baseline, *later = (step for scenario in judge(record(lab, frr)).scenarios for step in scenario.steps)
    loopbacks = [("no-neighbor", f"vrf GPU loopback ip address 192.168.110.{last}/32") for last in (5, 6)]
    assert problems(baseline) == loopbacks
    assert len(later) == (0 if frr else 4)
    assert [each for step in later for each in problems(step) if each not in loopbacks] == []


def test_nvidias_two_forms_give_an_empty_diff(tmp_path, shared, vrf_kernel):
    lab = started(tmp_path, shared, "nvidia-2-4-3-200")
    assert "/yaml" in lab.read_text()
    (tmp_path / "commands.yml").write_text(lab.read_text().replace("/yaml", "/commands"))
    assert document("diff", "lab.yml", "commands.yml", cwd=tmp_path)["causes"] == []


@pytest.mark.usefixtures("vrf_kernel")
def test_the_sonic_fabric_has_a_verdict(tmp_path, shared, frr):
    (step,) = judge(record(started(tmp_path, shared, "sonic-example"), frr)).scenarios[0].steps
    assert {code for code, *_ in problems(step)} == {"as-path-loop", "untranslated"}
