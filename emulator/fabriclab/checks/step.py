"""The public, read-only view of one step. Users' checks and scripts see a lab through it, live or stored."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from ipaddress import ip_network
from types import MappingProxyType

from ..analysis.endpoints import endpoints
from ..analysis.explain.control_plane import details_of
from ..analysis.explain.model import Explanation
from ..analysis.explain.scopes import internal_name, vrf_names
from ..analysis.forwarding.fib import is_usable
from ..analysis.forwarding.forwarding import Forwarding
from ..analysis.forwarding.trace import trace_target
from ..analysis.route_filter import RouteFilter
from ..analysis.targets import require_known
from ..model.errors import InputError
from ..model.fabric import Link, Node, Port
from ..model.intent import Intent
from ..model.kernel import HopGroup
from ..model.recording import NodeState, Recording, Snapshot, StepRecord
from ..model.result import Finding, Severity, Trace
from .causes import queries
from .causes.overlay import Overlay
from .context import StepContext
from .translated import explanation_in_users_words


@dataclass(frozen=True, kw_only=True)
class NextHop:
    interface: str
    gateway: str | None
    """None on a connected route."""
    weight: int
    peer: str | None
    """The node at the other end of the interface's cable. None if the interface is not a cabled port."""


@dataclass(frozen=True, kw_only=True)
class Route:
    """A route in a kernel's main table, or in a VRF's."""

    prefix: str
    protocol: str
    """As `ip route` names it, such as `bgp`, `ospf`, `static` or `kernel`."""
    type: str
    """As `ip route` names it, such as `unicast` or `blackhole`."""
    metric: int
    next_hops: tuple[NextHop, ...]
    """Those that the kernel uses. Next hops that it has marked dead are left out."""
    vrf: str = "default"


@dataclass(frozen=True, kw_only=True)
class BgpPath:
    """A path in a router's BGP table, after inbound policy."""

    prefix: str
    neighbor: str | None
    """The interface or address that the config names the neighbour by. None if the router originates the path."""
    next_hop: str | None
    valid: bool
    best: bool
    multipath: bool
    """It is in use, as the best path or one of its equals."""
    origin: str
    as_path: tuple[int, ...]
    communities: tuple[str, ...]
    extended_communities: tuple[str, ...]
    local_preference: int | None
    med: int | None
    bandwidth: int | None
    """The link bandwidth community in bits a second, as FRR holds it."""
    vrf: str = "default"
    from_vrf: str | None = None
    """The VRF that `import vrf` took the path from."""
    from_rd: str | None = None
    """The RD of the EVPN route that the path was imported from. `neighbor` is then the one that sent that route."""


@dataclass(frozen=True, kw_only=True)
class EvpnPath:
    """A path in a router's EVPN table, after inbound policy."""

    type: int
    rd: str
    prefix: str | None
    """A type-5 route's prefix. A host's or a VTEP's address is given as a /32 or a /128."""
    mac: str | None
    esi: str | None
    neighbor: str | None
    """None if the router originates the path."""
    next_hop: str
    """The VTEP that traffic is sent to."""
    valid: bool
    best: bool
    vnis: tuple[int, ...]
    route_targets: tuple[str, ...]
    as_path: tuple[int, ...]
    communities: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Fault:
    """A fault or drain that was injected, and has not been restored."""

    kind: str
    """`node-down`, `link-down`, `silent`, `key-mismatch`, `swap`, `crash` or `drain`."""
    nodes: tuple[str, ...]
    ports: tuple[Port, ...] = ()
    """Empty where the fault is of a whole node."""


class Step:
    """The settled lab at the baseline, or after one action.

    Asking about a node that does not exist, has no power or could not be read raises `InputError`.
    """

    def __init__(self, recording: Recording, previous: StepRecord | None, record: StepRecord) -> None:
        self._recording, self._previous, self._record = recording, previous, record
        self._findings: list[Finding] = []
        self._is_earlier = False

    def __repr__(self) -> str:
        return f"<Step {self.name!r} of {self._recording.lab}>"

    @property
    def name(self) -> str:
        return self._record.step.name

    @property
    def nodes(self) -> Mapping[str, Node]:
        """Every node of the lab by name, also those that have no power."""
        return MappingProxyType(self._intent.fabric.nodes)

    @property
    def links(self) -> tuple[Link, ...]:
        """The lab's cables as designed, also those that have failed."""
        return self._intent.fabric.links

    @property
    def faults(self) -> tuple[Fault, ...]:
        return tuple(_faults(self._record.snapshot, self._peers))

    @property
    def powered_off(self) -> frozenset[str]:
        """The nodes that a fault has switched off. They have no routes to ask for."""
        return frozenset(self._record.snapshot.conditions.powered_off)

    @property
    def previous(self) -> "Step | None":
        """The lab before this step's action. None at the baseline, and for a lab that is checked as it stands."""
        return self._earlier

    def vrfs(self, node: str) -> tuple[str, ...]:
        """The names of the node's VRFs, starting with `default`."""
        return "default", *self._state(node).kernel.vrfs

    def routes(self, node: str, prefix: str | None = None, *, vrf: str = "default") -> tuple[Route, ...]:
        """A VRF's kernel routes in both families, which are what forwards packets.

        `prefix` chooses routes by an address (its longest match), a prefix, or a range such as `10.0.0.0/8 le 24`.
        """
        table = self._state(node).kernel.table_of(self._vrf(node, vrf))
        hops = [tuple(self._next_hops(node, group)) for group in table.groups]
        chosen = None
        if prefix is not None:
            wanted = RouteFilter(str(prefix))
            # A look-up passes over a route whose next hops are all dead.
            chosen = wanted.select(each for each, group in table.routes() if wanted.range or is_usable(group))
        return tuple(
            Route(
                prefix=each,
                protocol=group.protocol,
                type=group.type,
                metric=group.metric,
                next_hops=hops[index],
                vrf=vrf,
            )
            for (each, group), index in zip(table.routes(), table.group_indexes, strict=True)
            if chosen is None or each in chosen
        )

    def bgp_paths(self, node: str, prefix: str | None = None, *, vrf: str = "default") -> tuple[BgpPath, ...]:
        """`prefix` is as for `routes`. It also raises `InputError` if the node runs no BGP in that VRF."""
        router = self._state(node).router
        if name := self._vrf(node, vrf):
            self._require_overlay(node)
            router = router and router.in_vrf(name)
        if router is None or router.bgp is None:
            where = f" in VRF {name}" if name else ""
            raise InputError(f"{node} has no BGP table in the step {self.name!r}: it runs no FRR BGP instance{where}")
        chosen = None if prefix is None else RouteFilter(str(prefix)).select(router.bgp.paths)
        return tuple(
            BgpPath(
                prefix=each,
                neighbor=path.neighbor,
                next_hop=path.next_hop,
                valid=path.valid,
                best=path.best,
                multipath=path.multipath,
                origin=path.origin,
                as_path=path.as_path,
                communities=path.communities,
                extended_communities=path.extended_communities,
                local_preference=path.local_preference,
                med=path.med,
                bandwidth=path.bandwidth,
                vrf=vrf,
                from_vrf=None if (source := details_of(path).from_vrf) is None else source or "default",
                from_rd=details_of(path).from_rd,
            )
            for each in router.bgp.paths
            if chosen is None or each in chosen
            for path in router.bgp.paths[each]
        )

    def evpn_paths(self, node: str, prefix: str | None = None, *, vrf: str | None = None) -> tuple[EvpnPath, ...]:
        """The node's EVPN table. `prefix` is as for `routes`, but an address chooses every route that holds it.

        With `vrf`, only the routes that a VRF of that name made on any router, or that the node's own imports.
        """
        self._require_overlay(node)
        tables = self._context.shared(Overlay).tables
        held, wanted = tables.by_prefix(node), None if prefix is None else RouteFilter(str(prefix))
        chosen = held if wanted is None else wanted.select_all(filter(None, held))
        if vrf is not None:
            require_known("VRF", vrf, vrf_names(self._record.snapshot))
        return tuple(
            EvpnPath(
                type=route.type,
                rd=route.rd,
                prefix=each or None,
                mac=route.mac or None,
                esi=route.esi or path.esi or None,
                neighbor=path.neighbor,
                next_hop=path.next_hop,
                valid=path.valid,
                best=path.best,
                vnis=path.vnis,
                route_targets=path.route_targets,
                as_path=path.as_path,
                communities=path.communities,
            )
            for each in chosen
            for route in held[each]
            if vrf is None or tables.is_of(node, route, internal_name(vrf))
            for path in route.paths
        )

    def trace(
        self, node: str, address: str, *, vrf: str | None = None, protocol: str | None = None, port: int | None = None
    ) -> Trace:
        """Where traffic from the node to an address goes, on every path. `address` may also be a node's name."""
        self._state(node)
        snapshots = self._record.snapshot, self._context.baseline
        return trace_target(self._forwarding, self._intent, *snapshots, node, str(address), vrf, protocol, port)

    def why(self, node: str, target: str, *, vrf: str | None = None) -> Explanation:
        """Why the node has the route that it has to an address, a prefix or a node; or why it has none.

        Without `vrf`, it looks in the one VRF that fits the target.
        """
        self._state(node)
        return explanation_in_users_words(self._context.snapshot, queries.why(self._context, node, str(target), vrf))

    def failure(
        self,
        code: str,
        message: str,
        *,
        nodes: Iterable[str] = (),
        prefixes: Iterable[str] = (),
        cause: str | None = None,
        advice: str | None = None,
    ) -> Finding:
        """For a check to yield where the lab is wrong."""
        return self._finding(Severity.FAILURE, code, message, nodes, prefixes, cause, advice)

    def warning(
        self,
        code: str,
        message: str,
        *,
        nodes: Iterable[str] = (),
        prefixes: Iterable[str] = (),
        cause: str | None = None,
        advice: str | None = None,
    ) -> Finding:
        """For a check to yield where something is worth knowing. The check still passes."""
        return self._finding(Severity.WARNING, code, message, nodes, prefixes, cause, advice)

    def error(
        self,
        code: str,
        message: str,
        *,
        nodes: Iterable[str] = (),
        prefixes: Iterable[str] = (),
        cause: str | None = None,
        advice: str | None = None,
    ) -> Finding:
        """For a check to yield where it cannot tell whether the lab is right."""
        return self._finding(Severity.ERROR, code, message, nodes, prefixes, cause, advice)

    def _finding(
        self,
        severity: Severity,
        code: str,
        message: str,
        nodes: Iterable[str],
        prefixes: Iterable[str],
        cause: str | None,
        advice: str | None,
    ) -> Finding:
        if isinstance(nodes, str) or isinstance(prefixes, str):
            raise InputError("`nodes` and `prefixes` take a list, not one string")
        names = tuple(dict.fromkeys(map(str, nodes)))
        for name in names:
            require_known("node", name, self.nodes)
        cause, advice = (None if text is None else str(text) for text in (cause, advice))
        finding = Finding(str(code), severity, names, str(message), (), cause, advice, tuple(map(_prefix, prefixes)))
        self._findings.append(finding)
        return finding

    @property
    def _intent(self) -> Intent:
        return self._record.step.intent or self._recording.intent

    @cached_property
    def _earlier(self) -> "Step | None":
        if self._is_earlier and self._record is not self._recording.baseline:
            raise InputError("`previous` goes back only one step")
        if self._previous is None:
            return None
        earlier = Step(self._recording, None, self._previous)
        earlier._findings, earlier._is_earlier = self._findings, True
        return earlier

    @cached_property
    def _context(self) -> StepContext:
        return StepContext(self._recording, self._previous, self._record)

    @cached_property
    def _forwarding(self) -> Forwarding:
        snapshot = self._record.snapshot
        return Forwarding.of(self._intent, snapshot, endpoints(self._intent, snapshot))

    @cached_property
    def _peers(self) -> dict[Port, Port]:
        swapped = self._record.snapshot.conditions.rewired
        return self._intent.fabric.peer_of | {near: far for ends in swapped for near, far in (ends, ends[::-1])}

    def _state(self, node: str) -> NodeState:
        if not isinstance(node, str):
            raise InputError(f"give a node's name, not a {type(node).__name__}")
        require_known("node", node, self.nodes)
        snapshot = self._record.snapshot
        if node in snapshot.conditions.powered_off:
            raise InputError(f"{node} has no power in the step {self.name!r}; skip the nodes in `step.powered_off`")
        if node not in snapshot.nodes:
            cause = snapshot.unobserved.get(node, "it is missing from the recording")
            raise InputError(f"{node} was not observed in the step {self.name!r}: {cause}")
        if node in self._intent.stand_ins:
            raise InputError(f"{node} only stands in for routers that this reduced lab does not run")
        return snapshot.nodes[node]

    def _vrf(self, node: str, vrf: str) -> str:
        require_known(f"VRF of {node}", str(vrf), self.vrfs(node))
        return internal_name(vrf)

    def _require_overlay(self, node: str) -> None:
        router = self._state(node).router
        if router and router.bgp and not router.covers_vrfs:
            raise InputError("BGP in VRFs and EVPN were not recorded by the release that stored this run; run it again")

    def _next_hops(self, node: str, group: HopGroup) -> Iterator[NextHop]:
        for hop in (hop for hop in group.hops if not hop.dead):
            far = self._peers.get(Port(node, hop.interface))
            peer = far.node if far else None
            yield NextHop(interface=hop.interface, gateway=hop.gateway or None, weight=hop.weight, peer=peer)


def _prefix(value: object) -> str:
    """A diff sorts and matches prefixes, and a baseline file must read them back."""
    text = str(value)
    try:
        ip_network(text, strict=False)
    except ValueError:
        raise InputError(
            "`prefixes` takes addresses and prefixes, such as 10.0.2.0/24; put other text in the message"
        ) from None
    return text


def findings_made(step: Step) -> list[Finding]:
    """All that a check has asked this step for, whether or not it then yielded them."""
    return step._findings


def _faults(snapshot: Snapshot, peers: Mapping[Port, Port]) -> Iterator[Fault]:
    def on_links(kind: str, ports: Iterable[Port]) -> Iterator[Fault]:
        for ends in dict.fromkeys(tuple(sorted({port, peers.get(port, port)})) for port in ports):
            yield Fault(kind=kind, nodes=tuple(end.node for end in ends), ports=ends)

    active = snapshot.conditions
    yield from (Fault(kind="node-down", nodes=(node,)) for node in active.powered_off)
    yield from on_links("link-down", active.down)
    yield from on_links("silent", (drop.port for drop in active.drops if not drop.wrong_key))
    yield from on_links("key-mismatch", (drop.port for drop in active.drops if drop.wrong_key))
    yield from on_links("swap", (near for near, _ in active.rewired))
    yield from (Fault(kind="crash", nodes=(node,)) for node in dict(active.crashed))
    yield from (Fault(kind="drain", nodes=(node,)) for node in active.drained_nodes)
    yield from on_links("drain", active.drained_ports)
