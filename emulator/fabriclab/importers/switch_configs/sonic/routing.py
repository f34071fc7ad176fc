"""A SONiC switch's FRR config: its own frr.conf, with what SONiC's daemons add from config_db.json."""

import re
from collections.abc import Iterator

from ....analysis.frr.config import parse_asn, parse_config
from ....model.topology import NodeFile
from ..frr import frr_lines
from ..switch import Line, Omitted, Switch
from . import templates, unified
from .accounting import note
from .devices import MANAGEMENT_VRF
from .tables import Item, is_vendors
from .unified import line

_HOP_FIELDS = ("nexthop", "ifname", "blackhole", "distance", "nexthop-vrf", "tag")


class Routing:
    def __init__(self, root: Item, switch: Switch, frr: NodeFile | None) -> None:
        self._root, self._switch, self._has_file = root, switch, frr is not None
        self._metadata = root / "DEVICE_METADATA" / "localhost"
        self._mode = self._metadata / "docker_routing_config_mode"
        self._is_split = self._mode.text.lower().startswith("split")
        self._is_vendors = is_vendors(root)
        self._framework = self._metadata / "frr_mgmt_framework_config"
        self._is_unified = self._framework.flag() or bool((root / "BGP_GLOBALS").children)
        lines, omitted = frr_lines(frr) if frr else ([], [])
        switch.omitted += omitted
        # The hardware forwards whatever the kernel was set to when the file was saved.
        self._lines = [each for each in lines if not re.fullmatch(r"\s*no ip(v6)? forwarding", each.text)]
        self._own = parse_config("\n".join(each.text for each in self._lines))

    def lines(self) -> list[Line]:
        added = list(self._unified() if self._is_unified else self._templates())
        header = [each for each in self._lines if each.text.lstrip().startswith("frr ")]
        rest = [each for each in self._lines if not each.text.lstrip().startswith("frr ")]
        if not self._has_file:
            texts = ("frr defaults traditional", "ip nht resolve-via-default", "ipv6 nht resolve-via-default")
            header = [line(text, self._metadata) for text in texts]
        lines = [*header, *self._static_routes(), *self._layer3_vnis(), *self._segments(), *rest, *added]
        for entry in self._root / "BGP_DEVICE_GLOBAL":
            entry.is_read = True  # A field is named only if nothing has followed it, and it is not at its default.
        self._check_files(has_bgp=bool(added))
        self._check_hardware(lines)
        return lines

    def _check_files(self, *, has_bgp: bool) -> None:
        if self._is_split and not self._has_file and not (self._is_unified and has_bgp):
            note(self._switch, self._mode, "in this mode routing is in frr.conf; put that file beside this one")
        elif self._own.bgp.statements and not self._is_split and not has_bgp:
            why = "frr.conf is used here, but SONiC rewrites it at boot unless `docker_routing_config_mode` is split"
            note(self._switch, self._mode or self._metadata, why, harmless=True)

    def _check_hardware(self, lines: list[Line]) -> None:
        """Linux would route where SONiC's hardware does not, as only config_db.json programs it."""
        config = parse_config("\n".join(each.text for each in lines))

        def name(number: int, why: str, *, matters: bool = True) -> None:
            origin = lines[number - 1].origin
            self._switch.omitted.append(Omitted(origin.text, origin, why, matters))

        for vni, statement in config.l3vnis.items():
            given = self._root / "VRF" / (statement.vrf or "default") / "vni"
            if statement.vrf and given.text != str(vni):
                name(statement.line, f"VRF in config_db.json lacks this VNI for {statement.vrf}, so it is not routed")
            elif not any(device.vni == vni for device in self._switch.devices.values()):
                name(statement.line, "VXLAN_TUNNEL_MAP gives this VNI no VLAN, so it is not routed")
        devices = self._switch.devices.values()
        held = [address for device in devices for address in device.addresses]
        held += ["".join(each.words[2:3]) for ip in ("ip", "ipv6") for each in config.find(ip, "address")]
        for device in devices:
            if device.local and not any(each.partition("/")[0] == device.local for each in held):
                origin, why = device.origins["local"], "no interface has this address, so no tunnel can end here"
                self._switch.omitted.append(Omitted(origin.text, origin, why))
        for statement in config.find("neighbor"):
            if statement.words[2:3] != ("interface",) or statement.words[1] not in self._switch.devices:
                continue
            device = self._switch.devices[statement.words[1]]
            if any(":" in address for address in device.addresses):
                continue
            tables = ("INTERFACE", "PORTCHANNEL_INTERFACE", "VLAN_INTERFACE", "VLAN_SUB_INTERFACE")
            entry = next(filter(None, (self._root / table / device.name for table in tables)), None)
            if not entry and not device.addresses:
                name(statement.line, f"config_db.json does not make {device.name} a routed interface")
            elif not entry or not (entry / "ipv6_use_link_local_only").flag():
                why = f"most releases route over {device.name} only if it has `ipv6_use_link_local_only`"
                name(statement.line, why, matters=False)

    def _unified(self) -> Iterator[Line]:
        root = self._root
        if not self._framework.flag() and not self._is_vendors:
            note(self._switch, root / "BGP_GLOBALS", "SONiC reads this only if `frr_mgmt_framework_config` is true")
        if leftovers := [entry for entry in (root / "BGP_NEIGHBOR").ordered() if "|" not in entry.key]:
            has_bgp = bool((root / "BGP_GLOBALS").children or self._own.bgp.statements)
            why = "with `frr_mgmt_framework_config`, SONiC ignores each neighbour whose key has no VRF"
            note(self._switch, leftovers[0], why, harmless=has_bgp)
            for entry in leftovers:
                entry.skip()
        for entry in root / "BGP_GLOBALS":
            own = self._own.in_vrf("" if entry.key == "default" else entry.key).asn
            if own and own != parse_asn((asn := entry / "local_asn").text):
                raise asn.error(f"frr.conf has AS {own} here; make the two files agree")
        yield from unified.policy_lines(root, self._switch)
        yield from unified.bgp_lines(root, self._switch, requires_policy=not self._is_vendors)

    def _templates(self) -> Iterator[Line]:
        root, asn = self._root, self._metadata / "bgp_asn"
        neighbors = (root / "BGP_NEIGHBOR").ordered()
        has_asn = asn.text.lower() not in ("", "none", "null")
        if has_asn and self._own.asn in (None, parse_asn(asn.text)):
            if neighbors or self._root / "BGP_PEER_RANGE" or not (self._has_file or self._is_split):
                yield from templates.Templates(root, self._switch, self._own).lines()
                yield from self._redistributed(asn)
                return
        elif neighbors and has_asn:
            why = f"frr.conf has AS {self._own.asn}, so the neighbours in BGP_NEIGHBOR are left out"
            note(self._switch, asn, why, harmless=self._is_split)
        elif neighbors:
            why = "SONiC ignores these neighbours, as DEVICE_METADATA has no `bgp_asn`"
            note(self._switch, root / "BGP_NEIGHBOR", why, harmless=bool(self._own.asn))
        if neighbors:
            for table in ("BGP_NEIGHBOR", "BGP_PEER_RANGE"):
                (root / table).skip()

    def _redistributed(self, asn: Item) -> Iterator[Line]:
        """Without the unified tables, SONiC advertises each static route unless it is told not to."""
        routes = {}
        for entry in self._root / "STATIC_ROUTE":
            name, prefix = entry.in_vrf()
            if name != MANAGEMENT_VRF:
                routes[name, prefix.prefix.version] = entry
        if routes:
            texts = ("route-map STATIC_ROUTE_FILTER permit 10", f" match tag {templates.ADVERTISED_TAG}", "exit")
            yield from (line(text, self._root / "STATIC_ROUTE") for text in texts)
        for (name, version), entry in routes.items():
            yield line(f"router bgp {asn.word} {'' if name == 'default' else f'vrf {name}'}", asn)
            inside = (f" address-family ipv{version} unicast", "  redistribute static route-map STATIC_ROUTE_FILTER")
            yield from (line(text, entry) for text in (*inside, " exit-address-family", "exit"))

    def _static_routes(self) -> Iterator[Line]:
        for entry in self._root / "STATIC_ROUTE":
            vrf, prefix = entry.in_vrf()
            network = prefix.prefix.network
            # Each field lists one value for each next hop, and a value may be empty.
            columns = {key: item.text.split(",") for key in _HOP_FIELDS if (item := entry / key).text}
            is_advertised = (entry / "advertise").flag(default=True)
            if len({len(column) for column in columns.values()}) != 1:
                raise entry.error("give each field one value for each next hop, with commas between them")
            for row in zip(*columns.values(), strict=True):
                values = dict(zip(columns, row, strict=True))
                hop = {key: (entry / key).holding(values.get(key, "")) for key in _HOP_FIELDS}
                if vrf == MANAGEMENT_VRF or hop["ifname"].text == "eth0":
                    continue
                tag = "" if self._is_unified else f"tag {templates.ADVERTISED_TAG + (not is_advertised)}"
                words = _next_hop(entry, hop, vrf, tag) + ("" if vrf == "default" else f" vrf {vrf}")
                cited = entry / "nexthop" if hop["nexthop"].text else entry
                yield line(f"{'ip' if network.version == 4 else 'ipv6'} route {network} {words}", cited)

    def _layer3_vnis(self) -> Iterator[Line]:
        for entry in self._root / "VRF":
            if (vni := entry / "vni").text in ("", "0"):
                continue
            number = vni.number(1, 2**24 - 1)
            if any(statement.vrf == entry.key for statement in self._own.l3vnis.values()):
                continue
            if self._is_unified:
                yield from (line(text, vni) for text in (f"vrf {entry.key}", f" vni {number}", "exit-vrf"))
            else:
                note(self._switch, vni, f"FRR is not told of this; frr.conf needs `vni {number}` in `vrf {entry.key}`")

    def _segments(self) -> Iterator[Line]:
        """EVPN multihoming."""
        for entry in self._root / "EVPN_ETHERNET_SEGMENT":
            name, esi, preference = entry.holding(entry.key).name, entry / "esi", entry / "df_pref"
            kind = (entry / "type").choice("type_0_operator_configured", "type_3_mac_based")
            (entry / "ifname").skip()
            yield line(f"interface {name}", entry)
            if kind == "type_3_mac_based":
                mac = self._root / "PORTCHANNEL" / name / "system_mac"
                number = entry / "es_id" or entry.holding(name.removeprefix("PortChannel"))
                yield line(f" evpn mh es-id {number.number(1, 2**24 - 1)}", entry)
                yield line(f" evpn mh es-sys-mac {mac.mac}", mac)
            else:
                yield line(f" evpn mh es-id {esi.word}", esi)
            if preference.text:
                yield line(f" evpn mh es-df-pref {preference.number(1, 65535)}", preference)
            yield line("exit", entry)


def _next_hop(entry: Item, hop: dict[str, Item], vrf: str, tag: str) -> str:
    words = ["blackhole"]
    if not hop["blackhole"].flag() and hop["ifname"].text.lower() != "null":
        words = [hop["nexthop"].address] if hop["nexthop"].text not in ("", "0.0.0.0", "::") else []
        words += [hop["ifname"].name] if hop["ifname"].text else []
        if not words:
            raise entry.error("this needs a `nexthop`, an `ifname` or `blackhole`")
        if hop["nexthop-vrf"].text not in ("", vrf):
            words.append(f"nexthop-vrf {hop['nexthop-vrf'].name}")
    words.append(tag or ("" if hop["tag"].text in ("", "0") else f"tag {hop['tag'].number(1, 2**32 - 1)}"))
    if hop["distance"].text not in ("", "0"):
        words.append(str(hop["distance"].number(1, 255)))
    return " ".join(words)
