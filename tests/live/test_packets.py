"""Real packets as a second witness: they agree with the model, and catch what it cannot see."""

import os

import pytest

from tests.live.cli import checks_of, document, fabriclab, findings_of

LAB = """
version: 1
name: {name}
fabric: {{kind: leaf-spine, leaves: 2, spines: 2}}
probes:
  watch: [{{from: leaf1, to: leaf2}}]
"""


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    path = tmp_path_factory.mktemp("packets") / "lab.yml"
    path.write_text(LAB.format(name=f"packets-{os.getpid()}"))
    fabriclab("deploy", path)
    yield path
    fabriclab("destroy", path)


@pytest.fixture
def spine(deployed):
    """Runs a shell line on spine1, and returns its output."""
    return lambda line: fabriclab("exec", deployed, "spine1", "--", "sh", "-c", line).stdout


def grave(lab, status):
    (current,) = document("check", lab, status=status)["scenarios"]
    return [(each["code"], each["nodes"]) for each in findings_of(current) if each["severity"] != "warning"]


def test_streams_lose_what_the_timeline_says(deployed):
    step = document("fail", deployed, "link", "spine1", "leaf2", "--silent", "--one-way")
    fabriclab("restore", deployed)
    check = checks_of(step)["packets"]
    assert step["convergence"]["loss_ms"] > 0
    assert check["status"] == "passed", check
    assert "2 streams lost packets" in check["summary"]
    assert "up to 0 ms" not in check["summary"]


def test_a_swap_begins_when_the_cables_are_pulled(deployed):
    swap = "link", "leaf1", "spine1", "--mode", "swap", "--swap-with", "link leaf2 spine2"
    for step in document("fail", deployed, *swap), document("restore", deployed):
        assert checks_of(step)["packets"]["status"] == "passed", step


def test_an_mtu_black_hole_is_found(deployed, spine):
    spine("ip link set eth1 mtu 1500")
    found = grave(deployed, 1)
    spine("ip link set eth1 mtu 9500")
    assert found == [("mtu-black-hole", ["leaf1", "spine1"])]


def test_loss_that_the_model_cannot_see_does_not_pass(deployed, spine):
    real = spine("ip neighbour show 169.254.0.1 dev eth2").split()[2]
    point_at = "ip neighbour replace 169.254.0.1 dev eth2 lladdr {} nud permanent proto zebra".format
    spine(point_at("02:00:00:00:00:99"))
    found = grave(deployed, 2)
    spine(point_at(real))
    assert found == [("packets-disagree", ["leaf2"])]


def test_probes_decide_what_the_model_does_not_cover(deployed, spine):
    def black_holes():
        # The changed setting fails the restoration check either way.
        (current,) = document("check", deployed, status=1)["scenarios"]
        return checks_of(current)["black-holes"]

    spine("sysctl -qw net.ipv4.conf.eth1.rp_filter=1")
    symmetric = black_holes()
    spine("ip route add 10.0.1.1/32 via 169.254.0.1 dev eth2 onlink")
    asymmetric = black_holes()
    spine("ip route del 10.0.1.1/32; sysctl -qw net.ipv4.conf.eth1.rp_filter=0")
    assert (symmetric["status"], [each["code"] for each in symmetric["findings"]]) == ("passed", ["unmodelled"])
    assert [(each["code"], each["severity"]) for each in asymmetric["findings"]] == [("probes-lost", "failure")]
