"""Running users' checks. Whatever goes wrong in one is an error that names it."""

import sys
from dataclasses import replace

import pytest

from fabriclab.checks.judge import judge, judge_step
from fabriclab.checks.registry import Checks, check
from fabriclab.checks.waivers import require_known_codes
from fabriclab.labfile.load import load_lab
from fabriclab.model.errors import InputError
from fabriclab.model.intent import Waiver
from fabriclab.model.result import Finding, Severity, Status
from tests.builders import Net, clos, recording


def run(*functions, net=None, codes=None):
    """The run's status, and the baseline's results by name. The first function is called `mine`."""
    net = net or clos()
    checks = tuple(check("mine" + "2" * index, codes=codes)(each) for index, each in enumerate(functions))
    result = judge(recording(net.intent(), net.record()), Checks(checks))
    return result.status, {each.name: each for each in result.scenarios[0].steps[0].checks}


def three_uplinks(step):
    for route in step.routes("leaf1"):
        if route.protocol == "bgp" and len(route.next_hops) < 3:
            yield step.failure("too-narrow", f"{route.prefix} is too narrow", nodes=["leaf1"])


def test_a_check_passes_or_fails_the_run():
    status, results = run(three_uplinks, net=clos(spines=3))
    assert (status, results["mine"].status) == (Status.PASSED, Status.PASSED)
    status, results = run(three_uplinks)
    assert (status, results["mine"].status) == (Status.FAILED, Status.FAILED)
    assert results["mine"].findings[0] == Finding(
        "too-narrow", Severity.FAILURE, ("leaf1",), "10.1.2.0/24 is too narrow"
    )


@pytest.mark.parametrize(("method", "status"), [("failure", "failed"), ("error", "error"), ("warning", "passed")])
def test_a_returned_list_counts_as_yielded(method, status):
    assert run(lambda step: [getattr(step, method)("odd", "it is odd")])[0] == status


def test_it_runs_on_every_step_and_sees_the_one_before():
    @check("no-lost-routes")
    def no_lost_routes(step):
        if step.previous and len(step.routes("leaf1")) < len(step.previous.routes("leaf1")):
            yield step.failure("lost-route", f"leaf1 lost a route in {step.name}")

    extra = clos().route("leaf1", "10.9.0.0/16", type="blackhole")
    steps = recording(clos().intent(), extra.record(), clos().record(name="first"), clos().record(name="second"))
    results = judge(steps, Checks((no_lost_routes,))).scenarios[1].steps
    own = [next(each for each in step.checks if each.name == "no-lost-routes").status for step in results]
    assert own == [Status.FAILED, Status.PASSED]


def forgets_to_yield(step):
    step.failure("too-narrow", "it is too narrow")
    yield step.warning("odd", "it is odd")


def returns_from_a_generator(step):
    yield from ()
    return False


async def is_asynchronous(step):
    return []


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError


def raises_something_unprintable(step):
    raise Unprintable


def changes_the_lab(step):
    del step.nodes["leaf1"]


BROKEN = {
    "raises": (lambda step: [1 / 0], "ZeroDivisionError"),
    "exits with 0": (lambda step: sys.exit(0), "SystemExit: 0"),
    "skips as pytest does": (lambda step: pytest.skip("later"), "Skipped: later"),
    "raises something unprintable": (raises_something_unprintable, "Unprintable"),
    "takes no step": (lambda: [], "TypeError"),
    "returns nothing": (lambda step: None, "it returned None"),
    "returns False": (lambda step: False, "it returned False"),
    "returns True": (lambda step: True, "it returned True"),
    "returns empty text": (lambda step: "", "a value of type str"),
    "returns one finding": (lambda step: step.failure("too-narrow", "narrow"), "a value of type Finding"),
    "returns from a generator": (returns_from_a_generator, "and then returned False"),
    "is asynchronous": (is_asynchronous, "a value of type coroutine"),
    "yields text": (lambda step: ["too narrow"], "it yielded a value of type str"),
    "waives its own finding": (lambda step: [replace(step.failure("a", "b"), waived="so")], "did not make"),
    "forgets to yield": (forgets_to_yield, "made the failure 'too-narrow', and did not yield it"),
    "asks for a mistyped node": (lambda step: list(step.routes("laef1")), "did you mean 'leaf1'"),
    "blames a mistyped node": (lambda step: [step.warning("a", "b", nodes=["laef1"])], "did you mean 'leaf1'"),
    "gives nodes as text": (lambda step: [step.warning("a", "b", nodes="leaf1")], "take a list"),
    "gives text as a prefix": (lambda step: [step.warning("a", "b", prefixes=["default"])], "takes addresses"),
    "swaps code and message": (lambda step: [step.warning("too narrow", "a")], "cannot be a code"),
    "uses our code": (lambda step: [step.warning("loop", "a")], "'loop' is one of fabriclab's own"),
    "changes the lab": (changes_the_lab, "TypeError"),
}


@pytest.mark.parametrize(("function", "cause"), BROKEN.values(), ids=BROKEN)
def test_a_broken_check_is_an_error_that_names_it_and_harms_no_other(function, cause):
    status, results = run(function, three_uplinks, net=clos(spines=3))
    finding = results.pop("mine").findings[-1]
    assert (status, finding.code, finding.severity) == (Status.ERROR, "broken-check", Severity.ERROR)
    assert finding.message.startswith(f"the check mine did not finish, at {__file__}:")
    assert cause in finding.cause
    assert results.pop("mine2").status is Status.PASSED
    assert results == run(net=clos(spines=3))[1]


def test_findings_before_an_exception_stand_and_the_error_has_its_line():
    def half_way(step):
        yield step.failure("too-narrow", "it is too narrow")
        raise KeyError("leaf9")

    status, results = run(half_way)
    first, second = results["mine"].findings
    assert (status, first.code, second.cause) == (Status.FAILED, "too-narrow", "KeyError: 'leaf9'")
    assert second.message.endswith(f"{__file__}:{half_way.__code__.co_firstlineno + 2}")


def test_an_interrupt_still_ends_the_command():
    def interrupted(step):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(interrupted)


def test_an_undeclared_code_is_an_error():
    assert run(three_uplinks, codes=["too-narrow"])[0] is Status.FAILED
    status, results = run(three_uplinks, codes=["too-narow"])
    assert status is Status.ERROR
    assert "'too-narrow' is not among the `codes` that it declares" in results["mine"].findings[0].cause


def test_a_passing_check_does_not_make_a_pass_of_a_lab_with_nothing_to_check():
    net = Net("a b", waivers=(Waiver("nothing-to-check", "it is a sketch"),))
    assert run(lambda step: [], net=net)[0] is Status.ERROR
    record, checks = net.record(), Checks((check("mine")(lambda step: []),))
    assert judge_step(recording(net.intent(), record), None, record, checks).status is Status.SKIPPED


def test_what_a_check_prints_stays_off_standard_output(capsys):
    def talkative(step):
        print("looking")
        yield from ()

    assert run(talkative)[0] is Status.PASSED
    assert capsys.readouterr() == ("", "looking\n")


def test_secrets_and_control_characters_are_taken_out_of_its_text():
    text = "\x1b[2J neighbor a password hunter2"

    def leaky(step):
        yield step.failure("odd", text, cause=text, advice=text)
        raise ValueError(text)

    findings = run(leaky)[1]["mine"].findings
    assert repr(findings).count("\ufffd[2J neighbor a password (hidden)") == 4
    assert "hunter2" not in repr(findings)


def message_of(text):
    return run(lambda step: [step.failure("odd", text)])[1]["mine"].findings[0].message


def test_a_sentence_about_a_password_stays_whole():
    port = clos().intent().fabric.links[0].a
    sentences = [
        f"leaf1 has no password on {port.interface}",
        f"the key of {port} is shorter than 12 characters.",
        "leaf1 has no password, so anyone can reach it",
        "10.1.2.0/24 does not pass the filter on spine1 (to 10.0.0.1)",
        "authentication is missing between leaf1 and spine1",
    ]
    assert list(map(message_of, sentences)) == sentences


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("the password is hunter2", "the password is (hidden)"),
        ("the password on leaf1 is 'tiger lily', which is weak", "the password on leaf1 is (hidden) which is weak"),
        ("no password on leaf1, expected 123456", "no password on leaf1, expected (hidden)"),
        ("wrong password, found on:hunter2", "wrong password, found (hidden)"),
        ("password: hunter2 on leaf1", "password: (hidden)"),
        ("password 'on the other side'", "password (hidden)"),
        ("password leaf1", "password (hidden)"),
        ("the key is in https://admin:hunter2@example.com", "the key is in (hidden)"),
    ],
)
def test_a_secret_is_hidden_anywhere_after_its_keyword(text, shown):
    assert message_of(text) == shown


@pytest.mark.parametrize("codes", [None, ["too-narrow"]])
@pytest.mark.parametrize(("nodes", "status"), [((), "passed"), (("leaf1",), "passed"), (("leaf2",), "failed")])
def test_its_findings_can_be_waived(codes, nodes, status):
    net = clos(waivers=(Waiver("too-narrow", "two spines until March", nodes),))
    result, results = run(three_uplinks, net=net, codes=codes)
    assert result == status
    assert {each.waived for each in results["mine"].findings} == {
        "two spines until March" if status == "passed" else None
    }


def waivers_of(tmp_path, code):
    file = tmp_path / "lab.yml"
    file.write_text(f"version: 1\nname: lab\nfabric: {{kind: leaf-spine}}\nwaivers:\n- {{code: {code}, reason: so}}\n")
    return load_lab(str(file)).intent.waivers


def test_a_lab_loads_without_the_check_that_it_waives_but_does_not_pass(tmp_path):
    waivers = waivers_of(tmp_path, "too-narrow")
    with pytest.raises(InputError, match=r"lab.yml:5: no check has the code 'too-narrow'; .*--check"):
        require_known_codes(waivers, Checks())
    status, results = run(net=clos(waivers=waivers))
    (finding,) = results["waivers"].findings
    assert (status, finding.code) == (Status.ERROR, "unknown-waiver")
    assert finding.message.endswith("lab.yml:5")


def test_a_mistyped_waiver_of_a_users_code_is_named(tmp_path):
    waivers = waivers_of(tmp_path, "too-narow")
    with pytest.raises(InputError, match=r"lab.yml:5: .*did you mean 'too-narrow'"):
        require_known_codes(waivers, Checks((check("mine", codes=["too-narrow"])(three_uplinks),)))
    status, results = run(three_uplinks, net=clos(waivers=waivers))
    assert status is Status.FAILED
    assert "lab.yml:5) matched no finding" in results["waivers"].findings[0].message


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("no-ruote", "did you mean 'no-route'"),
        ("No_Route", "did you mean 'no-route'"),
        ("lop", "did you mean 'loop'"),
        ("two words", "no check has the code 'two words'"),
        ("broken-check", "broken-check cannot be waived"),
        ("unsettled", "unsettled cannot be waived"),
    ],
)
def test_a_lab_file_refuses_a_code_that_no_check_could_have(tmp_path, code, message):
    with pytest.raises(InputError, match=f"lab.yml:5: .*{message}"):
        waivers_of(tmp_path, code)
