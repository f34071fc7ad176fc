"""Waiting for bgpd's conditional-advertisement scanner, unless it would change nothing.

A scan evaluates the condition, and then sends or withdraws what the advertise-map selects. Once it has
withdrawn, bgpd keeps those routes back by itself. Once it has advertised, bgpd's ordinary outbound policy
takes over again for any route that changes, until the next scan.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial

from ..frr.bgp import Json, families
from ..frr.daemons import Daemons, NoAnswer
from .look import Look

_SHORTEST_PERIOD_S = 5


@dataclass
class _Wait:
    inputs: object
    scan_due: float | None
    """When the first scan after the inputs were seen is due; none once it has run."""


class Scanners:
    def __init__(self) -> None:
        self._waits: dict[str, _Wait] = {}

    def pending(self, look: Look) -> Iterator[str]:
        for node in look.running("bgpd"):
            inputs = list(_inputs(look, node))
            if not inputs:
                self._waits.pop(node, None)
                continue
            due = _next_scan(look.routers[node])
            wait = self._waits.get(node)
            if wait is None or wait.inputs != inputs:
                wait = self._waits[node] = _Wait(inputs, due)
            if wait.scan_due is None or due is None or due > wait.scan_due + _SHORTEST_PERIOD_S / 2:
                wait.scan_due = None
            else:
                yield f"{node}: the conditional advertisement scanner has yet to run"


def _next_scan(daemons: Daemons) -> float | None:
    asked = time.monotonic()
    timers = daemons.timers("bgpd")
    if time.monotonic() - asked > _SHORTEST_PERIOD_S / 4:
        raise NoAnswer(daemons.name, "bgpd answers too slowly to tell when it scans")
    return min((asked + left for function, left in timers if function == "bgp_conditional_adv_timer"), default=None)


def _inputs(look: Look, node: str) -> Iterator[object]:
    """All that a scan depends on, for each neighbour and family where one could change something."""
    matching = cache(partial(_matching_paths, look.routers[node]))
    for name, entry in look.neighbors(node).items():
        for version, settings in families(entry).items():
            if entry["bgpState"] != "Established" or not (maps := settings.get("advertiseMap")):
                continue
            holds = bool(matching(version, maps["conditionMap"])) == (maps["condition"] == "EXIST")
            if holds or maps["advertiseStatus"] != "Withdraw":
                paths = matching(version, maps["advertiseMap"])
                in_use = [path for path in paths if path.get("bestpath") or path.get("multipath")]
                resends = entry["connectionsEstablished"], entry["messageStats"]["routeRefreshRecv"]
                yield name, version, holds, in_use, resends, look.routers[node].process("bgpd"), look.bgp_config(node)


def _matching_paths(daemons: Daemons, version: int, route_map: str) -> list[Json]:
    table = daemons.json("bgpd", f"show bgp ipv{version} unicast route-map {route_map}")
    return [path for paths in table.get("routes", {}).values() for path in paths]
