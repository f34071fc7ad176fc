"""Proving delivery for all classes of addresses at once.

A set of classes is one integer, with a bit for each. The classes that a stop surely delivers are those
that it delivers itself, or sends only to stops that surely deliver them. Growing these sets from nothing
never admits a loop. Only what stays unproven needs its shares worked out.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import getitem
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from .flow import FixedFlow, Flow
from .forwarding import Forwarding
from .moves import DELIVER, DELIVERED, Move, Stop
from .prefixes import Indexes


@dataclass(frozen=True)
class _Decisions:
    moves: list[Move]
    """The first is `DELIVER`."""
    chosen: NDArray[np.int32]
    """Which of them each class gets."""
    hopeful: list[tuple[int, Move]]
    """Each move that loses nothing itself, with its classes."""


# rp_filter needs a proof for each kind of source, and they differ only in where the filters drop.
_shared: WeakKeyDictionary[Forwarding, dict[bytes, dict[Stop, _Decisions]]] = WeakKeyDictionary()


class Proof:
    def __init__(
        self,
        forwarding: Forwarding,
        family: int,
        classes: list[int],
        selectors: frozenset[str],
        origins: Iterable[Stop],
    ) -> None:
        self._forwarding, self._family, self._selectors = forwarding, family, selectors
        self._classes: Indexes = np.array(classes)
        self._owned: dict[str, list[int]] = {}
        for position, number in enumerate(classes):
            claim = forwarding.plan.claims[number]
            for owner in claim.owners if claim else ():
                self._owned.setdefault(owner.node, []).append(position)
        kept = _shared.setdefault(forwarding, {}) if forwarding.filtering else {}
        self._plain = kept.setdefault(self._classes.tobytes(), {})
        self._decisions = self._explore(origins)
        self.proven = self._prove()
        """For each stop, a bit for each position in `classes`."""

    def flows(self, wanted: int) -> Iterator[tuple[Flow, list[int]]]:
        """The flows of the classes whose bits are set, each with all the classes that it stands for."""
        if not wanted:
            return
        positions = np.flatnonzero(self._unpack(wanted))
        choices = np.empty((len(self._decisions), len(positions)), np.int32)
        for row, (stop, decisions) in zip(choices, self._decisions.items(), strict=True):
            row[:] = np.where(self._unpack(self.proven[stop]), 0, decisions.chosen)[positions]
        alike: dict[bytes, list[int]] = {}
        for column, position in zip(choices.T, positions, strict=True):
            alike.setdefault(column.tobytes(), []).append(int(self._classes[position]))
        options = [decisions.moves for decisions in self._decisions.values()]
        for chosen, classes in alike.items():
            moves: Iterable[Any] = map(getitem, options, np.frombuffer(chosen, np.int32).tolist())
            yield FixedFlow(dict(zip(self._decisions, moves, strict=True))), classes

    def delivering(self) -> Iterator[tuple[Stop, Move, int]]:
        """Each move, with the classes that it surely delivers."""
        for stop, decisions in self._decisions.items():
            for classes, move in decisions.hopeful:
                if classes := classes & self.proven[stop]:
                    yield stop, move, classes

    def _explore(self, origins: Iterable[Stop]) -> dict[Stop, _Decisions]:
        decisions, queue = {}, list(dict.fromkeys(origins))
        seen = set(queue)
        for stop in queue:
            decisions[stop] = self._recall(stop) if self._forwarding.filtering else self._decide(stop)
            found = dict.fromkeys(target for move in decisions[stop].moves for target in move.onward)
            queue += [target for target in found if target not in seen]
            seen.update(found)
        return decisions

    def _recall(self, stop: Stop) -> _Decisions:
        plain = self._forwarding.simplified(stop, int(self._classes[0]), self._selectors)
        if plain is None:
            return self._decide(stop)
        if isinstance(plain, Move):
            return _Decisions([DELIVER, plain], np.ones(len(self._classes), np.int32), [])
        if plain not in self._plain:
            self._plain[plain] = self._decide(stop)
        return self._plain[plain]

    def _decide(self, stop: Stop) -> _Decisions:
        """Asks the model once for each set of classes that the node cannot tell apart."""
        fib = self._forwarding.fibs.get(stop.node)
        signatures = fib.signatures(self._family, self._classes) if fib else np.zeros_like(self._classes)
        owned = np.array(self._owned.get(stop.node, []), np.intp)
        signatures[owned] = -1 - owned
        _, examples, kinds = np.unique(signatures, return_index=True, return_inverse=True)
        places = {DELIVER: 0}
        moves = (self._forwarding.move(stop, number, self._selectors) for number in self._classes[examples].tolist())
        chosen = np.array([places.setdefault(move, len(places)) for move in moves], np.int32)[kinds]
        hopeful = [(pack(chosen == place), move) for move, place in places.items() if move.ends.keys() <= {DELIVERED}]
        return _Decisions(list(places), chosen, hopeful)

    def _prove(self) -> dict[Stop, int]:
        proven = dict.fromkeys(self._decisions, 0)
        stops, grew = list(self._decisions), True
        while grew:
            grew = False
            for stop in stops:
                before = proven[stop]
                for classes, move in self._decisions[stop].hopeful:
                    classes &= ~before
                    for target in move.targets:
                        if not classes:
                            break
                        classes &= proven[target]
                    proven[stop] |= classes
                grew |= proven[stop] != before
            # Paths run both ways through the order in which the stops were found.
            stops.reverse()
        return proven

    def _unpack(self, bits: int) -> NDArray[np.uint8]:
        size = len(self._classes)
        packed = np.frombuffer(bits.to_bytes((size + 7) // 8, "little"), np.uint8)
        return np.unpackbits(packed, count=size, bitorder="little")


def pack(flags: NDArray[np.bool_]) -> int:
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")
