"""NVUE's access lists as the iptables rules that Cumulus writes for them.

iptables does not see bridged frames, which a switch's hardware does filter. So a bridge port gets nftables rules.
"""

import ipaddress
import re
import shlex
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from ..switch import Line, Switch
from .accounting import note
from .settings import Setting
from .tables import line

_BUILT_IN = ("acl-default-dos", "acl-default-whitelist")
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
        for named, way in product(holder / "acl", ("inbound", "outbound")):
            if not (use := named / way):
                continue
            is_local = bool(use / "control-plane") or not device
            acl = (root / "acl").child(named.word)
            if not acl and named.word not in _BUILT_IN:
                raise named.error("there is no such ACL")
            version = (acl / "type").value.word or "ipv4"
            rules = list(_rules(acl, version, switch))
            if all(rule.verdict == "accept" for rule in rules):
                continue
            if master == "bond" or (master and is_local):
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


def _iptables(rule: _Rule, version: str, chain: str) -> Line:
    words = [chain, *(match.iptables for match in rule.matches), "-j", rule.verdict.upper()]
    return line(f"{'ip6tables' if version == 'ipv6' else 'iptables'} {' '.join(words)}", rule.setting)


def _nft(rule: _Rule, version: str, way: str, port: str) -> Line:
    words = [f"{way[0]}ifname", shlex.quote(f'"{port}"'), "meta protocol", "ip6" if version == "ipv6" else "ip"]
    words += [*(match.nft for match in rule.matches), rule.verdict]
    return line(f"nft add rule bridge acl {way} {' '.join(words)}", rule.setting)


def _rules(acl: Setting, version: str, switch: Switch) -> Iterator[_Rule]:
    rules = list(acl / "rule")
    if all((rule / "action").children.keys() <= {"permit", *_OTHER_ACTIONS} for rule in rules):
        acl.skip()  # A packet that no rule matches is permitted too.
        return
    for rule in rules:
        actions = rule / "action"
        for action in _OTHER_ACTIONS:
            (actions / action).skip()
        verdicts = [each for word in _VERDICTS if (each := actions / word)]
        if not verdicts:
            (rule / "match").skip()
            continue
        verdict = max(verdicts, key=lambda each: each.line)
        choices = list(_matches(rule / "match ip", version))
        is_whole = version != "mac" and not list((rule / "match").unread())
        if acl.word in _BUILT_IN and not (is_whole and any("--dport" in each[0].iptables for each in choices)):
            # Cumulus's own rules limit rates and refuse unknown services. Only a rule on a port could stop routing.
            rule.skip()
        elif is_whole:
            yield from (_Rule(matches, _VERDICTS[verdict.word], verdict) for matches in product(*choices))
        elif version == "mac":
            note(switch, verdict, "access lists of MAC addresses are not emulated", harmless=False)
            rule.skip()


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
    if protocol == "tcp" and match / "tcp state established":
        yield [_Words("! --syn", "tcp flags '&' '(syn|rst|ack|fin)' != syn")]


def _ports(value: Setting) -> str:
    ports = str(_PORTS.get(value.word, value.word)).replace("-", ":")
    value.is_read = bool(re.fullmatch(r"[0-9]{1,5}(:[0-9]{1,5})?", ports))
    return ports
