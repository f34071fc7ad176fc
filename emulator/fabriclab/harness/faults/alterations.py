"""Adding and removing nodes and cables in a running lab, and changing its nodes' devices."""

from collections.abc import Callable, MutableMapping

from ...backends.base import Recabling, RunningNode
from ...model.errors import FabriclabError
from ...model.fabric import Fabric
from ...model.scenario import Alteration
from ...model.topology import Topology
from ..frr.daemons import Daemons, run_in
from .configs import Configs
from .links import Links


class Alterations:
    """It keeps `nodes` and `routers`, which the whole harness shares, to the nodes that are in the lab now."""

    def __init__(
        self,
        topology: Topology,
        backend: Recabling | None,
        nodes: MutableMapping[str, RunningNode],
        routers: MutableMapping[str, Daemons],
        configs: Configs,
        links: Links,
    ) -> None:
        self._backend, self._nodes, self._routers, self._configs, self._links = backend, nodes, routers, configs, links
        self._specs = (topology.later.nodes if topology.later else {}) | topology.nodes
        self._absent = dict(backend.spares) if backend else {}

    def take_out(self, change: Alteration, begin: Callable[[], None]) -> None:
        """A node is shut down before its cables are pulled, so its sessions are closed and not left to time out."""
        for name, devices in change.devices.items():
            ports = (port.interface for link in change.unplugged for port in link.ports if port.node == name)
            if name in self._nodes:
                self._links.pin_in_zebra(name, [*ports, *devices.remade])
        begin()
        for name in change.stopped:
            self._nodes[name].power_off()
            self._configs.remove(name)
        for name, devices in change.devices.items():
            for command in devices.undo:  # One fails if its line had. What stays shows in `restart` or `restoration`.
                run_in(self._nodes[name], command)
        for link in change.unplugged:
            self._recabling.unplug(link)

    def put_in(self, change: Alteration, fabric: Fabric) -> None:
        for name in change.stopped:
            self._absent[name] = self._nodes.pop(name)
            del self._routers[name]
        for name in change.started:
            self._nodes[name] = self._absent.pop(name)
            self._routers[name] = Daemons(name, self._nodes[name])
        self._links.follow(fabric)
        for link in change.plugged:
            self._recabling.plug(link)
        with self._links.plugging([port for link in change.plugged for port in link.ports]):
            for name, devices in change.devices.items():
                self._nodes[name].set_up_devices(devices.lines, devices.do)
        for name in change.started:
            self._nodes[name].power_on()
        for name, devices in change.devices.items():
            self._configs.follow(self._specs[name], devices.lines)

    @property
    def _recabling(self) -> Recabling:
        if not self._backend:
            raise FabriclabError("this backend cannot add or remove a node or a link")
        return self._backend
