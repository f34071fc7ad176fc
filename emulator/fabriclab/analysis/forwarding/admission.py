"""What a node's settings do to a packet that arrives on an interface."""

from collections.abc import Mapping
from functools import cache

from ...model.fabric import NodeKind
from ...model.kernel import KernelState, Scope

_ON_ALL = (Scope.TRAFFIC, Scope.SESSIONS)


def ipv4_setting(sysctls: Mapping[str, str], name: str, interface: str) -> int:
    """Of those for which Linux takes the higher of `all` and the interface's own."""
    return max(int(sysctls.get(f"ipv4/conf/{scope}/{name}", "0")) for scope in ("all", interface))


class Admission:
    def __init__(self, kind: NodeKind, kernel: KernelState) -> None:
        self._sysctls = kernel.sysctls
        self._forwards_by_default = "1" if kind is NodeKind.ROUTER else "0"
        self._named_by_rules = {rule.incoming for rule in kernel.rules}
        self.unmodelled = {family: kernel.unmodelled_in(_ON_ALL, family) for family in (4, 6)}
        self.unmodelled_transit = {family: kernel.unmodelled_in((Scope.TRANSIT,), family) for family in (4, 6)}
        self.unmodelled_bridging = kernel.unmodelled_in((*_ON_ALL, Scope.TRANSIT))
        """With br_netfilter, bridged packets pass the firewall's forward hook."""
        self.has_source_rules = any(rule.source or rule.incoming for rule in kernel.rules)
        self.static_neighbors = {(each.interface, each.address): each.mac for each in kernel.static_neighbors}
        self.macs, self.arp_off = kernel.macs, kernel.arp_off
        self.telling_interface = cache(self._telling_interface)
        self._not_forwarding: dict[int, str] = {}

    def forwards(self, family: int, interface: str) -> bool:
        """IPv4 decides by the incoming interface; IPv6 by the node, unless the interface is forced to forward."""
        if family == 4:
            settings = (f"ipv4/conf/{interface}/forwarding", "ipv4/conf/all/forwarding", "ipv4/ip_forward")
            value = next((self._sysctls[name] for name in settings if name in self._sysctls), None)
        elif self._is_set(f"ipv6/conf/{interface}/force_forwarding"):
            return True
        else:
            value = self._sysctls.get("ipv6/conf/all/forwarding")
        return (value or self._forwards_by_default) != "0"

    def ignores(self, family: int, interface: str) -> bool:
        return family == 6 and self._is_set(f"ipv6/conf/{interface}/disable_ipv6")

    def filters_sources(self, family: int, interface: str) -> bool:
        return family == 4 and self.setting("rp_filter", interface) != 0

    def setting(self, name: str, interface: str) -> int:
        return ipv4_setting(self._sysctls, name, interface)

    def proxies(self, family: int, interface: str) -> bool:
        setting = "ipv4/conf/{}/proxy_arp" if family == 4 else "ipv6/conf/{}/proxy_ndp"
        return any(self._is_set(setting.format(name)) for name in ("all", interface))

    def _telling_interface(self, family: int, interface: str) -> str:
        """Empty if a packet from this interface is simply looked up. The node's own come from `lo`.

        One stands for all those that only do not forward, so that their traffic is followed together.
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
