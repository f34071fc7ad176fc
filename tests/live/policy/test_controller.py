"""The controller's own process dies while ExaBGP lives."""

LAB = """
version: 1
name: small
fabric: {kind: bag, ip: ipv6, planes: 1, buildings: [{pods: 2, leaves: 1, bag_links: 2 x 400G}]}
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


def test_a_restarted_controller_learns_the_pods_again(fabriclab, tmp_path):
    (tmp_path / "lab.yml").write_text(LAB)
    lab = fabriclab(tmp_path / "lab.yml")
    lab.exec("east-bag1", ["python3", "-c", KILL_AND_AWAIT_SUCCESSOR]).check_returncode()
    eight_tenths = {"at": "west-bag1", "prefix": "fd00:1::/32", "communities": ["65003:8"], "bandwidth": "640G"}
    lab.fail("link east-bag1:eth1 east-pod1-spine1", expect=[{"route": eight_tenths}]).assert_passed()
