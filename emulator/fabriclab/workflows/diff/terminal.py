"""A diff for a person at a terminal: each cause with its config lines and its changes, and the verdict last."""

from rich.console import Group, RenderableType
from rich.text import Text

from ...common.text import counted
from ...reports.terminal import COLOURS, plain_table
from .model import Cause, Diff, Rating
from .text import cause_title, change_details, checked_text, edit_lines, notes, side_names, subject_text, verdict_text

_RATINGS = {Rating.REGRESSION: "bold red", Rating.UNSTABLE: "bold magenta", Rating.EXPECTED: "green"}
_SIGNS = {"-": "red", "+": "green", "@": "dim"}
_CHANGES_SHOWN = 20


def diff_view(diff: Diff) -> RenderableType:
    before, after = side_names(diff)
    parts: list[RenderableType] = [f"before  {before}", f"after   {after}"]
    for cause in diff.causes:
        parts += ["", Text(cause_title(cause, diff), "bold"), _cause(cause)]
    remarks = [*(Text(f"error: {error}", "magenta") for error in diff.errors), *map(Text, notes(diff))]
    parts += ["", *remarks] if remarks else []
    return Group(*parts, "", Text(checked_text(diff)), Text(verdict_text(diff), COLOURS[diff.status]))


def _cause(cause: Cause) -> RenderableType:
    lines = [Text(f"{sign} {text}", _SIGNS[sign]) for sign, text in edit_lines(cause)]
    table = plain_table("", "Change", "", "Before", "After")
    for column in table.columns[:2]:
        column.no_wrap = True
    for change in cause.changes[:_CHANGES_SHOWN]:
        subject = Text(subject_text(change))
        for label, text in change_details(change):
            subject.append(f"\n{label}: {text}", "dim")
        rating = Text(change.rating, _RATINGS.get(change.rating, "dim"))
        table.add_row(rating, change.kind, subject, change.before, change.after)
    more = cause.changes[_CHANGES_SHOWN:]
    return Group(
        *lines, table, *([f"and {counted(len(more), 'more change')}; --format json has them all"] if more else [])
    )
