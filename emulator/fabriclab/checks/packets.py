"""`packets`: real packets against the forwarding model, and against the size that paths must carry."""

from collections.abc import Iterator

from ..analysis.probes.plan import expected_share
from ..analysis.probes.sampling import is_plausible
from ..model.packets import SMALL_PACKET, BurstOutcome
from ..model.result import Finding, Severity
from ..model.wording import counted, listed
from .base import StepContext, Verdict
from .packet_sizes import size_findings
from .packet_splits import compare_splits
from .packet_windows import compare_windows


def check(context: StepContext) -> Verdict:
    packets = context.record.packets
    if packets is None or not (packets.bursts or packets.streams):
        return Verdict(0, "no probes were sent")
    small = [outcome for outcome in packets.bursts if outcome.burst.size == SMALL_PACKET]
    full_size = [outcome for outcome in packets.bursts if outcome.burst.size != SMALL_PACKET]
    parts = compare_splits(context, small, packets.forwarded), compare_windows(context, packets.streams)
    flows = sum(outcome.burst.flows for outcome in small)
    summary = [f"{counted(flows, 'flow')} on {counted(len(small), 'route')}", *(part.summary for part in parts)]
    findings = [*_disagreements(context, small), *size_findings(context, full_size)]
    findings += [finding for part in parts for finding in part.findings]
    return Verdict(len(packets.bursts) + len(packets.streams), "; ".join(filter(None, summary)), tuple(findings))


def _disagreements(context: StepContext, outcomes: list[BurstOutcome]) -> Iterator[Finding]:
    by_place: dict[tuple[str, ...], list[tuple[BurstOutcome, float]]] = {}
    for outcome in outcomes:
        least, most = expected_share(context.surveyed, outcome.burst.route)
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
