"""Making a node from a switch: its FRR files, and the commands that create its devices."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import groupby

from ...analysis.frr.config import parse_config
from ...model.errors import InputError
from ...model.fabric import NodeKind
from ...model.layer2 import VXLAN_PORT
from ...model.recording import Problem
from ...model.topology import FRR_CONF, FRR_DAEMONS, ExecLine, NodeFile, NodeSpec
from ...render.tenants import LAST_RESORT
from ..frr_files import FORWARDING, daemons_file, daemons_needed
from ..ports import stand_in_command
from .dialects import Configured
from .qos import switch_qos
from .switch import Device, Line, Switch

_FREE_TEXT = re.compile(r" (description|remark|desc|shutdown_message) ")
_FIRST_TABLE = 1001
_GATEWAY_METRIC = 1024
"""The route of an anycast gateway's subnet comes after the SVI's, so that the switch asks from its own address."""
_SHARED_VTEP = {"net.ipv4.conf.all.accept_local": "1"}
"""The two switches of an MLAG pair send each other tunnelled packets from an address that both have."""
_FILTERS = ("iptables", "ip6tables", "ebtables", "nft")
# By default zebra deletes an IPv6 route to change it. Without the switch's own file, that loss would be our doing.
_ZEBRA_OPTIONS = b'zebra_options="--v6-rr-semantics"\n'


def switch_node(configured: Configured, cabled: Collection[str]) -> NodeSpec:
    """`cabled` has the ports that have a link in the lab."""
    switch = configured.switch
    if configured.is_plain:
        _add_subinterfaces(switch)
    devices = _Devices(switch, cabled)
    lines = [*devices.commands(), *switch.commands]
    config = _frr_conf(configured, switch.devices.keys() - devices.kept.keys())
    made_up = daemons_file(daemons_needed(config.content)) + _ZEBRA_OPTIONS
    daemons = configured.daemons or NodeFile(made_up, f"{switch.name}/daemons")
    commands = tuple(ExecLine(line.text, line.origin.location, line.origin) for line in lines)
    if switch.system == "Linux" and not switch.frr:
        return NodeSpec(switch.name, NodeKind.HOST, exec=commands)
    files = {FRR_CONF: config, FRR_DAEMONS: daemons}
    # Free text changes nothing, and may repeat a credential.
    settings = {key: origin for key, origin in switch.settings.items() if not _FREE_TEXT.search(key)}
    system = "" if switch.system in ("FRR", "Linux") else switch.system
    return NodeSpec(
        switch.name,
        NodeKind.ROUTER,
        None,
        files,
        commands,
        FORWARDING | switch.sysctls | (_SHARED_VTEP if any(devices.split_horizon()) else {}),
        system=system,
        settings=settings,
        qos=switch_qos(switch),
    )


def omissions(switch: Switch) -> Iterator[Problem]:
    for each in switch.omitted:
        origin = each.origin
        problem = Problem("untranslated", switch.name, each.why, origin.text, origin.location, setting=each.setting)
        yield problem if each.affects_forwarding else replace(problem, kind="not-emulated")


def one_device_a_vni(switch: Switch) -> None:
    """FRR before 9.0 cannot read a VXLAN device that serves all VNIs. One for each VNI forwards alike."""
    for shared in [each for each in switch.devices.values() if each.kind == "vxlan" and each.vni is None]:
        del switch.devices[shared.name]
        for vlan, (vni, origin) in shared.vnis.items():
            if (name := f"vni{vni}") in switch.devices:
                raise InputError(f"{switch.name} has the VNI {vni} twice", origin.location)
            own = replace(shared, name=name, origin=origin, vni=vni, vnis={}, tagged={}, untagged=vlan)
            switch.devices[name] = replace(own, origins=shared.origins | {"untagged": origin})


def _add_subinterfaces(switch: Switch) -> None:
    for device in switch.devices.values():
        parent, _, vlan = device.name.rpartition(".")
        if parent in switch.devices and vlan.isdecimal():
            device.kind, device.parent, device.vlan = "vlan", parent, int(vlan)


def _frr_conf(configured: Configured, left_out: Collection[str]) -> NodeFile:
    switch, source = configured.switch, configured.source
    if configured.is_plain and "\n".join(line.text for line in switch.frr) == source.content.decode(errors="replace"):
        return source
    lines = [*switch.frr]
    # An Ethernet segment whose bond is left out would be reported as broken.
    parsed = parse_config("\n".join(line.text for line in lines))
    bonds = {name for name in left_out if switch.devices[name].kind == "bond"}
    unused = {each.line for each in parsed.find("evpn", "mh") if each.within("interface") and each.block[1] in bonds}
    lines = [line for number, line in enumerate(lines, 1) if number not in unused]
    if lines and switch.system not in ("FRR", "Linux"):
        # Hardware forwards alike with and without these groups, and FRR 8.4 leaves a repaired link out of them.
        lines.insert(0, Line("no zebra nexthop kernel enable", lines[0].origin))
    content = "".join(f"{line.text}\n" for line in lines).encode()
    return NodeFile(content, source.source, parts=source.parts, origins=tuple(line.origin for line in lines))


class _Devices:
    """The devices that can carry traffic. A port that leads out of the lab is there if something rests on it."""

    def __init__(self, switch: Switch, cabled: Collection[str]) -> None:
        self._switch, self._all, self._cabled = switch, switch.devices, cabled
        self._members: dict[str | None, list[Device]] = defaultdict(list)
        for device in self._all.values():
            self._members[device.master].append(device)
            for other in (device.master, device.parent):
                if other and other not in self._all:
                    raise InputError(f"{switch.name} has no interface {other}", device.origin.location)
        self.kept: dict[str, Device] = {}
        """Each comes after its master and its parent."""
        self._entered: set[str] = set()
        in_use = self._named_in_config()
        for name, device in self._all.items():
            if name in cabled or name in in_use or device.addresses or device.kind not in ("port", "bond"):
                self._keep(device)
        self._keep_a_port_in_each_subnet()

    def _named_in_config(self) -> set[str]:
        config = parse_config("\n".join(line.text for line in self._switch.frr))
        addresses = (*config.find("ip", "address"), *config.find("ipv6", "address"))
        names = {line.block[1] for line in addresses if line.within("interface") and len(line.block) > 1}
        names -= {"eth0"} if self._switch.system == "FRR" else set()
        names |= {word for line in (*config.find("ip", "route"), *config.find("ipv6", "route")) for word in line.words}
        commands = (line.text for line in self._switch.commands if not line.text.startswith(_FILTERS))
        return names | {word for text in commands for word in re.split(r"[\s/=]", text)}

    def _keep(self, device: Device) -> None:
        if device.name in self.kept:
            return
        if device.name in self._entered:
            raise InputError(f"{device.name} is stacked on itself", device.origin.location)
        self._entered.add(device.name)
        for other in filter(None, (device.master, device.parent)):
            self._keep(self._all[other])
        self.kept[device.name] = device

    def _keep_a_port_in_each_subnet(self) -> None:
        """An SVI is up only while a port of its VLAN is."""
        for device in list(self.kept.values()):
            bridge = self._all[device.parent] if device.kind == "vlan" and device.parent else device
            if bridge.kind == "bridge":
                vlan = device.vlan if bridge.vlan_aware else None
                ports = [each for each in self._members[bridge.name] if self._is_up(each)]
                ports = [each for each in ports if vlan is None or vlan == each.untagged or vlan in each.tagged]
                if ports and not any(each.name in self.kept for each in ports):
                    self._keep(ports[0])

    def _is_up(self, device: Device) -> bool:
        return device.up and (device.kind != "bond" or any(each.up for each in self._members[device.name]))

    def _is_empty(self, device: Device) -> bool:
        if device.kind == "bond":
            return not any(each.name in self._cabled for each in self._members[device.name])
        return device.kind == "dummy" or (device.kind == "port" and device.name not in self._cabled)

    def commands(self) -> Iterator[Line]:
        """Commands of one program are kept together, so that a guest can run them as a batch."""
        devices = list(self.kept.values())
        vrfs = sorted((each for each in devices if each.kind == "vrf"), key=lambda each: each.name)
        for version in (4, 6) if vrfs else ():
            # Linux looks in the local table before a VRF's, and a switch does not.
            yield Line(f"ip -{version} rule add pref 32765 table local", vrfs[0].origin)
            yield Line(f"ip -{version} rule del pref 0", vrfs[0].origin)
        tables = {each.name: number for number, each in enumerate(vrfs, _FIRST_TABLE)}
        for device in devices:
            yield from self._create(device, tables)
        # FRR 8.4 reads a tunnel's VLAN when it comes up.
        for device in devices:
            yield from self._vlans(device)
        yield from self.split_horizon()
        # FRR 10.3 gives an SVI whose VLAN has no VNI the VNI of the first tunnel that is up on its bridge.
        for device in sorted(devices, key=lambda each: each.kind == "vxlan"):
            up = self._is_up(device)
            yield Line(f"ip link set dev {device.name} {'up' if up else 'down'}", device.origin_of("up"))
        for device in devices:
            metric = f" metric {_GATEWAY_METRIC}" if device.kind == "macvlan" else ""
            for address, origin in device.addresses.items():
                yield Line(f"ip address add {address} dev {device.name}{metric}", origin)
        for vrf in vrfs:
            for default in ("0.0.0.0/0", "::/0"):
                # Without it, a look-up that fails in the VRF goes on in the main table.
                route = f"unreachable {default} metric {LAST_RESORT} table {tables[vrf.name]}"
                yield Line(f"ip route add {route}", vrf.origin)

    def split_horizon(self) -> Iterator[Line]:
        """Each switch of an MLAG pair sends its own floods into the tunnels. A second copy would come back."""
        for link in (each for each in self.kept.values() if each.is_peer_link and each.master):
            for tunnel in (each for each in self._members[link.master] if each.kind == "vxlan"):
                yield Line(f"tc qdisc add dev {tunnel.name} clsact", link.origin)
                yield Line(f"tc filter add dev {tunnel.name} egress flower indev {link.name} action drop", link.origin)

    def _create(self, device: Device, tables: dict[str, int]) -> Iterator[Line]:
        name, master = device.name, self._all.get(device.master or "")
        mac = f" address {device.mac}" if device.mac else ""
        if self._is_empty(device):
            is_alone = not master and all(each.parent != name for each in self.kept.values())
            made = stand_in_command(name, device.mac) if is_alone else f"ip link add name {name}{mac} type dummy"
            yield Line(made, device.origin)
        elif device.kind not in ("port", "loopback"):
            link = f" link {device.parent}" if device.parent else ""
            yield Line(f"ip link add{link} name {name}{mac} type {self._type(device, tables)}", device.origin)
        elif mac:
            yield Line(f"ip link set dev {name}{mac}", device.origin_of("mac"))
        if device.mtu and device.kind not in ("loopback", "vrf"):
            # Linux refuses more than the parent's.
            parent = self._all.get(device.parent or "")
            mtu = min(device.mtu, (parent and parent.mtu) or device.mtu)
            yield Line(f"ip link set dev {name} mtu {mtu}", device.origin_of("mtu"))
        if master:
            if master.kind == "bond":
                yield Line(f"ip link set dev {name} down", device.origin_of("master"))
            yield Line(f"ip link set dev {name} master {master.name}", device.origin_of("master"))
            if device.kind == "vxlan" and master.kind == "bridge":
                flags = f"learning {'on' if device.remotes else 'off'}" + " neigh_suppress on" * device.suppresses_arp
                yield Line(f"ip link set dev {name} type bridge_slave {flags}", device.origin)
            elif master.kind == "bridge" and (device.is_peer_link or not device.learns):
                yield Line(f"ip link set dev {name} type bridge_slave learning off", device.origin)

    def _type(self, device: Device, tables: dict[str, int]) -> str:
        match device.kind:
            case "vrf":
                return f"vrf table {tables[device.name]}"
            case "bridge":
                return "bridge mcast_snooping 0" + " vlan_filtering 1 vlan_default_pvid 0" * device.vlan_aware
            case "vlan":
                return f"vlan id {device.vlan}" + " bridge_binding on" * self._all[device.parent or ""].vlan_aware
            case "macvlan":
                return "macvlan mode private"
            case "vxlan":
                local = f" local {device.local}" if device.local else ""
                return f"vxlan id {device.vni}{local} dstport {VXLAN_PORT}" + " nolearning" * (not device.remotes)
        return bond_type(device.bond_mode, device.min_links, device.lacp_system)

    def _vlans(self, device: Device) -> Iterator[Line]:
        name, master = device.name, self._all.get(device.master or "")
        if device.vlan_aware or (master and master.vlan_aware):
            own = " self" * device.vlan_aware
            tagged = {
                each.vlan: each.origin for each in self.kept.values() if each.parent == name and own and each.vlan
            }
            tagged |= {vlan: origin for vlan, origin in device.tagged.items() if vlan != device.untagged}
            runs = groupby(enumerate(sorted(tagged.items())), lambda item: (item[1][0] - item[0], item[1][1].line))
            for _, run in runs:
                (first, origin), *rest = (item for _, item in run)
                vlans = f"{first}-{rest[-1][0]}" if rest else first
                yield Line(f"bridge vlan add dev {name} vid {vlans}{own}", origin)
            if device.untagged:
                text = f"bridge vlan add dev {name} vid {device.untagged} pvid untagged{own}"
                yield Line(text, device.origin_of("untagged"))
        for remote in device.remotes:
            yield Line(f"bridge fdb append 00:00:00:00:00:00 dev {name} dst {remote}", device.origin_of("remotes"))
        svi = self._all[device.parent] if device.kind == "macvlan" and device.parent else device
        bridge = self._all[svi.parent] if svi.kind == "vlan" and svi.parent else svi
        if bridge.kind == "bridge" and device.mac not in (None, bridge.mac):
            # Otherwise the bridge floods the frames that are for its own gateway.
            vlan = f" vlan {svi.vlan}" if bridge.vlan_aware and svi.vlan else ""
            yield Line(f"bridge fdb replace {device.mac} dev {bridge.name}{vlan} self local", device.origin_of("mac"))


def bond_type(mode: str, min_links: int = 1, system_mac: str | None = None) -> str:
    settings = f"bond mode {mode} miimon 100 xmit_hash_policy layer3+4"
    if mode != "802.3ad":
        return settings
    return f"{settings} lacp_rate fast min_links {min_links}" + (f" ad_actor_system {system_mac}" if system_mac else "")
