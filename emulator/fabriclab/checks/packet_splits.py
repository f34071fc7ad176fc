"""How each router spread the probe flows, against its weights."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..analysis.probe_statistics import is_plausible
from ..analysis.probes import may_hash_alike
from ..common.text import counted, listed
from ..model.fabric import NodeKind, Port
from ..model.packets import HASH_SEED, BurstResult, ProbePair
from ..model.result import Finding, Severity
from .base import StepContext, Verdict

_SOURCE_PORT_FIELD = 0x10
_OWN_SEEDS = "give each router its own net.ipv4.fib_multipath_hash_seed"


@dataclass(frozen=True)
class _Split:
    """One node's choice between next hops for one route."""

    node: str
    route: ProbePair
    shares: dict[str, float]
    flows: dict[str, int]
    earlier: tuple[str, ...]
    """The nodes before it that also had a choice."""

    @property
    def plausible(self) -> bool:
        total = sum(self.flows.values())
        interfaces = self.shares.keys() | self.flows.keys()
        return all(is_plausible(self.flows.get(each, 0), total, self.shares.get(each, 0.0)) for each in interfaces)


def compare_splits(context: StepContext, outcomes: Sequence[BurstResult], forwarded: Sequence[BurstResult]) -> Verdict:
    compared, excuses = 0, set()
    findings: dict[str, Finding] = {}
    doubts: dict[str, Finding] = {}
    for split in (split for outcome in outcomes for split in _splits(context, outcome)):
        if excuse := _excuse(context, split):
            excuses.add(excuse)
            continue
        compared += len(split.shares) > 1
        if not split.plausible and split.node not in findings:
            findings[split.node] = _finding(context, split)
        elif _hashes_as_source(context, split):
            doubts.setdefault(split.node, _unseen_polarisation(split))
    for split in (split for outcome in forwarded for split in _splits(context, outcome)):
        if _hashes_as_source(context, split) and not _excuse(context, split):
            doubts.pop(split.node, None)
            if not split.plausible:
                findings.setdefault(split.node, _finding(context, split))
    summary = [counted(compared, "split")] if compared else []
    summary += [f"splits not compared {excuse}" for excuse in sorted(excuses)]
    return Verdict(compared, "; ".join(summary), tuple((doubts | findings).values()))


def _splits(context: StepContext, outcome: BurstResult) -> Iterator[_Split]:
    route = outcome.burst.route
    trace = context.data_plane.trace(route.source, route.address, route.source_address)
    if trace.looped or trace.unknown:
        return
    shares: dict[str, dict[str, float]] = {}
    for text, share in trace.links.items():
        node, interface = text.split(":", 1)
        shares.setdefault(node, {})[interface] = share
    flows: dict[str, dict[str, int]] = {}
    for port, count in outcome.sent_from:
        if _is_routed(context, port):
            flows.setdefault(port.node, {})[port.interface] = count
    senders: dict[str, set[str]] = {}
    for node, ports in shares.items():
        for interface in ports:
            if far := context.forwarding.layer2.peer_of.get(Port(node, interface)):
                senders.setdefault(far.node, set()).add(node)
    for node, counts in flows.items():
        routed = {name: share for name, share in shares.get(node, {}).items() if _is_routed(context, Port(node, name))}
        # A port without carrier draws flows that a tap never sees, so shares are of those that left.
        if total := sum(routed.values()):
            earlier = tuple(each for each in _ancestors(node, senders) if len(shares[each]) > 1)
            yield _Split(node, route, {name: share / total for name, share in routed.items()}, counts, earlier)


def _is_routed(context: StepContext, port: Port) -> bool:
    """A bridge floods what it has not learnt, which is no choice of the router's."""
    fabric = context.intent.fabric
    if port not in fabric.link_at or fabric.nodes[port.node].kind is NodeKind.BRIDGE:
        return False
    interface = context.forwarding.interfaces.get(port.node, {}).get(port.interface)
    return interface is not None and interface.master is None


def _ancestors(node: str, senders: dict[str, set[str]]) -> list[str]:
    found = [node]
    for each in found:
        found += sorted(senders.get(each, set()).difference(found))
    return found[1:]


def _excuse(context: StepContext, split: _Split) -> str | None:
    """Why flows that differ only in their source port need not follow this node's weights."""
    if len(split.shares) < 2:
        return None
    kernel = context.snapshot.nodes[split.node].kernel
    family = "ipv6" if ":" in split.route.address else "ipv4"
    policy = kernel.sysctls.get(f"{family}/fib_multipath_hash_policy", "0")
    fields = int(kernel.sysctls.get(f"{family}/fib_multipath_hash_fields", "0"), 0)
    if not (policy == "1" or (policy == "3" and fields & _SOURCE_PORT_FIELD)):
        return "where the hash policy ignores ports"
    if split.earlier and HASH_SEED not in kernel.sysctls:
        return "beyond the first tier, since this kernel has no hash seed for each router"
    addresses = (address for name in split.shares for address in kernel.interfaces[name].addresses)
    if any(address.partition("/")[0] == split.route.source_address for address in addresses):
        return "where Linux prefers the link that has the source address"
    return None


def _hashes_as_source(context: StepContext, split: _Split) -> bool:
    source = split.route.source
    both_choose = len(split.shares) > 1 and source in split.earlier
    return both_choose and may_hash_alike(context.intent, context.snapshot, source, split.node)


def _unseen_polarisation(split: _Split) -> Finding:
    source = split.route.source
    return Finding(
        "polarisation",
        Severity.WARNING,
        (split.node, source),
        f"{split.node} has the hash seed of {source}, so flows that {source} forwards to it may not spread",
        cause=f"Linux hashes a node's own packets in another way, and no probe that {source} was to forward got there",
        advice=_OWN_SEEDS,
    )


def _finding(context: StepContext, split: _Split) -> Finding:
    total = sum(split.flows.values())
    seen = (
        f"{name} {split.flows.get(name, 0) / total:.0%} (weight {split.shares.get(name, 0):.0%})"
        for name in sorted(split.shares.keys() | split.flows.keys())
    )
    message = f"{split.node} split {total} flows from {split.route.source} to {split.route.address} as {listed(seen)}"
    seeds = {node: context.snapshot.nodes[node].kernel.sysctls.get(HASH_SEED) for node in (split.node, *split.earlier)}
    twins = [node for node in split.earlier if seeds[node] == seeds[split.node]]
    if twins and split.flows.keys() <= split.shares.keys():
        return Finding(
            "polarisation",
            Severity.FAILURE,
            (split.node, *twins),
            message,
            cause=f"it hashes as {listed(twins)} did, so it gets only flows that make the same choice again",
            advice=_OWN_SEEDS,
        )
    return Finding("packets-disagree", Severity.ERROR, (split.node,), message)
