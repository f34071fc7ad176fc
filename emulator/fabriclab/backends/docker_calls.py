"""What the `docker` and `containerlab` commands of a set-up script mean for the lab's nodes."""

import getopt
import posixpath
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

from ..common.secrets import hide_secrets
from ..common.text import suggestion
from ..model.errors import Location
from ..model.recording import Problem
from ..model.topology import Topology
from .exec_lines import SetupCall
from .node import BaseNode
from .processes import Finished

LAB_FOLDER = "/lab"
"""Where the script has its copy of the lab's folder."""

_EXEC_OPTIONS = "itde:u:w:", ["interactive", "tty", "detach", "privileged", "env=", "user=", "workdir="]
_COPY_OPTIONS = "aqL", ["archive", "quiet", "follow-link"]
_LIST_OPTIONS = "aqf:", ["all", "quiet", "no-trunc", "filter=", "format="]
_NO_EFFECT = {
    "docker": ("pull", "build", "buildx", "image", "images", "tag", "load", "info", "version", "--version", "logs"),
    "clab": ("deploy", "dep", "redeploy", "destroy", "des", "inspect", "ins", "graph", "version", "save"),
}
_STATE = {"{{.State.Running}}": b"true\n", "{{.State.Status}}": b"running\n"}
_ALL_COLUMNS = "table {{.ID}}   {{.Image}}   {{.Status}}   {{.Names}}"
_FIELD = re.compile(r"{{ *\.(\w+) *}}")
_PACK = 'cd "$0" && cd "$1" && exec tar -chf - "./$2"'
_UNPACK = 'cd "$0" && t=$(mktemp -d) && tar -xof - -C "$t" && cp -Rp "$t/$1" "$2"; s=$?; rm -rf "$t"; exit $s'


class _Refused(Exception):
    """A call that cannot be performed, and why."""


class Docker:
    def __init__(self, topology: Topology, nodes: Mapping[str, BaseNode], caller: BaseNode) -> None:
        """`caller` has the script's own files."""
        self._nodes = {topology.container_prefix + name: node for name, node in nodes.items()}
        skipped = topology.setup.skipped if topology.setup else ()
        self._skipped = {topology.container_prefix + name for name in skipped}
        self._files = topology.setup.files if topology.setup else {}
        self._lab, self._caller = topology.name, caller
        self._refusals: dict[Location, Problem] = {}

    @property
    def problems(self) -> list[Problem]:
        """The calls that reached no node: the first of each line."""
        return sorted(self._refusals.values(), key=lambda each: (each.location and each.location.line) or 0)

    def perform(self, words: Sequence[str], stdin: bytes, folder: str, place: Location) -> Finished:
        """`words` begin with the program's name, and `folder` is the caller's working folder."""
        program, *rest = words
        verb, *arguments = rest[1:] if rest[:1] == ["container"] and rest[1:] else rest or ["version"]
        try:
            if program != "docker":
                return self._containerlab(rest)
            match verb:
                case "exec":
                    return self._exec(arguments, stdin, place)
                case "cp":
                    return self._copy(arguments, folder, place)
                case "ps" | "ls":
                    return self._list(arguments)
                case "inspect":
                    return self._inspect(arguments)
            if verb in _NO_EFFECT["docker"]:
                return Finished(0)
            raise _Refused("a set-up script can use `docker exec`, `docker cp` and `docker ps`")
        except (_Refused, getopt.GetoptError) as error:
            # The options of these often hold a password.
            shown = words[:2] if verb in ("login", "run", "create") else words
            text = hide_secrets(shlex.join(shown))
            self._refusals.setdefault(place, Problem("failed-setup", "", str(error), text, place))
            return Finished(1, stderr=f"{program}: {error}\n".encode())

    def _containerlab(self, arguments: Sequence[str]) -> Finished:
        if "exec" in arguments or "tools" in arguments or (arguments and not {*arguments} & {*_NO_EFFECT["clab"]}):
            raise _Refused("of containerlab's commands, a set-up script can only deploy, destroy and inspect the lab")
        if {"inspect", "ins"} & {*arguments} and re.search(r"\b(json|csv)\b|--details", " ".join(arguments)):
            raise _Refused("`clab inspect` prints nothing here; list the containers with `docker ps`")
        return Finished(0)

    def _node(self, container: str) -> BaseNode | None:
        """None for a node that the lab leaves out."""
        if container not in self._nodes and container not in self._skipped:
            raise _Refused(f"the lab has no container {container!r}; {suggestion(container, self._nodes)}")
        return self._nodes.get(container)

    def _exec(self, arguments: list[str], stdin: bytes, place: Location) -> Finished:
        options, operands = getopt.getopt(arguments, *_EXEC_OPTIONS)
        if len(operands) < 2:
            raise _Refused("`docker exec` needs a container and a command")
        if not (node := self._node(operands[0])):
            return Finished(0)
        variables = [value for name, value in options if name in ("-e", "--env")]
        if bare := next((each for each in variables if "=" not in each), None):
            raise _Refused(f"give the variable its value, as in `-e {bare}=${bare}`")
        folders = [value for name, value in options if name in ("-w", "--workdir")]
        detached = any(name in ("-d", "--detach") for name, _ in options)
        folder = folders[-1] if folders else "/"
        return node.set_up(SetupCall(tuple(operands[1:]), place, stdin, tuple(variables), folder, detached))

    def _copy(self, arguments: list[str], folder: str, place: Location) -> Finished:
        operands = getopt.gnu_getopt(arguments, *_COPY_OPTIONS)[1]
        if len(operands) != 2 or "-" in operands or sum(map(_is_in_container, operands)) != 1:
            raise _Refused("`docker cp` needs two paths, and one of them in a container")
        (source, start, path), (target, end, new_path) = (self._end(each, folder) for each in operands)
        if not (source and target):
            return Finished(0)
        parent, name = posixpath.split(path.rstrip("/"))
        packed = source.capture(["sh", "-c", _PACK, start, parent or ".", name])
        if packed.status:
            raise _Refused(f"cannot read {operands[0]}; the script sees only the lab's folder, without hidden folders")
        unpack = ("sh", "-c", _UNPACK, end, name, new_path)
        top = PurePosixPath(posixpath.normpath(posixpath.join(start, path)))
        own = self._files.items() if source is self._caller else ()
        copied = tuple(file for each, file in own if PurePosixPath(LAB_FOLDER, each).is_relative_to(top))
        done = target.set_up(SetupCall(unpack, place, packed.stdout, is_copy=True, copied=copied))
        if done.status:
            raise _Refused(f"cannot write {operands[1]}: {done.stderr.decode(errors='replace').strip()}")
        return done

    def _end(self, operand: str, folder: str) -> tuple[BaseNode | None, str, str]:
        """The node, the folder at which the path starts, and the path."""
        container, _, path = operand.partition(":")
        return (self._node(container), "/", path) if _is_in_container(operand) else (self._caller, folder, operand)

    def _list(self, arguments: list[str]) -> Finished:
        options = getopt.gnu_getopt(arguments, *_LIST_OPTIONS)[0]
        usual = "{{.ID}}" if any(name in ("-q", "--quiet") for name, _ in options) else _ALL_COLUMNS
        layout = next((value for name, value in options if name == "--format"), usual).replace("\\t", "\t")
        if layout == "json" or "{{" in _FIELD.sub("", layout):
            raise _Refused("`docker ps` can only format plain fields, such as `{{.Names}}`")
        patterns = []
        for wanted in (value for name, value in options if name in ("-f", "--filter")):
            if wanted.startswith("name="):
                patterns.append(wanted.removeprefix("name=").replace("^/", "^"))
            elif wanted not in ("status=running", "label=containerlab", f"label=containerlab={self._lab}"):
                raise _Refused("`docker ps` can only filter by `name=`")
        try:
            names = [name for name in self._nodes if any(re.search(each, name) for each in patterns or [""])]
        except re.error as error:
            raise _Refused(f"the filter is not a regular expression: {error}") from None
        row = layout.removeprefix("table ")
        rows = [_FIELD.sub(lambda field: field[1].upper(), row)] if row != layout else []
        rows += (self._described(name, row) for name in names)
        return Finished(0, "".join(f"{each}\n" for each in rows).encode())

    def _described(self, container: str, layout: str) -> str:
        image = self._nodes[container].spec.image or ""
        fields = {"ID": container, "Names": container, "Image": image, "Status": "Up", "State": "running"}
        return _FIELD.sub(lambda field: fields.get(field[1], ""), layout)

    def _inspect(self, arguments: list[str]) -> Finished:
        options, containers = getopt.gnu_getopt(arguments, "f:", ["format="])
        answer = _STATE.get(options[-1][1].replace(" ", "")) if options else None
        if not answer:
            raise _Refused("`docker inspect` can only tell `{{.State.Running}}` and `{{.State.Status}}`")
        return Finished(0, b"".join(answer for each in containers if self._node(each)))


def _is_in_container(operand: str) -> bool:
    return bool(re.match(r"[^/.:][^/:]*:", operand))
