"""Each port that receives RoCE has the headroom that its link needs, and each switch has room for all of it."""

from collections.abc import Iterator
from math import ceil

from ...analysis.lossless.headroom import Wire, need_of, switch_headrooms
from ...common.units import format_speed, rounded_size
from ...model.fabric import Fabric, Port
from ...model.lossless import AUTO, Lossless
from ...model.result import Severity
from .hops import End, Fault, Hops, Unknown, unknown
from .pause import is_lossy

CODES = ("no-headroom", "too-little-headroom", "headroom-over-buffer")

_DROPS = "RoCE can be dropped at {ports} after a pause, for lack of headroom"


def faults(lossless: Lossless, hops: Hops) -> Iterator[Fault | Unknown]:
    end, priority = hops.receiver, lossless.priority
    if end is None or is_lossy(lossless, end) or priority not in (end.qos.pfc or ()):
        return
    headroom, wire = end.qos.headroom, hops.wire.at(end.qos)
    if wire.macsec and lossless.macsec_delay_ms is None:
        yield Unknown("MACsec's delay, which adds to the headroom", end.ports)
    if not end.is_server and end.node.buffer is None:
        yield Unknown("the size of the switches' buffers", end.ports)
    if headroom is not None and headroom.get(priority, 0) == 0:
        cause = end.why("headroom", priority) or f"the headroom of priority {priority} is 0"
        message, advice = "{ports} can pause RoCE, with no buffer for what is under way", "give it a lossless buffer"
        yield Fault("no-headroom", message, end.ports, cause, advice, end.cite("headroom", priority))
    elif headroom is None or (given := headroom[priority]) is None:
        yield from [] if end.is_server else [unknown(end, "the headroom", "headroom")]
    elif given == AUTO:
        yield from _by_length(lossless, end, wire)
    else:
        yield from _by_size(lossless, end, wire, int(given))


def _length(metres: float) -> str:
    return f"{metres / 1000:g} km" if metres >= 1000 else f"{metres:g} m"


def _by_length(lossless: Lossless, end: End, wire: Wire) -> Iterator[Fault | Unknown]:
    """The switch sizes its own headroom, so all that can be wrong is what it knows of the link."""
    cable, lines = end.qos.cable_m, end.cite("cable_m")
    if cable is None:
        yield unknown(end, "the cable length that the port is set for", "cable_m")
        return
    if why := end.qos.notes.get("table"):
        yield Unknown(why, end.ports)
    if wire.length_m is None and end.node.system:  # In the lab file, it is the user's own word on the cable.
        yield Unknown(f"whether each cable is within the {_length(cable)} that its port is set for", end.ports)
        return
    need = need_of(lossless, end.node, end.qos, wire)
    sized = need_of(lossless, end.node, end.qos, wire._replace(length_m=cable or None, macsec=False))
    cause = f"the switch sizes it for {_length(cable)} of cable{f' ({why})' if (why := end.why('cable_m')) else ''}"
    if wire.length_m and wire.length_m > cable:
        cause += f", and the link is {_length(wire.length_m)} long"
        cause += f", which needs {rounded_size(need.safe)}" if need else ""
        advice = f"set the port's cable length to {ceil(wire.length_m)} m or more"
        yield Fault("too-little-headroom", _DROPS, end.ports, cause, advice, lines)
    elif need and sized and need.safe > sized.safe and lossless.macsec_delay_ms:
        cause += f", and MACsec's delay needs {rounded_size(need.safe - sized.safe)} more"
        severity = Severity.FAILURE if need.least > sized.safe else Severity.WARNING
        yield Fault("too-little-headroom", _DROPS, end.ports, cause, "set a longer cable length", lines, severity)
    elif wire.macsec and not need:
        yield Unknown("the speed of some links", end.ports)


def _by_size(lossless: Lossless, end: End, wire: Wire, given: int) -> Iterator[Fault | Unknown]:
    need, length = need_of(lossless, end.node, end.qos, wire), wire.length_m or end.qos.cable_m
    if need is None or wire.speed is None:
        yield Unknown("the speed of some links", end.ports)
        return
    if given < need.safe:
        link = f"{format_speed(wire.speed)} over {_length(length) if length else 'the shortest cable'}"
        link += f" with an MTU of {wire.mtu}{' and MACsec' * wire.macsec}"
        cause = f"the port has {rounded_size(given)}, and {link} needs {rounded_size(need.safe)}"
        cause += f"; no chip can do with less than {rounded_size(need.least)}"
        severity = Severity.FAILURE if given < need.least else Severity.WARNING
        advice, lines = f"raise it to {need.safe} bytes or more", end.cite("headroom", lossless.priority)
        advice += "; if the cable is shorter, give its `length_m` under `links`" * bool(length and not wire.length_m)
        yield Fault("too-little-headroom", _DROPS, end.ports, cause, advice, lines, severity)
    elif not length:
        yield Unknown("the length of some links", end.ports)
    elif "headroom" in end.qos.bounds:
        yield Unknown("how much of the port's buffer is headroom", end.ports)


def over_buffer(fabric: Fabric, lossless: Lossless, nodes: list[str]) -> Iterator[Fault]:
    limited = [name for name in nodes if lossless.node(name).buffer or lossless.node(name).headroom_pool]
    for each in switch_headrooms(fabric, lossless, names=limited) if limited else ():
        if each.excess:
            setting = "buffer" if each.is_over_buffer else "headroom_pool"
            origin = lossless.node(each.node).origins.get(setting)
            yield Fault(
                "headroom-over-buffer",
                "the headroom of {ports} does not fit",
                [Port(each.node, "")],
                each.excess,
                "use fewer lossless priorities, shorter links or deeper buffers; `fabriclab plan` has the sums",
                [(each.node, origin)] if origin else [],
            )
