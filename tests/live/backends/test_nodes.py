"""What a node starts with, and what it starts with again after a power cycle."""

import json

import pytest

from fabriclab.model.scenario import Fail, FaultMode, Restore, Target
from tests.live.backends.labs import act, problems, router, shell, start, write_lab

ROUTER = """\
interface eth1
 ip address 10.0.0.1/24
exit
ip route 10.9.0.0/16 blackhole
router bgp 65001
 bgp router-id 10.0.0.1
exit
"""
DAEMONS = """\
touch /tmp/sourced
bgpd=yes
bgpd_options="--daemon -e 4"
sharpd=yes
ripd=yes
ripd_options="--no-such-option"
"""
ASSEMBLE = "sh -c 'echo ip route 10.7.0.0/16 blackhole >/etc/frr/frr.conf'"


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab with späces")
    (folder / "hello").touch(0o755)
    (folder / "setup").touch(0o755)
    nodes = {
        "r1": router("frr.conf", exec=["ip address add 10.5.0.1/32 dev lo", "ip rule add from 10.5.0.0/16 table 5"]),
        "r2": {
            "binds": ["plain:/etc/frr/daemons"],
            "exec": [ASSEMBLE],
            "sysctls": {"net.ipv4.fib_multipath_hash_policy": 1, "net.ipv4.conf.eth1.rp_filter": 2, "net.no.such": 1},
        },
        "switch": {"kind": "bridge"},
        "h1": {
            "binds": ["hello:/usr/local/bin/hello", "hello:/scripts/hello", "setup:/setup"],
            "env": {"GREETING": "hello there"},
            "exec": [
                "ip route del default",
                "no-such-program",
                "sh -c 'sleep 600 &'",
                "touch /tmp/a;b",
                "ip address add 10.0.0.2/24 dev eth1",
                "/setup",
            ],
        },
    }
    files = {"frr.conf": ROUTER, "daemons": DAEMONS, "plain": "", "hello": '#!/bin/sh\necho "$GREETING"\n'}
    files["setup"] = "#!/bin/sh\nport=eht1\nip link set $port up\nip link del gone || true\nip link set eth1 up\n"
    return write_lab(folder, nodes, ["r1:eth1 switch:p1", "h1:eth1 switch:p2", "r1:swp2 r2:eth1"], files)


@pytest.fixture(scope="module")
def live(file):
    with start(file) as live:
        yield live


def test_a_host_reaches_a_router_across_a_bridge(live):
    assert " 0% packet loss" in shell(live, "h1", "ping -c 1 -W 20 10.0.0.1")


def test_each_node_has_its_own_name_processes_and_files(live):
    shell(live, "r1", "touch /etc/mine /var/mine /root/mine /run/mine /tmp/mine")
    assert shell(live, "h1", "hostname; ls /*/mine 2>/dev/null; sort -u /proc/[0-9]*/comm | grep zebra; true") == "h1"


def test_the_ends_of_a_link_differ_in_index_and_skip_address_detection(live):
    (link,) = json.loads(shell(live, "r2", "ip -j link show eth1"))
    assert link["ifindex"] != link["link_index"]
    assert link["mtu"] == 9500
    assert shell(live, "r2", "cat /proc/sys/net/ipv6/conf/eth1/accept_dad") == "0"


def test_a_nodes_own_sysctls_come_after_the_starting_ones(live):
    read = "cd /proc/sys/net/ipv4; cat ip_forward conf/eth1/rp_filter fib_multipath_hash_policy"
    assert shell(live, "r1", read).split() == ["1", "0", "3"]
    assert shell(live, "r2", read).split() == ["1", "2", "1"]
    assert [each.cause for each in problems(live, "r2", "not-emulated")] == [
        "the sysctl net.no.such was not set: no such file or directory"
    ]


def test_routers_hash_differently_and_alike_in_every_run(live):
    seeds = [live.run(node, ["cat", "/proc/sys/net/ipv4/fib_multipath_hash_seed"]).stdout for node in ("r1", "r2")]
    if not any(seeds):
        pytest.skip("Linux has a hash seed from 6.11")
    assert seeds == ["219023793\n", "2483509259\n"]


def test_binds_reach_any_path_and_stay_executable(live):
    assert shell(live, "h1", "hello; /scripts/hello").splitlines() == ["hello there"] * 2


def test_failed_exec_lines_are_reported_and_the_rest_run_without_a_shell(live, file):
    failed = problems(live, "h1", "failed-exec")
    assert [each.text for each in failed] == ["ip route del default", "no-such-program", "ip link set eht1 up"]
    assert failed[2].in_script and "Cannot find device" in failed[2].cause
    assert "No such process" in failed[0].cause
    assert failed[0].text in file.read_text().splitlines()[failed[0].location.line - 1]
    assert shell(live, "h1", "ls /tmp") == "a;b"


def test_a_config_that_an_exec_line_writes_is_loaded(live):
    assert "10.7.0.0/16" in shell(live, "r2", "ip route show type blackhole")


def test_the_daemons_file_is_read_and_not_run(live):
    assert "-e 4" in shell(live, "r1", r"tr '\0' ' ' </proc/$(cat /run/frr/bgpd.pid)/cmdline")
    assert "sourced" not in shell(live, "r1", "ls /tmp")


def test_a_daemon_that_cannot_start_is_named_and_the_rest_run(live):
    lacking, refusing = (each.cause for each in problems(live, "r1", "not-emulated"))
    assert "sharpd, which this build of FRR lacks" in lacking
    assert "ripd did not start" in refusing
    assert "--no-such-option" in refusing
    assert set(live.recording().baseline.snapshot.nodes["r1"].router.daemons) == {"zebra", "staticd", "bgpd"}


def test_a_killed_daemon_stays_dead_and_comes_back_with_its_config(live):
    assert "bgpd" not in act(live, Fail(Target("node", ("r1",)), FaultMode.CRASH)).nodes["r1"].router.daemons
    assert not act(live, Restore()).deaths
    assert "router bgp 65001" in shell(live, "r1", "vtysh -c 'show running-config'")


def test_a_power_cycle_forgets_what_was_done_by_hand(live):
    state = r"""ip -br address | sort; for f in -4 -6; do ip $f rule; ip $f route show table all | sort; done |
        sed 's/nhid [0-9]* //'; cat /etc/frr/frr.conf"""
    before = shell(live, "r1", state)
    shell(
        live,
        "r1",
        """set -e; echo '!' >/etc/frr/frr.conf; ip link add extra type bridge
        ip address add 10.6.0.1/32 dev lo; ip address add fd00:6::1/64 dev lo
        ip route add blackhole 10.8.0.0/16; ip route add unreachable default table 1000
        ip -6 route add blackhole fd00:8::/32; ip -6 rule add from fd00:6::/64 table 6""",
    )
    act(live, Fail(Target("node", ("r1",))))
    snapshot = act(live, Restore())
    assert shell(live, "r1", state) == before
    assert "failed-exec" not in {problem.kind for problem in snapshot.nodes["r1"].problems}
