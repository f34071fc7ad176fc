"""Facts about what each node is given: its files, commands and sysctls."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import replace

from ....analysis.frr.config import parse_asn
from ....common.secrets import hide_secrets
from ....model.errors import Location, Origin
from ....model.fabric import Port
from ....model.topology import EXABGP_CONF, FRR_CONF, FRR_DAEMONS, NodeFile, NodeSpec, origin_at
from ....resources import IMAGES
from . import grammar
from .facts import Fact, NotUnderstood, Symbol, addresses, node, pinned, port

_FRR_FILES = (FRR_CONF, "/etc/frr/vtysh.conf")
# With any of these, ExaBGP sends what its config does not spell out.
_EXABGP_SURPRISES = re.compile(r"\b(run|split|attribute)\b")

Ports = dict[str, Port]


def node_facts(spec: NodeSpec, ports: Ports) -> Iterator[Fact]:
    me = node(spec.name)
    yield "runs", me, repr(replace(spec, name="", files={}, exec=(), sysctls={}, settings={}))
    yield from (("sysctl", me, *_sysctl(key, ports), value) for key, value in spec.sysctls.items())
    for number, line in enumerate(spec.exec):
        yield "exec", me, number, *_command(line.command, ports, line.origin or line.location or Location(spec.name))
    agents = [path for path, file in spec.files.items() if file.content == (IMAGES / "exabgp_agent.py").read_bytes()]
    for path, file in spec.files.items():
        yield "file", me, path, file.executable
        if path in _FRR_FILES:
            yield from (("line", me, path, *fact) for fact in _frr_lines(file, ports))
        elif path == FRR_DAEMONS:
            yield "daemons", me, tuple(_daemon_settings(file))
        elif path == EXABGP_CONF:
            yield from map(pinned, (me, *map(port, ports.values()), *_exabgp_symbols(file, agents)))
        elif path not in agents:
            raise NotUnderstood(f"{file.source}, a file of {spec.name}, is not understood")


def _lines(file: NodeFile) -> Iterator[tuple[Location | Origin, str]]:
    for number, line in enumerate(file.content.decode(errors="replace").split("\n"), start=1):
        if (text := " ".join(line.split())) and text[0] not in "!#":
            yield origin_at(file.origins, number) or Location(file.source, number), text


def _not_understood(location: Location | Origin, line: str) -> NotUnderstood:
    if isinstance(location, Origin):
        return _not_understood(location.location, location.text)
    return NotUnderstood(f"{location}: `{hide_secrets(line)[:80]}` is not understood")


def _frr_lines(file: NodeFile, ports: Ports) -> Iterator[Fact]:
    """Each line with its position. Adjacent lines of one block may swap places if they are about different symbols."""
    place, current = 0, ""
    said: Counter[Symbol | None] = Counter()
    for block, subject, words in _subjects(file, ports):
        if subject is None or block != current:
            place, current = place + 1, block
            said.clear()
        said[subject] += 1
        yield place, subject, said[subject], *words


def _subjects(file: NodeFile, ports: Ports) -> Iterator[tuple[str, Symbol | None, Fact]]:
    interface: grammar.ParsedLine | None = None
    for location, line in _lines(file):
        if interface and (parsed := grammar.IN_INTERFACE.read(line, ports)):
            yield "interface", interface.first, parsed.words
            interface = None if line == "exit" else interface
        elif interface := grammar.INTERFACE.read(line, ports):
            yield "interface", interface.first, interface.words
        elif parsed := grammar.ABOUT_ONE.read(line, ports):
            yield "static" if line.startswith("ip") else "bgp", _subject(parsed), parsed.words
        elif parsed := grammar.IN_ORDER.read(line, ports):
            yield "", None, parsed.words
        else:
            raise _not_understood(location, line)


def _subject(parsed: grammar.ParsedLine) -> Symbol | None:
    """The neighbour or prefix that a line is about. A peer group's line has none, as it affects many neighbours."""
    return parsed.first if parsed.words[1] is parsed.first else None


def _daemon_settings(file: NodeFile) -> Iterator[str]:
    for location, line in _lines(file):
        if not grammar.DAEMON_SETTINGS.read(line, {}):
            raise _not_understood(location, line)
        yield line


def _command(command: str, ports: Ports, location: Location | Origin) -> Fact:
    line = " ".join(command.split())
    if setting := re.fullmatch(r"sysctl (?:-q?w )?([\w./-]+)=(\w+)", line):
        return "sysctl", *_sysctl(setting[1], ports), setting[2]
    for known in grammar.COMMANDS:
        if words := known.read(line, ports):
            return tuple(words)
    raise _not_understood(location, line)


def _sysctl(key: str, ports: Ports) -> tuple[Hashable, ...]:
    """Splits a sysctl key. If it is separated by dots, a slash means a dot in an interface name, and vice versa."""
    separator, dot = ("/", ".") if re.match(r"\w+/", key) else (".", "/")
    names = (part.replace(dot, ".") for part in key.split(separator))
    return tuple(port(ports[name]) if name in ports else name for name in names)


def _exabgp_symbols(file: NodeFile, agents: list[str]) -> Iterator[Symbol]:
    """Every word that could be an address or an ASN. Our agent announces nothing more during a sweep."""
    for location, line in _lines(file):
        if _EXABGP_SURPRISES.search(line) and not any(line.startswith(f"run python3 {path} ") for path in agents):
            raise _not_understood(location, line)
        for word in re.findall(r"[\w.:/]+", line):
            if number := parse_asn(word):
                yield Symbol("asn", str(number))
            with suppress(ValueError):
                yield from addresses(word)
