"""Sweeps of three leaves and two spines: with symmetry, without it, interrupted, and on a Dask cluster."""

import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.live.cli import COMMAND, document, fabriclab, findings_of
from tests.live.processes import descendants, eventually, has_ended

SOUND = "version: 1\nname: small\nfabric: {kind: leaf-spine, leaves: 3, spines: 2}\n"
# No kernel shows it until spine2 loses leaf2. Then spine2 goes on advertising that rack, and drops its traffic.
FLOATING_DISCARD = """
policy:
  add:
    spine2: |
      ip route 10.0.2.0/24 blackhole 250
      route-map FLOATING permit 10
       set community 65000:1
       set local-preference 50
       set weight 0
      exit
      router bgp
       address-family ipv4 unicast
        redistribute static route-map FLOATING
       exit-address-family
      exit
"""


def verdicts(result):
    return {
        each["name"]: (
            {check["name"]: check["status"] for check in each["checks"]},
            {(found["code"], found["severity"], frozenset(found["nodes"])) for found in findings_of(each)},
        )
        for each in result["scenarios"]
    }


def counts(result):
    return result["sweep"]["run"], result["sweep"]["inferred"]


def start_sweep(lab, *words, **options):
    command = [*COMMAND, "sweep", lab, "--no-symmetry", "--format", "json", *words]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


@pytest.fixture(scope="module")
def wrong(tmp_path_factory):
    """The lab with the mistake, and its sweep without symmetry on parallel copies."""
    lab = tmp_path_factory.mktemp("wrong") / "lab.yml"
    lab.write_text(SOUND + FLOATING_DISCARD)
    return lab, document("sweep", lab, "--no-symmetry", "--jobs", 3, status=1)


def test_symmetry_gives_the_verdicts_of_a_whole_sweep_that_was_interrupted_and_resumed(tmp_path):
    lab, out = tmp_path / "lab.yml", tmp_path / "out"
    lab.write_text(SOUND)
    inferred = document("sweep", lab)
    assert counts(inferred) == (3, 8)

    with start_sweep(lab, "--out", out, "--jobs", "2") as first:
        assert any("2 of 11" in line for line in first.stderr)
        processes = descendants(first.pid)
        first.send_signal(signal.SIGINT)
        first.communicate()
    assert first.returncode and all(map(has_ended, processes))
    partial = document("report", out, status=2)["sweep"]
    assert partial["run"] >= 2 and partial["not_run"] >= 1

    resumed = fabriclab("sweep", lab, "--no-symmetry", "--out", out, "--jobs", 3, "--format", "json")
    assert resumed.stderr.count(": restore\n") == partial["not_run"]
    whole = json.loads(resumed.stdout)
    assert counts(whole) == (11, 0)
    assert verdicts(inferred) == verdicts(whole)
    assert document("report", out) == whole == json.loads((out / "result.json").read_text())


def test_symmetry_does_not_hide_one_spines_mistake(wrong):
    lab, whole = wrong
    inferred = document("sweep", lab, "--jobs", 3, status=1)
    assert counts(inferred) == (8, 3)
    assert verdicts(inferred) == verdicts(whole)
    baseline, worst, *rest = inferred["scenarios"]
    assert {each["status"] for each in (baseline, *rest)} == {"passed"}
    assert worst["name"] == "link leaf2:eth2 spine2:eth2"
    assert all("spine2" in found["nodes"] for found in findings_of(worst) if found["severity"] == "failure")


@pytest.fixture
def cluster(tmp_path):
    """A scheduler's address, and two workers by the folder of their labs. All listen on loopback alone."""

    def start(role, *words, home):
        home.mkdir()
        command = [sys.executable, "-m", "dask", role, "--host", "127.0.0.1", "--scheduler-file", file, *words]
        command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        process = processes.enter_context(
            subprocess.Popen(command, env=os.environ | {"TMPDIR": str(home)}, stderr=subprocess.PIPE, text=True)
        )
        processes.callback(process.kill)
        return process

    file = tmp_path / "scheduler.json"
    with ExitStack() as processes:
        start("scheduler", "--port", "0", home=tmp_path / "scheduler")
        homes = tmp_path / "one", tmp_path / "two"
        workers = {home: start("worker", "--nthreads", "1", "--no-nanny", home=home) for home in homes}
        for worker in workers.values():
            assert any("Registered to" in line for line in worker.stderr)
        yield json.loads(file.read_text())["address"], workers


def test_a_cluster_gives_the_local_verdicts_although_a_worker_is_killed(wrong, cluster):
    (lab, local), (address, workers) = wrong, cluster
    home, victim = next(iter(workers.items()))
    with start_sweep(lab, "--scheduler", address) as sweep:
        assert any("11 failures" in line for line in sweep.stderr)
        eventually(lambda: any(home.glob("fabriclab-*/ready")))
        assert descendants(sweep.pid) == []
        orphans = descendants(victim.pid)
        victim.kill()
        printed, progress = sweep.communicate(timeout=600)
    assert sweep.returncode == 1, progress
    result = json.loads(printed)
    assert counts(result) == (11, 0)
    assert verdicts(result) == verdicts(local)

    assert len(orphans) > 10
    eventually(lambda: all(map(has_ended, orphans)))
    for home, worker in workers.items():
        assert not list(home.glob("fabriclab-*")) and not descendants(worker.pid)


def test_a_scheduler_that_cannot_be_used_is_a_plain_error():
    done = fabriclab("sweep", "leaf-spine", "--scheduler", "nothing://127.0.0.1:1", status=2)
    assert done.stderr.startswith("error: cannot use the Dask cluster at nothing://127.0.0.1:1: ")
