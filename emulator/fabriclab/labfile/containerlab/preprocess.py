"""What containerlab does to a topology's text before it reads the YAML."""

import re
from collections.abc import Mapping

from ...model.errors import InputError, Location

_VARIABLE = re.compile(
    r"\$(?:\$|(?P<bare>[A-Za-z_]\w*)|\{(?P<name>[A-Za-z_]\w*)(?:(?P<operator>:?[-=+])(?P<word>(?:\$\{\w+\}|[^}\n]){0,4096}+))?\})"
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


def substitute(text: str, environment: Mapping[str, str]) -> str:
    """Fill in environment variables. One that is unset and has no default stays as written."""

    def expand(match: re.Match[str]) -> str:
        if match[0] == "$$":
            return "$"
        value, operator = environment.get(match["bare"] or match["name"]), match["operator"]
        if not operator:
            return value or match[0]
        word = substitute(match["word"], environment)
        if operator.endswith("+"):
            return "" if value is None else word
        return word if value is None or (not value and operator.startswith(":")) else value

    return _VARIABLE.sub(expand, text)
