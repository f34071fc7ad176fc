"""`hardware`: each router's forwarding table fits the hardware of its role."""

from collections.abc import Callable, Iterator

from ..common.text import counted, listed
from ..model.intent import HardwareBudget
from ..model.kernel import LOCAL_TABLE, KernelState
from ..model.result import Finding, Severity
from . import registry
from .context import StepContext, Verdict

_Groups = set[tuple[tuple[str, str, int], ...]]


@registry.check("hardware", codes=["too-many-routes", "ecmp-too-wide", "too-many-next-hop-groups"])
def check(context: StepContext) -> Verdict:
    checked = 0
    findings: list[Finding] = []
    for budget in (each for each in context.intent.hardware if each != HardwareBudget(each.role)):
        kernels = {
            name: state.kernel
            for name, state in context.snapshot.nodes.items()
            if context.intent.fabric.nodes[name].role == budget.role
        }
        checked += len(kernels)
        findings.extend(_excesses(budget, kernels))
    summary = f"{counted(checked, 'router')} against their role's budget" if checked else "no router has a budget"
    return Verdict(checked, summary, tuple(findings))


def _excesses(budget: HardwareBudget, kernels: dict[str, KernelState]) -> Iterator[Finding]:
    limits: list[tuple[str, str, int | None, Callable[[KernelState], int], str]] = [
        ("too-many-routes", "routes", budget.routes, _routes, "aggregate, or filter what this role does not need"),
        ("ecmp-too-wide", "next hops in one route", budget.ecmp_width, _width, "set `maximum-paths`, or bundle links"),
        (
            "too-many-next-hop-groups",
            "next-hop groups",
            budget.next_hop_groups,
            lambda kernel: len(_ecmp_groups(kernel)),
            "aggregate, so that fewer prefixes have next hops or weights of their own",
        ),
    ]
    for code, what, limit, measure, advice in limits:
        if limit is None:
            continue
        over = {name: used for name, kernel in kernels.items() if (used := measure(kernel)) > limit}
        if over:
            needs = listed(f"{name} needs {over[name]:,}" for name in sorted(over, key=lambda name: -over[name]))
            message = f"a {budget.role} has room for {limit:,} {what}, but {needs}"
            yield Finding(code, Severity.FAILURE, tuple(over), message, advice=advice)


def _routes(kernel: KernelState) -> int:
    """A VRF's own addresses are in its table, and are left out as those of the local table are."""
    tables = kernel.tables | {number: kernel.table_of(vrf) for vrf, number in kernel.vrfs.items()}
    return sum(len(set(table.prefixes)) for number, table in tables.items() if number != LOCAL_TABLE)


def _width(kernel: KernelState) -> int:
    return max(map(len, _ecmp_groups(kernel)), default=1)


def _ecmp_groups(kernel: KernelState) -> _Groups:
    """A chip shares a group among the routes with the same next hops and weights, whatever their protocol."""
    return {
        tuple((hop.interface, hop.gateway, hop.weight) for hop in group.hops)
        for table in kernel.tables.values()
        for group in table.groups
        if len(group.hops) > 1
    }
