"""What a terminal shows by default, what it keeps for --verbose, and what every format must have."""

import json
import re
from dataclasses import replace

import pytest

from fabriclab.analysis.coverage.tally import coverage_of
from fabriclab.checks.judge import judge
from fabriclab.checks.registry import check, load_checks
from fabriclab.model.result import Finding, RunResult, ScenarioResult, Severity, Status
from fabriclab.reports.document import (
    Code,
    Document,
    Entry,
    Fields,
    Findings,
    Heading,
    Styled,
    Table,
    Tone,
    as_markdown,
    columns,
)
from fabriclab.reports.views import result_view, run_reports, step_view
from fabriclab.store.folder import REPORTS
from fabriclab.workflows.base import RunReport
from fabriclab.workflows.diff.behaviour import behaviour_of
from fabriclab.workflows.diff.views import diff_reports, diff_view
from fabriclab.workflows.sweep.views import sweep_view
from fabriclab.workflows.sweep.workflow import reopen
from tests.diff_builders import RACK2, diff_of, fabric, filtered, run_of
from tests.reports.results import BLACK_HOLE, HOSTILE, PARTITION, failing_run, on_screen, step
from tests.scripted_lab import Script, black_hole

WAIVED = replace(BLACK_HOLE, severity=Severity.WARNING, message="bag2 drops it too", waived="known")
FLAPPED = Finding("neighbor-flapped", Severity.WARNING, ("leaf1",), "1 session came back")


def run_with(*findings_of_steps):
    steps = (step(f"step {n}", findings=findings) for n, findings in enumerate(findings_of_steps))
    return RunResult("lab", tuple(ScenarioResult(each.name, (each,)) for each in steps))


def test_accepted_warnings_and_skipped_checks_are_counted_and_kept_for_verbose_and_markdown():
    document = result_view(run_with((WAIVED,), (WAIVED, PARTITION)))
    brief, details = on_screen(document), ("bag2 drops it too", "leaf2 is cut off", "no weights")
    assert "--verbose also shows 1 expected warning, 2 skipped checks, 1 table and 1 waived finding." in brief
    assert not any(detail in brief for detail in details)
    for whole in (on_screen(document, verbose=True), as_markdown(document)):
        assert all(detail in whole for detail in details) and "--verbose" not in whole


def test_an_open_warning_is_shown_once_also_where_its_figures_move():
    moved, elsewhere = replace(FLAPPED, message="2 sessions came back"), replace(FLAPPED, nodes=("x",), message="at x")
    document = result_view(run_with((FLAPPED,), (FLAPPED,), (moved, elsewhere)))
    brief = on_screen(document)
    assert brief.count("came back") == 1 and "step 0; step 1" in brief and "at x" in brief
    assert "1 more warning" in brief and moved.message in on_screen(document, verbose=True)


@pytest.mark.parametrize("subjects", [("10.0.2.0/24", "10.0.3.0/24"), ("swp1", "swp2"), ("2001:db8::1", "2002:db8::1")])
def test_a_later_warning_about_something_else_on_the_same_node_is_shown(subjects):
    steps = [(replace(FLAPPED, message=f"{subject} is odd"),) for subject in subjects]
    assert on_screen(result_view(run_with(*steps))).count("is odd") == 2


@pytest.mark.parametrize(
    ("message", "listed"), [("it is narrow", True), ("leaf10 is far", True), ("at leaf1:swp1.", False)]
)
def test_a_finding_lists_its_nodes_if_its_text_names_none(message, listed):
    brief = on_screen(result_view(run_with((replace(FLAPPED, message=message),))))
    assert ("nodes   leaf1" in brief) == listed


@pytest.mark.parametrize("severity", [Severity.FAILURE, Severity.ERROR])
def test_no_failure_or_error_is_hidden_whatever_its_code_and_however_many(severity):
    found = [(replace(PARTITION, severity=severity, message=f"<{n}>"),) for n in range(150)]
    brief = on_screen(result_view(run_with(*found)))
    assert all(f"{severity} partition  <{n}>" in brief for n in range(150))


@pytest.mark.parametrize("width", [60, 80, 160])
def test_each_step_has_one_line(width):
    run = failing_run()
    long = replace(run.scenarios[1], name="the-loss-of-a-pod-" * 5)
    table = on_screen(result_view(replace(run, scenarios=(run.scenarios[0], long))), width=width).split("\n\n")[0]
    statuses = [next(word for word in line.split() if word in list(Status)) for line in table.splitlines()[1:]]
    assert statuses == ["passed", "failed", "failed", "passed"]


def test_a_step_on_a_deployed_lab_repeats_no_warning_and_every_failure():
    new = replace(FLAPPED, nodes=("leaf2",), message="leaf2 flapped")
    result = step("fail node x", Status.FAILED, (BLACK_HOLE, WAIVED, PARTITION, FLAPPED, new), 130.0)
    document = step_view(result, earlier=[BLACK_HOLE, WAIVED, FLAPPED])
    brief, whole = on_screen(document), on_screen(document, verbose=True)
    assert [each for each in result.findings if each.message in brief] == [BLACK_HOLE, new]
    assert all(each.message in whole for each in result.findings)
    assert "1 earlier warning" in brief and brief.splitlines()[-1] == "fail node x: failed"


def test_a_sweep_keeps_only_failures_that_passed_for_verbose():
    result = Script({"node spine1": black_hole}).sweep(depth=2, symmetry=False)
    brief, whole = (on_screen(sweep_view(result), verbose, 400) for verbose in (False, True))
    ranked = [[line.split("  ")[0] for line in text.split("\n\n")[0].splitlines()[1:]] for text in (brief, whole)]
    grave = [each.failure.name for each in result.outcomes if each.status is not Status.PASSED]
    assert ranked[1] == [each.failure.name for each in result.outcomes]
    assert grave and ranked[0][: len(grave)] == grave and len(ranked[0]) == len(grave) + 10
    assert f"{len(ranked[1]) - len(ranked[0])} more ranked failures" in brief


def test_a_diff_keeps_declared_changes_for_verbose():
    assert "via spine2" in on_screen(diff_view(diff_of(fabric(), filtered())))
    document = diff_view(diff_of(fabric(), filtered(), "paths"))
    assert "via spine2" not in on_screen(document) and "also shows 1 more change." in on_screen(document)
    assert "via spine2" in on_screen(document, verbose=True) and "via spine2" in as_markdown(document)


def test_users_text_stays_text_in_every_block():
    label = Styled(HOSTILE, Tone.BAD)
    blocks = [
        *(Heading(HOSTILE), Fields([(HOSTILE, HOSTILE)]), Table(columns(HOSTILE, "b"), [(HOSTILE, label)], [HOSTILE])),
        Findings([Entry(label, HOSTILE, HOSTILE, [(HOSTILE, HOSTILE)])]),
    ]
    document = Document(blocks, scope=[HOSTILE], verdict=label)
    assert on_screen(document, width=400).count("<b>[bold]x[/] | `y` @team") == 14
    markdown = as_markdown(document)
    assert markdown.count("&#60;b>") == 14 and not any(markup in markdown for markup in ("<b>", "`", "@", "\x07"))


def test_markdown_fits_in_a_comment_whatever_its_blocks():
    text = as_markdown(Document([Code(["x" * 1000], "diff")] * 100, verdict=Styled("lab failed", Tone.BAD)))
    assert len(text) < 65536 and text.count("```") % 2 == 0 and text.endswith("`result.json` has the rest.\n")


@check("two-uplinks")
def two_uplinks(step):
    for route in step.routes("leaf1"):
        if str(route.prefix) == RACK2 and len(route.next_hops) < 2:
            yield step.failure("too-narrow", "rack 2 has one way in", nodes=["leaf1"])


def every_format(document, files):
    return {"terminal": on_screen(document)} | {name: content.decode() for name, content in files.items()}


@pytest.mark.parametrize(("net", "words"), [(fabric, []), (filtered, ["too-narrow", "rack 2 has one way in"])])
def test_a_users_check_is_in_every_report_of_a_run(net, words):
    result = judge(run := run_of(net()), load_checks([two_uplinks]))
    for name, text in every_format(result_view(result), run_reports(run, result, coverage_of(run))).items():
        assert all(word in text for word in ("two-uplinks", *words)), name


def test_a_users_check_is_in_every_report_of_a_diff():
    runs = run_of(fabric()), run_of(filtered())
    reports = (RunReport(run, load_checks([two_uplinks])) for run in runs)
    diff = diff_of(*(behaviour_of(each.recording, each.result) for each in reports))
    for name, text in every_format(diff_view(diff), diff_reports(diff)).items():
        assert all(word in text for word in ("two-uplinks", "too-narrow", "rack 2 has one way in")), name


def swept(folder, *checks):
    Script().sweep(checks, folder=folder)
    (report := reopen(folder, load_checks(checks))).store(folder)
    return every_format(report.view(), {name: (folder / name).read_bytes() for name in REPORTS})


def test_a_users_check_is_in_every_report_of_a_sweep(tmp_path):
    for name, text in swept(tmp_path, two_uplinks).items():
        assert all(word in text for word in ("two-uplinks", "too-narrow", "rack 2 has one way in")), name


def test_every_report_of_a_sweep_says_what_was_checked_and_left_out(tmp_path):
    texts = swept(tmp_path)
    assert json.loads(texts.pop("result.json"))["checked"]["left_out"]["pairs-cut-off"] > 0
    for name, text in texts.items():
        assert re.search(r"Checked 8 pairs among 2 routers \(.*?\)\. Left out: (up to )?\d pairs cut off by a", text), (
            name
        )


def test_every_report_of_a_diff_says_what_was_checked_and_left_out():
    diff = diff_of(fabric(), filtered())
    texts = every_format(diff_view(diff), diff_reports(diff))
    assert json.loads(texts.pop("result.json"))["after"]["checked"]["pairs"] == 4
    for name, text in texts.items():
        assert "Checked 4 pairs among 2 routers (IPv4; declared endpoints). Left out: nothing." in text, name
