"""Messages that only other kernels send, or that take privileges to provoke."""

import struct

import pytest

from fabriclab.backends.netlink import IFLA_IFNAME, IFLA_LINKINFO, IFLA_MTU, LINK, attribute, nested, u32
from fabriclab.harness.kernel.devices import parse_link
from fabriclab.harness.kernel.parsing import NEXTHOP, parse_nexthop


@pytest.mark.parametrize(
    ("flags", "weight"), [(b"", 5), (u32(14, 0), 5), (u32(14, 1 << 31), 773)], ids=["6.1", "6.9", "6.12"]
)
def test_a_weight_has_a_high_byte_only_where_the_kernel_says_so(flags, weight):
    group = attribute(2, struct.pack("=IBBH", 11, 4, 3, 0))
    assert parse_nexthop(bytes(NEXTHOP.size) + u32(1, 10) + group + flags)[1].members == ((11, weight),)


@pytest.mark.parametrize(
    ("vlans", "program", "kind"), [(0, 0, "bridge"), (1, 0, "bridge"), (0, 2, "BPF-filtered bridge")]
)
def test_an_interface_that_filters_frames_is_of_another_kind(vlans, program, kind):
    info = nested(IFLA_LINKINFO, attribute(1, "bridge"), nested(2, attribute(7, bytes([vlans]))))
    xdp = nested(43, attribute(2, bytes([program])))
    body = LINK.pack(0, 0, 2, 0, 0) + attribute(IFLA_IFNAME, "br0") + u32(IFLA_MTU, 1500) + info + xdp
    assert parse_link(body).kind == kind
