import json
from dataclasses import replace
from xml.etree import ElementTree

from fabriclab.model.result import RunResult, ScenarioResult, Severity, Status
from fabriclab.reports.document import as_markdown
from fabriclab.reports.json_result import result_json
from fabriclab.reports.junit import junit_xml
from fabriclab.reports.views import result_view
from tests.reports.results import BLACK_HOLE, failing_run, on_screen, step


def test_json_shows_the_worst_of_a_scenarios_steps():
    document = json.loads(json.dumps(result_json(failing_run())))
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
    assert result_json(result)["status"] == "error"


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
    text = as_markdown(result_view(failing_run()))
    assert text.startswith("## lab failed")
    assert text.count("50% of traffic") == 1
    assert not any(markup in text for markup in ("<b>", "@team", "`y`", " | `"))
    assert "&#64;&#8203;team" in text and "leaf1 > bag1" in text
    assert text.index("50% of traffic") < text.index("<details><summary>1 expected warning") < text.index("cut off")
    assert "| pod 3: restore | passed | 1.20 s | 20 ms | none | 2 | 3 |" in text


def test_markdown_puts_failures_first_and_stays_within_a_comments_size():
    many = [replace(BLACK_HOLE, message=f"{n} " * 60, severity=each) for n in range(500) for each in Severity]
    steps = tuple(step(f"step {n}", Status.FAILED, (finding,), 1.0) for n, finding in enumerate(many))
    text = as_markdown(result_view(RunResult("lab", (ScenarioResult("many", steps),))))
    assert text.count("**failure**") == 20 and "980 more findings" in text
    assert text.rindex("**failure**") < text.index("**warning**")
    assert len(text) < 65536


def test_the_terminal_shows_each_finding_once_and_ends_with_the_verdict():
    text = on_screen(result_view(failing_run()))
    assert text.count("50% of traffic") == 1
    assert "leaf1 > bag1" in text
    assert "<b>[bold]x[/]" in text
    assert "pod 1: fail; pod 2: fail" in text
    assert text.splitlines()[-1] == "lab failed: 4 steps; checks: 2 failed, 2 passed, 4 skipped"
