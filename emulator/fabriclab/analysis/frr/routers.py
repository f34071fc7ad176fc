"""Accessors for a snapshot's routers. They return nothing for a node that is off, unobserved or not a router."""

from dataclasses import dataclass
from ipaddress import ip_network

from ...model.bgp import BgpPath, BgpState
from ...model.errors import Origin
from ...model.evpn import EvpnState
from ...model.recording import RouterState, Snapshot
from ...model.result import SourceLine
from ...model.topology import origin_at
from .config import FrrConfig, Statement, parse_config
from .sessions import Session

DEFAULT_LOCAL_PREFERENCE = 100


@dataclass(frozen=True, kw_only=True)
class ScopedRouter(RouterState):
    """A router as an explanation sees one part of it, such as a VRF. It is never stored."""

    view: FrrConfig
    """The lines of that part, in the place of the whole config."""


def statements_of(router: RouterState) -> FrrConfig:
    return router.view if isinstance(router, ScopedRouter) else parse_config(router.config)


def router_of(snapshot: Snapshot, node: str | None, vrf: str = "") -> RouterState | None:
    state = snapshot.nodes.get(node or "")
    return state.router.in_vrf(vrf) if state and state.router else None


def bgp_of(snapshot: Snapshot, node: str | None, vrf: str = "") -> BgpState | None:
    if not (router := router_of(snapshot, node)):
        return None
    return router.vrf_bgp.get(vrf) if vrf else router.bgp


def evpn_of(snapshot: Snapshot, node: str | None) -> EvpnState | None:
    router = router_of(snapshot, node)
    return router.evpn if router else None


def config_of(snapshot: Snapshot, node: str | None, vrf: str = "") -> FrrConfig:
    router = router_of(snapshot, node)
    return (statements_of(router) if router else parse_config("")).in_vrf(vrf)


def spellings(prefix: str) -> list[str]:
    """The ways in which releases of FRR, Python and the C library write a prefix. Some end IPv6 with a dotted quad."""
    network = ip_network(prefix)
    high, low = divmod(int(network.network_address), 2**32)
    if network.version == 4 or high not in (0, 0xFFFF):
        return [prefix]
    head, quad = "::ffff:" if high else "::", ip_network(low).network_address
    forms = f"{head}{quad}", f"{head}{low >> 16:x}:{low & 0xFFFF:x}", network.network_address
    return list(dict.fromkeys((prefix, *(f"{form}/{network.prefixlen}" for form in forms))))


def held_paths(snapshot: Snapshot, node: str, prefix: str, vrf: str = "") -> list[BgpPath]:
    """All paths to a prefix that the user has named, valid or not."""
    bgp = bgp_of(snapshot, node, vrf)
    return [path for each in spellings(prefix) for path in bgp.paths.get(each, ())] if bgp else []


def valid_paths(snapshot: Snapshot, node: str | None, prefix: str, vrf: str = "") -> list[BgpPath]:
    bgp = bgp_of(snapshot, node, vrf)
    return [path for path in bgp.paths.get(prefix, ()) if path.valid] if bgp else []


def paths_in_use(snapshot: Snapshot, node: str | None, prefix: str, vrf: str = "") -> list[BgpPath]:
    bgp = bgp_of(snapshot, node, vrf)
    return [path for path in bgp.paths.get(prefix, ()) if path.valid and (path.best or path.multipath)] if bgp else []


def advertised(snapshot: Snapshot, session: Session) -> tuple[str, ...]:
    bgp = bgp_of(snapshot, session.node, session.vrf)
    return bgp.advertised.get(session.neighbor.name, ()) if bgp else ()


def local_preference(path: BgpPath) -> int:
    return DEFAULT_LOCAL_PREFERENCE if path.local_preference is None else path.local_preference


def written_as(router: RouterState, statement: Statement) -> Origin:
    """The user's line for a statement: the statement itself, unless the config was translated."""
    return origin_at(router.origins, statement.line) or Origin(router.config_source, statement.line, statement.text)


def place(router: RouterState, statement: Statement) -> str:
    return str(written_as(router, statement).location)


def source_line(
    snapshot: Snapshot, node: str, statement: Statement, *, missing: bool = False, disputed: bool = False
) -> SourceLine:
    """The place is the user's. The text is what FRR was given, until checks/translated.py rewords the finding."""
    router = router_of(snapshot, node)
    origin = written_as(router, statement) if router else Origin(node, statement.line, "")
    return SourceLine(node, origin.file, origin.line, statement.text, missing, disputed)


def cite(snapshot: Snapshot, node: str, statement: Statement) -> str:
    """A line of a node's frr.conf, and where it is."""
    router = router_of(snapshot, node)
    if not router:
        return f"`{statement.text}` ({node})"
    origin = written_as(router, statement)
    return f"`{origin.text}` ({origin.location})"
