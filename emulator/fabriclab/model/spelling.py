"""What to offer in place of a misspelt word."""

from collections.abc import Iterable
from difflib import get_close_matches


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The nearest valid word, or else some of them."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    if nearest := get_close_matches(word[:100].lower(), by_lower_case, n=1):
        return f"did you mean {by_lower_case[nearest[0]]!r}?"
    return f"choose from {', '.join(list(by_lower_case.values())[:24])}"
