"""Loading a lab, its design or its generated files from a command's LAB argument and `--set` options.

The renderer is imported only for a lab that needs it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..importers.containerlab.reader import read_topology
from ..importers.setup_script import scripts_beside, with_setup
from ..inputs.document import Place, read_yaml
from ..inputs.folders import DiskFolder, MemoryFolder, read_path, text_of
from ..model.design import Design
from ..model.errors import InputError, Location
from ..model.fabric import Fabric
from ..model.lab import LabSpec
from ..model.lossless import Lossless
from ..model.recording import Problem
from ..model.scenario import StepSpec
from ..model.topology import NodeFile
from .lab import (
    ParsedLabFile,
    implied_lab_file,
    is_topology,
    lab_at_path,
    lab_of_switches,
    lab_with_topology,
    parse_lab_file,
)
from .locate import LAB_FILE_SUFFIX, bundled_paths, find_lab
from .lossless import read_lossless
from .scenarios import ScenarioContext, read_step

SETUP = "setup="


def load_lab(reference: str, overrides: Sequence[str] = ()) -> LabSpec:
    """Load a lab. A generated lab is written out and read back, so it runs exactly what `generate` would write."""
    lab, source = _read(find_lab(reference), overrides, to_run=True)
    if source.file.fabric is None:
        return lab
    from .writer import lab_files

    folder = MemoryFolder(lab_files(lab, source))
    written = parse_lab_file(folder.read(f"{lab.name}{LAB_FILE_SUFFIX}"))
    # Waivers and lossless settings keep their lines in the user's own file.
    own, lossless = {waiver: waiver for waiver in lab.intent.waivers}, lab.intent.lossless
    lab = lab_at_path(written, str(written.file.topology), folder)
    waivers = tuple(own.get(waiver, waiver) for waiver in lab.intent.waivers)
    intent = replace(lab.intent, waivers=waivers, lossless=lossless)
    return replace(lab, topology=replace(lab.topology, source=None), intent=intent)


def generate_files(reference: str, overrides: Sequence[str] = ()) -> dict[str, bytes]:
    """`<name>.clab.yml`, each node's files and `<name>.lab.yml`, by relative path."""
    from .writer import lab_files

    lab, source = _read(find_lab(reference), overrides)
    if lab.topology.setup:
        raise (source.place / "setup").error("`generate` cannot write out what a set-up script does")
    return lab_files(lab, source)


def load_cabling(reference: str, overrides: Sequence[str] = ()) -> Design | LabSpec:
    """What `plan` and `graph` start from: the whole of a generated design, or an imported lab with every node.

    Such a lab must not be run.
    """
    from .generated import design_with_domains

    path = find_lab(reference)
    if not is_topology(file := read_path(path)) and (source := parse_lab_file(file, overrides)).file.fabric is not None:
        return design_with_domains(source)
    return _read(path, overrides, every_node=True)[0]


def load_lossless(reference: str, overrides: Sequence[str], lab: Design | LabSpec) -> Lossless | None:
    """The lossless settings of what `load_cabling` gave."""
    from .generated import with_injector_nodes

    if isinstance(lab, LabSpec):
        return lab.intent.lossless
    source = parse_lab_file(read_path(find_lab(reference)), overrides)
    if source.file.lossless is None:
        return None
    return read_lossless(with_injector_nodes(lab, source), {}, source.file.lossless, source.place / "lossless")


def load_drawing(reference: str, overrides: Sequence[str] = ()) -> tuple[str, Fabric, tuple[Problem, ...]]:
    """A lab's name, all its nodes and links, and notes on those that a run would leave out."""
    from .generated import with_injector_nodes

    lab = load_cabling(reference, overrides)
    if isinstance(lab, LabSpec):
        return lab.name, lab.intent.fabric, lab.notes
    return lab.name, with_injector_nodes(lab, parse_lab_file(read_path(find_lab(reference)), overrides)), ()


def command_step(lab: LabSpec, step: dict[str, object], applied: Mapping[str, NodeFile] | None = None) -> StepSpec:
    """Read a command's action, given as the mapping of a scenario's step. Paths start at the current folder.

    `applied` has the configs that earlier steps put in force, which this step may append to.
    """
    context = ScenarioContext(lab.topology, lab.intent, DiskFolder(Path()))
    try:
        return read_step(Place(step, Location("")), context, lab.budget, applied or {})
    except InputError as error:
        raise InputError(error.cause, error.location if error.location != Location("") else None) from error


def bundled_labs() -> dict[str, str]:
    """The description of each bundled lab, by name."""
    documents = {name: read_yaml(text_of(read_path(path)), str(path)) for name, path in bundled_paths().items()}
    return {name: " ".join(document.value.get("description", "").split()) for name, document in documents.items()}


def json_schema() -> dict[str, Any]:
    from .editor_schema import lab_file_schema

    return lab_file_schema()


def _with_surroundings(lab: LabSpec, source: ParsedLabFile, root: Path, start: Path | None = None) -> LabSpec:
    """Add what lies beside a topology. `root` is its folder, and `start` the lab file's."""
    if (root / "host_vars").is_dir():
        from ..importers.containerlab.netlab_intent import with_netlab_intent

        lab = with_netlab_intent(lab, DiskFolder(root))
    if source.file.setup is None:
        return replace(lab, notes=(*lab.notes, *scripts_beside(root, lab.topology)))
    with (source.place / "setup").blamed():
        return replace(lab, topology=with_setup(lab.topology, lab.notes, root, (start or root) / source.file.setup))


def _read(
    path: Path, overrides: Sequence[str], to_run: bool = False, every_node: bool = False
) -> tuple[LabSpec, ParsedLabFile]:
    file, folder = read_path(path), DiskFolder(path.parent)
    if is_topology(file):
        has_setup = any(each.startswith(SETUP) for each in overrides)
        topology, notes = read_topology(file, folder, not every_node, has_setup=has_setup)
        source = implied_lab_file(topology.name, path, overrides)
        if source.file.topology != path.name:
            raise (source.place / "topology").error("name the other topology in place of this one")
        return _with_surroundings(lab_with_topology(source, topology, notes, folder), source, path.parent), source
    source = parse_lab_file(file, overrides)
    if source.file.topology is not None:
        lab = lab_at_path(source, source.file.topology, folder, not every_node)
        return _with_surroundings(lab, source, (path.parent / source.file.topology).parent, path.parent), source
    if source.file.configs is not None:
        return lab_of_switches(source, path.parent, not every_node), source
    from .generated import generated_lab

    return generated_lab(source, path.parent, to_run), source
