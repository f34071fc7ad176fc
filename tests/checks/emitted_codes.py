"""A pytest plug-in that holds fabriclab's own checks to the codes that they declare.

It notes the codes that each check gives while the other tests run, so it runs nothing twice. An undeclared code fails
any run. A declared code that no test gave fails a run that has all the tests of the checks.
"""

from collections import defaultdict
from pathlib import Path

import pytest

from fabriclab.checks import judge, registry

# The judge and the sweep add these of `observation`'s codes themselves.
JUDGES_OWN = {"scenario-error", "not-run", "broken-check"}
# These two also pass on the findings of other checks: a root cause, or what is wrong after a restart.
RELAYING = ("black-holes", "restart")
NEEDED = {
    *(f"tests/checks/{file.name}" for file in Path(__file__).parent.glob("test_*.py")),
    "tests/workflows/sweep/test_workflow.py",
}


def mismatches(declared, given, complete):
    for name, codes in declared.items():
        if name not in RELAYING:
            yield from (f"{name} does not declare {code}" for code in sorted(given[name] - codes))
        if complete:
            yield from (f"no test makes {name} give {code}" for code in sorted(codes - given[name]))


class EmittedCodes:
    def __init__(self):
        self._pending, self._given, self._files = set(), defaultdict(set), set()
        self._ours, self._problems = registry.built_in_checks(), []
        call, result = registry.Check.__call__, judge.check_result

        def noting_call(check, *arguments, **keywords):
            verdict = call(check, *arguments, **keywords)
            if check in self._ours:
                self._pending.update((check.name, finding.code) for finding in verdict.findings)
            return verdict

        def noting_result(name, verdict):
            self._pending.update(("observation", each.code) for each in verdict.findings if each.code in JUDGES_OWN)
            return result(name, verdict)

        registry.Check.__call__, judge.check_result = noting_call, noting_result

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self):
        """The report carries the codes from a worker of a parallel run to its controller."""
        report = yield
        report.codes, self._pending = sorted(self._pending), set()
        return report

    def pytest_runtest_logreport(self, report):
        self._files.add(report.nodeid.partition("::")[0])
        for name, code in getattr(report, "codes", ()):
            self._given[name].add(code)

    def pytest_sessionfinish(self, session, exitstatus):
        config = session.config
        if hasattr(config, "workerinput") or exitstatus != pytest.ExitCode.OK:
            return
        narrowed = any(config.getoption(name, None) for name in ("keyword", "markexpr", "deselect", "lf", "setuponly"))
        complete = self._files >= NEEDED and not narrowed and not any("::" in each for each in config.args)
        self._problems = list(mismatches({each.name: set(each.codes) for each in self._ours}, self._given, complete))
        if self._problems:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter):
        for problem in self._problems:
            terminalreporter.write_line(f"FAILED {problem}", red=True)
