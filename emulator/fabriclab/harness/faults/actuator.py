"""Changing a lab's ports, power, daemons and drains, and recording when each change takes effect."""

import os
import signal
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from ...analysis.cabling import Cabling
from ...backends.base import RunningNode
from ...model.fabric import Fabric, Port
from ...model.kernel import vrf_of
from ...model.recording import Conditions, ConditionsEvent
from ...model.topology import NodeFile
from ..frr.daemons import Daemons, NoAnswer
from ..kernel.reading import read_fib
from ..physical.layer import PhysicalLayer
from .configs import Configs
from .drains import Peer, carried_by, drain_dynamic_neighbors, drain_neighbors, drain_node, neighbors_on
from .links import Links


class Actuator:
    def __init__(
        self,
        fabric: Fabric,
        nodes: Mapping[str, RunningNode],
        routers: Mapping[str, Daemons],
        configs: Configs,
        physical: PhysicalLayer,
    ) -> None:
        self.conditions = Conditions()
        self.events: list[ConditionsEvent] = []
        self._fabric, self._nodes, self._routers, self._configs = fabric, nodes, routers, configs
        self.links = Links(fabric, nodes, routers, physical)
        self._restarted: set[str] = set()
        """Routers that may have lost their drains."""
        self._drained_addresses: dict[Port, set[Peer]] = {}
        """The addresses seen behind each drained port. No config lists a dynamic neighbour, and it may be down."""

    def note(self, *, at: int | None = None, **changes: Any) -> None:
        self.conditions = replace(self.conditions, **changes)
        self.events.append(ConditionsEvent(at or time.monotonic_ns(), self.conditions))

    def reach(self, wanted: Conditions, configs: Mapping[str, NodeFile]) -> None:
        """Bring the lab to the wanted conditions, mending cables before whatever needs them.

        `configs` has the routers whose frr.conf should differ from the topology's.
        """
        self._set_drops(wanted)
        self._rewire(wanted)
        self._power_off(wanted)
        self._fail_links(wanted)
        self._mend_links(wanted)
        self._set_crashes(wanted)
        self._power_on(wanted)
        self._set_configs(configs)
        self._set_drains(wanted)

    def follow(self, fabric: Fabric) -> None:
        self._fabric = fabric

    def bgp_neighbors_on(self, node: str, ports: list[Port]) -> set[Peer]:
        if not ports or not self._runs(node, "bgpd"):
            return set()
        interfaces = read_fib(self._nodes[node].network).interfaces()
        return neighbors_on(
            self._routers[node], self._configs.parsed(node), [port.interface for port in ports], interfaces
        )

    def _runs(self, node: str, daemon: str) -> bool:
        return node not in self.conditions.powered_off and daemon in self._routers[node].alive()

    def _set_drops(self, wanted: Conditions) -> None:
        for drop in (each for each in self.conditions.drops if each not in wanted.drops):
            self.links.stop_dropping(drop)
            self.note(drops=tuple(each for each in self.conditions.drops if each != drop))
        for drop in (each for each in wanted.drops if each not in self.conditions.drops):
            self.links.start_dropping(drop)
            self.note(drops=tuple(each for each in wanted.drops if each == drop or each in self.conditions.drops))

    def _rewire(self, wanted: Conditions) -> None:
        undone = set(self.conditions.rewired) - set(wanted.rewired)
        for cables in (undone, set(wanted.rewired) - set(self.conditions.rewired)):
            # Each swap leaves two cables, either of which tells both ports that changed places.
            for pair in sorted({tuple(sorted((self._fabric.peer_of[near], far))) for near, far in cables}):
                moved = {cable for cable in cables if cable[1] in pair}
                rewired = tuple(sorted(set(self.conditions.rewired) ^ moved))
                self.links.swap(pair[0], pair[1], partial(self.note, rewired=rewired))

    def _power_off(self, wanted: Conditions) -> None:
        """Cut the power. Daemons are frozen first and killed last, so they neither react nor close their sessions."""
        dying = [node for node in wanted.powered_off if node not in self.conditions.powered_off]
        ports = self.links.prepare(port for node in dying for port in self._fabric.ports_of[node])
        for node in dying:
            for daemon in self._routers[node].alive():
                with suppress(NoAnswer, ProcessLookupError):  # ExaBGP has no such socket.
                    os.kill(self._routers[node].process(daemon), signal.SIGSTOP)
        for node in dying:
            self.note(powered_off=tuple(sorted((*self.conditions.powered_off, node))))
            for saved in (each for each in ports if each.port.node == node):
                self.links.shut(saved)
        for node in dying:
            self._nodes[node].power_off()

    def _fail_links(self, wanted: Conditions) -> None:
        ports = self.links.prepare(self.links.ports_to_shut(wanted))
        for saved in sorted(ports, key=lambda each: self._fabric.link_at[each.port].a):
            if saved.port not in self.conditions.down:
                self.note(down=tuple(sorted((*self.conditions.down, *self._fabric.link_at[saved.port].ports))))
            self.links.shut(saved)

    def _power_on(self, wanted: Conditions) -> None:
        for node in (each for each in self.conditions.powered_off if each not in wanted.powered_off):
            self.note(powered_off=tuple(each for each in self.conditions.powered_off if each != node))
            with self.links.booting(node, self.conditions):
                self._nodes[node].power_on()
            self._configs.forget(node)
            self._restarted.add(node)
            for daemon in (daemon for crashed, daemon in wanted.crashed if crashed == node):
                self._nodes[node].kill_daemon(daemon)

    def _mend_links(self, wanted: Conditions) -> None:
        if self.conditions.down != wanted.down:
            self.note(down=wanted.down)
        self.links.release(keep=self.links.ports_to_shut(self.conditions))

    def _set_crashes(self, wanted: Conditions) -> None:
        if set(wanted.crashed) - set(self.conditions.crashed):
            # zebra dates routes in whole seconds, and never removes a stale route from the second of the crash.
            time.sleep(1 - time.monotonic() % 1)
        for node, daemon in sorted(set(wanted.crashed) ^ set(self.conditions.crashed)):
            self.note(crashed=tuple(sorted(set(self.conditions.crashed) ^ {(node, daemon)})))
            if node in self.conditions.powered_off:
                continue
            if (node, daemon) in wanted.crashed:
                self._nodes[node].kill_daemon(daemon)
            else:
                self._start_daemon(node, daemon)

    def _start_daemon(self, name: str, daemon: str) -> None:
        """Start a daemon. For zebra, restart all of FRR as watchfrr does: bgpd never gives a new zebra its routes."""
        node = self._nodes[name]
        running = (each for each, alive in node.daemons().items() if alive and each not in ("exabgp", daemon))
        dependants = list(running) if daemon == "zebra" else []
        for each in dependants:
            node.kill_daemon(each)
        for each in (daemon, *dependants):
            node.start_daemon(each)
        self._restarted.add(name)

    def _set_configs(self, configs: Mapping[str, NodeFile]) -> None:
        scripts = {
            node: self._configs.prepare(node, config)
            for node, config in (self._configs.original | dict(configs)).items()
            if node not in self.conditions.powered_off and config != self._configs.in_force(node)
        }
        if scripts or tuple(sorted(configs)) != self.conditions.reconfigured:
            self.note(reconfigured=tuple(sorted(configs)))
        for node, script in scripts.items():
            self._configs.apply(node, script)
            self._restarted.add(node)

    def _set_drains(self, wanted: Conditions) -> None:
        nodes = set(wanted.drained_nodes) ^ set(self.conditions.drained_nodes)
        ports = set(wanted.drained_ports) ^ set(self.conditions.drained_ports)
        if nodes or ports:
            self.note(drained_nodes=wanted.drained_nodes, drained_ports=wanted.drained_ports)
        restarted, self._restarted = self._restarted, set()
        for node in sorted(nodes | (restarted & set(wanted.drained_nodes))):
            if self._runs(node, "bgpd"):
                drain_node(self._routers[node], self._configs.parsed(node), drained=node in wanted.drained_nodes)
        booted = {port for port in wanted.drained_ports if self._fabric.peer_of[port].node in restarted}
        self._drained_addresses = {port: self._drained_addresses.get(port, set()) for port in wanted.drained_ports}
        for node in sorted(
            {port.node for port in ports | booted} | (restarted & {port.node for port in wanted.drained_ports})
        ):
            if self._runs(node, "bgpd"):
                self._drain_ports(node, [port for port in wanted.drained_ports if port.node == node])

    def _drain_ports(self, node: str, ports: list[Port]) -> None:
        router, config = self._routers[node], self._configs.parsed(node)
        neighbors = self.bgp_neighbors_on(node, ports)
        drain_neighbors(router, config, neighbors)
        for port in ports:
            self._drained_addresses[port] |= self._addresses_behind(port)
        drain_dynamic_neighbors(router, config, neighbors.union(*map(self._drained_addresses.__getitem__, ports)))

    def _addresses_behind(self, port: Port) -> set[Peer]:
        near = read_fib(self._nodes[port.node].network).interfaces()
        vrfs = {vrf_of(near, name) for name in carried_by([port.interface], near)}
        found = self.bgp_neighbors_on(port.node, [port])
        for far in Cabling(self._fabric, self.conditions).segment(port):
            if far.node not in self.conditions.powered_off:
                theirs = read_fib(self._nodes[far.node].network).interfaces()
                addresses = [each for name in carried_by([far.interface], theirs) for each in theirs[name].addresses]
                found |= {Peer(vrf, each.partition("/")[0]) for vrf in vrfs for each in addresses}
        return found
