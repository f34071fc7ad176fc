"""Why a route's weights are wrong. It blames the first router that signalled a wrong bandwidth for the route."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

from ...analysis.explain import fib
from ...analysis.explain.control_plane import ControlPlane
from ...analysis.explain.scopes import Views, VrfScope
from ...analysis.explain.selection import selection
from ...analysis.frr.bandwidth import LIMIT, Signalling, UsedPath, overflowed, same_bandwidth, weights_fit
from ...analysis.frr.config import FrrConfig, parse_asn
from ...analysis.frr.routers import bgp_of, cite, config_of, local_preference, source_line, valid_paths
from ...common.text import listed
from ...common.units import format_speed
from ...model.bgp import BgpPath, BgpState
from ...model.recording import Snapshot
from ..context import Cause, StepContext, explaining
from .explained import route_causes

_MEGABIT = 10**6
_SCALE_ADVICE = "scale every bandwidth down, so that each value and each sum stays below 34.36 Gb/s"
_WIDEST_ECMP = 64
"""Every build of FRR allows this many paths. Beyond it, an unused path may only mean a full group."""


class WeightCauses:
    def __init__(self, context: StepContext, signalling: Signalling, vrf: str = "") -> None:
        self._context, self._vrf = context, vrf
        self._snapshot = context.snapshot
        self._signalling = signalling
        self._scale = context.intent.ucmp.scale
        self._overflows: dict[tuple[str, str, int | None], Cause | None] = {}

    def bad_signal(self, node: str, prefix: str, used_paths: list[UsedPath]) -> Cause | None:
        """A value that overflowed or is missing. It is a fault even where the weights come out right."""
        mode = self._signalling.mode(node)
        if mode == "ignore":
            return None
        for used in used_paths:
            if cause := self._overflow(used, prefix):
                return cause
        silent = [used for used in used_paths if used.path.bandwidth is None]
        if not silent or len(silent) == len(used_paths) or mode:
            return None
        missing, first = self._missing(silent), self._wrong_signal(silent, prefix, set())
        return first if first and first.code == missing.code and first.nodes[0] not in missing.nodes else missing

    def wrong_weights(self, node: str, prefix: str, used_paths: list[UsedPath], weights: list[int]) -> Cause:
        if hop := fib.not_installed(self._view, node, prefix):
            return route_causes(self._context).cause(replace(hop, code="kernel-out-of-sync"))
        if self._context.intent.ucmp.rule == "none" and all(weights):
            cause = f"{node} follows link bandwidth, and the lab's rule asks for equal weights"
            return Cause("wrong-weights", cause, "add `bgp bestpath bandwidth ignore`, or change `ucmp.rule`", (node,))
        received = [used.path.bandwidth or 0 for used in used_paths]
        version = self._release_of(node)
        follows_bgp = len(weights) == len(used_paths) and all(weights) and weights_fit(weights, received, version)
        if not follows_bgp and len(set(weights)) == 1:
            return self._ignored(node)
        if (follows_bgp or not all(received)) and (cause_upstream := self._wrong_signal(used_paths, prefix, set())):
            return cause_upstream
        cause = f"the kernel's next hops on {node} do not follow the bandwidths that BGP shows"
        advice = "set the bandwidth on the sender: an inbound `set extcommunity bandwidth` changes only what is shown"
        return Cause("wrong-weights", cause, advice, (node,))

    def unused_path(self, node: str, prefix: str, used_paths: list[UsedPath]) -> tuple[str, Cause] | None:
        """A neighbour whose path is as good as those in use and gets no share, where all should get one."""
        paths = valid_paths(self._snapshot, node, prefix, self._vrf)
        if len(paths) == len(used_paths) or any(used.vtep for used in used_paths):
            return None
        bgp, config = bgp_of(self._snapshot, node, self._vrf), config_of(self._snapshot, node, self._vrf)
        own = self._context.sessions_in(self._vrf)[node]
        for path in paths:
            if path.best or path.multipath or path.stale or _rank(path) != _rank(used_paths[0].path):
                continue
            session = None if path.is_imported else own.get(path.neighbor or "")
            if not session or not bgp or session.neighbor.remote_asn == bgp.asn:
                continue
            idle, best = UsedPath(path, session), next((used for used in used_paths if used.path.best), used_paths[0])
            limit = _maximum_paths(config, prefix)
            if len(used_paths) >= min(limit or _WIDEST_ECMP, _WIDEST_ECMP) or _is_outranked(idle, best, bgp, config):
                continue
            relaxed = config.bgp.find("bgp", "bestpath", "as-path", "multipath-relax")
            if not relaxed and session.neighbor.remote_asn != best.session.neighbor.remote_asn:
                if limit or _profile(bgp, config) == "datacenter" or self._signalling.declared(idle, prefix):
                    return idle.sender, self._not_relaxed(node, same_med=(path.med or 0) == (best.path.med or 0))
            elif self._signalling.declared(idle, prefix):
                with explaining(self._context):
                    hop = selection(self._plane, node, prefix, path)
                    return idle.sender, route_causes(self._context).cause(replace(hop, code="unused-path"))
                return idle.sender, Cause("unused-path", "the cause is unknown", None, (node,))
        return None

    def _not_relaxed(self, node: str, same_med: bool) -> Cause:
        cause = _not_relaxed(node, same_med)
        return replace(cause, locations=self._plane.block(node))

    @cached_property
    def _view(self) -> Snapshot:
        return Views(self._snapshot).of(VrfScope(self._vrf)) if self._vrf else self._snapshot

    @cached_property
    def _release_of(self) -> Callable[[str], str]:
        return self._context.recording.environment.frr_releases()

    @cached_property
    def _plane(self) -> ControlPlane:
        context = self._context
        if not self._vrf:
            return route_causes(context).explainer.plane
        return ControlPlane(context.intent.fabric, self._view, context.sessions_in(self._vrf), self._release_of)

    def _overflow(self, used: UsedPath, prefix: str) -> Cause | None:
        """Find where a bandwidth overflowed. Routers pass such a value on, so the search goes upstream."""
        received = used.path.bandwidth
        if received is None:
            return None
        sender, injected = used.sender, self._signalling.injected(used, prefix)
        if injected and overflowed(injected / self._scale, received):
            cause = f"{sender} announces more than the 34.36 Gb/s that FRR can hold"
            return Cause("bandwidth-overflow", cause, "raise `ucmp.scale`", (sender,))
        key = sender, prefix, received
        if key not in self._overflows:
            self._overflows[key] = None  # ends a routing loop
            self._overflows[key] = next(self._overflows_at(sender, prefix, received), None)
        return self._overflows[key]

    def _overflows_at(self, sender: str, prefix: str, received: int) -> Iterator[Cause]:
        for line in config_of(self._snapshot, sender).bandwidth_settings:
            if overflowed(int(line.words[3]) * _MEGABIT, received):
                setting = cite(self._snapshot, sender, line)
                cause = f"{setting} on {sender} is over the 34.36 Gb/s that FRR can hold, and wraps around"
                located = (source_line(self._snapshot, sender, line),)
                yield Cause("bandwidth-overflow", cause, _SCALE_ADVICE, (sender,), located)
        inputs = self._signalling.used_paths(sender, prefix)
        total = sum(used.path.bandwidth or 0 for used in inputs)
        if overflowed(total, received) or (total < LIMIT and same_bandwidth(total, received)):
            yield from filter(None, (self._overflow(used, prefix) for used in inputs))
        if overflowed(total, received):
            cause = f"the bandwidths of {sender}'s paths add up to more than the 34.36 Gb/s that FRR can pass on"
            yield Cause("bandwidth-overflow", cause, _SCALE_ADVICE, (sender,))

    def _missing(self, used_paths: list[UsedPath]) -> Cause:
        senders = tuple(sorted({used.sender for used in used_paths}))
        return Cause(
            "missing-bandwidth",
            f"paths from {listed(senders)} lack the link-bandwidth community, so FRR cannot weight them",
            f"add `set extcommunity bandwidth` outbound on {listed(senders)}",
            senders,
        )

    def _ignored(self, node: str) -> Cause:
        for line in config_of(self._snapshot, node, self._vrf).bgp.find("bgp", "bestpath", "bandwidth", "ignore"):
            cause = f"{node} has {cite(self._snapshot, node, line)}"
            located = (source_line(self._snapshot, node, line),)
            return Cause("bandwidth-ignored", cause, "remove the line, or set `ucmp.rule` to none", (node,), located)
        return Cause(
            "bandwidth-ignored",
            f"BGP on {node} shows link bandwidths, but the kernel has equal weights",
            "send the transitive community from a direct neighbour: FRR shows without using one that is set "
            "inbound, a non-transitive one (10.x), and one on a recursive next hop (8.4)",
            (node,),
        )

    def _wrong_signal(self, used_paths: list[UsedPath], prefix: str, seen: set[str]) -> Cause | None:
        for used in used_paths:
            declared = self._signalling.declared(used, prefix)
            if declared is None or same_bandwidth(declared / self._scale, used.path.bandwidth or 0):
                continue
            inputs = [] if used.sender in seen else self._signalling.used_paths(used.sender, prefix)
            summed = inputs and declared == sum(self._signalling.declared(each, prefix) or 0 for each in inputs)
            if summed and (cause := self._wrong_signal(inputs, prefix, seen | {used.sender})):
                return cause
            if used.path.bandwidth is None:
                return self._missing([used])
            sent, due = format_speed(round(used.path.bandwidth, -3)), format_speed(declared / self._scale)
            text = f"{used.sender} signals {sent} where the rule gives {due} ({format_speed(declared)} before scaling)"
            advice = f"correct `set extcommunity bandwidth` on {used.sender}, or the lab's speeds and `ucmp.scale`"
            return Cause("wrong-weights", text, advice, (used.sender,))
        return None


def _not_relaxed(node: str, same_med: bool) -> Cause:
    cause = f"{node} has equally good paths from different ASNs, and lacks `multipath-relax`, so it uses only one ASN's"
    advice = "add `bgp bestpath as-path multipath-relax`; to keep a path idle, lower its local preference"
    if not same_med:
        cause += "; their MEDs differ, but BGP compares MEDs only between paths from one ASN"
        advice += ", or add `bgp always-compare-med`"
    return Cause("unused-path", cause, advice, (node,))


def _is_outranked(idle: UsedPath, best: UsedPath, bgp: BgpState, config: FrrConfig) -> bool:
    """Whether BGP prefers the best path by more than a tie-break, where `_rank` has them equal."""
    members = {parse_asn(word) for line in config.bgp.find("bgp", "confederation", "peers") for word in line.words[3:]}
    asns = idle.session.neighbor.remote_asn, best.session.neighbor.remote_asn
    if asns[1] == bgp.asn or (asns[0] in members) != (asns[1] in members):
        return True
    compares_med = idle.path.as_path[:1] == best.path.as_path[:1] or config.bgp.find("bgp", "always-compare-med")
    if compares_med and idle.path.med != best.path.med:
        worst = config.bgp.find("bgp", "bestpath", "med")
        if (idle.path.med or 0) != (best.path.med or 0) or any("missing-as-worst" in line.words for line in worst):
            return True
    if not idle.path.metrics or not best.path.metrics:
        return config.sets_weight or len(idle.path.as_path) != len(best.path.as_path)
    compared = slice(0, 3, 2 if config.bgp.find("bgp", "bestpath", "as-path", "ignore") else 1)
    return idle.path.metrics[compared] != best.path.metrics[compared]


def _profile(bgp: BgpState, config: FrrConfig) -> str:
    lines = config.find("frr", "defaults")
    return lines[-1].words[-1] if lines else bgp.profile


def _maximum_paths(config: FrrConfig, prefix: str) -> int | None:
    """How many eBGP paths a route may have, if the config says."""
    lines = (line for line in config.bgp.find("maximum-paths") if line.ip_version == (6 if ":" in prefix else 4))
    limits = [int(limit) for line in lines if (limit := "".join(line.words[1:2])).isdecimal()]
    return limits[-1] if limits else None


def _rank(path: BgpPath) -> tuple[int, str, bool]:
    return local_preference(path), path.origin, "llgr-stale" in path.communities
