"""Finding renamings that keep a set of facts.

Colour refinement proposes each one, with hashes and without backtracking, so it may miss some. Only the exact
comparison in `FactSet.kept_by` accepts one.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from .facts import Fact, FactSet, Kind, Renaming, Symbol

Colours = NDArray[np.uint64]

_KINDS = get_args(Kind)
_CAN_FAIL = ("node", "port", "domain")
_CHOSEN = np.uint64(0x9E3779B97F4A7C15)
_TRIES = 4
"""How many other symbols of its colour each symbol is tried against. This bounds a search that colours mislead."""


class Search:
    def __init__(self, facts: FactSet) -> None:
        self._lab = facts
        shapes: dict[Fact, int] = {}
        uses: list[tuple[int, int, int, Symbol]] = []
        for number, fact in enumerate(facts.facts):
            shape = shapes.setdefault(tuple(Symbol if type(word) is Symbol else word for word in fact), len(shapes))
            uses += ((number, shape, position, word) for position, word in enumerate(fact) if type(word) is Symbol)
        self._symbols = sorted(facts.about, key=lambda symbol: _KINDS.index(symbol.kind))
        index = {symbol: number for number, symbol in enumerate(self._symbols)}
        self._fact = np.array([use[0] for use in uses], np.intp)
        self._symbol = np.array([index[use[3]] for use in uses], np.intp)
        self._role = _mixed(np.array([(shape << 20) + position + 1 for _, shape, position, _ in uses], np.uint64))
        self._colours = self._refined(np.array([_KINDS.index(symbol.kind) for symbol in self._symbols], np.uint64))

    def renamings(self, observed: FactSet) -> Iterator[Renaming]:
        """Enough renamings to map each node, port and domain to all its equivalents. Each also preserves `observed`."""
        orbits = {symbol: [symbol] for symbol in self._symbols}
        earlier: dict[int, list[int]] = defaultdict(list)
        for number, symbol in enumerate(self._symbols):
            alike = earlier[int(self._colours[number])]
            if symbol.kind in _CAN_FAIL and all(orbits[self._symbols[each]] is not orbits[symbol] for each in alike):
                # The latest of each orbit: exchanging neighbours in the list keeps the order of most sets of failures.
                latest = sorted({id(orbits[self._symbols[each]]): each for each in alike}.values(), reverse=True)
                proposals = (each for other in latest[:_TRIES] for each in self._proposals(other, number))
                if found := next(filter(observed.kept_by, filter(self._lab.kept_by, proposals)), None):
                    _join(orbits, found)
                    yield found
            alike.append(number)

    def _proposals(self, source: int, image: int) -> Iterator[Renaming]:
        """Proposes renamings that map `source` to `image`, fixing one more pair of symbols for each proposal."""
        before = after = self._colours
        while True:
            before, after = self._singled_out(before, source), self._singled_out(after, image)
            if not np.array_equal(np.sort(before), np.sort(after)):
                return
            moved = np.flatnonzero(before != after)
            sources, images = (moved[np.argsort(colours[moved], kind="stable")] for colours in (before, after))
            yield {self._symbols[old]: self._symbols[new] for old, new in zip(sources, images, strict=True)}
            _, colour, counts = np.unique(before, return_inverse=True, return_counts=True)
            undecided = moved[counts[colour[moved]] > 1]
            if not len(undecided):
                return
            source = int(undecided[0])
            image = int(moved[after[moved] == before[source]][0])

    def _singled_out(self, colours: Colours, symbol: int) -> Colours:
        colours = colours.copy()
        colours[symbol] ^= _CHOSEN
        return self._refined(colours)

    def _refined(self, colours: Colours) -> Colours:
        """Until no colour splits: a fact is coloured by its symbols, and a symbol by the facts that it is in."""
        count = 0
        while count < (count := len(np.unique(colours))):
            facts = np.zeros(len(self._lab.facts), np.uint64)
            np.add.at(facts, self._fact, _mixed(colours[self._symbol] + self._role))
            colours = _mixed(colours + _CHOSEN)
            np.add.at(colours, self._symbol, _mixed(facts[self._fact] ^ self._role))
        return colours


def _mixed(values: Colours) -> Colours:
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        values = (values ^ (values >> np.uint64(30))) * np.uint64(multiplier)
    return values ^ (values >> np.uint64(31))


def _join(orbits: dict[Symbol, list[Symbol]], renaming: Renaming) -> None:
    for pair in renaming.items():
        small, large = sorted((orbits[symbol] for symbol in pair), key=len)
        if small is not large:
            large += small
            orbits.update(dict.fromkeys(small, large))
