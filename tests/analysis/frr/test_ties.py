"""A renaming does not keep the order of router IDs, so a state that a tie-break has shaped speaks for no other."""

import pytest

from fabriclab.analysis.frr.ties import deciding_tie
from fabriclab.model.bgp import BgpPath, BgpState, PathDetails
from fabriclab.model.evpn import EvpnPath, EvpnRoute, EvpnState
from fabriclab.model.kernel import KernelState
from fabriclab.model.recording import NodeState, RouterState, Snapshot
from tests.bgp_builders import BgpNet

PREFIX = "10.9.0.0/24"
X, Y, ORIGIN = 65002, 65003, 65004
SOME, DIFFER, DETOUR = "uses only some", "passes on one of several", "prefers a detour"


def diamond(by_x=None, by_y=None, at_x=None):
    """r learns the prefix from x, which is best, and from y."""
    net = BgpNet("r x", "r y", "x origin", "y origin").path("origin", PREFIX)
    net.path("x", PREFIX, "origin", as_path=(ORIGIN,), **at_x or {}).path("y", PREFIX, "origin", as_path=(ORIGIN,))
    net.path("r", PREFIX, "x", **{"as_path": (X, ORIGIN)} | (by_x or {}))
    return net.path("r", PREFIX, "y", **{"as_path": (Y, ORIGIN)} | (by_y or {}))


def setting(net, node, line):
    return net.configure(node, "route-map A permit 1", line)


CASES = {
    "equal paths, all used": (diamond(), None),
    "one of two equal paths": (diamond(by_y={"used": False}), SOME),
    "a longer path in reserve": (diamond(by_y={"used": False, "as_path": (Y, Y, ORIGIN)}), None),
    "a less preferred path in reserve": (diamond(by_y={"used": False, "local_preference": 50}), None),
    "an invalid path": (diamond(by_y={"used": False, "valid": False}), None),
    "a longer path that may end in a set": (
        diamond(by_y={"used": False, "as_path": (Y, ORIGIN, 64512)}).configure(
            "y", "bgp bestpath as-path multipath-relax as-set"
        ),
        SOME,
    ),
    "other communities": (diamond(by_y={"communities": ("65000:1",)}), DIFFER),
    "one bandwidth missing": (diamond(by_x={"bandwidth": 8}), DIFFER),
    "bandwidths that are summed": (diamond({"bandwidth": 8}, {"bandwidth": 16}), None),
    "bandwidths that are not summed": (
        diamond({"bandwidth": 8}, {"bandwidth": 16}).configure("r", "bgp bestpath bandwidth ignore"),
        DIFFER,
    ),
    "an ASN that a filter names": (diamond().configure("origin", f"bgp as-path access-list A deny _{Y}_"), DIFFER),
    "an ASN that two routers have": (diamond().bgp("origin", asn=Y), DIFFER),
    "the interface is matched": (setting(diamond(), "r", "match interface x"), DIFFER),
    "next hops that iBGP passes on": (
        diamond({"next_hop": "10.0.0.1"}, {"next_hop": "10.0.0.3"}).neighbor("r", "y", remote_asn=65001),
        DIFFER,
    ),
    # x refuses r's path only because x is in it. Had y won the tie, x could have preferred it.
    "x prefers some routes": (setting(diamond(), "x", "set local-preference 200"), DIFFER),
    "x weighs some routes": (diamond().configure("x", "neighbor r weight 10"), DIFFER),
    "x's path has the most weight that x gives": (
        setting(diamond(at_x={"metrics": (1, 1, 0)}), "x", "set weight 1"),
        None,
    ),
    "x gives more weight than its path has": (
        setting(diamond(at_x={"metrics": (1, 1, 0)}), "x", "set weight 2"),
        DIFFER,
    ),
    "x only takes weight away": (setting(diamond(), "x", "set weight 0"), None),
    "x has only a backup path": (diamond(at_x={"local_preference": 50}), DIFFER),
    "x has what it prefers most": (
        setting(diamond(at_x={"local_preference": 200}), "x", "set local-preference 200"),
        None,
    ),
    "a detour": (diamond({"as_path": (X, 1, 2, ORIGIN), "local_preference": 200}, {"used": False}), DETOUR),
}


@pytest.mark.parametrize("case", CASES)
def test_what_a_tie_break_may_have_decided(case):
    net, doubt = CASES[case]
    found = deciding_tie(net.snapshot())
    assert found.startswith(f"for {PREFIX}, r {doubt}") if doubt else found is None


def imported(vtep, **fields):
    return BgpPath("x", as_path=(X, ORIGIN), next_hop=vtep, details=PathDetails(from_rd=f"{vtep}:1"), **fields)


def heard(neighbor, vtep="10.0.0.1", **fields):
    return EvpnPath(neighbor, vtep, (100,), as_path=(X if neighbor == "x" else Y, ORIGIN), **fields)


BEST = imported("10.0.0.1", best=True, multipath=True)
MAC = "02:00:00:00:00:01"


@pytest.mark.parametrize(
    ("paths", "routes", "tie"),
    [
        ((imported("10.0.0.1"), BEST), [EvpnRoute(5, "1:1", (heard("x", best=True), heard("y")))], None),
        ((BEST, imported("10.0.0.2", multipath=True)), [], None),
        ((BEST, imported("10.0.0.2")), [], SOME),
        ((), [EvpnRoute(5, "1:1", (heard("x", best=True), heard("y", "10.0.0.2")))], DIFFER),
        ((), [EvpnRoute(5, "1:1", (heard("x", best=True), heard("y", route_targets=("1:2",))))], DIFFER),
        (
            (),
            [EvpnRoute(2, f"1:{n}", (heard("x", f"10.0.0.{n}", best=True),), mac=MAC) for n in (1, 2)],
            "several VTEPs",
        ),
    ],
)
def test_ties_in_a_vrf_and_among_evpn_routes(paths, routes, tie):
    bgp = {"red": BgpState(65001, "192.0.2.1", paths={PREFIX: paths})}
    router = RouterState("", "frr.conf", vrf_bgp=bgp, evpn=EvpnState(True, tuple(routes)))
    found = deciding_tie(Snapshot({"r": NodeState(KernelState(), router)}))
    assert tie in found if tie else found is None
