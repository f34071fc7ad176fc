import io
import json
from dataclasses import replace
from xml.etree import ElementTree

from rich.console import Console

from fabriclab.model.result import RunResult, ScenarioResult, Severity, Status
from fabriclab.reports.json_result import result_document
from fabriclab.reports.junit import junit_xml
from fabriclab.reports.markdown import summary_markdown
from fabriclab.reports.terminal import result_view
from tests.reports.results import BLACK_HOLE, failing_run, step


def test_json_shows_the_worst_of_a_scenarios_steps():
    document = json.loads(json.dumps(result_document(failing_run())))
    baseline, pod = document["scenarios"]
    assert (document["format_version"], document["lab"], document["status"]) == (1, "lab", "failed")
    assert (baseline["status"], baseline["convergence_ms"], baseline["steps"]) == ("passed", None, [])
    assert (pod["status"], pod["convergence_ms"]) == ("failed", 1200.0)
    assert [each["convergence_ms"] for each in pod["steps"]] == [130.0, 40.0, 1200.0]
    assert [(check["name"], check["status"]) for check in pod["checks"]] == [
        ("black-holes", "failed"),
        ("ucmp", "skipped"),
    ]
    findings = [(each["code"], each["severity"], each["nodes"]) for each in pod["checks"][0]["findings"]]
    assert findings == [("stale-aggregate", "failure", ["bag1"]), ("partition", "warning", ["leaf2"])]


def test_a_run_that_checked_nothing_is_an_error():
    result = RunResult("lab", (ScenarioResult("baseline", (step("baseline", Status.SKIPPED),)),))
    assert result_document(result)["status"] == "error"


def test_junit_has_a_unique_case_for_each_check_of_each_step():
    root = ElementTree.fromstring(junit_xml(failing_run()))
    names = [case.get("name") for case in root.iter("testcase")]
    assert len(set(names)) == len(names) == 8
    assert [root.get(key) for key in ("tests", "failures", "errors", "skipped")] == ["8", "2", "0", "4"]
    failure = root.find(".//failure")
    assert failure.get("message") == "50% of traffic is dropped at bag1"
    assert "<b>[bold]x[/]" in failure.text


def test_junit_is_not_green_for_a_run_that_checked_nothing():
    idle = RunResult("lab", (ScenarioResult("baseline", (step("baseline", Status.SKIPPED),)),))
    root = ElementTree.fromstring(junit_xml(idle))
    assert (idle.status, root.get("errors")) == ("error", "1")
    assert root.find(".//error").get("message") == "every check was skipped"


def test_markdown_keeps_users_text_as_text():
    text = summary_markdown(failing_run())
    assert text.startswith("## lab failed")
    assert text.count("50% of traffic") == 1
    assert not any(markup in text for markup in ("<b>", "@team", "`y`", " | `"))
    assert "&#64;&#8203;team" in text and "leaf1 > bag1" in text and "cut off" not in text
    assert "| pod 3: restore | passed | 1.20 s | 20 ms | 2 | 3 |" in text


def test_markdown_folds_warnings_away_and_stays_within_a_comments_size():
    many = [replace(BLACK_HOLE, message=f"{n} " * 60, severity=each) for n in range(500) for each in Severity]
    steps = tuple(step(f"step {n}", Status.FAILED, (finding,), 1.0) for n, finding in enumerate(many))
    text = summary_markdown(RunResult("lab", (ScenarioResult("many", steps),)))
    shown, folded = text.split("<details><summary>500 warnings</summary>")
    assert "**warning**" not in shown and "**failure**" not in folded and "980 more findings" in shown
    assert len(text) < 65536


def test_the_terminal_shows_each_finding_once_and_ends_with_the_verdict():
    screen = io.StringIO()
    Console(file=screen, markup=False, width=160).print(result_view(failing_run()))
    text = screen.getvalue()
    assert text.count("50% of traffic") == 1
    assert "leaf1 > bag1" in text
    assert "<b>[bold]x[/]" in text
    assert "pod 1: fail, and 1 more step" in text
    assert text.splitlines()[-1] == "lab failed: 4 steps; checks: 2 failed, 2 passed, 4 skipped"
