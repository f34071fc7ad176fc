"""One lab in a guest kernel, deployed by an ordinary user. The soak tests take the workflows through one."""

import json
import os
import pty
import signal
import subprocess
import termios
from functools import partial

import pytest

from fabriclab.backends.features import lacking
from fabriclab.backends.guest.choice import installed_guests
from tests.live import cli
from tests.live.backends.guest_lab import write_lab
from tests.live.backends.users import as_ordinary_user
from tests.live.processes import descendants, eventually, has_ended
from tests.machine import require

FIREWALL = "iptables -A INPUT -p tcp --dport 23 -j DROP"


@pytest.fixture(scope="module")
def user():
    require(installed_guests(), "a guest kernel; `make test` installs one")
    with as_ordinary_user() as options:
        write_lab(options["cwd"], more_setup=FIREWALL)
        yield options


@pytest.fixture(scope="module")
def fabriclab(user):
    """Where this kernel has VRFs, the guest must be asked for. Elsewhere the lab's script reveals the need."""
    run = partial(cli.fabriclab, **user)
    deployed = run("deploy", "lab.yml", "--format", "json", *(() if lacking(["VRF"]) else ("--kernel", "guest")))
    assert json.loads(deployed.stdout)["guest"] == installed_guests()[0].name
    yield run
    run("destroy", "tenant")
    assert not list(user["cwd"].glob("fabriclab-*"))


def test_the_lab_has_its_devices_and_rules_and_sees_nothing_of_the_machine(fabriclab):
    script = "ip -br link show master red; iptables -S INPUT; echo /dev/* /home/*; touch /usr/x; echo last; exit 3"
    done = fabriclab("exec", "tenant", "r1", "--", "sh", "-c", script, status=3)
    assert all(word in done.stdout for word in ("eth1@", "eth2@", "--dport 23", "/home/*", "last"))
    assert "ttyS" not in done.stdout and "scratch" not in done.stdout
    assert "Read-only" in done.stderr


def test_a_command_takes_only_the_input_that_it_reads(fabriclab, user):
    lines = "".join(f"{number}\n" for number in range(20_000))
    assert fabriclab("exec", "tenant", "h1", "--", "cat", input=lines).stdout == lines
    one_line = [*cli.COMMAND, "exec", "tenant", "h1", "--", "sh", "-c", "read x; echo got $x"]
    both = subprocess.run(
        ["sh", "-c", '"$@"; cat', "sh", *one_line], input="a\nb\n", text=True, capture_output=True, timeout=300, **user
    )
    assert both.stdout == "got a\nb\n"


def test_a_command_gets_a_terminal_and_ctrl_c_and_the_terminal_is_put_back(fabriclab, user):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (31, 113))
    before, shown = termios.tcgetattr(theirs), bytearray()

    def await_text(text):
        while text not in shown:
            shown.extend(os.read(ours, 4096))

    script = 'stty size; read x; test -t 0 && echo "got $x"; exec sleep 600'
    words = [*cli.COMMAND, "exec", "tenant", "h1", "--", "sh", "-c", script]
    with subprocess.Popen(words, stdin=theirs, stdout=theirs, stderr=theirs, **user) as command:
        await_text(b"31 113\r\n")
        os.write(ours, b"word\r")
        await_text(b"got word\r\n")
        command.send_signal(signal.SIGINT)
    assert (command.returncode, shown) == (130, b"31 113\r\nword\r\ngot word\r\n")
    assert termios.tcgetattr(theirs) == before
    os.close(ours)
    os.close(theirs)


def test_a_drop_loses_packets_until_it_is_restored_and_times_are_marked(fabriclab):
    ping = "exec", "tenant", "h1", "--", "ping", "-c1", "-W1", "10.2.0.10"
    failed = fabriclab("fail", "tenant", "link", "r1", "h2", "--mode", "silent", "--loss", "99.9999%")
    assert "injected-drop" in failed.stdout and "tc filter" not in failed.stdout
    fabriclab(*ping, status=1)
    restored = json.loads(fabriclab("restore", "tenant", "--format", "json").stdout)
    assert installed_guests()[0].name in json.dumps(restored)
    fabriclab(*ping)


def test_without_a_kernel_that_has_the_device_the_lab_is_not_blamed(user):
    if not lacking(["VRF"]):
        pytest.skip("this kernel has VRFs")
    on_host = cli.fabriclab("run", "lab.yml", "--kernel", "host", status=2, **user)
    assert "sudo modprobe -a vrf" in on_host.stderr and not on_host.stdout
    no_guest = user | {"env": user["env"] | {"FABRICLAB_GUESTS": ""}}
    assert "apt-get install user-mode-linux" in cli.fabriclab("run", "lab.yml", status=2, **no_guest).stderr
    assert not list(user["cwd"].glob("fabriclab-*.*"))


def test_a_mistyped_device_is_the_labs_fault(tmp_path):
    lab = write_lab(tmp_path)
    (tmp_path / "setup.sh").write_text("ip link add red type vfr table 10\nip addr add 10.1.0.1/24 dev red\n")
    result = cli.document("run", lab, status=1)
    assert result["guest"] is None and "type vfr" in json.dumps(result)


def test_the_guest_ends_when_its_owner_is_killed(user):
    words = [*cli.COMMAND, "run", "lab.yml", "--kernel", "guest"]
    with subprocess.Popen(words, stderr=subprocess.DEVNULL, **user) as owner:
        eventually(lambda: len(descendants(owner.pid)) > 8)  # More than the supervisor's four, and a trial's.
        family = descendants(owner.pid)
        owner.kill()
    eventually(lambda: all(map(has_ended, family)))
    assert not list(user["cwd"].glob("fabriclab-*.*"))
