"""ifupdown2's /etc/network/interfaces as stanzas of attributes, each with its line.

An attribute records whether the translation has read it, so that everything else can be named.
"""

import ipaddress
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from itertools import product
from math import prod

from ....common.secrets import fingerprinted, has_hidden, hide_secrets
from ....inputs.folders import Folder, text_of
from ....model.errors import InputError, Location, Origin
from ....model.topology import NodeFile
from ..switch import Omitted
from .commands import is_command, shown

MAX_INTERFACES = 20_000
MAX_ATTRIBUTES = 200_000
MAX_SOURCED_FILES = 1000

_MAKO = re.compile(r"\s*(%|</?%)|.*\$\{(?!IFACE\})")
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,14}")
_MAC = re.compile(r"[0-9a-f]{1,2}(:[0-9a-f]{1,2}){5}")
_RANGE = re.compile(r"\[([0-9]{1,9})-([0-9]{1,9})\]")
_GLOB = re.compile(r"(?<=[A-Za-z])([0-9]{1,9})-([0-9]{1,9})")
_FLAGS = dict.fromkeys(("yes", "on", "1", "true"), True) | dict.fromkeys(("no", "off", "0", "false"), False)
_METHODS = ("static", "manual", "loopback")
_ALIASES = {"bond-ports": "bond-slaves", "bridge-trunk": "bridge-vids", "mstpctl-ports": "bridge-ports"}
_ALIASES |= {"bond-ad-sys-mac-addr": "bond-ad-actor-system", "disable-ip6": "disable-ipv6"}
_STOCK_SOURCE = re.compile(r"interfaces\.d/\*(\.intf|\.cfg)?")
"""Most files have such a line, and most such folders are empty."""


@dataclass(eq=False)
class Attribute:
    key: str
    text: str
    origin: Origin
    block: int = 0
    """Tells apart the `iface` stanzas of one interface."""
    is_read: bool = False

    def error(self, cause: str) -> InputError:
        if " #" in self.text:
            cause = "ifupdown2 takes a comment only on a line of its own"
        return InputError(f"{self.origin.text[:120]}: {cause}", Location(self.origin.file, self.origin.line))

    def omitted(self, why: str, *, harmless: bool = False) -> Omitted:
        self.is_read = True
        # A diff must still see a change in what is hidden.
        mark = f" {fingerprinted(self.text)}" if is_command(self.key) and has_hidden(self.origin.text) else ""
        return Omitted(self.origin.text + mark, self.origin, why, not harmless)

    def words(self) -> list["Attribute"]:
        if " #" in self.text:
            raise self.error("")
        return [self.holding(word) for word in self.text.split()]

    def holding(self, text: str) -> "Attribute":
        return replace(self, text=text)

    def number(self, low: int, high: int) -> int:
        if not re.fullmatch(r"[0-9]{1,9}", self.text) or not low <= int(self.text) <= high:
            raise self.error(f"write a number from {low} to {high}")
        return int(self.text)

    def numbers(self, high: int) -> range:
        """`10`, or `10-20`."""
        first, _, last = self.text.partition("-")
        start = self.holding(first).number(1, high)
        return range(start, self.holding(last or first).number(start, min(high, start + 4094)) + 1)

    @property
    def flag(self) -> bool:
        if self.text.lower() not in _FLAGS:
            raise self.error("write yes or no")
        return _FLAGS[self.text.lower()]

    @property
    def name(self) -> str:
        if not _NAME.fullmatch(self.text):
            raise self.error("an interface's name has at most 15 letters, digits, '-', '_' and '.'")
        return self.text

    @property
    def mac(self) -> str:
        if not _MAC.fullmatch(mac := self.text.lower().removeprefix("ether ")):
            raise self.error("write a MAC, such as 44:38:39:ff:00:01")
        return ":".join(part.zfill(2) for part in mac.split(":"))

    @property
    def address(self) -> str:
        return self.prefix.partition("/")[0]

    @property
    def prefix(self) -> str:
        try:
            return str(ipaddress.ip_interface(self.text.replace("%", "?")))
        except ValueError:
            raise self.error("write an address, such as 10.0.0.1/24") from None

    def names(self, pattern: re.Pattern[str] = _RANGE) -> list[str]:
        """The names that `swp[1-4]s[0-1]` stands for."""
        parts = pattern.split(self.text)
        ranges = [range(int(first), int(last) + 1) for first, last in zip(parts[1::3], parts[2::3], strict=True)]
        if not 0 < prod(map(len, ranges)) <= MAX_INTERFACES:
            raise self.error(f"a range must count upwards, and hold at most {MAX_INTERFACES:,} names")
        pieces = (zip(parts[::3], (*numbers, ""), strict=True) for numbers in product(*ranges))
        return [self.holding("".join(f"{text}{number}" for text, number in each)).name for each in pieces]

    def globbed(self) -> list[str]:
        return self.names(_RANGE if "[" in self.text else _GLOB)


@dataclass
class Stanza:
    """All that the files say of one interface."""

    name: str
    origin: Origin
    is_auto: bool = False
    attributes: list[Attribute] = field(default_factory=list)

    def has(self, *keys: str) -> bool:
        return any(each.key in keys for each in self.attributes)

    def all(self, *keys: str) -> list[Attribute]:
        found = [each for each in self.attributes if each.key in keys]
        for each in found:
            each.is_read = True
        return found

    def get(self, key: str) -> Attribute | None:
        """ifupdown2 takes the first value in a stanza, and applies the stanzas in order."""
        found = [each for each in self.attributes if each.key == key]
        first = next((each for each in found if each.block == found[-1].block), None)
        for each in found:
            each.is_read |= first is not None and each.text == first.text
        return first

    def is_on(self, key: str) -> bool:
        return (given := self.get(key)) is not None and given.flag


class Interfaces:
    """`folder` holds the file, and stands for /etc/network."""

    def __init__(self, file: NodeFile, folder: Folder) -> None:
        self.stanzas: dict[str, Stanza] = {}
        self.omitted: list[Omitted] = []
        self._folder = folder
        self._auto: dict[str, Attribute] = {}
        self._sources = [file.source]
        self._count = 0
        self._read(file, "")
        for name, auto in self._auto.items():
            if name != "all" and not (name in self.stanzas and self.stanzas[name].is_auto):
                self.omitted.append(auto.omitted(f"no `iface {name}` follows, so this does nothing", harmless=True))

    def _read(self, file: NodeFile, inside: str) -> None:
        current: list[Stanza] | None = None
        block = 0
        for line in _lines(file):
            if line.key in ("auto", "allow-auto", "allow-hotplug"):
                self._auto |= {name: line for word in line.words() for name in _base(word).names()}
                self._charge(0, line)
            elif line.key in ("source", "source-directory"):
                self._source(line, inside)
            elif line.key in ("iface", "vlan"):
                current, block = self._open(line), self._count
                continue
            elif not line.key.startswith("allow-"):
                if current is None:
                    raise line.error("this line is in no `iface` stanza")
                self._charge(len(current), line)
                key = line.key.replace("_", "-")
                for stanza in current:
                    text = re.sub(r"\$IFACE|\$\{IFACE\}", stanza.name, line.text)
                    stanza.attributes.append(Attribute(_ALIASES.get(key, key), text, line.origin, block))
                continue
            current = None

    def _open(self, line: Attribute) -> list[Stanza]:
        name, *rest = line.words()
        if line.key == "vlan":
            return []  # It holds only the IGMP querier of a bridge's VLAN.
        if rest and rest[0].text not in ("inet", "inet6"):
            raise line.error("after the name, write inet or inet6, or nothing")
        stanzas = [self.stanzas.setdefault(each, Stanza(each, line.origin)) for each in _base(name).names()]
        self._charge(len(stanzas), line)
        for stanza in stanzas:
            stanza.is_auto |= stanza.name in self._auto or "all" in self._auto
            if rest[1:] and rest[1].text not in _METHODS:
                stanza.attributes.append(Attribute("method", rest[1].text, line.origin))
        return stanzas

    def _charge(self, count: int, line: Attribute) -> None:
        self._count += count
        if self._count > MAX_ATTRIBUTES or max(len(self.stanzas), len(self._auto)) > MAX_INTERFACES:
            raise line.error(f"this is past the limit of {MAX_INTERFACES:,} interfaces or {MAX_ATTRIBUTES:,} settings")

    def _source(self, line: Attribute, inside: str) -> None:
        written = line.text.split()[0] + "/*" * (line.key == "source-directory")
        path = posixpath.normpath(posixpath.join("/etc/network", inside, written)).removeprefix("/etc/network/")
        parent, pattern = posixpath.split(path)
        is_there = not path.startswith("/") and self._folder.is_folder(parent)
        names = [name for name in self._folder.walk(parent) if "/" not in name] if is_there else []
        names = [name for name in names if fnmatchcase(name, pattern) and not name.startswith(".")]
        if not names and not _STOCK_SOURCE.fullmatch(path):
            self.omitted.append(line.omitted("no such file is here; this file's folder stands for /etc/network"))
        for name in names:
            file = self._folder.read(posixpath.join(parent, name))
            if len(self._sources) > MAX_SOURCED_FILES or file.source in self._sources:
                raise line.error(f"this reads {name} twice, or more than the limit of {MAX_SOURCED_FILES:,} files")
            self._sources.append(file.source)
            self._read(file, parent)


def _base(name: Attribute) -> Attribute:
    """`lo:1` is another stanza of `lo`."""
    return name.holding(name.text.partition(":")[0])


def _lines(file: NodeFile) -> Iterator[Attribute]:
    lines, previous = enumerate(text_of(file).split("\n"), 1), ""
    for number, raw in lines:
        parts = [raw.strip()]
        while parts[-1].endswith("\\") and not parts[0].startswith("#"):
            parts[-1:] = parts[-1][:-1], next(lines, (0, ""))[1].strip()
        text = " ".join(" ".join(parts).split())
        if not text or text.startswith("#"):
            continue
        key, _, value = text.partition(" ")
        line = Attribute(
            key, value, Origin(file.source, number, shown(text) if is_command(key) else hide_secrets(text))
        )
        if (_MAKO.match(text) and not is_command(key)) or "{{" in text or text.startswith("{%"):
            raise line.error("this is a template, which is not run; save the output of `ifquery -a` in its place")
        if not value and has_hidden(hide_secrets(f"{previous} {text}")):
            raise InputError("this may be the end of the line above; join the two", line.origin.location)
        if not value:
            raise line.error("this needs a value")
        previous = line.origin.text
        yield line
