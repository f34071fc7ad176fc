"""A result as JUnit XML: a suite for each scenario, and a case for each check of each step."""

from dataclasses import replace
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ..analysis.frr.releases import releases_text
from ..common.text import printable
from ..model.result import CheckResult, RunResult, Severity, Status, worst
from .text import checked_text, finding_text, step_titles

_OUTCOMES = {
    Status.FAILED: ("failure", "failures"),
    Status.ERROR: ("error", "errors"),
    Status.SKIPPED: ("skipped",) * 2,
}


def junit_xml(result: RunResult, checked: str | None = None) -> str:
    """`checked` takes the place of the line on what each scenario covers."""
    suites = Element("testsuites", name=result.lab)
    whole = checked_text(result)
    for scenario in result.scenarios:
        name = f"{result.lab}.{scenario.name}"
        suite = SubElement(suites, "testsuite", name=name)
        properties = SubElement(suite, "properties")
        if result.frr:
            SubElement(properties, "property", name="frr", value=releases_text(result.frr))
        # A failure that a sweep inferred has no figures of its own.
        own = replace(result, scenarios=(scenario,))
        SubElement(
            properties, "property", name="checked", value=checked or (checked_text(own) if own.extent else whole)
        )
        for title, step in step_titles(scenario):
            for check in step.checks:
                _describe(SubElement(suite, "testcase", classname=name, name=f"{title}: {check.name}"), check)
        _count(suite)
    if worst(scenario.status for scenario in result.scenarios) is Status.SKIPPED:
        suite = SubElement(suites, "testsuite", name=result.lab)
        idle = CheckResult("observation", Status.ERROR, (), "every check was skipped")
        _describe(SubElement(suite, "testcase", classname=result.lab, name=idle.name), idle)
        _count(suite)
    _count(suites)
    indent(suites)
    return printable(tostring(suites, encoding="unicode", xml_declaration=True)) + "\n"


def _describe(case: Element, check: CheckResult) -> None:
    details = "\n".join(map(finding_text, check.findings))
    if check.status in _OUTCOMES:
        grave = (finding.message for finding in check.findings if finding.severity is not Severity.WARNING)
        SubElement(case, _OUTCOMES[check.status][0], message=printable(next(grave, check.summary))).text = details
    elif details:
        SubElement(case, "system-out").text = details


def _count(element: Element) -> None:
    for tag, attribute in (("testcase", "tests"), *_OUTCOMES.values()):
        element.set(attribute, str(len(element.findall(f".//{tag}"))))
