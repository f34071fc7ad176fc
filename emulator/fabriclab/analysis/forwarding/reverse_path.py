"""IPv4's `rp_filter`, as Linux's fib_validate_source applies it."""

from collections.abc import Iterable

from ...model.kernel import LOCAL_TABLE, HopGroup, Interface, KernelState
from .admission import ipv4_setting
from .fib import LOCAL_TYPES

ANY_SOURCE = "0.0.0.0/0"
_STRICT = 1
_SET_BY_HAND = ("kernel", "boot", "dhcp")


def objection(mode: int, interface: Interface, back: HopGroup | None) -> str | None:
    """Why a packet that came on an interface is dropped, given the route back to its source."""
    name = interface.name
    setting = f"{'strict' if mode == _STRICT else 'loose'} rp_filter on {name}"
    if back is None or back.type not in ("unicast", *LOCAL_TYPES):
        return f"{setting}, and no route back to the source"
    # Dead next hops count too. A source that is the node's own address is no matter of rp_filter's.
    if back.type in LOCAL_TYPES or any(hop.interface == name for hop in back.hops):
        return None
    if mode == _STRICT:
        return f"{setting}, and its route back to the source does not use {name}"
    if all(":" in address for address in interface.addresses):
        return f"{setting}, which acts as strict without an IPv4 address, and its route back does not use {name}"
    return None


def filtering_interfaces(kernel: KernelState) -> dict[str, int]:
    """With the mode of each."""
    if all(value == "0" for path, value in kernel.sysctls.items() if path.endswith("/rp_filter")):
        return {}
    modes = {name: ipv4_setting(kernel.sysctls, "rp_filter", name) for name in kernel.interfaces if name != "lo"}
    return {name: mode for name, mode in modes.items() if mode}


def filtered_prefixes(kernels: Iterable[KernelState]) -> set[str]:
    """The prefixes by which the filters tell sources apart. The longest that holds a source stands for it."""
    prefixes: set[str] = set()
    for kernel in kernels:
        if modes := filtering_interfaces(kernel):
            prefixes.add(ANY_SOURCE)
            tables = (table for number, table in kernel.tables.items() if number != LOCAL_TABLE)
            routes = [(prefix, group) for table in tables for prefix, group in table.routes() if ":" not in prefix]
            if not _treats_all_alike(kernel, modes, {group for _, group in routes}):
                prefixes.update(prefix for prefix, _ in routes)
                prefixes.update(rule.destination for rule in kernel.rules if rule.destination and rule.family == 4)
    return prefixes


def _treats_all_alike(kernel: KernelState, modes: dict[str, int], groups: set[HopGroup]) -> bool:
    """As the usual host does. Sources need not be followed one by one for it, which keeps a lab of many fast."""
    interfaces = [(mode, kernel.interfaces[name]) for name, mode in modes.items()]
    verdicts = {tuple(objection(mode, interface, group) for mode, interface in interfaces) for group in groups}
    return (
        len(verdicts) == 1
        and bool(kernel.routes_to(ANY_SOURCE))
        and all(group.protocol in _SET_BY_HAND for group in groups)
        and not any(rule.destination for rule in kernel.rules)
    )
