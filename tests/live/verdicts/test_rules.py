"""Rules about what routers really send, at the baseline and after each kind of step."""

from tests.live.verdicts.fabric import Fabric
from tests.live.verdicts.test_routes import bgp, on
from tests.machine import soak_on_machine_frr

RACK = "10.1.0.0/24"
GROUP = " neighbor FABRIC peer-group\n"


def sent(to, prefix=RACK, **keys):
    return {"advertised": {"from": "leaf1", "to": to, "prefix": prefix, **keys}}


@soak_on_machine_frr
def test_attributes_are_those_on_the_wire_at_every_step(tmp_path, frr):
    """leaf1 and leaf2 have an iBGP session on a link of their own, and leaf1 sends spine2 no communities."""
    fabric = Fabric(hosts=False)
    fabric.links.append({"endpoints": ["leaf1:peer", "leaf2:peer"]})
    fabric.edit("leaf2", "router bgp 65202", "router bgp 65201")
    for n in (1, 2):
        fabric.edit(f"leaf{n}", GROUP, f" neighbor 192.0.2.{2 - n} remote-as internal\n" + GROUP)
        fabric.add(f"leaf{n}", "interface peer", f" ip address 192.0.2.{n - 1}/31")
    out = ["neighbor FABRIC route-map OUT out", "neighbor 192.0.2.1 route-map INSIDE out"]
    bgp(fabric, "leaf1", *out, "no neighbor eth2 send-community")
    fabric.add("leaf1", "bgp route-map delay-timer 1", "route-map INSIDE permit 10", " set local-preference 250")
    fabric.add("leaf1", "route-map OUT permit 10", " set community 65000:7", " set metric 9")
    fabric.add("leaf1", " set as-path prepend 65201", " set extcommunity bandwidth 100")
    steps = [
        {"fail": "link leaf1 spine1"},
        {"fail": "node leaf1"},
        {"restore": "all"},
        {"name": "retag", "apply": {"leaf1": {"append": "route-map OUT permit 10\n set metric 10\n"}}},
    ]
    fabric.declare(
        probes={"flows": 0},
        expect=[
            sent("spine*", as_path=[65201, 65201], med=9, next_hop="self", bandwidth="100M", always=True),
            sent("spine1", "10.0.0.0/8 le 24", communities=["65000:7"], always=True),
            sent("leaf2", as_path=[], local_preference=250, next_hop="192.0.2.0", always=True),
            sent("spine1", "fd00::/16 le 64", max_as_path_length=2, next_hop="self", always=True),
            sent("spine*", communities=["65000:7"]),
            {"route": {"at": "spine*", "prefix": "10.0.0.0/8 le 24", "max_as_path_length": 2, "always": True}},
            {"not_advertised": {"from": "leaf*", "to": "spine*", "prefix": "10.0.0.0/8 ge 25", "always": True}},
            {"reachable": {"from": "leaf*", "to": "10.1.0.1", "always": True}},
        ],
        scenarios={"steps": {"steps": steps}},
    )
    found = [each["message"] for each in fabric.run(tmp_path, *on(frr)).findings if each["code"].startswith("expect")]
    assert found == [
        f"leaf1 advertises {RACK} to spine2 with no community 65000:7",
        f"leaf1 advertises {RACK} to spine1 with MED 10, not 9; likewise leaf1 to spine2 (2 of 2 pairs)",
    ]
