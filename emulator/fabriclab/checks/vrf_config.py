"""The part of the `config` check that compares a router's VRF and EVPN lines with its devices."""

from collections.abc import Iterator

from ..analysis.frr.config import EVPN, FrrConfig, Statement
from ..analysis.wiring import Stack
from ..common.text import listed
from ..model.evpn import Vni
from ..model.fabric import Fabric, NodeKind
from ..model.kernel import MANAGEMENT_INTERFACE, KernelState, vrf_of
from ..model.layer2 import FLOOD_MAC
from ..model.recording import RouterState
from ..model.result import Finding, Severity

CODES = ("missing-vrf", "l3vni-down", "evpn-not-enabled", "not-modelled", "not-recorded")
_MANAGEMENT_VRFS = ("mgmt", "management")
_Found = Iterator[tuple[Finding, Statement | None]]


def unchecked(config: FrrConfig, router: RouterState, kernel: KernelState) -> _Found:
    """What the recording cannot show."""
    named = _named_vrfs(config)
    if not router.covers_vrfs:
        devices = {name: None for name, each in kernel.interfaces.items() if each.kind == "vrf"}
        lines = {f"VRF {name}": line for name, line in (devices | named).items() if not _is_for_management(name)}
        if family := config.find("address-family", *EVPN):
            lines["EVPN"] = family[0]
        for subject, line in lines.items():
            message = f"the release that stored this run did not record the neighbours and routes of {subject}"
            yield Finding("not-recorded", Severity.ERROR, (), message, advice="run the lab again"), line
        return
    for name in router.namespace_vrfs:
        message = f"VRF {name} is a network namespace, which is not modelled: its routes were not checked"
        yield _not_modelled(message, "use a VRF device, and start zebra without `-n`"), named.get(name)
    activated = (line for line in config.bgp.find("neighbor") if line.family[1:] == ("vpn",))
    for line in [each for each in activated if each.words[2:] == ("activate",)][:1] if named else ():
        message = "VPNs over MPLS or SRv6 are not modelled: their routes were not checked"
        yield _not_modelled(message, "take them out of the lab"), line


def _not_modelled(message: str, advice: str) -> Finding:
    return Finding("not-modelled", Severity.ERROR, (), message, advice=f"{advice}, or waive not-modelled")


def _named_vrfs(config: FrrConfig) -> dict[str, Statement]:
    """The first line about each VRF."""
    return {line.vrf: line for line in reversed(config.statements) if line.words == line.block and line.vrf}


def _is_for_management(vrf: str) -> bool:
    return vrf.lower() in _MANAGEMENT_VRFS


def missing_vrfs(fabric: Fabric, node: str, config: FrrConfig, router: RouterState, kernel: KernelState) -> _Found:
    """One config often serves routers that each have only some of its tenants. So a VRF may be idle on purpose."""
    named, present = _named_vrfs(config), {*kernel.vrfs, *router.namespace_vrfs}
    lines: dict[str, list[Statement]] = {name: [] for name in reversed(named) if name not in present}
    for each in config.statements if lines else ():
        lines.get(each.vrf or "", []).append(each)
    for name, own in lines.items() if router.covers_vrfs else ():
        routes = not _is_for_management(name) and any(each.within("router") or each.starts("vni") for each in own)
        needed = _use_of(config.in_vrf(name), own, kernel) or (routes and _stray(fabric, node, named, kernel))
        if needed or routes:
            finding = Finding(
                "missing-vrf",
                Severity.FAILURE if needed else Severity.WARNING,
                (),
                f"there is no VRF device called {name}, so its lines do nothing",
                cause=needed or "nothing on the router waits for it",
                advice=f"make it with `ip link add {name} type vrf table N`, correct the name, or remove the lines",
            )
            yield finding, named[name]


def _use_of(config: FrrConfig, own: list[Statement], kernel: KernelState) -> str | None:
    """Something that exists, and that the config puts in the VRF."""
    for line in own:
        if line.starts("interface") and line.words[1] in kernel.interfaces.keys() - {MANAGEMENT_INTERFACE}:
            return f"the config puts {line.words[1]} in it"
    vnis = {number for number, line in config.l3vnis.items() if line.vrf == config.vrf}
    for each in kernel.interfaces.values():
        if each.vxlan and each.vxlan.vni in vnis:
            return f"{each.name} has its VNI"
    return next((f"it has a neighbour on {name}" for name in config.neighbors if name in kernel.interfaces), None)


def _stray(fabric: Fabric, node: str, named: dict[str, Statement], kernel: KernelState) -> str | None:
    """Something that may have been meant for a missing VRF."""
    if unknown := [name for name in kernel.vrfs if name not in named and not _is_for_management(name)]:
        return f"the kernel has the VRF {listed(unknown)}, which the config does not name"
    stack = Stack(kernel.interfaces)
    for port in fabric.ports_of[node]:
        for name in (
            stack.above(port.interface) if fabric.nodes[fabric.peer_of[port].node].kind is NodeKind.HOST else ()
        ):
            has_subnet = kernel.interfaces[name].has_subnet
            if has_subnet and not vrf_of(kernel.interfaces, name):
                return f"{name} serves a host in the default VRF"
    return None


def idle_vnis(config: FrrConfig, router: RouterState, kernel: KernelState) -> _Found:
    if not router.evpn or "bgpd" not in router.daemons:
        return
    if not router.evpn.enabled:
        yield from _not_enabled(config, router, kernel)
        return
    for number, line in config.l3vnis.items():
        vni, vrf = router.evpn.vnis.get(number), line.vrf or ""
        if vni and vni.layer == 3 and not vni.up and (not vrf or vrf in kernel.vrfs):
            cause, advice = _why_down(vni, kernel)
            message = f"the L3VNI {number} of VRF {vrf or 'default'} is down, so EVPN carries none of the VRF's routes"
            yield Finding("l3vni-down", Severity.FAILURE, (), message, cause=cause, advice=advice), line


def _not_enabled(config: FrrConfig, router: RouterState, kernel: KernelState) -> _Found:
    """A tunnel whose far ends are set by hand needs no EVPN, even on a router that passes EVPN routes on."""
    static = {each.interface for each in kernel.vxlan_fdb if each.mac == FLOOD_MAC}
    static |= {hop.interface for table in kernel.tables.values() for group in table.groups for hop in group.hops}
    idle = [name for name, each in kernel.interfaces.items() if each.vxlan and name not in static]
    if idle and router.bgp and any(each.evpn_activated for each in router.bgp.neighbors):
        finding = Finding(
            "evpn-not-enabled",
            Severity.FAILURE,
            (),
            f"EVPN does not serve {listed(idle)}",
            cause="without `advertise-all-vni`, FRR neither advertises a VNI nor learns its other VTEPs",
            advice="add `advertise-all-vni` under `address-family l2vpn evpn`",
        )
        yield finding, next(iter(config.evpn.statements), None)


def _why_down(vni: Vni, kernel: KernelState) -> tuple[str, str]:
    interfaces, number = kernel.interfaces, vni.number
    with_vni = (
        each
        for each in interfaces.values()
        if each.vxlan
        and (each.vxlan.vni == number or number in dict(each.bridging.vnis if each.bridging else ()).values())
    )
    if not (device := next(with_vni, None)):
        return f"no VXLAN device has VNI {number}", "make one, or correct the `vni` line"
    if not device.master:
        return f"{device.name} is in no bridge", f"put it in a bridge whose SVI is in VRF {vni.vrf or 'default'}"
    if down := [name for name in (device.name, device.master, vni.svi, vni.vrf) if name and not interfaces[name].up]:
        return f"{down[0]} is down", f"run `ip link set {down[0]} up`"
    if not vni.svi:
        return f"no SVI on {device.master} has the VLAN of VNI {number}", "make one, and put it in the VRF"
    if (actual := vrf_of(interfaces, vni.svi)) != vni.vrf:
        return f"its SVI {vni.svi} is in VRF {actual or 'default'}", f"move {vni.svi} to VRF {vni.vrf or 'default'}"
    return "the cause is unknown", f"ask FRR: vtysh -c 'show evpn vni {number}'"
