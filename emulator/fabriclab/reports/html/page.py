"""Rendering the page. Everything is inline, and every value is escaped."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from ...analysis.redaction import safe_inputs
from ...analysis.reference import intent_of
from ...common.text import printable
from ...model.coverage import Coverage
from ...model.fabric import Fabric
from ...model.load import Load
from ...model.recording import Conditions, Recording
from ...model.result import Convergence, Finding, RunResult, Severity, Status, StepResult
from .. import text
from .coverage import coverage_values
from .layout import lay_out
from .routes import PackedRoutes, whole_fabric
from .wires import node_pair

CHART_WIDTH, CHART_HEIGHT = 640, 100
_FATES = {"black-holes": "dropped here", "loops": "loops here", "isolation": "arrives here"}


@dataclass(frozen=True)
class ShownStep:
    title: str
    result: StepResult
    marks: dict[str, object]
    """What the page's script paints on the picture. A wire is named by its two nodes and a space."""


@cache
def _environment(package: str) -> Environment:
    loader = ChoiceLoader([PackageLoader(each, "templates") for each in (package, __package__)])
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals.update(
        text=text,
        safe_inputs=safe_inputs,
        wire_name=wire_name,
        loss_outline=loss_outline,
        chart_span=chart_span,
        chart=(CHART_WIDTH, CHART_HEIGHT),
    )
    return environment


def render_page(template: str, package: str, **values: object) -> str:
    """The template is in the folder `templates` of `package`, and can use those of a run."""
    return printable(_environment(package).get_template(template).render(**values))


def run_page(recording: Recording, result: RunResult, coverage: Coverage | None = None) -> str:
    return render_page("run.html", __package__, **run_values(recording, result), **coverage_values(coverage))


def run_values(recording: Recording, result: RunResult) -> dict[str, object]:
    """What `run.html` needs, and so any template that extends it."""
    routes = PackedRoutes(recording)
    steps = list(shown_steps(recording, result, routes))
    gravest = max(steps, key=lambda step: step.result.status in (Status.FAILED, Status.ERROR))
    findings = text.distinct_findings(result)
    return {
        "recording": recording,
        "result": result,
        "steps": steps,
        "titles": [step.title for step in steps],
        "first_shown": steps.index(gravest),
        "grave": {finding: titles for finding, titles in findings.items() if finding.severity is not Severity.WARNING},
        "routes": routes.data,
        "fabric": (fabric := whole_fabric(recording)),
        "layout": lay_out(fabric),
    }


def shown_steps(recording: Recording, result: RunResult, routes: PackedRoutes) -> Iterator[ShownStep]:
    records = {scenario.name: scenario.steps for scenario in recording.scenarios}
    whole = whole_fabric(recording)
    for scenario in result.scenarios:
        own = records.get(scenario.name, [recording.baseline])
        packed = routes.numbers.get(scenario.name, [0])
        for number, (title, step) in enumerate(text.step_titles(scenario)):
            # A scenario that stopped early has a last step that was never recorded.
            now = own[number].snapshot.conditions if number < len(own) else Conditions()
            fabric = intent_of(recording, own[number]).fabric if number < len(own) else recording.intent.fabric
            marks = fault_marks(now, fabric, whole) | {
                "routes": packed[number] if number < len(packed) else None,
                "utilisation": _utilisation(step.load),
                "findings": [_trail(finding, step) for finding in step.findings],
            }
            yield ShownStep(title, step, marks)


def wire_name(first: str, second: str) -> str:
    return " ".join(node_pair(first, second))


def fault_marks(conditions: Conditions, fabric: Fabric, whole: Fabric | None = None) -> dict[str, object]:
    """`whole` also has the nodes and cables that a rollout has not added yet, or has removed."""
    whole = whole or fabric
    broken = {
        *conditions.down,
        *(drop.port for drop in conditions.drops),
        *(p for pair in conditions.rewired for p in pair),
    }
    members = Counter(wire_name(link.a.node, link.b.node) for link in fabric.links)
    failed = Counter(
        wire_name(link.a.node, link.b.node)
        for link in fabric.links
        if any(port in broken or port.node in conditions.powered_off for port in link.ports)
    )
    cut = ((port.node, fabric.peer_of[port].node) for port in broken if port in fabric.peer_of)
    return {
        "cut": sorted({wire_name(*ends) for ends in cut if set(ends).isdisjoint(conditions.powered_off)}),
        "nodes": dict.fromkeys((*conditions.drained_nodes, *conditions.reconfigured, *conditions.altered), "changed")
        | dict.fromkeys((*conditions.powered_off, *(node for node, _ in conditions.crashed)), "dead")
        | {name: "absent" for name in whole.nodes if name not in fabric.nodes},
        "wires": {wire_name(port.node, fabric.peer_of[port].node): "changed" for port in conditions.drained_ports}
        | {wire: "dead" if count == members[wire] else "damaged" for wire, count in failed.items()}
        | {wire: "absent" for link in whole.links if (wire := wire_name(link.a.node, link.b.node)) not in members},
    }


def _utilisation(load: Load | None) -> dict[str, float]:
    """Of each wire's busiest member, in its busier direction."""
    busiest: dict[str, float] = {}
    for link in load.links if load else ():
        wire = wire_name(*link.ends)
        busiest[wire] = max(busiest.get(wire, 0.0), round(link.utilisation, 3))
    return busiest


def _trail(finding: Finding, step: StepResult) -> dict[str, object]:
    fates = (_FATES[check.name] for check in step.checks if check.name in _FATES and finding in check.findings)
    return {
        "nodes": finding.nodes,
        "grave": finding.severity is not Severity.WARNING,
        "path": finding.path,
        "wires": [wire_name(*hop) for hop in pairwise(finding.path)],
        "end": next(fates, "") if finding.path and finding.severity is not Severity.ERROR else "",
    }


def loss_outline(measures: Convergence) -> str:
    """An SVG polygon of the largest share that any pair was losing, from the action to the end of convergence."""
    span = chart_span(measures)
    times = sorted({time for loss in measures.losses for time in (loss.start_ms, loss.end_ms)})
    columns = sorted({round(time / span * CHART_WIDTH) for time in times})
    heights = dict.fromkeys(columns, 0.0)
    for loss in measures.losses:
        first, last = (round(time / span * CHART_WIDTH) for time in (loss.start_ms, loss.end_ms))
        for column in (each for each in columns if first <= each < last or each == first):
            heights[column] = max(heights[column], loss.share)
    points, level = [f"0,{CHART_HEIGHT}"], float(CHART_HEIGHT)
    for column, share in heights.items():
        points.append(f"{column},{level:.1f}")
        level = CHART_HEIGHT * (1 - share)
        points.append(f"{column},{level:.1f}")
    return " ".join([*points, f"{max(columns, default=0)},{CHART_HEIGHT}"])


def chart_span(measures: Convergence) -> float:
    return max(measures.convergence_ms, 1.0, *(loss.end_ms for loss in measures.losses))
