"""What the lines of a frr.conf depend on: named policy objects, and daemons."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache
from itertools import pairwise

from .config import CACHED_CONFIGS, FrrConfig, Statement, Words

_ROUTE_MAP_KEYWORDS = {
    "route-map",
    "advertise-map",
    "exist-map",
    "non-exist-map",
    "suppress-map",
    "unsuppress-map",
    "table-map",
}
_LISTS_BY_COMMAND = {
    ("match", "community"): "bgp community-list",
    ("match", "large-community"): "bgp large-community-list",
    ("match", "extcommunity"): "bgp extcommunity-list",
    ("match", "as-path"): "bgp as-path access-list",
    ("set", "comm-list"): "bgp community-list",
    ("set", "large-comm-list"): "bgp large-community-list",
}
_ACCESS_LISTS = {"ip": "access-list", "ipv6": "ipv6 access-list"}
_LIST_COMMANDS = [
    tuple(kind.split())
    for kind in {"ip prefix-list", "ipv6 prefix-list", *_ACCESS_LISTS.values(), *_LISTS_BY_COMMAND.values()}
]

_DAEMONS_BY_BLOCK: dict[Words, str] = {
    **{("router", name): f"{name}d" for name in ("bgp", "ospf", "ospf6", "isis", "rip", "ripng", "babel", "eigrp")},
    ("router", "openfabric"): "fabricd",
    ("mpls", "ldp"): "ldpd",
    ("bfd",): "bfdd",
    ("pbr-map",): "pbrd",
}
_DAEMONS_BY_COMMAND: dict[Words, str] = {
    ("ip", "route"): "staticd",
    ("ipv6", "route"): "staticd",
    ("ip", "ospf"): "ospfd",
    ("ipv6", "ospf6"): "ospf6d",
    ("ip", "router", "isis"): "isisd",
    ("ipv6", "router", "isis"): "isisd",
    ("isis",): "isisd",
    ("ip", "pim"): "pimd",
    ("ip", "igmp"): "pimd",
    ("vrrp",): "vrrpd",
    ("pbr-policy",): "pbrd",
}
# SNMP, the feed of routes to a switch's chip, and its logins.
_PLATFORM_LINE = re.compile(r"(no )?(agentx|smux|fpm|bgp snmp traps|username)( |$)")


def serves_platform(line: str) -> bool:
    """Whether routing is the same without this line."""
    return bool(_PLATFORM_LINE.match(" ".join(line.split())))


@dataclass(frozen=True)
class Reference:
    kind: str
    """The command that defines such an object, such as `ip prefix-list`."""
    name: str
    statement: Statement


@lru_cache(maxsize=CACHED_CONFIGS)
def references(config: FrrConfig) -> list[Reference]:
    return [
        Reference(kind, name, statement)
        for statement in config.statements
        if _is_command(statement)
        for kind, name in _names_used(statement)
    ]


@lru_cache(maxsize=CACHED_CONFIGS)
def undefined_references(config: FrrConfig) -> list[Reference]:
    defined = {definition for statement in config.statements if (definition := _definition(statement))}
    return [reference for reference in references(config) if (reference.kind, reference.name) not in defined]


def misnamed_definitions(config: FrrConfig, using: Statement) -> list[Statement]:
    """For a line that uses an undefined name: the first line of what may have been meant to define it.

    That is an unused definition with nearly that name, or clauses that stand apart from the route-map above them.
    """
    used = {(each.kind, each.name) for each in references(config)}
    unused = {key: line for line in reversed(config.statements) if (key := _definition(line)) and key not in used}
    undefined = [each for each in undefined_references(config) if each.statement == using]
    found = [
        unused[each.kind, name]
        for each in undefined
        for name in get_close_matches(each.name, [name for kind, name in unused if kind == each.kind], n=1)
    ]
    if found or not any(each.kind == "route-map" for each in undefined):
        return found
    clauses = (pair for pair in pairwise(config.statements) if pair[1].words[0] in ("match", "set"))
    return [line for before, line in clauses if line.line > before.line + 1 and before.words != before.block][:1]


@lru_cache(maxsize=CACHED_CONFIGS)
def lines_by_daemon(config: FrrConfig) -> dict[str, list[Statement]]:
    """For each daemon, the lines that need it. If the daemon is not running, vtysh drops them silently."""
    lines: dict[str, list[Statement]] = {}
    for statement in config.statements:
        for daemon in _daemons_needed(statement):
            lines.setdefault(daemon, []).append(statement)
    return lines


def _is_command(statement: Statement) -> bool:
    """Whether a line is a command, rather than free text or the `no` form of another line."""
    return statement.words[0] not in ("no", "banner") and not {"description", "remark"} & {*statement.words[:4]}


def _definition(statement: Statement) -> tuple[str, str] | None:
    if statement.words == statement.block and statement.starts("route-map"):
        return "route-map", statement.words[1]
    for command in _LIST_COMMANDS:
        if statement.starts(*command):
            names = [word for word in statement.words[len(command) :] if word not in ("standard", "expanded")]
            return (" ".join(command), names[0]) if names else None
    return None


def _names_used(statement: Statement) -> Iterator[tuple[str, str]]:
    ip = "ipv6" if statement.ip_version == 6 else "ip"
    match statement.words:
        case ("route-map", *_) | (_, "route-map", "delay-timer", *_):
            return
        case ("call", name):
            yield "route-map", name
        case ("match", "ip" | "ipv6" as family, _, "prefix-list", name):
            yield f"{family} prefix-list", name
        case ("match", "ip" | "ipv6" as family, "address", name):
            yield _ACCESS_LISTS[family], name
        case (verb, what, name, *_) if (verb, what) in _LISTS_BY_COMMAND:
            yield _LISTS_BY_COMMAND[verb, what], name
        case ("neighbor", _, "prefix-list", name, _):
            yield f"{ip} prefix-list", name
        case ("neighbor", _, "distribute-list", name, _):
            yield _ACCESS_LISTS[ip], name
        case ("neighbor", _, "filter-list", name, _):
            yield "bgp as-path access-list", name
        case words:
            yield from (("route-map", name) for word, name in pairwise(words) if word in _ROUTE_MAP_KEYWORDS)


def _daemons_needed(statement: Statement) -> Iterator[str]:
    if daemon := _DAEMONS_BY_BLOCK.get(statement.block[:2]):
        yield daemon
    yield from (daemon for command, daemon in _DAEMONS_BY_COMMAND.items() if statement.starts(*command))
    match statement.words:
        case ("neighbor", _, "bfd", *_) | ("ip" | "ipv6", "ospf" | "ospf6", "bfd", *_) | ("isis", "bfd", *_):
            yield "bfdd"
        case ("ip" | "ipv6", "route", _, _, *options) if "bfd" in options:
            yield "bfdd"
