"""Where a BGP tie-break shapes routes.

BGP settles ties by the lowest router ID, the lowest address or the oldest path. Where that decides anything, two boots
of one lab can differ, and so can two failures that are otherwise alike.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from math import inf

from ...model.bgp import BgpPath, BgpState
from ...model.evpn import MAC_IP, EvpnState, unmapped
from ...model.recording import Snapshot
from .config import FrrConfig, parse_config
from .routers import DEFAULT_LOCAL_PREFERENCE, evpn_of, local_preference, valid_paths

_THERE_AND_BACK = 2
_BEFORE_ASNS = ("as-path", "local-as")


def deciding_tie(snapshot: Snapshot) -> str | None:
    """Describes one place where a BGP tie-break, or the order of events, may have shaped this state."""
    ties = chain(deciding_ties(snapshot), _overlay_ties(snapshot))
    return next((f"for {text}, {name} {tie}" for name, text, tie in ties), None)


def deciding_ties(snapshot: Snapshot) -> Iterator[tuple[str, str, str]]:
    """Every such place in the default VRF, as a router, a prefix, and what the router does with the prefix."""
    speakers = {
        name: _BgpRouter(state.router.bgp, parse_config(state.router.config))
        for name, state in snapshot.nodes.items()
        if state.router and state.router.bgp
    }
    significant, prefer_longer = _significant_asns(list(speakers.values())), defaultdict[str, set[int]](set)
    for speaker in speakers.values():
        for text in speaker.may_prefer_longer():
            prefer_longer[text].add(speaker.bgp.asn)
    making_sets = {speaker.bgp.asn for speaker in speakers.values() if speaker.makes_sets}
    for name, speaker in speakers.items():
        for text, paths in speaker.bgp.paths.items():
            valid = [path for path in paths if path.valid]
            if len(valid) > 1 and (tie := _deciding(speaker, valid, significant | prefer_longer[text], making_sets)):
                yield name, text, tie


def _overlay_ties(snapshot: Snapshot) -> Iterator[tuple[str, str, str]]:
    """The same in the other VRFs, and among EVPN routes."""
    routers = {name: state.router for name, state in snapshot.nodes.items() if state.router}
    if not any(router.vrf_bgp or router.evpn for router in routers.values()):
        return
    speakers = {
        (name, vrf): _BgpRouter(bgp, parse_config(router.config).in_vrf(vrf))
        for name, router in routers.items()
        for vrf, bgp in router.bgp_instances.items()
    }
    significant = _significant_asns([*{(name, each.bgp.asn): each for (name, _), each in speakers.items()}.values()])
    making_sets = {speaker.bgp.asn for speaker in speakers.values() if speaker.makes_sets}
    for (name, vrf), speaker in speakers.items():
        for text, paths in speaker.bgp.paths.items() if vrf else ():
            ways = _one_for_each_tunnel(paths)
            if len(ways) > 1 and (tie := _deciding(speaker, ways, significant, making_sets)):
                yield name, f"{text} in VRF {vrf}", tie
    for name, router in routers.items():
        yield from ((name, *tie) for tie in (_evpn_ties(router.evpn, significant) if router.evpn else ()))


def _one_for_each_tunnel(paths: Sequence[BgpPath]) -> list[BgpPath]:
    """The valid paths. An EVPN route is imported once for each neighbour that sent it, and all copies forward alike."""
    ways: dict[object, BgpPath] = {}
    for number, path in enumerate(sorted(paths, key=lambda path: (not path.best, not path.multipath))):
        if path.valid:
            ways.setdefault(path.next_hop if path.details and path.details.from_rd else number, path)
    return list(ways.values())


def other_ways_in(snapshot: Snapshot, node: str, prefix: str, vrf: str) -> list[BgpPath]:
    """The unused paths that tie with one in use, and lead to its VTEP through another VRF's VNI.

    Where two VTEPs both leak a route, it comes by EVPN and by the local leak. BGP compares the EVPN routes behind the
    two, finds them equal at every step, and so keeps whichever came first.
    """

    def rank(path: BgpPath) -> object:
        return path.next_hop, local_preference(path), path.as_path, path.origin, path.med or 0

    def source(path: BgpPath) -> str | None:
        return path.details.from_vrf if path.details else None

    held = valid_paths(snapshot, node, prefix, vrf) if vrf else []
    if len(held) < 2 or all(source(path) is None for path in held) or not (evpn := evpn_of(snapshot, node)):
        return []
    used = {(rank(path), source(path)) for path in held if path.best or path.multipath}
    ranks = {each for each, _ in used}
    tied = [path for path in held if rank(path) in ranks and (rank(path), source(path)) not in used]
    routes = (route for route in (evpn.routes if tied else ()) if route.prefix == prefix)
    vteps = {path.next_hop for route in routes for path in route.paths if path.neighbor}
    return [path for path in tied if unmapped(path.next_hop) in vteps]


def _evpn_ties(evpn: EvpnState, significant: set[int]) -> Iterator[tuple[str, str]]:
    vteps: dict[object, str] = {}
    for route in evpn.routes:
        if not (best := next((path for path in route.paths if path.best), None)):
            continue
        subject = f"the EVPN route {route.prefix or route.mac or route.address or route.esi} of {route.rd}"
        rivals = (path for path in route.paths if path.valid and len(path.as_path) == len(best.as_path))
        seen = {
            replace(path, neighbor=None, best=False, as_path=tuple(asn * (asn in significant) for asn in path.as_path))
            for path in rivals
        }
        if best.neighbor and len(seen) > 1:
            yield subject, "passes on one of several equally good paths that differ"
        single_homed = route.type == MAC_IP and not best.esi
        if single_homed and vteps.setdefault((route.mac, best.vnis[:1]), best.next_hop) != best.next_hop:
            yield subject, "hears of one MAC address from several VTEPs"


class _BgpRouter:
    def __init__(self, bgp: BgpState, config: FrrConfig) -> None:
        self.bgp, self.config = bgp, config
        self.makes_sets = any("as-set" in line.words for line in config.find("bgp", "bestpath"))
        self._matched = {line.words[-1] for line in config.find("match", "interface")}
        self._inbound = {
            name: tuple(line.words[2:] for line in lines if line.after("route-map") and line.words[-1] == "in")
            for name, lines in (config.neighbors.items() if config.find("set", "tag") else ())
        }
        self._keeps_next_hops = any(neighbor.remote_asn == bgp.asn for neighbor in bgp.neighbors)

    def may_prefer_longer(self) -> Iterator[str]:
        """The prefixes for which its policy could prefer a longer path than any that it has."""
        heaviest = _highest(filter(None, (line.after("weight") for line in self.config.statements)), 0)
        preferences = (line.words[-1] for line in self.config.find("set", "local-preference"))
        highest = _highest(preferences, DEFAULT_LOCAL_PREFERENCE)
        for text, paths in self.bgp.paths.items():
            if any(path.best and (_weight(path) < heaviest or local_preference(path) < highest) for path in paths):
                yield text

    def passed_on(self, path: BgpPath, significant: set[int]) -> object:
        """The attributes of a best path that can change what this router sends, or how neighbours treat it."""
        summed = path.bandwidth is not None and not self.config.bandwidth_mode
        return (
            frozenset(path.communities),
            path.med,
            "summed" if summed else path.bandwidth,
            # With `as-set` it sends the ASNs of all its paths, whichever is best.
            self.makes_sets or tuple(asn if asn in significant else None for asn in path.as_path),
            path.neighbor in self._matched and path.neighbor,
            self._inbound.get(path.neighbor or ""),
            self._keeps_next_hops and path.next_hop,
        )


def _highest(values: Iterable[str], default: int) -> float:
    """A value such as `+10` has no bound."""
    return max(default, *(int(value) if value.isdecimal() else inf for value in values), 0)


def _weight(path: BgpPath) -> int:
    """Where it was not recorded, the least that it can be."""
    return path.metrics[0] if path.metrics else 0


def _significant_asns(speakers: Sequence[_BgpRouter]) -> set[int]:
    """The ASNs whose presence in an AS path can change a routing decision.

    A router that refuses a path for holding its own ASN has a shorter one, unless another router put it there.
    """
    users = Counter(speaker.bgp.asn for speaker in speakers)
    lines = (line for speaker in speakers for line in speaker.config.statements)
    named = (line.text.partition(word)[2] for line in lines for word in _BEFORE_ASNS if word in line.words)
    shared = {asn for asn, count in users.items() if count > 1}
    return shared | {int(number) for text in named for number in re.findall("[0-9]+", text)}


def _deciding(speaker: _BgpRouter, paths: list[BgpPath], significant: set[int], making_sets: set[int]) -> str | None:
    best = next((path for path in paths if path.best), None)
    if best is None or best.neighbor is None:
        return None
    for path in (path for path in paths if not path.multipath):
        shortest = _shortest(path, making_sets)
        as_long = shortest <= len(best.as_path) and _shortest(best, making_sets) <= len(path.as_path)
        if as_long and (local_preference(path), path.origin) == (local_preference(best), best.origin):
            return "uses only some of several equally good paths"
        if path.neighbor and shortest + _THERE_AND_BACK <= len(best.as_path):
            return "prefers a detour, which its neighbours could have taken instead"
    if len({speaker.passed_on(path, significant) for path in paths if path.multipath}) > 1:
        return "passes on one of several equally good paths that differ"
    return None


def _shortest(path: BgpPath, making_sets: set[int]) -> int:
    """The least length that BGP may give it. A set counts as one, and a recording does not show where it starts."""
    makers = (place for place, asn in enumerate(path.as_path[:-1], start=1) if asn in making_sets)
    return next(makers, len(path.as_path) - 1) + 1
