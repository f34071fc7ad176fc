"""The public, read-only view of one step. Users' checks and scripts see a lab through it, live or stored."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from ipaddress import ip_network
from types import MappingProxyType

from ..analysis.endpoints import endpoints
from ..analysis.explain.model import Explanation
from ..analysis.forwarding.fib import is_usable
from ..analysis.forwarding.forwarding import Forwarding
from ..analysis.forwarding.trace import trace_target
from ..analysis.route_filter import RouteFilter
from ..analysis.targets import require_known
from ..model.errors import InputError
from ..model.fabric import Link, Node, Port
from ..model.intent import Intent
from ..model.kernel import MAIN_TABLE, HopGroup, RouteTable
from ..model.recording import NodeState, Recording, Snapshot, StepRecord
from ..model.result import Finding, Severity, Trace
from .causes import queries
from .context import StepContext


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
    """A route in a kernel's main table."""

    prefix: str
    protocol: str
    """As `ip route` names it, such as `bgp`, `ospf`, `static` or `kernel`."""
    type: str
    """As `ip route` names it, such as `unicast` or `blackhole`."""
    metric: int
    next_hops: tuple[NextHop, ...]
    """Those that the kernel uses. Next hops that it has marked dead are left out."""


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

    def routes(self, node: str, prefix: str | None = None) -> tuple[Route, ...]:
        """The kernel's main table in both families, which is what forwards packets.

        `prefix` chooses routes by an address (its longest match), a prefix, or a range such as `10.0.0.0/8 le 24`.
        """
        table = self._state(node).kernel.tables.get(MAIN_TABLE, RouteTable())
        hops = [tuple(self._next_hops(node, group)) for group in table.groups]
        chosen = None
        if prefix is not None:
            wanted = RouteFilter(str(prefix))
            # A look-up passes over a route whose next hops are all dead.
            chosen = wanted.select(each for each, group in table.routes() if wanted.range or is_usable(group))
        return tuple(
            Route(prefix=each, protocol=group.protocol, type=group.type, metric=group.metric, next_hops=hops[index])
            for (each, group), index in zip(table.routes(), table.group_indexes, strict=True)
            if chosen is None or each in chosen
        )

    def bgp_paths(self, node: str, prefix: str | None = None) -> tuple[BgpPath, ...]:
        """`prefix` is as for `routes`. It also raises `InputError` if the node runs no BGP."""
        router = self._state(node).router
        if router is None or router.bgp is None:
            raise InputError(f"{node} has no BGP table in the step {self.name!r}: it runs no FRR BGP instance")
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
            )
            for each in router.bgp.paths
            if chosen is None or each in chosen
            for path in router.bgp.paths[each]
        )

    def trace(self, node: str, address: str) -> Trace:
        """Where traffic from the node to an address goes, on every path. `address` may also be a node's name."""
        self._state(node)
        snapshots = self._record.snapshot, self._recording.baseline.snapshot
        return trace_target(self._forwarding, self._intent, *snapshots, node, str(address))

    def why(self, node: str, target: str) -> Explanation:
        """Why the node has the route that it has to an address, a prefix or a node; or why it has none."""
        self._state(node)
        return queries.why(self._context, node, str(target))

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
