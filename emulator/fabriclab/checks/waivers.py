"""Findings that the user has accepted, with a reason."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from fnmatch import fnmatchcase

from ..common.text import counted, listed
from ..model.errors import InputError
from ..model.intent import Waiver
from ..model.result import Finding, Severity
from . import registry
from .context import Verdict

# Any line can have these, so a waiver of the code alone would hide every later typing mistake.
_NEED_A_LINE = ("rejected-line", "failed-exec", "failed-setup", "undefined-policy", "untranslated")
# Earlier releases had these. Their waivers still load, and are reported as unused.
_RETIRED = ("vrf-not-modelled", "evpn-not-modelled")


def waived(verdict: Verdict, waivers: Sequence[Waiver]) -> Verdict:
    return replace(verdict, findings=tuple(waive(finding, waivers) for finding in verdict.findings))


def waive(finding: Finding, waivers: Sequence[Waiver]) -> Finding:
    """A waived finding stays in the report, as a warning. One about several lines needs a waiver for each."""
    covering = [next((each for each in waivers if _covers(each, finding, line)), None) for line in _lines(finding)]
    if not all(covering):
        return finding
    reasons = dict.fromkeys(waiver.reason for waiver in covering if waiver)
    return replace(finding, severity=Severity.WARNING, waived="; ".join(reasons))


@registry.check("waivers", codes=["unused-waiver", "unknown-waiver"])
def unused_waivers(waivers: Sequence[Waiver], findings: Iterable[Finding], checks: registry.Checks) -> Verdict:
    """Waivers that matched none of a run's findings. A stale waiver would hide the finding if it came back."""
    codes = {waiver.code for waiver in waivers}
    found = [(finding, line) for finding in findings if finding.code in codes for line in _lines(finding)]
    unused = tuple(_unused(waiver, checks) for waiver in waivers if not any(_covers(waiver, *each) for each in found))
    # Waivers say nothing about the lab, so they must not turn a run that checked nothing into a pass.
    return Verdict(0, f"{len(waivers) - len(unused)} of {counted(len(waivers), 'waiver')} used", unused)


def require_known_codes(waivers: Iterable[Waiver], checks: registry.Checks) -> None:
    """Refuse a mistyped waiver before the lab starts. Only the loaded checks can tell it from a user's code."""
    for waiver in waivers:
        if problem := _unknown_code(waiver.code, checks):
            raise InputError("; ".join(problem), waiver.location)


def _unknown_code(code: str, checks: registry.Checks) -> tuple[str, str] | None:
    """What is wrong, and what to try. While a user's check declares no codes, any code may be one of its own."""
    known = [*registry.waivable_codes(), *(each for check in checks.users for each in check.codes or ())]
    if code in known or code in _RETIRED or any(check.codes is None for check in checks.users):
        return None
    guess = "".join(f"; otherwise, did you mean {each!r}?" for each in get_close_matches(code, known, n=1))
    return f"no check has the code {code!r}", f"if it is from a check of your own, load that with --check{guess}"


def _unused(waiver: Waiver, checks: registry.Checks) -> Finding:
    if problem := _unknown_code(waiver.code, checks):
        message = f"{problem[0]}, which is waived{f' at {waiver.location}' if waiver.location else ''}"
        return Finding("unknown-waiver", Severity.ERROR, (), message, advice=problem[1])
    subject = f"the waiver of {waiver.code}{f' on {listed(waiver.nodes)}' if waiver.nodes else ''}"
    subject += f" ({waiver.location})" if waiver.location else ""
    if _lacks_line(waiver):
        message = f"{subject} names no line, so it covers nothing"
        advice = "add `line:` with the text of the line that you accept, in which `*` stands for any text"
    elif waiver.line:
        message = f"{subject} for `{waiver.line}` matched no finding"
        advice = "remove it, or correct it: `line` must match the whole line, and `*` stands for any text"
    else:
        message, advice = f"{subject} matched no finding", "remove it, or correct its code and nodes"
    return Finding("unused-waiver", Severity.WARNING, waiver.nodes, message, advice=advice)


def _lines(finding: Finding) -> Sequence[str | None]:
    return finding.lines or (None,)


def _lacks_line(waiver: Waiver) -> bool:
    """Whether the waiver needs a `line` and has none. A pattern of wildcards alone counts as none."""
    return waiver.code in _NEED_A_LINE and not any(map(str.isalnum, waiver.line or ""))


def _covers(waiver: Waiver, finding: Finding, line: str | None) -> bool:
    if waiver.code != finding.code or _lacks_line(waiver):
        return False
    if waiver.line and not (line and fnmatchcase(_spaced(line), _spaced(waiver.line).replace("[", "[[]"))):
        return False
    return not waiver.nodes or (bool(finding.nodes) and set(finding.nodes) <= set(waiver.nodes))


def _spaced(text: str) -> str:
    return " ".join(text.split())
