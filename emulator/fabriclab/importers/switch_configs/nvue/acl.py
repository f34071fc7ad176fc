"""NVUE's access lists as the iptables rules that Cumulus writes for them.

iptables does not see bridged frames, which a switch's hardware does filter. So a bridge port gets nftables rules.
"""

import ipaddress
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from ..switch import Line, Switch
from .accounting import note
from .settings import Setting, natural
from .tables import line

_DOS, _WHITELIST = _BUILT_IN = ("acl-default-dos", "acl-default-whitelist")
# Cumulus's own rules that routing and probes rest on, by number. A file shows them only if it was saved with defaults.
_WHITELISTED = {"10": "tcp 179", "100": "udp 3784", "105": "udp 4784", "110": "udp 4789", "150": "89", "170": "1"}
_OWN_DOS_RULES = ("40", "41", "42", "50", "60", "70", "80", "90", "110", "120", "130")
_LAST_RULE = "9999"
_ADDRESSES = {"source-ip", "dest-ip"}
_OF_RATES = {"recent-list", "hashlimit"}
_VERDICTS = {"permit": "accept", "deny": "drop"}
# These count, mark or copy a packet, or limit a rate, and then let it go on.
_OTHER_ACTIONS = {"log", "set", "span", "erspan", "police", "recent"}
_PROTOCOLS = {"ospf": "89", "pim": "103", "igmp": "2", "vrrp": "112", "icmpv6": "58", "icmp": "1"}
_PORTS = {"bgp": 179, "bfd": 3784, "bfd-echo": 3785, "bfd-multihop": 4784, "ssh": 22, "telnet": 23, "smtp": 25}
_PORTS |= {"domain": 53, "bootps": 67, "bootpc": 68, "dhcp-server": 67, "dhcp-client": 68, "tftp": 69, "http": 80}
_PORTS |= {"https": 443, "ntp": 123, "snmp": 161, "snmp-trap": 162, "ftp": 21, "ldap": 389, "ldaps": 636}
_PORTS |= {"clag": 5342, "msdp": 639, "pop3": 110, "imap2": 143}
_ICMP_TYPES = {"echo-reply": 0, "dest-unreachable": 3, "echo-request": 8, "time-exceeded": 11}
_ICMPV6_TYPES = {"router-solicitation": 133, "router-advertisement": 134}
_ICMPV6_TYPES |= {"neighbor-solicitation": 135, "neighbor-advertisement": 136}
_CHAINS = {
    ("inbound", False): "-t mangle -A PREROUTING",
    ("outbound", False): "-t mangle -A POSTROUTING",
    ("inbound", True): "-A INPUT",
    ("outbound", True): "-A OUTPUT",
}


class _Words(NamedTuple):
    iptables: str
    nft: str


class _Rule(NamedTuple):
    matches: tuple[_Words, ...]
    verdict: str
    setting: Setting


def acl_commands(root: Setting, switch: Switch) -> Iterator[Line]:
    bridged: list[Line] = []
    for holder in (*(root / "interface"), root / "system control-plane"):
        device = switch.devices.get(holder.word) if holder.parent is root / "interface" else None
        if holder.parent is root / "interface" and not device:
            continue
        master = switch.devices[device.master].kind if device and device.master else None
        for (way, is_local), uses in _uses(holder, is_port=bool(device)).items():
            acls = {use: _named_list(root, use) for use in uses}
            # A packet that no rule matches is permitted, so permits count only beside a deny.
            if not any(map(_denies, acls.values())):
                for acl in acls.values():
                    acl.skip()
                continue
            for use, acl in acls.items():
                version = (acl / "type").value.word or "ipv4"
                rules = list(_rules(acl, version, switch))
                if rules and (master == "bond" or (master and is_local)):
                    note(switch, use, f"Linux cannot match this traffic on a port of a {master}", harmless=False)
                elif device and master == "bridge":
                    bridged += (_nft(rule, version, way, device.name) for rule in rules)
                else:
                    port = f" -{way[0]} {device.name}" if device else ""
                    yield from (_iptables(rule, version, _CHAINS[way, is_local] + port) for rule in rules)
    if bridged:
        setup = ["table bridge acl"] + [
            f"chain bridge acl {way} '{{ type filter hook {hook} priority 0 ; }}'"
            for way, hook in (("inbound", "prerouting"), ("outbound", "postrouting"))
        ]
        yield from (Line(f"nft add {text}", bridged[0].origin) for text in setup)
        yield from bridged
    for acl in root / "acl":
        if not (acl.children.get("rule") or acl).is_read or not acl / "rule":
            acl.skip()  # Nothing uses it.


def _uses(holder: Setting, *, is_port: bool) -> dict[tuple[str, bool], list[Setting]]:
    """By direction, and by whether they are for the switch's own traffic. The whitelist comes last."""
    uses = defaultdict(list)
    in_order = sorted(holder / "acl", key=lambda named: (named.word != _DOS, named.word == _WHITELIST))
    for named, way in product(in_order, ("inbound", "outbound")):
        if use := named / way:
            uses[way, bool(use / "control-plane") or not is_port].append(use)
    return uses


def _named_list(root: Setting, use: Setting) -> Setting:
    named = use.parent
    assert named is not None
    acl = (root / "acl").child(named.word)
    if not acl and named.word not in _BUILT_IN:
        raise named.error("there is no such ACL")
    return acl


def _denies(acl: Setting) -> bool:
    """Whether a list can stop a packet in a way that Cumulus's own rules do not."""
    for rule in (acl / "rule").children.values():
        actions = rule.children["action"].children.keys() if "action" in rule.children else set()
        denies = not actions <= {"permit", *_OTHER_ACTIONS} and not _is_cumulus_own(acl, rule)
        if denies or _narrows_whitelist(acl, rule):
            return True
    return False


def _words(rule: Setting) -> set[str]:
    """The words of a rule's match. They do not count as read."""
    leaves = rule.children["match"].leaves() if "match" in rule.children else ()
    return {word for leaf in leaves for word in leaf.path.removeprefix(rule.path).split()}


def _is_cumulus_own(acl: Setting, rule: Setting) -> bool:
    """Its own rules limit rates, refuse malformed packets, and at last refuse the services that it does not list."""
    words = _words(rule)
    if acl.word == _DOS:
        return not words & {*_ADDRESSES, "bgp", "179"} and (rule.word in _OWN_DOS_RULES or bool(words & _OF_RATES))
    return acl.word == _WHITELIST and rule.word == _LAST_RULE and not words


def _narrows_whitelist(acl: Setting, rule: Setting) -> bool:
    return acl.word == _WHITELIST and rule.word in _WHITELISTED and bool(_words(rule) & _ADDRESSES)


def _iptables(rule: _Rule, version: str, chain: str) -> Line:
    words = [chain, *(match.iptables for match in rule.matches), "-j", rule.verdict.upper()]
    return line(f"{'ip6tables' if version == 'ipv6' else 'iptables'} {' '.join(words)}", rule.setting)


def _nft(rule: _Rule, version: str, way: str, port: str) -> Line:
    words = [f"{way[0]}ifname", shlex.quote(f'"{port}"'), "meta protocol", "ip6" if version == "ipv6" else "ip"]
    words += [*(match.nft for match in rule.matches), rule.verdict]
    return line(f"nft add rule bridge acl {way} {' '.join(words)}", rule.setting)


def _rules(acl: Setting, version: str, switch: Switch) -> Iterator[_Rule]:
    if acl.word in _BUILT_IN and not _denies(acl):
        acl.skip()
        return
    numbers = {*(acl / "rule").children, *(_WHITELISTED if acl.word == _WHITELIST else ())}
    for rule in ((acl / "rule").child(number) for number in sorted(numbers, key=natural)):
        actions = rule / "action"
        for action in _OTHER_ACTIONS:
            (actions / action).skip()
        verdict = max((actions / word for word in _VERDICTS), key=lambda each: (bool(each), each.line))
        if acl.word == _WHITELIST and rule.word in _WHITELISTED:
            if _narrows_whitelist(acl, rule) or (verdict and verdict.word == "deny"):
                changed = (leaf for leaf in rule.leaves() if {*leaf.path.split()} & {*_ADDRESSES, "deny"})
                note(switch, next(changed), "this changes a rule of Cumulus's that routing needs", harmless=False)
            rule.skip()
            yield from (_Rule(matches, "accept", acl) for matches in _whitelisted(*_WHITELISTED[rule.word].split()))
        elif not verdict or _is_cumulus_own(acl, rule):
            (rule if verdict else rule / "match").skip()
        elif version == "mac":
            note(switch, verdict, "access lists of MAC addresses are not emulated", harmless=False)
            rule.skip()
        else:
            choices = list(_matches(rule / "match ip", version))
            if not list((rule / "match").unread()):
                yield from (_Rule(matches, _VERDICTS[verdict.word], verdict) for matches in product(*choices))


def _whitelisted(protocol: str, port: str = "") -> Iterator[tuple[_Words, ...]]:
    """Cumulus also accepts the answers on its own TCP connections."""
    named = _Words(f"-p {protocol}", f"meta l4proto {protocol}")
    if not port:
        yield (named,)
    for side in {"tcp": "ds", "udp": "d"}.get(protocol, ""):
        yield named, _Words(f"--{side}port {port}", f"{protocol} {side}port {port}")


def _matches(match: Setting, version: str) -> Iterator[list[_Words]]:
    """For each field, the values that it may have."""
    family = "ip6" if version == "ipv6" else "ip"
    for key, side in (("source-ip", "s"), ("dest-ip", "d")):
        if (value := (match / key).value) and value.word.upper() != "ANY":
            try:
                network = ipaddress.ip_network(value.text, strict=False)
            except ValueError:
                value.is_read = False
            else:
                yield [_Words(f"-{side} {network}", f"{family} {side}addr {network}")]
    given = (match / "protocol").value
    protocol = {"6": "tcp", "17": "udp"}.get(given.word, given.word)
    implied = (("tcp", "tcp"), ("udp", "udp"), ("icmp-type", "icmp"), ("icmpv6-type", "icmpv6"))
    protocol = protocol or next((name for key, name in implied if match / key), "")
    number = _PROTOCOLS.get(protocol, protocol)
    if re.fullmatch(r"tcp|udp|[0-9]{1,3}", number):
        yield [_Words(f"-p {number}", f"meta l4proto {number}")]
    elif number.upper() != "ANY":
        given.is_read = False
    if protocol in ("tcp", "udp"):
        for key, side in (("source-port", "s"), ("dest-port", "d")):
            values = [*(match / key), *(match / protocol / key)]
            ports = [_ports(each) for each in values if each.word.upper() != "ANY"]
            if ports and len(ports) == len(values):
                yield [
                    _Words(f"--{side}port {each}", f"{protocol} {side}port {each.replace(':', '-')}") for each in ports
                ]
    for name, types in (("icmp", _ICMP_TYPES), ("icmpv6", _ICMPV6_TYPES)):
        if value := (match / f"{name}-type").value:
            if value.word in types or value.word.isdecimal():
                code = types[value.word] if value.word in types else value.number(0, 255)
                yield [_Words(f"-m {name.replace('v', '')} --{name}-type {code}", f"{name} type {code}")]
            else:
                value.is_read = False
    states = (match / "connection-state").children.keys() - {"related"}
    if states == {"new", "established"} or (protocol == "tcp" and states in ({"new"}, {"established"})):
        (match / "connection-state").skip()
    if protocol == "tcp" and states == {"new"}:
        yield [_Words("--syn", "tcp flags '&' '(syn|rst|ack|fin)' == syn")]
    elif protocol == "tcp" and (match / "tcp state established" or states == {"established"}):
        yield [_Words("! --syn", "tcp flags '&' '(syn|rst|ack|fin)' != syn")]


def _ports(value: Setting) -> str:
    ports = str(_PORTS.get(value.word, value.word)).replace("-", ":")
    value.is_read = bool(re.fullmatch(r"[0-9]{1,5}(:[0-9]{1,5})?", ports))
    return ports
