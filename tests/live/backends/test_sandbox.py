"""A lab cannot change the machine, and leaves nothing on it. Writes aim only at files that the test made."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from fabriclab.backends.processes import becomes_true, is_running
from tests.live.backends.labs import problems, router, shell, start, write_lab
from tests.live.backends.users import as_ordinary_user
from tests.live.cli import COMMAND, document, on

CONFIG = "ip route 10.9.0.0/16 blackhole\n"
WITH_AN_INJECTOR = """\
version: 1
name: ordinary
fabric: {kind: leaf-spine, leaves: 2, spines: 1}
injectors:
  outside: {attach: [leaf1], asn: 64512, announce: [{prefix: 10.9.0.0/16}]}
"""
PRIVATE_OR_NETWORK = {"/", "/proc/sys/net"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("sandbox")


@pytest.fixture(scope="module")
def live(folder):
    lines = [
        "sh -c 'echo ! >>/etc/frr/frr.conf'",
        f"sh -c 'echo changed >{folder}/outside'",
        f"rm {folder}/outside",
    ]
    nodes = {"r1": router("frr.conf", exec=lines, binds=[f"frr.conf:{folder}/target"]), "h1": {}}
    files = {"frr.conf": CONFIG, "daemons": "", "outside": "kept", "target": "kept"}
    with start(write_lab(folder, nodes, ["r1:eth1 h1:eth1"], files)) as live:
        yield live


def test_exec_lines_and_binds_change_only_the_nodes_own_copies(live, folder):
    assert not problems(live, "r1", "failed-exec")
    assert shell(live, "r1", "cat /etc/frr/frr.conf") == CONFIG + "!"
    assert [(folder / name).read_text() for name in ("frr.conf", "outside", "target")] == [CONFIG, "kept", "kept"]


def test_every_mount_of_the_machines_is_read_only(live):
    mounts = [line.split() for line in shell(live, "r1", "cat /proc/self/mountinfo").splitlines()]
    assert {"/usr", "/proc", "/dev/null"} <= {fields[4] for fields in mounts}
    assert {fields[4] for fields in mounts if "ro" not in fields[5].split(",")} == PRIVATE_OR_NETWORK


def test_only_network_sysctls_are_writable(live):
    writable = shell(live, "r1", "find /proc/sys /proc/sysrq-trigger -type f -writable; true").split()
    assert "/proc/sys/net/ipv4/ip_forward" in writable
    assert all(path.startswith("/proc/sys/net/") for path in writable)


def test_a_node_has_no_say_over_its_mounts(live):
    """So it cannot make a read-only one writable. The mount that it tries is of its own /tmp."""
    assert "permission denied" in live.run("r1", ["mount", "-t", "tmpfs", "none", "/tmp"]).stderr.lower()


def test_a_node_has_no_disk_and_no_way_out(live):
    devices = shell(live, "r1", "find /dev -xtype b -o ! -type l -xtype c").split()
    assert sorted(devices) == [f"/dev/{name}" for name in ("full", "null", "random", "tty", "urandom", "zero")]
    assert shell(live, "h1", "ip route show default; ip -6 route show default") == ""


def processes_in(namespace):
    found = []
    for process in filter(is_running, Path("/proc").glob("[0-9]*")):
        with suppress(OSError):
            if str((process / "ns/pid").readlink()) == namespace:
                found.append(process)
    return found


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_the_process_that_owns_the_namespaces(tmp_path, number):
    file = write_lab(
        tmp_path, {"r1": router("frr.conf"), "h1": {}}, ["r1:e1 h1:e1"], {"frr.conf": CONFIG, "daemons": ""}
    )
    script = f"""
import os, signal
from fabriclab.backends.base import BackendOptions
from fabriclab.backends import create_backend
from fabriclab.labfile.load import load_lab
signal.signal(signal.SIGINT, signal.SIG_DFL)
topology, backend = load_lab({str(file)!r}).topology, create_backend(BackendOptions())
backend.isolate()
router = backend.start(topology, len, len)["r1"]
print(os.readlink("/proc/self/ns/pid"), os.readlink(router.root / "proc/1/ns/pid"), flush=True)
signal.pause()
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as owner:
        try:
            lab, node = owner.stdout.readline().split()
            # An open descriptor keeps the kernel from giving a namespace's number to a new one.
            held = [os.open(processes_in(namespace)[0] / "ns/pid", os.O_RDONLY) for namespace in (lab, node)]
            assert len(processes_in(node)) == 3
        finally:
            owner.send_signal(number)
    assert becomes_true(lambda: not processes_in(node) and not processes_in(lab), 60)
    for descriptor in held:
        os.close(descriptor)


def test_an_ordinary_user_runs_frr_and_exabgp(frr):
    with as_ordinary_user(frr) as options:
        (options["cwd"] / "lab.yml").write_text(WITH_AN_INJECTOR)
        result = document("run", "lab.yml", "--out", "out", *on(frr), **options)
        assert (options["cwd"] / "out").stat().st_uid != 0
    assert result["status"] == "passed"


def test_a_machine_without_user_namespaces_gets_the_same_advice_from_doctor_and_run():
    # The limit is set in a throw-away user namespace, and holds only below it.
    limited = ["unshare", "-Ur", "sh", "-c", 'echo 0 >/proc/sys/user/max_user_namespaces && exec "$@"', "sh", *COMMAND]
    for words, status in ((["doctor"], 1), (["run", "leaf-spine"], 2)):
        done = subprocess.run([*limited, *words], capture_output=True, text=True)
        assert done.returncode == status
        assert "sudo sysctl -w user.max_user_namespaces=15000" in done.stdout + done.stderr
