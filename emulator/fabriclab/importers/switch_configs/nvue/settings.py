"""NVUE's settings as one tree of words, whichever form they were written in.

`nv set interface swp1 link mtu 9000` and the same path in YAML both give five nested nodes. The tree has no schema. It
records which nodes the translation has read, so that every other one can be named.
"""

import ipaddress
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from ....common.secrets import HIDDEN, hide_secrets
from ....model.errors import InputError, Location, Origin

_ON = ("on", "enabled", "enable", "true", "yes")
_OFF = ("off", "disabled", "disable", "false", "no")
_INHERITED = ("auto", "none")
_CREDENTIAL = re.compile(
    r"(?<!\S)(\S*(?:password|secret|passphrase|md5-key)|key|(?:readonly|trap)-community\S*|auth-(?:md5|sha)"
    r"|snippet \S+|tacacs|radius|ldap|snmp-server)\s.*",
    re.DOTALL,
)
_MAC = re.compile(r"[0-9a-f]{2}(:[0-9a-f]{2}){5}")
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,14}")


@lru_cache(maxsize=4096)
def redacted(text: str) -> str:
    return hide_secrets(_CREDENTIAL.sub(rf"\1 {HIDDEN}", " ".join(text.split())))


@dataclass(eq=False, slots=True)
class Setting:
    """A word of a path. `setting / "link mtu"` moves down, and gives a false node where the file has nothing."""

    word: str
    file: str
    line: int
    parent: "Setting | None" = field(default=None, repr=False)
    command: str = field(default="", repr=False)
    """The command that set it. Empty for YAML."""
    present: bool = True
    children: dict[str, "Setting"] = field(default_factory=dict, repr=False)
    latest: "Setting | None" = field(default=None, repr=False)
    """The child that was set last. Of a setting that takes one value, this is the value."""
    is_read: bool = False

    def __bool__(self) -> bool:
        return self.present

    def __truediv__(self, path: str) -> "Setting":
        node = self
        for word in path.split():
            node = node.child(word)
        return node

    def child(self, word: str) -> "Setting":
        if (found := self.children.get(word)) is None:
            return Setting(word, self.file, self.line, self, self.command, present=False)
        found.is_read = True
        return found

    def __iter__(self) -> Iterator["Setting"]:
        """The members of a collection, in an order that does not depend on the file's."""
        return (self.child(word) for word in sorted(self.children, key=natural))

    @property
    def path(self) -> str:
        return f"{self.parent.path} {self.word}".lstrip() if self.parent is not None else ""

    @property
    def origin(self) -> Origin:
        if not self.present and self.parent is not None:
            return self.parent.origin
        return Origin(self.file, self.line, redacted(self.command or self.path))

    def error(self, cause: str) -> InputError:
        return InputError(f"{redacted(self.path)}: {cause}", Location(self.file, self.line))

    def unread(self) -> Iterator["Setting"]:
        """The leaves that nothing has read."""
        return (leaf for leaf in self.leaves() if not leaf.is_read)

    def leaves(self) -> Iterator["Setting"]:
        for word in sorted(self.children, key=natural):
            child = self.children[word]
            yield from child.leaves() if child.children else [child]

    def skip(self) -> None:
        """Take everything below as read, because it has no effect."""
        self.is_read = True
        for child in self.children.values():
            child.skip()

    @property
    def choice(self) -> "Setting":
        """The value that was set last, which replaces the earlier ones."""
        for child in self.children.values():
            if child is not self.latest:
                child.skip()
        return self.child(self.latest.word if self.latest else "")

    @property
    def value(self) -> "Setting":
        """As `choice`, but false for `auto` and `none`."""
        chosen = self.choice
        return self.child("") if chosen.word in _INHERITED else chosen

    @property
    def switch(self) -> "Setting":
        """The `on` or `off` of a feature: `enable on` until 5.14, and `state enabled` since."""
        words = [child for key in ("enable", "state") for child in (self.children.get(key),) if child]
        for key in words:
            key.is_read = True
            if values := [child for child in key.children.values() if child.word.lower() in _ON + _OFF]:
                for child in values:
                    child.is_read = True
                if key.latest:
                    return key.latest if key.latest in values else values[-1]
        return self.child("")

    def enabled(self, default: bool | None = None) -> bool:
        """Whether a feature is on. Without a default, setting any part of it turns it on, as `nv set` does."""
        if switch := self.switch:
            return switch.word.lower() in _ON
        was_unset = any(key in self.children and not self.children[key].children for key in ("enable", "state"))
        return self.present and not was_unset if default is None else default

    def active(self, default: bool | None = None) -> bool:
        """As `enabled`. The settings of a feature that is off are taken as read."""
        if not (on := self.enabled(default)):
            self.skip()
        return on

    @property
    def flag(self) -> bool | None:
        """A value that is on or off, or None if it is not set."""
        value = self.switch or self.value
        if value and value.word.lower() not in _ON + _OFF:
            raise value.error("write on or off, or enabled or disabled")
        return value.word.lower() in _ON if value else None

    @property
    def text(self) -> str:
        """The word, for a line of FRR config, where a space or a line break would begin something else."""
        if not re.fullmatch(r"[!-~]+", self.word):
            raise self.error("this must be one word of ASCII characters")
        return self.word

    @property
    def name(self) -> str:
        if not _NAME.fullmatch(self.word):
            raise self.error("the name of an interface or VRF has at most 15 letters, digits, '_', '-' and '.'")
        return self.word

    def number(self, low: int, high: int) -> int:
        if not re.fullmatch(r"[0-9]{1,10}", self.word) or not low <= int(self.word) <= high:
            raise self.error(f"this must be a number from {low} to {high}")
        return int(self.word)

    @property
    def mac(self) -> str:
        if not _MAC.fullmatch(self.word.lower()):
            raise self.error("this is not a MAC address")
        return self.word.lower()

    @property
    def address(self) -> str:
        try:
            return str(ipaddress.ip_address(self.text))
        except ValueError:
            raise self.error("this is not an IP address") from None

    @property
    def prefix(self) -> str:
        """An address with its prefix length."""
        try:
            return str(ipaddress.ip_interface(self.text))
        except ValueError:
            raise self.error("this is not an IP address with a prefix length") from None


def natural(word: str) -> list[tuple[int, str]]:
    """Sorts swp2 before swp10."""
    return [(len(part) if part.isdecimal() else 0, part) for part in re.split(r"([0-9]+)", word)]
