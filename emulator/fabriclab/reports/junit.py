"""JUnit XML. A run has a suite for each scenario, and a case for each check of each step."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ..analysis.frr.releases import releases_text
from ..common.text import printable
from ..model.result import CheckResult, RunResult, Severity, Status
from .text import checked_text, finding_text, step_titles

_TAGS = {Status.FAILED: "failure", Status.ERROR: "error", Status.SKIPPED: "skipped"}
_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


@dataclass(frozen=True)
class Case:
    name: str
    status: Status
    message: str = ""
    details: str = ""


@dataclass(frozen=True)
class Suite:
    name: str
    cases: Sequence[Case]
    properties: Mapping[str, str] = field(default_factory=dict)


def suites_xml(name: str, suites: Iterable[Suite]) -> str:
    root = Element("testsuites", name=name)
    for suite in suites:
        element = SubElement(root, "testsuite", name=suite.name)
        if known := {key: value for key, value in suite.properties.items() if value}:
            SubElement(element, "properties").extend(Element("property", name=key, value=known[key]) for key in known)
        for case in suite.cases:
            child = SubElement(element, "testcase", classname=suite.name, name=case.name)
            if case.status in _TAGS:
                SubElement(child, _TAGS[case.status], message=printable(case.message)).text = case.details
            elif case.details:
                SubElement(child, "system-out").text = case.details
    for parent in (*root, root):
        parent.attrib |= {key: str(len(parent.findall(f".//{tag}"))) for key, tag in _COUNTED.items()}
    indent(root)
    return printable(tostring(root, encoding="unicode", xml_declaration=True)) + "\n"


def junit_xml(result: RunResult, of_the_whole: Sequence[Case] = ()) -> str:
    """`of_the_whole` are further cases, which belong to no scenario."""
    return suites_xml(result.lab, [*_suites(result), *[Suite(result.lab, of_the_whole)] * bool(of_the_whole)])


def _suites(result: RunResult) -> Iterator[Suite]:
    whole = checked_text(result)
    for scenario in result.scenarios:
        own = replace(result, scenarios=(scenario,))
        # A failure that a sweep inferred has no figures of its own.
        properties = {"frr": releases_text(result.frr), "checked": checked_text(own) if own.extent else whole}
        properties |= {"guest": result.guest} if result.guest else {}
        cases = [_case(title, check) for title, step in step_titles(scenario) for check in step.checks]
        yield Suite(f"{result.lab}.{scenario.name}", cases, properties)
    if result.checked_nothing:
        yield Suite(result.lab, [Case("observation", Status.ERROR, "every check was skipped")])


def _case(title: str, check: CheckResult) -> Case:
    grave = (finding.message for finding in check.findings if finding.severity is not Severity.WARNING)
    details = "\n".join(map(finding_text, check.findings))
    return Case(f"{title}: {check.name}", check.status, next(grave, check.summary), details)
