"""Labs whose nodes are set up by a script with `docker exec`, by a host's `cmd`, or by netlab's scripts."""

import re
import shutil

import pytest

from tests.live.cli import checks_of, document, findings_of
from tests.outside_builders import netlab_lab, write

TOPOLOGY = """\
name: demo
topology:
  defaults: {kind: linux}
  nodes:
    r1: {image: "frrouting/frr:latest"}
    h1: {image: alpine}
    h2:
      image: alpine
      binds: [h2.sh:/start.sh]
      cmd: sh -c "sh /start.sh && sleep infinity"
  links:
    - endpoints: ["r1:eth1", "h1:eth1"]
    - endpoints: ["r1:eth2", "h2:eth1"]
"""
H2 = "ip addr add 10.0.2.2/24 dev eth1\nip route add 10.0.0.0/16 via 10.0.2.1\ntail -f /dev/null\n"
SETUP = """\
#!/bin/bash
set -e
sudo clab deploy -t demo.clab.yml
[ "$(docker ps --format '{{.Names}}' --filter name=demo-h | wc -l)" = 2 ]
[ "$(docker ps | awk 'NR > 1 && /frrouting/ {print $NF}')" = clab-demo-r1 ]
sudo docker exec -it clab-demo-r1 sysctl -w net.ipv4.ip_forward=1
docker exec clab-demo-r1 sed -i s/bgpd=no/bgpd=yes/ /etc/frr/daemons
docker exec clab-demo-r1 /usr/lib/frr/frrinit.sh restart
docker exec -i clab-demo-r1 vtysh <<EOF
configure terminal
interface eth1
 ip address 10.0.1.1/24
interface eth2
 ip address 10.0.2.1/24
router bgp 65001
EOF
[ "$(docker exec -e WHO=me -w /tmp clab-demo-h1 sh -c 'echo $WHO $PWD' 2>&1)" = "me /tmp" ]
touch made-by-the-script
[ -z "$(ip route)" ]
(
    docker cp hosts/h1.sh clab-demo-h1:/tmp/
    docker exec clab-demo-h1 sh /tmp/h1.sh
) &
"""
H1 = "ip addr add 10.0.1.2/24 dev eth1\nip route add 10.0.0.0/16 via 10.0.1.1\n"
LAB = """\
version: 1
name: demo
topology: demo.clab.yml
setup: setup.sh
scenarios:
  power:
    steps:
      - fail: node r1
      - restore: all
"""


@pytest.fixture
def lab(tmp_path):
    return write(tmp_path, {"demo.clab.yml": TOPOLOGY, "h2.sh": H2, "setup.sh": SETUP, "hosts/h1.sh": H1})


def test_a_script_sets_the_nodes_up_and_a_power_cycle_does_so_again(lab):
    write(lab, {"lab.yml": LAB})
    result = document("run", lab / "lab.yml", "--out", lab / "out")
    assert findings_of(result["scenarios"][0]) == []
    assert [step["status"] for step in result["scenarios"][1]["steps"]][-1] == "passed"
    assert document("trace", lab / "out", "h1", "10.0.2.2", "--step", "power:2")["delivered"] == 1
    assert not (lab / "made-by-the-script").exists()


def test_each_mistake_of_a_script_is_named_with_its_line(lab):
    script = f"""\
#!/bin/bash
docker exec clab-demo-r1 ip addr add 10.0.1.1/24 dev eht1
docker exec clab-demo-r2 vtysh -c 'neighbor 10.0.1.2 password Tr0ub4dor'
docker cp lost.sh clab-demo-h1:/tmp
docker network connect outside clab-demo-r1
printf 'configure\\nip rout-map x\\n' | docker exec -i clab-demo-r1 vtysh
no-such-program --now
docker exec -i clab-demo-h1 bash <<EOF
ip route add 10.9.0.0/16 via 10.8.0.1
true
EOF
ssh -V
clab inspect --format json
echo written > {lab}/escaped
echo finished
"""
    write(lab, {"bad.sh": script})
    result = document("run", "demo.clab.yml", "--setup", "bad.sh", cwd=lab, status=1)
    errors = [
        each for each in checks_of(result["scenarios"][0])["config"]["findings"] if each["code"].startswith("failed-")
    ]
    lines = {int(each["message"].rpartition("bad.sh:")[2].rstrip(")")): each for each in errors}
    assert sorted(lines) == [2, 3, 4, 5, 6, 7, 8, 12, 13]
    assert {each["severity"] for each in errors} == {"error"}
    assert "clab-demo-r1" in lines[3]["cause"]
    assert "Tr0ub4dor" not in str(result)
    assert not (lab / "escaped").exists()


@pytest.mark.parametrize("load", ["vtysh -b", "sh -c 'vtysh -b >/dev/null 2>&1; true'"])
def test_a_config_that_a_script_copies_and_loads_is_checked_and_cited_and_comes_back(lab, load):
    script = f"""\
docker cp r1.conf clab-demo-r1:/etc/frr/frr.conf
docker exec clab-demo-r1 {load}
docker exec clab-demo-r1 vtysh -c configure -c 'ip protocol kernel route-map GONE'
docker exec -i clab-demo-h1 sh <hosts/h1.sh
"""
    config = "ip forwarding\ninterface eth1\n ip address 10.0.1.1/24\n ip mistake\n"
    config += "interface eth2\n ip address 10.0.2.1/24\nexit\nip protocol static route-map LOST\n"
    write(lab, {"lab.yml": LAB, "setup.sh": script, "r1.conf": config})
    result = document("run", "lab.yml", "--out", "out", cwd=lab, status=1)
    found = "\n".join(each["message"] for each in findings_of(result["scenarios"][0]))
    for cited in (r"ip mistake.*r1\.conf:4", r"LOST.*r1\.conf:8", "GONE.*the running config of r1"):
        assert re.search(cited, found)
    assert document("trace", lab / "out", "h1", "10.0.2.2", "--step", "power:2")["delivered"] == 1


@pytest.mark.skipif(not shutil.which("busybox"), reason="needs busybox")
def test_netlabs_files_run_and_a_rejected_line_is_cited_in_its_script(tmp_path):
    netlab_lab(tmp_path, bgp=" neighbor 10.0.9.9 remote-as 65009\n neighbor 10.0.9.9 route-map LOST in\n bgp mistake\n")
    result = document("run", ".", "--out", "out", cwd=tmp_path, status=1)
    found = {each["code"]: each["message"] for each in findings_of(result["scenarios"][0])}
    assert "node_files/r1/bgp:6" in found["rejected-line"]
    assert "node_files/r1/bgp:5" in found["undefined-policy"]
    assert "failed-exec" not in found
    assert document("trace", tmp_path / "out", "h1", "10.0.2.2")["delivered"] == 1
