"""`ucmp`: the kernel's next-hop weights follow the lab's rule, or else the bandwidth communities received."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..analysis.frr.bandwidth import Signalling, UsedPath, weights_fit
from ..analysis.frr.routers import bgp_of
from ..common.text import counted, listed
from ..model.kernel import HopGroup
from ..model.result import Finding, Severity
from . import registry
from .causes.weights import WeightCauses
from .context import Cause, StepContext, Verdict

_UNJUDGED = Cause(
    "weights-not-judged",
    "its paths resolve through shared or several next hops, so a weight cannot be matched to a path",
    "check the shares with a `split` expectation",
)
_CODES = (
    "wrong-weights", "missing-bandwidth", "bandwidth-overflow", "bandwidth-ignored", "unused-path",
    "kernel-out-of-sync", "weights-not-judged",
)  # fmt: skip


@dataclass(frozen=True)
class _Violation:
    cause: Cause
    node: str
    prefix: str
    symptom: str


@registry.check("ucmp", codes=_CODES)
def check(context: StepContext) -> Verdict:
    judge = _Judge(context)
    groups: dict[Cause, list[_Violation]] = {}
    for node in context.snapshot.nodes:
        bgp = bgp_of(context.snapshot, node)
        for prefix in bgp.paths if bgp else ():
            if violation := judge.route(node, prefix):
                groups.setdefault(violation.cause, []).append(violation)
    basis = {"received": "the communities received", "none": "equal weights"}.get(context.intent.ucmp.rule)
    summary = f"{counted(judge.checked, 'multipath route')} against {basis or f'the {context.intent.ucmp.rule} rule'}"
    findings = tuple(_finding(cause, violations) for cause, violations in groups.items())
    return Verdict(judge.checked, summary if judge.checked else "no BGP route has several paths", findings)


def _finding(cause: Cause, violations: list[_Violation]) -> Finding:
    first = max(violations, key=lambda violation: "%" in violation.symptom)  # a skewed split is the clearest example
    others = (
        f" ({len(violations):,} routes in all, on {listed(violation.node for violation in violations)})"
        if violations[1:]
        else ""
    )
    return Finding(
        cause.code,
        Severity.WARNING if cause is _UNJUDGED else Severity.FAILURE,
        tuple(dict.fromkeys((*cause.nodes, *(violation.node for violation in violations)))),
        f"{first.node} {first.symptom}{others}",
        cause=cause.cause,
        advice=cause.advice,
        locations=cause.locations,
        prefixes=tuple(dict.fromkeys(violation.prefix for violation in violations)),
    )


class _Judge:
    def __init__(self, context: StepContext) -> None:
        self._signalling = Signalling(context.intent, context.snapshot, context.sessions)
        self._causes = WeightCauses(context, self._signalling)
        self._rule = context.intent.ucmp.rule
        self._version = context.recording.environment.versions.get("frr", "")
        self._fitting: set[object] = set()
        self.checked = 0

    def route(self, node: str, prefix: str) -> _Violation | None:
        used_paths = self._signalling.used_paths(node, prefix)
        group = self._signalling.route(node, prefix)
        if not used_paths or not group or group.protocol != "bgp" or group.type != "unicast":
            return None
        self.checked += len(used_paths) > 1
        skew = self._weights(node, prefix, used_paths, group) if len(used_paths) > 1 else None
        if self._rule != "none" and (cause := self._causes.bad_signal(node, prefix, used_paths)):
            symptom = f"cannot weight its paths to {prefix} by their true bandwidths"
            return _Violation(cause, node, prefix, skew.symptom if skew else symptom)
        if not skew and (unused := self._causes.unused_path(node, prefix, used_paths)):
            return _Violation(unused[1], node, prefix, f"sends none of its traffic for {prefix} to {unused[0]}")
        return skew

    def _weights(self, node: str, prefix: str, used_paths: list[UsedPath], group: HopGroup) -> _Violation | None:
        wanted = self._wanted(node, prefix, used_paths)
        # Most of a router's routes share their group, and with it this verdict.
        case = node, id(group), *wanted, *[(path.neighbor, path.next_hop) for path, _ in used_paths]
        if case in self._fitting:
            return None
        if self._signalling.mode(node) == "skip-missing" and any(wanted):
            used_paths, wanted = (
                [used for used, bandwidth in zip(used_paths, wanted, strict=True) if bandwidth],
                [*filter(None, wanted)],
            )
        hops = [self._signalling.hops(used, group) for used in used_paths]
        matched = [hop for own in hops for hop in own]
        if len(set(matched)) < len(matched) or any(len(own) > 1 for own in hops):
            return self._recursive(node, prefix, used_paths, wanted, group)
        weights = [own[0].weight if own else 0 for own in hops]
        extra = [hop for hop in group.hops if not hop.dead and hop not in matched]
        if all(weights) and not extra and (len(weights) == 1 or weights_fit(weights, wanted, self._version)):
            self._fitting.add(case)
            return None
        names = [f"{used.sender} ({used.session.neighbor.name})" for used in used_paths] + [
            hop.interface for hop in extra
        ]
        actual = _shares([*weights, *(hop.weight for hop in extra)])
        ideal = _shares([*(wanted if any(wanted) else [1] * len(wanted)), *(0 for _ in extra)])
        symptom = f"splits its traffic for {prefix} {actual} over {listed(names)}, and should split it {ideal}"
        return _Violation(self._causes.wrong_weights(node, prefix, used_paths, weights), node, prefix, symptom)

    def _wanted(self, node: str, prefix: str, used_paths: list[UsedPath]) -> list[float]:
        """Bandwidths in the ratio that the weights should have. All zeros ask for equal weights."""
        declared = [self._signalling.declared(used, prefix) for used in used_paths]
        if None not in declared:
            return [speed or 0 for speed in declared]
        received = [used.path.bandwidth for used in used_paths]
        mode = self._signalling.mode(node)
        if self._rule == "none" or mode == "ignore" or (not mode and None in received):
            return [0] * len(used_paths)
        return [bandwidth or 0 for bandwidth in received]

    def _recursive(
        self, node: str, prefix: str, used_paths: list[UsedPath], wanted: list[float], group: HopGroup
    ) -> _Violation | None:
        weights = [hop.weight for hop in group.hops]
        if len(set(wanted)) == 1 or len(weights) == 1:
            return None
        if len(set(weights)) > 1:
            return _Violation(_UNJUDGED, node, prefix, f"has weights for {prefix} that were not judged")
        symptom = f"weights its next hops for {prefix} equally, and should split the traffic {_shares(wanted)}"
        return _Violation(self._causes.wrong_weights(node, prefix, used_paths, weights), node, prefix, symptom)


def _shares(amounts: Sequence[float]) -> str:
    total = sum(amounts) or 1
    shown = ":".join(f"{100 * amount / total:.3g}%" for amount in amounts[:8])
    return shown if len(amounts) <= 8 else f"{shown}:..."
