"""Resetting the multihop sessions that FRR 8 has left with the next-hop tracking of a single-hop one.

Before 9.0, bgpd tracks the address of every incoming eBGP connection as one that must be on a connected subnet. If both
ends connect at once and the outgoing connection wins, the mark stays, and each route with that next hop is invalid.
That depends on the machine's load, not on the lab.
"""

from collections import Counter
from collections.abc import Iterator

from ...analysis.frr.releases import parse_version
from ...model.recording import Activity
from ..frr.bgp import Json, clear_session, invalid_next_hops, neighbor_name
from .poll import Poll

_FIXED_IN = (9, 0)
# The two ends may collide again. A mark that comes back every time has another cause, which the checks then report.
_MOST_RESETS = 12


class MultihopTracking:
    def __init__(self) -> None:
        self._checked: dict[tuple[str, str, str], tuple[int, int]] = {}
        """For each session, the bgpd process and the number of the connection that has been looked at."""
        self._resets: Counter[tuple[str, str, str]] = Counter()

    def repair(self, poll: Poll) -> Iterator[Activity]:
        """Call this while the daemons are idle. It looks at each connection once."""
        for node in poll.running("bgpd"):
            bgpd = poll.routers[node]
            invalid: dict[str, dict[str, bool]] = {}
            for vrf, neighbor, entry in poll.every_neighbor(node):
                key, connection = (node, vrf, neighbor), (bgpd.process("bgpd"), entry["connectionsEstablished"])
                if not _is_multihop_and_up(entry) or self._checked.get(key) == connection:
                    continue
                if vrf not in invalid:
                    invalid[vrf] = invalid_next_hops(bgpd, vrf)
                self._checked[key] = connection
                if not invalid[vrf].get(neighbor):
                    del self._resets[key]
                elif self._resets[key] < _MOST_RESETS and _has_the_bug(poll, node):
                    self._resets[key] += 1
                    clear_session(bgpd, vrf, neighbor)
                    yield Activity(node, f"bgpd takes {neighbor_name(vrf, neighbor)} for a single-hop neighbour")


def _is_multihop_and_up(entry: Json) -> bool:
    return entry["bgpState"] == "Established" and bool(entry.get("externalBgpNbrMaxHopsAway", 1) > 1)


def _has_the_bug(poll: Poll, node: str) -> bool:
    version = parse_version(poll.routers[node].text("bgpd", "show version").split()[1])
    return version is not None and version < _FIXED_IN
