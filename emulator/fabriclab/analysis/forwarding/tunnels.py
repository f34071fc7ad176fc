"""Tunnels: a second look-up in the underlay, whose outcome is computed once for each pair of ends."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from threading import get_ident

from ...model.fabric import Port
from .flow import Disposition, Flow, Hop, Reason, arrivals


class Crossing:
    """The part of a tunnel's traffic that has one outcome: it arrives at one node, or is lost in one way."""

    def __init__(self, local: str, remote: str, flow: Flow, start: Hop, end: Disposition) -> None:
        self.local, self.remote = local, remote
        """The addresses of the two VTEPs."""
        self.flow, self.start, self.end = flow, start, end
        self.share = flow.dispositions(start)[end]
        """Of all that the tunnel carries."""
        self.loss = None if end.reason is Reason.DELIVERED else end._replace(tunnel=end.tunnel or remote)

    @property
    def overhead(self) -> int:
        """The bytes that VXLAN adds to an IP packet: the inner Ethernet header, and its own, UDP's and IP's."""
        return 70 if ":" in self.remote else 50

    @cached_property
    def hops(self) -> dict[Hop, float]:
        """The share of this traffic that visits each hop of the underlay."""
        shares = {hop: share * self._part(hop) for hop, share in arrivals(self.flow, self.start).items()}
        return {hop: min(share, 1.0) for hop, share in shares.items() if share}

    @cached_property
    def ports(self) -> dict[Port, float]:
        """The share of this traffic that leaves by each port."""
        ports: dict[Port, float] = defaultdict(float)
        for hop, share in arrivals(self.flow, self.start).items():
            for branch in self.flow.decision(hop).branches:
                for port, crossed in branch.crossed() if (part := self._part(branch.target)) else ():
                    ports[port] += share * branch.share * part * crossed
        return dict(ports)

    def _part(self, target: Hop | Disposition) -> float:
        """What a unit of the tunnel's traffic at a target adds to this outcome, as a share of the outcome."""
        ending = self.flow.dispositions(target).get(self.end, 0.0) if isinstance(target, Hop) else target == self.end
        return ending / self.share


Outer = Callable[[str, str, str, str, int], tuple[Flow, Hop]]
"""Given a node, its VRF, the two addresses and the UDP port, returns the flow of the outer packets and its start."""


class Underlay:
    def __init__(self, outer: Outer) -> None:
        self._outer = outer
        self._known: dict[tuple[str, str, str, str, int], tuple[Crossing, ...]] = {}
        self._following: set[object] = set()
        """The tunnels that each thread is in the middle of."""

    def crossings(self, node: str, vrf: str, local: str, remote: str, port: int) -> tuple[Crossing, ...] | None:
        """The outcomes of a tunnel, spread over every path as on a switch. None if it is routed into itself."""
        key = node, vrf, local, remote, port
        if key not in self._known:
            if (own := (get_ident(), key)) in self._following:
                return None
            self._following.add(own)
            try:
                flow, start = self._outer(*key)
                ends = [end for end, share in flow.dispositions(start).items() if share > 0]
            finally:
                self._following.remove(own)
            self._known[key] = tuple(Crossing(local, remote, flow, start, end) for end in ends)
        return self._known[key]

    @property
    def in_use(self) -> bool:
        return bool(self._known)

    @property
    def addresses(self) -> set[str]:
        """The ends of the tunnels that have been followed."""
        return {address for key in self._known for address in key[2:4] if address}

    def forget(self) -> None:
        self._known.clear()
