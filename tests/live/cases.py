"""Running the labs in tests/cases on real FRR."""

from pathlib import Path

from fabriclab.backends.base import BackendOptions
from fabriclab.harness.runner import Runner
from fabriclab.labfile.load import load_lab

CASES = Path(__file__).parents[1] / "cases"


def record(path, frr=None):
    """The recording of a whole run."""
    lab = load_lab(str(CASES / path))
    with Runner(lab, BackendOptions(frr=frr), lambda message: None) as runner:
        return runner.run_all(lab.scenarios)


def findings_of(step, *checks):
    return [finding for check in step.checks if not checks or check.name in checks for finding in check.findings]


def failures_of(step):
    return sorted({finding.code for finding in findings_of(step) if finding.severity != "warning"})


def text_of(finding):
    return f"{finding.message} {finding.cause or ''} {finding.advice or ''}"
