"""Running a bundled lab, and reading the verdict."""

from fabriclab.backends.base import BackendOptions
from fabriclab.checks.judge import judge
from fabriclab.harness.runner import Runner
from fabriclab.model.result import Severity


def run(lab, scenarios, frr=None):
    with Runner(lab, BackendOptions(frr=frr), lambda _: None) as runner:
        return judge(runner.run_all(scenarios))


def failures(result):
    """Each failure or error, with the scenario and step in which it was found."""
    return [
        (scenario.name, step.name, finding)
        for scenario in result.scenarios
        for step in scenario.steps
        for check in step.checks
        for finding in check.findings
        if finding.severity is not Severity.WARNING
    ]
