"""Finds the nodes or links that a user names: by a pattern, or as the target of a fault (`link leaf1 spine1`)."""

import re
from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase

from ..common.text import suggestion
from ..model.errors import InputError
from ..model.fabric import Fabric, Port
from ..model.firewall import PROTOCOLS, WITH_PORTS
from ..model.intent import Intent
from ..model.scenario import Target


def parse_target(words: Sequence[str]) -> Target:
    match words:
        case ["link", first, second]:
            return Target("link", (first, second))
        case ["node", name]:
            return Target("node", (name,))
        case ["domain", name]:
            return Target("domain", (name,))
    raise InputError(f"{' '.join(words)!r} is not a target; write link A[:IF] B[:IF], node N or domain D")


def require_known(what: str, name: str, known: Collection[str]) -> None:
    """Refuse a name that is not among the known ones, offering the nearest."""
    if name not in known:
        names = list(known)
        nearest = [each for each in names if each.lower() == name.lower()] or get_close_matches(name, names, n=1)
        advice = f"did you mean {nearest[0]!r}?" if nearest else f"known: {', '.join(names[:12]) or 'none'}"
        raise InputError(f"no {what} is called {name!r}; {advice}")


def is_pattern(name: str) -> bool:
    return "*" in name or "?" in name


def matching(pattern: str, names: Iterable[str]) -> list[str]:
    """The names that fit a name or a pattern, in which only `*` and `?` are special."""
    if not is_pattern(pattern):
        return [pattern] if pattern in names else []
    escaped = pattern.replace("[", "[[]")
    return [name for name in names if fnmatchcase(name, escaped)]


def require_matching(pattern: str, known: Collection[str], what: str = "node") -> list[str]:
    """The known names that fit a name or a pattern. If none does, the error offers the nearest that would."""
    if found := matching(pattern, known):
        return found
    if not is_pattern(pattern) and "[" not in pattern:
        require_known(what, pattern, known)
    patterns = dict.fromkeys(
        each
        for name in known
        for each in (re.sub("[0-9].*", "*", name), re.sub("[0-9]+", "*", name), re.sub("[0-9]+$", "*", name))
    )
    hint = "only * and ? are special; " if set(pattern) & set("[]{}|^$+\\") else ""
    raise InputError(f"no {what} matches {pattern!r}; {hint}{suggestion(pattern, patterns)}")


def link_is_named(ends: Sequence[str], patterns: Sequence[str]) -> bool:
    """Whether one or two patterns fit a link's ends, in either order. Each of them is `NODE` or `NODE:PORT`."""

    def fits(pattern: str, end: str) -> bool:
        return bool(matching(pattern, [end if ":" in pattern else end.partition(":")[0]]))

    return any(all(map(fits, patterns, order)) for order in (ends, ends[::-1]))


def target_nodes(target: Target, intent: Intent) -> tuple[str, ...]:
    """The nodes of a node or domain target."""
    (name,) = target.names
    if target.kind == "domain":
        require_known("domain", name, intent.domains)
        return intent.domains[name]
    require_known("node", name, intent.fabric.nodes)
    return (name,)


def target_links(target: Target, fabric: Fabric) -> list[tuple[Port, Port]]:
    """The links of a link target, each with its ends in the order in which the target names them."""
    first, second = (_ports_named(end, fabric) for end in target.names)
    links = [(port, fabric.peer_of[port]) for port in first if fabric.peer_of[port] in second]
    if not links:
        raise InputError(f"no link joins {target.names[0]} and {target.names[1]}")
    return links


def _ports_named(end: str, fabric: Fabric) -> list[Port]:
    node, _, interface = end.partition(":")
    require_known("node", node, fabric.nodes)
    if not interface:
        return fabric.ports_of[node]
    if (port := Port(node, interface)) not in fabric.link_at:
        require_known(f"interface of {node}", interface, [each.interface for each in fabric.ports_of[node]])
    return [port]


def parse_protocol(protocol: str | int | None, port: int | None) -> str | None:
    """The name of the IP protocol that a user gives by name or number. Raises ValueError if the port does not fit."""
    text = None if protocol is None else str(protocol).lower()
    if text is not None and text not in PROTOCOLS:
        if not (text.isascii() and text.isdigit() and 0 < int(text) < 255):
            raise ValueError(f"{protocol!r} is not a protocol; write tcp, udp, icmp, or a number from 1 to 254")
        text = next((name for name, number in PROTOCOLS.items() if number == int(text)), str(int(text)))
    if port is not None and text not in WITH_PORTS:
        raise ValueError("a port needs the protocol tcp, udp or sctp")
    if port is not None and not 0 < port < 65536:
        raise ValueError(f"{port} is not a port; write a number from 1 to 65535")
    return "icmp" if text == "icmpv6" else text
