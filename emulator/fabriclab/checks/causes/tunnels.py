"""What is wrong with a tunnel's two ends: their VXLAN devices, VNIs, addresses and ports."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from ...analysis.frr.release_differences import LOSES_ROUTER_MACS, lost_router_macs
from ...analysis.frr.releases import dotted, parse_version
from ...analysis.frr.routers import config_of, evpn_of
from ...common.text import listed
from ...model.evpn import Vni
from ...model.fabric import Port
from ...model.kernel import Interface, vrf_of
from ...model.layer2 import VXLAN_PORT, BridgePort, Vxlan
from ..context import Cause, StepContext
from .frames import Domain, Frames
from .lines import Lines, config_lines, either, exec_lines, lacking


class TunnelEnd(NamedTuple):
    """One VNI of a VXLAN device."""

    port: Port
    vni: int
    domain: Domain | None = None
    """None if no bridge gives it frames."""


def vrf_name(vrf: str) -> str:
    return f"VRF {vrf}" if vrf else "the default VRF"


def lost_router_mac(context: StepContext, node: str) -> Cause | None:
    """A bug of some releases, which no config causes."""
    ran = next((parse_version(run.ran) for run in context.recording.environment.frr if node in run.nodes), None)
    if not (ran and LOSES_ROUTER_MACS.holds_in(ran)):
        return None
    if not (lost := next(lost_router_macs(context.snapshot.nodes[node].kernel), None)):
        return None
    text = f"{node} {lost}; FRR {dotted(ran)} {LOSES_ROUTER_MACS.behaviour}"
    return Cause("tunnel-drop", text, "upgrade to FRR 8.4.5, 8.5.3, 9.0.1 or later", (node,))


class Tunnels:
    def __init__(self, context: StepContext) -> None:
        self._snapshot, self._frames = context.snapshot, context.shared(Frames)
        self.ends_on = cache(self._ends_on)
        self.l3vni, self.l3vni_fault = cache(self._l3vni), cache(self._l3vni_fault)
        self.l3vnis_differ = cache(self._l3vnis_differ)

    def _interfaces(self, node: str) -> dict[str, Interface]:
        state = self._snapshot.nodes.get(node)
        return state.kernel.interfaces if state else {}

    def _ends_on(self, node: str) -> list[TunnelEnd]:
        found, interfaces = list[TunnelEnd](), self._interfaces(node)
        for each in interfaces.values():
            if not each.vxlan:
                continue
            port, bridge, carried = Port(node, each.name), interfaces.get(each.master or ""), each.bridging
            carried = carried or BridgePort()
            if not bridge or bridge.kind != "bridge":
                found += (TunnelEnd(port, vni) for vni in (each.vxlan.vni, *(each.vxlan.accepted or ())) if vni)
            elif not each.vxlan.vni:
                found += (TunnelEnd(port, vni, Domain(node, bridge.name, vlan)) for vlan, vni in carried.vnis)
            else:
                vlans = [
                    vlan
                    for vlan in carried.vlans
                    if bridge.vlan_aware and (vlan == carried.pvid or vlan not in carried.untagged)
                ]
                found += (TunnelEnd(port, each.vxlan.vni, Domain(node, bridge.name, vlan)) for vlan in vlans or [0])
        return found

    def ends_of(self, domain: Domain) -> list[TunnelEnd]:
        """A bridge that is not VLAN-aware gives its tunnels the frames of every tag."""
        aware = self._interfaces(domain.node)[domain.bridge].vlan_aware
        return [
            end for end in self.ends_on(domain.node) if end.domain == (domain if aware else domain._replace(vlan=0))
        ]

    def end(self, node: str, vni: int) -> TunnelEnd | None:
        return next((end for end in self.ends_on(node) if end.vni == vni), None)

    def device(self, end: TunnelEnd) -> Vxlan:
        return self._interfaces(end.port.node)[end.port.interface].vxlan or Vxlan()

    @cached_property
    def holders(self) -> dict[str, list[str]]:
        """The nodes that have each address in their default VRF, where tunnels end."""
        found = defaultdict(list)
        for name, state in self._snapshot.nodes.items():
            interfaces = state.kernel.interfaces
            for each in (each for each in interfaces.values() if not vrf_of(interfaces, each.name)):
                for address in each.addresses:
                    found[address.partition("/")[0]].append(name)
        return found

    def vni_lines(self, end: TunnelEnd) -> Lines:
        return self._frames.lines(end.port, "id", str(end.vni))

    def end_fault(self, end: TunnelEnd) -> Cause | None:
        """What is wrong with one end, whatever the other is."""
        frames, device, node, name = self._frames, self.device(end), end.port.node, end.port.interface
        if cause := frames.down(end.port):
            return cause
        if not end.domain:
            text, advice = f"{end.port}, the device of VNI {end.vni}, is in no bridge", f"put {name} in a bridge"
            return Cause("wrong-bridge", text, advice, (node,), frames.lines(end.port, "master"))
        if cause := frames.down(Port(node, end.domain.bridge)):
            return cause
        interfaces = self._interfaces(node)
        carried = interfaces[name].bridging or BridgePort()
        if interfaces[end.domain.bridge].vlan_aware and end.domain.vlan not in carried.vlans:
            text = f"{end.port} maps VLAN {end.domain.vlan} to VNI {end.vni}, but does not carry that VLAN"
            advice = f"add `bridge vlan add dev {name} vid {end.domain.vlan}` on {node}"
            return Cause("vlan-mismatch", text, advice, (node,), frames.lines(end.port, "vid", str(end.domain.vlan)))
        if not device.vni and end.domain.vlan in carried.untagged:
            text = f"{end.port} sends VLAN {end.domain.vlan} untagged, and Linux maps only tagged frames to a VNI"
            lines = frames.lines(end.port, "vid", str(end.domain.vlan), "untagged")
            return Cause("vlan-mismatch", text, "remove `untagged` from that line", (node,), lines)
        if device.accepted is not None and end.vni not in device.accepted:
            text = f"the VNI filter of {end.port} lacks VNI {end.vni}"
            advice = f"add `bridge vni add dev {name} vni {end.vni}` on {node}"
            return Cause("vni-mismatch", text, advice, (node,), frames.lines(end.port, "vni", str(end.vni)))
        if device.local and node not in self.holders.get(device.local, ()):
            text = f"{end.port} has the tunnel address {device.local}, which {node} does not have in its default VRF"
            text += f"; it is an address of {listed(owners)}" if (owners := self.holders.get(device.local)) else ""
            advice = f"correct `local`, or add {device.local} to `lo` on {node}"
            return Cause("vtep-mismatch", text, advice, (node,), frames.lines(end.port, "local"))
        return None

    def ends_disagree(self, *ends: TunnelEnd) -> Cause | None:
        """For two ends of one VNI. The answer is the same in both directions."""
        first, second = sorted(ends, key=lambda end: (self.device(end).port == VXLAN_PORT, end.port))
        if cause := self.end_fault(first) or self.end_fault(second):
            return cause
        odd, usual = self.device(first).port, self.device(second).port
        if odd == usual:
            return None
        text = f"{first.port} uses UDP port {odd}{f' for VNI {first.vni}' if self.device(first).vni else ''}, but "
        lines = self._frames.lines(first.port, "vxlan")
        if usual == VXLAN_PORT:
            advice = f"write `dstport {VXLAN_PORT}`; without `dstport`, Linux uses 8472"
            return Cause("vtep-mismatch", f"{text}its peers use {usual}", advice, (first.port.node,), lines)
        lines, nodes = either(lines, self._frames.lines(second.port, "vxlan")), (first.port.node, second.port.node)
        return Cause("vtep-mismatch", f"{text}{second.port} uses {usual}", "use one `dstport`", nodes, lines)

    def not_mapped(self, domain: Domain, vni: int, used: Sequence[TunnelEnd]) -> Cause:
        """A subnet has this VNI on other nodes, and its bridge or VLAN here has none."""
        node, frames = domain.node, self._frames
        others = listed(end.port.node for end in used if end.vni == vni and end.port.node != node)
        text = f"{domain} on {node} has no VNI, while its subnet is in VNI {vni} on {others}"
        if end := self.end(node, vni):
            if not end.domain and (cause := self.end_fault(end)):
                return cause
            text += f"; on {node}, {end.port.interface} puts VNI {vni} in {end.domain}"
            same_bridge = end.domain and end.domain.bridge == domain.bridge
            lines = self.vni_lines(end) if not self.device(end).vni else frames.lines(end.port, "vid")
            lines = lines if same_bridge else frames.lines(end.port, "master")
            return Cause("vni-mismatch", text, f"put the VNI and the subnet's ports in {domain}", (node,), lines)
        for shared in (each for each in frames.members(Port(node, domain.bridge)) if each.vxlan and not each.vxlan.vni):
            advice = f"add `bridge vlan add dev {shared.name} vid {domain.vlan} tunnel_info id {vni}` on {node}"
            advice += "" if shared.bridging and shared.bridging.vnis else f", after `vlan_tunnel on` for {shared.name}"
            lines = frames.lines(Port(node, shared.name), "tunnel_info", str(domain.vlan))
            return Cause("vni-mismatch", text, advice, (node,), lines)
        advice = f"add a VXLAN device for VNI {vni} to {domain.bridge} on {node}"
        return Cause("vni-mismatch", text, advice, (node,), lacking(frames.lines(Port(node, domain.bridge))))

    def vnis_differ(self, odd: TunnelEnd, usual: Sequence[TunnelEnd], is_outvoted: bool, what: str) -> Cause:
        """`what` is in one VNI at one end, and in another at the others."""
        node, others = odd.port.node, [end.port.node for end in usual]
        text = f"{what} is in VNI {odd.vni} on {node}, but in VNI {usual[0].vni} on {listed(others)}"
        if is_outvoted:
            return Cause("vni-mismatch", text, f"use VNI {usual[0].vni} on {node}", (node,), self._all_lines(odd))
        lines = either(self._all_lines(odd), self._all_lines(usual[0]))
        return Cause("vni-mismatch", text, "use one VNI on both", (node, others[0]), lines)

    def _all_lines(self, end: TunnelEnd) -> Lines:
        stated = config_of(self._snapshot, end.port.node).l3vnis.get(end.vni)
        return *config_lines(self._snapshot, end.port.node, [stated]), *self.vni_lines(end)

    def _l3vni(self, node: str, vrf: str) -> int | None:
        """The VNI that the config gives to a VRF."""
        stated = config_of(self._snapshot, node).l3vnis
        return next((number for number, line in stated.items() if (line.vrf or "") == vrf), None)

    def _l3vnis_differ(self, vrf: str, *nodes: str) -> Cause | None:
        if len({self.l3vni(node, vrf) for node in nodes} - {None}) < 2:
            return None
        groups: dict[int, list[TunnelEnd]] = defaultdict(list)
        for name in self._snapshot.nodes:
            if (number := self.l3vni(name, vrf)) and (end := self.end(name, number)):
                groups[number].append(end)
        ends = [end for group in groups.values() for end in group if end.port.node in nodes]
        if len(ends) < 2:
            return None
        odd, usual = sorted(ends, key=lambda end: (len(groups[end.vni]), end.port))
        return self.vnis_differ(odd, groups[usual.vni], len(groups[usual.vni]) > len(groups[odd.vni]), vrf_name(vrf))

    def evpn_off(self, node: str) -> Cause | None:
        config, evpn = config_of(self._snapshot, node), evpn_of(self._snapshot, node)
        if (evpn and evpn.enabled) or any(each.evpn.find("advertise-all-vni") for each in config.instances.values()):
            return None
        text = f"{node} has no `advertise-all-vni`, so BGP neither advertises its VNIs nor imports routes into them"
        advice = f"add `advertise-all-vni` under `address-family l2vpn evpn` on {node}"
        return Cause("not-originated", text, advice, (node,), self.evpn_block(node))

    def evpn_block(self, node: str, vrf: str = "") -> Lines:
        """Where a line of the EVPN family is missing."""
        config = config_of(self._snapshot, node, vrf)
        return lacking(config_lines(self._snapshot, node, (config.evpn.statements or config.bgp.statements)[:1]))

    def _l3vni_fault(self, node: str, vrf: str) -> Cause | None:
        """Why a VRF can neither export EVPN routes nor use those that it imports."""
        snapshot, config, subject = self._snapshot, config_of(self._snapshot, node), f"{vrf_name(vrf)} on {node}"
        serving = [end for end in self.ends_on(node) if end.vni not in config.l3vnis and self._is_bare_in(end, vrf)]
        if not (number := self.l3vni(node, vrf)):
            advice = f"add `vni {serving[0].vni if serving else 'NUMBER'}` under `vrf {vrf or 'default'}` on {node}"
            lines = lacking(config_lines(snapshot, node, config.find("vrf", vrf))) or self.evpn_block(node, vrf)
            return Cause("vni-mismatch", f"{subject} has no L3VNI", advice, (node,), lines)
        stated = config_lines(snapshot, node, [config.l3vnis[number]])
        if not (end := self.end(node, number)):
            text = f"{subject} has the L3VNI {number}, but no VXLAN device of {node} has that VNI"
            text += f"; {serving[0].port.interface}, in that VRF, has VNI {serving[0].vni}" if serving else ""
            lines = (*stated, *(line for each in serving[:1] for line in self.vni_lines(each)))
            advice = "use one VNI in both lines" if serving else f"add a VXLAN device for VNI {number} on {node}"
            return Cause("vni-mismatch", text, advice, (node,), lines)
        return self.end_fault(end) or self._svi_fault(end, vrf, stated) or self.evpn_off(node)

    def svis(self, end: TunnelEnd) -> Iterator[Interface]:
        """The routed interfaces of an end's bridge or VLAN."""
        if end.domain:
            interfaces, (_, bridge, vlan) = self._interfaces(end.port.node), end.domain
            yield from (each for each in interfaces.values() if vlan and (each.parent, each.vlan) == (bridge, vlan))
            yield from () if interfaces[bridge].vlan_aware else (interfaces[bridge],)

    def svi_vrf(self, node: str, vrf: str) -> str | None:
        """The VRF that has the SVI of a VRF's L3VNI. It should be that same one."""
        end = self.end(node, self.l3vni(node, vrf) or 0)
        return next((vrf_of(self._interfaces(node), each.name) for each in self.svis(end)), None) if end else None

    def _is_bare_in(self, end: TunnelEnd, vrf: str) -> bool:
        """Whether an end looks like a VRF's L3VNI: its SVI is in that VRF, and has no subnet."""
        interfaces = self._interfaces(end.port.node)
        bare = (each for each in self.svis(end) if not each.has_subnet)
        return any(vrf_of(interfaces, each.name) == vrf for each in bare)

    def _svi_fault(self, end: TunnelEnd, vrf: str, stated: Lines) -> Cause | None:
        node, frames, subject = end.port.node, self._frames, f"VNI {end.vni}, the L3VNI of {vrf_name(vrf)}"
        if not (svi := next(self.svis(end), None)):
            text = f"{subject}, is in {end.domain} on {node}, which has no VLAN interface"
            advice = f"add an interface for that VLAN to {vrf_name(vrf)}, or map the VNI to the VLAN that has one"
            return Cause("vni-mismatch", text, advice, (node,), (*self.vni_lines(end), *stated))
        port = Port(node, svi.name)
        if (found := vrf_of(self._interfaces(node), svi.name)) != vrf:
            text = f"{port} is the SVI of {subject}, but is in {vrf_name(found)}"
            advice = f"write `ip link set {svi.name} {f'master {vrf}' if vrf else 'nomaster'}` on {node}"
            return Cause("wrong-vrf", text, advice, (node,), frames.lines(port, "master"))
        return frames.down(Port(node, vrf)) or frames.broadcast(port).problem

    def vni_state(self, node: str, number: int) -> Vni | None:
        evpn = evpn_of(self._snapshot, node)
        return evpn.vnis.get(number) if evpn else None

    def no_flood_entry(self, end: TunnelEnd, address: str) -> Cause:
        """For a node that has no EVPN to make the entry."""
        node, name = end.port.node, end.port.interface
        text = f"{end.port} has no entry that floods VNI {end.vni} to {address}, and {node} runs no EVPN to learn one"
        advice = f"add `bridge fdb append 00:00:00:00:00:00 dev {name} dst {address}` on {node}, or set EVPN up"
        lines = exec_lines(self._snapshot, node, "fdb", name)[-1:] or self._frames.lines(end.port, "vxlan")
        return Cause("vtep-mismatch", text, advice, (node,), lacking(lines))
