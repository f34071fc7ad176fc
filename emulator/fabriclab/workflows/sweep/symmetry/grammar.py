"""The config lines and commands whose every use of an interface, ASN or address we know.

<name> is a word that stays as it is. <port>, <peer>, <asn>, <ip> and <prefix> may be renamed. <text> is never read.
"""

import re
from collections.abc import Hashable, Iterable
from functools import cached_property
from ipaddress import ip_network
from typing import NamedTuple

from ....model.fabric import Port
from .facts import Symbol, addresses, port

_FIXED = {"name": r"\S+", "names": r"\S+(?: \S+)*", "n": r"\d+", "action": "(?:permit|deny)", "family": "(?:ip|ipv6)"}
_CAPTURED = {
    "port": r"\S+",
    "peer": r"\S+",
    "asn": r"[1-9][0-9]*",
    "asns": r"[1-9][0-9]*(?: [1-9][0-9]*)*",
    "ip": r"[\da-fA-F]*[.:][\da-fA-F.:]+(?:/\d+)?",
    "prefix": r"[\da-fA-F.:]+/\d+",
    "hostname": r"\S+",
    "text": ".*",
}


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
    if text in ports:
        return (port(ports[text]),)
    return addresses(text) if kind == "peer" and re.fullmatch(_CAPTURED["ip"], text) else (text,)


INTERFACE = Grammar("interface <port>")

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
    "network <prefix>( route-map <name>)?",
    "aggregate-address <prefix>( summary-only| (route-map|suppress-map|origin) <name>)*",
    "<family> route <prefix> <peer>( tag <n>)?( <n>)?",
    "<family> route <prefix> <ip> <port>( tag <n>)?( <n>)?( onlink)?",
)

IN_ORDER = Grammar(
    "exit|end|exit-address-family|address-family ipv[46]( unicast)?",
    "route-map <name> <action> <n>|call <name>|on-match (next|goto <n>)|continue( <n>)?",
    "bgp (large-)?community-list standard <name> (seq <n> )?<action> <names>",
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
    "<family> (nht|protocol) <name> route-map <name>|table-map <name>",
    "(no )?bgp (default ipv[46]-unicast|ebgp-requires-policy|network import-check|reject-as-sets)",
    "(no )?bgp (log-neighbor-changes|graceful-shutdown|deterministic-med|always-compare-med|suppress-fib-pending)",
    "bgp bestpath (as-path multipath-relax( (no-)?as-set)?|compare-routerid|bandwidth <name>)",
    "(bgp route-map delay-timer|bgp conditional-advertisement timer|coalesce-time|maximum-paths( ibgp)?) <n>",
    "timers bgp <n> <n>|redistribute (connected|static|kernel)( metric <n>)?( route-map <name>)?",
    "bfd|profile <name>|(detect-multiplier|receive-interval|transmit-interval) <n>",
)

COMMANDS = Grammar(
    "ip (-[46] )?(a|addr|address) (add|replace) <ip> dev <port>( nodad)?",
    "ip (-[46] )?(r|ro|route) (add|replace) (default|<prefix>|<ip>)( via <ip>)?( dev <port>)?( metric <n>)?",
    "ip (-[46] )?(r|ro|route) (del|delete) default",
    "ip (l|link) set (dev )?<port>( up| down| mtu <n>)+",
    "ip (l|link) add (name )?<port> type dummy",
)

DAEMON_SETTINGS = Grammar(
    r"\w+=\w*",
    r"""\w+_options=["']( ?(--daemon|-d|--v6-rr-semantics|-A 127\.0\.0\.1|-A ::1|-s <n>|-F <name>))* ?["']""",
)
