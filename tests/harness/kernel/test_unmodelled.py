import struct

import pytest

from fabriclab.backends.netlink import attribute, nested
from fabriclab.harness.kernel.fib import FibReplica
from fabriclab.harness.kernel.parsing import Device
from fabriclab.harness.kernel.unmodelled import _interfaces, queue_loses
from fabriclab.model.kernel import Effect, Scope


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


@pytest.mark.parametrize(("member", "scope"), [("eth0", Scope.INTERFACE), ("eth1", Scope.TRAFFIC)])
def test_a_management_vrf_leaves_other_traffic_alone(member, scope):
    fib = FibReplica({})
    for index, name, kind, master in (2, "red", "vrf", 0), (3, member, "veth", 2):
        fib.links[index] = Device(index, name, True, True, True, 1500, kind, master, b"")
    assert dict(_interfaces(fib)) == {"the vrf interface red": Effect(scope)}
