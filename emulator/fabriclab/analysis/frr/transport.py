"""How the packets of a BGP or BFD session that is not on one cable fare in the forwarding model."""

from math import isclose
from typing import TYPE_CHECKING

from ...model.result import Trace

if TYPE_CHECKING:
    from ..forwarding.forwarding import Forwarding

_BGP_PORT = 179


def trace_session(forwarding: "Forwarding", node: str, address: str, vrf: str) -> Trace:
    return forwarding.trace(node, address, vrf=vrf, protocol="tcp", port=_BGP_PORT)


def fewest_routed_hops(forwarding: "Forwarding", node: str, address: str, vrf: str) -> int:
    """No packet reaches the address with a lower TTL. It is 1 unless every path is known."""
    trace = trace_session(forwarding, node, address, vrf)
    if trace.unknown or not isclose(sum(path.share for path in trace.paths), 1):
        return 1
    delivered = (path for path in trace.paths if path.outcome == "delivered")
    # A frame that is only switched passes both ends of its tunnel without being routed there.
    hops = (len(path.nodes) - 1 - sum(end - start + 1 for start, end, _ in path.tunnels) for path in delivered)
    return max(1, min(hops, default=1))
