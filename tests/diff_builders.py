"""Diffs between states of a small eBGP fabric: leaf1 and leaf2, each under spine1 and spine2."""

from fabriclab.checks.judge import judge
from fabriclab.workflows.diff.behaviour import behaviour_of
from fabriclab.workflows.diff.compare import compare
from fabriclab.workflows.diff.model import Behaviour, Comparison
from tests.bgp_builders import BgpNet
from tests.builders import TIERS, recording

RACK1, RACK2 = "10.1.1.0/24", "10.1.2.0/24"


def fabric(leaves=2, spines=2, ordered=True, **intent):
    """Converged, with the BGP path behind each next hop."""
    links = [f"leaf{leaf} spine{spine}" for leaf in range(1, leaves + 1) for spine in range(1, spines + 1)]
    net = BgpNet(*links, tiers=TIERS, **intent)
    for leaf in range(1, leaves + 1):
        net.rack(f"leaf{leaf}", f"10.1.{leaf}.0/24").path(f"leaf{leaf}", f"10.1.{leaf}.0/24")
    for node, routes in net.converge().routes.items():
        net.state(node, config="router bgp 65000\n" + " bgp bestpath compare-routerid\n" * ordered)
        for (_, prefix, _), group in routes.items():
            for hop in group.hops if group.protocol == "bgp" else ():
                net.path(node, prefix, hop.interface, as_path=(1, 2) if "leaf" in node else (2,))
    return net


def relearn(net, node, prefix, *hops, **fields):
    """Replace a route and its paths. Hops are as for `Net.route`."""
    net.forget(node, prefix).route(node, prefix, *hops)
    for hop in hops:
        net.path(node, prefix, hop.partition("*")[0], **{"as_path": (1, 2) if "leaf" in node else (2,), **fields})
    return net


def run_of(net, *steps, **record):
    return recording(net.intent(), net.record(**record), *(step.record() for step in steps))


def side(net, *steps, **record):
    run = run_of(net, *steps, **record)
    return behaviour_of(run, judge(run))


def diff_of(before, after, *expected):
    sides = (each if isinstance(each, Behaviour) else side(each) for each in (before, after))
    return compare(Comparison(*sides, expected=expected))


def outline(diff):
    """For each cause's nodes: its changes as `rating kind nodes`."""
    return {
        " ".join(cause.nodes): [" ".join((each.rating, each.kind, *each.nodes)) for each in cause.changes]
        for cause in diff.causes
    }


def filtered():
    """spine1 no longer sends rack 2 to leaf1."""
    lines = " neighbor leaf1 filter-list X out", "bgp as-path access-list X deny _2$"
    return relearn(fabric().configure("spine1", *lines), "leaf1", RACK2, "spine2")
