"""The faults and drains in force, one for each thing that they hold.

Two faults may hold the same node or link. It is free again once neither does.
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

Kind = Literal["down", "drop", "key", "swap", "power", "crash", "drain"]
Cable = tuple[Port, Port]
_LINK_FAULTS = ("down", "drop", "key", "swap")


@dataclass(frozen=True)
class Hold:
    kind: Kind
    cause: Target
    node: str | None = None
    ports: tuple[Port, ...] = ()
    """A link's ends; for a drop, the sender first; for a swap, those of one link and then those of the other."""
    share: float = 1.0
    daemon: str = ""


def holds_for(action: Fail | Drain, intent: Intent, daemons: Mapping[str, Iterable[str]]) -> list[Hold]:
    """`daemons` are those that each node should run."""
    target = action.target
    if isinstance(action, Drain):
        if target.kind == "link":
            return [Hold("drain", target, ports=cable) for cable in _cables(target, intent)]
        return [Hold("drain", target, node) for node in _nodes_running("bgpd", target, intent, daemons)]
    match action.mode:
        case FaultMode.DOWN if target.kind != "link":
            return [Hold("power", target, node) for node in target_nodes(target, intent)]
        case FaultMode.DOWN | FaultMode.FLAP:
            return [Hold("down", target, ports=cable) for cable in _cables(target, intent)]
        case FaultMode.SILENT:
            return list(_drops(action, intent))
        case FaultMode.SWAP:
            return [_swap(action, intent)]
        case FaultMode.CRASH | FaultMode.RESTART:
            nodes = _nodes_running(action.daemon, target, intent, daemons)
            return [Hold("crash", target, node, daemon=action.daemon) for node in nodes]
        case FaultMode.KEY_MISMATCH:
            return [Hold("key", target, ports=cable) for cable in _encrypted_cables(target, intent)]


def combined(holds: Sequence[Hold], new: Sequence[Hold]) -> list[Hold]:
    """A link is named by the ends that it has in the topology, which a swap has parted."""
    merged = [*(hold for hold in holds if hold not in new), *new]
    for swap in (hold for hold in merged if hold.kind == "swap"):
        for other in merged:
            if other is not swap and other.kind in _LINK_FAULTS and set(other.ports) & set(swap.ports):
                raise InputError(f"a swapped cable can have no other fault; restore {swap.cause} or {other.cause}")
    return merged


def without(holds: Sequence[Hold], target: Target, intent: Intent) -> list[Hold]:
    """What is left once a target is restored. Restoring a domain leaves what another domain holds."""
    if target.kind == "link":
        ports = {port for cable in _cables(target, intent) for port in cable}
        return [hold for hold in holds if ports.isdisjoint(hold.ports)]
    nodes = target_nodes(target, intent)
    released = {target, *(Target("node", (node,)) for node in nodes)}
    named = nodes if target.kind == "node" else ()
    return [hold for hold in holds if hold.cause not in released and hold.node not in named]


def conditions_under(holds: Sequence[Hold], rest: Conditions) -> Conditions:
    """`rest` gives what holds do not decide."""

    def of(kind: Kind) -> list[Hold]:
        return [hold for hold in holds if hold.kind == kind]

    drops = {hold.ports[1]: Drop(hold.ports[1], hold.share) for hold in of("drop")}
    drops |= {port: Drop(port, wrong_key=True) for hold in of("key") for port in hold.ports}
    swapped = (cable for a, b, c, d in (hold.ports for hold in of("swap")) for cable in ((a, d), (c, b)))
    return replace(
        rest,
        powered_off=tuple(sorted({hold.node for hold in of("power") if hold.node})),
        down=tuple(sorted({port for hold in of("down") for port in hold.ports})),
        drops=tuple(drops[port] for port in sorted(drops)),
        rewired=tuple(sorted(swapped)),
        crashed=tuple(sorted({(hold.node, hold.daemon) for hold in of("crash") if hold.node})),
        drained_nodes=tuple(sorted({hold.node for hold in of("drain") if hold.node})),
        drained_ports=tuple(sorted({port for hold in of("drain") for port in hold.ports})),
    )


def _cables(target: Target, intent: Intent) -> list[Cable]:
    """Of a node or a domain, all that it has."""
    fabric = intent.fabric
    if target.kind == "link":
        return target_links(target, fabric)
    return [(port, fabric.peer_of[port]) for node in target_nodes(target, intent) for port in fabric.ports_of[node]]


def _encrypted_cables(target: Target, intent: Intent) -> list[Cable]:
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


def _drops(action: Fail, intent: Intent) -> Iterator[Hold]:
    if not 0 < action.loss <= 1:
        raise InputError(f"a loss must be more than 0% and at most 100%, not {action.loss:.0%}")
    for cable in _cables(action.target, intent):
        for ends in (cable,) if action.one_way else (cable, cable[::-1]):
            yield Hold("drop", action.target, ports=ends, share=action.loss)


def _swap(action: Fail, intent: Intent) -> Hold:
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
    return Hold("swap", action.target, ports=tuple(ports))
