"""`--set dotted.key=value`."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from ..model.errors import InputError, Location
from .document import Key, Mapping, Place, Sequence
from .yaml_reader import MAX_DEPTH, read_yaml


def apply_overrides(document: Place, overrides: Iterable[str]) -> Place:
    for override in overrides:
        location = Location(f"--set {override}")
        path, equals, text = override.partition("=")
        keys = path.strip().split(".")
        if not equals or not all(keys) or len(keys) > MAX_DEPTH:
            raise InputError("write --set dotted.key=value, such as --set fabric.leaves=8", location)
        if not text.strip():  # As an unset shell variable leaves it.
            raise InputError("the value is missing; to remove the key, write null", location)
        try:
            value = _relocated(read_yaml(text, location.file).value, location)
        except InputError as error:
            raise InputError(error.cause, location) from error
        document = replace(document, value=_with_value(document.value, keys, value, location))
    return document


def _relocated(value: Any, location: Location) -> Any:
    if isinstance(value, Mapping | Sequence):
        value.places = dict.fromkeys(value.places, location)
        for child in value.values() if isinstance(value, Mapping) else value:
            _relocated(child, location)
    return value


def _with_value(container: Any, keys: list[str], value: Any, location: Location) -> Any:
    """A changed copy, because an alias may share the original."""
    key: Key
    copy: Any
    if isinstance(container, Sequence):
        if keys[0] not in map(str, container.places):
            raise InputError(f"{keys[0]!r} is not a position in a list of {len(container)}; the first is 0", location)
        key, rest = int(keys[0]), keys[1:]
        copy = Sequence(container)
    elif isinstance(container, Mapping | None):
        copy = Mapping(container or {})
        # A key may itself hold dots, as a node's name may.
        length = next((count for count in range(len(keys), 1, -1) if ".".join(keys[:count]) in copy), 1)
        key, rest = ".".join(keys[:length]), keys[length:]
    else:
        raise InputError(f"cannot set {keys[0]!r} inside {container!r}, which is a single value", location)
    copy.places = dict(container.places) if container else {}
    inner = copy[key] if key in copy.places else None
    copy[key] = _with_value(inner, rest, value, location) if rest else value
    if not rest or inner is None:
        copy.places[key] = location
    return copy
