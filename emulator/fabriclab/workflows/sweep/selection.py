"""`--only`: choosing the links, nodes and domains that a sweep fails."""

from collections.abc import Sequence

from ...analysis.targets import link_is_named, matching, require_matching
from ...model.errors import InputError
from ...model.intent import Intent
from ...model.scenario import Target

_FORMS = "a node, a role, a domain or NODE:PORT; or node N, role R, domain D or link A[:IF] [B[:IF]]"


def selected(targets: Sequence[Target], patterns: Sequence[str], intent: Intent) -> list[Target]:
    """The targets that any pattern matches, or all without a pattern. Each pattern must match one."""
    chosen: set[Target] = set()
    for pattern in patterns:
        if not (found := _matches(pattern, targets, intent)):
            raise InputError(f"--only {pattern!r} matches no failure: {_why_not(pattern, intent)}")
        chosen.update(found)
    return [target for target in targets if target in chosen or not patterns]


def _matches(pattern: str, targets: Sequence[Target], intent: Intent) -> list[Target]:
    nodes, domains, links = set[str](), set[str](), list[Sequence[str]]()
    match pattern.split():
        case ["node", name]:
            nodes.update(matching(name, intent.fabric.nodes))
        case ["role", name]:
            nodes = _with_role(name, intent)
        case ["domain", name]:
            domains.update(matching(name, intent.domains))
        case ["link", *ends] if len(ends) in (1, 2):
            links.append(ends)
        case [name]:
            nodes = {*matching(name, intent.fabric.nodes), *_with_role(name, intent)}
            domains.update(matching(name, intent.domains))
            links += [[name]] * (":" in name)
            return [each for each in targets if _is_at(each, nodes) or _is_among(each, nodes, domains, links)]
        case [_, _] as ends:
            links.append(ends)
        case _:
            raise InputError(f"--only {pattern!r} is not a pattern; write {_FORMS}")
    return [each for each in targets if _is_among(each, nodes, domains, links)]


def _with_role(pattern: str, intent: Intent) -> set[str]:
    return {name for name, node in intent.fabric.nodes.items() if node.role and matching(pattern, [node.role])}


def _is_at(target: Target, nodes: set[str]) -> bool:
    return target.kind == "link" and any(end.partition(":")[0] in nodes for end in target.names)


def _is_among(target: Target, nodes: set[str], domains: set[str], links: list[Sequence[str]]) -> bool:
    if target.kind == "link":
        return any(link_is_named(target.names, ends) for ends in links)
    return target.names[0] in (nodes if target.kind == "node" else domains)


def _why_not(pattern: str, intent: Intent) -> str:
    fabric = intent.fabric
    roles = dict.fromkeys(node.role for node in fabric.nodes.values() if node.role)
    known = {"node": [*fabric.nodes], "role": [*roles], "domain": [*intent.domains], "link": [*fabric.nodes]}
    words = pattern.split()
    kind = words.pop(0) if words[1:] and words[0] in known else "link" if words[1:] else ""
    try:
        for word in words:
            if ":" in word:
                require_matching(word, [str(port) for port in fabric.link_at], "cabled port")
            elif kind:
                require_matching(word, known[kind], "node" if kind == "link" else kind)
            else:
                require_matching(word, [*fabric.nodes, *roles, *intent.domains], "node, role or domain")
    except InputError as error:
        return error.cause
    if any(matching(word.partition(":")[0], intent.stand_ins) for word in words):
        return "a stand-in and its links are never failed"
    return f"no link joins {words[0]} and {words[-1]}" if words[1:] else "it has nothing that can fail"
