"""The codes that fabriclab's own checks declare are those that they give."""

import json
import subprocess
import sys
from pathlib import Path

from fabriclab.checks.registry import built_in_checks, waivable_codes
from fabriclab.labfile.editor_schema import lab_file_schema

ROOT = Path(__file__).parents[2]
DECLARED = {check.name: set(check.codes) for check in built_in_checks()}
# These two also pass on the findings of other checks: a root cause, or what is wrong after a restart.
RELAYING = ("black-holes", "restart")
SWEEP = (
    "tests/workflows/sweep/test_workflow.py::test_a_lab_that_does_not_settle_stops_the_sweep_and_what_was_found_stands"
)
SLOW = "test_only_a_loss_that_cuts_off_others_is_one"


def test_the_editor_schema_offers_the_codes_that_can_be_waived():
    offered = lab_file_schema()["$defs"]["WaiverSection"]["properties"]["code"]["anyOf"][0]["enum"]
    assert offered == waivable_codes()
    assert {"loop", "single-point-of-failure"} <= set(offered)
    assert {"unsettled", "wrong-release", "broken-check"}.isdisjoint(offered)


def test_the_other_tests_make_each_check_give_exactly_the_codes_that_it_declares():
    plug_in = ["-p", "tests.checks.emitted_codes", "-p", "no:cacheprovider"]
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        *plug_in,
        "tests/checks",
        SWEEP,
        "--ignore",
        __file__,
        "-k",
        f"not {SLOW}",
    ]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
    emitted = json.loads(run.stdout.splitlines()[-1])
    every_code = set().union(*DECLARED.values())
    for name, declared in DECLARED.items():
        given = set(emitted.get(name, ()))
        assert declared - given == set(), f"no test makes {name} give these"
        assert given - (every_code if name in RELAYING else declared) == set(), f"{name} does not declare these"
