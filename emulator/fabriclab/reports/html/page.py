"""Rendering the page. Everything is inline, and every value is escaped."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from ...analysis.redaction import safe_inputs
from ...common.text import printable
from ...model.recording import Recording
from ...model.result import RunResult, Severity, Status
from .. import load, text
from .layout import lay_out
from .steps import CHART_HEIGHT, CHART_WIDTH, chart_span, loss_outline, shown_steps, wire_name


@cache
def templates() -> Environment:
    loader = PackageLoader(__package__, "templates")
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.globals.update(
        text=text,
        safe_inputs=safe_inputs,
        load_details=load.load_details,
        fluid_model=load.MODEL,
        wire_name=wire_name,
        loss_outline=loss_outline,
        chart_span=chart_span,
        chart=(CHART_WIDTH, CHART_HEIGHT),
    )
    return environment


def run_page(recording: Recording, result: RunResult, template: str = "run.html", **values: object) -> str:
    """Another template may extend `run.html`, with further values."""
    steps = list(shown_steps(recording, result))
    gravest = max(steps, key=lambda step: step.result.status in (Status.FAILED, Status.ERROR))
    findings = text.distinct_findings(result)
    return printable(
        templates()
        .get_template(template)
        .render(
            recording=recording,
            result=result,
            steps=steps,
            titles=[step.title for step in steps],
            first_shown=steps.index(gravest),
            grave={finding: titles for finding, titles in findings.items() if finding.severity is not Severity.WARNING},
            layout=lay_out(recording.intent.fabric),
            **values,
        )
    )
