"""`packets`: real probes agree with the routing tables on delivery, ECMP splits and loss during a step."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ..analysis.probe_statistics import is_plausible
from ..analysis.probes import (
    StreamLoss,
    expected_share,
    is_hashed,
    may_hash_alike,
    probe_trace,
    routes_between,
    stream_losses,
)
from ..analysis.replay import Replay, with_changed_settings
from ..common.text import counted, listed
from ..model.fabric import NodeKind, Port
from ..model.kernel import vrf_of
from ..model.packets import HASH_SEED, SMALL_PACKET, BurstResult, ProbePair, StreamResult
from ..model.recording import Snapshot, Transition
from ..model.result import Finding, Severity
from . import registry
from .context import StepContext, Verdict
from .firewalls import unresolved_pairs
from .forwarding import filtered_sessions
from .mtu import compare_sizes

_CODES = (
    "packets-disagree", "polarisation", "mtu-mismatch", "mtu-black-hole", "small-mtu", "unmeasured", "unmodelled",
)  # fmt: skip
_SOURCE_PORT_FIELD = 0x10
_OWN_SEEDS = "give each router its own net.ipv4.fib_multipath_hash_seed"
TOLERANCE_MS = 25
TOLERANCE_SHARE = 0.2
_ARP_RETRY_MS = 1000


@registry.check("packets", codes=_CODES)
def check(context: StepContext) -> Verdict:
    packets = context.record.packets
    if packets is None or not (packets.bursts or packets.streams):
        return _without_packets(context)
    bursts = _without_unresolved(context, packets.bursts)
    small = [result for result in bursts if result.burst.size == SMALL_PACKET]
    full_size = [result for result in bursts if result.burst.size != SMALL_PACKET]
    splits, windows = _compare_splits(context, small, packets.forwarded), _compare_windows(context, packets.streams)
    flows = sum(result.burst.flows for result in small)
    summary = [f"{counted(flows, 'flow')} on {counted(len(small), 'route')}", splits.summary, windows.summary]
    findings = [*_disagreements(context, small), *compare_sizes(context, full_size).findings]
    findings += [*splits.findings, *windows.findings, *_unwatchable_pairs(context), *filtered_sessions(context)]
    return Verdict(len(packets.bursts) + windows.checked, "; ".join(filter(None, summary)), tuple(findings))


def _without_unresolved(context: StepContext, bursts: Sequence[BurstResult]) -> Sequence[BurstResult]:
    """Where a firewall stops ARP or ND, `black-holes` says so. Probes then arrive only while an old entry lasts."""
    if not (nodes := {stop.node for stop, _ in context.shared(unresolved_pairs)}):
        return bursts
    return [each for each in bursts if nodes.isdisjoint(probe_trace(context.data_plane, each.burst.route).nodes)]


def _without_packets(context: StepContext) -> Verdict:
    sizes = compare_sizes(context, ())
    findings = (*sizes.findings, *_unwatchable_pairs(context), *filtered_sessions(context))
    if not context.intent.probing.mtu:
        return Verdict(0, "no probes were sent", findings)
    return Verdict(sizes.checked, f"no probes were sent; {sizes.summary}", findings)


def _unwatchable_pairs(context: StepContext) -> Iterator[Finding]:
    """Reported only at the baseline. Later, a fault may rightly stop a stream."""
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


def _disagreements(context: StepContext, results: list[BurstResult]) -> Iterator[Finding]:
    by_place: dict[tuple[str, ...], list[tuple[BurstResult, float]]] = {}
    for result in results:
        least, most = expected_share(context.data_plane, result.burst.route)
        nearest = min(max(result.delivered / result.burst.flows, least), most)
        if not is_plausible(result.delivered, result.burst.flows, nearest):
            places = tuple(dict.fromkeys(port.node for port, _ in result.lost_at))
            by_place.setdefault(places, []).append((result, nearest))
    for places, ((result, share), *others) in by_place.items():
        route = result.burst.route
        yield Finding(
            "packets-disagree",
            Severity.ERROR,
            places or (route.source,),
            f"{result.delivered} of {result.burst.flows} flows from {route.source} reached {route.address} "
            f"({route.destination}), where the routing tables deliver {share:.0%}"
            + (f"; {counted(len(others), 'other route')} disagreed too" if others else ""),
            cause=f"the lost packets were last seen at {listed(places)}" if places else None,
            advice="something that the model does not know acts on packets; look with `fabriclab capture`",
            prefixes=tuple(dict.fromkeys(each.burst.route.address for each, _ in [(result, share), *others])),
        )


@dataclass(frozen=True)
class _Split:
    """One node's choice between next hops for one route."""

    node: str
    route: ProbePair
    shares: dict[str, float]
    flows: dict[str, int]
    earlier: tuple[str, ...]
    """The nodes before it that also had a choice."""

    @property
    def plausible(self) -> bool:
        total = sum(self.flows.values())
        interfaces = self.shares.keys() | self.flows.keys()
        return all(is_plausible(self.flows.get(each, 0), total, self.shares.get(each, 0.0)) for each in interfaces)


def _compare_splits(context: StepContext, results: Sequence[BurstResult], forwarded: Sequence[BurstResult]) -> Verdict:
    compared, reasons = 0, set()
    findings: dict[str, Finding] = {}
    suspected: dict[str, Finding] = {}
    for split in (split for result in results for split in _splits(context, result)):
        if reason := _why_not_compared(context, split):
            reasons.add(reason)
            continue
        compared += len(split.shares) > 1
        if not split.plausible and split.node not in findings:
            findings[split.node] = _split_finding(context, split)
        elif _hashes_as_source(context, split):
            suspected.setdefault(split.node, _unseen_polarisation(split))
    for split in (split for result in forwarded for split in _splits(context, result)):
        if _hashes_as_source(context, split) and not _why_not_compared(context, split):
            suspected.pop(split.node, None)
            if not split.plausible:
                findings.setdefault(split.node, _split_finding(context, split))
    summary = [counted(compared, "split")] if compared else []
    summary += [f"splits not compared {reason}" for reason in sorted(reasons)]
    return Verdict(compared, "; ".join(summary), tuple((suspected | findings).values()))


def _splits(context: StepContext, result: BurstResult) -> Iterator[_Split]:
    route = result.burst.route
    trace = probe_trace(context.data_plane, route)
    if trace.looped or trace.unknown or not is_hashed(context.data_plane, trace):
        return
    shares: dict[str, dict[str, float]] = {}
    for text, share in trace.links.items():
        node, interface = text.split(":", 1)
        shares.setdefault(node, {})[interface] = share
    flows: dict[str, dict[str, int]] = {}
    for port, count in result.sent_from:
        if _is_routed(context, port):
            flows.setdefault(port.node, {})[port.interface] = count
    senders: dict[str, set[str]] = {}
    for node, ports in shares.items():
        for interface in ports:
            if far := context.forwarding.layer2.peer_of.get(Port(node, interface)):
                senders.setdefault(far.node, set()).add(node)
    for node, counts in flows.items():
        routed = {name: share for name, share in shares.get(node, {}).items() if _is_routed(context, Port(node, name))}
        # A port without carrier attracts flows that no capture sees, so shares count only the flows that left.
        if total := sum(routed.values()):
            earlier = tuple(each for each in _ancestors(node, senders) if len(shares[each]) > 1)
            yield _Split(node, route, {name: share / total for name, share in routed.items()}, counts, earlier)


def _is_routed(context: StepContext, port: Port) -> bool:
    """Whether the port is a routed one. A bridge floods unknown addresses, which is not an ECMP choice."""
    fabric = context.intent.fabric
    if port not in fabric.link_at or fabric.nodes[port.node].kind is NodeKind.BRIDGE:
        return False
    interfaces = context.forwarding.interfaces.get(port.node, {})
    interface = interfaces.get(port.interface)
    return interface is not None and (interface.master is None or bool(vrf_of(interfaces, port.interface)))


def _ancestors(node: str, senders: dict[str, set[str]]) -> list[str]:
    found = [node]
    for each in found:
        found += sorted(senders.get(each, set()).difference(found))
    return found[1:]


def _why_not_compared(context: StepContext, split: _Split) -> str | None:
    """Why flows that differ only in their source port need not follow this node's weights."""
    if len(split.shares) < 2:
        return None
    kernel = context.snapshot.nodes[split.node].kernel
    family = "ipv6" if ":" in split.route.address else "ipv4"
    policy = kernel.sysctls.get(f"{family}/fib_multipath_hash_policy", "0")
    fields = int(kernel.sysctls.get(f"{family}/fib_multipath_hash_fields", "0"), 0)
    if not (policy == "1" or (policy == "3" and fields & _SOURCE_PORT_FIELD)):
        return "where the hash policy ignores ports"
    if split.earlier and HASH_SEED not in kernel.sysctls:
        return "beyond the first tier, since this kernel has no hash seed for each router"
    addresses = (address for name in split.shares for address in kernel.interfaces[name].addresses)
    if any(address.partition("/")[0] == split.route.source_address for address in addresses):
        return "where Linux prefers the link that has the source address"
    return None


def _hashes_as_source(context: StepContext, split: _Split) -> bool:
    source = split.route.source
    both_choose = len(split.shares) > 1 and source in split.earlier
    return both_choose and may_hash_alike(context.intent, context.snapshot, source, split.node)


def _unseen_polarisation(split: _Split) -> Finding:
    source = split.route.source
    return Finding(
        "polarisation",
        Severity.WARNING,
        (split.node, source),
        f"{split.node} has the hash seed of {source}, so flows that {source} forwards to it may not spread",
        cause=f"Linux hashes a node's own packets in another way, and no probe that {source} was to forward got there",
        advice=_OWN_SEEDS,
    )


def _split_finding(context: StepContext, split: _Split) -> Finding:
    total = sum(split.flows.values())
    seen = (
        f"{name} {split.flows.get(name, 0) / total:.0%} (weight {split.shares.get(name, 0):.0%})"
        for name in sorted(split.shares.keys() | split.flows.keys())
    )
    message = f"{split.node} split {total} flows from {split.route.source} to {split.route.address} as {listed(seen)}"
    seeds = {node: context.snapshot.nodes[node].kernel.sysctls.get(HASH_SEED) for node in (split.node, *split.earlier)}
    twins = [node for node in split.earlier if seeds[node] == seeds[split.node]]
    if twins and split.flows.keys() <= split.shares.keys():
        return Finding(
            "polarisation",
            Severity.FAILURE,
            (split.node, *twins),
            message,
            cause=f"it hashes as {listed(twins)} did, so it gets only flows that make the same choice again",
            advice=_OWN_SEEDS,
        )
    return Finding("packets-disagree", Severity.ERROR, (split.node,), message)


def _compare_windows(context: StepContext, streams: Sequence[StreamResult]) -> Verdict:
    transition, previous = context.record.transition, context.previous
    # A source without power sends nothing, though the prober's sockets outlive it.
    streams = [stream for stream in streams if stream.route.source in context.snapshot.nodes]
    if not (streams and transition and previous) or transition.lost_events:
        return Verdict(0, "")
    if changed := with_changed_settings(previous.snapshot, context.snapshot):
        return Verdict(0, f"loss windows not compared, since the timeline does not follow the settings of {changed}")
    replay = Replay(context.intent, context.endpoints, previous.snapshot, transition, context.snapshot)
    losses = stream_losses(replay, transition.started, streams)
    longest = max(losses, key=lambda loss: loss.probed_ms)
    summary = f"{counted(len(losses), 'stream')} lost packets for up to {longest.probed_ms:.0f} ms"
    lag_ms = transition.lateness_ms + context.intent.fabric.path_delay_ms
    findings = tuple(
        _window_finding(loss)
        for loss in losses
        if not _agrees(
            loss, lag_ms, _ARP_RETRY_MS if _awaits_neighbor(loss.stream, transition, previous.snapshot) else 0
        )
    )
    if not findings and context.record.step.budget.loss_ms == 0:
        findings = tuple(_stray_loss(loss) for loss in losses if _lost_unpredicted(loss, transition.started))
    return Verdict(len(losses), f"{summary} (tables: {longest.possible_ms:.0f} ms)", findings)


def _awaits_neighbor(stream: StreamResult, transition: Transition, before: Snapshot) -> bool:
    """Whether a stream was cut off when the step began, while a port was down. Its packets then wait for ARP or ND."""
    cut_off = any(start < transition.started <= end for start, end in stream.windows)
    return cut_off and bool(before.conditions.down or before.conditions.powered_off)


def _agrees(loss: StreamLoss, lag_ms: float, later_ms: float) -> bool:
    """Whether probes and tables agree. Late timestamps, link delay and sender pauses blur both ends of a loss."""
    blur = 2 * (lag_ms + loss.stream.resolution_ms)
    tolerance = max(TOLERANCE_MS, TOLERANCE_SHARE * loss.possible_ms, blur)
    return loss.certain_ms - tolerance <= loss.probed_ms <= loss.possible_ms + tolerance + later_ms


def _lost_unpredicted(loss: StreamLoss, started: int) -> bool:
    """Whether packets were lost where the tables lose none. The tolerance of `_agrees` must not hide that."""
    return not loss.possible_ms and any(end >= started for _, end in loss.stream.windows)


def _stray_loss(loss: StreamLoss) -> Finding:
    route, packets = loss.stream.route, counted(loss.stream.lost, "packet")
    message = f"the step must lose nothing, and the replayed tables agree, but {route.source} lost {packets}"
    return replace(_window_finding(loss), message=f"{message} to {route.address}")


def _window_finding(loss: StreamLoss) -> Finding:
    route = loss.stream.route
    predicted = loss.possible_ms if loss.probed_ms > loss.possible_ms else loss.certain_ms
    return Finding(
        "packets-disagree",
        Severity.ERROR,
        (route.source, route.destination),
        f"packets from {route.source} to {route.address} were lost for {loss.probed_ms:.0f} ms, "
        f"where the replayed tables lose them for {predicted:.0f} ms",
        advice="the timeline of this step is not to be trusted; look with `fabriclab capture`",
        prefixes=(route.address,),
    )
