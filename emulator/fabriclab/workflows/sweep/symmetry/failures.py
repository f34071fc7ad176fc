"""Everything that a sweep tries."""

from collections import Counter
from itertools import combinations
from math import comb

from ....model.errors import InputError
from ....model.intent import Intent
from ....model.scenario import Target
from ....model.targets import target_nodes
from ..plan import Failure
from .facts import Symbol, node, port
from .intent import target_symbols

MAX_FAILURES = 20_000


def failures(intent: Intent, depth: int) -> list[Failure]:
    """Every set of up to `depth` targets, but for those in which one takes down nothing that another does not."""
    targets = _targets(intent)
    sizes = range(1, min(depth, len(targets)) + 1)
    total = 0
    for size in sizes:
        if (total := total + comb(len(targets), size)) > MAX_FAILURES:
            advice = f"use --depth {size - 1}" if size > 1 else "sweep a smaller lab of the same shape"
            raise InputError(
                f"{len(targets):,} links, nodes and domains make {total:,} failures at depth {size}, "
                f"and the limit is {MAX_FAILURES:,}; {advice}"
            )
    down = {target: _taken_down(target, intent) for target in targets} if depth > 1 else {}
    return [
        Failure(chosen)
        for size in sizes
        for chosen in combinations(targets, size)
        if not any(down[one] <= down[other] or down[other] <= down[one] for one, other in combinations(chosen, 2))
    ]


def _targets(intent: Intent) -> list[Target]:
    """A stand-in cannot show what a fault would do to the routers that it speaks for."""
    links = [link for link in intent.fabric.links if not any(end.node in intent.stand_ins for end in link.ports)]
    members = Counter(tuple(sorted(end.node for end in link.ports)) for link in links)
    return [
        *(Target("link", (str(link.a), str(link.b))) for link in links),
        *(Target("link", ends) for ends, count in members.items() if count > 1),
        *(Target("node", (name,)) for name in intent.fabric.nodes if name not in intent.stand_ins),
        *(Target("domain", (name,)) for name in intent.domains),
    ]


def _taken_down(target: Target, intent: Intent) -> frozenset[Symbol]:
    if target.kind == "link":
        return target_symbols(target, intent)
    names, fabric = target_nodes(target, intent), intent.fabric
    ends = (end for name in names for near in fabric.ports_of[name] for end in fabric.link_at[near].ports)
    return frozenset((*map(node, names), *map(port, ends)))
