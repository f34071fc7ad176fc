"""Building blocks for the sections of a lab file."""

import re
from functools import cache
from typing import Annotated, Any, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    PlainSerializer,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import CoreSchema

from .prefix_range import parse_prefix, parse_range
from .text import suggestion
from .units import format_duration, format_share, format_speed, parse_duration, parse_share, parse_speed

# What containerlab accepts, and what is safe as one word in a config or a command.
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]*$"
_WELL_KNOWN_COMMUNITIES = ("no-export", "no-advertise", "local-AS", "graceful-shutdown", "blackhole", "no-peer")


class KeyProblem(ValueError):
    """Raised by a section's validator to blame one of its keys, whose line the message then gives."""

    def __init__(self, cause: str, key: str) -> None:
        super().__init__(cause)
        self.key = key


class FailingFast(BaseModel):
    """Stops at the first wrong entry of a list or mapping. pydantic would keep an error for each, some 1 KiB apiece."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, defer_build=True)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: type[BaseModel], handler: GetCoreSchemaHandler) -> CoreSchema:
        schema = handler(source)
        _fail_fast(schema)
        return schema


def _fail_fast(schema: Any) -> None:
    if isinstance(schema, list):
        for item in schema:
            _fail_fast(item)
    elif isinstance(schema, dict):
        if schema.get("type") in ("list", "tuple", "dict"):
            schema["fail_fast"] = True
        for key in ("schema", "choices", "items_schema", "values_schema"):
            _fail_fast(schema.get(key))
        _fail_fast([*schema.get("fields", {}).values()])


class Section(FailingFast):
    """A mapping that refuses unknown keys. Field docstrings become the JSON Schema's descriptions."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        fields = _takes_null(cls)
        for key in data:
            if key not in fields:
                raise KeyProblem(f"unknown key {key!r}; {suggestion(str(key), fields)}", key)
        # A key whose entries are all commented out has no value, and means what leaving it out means.
        return {key: value for key, value in data.items() if value is not None or fields[key]}


@cache
def _takes_null(section: type[Section]) -> dict[str, bool]:
    """For each key of the section, whether null is a valid value."""
    fields = section.model_fields.items()
    return {field.alias or name: type(None) in get_args(field.annotation) for name, field in fields}


def _community(text: str) -> str:
    for name in _WELL_KNOWN_COMMUNITIES:
        if text.lower() == name.lower():
            return name
    if re.fullmatch(r"[0-9]{1,10}(:[0-9]{1,10}){1,2}", text):
        parts = [int(part) for part in text.split(":")]
        if max(parts) < (2**16 if len(parts) == 2 else 2**32):
            return ":".join(map(str, parts))
    raise ValueError(
        f"{text!r} is not a community; write two numbers up to 65535 (65000:100), three for a large community, "
        f"or one of {', '.join(_WELL_KNOWN_COMMUNITIES)}"
    )


Speed = Annotated[
    int,
    Field(gt=0),
    BeforeValidator(lambda value: parse_speed(str(value))),
    PlainSerializer(format_speed),
    WithJsonSchema({"type": "string", "examples": ["400G", "3.2 Tbps"]}),
]

# In milliseconds.
Duration = Annotated[
    float,
    BeforeValidator(lambda value: parse_duration(str(value))),
    PlainSerializer(format_duration),
    WithJsonSchema({"anyOf": [{"type": "string"}, {"const": 0}], "examples": ["250ms", "2s"]}),
]

Share = Annotated[
    float,
    BeforeValidator(lambda value: parse_share(str(value))),
    PlainSerializer(format_share),
    WithJsonSchema({"type": ["string", "number"], "examples": ["25%"]}),
]

Name = Annotated[str, Field(pattern=NAME_PATTERN, max_length=60)]
Asn = Annotated[int, Field(ge=1, lt=2**32)]
Prefix = Annotated[str, AfterValidator(lambda text: str(parse_prefix(text)))]
PrefixOrRange = Annotated[str, AfterValidator(lambda text: str(parse_range(text)))]
Community = Annotated[str, AfterValidator(_community)]
