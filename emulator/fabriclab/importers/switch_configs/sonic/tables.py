"""SONiC's config_db.json as tables of entries with fields, each with its line.

The tree records what the translation has read, so that everything else can be named.
"""

import ipaddress
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ....common.secrets import hide_secrets
from ....inputs.folders import text_of
from ....model.errors import InputError, Location, Origin
from ....model.topology import NodeFile

_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"(\s*+:)?')
_TABLE = re.compile(rb'"(DEVICE_METADATA|PORT|(LOOPBACK_|VLAN_)?INTERFACE|BGP_NEIGHBOR|DEVICE_NEIGHBOR)"\s*+:\s*+\{')
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,14}")
_MAC = re.compile(r"[0-9a-f]{2}(:[0-9a-f]{2}){5}")
_ON = ("true", "up", "enable", "enabled", "on", "yes", "1")
_OFF = ("false", "down", "disable", "disabled", "off", "no", "0")
_SHAPES = ("tables", "entries", "fields")


@dataclass(eq=False, slots=True)
class Item:
    """The file, a table, an entry or a field. `item / "mtu"` moves down, and gives a false item if there is none."""

    key: str
    file: str
    line: int
    parent: "Item | None" = field(default=None, repr=False)
    children: dict[str, "Item"] = field(default_factory=dict, repr=False)
    value: str | list[str] | None = field(default=None, repr=False)
    exists: bool = True
    is_read: bool = False

    def __bool__(self) -> bool:
        return self.exists

    def __truediv__(self, key: str) -> "Item":
        child = self.children.get(key)
        if child is None:
            return Item(key, self.file, self.line, self, exists=False)
        child.is_read = True
        return child

    def __iter__(self) -> Iterator["Item"]:
        return (self / child.key for child in self.ordered())

    def ordered(self) -> list["Item"]:
        """The children, in an order that does not depend on the file's. They do not count as read."""
        return [self.children[key] for key in sorted(self.children, key=_natural)]

    def skip(self) -> None:
        self.is_read = True
        for child in self.children.values():
            child.skip()

    @property
    def path(self) -> str:
        return f"{self.parent.path} {self.key}".strip() if self.parent is not None else ""

    @property
    def origin(self) -> Origin:
        value = ",".join(self.value) if isinstance(self.value, list) else self.value or ""
        return Origin(self.file, self.line, hide_secrets(" ".join(f"{self.path} {value}".split())))

    def error(self, cause: str) -> InputError:
        return InputError(f"{' '.join(self.path.split())}: {cause}", Location(self.file, self.line))

    def parts(self, *counts: int) -> list["Item"]:
        """The parts of a key such as `Vlan10|Ethernet4`, as values."""
        words = [word.strip() for word in self.key.split("|")]
        if counts and len(words) not in counts:
            raise self.error(f"this key needs {' or '.join(map(str, counts))} parts, with | between them")
        return [self.holding(word) for word in words]

    def in_vrf(self) -> tuple[str, "Item"]:
        """The two parts of a key whose first, the VRF, may be left out."""
        *vrf, rest = self.parts(1, 2)
        return vrf[0].name if vrf else "default", rest

    def holding(self, value: str) -> "Item":
        return Item(self.key, self.file, self.line, self.parent, value=value)

    @property
    def text(self) -> str:
        return " ".join((",".join(self.value) if isinstance(self.value, list) else self.value or "").split())

    @property
    def values(self) -> list["Item"]:
        """A list is written as one in JSON, or with commas."""
        words = self.value if isinstance(self.value, list) else self.text.split(",")
        return [self.holding(word) for word in words if word.strip()]

    @property
    def word(self) -> str:
        if not re.fullmatch(r"[!-~]+", self.text):
            raise self.error("write one word of ASCII")
        return self.text

    @property
    def name(self) -> str:
        if not _NAME.fullmatch(self.text):
            raise self.error("an interface's name has at most 15 letters, digits, '-', '_' and '.'")
        return self.text

    def flag(self, *, default: bool = False) -> bool:
        if self.text and self.text.lower() not in _ON + _OFF:
            raise self.error("write up or down" if self.key == "admin_status" else "write true or false")
        return self.text.lower() in _ON if self.text else default

    def choice(self, *words: str) -> str:
        """The first word is the default."""
        if self.text and self.text.lower() not in words:
            raise self.error(f"write {' or '.join(words)}")
        return self.text.lower() or words[0]

    def number(self, lowest: int, highest: int) -> int:
        if re.fullmatch(r"[0-9]{1,10}|0x[0-9a-f]{1,8}", text := self.text.lower()):
            number = int(text, 16 if "x" in text else 10)
            if lowest <= number <= highest:
                return number
        raise self.error(f"write a number from {lowest} to {highest}")

    @property
    def mac(self) -> str:
        if not _MAC.fullmatch(mac := self.text.lower().replace("-", ":")):
            raise self.error("this is not a MAC address")
        return mac

    @property
    def address(self) -> str:
        try:
            return str(ipaddress.ip_address(self.text.replace("%", "?")))
        except ValueError:
            raise self.error("this is not an IP address") from None

    @property
    def prefix(self) -> ipaddress.IPv4Interface | ipaddress.IPv6Interface:
        try:
            return ipaddress.ip_interface(self.text.replace("%", "?"))
        except ValueError:
            raise self.error("this is not an IP address with a prefix length") from None


def is_vendors(root: Item) -> bool:
    """Whether the file is from a release that derives from Broadcom's. Only those have these fields."""
    return any(root / "DEVICE_METADATA" / "localhost" / key for key in ("default_config_profile", "intf_naming_mode"))


def is_config_db(file: NodeFile) -> bool:
    content = file.content.replace(b"\0", b"")  # UTF-16 is recognised, so that the error can name it.
    return content.lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n").startswith(b"{") and bool(_TABLE.search(content))


class _Pairs(list[tuple[str, Any]]):
    """A JSON object, with any duplicate keys."""


def read_tables(file: NodeFile) -> Item:
    """Every table of the file, including those that routing does not need, such as the buffers'."""
    text = text_of(file)
    try:
        document = json.loads(text, object_pairs_hook=_Pairs, parse_int=str, parse_float=str, strict=False)
    except json.JSONDecodeError as error:
        cause = f"this is not valid JSON: {error.msg.removesuffix(' at').lower()}; check the commas and quotes"
        raise InputError(cause, Location(file.source, error.lineno)) from None
    except RecursionError:
        raise InputError("this is nested too deeply for a config_db.json", Location(file.source)) from None
    root = Item("", file.source, 1)
    _fill(root, document, _key_lines(text), 0)
    return root


def _key_lines(text: str) -> Iterator[int]:
    """The line of each key of valid JSON, in order. Python's parser gives no positions."""
    line, position = 1, 0
    for match in _STRING.finditer(text):
        if match[1]:
            line += text.count("\n", position, match.start())
            position = match.start()
            yield line


def _fill(item: Item, value: Any, lines: Iterator[int], depth: int) -> None:
    if depth == len(_SHAPES) or (depth == 2 and not isinstance(value, _Pairs)):
        item.value = _value(value, lines)
        return
    if not isinstance(value, _Pairs):
        if depth == 0:
            raise InputError("a config_db.json is one JSON object, which holds tables", Location(item.file, 1))
        item.value = _value(value, lines)
        return
    for written, inner in value:
        # Redis marks a list with @, and gives an entry without fields the field NULL.
        key = written.strip().removesuffix("@").encode(errors="replace").decode()
        child = Item(key, item.file, next(lines), item)
        _fill(child, inner, lines, depth + 1)
        if key in item.children:
            where = item.children[key].line
            cause = f"line {where} has the same key; SONiC would keep only this one, so merge the two"
            raise InputError(cause, Location(item.file, child.line))
        if key != "NULL":
            item.children[key] = child


def _value(value: Any, lines: Iterator[int]) -> str | list[str]:
    pending, words = [value], []
    while pending:
        if isinstance(each := pending.pop(), _Pairs):
            for _, inner in each:
                next(lines)
                pending.append(inner)
        elif isinstance(each, list):
            pending += reversed(each)
        elif each is not None:
            words.append(str(each).lower() if isinstance(each, bool) else str(each).encode(errors="replace").decode())
    return words if isinstance(value, list) else "".join(words)


def _natural(key: str) -> list[str]:
    return [part.zfill(12) if part.isdecimal() else part for part in re.split(r"([0-9]+)", key)]
