"""What containerlab does to a topology's text before it reads the YAML."""

import re
from collections.abc import Mapping

from ...model.errors import InputError, Location

MAX_VARIABLES = 50_000

_VARIABLE = re.compile(
    r"\$\$|\$(?!_\b)(?P<bare>[A-Za-z_]\w*)"
    r"|\$\{(?P<name>[A-Za-z_]\w*+)(?:(?P<operator>:?[-=+])(?P<word>(?:[^}\n$]|\$\{\w++\}|\$(?!\{))*+))?\}"
)
# A comment that only mentions a value renders to a comment.
_TEMPLATE = re.compile(r"^(?![ \t]*#).*\{\{|\{\{-? *(?:range|if|with|define|template)\b", re.MULTILINE)


def refuse_template(text: str, file: str) -> None:
    if match := _TEMPLATE.search(text):
        raise InputError(
            "this topology is a Go template, which fabriclab does not render; write it out with "
            "`containerlab deploy --dry-run --export-rendered FILE`, and use that file",
            Location(file, text.count("\n", 0, match.start()) + 1),
        )


def refuse_too_many_variables(text: str, file: str) -> None:
    if text.count("$") > MAX_VARIABLES:
        raise InputError(f"this topology has more than the limit of {MAX_VARIABLES:,} `$` signs", Location(file))


def substitute(text: str, environment: Mapping[str, str]) -> str:
    """Fill in environment variables. One with no value and no default stays a variable, without its braces."""

    def expand(match: re.Match[str]) -> str:
        if match[0] == "$$":
            return "$"
        name, operator = match["bare"] or match["name"], match["operator"] or ""
        value = environment.get(name)
        if operator.endswith("+"):
            return "" if value is None else substitute(match["word"], environment)
        if operator and (value is None or (not value and operator.startswith(":"))):
            return substitute(match["word"], environment)
        return value or f"${name}"

    return _VARIABLE.sub(expand, text)
