"""`packets`: real packets against the forwarding model, and against the size that paths must carry."""

from collections.abc import Iterator

from ..analysis.probe_statistics import is_plausible
from ..analysis.probes import expected_share, routes_between
from ..common.text import counted, listed
from ..model.packets import SMALL_PACKET, BurstResult
from ..model.result import Finding, Severity
from . import registry
from .base import StepContext, Verdict
from .packet_sizes import compare_sizes
from .packet_splits import compare_splits
from .packet_windows import compare_windows
from .unmodelled import filtered_sessions

CODES = (
    "packets-disagree", "polarisation", "mtu-mismatch", "mtu-black-hole", "small-mtu", "unmeasured",
)  # fmt: skip


@registry.check("packets", codes=CODES)
def check(context: StepContext) -> Verdict:
    packets = context.record.packets
    if packets is None or not (packets.bursts or packets.streams):
        return _without_packets(context)
    small = [outcome for outcome in packets.bursts if outcome.burst.size == SMALL_PACKET]
    full_size = [outcome for outcome in packets.bursts if outcome.burst.size != SMALL_PACKET]
    splits, windows = compare_splits(context, small, packets.forwarded), compare_windows(context, packets.streams)
    flows = sum(outcome.burst.flows for outcome in small)
    summary = [f"{counted(flows, 'flow')} on {counted(len(small), 'route')}", splits.summary, windows.summary]
    findings = [*_disagreements(context, small), *compare_sizes(context, full_size).findings]
    findings += [*splits.findings, *windows.findings, *_unwatched(context), *filtered_sessions(context)]
    return Verdict(len(packets.bursts) + windows.checked, "; ".join(filter(None, summary)), tuple(findings))


def _without_packets(context: StepContext) -> Verdict:
    sizes = compare_sizes(context, ())
    findings = (*sizes.findings, *_unwatched(context), *filtered_sessions(context))
    if not context.intent.probing.mtu:
        return Verdict(0, "no probes were sent", findings)
    return Verdict(sizes.checked, f"no probes were sent; {sizes.summary}", findings)


def _unwatched(context: StepContext) -> Iterator[Finding]:
    """Said once, at the baseline: later a fault may rightly silence a stream."""
    probing = context.intent.probing
    if not (context.is_baseline and probing.flows):
        return
    for start, end in probing.watch:
        if not routes_between(context.forwarding, start, end):
            yield Finding(
                "unmeasured",
                Severity.ERROR,
                tuple(name for name in (start, end) if name in context.intent.fabric.nodes),
                f"no packets can be watched from {start} to {end}",
                cause="both must be running endpoints in one family, and the source must hold an address of its own",
                advice="correct `probes.watch`, or declare `endpoints`",
            )


def _disagreements(context: StepContext, outcomes: list[BurstResult]) -> Iterator[Finding]:
    by_place: dict[tuple[str, ...], list[tuple[BurstResult, float]]] = {}
    for outcome in outcomes:
        least, most = expected_share(context.data_plane, outcome.burst.route)
        nearest = min(max(outcome.delivered / outcome.burst.flows, least), most)
        if not is_plausible(outcome.delivered, outcome.burst.flows, nearest):
            places = tuple(dict.fromkeys(port.node for port, _ in outcome.lost_at))
            by_place.setdefault(places, []).append((outcome, nearest))
    for places, ((outcome, share), *others) in by_place.items():
        route = outcome.burst.route
        yield Finding(
            "packets-disagree",
            Severity.ERROR,
            places or (route.source,),
            f"{outcome.delivered} of {outcome.burst.flows} flows from {route.source} reached {route.address} "
            f"({route.destination}), where the routing tables deliver {share:.0%}"
            + (f"; {counted(len(others), 'other route')} disagreed too" if others else ""),
            cause=f"the lost packets were last seen at {listed(places)}" if places else None,
            advice="something that the model does not know acts on packets; look with `fabriclab capture`",
            prefixes=tuple(dict.fromkeys(each.burst.route.address for each, _ in [(outcome, share), *others])),
        )
