"""The documents of a run, a step and a deployed lab, and the parts that workflows share."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from ..analysis.inventory import Inventory
from ..common.text import counted, printable_values
from ..common.units import format_speed
from ..model.coverage import Coverage
from ..model.recording import Recording
from ..model.result import BYSTANDER_LOSS, Finding, RunResult, Severity, Status, StepResult, worst
from . import text
from .coverage import lcov_files
from .document import (
    Block,
    Cells,
    Column,
    Detail,
    Document,
    Entry,
    Fields,
    Findings,
    Heading,
    Paragraph,
    Styled,
    Table,
    Tone,
    as_markdown,
    columns,
)
from .html.page import run_page
from .json_result import Json, result_json
from .junit import junit_xml

TONES: dict[Status | Severity, Tone] = {
    Status.PASSED: Tone.GOOD,
    Status.FAILED: Tone.BAD,
    Status.ERROR: Tone.ERROR,
    Status.SKIPPED: Tone.QUIET,
    Severity.FAILURE: Tone.BAD,
    Severity.ERROR: Tone.ERROR,
    Severity.WARNING: Tone.WARNING,
}
_LOSSES_SHOWN = 8
# A number that is no part of a name or an address, or a plural ending, which may come and go with it.
_FIGURE = re.compile(r"(?<![\w.:/-])\d[\d,]*(\.\d+)?(?![\d:/]|\.\d)|s\b")
_CHECK_LABELS = {Status.FAILED: "Failed checks", Status.ERROR: "Errors in", Status.PASSED: "Passed checks"}


def report_files(data: Json, junit: str, document: Document, page: str) -> dict[str, bytes]:
    """The reports that `--out` writes, by file name."""
    texts = {
        "result.json": json.dumps(printable_values(data), indent=2) + "\n",
        "junit.xml": junit,
        "summary.md": as_markdown(document),
        "report.html": page,
    }
    return {name: content.encode() for name, content in texts.items()}


def run_reports(recording: Recording, result: RunResult, coverage: Coverage) -> dict[str, bytes]:
    page = run_page(recording, result, coverage)
    return report_files(result_json(result), junit_xml(result), result_view(result), page) | lcov_files(coverage)


def result_view(result: RunResult) -> Document:
    steps = text.titled_steps(result)
    return Document(
        overview=[
            _steps_table(steps),
            *bystander_blocks(steps),
            *checks_blocks(steps),
            *_load_blocks(steps),
            versions_block(result.versions),
        ],
        body=findings_blocks(text.distinct_findings(result), len(steps)),
        scope=scope_lines(result),
        verdict=Styled(f"{result.lab} {result.status}: {text.tally_text(result)}", TONES[result.status]),
    )


def step_view(step: StepResult, earlier: Collection[Finding] = ()) -> Document:
    """What one action did to a deployed lab. `earlier` are the findings that the lab had before it."""
    known = {(finding.code, finding.nodes, finding.message) for finding in earlier}
    found: dict[Finding, list[str]] = {finding: [] for finding in step.findings}
    old = [each for each in found if each.is_open_warning and (each.code, each.nodes, each.message) in known]
    new = {finding: places for finding, places in found.items() if finding not in old}
    overview: list[Block] = []
    if step.put_back:
        overview.append(Paragraph([f"Undid the edits that were made by hand on {', '.join(step.put_back)}."]))
    if measures := step.convergence:
        losses = [f"  {text.loss_text(loss)}" for loss in text.gravest_losses(measures.losses, _LOSSES_SHOWN)]
        losses += [f"  and {len(more):,} smaller losses"] if (more := measures.losses[_LOSSES_SHOWN:]) else []
        overview.append(Paragraph([f"{step.name}: {text.convergence_text(measures)}", *losses]))
    return Document(
        overview=[*overview, Detail(len(step.checks), "check", [_checks_table(step.name, step)])],
        body=[*findings_blocks(new, 1), Detail(len(old), "earlier warning", [Findings([*map(_entry, old)])])],
        scope=[text.extent_text(step.extent)],
        verdict=Styled(f"{step.name}: {step.status}", TONES[step.status]),
    )


def inventory_view(inventory: Inventory, in_full: bool = False) -> Document:
    rows = [
        (
            *(node.name, node.role or node.kind, node.state, " ".join(node.daemons)),
            *(f"{node.established}/{node.neighbors}" if node.neighbors else "", str(node.routes)),
        )
        for node in inventory.nodes
    ]
    table = Table(columns("Node", "Role", "State", "Daemons", numeric=("Neighbours up", "Routes")), rows)
    details = [_links_table(inventory), _addresses_table(inventory)] if in_full else []
    vnis = [(node.name, " ".join(map(str, node.vnis))) for node in inventory.nodes if node.vnis and in_full]
    details += [Table(columns("Node", "VNIs"), vnis)] if vnis else []
    running_in = [f"Runs in a guest kernel, {guest}."] if (guest := inventory.environment.guest) else []
    return Document([table, *details], scope=[*running_in, *text.fault_lines(inventory.conditions)])


def _links_table(inventory: Inventory) -> Table:
    rows = [
        (
            *(str(link.a), str(link.b), Styled(link.state, Tone.PLAIN if link.state == "up" else Tone.BAD)),
            format_speed(link.speed) if link.speed else "",
            "/".join(dict.fromkeys(str(mtu) for mtu in link.mtus if mtu)),
        )
        for link in inventory.links
    ]
    return Table(columns("Link from", "To", "State", numeric=("Speed", "MTU")), rows)


def _addresses_table(inventory: Inventory) -> Table:
    rows = [(node.name, name, " ".join(held)) for node in inventory.nodes for name, held in node.addresses.items()]
    vrfs = {
        (node.name, name): vrf for node in inventory.nodes for vrf, own in node.vrfs.items() for name in (vrf, *own)
    }
    if vrfs:
        in_vrfs = [(node, vrfs.get((node, name), ""), name, held) for node, name, held in rows]
        return Table(columns("Node", "VRF", "Interface", "Addresses"), in_vrfs)
    return Table(columns("Node", "Interface", "Addresses"), rows)


def styled(value: Status | Severity) -> Styled:
    return Styled(value, TONES[value])


def scope_lines(result: RunResult) -> list[str]:
    first = (check for scenario in result.scenarios[:1] for step in scenario.steps for check in step.checks)
    coverage = (f"Coverage: {each.summary}." for each in first if each.name == "coverage" and not each.findings)
    return [
        text.checked_text(result),
        *coverage,
        *filter(None, [text.frr_text(result.frr), text.guest_text(result.guest)]),
    ]


def versions_block(versions: Mapping[str, str]) -> Detail:
    return Detail(1 if versions else 0, "table", [Fields(list(versions.items()))], "Versions")


def findings_blocks(found: Mapping[Finding, list[str]], steps: int, most_warnings: int | None = None) -> list[Block]:
    """`found` has each finding's steps, and `steps` is how many there are in all. Only warnings can be detail."""
    grave: list[Entry] = []
    warnings: list[Entry] = []
    repeated: list[Entry] = []
    waived: list[Entry] = []
    expected: list[Cells] = []
    first_step: dict[object, list[str]] = {}
    for finding, titles in found.items():
        places = text.places_text(titles, steps) if steps > 1 else ""
        if finding.severity is not Severity.WARNING:
            grave.append(_entry(finding, places))
        elif finding.is_expected:
            expected.append((finding.code, finding.message, places))
        elif not finding.is_open_warning:
            waived.append(_entry(finding, places))
        else:
            # A warning whose figures move from step to step is still one warning.
            subject = finding.code, finding.nodes, finding.prefixes, _FIGURE.sub("", finding.message)
            is_first = first_step.setdefault(subject, titles[:1]) == titles[:1]
            (warnings if is_first else repeated).append(_entry(finding, places))
    shown = warnings[:most_warnings]
    further = warnings[len(shown) :] + repeated
    by_faults = Table(columns("Warning", "Caused by the fault itself", "In"), expected, noun="expected warning")
    return [
        Findings(grave),
        Findings(shown),
        Detail(len(further), "more warning", [Findings(further)]),
        Detail(len(waived), "waived finding", [Findings(waived)]),
        Detail(len(expected), "expected warning", [by_faults]),
    ]


def _entry(finding: Finding, places: str = "") -> Entry:
    details = [*text.finding_details(finding), *([("in", places)] if places else [])]
    return Entry(styled(finding.severity), finding.code, finding.message, details)


def checks_blocks(steps: Sequence[tuple[str, StepResult]]) -> Iterator[Block]:
    """Every check that judged anything, by name. The first step's checks and the skipped ones are detail."""
    statuses: dict[str, Status] = {}
    skipped: dict[tuple[str, str], list[str]] = {}
    for title, step in steps:
        for check in step.checks:
            statuses[check.name] = worst((check.status, statuses.get(check.name, check.status)))
            if check.status is Status.SKIPPED:
                skipped.setdefault((check.name, check.summary), []).append(title)
    names = {status: [name for name in statuses if statuses[name] is status] for status in _CHECK_LABELS}
    yield Fields([(label, ", ".join(names[status])) for status, label in _CHECK_LABELS.items() if names[status]])
    yield Detail(1, "table", [_checks_table(*steps[0], with_skipped=False)], "Checks of the first step")
    rows = [(*why, text.places_text(titles, len(steps)) if steps[1:] else "") for why, titles in skipped.items()]
    count = sum(map(len, skipped.values()))
    yield Detail(count, "skipped check", [Table(columns("Skipped check", "Why", "In"), rows)])


def _checks_table(title: str, step: StepResult, with_skipped: bool = True) -> Table:
    checks = (check for check in step.checks if with_skipped or check.status is not Status.SKIPPED)
    rows = [(check.name, styled(check.status), check.summary) for check in checks]
    return Table(columns(f"Check ({title})", "Status", ""), rows, noun="check")


def _steps_table(steps: Sequence[tuple[str, StepResult]]) -> Table:
    rows: list[Cells] = []
    for title, step in steps:
        figures = [""] * 7
        if measures := step.convergence:
            mark = "*" if measures.starved_ms else ""
            figures = [text.duration(time) + mark for time in (measures.convergence_ms, measures.loss_ms)]
            figures.append(text.duration(measures.bystander_loss_ms) if measures.bystander_loss_ms else "none")
            figures += map(str, (measures.routers, measures.routes, measures.updates))
            figures.append(text.duration(measures.lateness_ms))
        rows.append((title, styled(step.status), *figures))
    starved = max((step.convergence.starved_ms for _, step in steps if step.convergence), default=0)
    details = (
        Column(heading, numeric=True, detail=True) for heading in ("Routers", "Routes", "Updates", "Stamps late")
    )
    headings = [Column("Step", clipped=True), *columns("Status", numeric=("Converged", "Loss", "Bystanders")), *details]
    return Table(headings, rows, [f"* These {text.starved_text(starved)}."] if starved else [], noun="step")


def bystander_blocks(steps: Sequence[tuple[str, StepResult]]) -> Iterator[Block]:
    """The gravest loss of bystanders in each step, unless a finding tells of it."""
    lines = [
        f"{title}: {text.loss_text(*text.gravest_losses(step.convergence.losses, 1))}"
        for title, step in steps
        if step.convergence and step.convergence.bystander_loss_ms
        if all(finding.code != BYSTANDER_LOSS for finding in step.findings)
    ]
    if lines:
        more = [f"And in {counted(len(rest), 'more step')}."] if (rest := lines[_LOSSES_SHOWN:]) else []
        yield Heading("Bystanders lost traffic; `budget: {bystander_loss: 0ms}` makes that a failure")
        yield Paragraph([*lines[:_LOSSES_SHOWN], *more])


def _load_blocks(steps: Sequence[tuple[str, StepResult]]) -> Iterator[Block]:
    """Each step whose load differs from the first one's, and the details of the first."""
    if loads := [(title, step.load) for title, step in steps if step.load]:
        first_title, first = loads[0]
        shown = [(title, load) for title, load in loads if load is first or load != first]
        rows = [(title, *text.load_cells(load)) for title, load in shown]
        tables = [Table(columns("Load", numeric=text.LOAD_HEADINGS), rows, [text.LOAD_MODEL], noun="step")]
        if rows := [(title, *text.collision_cells(load.collisions)) for title, load in shown if load.collisions]:
            headings = columns("Queue pairs", numeric=text.COLLISION_HEADINGS)
            tables.append(Table(headings, rows, [text.COLLISION_MODEL], noun="step"))
        yield Detail(2, "table", [*tables, Heading(f"Load ({first_title})"), Fields(text.load_details(first))], "Load")
