"""What the harness does to save time leaves the recording as it would have been."""

import json
import os

from fabriclab.labfile.load import load_lab
from fabriclab.model.scenario import Apply, Fail
from fabriclab.model.topology import NodeFile
from tests.live.cli import document, on
from tests.live.harness.labs import Driver, bgp_router, make_lab, target
from tests.machine import soak_on_other_frr

EXPIRED = "grep -c 'Max med on startup ended' /var/log/frr/fabriclab-bgpd.log || true"


def lab_file(folder, **keys):
    (file := folder / "lab.yml").write_text(json.dumps({"version": 1, "name": "quick", **keys}))
    return str(file)


def test_a_table_is_read_again_when_any_path_changes_and_only_then(tmp_path, frr):
    def longer(times):
        prepend = f"route-map OUT permit 10\n set as-path prepend {'65003 ' * times}"
        return bgp_router(3, ["eth1", "eth2"], top=prepend, ipv4="  neighbor eth2 route-map OUT out")

    def lengths(snapshot):
        return sorted(len(path.as_path) for path in snapshot.nodes["r2"].router.bgp.paths["10.1.0.0/24"])

    links = ["r1:eth1 r2:eth1", "r1:eth2 r3:eth1", "r3:eth2 r2:eth2"]
    routers = {"r1": bgp_router(1, ["eth1", "eth2"]), "r2": bgp_router(2, ["eth1", "eth2"]), "r3": longer(2)}
    with Driver(make_lab(tmp_path, links, routers), frr) as lab:
        assert lengths(lab.baseline) == [1, 4]
        assert lab.observe().snapshot.nodes["r2"].router.bgp.paths is lab.baseline.nodes["r2"].router.bgp.paths
        changed = lab.do(Apply({"r3": NodeFile(longer(3).encode(), "longer.conf")}))
        assert lengths(changed) == [1, 5] and changed.nodes["r2"].kernel == lab.baseline.nodes["r2"].kernel


def test_each_recorded_sysctl_of_an_interface_is_the_one_in_proc(tmp_path):
    flags = ["ipv4/conf/{}/" + name for name in ("proxy_arp", "arp_filter", "accept_local", "arp_ignore", "rp_filter")]
    flags += ["ipv4/conf/{}/ignore_routes_with_linkdown", "ipv6/conf/{}/ignore_routes_with_linkdown"]
    flags += ["ipv6/conf/{}/" + name for name in ("forwarding", "force_forwarding", "proxy_ndp", "disable_ipv6")]
    settings = [(path, "1") for path in flags]
    settings += [("ipv4/conf/{}/forwarding", "0"), ("ipv6/conf/{}/hop_limit", "99"), ("ipv6/conf/{}/mtu", "1300")]
    wanted = {path.format(f"eth{number}"): value for number, (path, value) in enumerate(settings, 1)}
    links = [f"a:eth{number} b:eth{number}" for number in range(1, len(wanted) + 1)]
    with Driver(make_lab(tmp_path, links, {"b": ""}, hosts=["a"])) as lab:
        lab.run("a", "; ".join(f"echo {value} >/proc/sys/net/{path}" for path, value in wanted.items()))
        listed = lab.run("a", "cd /proc/sys/net; grep -s . ipv[46]/conf/eth*/*; true")
        in_proc = dict(line.split(":", 1) for line in listed.splitlines())
        recorded = lab.observe().snapshot.nodes["a"].kernel.sysctls
    of_ports = {path: value for path, value in recorded.items() if "/eth" in path}
    assert of_ports.items() <= in_proc.items()
    assert {path: value for path, value in wanted.items() if path in in_proc}.items() <= of_ports.items()


@soak_on_other_frr
def test_a_generated_routers_warm_start_is_skipped_and_still_counted(tmp_path, frr):
    file = lab_file(tmp_path, fabric={"kind": "bag", "planes": 1, "buildings": [{"pods": 2, "leaves": 1}]})
    with Driver(load_lab(file), frr) as lab:
        lab.do(Fail(target("node east-bag1")))
        lab.restore()
        assert lab.transition.ended - lab.transition.started > 5e9
        paths = (path for node in lab.snapshot.nodes.values() for own in node.router.bgp.paths.values() for path in own)
        assert not any("65000:105" in path.communities for path in paths)
        assert " bgp max-med on-startup 5\n" in lab.run("east-bag1", "vtysh -c 'show running-config'")


def test_an_imported_routers_warm_start_is_left_to_bgpd(tmp_path):
    routers = {"r1": bgp_router(1, ["eth1"], bgp=" bgp max-med on-startup 5"), "r2": bgp_router(2, ["eth1"])}
    with Driver(make_lab(tmp_path, ["r1:eth1 r2:eth1"], routers)) as lab:
        assert lab.run("r1", EXPIRED) == "1\n"


@soak_on_other_frr
def test_a_large_labs_verdict_is_the_same_on_one_core_as_on_all(tmp_path, frr):
    scenarios = {"cut": {"steps": [{"fail": "link leaf1 spine1"}]}}
    wan = {"attach": ["leaf1"], "asn": 64512, "announce": [{"prefix": "203.0.113.0/24"}]}
    fabric = {"kind": "leaf-spine", "leaves": 32, "spines": 2}
    expect = [{"reachable": {"from": "leaf32", "to": "203.0.113.0/24"}}]
    lab = lab_file(tmp_path, fabric=fabric, injectors={"wan": wan}, expect=expect, scenarios=scenarios)
    shared = document("run", lab, "--out", tmp_path / "out", *on(frr))
    alone = document(
        "report", tmp_path / "out", preexec_fn=lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    )
    assert shared == alone and shared["scenarios"][1]["steps"][0]["convergence"]["routers"] >= 32
