"""The labels in which `generate` keeps what it knew of a translated switch, so that its copy gets the same verdict."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from ...common.secrets import hide_secrets
from ...model.errors import Location
from ...model.recording import Problem
from ...model.topology import NodeSpec, Topology
from .schema import InheritedNode

_SYSTEM, _FINDING = "fabriclab.system", "fabriclab.finding."


class _Finding(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    kind: Literal[
        "untranslated", "not-emulated", "skipped", "speed-mismatch", "pair-mismatch", "wrong-vlan", "odd-vlan",
        "missing-cable",
    ]  # fmt: skip
    node: str = ""
    cause: str = ""
    text: str = ""
    setting: str = ""
    file: str = ""
    line: int | None = None


def labels_of(topology: Topology, notes: tuple[Problem, ...]) -> dict[str, dict[str, str]]:
    """By node. A note on the whole lab, or on a node that was left out, goes to the first."""
    labels: dict[str, dict[str, str]] = defaultdict(dict)
    for name, node in topology.nodes.items():
        labels[name] |= {_SYSTEM: node.system} if node.system else {}
    # The others are about the files around the topology, and are found again.
    kept = (each for each in notes if each.kind not in ("management-route", "unused-setup"))
    for number, note in enumerate(kept, 1):
        fields: dict[str, object] = {"kind": note.kind, "node": note.node, "cause": note.cause, "setting": note.setting}
        fields["text"] = hide_secrets(note.text) if note.node else note.text
        fields |= {"file": note.location.file, "line": note.location.line} if note.location else {}
        holder = note.node if note.node in topology.nodes else next(iter(topology.nodes))
        labels[holder][f"{_FINDING}{number}"] = json.dumps({key: value for key, value in fields.items() if value})
    return labels


def with_labels(spec: NodeSpec, node: InheritedNode, notes: list[Problem]) -> NodeSpec:
    labels = node.merged("labels")
    notes += _notes(node, labels)
    return replace(spec, system=str(labels.get(_SYSTEM) or spec.system))


def _notes(node: InheritedNode, labels: dict[str, object]) -> Iterator[Problem]:
    for key in (each for each in labels if each.startswith(_FINDING)):
        try:
            found = _Finding.model_validate_json(str(labels[key]))
        except ValidationError:
            raise node.refusal(
                f"has a label {key} that is not as `generate` wrote it; generate the lab again"
            ) from None
        location = Location(found.file, found.line) if found.file else None
        yield Problem(found.kind, found.node, found.cause, found.text, location, setting=found.setting)
