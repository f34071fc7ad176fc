"""Turning a containerlab node into one that a backend can start.

This copies the node's binds, collects its `exec` lines, and decides whether it is a router, a host or an injector. A
node that only its own image could run is refused.
"""

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from difflib import get_close_matches
from itertools import islice

from ...analysis.shell import commands_in, shell_operand, words_of
from ...inputs.folders import Folder, text_of
from ...model.errors import InputError
from ...model.fabric import NodeKind
from ...model.recording import Problem
from ...model.topology import EXABGP_CONF, FRR_CONF, FRR_DAEMONS, IMAGE, ExecLine, NodeFile, NodeSpec
from ..frr_files import (
    FORWARDING,
    FRR_FOLDER,
    cleaned,
    commands_run,
    daemons_file,
    daemons_needed,
    integrated,
    runs_vtysh,
    stock_daemons_file,
)
from .netlab import with_scripts
from .schema import InheritedNode, NodeSetting

_STAGES_BEFORE_EXEC = ("create", "create-links")
_STAGES_AFTER_EXEC = ("configure", "healthy")
_WRAPPING = re.compile(r"""(?<![^\s"'])(?:(?:[\w/]*/)?(?:tini --|(?:ba|a)?sh(?: -l?c)?)|-c|exec)(?!\S)|["']""")
_IDLES = re.compile(r"(?:[\w/]*/)?(?:(?:ba|a)?sh|sleep(?: \w+)?|infinity|tail -f /dev/null|wait)?")
_STARTS_FRR = r"(?:(?:/usr/lib/frr/)?frrinit\.sh|/etc/init\.d/frr|service frr) (?:re)?start|systemctl (?:re)?start frr"
_STARTS_ROUTING = re.compile(rf"{_STARTS_FRR}|(?:\S*/)?(?:docker-start|(?:watchfrr|exabgp|chown|chmod)(?: .*)?)")

BRIDGE_KINDS = ("bridge", "ovs-bridge")
SWITCH_KINDS = ("sonic-vs", "sonic-vm", "dell_sonic", "plvision_sonic", "cvx", "cumulus_cvx", "nvidia_cumulusvx")
FRR_KINDS = ("frr", "frrouting")

_OTHER_ROUTERS = re.compile(
    r"bird|gobgp|openbgpd|rustybgp|quagga|holo|freertr|vyos|sonic|cumulus|cvx|crpd|ceos|srlinux|xrd|openwrt|vrnetlab"
)
_STOCK_IMAGE = re.compile(r"(.*/)?(frrouting/frr(-debian)?|fabriclab[^/]*)([:@].*)?")
_FRR_IMAGE = re.compile(r"frrouting/|(^|/)frr([:@]|$)")
_REPLACE_IT = "replace it with an FRR node (kind: linux, with frr.conf and daemons bound into /etc/frr) or an injector"

MAX_FOLDER_FILES = 1000
MAX_FOLDER_BYTES = 16 * 2**20

_KERNEL_FOLDERS = ("/dev", "/proc", "/sys", "/lib/modules", "/usr/lib/modules", "/boot")

_SWITCHED_ON = re.compile(r"\b([a-z0-9]+d)=yes\b(?!.\1=no)")
_SWITCHED_ON_BY_ADDRESS = re.compile(r"/\^?([a-z0-9]+d)=?/ ?s/=?no/=?yes/")
_EDITS_DAEMONS = re.compile(rf"\bsed -i [^&\n]*? {FRR_DAEMONS}\b")

_ROUTE = rb"\bip +(?:-4 +)?r\w* +"
_DEFAULT = rb" +(?:default|0(?:\.0\.0\.0)?/0)"
_SETS_IT_ASIDE = re.compile(rb"\beth0\b|(?<!-6 )route (?:add default gw|del default)|%b(?!a)\w+%b" % (_ROUTE, _DEFAULT))
_NEEDS_IT = re.compile(rb"%b(?:ch\w*%b|d\w*%b *(?:$|&&|;|2>))" % (_ROUTE, _DEFAULT, _DEFAULT), re.MULTILINE)
_ONLY_DELETES_IT = re.compile(rb"%bd\w*%b *" % (_ROUTE, _DEFAULT))
_ANY_DEFAULT = re.compile(_DEFAULT)
_GIVES_ONE = re.compile(
    rb"%ba\w*%b|0\.0\.0\.0(?:/0| 0\.0\.0\.0)|default-(?:originate|information)" % (_ROUTE, _DEFAULT)
)


def node_spec(
    node: InheritedNode, links: int, folder: Folder, notes: list[Problem], *, has_setup: bool = False
) -> NodeSpec:
    if re.match(r"[^@]*@.*/", node.single("image").text, re.DOTALL):
        raise node.refusal("has credentials in its image's name; remove them, and use `skopeo login`")
    if node.kind in BRIDGE_KINDS:
        return NodeSpec(node.name, NodeKind.BRIDGE)
    files = read_binds(node, folder, notes)
    if not (node.kind in FRR_KINDS and node.single("startup_config").text):
        files = integrated(files)
    files, scripts = with_scripts(node, files, folder)
    lines = [*_exec_lines(node, notes), *scripts]
    edited = _daemons_of_start_command(node, files)
    files |= edited or edited_daemons_file(node.name, files, lines)
    if has_setup and _FRR_IMAGE.search(node.single("image").text) and not {FRR_CONF, FRR_DAEMONS} & files.keys():
        files[FRR_DAEMONS] = NodeFile(stock_daemons_file(), f"{node.name}/daemons")
    is_set_up = has_setup and FRR_DAEMONS in files
    kind = NodeKind.ROUTER if is_set_up else classify(node, files, lines, links)
    if kind is NodeKind.ROUTER:
        lines = without_start(lines)
    started = _script_of_start_command(node, files) if kind is NodeKind.HOST else []
    lines = [*started, *lines]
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
    _note_container_settings(node, kind, bool(edited), bool(started), notes)
    image = node.single("image").text or None
    never_pull = image not in (None, IMAGE) and node.single("image_pull_policy").text.strip().lower() == "never"
    environment = _environment(node, folder)
    return NodeSpec(node.name, kind, image, files, tuple(lines), sysctls, environment, never_pull=never_pull)


def _exec_lines(node: InheritedNode, notes: list[Problem]) -> list[ExecLine]:
    commands = [
        *_stage_commands(node, _STAGES_BEFORE_EXEC, notes),
        *node.listed("exec"),
        *_stage_commands(node, _STAGES_AFTER_EXEC, notes),
    ]
    return [ExecLine(node.expand(line.text), line.place.location) for line in commands if line.text.strip()]


def _stage_commands(node: InheritedNode, stages: tuple[str, ...], notes: list[Problem]) -> list[NodeSetting]:
    commands = []
    for stage in stages:
        for definition, place in node.layers:
            for index, entry in enumerate(definition.stages[stage].exec if stage in definition.stages else ()):
                setting = NodeSetting(entry.command, place / "stages" / stage / "exec" / index)
                if entry.target == "container":
                    commands.append(setting)
                else:
                    notes.append(node.note("a stage's command for the host is never run", setting))
    return commands


def _files_of_frr_kind(node: InheritedNode, bound: dict[str, NodeFile], folder: Folder) -> dict[str, NodeFile]:
    files = dict(bound)
    config = node.single("startup_config")
    if config.text and FRR_CONF not in files:
        files[FRR_CONF] = startup_config(node, config, folder)
    listed = [layer.extras.frr.daemons for layer, _ in node.layers if layer.extras.frr.daemons]
    if wrong := next((name for names in listed for name in names if not re.fullmatch(r"[a-z0-9]+", name)), None):
        raise node.refusal(f"lists {wrong!r}, which is not the name of an FRR daemon")
    # containerlab starts every daemon by default. One without config does nothing, so it is not started here.
    daemons = listed[-1] if listed else daemons_needed(files[FRR_CONF].content) if FRR_CONF in files else []
    files.setdefault(FRR_DAEMONS, NodeFile(daemons_file(daemons), f"{node.name}/daemons"))
    return files


def startup_config(node: InheritedNode, config: NodeSetting, folder: Folder) -> NodeFile:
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


def _script_of_start_command(node: InheritedNode, files: dict[str, NodeFile]) -> list[ExecLine]:
    """A host's `entrypoint` and `cmd` if they run a bound script, without what then only keeps the container alive."""
    entrypoint, cmd = node.single("entrypoint"), node.single("cmd")
    command = node.expand(f"{entrypoint.text} {cmd.text}").strip()
    operand = shell_operand(words_of(command))
    parts = commands_in(operand[0]) if operand and operand[1] else [command]
    if not any(_runs_bound_script(words_of(part), files) for part in parts):
        return []
    needed = [part for part in parts if not _IDLES.fullmatch(" ".join(words_of(part)))]
    if len(needed) == 1 and not re.search(r"[<>$*]", needed[0]):  # Run by itself, the script is traced.
        command = needed[0].removeprefix("exec ")
    return [ExecLine(command, (cmd if cmd.text else entrypoint).place.location, stays=True)]


def _runs_bound_script(words: Sequence[str], files: dict[str, NodeFile]) -> bool:
    operand = shell_operand(words)
    path = operand[0] if operand else "".join(words[1:2] if words[:1] in ((".",), ("source",)) else words[:1])
    return any(posixpath.basename(path) == posixpath.basename(bound) for bound in files)


def _note_container_settings(
    node: InheritedNode, kind: NodeKind, edited: bool, started: bool, notes: list[Problem]
) -> None:
    mode = node.single("network_mode")
    if mode.text == "host" or mode.text.startswith("container:"):
        notes.append(node.note("it has a network of its own here, not the one that network-mode names", mode))
    for field in () if started else ("entrypoint", "cmd"):
        command = node.single(field)
        parts = re.split(
            r"&&?|[;\n]", _WRAPPING.sub("", _EDITS_DAEMONS.sub("", command.text) if edited else command.text)
        )
        needless = (_IDLES,) if kind is NodeKind.HOST else (_IDLES, _STARTS_ROUTING)
        if not all(any(pattern.fullmatch(part.strip()) for pattern in needless) for part in parts):
            notes.append(node.note(f"its {field} was not run; move what routing needs of it to exec", command))


def refuse_vendor_kind(node: InheritedNode) -> None:
    if not node.kind:
        raise node.refusal("has no kind; add `kind: linux` to it or to the defaults")
    supported = ("linux", *FRR_KINDS, *BRIDGE_KINDS)
    if node.kind not in supported:
        if nearest := get_close_matches(node.kind[:100], supported, n=1, cutoff=0.85):
            raise node.refusal(f"is of the unknown kind {node.kind!r}; did you mean {nearest[0]!r}?")
        raise node.refusal(f"is of kind {node.kind}, which needs a vendor's image or another program; {_REPLACE_IT}")


def has_stock_image(node: InheritedNode) -> bool:
    """Whether the image is known to hold no config of its own."""
    return bool(_STOCK_IMAGE.fullmatch(node.single("image").text))


def classify(node: InheritedNode, files: dict[str, NodeFile], lines: list[ExecLine], links: int) -> NodeKind:
    image = node.single("image").text
    if node.kind in FRR_KINDS or _is_configured(files, lines):
        return NodeKind.ROUTER
    if EXABGP_CONF in files and FRR_DAEMONS not in files:
        return NodeKind.INJECTOR
    looks_like_host = links == 1 and any(re.search(r"\bip (-\S+ )*a\w* ", line.command) for line in lines)
    if "frr" in image.lower() and not has_stock_image(node) and not looks_like_host:
        raise node.refusal(
            f"has no frr.conf, so its config must be made inside its image, {image}, which fabriclab does not run; "
            "save the output of `vtysh -c 'show running-config'` and bind it to /etc/frr/frr.conf; "
            "or bind a daemons file, and name the script that configures it with --setup"
        )
    if FRR_DAEMONS in files:
        return NodeKind.ROUTER
    if "exabgp" in image.lower() and not has_stock_image(node):
        raise node.refusal(f"runs ExaBGP from {image}; bind its config to {EXABGP_CONF}, or use an injector")
    if _OTHER_ROUTERS.search(image.lower()) and not looks_like_host:
        raise node.refusal(f"runs {image}, a vendor's image or a routing program other than FRR; {_REPLACE_IT}")
    return NodeKind.HOST


def _is_configured(files: dict[str, NodeFile], lines: list[ExecLine]) -> bool:
    if any(re.fullmatch(rf"{FRR_FOLDER}/(?!vtysh)\w+\.conf", path) for path in files):
        return True
    return runs_vtysh(files, lines) or FRR_CONF.encode() in commands_run(files, lines)


def read_binds(node: InheritedNode, folder: Folder, notes: list[Problem]) -> dict[str, NodeFile]:
    by_target = {_split(bind)[1]: bind for bind in node.listed("binds")}
    files: dict[str, NodeFile] = {}
    # A bind inside a bound folder covers what the folder has there.
    for target, bind in sorted(by_target.items(), key=lambda item: item[0].count("/")):
        try:
            copies = _copy(node.expand(_split(bind)[0]), target, folder)
        except InputError as error:
            if _within(target, FRR_FOLDER) or _within(EXABGP_CONF, target):
                raise InputError(f"node {node.name}: {error.cause}", bind.place.location) from error
            notes.append(node.note(f"a bind was left out: {error.cause}", bind))
        else:
            files = {path: file for path, file in files.items() if not _within(path, target)} | copies
    return {path: cleaned(file) if _is_routing_file(path) else file for path, file in files.items()}


def _split(bind: NodeSetting) -> tuple[str, str]:
    parts = bind.text.split(":")
    if len(parts) not in (2, 3) or not parts[0] or not parts[1].startswith("/") or "\0" in bind.text:
        raise bind.place.error(f"{bind.text!r} is not a bind; write SOURCE:/ABSOLUTE/TARGET")
    return parts[0], posixpath.normpath("/" + parts[1].lstrip("/"))


def _copy(source: str, target: str, folder: Folder) -> dict[str, NodeFile]:
    if target == "/" or any(_within(path, top) for path in (source, target) for top in _KERNEL_FOLDERS):
        raise InputError(f"{source} belongs to the machine")
    if not folder.is_folder(source):
        return {target: folder.read(source)}
    files, size = {}, 0
    for name in islice(folder.walk(source), MAX_FOLDER_FILES + 1):
        files[f"{target}/{name}"] = file = folder.read(f"{source}/{name}")
        size += len(file.content)
        if len(files) > MAX_FOLDER_FILES or size > MAX_FOLDER_BYTES:
            raise InputError(f"{source} is over the limit of {MAX_FOLDER_FILES} files or {MAX_FOLDER_BYTES >> 20} MiB")
    return files


def _within(path: str, top: str) -> bool:
    return path == top or path.startswith(f"{top}/")


def _is_routing_file(path: str) -> bool:
    return path == EXABGP_CONF or (_within(path, FRR_FOLDER) and path.endswith((".conf", "/daemons")))


def without_start(lines: list[ExecLine]) -> list[ExecLine]:
    """Drop the lines that start FRR. The backend does that, without watchfrr, which would undo a crash fault."""
    return [line for line in lines if not re.fullmatch(_STARTS_FRR, " ".join(line.command.split()))]


def edited_daemons_file(node: str, files: dict[str, NodeFile], lines: list[ExecLine]) -> dict[str, NodeFile]:
    """The daemons file that `exec` lines would make by editing the image's own, if they then start FRR."""
    commands = commands_run(files, lines).decode(errors="replace")
    edits = "\n".join(line for line in commands.splitlines() if FRR_DAEMONS in line)
    if FRR_DAEMONS in files or not edits or not re.search(_STARTS_FRR, " ".join(commands.split())):
        return {}
    return _daemons_switched_on(node, edits)


def _daemons_of_start_command(node: InheritedNode, files: dict[str, NodeFile]) -> dict[str, NodeFile]:
    """The daemons file that `entrypoint` or `cmd` would make with `sed`, if it then starts FRR."""
    command = f"{node.single('entrypoint').text} {node.single('cmd').text}"
    edits = "\n".join(_EDITS_DAEMONS.findall(command))
    if FRR_DAEMONS in files or not edits or not re.search(rf"{_STARTS_FRR}|docker-start", command):
        return {}
    return _daemons_switched_on(node.name, edits) if _switched_on(edits) else {}


def _switched_on(edits: str) -> list[str]:
    return [*_SWITCHED_ON.findall(edits), *_SWITCHED_ON_BY_ADDRESS.findall(edits)]


def _daemons_switched_on(node: str, edits: str) -> dict[str, NodeFile]:
    return {FRR_DAEMONS: NodeFile(daemons_file(_switched_on(edits)), f"{node}/daemons")}


def with_stand_in_route(files: dict[str, NodeFile], lines: list[ExecLine]) -> list[ExecLine]:
    """Add a default route for `exec` lines that expect the one from containerlab's management network.

    Without it, `ip route change default` or `ip route del default && ...` would never set the lab's own route.
    """
    for index, line in enumerate(lines):
        commands = commands_run(files, [line])
        if first := _ANY_DEFAULT.search(commands):
            needed = _NEEDS_IT.search(commands)
            if needed and needed.start() < first.start() and not _ONLY_DELETES_IT.fullmatch(commands):
                return [*lines[:index], ExecLine("ip route add unreachable default", line.location), *lines[index:]]
            break
    return lines


def management_route_notes(nodes: Mapping[str, InheritedNode], specs: Collection[NodeSpec]) -> Iterator[Problem]:
    """Note each node that would keep the management network's default route, if the lab has its own default routes."""
    commands = {spec.name: commands_run(spec.files, spec.exec) for spec in specs}
    configs = (spec.files[FRR_CONF].content for spec in specs if FRR_CONF in spec.files)
    managed = [
        spec.name
        for spec in specs
        if nodes[spec.name].single("network_mode").text != "none"
        and ":containerlab-" not in (spec.image or "")  # FRR's images for containerlab remove the route.
        and spec.kind is not NodeKind.BRIDGE
        and not _SETS_IT_ASIDE.search(commands[spec.name])
    ]
    if managed and any(map(_GIVES_ONE.search, (*commands.values(), *configs))):
        for name in managed:
            cause = "nothing removes the default route that containerlab gives it on eth0"
            yield Problem("management-route", name, cause, location=nodes[name].place.location)
