"""Probe packets agree with the model, and catch what it cannot see."""

import os

import pytest

from fabriclab.backends.base import BackendOptions
from fabriclab.checks.judge import judge_step
from fabriclab.harness.client import SupervisorClient
from fabriclab.harness.probes.client import ProbeClient
from fabriclab.labfile.load import command_step, load_lab
from fabriclab.model.scenario import StepSpec
from fabriclab.reports.json_result import step_json
from tests.live.cli import checks_of, findings_of, invoke
from tests.live.harness.labs import Driver, make_lab

NAME = f"packets-{os.getpid()}"
LAB = """
version: 1
name: packets
fabric: {kind: leaf-spine, leaves: 2, spines: 2}
probes:
  watch: [{from: leaf1, to: leaf2}]
"""


class Probed:
    """A deployed lab, with one prober for all of its steps where each command would start its own."""

    def __init__(self, live):
        self._live, self._recording = live, live.recording()
        self.probes = ProbeClient(live, self._recording)

    def step(self, **keys):
        before = self._live.perform(StepSpec("look"))
        step = command_step(self._live.lab(), keys) if keys else StepSpec("check")
        return step_json(judge_step(self._recording, before, self.probes.perform(step, before.snapshot)))

    def on_spine(self, line):
        done = self._live.run("spine1", ["sh", "-c", line])
        assert done.returncode == 0, done.stderr
        return done.stdout


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    path = tmp_path_factory.mktemp("packets") / "lab.yml"
    path.write_text(LAB)
    live = SupervisorClient.start(load_lab(str(path)), BackendOptions(), deploy_as=NAME)
    yield Probed(live)
    live.destroy()


def grave(step):
    return [(each["code"], list(each["nodes"])) for each in findings_of(step) if each["severity"] != "warning"]


def test_streams_lose_what_the_timeline_says(lab):
    step = lab.step(fail="link spine1 leaf2", mode="silent", one_way=True)
    lab.step(restore="all")
    check = checks_of(step)["packets"]
    assert step["convergence"]["loss_ms"] > 0
    assert check["status"] == "passed", check
    assert "2 streams lost packets" in check["summary"]
    assert "up to 0 ms" not in check["summary"]


def test_a_swap_begins_when_the_cables_are_pulled(lab):
    for step in lab.step(fail="link leaf1 spine1", mode="swap", swap_with="link leaf2 spine2"), lab.step(restore="all"):
        assert checks_of(step)["packets"]["status"] == "passed", step


def test_an_mtu_black_hole_is_found(lab):
    lab.on_spine("ip link set eth1 mtu 1500")
    step = lab.step()
    lab.on_spine("ip link set eth1 mtu 9500")
    assert (step["status"], grave(step)) == ("failed", [("mtu-black-hole", ["leaf1", "spine1"])])


def test_loss_that_the_model_cannot_see_does_not_pass(lab):
    real = lab.on_spine("ip neighbour show 169.254.0.1 dev eth2").split()[2]
    point_at = "ip neighbour replace 169.254.0.1 dev eth2 lladdr {} nud permanent proto zebra".format
    lab.on_spine(point_at("02:00:00:00:00:99"))
    lab.probes.close()  # Probers take turns.
    (current,) = invoke("check", NAME, status=2)["scenarios"]
    lab.on_spine(point_at(real))
    assert grave(current) == [("packets-disagree", ["leaf2"])]


def test_an_arp_request_that_went_unanswered_earlier_loses_no_probe(tmp_path):
    router = "interface eth1\n ip address 10.1.0.1/24\ninterface eth2\n ip address 10.2.0.1/24\nrouter bgp 65001\n"
    commands = {
        f"h{n}": [f"ip addr add 10.{n}.0.2/24 dev eth1", f"ip route replace default via 10.{n}.0.1"] for n in (1, 2)
    }
    spec = make_lab(tmp_path, ["h1:eth1 r1:eth1", "h2:eth1 r1:eth2"], {"r1": router}, commands, commands=commands)
    with Driver(spec) as lab, ProbeClient(lab.live, lab.live.recording()) as probes:
        for n in (1, 2):
            lab.run(f"h{n}", f"ip neigh replace 10.{n}.0.1 dev eth1 nud incomplete")
        bursts = probes.probe(lab.first).packets.bursts
    assert {each.delivered == each.burst.flows for each in bursts} == {True}
