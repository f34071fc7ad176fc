"""Sweeps of a few leaves and two spines: with symmetry, without it, interrupted, and on a Dask cluster."""

import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from fabriclab.checks.registry import Checks
from fabriclab.workflows.sweep.folder import read_sweep
from tests.live.cli import COMMAND, document, fabriclab, findings_of
from tests.live.processes import descendants, eventually, has_ended

SOUND = "version: 1\nname: small\nfabric: {kind: leaf-spine, leaves: 3, spines: 2}\n"
STANDING_RULE = "expect: [advertised: {from: 'leaf*', to: 'spine*', prefix: 10.0.0.0/8 le 24, med: 0, always: true}]\n"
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
    command = [*COMMAND, "sweep", lab, "--format", "json", *words]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def test_symmetry_gives_the_verdicts_of_a_whole_sweep(tmp_path):
    (lab := tmp_path / "lab.yml").write_text(SOUND.replace("leaves: 3", "leaves: 2") + STANDING_RULE)
    inferred, whole = document("sweep", lab), document("sweep", lab, "--no-symmetry", "--jobs", 2)
    assert (counts(inferred), counts(whole)) == ((3, 5), (8, 0))
    assert verdicts(inferred) == verdicts(whole)
    assert {statuses["expectations"] for statuses, _ in verdicts(whole).values()} == {"passed"}


def interrupted_and_resumed(lab, out):
    """A failing sweep without symmetry, on parallel copies."""
    words = "--no-symmetry", "--out", out, "--jobs", "2"
    with start_sweep(lab, *words) as first:
        assert any("2 of 11" in line for line in first.stderr)
        processes = descendants(first.pid)
        first.send_signal(signal.SIGINT)
        first.communicate()
    assert first.returncode and all(map(has_ended, processes))
    partial = read_sweep(out, Checks())[1]
    missing = sum(not each.was_run for each in partial.outcomes)
    assert partial.status != "passed" and 1 <= missing <= 9

    resumed = fabriclab("sweep", lab, *words, "--format", "json", status=1)
    assert resumed.stderr.count(": restore\n") == missing
    whole = json.loads(resumed.stdout)
    assert document("report", out, status=1) == whole == json.loads((out / "result.json").read_text())
    return whole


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


def at_work(workers):
    """Which worker gets a task is Dask's choice."""
    ready = {lab.parent for home in workers for lab in home.glob("fabriclab-*") if (lab / "ready").is_symlink()}
    return [workers[home] for home in sorted(ready)]


def on_a_cluster_that_loses_a_worker(lab, address, workers):
    """A failing sweep with symmetry."""
    with start_sweep(lab, "--scheduler", address) as sweep:
        assert any("11 failures" in line for line in sweep.stderr)
        eventually(lambda: at_work(workers) or sweep.poll() is not None)
        assert at_work(workers), sweep.communicate()
        victim = at_work(workers)[0]
        assert descendants(sweep.pid) == []
        orphans = descendants(victim.pid)
        victim.kill()
        printed, progress = sweep.communicate(timeout=600)
    assert sweep.returncode == 1, progress
    assert len(orphans) > 10
    eventually(lambda: all(map(has_ended, orphans)))
    for home, worker in workers.items():
        assert not list(home.glob("fabriclab-*")) and not descendants(worker.pid)
    return json.loads(printed)


@pytest.mark.soak
def test_one_spines_mistake_is_found_alike_by_a_whole_local_sweep_and_with_symmetry_on_a_cluster(tmp_path, cluster):
    (lab := tmp_path / "lab.yml").write_text(SOUND + FLOATING_DISCARD)
    whole, inferred = interrupted_and_resumed(lab, tmp_path / "out"), on_a_cluster_that_loses_a_worker(lab, *cluster)
    assert (counts(inferred), counts(whole)) == ((8, 3), (11, 0))
    assert verdicts(inferred) == verdicts(whole)
    baseline, worst, *rest = inferred["scenarios"]
    assert {each["status"] for each in (baseline, *rest)} == {"passed"}
    assert worst["name"] == "link leaf2:eth2 spine2:eth2"
    assert all("spine2" in found["nodes"] for found in findings_of(worst) if found["severity"] == "failure")


def test_a_scheduler_that_cannot_be_used_is_a_plain_error():
    done = fabriclab("sweep", "leaf-spine", "--scheduler", "nothing://127.0.0.1:1", status=2)
    assert done.stderr.startswith("error: cannot use the Dask cluster at nothing://127.0.0.1:1: ")
