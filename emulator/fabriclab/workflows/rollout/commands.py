"""What an `exec` line does to a node's devices, and how it is undone. Only plain `ip`, `bridge` and `sysctl` count."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

from ...analysis.forwarding.prefixes import Address, Network, parse_address, parse_interface
from ...analysis.shell import Words, commands_in, program_of, shell_operand, words_of
from ...model.topology import ExecLine

Kind = Literal["create", "set", "address", "vlan", "entry", "other", "opaque"]

_ADDS = ("add", "a", "replace", "append")
_OBJECTS = ("address", "route", "rule", "neighbor", "neighbour", "link")
_SETTINGS = {"up": "state", "down": "state", "nomaster": "master", "vrf": "master"}
_NAMING = ("dev", "link", "master", "vrf")
_SYSCTL = re.compile(r"(net\.ipv[46]\.(?:conf|neigh)\.([^.]+)\.\w+|net\.[\w.]+)=.*")


@dataclass(frozen=True)
class Command:
    line: ExecLine
    words: Words
    kind: Kind = "opaque"
    """An `entry` is a route, a rule, a neighbour or an FDB entry. `other` acts on its device in an unknown way."""
    device: str | None = None
    """The one that it makes or acts on."""
    needs: frozenset[str] = frozenset()
    """Every device that must exist before it."""
    settings: frozenset[str] = frozenset()
    """What it sets, so that a later line overrides it."""
    subnet: Network | None = None
    gateways: tuple[Address, ...] = ()
    vlans: range = range(0)
    undo: str | None = None

    def goes_through(self, address: "Command") -> bool:
        return address.subnet is not None and any(each in address.subnet for each in self.gateways)


def commands_of(line: ExecLine) -> list[Command]:
    """One, except for `sh -c` with a plain list of commands that are all understood."""
    words = words_of(line.command)
    script = shell_operand(words)
    if script and script[1] and not re.search(r"[$|<>`(]|(?<!&)&(?!&)", script[0]):
        parts = [_command(replace(line, command=each)) for each in commands_in(script[0])]
        if all(each.kind != "opaque" for each in parts):
            return parts
    return [_command(line)]


def _command(line: ExecLine) -> Command:
    words = words_of(line.command)
    unknown = Command(line, words)
    with suppress(ValueError, IndexError):
        match program_of(words):
            case "ip":
                return _ip(unknown)
            case "bridge":
                return _bridge(unknown)
            case "sysctl":
                (setting,) = (word for word in words[1:] if not word.startswith("-"))
                if found := _SYSCTL.fullmatch(setting):
                    device = found[2].replace("/", ".") if found[2] not in (None, "all", "default") else None
                    return replace(_on(unknown, "set", device), settings=frozenset([found[1]]))
            case "tc":
                return _on(unknown, "other", _after(words, "dev")[0])
            case "ethtool":
                return _on(unknown, "other", words[2])
    return unknown


def _ip(command: Command) -> Command:
    options = [word for word in command.words[1:] if word in ("-4", "-6")]
    spelt, verb, *rest = command.words[1 + len(options) :]
    subject = next((each for each in _OBJECTS if each.startswith(spelt)), None)

    def undone_by(*words: str) -> str:
        return shlex.join(("ip", *options, spelt, *words))

    if subject == "link":
        return _link(command, verb, rest)
    if subject == "rule" and [verb, *rest] == ["del", "pref", "0"]:  # Labs with VRFs move the local table's rule.
        return replace(command, kind="entry", undo=undone_by("add", "pref", "0", "table", "local"))
    if not subject or verb not in _ADDS:
        return command
    if subject == "address":
        device, address = _after(rest, "dev")[0], rest[2] if rest[0] == "dev" else rest[0]
        undo = undone_by("del", address, *_pair(rest, "peer"), "dev", device)
        return replace(_on(command, "address", device), subnet=parse_interface(address).network, undo=undo)
    gateways = tuple(parse_address(each) for each in _after(rest, "via") if each not in ("inet", "inet6"))
    entry = _on(command, "entry", next(iter(_after(rest, "dev")), None))
    return replace(entry, gateways=gateways, undo=undone_by("del", *rest))


def _link(command: Command, verb: str, rest: list[str]) -> Command:
    generic = rest[: rest.index("type")] if "type" in rest else rest
    if verb in ("add", "a"):
        name = next(iter(_after(generic, "name") or _after(generic, "dev")), rest[2] if rest[0] == "link" else rest[0])
        if _after(rest, "type") == ["veth"]:  # It makes a second device.
            return command
        needs = frozenset(_named(rest)) - {name}
        return replace(command, kind="create", device=name, needs=needs, undo=shlex.join(("ip", "link", "del", name)))
    if verb not in ("set", "s") or {"name", "netns"} & {*generic}:
        return command
    device = next(iter(_after(generic, "dev")), None) or next(word for word in generic if word not in ("up", "down"))
    settings = {"type"} if "type" in rest else set()
    words = iter(word for word in generic if word not in ("dev", device))
    for word in words:
        settings.add(_SETTINGS.get(word, word))
        if word not in ("up", "down", "nomaster"):
            next(words, None)
    return replace(_on(command, "set", device), settings=frozenset(settings))


def _bridge(command: Command) -> Command:
    subject, verb, *rest = command.words[1:]
    device = _after(rest, "dev")[0]
    if subject == "vlan" and verb == "add":
        first, _, last = _after(rest, "vid")[0].partition("-")
        return replace(_on(command, "vlan", device), vlans=range(int(first), int(last or first) + 1))
    if subject == "fdb" and verb in _ADDS:
        return replace(_on(command, "entry", device), undo=shlex.join(("bridge", "fdb", "del", *rest)))
    return _on(command, "other", device)


def _on(command: Command, kind: Kind, device: str | None) -> Command:
    needs = {*_named(command.words[2:]), *filter(None, [device])}
    return replace(command, kind=kind, device=device, needs=frozenset(needs))


def _named(words: Words | list[str]) -> Iterator[str]:
    """The devices that the words name. `link` and `vrf` also stand in `scope link` and `type vrf`."""
    for before, (key, value) in zip(("", *words), pairwise(words), strict=False):
        if key in _NAMING and before not in ("scope", "type") and value not in ("set", "add", "s", "a"):
            yield value


def _after(words: Words | list[str], key: str) -> list[str]:
    return [value for word, value in pairwise(words) if word == key]


def _pair(words: list[str], key: str) -> list[str]:
    return [word for value in _after(words, key) for word in (key, value)]
