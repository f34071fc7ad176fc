"""MTU black holes: where large packets are lost and small ones are not."""

from collections.abc import Iterator, Sequence

from ..analysis.probes.plan import expected_share
from ..model.fabric import Port
from ..model.packets import BurstOutcome
from ..model.result import Finding, Severity
from ..model.wording import counted, listed
from .base import StepContext

_SAME_MTU = "give both ends of the link the same MTU"


def size_findings(context: StepContext, outcomes: Sequence[BurstOutcome]) -> Iterator[Finding]:
    """From packets, and from every link's MTUs, since the packets may have missed a link."""
    lost: dict[Port, list[BurstOutcome]] = {}
    # Over a link that drops a small share by chance, the small packets may only have been luckier.
    for outcome in (each for each in outcomes if each.lost_at and not _loses_anyway(context, each)):
        for port, _ in outcome.lost_at:
            lost.setdefault(port, []).append(outcome)
    mtus = {
        port: state.kernel.interfaces[port.interface].mtu
        for port in context.intent.fabric.link_at
        if (state := context.snapshot.nodes.get(port.node)) and port.interface in state.kernel.interfaces
    }
    for port, hit in lost.items():
        yield _lost_on_link(context, port, hit, mtus) if port.interface else _refused(context, port.node, hit, mtus)
    required, largest = context.intent.probing.mtu, max((each.burst.size for each in outcomes), default=0)
    for port, mtu in mtus.items():
        far = context.intent.fabric.peer_of[port]
        if far in lost or Port(port.node, "") in lost:
            continue
        if required and mtu < required:
            message = f"{port} has an MTU of {mtu}, and every path must carry {required} bytes"
            yield Finding("small-mtu", Severity.FAILURE, (port.node,), message, advice=f"raise the MTU of {port}")
        elif mtu < min(mtus.get(far, mtu), largest):
            message = f"{far} has an MTU of {mtus[far]} and {port} of {mtu}, though no probe was lost there"
            yield Finding("mtu-mismatch", Severity.WARNING, (far.node, port.node), message, advice=_SAME_MTU)


def _loses_anyway(context: StepContext, outcome: BurstOutcome) -> bool:
    return expected_share(context.surveyed, outcome.burst.route)[1] < 1 - 1e-9


def _lost_on_link(context: StepContext, port: Port, hit: list[BurstOutcome], mtus: dict[Port, int]) -> Finding:
    far = context.intent.fabric.peer_of.get(port, port)
    mismatch = port in mtus and far in mtus and mtus[far] < mtus[port]
    return Finding(
        "mtu-black-hole",
        Severity.FAILURE,
        tuple(dict.fromkeys((port.node, far.node))),
        f"{_victims(hit)} vanish after {port}, while small ones arrive",
        cause=f"{port} has an MTU of {mtus[port]} and {far} of {mtus[far]}, so no sender is told" if mismatch else None,
        advice=_SAME_MTU if mismatch else None,
    )


def _refused(context: StepContext, node: str, hit: list[BurstOutcome], mtus: dict[Port, int]) -> Finding:
    """A router tells the sender, which TCP heeds and RoCE does not. So it fails only against a stated size."""
    size = max(outcome.burst.size for outcome in hit)
    small = [f"{port} ({mtu})" for port, mtu in mtus.items() if port.node == node and mtu < size]
    return Finding(
        "small-mtu" if small else "mtu-black-hole",
        Severity.WARNING if small and not context.intent.probing.mtu else Severity.FAILURE,
        (node,),
        f"{_victims(hit)} are dropped at {node}, while small ones arrive",
        cause=f"the MTU of {listed(small)} is too small" if small else None,
        advice="raise it, or set probes.mtu to the size that every path must carry" if small else None,
    )


def _victims(hit: list[BurstOutcome]) -> str:
    (first, *others) = hit
    route, more = first.burst.route, f" (and on {counted(len(others), 'more route')})" if others else ""
    return f"packets of {first.burst.size} bytes from {route.source} to {route.address}{more}"
