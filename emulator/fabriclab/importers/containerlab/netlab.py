"""The scripts that `netlab create` writes into `node_files`, and that `netlab up` would run on each node.

They run as they are, in netlab's order. The FRR config inside them is also collected, so that checks can cite it.
"""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace

from ...common.secrets import hide_secrets
from ...inputs.folders import Folder, text_of
from ...model.errors import InputError, Location, Origin
from ...model.topology import FRR_CONF, ExecLine, NodeFile
from ..frr_files import cleaned
from .schema import InheritedNode

_FOLDER = "node_files"
_BOUND = re.compile(rf"(?:\./)?{_FOLDER}/[^:]+:(/etc/config/\d+-[^/:]+\.sh)(?::\w+)?")
_HOST_MODULES = ("initial", "lag", "vlan", "routing")
_IS_CONFIG = re.compile(r"#! ?\S*/(env +(-S +)?)?vtysh +-f\s")
_HEREDOC = re.compile(
    r"""^cat\b(?=[^\n]*> *(?P<path>/[\w./-]+))(?![^\n]*>>)[^\n]*<< *(?P<quote>['"]?)(?P<end>\w+)(?P=quote)[^\n]*\n"""
    r"(?P<body>.*?)^(?P=end)\n\s*vtysh +-f +(?P=path) *$",
    re.MULTILINE | re.DOTALL,
)
_FLUSHES_NEW_DEVICE = re.compile(
    rb"(?m)^( *ip link add (?:name )?(\S+) .*\n(?: *ip link set .*\n|[ ]*\n){0,4} *)ip addr flush dev \2$"
)
_EXPANDS = re.compile(r"\$[\w{(@*#?!$-]|[`\\]")
_SAVES = re.compile(r"\s*(do +write\b.*|end)\s*")
# One script's last block must not take in the next one's first lines. This block can be entered from any other.
_TO_TOP_LEVEL = ("line vty", "exit")


def with_scripts(
    node: InheritedNode, bound: dict[str, NodeFile], folder: Folder
) -> tuple[dict[str, NodeFile], list[ExecLine]]:
    """The node's files with netlab's scripts among them, and the lines that run those. Other labs get no lines."""
    scripts = {path: _runnable(file) for path, file in dict(_scripts(node, bound, folder)).items()}
    files, lines = bound | scripts, []
    config: list[tuple[str, Origin]] = []
    for path, file in scripts.items():
        text, loads = text_of(file), []
        for first, part in _configs_in(text) if FRR_CONF not in bound else ():
            config += [(line, config[-1][1]) for line in _TO_TOP_LEVEL] if config else []
            loads.append((len(config), len(config) + len(part)))
            config += [
                ("!" if _SAVES.fullmatch(line) else line, Origin(file.source, number, hide_secrets(line.strip())))
                for number, line in enumerate(part, first)
            ]
        command = shlex.join([path] if text.startswith("#!") else ["sh", path])
        lines.append(ExecLine(command, Location(file.source), loads=tuple(loads)))
    if config:
        content = "".join(f"{line}\n" for line, _ in config).encode()
        source = posixpath.dirname(config[0][1].file)
        files[FRR_CONF] = NodeFile(content, source, origins=tuple(origin for _, origin in config))
    return files, lines


def _runnable(script: NodeFile) -> NodeFile:
    """Flushing a device that was just made races with zebra, which gives it the addresses in FRR's config."""
    script = cleaned(script)
    return replace(script, content=_FLUSHES_NEW_DEVICE.sub(rb"\1:", script.content), executable=True)


def _scripts(node: InheritedNode, bound: dict[str, NodeFile], folder: Folder) -> Iterator[tuple[str, NodeFile]]:
    """Each script in the order of running, with its path in the node."""
    own = f"{_FOLDER}/{node.name}"
    targets = sorted(found[1] for bind in node.listed("binds") if (found := _BOUND.fullmatch(bind.text)))
    if lost := next((target for target in targets if target not in bound), None):
        raise node.refusal(f"lacks the script that is bound to {lost}; run `netlab create` again")
    if not folder.is_folder(own) or "initial" not in (names := list(folder.walk(own))):
        yield from ((target, bound[target]) for target in targets)
        return
    listed = _listed_scripts(node.name, folder)
    if listed is None:
        sources = {file.source for file in bound.values()}
        unbound = [name for name in names if folder.read(f"{own}/{name}").source not in sources]
        scripts = [name for name in unbound if folder.read(f"{own}/{name}").content.lstrip().startswith(b"#!")]
        ordered = [*(name for name in _HOST_MODULES if name in unbound), *scripts]
        listed = [(name, "") for name in dict.fromkeys(ordered)]
    for name, target in listed:
        path = target or f"/etc/config/{name.replace('/', '-')}.sh"
        yield path, bound[path] if path in bound else folder.read(f"{own}/{name}")
    yield from ((target, bound[target]) for target in targets)


def _listed_scripts(node: str, folder: Folder) -> list[tuple[str, str]] | None:
    """The name and the target of each script, from the Ansible inventory. None if that was not kept."""
    variables = f"host_vars/{node}"
    if not folder.is_folder(variables) or "topology.json" not in folder.walk(variables):
        return None
    file = folder.read(f"{variables}/topology.json")
    try:
        entries = json.loads(text_of(file))["clab"]["config_templates"]
        scripts = (each for each in entries if each.get("mode") in ("ns", "sh", "cp_sh"))
        return [(str(each["source"]), str(each.get("target") or "")) for each in scripts]
    except json.JSONDecodeError as error:
        raise InputError(f"this is not JSON: {error.msg}", Location(file.source, error.lineno)) from error
    except (KeyError, TypeError, AttributeError):
        return None


def _configs_in(script: str) -> Iterator[tuple[int, list[str]]]:
    """Each text that the script gives to `vtysh -f`, with the number of its first line."""
    if _IS_CONFIG.match(script):
        yield 1, ["!", *script.removesuffix("\n").split("\n")[1:]]
        return
    found = [each for each in _HEREDOC.finditer(script) if each["quote"] or not _EXPANDS.search(each["body"])]
    # Complaints are matched to these texts by their order, so it has to be all of them or none.
    if len(found) == len(re.findall(r"(?m)^[^#\n]*\bvtysh +-f", script)):
        for each in found:
            yield script.count("\n", 0, each.start("body")) + 1, each["body"].split("\n")[:-1]
