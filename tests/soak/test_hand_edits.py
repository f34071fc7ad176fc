"""`restore` undoes what was typed into vtysh."""

from fabriclab import api

EDITS = {
    "leaf1": [
        "ip route 10.99.0.0/16 blackhole",
        "ip prefix-list NONE seq 5 deny any",
        "interface eth2", "shutdown", "ip address 192.0.2.1/24", "exit",
        "router bgp", "no neighbor eth1 interface", "neighbor 198.51.100.2 remote-as 1",
        "neighbor 198.51.100.2 timers 1 3", "end", "write memory",
    ],
    "spine2": ["no route-map FROM-DOWN permit 20", "route-map TO-DOWN permit 70", "set metric 5", "no ip forwarding"],
}  # fmt: skip


def vtysh(lab, node, *lines):
    done = lab.exec(node, ["vtysh", *(word for line in lines for word in ("-c", line))])
    assert done.returncode == 0, done.stdout
    return done.stdout


def state(lab, node):
    saved = lab.exec(node, ["sh", "-c", "ls /etc/frr; cat /etc/frr/frr.conf"]).stdout
    return vtysh(lab, node, "show running-config"), saved


def test_edited_routers_are_put_back_and_others_are_left_alone(frr):
    with api.start("rename-before", frr=frr) as lab:
        before = {node: state(lab, node) for node in lab.step.nodes}
        for node in before:
            lab.exec(node, ["touch", "/tmp/not-rebooted"])
        for node, lines in EDITS.items():
            vtysh(lab, node, "configure", *lines)
        lab.apply({"leaf2": {"append": "ip route 10.98.0.0/16 blackhole"}})
        assert not lab.drain("link leaf2 spine1")
        assert lab.restore("node spine2").put_back == ("spine2",)
        restored = lab.restore()
        assert restored and restored.put_back == ("leaf1",)
        assert {node: state(lab, node) for node in before} == before
        assert lab.exec("spine1", ["test", "-e", "/tmp/not-rebooted"]).returncode == 0
        assert lab.exec("spine2", ["test", "-e", "/tmp/not-rebooted"]).returncode == 0
