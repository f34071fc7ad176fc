"""`restoration`: once every fault is undone, the lab forwards as it did at the baseline."""

from collections.abc import Iterator
from dataclasses import fields

from ..common.text import counted, listed
from ..model.kernel import HopGroup, KernelState, NextHop
from ..model.recording import Conditions, Snapshot
from ..model.result import Finding, Severity
from . import registry
from .context import StepContext, Verdict


@registry.check("restoration", codes=["not-restored"])
def check_restoration(context: StepContext) -> Verdict:
    if context.is_baseline:
        return Verdict(0, "this is the baseline")
    if _unordered(context.snapshot.conditions) != _unordered(context.baseline.conditions):
        return Verdict(0, "the lab is not back at its baseline")
    before, now = context.baseline.nodes, context.snapshot.nodes
    nodes = [name for name in before if name in now]
    changes = [(name, *change) for name in nodes for change in _changes(before[name].kernel, now[name].kernel)]
    if not context.record.step.action:
        # An address that was added by hand has joined the intent, and the other checks judge its routes.
        added = _addressed(context.snapshot) - _addressed(context.baseline) if changes else set()
        changes = [change for change in changes if change[1] not in added]
    routed = sum(_has_routes(before[name].kernel) for name in nodes)
    findings = (_finding(context, changes),) if changes else ()
    return Verdict(routed, f"{counted(routed, 'node')} with routes compared", findings)


def _addressed(snapshot: Snapshot) -> set[str]:
    """The prefixes of the routes that come with addresses."""
    tables = (table for node in snapshot.nodes.values() for table in node.kernel.tables.values())
    return {prefix for table in tables for prefix, group in table.routes() if group.protocol == "kernel"}


def _has_routes(kernel: KernelState) -> bool:
    """Whether it has any route beyond its connected ones."""
    return any(group.protocol != "kernel" for table in kernel.tables.values() for group in table.groups)


def _unordered(conditions: Conditions) -> list[set[object]]:
    return [set(getattr(conditions, field.name)) for field in fields(conditions)]


def _finding(context: StepContext, changes: list[tuple[str, str | None, str]]) -> Finding:
    nodes = tuple(dict.fromkeys(node for node, _, _ in changes))
    more = f", and there are {counted(len(changes) - 1, 'more difference')}" if len(changes) > 1 else ""
    cause = f"on {changes[0][0]}, {changes[0][2]}{more}"
    advice = "look for a route that was not installed again, or a tie that BGP gives to the oldest path"
    if not any(prefix for _, prefix, _ in changes):
        advice = "look for a change that was made by hand, or an `exec` line that acts otherwise on a second boot"
    if unsynced := [node for node in nodes if (router := context.snapshot.nodes[node].router) and router.unsynced]:
        cause += f"; FRR on {listed(unsynced)} shows routes that the kernel does not hold that way"
        advice = (
            "add `no zebra nexthop kernel enable`, or use a newer FRR: 8.4 leaves a repaired link out of its groups"
        )
    return Finding(
        "not-restored",
        Severity.FAILURE,
        nodes,
        f"every fault is undone, but forwarding on {listed(nodes)} differs from the baseline's",
        cause=cause,
        advice=advice,
        prefixes=tuple(dict.fromkeys(prefix for _, prefix, _ in changes if prefix)),
    )


def _changes(before: KernelState, now: KernelState) -> Iterator[tuple[str | None, str]]:
    """Each difference as a phrase, after the prefix that it concerns, if any."""
    if before.tables != now.tables:
        old, new = _routes(before), _routes(now)
        for key in sorted(old.keys() | new.keys()):
            if old.get(key) != new.get(key):
                yield key[0], f"{key[0]} was {old.get(key, 'not routed')} and is {new.get(key, 'not routed')}"
    for name, interface in before.interfaces.items():
        if interface.carrier and not (name in now.interfaces and now.interfaces[name].carrier):
            yield None, f"{name} is still down"
    if before.rules != now.rules:
        yield None, "the policy rules differ"
    for name in sorted(before.sysctls.keys() & now.sysctls.keys()):
        if before.sysctls[name] != now.sysctls[name]:
            yield None, f"{name} was {before.sysctls[name]} and is {now.sysctls[name]}"


def _routes(kernel: KernelState) -> dict[tuple[str, int, int], str]:
    return {
        (prefix, number, group.metric): _describe_group(group)
        for number, table in kernel.tables.items()
        for prefix, group in table.routes()
    }


def _describe_group(group: HopGroup) -> str:
    if group.type != "unicast":
        return group.type
    return "via " + ", ".join(_describe_hop(hop, weighted=len(group.hops) > 1) for hop in group.hops)


def _describe_hop(hop: NextHop, weighted: bool) -> str:
    # A link-local gateway only names the neighbour on the link, and may change when that restarts.
    named = hop.gateway and not hop.gateway.startswith(("fe80:", "169.254."))
    text = f"{hop.gateway} on {hop.interface}" if named else hop.interface
    return text + (f" weight {hop.weight}" if weighted else "") + (" (dead)" if hop.dead else "")
