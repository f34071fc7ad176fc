"""The Linux devices that Cumulus makes from NVUE's interfaces, bridges, VRFs and VXLAN settings."""

import re
import zlib
from typing import Any

from ....common.units import parse_speed
from ..cumulus import DEFAULT_MTU, MANAGEMENT_VRF, WITHOUT_CLAGD, switch_mac
from ..switch import Device, Switch
from .accounting import note
from .settings import Setting
from .tables import first, line

_BRIDGE = "br_default"
_L3_BRIDGE = "br_l3vni"
_PEERLINK = "peerlink"
_PEERLINK_VLAN = 4094
_KINDS = {"swp": "port", "eth": "port", "loopback": "loopback", "bond": "bond", "peerlink": "bond"}
_KINDS |= {"svi": "vlan", "sub": "vlan"}
_BOND_MODES = {"lacp": "802.3ad", "static": "balance-xor"}
# Until 5.14, `ip` holds both families.
_FAMILIES = ("ip", "ipv4", "ipv6")
_SYSCTLS_IF_OFF = {
    "ipv4 forward": "net/ipv4/conf/{}/forwarding=0",
    "ipv6 forward": "net/ipv6/conf/{}/forwarding=0",
}


def segment_mac(interface: Setting, root: Setting) -> Setting:
    return first(interface / "evpn multihoming segment mac-address", root / "evpn multihoming segment mac-address")


def _vlan(setting: Setting) -> int:
    return setting.number(1, 4094)


def _put(device: Device, key: str, value: object, setting: Setting) -> None:
    setattr(device, key, value)
    device.origins[key] = setting.origin


class Devices:
    """Adds the devices to a switch."""

    def __init__(self, root: Setting, switch: Switch) -> None:
        self._root, self._switch, self._devices = root, switch, switch.devices
        self._mlag = root / "mlag"
        self._is_mlag = self._mlag.active()
        given = (root / "system global system-mac").value
        self._mac = given.mac if given else switch_mac(switch.name)

    def add_all(self) -> None:
        root = self._root
        self._add("lo", "loopback", root / "interface lo")
        (root / "vrf" / MANAGEMENT_VRF).skip()
        for vrf in root / "vrf":
            if vrf.word not in ("default", MANAGEMENT_VRF):
                self._vrf(vrf)
                self._addresses(self._devices[vrf.word], vrf / "loopback")
        for domain in root / "bridge domain":
            self._bridge(domain.name, domain).vlans = frozenset(map(_vlan, domain / "vlan"))
        interfaces = [each for each in root / "interface" if self._interface(each)]
        for interface in interfaces:
            self._bond(interface)
        for interface in interfaces:
            self._stack(interface)
            self._bridge_port(interface)
            self._routed(interface)
        if _PEERLINK in self._devices and f"{_PEERLINK}.{_PEERLINK_VLAN}" not in self._devices:
            cited = root / "interface" / _PEERLINK
            self._add(f"{_PEERLINK}.{_PEERLINK_VLAN}", "vlan", cited, parent=_PEERLINK, vlan=_PEERLINK_VLAN)
        self._tunnels()
        if self._is_mlag:
            note(self._switch, self._mlag, WITHOUT_CLAGD)

    def _add(self, name: str, kind: Any, setting: Setting, **fields: Any) -> Device:
        if name not in self._devices:
            mtu = None if kind in ("loopback", "vrf") else DEFAULT_MTU
            self._devices[name] = Device(name, kind, setting.origin, **{"mtu": mtu, **fields})
        elif self._devices[name].kind != kind:
            raise setting.error(f"{name} is already the name of a {self._devices[name].kind}")
        return self._devices[name]

    def _vrf(self, named: Setting) -> str:
        return self._add(named.name, "vrf", named).name

    def _bridge(self, name: str, setting: Setting) -> Device:
        given = ((self._root / "bridge domain").child(name) / "mac-address").value
        return self._add(name, "bridge", setting, vlan_aware=True, mac=given.mac if given else self._mac)

    def _interface(self, interface: Setting) -> bool:
        """Add an interface, without what ties it to others. Return whether it became a device."""
        name, given = interface.name, (interface / "type").value
        vrf = first(interface / "ip vrf", interface / "vrf")
        if vrf.word == MANAGEMENT_VRF or re.fullmatch(r"eth[0-9]+", name):
            if vrf and vrf.word != MANAGEMENT_VRF:
                note(self._switch, vrf, "the management port is left out, and so is the route to its subnet")
            if not name.startswith("swp"):
                interface.skip()
                return False
        if given and given.word not in _KINDS:
            given.is_read = False
            return False
        device = self._add(name, _KINDS[given.word] if given else _kind(interface), interface)
        link = interface / "link"
        if state := (link / "state").value:
            if state.word not in ("up", "down"):
                raise state.error("write up or down")
            _put(device, "up", state.word == "up", state)
        if mtu := (link / "mtu").value:
            _put(device, "mtu", mtu.number(552, 65536), mtu)
        if mac := (link / "mac-address").value:
            _put(device, "mac", mac.mac, mac)
        if speed := (link / "speed").value:
            _put(device, "speed", _speed(speed.word, speed), speed)
        if device.kind == "port":
            self._breakout(device, interface)
            if fec := (link / "fec").value:
                _put(device, "fec", fec.word, fec)
                device.negotiates = bool((link / "auto-negotiate").flag)
        return True

    def _breakout(self, device: Device, interface: Setting) -> None:
        """A port that is broken out is gone, and its parts take its place."""
        if (mode := (interface / "link breakout").choice) and _parts(mode) != 1:
            _put(device, "up", False, mode)
        (mode / "lanes-per-port").skip()
        if part := re.fullmatch(r"(swp[0-9]+)s([0-9]+)", device.name):
            whole = (self._root / "interface" / part[1] / "link breakout").choice
            if whole and (_parts(whole) == 1 or int(part[2]) >= _parts(whole)):
                _put(device, "up", False, whole)
            elif whole and not device.speed and (speed := whole.word.partition("x")[2]):
                _put(device, "speed", _speed(speed, whole), whole)

    def _bond(self, interface: Setting) -> None:
        device, bond = self._devices[interface.word], interface / "bond"
        if device.kind != "bond":
            return
        for member in bond / "member":
            port = self._add(member.name, "port", member)
            if port.master:
                raise member.error(f"{port.name} is already a member of {port.master}")
            _put(port, "master", device.name, member)
            _put(port, "mtu", device.mtu, (interface / "link mtu").value)
        if mode := (bond / "mode").value:
            mode.is_read = mode.word in _BOND_MODES
            _put(device, "bond_mode", _BOND_MODES.get(mode.word, device.bond_mode), mode)
        if (bond / "lacp-bypass").flag:
            _put(device, "lacp_bypass", True, (bond / "lacp-bypass").value)
        is_multihomed = (self._root / "evpn multihoming").enabled(default=False)
        if is_multihomed and (interface / "evpn multihoming segment").enabled():
            if mac := segment_mac(interface, self._root):
                _put(device, "system_mac", mac.mac, mac)
        elif self._is_mlag and (bond / "mlag").enabled():
            _put(device, "system_mac", *self._shared_mac(self._mlag / "mac-address"))
            if identifier := (bond / "mlag id").value:
                _put(device, "mlag_id", identifier.number(1, 65535), identifier)
        device.is_peer_link = self._is_mlag and device.name == _PEERLINK
        (bond / "mlag").skip()

    def _shared_mac(self, *preferred: Setting) -> tuple[str, Setting]:
        """The MAC that both switches of an MLAG pair use."""
        system = self._root / "system global"
        if mac := first(*preferred, system / "anycast-mac", self._mlag / "mac-address"):
            return mac.mac, mac
        if number := (system / "anycast-id").value:
            return "44:38:39:ff:" + number.number(1, 65535).to_bytes(2).hex(":"), number
        raise self._mlag.error("MLAG needs `mlag mac-address`, or `system global anycast-mac` or `anycast-id`")

    def _stack(self, interface: Setting) -> None:
        """Put an SVI on its bridge, or a sub-interface on its port."""
        device = self._devices[interface.word]
        if device.kind != "vlan":
            return
        parent, dot, _ = device.name.rpartition(".")
        base, vlan = (interface / "base-interface").value, (interface / "vlan").value
        digits = re.search(r"[0-9]+$", device.name)
        if not vlan and not (digits and 1 <= int(digits[0]) <= 4094):
            raise interface.error("this interface needs a `vlan` from 1 to 4094")
        _put(device, "vlan", _vlan(vlan) if vlan or not digits else int(digits[0]), vlan)
        _put(device, "parent", parent := base.name if base else parent if dot else _BRIDGE, base)
        if parent not in self._devices:
            self._add(parent, "port", interface) if dot else self._bridge(parent, interface)
        below = self._devices[parent]
        if below.kind == "bridge":
            below.tagged[device.vlan or 0] = interface.origin
            device.mac = device.mac or below.mac
        if "mtu" not in device.origins:
            device.mtu = below.mtu

    def _bridge_port(self, interface: Setting) -> None:
        device, port = self._devices[interface.word], (interface / "bridge domain").choice
        if not port and device.name != _PEERLINK:
            return
        if len(domains := list(interface / "bridge domain")) > 1:
            raise domains[1].error("an interface can be in only one bridge")
        if device.master:
            raise port.error(f"{device.name} is a member of {device.master}, so it cannot be in a bridge too")
        bridge = self._bridge(port.name if port else _BRIDGE, port)
        domain = self._root / "bridge domain" / bridge.name
        _put(device, "master", bridge.name, port)
        if (guard := port / "stp bpdu-guard").flag:
            _put(device, "guards_bpdus", True, guard.value)
        device.filters_bpdus = bool((port / "stp bpdu-filter").flag)
        bridge.filters_bpdus = (domain / "stp state").value.word in ("down", "disabled")
        own = list(port / "vlan")
        choices = [each.choice for each in (port / "untagged", domain / "untagged")]
        if access := (port / "access").value:
            _put(device, "untagged", _vlan(access), access)
            return
        native = next((each for each in choices if each and each.word != "auto"), port.child(""))
        _put(device, "untagged", None if native.word == "none" else _vlan(native) if native else 1, native)
        vlans = own if own and all(each.word != "all" for each in own) else domain / "vlan"
        numbers = {_vlan(each): each.origin for each in vlans if each.word != "none"}
        device.tagged = {number: origin for number, origin in numbers.items() if number != device.untagged}

    def _routed(self, interface: Setting) -> None:
        device = self._devices[interface.word]
        vrf = first(interface / "ip vrf", interface / "vrf")
        if vrf and vrf.word != "default":
            if device.master:
                raise vrf.error(f"{device.name} is in {device.master}, so it cannot be in a VRF too")
            _put(device, "master", self._vrf(vrf), vrf)
        self._addresses(device, interface)
        self._gateway(device, interface)
        commands = self._switch.commands
        for family in _FAMILIES:
            for via in interface / family / "gateway":
                table = f" vrf {device.master}" if vrf and device.master else ""
                route = f"default via {via.address} dev {device.name} proto kernel onlink{table}"
                commands.append(line(f"ip route add {route}", via))
        for holder in (interface / "ip", interface):
            for path, sysctl in _SYSCTLS_IF_OFF.items():
                if (holder / path).flag is False:
                    commands.append(line(f"sysctl -w {sysctl.format(device.name)}", (holder / path).value))
            if not (holder / "ipv6").enabled(default=True):
                commands.append(line(f"sysctl -w net/ipv6/conf/{device.name}/disable_ipv6=1", (holder / "ipv6").switch))

    @staticmethod
    def _addresses(device: Device, holder: Setting) -> None:
        for family in _FAMILIES:
            for address in holder / family / "address":
                if address.word.startswith("dhcp"):
                    address.is_read = False
                elif not address.prefix.startswith(("127.", "::1/")):
                    device.addresses[address.prefix] = address.origin

    def _gateway(self, device: Device, interface: Setting) -> None:
        """VRR: the anycast gateway is a macvlan on the SVI."""
        system = self._root / "system global"
        fabric_mac, fabric_id = (system / "fabric-mac").value, (system / "fabric-id").value
        gateways: dict[str, Device] = {}
        for vrr in (interface / family / "vrr" for family in _FAMILIES):
            if not (self._root / "router vrr").enabled(default=True) or not vrr.enabled() or not vrr / "address":
                vrr.skip()
                continue
            own_mac, own_id = (vrr / "mac-address").value, (vrr / "mac-id").value
            cited = own_mac or own_id or fabric_mac or fabric_id
            is_whole = cited and cited in (own_mac, fabric_mac)
            mac = cited.mac if is_whole else f"00:00:5e:00:01:{cited.number(1, 255) if cited else 1:02x}"
            if mac not in gateways:
                gateways[mac] = self._macvlan(device, len(gateways), mac, cited or vrr, vrr)
            states = [each for key in ("state", "vrr-state") if (each := (vrr / key).choice).word in ("up", "down")]
            if states:
                _put(gateways[mac], "up", states[-1].word == "up", states[-1])
            gateways[mac].addresses |= {each.prefix: each.origin for each in vrr / "address"}

    def _macvlan(self, parent: Device, index: int, mac: str, mac_setting: Setting, setting: Setting) -> Device:
        name = f"{parent.name.replace('.', '-')[:12]}-v{index}"
        device = self._add(name, "macvlan", setting, parent=parent.name, master=parent.master, mtu=parent.mtu)
        _put(device, "mac", mac, mac_setting)
        return device

    def _tunnels(self) -> None:
        """Cumulus has one VXLAN device for all VNIs. FRR 8.4 cannot read that, so each VNI gets its own."""
        root, nve = self._root, self._root / "nve vxlan"
        domains = list(root / "bridge domain")
        layer2 = [(domain, vlan) for domain in domains for vlan in domain / "vlan" if _vlan(vlan) and vlan / "vni"]
        layer3 = [vrf for vrf in root / "vrf" if (vrf / "evpn").enabled() and (vrf / "evpn vni").children]
        offsets = {domain.word: (domain / "vlan-vni-offset").value for domain in domains}
        if not nve.active(default=True) or not (layer2 or layer3):
            for setting in (nve, *(vlan / "vni" for _, vlan in layer2), *(vrf / "evpn vlan" for vrf in layer3)):
                setting.skip()
            return
        shared = (nve / "mlag shared-address").value
        if shared and self._is_mlag:
            self._devices["lo"].addresses[shared.prefix] = shared.origin
        for domain, vlan in layer2:
            vni, offset = (vlan / "vni").choice, offsets[domain.word]
            automatic = _vlan(vlan) + (offset.number(0, 16773120) if offset else 0)
            tunnel = self._tunnel(vni, automatic, domain.word, _vlan(vlan))
            tunnel.suppresses_arp = (nve / "arp-nd-suppress").flag is not False
            if not (vni / "flooding").enabled(default=True):
                (vni / "flooding").switch.is_read = False
            lists = [list(each / "flooding head-end-replication") for each in (vni, nve)]
            if remotes := [each for each in lists[0] or lists[1] if each.word != "evpn"]:
                _put(tunnel, "remotes", tuple(each.address for each in remotes), remotes[0])
        for vrf in layer3:
            self._layer3(vrf)

    def _tunnel(self, vni: Setting, automatic: int, bridge: str, vlan: int) -> Device:
        nve = self._root / "nve vxlan"
        number = automatic if vni.word == "auto" else vni.number(1, 2**24 - 1)
        if other := self._devices.get(f"vni{number}"):
            raise vni.error(f"line {other.origin.line} already uses this VNI")
        device = self._add(f"vni{number}", "vxlan", vni, vni=number, master=bridge, untagged=vlan)
        source, shared = (nve / "source address").value, (nve / "mlag shared-address").value
        if local := shared if shared and self._is_mlag else source:
            _put(device, "local", local.address, local)
        elif own := [each for each in self._devices["lo"].addresses.items() if ":" not in each[0]]:
            device.local, device.origins["local"] = own[0][0].partition("/")[0], own[0][1]
        else:
            raise vni.error("VXLAN needs `nve vxlan source address`, or an address on lo")
        if mtu := (nve / "mtu").value:
            _put(device, "mtu", mtu.number(552, 65536), mtu)
        return device

    def _layer3(self, vrf: Setting) -> None:
        vni, given = (vrf / "evpn vni").choice, (vrf / "evpn vlan").value
        bridge = self._bridge(_L3_BRIDGE, vni)
        # The VLAN never leaves the switch. Deriving it from the name keeps it the same when other VRFs come and go.
        vlan = _vlan(given) if given else 2 + zlib.crc32(vrf.word.encode()) % 4000
        while vlan in bridge.tagged:
            vlan = vlan % 4093 + 1
        bridge.tagged[vlan] = (given or vni).origin
        self._tunnel(vni, 0, bridge.name, vlan)
        master = None if vrf.word == "default" else vrf.word
        svi = self._add(f"vlan{vlan}_l3", "vlan", vni, parent=bridge.name, vlan=vlan, master=master, mac=bridge.mac)
        if self._is_mlag:
            self._macvlan(svi, 0, *self._shared_mac(), vni)


def _kind(interface: Setting) -> str:
    """`nv set` infers the type from the name."""
    name = interface.word
    if name == "lo":
        return "loopback"
    if "." in name or re.fullmatch(r"vlan[0-9]+", name):
        return "vlan"
    if interface / "bond" or name.startswith(("bond", _PEERLINK)):
        return "bond"
    if not name.startswith("swp"):
        raise interface.error("NVUE cannot tell this interface's type from its name; set its `type`")
    return "port"


def _parts(mode: Setting) -> int:
    if count := re.fullmatch(r"([1248])x([0-9]+G)?", mode.word):
        return int(count[1])
    if mode.word not in ("disabled", "loopback"):
        raise mode.error("write 1x, 2x, 4x, 8x or disabled")
    return 0


def _speed(text: str, setting: Setting) -> int:
    try:
        return parse_speed(text)
    except ValueError:
        raise setting.error("this is not a speed, such as 100G") from None
