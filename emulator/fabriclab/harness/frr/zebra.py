"""What zebra has sent to the kernel, and whether the kernel has it."""

from typing import Any

from ...model.kernel import MAIN_TABLE, KernelState, RouteTable
from .daemons import Daemons

_NOT_ZEBRAS = ("connected", "local", "kernel")
_ONLY_ZEBRAS = ("bgp", "ospf", "isis")


def route_updates(daemons: Daemons) -> str:
    """Counters that move with every change that zebra makes."""
    return daemons.text("zebra", "show zebra dplane")


def unsynced_prefixes(daemons: Daemons, kernel: KernelState) -> tuple[str, ...]:
    """Those that leave by other interfaces than zebra has selected, or that only one of the two has."""
    selected = {
        prefix: _interfaces(route)
        for family in ("ip", "ipv6")
        for prefix, routes in daemons.json("zebra", f"show {family} route").items()
        for route in routes
        if route.get("selected") and route["protocol"] not in _NOT_ZEBRAS
    }
    matched, stray = set(), set()
    for prefix, group in kernel.tables.get(MAIN_TABLE, RouteTable()).routes():
        if selected.get(prefix) == {hop.interface for hop in group.hops if not hop.dead}:
            matched.add(prefix)
        elif group.protocol in _ONLY_ZEBRAS:
            stray.add(prefix)
    return tuple(sorted(stray | (selected.keys() - matched)))


def _interfaces(route: dict[str, Any]) -> set[str]:
    used = (hop for hop in route.get("nexthops", ()) if hop.get("active") and not hop.get("recursive"))
    return {hop["interfaceName"] for hop in used if "interfaceName" in hop}
