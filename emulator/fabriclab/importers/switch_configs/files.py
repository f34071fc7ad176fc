"""Finding each switch's files in a folder. The path names the switch, and the content shows the dialect."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from typing import Literal

from ...inputs.folders import MAX_FILE_BYTES, DiskFolder, read_path
from ...model.errors import InputError
from ...model.topology import NodeFile
from ..frr_files import FRR_FOLDER, integrated
from .nvue import is_nvue
from .sonic import is_config_db

MAX_FILES = 20_000

Form = Literal["nvue", "config_db", "interfaces", "frr", "daemons"]

_SYSTEM_FOLDERS = {"etc", "frr", "network", "nvue.d", "sonic", "config", "configs"}
_ROLE = r"startup(?:[._-]config)?|running(?:[._-]config)?|config[._-]?db|interfaces|daemons|nvue|frr|config|commands"
_NAMED = re.compile(rf"(?:(?:{_ROLE})[._-])*(.+?)(?:[._-](?:{_ROLE}))*", re.IGNORECASE)
_SUFFIXES = (".yaml", ".yml", ".json", ".sh", ".txt", ".conf", ".cfg", ".nv", ".nvue", ".cmds", ".config")
_DAEMON_FILE = re.compile(r"(zebra|mgmtd|staticd|bgpd|ospf6?d|isisd|bfdd|pimd|pbrd|ripd|ripngd|vrrpd)\.conf")
# A Vagrantfile or a script may also hold such stanzas, further down.
_INTERFACES = re.compile(rb"(?i)(?:\xef\xbb\xbf)?(?:\s|#[^\r\n]*)*+(?:auto|iface|allow-\w+|source\S*)[ \t]+\S")
_FRR = re.compile(rb"(?mi)^[ \t]*(frr (version|defaults)|router (bgp|ospf6?|isis)\b|ip(v6)? (route|address) )")


@dataclass
class SwitchFiles:
    name: str
    files: dict[Form, NodeFile] = field(default_factory=dict)

    @property
    def main(self) -> NodeFile:
        return next(self.files[form] for form in ("nvue", "config_db", "interfaces", "frr") if form in self.files)

    @property
    def is_doubtful(self) -> bool:
        """Whether only its name, as with `lldp.conf`, made a file count as a router's config."""
        content = self.main.content
        return self.files.keys() == {"frr"} and bool(content.strip()) and not _FRR.search(content)


class TwoFormsError(InputError):
    """`choices` are the values of `configs` that each have every switch once."""

    def __init__(self, cause: str, choices: list[Path]) -> None:
        advice = f"name {' or '.join(repr(str(each)) for each in choices)} as the configs" if choices else "remove one"
        super().__init__(f"{cause}; {advice}")
        self.choices = choices


@dataclass(frozen=True)
class _Found:
    switch: str
    form: Form
    path: Path
    file: NodeFile


class ConfigFolder:
    """`path` is a folder, or a folder and a pattern for the names of its files, such as `configs/*.yaml`."""

    def __init__(self, path: Path) -> None:
        is_pattern = bool({*"*?"} & {*path.name})
        self.path, pattern = (path.parent, path.name) if is_pattern else (path, "*")
        if not os.path.isdir(self.path):  # noqa: PTH112  Path.is_dir raises on a name that is too long
            raise InputError(f"{self.path} is not a folder")
        self._paths = [each for each in files_below(self.path) if fnmatch(each.name, pattern)]
        self._found = [found for each in self._paths if (found := self._recognised(each))]
        if all(each.form == "daemons" for each in self._found):
            forms = "SWITCH.yaml, SWITCH.sh, SWITCH/config_db.json, SWITCH/frr.conf or SWITCH.conf"
            raise InputError(f"{path} holds no configs; name them {forms}")

    def switches(self) -> list[SwitchFiles]:
        if clash := _clash(self._found):
            first, second = clash
            raise TwoFormsError(f"both {first.path} and {second.path} would configure {first.switch}", self._choices())
        switches: dict[str, SwitchFiles] = {}
        parts: dict[str, dict[str, NodeFile]] = defaultdict(dict)
        for each in self._found:
            own = switches.setdefault(each.switch.lower(), SwitchFiles(each.switch))
            if _DAEMON_FILE.fullmatch(each.path.name):
                parts[own.name.lower()][f"{FRR_FOLDER}/{each.path.name}"] = each.file
            else:
                own.files[each.form] = each.file
        for name, files in parts.items():
            switches[name].files.setdefault("frr", next(iter(integrated(files).values())))
        return [each for _, each in sorted(switches.items()) if each.files.keys() - {"daemons"}]

    def unrecognised(self, device: str, is_switch: bool) -> Path | None:
        """A file in no dialect that is named as this device's config would be.

        A server may have a script or a YAML file of its own, so its file must also be placed as the configs are.
        """
        known = {each.path for each in self._found}
        shapes = {_shape(each.path, each.switch) for each in self._found if each.form != "daemons"}
        others = (path for path in self._paths if path not in known and device.lower() in str(path).lower())
        for path in others:
            is_named = is_switch and (owner := self._owner(path)) and owner[0].lower() == device.lower()
            if is_named or _shape(path, device) in shapes - {None}:
                read_path(path)  # It may only be too large.
                return path
        return None

    def _recognised(self, path: Path) -> _Found | None:
        if not (owner := self._owner(path)) or not path.is_file():
            return None
        switch, is_generic = owner
        if not is_generic and path.stat().st_size > MAX_FILE_BYTES:
            return None
        file = read_path(path)
        form = form_of(file, path.name.lower(), is_expected=is_generic or path.parent == self.path)
        return _Found(switch, form, path, file) if form else None

    def _owner(self, path: Path) -> tuple[str, bool] | None:
        """The switch whose config a file would be, and whether its name is generic, as frr.conf is."""
        *folders, name = path.relative_to(self.path).parts
        suffix = path.suffix.lower()
        stem = name[: -len(suffix)] if suffix in _SUFFIXES else name
        is_generic = bool(re.fullmatch(rf"(?i)(?:{_ROLE})(?:[._-](?:{_ROLE}))*", stem) or _DAEMON_FILE.fullmatch(name))
        if not is_generic and ({"etc", "interfaces.d"} & {*folders} or stem == "vtysh"):
            return None
        if suffix not in _SUFFIXES and suffix and not re.fullmatch(_ROLE, suffix[1:]):
            return None
        if is_generic:
            owners = [each for each in folders if each.lower() not in _SYSTEM_FOLDERS]
            return owners[-1] if owners else self.path.resolve().name, True
        return named[1] if (named := _NAMED.fullmatch(stem)) else stem, False

    def _choices(self) -> list[Path]:
        everyone = {each.switch.lower() for each in self._found}
        groups: dict[Path, list[_Found]] = defaultdict(list)
        for each in self._found:
            for parent in each.path.relative_to(self.path).parents[:-1]:
                groups[self.path / parent].append(each)
        for each in self._found:
            groups[self.path / f"*{each.path.suffix}"].append(each)
        whole = [
            path
            for path, own in groups.items()
            if {each.switch.lower() for each in own} == everyone and not _clash(own)
        ]
        folders = [path for path in whole if "*" not in path.name and path.parent not in whole]
        # NVUE's YAML is what a switch saves, so it comes before commands.
        return sorted(folders or whole, key=lambda path: (groups[path][0].path.suffix not in (".yaml", ".yml"), path))


def files_below(top: Path, depth: int = 12) -> Iterator[Path]:
    """Hidden files, editors' backups and folders that `generate` wrote, are left out."""
    count, seen = 0, set()
    for parent, folders, names in os.walk(top, followlinks=True):
        here = Path(parent)
        is_generated = here != top and any(
            name.replace(".clab.", ".lab.") in names for name in names if ".clab." in name
        )
        if is_generated or here.resolve() in seen:
            folders.clear()
            continue
        seen.add(here.resolve())
        is_deepest = len(here.parts) - len(top.parts) >= depth
        folders[:] = [] if is_deepest else sorted(name for name in folders if not name.startswith("."))
        if (count := count + len(names)) > MAX_FILES:
            raise InputError(f"{top} holds more than the limit of {MAX_FILES:,} files; name the folder of the configs")
        yield from (here / name for name in sorted(names) if name[0] not in ".#" and name[-1] != "~")


def beside(file: NodeFile) -> DiskFolder:
    return DiskFolder(Path(file.source).parent)


def form_of(file: NodeFile, name: str, is_expected: bool) -> Form | None:
    """`is_expected` says that a file which ends in .conf is a config here, whatever it holds."""
    if "daemons" in re.split(r"[._-]", name):
        return None if name.endswith(".conf") else "daemons"
    if is_config_db(file) or re.search(r"config_?db.*\.json$", name):
        return "config_db"
    if is_nvue(file) or re.fullmatch(r"startup\.ya?ml", name):
        return "nvue"
    if name.endswith((".sh", ".yaml", ".yml", ".json")):
        return None
    if (_INTERFACES.match(file.content) and b"iface" in file.content.lower()) or "interfaces" in name.split("."):
        return "interfaces"
    is_frr = (is_expected and name.endswith((".conf", ".cfg"))) or _FRR.search(file.content)
    return "frr" if is_frr else None


def _clash(found: list[_Found]) -> tuple[_Found, _Found] | None:
    seen: dict[tuple[str, str], _Found] = {}
    for each in found:
        part = each.path.name if _DAEMON_FILE.fullmatch(each.path.name) else each.form.replace("config_db", "nvue")
        if (first := seen.setdefault((each.switch.lower(), part), each)) is not each:
            return first, each
    return None


def _shape(path: Path, switch: str) -> tuple[str, ...] | None:
    found = re.fullmatch(rf"(.*(?<![a-z0-9])){re.escape(switch.lower())}((?![a-z0-9]).*)", str(path).lower())
    return found.groups() if found else None
