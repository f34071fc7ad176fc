"""Starting a topology on namespaces."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ...model.errors import InputError
from ...model.fabric import NodeKind
from ...model.recording import Choice, FrrRun
from ...model.topology import Topology
from ..base import HOST_FRR, BackendOptions, Cabled, RunningNode
from ..node import boot_all, frr_runs, software_versions
from ..requirement import Requirement, insist
from .filesystem import MACHINE
from .isolation import isolate
from .node import NetnsNode
from .requirements import installed_software, probe_namespaces, refused_namespaces
from .wiring import wire


class NetnsBackend:
    def __init__(self, options: BackendOptions) -> None:
        if options.attach:
            raise InputError("--attach is for a lab that containerlab deployed; add --backend containerlab")
        self._frr_root = Path(options.frr).resolve() if options.frr and options.frr != HOST_FRR else MACHINE
        self._choice: Choice = "option" if options.frr else "default"
        self._nodes: dict[str, NetnsNode] = {}

    def requirements(self) -> list[Requirement]:
        return [*installed_software(self._frr_root), probe_namespaces()]

    def isolate(self) -> None:
        insist(installed_software(self._frr_root))
        with _explaining_refusal():
            isolate()

    def start(self, topology: Topology, progress: Callable[[str], None], cabled: Cabled) -> dict[str, RunningNode]:
        progress(f"starting {len(topology.nodes)} nodes and {len(topology.links)} links")
        with _explaining_refusal():
            for name, spec in topology.nodes.items():
                system = self._frr_root if spec.kind is NodeKind.ROUTER else MACHINE
                self._nodes[name] = NetnsNode(spec, topology.interfaces[name], system)
        wire(topology.links, self._nodes)
        cabled({name: node.network for name, node in self._nodes.items()})
        for node in self._nodes.values():
            node.set_up_ports()
        boot_all(self._nodes.values(), progress)
        return dict(self._nodes)

    def versions(self) -> dict[str, str]:
        return software_versions(self._nodes.values())

    def frr(self) -> tuple[FrrRun, ...]:
        return frr_runs(self._nodes.values(), lambda _: self._choice)

    def stop(self) -> None:
        """Nothing outlives the lab's process 1."""


@contextmanager
def _explaining_refusal() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        insist([refused_namespaces(error.strerror or str(error))])
