"""Holding the names in a lab file to the lab that they describe."""

from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

from ..analysis.targets import require_known, target_links
from ..model.errors import InputError
from ..model.fabric import Fabric, Link, NodeKind, Port
from ..model.intent import Intent
from ..model.scenario import Target
from .document import Place


def known(what: str, name: str, names: Collection[str], place: Place) -> str:
    with place.blamed():
        require_known(what, name, names)
    return name


def known_router(name: str, fabric: Fabric, place: Place) -> str:
    if fabric.nodes[known("node", name, fabric.nodes, place)].kind is not NodeKind.ROUTER:
        raise place.error(f"{name} is not a router; it is a node of kind {fabric.nodes[name].kind}")
    return name


def endpoint_names(intent: Intent) -> list[str]:
    """Endpoints that are not declared take the names of their nodes."""
    return list(intent.fabric.nodes) if intent.endpoints is None else [each.name for each in intent.endpoints]


def matching_nodes(patterns: Iterable[str], fabric: Fabric, place: Place) -> tuple[str, ...]:
    found: list[str] = []
    for index, pattern in enumerate(patterns):
        if not _is_pattern(pattern):
            found.append(known("node", pattern, fabric.nodes, place / index))
        elif matches := [name for name in fabric.nodes if fnmatchcase(name, pattern)]:
            found += matches
        else:
            raise (place / index).error(f"no node matches {pattern!r}")
    return tuple(dict.fromkeys(found))


def matching_links(ends: str, fabric: Fabric) -> list[Link]:
    words = ends.split()
    if len(words) != 2:
        raise InputError("name a link by its two ends, as A[:IF] B[:IF]")
    if not _is_pattern(ends):
        return [fabric.link_at[near] for near, _ in target_links(Target("link", tuple(words)), fabric)]
    links = [
        link
        for link in fabric.links
        if any(_fits(near, words[0]) and _fits(far, words[1]) for near, far in (link.ports, link.ports[::-1]))
    ]
    if not links:
        raise InputError("no link matches this")
    return links


def _is_pattern(text: str) -> bool:
    return "*" in text or "?" in text


def _fits(port: Port, pattern: str) -> bool:
    node, _, interface = pattern.partition(":")
    return fnmatchcase(port.node, node) and fnmatchcase(port.interface, interface or "*")
