"""The state of the cables: which ports are shut down, which drop packets, and which have changed places."""

import errno
import socket
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import groupby

from ...backends.base import RunningNode
from ...backends.netlink import Netlink
from ...backends.pace import SLOWDOWN
from ...common.text import listed
from ...model.errors import FabriclabError, InputError
from ...model.fabric import Fabric, NodeKind, Port
from ...model.recording import Conditions, Drop
from ..frr.daemons import Daemons, NoAnswer, vtysh
from ..kernel import nftables, tc
from ..physical.layer import PhysicalLayer
from . import ports, rewiring
from .ports import SavedPort

# Which end of a failed link to shut down. The other only loses its carrier, so a host keeps using it as it would.
_PREFERENCE = (NodeKind.ROUTER, NodeKind.BRIDGE, NodeKind.INJECTOR, NodeKind.HOST)
_LONGEST_WAIT_S = 5.0 * SLOWDOWN
_NO_NFTABLES = (errno.EPROTONOSUPPORT, errno.EOPNOTSUPP, errno.EAFNOSUPPORT, errno.ENOENT)


class Links:
    def __init__(
        self, fabric: Fabric, nodes: Mapping[str, RunningNode], routers: Mapping[str, Daemons], physical: PhysicalLayer
    ) -> None:
        self._fabric, self._nodes, self._routers, self._physical = fabric, nodes, routers, physical
        self._far_end = dict(fabric.peer_of)
        self._shut: dict[Port, SavedPort] = {}
        self._dropping: dict[Port, tuple[Port, bool]] = {}

    def ports_to_shut(self, conditions: Conditions) -> set[Port]:
        dead = {port for node in conditions.powered_off for port in self._fabric.ports_of[node]}
        return dead | {port for port in conditions.down if self._rank(port) <= self._rank(self._fabric.peer_of[port])}

    def prepare(self, chosen: Iterable[Port]) -> list[SavedPort]:
        """Save what shutting the ports down will lose. This is separate from `shut`, so that a fault acts at once."""
        by_node = groupby(sorted(set(chosen) - set(self._shut)), key=lambda port: port.node)
        return [saved for node, own in by_node for saved in ports.read_ports(own, self._nodes[node].network)]

    def shut(self, saved: SavedPort) -> None:
        self._shut[saved.port] = saved
        saved.shut_down()
        self._physical.follow([saved.port])

    def release(self, keep: Collection[Port]) -> None:
        """Bring back all other ports, each with one event that says so, as when a real cable is plugged in.

        Setting a port up first reports it without a carrier. bgpd hears that twice, and if the second copy comes
        after the neighbour's router advertisement, it forgets the neighbour for good. So both ends stay
        dormant until the daemons have read everything.
        """
        returning = sorted(self._shut.keys() - set(keep))
        with self._dormant(end for port in returning for end in (port, self._far_end[port])):
            for port in returning:
                self._shut.pop(port).bring_back()
            self._physical.follow(returning)

    @contextmanager
    def plugging(self, new: Collection[Port]) -> Iterator[None]:
        """Set new ports up. They count as running, as in `release`, only once the block has configured them."""
        with self._dormant(new):
            for port in new:
                ports.set_up(port, self._nodes[port.node].network)
            yield

    def follow(self, fabric: Fabric) -> None:
        """A rollout has changed the cables. It never changes one that has a fault."""
        swapped = {port: far for port, far in self._far_end.items() if far != self._fabric.peer_of[port]}
        self._fabric, self._far_end = fabric, fabric.peer_of | swapped

    @contextmanager
    def _dormant(self, chosen: Iterable[Port]) -> Iterator[None]:
        ends = {end: self._nodes[end.node].network for end in chosen}
        with ExitStack() as dormancy:
            for end, network in ends.items():
                ports.hold_dormant(end, network)
                dormancy.callback(ports.wake, end, network)
            yield
            for end, network in ends.items():
                ports.report_carrier(end, network)
            self._let_daemons_read({end.node for end in ends})

    def _let_daemons_read(self, nodes: Iterable[str]) -> None:
        deadline = time.monotonic() + _LONGEST_WAIT_S
        for router in (self._routers[node] for node in nodes):
            with suppress(NoAnswer):
                while router.busy(router.alive()) and time.monotonic() < deadline:
                    pass

    @contextmanager
    def booting(self, node: str, conditions: Conditions) -> Iterator[None]:
        """A node boots with all of its ports up, as its `exec` lines expect, and no carrier on the failed ones."""
        own, to_shut = self._fabric.ports_of[node], self.ports_to_shut(conditions)
        self._shut_all(self._fabric.peer_of[port] for port in own if port in conditions.down)
        for port in own:
            self._shut.pop(port).own.set_up(True)
        self._physical.follow(own)
        yield
        self._shut_all(to_shut)
        self.release(keep=to_shut)

    def _shut_all(self, chosen: Iterable[Port]) -> None:
        for saved in self.prepare(chosen):
            self.shut(saved)

    def swap(self, first: Port, second: Port, unplugging: Callable[[], None]) -> None:
        """Swap the cables of two ports. `unplugging` is called when they are pulled, after the slow preparations."""
        already_shut = set(self._shut)
        prepared = self._ends_to_move(first, second)
        first, second = (saved.port for saved in prepared)
        for saved in prepared:
            self.pin_in_zebra(saved.port.node, [device.link.name for device in saved.devices])
        unplugging()
        for saved in prepared:
            if saved.port not in self._shut:
                self.shut(saved)
        with self._physical.exchanging({port: self._shut[port].own.link for port in (first, second)}):
            rewiring.exchange(self._shut[first], self._shut[second])
        for port, far in ((first, self._far_end[second]), (second, self._far_end[first])):
            self._far_end[port], self._far_end[far] = far, port
        self.release(keep=already_shut)

    def _ends_to_move(self, first: Port, second: Port) -> list[SavedPort]:
        """The two ports, or else their far ends: moving either pair swaps the cables."""
        obstacles = []
        for ends in ((first, second), (self._far_end[first], self._far_end[second])):
            saved = [self._shut.get(port) or self.prepare([port])[0] for port in ends]
            found = [f"{link.name} on {each.port}" for each in saved if (link := rewiring.immovable(each))]
            if not found:
                return saved
            obstacles += found
        raise InputError(
            f"the cables of {first} and {second} cannot be swapped, because devices that cannot be made again are "
            f"bound to both ends: {listed(obstacles)}"
        )

    def start_dropping(self, drop: Drop) -> None:
        if drop.wrong_key:
            self._physical.set_key_into(drop.port, wrong=True)
            return
        # isisd reads its packets before the receiving port's filter does.
        outgoing = "isisd" in self._nodes[drop.port.node].daemons()
        port = self._fabric.peer_of[drop.port] if outgoing else drop.port
        try:
            self._set_loss(port, drop.share, outgoing)
        except OSError as error:
            raise FabriclabError(f"cannot drop packets at {port}: the kernel says {error.strerror}") from None
        self._dropping[drop.port] = port, outgoing

    def stop_dropping(self, drop: Drop) -> None:
        if drop.wrong_key:
            self._physical.set_key_into(drop.port, wrong=False)
            return
        port, outgoing = self._dropping.pop(drop.port)
        self._set_loss(port, None, outgoing)

    def pin_in_zebra(self, name: str, devices: Iterable[str]) -> None:
        """zebra 10.3 crashes when an interface that sends router advertisements goes away, unless it is configured."""
        node = self._nodes[name]
        if node.daemons().get("zebra"):
            for device in dict.fromkeys(devices):
                vtysh(node, "-c", "configure terminal", "-c", f"interface {device}")

    def _set_loss(self, port: Port, share: float | None, outgoing: bool) -> None:
        """With nftables, or with tc where the kernel lacks it. None ends the loss."""
        for means, protocol in ((nftables, nftables.NETLINK_NETFILTER), (tc, socket.NETLINK_ROUTE)):
            try:
                with Netlink(self._nodes[port.node].network, protocol) as kernel:
                    if share is None:
                        means.pass_packets(kernel, port.interface, outgoing=outgoing)
                    else:
                        means.drop_packets(kernel, port.interface, share, outgoing=outgoing)
                return
            except OSError as error:
                if means is tc or error.errno not in _NO_NFTABLES:
                    raise

    def _rank(self, port: Port) -> int:
        return _PREFERENCE.index(self._fabric.nodes[port.node].kind)
