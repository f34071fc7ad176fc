"""BGP as the templates in SONiC's image make it from DEVICE_METADATA and BGP_NEIGHBOR, with the image's constants."""

import re
from collections.abc import Iterator

from ....analysis.frr.config import FrrConfig, parse_asn
from ....model.errors import Origin
from ..frr import MAX_PATHS
from ..switch import Line, Omitted, Switch
from .accounting import note
from .tables import Item
from .unified import line

ADVERTISED_TAG = 1

_NOT_REPRODUCED = (
    "BGP follows the community image's templates, without their allow-list communities, the source address that they "
    "set on routes, or any change that your image makes to them or to constants.yml"
)
# The templates give these roles policy of their own.
_SPECIAL_ROLES = {
    "type": r"upperspinerouter|\w+regionalhub|spinechassisfrontendrouter",
    "subtype": r"upstreamlc",
    "sub_role": r"frontend|backend",
    "switch_type": r"voq|chassis-packet",
}
_GROUPS = {4: "PEER_V4", 6: "PEER_V6"}


class Templates:
    """`own` is the switch's frr.conf. SONiC adds to it only the neighbours that it lacks."""

    def __init__(self, root: Item, switch: Switch, own: FrrConfig) -> None:
        self._root, self._switch, self._own = root, switch, own
        self._metadata = root / "DEVICE_METADATA" / "localhost"
        self._asn = self._metadata / "bgp_asn"
        self._state = root / "BGP_DEVICE_GLOBAL" / "STATE"
        self._bounces = (root / "BGP_BBR" / "all" / "status").flag()
        self._loopbacks = self._prefixes("LOOPBACK_INTERFACE", "Loopback0")
        self._has_groups = any(each.words[1] in _GROUPS.values() for each in own.bgp.find("neighbor") if each.words[1:])

    def _prefixes(self, table: str, name: str | None = None) -> list[Item]:
        """The addresses in the default VRF."""
        pairs = [parts for entry in (self._root / table).ordered() if len(parts := entry.parts()) == 2]
        devices = self._switch.devices
        pairs = [pair for pair in pairs if pair[0].text in devices and not devices[pair[0].text].master]
        return [address for named, address in pairs if name in (None, named.text)]

    def _loopback(self, version: int) -> Item | None:
        return next((each for each in self._loopbacks if each.prefix.version == version), None)

    def _loopback_prefix(self, address: Item) -> str:
        is_whole = address.prefix.version == 4 or (self._metadata / "bgp_adv_lo_prefix_as_128").flag()
        length = address.prefix.max_prefixlen if is_whole else 64
        return str(address.holding(f"{address.prefix.ip}/{length}").prefix.network)

    def lines(self) -> Iterator[Line]:
        is_new = not self._own.bgp.statements
        peers: dict[str, list[Line]] = {"default": []}
        for entry in self._root / "BGP_NEIGHBOR":
            vrf, peer = entry.in_vrf()
            peers.setdefault(vrf, []).extend(self._neighbor(entry, peer, vrf))
        for entry in self._root / "BGP_PEER_RANGE":
            peers.setdefault(entry.in_vrf()[0], []).extend(self._range(entry))
        is_grouped = {vrf for vrf, lines in peers.items() if any(" peer-group PEER_V" in each.text for each in lines)}
        if is_new or is_grouped:
            self._say_what_is_missing()
        if is_grouped and not self._has_groups:
            yield from self._policy()
        if is_new or is_grouped or self._has_groups:
            yield from self._traffic_shift()
        if any("TO_BGP_SPEAKER" in each.text for lines in peers.values() for each in lines):
            yield from self._defaults("route-map FROM_BGP_SPEAKER permit 10", "route-map TO_BGP_SPEAKER deny 1", "exit")
        if is_new and (address := self._loopback(6)) and not self._loopback_prefix(address).endswith("/128"):
            yield line(f"ipv6 route {self._loopback_prefix(address)} Loopback0", address)
        for vrf, lines in peers.items():
            yield line(f"router bgp {self._asn.word} {'' if vrf == 'default' else f'vrf {vrf}'}", self._asn)
            if vrf == "default":
                yield from self._globals() if is_new else ()
                yield from self._networks() if is_new or self._has_groups else ()
                yield from self._aggregates()
            yield from self._groups() if vrf in is_grouped and not (self._has_groups and vrf == "default") else ()
            yield from lines
            yield line("exit", self._asn)

    def _defaults(self, *texts: str) -> Iterator[Line]:
        return (line(text, self._asn) for text in texts)

    def _say_what_is_missing(self) -> None:
        origin = Origin(self._asn.file, self._asn.line, "the rest of the image's BGP policy")
        self._switch.omitted.append(Omitted(origin.text, origin, _NOT_REPRODUCED, affects_forwarding=False))
        for key, pattern in _SPECIAL_ROLES.items():
            if re.fullmatch(pattern, (role := self._metadata / key).text.lower()):
                note(self._switch, role, "the image has its own BGP policy for this role; supply the switch's frr.conf")

    def _policy(self) -> Iterator[Line]:
        yield from self._defaults("route-map FROM_BGP_PEER_V6 permit 1", " set ipv6 next-hop prefer-global")
        yield from self._defaults(" on-match next", "exit")
        for group in _GROUPS.values():
            for way in ("FROM", "TO"):
                yield from self._defaults(f"route-map {way}_BGP_{group} permit 100", "exit")

    def _traffic_shift(self) -> Iterator[Line]:
        """A switch that is drained advertises only its loopback."""
        drained, weighted = self._state / "tsa_enabled", self._state / "wcmp_enabled"
        for version, group in _GROUPS.items():
            ip, start = "ip" if version == 4 else "ipv6", f"route-map TO_BGP_{group}"
            if drained.flag():
                texts = []
                if address := self._loopback(version):
                    texts += [f"{ip} prefix-list PL_LoopbackV{version} seq 5 permit {self._loopback_prefix(address)}"]
                    texts += [f"{start} permit 20", f" match {ip} address prefix-list PL_LoopbackV{version}"]
                    texts += [" set community 12345:12345"]
                yield from (line(text, drained) for text in (*texts, f"{start} deny 30", "exit"))
            if weighted.flag():
                texts = [f"{start} permit 100", " set extcommunity bandwidth num-multipaths", "exit"]
                yield from (line(text, weighted) for text in texts)

    def _globals(self) -> Iterator[Line]:
        yield from self._defaults(" no bgp default ipv4-unicast", " no bgp ebgp-requires-policy")
        yield from self._defaults(" bgp log-neighbor-changes", " bgp bestpath as-path multipath-relax")
        if (role := self._metadata / "type").text == "ToRRouter":
            for words in ("restart-time 240", "", "preserve-fw-state", "select-defer-time 45"):
                yield line(f" bgp graceful-restart {words}", role)
        if (given := self._metadata / "bgp_router_id").text:
            yield line(f" bgp router-id {given.address}", given)
        elif address := self._loopback(4):
            yield line(f" bgp router-id {address.prefix.ip}", address)
        elif (self._root / "BGP_NEIGHBOR").children:
            why = "SONiC adds no neighbour until Loopback0 has an IPv4 address, or `bgp_router_id` is set"
            note(self._switch, self._asn, why)
        for version in _GROUPS:
            yield from _in_family(version, *self._defaults(f"  maximum-paths {MAX_PATHS}"))

    def _networks(self) -> Iterator[Line]:
        for address in filter(None, map(self._loopback, _GROUPS)):
            yield from _in_family(address.prefix.version, line(f"  network {self._loopback_prefix(address)}", address))
        for address in self._prefixes("VLAN_INTERFACE"):
            yield from _in_family(address.prefix.version, line(f"  network {address.prefix.network}", address))

    def _aggregates(self) -> Iterator[Line]:
        for entry in self._root / "BGP_AGGREGATE_ADDRESS":
            network = entry.holding(entry.key).prefix.network
            options = " ".join(key for key in ("as-set", "summary-only") if (entry / key).flag())
            if not (entry / "bbr-required").flag() or self._bounces:
                yield from _in_family(network.version, line(f"  aggregate-address {network} {options}", entry))

    def _groups(self) -> Iterator[Line]:
        role = self._metadata / "type"
        for version, group in _GROUPS.items():
            yield from self._defaults(f" neighbor {group} peer-group")
            words = ("soft-reconfiguration inbound", f"route-map FROM_BGP_{group} in", f"route-map TO_BGP_{group} out")
            lines = [*self._defaults(*(f"  neighbor {group} {each}" for each in words))]
            if role.text == "ToRRouter" or (role.text == "LeafRouter" and self._bounces):
                lines.append(line(f"  neighbor {group} allowas-in 1", role))
            yield from _in_family(version, *lines)

    def _neighbor(self, entry: Item, peer: Item, vrf: str) -> Iterator[Line]:
        is_port = peer.text in self._switch.devices
        name = peer.text if is_port else peer.address
        start, asn = f" neighbor {name}", entry / "asn"
        status = entry / "admin_status" or self._metadata / "default_bgp_status"
        own = self._own.in_vrf("" if vrf == "default" else vrf)
        if name in own.neighbors:
            entry.skip()
            theirs = (given := own.neighbor_setting(name, "remote-as")) and parse_asn(given.after("remote-as") or "")
            if theirs and theirs != parse_asn(asn.text):
                note(self._switch, asn, f"frr.conf gives this neighbour AS {theirs}; make the two files agree")
            if not (entry / "admin_status").flag(default=True):
                yield line(f"{start} shutdown", status)
            return
        if not asn:
            raise entry.error("this needs an `asn`")
        if not is_port and not self._has_address(local := entry / "local_addr"):
            entry.skip()
            note(self._switch, local, "no interface has this address, so SONiC never adds the neighbour")
            return
        (entry / "local_addr").skip()
        version = 6 if ":" in name else 4
        yield line(f"{start} {'interface' if is_port else ''} remote-as {asn.word}", asn)
        if not is_port:
            yield line(f"{start} peer-group {_GROUPS[version]}", entry)
        if (description := entry / "name").text:
            yield line(f"{start} description {description.text}", description)
        keepalive, hold = entry / "keepalive", entry / "holdtime"
        timers = [each.number(0, 65535) if each else usual for each, usual in ((keepalive, 60), (hold, 180))]
        if timers != [60, 180]:
            yield line(f"{start} timers {timers[0]} {timers[1]}", hold or keepalive)
        yield line(f"{start} timers connect 10", entry)
        if not status.flag(default=True):
            yield line(f"{start} shutdown", status)
        lines = [line(f" {start} activate", entry)]
        for key, words in (("rrclient", "route-reflector-client"), ("nhopself", "next-hop-self")):
            if (entry / key).flag():
                lines.append(line(f" {start} {words}", entry / key))
        wanted = (entry / "address_family").choice("both", "v4", "v6")
        for each in [each for each in _GROUPS if wanted in ("both", f"v{each}")] if is_port else [version]:
            yield from _in_family(each, *lines)

    def _has_address(self, local: Item) -> bool:
        held = (address.partition("/")[0] for device in self._switch.devices.values() for address in device.addresses)
        return not local.text or str(local.prefix.ip) in held

    def _range(self, entry: Item) -> Iterator[Line]:
        """Servers that announce addresses. They are told no routes."""
        group, asn, source = (entry / "name").text or entry.parts()[-1].text, entry / "peer_asn", entry / "src_address"
        start = f" neighbor {entry.holding(group).word}"
        yield from (line(f"{start} {words}", entry) for words in ("peer-group", "passive", "ebgp-multihop 255"))
        if not asn:
            note(self._switch, entry, "the image's constants.yml gives these peers' AS; any is let in", harmless=True)
        yield line(f"{start} remote-as {asn.word if asn else 'external'}", asn or entry)
        if source.text:
            yield line(f"{start} update-source {source.prefix.ip}", source)
        for each in (entry / "ip_range").values:
            yield line(f" bgp listen range {each.prefix.network} peer-group {group}", each)
        words = ("activate", "route-map FROM_BGP_SPEAKER in", "route-map TO_BGP_SPEAKER out")
        for version in _GROUPS:
            yield from _in_family(version, *(line(f" {start} {each}", entry) for each in words))


def _in_family(version: int, *lines: Line) -> Iterator[Line]:
    yield Line(f" address-family ipv{version} unicast", lines[0].origin)
    yield from lines
    yield Line(" exit-address-family", lines[0].origin)
