"""VXLAN: which far ends a device sends a frame to, and which device takes it there."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cached_property

from ...model.kernel import Interface, vrf_of
from ...model.layer2 import FLOOD_MAC, Vtep, Vxlan
from .devices import Devices
from .flow import Disposition, Passage, Reason
from .frames import BROADCAST, Frame, Leg, flooded, hashed, scaled, stopped, unreceived
from .prefixes import parse_address, parse_interface
from .tunnels import Crossing, Underlay


class Vteps:
    """`receive` follows a frame on from the device of a node that took it."""

    def __init__(
        self, devices: Mapping[str, Devices], underlay: Underlay, receive: Callable[[str, str, Frame], list[Leg]]
    ) -> None:
        self._devices, self._underlay, self._receive = devices, underlay, receive

    def comes_from_own_address(self, crossing: Crossing) -> bool:
        """IPv4 drops such packets, as between two leaves that share a VTEP address, unless `accept_local` is on."""
        far, local = crossing.end.node, crossing.local
        if far == crossing.start.node or ":" in local or far not in self._holders.get(local, ()):
            return False
        if self._devices[far].accepts_own_addresses:
            return False
        interfaces = self._devices[far].interfaces
        holding = (each for each in interfaces.values() if any(text.startswith(f"{local}/") for text in each.addresses))
        return any(vrf_of(interfaces, each.name) in ("", crossing.end.vrf) for each in holding)

    def encapsulate(self, node: str, device: Interface, vxlan: Vxlan, frame: Frame, vtep: Vtep | None) -> list[Leg]:
        devices, name = self._devices[node], f"{node}:{device.name}"
        vni = vxlan.vni or (vtep.vni if vtep else frame.vni)
        if not vni:
            text = f"{name} serves all VNIs, and nothing maps it to one; a VLAN must be tagged there to be mapped"
            return stopped(frame, Reason.TUNNEL_DROP, text, node)
        if vxlan.local and ":" not in vxlan.local and node not in self._holders.get(vxlan.local, ()):
            text = f"{name} sends VNI {vni} from {vxlan.local}, which is not an address of {node}"
            return stopped(frame, Reason.TUNNEL_DROP, text, node)
        key = device.name, 0 if vxlan.vni else vni
        known = (vtep,) if vtep and not vxlan.vni else devices.vxlan_fdb.get((*key, frame.mac))
        vteps = known or devices.vxlan_fdb.get((*key, FLOOD_MAC))
        vrf, learns = vrf_of(devices.interfaces, device.parent or ""), vxlan.learning and frame.mac != BROADCAST
        if learns and not known and (heard := [each for each in frame.heard if each.end.node == node]):
            return self._to_learned(node, vrf, vxlan.local, Vtep("", vni, vxlan.port), heard[0], frame)
        if not vteps:
            return stopped(frame, Reason.TUNNEL_DROP, f"{name} knows no remote VTEP for it in VNI {vni}", node)
        ways = []
        for far in (Vtep(each.address, each.vni or vni, each.port or vxlan.port) for each in vteps):
            there = (
                self._underlay.crossings(node, vrf, vxlan.local, far.address, far.port) if learns and not known else ()
            )
            backs = dict.fromkeys(self._way_back(each, far) for each in there or () if not each.loss)
            for back in backs or [None]:
                if back:
                    ways.append(self._to_learned(node, vrf, vxlan.local, far, back, frame))
                else:
                    ways.append(self._tunnel(node, vrf, vxlan.local, far, frame))
        return hashed(ways) if known else flooded(ways, frame)

    def _way_back(self, crossing: Crossing, far: Vtep) -> Crossing | None:
        """The tunnel by which a flooded VTEP answers, if it may answer from another address."""
        holder, far_vrf = crossing.end.node, crossing.end.vrf
        device = self._listener(holder, far_vrf, far)
        if not device or not device.vxlan or device.vxlan.local == far.address:
            return None
        backs = (
            self._underlay.crossings(holder, far_vrf, device.vxlan.local, each, device.vxlan.port) or ()
            for each in self._sources(crossing)
        )
        return next((each for back in backs for each in back), None)

    def _to_learned(self, node: str, vrf: str, local: str, far: Vtep, heard: Crossing, frame: Frame) -> list[Leg]:
        """A device that learns sends to the source address of the tunnel from which it heard a MAC."""
        ways = [self._tunnel(node, vrf, local, far._replace(address=each), frame) for each in self._sources(heard)]
        if heard.local or (
            ways and not any(isinstance(leg.end, Disposition) and leg.end.tunnel for legs in ways for leg in legs)
        ):
            return hashed(ways)
        text = (
            f"{heard.start.node} has no `local` for VNI {far.vni}, so {node} may learn an address that it cannot reach"
        )
        return stopped(frame, Reason.UNKNOWN, text)

    def _sources(self, crossing: Crossing) -> list[str]:
        """Without `local`, Linux takes an address of the outgoing interface, unless the route names another."""
        if crossing.local:
            return [crossing.local]
        interfaces, family = self._devices[crossing.start.node].interfaces, parse_address(crossing.remote).version
        branches = crossing.flow.decision(crossing.start).branches
        exits = (port for each in branches for port in (*(each.passage or Passage()).devices, *each.ports)[:1])
        found = set()
        for port in exits:
            held = (text for name in (port.interface, *interfaces) for text in interfaces[name].addresses)
            usable = (each.ip for each in map(parse_interface, held) if each.version == family)
            found.update([str(each) for each in usable if not (each.is_loopback or each.is_link_local)][:1])
        return sorted(found)

    def _tunnel(self, node: str, vrf: str, local: str, vtep: Vtep, frame: Frame) -> list[Leg]:
        crossings = self._underlay.crossings(node, vrf, local, vtep.address, vtep.port)
        if crossings is None:
            return stopped(frame, Reason.UNKNOWN, f"{node} routes its tunnel to {vtep.address} into a tunnel")
        if frame.ends_in_tunnel:
            return unreceived(_tunnelled(vtep.vni, crossings[0], frame))
        legs: list[Leg] = []
        for crossing in crossings:
            inside = _tunnelled(vtep.vni, crossing, frame)
            if crossing.loss:
                legs.append(Leg(crossing.share, crossing.loss, inside.ports, inside.passage))
            elif self.comes_from_own_address(crossing):
                text = f"{crossing.end.node} drops VNI {vtep.vni} from {node}, because it has the source {local} itself"
                legs += scaled(stopped(inside, Reason.TUNNEL_DROP, text, crossing.end.node), crossing.share)
            else:
                legs += scaled(self._decapsulate(crossing.end.node, crossing.end.vrf, vtep, inside), crossing.share)
        if all(crossing.loss for crossing in crossings):
            # To blame the underlay for the right traffic, find out where the frame would have gone.
            inside = _tunnelled(vtep.vni, crossings[0], frame)
            for holder in self._holders.get(vtep.address, ()):
                legs += scaled(self._decapsulate(holder, vrf, vtep, inside), 0.0)
        return legs

    def _decapsulate(self, node: str, vrf: str, vtep: Vtep, frame: Frame) -> list[Leg]:
        devices = self._devices[node]
        if (device := self._listener(node, vrf, vtep)) and device.vxlan:
            if devices.mac(device.name) == self._devices[frame.sender.node].mac(frame.sender.interface):
                text = f"{node}:{device.name} drops VNI {vtep.vni} from {frame.sender}, which has the same MAC"
                return stopped(frame, Reason.TUNNEL_DROP, text, node)
            return self._receive(node, device.name, frame._replace(vni=0 if device.vxlan.vni else vtep.vni))
        if unknown := [each for each in devices.interfaces.values() if "vxlan" in each.kind and not each.vxlan]:
            return stopped(frame, Reason.UNKNOWN, f"{node}:{unknown[0].name} is a {unknown[0].kind} interface")
        text = f"{node} has no VXLAN device for VNI {vtep.vni} on UDP port {vtep.port}"
        return stopped(frame, Reason.TUNNEL_DROP, text, node)

    def _listener(self, node: str, vrf: str, vtep: Vtep) -> Interface | None:
        interfaces, vxlans = self._devices[node].interfaces, self._devices[node].stacking.vxlans
        candidates: list[Interface] = [*vxlans.get(vtep.vni, ()), *vxlans.get(0, ())]
        for device in sorted(candidates, key=lambda each: not each.up):
            if device.vxlan and _takes(device.vxlan, vtep) and vrf_of(interfaces, device.parent or "") == vrf:
                return device
        return None

    @cached_property
    def _holders(self) -> dict[str, list[str]]:
        """The VTEPs that have each address."""
        holders = defaultdict(list)
        for node, devices in self._devices.items():
            held = (text for each in devices.interfaces.values() for text in each.addresses)
            for address in {text.partition("/")[0] for text in held} if devices.stacking.vxlans else ():
                holders[address].append(node)
        return holders

    def forget_addresses(self) -> None:
        self.__dict__.pop("_holders", None)


def _takes(vxlan: Vxlan, vtep: Vtep) -> bool:
    """A device for all VNIs listens in both families; any other only in that of its own address."""
    if vxlan.vni:
        return vxlan.port == vtep.port and (":" in vxlan.local) == (":" in vtep.address)
    return vxlan.port == vtep.port and (vxlan.accepted is None or vtep.vni in vxlan.accepted)


def _tunnelled(vni: int, crossing: Crossing, frame: Frame) -> Frame:
    devices, bridges, tunnels = frame.passage
    return frame._replace(passage=Passage(devices, bridges, (*tunnels, (vni, crossing))))
