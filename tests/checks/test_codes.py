"""The codes that fabriclab's own checks declare. `emitted_codes.py` compares them with those that the checks give."""

from fabriclab.checks.registry import waivable_codes
from fabriclab.labfile.editor_schema import lab_file_schema
from tests.checks.emitted_codes import mismatches


def test_the_editor_schema_offers_the_codes_that_can_be_waived():
    offered = lab_file_schema()["$defs"]["WaiverSection"]["properties"]["code"]["anyOf"][0]["enum"]
    assert offered == waivable_codes()
    assert {"loop", "single-point-of-failure"} <= set(offered)
    assert {"unsettled", "wrong-release", "broken-check"}.isdisjoint(offered)


def test_an_undeclared_code_fails_any_run_and_one_never_given_fails_a_complete_run():
    declared, given = {"loops": {"loop", "rare"}}, {"loops": {"loop", "new"}}
    assert list(mismatches(declared, given, complete=False)) == ["loops does not declare new"]
    assert list(mismatches(declared, given, complete=True))[1:] == ["no test makes loops give rare"]
