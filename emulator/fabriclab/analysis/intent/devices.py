"""How a node's devices were stacked: bonds, bridges, VLAN interfaces and macvlans on its ports, whether up or down."""

from collections.abc import Iterator
from typing import NamedTuple

from ...model.kernel import Interface, KernelState

_ON_A_PARENT = ("vlan", "macvlan")


class Footing(NamedTuple):
    """The port, bond or bridge under an interface, and the VLAN in which the interface uses it."""

    device: str
    vlan: int | None = None


def footing(kernel: KernelState, name: str) -> Footing:
    vlan = None
    while (interface := kernel.interfaces.get(name)) and interface.parent and interface.kind in _ON_A_PARENT:
        name, vlan = interface.parent, interface.vlan or vlan
    if interface and interface.vlan_aware and interface.bridging and vlan is None:
        vlan = interface.bridging.pvid
    return Footing(name, vlan)


def footing_above(kernel: KernelState, port: str, tag: int | None = None) -> Footing:
    """Where a frame with this tag ends up, once bonds, VLAN interfaces and a bridge have taken it from a port."""
    interface = kernel.interfaces.get(port)
    if interface is None:
        return Footing(port, tag)
    master = kernel.interfaces.get(interface.master or "")
    if master and is_bond(master):
        return footing_above(kernel, master.name, tag)
    tagged = next((each for each in kernel.stacked.get(port, ()) if tag and each.vlan == tag), None)
    if tagged and is_bridge(kernel.interfaces.get(tagged.master or "")):
        return footing_above(kernel, tagged.name)
    if tagged or not master or not is_bridge(master):
        return Footing(port, tag)
    return Footing(master.name, tag or (interface.bridging.pvid if master.vlan_aware and interface.bridging else None))


def devices_above(kernel: KernelState, port: str) -> list[Interface]:
    """A port, and the bonds and bridges that it is in, in any VLAN. VLAN interfaces count only as bridges' members."""
    found = [kernel.interfaces[port]] if port in kernel.interfaces else []
    for interface in found:
        master = kernel.interfaces.get(interface.master or "")
        above = [master] if master and master.table is None else []
        if not is_bridge(interface):
            above += (
                each
                for each in kernel.stacked.get(interface.name, ())
                if is_bridge(kernel.interfaces.get(each.master or ""))
            )
        found += [each for each in above if each not in found]
    return found


def interfaces_on(kernel: KernelState, device: Interface) -> Iterator[Interface]:
    """A device, and the VLAN interfaces and macvlans on it."""
    yield device
    for each in kernel.stacked.get(device.name, ()):
        yield from interfaces_on(kernel, each)


def devices_under(kernel: KernelState, name: str) -> Iterator[str]:
    """The ports and VXLAN devices through which an interface sends."""
    return members_of(kernel, footing(kernel, name))


def members_of(kernel: KernelState, place: Footing) -> Iterator[str]:
    device, vlan = place
    interface = kernel.interfaces.get(device)
    if interface is None or not (is_bridge(interface) or is_bond(interface)):
        yield device
        return
    members = kernel.members.get(device, ())
    if interface.vlan_aware:
        members = [each for each in members if each.bridging and vlan in each.bridging.vlans]
    for member in members:
        yield from devices_under(kernel, member.name)


def vni_of(kernel: KernelState, place: Footing) -> int | None:
    """The VNI to which a bridge maps a VLAN."""
    bridge = kernel.interfaces.get(place.device)
    for member in kernel.members.get(place.device, ()):
        if member.vxlan and bridge:
            if not bridge.vlan_aware or (member.vxlan.vni and member.bridging and member.bridging.pvid == place.vlan):
                return member.vxlan.vni
            if member.bridging and (vni := dict(member.bridging.vnis).get(place.vlan or 0)):
                return vni
    return None


def is_stretched(kernel: KernelState, name: str) -> bool:
    """Whether an interface is on a bridge that has a tunnel, for any VLAN."""
    return footing(kernel, name).device in kernel.tunnel_bridges


def is_switch(kernel: KernelState) -> bool:
    """Whether a node has a bridge with ports. A bond or a VRF has members too, and passes no frames between them."""
    return any(is_bridge(kernel.interfaces.get(master)) for master in kernel.members)


def is_bridge(interface: Interface | None) -> bool:
    return interface is not None and interface.kind.endswith("bridge")


def is_bond(interface: Interface) -> bool:
    return interface.kind.endswith("bond")
