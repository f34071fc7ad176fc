"""RoCE's egress queue marks in time, is its own, and gets its share of the link."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import product

from ...analysis.lossless.paths import paths_between
from ...analysis.lossless.senders import STORAGE, named_endpoints
from ...common.text import listed
from ...common.units import rounded_size
from ...model.fabric import Port
from ...model.lossless import ROCE_DSCP, STRICT, Lossless, OtherTraffic
from ...model.result import Severity
from ..context import StepContext
from .hops import End, Fault, Hops, Unknown, unknown
from .pause import is_lossy
from .traffic import Roce

CODES = ("no-ecn", "late-ecn", "cnp-shares-queue", "shared-queue", "starved-queue", "ets-shares")

_UNMARKED = OtherTraffic("unmarked", 0)
_CONTROL_QUEUES = 6
"""Queues from this one up are for routing protocols and congestion notifications, and are strict by custom."""

_Sharing = Callable[[OtherTraffic, list[Port]], list[Port]]


def faults(context: StepContext, roce: Roce, groups: list[Hops]) -> Iterator[Fault | Unknown]:
    lossless, sharing = roce.lossless, _sharing(context)
    receivers: dict[int, list[End]] = {}
    for end in (each.receiver for each in groups if each.receiver):
        receivers.setdefault(id(end.node), []).append(end)
    for end in (each.sender for each in groups if each.sender and not is_lossy(lossless, each.sender)):
        if (queue := end.qos.queue(lossless.priority)) is None:
            yield unknown(end, "RoCE's queue", "queues")
            continue
        yield from _marking(end, queue, receivers.get(id(end.node), [end]))
        yield from _notifications(lossless, end, queue)
        others = list(_others(lossless, end, sharing))
        yield from _apart(end, queue, others)
        yield from _shares(lossless, end, queue, others)
    if storage := roce.senders.left_out.get(STORAGE):
        racks = OtherTraffic(STORAGE, 0, tuple(each.name for each in storage))
        if ports := sharing(racks, [port for each in groups if each.sender for port in each.sender.ports]):
            yield Unknown("the DSCP of the storage traffic", ports, "give it under `lossless` as one of the `others`")


def lossy_others(context: StepContext, lossless: Lossless, groups: list[Hops]) -> Iterator[Fault]:
    """Other traffic that is declared lossless, on the switches' ports that it shares with RoCE."""
    sharing, detoured = _sharing(context), lossless.detour and lossless.detour.traffic
    ends = [x.sender for x in groups if x.sender and not x.sender.is_server and not is_lossy(lossless, x.sender)]
    for other, end in product((each for each in lossless.others if each.lossless and each != detoured), ends):
        priority = end.qos.priority(other.dscp)
        has_no_pfc = any(each is not None and priority not in each for each in (end.qos.pfc, end.qos.obeys))
        if priority is not None and has_no_pfc and (ports := sharing(other, end.ports)):
            message = f"{other.name} traffic (DSCP {other.dscp}) is not lossless at {{ports}}"
            cause = f"it is in priority {priority}, which has no PFC there"
            advice = f"map it to a priority with PFC, or take `lossless` off {other.name} in the lab file"
            yield Fault("not-lossless", message, ports, cause, advice, end.cite("pfc"))


def _sharing(context: StepContext) -> _Sharing:
    @cache
    def sending(other: OtherTraffic) -> list[dict[str, set[str]]]:
        own = {each.name for each in named_endpoints(context.intent, context.endpoints, other.endpoints)}
        everyone = {each.name for each in context.endpoints}
        return [paths_between(context.data_plane, *ends).sending for ends in ((own, everyone), (everyone, own))]

    def shared(other: OtherTraffic, ports: list[Port]) -> list[Port]:
        """Servers exchange it with their racks, so it is on every port that leads out of the lab."""
        if not other.endpoints:
            return ports
        used, cabled = sending(other), context.intent.fabric.link_at
        return [
            port
            for port in ports
            if any(port.interface in each.get(port.node, ()) if port in cabled else port.node in each for each in used)
        ]

    return shared


def _others(lossless: Lossless, end: End, sharing: _Sharing) -> Iterator[tuple[OtherTraffic, int | None, list[Port]]]:
    """The other traffic that leaves by these ports, with its queue."""
    declared = {each.dscp for each in lossless.others}
    for other in (*lossless.others, *([] if {0} & {lossless.dscp, *declared} else [_UNMARKED])):
        if ports := sharing(other, end.ports):
            yield other, end.qos.queue(end.qos.priority(other.dscp)), ports


def _marking(end: End, queue: int, receivers: list[End]) -> Iterator[Fault | Unknown]:
    if end.qos.ecn is None:
        yield unknown(end, "whether ECN is on", "ecn")
    elif (marking := end.qos.ecn.get(queue)) is None:
        message = "RoCE is not marked with ECN at {ports}, so only pauses slow its senders"
        cause = "ECN is off for RoCE" if end.is_server else f"ECN is off for queue {queue}, which is RoCE's"
        yield Fault("no-ecn", message, end.ports, cause, "turn ECN on for it", end.cite("ecn", queue))
    elif end.is_server:
        return
    elif marking.least is None:
        yield unknown(end, "ECN's thresholds", "ecn")
    elif marking.most is not None and marking.least > marking.most:
        cause = (
            f"its lower threshold, {rounded_size(marking.least)}, is above its upper one, {rounded_size(marking.most)}"
        )
        message = "ECN's thresholds at {ports} are the wrong way round"
        yield Fault("late-ecn", message, end.ports, cause, "swap them", end.cite("ecn", queue))
    else:
        start = marking.most if marking.percent == 0 and marking.most else marking.least
        yield from _in_time(end, queue, start, receivers)


def _in_time(end: End, queue: int, least: int, receivers: list[End]) -> Iterator[Fault | Unknown]:
    """One ingress port may be all that fills a queue, so the port that pauses first counts."""
    message, advice = "PFC pauses RoCE before ECN marks it at {ports}", "lower ECN's threshold, or raise the pause's"
    start, lines = f"queue {queue} starts to mark at {rounded_size(least)}", end.cite("ecn", queue)
    known = [(each.qos.pause_at, each) for each in receivers if each.qos.pause_at is not None]
    size, first = min(known, key=lambda each: each[0], default=(None, end))
    if size is not None and least >= size:
        cause = f"{start}, and the switch pauses a port that has brought in {rounded_size(size)}"
        yield Fault("late-ecn", message, end.ports, cause, advice, [*lines, *first.cite("pause_at")])
    elif end.node.buffer is not None and least >= end.node.buffer:
        cause = f"{start}, and the whole buffer is {rounded_size(end.node.buffer)}"
        yield Fault("late-ecn", message, end.ports, cause, "lower ECN's threshold", lines)
    elif vague := [each for each in receivers if each.qos.pause_at is None or "pause_at" in each.qos.bounds]:
        if early := next((each for each in vague if (each.qos.pause_from or least + 1) <= least), None):
            cause = f"{start}, and once the shared buffer is full, a port is paused at "
            cause += rounded_size(early.qos.pause_from or 0)
            message, lines = message.replace("pauses", "may pause"), [*lines, *early.cite("pause_from")]
            yield Fault("late-ecn", message, end.ports, cause, advice, lines, Severity.WARNING)
        else:
            yield Unknown("how much is held before a pause", vague[0].ports)


def _notifications(lossless: Lossless, end: End, queue: int) -> Iterator[Fault | Unknown]:
    qos, dscp = end.qos, lossless.cnp_dscp
    if (own := qos.queue(priority := qos.priority(dscp))) is None:
        yield unknown(end, "the queue of congestion notifications", "priorities")
        return
    others = (each for each in (*lossless.others, _UNMARKED) if qos.queue(qos.priority(each.dscp)) == own)
    if sharers := ["RoCE"] if own == queue else [f"{each.name} traffic" for each in others]:
        lines = end.cite("queues", priority) if f"queues.{priority}" in qos.origins and priority != own else []
        # A fabric that gives RoCE another DSCP than the usual one may well do so with these.
        is_guess = own != queue and not lossless.declared and lossless.dscp != ROCE_DSCP
        yield Fault(
            "cnp-shares-queue",
            "congestion notifications wait behind other traffic at {ports}",
            end.ports,
            f"their DSCP, {dscp}, is in queue {own}, with {listed(sharers)}",
            "give them a strict queue of their own, or give their DSCP under `lossless` as `cnp_dscp`",
            lines or end.cite("priorities", dscp),
            Severity.WARNING if is_guess else Severity.FAILURE,
        )


def _apart(
    end: End, queue: int, others: list[tuple[OtherTraffic, int | None, list[Port]]]
) -> Iterator[Fault | Unknown]:
    for other, own, ports in others:
        priority = end.qos.priority(other.dscp)
        if own is None:
            yield unknown(end, f"the queue of {other.name} traffic", "priorities")
        elif own == queue:
            lines = end.cite("priorities", other.dscp) if priority == queue else end.cite("queues", priority)
            message = f"{other.name} traffic shares RoCE's queue at {{ports}}"
            cause = f"DSCP {other.dscp} has priority {priority}, which is in queue {queue}"
            yield Fault("shared-queue", message, ports, cause, "give it a queue of its own", lines)


def _shares(
    lossless: Lossless, end: End, queue: int, others: list[tuple[OtherTraffic, int | None, list[Port]]]
) -> Iterator[Fault | Unknown]:
    shares = end.qos.shares
    if shares is None or queue not in shares or any(own is not None and own not in shares for _, own, _ in others):
        yield from [] if end.is_server else [unknown(end, "the queues' shares of the link", "shares")]
    if shares is None:
        return
    weights = {number: share for number, share in shares.items() if share != STRICT and share}
    total = sum(map(int, weights.values()))
    if end.qos.in_percent and weights and total != 100:
        cause = listed((f"queue {number} has {share}%" for number, share in weights.items()), 8)
        lines = [
            line for number in weights if f"shares.{number}" in end.qos.origins for line in end.cite("shares", number)
        ]
        # Cumulus Linux accepts a sum under 100, and shares out the rest.
        severity = Severity.WARNING if total < 100 and end.node.system else Severity.FAILURE
        message = f"the ETS shares at {{ports}} add up to {total}%"
        yield Fault(
            "ets-shares", message, end.ports, cause, "make them add up to 100%", lines or end.cite("shares"), severity
        )
    if shares.get(queue) == 0:
        message, cause = "any other traffic can starve RoCE at {ports}", f"RoCE's queue, {queue}, has no share"
        yield Fault("starved-queue", message, end.ports, cause, "give it one", end.cite("shares", queue))
        return
    notifications = end.qos.queue(end.qos.priority(lossless.cnp_dscp))
    for strict in (number for number, share in shares.items() if share == STRICT and number != queue):
        if shares.get(queue) == STRICT and queue > strict:
            continue
        cause, lines = f"queue {strict} is strict, and is served before RoCE's", end.cite("shares", strict)
        advice, known = f"give queue {strict} a share of the link", [each for each in others if each[1] == strict]
        for other, _, ports in known:
            yield Fault(
                "starved-queue", f"{other.name} traffic can starve RoCE at {{ports}}", ports, cause, advice, lines
            )
        is_declared = any(end.qos.queue(end.qos.priority(each.dscp)) == strict for each in lossless.others)
        is_used = any(end.qos.queue(priority) == strict for priority in {*(end.qos.priorities or ())})
        if is_used and not (known or is_declared) and strict < _CONTROL_QUEUES and strict != notifications:
            message = f"traffic in queue {strict}, if there is any, can starve RoCE at {{ports}}"
            yield Fault("starved-queue", message, end.ports, cause, advice, lines, Severity.WARNING)
