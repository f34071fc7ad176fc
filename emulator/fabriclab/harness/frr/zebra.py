"""Comparing the routes that zebra has selected with the kernel's."""

import re
from collections.abc import Callable

from ...model.kernel import MAIN_TABLE, KernelState, RouteTable
from ...model.recording import Uninstalled
from .daemons import Daemons

_NOT_ZEBRAS = "CLK"  # The codes of connected, local and kernel routes.
_ONLY_ZEBRAS = ("bgp", "ospf", "isis")
# The table is read as text, because zebra takes five times as long to write it as JSON.
_SELECTED = re.compile(r"^(\w)(?:\[\d+\])?>\S? +(\S+(?: from \S+)?)(.*(?:\n  [^b\n].*)*)", re.MULTILINE)
_HOP = re.compile(r"(?:via [\da-f.:]+|is directly connected), (?!(?:weight|src|rmapsrc|label) )([^\s,]+)([^,\n]*),")
_UNUSED = re.compile(r"^\w(?:\[\d+\])?(?:  |[> ](r)) +(\S+/\d+)(.*(?:\n  [^b\n].*)*)", re.MULTILINE)
_MESSAGES = re.compile(r"^(?:IPv[46]|Redist:v[46]|VRF|VNI|L3-VNI|MAC-IP|ES|ES-EVI) +\d.*", re.MULTILINE)
_NAMESPACE = re.compile(r"^vrf (\S+) id \d+ netns ", re.MULTILINE)
_KERNEL_ERROR = re.compile(r"Extended Error: (.+)| error: (.+?), type=RTM_NEWROUTE")


def route_updates(daemons: Daemons) -> str:
    """Counters that move with every change that zebra makes."""
    return daemons.text("zebra", "show zebra dplane")


def client_messages(daemons: Daemons) -> list[str]:
    """Counters that move whenever zebra and another daemon exchange a route, a VRF, a VNI, a host or a segment."""
    return _MESSAGES.findall(daemons.text("zebra", "show zebra client"))


def read_routes(daemons: Daemons, vrf: str = "") -> str:
    inside = f" vrf {vrf}" if vrf else ""
    return daemons.text("zebra", f"show ip route{inside}") + daemons.text("zebra", f"show ipv6 route{inside}")


def namespace_vrfs(daemons: Daemons) -> tuple[str, ...]:
    """The VRFs that are network namespaces, which zebra uses in place of VRF devices if it is started with `-n`."""
    return tuple(_NAMESPACE.findall(daemons.text("zebra", "show vrf")))


def unsynced_prefixes(table: str, kernel: KernelState, vrf: str = "") -> tuple[str, ...]:
    """The prefixes that only one of zebra and the kernel has, or that they send out of different interfaces."""
    selected = selected_routes(table)
    matched, stray = set(), set()
    for prefix, group in kernel.tables.get(kernel.vrfs[vrf] if vrf else MAIN_TABLE, RouteTable()).routes():
        if selected.get(prefix) == {hop.interface for hop in group.hops if not hop.dead}:
            matched.add(prefix)
        elif group.protocol in _ONLY_ZEBRAS:
            stray.add(prefix)
    return tuple(sorted(stray | (selected.keys() - matched)))


def uninstalled_routes(table: str, read_log: Callable[[], str]) -> Uninstalled:
    unused = _UNUSED.findall(table)
    inactive = {prefix for _, prefix, hops in unused if all(" inactive" in hop for hop in hops.split("\n"))}
    refused = {prefix for mark, prefix, _ in unused if mark}
    errors = _KERNEL_ERROR.findall(read_log()) if refused else []
    # The kernel's own words say more than the error number that follows them.
    said = [words for words, _ in errors if words] or [number for _, number in errors]
    return Uninstalled(tuple(sorted(inactive)), tuple(sorted(refused)), said[-1].strip() if said else "")


def selected_routes(table: str) -> dict[str, set[str]]:
    """The interfaces of each route that zebra means to install."""
    return {
        prefix: {name for name, flags in _HOP.findall(hops) if "inactive" not in flags and "recursive" not in flags}
        for code, prefix, hops in _SELECTED.findall(table)
        if code not in _NOT_ZEBRAS
    }
