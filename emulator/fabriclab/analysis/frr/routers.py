"""Short ways into a snapshot's routers. Each gives nothing for a node that is off, unobserved or not a router."""

from ...model.bgp import BgpPath, BgpState
from ...model.recording import RouterState, Snapshot
from .config import FrrConfig, Statement, parse_config
from .sessions import Session

DEFAULT_LOCAL_PREFERENCE = 100


def router_of(snapshot: Snapshot, node: str | None) -> RouterState | None:
    state = snapshot.nodes.get(node or "")
    return state.router if state else None


def bgp_of(snapshot: Snapshot, node: str | None) -> BgpState | None:
    router = router_of(snapshot, node)
    return router.bgp if router else None


def config_of(snapshot: Snapshot, node: str | None) -> FrrConfig:
    router = router_of(snapshot, node)
    return parse_config(router.config if router else "")


def valid_paths(snapshot: Snapshot, node: str | None, prefix: str) -> list[BgpPath]:
    bgp = bgp_of(snapshot, node)
    return [path for path in bgp.paths.get(prefix, ()) if path.valid] if bgp else []


def paths_in_use(snapshot: Snapshot, node: str | None, prefix: str) -> list[BgpPath]:
    bgp = bgp_of(snapshot, node)
    return [path for path in bgp.paths.get(prefix, ()) if path.valid and (path.best or path.multipath)] if bgp else []


def advertised(snapshot: Snapshot, session: Session) -> tuple[str, ...]:
    bgp = bgp_of(snapshot, session.node)
    return bgp.advertised.get(session.neighbor.name, ()) if bgp else ()


def local_preference(path: BgpPath) -> int:
    return DEFAULT_LOCAL_PREFERENCE if path.local_preference is None else path.local_preference


def place(router: RouterState, statement: Statement) -> str:
    return f"{router.config_source}:{statement.line}"


def cite(snapshot: Snapshot, node: str, statement: Statement) -> str:
    """A line of a node's frr.conf, and where it is."""
    router = router_of(snapshot, node)
    return f"`{statement.text}` ({place(router, statement) if router else node})"
