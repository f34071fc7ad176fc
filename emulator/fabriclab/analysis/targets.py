"""Parses the target of a fault, such as `link leaf1 spine1`, and finds its nodes or links in a fabric."""

from collections.abc import Collection, Sequence
from difflib import get_close_matches

from ..model.errors import InputError
from ..model.fabric import Fabric, Port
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
        nearest = get_close_matches(name, names, n=1)
        advice = f"did you mean {nearest[0]!r}?" if nearest else f"known: {', '.join(names[:12]) or 'none'}"
        raise InputError(f"no {what} is called {name!r}; {advice}")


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
