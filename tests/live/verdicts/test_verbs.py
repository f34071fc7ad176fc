"""`sweep`, `rollout` and `check` on real routers, and what a lab's links and injectors are given."""

from fabriclab.api import start
from fabriclab.common.schema import _WELL_KNOWN_COMMUNITIES
from tests.live.cli import findings_of
from tests.live.verdicts.fabric import Fabric, verdict_of


def test_a_sweep_fails_the_only_spine_and_each_uplink_but_no_leaf_or_host(tmp_path):
    verdict = verdict_of("sweep", Fabric(spines=1).write(tmp_path))
    assert (verdict.status, verdict.codes) == (1, ["single-point-of-failure"])
    failed = {
        each["name"]: {node for found in findings_of(each) if found["severity"] == "failure" for node in found["nodes"]}
        for each in verdict.document["scenarios"]
        if each["status"] != "passed"
    }
    assert failed == {
        "node spine1": {"spine1"},
        "link leaf1:eth1 spine1:eth1": {"leaf1", "spine1"},
        "link leaf2:eth1 spine1:eth2": {"leaf2", "spine1"},
    }


def test_a_rollout_fails_a_change_that_only_a_restart_brings_into_force(tmp_path):
    """One spine stops carrying IPv4, so no traffic is lost even then."""
    after = Fabric().edit("spine2", " bgp bestpath", " no bgp default ipv4-unicast\n bgp bestpath")
    verdict = verdict_of("rollout", Fabric().write(tmp_path / "before"), after.write(tmp_path / "after"))
    applied, rolled_back = verdict.document["scenarios"][1]["steps"]
    assert [check["name"] for check in applied["checks"] if check["status"] == "failed"] == ["restart"]
    assert (verdict.status, rolled_back["status"]) == (1, "passed")
    assert "differs-after-restart" in verdict.codes
    assert "is up for IPv4 and IPv6 now, and up for IPv6 after a restart" in verdict.text


def test_pinned_macs_community_names_and_addresses_that_change_after_the_start(tmp_path):
    fabric = Fabric(spines=1)
    ends = {"node": "leaf1", "interface": "rack", "mac": "02:00:00:00:00:01"}, {"node": "h1", "interface": "eth1"}
    fabric.links[fabric.links.index({"endpoints": ["leaf1:rack", "h1:eth1"]})] = {"type": "veth", "endpoints": [*ends]}
    fabric.edit("h1", "via fd00:1::1", "via fe80::ff:fe00:1 dev eth1")
    communities = (*_WELL_KNOWN_COMMUNITIES, "65535:65535", "4294967295:0:4294967295")
    routes = [{"prefix": f"203.0.113.{n}/32", "communities": [name]} for n, name in enumerate(communities)]
    announced = [route | {"reachable": False} for route in routes]
    fabric.declare(
        injectors={"customer": {"attach": ["spine1"], "asn": 64512, "announce": announced}},
        expect=[{"route": route | {"at": "spine1"}} for route in routes],
    )

    def hurt():
        return {prefix for each in lab.check().findings if each.severity == "failure" for prefix in each.prefixes}

    with start(fabric.write(tmp_path)) as lab:
        lab.baseline.assert_passed()
        lab.exec("h2", ["ip", "addr", "add", "10.2.0.11/24", "dev", "eth1"]).check_returncode()
        lab.check().assert_passed()
        lab.exec("h2", ["ip", "addr", "add", "10.7.0.1/32", "dev", "eth1"]).check_returncode()
        lab.exec("h2", ["ip", "addr", "add", "fd00:7::1/128", "dev", "eth1", "nodad"]).check_returncode()
        assert hurt() == {"10.7.0.1/32", "fd00:7::1/128"}
        lab.exec("h1", ["ip", "addr", "del", "fd00:1::10/64", "dev", "eth1"]).check_returncode()
        assert "fd00:1::10/128" in hurt()
