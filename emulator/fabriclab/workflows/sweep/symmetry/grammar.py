"""The config lines and commands whose every use of an interface, ASN or address we know.

<name> is a word that stays as it is, and <n> a number that does. So do VRFs, VNIs, VLANs and the devices without a
cable. <port>, <peer>, <asn>, <ip>, <prefix>, <mac>, <rd> and the first half of a route target may be renamed. <text> is
never read.
"""

import re
from collections.abc import Hashable, Iterable
from functools import cached_property
from ipaddress import ip_network
from typing import NamedTuple

from ....model.fabric import Port
from .facts import Symbol, addresses, administrator, mac, port

_FIXED = {"name": r"\S+", "names": r"\S+(?: \S+)*", "n": r"\d+", "action": "(?:permit|deny)", "family": "(?:ip|ipv6)"}
_CAPTURED = {
    "port": r"\S+",
    "device": r"[A-Za-z][\w.-]*",
    "mac": r"(?:[\da-fA-F]{2}:){5}[\da-fA-F]{2}",
    "rd": r"[\d.]+:\d+",
    "targets": r"(?:[\d.]+|\*):\d+(?: (?:[\d.]+|\*):\d+)*",
    "peer": r"\S+",
    "asn": r"[1-9][0-9]*",
    "asns": r"[1-9][0-9]*(?: [1-9][0-9]*)*",
    "ip": r"[\da-fA-F]*[.:][\da-fA-F.:]+(?:/\d+)?",
    "prefix": r"[\da-fA-F.:]+/\d+",
    "hostname": r"\S+",
    "text": ".*",
}


_LONGEST_OPTION = 16
"""In words."""


class ParsedLine(NamedTuple):
    words: tuple[Hashable, ...]
    first: Symbol | None
    """The first symbol among them."""


class Grammar:
    def __init__(self, *patterns: str) -> None:
        self._patterns = patterns

    @cached_property
    def _expressions(self) -> list[tuple[re.Pattern[str], list[str]]]:
        return [_compile(pattern) for pattern in self._patterns]

    def read(self, line: str, ports: dict[str, Port]) -> ParsedLine | None:
        for expression, kinds in self._expressions:
            if match := expression.fullmatch(line):
                try:
                    words = tuple(_words(match, kinds, ports))
                except ValueError:
                    continue
                return ParsedLine(words, next((word for word in words if isinstance(word, Symbol)), None))
        return None


class Command:
    """A command whose opening words are followed by options in any order."""

    def __init__(self, opening: str, *options: str) -> None:
        self._opening, self._options = Grammar(opening), Grammar(*options)

    def read(self, line: str, ports: dict[str, Port]) -> list[Hashable] | None:
        rest, grammar = line.split(), self._opening
        words: list[Hashable] = []
        while rest:
            for length in range(min(len(rest), _LONGEST_OPTION), 0, -1):
                if parsed := grammar.read(" ".join(rest[:length]), ports):
                    break
            else:
                return None
            words += parsed.words
            rest, grammar = rest[length:], self._options
        return words


def _compile(pattern: str) -> tuple[re.Pattern[str], list[str]]:
    kinds = [kind for kind in re.findall(r"<(\w+)>", pattern) if kind in _CAPTURED]
    uncaptured = pattern.replace("(", "(?:")
    text = re.sub(r"<(\w+)>", lambda word: _FIXED.get(word[1]) or f"({_CAPTURED[word[1]]})", uncaptured)
    return re.compile(text), kinds


def _words(match: re.Match[str], kinds: list[str], ports: dict[str, Port]) -> Iterable[Hashable]:
    position = 0
    for number, kind in enumerate(kinds, start=1):
        if match[number] is not None:
            yield match.string[position : match.start(number)]
            yield from _meaning(kind, match[number], ports)
            position = match.end(number)
    yield match.string[position:]


def _meaning(kind: str, text: str, ports: dict[str, Port]) -> Iterable[Hashable]:
    match kind:
        case "text":
            return ()
        case "hostname":
            return (Symbol("label", f"hostname {text}"),)
        case "asn" | "asns":
            return (Symbol("asn", number) for number in text.split())
        case "prefix":
            return (Symbol("prefix", str(ip_network(text))),)
        case "ip":
            return addresses(text)
        case "mac":
            return (mac(text),)
        case "rd" if "." not in text:
            return (Symbol("label", f"rd {':'.join(str(int(half)) for half in text.split(':'))}"),)
        case "rd" | "targets":
            return (word for each in text.split() for word in _halves(*each.split(":")))
    if text in ports:
        return (port(ports[text]),)
    return addresses(text) if kind == "peer" and re.fullmatch(_CAPTURED["ip"], text) else (text,)


def _halves(first: str, second: str) -> tuple[Hashable, ...]:
    if first == "*":
        return first, int(second)
    return (
        (*addresses(first), int(second))
        if "." in first
        else (administrator(int(first)), int(first) < 2**16, int(second))
    )


INTERFACE = Grammar("interface <port>( vrf <name>)?")

IN_INTERFACE = Grammar(
    "<family> address <ip>",
    "description <text>",
    "(no )?(shutdown|link-detect|ipv6 nd suppress-ra)",
    "(bandwidth|ipv6 nd ra-interval) <n>",
    "exit",
)

# Lines about different neighbours, or different prefixes, mean the same in any order.
ABOUT_ONE = Grammar(
    "neighbor <peer> description <text>",
    "neighbor <peer> (interface (v6only )?)?(peer-group( <name>)?|remote-as (external|internal|<asn>))",
    "neighbor <peer> (route-map|prefix-list|filter-list) <name> (in|out)",
    "(no )?neighbor <peer> (activate|passive|shutdown|interface|send-community( <name>)?|next-hop-self( force)?)",
    "neighbor <peer> (soft-reconfiguration inbound|capability extended-nexthop|disable-connected-check|as-override)",
    "neighbor <peer> (timers <n> <n>|(timers connect|advertisement-interval|weight) <n>|password <name>)",
    "neighbor <peer> (bfd( profile <name>)?|allowas-in( <n>| origin)?|ebgp-multihop( <n>)?|unsuppress-map <name>)",
    "neighbor <peer> (default-originate( route-map <name>)?|advertise-map <name> (non-)?exist-map <name>)",
    "neighbor <peer> (update-source <peer>|local-as <asn>( no-prepend( replace-as)?)?)",
    "neighbor <peer> (attribute-unchanged next-hop|maximum-prefix <n>)",
    "network <prefix>( route-map <name>)?",
    "aggregate-address <prefix>( summary-only| (route-map|suppress-map|origin) <name>)*",
    "<family> route <prefix> <peer>( tag <n>| <n>| (nexthop-)?vrf <name>)*",
    "<family> route <prefix> <ip> <port>( tag <n>| <n>| onlink| (nexthop-)?vrf <name>)*",
)

IN_ORDER = Grammar(
    "exit|end|exit-address-family|address-family ipv[46]( unicast)?",
    "route-map <name> <action> <n>|call <name>|on-match (next|goto <n>)|continue( <n>)?",
    "bgp (large-)?community-list standard <name> (seq <n> )?<action> <names>",
    r"bgp extcommunity-list expanded <name> (seq <n> )?<action> :[\x28][\d|]+[\x29]_|match extcommunity <name>",
    "match (community <name>( exact-match)?|(large-community|as-path|origin|tag|metric|source-protocol) <name>)",
    "match (local-preference <n>|<family> address (prefix-list <name>|prefix-len <n>)|interface <port>)",
    "set ((large-)?community <names>|(large-)?comm-list <name> delete|extcommunity (none|bandwidth <names>))",
    "set ((local-preference|metric|origin|tag|weight) <name>|ipv6 next-hop prefer-global|src <ip>)",
    "set as-path (prepend last-as <n>|prepend <asns>)",
    # Any other expression could match some digits of one ASN and not of another.
    r"bgp as-path access-list <name> (seq <n> )?<action> (\^\$|\.|\.\*|\.\+)",
    r"bgp as-path access-list <name> (seq <n> )?<action> [_^]<asn>[_$]",
    "<family> prefix-list <name> (seq <n> )?<action> (any|<prefix>( [gl]e <n>)*)",
    "(<family> prefix-list <name> )?description <text>",
    "router bgp( <asn>)?|(bgp|ip) router-id <ip>|hostname <hostname>",
    "frr (defaults|version) <name>|log <names>|line vty|(no )?service integrated-vtysh-config",
    "(no )?(<family> forwarding|zebra nexthop kernel enable|<family> nht resolve-via-default)",
    "zebra dplane limit <n>",
    "<family> (nht|protocol) <name> route-map <name>|table-map <name>",
    "(no )?bgp (default ipv[46]-unicast|ebgp-requires-policy|network import-check|reject-as-sets)",
    "(no )?bgp suppress-duplicates",
    "(no )?bgp (log-neighbor-changes|graceful-shutdown|deterministic-med|always-compare-med|suppress-fib-pending)",
    "bgp (disable-ebgp-connected-route-check|max-med on-startup <n>)",
    "bgp bestpath (as-path multipath-relax( (no-)?as-set)?|compare-routerid|bandwidth <name>)",
    "((bgp|zebra) route-map delay-timer|bgp conditional-advertisement timer|coalesce-time|maximum-paths( ibgp)?) <n>",
    "timers bgp <n> <n>|redistribute (connected|static|kernel)( metric <n>)?( route-map <name>)?",
    "vrf <name>|exit-vrf|router bgp <asn> vrf <name>|import vrf (route-map )?<name>",
    "address-family l2vpn evpn|vni <n>( prefix-routes-only)?|exit-vni|advertise-(all-vni|svi-ip|default-gw)",
    "advertise ipv[46] unicast( route-map <name>)?|default-originate ipv[46]|match evpn (route-type <name>|vni <n>)",
    "rd <rd>|route-target (import|export|both) <targets>",
    "bfd|profile <name>|(detect-multiplier|receive-interval|transmit-interval) <n>",
)

COMMANDS = (
    Command("ip (-[46] )?(a|addr|address) (add|replace) <ip> dev <port>", "nodad"),
    Command(
        "ip (-[46] )?(r|ro|route) (add|replace)",
        "default|<prefix>|<ip>|via <ip>|dev <port>|metric <n>|(table|vrf) <name>|unreachable|blackhole|prohibit",
    ),
    Command("ip (-[46] )?(r|ro|route) (del|delete) default"),
    Command("ip (-[46] )?rule (add|del)", "(pref|priority) <n>|(table|lookup) local|l3mdev( unreachable)?"),
    Command(
        "ip (l|link) (set (dev )?<device>|add (link <device> )?(name )?<device>)",
        "up|down|mtu <n>|(master|link|name|dev|primary) <device>|nomaster|(addr|address) <mac>|addrgenmode none",
        "type (dummy|vrf table <n>|vlan|bridge|bridge_slave|bond|vxlan|macvlan)|(id|dstport|ttl) <n>|tos <name>",
        "local <ip>|nolearning|external|vnifilter|(learning|neigh_suppress|vlan_tunnel) (on|off)",
        "(vlan_filtering|vlan_default_pvid|mcast_snooping|miimon|min_links) <n>|stp_state 0",
        "(mode|lacp_rate|xmit_hash_policy) <name>",
    ),
    Command(
        "bridge (vlan (add|del)|vni add|link set)",
        "dev <device>|(vid|vni|tunnel_info id) <n>(-<n>)?|self|master|pvid|untagged",
        "(learning|neigh_suppress|vlan_tunnel) (on|off)",
    ),
    Command("bridge fdb (add|replace) <mac>", "dev <device>|vlan <n>|self|local|permanent"),
    Command("nft add table (ip|ip6|inet) <name>"),
    Command(
        "nft '?add chain (ip|ip6|inet) <name> <name>",
        r"'?\{ type filter hook <name> priority (-?<n>|filter) ?;( policy (accept|drop) ?;)? \}'?",
    ),
    Command(
        "nft (add|insert) rule (ip|ip6|inet) <name> <name>",
        "ip6? [sd]addr (!= )?<ip>|[io]if(name)? (!= )?<device>|(tcp|udp) [sd]port (!= )?<n>(-<n>)?",
        "(ip protocol|meta l4proto) (tcp|udp|icmp|icmpv6)|counter|accept|drop|reject|return|(jump|goto) <name>",
    ),
    Command(
        "ip6?tables(-nft|-legacy)? -[AIPN] <name>",
        "(! )?(-[sd] <ip>|-[io] <device>|-p (tcp|udp|icmp|icmpv6)|--[sd]port <n>(:<n>)?)|(-j )?(ACCEPT|DROP|REJECT)",
    ),
)

DAEMON_SETTINGS = Grammar(
    r"\w+=\w*",
    r"""\w+_options=["']( ?(--daemon|-d|--v6-rr-semantics|-A 127\.0\.0\.1|-A ::1|-s <n>|-F <name>))* ?["']""",
)
