"""A machine that is too busy or too small gives no finding about the lab."""

import os
import subprocess
import sys
from contextlib import ExitStack

from fabriclab.model.scenario import Fail
from tests.live.harness.labs import Driver, bgp_router, exits, make_lab, target

BUSY_LOOP = "echo; while :; do :; done"


def test_routers_that_wait_for_a_processor_still_settle_and_the_wait_is_measured(tmp_path):
    routers = {"r1": bgp_router(1, ["eth1"]), "r2": bgp_router(2, ["eth1", "eth2"]), "r3": bgp_router(3, ["eth1"])}
    on_one_core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    with Driver(make_lab(tmp_path, ["r1:eth1 r2:eth1", "r2:eth2 r3:eth1"], routers)) as lab, ExitStack() as rivals:
        for node in routers:
            lab.run(node, f"for pid in $(cat /run/frr/*.pid); do taskset -a -c -p {on_one_core[-1]} $pid; done")
        for _ in range(8):
            command = [*on_one_core, "timeout", "2", "sh", "-c", BUSY_LOOP]
            rival = rivals.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True))
            rival.stdout.readline()
        assert not exits(lab.do(Fail(target("link r1 r2"))), "r3", "10.1.0.0/24")
        assert lab.transition.waited_ms > 0


def test_a_lab_beyond_a_limit_is_refused_before_it_starts():
    command = ["prlimit", "--nofile=90", sys.executable, "-m", "fabriclab", "run", "leaf-spine"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2
    assert "open files: the lab needs 100, and the limit is 90" in done.stderr and "ulimit -H -n" in done.stderr
    assert "starting" not in done.stderr


def test_a_sweeps_copies_are_held_against_the_limits_together():
    leaves = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // (64 * 16 * 2**20) + 2
    command = [sys.executable, "-m", "fabriclab", "sweep", "leaf-spine", "--jobs=64", f"--set=fabric.leaves={leaves}"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2 and "copies do not fit (memory); lower --jobs" in done.stderr
    assert "starting" not in done.stderr
