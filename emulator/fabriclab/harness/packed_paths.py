"""BGP tables on their way from the process that reads them, through the supervisor, to its client."""

import pickle
from collections.abc import Iterator, Mapping
from functools import cached_property
from hashlib import sha256
from weakref import WeakValueDictionary

from ..model.bgp import BgpPath, Paths


class PackedPaths(Mapping[str, tuple[BgpPath, ...]]):
    """A table's paths inside the supervisor, which seldom looks at them. Its client receives a dictionary."""

    def __init__(self, packed: bytes) -> None:
        self._packed = packed

    @staticmethod
    def pack(paths: Paths) -> bytes:
        return pickle.dumps(paths, pickle.HIGHEST_PROTOCOL)

    @cached_property
    def _paths(self) -> Paths:
        return unpack_paths(self._packed)

    def __getitem__(self, prefix: str) -> tuple[BgpPath, ...]:
        return self._paths[prefix]

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)

    def __reduce__(self) -> tuple[object, ...]:
        return unpack_paths, (self._packed,)


class _SharedPaths(Paths):
    """A dictionary that can be referred to weakly."""


_unpacked: WeakValueDictionary[bytes, _SharedPaths] = WeakValueDictionary()


def unpack_paths(packed: bytes) -> Paths:
    """A table that is as in an earlier step is the same object, and costs neither time nor memory."""
    key = sha256(packed).digest()
    if (paths := _unpacked.get(key)) is None:
        paths = _unpacked[key] = _SharedPaths(pickle.loads(packed))
    return paths
