"""For how long watched streams lost packets: as probed, and as the replayed tables predict."""

from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import ip_address

from ...model.packets import Route, StreamOutcome
from ..convergence.replay import Replay
from .plan import expected_share

# All 32 flows of a stream miss a loss of this share once in ten million times.
_CERTAIN_SHARE = 0.4
_NOISE = 1e-9


@dataclass(frozen=True)
class StreamLoss:
    stream: StreamOutcome
    probed_ms: float
    certain_ms: float
    """While the tables lost so large a share that the stream must have met it."""
    possible_ms: float
    """While they lost any, or could not be followed."""


def stream_losses(replay: Replay, started: int, streams: Sequence[StreamOutcome]) -> list[StreamLoss]:
    """From the start of the action to the end of each stream. This uses the replay up."""
    history = {stream.route: [(started, expected_share(replay, stream.route))] for stream in streams}
    for change in replay.advance():
        for route, shares in history.items():
            if change.nodes or any(_covers(replay, prefix, route) for _, prefix in change.routes):
                shares.append((change.time, expected_share(replay, route)))
    return [_loss(stream, started, history[stream.route]) for stream in streams]


def _covers(replay: Replay, prefix: int, route: Route) -> bool:
    return ip_address(route.address) in replay.plan.tree.networks[prefix]


def _loss(stream: StreamOutcome, started: int, history: list[tuple[int, tuple[float, float]]]) -> StreamLoss:
    def milliseconds(periods: Sequence[tuple[int, int]]) -> float:
        return sum(max(0, min(end, stream.ended) - max(start, started)) for start, end in periods) / 1e6

    ends = [time for time, _ in history[1:]] + [stream.ended]
    periods = [((start, end), shares) for (start, shares), end in zip(history, ends, strict=True)]
    return StreamLoss(
        stream,
        probed_ms=milliseconds(stream.windows),
        certain_ms=milliseconds([period for period, (_, most) in periods if 1 - most >= _CERTAIN_SHARE]),
        possible_ms=milliseconds([period for period, (least, _) in periods if 1 - least > _NOISE]),
    )
