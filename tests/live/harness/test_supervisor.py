"""The life of a lab's process: side by side, deployed, killed, stale, and running commands."""

import os
import pty
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from fabriclab.backends.base import BackendOptions
from fabriclab.harness.client import SupervisorClient, deployed_labs, destroy
from fabriclab.model.errors import FabriclabError, InputError
from fabriclab.model.scenario import Fail, FaultMode, Restore, StepSpec
from tests.live.harness.labs import bgp_router, make_lab, target
from tests.live.processes import descendants, eventually, has_ended

OWNER = """
import sys, time
from fabriclab.backends.base import BackendOptions
from fabriclab.harness.client import SupervisorClient
from fabriclab.labfile.load import load_lab

say = lambda text: print(text, flush=True)
SupervisorClient.start(load_lab(sys.argv[1]), BackendOptions(), deploy_as=sys.argv[2] or None, progress=say)
say("ready")
sys.stdin.read()
"""
EXEC = """
import sys
from fabriclab.harness.client import SupervisorClient

sys.exit(SupervisorClient.attach("x").exec("a", sys.argv[1:]))
"""


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Where the labs' folders go: a path far too long for a socket."""
    folder = tmp_path / ("a long é name " * 12)
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    yield folder
    for name in deployed_labs():
        destroy(name)
    assert not list(folder.iterdir())


def small_lab(tmp_path, commands=None):
    return make_lab(tmp_path / "lab", ["a:eth1 b:eth1"], {"a": bgp_router(1, [])}, ["b"], commands=commands)


def start_owner(tmp_path, name, until):
    command = [sys.executable, "-c", OWNER, tmp_path / "lab/test.clab.yml", name]
    owner = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True)
    assert any(line.startswith(until) for line in owner.stdout)
    return owner


def test_two_copies_of_a_lab_run_side_by_side(tmp_path, home):
    lab = small_lab(tmp_path)
    with (
        SupervisorClient.start(lab, BackendOptions()) as first,
        SupervisorClient.start(lab, BackendOptions()) as second,
    ):
        assert [stat.S_IMODE(folder.stat().st_mode) for folder in home.iterdir()] == [0o700, 0o700]
        assert first.lab() == lab and deployed_labs() == {}
        first.perform(StepSpec("cut", Fail(target("link a b"))))
        assert "NO-CARRIER" in first.run("b", ["ip", "link", "show", "eth1"]).stdout
        assert "LOWER_UP" in second.run("b", ["ip", "link", "show", "eth1"]).stdout
    with pytest.raises(FabriclabError, match="has been destroyed"):
        first.recording()


@pytest.mark.parametrize(("name", "moment"), [("", "starting"), ("", "ready"), ("x", "starting")])
def test_nothing_is_left_when_the_owner_is_killed(tmp_path, home, name, moment):
    small_lab(tmp_path, commands={"b": ["sleep 1"]})
    with start_owner(tmp_path, name, moment) as owner:
        processes = descendants(owner.pid)
        os.killpg(owner.pid, signal.SIGKILL)
    assert len(processes) >= 3
    eventually(lambda: all(map(has_ended, processes)))
    assert not list(home.iterdir())


def test_a_deployed_lab_outlives_its_owner_and_is_stale_once_its_supervisor_is_killed(tmp_path):
    lab = small_lab(tmp_path)
    with start_owner(tmp_path, "x", "ready") as owner:
        processes = descendants(owner.pid)
    assert deployed_labs() == {"x": "running"}
    with SupervisorClient.attach("x") as live:
        assert live.run("a", ["hostname"]).stdout == "a\n"
    with pytest.raises(FabriclabError, match="'x' is already deployed"):
        SupervisorClient.start(lab, BackendOptions(), deploy_as="x")
    assert deployed_labs() == {"x": "running"}

    os.kill(processes[0], signal.SIGKILL)
    eventually(lambda: all(map(has_ended, processes)))
    assert deployed_labs() == {"x": "stale"}
    with pytest.raises(FabriclabError, match="stale"):
        SupervisorClient.attach("x")
    destroy("x")
    with pytest.raises(InputError, match="no lab called 'x' is deployed"):
        SupervisorClient.attach("x")


def test_a_half_started_lab_is_recognised_and_can_be_destroyed(tmp_path):
    small_lab(tmp_path, commands={"b": ["sleep 25"]})
    with start_owner(tmp_path, "x", "starting") as owner:
        assert deployed_labs() == {"x": "starting"}
        with pytest.raises(FabriclabError, match="still starting"):
            SupervisorClient.attach("x")
        destroy("x")
        assert deployed_labs() == {}
        assert owner.wait() == 1


def test_commands_run_on_the_callers_own_streams(tmp_path):
    live = SupervisorClient.start(small_lab(tmp_path), BackendOptions(), deploy_as="x")
    command = [sys.executable, "-c", EXEC]
    done = subprocess.run([*command, "sh", "-c", "cat; echo two >&2; exit 7"], input=b"one", capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (7, b"one", b"two\n")
    with pytest.raises(InputError, match="no node is called 'c'"):
        live.run("c", ["true"])

    keyboard, terminal = pty.openpty()
    with subprocess.Popen([*command, "vtysh"], stdin=terminal, stdout=terminal, stderr=terminal) as vtysh:
        os.close(terminal)
        read_until(keyboard, b"a# ")
        vtysh.send_signal(signal.SIGINT)  # vtysh abandons its line, and goes on.
        read_until(keyboard, b"a# ")
        os.write(keyboard, b"show ip forwarding\n")
        read_until(keyboard, b"IP forwarding is on")
        os.write(keyboard, b"exit\n")
    assert vtysh.returncode == 0
    os.close(keyboard)

    for number, status in ((signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)):
        with subprocess.Popen([*command, "sh", "-c", "echo; exec sleep 600"], stdout=subprocess.PIPE) as client:
            client.stdout.readline()
            client.send_signal(number)
            assert client.stdout.read() == b""  # The command held this pipe too.
        assert client.returncode == status


def read_until(terminal, text):
    seen = b""
    while text not in seen:
        seen += os.read(terminal, 4096)


def test_a_command_does_not_wait_behind_a_step(tmp_path):
    with ThreadPoolExecutor() as pool, SupervisorClient.start(small_lab(tmp_path), BackendOptions()) as live:
        step = pool.submit(live.perform, StepSpec("endless", Fail(target("link a b"), FaultMode.FLAP, flaps=1000)))
        eventually(lambda: "NO-CARRIER" in live.run("b", ["ip", "link", "show", "eth1"]).stdout)
        assert not step.done()
    with pytest.raises(FabriclabError, match="ended before it answered"):
        step.result()


def test_steps_leave_no_descriptor_or_process_behind(tmp_path):
    def in_use():
        processes = [each for each in descendants(os.getpid()) if each not in others]
        return len(processes), sum(len(os.listdir(f"/proc/{each}/fd")) for each in processes[:3])  # noqa: PTH208

    def cycle():
        for action in (Fail(target("node a")), Restore(), Fail(target("link a b"), FaultMode.SILENT), Restore()):
            live.perform(StepSpec("step", action))
        live.run("a", ["true"])

    others = descendants(os.getpid())
    with SupervisorClient.start(small_lab(tmp_path), BackendOptions()) as live:
        cycle()
        processes, descriptors = in_use()
        cycle()
        cycle()
        eventually(lambda: in_use()[0] <= processes and in_use()[1] <= descriptors)


def test_a_lab_that_cannot_start_says_why(tmp_path):
    with pytest.raises(InputError, match="no backend named 'vm'"):
        SupervisorClient.start(small_lab(tmp_path), BackendOptions(name="vm"))
