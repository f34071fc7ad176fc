"""SONiC's data-plane ACLs as firewall rules.

The hardware looks a packet up in every table of its port, and drops it if any table says so. A packet that no rule
matches passes. iptables does not see bridged frames, so the ports of a VLAN get nftables rules.
"""

import re
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from ..switch import Device, Line, Switch
from .accounting import note
from .devices import BRIDGE
from .tables import Item, is_vendors

_HARMLESS_TYPES = r"MIRROR\w*|PFCWD|DTEL\w*|\w*SET_DSCP\w*"
_VERSIONS = {"L3": (4,), "L3V6": (6,), "L3V4V6": (4, 6)}
_IP_TYPES = {"any": (4, 6), "ip": (4, 6), "ipv4": (4,), "ipv4any": (4,), "ipv6": (6,), "ipv6any": (6,)}
_IP_TYPES |= {"non_ipv4": (6,), "non_ipv6": (4,), "non_ip": (), "arp": (), "arp_request": (), "arp_reply": ()}
_ETHER_TYPES = {0x800: (4,), 0x86DD: (6,)}
_ARP = 0x806
_TCP, _BGP = 6, 179
_ADDRESSES = {"SRC_IP": "s", "DST_IP": "d", "SRC_IPV6": "s", "DST_IPV6": "d"}
_WITHOUT_EFFECT = r"MIRROR\w*|DESCRIPTION|RULE_DESCRIPTION|POLICER_ACTION|DSCP_ACTION|FLOW_OP|PRIORITY|PACKET_ACTION"
_DISCOVERY = range(133, 137)
_TCP_FLAGS = ("fin", "syn", "rst", "psh", "ack", "urg")


class _Words(NamedTuple):
    iptables: str
    nft: str


class _Rule(NamedTuple):
    version: int
    matches: tuple[_Words, ...]
    drops: bool
    item: Item


def acl_commands(root: Item, switch: Switch) -> Iterator[Line]:
    entries: dict[str, list[Item]] = {}
    for entry in root / "ACL_RULE":
        entries.setdefault(entry.parts(2)[0].text, []).append(entry)
        entry.skip()
    has_bridge_table = False
    for table in root / "ACL_TABLE":
        own, kind = entries.pop(table.key, []), _field(table, "TYPE").text.upper()
        is_egress = _field(table, "STAGE").choice("ingress", "egress") == "egress"
        ports = _field(table, "PORTS").values
        if kind == "CTRLPLANE":
            _control_plane(table, own, switch, of_a_vendor=is_vendors(root))
        if kind == "CTRLPLANE" or re.fullmatch(_HARMLESS_TYPES, kind) or not ports or not own:
            table.skip()
            continue
        if kind not in _VERSIONS and not root / "ACL_TABLE_TYPE" / _field(table, "TYPE").text:
            note(switch, _field(table, "TYPE") or table, "access lists of this type are not emulated")
            continue
        own.sort(key=lambda entry: -_priority(entry))
        rules = [rule for entry in own for rule in _rules(entry, _VERSIONS.get(kind, (4, 6)), switch)]
        if is_vendors(root) and all(rule.matches for rule in rules):
            note(switch, table, "a vendor's release may drop what no rule matches; add a last rule that matches all")
        if not any(rule.drops for rule in rules):
            continue
        devices = [(port, device) for port in ports if (device := _device(port, switch))]
        name = _chain(table.key)
        routed = [pair for pair in devices if pair[1].master != BRIDGE]
        yield from _iptables(name, rules, routed, is_egress=is_egress)
        if bridged := [device.name for _, device in devices if device.master == BRIDGE]:
            if not has_bridge_table:
                yield Line("nft add table bridge acl", table.origin)
            has_bridge_table = True
            yield from _nft(name, rules, bridged, table, is_egress=is_egress)
    for name, own in entries.items():
        note(switch, own[0], f"ACL_TABLE has no {name}, so SONiC ignores its rules")


def _control_plane(table: Item, rules: list[Item], switch: Switch, *, of_a_vendor: bool) -> None:
    """The community's image accepts BGP before it reads these tables, and drops what they do not list after them."""
    services = {each.text.upper() for each in _field(table, "SERVICES").values}
    if services and services.isdisjoint(("ANY", "BGP", "EXTERNAL_CLIENT")):
        suspects = []
    else:
        drops = (rule for rule in rules if _field(rule, "PACKET_ACTION").text.upper() not in ("ACCEPT", "FORWARD", ""))
        suspects = [rule for rule in drops if _may_match_bgp(rule)]
    for rule in suspects:
        names_bgp = "BGP" in services or str(_BGP) in (_field(rule, f"L4_{side}_PORT").text for side in ("SRC", "DST"))
        if names_bgp or (of_a_vendor and services != {"EXTERNAL_CLIENT"}):
            note(switch, rule, "a vendor's release may block BGP by this rule; the community's accepts BGP before it")
    if rules and any(re.match(r" *(router ospf|bfd$|neighbor \S+ bfd)", each.text) for each in switch.frr):
        note(switch, table, "with such a table SONiC drops what it does not list, perhaps BFD and OSPF", harmless=True)


def _may_match_bgp(rule: Item) -> bool:
    if any(item and item.number(0, 255) != _TCP for item in (_field(rule, "IP_PROTOCOL"), _field(rule, "NEXT_HEADER"))):
        return False
    ports = [item for key, item in rule.children.items() if re.fullmatch(r"L4_.*_PORT(_RANGE)?", key.upper())]
    ranges = ([item.holding(end).number(0, 65535) for end in item.text.split("-", 1)] for item in ports if item.text)
    return not ports or any(ends[0] <= _BGP <= ends[-1] for ends in ranges)


def _field(entry: Item, key: str) -> Item:
    """SONiC takes the fields of an ACL in any letter case."""
    return entry / next((each for each in entry.children if each.upper() == key), key)


def _chain(table: str) -> str:
    """A chain's name has at most 28 characters."""
    is_plain = re.fullmatch(r"\w{1,24}", table, re.ASCII)
    return f"acl_{table}" if is_plain else f"acl_{zlib.crc32(table.encode()):08x}"


def _priority(entry: Item) -> int:
    priority = _field(entry, "PRIORITY")
    return priority.number(0, 2**32 - 1) if priority else 0


def _device(port: Item, switch: Switch) -> Device | None:
    device = switch.devices.get(port.text)
    if not device:
        note(switch, port, "no table defines this port, so SONiC does not filter it")
    elif device.master and switch.devices[device.master].kind == "bond":
        note(switch, port, f"SONiC refuses a table that names a member of a port channel; name {device.master}")
        return None
    elif device.parent == BRIDGE:
        members = [each for each in switch.devices.values() if device.vlan in (each.untagged, *each.tagged)]
        if sum(each.master == BRIDGE for each in members) > 1:
            note(switch, port, "only routed traffic is filtered, and not traffic between the ports of this VLAN")
    return device


def _iptables(name: str, rules: list[_Rule], ports: list[tuple[Item, Device]], *, is_egress: bool) -> Iterator[Line]:
    for version in sorted({rule.version for rule in rules if rule.drops}) if ports else ():
        start = f"{'iptables' if version == 4 else 'ip6tables'} -t mangle"
        first = ports[0][0].origin
        yield Line(f"{start} -N {name}", first)
        if version == 6:  # The hardware hands neighbour discovery to the processor.
            yield from (
                Line(f"{start} -A {name} -p 58 -m icmp6 --icmpv6-type {n} -j RETURN", first) for n in _DISCOVERY
            )
        for rule in rules:
            if rule.version == version:
                words = [*(match.iptables for match in rule.matches), "-j", "DROP" if rule.drops else "RETURN"]
                yield Line(f"{start} -A {name} {' '.join(words)}", rule.item.origin)
        hook = "FORWARD -o" if is_egress else "PREROUTING -i"
        yield from (Line(f"{start} -A {hook} {device.name} -j {name}", port.origin) for port, device in ports)


def _nft(name: str, rules: list[_Rule], ports: list[str], table: Item, *, is_egress: bool) -> Iterator[Line]:
    hook, side = ("postrouting", "oifname") if is_egress else ("prerouting", "iifname")
    yield Line(f"nft add chain bridge acl {name} '{{ type filter hook {hook} priority 0 ; }}'", table.origin)
    start = f"nft add rule bridge acl {name}"
    if any(rule.version == 6 for rule in rules):
        yield from (Line(f"{start} icmpv6 type {number} accept", table.origin) for number in _DISCOVERY)
    names = ", ".join(f'"{port}"' for port in ports)
    for rule in rules:
        words = [f"{side} '{{ {names} }}'", "meta protocol", "ip" if rule.version == 4 else "ip6"]
        words += [*(match.nft for match in rule.matches), "drop" if rule.drops else "accept"]
        yield Line(f"{start} {' '.join(words)}", rule.item.origin)


def _rules(entry: Item, versions: tuple[int, ...], switch: Switch) -> Iterator[_Rule]:
    """One rule for each IP version and protocol that the entry can match."""
    fields = {key.upper(): item for key, item in entry.children.items() if item.text}
    action = fields.get("PACKET_ACTION")
    verdict = action.text.upper() if action else "FORWARD"
    if "REDIRECT_ACTION" in fields or verdict not in ("FORWARD", "ACCEPT", "DROP", "DO_NOT_NAT", "COPY"):
        note(switch, fields.get("REDIRECT_ACTION") or action or entry, "only FORWARD and DROP are emulated")
        return
    wanted, is_arp = set(versions), False
    if item := fields.pop("IP_TYPE", None):
        wanted &= {*_IP_TYPES[kind := item.choice(*_IP_TYPES)]}
        is_arp = kind.startswith(("arp", "non_ip"))
    if item := fields.pop("ETHER_TYPE", None):
        wanted &= {*_ETHER_TYPES.get(number := item.number(0, 65535), ())}
        is_arp = number == _ARP
    if is_arp and verdict == "DROP":
        note(switch, entry, "rules that drop ARP are not emulated")
    matches = []
    for key, side in _ADDRESSES.items():
        if item := fields.pop(key, None):
            network = item.prefix.network
            wanted &= {network.version}
            matches.append(
                _Words(f"-{side} {network}", f"{'ip' if network.version == 4 else 'ip6'} {side}addr {network}")
            )
    protocols, details = _transport(fields)
    dscp = fields.pop("DSCP", None)
    if unknown := [item for key, item in fields.items() if not re.fullmatch(_WITHOUT_EFFECT, key)]:
        note(switch, unknown[0].holding(""), "this match is not emulated, so its rule is left out")
        return
    for version in sorted(wanted):
        marked = [_dscp(dscp.number(0, 63), version)] if dscp else []
        for protocol in protocols:
            if protocol != {4: 58, 6: 1}[version] or not details:
                yield _Rule(version, (*matches, *marked, *_named(protocol, details)), verdict == "DROP", entry)


def _dscp(value: int, version: int) -> _Words:
    return _Words(f"-m dscp --dscp {value}", f"{'ip' if version == 4 else 'ip6'} dscp {value}")


def _transport(fields: dict[str, Item]) -> tuple[list[int | None], list[_Words]]:
    """Take the fields above IP out. Return the protocols that they can match, and the words for the rest."""
    given = [item.number(0, 255) for key in ("IP_PROTOCOL", "NEXT_HEADER") if (item := fields.pop(key, None))]
    possible: list[int] | None = None
    details = []
    for name, side in (("SRC", "s"), ("DST", "d")):
        for key in (f"L4_{name}_PORT", f"L4_{name}_PORT_RANGE"):
            if item := fields.pop(key, None):
                ends = [str(item.holding(end).number(0, 65535)) for end in item.text.split("-", 1)]
                details.append(_Words(f"--{side}port {':'.join(ends)}", f"th {side}port {'-'.join(ends)}"))
                possible = [6, 17]
    if item := fields.pop("TCP_FLAGS", None):
        value, mask = (item.holding(each).number(0, 255) for each in f"{item.text}/0x3f".split("/")[:2])
        tested, expected = (
            ",".join(flag.upper() for bit, flag in enumerate(_TCP_FLAGS) if bits >> bit & 1) or "NONE"
            for bits in (mask, value & mask)
        )
        details.append(_Words(f"--tcp-flags {tested} {expected}", f"tcp flags '&' {mask} == {value & mask}"))
        possible = [6]
    for name, number, module in (("ICMP", 1, "icmp"), ("ICMPV6", 58, "icmp6")):
        if item := fields.pop(f"{name}_TYPE", None):
            kind, code, word = item.number(0, 255), fields.pop(f"{name}_CODE", None), name.lower()
            ours, theirs = (f"/{code.number(0, 255)}", f" {word} code {code.number(0, 255)}") if code else ("", "")
            details.append(_Words(f"-m {module} --{word}-type {kind}{ours}", f"{word} type {kind}{theirs}"))
            possible = [number]
    if possible is None:
        return [given[0] if given else None], details
    return [each for each in possible if each in given or not given], details


def _named(protocol: int | None, details: list[_Words]) -> list[_Words]:
    if protocol is None:
        return []
    name = {6: "tcp", 17: "udp"}.get(protocol, protocol)
    return [_Words(f"-p {name}", f"meta l4proto {name}"), *details]
