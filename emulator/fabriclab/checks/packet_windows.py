"""The loss that watched streams met during a step, against the timeline."""

from collections.abc import Sequence
from dataclasses import replace

from ..analysis.convergence import Replay
from ..analysis.probes import StreamLoss, stream_losses
from ..common.text import counted, listed
from ..model.packets import StreamResult
from ..model.recording import Snapshot
from ..model.result import Finding, Severity
from .base import StepContext, Verdict

TOLERANCE_MS = 25
TOLERANCE_SHARE = 0.2


def compare_windows(context: StepContext, streams: Sequence[StreamResult]) -> Verdict:
    transition, previous = context.record.transition, context.previous
    # A source without power sends nothing, though the prober's sockets outlive it.
    streams = [stream for stream in streams if stream.route.source in context.snapshot.nodes]
    if not (streams and transition and previous) or transition.lost_events:
        return Verdict(0, "")
    if changed := _resettled(previous.snapshot, context.snapshot):
        return Verdict(0, f"loss windows not compared, since the timeline does not follow the settings of {changed}")
    replay = Replay(context.intent, context.endpoints, previous.snapshot, transition, context.snapshot)
    losses = stream_losses(replay, transition.started, streams)
    longest = max(losses, key=lambda loss: loss.probed_ms)
    summary = f"{counted(len(losses), 'stream')} lost packets for up to {longest.probed_ms:.0f} ms"
    lag_ms = transition.lateness_ms + context.intent.fabric.path_delay_ms
    findings = tuple(_finding(loss) for loss in losses if not _agrees(loss, lag_ms))
    if not findings and context.record.step.budget.loss_ms == 0:
        findings = tuple(_stray_loss(loss) for loss in losses if _lost_unforeseen(loss, transition.started))
    return Verdict(len(losses), f"{summary} (tables: {longest.possible_ms:.0f} ms)", findings)


def _resettled(before: Snapshot, after: Snapshot) -> str:
    """The nodes whose sysctls, policy rules or ARP settings changed, at a moment that is not recorded."""
    kernels = {
        name: (node.kernel, after.nodes[name].kernel) for name, node in before.nodes.items() if name in after.nodes
    }
    return listed(
        name
        for name, (old, new) in kernels.items()
        if (old.rules, old.static_neighbors, old.arp_off) != (new.rules, new.static_neighbors, new.arp_off)
        or any(new.sysctls.get(key, value) != value for key, value in old.sysctls.items())
    )


def _agrees(loss: StreamLoss, lag_ms: float) -> bool:
    """Both edges of a window are blurred by late stamps, by long links and by pauses of the sender."""
    blur = 2 * (lag_ms + loss.stream.resolution_ms)
    tolerance = max(TOLERANCE_MS, TOLERANCE_SHARE * loss.possible_ms, blur)
    return loss.certain_ms - tolerance <= loss.probed_ms <= loss.possible_ms + tolerance


def _lost_unforeseen(loss: StreamLoss, started: int) -> bool:
    """The tolerance is for the edges of a window. It must not excuse a loss where none is allowed."""
    return not loss.possible_ms and any(end >= started for _, end in loss.stream.windows)


def _stray_loss(loss: StreamLoss) -> Finding:
    route, packets = loss.stream.route, counted(loss.stream.lost, "packet")
    message = f"the step must lose nothing, and the replayed tables agree, but {route.source} lost {packets}"
    return replace(_finding(loss), message=f"{message} to {route.address}")


def _finding(loss: StreamLoss) -> Finding:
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
