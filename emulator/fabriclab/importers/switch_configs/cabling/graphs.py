"""Cabling as a graph: Graphviz's DOT, NVIDIA Air's JSON, and Batfish's layer1_topology.json."""

import json
import re
import warnings
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache
from json.decoder import JSONObject  # type: ignore[attr-defined]
from json.scanner import py_make_scanner  # type: ignore[attr-defined]
from typing import Any

from ....common.units import parse_speed
from ....model.errors import InputError, Location
from ....model.fabric import Port
from .cable import Cable

MAX_DOT_CHARACTERS = 2**20
MAX_DOT_DEPTH = 5

_UNCONNECTED, _OUTBOUND = "unconnected", "outbound"
_SPEED_KEYS = ("speed", "link_speed", "bandwidth")
_DOT_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|/\*.*?(?:\*/|\Z)|(?://|#)[^\n]*|[{}]|-[->]|[\w.]++', re.DOTALL)
_DOT_PART = re.compile(r'"(?:[^"\\]|\\.)*+"|[^:]+', re.DOTALL)
_DOT_END = r'(?:"[^"\\]*+"|[\w.]++)(?::(?:"[^"\\]*+"|[\w.]++)){0,2}+'
_PLAIN_EDGE = rf"(?P<near>{_DOT_END})\s*+-[->]\s*+(?P<far>{_DOT_END})(?!\s*+[-:+/#])"
_POSITION = "fabriclab_position"


class _Lines:
    def __init__(self, text: str, file: str) -> None:
        self._ends, self._file = [match.start() for match in re.finditer("\n", text)], file

    def at(self, position: int) -> Location:
        return Location(self._file, bisect_left(self._ends, position) + 1)


def _cable(
    ends: list[Port], settings: Mapping[str, Any], location: Location, is_router: Callable[[str], bool]
) -> Iterator[Cable]:
    """Air ends a port without a cable in `unconnected`, and one that leads out of the simulation in `outbound`."""
    near, far = sorted(ends, key=lambda end: _is_open(end, _UNCONNECTED) or _is_open(end, _OUTBOUND))
    if _is_open(far, _UNCONNECTED) or not ((far.interface and near.interface) or any(is_router(x.node) for x in ends)):
        return
    if _is_open(far, _OUTBOUND):
        far = Port(_OUTBOUND, f"{near.node}-{near.interface}")
    for end in (near, far):
        if not (end.node and end.interface):
            raise InputError(f"this cable lacks {f'the port of {end.node}' if end.node else 'a device'}", location)
    yield Cable((near, far), _speed(settings, location), location)


def _is_open(end: Port, word: str) -> bool:
    return end.node.lower() == word and not end.interface


def _speed(settings: Mapping[str, Any], location: Location) -> int | None:
    if given := next((settings[key] for key in _SPEED_KEYS if settings.get(key)), None):
        try:
            return parse_speed(str(given)[:80]) or None
        except ValueError as error:
            raise InputError(str(error), location) from error
    with suppress(ValueError):
        return parse_speed(str(settings.get("label"))[:80]) or None
    return None


def dot_cables(text: str, file: str, is_router: Callable[[str], bool]) -> list[Cable]:
    lines = _Lines(text, file)
    cables: list[Cable] = []
    for edge, settings in (each for graph in _parse_dot(text, file) for each in _edges(graph.obj_dict, {})):
        location = lines.at(edge[_POSITION])
        ports = settings.get("tailport", ""), settings.get("headport", "")
        ends = [_dot_end(point, port) for point, port in zip(edge["points"], ports, strict=True)]
        cables += _cable(ends, settings, location, is_router)
    return cables


@lru_cache(maxsize=1)  # A file that is found, and not named, is read twice.
def _parse_dot(text: str, file: str) -> list[Any]:
    from pyparsing import ParseBaseException

    if len(text) > MAX_DOT_CHARACTERS:
        raise InputError(f"this is larger than the limit of {MAX_DOT_CHARACTERS // 2**20} MiB for DOT", Location(file))
    _check_braces(text, file)
    try:
        return list(_dot_grammar().parse_string(text, parse_all=True))
    except ParseBaseException as error:
        cause = "this is not valid DOT; check the braces, and put each name that has a '-' or a '/' in plain quotes"
        raise InputError(cause, Location(file, error.lineno)) from None
    except RecursionError:
        raise InputError("this is nested too deeply for DOT", Location(file)) from None


def _check_braces(text: str, file: str) -> None:
    """Braces may group statements, but not the end of an edge."""
    depth, previous = 0, ""
    for token in (each for each in _DOT_TOKEN.finditer(text) if each[0][0] not in "/#"):
        word = token[0].lower().replace("->", "--")
        if (depth := depth + (word == "{") - (word == "}")) > MAX_DOT_DEPTH:
            cause = f"this is nested deeper than the limit of {MAX_DOT_DEPTH} levels"
            raise InputError(cause, _Lines(text, file).at(token.start()))
        if (previous, word) in (("}", "--"), ("--", "{"), ("--", "subgraph")):
            cause = 'a cable has one port at each end; write "leaf1":"swp1" -- "spine1":"swp1"'
            raise InputError(cause, _Lines(text, file).at(token.start()))
        previous = word


@cache
def _dot_grammar() -> Any:
    """pydot's own entry point prints its errors, ignores text after the graph, and keeps no positions."""
    from pydot import Edge
    from pyparsing import Opt, Regex

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It uses names that pyparsing has deprecated.
        from pydot.dot_parser import GraphParser, expand_attr_lists

    def mark(text: str, position: int, edges: Any) -> None:
        for edge in edges:
            edge.obj_dict[_POSITION] = GraphParser.edge_stmt.preParse(text, position)

    GraphParser.edge_stmt.add_parse_action(mark)
    # pydot would parse each subgraph first as the end of an edge, which doubles the time for each level of braces.
    edge = ~Regex(r"(?i)subgraph\b|\{") + GraphParser.edge_stmt
    # Nearly every statement is a plain edge, which one pattern reads far faster than the grammar does.
    plain = Regex(_PLAIN_EDGE) + Opt(GraphParser.attr_list("options"))
    plain.set_parse_action(lambda found: Edge(found.near, found.far, **expand_attr_lists(found.options)), mark)
    edge.ignoreExprs = plain.ignoreExprs = GraphParser.edge_stmt.ignoreExprs
    statement: Any = GraphParser.stmt.streamline()
    statement.exprs = [plain, *(edge if each is GraphParser.edge_stmt else each for each in statement.exprs)]
    return GraphParser.parser


def _edges(graph: dict[str, Any], defaults: dict[str, str]) -> Iterator[tuple[dict[str, Any], dict[str, str]]]:
    """Each edge with its attributes. `edge [...]` sets defaults until the end of its subgraph."""
    parts = (each for kind in ("nodes", "edges", "subgraphs") for alike in graph[kind].values() for each in alike)
    for part in sorted(parts, key=lambda each: each["sequence"]):
        own = {_unquoted(key).lower(): _unquoted(value or "") for key, value in part["attributes"].items()}
        if "points" in part:
            yield part, defaults | own
        elif "edges" in part:
            yield from _edges(part, defaults)
        elif part["name"].lower() == "edge":
            defaults = defaults | own


def _dot_end(point: str, port: str) -> Port:
    """An end is `"device":"port"`, perhaps with a compass point after it, or `"device:port"`."""
    device, *rest = [_unquoted(part) for part in _DOT_PART.findall(point)] or [""]
    if not rest and not port:
        device, _, port = device.partition(":")
    return Port(device.strip(), rest[0] if rest else port.strip())


def _unquoted(text: str) -> str:
    return text.removeprefix('"').removesuffix('"').strip()


class _Object(dict[str, Any]):
    """A JSON object. Its keys are in lower case."""

    location: Location


def json_cables(text: str, file: str, is_router: Callable[[str], bool]) -> list[Cable]:
    neither = InputError(
        "this has neither the `links` of NVIDIA Air nor the `edges` of Batfish"
        + "; to use DEVICE_NEIGHBOR, name no cabling file" * ("DEVICE_NEIGHBOR" in text),
        Location(file),
    )
    if not re.search(r'(?i)"(links|edges|content)"', text):
        raise neither
    if not isinstance(top := _parse_json(text, file), _Object):
        raise neither
    content = top.get("content", top)
    if isinstance(content, str):
        # Air also wraps DOT in JSON.
        return [replace(each, location=top.location) for each in dot_cables(content, f"{file}[content]", is_router)]
    if not isinstance(content, _Object) or not isinstance(entries := content.get("links", content.get("edges")), list):
        raise neither
    cables: list[Cable] = []
    for number, entry in enumerate(entries, 1):
        ends = [entry.get("node1"), entry.get("node2")] if isinstance(entry, _Object) else entry
        objects = [each for each in (entry, *(ends if isinstance(ends, list) else ())) if isinstance(each, _Object)]
        location = (objects or [content])[0].location
        if not isinstance(ends, list) or len(ends) != 2 or not all(isinstance(end, _Object | str) for end in ends):
            raise InputError(f"cable {number} needs two ends: a list of two, or `node1` and `node2`", location)
        settings = {key: value for each in objects for key, value in each.items() if value}
        cables += _cable([_json_end(end) for end in ends], settings, location, is_router)
    return cables


def _json_end(end: _Object | str) -> Port:
    if isinstance(end, str):
        parts = end.partition(":")[::2]
    else:
        parts = end.get("node", end.get("hostname", "")), end.get("interface", end.get("interfacename", ""))
    return Port(*(each.encode(errors="replace").decode().strip() if isinstance(each, str) else "" for each in parts))


def _parse_json(text: str, file: str) -> Any:
    """The scanner that is written in Python lets each object keep its position."""
    lines = _Lines(text, file)

    def parse_object(start: tuple[str, int], *others: Any) -> tuple[_Object, int]:
        pairs, end = JSONObject(start, *others)
        made = _Object((key.strip().lower(), value) for key, value in pairs)
        made.location = lines.at(start[1] - 1)
        for key in ("links", "edges", "node1", "node2", "node", "hostname", "interface", "interfacename"):
            if len(made) < len(pairs) and sum(each.strip().lower() == key for each, _ in pairs) > 1:
                raise InputError(f"this object has the key {key!r} twice", made.location)
        return made, end

    decoder: Any = json.JSONDecoder(object_pairs_hook=list, parse_int=str, parse_float=str, strict=False)
    decoder.parse_object = parse_object
    decoder.scan_once = py_make_scanner(decoder)
    try:
        return decoder.decode(text)
    except json.JSONDecodeError as error:
        cause = f"this is not valid JSON: {error.msg.removesuffix(' at').lower()}; check the commas and quotes"
        raise InputError(cause, Location(file, error.lineno)) from None
    except RecursionError:
        raise InputError("this is nested too deeply to list cables", Location(file)) from None
