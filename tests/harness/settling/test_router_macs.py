"""When settling has bgpd send its routes to zebra again. tests/soak shows on real FRR that this mends the bug."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from fabriclab.analysis.frr.config import parse_config
from fabriclab.harness.settling.router_macs import RouterMacs
from fabriclab.model.recording import FdbEvent, FrrRun
from tests.overlay_builders import two_tenants

MACHINES = FrrRun(("leaf1",), None, "8.4.4")
CONFIG = "router bgp 1 vrf red\n bgp bestpath bandwidth ignore\nrouter bgp 1 vrf blue\n"
WHOLE = two_tenants().context().snapshot.nodes["leaf1"].kernel
RED_LOST = replace(WHOLE, vxlan_fdb=tuple(each for each in WHOLE.vxlan_fdb if each.interface != "vni100"))
ALL_LOST = replace(WHOLE, evpn_neighbors=())


class Leaf:
    def __init__(self, run=MACHINES, config=CONFIG):
        self.macs, self.sent, self.events, self._config = RouterMacs(lambda: [run]), [], [], parse_config(config)

    def look(self, kernel):
        groups = [group for table in kernel.tables.values() for group in table.groups]
        entries = SimpleNamespace(entries=lambda: (*kernel.vxlan_fdb, *kernel.evpn_neighbors))
        fib = SimpleNamespace(routes=[0], groups=lambda _: groups, switching=entries)
        poll = SimpleNamespace(
            running=lambda _: ["leaf1"],
            alive=lambda _: {"zebra", "bgpd"},
            has_overlay=lambda _: True,
            bgp_config=lambda _, vrf: self._config.in_vrf(vrf),
            monitor=SimpleNamespace(fib=lambda _: fib, interfaces=lambda _: kernel.interfaces, events=self.events),
            routers={"leaf1": SimpleNamespace(configure=lambda _, lines: self.sent.append(lines))},
        )
        return bool(list(self.macs.restore(poll)))


@pytest.mark.parametrize(
    ("fields", "is_mended"),
    [
        ({}, True),
        ({"image": "frr:10.3.0"}, True),
        ({"saved_by": "8.5.1", "system": "SONiC"}, True),
        ({"saved_by": "8.4.4"}, False),
        ({"image": "frr:v8.4.1"}, False),
        ({"image": "frr:latest", "choice": "image"}, False),
        ({"ran": "10.3"}, False),
    ],
)
def test_only_the_bug_of_a_release_that_stands_in_is_mended(fields, is_mended):
    assert Leaf(replace(MACHINES, **fields)).look(ALL_LOST) == is_mended


def test_each_vrf_keeps_its_bandwidth_mode_and_no_instance_is_added():
    leaf, without_blue = Leaf(), Leaf(config="router bgp 1 vrf red\n")
    assert not leaf.look(WHOLE) and leaf.look(ALL_LOST) and without_blue.look(ALL_LOST)
    assert leaf.sent == [
        ["router bgp 1 vrf blue", "no bgp bestpath bandwidth"],
        ["router bgp 1 vrf red", "bgp bestpath bandwidth ignore"],
    ]
    assert without_blue.sent == [["router bgp 1 vrf red", "no bgp bestpath bandwidth"]]


def test_a_mac_that_does_not_come_back_is_asked_for_once_a_step():
    leaf = Leaf()
    assert [leaf.look(RED_LOST), leaf.look(RED_LOST), leaf.macs.end_step(), leaf.look(RED_LOST)] == [1, 0, (), 1]


def test_a_mac_that_is_lost_again_is_asked_for_again_but_not_for_ever():
    leaf, looks = Leaf(), 0
    while leaf.look(RED_LOST):
        leaf.events.append(FdbEvent(0, "leaf1"))
        looks += 1
    assert looks == 50
    assert not leaf.look(WHOLE) and leaf.macs.end_step() == ("leaf1",)
