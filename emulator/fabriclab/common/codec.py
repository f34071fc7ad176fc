"""Converts dataclasses to and from JSON, for stored runs."""

from functools import cache
from typing import Any, TypeVar

from pydantic import ConfigDict, TypeAdapter

from .memory import gc_paused

T = TypeVar("T")

_CONFIG = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    # pydantic applies a config to a dataclass only from an enclosing type.
    return TypeAdapter(kind | None, config=_CONFIG)


def encode(value: object, kind: Any = None) -> bytes:
    """JSON for one of the model's dataclasses, or for a container of them whose type is `kind`."""
    key: Any = kind or type(value)
    return _adapter(key).dump_json(value, by_alias=True)


def decode(kind: type[T], data: bytes) -> T:
    key: Any = kind
    with gc_paused():
        value: T | None = _adapter(key).validate_json(data)
    if value is None:
        raise ValueError(f"expected a {kind.__name__}, found null")
    return value
