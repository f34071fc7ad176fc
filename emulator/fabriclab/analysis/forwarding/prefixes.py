"""Splitting the address space into classes that every router treats alike."""

from bisect import bisect_right
from collections.abc import Iterable
from functools import lru_cache, partial
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_interface, ip_network

import numpy as np
from numpy.typing import NDArray

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network
Indexes = NDArray[np.intp]

NO_PREFIX = -1

# The same few texts come up at every step, and `ipaddress` is slow to read them.
parse_address = lru_cache(maxsize=1 << 14)(ip_address)
parse_network = lru_cache(maxsize=1 << 14)(partial(ip_network, strict=False))
parse_interface = lru_cache(maxsize=1 << 16)(ip_interface)


class _Nesting:
    """Numbered prefixes, each of which comes after the one that it lies in."""

    def __init__(self, parents: list[int]) -> None:
        depths: list[int] = []
        for parent in parents:
            depths.append(0 if parent == NO_PREFIX else depths[parent] + 1)
        by_depth, outer = np.array(depths), np.array(parents)
        levels = (np.flatnonzero(by_depth == depth) for depth in range(1, max(depths) + 1))
        self._size, self._levels = len(parents), [(level, outer[level]) for level in levels]

    def __len__(self) -> int:
        return self._size

    def longest_matches(self, present: NDArray[np.bool_]) -> Indexes:
        """For each class, the longest prefix that holds it among those present."""
        matches = np.where(present, np.arange(len(self)), NO_PREFIX)
        for level, parents in self._levels:
            matches[level] = np.maximum(matches[level], matches[parents])
        return matches


class Subtree(_Nesting):
    """A few classes of a large tree, such as one tenant's, and the prefixes that they lie in."""

    def __init__(self, parents: list[int], classes: list[int]) -> None:
        found, ring = set(classes), set(classes)
        while ring := {parents[number] for number in ring} - found - {NO_PREFIX}:
            found |= ring
        self.numbers = sorted(found)
        """The number that each prefix has in the whole tree."""
        place_of = {number: place for place, number in enumerate(self.numbers)}
        self.places: Indexes = np.array([place_of[number] for number in classes])
        super().__init__([place_of.get(parents[number], NO_PREFIX) for number in self.numbers])


class PrefixTree(_Nesting):
    """Prefixes of both families, numbered so that each is followed by those inside it.

    The addresses of a prefix that lie in no longer one are its *class*. They match the same prefixes, so
    what happens to one of them happens to all. A class has its prefix's number.
    """

    def __init__(self, prefixes: Iterable[str]) -> None:
        parsed = {text: parse_network(text) for text in {"0.0.0.0/0", "::/0", *prefixes}}
        self.networks = sorted(set(parsed.values()), key=_position)
        self.families = [network.version for network in self.networks]
        self._positions = [_position(network) for network in self.networks]
        numbers = {network: number for number, network in enumerate(self.networks)}
        self.number_of = {text: numbers[network] for text, network in parsed.items()}
        self._ends = [bisect_right(self._positions, _last_position(network)) for network in self.networks]
        self.parents = [NO_PREFIX] * len(self.networks)
        for number in range(len(self.networks)):
            for child in self._children(number):
                self.parents[child] = number
        super().__init__(self.parents)
        self._last_listed: tuple[tuple[str, ...], Indexes] = (), np.array([], np.intp)
        self._subtree = lru_cache(maxsize=4)(
            lambda packed: Subtree(self.parents, np.frombuffer(packed, np.intp).tolist())
        )

    def numbers_of(self, prefixes: tuple[str, ...]) -> Indexes:
        """The routers of one tier mostly list the same prefixes, and to compare is quicker than to look up."""
        if (last := self._last_listed)[0] != prefixes:
            last = self._last_listed = prefixes, np.fromiter(map(self.number_of.__getitem__, prefixes), np.intp)
        return last[1]

    def around(self, classes: Indexes) -> Subtree:
        return self._subtree(classes.tobytes())

    def within(self, number: int) -> range:
        """A prefix and all those inside it."""
        return range(number, self._ends[number])

    def class_of(self, address: Address) -> int:
        number = bisect_right(self._positions, (address.version, int(address), address.max_prefixlen)) - 1
        while address not in self.networks[number]:
            number = self.parents[number]
        return number

    def addresses_across(self, network: Network) -> list[Address]:
        """One address of each class that meets a prefix, which need not be in the tree."""
        first = bisect_right(self._positions, _position(network))
        inner = range(first, bisect_right(self._positions, _last_position(network)))
        found = [self._first_outside(network, inner), *map(self.address_in, inner)]
        return [address for address in found if address is not None]

    def address_in(self, number: int) -> Address | None:
        """An address of the class, or None if longer prefixes cover all of its prefix."""
        return self._first_outside(self.networks[number], self.within(number)[1:])

    def _children(self, number: int) -> Iterable[int]:
        child = number + 1
        while child < self._ends[number]:
            yield child
            child = self._ends[child]

    def _first_outside(self, network: Network, inner: range) -> Address | None:
        """An address in the network that no inner prefix covers. The network address is the last choice."""
        first, number = int(network.network_address), inner.start
        candidate = first + 1
        while number < inner.stop and int(self.networks[number].network_address) <= candidate:
            candidate = max(candidate, int(self.networks[number].broadcast_address) + 1)
            number = self._ends[number]
        if candidate - first < network.num_addresses:
            return network[candidate - first]
        taken = bool(inner) and self.networks[inner.start].network_address == network.network_address
        return None if taken else network.network_address


def combined(first: Indexes, second: Indexes) -> Indexes:
    """Labels that are equal only where both of the given ones are."""
    labels = first * (int(second.max()) + 1) + second
    return np.unique(labels, return_inverse=True)[1] if labels.max() > 2**31 else labels


def _position(network: Network) -> tuple[int, int, int]:
    return network.version, int(network.network_address), network.prefixlen


def _last_position(network: Network) -> tuple[int, int, int]:
    return network.version, int(network.broadcast_address), network.max_prefixlen
