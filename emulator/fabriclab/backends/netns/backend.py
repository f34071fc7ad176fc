"""Starting a topology on namespaces."""

from collections.abc import Callable
from pathlib import Path

from ...model.fabric import NodeKind
from ...model.topology import Topology
from ..base import BackendOptions, RunningNode
from ..node import boot_all, software_versions
from .filesystem import MACHINE
from .isolation import isolate
from .node import NetnsNode
from .wiring import wire


class NetnsBackend:
    def __init__(self, options: BackendOptions) -> None:
        self._frr_root = Path(options.frr).resolve() if options.frr else MACHINE
        self._nodes: dict[str, NetnsNode] = {}

    def isolate(self) -> None:
        isolate()

    def start(self, topology: Topology, progress: Callable[[str], None]) -> dict[str, RunningNode]:
        progress(f"starting {len(topology.nodes)} nodes and {len(topology.links)} links")
        for name, spec in topology.nodes.items():
            system = self._frr_root if spec.kind is NodeKind.ROUTER else MACHINE
            self._nodes[name] = NetnsNode(spec, system, topology.interfaces[name])
        wire(topology.links, self._nodes)
        for node in self._nodes.values():
            node.create()
        boot_all(list(self._nodes.values()), progress)
        return dict(self._nodes)

    def versions(self) -> dict[str, str]:
        return software_versions(list(self._nodes.values()))

    def stop(self) -> None:
        """Nothing outlives the lab's process 1."""
