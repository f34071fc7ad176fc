"""A diff as one offline page, with the fabric before and after."""

from itertools import pairwise

from ...analysis.route_summary import node_of
from ...common.text import printable
from ...reports.html.layout import lay_out
from ...reports.html.page import templates
from ...reports.html.steps import wire_name
from . import text as diff_text
from .model import BASELINE_STEP, Behaviour, Change, Diff, Kind
from .route_changes import longest_match


def diff_page(diff: Diff) -> str:
    before, after = diff.comparison.before, diff.comparison.after
    fabrics = before.fabric or after.fabric, after.fabric or before.fabric  # A baseline file has no picture.
    return printable(
        templates()
        .get_template("diff.html")
        .render(
            diff=diff,
            words=diff_text,
            sides=list(zip(("Before", "After"), diff_text.side_names(diff), (before, after), fabrics, strict=True)),
            lay_out=lay_out,
            marks=lambda change: _marks(change, before, after),
        )
    )


def _marks(change: Change, before: Behaviour, after: Behaviour) -> dict[str, object]:
    """Where it shows, and for each side the links of its finding's path, or those that carry its first prefix."""
    wires: list[list[str]] = [[], []]
    if change.finding:
        wires[change.kind is Kind.FAILURE] = [wire_name(*hop) for hop in pairwise(change.finding.path)]
    elif change.prefixes and change.steps == (BASELINE_STEP,):
        wires = [_wires(side, change.nodes, change.prefixes[0]) for side in (before, after)]
    return {"nodes": change.nodes, "wires": wires}


def _wires(side: Behaviour, nodes: tuple[str, ...], prefix: str) -> list[str]:
    reached, wires = [node for node in nodes if node in side.nodes], set()
    for node in reached:
        routes = side.nodes[node].routes
        if longest := longest_match(routes, prefix):
            for far in {node_of(hop) for hop in routes[longest].via} & side.nodes.keys():
                wires.add(wire_name(node, far))
                reached += [] if far in reached else [far]
    return sorted(wires)
