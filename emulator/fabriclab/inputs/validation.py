"""Validating a document against a pydantic model, with errors in the user's terms."""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from ..analysis.targets import require_known
from ..common.schema import NAME_PATTERN, KeyProblem, Section
from ..common.text import suggestion
from .document import Place

Model = TypeVar("Model", bound=BaseModel)

_EXPECTED = {
    "model_type": "keys and values",
    "model_attributes_type": "keys and values",
    "dict_type": "keys and values",
    "list_type": "a list",
    "tuple_type": "a list",
    "string_type": "text",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "float_type": "a number",
    "float_parsing": "a number",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
}


def validate(model: type[Model], place: Place) -> Model:
    try:
        with place.blamed():
            return model.model_validate(place.value)
    except ValidationError as error:
        # A union fails once for each of its branches. The branch that got furthest is the one that the user meant.
        problems = [(_place_of(details, place), details) for details in error.errors(include_url=False)]
        first = problems[0][0].keys
        related = [problem for problem in problems if problem[0].keys[: len(first)] == first]
        culprit, details = max(related, key=lambda problem: (len(problem[0].keys), problem[1]["type"] not in _EXPECTED))
        raise culprit.error(_cause(details)) from error


def _place_of(details: ErrorDetails, top: Place) -> Place:
    place = top.below(*details["loc"])
    if details["type"] == "missing":
        return replace(place, keys=top.below(*details["loc"][:-1]).keys)
    problem = details.get("ctx", {}).get("error")
    return place / problem.key if isinstance(problem, KeyProblem) else place


def _cause(details: ErrorDetails) -> str:
    kind, context, found = details["type"], details.get("ctx", {}), _describe(details["input"])
    if kind in _EXPECTED:
        return f"expected {_EXPECTED[kind]}, found {found}"
    if kind == "value_error":
        return str(context["error"])
    if kind == "missing":
        key = details["loc"][-1]
        return f"the key {key!r} is missing" if isinstance(key, str) else "the list is too short"
    if kind in ("literal_error", "enum"):
        choices = [choice.strip("'") for choice in re.split(", | or ", context["expected"])]
        return f"{found} is not allowed; {suggestion(str(details['input']), choices)}"
    if kind == "string_pattern_mismatch" and context["pattern"] == NAME_PATTERN:
        return f"{found} is not a name; start with a letter or digit, and use only those, '-', '_' and '.'"
    if kind in ("too_short", "too_long"):
        bound = f"at least {context['min_length']}" if kind == "too_short" else f"at most {context['max_length']}"
        return f"expected a list of {bound}"
    return f"{re.sub('^(Input|String|Value) ', '', details['msg'])}, found {found}"


def _describe(value: object) -> str:
    if value is None:
        return "nothing"
    if isinstance(value, dict):
        return "keys and values"
    if isinstance(value, list):
        return "a list"
    return repr(value if len(str(value)) <= 80 else f"{str(value)[:80]}...")


def known(what: str, name: str, names: Collection[str], place: Place) -> str:
    with place.blamed():
        require_known(what, name, names)
    return name


def given(section: Section, **resolved: Any) -> dict[str, Any]:
    """The fields that the file sets in a section, overridden by the values in `resolved`."""
    return {name: value for name, value in section if name in section.model_fields_set} | resolved
