"""The active faults and drains, with one entry for each node or link that they affect.

Two faults may affect the same node or link. It comes back only when both are restored.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ...analysis.targets import require_known, target_links, target_nodes
from ...model.errors import InputError
from ...model.fabric import Port
from ...model.intent import Intent
from ...model.recording import Conditions, Drop
from ...model.scenario import Drain, Fail, FaultMode, Target

_Kind = Literal["down", "drop", "key", "swap", "power", "crash", "drain"]
_Ends = tuple[Port, Port]
_LINK_FAULTS = ("down", "drop", "key", "swap")


@dataclass(frozen=True)
class ActiveFault:
    kind: _Kind
    cause: Target
    node: str | None = None
    ports: tuple[Port, ...] = ()
    """The two ends of the link. A drop has the sender first. A swap has the ends of both links."""
    share: float = 1.0
    daemon: str = ""


def faults_of(action: Fail | Drain, intent: Intent, daemons: Mapping[str, Iterable[str]]) -> list[ActiveFault]:
    """The faults that an action makes active. `daemons` lists the daemons that each node should run."""
    target = action.target
    if isinstance(action, Drain):
        if target.kind == "link":
            return [ActiveFault("drain", target, ports=cable) for cable in _cables(target, intent)]
        return [ActiveFault("drain", target, node) for node in _nodes_running("bgpd", target, intent, daemons)]
    match action.mode:
        case FaultMode.DOWN if target.kind != "link":
            return [ActiveFault("power", target, node) for node in target_nodes(target, intent)]
        case FaultMode.DOWN | FaultMode.FLAP:
            return [ActiveFault("down", target, ports=cable) for cable in _cables(target, intent)]
        case FaultMode.SILENT:
            return list(_drops(action, intent))
        case FaultMode.SWAP:
            return [_swap(action, intent)]
        case FaultMode.CRASH | FaultMode.RESTART:
            nodes = _nodes_running(action.daemon, target, intent, daemons)
            return [ActiveFault("crash", target, node, daemon=action.daemon) for node in nodes]
        case FaultMode.KEY_MISMATCH:
            return [ActiveFault("key", target, ports=cable) for cable in _encrypted_cables(target, intent)]


def combined(faults: Sequence[ActiveFault], new: Sequence[ActiveFault]) -> list[ActiveFault]:
    """Add new faults to the active ones.

    A swapped cable can have no other fault, because a link is named by its ends, and the swap has changed them.
    """
    merged = [*(fault for fault in faults if fault not in new), *new]
    for swap in (fault for fault in merged if fault.kind == "swap"):
        for other in merged:
            if other is not swap and other.kind in _LINK_FAULTS and set(other.ports) & set(swap.ports):
                raise InputError(f"a swapped cable can have no other fault; restore {swap.cause} or {other.cause}")
    return merged


def without(faults: Sequence[ActiveFault], target: Target, intent: Intent) -> list[ActiveFault]:
    """The faults that stay active when a target is restored. Restoring a domain leaves another domain's faults."""
    if target.kind == "link":
        ports = {port for cable in _cables(target, intent) for port in cable}
        return [fault for fault in faults if ports.isdisjoint(fault.ports)]
    nodes = target_nodes(target, intent)
    released = {target, *(Target("node", (node,)) for node in nodes)}
    named = nodes if target.kind == "node" else ()
    return [fault for fault in faults if fault.cause not in released and fault.node not in named]


def conditions_under(faults: Sequence[ActiveFault], rest: Conditions) -> Conditions:
    """The lab's conditions under these faults. Fields that faults do not affect are copied from `rest`."""

    def of(kind: _Kind) -> list[ActiveFault]:
        return [fault for fault in faults if fault.kind == kind]

    drops = {fault.ports[1]: Drop(fault.ports[1], fault.share) for fault in of("drop")}
    drops |= {port: Drop(port, wrong_key=True) for fault in of("key") for port in fault.ports}
    swapped = (cable for a, b, c, d in (fault.ports for fault in of("swap")) for cable in ((a, d), (c, b)))
    return replace(
        rest,
        powered_off=tuple(sorted({fault.node for fault in of("power") if fault.node})),
        down=tuple(sorted({port for fault in of("down") for port in fault.ports})),
        drops=tuple(drops[port] for port in sorted(drops)),
        rewired=tuple(sorted(swapped)),
        crashed=tuple(sorted({(fault.node, fault.daemon) for fault in of("crash") if fault.node})),
        drained_nodes=tuple(sorted({fault.node for fault in of("drain") if fault.node})),
        drained_ports=tuple(sorted({port for fault in of("drain") for port in fault.ports})),
    )


def _cables(target: Target, intent: Intent) -> list[_Ends]:
    """The cables of a link target, or all the cables of a node or a domain."""
    fabric = intent.fabric
    if target.kind == "link":
        return target_links(target, fabric)
    return [(port, fabric.peer_of[port]) for node in target_nodes(target, intent) for port in fabric.ports_of[node]]


def _encrypted_cables(target: Target, intent: Intent) -> list[_Ends]:
    if target.kind != "link":
        raise InputError(f"a key mismatch does not apply to a {target.kind}; name a link")
    cables = _cables(target, intent)
    if not all(intent.fabric.link_at[port].macsec for port, _ in cables):
        raise InputError(f"{target} does not run MACsec")
    return cables


def _nodes_running(daemon: str, target: Target, intent: Intent, daemons: Mapping[str, Iterable[str]]) -> list[str]:
    if target.kind == "link":
        raise InputError(f"a link runs no {daemon}; name a node or a domain")
    nodes = target_nodes(target, intent)
    require_known(f"daemon of {target}", daemon, sorted({name for node in nodes for name in daemons[node]}))
    return [node for node in nodes if daemon in daemons[node]]


def _drops(action: Fail, intent: Intent) -> Iterator[ActiveFault]:
    if not 0 < action.loss <= 1:
        raise InputError(f"a loss must be more than 0% and at most 100%, not {action.loss:.0%}")
    for cable in _cables(action.target, intent):
        for ends in (cable,) if action.one_way else (cable, cable[::-1]):
            yield ActiveFault("drop", action.target, ports=ends, share=action.loss)


def _swap(action: Fail, intent: Intent) -> ActiveFault:
    ports: list[Port] = []
    for target in (action.target, action.swap_with):
        if target is None or target.kind != "link":
            raise InputError("a swap needs two links")
        cables = _cables(target, intent)
        if len(cables) > 1:
            raise InputError(f"{target} is {len(cables)} cables; name an interface to swap one of them")
        ports += cables[0]
    if len(set(ports)) < len(ports):
        raise InputError("a link cannot be swapped with itself")
    return ActiveFault("swap", action.target, ports=tuple(ports))
