"""The Linux devices that SONiC makes from its tables of ports, VLANs, VRFs and tunnels."""

import hashlib
import re
from typing import Any

from ..switch import Device, Line, Switch
from .accounting import note
from .tables import Item

DEFAULT_MTU = 9100
BRIDGE = "Bridge"
MANAGEMENT_VRF = "mgmt"

_ROUTED = ("INTERFACE", "PORTCHANNEL_INTERFACE", "VLAN_INTERFACE", "LOOPBACK_INTERFACE", "VLAN_SUB_INTERFACE")
_SHORT_NAMES = {"Eth": "Ethernet", "Po": "PortChannel"}


def _put(device: Device, key: str, value: object, item: Item) -> None:
    setattr(device, key, value)
    device.origins[key] = item.origin


def _derived_mac(*words: str) -> str:
    """A MAC that the files do not give. It is the same in every run."""
    return "02:" + hashlib.sha256(" ".join(words).encode()).digest()[:5].hex(":")


class Devices:
    """Adds the devices to a switch."""

    def __init__(self, root: Item, switch: Switch) -> None:
        self._root, self._switch, self._devices = root, switch, switch.devices
        given = root / "DEVICE_METADATA" / "localhost" / "mac"
        self._mac = given.mac if given.text.lower() not in ("", "none") else _derived_mac(switch.name)

    def add_all(self) -> None:
        root = self._root
        self._devices["lo"] = Device("lo", "loopback", (root / "DEVICE_METADATA").origin)
        for entry in root / "VRF":
            if entry.key in ("default", MANAGEMENT_VRF):
                entry.skip()
            else:
                self._add(entry, "vrf")
        for entry in root / "PORT":
            self._port(entry)
        self._bonds()
        self._vlans()
        for entry in root / "LOOPBACK":
            self._link(self._add(entry, "dummy"), entry, up=True)
        for table in _ROUTED:
            self._routed(root / table)
        self._gateways()
        self._tunnels()
        for domain in root / "MCLAG_DOMAIN":
            self._mclag(domain)
        for entry in root / "NEIGH":
            self._neighbor(entry)

    def _add(self, entry: Item, kind: Any, name: str = "", **fields: Any) -> Device:
        name = entry.holding(name or entry.key).name
        if self._devices.setdefault(name, Device(name, kind, entry.origin, **fields)).kind != kind:
            raise entry.error(f"{name} is already the name of a {self._devices[name].kind}")
        return self._devices[name]

    def _find(self, named: Item, *kinds: str) -> Device | None:
        """SONiC waits for a device that no table defines, so what refers to one never takes effect."""
        device = self._devices.get(named.text)
        if device and device.kind in kinds:
            return device
        cited = named.holding("") if named.text in named.key else named
        if not device and "port" in kinds and re.fullmatch(r"Ethernet[0-9]+", named.text):
            # A file with no PORT at all is loaded on top of the platform's ports.
            if self._root / "PORT":
                why = f"PORT lacks {named.text}, so SONiC would ignore this; the rest is checked as if it were there"
                note(self._switch, cited, why)
            return self._add(cited, "port", named.text, mtu=DEFAULT_MTU)
        note(self._switch, cited, f"no table defines {named.text} as a {' or '.join(kinds)}, so SONiC ignores this")
        return None

    @staticmethod
    def _link(device: Device, entry: Item, *, up: bool) -> None:
        status = entry / "admin_status"
        _put(device, "up", status.flag(default=up), status or entry)
        if mtu := entry / "mtu":
            _put(device, "mtu", mtu.number(68, 65535), mtu)

    def _port(self, entry: Item) -> None:
        """A port that is broken out is already several entries."""
        device = self._add(entry, "port", mtu=DEFAULT_MTU)
        self._link(device, entry, up=False)
        if (speed := entry / "speed").text:
            _put(device, "speed", speed.number(1, 10**7) * 10**6, speed)
        if (fec := entry / "fec").text:
            _put(device, "fec", fec.text, fec)
            device.negotiates = (entry / "autoneg").text.lower() in ("on", "1", "true")
        if alias := (entry / "alias").text:
            device.aliases = (alias,)

    def _bonds(self) -> None:
        members = [tuple(entry.parts(2)) for entry in self._root / "PORTCHANNEL_MEMBER"]
        for entry in self._root / "PORTCHANNEL":
            bond = self._add(entry, "bond", mtu=DEFAULT_MTU)
            self._link(bond, entry, up=False)
            if least := entry / "min_links":
                _put(bond, "min_links", max(1, least.number(0, 1024)), least)
            if (fallback := entry / "fallback").flag():
                _put(bond, "lacp_bypass", True, fallback)
            if (static := entry / "static").flag():
                _put(bond, "bond_mode", "balance-xor", static)
            if (mac := entry / "system_mac").text:
                _put(bond, "system_mac", mac.mac, mac)
            self._copied_members(entry, "PORTCHANNEL_MEMBER")
        for named, member in members:
            if (master := self._find(named, "bond")) and (port := self._find(member, "port")):
                self._enslave(port, master, member.holding(""))
                _put(port, "mtu", master.mtu, self._root / "PORTCHANNEL" / master.name / "mtu" or member.holding(""))

    def _copied_members(self, entry: Item, table: str) -> None:
        """Older releases keep a list of members for show. Only the members' own table counts."""
        for member in (entry / "members").values:
            if f"{entry.key}|{member.text}" not in (self._root / table).children:
                note(self._switch, member, f"SONiC takes members only from {table}, which lacks this", harmless=True)

    @staticmethod
    def _enslave(device: Device, master: Device, item: Item) -> None:
        if device.master not in (None, master.name):
            where = device.origins["master"].line
            raise item.error(f"line {where} puts {device.name} in {device.master}, so it cannot be in {master.name}")
        if not device.master:
            _put(device, "master", master.name, item)

    def _vlans(self) -> None:
        for entry in self._root / "VLAN":
            if not re.fullmatch(r"Vlan[0-9]+", entry.key):
                raise entry.error("a VLAN is named by its number, as Vlan10 is")
            vlan = entry.holding(entry.key[4:]).number(1, 4094)
            if (given := entry / "vlanid") and given.number(1, 4094) != vlan:
                note(self._switch, given, f"SONiC takes the VLAN from the name, so it is {vlan}", harmless=True)
            bridge = self._add(entry, "bridge", BRIDGE, vlan_aware=True, mac=self._mac, mtu=DEFAULT_MTU)
            bridge.tagged[vlan] = entry.origin
            svi = self._add(entry, "vlan", parent=BRIDGE, vlan=vlan, mac=self._mac, mtu=DEFAULT_MTU)
            self._link(svi, entry, up=True)
            bridge.mtu = max(bridge.mtu or 0, svi.mtu or 0)
            if (mac := entry / "mac").text:
                _put(svi, "mac", mac.mac, mac)
            self._copied_members(entry, "VLAN_MEMBER")
        for entry in self._root / "VLAN_MEMBER":
            named, member = entry.parts(2)
            mode = (entry / "tagging_mode").choice("untagged", "tagged", "priority_tagged")
            if not (found := self._find(named, "vlan")) or not (port := self._find(member, "port", "bond")):
                continue
            self._enslave(port, self._devices[BRIDGE], entry)
            if mode == "tagged":
                port.tagged[found.vlan or 0] = entry.origin
            elif port.untagged:
                raise entry.error(f"line {port.origins['untagged'].line} gives this port another untagged VLAN")
            else:
                _put(port, "untagged", found.vlan, entry)

    def _routed(self, table: Item) -> None:
        for entry in table:
            named, *address = entry.parts(1, 2)
            if not (device := self._interface(table, entry, named)):
                entry.skip()
            elif not address:
                self._attributes(device, entry)
            elif self._root / "VERSIONS" and not any(self._root / each / device.name for each in _ROUTED):
                # SONiC adds the missing entry only to a file that is too old to have a version.
                note(self._switch, entry, f"SONiC ignores this address, as {table.key} has no entry {device.name!r}")
            else:
                device.addresses[str(address[0].prefix)] = entry.origin
                if (vrf := entry / "vrf_name").text not in ("", device.master or "default"):
                    note(self._switch, vrf, f"SONiC takes the VRF only from the entry {device.name!r}")

    def _interface(self, table: Item, entry: Item, named: Item) -> Device | None:
        """SONiC goes by the name, whichever table has it."""
        if table.key == "LOOPBACK_INTERFACE" or re.fullmatch(r"Loopback[0-9]+", named.text):
            return self._devices["lo"] if named.text == "lo" else self._add(entry, "dummy", named.text)
        if table.key != "VLAN_SUB_INTERFACE" and "." not in named.text:
            device = self._find(named, *(("vlan",) if named.text.startswith("Vlan") else ("port", "bond")))
            if device and device.master and self._devices[device.master].kind != "vrf":
                where = device.origins["master"].line
                raise entry.error(f"line {where} makes {device.name} a member, so it cannot be routed too")
            return device
        if not (parts := re.fullmatch(r"([A-Za-z]+)([0-9]+)\.([0-9]+)", named.text)):
            raise entry.error("a sub-interface is named as Ethernet0.10 or Eth0.10 is")
        parent = self._find(named.holding(_SHORT_NAMES.get(parts[1], parts[1]) + parts[2]), "port", "bond")
        vlan = table / named.text / "vlan"
        if parts[1] in _SHORT_NAMES and not vlan:
            note(self._switch, entry, "SONiC does not make a sub-interface with a short name until it has a `vlan`")
            return None
        if not parent:
            return None
        device = self._add(entry, "vlan", named.text, parent=parent.name, mtu=parent.mtu)
        number = vlan or named.holding(parts[3])
        _put(device, "vlan", number.number(1, 4094), vlan or table / named.text or entry)
        return device

    def _attributes(self, device: Device, entry: Item) -> None:
        if device.kind == "dummy" or "." in device.name:
            self._link(device, entry, up=device.up)
            if device.parent:
                device.mtu = min(device.mtu or 0, self._devices[device.parent].mtu or 0)
        if (named := entry / "vrf_name").text not in ("", "default") and (vrf := self._find(named, "vrf")):
            self._enslave(device, vrf, named)
        if (mac := entry / "mac_addr").text and int(mac.mac.replace(":", ""), 16):
            _put(device, "mac", mac.mac, mac)
        (entry / "ipv6_use_link_local_only").flag()
        if (proxy := entry / "proxy_arp").flag():
            self._switch.commands.append(Line(f"sysctl -w net/ipv4/conf/{device.name}/proxy_arp=1", proxy.origin))
        if (donor := entry / "unnumbered").text and self._root / "LOOPBACK_INTERFACE":
            for other in self._root / "LOOPBACK_INTERFACE":
                name, *address = other.parts(1, 2)
                if name.text == donor.text and address and address[0].prefix.version == 4:
                    device.addresses[f"{address[0].prefix.ip}/32"] = donor.origin

    def _gateways(self) -> None:
        """Static anycast gateways. The community's SONiC marks a VLAN interface, and vendors' list the addresses."""
        root = self._root
        macs = [
            entry / key for table in ("SAG", "SAG_GLOBAL") for entry in root / table for key in ("gateway_mac", "gwmac")
        ]
        mac = next((each for each in macs if each.text), None)
        for entry in root / "VLAN_INTERFACE":
            if (entry / "static_anycast_gateway").flag() and mac and entry.key in self._devices:
                _put(self._devices[entry.key], "mac", mac.mac, mac)
        switches = {family: root / "SAG_GLOBAL" / "IP" / family for family in ("IPv4", "IPv6")}
        listed = [entry for entry in root / "SAG" if "|" in entry.key]
        has_own = {name for name, device in self._devices.items() if device.addresses}
        for entry in listed:
            named, family = entry.parts(2)
            addresses = (entry / "gwip").values
            svi = self._find(named, "vlan")
            if not svi or (family.text in switches and not switches[family.text].flag(default=True)):
                continue
            if not mac:
                note(self._switch, entry, "SONiC does not make an anycast gateway until SAG_GLOBAL gives its MAC")
                continue
            gateway = svi
            if svi.name in has_own:
                gateway = self._add(entry, "macvlan", f"sag{svi.vlan}", parent=svi.name, master=svi.master, mtu=svi.mtu)
                self._switch.sysctls["net.ipv4.conf.all.arp_ignore"] = "1"
            _put(gateway, "mac", mac.mac, mac)
            gateway.addresses |= {str(each.prefix): each.origin for each in addresses}

    def _tunnels(self) -> None:
        root = self._root
        sources = {(entry / "source_vtep").text for name in ("VXLAN_EVPN_NVO", "EVPN_NVO") for entry in root / name}
        for tunnel in root / "VXLAN_TUNNEL":
            for key in ("src_ip", "dst_ip"):
                (tunnel / key).skip()
        suppressed = {entry.key: entry / "suppress" for entry in root / "SUPPRESS_VLAN_NEIGH"}
        used: dict[int, Item] = {}
        for entry in root / "VXLAN_TUNNEL_MAP":
            tunnel, vni = root / "VXLAN_TUNNEL" / entry.parts(2)[0].text, entry / "vni"
            svi = self._find(entry / "vlan", "vlan")
            if not tunnel:
                note(self._switch, entry, f"VXLAN_TUNNEL has no {tunnel.key}, so SONiC ignores this")
            if not tunnel or not svi:
                continue
            if (other := used.setdefault(number := vni.number(1, 2**24 - 1), vni)) is not vni:
                raise vni.error(f"line {other.line} already uses this VNI")
            name = f"{tunnel.key}-{svi.vlan}"
            name = name if len(name) <= 15 else f"vtep-{svi.vlan}"
            if name in self._devices:
                raise entry.error(f"line {self._devices[name].origin.line} already gives {svi.name} a VNI")
            device = self._add(vni, "vxlan", name, master=BRIDGE, untagged=svi.vlan, mtu=DEFAULT_MTU)
            _put(device, "vni", number, vni)
            _put(device, "local", (tunnel / "src_ip").address, tunnel / "src_ip")
            if (remote := tunnel / "dst_ip").text:
                _put(device, "remotes", (remote.address,), remote)
            elif tunnel.key not in sources:
                note(self._switch, tunnel, "no VXLAN_EVPN_NVO names this tunnel, so SONiC would not use EVPN's routes")
            if svi.name in suppressed and suppressed[svi.name].flag():
                _put(device, "suppresses_arp", True, suppressed[svi.name])

    def _mclag(self, domain: Item) -> None:
        """The two switches agree on one LACP system ID for a port channel only if their settings mirror each other."""
        root = self._root
        ends = sorted((domain / key).address for key in ("source_ip", "peer_ip"))
        given = [(domain / key).text.lower() for key in ("mclag_system_mac", "mclag_system_id")]
        pair = (domain.key, *ends, *given)
        vlans: set[int | None] = set()
        for entry in root / "MCLAG_INTERFACE":
            number, named = entry.parts(2)
            if not root / "MCLAG_DOMAIN" / number.text:
                note(self._switch, entry, f"MCLAG_DOMAIN has no {number.text}, so SONiC ignores this")
            elif number.text == domain.key and (bond := self._find(named, "bond")):
                _put(bond, "system_mac", _derived_mac(*pair, bond.name), entry)
                vlans |= {*bond.tagged, bond.untagged}
        # Routed traffic for the pair's tunnel address may arrive at either switch, so both need one router MAC.
        routed = {(entry / "vni").text for entry in root / "VRF"}
        vlans |= {each.untagged for each in self._devices.values() if each.vni and str(each.vni) in routed}
        unique = {entry.key for entry in root / "MCLAG_UNIQUE_IP" if (entry / "unique_ip").flag()}
        gateway = next((mac for entry in root / "MCLAG_GW_MAC" for mac in entry.parts()[-1:]), domain / "gateway_mac")
        for svi in self._devices.values():
            if svi.parent == BRIDGE and svi.vlan in vlans and svi.name not in unique and "mac" not in svi.origins:
                _put(svi, "mac", gateway.mac if gateway.text else _derived_mac(*pair), domain)
        link = self._find(domain / "peer_link", "port", "bond") if (domain / "peer_link").text else None
        if link and link.master == BRIDGE:
            _put(link, "is_peer_link", True, domain / "peer_link")
        why = "iccpd does not run: the pair's bonds share a system MAC, but nothing reacts if the peer link fails"
        note(self._switch, domain, why, harmless=True)

    def _neighbor(self, entry: Item) -> None:
        named, address = entry.parts(2)
        (entry / "family").skip()
        if (device := self._find(named, "port", "bond", "vlan")) and (mac := entry / "neigh").text:
            command = f"ip neigh replace {address.address} lladdr {mac.mac} dev {device.name}"
            self._switch.commands.append(Line(command, entry.origin))
