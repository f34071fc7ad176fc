"""The lab file's JSON Schema, which gives editors completion."""

from typing import Any

from pydantic.json_schema import models_json_schema

from ..model.schema import Section
from ..render.policy import Policy
from ..topologies.registry import families
from .sections.lab import LabFile


def lab_file_schema() -> dict[str, Any]:
    parameters = [family.parameters for family in families().values()]
    models: list[type[Section]] = [LabFile, Policy, *parameters]
    references, schema = models_json_schema([(model, "validation") for model in models])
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
