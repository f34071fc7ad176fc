"""Working in a deployed lab, from the command line."""

import os
import signal
import subprocess

import pytest
from scapy.layers.inet import TCP
from scapy.utils import rdpcap

from tests.live.cli import COMMAND, checks_of, document, fabriclab, findings_of, invoke

LAB = """
version: 1
name: {name}
fabric: {{kind: leaf-spine, leaves: 2, spines: 2}}
probes: {{flows: 0}}
injectors:
  wan:
    attach: [spine1, spine2]
    asn: 64512
    announce:
      - {{prefix: 203.0.113.0/24, bandwidth: 400G}}
"""


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    path = tmp_path_factory.mktemp("a folder é") / "lab.yml"
    path.write_text(LAB.format(name=f"cli-{os.getpid()}"))
    fabriclab("deploy", path)
    yield path
    fabriclab("destroy", path)
    assert "is deployed" in fabriclab("inspect", path, status=2).stderr


@pytest.fixture
def lab(deployed):
    yield deployed
    assert invoke("restore", deployed)["status"] == "passed"


def share_at(lab, node, address="203.0.113.9"):
    return invoke("trace", lab, "leaf1", address)["nodes"].get(node, 0)


def test_inspect_and_exec(deployed):
    nodes = {node["name"]: node for node in document("inspect", deployed)["nodes"]}
    assert (nodes["spine1"]["neighbors"], nodes["spine1"]["established"]) == (3, 3)
    assert "10.0.1.1/24" in [address for held in nodes["leaf1"]["addresses"].values() for address in held]
    assert {"name": f"cli-{os.getpid()}", "state": "running"} in document("inspect")["labs"]
    assert (
        fabriclab("exec", deployed, "leaf1", "--", "sh", "-c", "cat; hostname; exit 7", status=7, input="on ").stdout
        == "on leaf1\n"
    )
    assert "did you mean 'leaf1'" in fabriclab("exec", deployed, "leef1", "--", "true", status=2).stderr


def test_a_pattern_runs_a_command_on_each_node_that_has_power(lab):
    script = "hostname; echo oops >&2; test $(hostname) = leaf1 || exit 3"
    done = fabriclab("exec", lab, "leaf?", "--", "sh", "-c", script, status=3)
    assert done.stdout.splitlines() == ["leaf1: leaf1", "leaf2: leaf2"]
    assert done.stderr.splitlines() == ["leaf1: oops", "leaf2: oops", "leaf2: exit status 3"]
    assert "did you mean 'leaf*'" in fabriclab("exec", lab, "laef*", "--", "true", status=2).stderr
    invoke("fail", lab, "node", "spine1")
    done = fabriclab("exec", lab, "spine*", "--", "hostname")
    assert (done.stdout, done.stderr) == ("spine2: spine2\n", "spine1: skipped, because it has no power\n")
    assert "has power" in fabriclab("exec", lab, "spine1*", "--", "true", status=2).stderr
    for link in invoke("inspect", lab)["links"]:
        assert link["state"] == ("down" if "spine1" in [end["node"] for end in link["ends"]] else "up")
    for step, peers in {"current": ["spine2"], "baseline": ["spine1", "spine2"]}.items():
        ((route,),) = (node["routes"] for node in invoke("routes", lab, "leaf1", "10.0.2.1", "--step", step)["nodes"])
        assert [hop["peer"] for hop in route["next_hops"]] == peers
    senders = [hop["node"] for hop in invoke("why", lab, "leaf1", "leaf2")["hops"] if hop["event"] == "sent"]
    assert senders == ["leaf2", "spine2"]


def test_a_fault_is_measured_shown_and_checked(lab):
    step = document("fail", lab, "link", "leaf1", "spine1")
    assert step["convergence"]["routes"] > 0
    assert share_at(lab, "spine2") == 1
    assert "down: " in fabriclab("inspect", lab).stdout
    (current,) = document("check", lab)["scenarios"]
    assert checks_of(current)["black-holes"]["status"] == "passed"


def test_a_drain_moves_traffic_and_loses_none(lab):
    assert invoke("drain", lab, "node", "spine1")["convergence"]["loss_ms"] == 0
    assert share_at(lab, "spine1") == 0


def test_exabgp_changes_and_withdraws_a_route_and_survives_its_link(lab):
    invoke("announce", lab, "203.0.113.0/24", "--to", "spine2", "--bandwidth", "1.2T")
    assert share_at(lab, "spine2") == pytest.approx(0.75, abs=0.01)
    invoke("fail", lab, "link", "wan", "spine2")
    assert share_at(lab, "spine2") == 0
    invoke("restore", lab, "link", "wan", "spine2")
    assert share_at(lab, "spine2") == pytest.approx(0.75, abs=0.01)
    invoke("fail", lab, "node", "wan")
    invoke("restore", lab, "node", "wan")
    assert share_at(lab, "spine2") == pytest.approx(0.75, abs=0.01)
    invoke("withdraw", lab, "203.0.113.0/24")
    invoke("fail", lab, "link", "wan", "spine2", "--mode", "flap", "--flaps", "1")
    assert invoke("trace", lab, "leaf1", "203.0.113.9")["dropped"] == {"leaf1": 1}


def test_an_update_that_is_held_up_in_exabgps_socket_is_waited_for(lab):
    outage = "tc qdisc add dev eth2 root pfifo limit 0; (sleep 2; tc qdisc del dev eth2 root) >/dev/null 2>&1 &"
    fabriclab("exec", lab, "wan", "--", "sh", "-ec", outage)
    step = invoke("announce", lab, "203.0.113.0/24", "--to", "spine2", "--bandwidth", "1.2T")
    assert step["convergence"]["routes"] > 0
    assert share_at(lab, "spine2") == pytest.approx(0.75, abs=0.01)


def test_an_exabgp_that_dies_unasked_is_reported_with_its_log(lab):
    fabriclab("exec", lab, "wan", "--", "sh", "-c", "kill -KILL $(cat /run/exabgp.pid)")
    (current,) = invoke("check", lab, status=1)["scenarios"]
    for words in (["trace", lab, "leaf1", "203.0.113.9"], ["fail", lab, "node", "wan"]):
        assert "on wan, exabgp died" in fabriclab(*words, status=2).stderr
    (death,) = checks_of(current)["observation"]["findings"]
    assert (death["code"], death["nodes"]) == ("daemon-died", ["wan"])
    assert death["cause"].startswith("exabgp died\n") and "connected to" in death["cause"]


def test_an_applied_config_that_drops_traffic_fails_the_check(lab, tmp_path):
    fabriclab("generate", lab, "--out", tmp_path)
    config = tmp_path / "spine1/frr.conf"
    config.write_text(config.read_text() + "ip route 203.0.113.0/25 blackhole\n")
    invoke("apply", lab, f"spine1={config}")
    (current,) = invoke("check", lab, status=1)["scenarios"]
    assert [each["nodes"] for each in findings_of(current) if each["severity"] == "failure"] == [["spine1"]]
    assert invoke("apply", lab)["name"] == "apply spine1"
    invoke("check", lab)


def test_a_capture_holds_bgp_and_never_replaces_a_file(deployed, tmp_path):
    path = tmp_path / "bgp.pcap"
    words = [*COMMAND, "capture", str(deployed), "leaf1:eth1", str(path)]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as capture:
        assert "capturing" in capture.stderr.readline()
        fabriclab("exec", deployed, "leaf1", "--", "vtysh", "-c", "clear bgp * soft in")
        invoke("inspect", deployed)
        capture.send_signal(signal.SIGINT)
    assert capture.returncode == 0
    assert any(TCP in packet and 179 in (packet.sport, packet.dport) for packet in rdpcap(str(path)))
    fabriclab("capture", deployed, "leaf1", tmp_path / "empty.pcap", "--seconds", "0")
    assert "File exists" in fabriclab("capture", deployed, "leaf1", path, "--count", "1", status=2).stderr
