"""A pytest plug-in that prints, as JSON, the codes that each check gave while the tests ran."""

import json
from collections import defaultdict

from fabriclab.checks import judge, registry

EMITTED = defaultdict(set)
JUDGES_OWN = {"scenario-error", "not-run", "broken-check"}


def pytest_configure():
    call, result = registry.Check.__call__, judge.check_result

    def noted(name, verdict, only=None):
        codes = {finding.code for finding in getattr(verdict, "findings", ())}
        EMITTED[name] |= codes & only if only else codes
        return verdict

    registry.Check.__call__ = lambda check, *arguments: noted(check.name, call(check, *arguments))
    # The judge and the sweep add these of `observation`'s codes themselves.
    judge.check_result = lambda name, verdict: result(name, noted("observation", verdict, JUDGES_OWN))


def pytest_unconfigure():
    print(json.dumps(EMITTED, default=sorted))
