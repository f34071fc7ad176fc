"""What a node's firewall rules do to a packet."""

from collections.abc import Iterable
from typing import Literal

import numpy as np

from ...model.kernel import KernelState
from .flow import Dispositions
from .header import Header
from .prefixes import Indexes, PrefixTree

Path = Literal["input", "forward", "output"]


class Firewall:
    def __init__(self, node: str, kernel: KernelState, tree: PrefixTree) -> None:
        self.active = False
        """Whether any rule can touch a packet that the node sends, forwards or receives."""
        self.filters_frames = False
        """Whether any rule can touch a frame that one of its bridges passes."""

    def losses(self, path: Path, number: int, header: Header, incoming: str, outgoing: str) -> Dispositions:
        """The shares of the traffic that all hooks on a path drop, or make unknown. The rest goes on."""
        return {}

    def bridged(self, number: int, header: Header, bridge: str, incoming: str, outgoing: str) -> Dispositions:
        """The same for a frame in a bridge. A port is the bridge itself where the node sends or takes the frame."""
        return {}

    def signatures(self, family: int, classes: Indexes) -> Indexes:
        """A small number for each address class. The rules treat classes with equal numbers alike."""
        return np.zeros(len(classes), np.intp)


def firewall_prefixes(kernels: Iterable[KernelState]) -> tuple[set[str], set[str]]:
    """The prefixes by which rules tell sources apart, and those by which they tell destinations apart."""
    return set(), set()
