"""Building blocks for the sections of a lab file."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, WithJsonSchema

from .units import format_speed, parse_speed


class Section(BaseModel):
    """A mapping that refuses unknown keys. Field docstrings become the JSON Schema's descriptions."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


Speed = Annotated[
    int,
    Field(gt=0),
    BeforeValidator(lambda value: parse_speed(str(value))),
    PlainSerializer(format_speed),
    WithJsonSchema({"type": "string", "examples": ["400G", "3.2 Tbps"]}),
]

# What containerlab accepts, and what is safe as one word in a config or a command.
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$", max_length=60)]
