"""The paths that bgpd keeps as stale, or holds back by flap dampening."""

from collections.abc import Iterator

from .bgp import FAMILIES, Json
from .daemons import Daemons


def has_stale_paths(daemons: Daemons) -> bool:
    return any(path.get("stale") for version in FAMILIES.values() for _, path in _paths(daemons, version))


def suppressed_for_s(daemons: Daemons) -> list[float]:
    """Of each path that its neighbour announces and dampening suppresses: bgpd's estimate of when it is used again."""
    paths = (path for version in FAMILIES.values() for _, path in _paths(daemons, version, "dampening dampened-paths"))
    return [path.get("reuseTimerMsecs", 0) / 1000 for path in paths]


def penalised_prefixes(daemons: Daemons) -> tuple[str, ...]:
    paths = (path for version in FAMILIES.values() for path in _paths(daemons, version, "dampening flap-statistics"))
    return tuple(dict.fromkeys(prefix for prefix, _ in paths))


def _paths(daemons: Daemons, version: int, selection: str = "") -> Iterator[tuple[str, Json]]:
    table = daemons.json("bgpd", f"show bgp ipv{version} unicast {selection}".strip())
    return ((prefix, path) for prefix, paths in table.get("routes", {}).items() for path in paths)
