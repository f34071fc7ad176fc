"""The lab file's JSON Schema, which gives editors completion."""

import ast
import inspect
from itertools import pairwise
from textwrap import dedent
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core.core_schema import ModelSchema

from ..common.schema import Section
from ..render.policy import Policy
from ..topologies.family import installed_families, load_family
from .lab import LabFile


def lab_file_schema() -> dict[str, Any]:
    parameters = [load_family(point).parameters for point in installed_families().values()]
    models: list[type[Section]] = [LabFile, Policy, *parameters]
    references, schema = models_json_schema([(model, "validation") for model in models], schema_generator=_Described)
    top: dict[str, Any] = schema["$defs"].pop(LabFile.__name__)
    keys = top["properties"]
    keys["policy"] = {"description": keys["policy"]["description"], **references[Policy, "validation"]}
    keys["fabric"] = {
        "description": keys["fabric"]["description"],
        "required": ["kind"],
        "oneOf": [references[model, "validation"] for model in parameters],
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **top,
        "title": "fabriclab lab file",
        "oneOf": [{"required": ["fabric"]}, {"required": ["topology"]}],
        **schema,
    }


class _Described(GenerateJsonSchema):
    """Adds the fields' docstrings. pydantic's `use_attribute_docstrings` would slow the start of every command."""

    def model_schema(self, schema: ModelSchema) -> JsonSchemaValue:
        described, model = super().model_schema(schema), schema["cls"]
        for section in reversed([base for base in model.__mro__ if issubclass(base, Section)]):
            for name, text in _field_docstrings(section).items():
                described["properties"][model.model_fields[name].alias or name]["description"] = text
        return described


def _field_docstrings(section: type[Section]) -> dict[str, str]:
    definition: Any = ast.parse(dedent(inspect.getsource(section))).body[0]
    docstrings = {}
    for statements in pairwise(definition.body):
        match statements:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))) if name in section.model_fields:
                docstrings[name] = inspect.cleandoc(text)
    return docstrings
