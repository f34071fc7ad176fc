"""The workflows in a guest kernel, and the second kind of guest."""

import json
import os
from pathlib import Path

import pytest

from fabriclab import api
from fabriclab.backends.features import lacking
from fabriclab.backends.guest.choice import QEMU, installed_guests
from tests.leaks import reports_in
from tests.live.backends.guest_lab import write_lab
from tests.live.backends.users import as_ordinary_user
from tests.live.cli import document, fabriclab, findings_of, on
from tests.machine import require

GUEST = "--kernel", "guest"
UNPACKED = (Path(__file__).parents[2] / ".cache/guest/kernel").resolve()
BUDGETS = """
scenarios:
  met: {steps: [{fail: link r1 h2, budget: {convergence: 60s}}]}
  missed: {steps: [{fail: link r1 h2, budget: {convergence: 0.001ms}}]}
"""


@pytest.fixture(autouse=True)
def guest():
    require(installed_guests(), "a guest kernel; `make test` installs one")
    return installed_guests()[0].name


def test_a_time_budget_is_neither_failed_nor_passed_in_silence(tmp_path, guest, frr):
    out = tmp_path / "out"
    result = document("run", write_lab(tmp_path, more=BUDGETS), *GUEST, *on(frr), "--out", out, status=2)
    codes = [{finding["code"] for finding in findings_of(scenario)} for scenario in result["scenarios"]]
    assert "guest-times" in codes[1] and "unmeasured" in codes[2] and "over-budget" not in codes[2]
    assert result["guest"] == result["scenarios"][1]["steps"][0]["convergence"]["guest"] == guest
    assert all(guest in (out / name).read_text() for name in ("junit.xml", "summary.md", "report.html"))


def test_a_sweep_runs_copies_in_guests_side_by_side(tmp_path, guest):
    small = "--set", "fabric.leaves=2", "--set", "fabric.spines=2", "--set", "probes.flows=0"
    lab = tmp_path / "lab.yml"
    lab.write_text("version: 1\nname: small\nfabric: {kind: leaf-spine}\n")
    in_guests = document("sweep", lab, *small, *GUEST, "--jobs", 2, "--out", tmp_path / "out")
    on_host = document("sweep", lab, *small)
    verdicts = [{each["name"]: each["status"] for each in result["scenarios"]} for result in (in_guests, on_host)]
    assert verdicts[0] == verdicts[1]
    assert guest in reports_in(tmp_path / "out")


def test_diff_rollout_and_the_python_interface_work_in_a_guest(tmp_path, guest):
    for side in ("before", "after"):
        (tmp_path / side).mkdir()
    before, after = write_lab(tmp_path / "before"), write_lab(tmp_path / "after")
    (tmp_path / "after/frr.conf").write_text("hostname r1\nip prefix-list A permit any\n")
    fabriclab("diff", before, after, *GUEST)
    assert document("rollout", before, after, *GUEST)["guest"] == guest
    with api.start(before, kernel="guest") as lab:
        assert "r1" in lab.exec("r1", ["vtysh", "-c", "show running-config"]).stdout
        assert lab.fail("node r1").convergence.guest == guest
        lab.restore().assert_passed()


def test_a_guest_that_runs_out_of_memory_says_so(tmp_path):
    lab = write_lab(tmp_path, more_setup="head -c 400M /dev/zero >/tmp/large")
    failed = fabriclab("run", lab, *GUEST, status=2, env=os.environ | {"FABRICLAB_GUEST_GIB": "0.3"})
    assert "FABRICLAB_GUEST_GIB" in failed.stderr


def test_a_lab_with_vrfs_and_nftables_takes_qemu(tmp_path):
    require(UNPACKED.exists(), "Debian's ordinary kernel; `make test-guest` unpacks it")
    with as_ordinary_user(UNPACKED) as user:
        lab = write_lab(user["cwd"], more_setup="nft add table inet guard")
        user["env"] |= {"FABRICLAB_GUESTS": f"/:{UNPACKED}"}
        done = fabriclab("run", lab, "--format", "json", *(() if lacking(["VRF"]) else GUEST), **user)
    assert json.loads(done.stdout)["guest"] == QEMU
