"""A pytest plug-in that prints, as JSON, the codes that each check gave while the tests ran."""

import json
from collections import defaultdict

from fabriclab.checks import judge, registry

EMITTED = defaultdict(set)


def pytest_configure():
    call, result = registry.Check.__call__, judge.check_result

    def noted(name, verdict):
        EMITTED[name].update(finding.code for finding in getattr(verdict, "findings", ()))
        return verdict

    registry.Check.__call__ = lambda check, *arguments: noted(check.name, call(check, *arguments))
    judge.check_result = lambda name, verdict: result(name, noted(name, verdict))


def pytest_unconfigure():
    print(json.dumps(EMITTED, default=sorted))
