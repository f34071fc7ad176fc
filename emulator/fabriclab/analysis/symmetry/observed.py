"""What a running lab shows of its symmetry.

A renaming keeps equality and not order, and BGP settles ties by the lowest router ID, the lowest address or the
oldest path. So one failure only speaks for another while no such tie decides anything.
"""

from collections import Counter
from collections.abc import Iterator
from functools import cache

from ...model.bgp import BgpPath
from ...model.fabric import Fabric
from ...model.recording import Snapshot
from ..frr_config import parse_config
from .facts import Fact, node, port, prefix

_DEFAULT_PREFERENCE = 100
_THERE_AND_BACK = 2


def route_facts(snapshot: Snapshot, fabric: Fabric) -> Iterator[Fact]:
    """Every kernel's next hops, but for the routes that only follow from its addresses."""
    symbol_of = cache(prefix)
    for name, state in snapshot.nodes.items():
        ports = {end.interface: port(end) for end in fabric.ports_of[name]}
        for number, table in state.kernel.tables.items():
            for text, group in table.routes():
                if group.protocol != "kernel":
                    route = node(name), number, symbol_of(text), group.type, group.metric
                    yield route
                    for hop in group.hops:
                        yield *route, ports.get(hop.interface, hop.interface), hop.weight, hop.dead


def deciding_tie(snapshot: Snapshot) -> str | None:
    """Where a BGP tie-break, or the order of events, may have shaped this state."""
    routers = {name: state.router for name, state in snapshot.nodes.items() if state.router}
    asns = Counter(router.bgp.asn for router in routers.values() if router.bgp)
    shared = {asn for asn, count in asns.items() if count > 1}
    for name, router in routers.items():
        sums_bandwidth = not parse_config(router.config).bandwidth_mode
        for text, paths in router.bgp.paths.items() if router.bgp else ():
            if doubt := _doubt([path for path in paths if path.valid], shared, sums_bandwidth):
                return f"for {text}, {name} {doubt}"
    return None


def _doubt(paths: list[BgpPath], shared_asns: set[int], sums_bandwidth: bool) -> str | None:
    best = next((path for path in paths if path.best), None)
    if best is None or best.neighbor is None:
        return None
    tied = [path for path in paths if path.multipath or _rank(path) == _rank(best)]
    if not all(path.multipath for path in tied):
        return "uses only some of several equally good paths"

    def passed_on(path: BgpPath) -> object:
        # A router that finds its own ASN in a path loses nothing by it, unless another router put it there.
        bandwidth = path.bandwidth is None if sums_bandwidth else path.bandwidth
        return frozenset(path.communities), path.med, bandwidth, frozenset(shared_asns.intersection(path.as_path))

    if len(set(map(passed_on, tied))) > 1:
        return "passes on one of several equally good paths that differ"
    if any(len(path.as_path) + _THERE_AND_BACK <= len(best.as_path) for path in paths if path.neighbor):
        return "prefers a detour, which its neighbours could have taken instead"
    return None


def _rank(path: BgpPath) -> tuple[int, int, str]:
    preference = _DEFAULT_PREFERENCE if path.local_preference is None else path.local_preference
    return preference, len(path.as_path), path.origin
