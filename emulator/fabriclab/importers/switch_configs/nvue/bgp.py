"""NVUE's BGP and EVPN settings as FRR config, with the defaults that Cumulus writes for them."""

import ipaddress
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

from ..switch import Line, Switch
from .accounting import credential, note
from .settings import Setting
from .tables import Table, block, first, line, translated, with_options, word

_EVPN = "l2vpn-evpn"
_FAMILIES = {"ipv4-unicast": "ipv4 unicast", "ipv6-unicast": "ipv6 unicast", _EVPN: "l2vpn evpn"}
_SPINE_ASN = 4_200_000_000
_LEAF_ASNS = 94_967_294

_GLOBAL: Table = {
    "graceful-shutdown": "bgp graceful-shutdown",
    "policy-update-timer": "bgp route-map delay-timer {}",
}
_EVERY_INSTANCE: Table = {
    "graceful-restart mode": {"full": "bgp graceful-restart", "off": "bgp graceful-restart-disable", "helper-only": ""},
    "graceful-restart restart-time": "bgp graceful-restart restart-time {}",
    "graceful-restart stale-routes-time": "bgp graceful-restart stalepath-time {}",
    "graceful-restart path-selection-deferral-time": "bgp graceful-restart select-defer-time {}",
    "wait-for-install": "bgp suppress-fib-pending",
}
_INSTANCE: Table = {
    "path-selection aspath compare-lengths": {"off": "bgp bestpath as-path ignore"},
    "path-selection aspath compare-confed": "bgp bestpath as-path confed",
    "path-selection med compare-always": "bgp always-compare-med",
    "path-selection med compare-confed": "bgp bestpath med confed",
    "path-selection med missing-as-max": "bgp bestpath med missing-as-worst",
    "path-selection routerid-compare": "bgp bestpath compare-routerid",
    "path-selection multipath bandwidth": {
        "bandwidth": "",
        "all-paths": "",
        "ignore": "bgp bestpath bandwidth ignore",
        "skip-missing": "bgp bestpath bandwidth skip-missing",
        "default-weight-for-missing": "bgp bestpath bandwidth default-weight-for-missing",
    },
    "confederation id": "bgp confederation identifier {}",
    "dynamic-neighbor limit": "bgp listen limit {}",
    "timers conditional-advertise": "bgp conditional-advertisement timer {}",
}
_REFLECTION: Table = {
    "cluster-id": "bgp cluster-id {}",
    "reflect-between-clients": {"off": "no bgp client-to-client reflection"},
    "outbound-policy": "bgp route-reflector allow-outbound-policy",
}
_SESSION: Table = {
    "multihop-ttl": "ebgp-multihop {}",
    "passive-mode": {"on": "passive", "off": "no passive"},
    "shutdown": "shutdown",
    "enforce-first-as": {"on": "enforce-first-as", "off": "no enforce-first-as"},
    "nexthop-connected-check": {"off": "disable-connected-check"},
    "graceful-restart mode": {
        "full": "graceful-restart",
        "helper-only": "graceful-restart-helper",
        "off": "graceful-restart-disable",
    },
}
_PEER_FAMILY: Table = {
    "route-reflector-client": "route-reflector-client",
    "route-server-client": "route-server-client",
    "soft-reconfiguration": "soft-reconfiguration inbound",
    "nexthop-setting": {"self": "next-hop-self", "force": "next-hop-self force"},
    "add-path-tx": {"off": "", "all-paths": "addpath-tx-all-paths", "best-per-as": "addpath-tx-bestpath-per-AS"},
    "weight": "weight {}",
    "aspath replace-peer-as": "as-override",
    "aspath private-as": {"remove": "remove-private-AS", "replace": "remove-private-AS replace-AS"},
    "community-advertise regular": {"off": "no send-community"},
    "community-advertise extended": {"off": "no send-community extended"},
    "community-advertise large": {"off": "no send-community large"},
    "policy inbound route-map": "route-map {} in",
    "policy inbound prefix-list": "prefix-list {} in",
    "policy inbound aspath-list": "filter-list {} in",
    "policy outbound route-map": "route-map {} out",
    "policy outbound prefix-list": "prefix-list {} out",
    "policy outbound aspath-list": "filter-list {} out",
    "policy outbound unsuppress-map": "unsuppress-map {}",
}
_UNCHANGED: Table = {"aspath": {"off": "as-path"}, "nexthop": {"off": "next-hop"}, "med": {"off": "med"}}
_CONDITION: Table = {
    "advertise-map": "advertise-map {}",
    "exist-map": "exist-map {}",
    "non-exist-map": "non-exist-map {}",
}
_ROUTE_MAP: Table = {"route-map": "route-map {}"}
_AGGREGATE: Table = {"as-set": "as-set", "summary-only": "summary-only", **_ROUTE_MAP}
_ADVERTISED: Table = {
    "route-advertise svi-ip": "advertise-svi-ip",
    "route-advertise default-gateway": "advertise-default-gw",
}
_MULTIHOMING: Table = {"rx": {"off": "disable-ead-evi-rx"}, "tx": {"off": "disable-ead-evi-tx"}}


def bgp_lines(root: Setting, vrfs: list[Setting], switch: Switch) -> Iterator[Line]:
    common = root / "router bgp"
    if not common.active(default=True):
        for vrf in vrfs:
            (vrf / "router bgp").skip()
        return
    instances = [_Instance(root, vrf, switch) for vrf in vrfs if (vrf / "router bgp").active()]
    if instances:
        yield from translated(common, _GLOBAL)
    else:
        common.skip()
    for instance in instances:
        yield from instance.lines()


@dataclass(frozen=True)
class _Peer:
    own: Setting
    group: Setting
    """False for a group, and for a neighbour that is in none."""
    is_group: bool = False

    @property
    def start(self) -> str:
        return f"neighbor {self.own.text} "

    @property
    def is_unnumbered(self) -> bool:
        (self.own / "type").skip()
        try:
            ipaddress.ip_address(self.own.word)
        except ValueError:
            return not self.is_group
        return False

    def inherited(self, path: str) -> tuple[Setting, Setting]:
        return self.own / path, self.group / path


class _Instance:
    def __init__(self, root: Setting, vrf: Setting, switch: Switch) -> None:
        self._root, self._vrf, self._switch = root, vrf, switch
        self._common, self._bgp = root / "router bgp", vrf / "router bgp"
        groups = self._bgp / "peer-group"
        self._peers = [_Peer(group, groups.child(""), is_group=True) for group in groups]
        for neighbor in (*(self._bgp / "neighbor"), *(self._bgp / "peer")):  # `peer` is the oldest spelling.
            if neighbor.active(default=True):
                named = (neighbor / "peer-group").value
                if named and not groups.child(named.word):
                    raise named.error(f"the VRF {vrf.word} has no such peer-group")
                self._peers.append(_Peer(neighbor, groups.child(named.word)))

    def lines(self) -> list[Line]:
        asn = first(self._bgp / "autonomous-system", self._common / "autonomous-system")
        if not asn:
            raise self._bgp.error("BGP has no autonomous-system, here or under `router bgp`")
        where = "" if self._vrf.word == "default" else f" vrf {self._vrf.name}"
        body = [*self._options()]
        for peer in self._peers:
            body += self._session(peer)
        for each in self._bgp / "dynamic-neighbor listen-range":
            body.append(with_options(f"bgp listen range {each.prefix}", each, {"peer-group": "peer-group {}"}))
        for key, name in _FAMILIES.items():
            family = self._bgp / "address-family" / key
            head = line(f"address-family {name}", family)
            body += block(head, self._family(key, family), "exit-address-family")
        return block(line(f"router bgp {self._asn(asn)}{where}", asn), body)

    def _asn(self, asn: Setting) -> int:
        if asn.word == "leaf":  # A switch derives it from its MAC address, which is not in the file.
            return _SPINE_ASN + 1 + zlib.crc32(self._switch.name.encode()) % _LEAF_ASNS
        return _SPINE_ASN if asn.word == "spine" else asn.number(1, 2**32 - 1)

    def _options(self) -> Iterator[Line]:
        bgp = self._bgp
        if router_id := first(bgp / "router-id", self._common / "router-id"):
            yield line(f"bgp router-id {router_id.address}", router_id)
        yield _timers("timers bgp", bgp / "timers")
        deterministic = bgp / "path-selection med compare-deterministic"
        yield line(f"{'no ' * (deterministic.flag is False)}bgp deterministic-med", deterministic.value)
        multipath = bgp / "path-selection multipath"
        as_set = " as-set" if (multipath / "generate-asset").flag else ""
        yield from translated(multipath, {"aspath-ignore": f"bgp bestpath as-path multipath-relax{as_set}"})
        yield from translated(self._common, _EVERY_INSTANCE)
        yield from translated(bgp, _INSTANCE)
        if (bgp / "route-reflection").active():
            yield from translated(bgp / "route-reflection", _REFLECTION)
        yield from (line(f"bgp confederation peers {each.text}", each) for each in bgp / "confederation member-as")
        wait = self._common / "convergence-wait"
        limits = [each for key in ("time", "establish-wait-time") if (each := (wait / key).value) and each.word != "0"]
        if limits and limits[0].parent is wait / "time":
            yield line(f"update-delay {' '.join(each.text for each in limits)}", limits[0])

    def _session(self, peer: _Peer) -> Iterator[Line]:
        own, start = peer.own, peer.start
        yield from self._declaration(peer)
        timers = (*peer.inherited("timers"), self._bgp / "timers")
        yield _timers(f"{start}timers", *timers)
        for key, text, default in (
            ("connection-retry", "timers connect", 10),
            ("route-advertisement", "advertisement-interval", 0),
        ):
            value = first(*(each / key for each in timers))
            yield line(f"{start}{text} {value.text if value else default}", value or own)
        flags = [each for each in peer.inherited("capabilities extended-nexthop") if each.flag is not None]
        extended = flags[0].flag if flags else peer.is_unnumbered
        yield line(f"{'no ' * (not extended)}{start}capability extended-nexthop", flags[0].value if flags else own)
        yield from translated(own, _SESSION, start)
        if source := first(own / "update-source", own / "capabilities source-address"):
            if peer.is_unnumbered:
                note(self._switch, source, "FRR takes no source address for a neighbour on an interface")
            else:
                yield line(f"{start}update-source {source.text}", source)
        if password := credential(self._switch, own / "password"):
            yield line(f"{start}password {password.text}", password)
        if (own / "ttl-security").active():
            yield from translated(own, {"ttl-security hops": "ttl-security hops {}"}, start)
        if (local := own / "local-as").active():
            replaces = (local / "replace").flag
            options = " no-prepend" * bool((local / "prepend").flag is False or replaces) + " replace-as" * bool(
                replaces
            )
            yield from translated(local, {"asn": "local-as {}" + options}, start)
        if (bfd := own / "bfd").active():
            yield from bfd_lines(f"{start}bfd", *peer.inherited("bfd"))
        elif bfd and (peer.group / "bfd").enabled():
            yield line(f"no {start}bfd", bfd.switch)

    def _declaration(self, peer: _Peer) -> Iterator[Line]:
        remote, member = (peer.own / "remote-as").value, (peer.own / "peer-group").value
        start = peer.start + "interface " * peer.is_unnumbered
        if peer.is_group:
            yield line(f"{start}peer-group", peer.own)
        elif not first(*peer.inherited("remote-as")):
            raise peer.own.error("this neighbour has no remote-as, of its own or from a peer-group")
        # FRR lets a member keep an AS of its own only if it had that before it joined.
        if remote:
            yield line(f"{start}remote-as {remote.text}", remote)
        if peer.group:
            yield line(f"{start}peer-group {member.text}", member)

    def _family(self, key: str, family: Setting) -> Iterator[Line]:
        is_on = family.active(default=True)
        is_default = key == "ipv4-unicast"
        if is_on and key == _EVPN:
            yield from self._evpn()
        elif is_on and (family or is_default or any(self._is_active(peer, key) for peer in self._peers)):
            yield from _unicast(family)
        for peer in self._peers:
            own, shared = peer.inherited(f"address-family {key}")
            cited = own.switch or shared.switch or peer.own
            if is_on and self._is_active(peer, key):
                yield line(f"{peer.start}activate", cited)
                yield from _peer_family(own, peer.start)
                continue
            if is_default or shared.enabled(default=False):
                yield line(f"no {peer.start}activate", cited if is_on else family.switch)
            if is_on and peer.is_group:  # A member may turn the family on for itself.
                yield from _peer_family(own, peer.start)
            own.skip()

    @staticmethod
    def _is_active(peer: _Peer, key: str) -> bool:
        own, shared = peer.inherited(f"address-family {key}")
        return own.enabled(default=shared.enabled(default=key == "ipv4-unicast"))

    def _evpn(self) -> Iterator[Line]:
        evpn, bgp = self._root / "evpn", self._bgp
        if self._vrf.word == "default" and evpn.enabled(default=False):
            yield line("advertise-all-vni", evpn.switch)
            yield from translated(evpn, _ADVERTISED)
            yield from translated(evpn / "multihoming ead-evi-route", _MULTIHOMING)
            if not (evpn / "dad").enabled(default=True):
                yield line("no dup-addr-detection", (evpn / "dad").switch)
            if not (flooding := self._root / "nve vxlan flooding").enabled(default=True):
                yield line("flooding disable", flooding.switch)
            for vni in [*(evpn / "vni"), *(evpn / "evi")]:
                body = [*translated(vni, {"rd": "rd {}", **_ADVERTISED})]
                for way in ("import", "export"):
                    body += self._targets(way, [*(vni / "route-target" / way), *(vni / "route-target both")], vni)
                yield from block(line(f"vni {vni.text}", vni), body, "exit-vni")
        for version in ("ipv4", "ipv6"):
            family = bgp / f"address-family {version}-unicast"
            if family.enabled() and (export := family / "route-export to-evpn").active():
                yield with_options(f"advertise {version} unicast", export, _ROUTE_MAP, export.switch)
                yield from translated(export, {"default-route-origination": f"default-originate {version}"})
        yield from translated(bgp, {"rd": "rd {}"})
        vni = (self._vrf / "evpn vni").choice
        yield from self._targets("import", [*(bgp / "route-import from-evpn route-target")], vni)
        yield from self._targets("export", [*(bgp / "route-export to-evpn route-target")], vni)
        if self._vrf.word != "default" and vni:
            shared = {"shared-ip-mac": "no advertise-pip", "system-ip-mac": ""}
            yield from translated(evpn, {"route-advertise nexthop-setting": shared})

    def _targets(self, way: str, targets: list[Setting], vni: Setting) -> Iterator[Line]:
        if all(target.word == "auto" for target in targets):
            return
        for target in targets:
            # FRR 8.4 has no `*`, but every release takes AS 0 to match any AS.
            text = re.sub(r"^(ANY|\*):", "0:", target.text) if way == "import" else target.text
            if text == "auto" and vni:
                asn = self._asn(first(self._bgp / "autonomous-system", self._common / "autonomous-system"))
                text = f"{0 if way == 'import' else asn & 0xFFFF}:{vni.text}"
            yield line(f"route-target {way} {text}", target)


def _timers(start: str, *timers: Setting) -> Line:
    words, cited = [], timers[0]
    for key, default in (("keepalive", "3"), ("hold", "9")):
        values = [value for each in timers if (value := (each / key).choice) and value.word != "auto"]
        words.append(values[0].text.replace("none", "0") if values else default)
        cited = values[0] if values else cited
    return line(f"{start} {' '.join(words)}", cited)


def bfd_lines(start: str, *settings: Setting) -> Iterator[Line]:
    """BFD for a neighbour or an interface: with a profile since 5.15, and with timers of its own before."""
    spellings = (
        (3, "detect-multiplier"),
        (300, "min-rx-interval", "min-receive-interval"),
        (300, "min-tx-interval", "min-transmit-interval"),
    )
    timers = [word(default, *(each / key for each in settings for key in keys)) for default, *keys in spellings]
    own = "" if timers == ["3", "300", "300"] else f" {' '.join(timers)}"
    yield line(start + own, settings[0].switch or settings[0])
    yield from translated(settings[0], {"profile": "profile {}"}, f"{start} ")


def _unicast(family: Setting) -> Iterator[Line]:
    yield from (with_options(f"network {each.prefix}", each, _ROUTE_MAP) for each in family / "network")
    for each in family / "aggregate-route":
        yield with_options(f"aggregate-address {each.prefix}", each, _AGGREGATE)
    for each in family / "redistribute":
        if each.active():
            yield with_options(f"redistribute {each.text}", each, {"metric": "metric {}", **_ROUTE_MAP}, each.switch)
    paths = family / "multipaths"
    same_length = " equal-cluster-length" if (paths / "compare-cluster-length").flag else ""
    yield line(f"maximum-paths ibgp {word(64, paths / 'ibgp')}{same_length}", (paths / "ibgp").value)
    yield line(f"maximum-paths {word(64, paths / 'ebgp')}", (paths / "ebgp").value)
    external, internal = family / "admin-distance external", family / "admin-distance internal"
    yield line(f"distance bgp {word(20, external)} {word(200, internal)} 200", first(external, internal))
    yield from translated(family, {"rib-filter": "table-map {}"})
    if (leak := family / "route-import from-vrf").active():
        yield from translated(leak, {"route-map": "import vrf route-map {}"})
        yield from (line(f"import vrf {each.name}", each) for each in leak / "list")


def _peer_family(family: Setting, start: str) -> Iterator[Line]:
    yield from translated(family, _PEER_FAMILY, start)
    if any(translated(family / "attribute-mod", _UNCHANGED)):
        yield with_options(f"{start}attribute-unchanged", family / "attribute-mod", _UNCHANGED)
    if (own_asn := family / "aspath allow-my-asn").active():
        times = word("", own_asn / "occurrences")
        option = "origin" if (own_asn / "origin").flag else times
        yield line(f"{start}allowas-in {option}".rstrip(), own_asn.switch or own_asn)
    if (default := family / "default-route-origination").active():
        yield with_options(f"{start}default-originate", default, {"policy": "route-map {}"}, default.switch)
    if (condition := family / "conditional-advertise").active():
        yield with_options(start.rstrip(), condition, _CONDITION)
    limit = family / "prefix-limits inbound"
    if maximum := (limit / "maximum").value:
        restart = word("", limit / "reestablish-wait")
        action = "warning-only" if (limit / "warning-only").flag else restart and f"restart {restart}"
        words = maximum.text, word("", limit / "warning-threshold"), action
        yield line(f"{start}maximum-prefix {' '.join(filter(None, words))}", maximum)
    else:
        limit.skip()
