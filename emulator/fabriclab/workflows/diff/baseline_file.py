"""A lab's behaviour as a file to commit: one fact a line, in a fixed order, each line clear without its neighbours."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote_plus, unquote_plus

from ...analysis.route_summary import Attributes, RouteSummary
from ...common.units import format_speed, parse_speed
from ...model.errors import FabriclabError, InputError, Location
from ...model.result import BASELINE, Finding, Severity
from ...store.files import replace_file
from .compare import prefix_order
from .model import Behaviour, Delivery, Destination, NodeBehaviour, Settings, StepBehaviour
from .older_files import step_from_title
from .route_changes import network_of
from .step_changes import is_known_by_message

VERSION = 1
MAX_BYTES = 64 * 2**20
_MAGIC = "fabriclab baseline"
_HEADER = re.compile(f"{_MAGIC} ([0-9]{{1,9}})")
_ATTRIBUTES = ("length", "preference", "med", "origin", "bandwidth", "communities")
_SENT_ATTRIBUTES = ("path", "med", "origin", "bandwidth", "communities", "next-hop")
_REWRITE = "write it again with `fabriclab baseline`"


def is_baseline_file(path: Path) -> bool:
    """By its name too, so that one with a merge conflict on its first line is not read as a lab."""
    return path.suffix == ".baseline" or _starts_as_one(path)


def require_replaceable(path: Path) -> None:
    if path.exists() and not _starts_as_one(path):
        raise InputError(f"{path} is not a baseline file, so it is left alone; remove it, or choose another name")


def _starts_as_one(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():
            with path.open(encoding="utf-8-sig", errors="replace") as stream:
                return bool(_HEADER.fullmatch(" ".join(stream.readline(80).split())))
    return False


def write_baseline(path: Path, behaviour: Behaviour) -> None:
    require_replaceable(path)
    try:
        replace_file(path.resolve(), baseline_text(behaviour).encode())
    except OSError as error:
        raise FabriclabError(f"cannot write {path}: {error.strerror}") from error


def baseline_text(behaviour: Behaviour) -> str:
    sections = [_header(behaviour), _intent(behaviour)]
    sections += (_node(name, node) for name, node in sorted(behaviour.nodes.items()))
    sections += (_step(title, outcome) for title, outcome in behaviour.steps.items())
    return "\n\n".join("\n".join(section) for section in sections) + "\n\nend\n"


def _line(*words: str, **fields: Iterable[str]) -> str:
    values = {key: value if isinstance(value, str) else ",".join(value) for key, value in fields.items()}
    return " ".join((*words, *(f"{key}={value}" for key, value in values.items() if value)))


def _header(behaviour: Behaviour) -> Iterator[str]:
    yield f"{_MAGIC} {VERSION}"
    yield _line(
        "lab",
        behaviour.lab,
        frr=behaviour.frr,
        endpoints="declared" if behaviour.declared else "inferred",
        ties="router-id" if behaviour.ordered else "age",
        sweep=str(behaviour.sweep_depth or ""),
        checks=sorted(behaviour.checks),
        settings="recorded" * behaviour.has_settings,
    )


def _intent(behaviour: Behaviour) -> Iterator[str]:
    for name, families in sorted(behaviour.sources.items()):
        yield _line("source", name, ip=map(str, families), tenant=behaviour.tenants.get(name, ""))
    for prefix in sorted(behaviour.destinations, key=prefix_order):
        destination = behaviour.destinations[prefix]
        yield _line("destination", prefix, owners=destination.owners, isolated=destination.isolated)


def _node(name: str, node: NodeBehaviour) -> Iterator[str]:
    yield _line("node", name, setup=node.setup_digest, peers=node.peers)
    for subject, values in sorted((node.settings or {}).items()):
        yield _line("setting", name, _quoted(subject), has=map(_quoted, values))
    for prefix in sorted(node.routes, key=prefix_order):
        route = node.routes[prefix]
        weighted = set(route.via.values()) != {1}
        hops = [f"{hop}*{weight}" if weighted else hop for hop, weight in route.via.items()]
        yield _line("route", name, prefix, **{"oldest-of" if route.oldest_wins else "via": hops}, spare=route.spare)
        for shared, senders in _alike(route.paths):
            yield _line(" path", name, prefix, **{"from": senders}, **shared)
    if delivery := node.delivery:
        unanswered = sorted(delivery.unanswered, key=prefix_order)
        yield _line("forwards", name, ip=map(str, delivery.forwards), unanswered=unanswered)
        for prefix in sorted(delivery.addresses, key=prefix_order):
            yield _line(" address", name, prefix, towards=delivery.addresses[prefix])
    if node.sent is not None:
        sent = sorted(node.sent.items())
        yield _line("sends", name, to=[peer for peer, _ in sent])
        for prefix in sorted({prefix for _, routes in sent for prefix in routes}, key=prefix_order):
            for shared, peers in _alike({peer: routes[prefix] for peer, routes in sent if prefix in routes}):
                yield _line(" sent", name, prefix, to=peers, **shared)


def _quoted(text: str) -> str:
    return quote_plus(text, safe="/:()'*!{}@")


def _alike(by_neighbor: dict[str, Attributes]) -> list[tuple[Attributes, list[str]]]:
    alike: dict[tuple[tuple[str, str], ...], list[str]] = {}
    for neighbor, attributes in by_neighbor.items():
        alike.setdefault(tuple(attributes.items()), []).append(neighbor)
    return [(dict(shared), neighbors) for shared, neighbors in alike.items()]


def _step(title: str, outcome: StepBehaviour) -> Iterator[str]:
    yield f"step {title}"
    if outcome.throughput is not None:
        yield f"  fits {format_speed(outcome.throughput)}"
    for spreading, (median, p95) in outcome.worst_links.items():
        yield _line("  worst-link", spreading, median=f"{median:.1%}", p95=f"{p95:.1%}")
    yield from sorted(set(map(_finding, outcome.failures)))
    yield from (f"  waived {code}" for code in outcome.waived)
    for prefix in sorted(outcome.unreached, key=prefix_order):
        losses = outcome.unreached[prefix]
        for lost in sorted(set(losses.values())):
            sources = sorted(source for source in losses if losses[source] == lost)
            yield _line("  unreached", prefix, lost=f"{lost}%", **{"from": sources})
    yield from (_line("  crossing", **{"from": source, "to": destination}) for source, destination in outcome.leaks)


def _finding(finding: Finding) -> str:
    message = quote_plus(finding.message, safe="/:,()'") if is_known_by_message(finding) else ""
    head = f"  {finding.severity} {finding.code}"
    return _line(head, nodes=sorted(finding.nodes), prefixes=finding.prefixes, message=message)


def read_baseline(path: Path) -> Behaviour:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(
                f"{path} is larger than the limit of {MAX_BYTES // 2**20} MiB; compare a stored run instead"
            )
        return parse_baseline(path.read_text(encoding="utf-8-sig", errors="replace"), str(path))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def parse_baseline(text: str, file: str) -> Behaviour:
    lines = [(number, line.split()) for number, line in enumerate(text.splitlines(), 1)]
    lines = [(number, words) for number, words in lines if words and not words[0].startswith("#")]
    header = _HEADER.fullmatch(" ".join(lines[0][1]) if lines else "")
    if not header:
        raise InputError(f"it does not start with `{_MAGIC} {VERSION}`; {_REWRITE}", Location(file, 1))
    if int(header[1]) > VERSION:
        cause = f"it has format version {header[1]}, and this fabriclab reads up to {VERSION}; upgrade fabriclab"
        raise InputError(cause, Location(file, lines[0][0]))
    reader = _Reader()
    for number, words in lines[1 : -1 if lines[-1][1] == ["end"] else None]:
        try:
            reader.read(words)
        except (ValueError, KeyError) as error:
            conflict = words[0].startswith(("<<<<", "====", ">>>>"))
            cause = "a merge conflict is left here" if conflict else "this line is damaged or out of place"
            raise InputError(f"{cause}; {_REWRITE}", Location(file, number)) from error
    if lines[-1][1] != ["end"] or not reader.behaviour.lab or BASELINE not in reader.behaviour.steps:
        raise InputError(f"the file is cut short; {_REWRITE}", Location(file, lines[-1][0]))
    return reader.behaviour


class _Fields(dict[str, str]):
    """Each is taken once, so that what is left over was not understood."""

    def names(self, key: str) -> tuple[str, ...]:
        return tuple(filter(None, self.pop(key, "").split(",")))


class _Reader:
    def __init__(self) -> None:
        self.behaviour = Behaviour("", "", {}, {}, {}, {})
        self._title = ""
        self._has_settings = False

    def read(self, words: list[str]) -> None:
        if words[0] == "step" and words[1:]:
            self._title = " ".join(words[1:])
            self.behaviour.steps[self._title] = step_from_title(self._title, StepBehaviour())
            return
        fields = _Fields(word.split("=", 1) for word in words if "=" in word)
        positional = [word for word in words if "=" not in word]
        (self._read_outcome if self._title else self._read_state)(positional, fields)
        if fields:
            raise KeyError(*fields)

    def _read_state(self, words: list[str], fields: _Fields) -> None:
        nodes = self.behaviour.nodes
        match words:
            case ["lab", name]:
                self.behaviour = replace(
                    self.behaviour,
                    lab=name,
                    frr=fields.pop("frr"),
                    declared={"declared": True, "inferred": False}[fields.pop("endpoints")],
                    ordered={"router-id": True, "age": False}[fields.pop("ties")],
                    sweep_depth=int(fields.pop("sweep", 0)),
                    checks=fields.names("checks"),
                )
                self._has_settings = {"recorded": True, "": False}[fields.pop("settings", "")]
            case ["source", name]:
                self.behaviour.sources[name] = tuple(map(int, fields.names("ip")))
                if tenant := fields.pop("tenant", ""):
                    self.behaviour.tenants[name] = tenant
            case ["destination", prefix]:
                destination = Destination(fields.names("owners"), fields.names("isolated"))
                self.behaviour.destinations[_checked(prefix)] = destination
            case ["node", name]:
                settings: Settings | None = {} if self._has_settings else None
                nodes[name] = NodeBehaviour(fields.pop("setup"), fields.names("peers"), settings=settings)
            case ["setting", name, subject] if (settings := nodes[name].settings) is not None:
                settings[unquote_plus(subject)] = tuple(map(unquote_plus, fields.names("has")))
            case ["route", name, prefix]:
                oldest_wins = "oldest-of" in fields
                via = dict(map(_weighted, fields.names("oldest-of" if oldest_wins else "via")))
                nodes[name].routes[_checked(prefix)] = RouteSummary(via, {}, fields.names("spare"), oldest_wins)
            case ["path", name, prefix]:
                attributes: Attributes = {key: fields.pop(key) for key in _ATTRIBUTES if key in fields}
                nodes[name].routes[prefix].paths.update(dict.fromkeys(fields.names("from"), attributes))
            case ["forwards", name]:
                unanswered = tuple(map(_checked, fields.names("unanswered")))
                delivery = Delivery({}, unanswered, tuple(map(int, fields.names("ip"))))
                nodes[name] = replace(nodes[name], delivery=delivery)
            case ["address", name, prefix] if known := nodes[name].delivery:
                known.addresses[_checked(prefix)] = fields.pop("towards", "")
            case ["sends", name]:
                nodes[name] = replace(nodes[name], sent={peer: {} for peer in fields.names("to")})
            case ["sent", name, prefix] if sent := nodes[name].sent:
                attributes = {key: fields.pop(key) for key in _SENT_ATTRIBUTES if key in fields}
                for peer in fields.names("to"):
                    sent[peer][_checked(prefix)] = attributes
            case _:
                raise ValueError(words)

    def _read_outcome(self, words: list[str], fields: _Fields) -> None:
        steps, title = self.behaviour.steps, self._title
        match words:
            case ["fits", speed]:
                steps[title] = replace(steps[title], throughput=parse_speed(speed))
            case ["worst-link", "hashed" | "pinned" | "sprayed" as spreading]:
                median, p95 = (round(float(fields.pop(key).removesuffix("%")) / 100, 3) for key in ("median", "p95"))
                steps[title].worst_links[spreading] = median, p95
            case ["failure" | "warning" as severity, code]:
                prefixes = tuple(map(_checked, fields.names("prefixes")))
                message = unquote_plus(fields.pop("message", ""))
                finding = Finding(code, Severity(severity), fields.names("nodes"), message, prefixes=prefixes)
                steps[title] = replace(steps[title], failures=(*steps[title].failures, finding))
            case ["waived", code]:
                steps[title] = replace(steps[title], waived=(*steps[title].waived, code))
            case ["unreached", prefix]:
                losses = dict.fromkeys(fields.names("from"), int(fields.pop("lost").removesuffix("%")))
                steps[title].unreached.setdefault(_checked(prefix), {}).update(losses)
            case ["crossing"]:
                leak = fields.pop("from"), fields.pop("to")
                steps[title] = replace(steps[title], leaks=(*steps[title].leaks, leak))
            case _:
                raise ValueError(words)


def _checked(prefix: str) -> str:
    network_of(prefix)
    return prefix


def _weighted(hop: str) -> tuple[str, int]:
    name, _, weight = hop.partition("*")
    if int(weight or 1) < 1:
        raise ValueError(hop)
    return name, int(weight or 1)
