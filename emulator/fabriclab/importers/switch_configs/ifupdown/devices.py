"""The Linux devices that ifupdown2 makes from its stanzas."""

import ipaddress
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ....model.errors import Origin
from ....model.layer2 import VXLAN_PORT
from ..cumulus import MANAGEMENT_VRF, WITHOUT_CLAGD, switch_mac
from ..switch import Device, Line, Omitted, Switch
from .stanzas import MAX_INTERFACES, Attribute, Stanza

MAX_MEMBERSHIPS = 2_000_000
"""Of ports in VLANs, on one switch."""

_BOND_MODES = ("balance-rr", "active-backup", "balance-xor", "broadcast", "802.3ad", "balance-tlb", "balance-alb")
_MAX_VLAN, _MAX_VNI = 4094, 2**24 - 1
_VLAN_NAME = re.compile(r"(?:(.+)\.|vlan)([0-9]+)")
# An attribute, the value that differs from the default, and the kernel's setting for that value.
_SYSCTLS = (
    ("ip-forward", False, "net/ipv4/conf/{}/forwarding=0"),
    ("ip6-forward", False, "net/ipv6/conf/{}/forwarding=0"),
    ("disable-ipv6", True, "net/ipv6/conf/{}/disable_ipv6=1"),
    ("arp-accept", True, "net/ipv4/conf/{}/arp_accept=1"),
)


def _put(device: Device, key: str, value: object, attribute: Attribute) -> None:
    setattr(device, key, value)
    device.origins[key] = attribute.origin


class Devices:
    """Adds the devices to a switch. `defaults` has the values of the attributes that a stanza leaves out."""

    def __init__(self, stanzas: dict[str, Stanza], switch: Switch, defaults: Mapping[str, Attribute]) -> None:
        self._stanzas, self._switch, self._defaults = dict(stanzas), switch, defaults
        self._devices = switch.devices
        self._members: dict[str, list[str]] = defaultdict(list)
        self._memberships = 0
        self._vnis: dict[int, Device] = {}
        peers = (each for each in stanzas.values() if each.has("clagd-peer-ip") and each.is_auto)
        self._clag = next((each for each in peers if not each.has("clagd-enable") or each.is_on("clagd-enable")), None)
        self._bonds = {each.text for stanza in stanzas.values() for each in stanza.all("bond-master")}

    def add_all(self) -> None:
        for stanza in [*self._stanzas.values()]:
            self._add(stanza.name, stanza.origin)
        for stanza in [*self._stanzas.values()]:
            self._enslave(stanza)
        self._bring_up()
        pairs = [(self._devices[name], stanza) for name, stanza in self._stanzas.items()]
        for device, stanza in pairs:
            self._link(device, stanza)
        self._inherit()
        for device, stanza in pairs:
            self._bridge_port(device, stanza)
            self._routed(device, stanza)
        for device, stanza in pairs:
            if device.kind == "vxlan":
                self._tunnel(device, stanza)
        self._pair()

    def _setting(self, stanza: Stanza, key: str) -> Attribute | None:
        default = self._defaults.get(f"{stanza.name} {key}") or self._defaults.get(key)
        return stanza.get(key) or (default and replace(default, origin=stanza.origin))

    def _note(self, attribute: Attribute, why: str, *, harmless: bool = True) -> None:
        self._switch.omitted.append(attribute.omitted(why, harmless=harmless))

    def _add(self, name: str, origin: Origin) -> Device:
        """An interface that another rests on needs no stanza."""
        if name in self._devices:
            return self._devices[name]
        if len(self._devices) >= MAX_INTERFACES:
            raise Attribute("iface", name, origin).error(f"this is past the limit of {MAX_INTERFACES:,} interfaces")
        stanza = self._stanzas.setdefault(name, Stanza(name, origin))
        device = self._devices[name] = Device(name, self._kind(stanza), stanza.origin)
        if device.kind == "bridge":
            device.vlan_aware = (aware := self._setting(stanza, "bridge-vlan-aware")) is not None and aware.flag
        if device.kind == "vlan":
            named, whole = _VLAN_NAME.fullmatch(name), Attribute("iface", name, stanza.origin)
            number = stanza.get("vlan-id") or whole.holding(named[2] if named else "")
            parent = stanza.get("vlan-raw-device") or whole.holding(named[1] or "" if named else "")
            if not (number.text and parent.text):
                raise whole.error("a VLAN interface needs `vlan-raw-device` and `vlan-id`, or a name such as swp1.10")
            _put(device, "vlan", number.number(1, _MAX_VLAN), number)
            _put(device, "parent", parent.name, parent)
        return device

    def _kind(self, stanza: Stanza) -> Any:
        if stanza.name == "lo":
            return "loopback"
        if stanza.all("vrf-table"):
            return "vrf"
        if stanza.has("bridge-ports", "bridge-vlan-aware"):
            return "bridge"
        if stanza.has("bond-slaves", "bond-mode") or stanza.name in self._bonds:
            return "bond"
        if stanza.has("vxlan-id", "bridge-vlan-vni-map"):
            return "vxlan"
        if stanza.has("vlan-raw-device", "vlan-id") or _VLAN_NAME.fullmatch(stanza.name):
            return "vlan"
        if link := stanza.get("link-type"):
            link.is_read = link.text == "dummy"
            return "dummy"
        return "port"

    def _enslave(self, stanza: Stanza) -> None:
        device = self._devices[stanza.name]
        for attribute in filter(None, (stanza.get("bond-slaves"), *stanza.all("bridge-ports"))):
            for name in self._ports(attribute):
                self._join(self._add(name, attribute.origin), device, attribute)
        if bond := stanza.get("bond-master"):
            self._join(device, self._add(bond.name, bond.origin), bond)

    def _join(self, device: Device, master: Device, attribute: Attribute) -> None:
        if device.master not in (None, master.name):
            raise attribute.error(f"{device.name} is already in {device.master}")
        if device.kind in ("loopback", "vrf") or (master.kind != "vrf" and device.kind in ("bridge", master.kind)):
            raise attribute.error(f"{device.name} is a {device.kind}, so it cannot be in a {master.kind}")
        _put(device, "master", master.name, attribute)
        self._members[master.name].append(device.name)

    def _ports(self, attribute: Attribute) -> Iterator[str]:
        mode = ""
        for word in attribute.words():
            if mode == "regex" or word.text == "all":
                why = "this matches ports that only the switch knows; list them, or use `glob`"
                self._note(attribute, why, harmless=False)
            elif mode == "glob":
                yield from word.globbed()
            elif word.text not in ("glob", "regex", "noglob", "noregex", "none"):
                yield word.name
            mode = word.text

    def _bring_up(self) -> None:
        """`ifup -a` brings up each `auto` interface, with what it rests on and its VRF."""
        pending = [*self._devices.values()]
        while pending:
            if (device := pending.pop()).parent and device.parent not in self._devices:
                if not device.name.startswith(f"{device.parent}.") and not device.parent.startswith(("swp", "e")):
                    raise Attribute("", "", device.origins["parent"]).error(f"no stanza makes {device.parent}")
                pending.append(self._add(device.parent, device.origin))
        wanted: set[str] = set()
        names = [name for name, stanza in self._stanzas.items() if stanza.is_auto or name == "lo"]
        while names:
            if (name := names.pop()) in self._devices and name not in wanted:
                wanted.add(name)
                vrf = self._stanzas[name].get("vrf")
                names += filter(None, (self._devices[name].parent, vrf.text if vrf else None, *self._members[name]))
        for name, device in self._devices.items():
            if name not in wanted:
                device.up, why = False, "no `auto` line comes before this, so the interface stays down"
                self._switch.omitted.append(Omitted(f"iface {name}", device.origin, why, False))
            if (down := self._stanzas[name].get("link-down")) and down.flag:
                _put(device, "up", False, down)

    def _link(self, device: Device, stanza: Stanza) -> None:
        is_inherited = device.kind in ("vlan", "loopback", "vrf")
        if mtu := stanza.get("mtu") if is_inherited else self._setting(stanza, "mtu"):
            _put(device, "mtu", mtu.number(68, 65575), mtu)
        if mac := stanza.get("hwaddress"):
            _put(device, "mac", mac.mac, mac)
        elif device.kind == "bridge":
            device.mac = switch_mac(self._switch.name)
        if device.kind == "port" and (speed := stanza.get("link-speed")):
            _put(device, "speed", speed.number(10, 3_200_000) * 10**6, speed)
        if fec := stanza.get("link-fec"):
            _put(device, "fec", fec.text, fec)
            device.negotiates = stanza.is_on("link-autoneg")
        if (guard := stanza.get("mstpctl-bpduguard")) and guard.flag:
            _put(device, "guards_bpdus", True, guard)
        is_off = (stp := stanza.get("bridge-stp")) is not None and stp.text.lower() in ("off", "no")
        device.filters_bpdus = is_off or stanza.is_on("mstpctl-portbpdufilter")
        if device.kind == "bond":
            self._bond(device, stanza)

    def _bond(self, device: Device, stanza: Stanza) -> None:
        if mode := self._setting(stanza, "bond-mode"):
            modes = {word: name for number, name in enumerate(_BOND_MODES) for word in (name, str(number))}
            if mode.text not in modes:
                raise mode.error(f"write one of {', '.join(_BOND_MODES)}")
            _put(device, "bond_mode", modes[mode.text], mode)
        if least := self._setting(stanza, "bond-min-links"):
            _put(device, "min_links", least.number(0, 255) or 1, least)
        if (bypass := stanza.get("bond-lacp-bypass-allow")) and bypass.flag:
            _put(device, "lacp_bypass", True, bypass)
        for mac in filter(None, (stanza.get("bond-ad-actor-system"), stanza.get("es-sys-mac"))):
            if mac.mac != "00:00:00:00:00:00":
                _put(device, "system_mac", mac.mac, mac)
        if self._clag and (identifier := stanza.get("clag-id")) and (number := identifier.number(0, 65535)):
            if not (shared := self._clag.get("clagd-sys-mac")):
                raise identifier.error(f"MLAG needs `clagd-sys-mac` on {self._clag.name}")
            _put(device, "system_mac", shared.mac, shared)
            _put(device, "mlag_id", number, identifier)

    def _inherit(self) -> None:
        """A bond gives its MTU to its members. A VLAN interface takes the MTU and MAC of what it rests on."""
        for device in self._devices.values():
            members = [self._devices[name] for name in self._members[device.name]]
            for member in members if device.kind == "bond" else ():
                member.mtu, member.origins["mtu"] = device.mtu, device.origins.get("mtu", device.origin)
        self._inherit_in_vlans()
        for device in self._devices.values():
            # Where the default is small, the bridge has the lowest MTU of its ports.
            if device.kind == "bridge" and device.mtu == 1500 and not self._stanzas[device.name].has("mtu"):
                device.mtu = min((self._devices[name].mtu or 1500 for name in self._members[device.name]), default=1500)
        self._inherit_in_vlans()

    def _inherit_in_vlans(self) -> None:
        for device in sorted(self._devices.values(), key=lambda each: len(each.name)):
            if device.parent:
                parent = self._devices[device.parent]
                device.mtu = device.mtu if "mtu" in device.origins else parent.mtu
                device.mac = device.mac or (parent.mac if parent.kind == "bridge" else None)
                if parent.vlan_aware and device.vlan:
                    parent.tagged[device.vlan] = device.origin

    def _bridge_port(self, device: Device, stanza: Stanza) -> None:
        if device.vlan_aware:
            vids, native = stanza.get("bridge-vids"), stanza.get("bridge-pvid")
            if vids:
                device.vlans = frozenset([native.number(0, _MAX_VLAN)] if native else []).union(*{*_vlans(vids)})
            device.untagged = 1 if stanza.has("address") else None
        if not device.master or not self._devices[device.master].vlan_aware:
            return
        bridge = self._stanzas[device.master]
        if access := stanza.get("bridge-access"):
            _put(device, "untagged", access.number(1, _MAX_VLAN), access)
            return
        allowed = stanza.get("bridge-allow-untagged")
        native = stanza.get("bridge-pvid") or bridge.get("bridge-pvid") or Attribute("", "1", device.origin)
        if not allowed or allowed.flag:
            _put(device, "untagged", native.number(0, _MAX_VLAN) or None, native)
        if vids := stanza.get("bridge-vids") or bridge.get("bridge-vids"):
            ranges = _vlans(vids)
            self._memberships += sum(map(len, ranges))
            if self._memberships > MAX_MEMBERSHIPS:
                raise vids.error(f"the ports' VLANs add up to more than the limit of {MAX_MEMBERSHIPS:,}")
            device.tagged = {vlan: vids.origin for vlans in ranges for vlan in vlans if vlan != device.untagged}

    def _routed(self, device: Device, stanza: Stanza) -> None:
        if (vrf := stanza.get("vrf")) and vrf.text != "default":
            if vrf.text == MANAGEMENT_VRF:
                self._add(vrf.text, vrf.origin).kind = "vrf"
            if vrf.name not in self._devices or self._devices[vrf.name].kind != "vrf":
                why = f"no stanza with `vrf-table` makes {vrf.name}, so {device.name} stays in the default VRF"
                self._note(vrf, why, harmless=False)
            else:
                self._join(device, self._devices[vrf.name], vrf)
        if device.master and self._devices[device.master].kind != "vrf":
            for address in stanza.all("address"):
                self._note(address, f"ifupdown2 ignores this, because {device.name} is in {device.master}")
            stanza.all("netmask", "ipv6-addrgen")
            return
        self._addresses(device, stanza)
        for index, virtual in enumerate(stanza.all("address-virtual")):
            mac, *addresses = virtual.words()
            name = f"{device.name[:13].replace('.', '-')}-v{index}"
            gateway = Device(name, "macvlan", virtual.origin, up=device.up, mtu=device.mtu, mac=mac.mac)
            gateway.parent, gateway.master = device.name, device.master
            gateway.addresses = {each.prefix: each.origin for each in addresses}
            self._devices[name] = gateway
        commands = [*_commands(device, stanza)]
        self._switch.commands += commands if device.up else []

    @staticmethod
    def _addresses(device: Device, stanza: Stanza) -> None:
        """A `netmask` belongs to the address above it."""
        addresses: list[Attribute] = []
        for each in stanza.all("address", "netmask"):
            if each.key == "address":
                addresses.append(each)
            elif addresses and "/" not in addresses[-1].text:
                addresses[-1] = addresses[-1].holding(f"{addresses[-1].text}/{each.text}")
        for address in addresses:
            if not address.prefix.startswith(("127.", "::1/")):
                device.addresses[address.prefix] = address.origin

    def _tunnel(self, device: Device, stanza: Stanza) -> None:
        loopback = self._stanzas.get("lo") or stanza
        own = [each.get("vxlan-local-tunnelip") for each in (stanza, loopback)]
        if local := self._anycast_address() or own[0] or own[1]:
            _put(device, "local", local.address, local)
        if (port := stanza.get("vxlan-port")) and port.number(1, 65535) != VXLAN_PORT:
            self._note(port, f"the lab's tunnels use port {VXLAN_PORT}", harmless=False)
        suppress = self._setting(stanza, "bridge-arp-nd-suppress")
        device.suppresses_arp = suppress is not None and suppress.flag
        if remotes := [word for each in stanza.all("vxlan-remoteip") for word in each.words()]:
            _put(device, "remotes", tuple(each.address for each in remotes), remotes[0])
        if vni := stanza.get("vxlan-id"):
            device.origin = vni.origin
            self._claim(device, vni.number(1, _MAX_VNI), vni)
            return
        # FRR 8.4 cannot read one device for all VNIs, so each gets its own.
        del self._devices[device.name]
        floods = list(_flood_lists(stanza))
        for vlan, number, attribute in _vnis(stanza):
            each = replace(device, name=f"vni{number}", origin=attribute.origin, tagged={}, origins={**device.origins})
            _put(each, "untagged", vlan, attribute)
            self._claim(each, number, attribute)
            each.remotes += tuple(address for vnis, address in floods if number in vnis)
            if self._devices.setdefault(each.name, each) is not each:
                raise attribute.error(f"the lab needs the name {each.name} for this VNI; rename that interface")

    def _claim(self, device: Device, vni: int, attribute: Attribute) -> None:
        if device.up and (other := self._vnis.setdefault(vni, device)) is not device:
            raise attribute.error(f"line {other.origin.line} already uses the VNI {vni}")
        device.vni = vni

    def _anycast_address(self) -> Attribute | None:
        return self._stanzas["lo"].get("clagd-vxlan-anycast-ip") if self._clag and "lo" in self._stanzas else None

    def _pair(self) -> None:
        if not self._clag or not (peer := self._clag.get("clagd-peer-ip")):
            return
        if self._kind(self._clag) == "vxlan":
            raise peer.error("this belongs on the peer link's VLAN interface, such as peerlink.4094")
        self._note(peer, WITHOUT_CLAGD)
        if shared := self._anycast_address():
            self._devices["lo"].addresses.setdefault(shared.prefix, shared.origin)
        self._devices[self._devices[self._clag.name].parent or self._clag.name].is_peer_link = True


def _commands(device: Device, stanza: Stanza) -> Iterator[Line]:
    for key, value, sysctl in _SYSCTLS:
        if (given := stanza.get(key)) and given.flag == value:
            yield Line(f"sysctl -w {sysctl.format(device.name)}", given.origin)
    if (generated := stanza.get("ipv6-addrgen")) and not generated.flag:
        yield Line(f"ip link set dev {device.name} addrgenmode none", generated.origin)
        yield Line(f"ip -6 address flush dev {device.name} scope link to fe80::/64 permanent", generated.origin)
    for via in stanza.all("gateway"):
        table = f" vrf {device.master}" if device.master else ""
        yield Line(
            f"ip route append default via {via.address} dev {device.name} proto kernel onlink{table}", via.origin
        )


def _vlans(attribute: Attribute) -> list[range]:
    return [word.numbers(_MAX_VLAN) for word in attribute.holding(attribute.text.replace(",", " ")).words()]


def _vnis(stanza: Stanza) -> Iterator[tuple[int, int, Attribute]]:
    """`10=1010`, `10-12=1010-1012`, `10=auto` and `10=auto+1000` each map VLANs to VNIs."""
    for attribute in stanza.all("bridge-vlan-vni-map"):
        for word in attribute.words():
            left, _, right = word.text.partition("=")
            vlans = word.holding(left).numbers(_MAX_VLAN)
            if automatic := re.fullmatch(r"auto([+-][0-9]{1,8})?", right):
                right = f"{vlans[0] + int(automatic[1] or 0)}-{vlans[-1] + int(automatic[1] or 0)}"
            if len(vnis := word.holding(right).numbers(_MAX_VNI)) != len(vlans):
                raise attribute.error(f"{word.text} needs as many VNIs as VLANs")
            yield from ((vlan, vni, attribute) for vlan, vni in zip(vlans, vnis, strict=True))


def _flood_lists(stanza: Stanza) -> Iterator[tuple[range, str]]:
    """`10-12=10.0.0.2,10.0.0.5-10.0.0.7` gives VNIs their remote ends."""
    for word in (word for attribute in stanza.all("vxlan-remoteip-map") for word in attribute.words()):
        vnis, _, remotes = word.text.partition("=")
        for first, _, last in (each.partition("-") for each in remotes.split(",")):
            start, end = (ipaddress.ip_address(word.holding(each).address) for each in (first, last or first))
            if not 0 <= int(end) - int(start) < 1024:
                raise word.error("a range must count upwards, and hold at most 1,024 addresses")
            numbers = word.holding(vnis).numbers(_MAX_VNI)
            yield from ((numbers, str(start + offset)) for offset in range(int(end) - int(start) + 1))
