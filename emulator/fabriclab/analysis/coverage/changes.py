"""Which routes of a step have not met a policy in an earlier one. Most steps change few."""

from ...model.bgp import BgpPath, BgpState
from ...model.recording import Snapshot
from ..frr.routers import router_of


def changed_prefixes(first: Snapshot, later: Snapshot) -> dict[str, set[str]]:
    """For each router, the prefixes that it holds or sends differently.

    A router is left out if even its unchanged routes may fare differently: it has a new config, drain or session.
    """
    found = {}
    drains = {*first.conditions.drained_nodes} ^ {*later.conditions.drained_nodes}
    for node in later.nodes.keys() - drains:
        old, new = router_of(first, node), router_of(later, node)
        if old and new and old.bgp and new.bgp and old.config == new.config and _up(new.bgp) <= _up(old.bgp):
            found[node] = _changed(old.bgp, new.bgp)
    return found


def _up(bgp: BgpState) -> set[tuple[str, int]]:
    return {(each.name, version) for each in bgp.neighbors if each.established for version in each.negotiated}


def _changed(old: BgpState, new: BgpState) -> set[str]:
    changed = {prefix for prefix, paths in new.paths.items() if not _is_same(old.paths.get(prefix, ()), paths)}
    for name in {name for name, _ in _up(new)}:
        if (before := old.advertised.get(name, ())) != (now := new.advertised.get(name, ())):
            changed |= {*before} ^ {*now}
    return changed


def _is_same(old: tuple[BgpPath, ...], new: tuple[BgpPath, ...]) -> bool:
    return old == new and all(one.details == other.details for one, other in zip(old, new, strict=True))
