"""Booting idle containers, which is all that the backend does once containerlab has made them."""

import pytest

from fabriclab.backends.containerlab.backend import idle_topology
from fabriclab.backends.containerlab.node import DeployedNode
from fabriclab.labfile.load import load_lab
from tests.containers.labs import in_docker
from tests.live.backends.labs import router, write_lab

CONFIG = "ipv6 forwarding\nnonsense here\nip route 10.9.0.0/16 blackhole\nrouter bgp 65001\nexit\n"


@pytest.fixture
def node(client, image, tmp_path):
    lines = ["sysctl -w net.ipv4.conf.eth1.rp_filter=2", "ip route del default", "sh -c 'sleep 600 >/dev/null 2>&1 &'"]
    nodes = {"r1": router("frr.conf", exec=lines), "h1": {}}
    file = write_lab(tmp_path, nodes, ["r1:eth1 h1:eth1"], {"frr.conf": CONFIG, "daemons": "bgpd=yes\n"})
    topology = load_lab(str(file)).topology
    with in_docker(client, idle_topology(topology, None, image), tmp_path) as containers:
        node = DeployedNode(topology.nodes["r1"], ["eth1"], containers["r1"])
        node.allow_network_sysctls()
        node.boot()
        yield node


def shell(node, script):
    return node.run(["sh", "-c", script])[1].split()


def test_a_container_boots_reports_its_problems_and_survives_a_power_cycle(node):
    def assert_booted():
        assert node.daemons() == dict.fromkeys(["mgmtd", "zebra", "staticd", "bgpd"], True)
        assert {(problem.kind, problem.text) for problem in node.problems} == {
            ("rejected-line", "nonsense here"),
            ("failed-exec", "ip route del default"),
        }
        assert shell(node, "cd /proc/sys/net; cat ipv6/conf/all/forwarding ipv4/conf/eth1/rp_filter") == ["1", "2"]
        assert shell(node, "pgrep -cf '^sleep 600'") == ["1"]

    assert_booted()
    assert shell(node, "test -w /proc/sys/kernel/core_pattern || echo read-only") == ["read-only"]
    shell(node, "echo '!' >/etc/frr/frr.conf")
    node.power_off()
    assert not any(node.daemons().values())
    node.power_on()
    assert_booted()
