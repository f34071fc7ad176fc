"""The veth ends under encrypted ports.

They lie in a namespace of their own, so that no node can see one or send on it in the clear. Linux does not pass
a MACsec device's state down to its wire, so that is done here: shutting a port cuts the far end's carrier, and its
MTU limits what it receives, as on any other link.
"""

import selectors
import socket
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from ...backends.linux import new_network, open_socket
from ...backends.netlink import IFLA_IFNAME, IFLA_MTU, Netlink, attribute, u32
from ...model.fabric import Port
from ..kernel import nftables
from ..kernel.parsing import Link
from ..kernel.sysctls import write_sysctls
from .devices import list_devices, move_to, set_device
from .macsec import OVERHEAD, add_macsec

# The kernel delays carrier events by up to a second where a device has the index of the one below it.
_FIRST_INDEX = 1_000_000
_LARGEST_MTU = 65535
_LINK_EVENTS = 1


@dataclass
class Wire:
    ifindex: int
    """Also the identifier of the MACsec channel on which it sends."""
    up: bool = False
    mtu: int = 0

    @property
    def name(self) -> str:
        return f"wire{self.ifindex}"


class Wires:
    def __init__(self, networks: Mapping[str, int]) -> None:
        self.network = new_network()
        self.under: dict[Port, Wire] = {}
        self._networks = networks
        self._port_indexes: dict[Port, int] = {}
        self._lock = threading.Lock()
        self._events = selectors.DefaultSelector()
        self._heard: set[str] = set()
        write_sysctls(self.network, {"ipv6/conf/default/disable_ipv6": "1"})

    def add(self, port: Port, device: Link) -> Wire:
        """Take a port's veth end away, and leave a MACsec device without keys in its place."""
        wire, network = Wire(_FIRST_INDEX + len(self.under)), self._networks[port.node]
        identity = attribute(IFLA_IFNAME, wire.name) + u32(IFLA_MTU, _LARGEST_MTU)
        set_device(network, device.ifindex, move_to(self.network, wire.ifindex) + identity, up=False)
        add_macsec(self.network, wire.ifindex, network, device, wire.ifindex)
        self.under[port], self._port_indexes[port] = wire, device.ifindex
        return wire

    def follow(self, ports: Iterable[Port]) -> None:
        """Make the wires of those that have one match them now."""
        with self._lock:
            for port in ports:
                if wire := self.under.get(port):
                    devices = {each.ifindex: each for each in list_devices(self._networks[port.node])}
                    self._match(wire, devices.get(self._port_indexes[port]))

    def keep_following(self) -> None:
        """Also whatever a config or a command does to a port."""
        self._listen()
        self.follow(self.under)
        threading.Thread(target=self._follow_events, daemon=True).start()

    @contextmanager
    def exchanging(self, devices: Mapping[Port, Link]) -> Iterator[None]:
        """While the devices of two ports change places, each with its wire."""
        with self._lock:
            yield
            wires = [self.under.pop(port, None) for port in devices]
            for (port, device), wire in zip(devices.items(), reversed(wires), strict=True):
                if wire:
                    self.under[port], self._port_indexes[port] = wire, device.ifindex
            self._listen()

    def _match(self, wire: Wire, device: Link | None) -> None:
        if device and device.mtu != wire.mtu:
            with Netlink(self.network, nftables.NETLINK_NETFILTER) as kernel:
                nftables.drop_longer_packets(kernel, wire.name, device.mtu + OVERHEAD)
            wire.mtu = device.mtu
        if (up := bool(device and device.up)) != wire.up:
            set_device(self.network, wire.ifindex, up=up)
            wire.up = up

    def _listen(self) -> None:
        for node in {port.node for port in self.under} - self._heard:
            listener = open_socket(self._networks[node], socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)
            listener.bind((0, _LINK_EVENTS))
            self._events.register(listener, selectors.EVENT_READ, (listener, node))
            self._heard.add(node)

    def _follow_events(self) -> None:
        while True:
            for key, _ in self._events.select():
                listener, node = key.data
                with suppress(OSError):  # None is left, or some were lost. Only the present state matters.
                    while listener.recv(1, socket.MSG_DONTWAIT):
                        pass
                self.follow(port for port in self.under if port.node == node)
