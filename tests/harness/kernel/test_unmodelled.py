import struct

import pytest

from fabriclab.backends.netlink import attribute, nested
from fabriclab.harness.kernel.unmodelled import queue_loses


def netem(limit=1000, loss=0, corrupt=0, model=b""):
    return struct.pack("=6I", 500, limit, loss, 0, 0, 0) + attribute(4, struct.pack("=II", corrupt, 9)) + model


@pytest.mark.parametrize(
    "options",
    [netem(loss=1), netem(corrupt=1 << 24), netem(limit=0), netem(model=nested(5, attribute(2, bytes(16))))],
    ids=["at random", "by corruption", "for want of room", "in bursts"],
)
def test_netem_loses_packets(options):
    assert queue_loses("netem", options)


def test_delay_is_not_loss():
    assert not queue_loses("netem", netem())
