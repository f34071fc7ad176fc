"""Running a user's check. Whatever goes wrong in it becomes an error that names it, and never a pass."""

from collections.abc import Iterator
from dataclasses import replace
from inspect import iscoroutine

from ..common.prose import hide_in_prose
from ..common.text import printable, suggestion
from ..model.errors import InputError
from ..model.result import Finding, Severity
from .context import StepContext, Verdict
from .registry import WORD, AnyCheck, code_clash, describe_exception, last_line_in, printing_to_stderr
from .step import Step, findings_made

BROKEN_CHECK = "broken-check"


def run_user_check(check: AnyCheck, context: StepContext, *, may_pass: bool) -> Verdict:
    """Each check gets a view of its own, so nothing that it does to the view reaches another check.

    `may_pass` is false where fabriclab's own checks had nothing to examine. A user's check that finds nothing in such
    a lab must not turn it into a pass.
    """
    step = Step(context.recording, context.previous, context.record)
    findings: list[Finding] = []
    try:
        with printing_to_stderr():
            for finding in _findings(check, step):
                findings.append(finding)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        return Verdict(0, "the check did not finish", (*_cleaned(findings, step), _broken(check, error)))
    summary = "your own check" if may_pass else "your own check, on a lab with nothing else to check"
    return Verdict(int(may_pass), summary, _cleaned(findings, step))


def _findings(check: AnyCheck, step: Step) -> Iterator[Finding]:
    made = findings_made(step)
    identities: set[int] = set()
    yielded: set[Severity] = set()
    for finding in _results(check(step)):
        identities.update(map(id, made[len(identities) :]))
        if not isinstance(finding, Finding) or id(finding) not in identities:
            raise InputError(f"it yielded {_kind_of(finding)} that step.failure, warning or error did not make")
        _require_own_code(check, finding.code)
        yielded.add(finding.severity)
        yield finding
    forgotten = [each for each in made if each.severity is not Severity.WARNING]
    if forgotten and yielded <= {Severity.WARNING}:
        raise InputError(f"it made the {forgotten[0].severity} {forgotten[0].code!r}, and did not yield it")


def _results(returned: object) -> Iterator[object]:
    """A function that returns None or True may have forgotten to report, so only a list of findings counts."""
    if iscoroutine(returned):
        returned.close()
    if not isinstance(returned, Iterator | list | tuple):
        raise InputError(f"it returned {_kind_of(returned)}; a check yields its findings, or returns a list of them")
    at_the_end = yield from returned  # type: ignore[func-returns-value]
    if at_the_end not in (None, [], ()):
        raise InputError(f"it yields, and then returned {_kind_of(at_the_end)}; yield each finding")


def _kind_of(value: object) -> str:
    return repr(value) if value is None or isinstance(value, bool) else f"a value of type {type(value).__name__}"


def _require_own_code(check: AnyCheck, code: str) -> None:
    if not WORD.fullmatch(code):
        raise InputError(f"{code[:80]!r} cannot be a code: give up to 64 letters, digits and hyphens, then the message")
    if clash := code_clash(code):
        raise InputError(clash)
    if check.codes is not None and code not in check.codes:
        advice = suggestion(code, check.codes) if check.codes else "add it"
        raise InputError(f"the code {code!r} is not among the `codes` that it declares; {advice}")


def _broken(check: AnyCheck, error: BaseException) -> Finding:
    start = check.location
    location = last_line_in(start.file, error) or start if start else None
    message = f"the check {check.name} did not finish{f', at {location}' if location else ''}"
    advice = "correct the check; until then, it says nothing about the lab"
    return Finding(BROKEN_CHECK, Severity.ERROR, (), printable(message), cause=describe_exception(error), advice=advice)


def _cleaned(findings: list[Finding], step: Step) -> tuple[Finding, ...]:
    """The recording has no secrets, but a check can read files and the environment."""
    if not findings:
        return ()
    ports = (port for link in step.links for port in link.ports)
    names = {*step.nodes, *(name for port in ports for name in (port.interface, str(port)))}

    def clean(text: str) -> str:
        return printable(hide_in_prose(text, names))

    return tuple(
        replace(
            each,
            message=clean(each.message),
            cause=each.cause and clean(each.cause),
            advice=each.advice and clean(each.advice),
        )
        for each in dict.fromkeys(findings)
    )
