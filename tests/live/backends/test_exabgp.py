from fabriclab.backends.processes import becomes_true
from tests.live.backends.labs import router, shell, start, write_lab

CONFIG = """\
process probe { run python3 /etc/exabgp/probe.py; encoder text; }
neighbor 127.0.0.1 {
  router-id 10.0.0.9; local-address 127.0.0.2; local-as 1; peer-as 2;
  api { processes [ probe ]; }
}
"""
PROBE = """\
import socket, sys
socket.socket(socket.AF_INET6, socket.SOCK_RAW, socket.IPPROTO_ICMPV6)
open("/run/probe", "w").close()
sys.stdin.read()
"""


def test_exabgp_runs_beside_frr_and_a_bad_config_is_a_death_with_its_log(tmp_path, frr):
    nodes = {
        "r1": router("frr.conf", binds=["good:/etc/exabgp/exabgp.conf", "probe.py:/etc/exabgp/probe.py"]),
        "bad": {"binds": ["bad:/etc/exabgp/exabgp.conf"]},
    }
    files = {"frr.conf": "!\n", "daemons": "", "good": CONFIG, "probe.py": PROBE, "bad": "neighbour 1 {\n}\n"}
    with start(write_lab(tmp_path, nodes, ["r1:eth1 bad:eth1"], files), frr=frr) as live:
        deaths = live.recording().baseline.snapshot.deaths
        assert list(deaths) == ["bad"]
        assert "neighbour" in deaths["bad"]
        assert becomes_true(lambda: "probe" in shell(live, "r1", "ls /run"), 60)
