"""Tidying a router's files under /etc/frr, and supplying those that users leave out."""

import codecs
import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ..analysis.shell import commands_in, words_of
from ..common.secrets import hide_secrets
from ..model.errors import InputError, Location, Origin
from ..model.topology import FRR_CONF, ExecLine, FilePart, NodeFile, NodeSpec

FRR_FOLDER = "/etc/frr"
FORWARDING = {"net.ipv4.ip_forward": "1", "net.ipv6.conf.all.forwarding": "1"}

_FIRST_LINES = {
    "bgpd": "router bgp",
    "ospfd": "router ospf",
    "ospf6d": "router ospf6",
    "isisd": "router isis",
    "ripd": "router rip",
    "ripngd": "router ripng",
    "eigrpd": "router eigrp",
    "babeld": "router babel",
    "fabricd": "router openfabric",
    "ldpd": "mpls ldp",
    "pimd": "ip pim",
    "pbrd": "pbr-map",
    "vrrpd": "vrrp",
    "bfdd": r"(?:(?:neighbor \S+|ip ospf|ipv6 ospf6|isis|ip(?:v6)? route .*) )?bfd",
}


def cleaned(file: NodeFile) -> NodeFile:
    """Remove the byte order mark and Windows line endings, which FRR would take for part of a command."""
    if b"\0" in file.content:
        raise InputError("this is not UTF-8 text; save the file as UTF-8", Location(file.source, 1))
    content = file.content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return replace(file, content=content)


def appended(config: NodeFile, lines: bytes, source: FilePart | str) -> NodeFile:
    """`source` is the file that the lines are, or says where they come from."""
    # Nothing after `end` is read as configuration.
    head = re.sub(rb"(?m)^end[ \t]*$", b"!", config.content).rstrip()
    part = FilePart(1, source, is_file=False) if isinstance(source, str) else source
    parts = *config.all_parts, replace(part, start=head.count(b"\n") + 2)
    origins = config.origins[: head.count(b"\n") + 1]
    if origins:
        origins += own_origins(lines.rstrip(), part.source)
    return replace(config, content=b"%b\n%b\n" % (head, lines.rstrip()), parts=parts, origins=origins)


def own_origins(content: bytes, source: str) -> tuple[Origin, ...]:
    """For lines that are as their author wrote them."""
    lines = hide_secrets(content.decode(errors="replace")).split("\n")
    return tuple(Origin(source, number, text.strip()) for number, text in enumerate(lines, 1))


def integrated(files: dict[str, NodeFile]) -> dict[str, NodeFile]:
    """Merge per-daemon config files into one frr.conf. A daemon that reads its own file reports no rejected lines."""
    own = [
        path for name in ("zebra", "mgmtd", "staticd", *_FIRST_LINES) if (path := f"{FRR_FOLDER}/{name}.conf") in files
    ]
    if not own or FRR_CONF in files:
        return files
    first, *others = (files[path] for path in own)
    for other in others:
        joined = appended(first, other.content, other.all_parts[0])
        first = replace(joined, source=f"{first.source}+{posixpath.basename(other.source)}")
    return {path: file for path, file in files.items() if path not in own} | {FRR_CONF: first}


def commands_run(files: dict[str, NodeFile], lines: Sequence[ExecLine]) -> bytes:
    """The `exec` lines, and the bound scripts that they name."""
    commands = "\n".join(line.command for line in lines)
    scripts = [file.content for path, file in files.items() if posixpath.basename(path) in commands]
    return b"\n".join((commands.encode(), *scripts))


def runs_vtysh(files: dict[str, NodeFile], lines: Sequence[ExecLine]) -> bool:
    return bool(re.search(rb"\bvtysh\s", commands_run(files, lines)))


def loads_all_config(node: NodeSpec) -> bool:
    """Whether the node's scripts give FRR nothing but the lines that were copied into its frr.conf."""
    lines = commands_run(node.files, node.exec).decode(errors="replace").split("\n")
    commands = (each for line in lines if "vtysh" in line for each in commands_in(line.removeprefix("#!")))
    changes = [
        each
        for each in commands
        if "vtysh" in map(posixpath.basename, words_of(each))
        and not re.fullmatch(r"vtysh -c '(clear|show) [^']*'", each)
    ]
    return len(changes) == sum(len(line.loads) for line in node.exec)


def daemons_needed(config: bytes) -> list[str]:
    text = "\n".join(" ".join(line.split()) for line in config.decode(errors="replace").splitlines())
    return [daemon for daemon, line in _FIRST_LINES.items() if re.search(rf"^{line}(?: |$)", text, re.MULTILINE)]


def stock_daemons_file() -> bytes:
    """As in FRR's images, for a script that switches daemons on with `sed`."""
    return "".join(f"{daemon}=no\n" for daemon in _FIRST_LINES).encode() + daemons_file(())


def daemons_file(daemons: Iterable[str]) -> bytes:
    return "".join(f"{daemon}=yes\n" for daemon in (*daemons, "vtysh_enable")).encode()
