"""`ucmp`: the kernel's next-hop weights follow the lab's rule, or else the bandwidth communities received."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..analysis.frr.bandwidth import Overlay, Signalling, UsedPath, weights_fit
from ..common.forks import in_shares
from ..common.text import counted, listed
from ..model.bgp import BgpState
from ..model.evpn import unmapped
from ..model.kernel import HopGroup
from ..model.result import Finding, Severity
from . import registry
from .causes.weights import WeightCauses
from .context import Cause, StepContext, Verdict

_ROUTES_A_WORKER = 5_000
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
    overlay = Overlay.of(context.snapshot, context.sessions)
    routers = {name: state.router for name, state in context.snapshot.nodes.items() if state.router}
    tables = [(node, vrf, bgp) for node, router in routers.items() for vrf, bgp in router.bgp_instances.items()]

    def weigh(prefixes: Sequence[str]) -> tuple[int, list[_Violation]]:
        judges, wanted, found = dict[str, _Judge](), set(prefixes), []
        for node, vrf, bgp in tables:
            judge = judges[vrf] = judges.get(vrf) or _Judge(context, vrf, overlay)
            for prefix in filter(wanted.__contains__, _weighable(bgp) if vrf else bgp.paths):
                if violation := judge.route(node, prefix):
                    found.append(violation)
        return sum(judge.checked for judge in judges.values()), found

    prefixes = sorted(set[str]().union(*(bgp.paths for _, _, bgp in tables)))
    shares = in_shares(weigh, prefixes, max(1, _ROUTES_A_WORKER // (len(tables) + 1)))
    if shares[1:] and any(found for _, found in shares):  # The wording must not depend on the number of cores.
        shares = [weigh(prefixes)]
    checked, groups = sum(count for count, _ in shares), dict[Cause, list[_Violation]]()
    for violation in shares[0][1]:
        groups.setdefault(violation.cause, []).append(violation)
    basis = {"received": "the communities received", "none": "equal weights"}.get(context.intent.ucmp.rule)
    summary = f"{counted(checked, 'multipath route')} against {basis or f'the {context.intent.ucmp.rule} rule'}"
    findings = tuple(_finding(cause, violations) for cause, violations in groups.items())
    return Verdict(checked, summary if checked else "no BGP route has several paths", findings)


def _weighable(bgp: BgpState) -> Iterator[str]:
    """Most of a tenant's routes have one VTEP, however many spines sent them."""
    for prefix, paths in bgp.paths.items():
        if any(path.next_hop != paths[0].next_hop or (path.neighbor and not path.is_imported) for path in paths):
            yield prefix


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
    def __init__(self, context: StepContext, vrf: str, overlay: Overlay) -> None:
        self._signalling = Signalling(context.intent, context.snapshot, context.sessions_in(vrf), vrf, overlay)
        self._causes = WeightCauses(context, self._signalling, vrf)
        self._inside = f" in VRF {vrf}" if vrf else ""
        self._rule = context.intent.ucmp.rule
        self._release_of = context.recording.environment.frr_releases()
        self._fitting: set[object] = set()
        self.checked = 0

    def route(self, node: str, prefix: str) -> _Violation | None:
        used_paths = self._signalling.used_paths(node, prefix)
        group = self._signalling.route(node, prefix)
        if not used_paths or not group or group.protocol != "bgp" or group.type != "unicast":
            return None
        is_tunnelled = any(used.vtep for used in used_paths)
        ways = len({used.path.next_hop for used in used_paths} if is_tunnelled else used_paths)
        self.checked += ways > 1
        weights = self._tunnel_weights if is_tunnelled else self._weights
        skew = weights(node, prefix, used_paths, group) if ways > 1 else None
        if self._rule != "none" and (cause := self._causes.bad_signal(node, prefix, used_paths)):
            symptom = f"cannot weight its paths to {prefix}{self._inside} by their true bandwidths"
            return _Violation(cause, node, prefix, skew.symptom if skew else symptom)
        if not skew and (unused := self._causes.unused_path(node, prefix, used_paths)):
            return _Violation(
                unused[1], node, prefix, f"sends none of its traffic for {prefix}{self._inside} to {unused[0]}"
            )
        return skew

    def _weights(self, node: str, prefix: str, used_paths: list[UsedPath], group: HopGroup) -> _Violation | None:
        wanted = self._wanted(node, prefix, used_paths)
        # Most of a router's routes share their group, and with it this verdict.
        case = node, id(group), *wanted, *[(path.neighbor, path.next_hop) for path, _, _ in used_paths]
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
        if all(weights) and not extra and (len(weights) == 1 or weights_fit(weights, wanted, self._release_of(node))):
            self._fitting.add(case)
            return None
        names = [f"{used.sender} ({used.session.neighbor.name})" for used in used_paths] + [
            hop.interface for hop in extra
        ]
        actual = _shares([*weights, *(hop.weight for hop in extra)])
        ideal = _shares([*(wanted if any(wanted) else [1] * len(wanted)), *(0 for _ in extra)])
        symptom = (
            f"splits its traffic for {prefix}{self._inside} {actual} over {listed(names)}, and should split it {ideal}"
        )
        return _Violation(self._causes.wrong_weights(node, prefix, used_paths, weights), node, prefix, symptom)

    def _tunnel_weights(self, node: str, prefix: str, used_paths: list[UsedPath], group: HopGroup) -> _Violation | None:
        """A VTEP's route is imported once for each neighbour that sent it, and is one next hop in the kernel."""
        wanted = self._wanted(node, prefix, used_paths)
        copies = list(zip(used_paths, wanted, strict=True))
        if self._signalling.mode(node) == "skip-missing" and any(wanted):
            copies = [each for each in copies if each[1]]
        distinct = {(used.path.next_hop, bandwidth): used for used, bandwidth in copies}
        hops = {key[0]: self._signalling.hops(used, group) for key, used in distinct.items()}
        live = [hop for hop in group.hops if not hop.dead]
        if len(hops) < len(distinct) or len(hops) != len(live) or any(len(own) != 1 for own in hops.values()):
            # Multihoming and gateway addresses give a route other next hops than its paths have.
            text = f"has weights for {prefix}{self._inside} that were not judged"
            return _Violation(_UNJUDGED, node, prefix, text) if len(set(wanted)) > 1 else None
        weights, ideal = [hops[next_hop][0].weight for next_hop, _ in distinct], [each for _, each in distinct]
        # FRR's percentages may be of a sum that counts every copy.
        repeated = [hops[used.path.next_hop][0].weight for used, _ in copies], [each for _, each in copies]
        if (
            len(weights) == 1
            or weights_fit(weights, ideal, self._release_of(node))
            or weights_fit(*repeated, self._release_of(node))
        ):
            return None
        unique, shares = list(distinct.values()), _shares(ideal if any(ideal) else [1] * len(ideal))
        names = listed(f"{used.sender} ({unmapped(used.path.next_hop)})" for used in unique)
        symptom = f"splits its traffic for {prefix}{self._inside} {_shares(weights)} over {names}"
        cause = self._causes.wrong_weights(node, prefix, unique, weights)
        return _Violation(cause, node, prefix, f"{symptom}, and should split it {shares}")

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
            return _Violation(_UNJUDGED, node, prefix, f"has weights for {prefix}{self._inside} that were not judged")
        symptom = (
            f"weights its next hops for {prefix}{self._inside} equally, and should split the traffic {_shares(wanted)}"
        )
        return _Violation(self._causes.wrong_weights(node, prefix, used_paths, weights), node, prefix, symptom)


def _shares(amounts: Sequence[float]) -> str:
    total = sum(amounts) or 1
    shown = ":".join(f"{100 * amount / total:.3g}%" for amount in amounts[:8])
    return shown if len(amounts) <= 8 else f"{shown}:..."
