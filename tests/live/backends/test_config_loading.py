"""The two versions of FRR complain in different ways."""

from tests.live.backends.labs import problems, router, start, write_lab

AT_ONCE = """\
hostname r1
nonsense here
router bgp 65001
 bgp router-id 10.0.0.1
 bgp graceful-restart
 neighbor 10.0.0.9 description nobody
 timers bgp 10
exit
"""
# vtysh exits 0 for this one.
IN_A_GROUP = """\
ip prefix-list GOOD permit 10.0.0.0/16
ip prefix-list BAD permit 10.0.0.0/16 ge 8
"""
STRAY_EXIT = """\
ip route 10.1.0.0/16 blackhole
exit
ip route 10.2.0.0/16 blackhole
"""
BAD_ADDRESS = """\
interface lo
 ip address 224.0.0.1/24
exit
"""


def test_each_rejected_line_is_found_in_its_source(tmp_path, frr):
    files = {"a": AT_ONCE.replace("\n", "\r\n"), "b": IN_A_GROUP, "c": STRAY_EXIT, "d": BAD_ADDRESS}
    nodes = {name: router(name) for name in files}
    file = write_lab(tmp_path, nodes, ["a:eth1 b:eth1", "c:eth1 d:eth1"], files | {"daemons": "bgpd=yes\r\n"})
    with start(file, frr=frr) as live:
        found = {name: problems(live, name, "rejected-line") for name in files}
    assert [(each.location.line, each.text, each.cause) for each in found["a"]] == [
        (2, "nonsense here", "unknown command"),
        (6, "neighbor 10.0.0.9 description nobody", "Specify remote-as or peer-group commands first"),
        (7, "timers bgp 10", "command incomplete"),
    ]
    assert {each.location.file for each in found["a"]} == {str(tmp_path / "a")}
    assert {(each.location.line, each.cause[:20]) for each in found["b"]} == {(2, "Invalid prefix range")}
    assert ["`exit` outside any block" in each.cause for each in found["c"]] == [True]
    assert [each.text for each in found["d"]] == ["ip address 224.0.0.1/24"]
