"""From a node's settings to what a backend starts."""

import re

from ...model.fabric import NodeKind
from ...model.recording import Problem
from ...model.topology import FRR_CONF, FRR_DAEMONS, ExecLine, NodeFile, NodeSpec
from ..folders import Folder, text_of
from ..frr_files import FORWARDING, cleaned, daemons_file, daemons_needed, integrated
from .binds import read_binds
from .frr_startup import START, edited_daemons_file, without_start
from .inheritance import InheritedNode, Setting
from .kinds import BRIDGE_KINDS, FRR_KINDS, classify, has_stock_image
from .management import with_stand_in_route

_STAGES_BEFORE_EXEC = ("create", "create-links")
_STAGES_AFTER_EXEC = ("configure", "healthy")
_WRAPPING = re.compile(r"""(?<![^\s"'])(?:(?:[\w/]*/)?(?:tini --|(?:ba|a)?sh(?: -l?c)?)|-c|exec)(?!\S)|["']""")
_IDLES = re.compile(r"(?:[\w/]*/)?(?:(?:ba|a)?sh|sleep(?: \w+)?|infinity|tail -f /dev/null|wait)?")
_STARTS_ROUTING = re.compile(rf"{START}|(?:\S*/)?(?:docker-start|(?:watchfrr|exabgp|chown|chmod)(?: .*)?)")


def node_spec(node: InheritedNode, links: int, folder: Folder, notes: list[Problem]) -> NodeSpec:
    if node.kind in BRIDGE_KINDS:
        return NodeSpec(node.name, NodeKind.BRIDGE)
    files = read_binds(node, folder, notes)
    if not (node.kind in FRR_KINDS and node.single("startup_config").text):
        files = integrated(files)
    lines = _exec_lines(node, notes)
    files |= edited_daemons_file(node.name, files, lines)
    kind = classify(node, files, lines, links)
    if kind is NodeKind.ROUTER:
        lines = without_start(lines)
    if node.single("network_mode").text != "none":
        lines = with_stand_in_route(files, lines)
    sysctls = node.merged("sysctls")
    if node.kind in FRR_KINDS:
        files = _files_of_frr_kind(node, files, folder)
        sysctls = FORWARDING | sysctls
    elif FRR_CONF in files and FRR_DAEMONS not in files and not has_stock_image(node):
        daemons = daemons_needed(files[FRR_CONF].content)
        files[FRR_DAEMONS] = NodeFile(daemons_file(daemons), f"{node.name}/daemons")
        cause = "its daemons file is inside its image; the daemons that its frr.conf uses were started"
        notes.append(node.note(cause, node.single("image")))
    _note_container_settings(node, kind, notes)
    image = node.single("image").text or None
    return NodeSpec(node.name, kind, image, files, tuple(lines), sysctls, _environment(node, folder))


def _exec_lines(node: InheritedNode, notes: list[Problem]) -> list[ExecLine]:
    commands = [
        *_stage_commands(node, _STAGES_BEFORE_EXEC, notes),
        *node.listed("exec"),
        *_stage_commands(node, _STAGES_AFTER_EXEC, notes),
    ]
    return [ExecLine(node.expand(line.text), line.place.location) for line in commands if line.text.strip()]


def _stage_commands(node: InheritedNode, stages: tuple[str, ...], notes: list[Problem]) -> list[Setting]:
    commands = []
    for stage in stages:
        for definition, place in node.layers:
            for index, entry in enumerate(definition.stages[stage].exec if stage in definition.stages else ()):
                setting = Setting(entry.command, place / "stages" / stage / "exec" / index)
                if entry.target == "container":
                    commands.append(setting)
                else:
                    notes.append(node.note("a stage's command for the host is never run", setting))
    return commands


def _files_of_frr_kind(node: InheritedNode, bound: dict[str, NodeFile], folder: Folder) -> dict[str, NodeFile]:
    files = dict(bound)
    config = node.single("startup_config")
    if config.text and FRR_CONF not in files:
        files[FRR_CONF] = _startup_config(node, config, folder)
    listed = [layer.extras.frr.daemons for layer, _ in node.layers if layer.extras.frr.daemons]
    if wrong := next((name for names in listed for name in names if not re.fullmatch(r"[a-z0-9]+", name)), None):
        raise node.refusal(f"lists {wrong!r}, which is not the name of an FRR daemon")
    # containerlab starts every daemon by default. One without config does nothing, so it is not started here.
    daemons = listed[-1] if listed else daemons_needed(files[FRR_CONF].content) if FRR_CONF in files else []
    files.setdefault(FRR_DAEMONS, NodeFile(daemons_file(daemons), f"{node.name}/daemons"))
    return files


def _startup_config(node: InheritedNode, config: Setting, folder: Folder) -> NodeFile:
    if "\n" in config.text:
        return NodeFile(config.text.encode(), f"{node.name}/startup-config")
    if "://" in config.text:
        raise config.place.error("fabriclab downloads nothing; save this config beside the topology, and give its path")
    with config.place.blamed():
        file = cleaned(folder.read(node.expand(config.text)))
    if b"{{" in file.content:
        raise config.place.error(f"{file.source} is a Go template, which fabriclab does not render; write it out")
    return file


def _environment(node: InheritedNode, folder: Folder) -> dict[str, str]:
    variables: dict[str, str] = {}
    for setting in node.listed("env_files"):
        with setting.place.blamed():
            text = text_of(folder.read(setting.text))
        for name, value in re.findall(r"^(?:export )?(\w+)=(.*)$", text, re.MULTILINE):
            variables[name] = value.strip().strip("\"'")
    return variables | node.merged("env")


def _note_container_settings(node: InheritedNode, kind: NodeKind, notes: list[Problem]) -> None:
    mode = node.single("network_mode")
    if mode.text == "host" or mode.text.startswith("container:"):
        notes.append(node.note("it has a network of its own here, not the one that network-mode names", mode))
    for field in ("entrypoint", "cmd"):
        command = node.single(field)
        parts = re.split(r"&&?|[;\n]", _WRAPPING.sub("", command.text))
        needless = (_IDLES,) if kind is NodeKind.HOST else (_IDLES, _STARTS_ROUTING)
        if not all(any(pattern.fullmatch(part.strip()) for pattern in needless) for part in parts):
            notes.append(node.note(f"its {field} was not run; move what routing needs of it to exec", command))
