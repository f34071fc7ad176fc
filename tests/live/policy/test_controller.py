"""The controller's own process dies while ExaBGP lives."""

from fabriclab.backends.base import BackendOptions
from fabriclab.harness.client import LiveLab
from fabriclab.labfile.load import load_lab
from fabriclab.model.scenario import Fail, Step, Target

LAB = """
version: 1
name: small
fabric: {kind: bag, planes: 1, buildings: [{pods: 2, leaves: 1, bag_links: 2 x 400G}]}
policy: {aggregation: {bandwidth: surviving}}
"""
KILL_AND_AWAIT_SUCCESSOR = """
import os, socket, struct, time

def controller():
    with socket.socket(socket.AF_UNIX) as client:
        if client.connect_ex("/run/fabriclab/idle.sock") == 0:
            return struct.unpack("3i", client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]

first, deadline = controller(), time.monotonic() + 60
os.kill(first, 9)
while controller() in (None, first):
    assert time.monotonic() < deadline
    time.sleep(0.05)
"""


def test_a_restarted_controller_learns_the_pods_again(tmp_path):
    (tmp_path / "lab.yml").write_text(LAB)
    with LiveLab.start(load_lab(str(tmp_path / "lab.yml")), BackendOptions(), progress=lambda _: None) as live:
        assert live.run("east-bag1", ["python3", "-c", KILL_AND_AWAIT_SUCCESSOR]).returncode == 0
        record = live.perform(Step("lose a link", Fail(Target("link", ("east-bag1:eth1", "east-pod1-spine1")))))
    (path,) = record.snapshot.nodes["west-bag1"].router.bgp.paths["10.1.0.0/16"]
    assert "65003:8" in path.communities
