"""Phrases that findings share."""

from collections.abc import Iterable

from ..analysis.frr_config import Statement
from ..analysis.routers import router_of
from ..model.recording import RouterState, Snapshot
from ..model.reduction import Reduction


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(names: Iterable[object], limit: int = 3) -> str:
    """`a, b and c`, or `a, b, c and 5 more`, without repeats."""
    words = list(dict.fromkeys(map(str, names)))
    if len(words) > limit + 1:
        words[limit:] = [f"{len(words) - limit:,} more"]
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def place(router: RouterState, statement: Statement) -> str:
    return f"{router.config_source}:{statement.line}"


def cite(snapshot: Snapshot, node: str, statement: Statement) -> str:
    """A line of a node's frr.conf, and where it is."""
    router = router_of(snapshot, node)
    return f"`{statement.text}` ({place(router, statement) if router else node})"


def coverage(reduction: Reduction) -> str:
    total = reduction.real_routers + len(reduction.stand_in_for)
    bundled = ", with their parallel links bundled" if total == reduction.real_routers else ""
    return f"{reduction.real_routers:,} of {counted(total, 'router')} were real{bundled}"
