"""A lab file, read and held to the schema."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..model.errors import Location
from ..model.topology import NodeFile
from .document import Mapping, Place, mapping
from .folders import text_of
from .overrides import apply_overrides
from .sections.lab import VERSION, LabFile
from .validation import validate
from .yaml_reader import read_yaml

_INLINE_TOPOLOGY = re.compile(r"""(?:^|[{,]) *["']?topology["']? *:[ \t]*(?:#.*)?(?:$|\{)""", re.MULTILINE)


@dataclass(frozen=True)
class Source:
    file: LabFile
    place: Place


def is_topology(file: NodeFile) -> bool:
    """Told from the text, because a topology may be a template and not yet YAML."""
    text = text_of(file)
    if re.search(r"^(version|fabric) *:", text, re.MULTILINE):
        return False
    return ".clab." in Path(file.source).name or bool(_INLINE_TOPOLOGY.search(text))


def parse_lab_file(file: NodeFile, overrides: Sequence[str] = ()) -> Source:
    document = read_yaml(text_of(file), file.source)
    if not isinstance(document.value, Mapping):
        raise document.error("this is not a lab file or a containerlab topology; `fabriclab init` writes a lab file")
    return _validated(apply_overrides(document, overrides))


def implied_lab_file(name: str, topology: Path, overrides: Sequence[str]) -> Source:
    """The lab file that a topology has when it is used by itself."""
    location = Location(str(topology))
    top = mapping({"version": VERSION, "name": name, "topology": topology.name}, location)
    return _validated(apply_overrides(Place(top, location), overrides))


def _validated(document: Place) -> Source:
    version = document / "version"
    if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", str(version.value)) and float(version.value) > VERSION:
        raise version.error(
            f"this file is of version {version.value}, and this fabriclab reads version {VERSION}; upgrade fabriclab"
        )
    if "version" not in document.value and not any(key.lower().startswith("ver") for key in document.value):
        raise document.error(f"the key 'version' is missing; start the file with `version: {VERSION}`")
    return Source(validate(LabFile, document), document)
