"""Having zebra install the router MACs that it deleted while routes still used them.

When the best path of an EVPN route changes, bgpd withdraws the route from zebra and sends it again. Some releases queue
the new route's next hop ahead of the withdrawal, which then deletes it. Sent again with no withdrawal, a route gets
what a fixed release gives it. The MAC comes from bgpd and zebra tests the VNI, so a mistake in a config stays one.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import NamedTuple

from ...analysis.frr.release_differences import LOSES_ROUTER_MACS, unresolved_vteps
from ...analysis.frr.releases import naming_of, parse_version
from ...model.kernel import vrf_of
from ...model.recording import Activity, FdbEvent, FrrRun
from .poll import Poll

_MOST_RESENDS_A_STEP = 50


class _Resend(NamedTuple):
    lost: set[tuple[str, str]]
    """The SVIs and VTEPs that had no MAC."""
    events: int
    """How many kernel events the step had by then."""


class RouterMacs:
    def __init__(self, runs: Callable[[], Iterable[FrrRun]]) -> None:
        self._mended = cache(lambda: {node for run in runs() if _has_a_stand_ins_bug(run) for node in run.nodes})
        self._resends: dict[str, list[_Resend]] = defaultdict(list)
        self._restored: set[str] = set()

    def restore(self, poll: Poll) -> Iterator[Activity]:
        """Call this while the daemons are idle."""
        for node in poll.running("bgpd"):
            if not poll.has_overlay(node) or "zebra" not in poll.alive(node):
                continue
            lost, resends = _lost(poll, node), self._resends[node]
            had_effect = resends and _has_installed(poll, node, resends[-1].events)
            if had_effect and resends[-1].lost - lost:
                self._restored.add(node)
            is_futile = resends and not had_effect and lost <= resends[-1].lost
            if not lost or is_futile or len(resends) >= _MOST_RESENDS_A_STEP or node not in self._mended():
                continue
            resends.append(_Resend(lost, len(poll.monitor.events)))
            interfaces = poll.monitor.interfaces(node)
            for vrf in sorted({vrf_of(interfaces, svi) for svi, _ in lost}):
                _resend_routes(poll, node, vrf)
            yield Activity(node, "zebra has yet to install a router MAC again")

    def end_step(self) -> tuple[str, ...]:
        """Return the routers that have got a MAC back since the last call."""
        restored = tuple(sorted(self._restored))
        self._resends, self._restored = defaultdict(list), set()
        return restored


def _has_installed(poll: Poll, node: str, since: int) -> bool:
    events = poll.monitor.events[since:]
    return any(isinstance(each, FdbEvent) and each.node == node and not each.removed for each in events)


def _has_a_stand_ins_bug(run: FrrRun) -> bool:
    """If the release that the lab names has the bug too, so do the real routers. A vendor patches its build."""
    naming = naming_of(run)
    named = None if run.system else parse_version(naming.release.named or "")
    is_real = run.choice == "image" or (named and LOSES_ROUTER_MACS.holds_in(named))
    return LOSES_ROUTER_MACS.holds_in(naming.ran) and not is_real


def _lost(poll: Poll, node: str) -> set[tuple[str, str]]:
    fib = poll.monitor.fib(node)
    groups = (group for key in fib.routes for group in fib.groups(key))
    return unresolved_vteps(poll.monitor.interfaces(node), groups, fib.switching.entries())


def _resend_routes(poll: Poll, node: str, vrf: str) -> None:
    """Stating the bandwidth mode that is already in force changes no setting, but has bgpd send zebra every route."""
    config = poll.bgp_config(node, vrf)
    mode = f"bgp bestpath bandwidth {config.bandwidth_mode}" if config.bandwidth_mode else "no bgp bestpath bandwidth"
    if config.bgp.statements:  # Entering an instance that bgpd made by itself would add it to the config.
        poll.routers[node].configure("bgpd", [config.bgp.statements[0].text, mode])
