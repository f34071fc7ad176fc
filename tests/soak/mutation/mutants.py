"""The labs, and the mistakes that are made in them, one line at a time.

A node's role is its name without the number. The first node of a role stands for it, and the others add only the
lines that differ from its lines in more than their numbers. Each such line is deleted, and is altered in one of the
ways that fit it. Where a node repeats a line with other numbers, each repeat gets one of the two. Checksums make
these choices, so no outcome has a say in them.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

LABS = Path(__file__).with_name("labs")

# Hosts' addresses, gateways and loopbacks, but not the addresses of links between routers.
SERVICES = {
    "unnumbered": {
        **{f"spine{n}": [f"10.0.0.{n}", f"2001:db8::{n}"] for n in (1, 2)},
        **{f"leaf{n}": [f"10.0.0.1{n}", f"2001:db8::1{n}", f"10.1.{n}.1", f"2001:db8:1:{n}::1"] for n in (1, 2, 3)},
        **{f"server{n}": [f"10.1.{n}.10", f"2001:db8:1:{n}::10"] for n in (1, 2, 3)},
    },
    "numbered": {
        **{f"spine{n}": [f"10.20.0.{n}"] for n in (1, 2)},
        **{f"tor{n}": [f"10.20.0.1{n}", f"10.20.{n}.1"] for n in (1, 2)},
        "border1": ["10.20.0.21"],
        "wan1": ["198.51.100.1"],
    },
    "reflectors": {
        **{f"core{n}": [f"10.255.0.{n}"] for n in (1, 2)},
        "edge1": ["10.255.0.11"],
        **{f"edge{n}": [f"10.255.0.1{n}", f"192.168.{n}.1"] for n in (2, 3)},
        "branch1": ["192.168.1.1"],
        **{f"pc{n}": [f"192.168.{n}.10"] for n in (1, 2, 3)},
    },
}


def _next(found):
    return str(int(found[0]) + 1)


def _one_of(*pairs):
    other = dict(pairs) | {second: first for first, second in pairs}
    return rf"(?<![\w-])({'|'.join(other)})(?![\w-])", lambda found: other[found[0]]


# Each changes the last match in a line.
ALTERATIONS = {
    "address": (r"(?<=\d\.)\d+(?=/32|/3[01]|\s|$)|(?<=[1-9]\.)[1-9]\d*(?=/24)|(?<=::)\d+", _next),
    "subnet": (r"(?<=\.)\d+(?=\.\d+(/2|/3|\s|$))|(?<=\.)\d+(?=\.0\.0/16)|(?<=db8:1:)\d|(?<=db8:)\d(?=::)", _next),
    "longer-mask": (r"(?<=/)(8|16|24|30|31|48|64)\b", _next),
    "shorter-mask": (r"(?<=/)(16|24|30|31|32|64|128)\b|(?<= le )\d+", lambda found: str(int(found[0]) - 1)),
    "asn": (r"(?<=router bgp )\d+|(?<=remote-as )\d+", _next),
    "community": (r"(?<=\d{5}:)\d+", _next),
    "number": (r"(?<=area )\d+|(?<=hello-interval )\d+", _next),
    "mtu": (r"(?<=mtu )\d+", lambda _: "1500"),
    "paths": (r"(?<=maximum-paths )\d+", lambda _: "1"),
    "name": (r"\b[A-Z][A-Z\d-]{2,}", lambda found: found[0][0] + found[0][2:]),
    "interface": (r"(?<=\beth)\d|(?<=\bvlan)\d+", _next),
    "loopback": (r"(?<= )lo$", lambda _: "eth1"),
    "action": _one_of(("permit", "deny")),
    "direction": _one_of(("in", "out")),
    "peer-type": _one_of(("internal", "external")),
    "source": _one_of(("connected", "static")),
    "family": (r"(?<=^ address-family )ipv[46]", lambda found: "ipv6" if found[0] == "ipv4" else "ipv4"),
    "network-type": _one_of(("point-to-point", "broadcast")),
    "profile": _one_of(("datacenter", "traditional")),
}


@dataclass(frozen=True)
class Line:
    node: str
    file: str
    number: int
    text: str


@dataclass(frozen=True)
class Mutant:
    """Without a line, it is the lab as it was written."""

    lab: str
    line: Line | None = None
    kind: str = "original"
    replacement: str | None = None

    @property
    def name(self) -> str:
        if not self.line:
            return f"{self.lab}-{self.kind}"
        file = "exec" if self.line.file.endswith(".yml") else Path(self.line.file).stem
        return f"{self.lab}-{self.line.node}-{file}-{self.line.number}-{self.kind}"

    def __str__(self) -> str:
        if not self.line:
            return self.name
        altered = f" -> `{self.replacement.lstrip(' -')}`" if self.replacement else ""
        return f"{self.name}: `{self.line.text.lstrip(' -')}`{altered}"

    def files(self) -> dict[str, str]:
        files = read_files(LABS / self.lab)
        if self.line:
            lines = files[self.line.file].splitlines()
            lines[self.line.number - 1 : self.line.number] = [self.replacement] if self.replacement else []
            files[self.line.file] = "".join(f"{line}\n" for line in lines)
        return files


def read_files(folder: Path) -> dict[str, str]:
    return {str(path.relative_to(folder)): path.read_text() for path in sorted(folder.rglob("*")) if path.is_file()}


def all_mutants() -> list[Mutant]:
    """Shuffled in a fixed way, so that a run that is cut short has tried a fair sample."""
    mutants = []
    for lab in SERVICES:
        first_with: dict[tuple[str, str], Line] = {}
        for line in _lines(lab):
            shape = re.sub(r"(?<![/\d])\d+", "", line.text)
            first = first_with.setdefault((line.node.rstrip("0123456789"), shape), line)
            deleted, altered = Mutant(lab, line, "deleted"), _pick(_alterations(lab, line))
            if line == first:
                mutants += [deleted, *altered]
            elif line.node == first.node:
                mutants += _pick([deleted, *altered])
    return sorted(mutants, key=lambda mutant: _checksum(mutant.name))


def _checksum(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()


def _pick(mutants: Iterable[Mutant]) -> list[Mutant]:
    """One of them, if there is any."""
    return sorted(mutants, key=lambda mutant: _checksum(str(mutant)))[:1]


def _alterations(lab: str, line: Line) -> Iterator[Mutant]:
    for kind, (pattern, change) in ALTERATIONS.items():
        if matches := list(re.finditer(pattern, line.text)):
            last = matches[-1]
            yield Mutant(lab, line, kind, line.text[: last.start()] + change(last) + line.text[last.end() :])


def _lines(lab: str) -> Iterator[Line]:
    for file, content in read_files(LABS / lab).items():
        node = Path(file).parent.name
        for number, text in enumerate(content.splitlines(), 1):
            if not file.endswith(".yml"):
                if text != "!":
                    yield Line(node, file, number, text)
            elif heading := re.fullmatch(r"    (\w+):", text):
                node = heading[1]
            elif text.lstrip().startswith("- ip "):
                yield Line(node, file, number, text)
