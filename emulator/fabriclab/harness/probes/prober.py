"""The process that sends probes. It answers each pickled request with a pickled record.

A request to watch is answered at once, and again, with the outcome, when an empty request ends it.
"""

import fcntl
import os
import pickle
import sys
from contextlib import suppress

from ...model.packets import PacketRecord
from .tool import ProbeRequest, end_with_client, networks


def _next_request() -> ProbeRequest | None:
    with suppress(EOFError, pickle.UnpicklingError):  # A client may be killed half way through one.
        request: ProbeRequest = pickle.load(sys.stdin.buffer)
        return request
    return None


def _answer(record: PacketRecord) -> None:
    pickle.dump(record, sys.stdout.buffer)
    sys.stdout.buffer.flush()


def main(delay_s: float) -> None:
    end_with_client()
    from .bursts import send_bursts
    from .receivers import Receivers
    from .streams import send_streams

    # Two commands on one lab take turns, because each needs the RoCE port.
    fcntl.flock(os.open(f"/proc/self/fd/{networks()[min(networks())]}", os.O_RDONLY), fcntl.LOCK_EX)
    receivers = Receivers()
    while request := _next_request():
        if request.watch:
            streams = send_streams(
                request.watch, receivers, delay_s, lambda: _answer(PacketRecord()), sys.stdin.fileno()
            )
            if _next_request():
                _answer(PacketRecord(streams=streams))
        else:
            _answer(PacketRecord(bursts=send_bursts(request.bursts, receivers, delay_s)))


if __name__ == "__main__":
    main(float(sys.argv[1]))
