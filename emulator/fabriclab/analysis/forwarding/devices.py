"""One node's interfaces and layer 2 tables, indexed for following frames."""

from collections import defaultdict
from functools import cached_property

from ...model.kernel import ENCRYPTED_PORT, Interface, KernelState
from ...model.layer2 import Vtep
from ...model.recording import FdbEvent

PORT_KINDS = ("device", "veth", ENCRYPTED_PORT)
_PLAIN_KINDS = (*PORT_KINDS, "bridge", "dummy", "loopback")


class Stacking:
    """Which interfaces lie on which."""

    def __init__(self, interfaces: dict[str, Interface]) -> None:
        self.members: dict[str, list[Interface]] = defaultdict(list)
        """Of each bridge and bond."""
        self.vlans: dict[tuple[str, int], Interface] = {}
        self.macvlans: dict[str, list[Interface]] = defaultdict(list)
        self.vxlans: dict[int, list[Interface]] = defaultdict(list)
        """By VNI. The devices that serve all VNIs are under zero."""
        self.stacked: set[str] = set()
        """The interfaces that hand some of their frames to another."""
        self.plain = True
        """Whether it has only cabled ports and bridges that pass every frame."""
        for each in interfaces.values():
            master = interfaces.get(each.master) if each.master else None
            if master and master.kind != "vrf":
                self.members[master.name].append(each)
                self.stacked.add(each.name)
            if each.vxlan:
                self.vxlans[each.vxlan.vni].append(each)
            elif each.parent and each.vlan is not None:
                self.vlans[each.parent, each.vlan] = each
                self.stacked.add(each.parent)
            elif each.parent and each.kind.endswith("macvlan"):
                self.macvlans[each.parent].append(each)
                self.stacked.add(each.parent)
            if each.parent or each.vxlan or each.bond_mode or each.bridging or each.vlan_aware:
                self.plain = False


class Devices:
    """It follows the events of a transition. The tables are indexed when they are first needed."""

    def __init__(self, node: str, kernel: KernelState) -> None:
        self._node, self._kernel = node, kernel
        self.interfaces = dict(kernel.interfaces)
        self.macs = dict(kernel.macs)
        self.split_horizon = frozenset(kernel.split_horizon)
        self.accepts_own_addresses = kernel.sysctls.get("ipv4/conf/all/accept_local", "0") != "0"

    @cached_property
    def stacking(self) -> Stacking:
        return Stacking(self.interfaces)

    @cached_property
    def bridge_fdb(self) -> dict[tuple[str, int, str], str]:
        return {entry[:3]: entry.port for entry in self._kernel.bridge_fdb}

    @cached_property
    def vxlan_fdb(self) -> dict[tuple[str, int, str], tuple[Vtep, ...]]:
        return {entry[:3]: entry.vteps for entry in self._kernel.vxlan_fdb}

    @cached_property
    def static_neighbors(self) -> dict[tuple[str, str], str]:
        return {(each.interface, each.address): each.mac for each in self._kernel.static_neighbors}

    @cached_property
    def evpn_neighbors(self) -> dict[tuple[str, str], str]:
        return {entry[:2]: entry.mac for entry in self._kernel.evpn_neighbors}

    @cached_property
    def plain(self) -> bool:
        """Whether every frame goes the way that a broadcast takes to its receiver."""
        return self.stacking.plain and not any(self.bridge_fdb.values())

    def is_port(self, interface: Interface) -> bool:
        """Whether its frames leave the node. A veth pair that joins nothing stands in for a port to the outside."""
        if interface.kind not in PORT_KINDS or (peer := self.interfaces.get(interface.parent or "")) is None:
            return interface.kind in PORT_KINDS
        return not (interface.master or peer.master or peer.has_subnet or peer.name in self.stacking.stacked)

    def mac(self, interface: str) -> str:
        """An interface whose MAC was not recorded is taken to have one of its own."""
        return self.macs.get(interface) or f"{self._node}:{interface}"

    def set_interface(self, interface: Interface, mac: str, removed: bool) -> None:
        if removed:
            self.interfaces.pop(interface.name, None)
        else:
            self.interfaces[interface.name] = interface
        if mac:
            self.macs[interface.name] = mac
        self._forget("stacking", "plain")

    def set_entry(self, event: FdbEvent) -> None:
        if entry := event.bridge:
            self.bridge_fdb[entry[:3]] = entry.port
            if event.removed:
                del self.bridge_fdb[entry[:3]]
        if tunnelled := event.vxlan:
            self.vxlan_fdb[tunnelled[:3]] = tunnelled.vteps
            if event.removed:
                del self.vxlan_fdb[tunnelled[:3]]
        if neighbor := event.neighbor:
            self.evpn_neighbors[neighbor[:2]] = neighbor.mac
            if event.removed:
                del self.evpn_neighbors[neighbor[:2]]
        self._forget("plain")

    def _forget(self, *names: str) -> None:
        for name in names:
            self.__dict__.pop(name, None)


def is_modelled(interface: Interface) -> bool:
    """A run that an earlier release stored has the kind of such a device, but not its settings."""
    match interface.kind:
        case "vlan":
            return interface.vlan is not None and interface.parent is not None
        case "macvlan":
            return interface.parent is not None
        case "bond":
            return interface.bond_mode is not None
        case "vxlan":
            return interface.vxlan is not None
        case kind:
            return kind in _PLAIN_KINDS
