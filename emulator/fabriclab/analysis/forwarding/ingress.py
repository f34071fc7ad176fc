"""What a node's settings do to an arriving packet: forwarding switches, firewalls and reverse-path filters.

The model of IPv4's `rp_filter` follows `fib_validate_source` in Linux.
"""

from collections.abc import Iterable, Mapping
from functools import cache

from ...model.fabric import NodeKind
from ...model.kernel import LOCAL_TABLE, HopGroup, Interface, KernelState, Scope
from .fib import LOCAL_TYPES

_ON_ALL = (Scope.TRAFFIC, Scope.SESSIONS)


def ipv4_setting(sysctls: Mapping[str, str], name: str, interface: str) -> int:
    """The value of a setting for which Linux uses the higher of `all` and the interface's own."""
    return max(int(sysctls.get(f"ipv4/conf/all/{name}", "0")), int(sysctls.get(f"ipv4/conf/{interface}/{name}", "0")))


class IngressSettings:
    def __init__(self, kind: NodeKind, kernel: KernelState) -> None:
        self._sysctls = kernel.sysctls
        self._forwards_by_default = "1" if kind is NodeKind.ROUTER else "0"
        self._named_by_rules = {rule.incoming for rule in kernel.rules}
        self.unmodelled = {family: kernel.unmodelled_in(_ON_ALL, family) for family in (4, 6)}
        self.unmodelled_transit = {family: kernel.unmodelled_in((Scope.TRANSIT,), family) for family in (4, 6)}
        self.unmodelled_bridging = kernel.unmodelled_in((*_ON_ALL, Scope.TRANSIT))
        """With br_netfilter, bridged packets pass the firewall's forward hook."""
        self.has_source_rules = any(rule.source or rule.incoming for rule in kernel.rules)
        self.has_firewall = bool(kernel.firewall and kernel.firewall.tables)
        self.arp_off = kernel.arp_off
        self.significant_interface = cache(self._significant_interface)
        self._may_filter = _has_rp_filter(kernel)
        self._not_forwarding: dict[int, str] = {}

    def forwards(self, family: int, interface: str) -> bool:
        """IPv4 decides by the incoming interface; IPv6 by the node, unless the interface is forced to forward."""
        if family == 4:
            get = self._sysctls.get
            value = (
                get(f"ipv4/conf/{interface}/forwarding") or get("ipv4/conf/all/forwarding") or get("ipv4/ip_forward")
            )
        elif self._is_set(f"ipv6/conf/{interface}/force_forwarding"):
            return True
        else:
            value = self._sysctls.get("ipv6/conf/all/forwarding")
        return (value or self._forwards_by_default) != "0"

    def ignores(self, family: int, interface: str) -> bool:
        return family == 6 and self._is_set(f"ipv6/conf/{interface}/disable_ipv6")

    def filters_sources(self, family: int, interface: str) -> bool:
        return family == 4 and self._may_filter and self.setting("rp_filter", interface) != 0

    def setting(self, name: str, interface: str) -> int:
        return ipv4_setting(self._sysctls, name, interface)

    def proxies(self, family: int, interface: str) -> bool:
        setting = "ipv4/conf/{}/proxy_arp" if family == 4 else "ipv6/conf/{}/proxy_ndp"
        return any(self._is_set(setting.format(name)) for name in ("all", interface))

    def _significant_interface(self, family: int, interface: str) -> str:
        """The interface name to keep in a `Hop`, or "" if the incoming interface makes no difference.

        The node's own packets come from `lo`. All interfaces whose only peculiarity is that they do not forward share
        one name, so that their traffic is followed once.
        """
        if interface in self._named_by_rules:
            return interface
        if interface == "lo":
            return interface if any(self.unmodelled_transit.values()) else ""
        if self.ignores(family, interface) or self.filters_sources(family, interface):
            return interface
        return "" if self.forwards(family, interface) else self._not_forwarding.setdefault(family, interface)

    def _is_set(self, setting: str) -> bool:
        return self._sysctls.get(setting, "0") != "0"


ANY_SOURCE = "0.0.0.0/0"
_STRICT = 1
_SET_BY_HAND = ("kernel", "boot", "dhcp")


def rp_filter_drop(mode: int, interface: Interface, back: HopGroup | None) -> str | None:
    """Why rp_filter drops a packet that arrived on an interface, given the route back to its source; or None."""
    name = interface.name
    setting = f"{'strict' if mode == _STRICT else 'loose'} rp_filter on {name}"
    if back is None or back.type not in ("unicast", *LOCAL_TYPES):
        return f"{setting}, and no route back to the source"
    # Dead next hops count too. rp_filter does not judge a source that is the node's own address.
    if back.type in LOCAL_TYPES or any(hop.interface == name for hop in back.hops):
        return None
    if mode == _STRICT:
        return f"{setting}, and its route back to the source does not use {name}"
    if all(":" in address for address in interface.addresses):
        return f"{setting}, which acts as strict without an IPv4 address, and its route back does not use {name}"
    return None


def _has_rp_filter(kernel: KernelState) -> bool:
    return any(value != "0" and path.endswith("/rp_filter") for path, value in kernel.sysctls.items())


def filtering_interfaces(kernel: KernelState) -> dict[str, int]:
    """The interfaces that have rp_filter on, each with its mode."""
    if not _has_rp_filter(kernel):
        return {}
    modes = {name: ipv4_setting(kernel.sysctls, "rp_filter", name) for name in kernel.interfaces if name != "lo"}
    return {name: mode for name, mode in modes.items() if mode}


def filtered_prefixes(kernels: Iterable[KernelState]) -> set[str]:
    """The prefixes by which rp_filter tells sources apart. A source is represented by the longest that contains it."""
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
    """Whether the filter treats every source alike, as on most hosts. Its sources then need not be told apart."""
    interfaces = [(mode, kernel.interfaces[name]) for name, mode in modes.items()]
    verdicts = {tuple(rp_filter_drop(mode, interface, group) for mode, interface in interfaces) for group in groups}
    return (
        len(verdicts) == 1
        and bool(kernel.routes_to(ANY_SOURCE))
        and all(group.protocol in _SET_BY_HAND for group in groups)
        and not any(rule.destination for rule in kernel.rules)
    )
