"""The process that sends probes. It answers each line of JSON with one line.

A request to watch is answered at once, and again, with the outcome, when an empty request ends it.
"""

import fcntl
import os
import sys
from dataclasses import dataclass

from ...model.codec import decode, encode
from ...model.packets import Burst, PacketRecord, Route
from .tool import end_with_client, networks


@dataclass(frozen=True)
class Request:
    bursts: tuple[Burst, ...] = ()
    watch: tuple[Route, ...] = ()


def _answer(record: PacketRecord) -> None:
    print(encode(record).decode(), flush=True)


def main(delay_s: float) -> None:
    end_with_client()
    from .bursts import send_bursts
    from .receivers import Receivers
    from .streams import send_streams

    # Two commands on one lab take turns, because each needs the RoCE port.
    fcntl.flock(os.open(f"/proc/self/fd/{networks()[min(networks())]}", os.O_RDONLY), fcntl.LOCK_EX)
    receivers = Receivers()
    while (line := sys.stdin.buffer.readline()).endswith(b"\n"):  # A client may be killed half way through one.
        request = decode(Request, line)
        if request.watch:
            streams = send_streams(
                request.watch, receivers, delay_s, lambda: _answer(PacketRecord()), sys.stdin.fileno()
            )
            if sys.stdin.buffer.readline():
                _answer(PacketRecord(streams=streams))
        else:
            _answer(PacketRecord(bursts=send_bursts(request.bursts, receivers, delay_s)))


if __name__ == "__main__":
    main(float(sys.argv[1]))
