"""`PATH@REVISION`: a lab or a file as git has it. The user's work tree and index are not touched."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ..inputs.folders import read_path
from ..model.errors import InputError, Location, Origin
from ..model.lab import LabSpec
from ..model.topology import NodeFile
from .lab import is_topology, parse_lab_file
from .load import SETUP, load_lab
from .locate import find_lab


@dataclass(frozen=True)
class Checkout:
    path: Path
    """The lab or file, inside a temporary copy of the whole revision."""
    root: Path
    revision: str
    work_tree: Path

    def named(self, text: str) -> str:
        """Replace the temporary folder in a path or a message with `REVISION:`."""
        return text.replace(f"{self.root}/", f"{self.revision}:")

    def load(self, overrides: Sequence[str]) -> LabSpec:
        # --setup names the script in the work tree, and the revision has its own.
        overrides = [each.replace(f'{SETUP}"{self.work_tree}/', f'{SETUP}"{self.root}/') for each in overrides]
        lab = load_lab(str(self.path), overrides)
        bound = (Path(file.source) for node in lab.topology.nodes.values() for file in node.files.values())
        for source in (*bound, *self._other_inputs(overrides)):
            real = source.resolve()
            if source.is_absolute() and real.is_relative_to(self.work_tree) and not real.is_relative_to(self.root):
                cause = f"the lab at {self.revision} reads {real} from the work tree, so a change to it would not show"
                raise InputError(f"{cause}; name it by a relative path")
        nodes = {
            name: replace(
                node,
                settings={setting: self._origin(origin) for setting, origin in node.settings.items()},
                files={at: self._renamed(file) for at, file in node.files.items()},
                exec=tuple(
                    replace(x, location=self._at(x.location), origin=x.origin and self._origin(x.origin))
                    for x in node.exec
                ),
            )
            for name, node in lab.topology.nodes.items()
        }
        if setup := lab.topology.setup:
            setup = replace(setup, files={name: self._renamed(file) for name, file in setup.files.items()})
        notes = (replace(each, cause=self.named(each.cause), location=self._at(each.location)) for each in lab.notes)
        return replace(lab, topology=replace(lab.topology, nodes=nodes, setup=setup), notes=tuple(notes))

    def _at(self, location: Location | None) -> Location | None:
        return location and replace(location, file=self.named(location.file))

    def _origin(self, origin: Origin) -> Origin:
        return replace(origin, file=self.named(origin.file))

    def _renamed(self, file: NodeFile) -> NodeFile:
        """Its lines need not be those of the work tree, so it has no path there."""
        parts = (replace(part, source=self.named(part.source), repository_path=None) for part in file.parts)
        origins = tuple(map(self._origin, file.origins))
        return replace(file, source=self.named(file.source), parts=tuple(parts), origins=origins)

    def _other_inputs(self, overrides: Sequence[str]) -> list[Path]:
        """What the lab reads, besides its nodes' files."""
        path = find_lab(str(self.path))
        if is_topology(file := read_path(path)):
            return []
        lab = parse_lab_file(file, overrides).file
        return [path.parent / str(each) for each in (lab.policy.get("templates"), lab.cabling) if each]


def load_lab_at(reference: str, overrides: Sequence[str]) -> LabSpec:
    if not (at := split_revision(reference)):
        return load_lab(reference, overrides)
    with checked_out(*at) as checkout:
        return checkout.load(overrides)


def split_revision(reference: str) -> tuple[str, str] | None:
    """Split PATH@REVISION, unless the whole text is an existing path. Either part may contain `@`, as in `main@{1}`."""
    if "@" not in reference or os.path.lexists(reference):
        return None
    cuts = [index for index, letter in enumerate(reference) if letter == "@"]
    cut = next((index for index in reversed(cuts) if os.path.lexists(reference[:index])), cuts[0])
    return reference[:cut], reference[cut + 1 :]


@contextmanager
def checked_out(name: str, revision: str) -> Iterator[Checkout]:
    path = Path(name).resolve()
    folder = next(each for each in (path, *path.parents) if each.is_dir())
    top = Path(_git(folder, f"{name} is not in a git repository", "rev-parse", "--show-toplevel"))
    unknown = f"git knows no revision {revision!r} in {top}; a shallow clone may have to fetch it"
    tree = _git(top, unknown, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{tree}}")
    with TemporaryDirectory(prefix="fabriclab-") as temporary:
        root, index = Path(temporary, "tree").resolve(), f"{temporary}/index"
        for words in (("read-tree", tree), ("checkout-index", "--all", f"--prefix={root}/")):
            _git(top, f"git cannot check out {revision}", *words, GIT_INDEX_FILE=index)
        checkout = Checkout(root / path.relative_to(top), root, revision, top)
        if not checkout.path.exists():
            raise InputError(f"revision {revision} has no {path.relative_to(top)}")
        try:
            yield checkout
        except InputError as error:
            raise InputError(checkout.named(str(error))) from error


def _git(folder: Path, failure: str, *words: str, **environment: str) -> str:
    try:
        done = subprocess.run(["git", *words], cwd=folder, env=os.environ | environment, capture_output=True, text=True)
    except FileNotFoundError as error:
        raise InputError("PATH@REVISION needs git, which is not installed") from error
    if done.returncode:
        said = done.stderr.strip().partition("\n")[0]
        raise InputError(f"{failure} ({said})" if said else failure)
    return done.stdout.rstrip("\n")
