"""Frames on their way through layer 2, and how the shares of those that are hashed or flooded add up."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ...model.fabric import Port
from .flow import Disposition, Passage, Reason
from .tunnels import Crossing

BROADCAST = ""
# Of the places where a flood ends, these say most about why no receiver got it.
_TELLING = (Reason.UNKNOWN, Reason.TUNNEL_DROP, Reason.LINK_DOWN, Reason.VLAN_DROP)


class Frame(NamedTuple):
    sender: Port
    mac: str
    """The destination."""
    tags: tuple[int, ...] = ()
    """The VLAN tags, the outermost first."""
    vni: int = 0
    """The VNI that it came with, or is to leave with, on a device that serves all VNIs."""
    heard: tuple[Crossing, ...] = ()
    """The tunnels that brought the broadcast which it answers. Their far ends may have learned from it."""
    ports: tuple[Port, ...] = ()
    """The cabled ports that it has left by."""
    passage: Passage = Passage()
    ends_in_tunnel: bool = False
    """It is followed only into its first tunnel."""
    echoed: tuple[tuple[str, str, int], ...] = ()
    """Each node, bridge and VLAN to which it has come back once."""


class Leg(NamedTuple):
    """A share of some frames, with the interface that takes them or else why none does."""

    share: float
    end: Port | Disposition
    ports: tuple[Port, ...] = ()
    passage: Passage | None = None


def stopped(frame: Frame, reason: Reason, detail: str, node: str = "") -> list[Leg]:
    """A loss counts at the sender, unless another node's setting causes it."""
    return [Leg(1.0, Disposition(reason, node or frame.sender.node, detail), frame.ports, frame.passage)]


def unreceived(frame: Frame) -> list[Leg]:
    if frame.mac == BROADCAST:
        return [Leg(1.0, Disposition(Reason.NO_NEIGHBOR, frame.sender.node), frame.ports, frame.passage)]
    return stopped(frame, Reason.NO_NEIGHBOR, f"no neighbour of {frame.sender} has {frame.mac}")


def scaled(legs: list[Leg], share: float) -> list[Leg]:
    return legs if share == 1 else [Leg(leg.share * share, *leg[1:]) for leg in legs]


def hashed(ways: Sequence[list[Leg]]) -> list[Leg]:
    return [leg for legs in ways for leg in scaled(legs, 1 / len(ways))]


def flooded(ways: Sequence[list[Leg]], frame: Frame) -> list[Leg]:
    if frame.mac == BROADCAST:
        return [leg for legs in ways for leg in legs] or unreceived(frame)
    if leading := [legs for legs in ways if leads(legs)]:
        lengths = [min(tunnel_count(leg) for leg in legs if isinstance(leg.end, Port)) for legs in leading]
        return hashed([legs for legs, length in zip(leading, lengths, strict=True) if length == min(lengths)])
    if len(ways) == 1:
        return ways[0]
    stops = {leg.end: leg for legs in reversed(ways) for leg in legs if isinstance(leg.end, Disposition)}
    stop = most_telling(stops)
    return [stops[stop]._replace(share=1.0)] if stop else unreceived(frame)


def most_telling(stops: Iterable[Disposition]) -> Disposition | None:
    """Of the places where a flood ends, the one that most likely keeps it from its receiver."""
    telling = (stop for stop in stops if stop.reason in _TELLING)
    return min(telling, key=lambda stop: _TELLING.index(stop.reason), default=None)


def leads(legs: list[Leg]) -> bool:
    return any(isinstance(leg.end, Port) for leg in legs)


def tunnel_count(leg: Leg) -> int:
    return len(leg.passage.tunnels) if leg.passage else 0
