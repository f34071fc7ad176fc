"""Giving links the MACsec and the delay that they declare, or saying why the machine cannot.

An encrypted port is a MACsec device on top of a veth end, which we call its wire. The wires are in a separate
namespace, so that no node can send on one in the clear. Linux does not pass a MACsec device's state down to its wire,
so `Wires` does that: shutting a port cuts the far end's carrier, and a port's MTU limits what it receives.
"""

import errno
import os
import selectors
import socket
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass

from ...backends.linux import new_network, open_socket
from ...backends.netlink import IFLA_IFNAME, IFLA_MTU, Netlink, attribute, u32
from ...model.errors import FabriclabError, InputError
from ...model.fabric import Fabric, Link, Port
from ...model.recording import Problem
from ..kernel import nftables
from ..kernel.devices import Device
from ..kernel.reading import read_devices
from ..kernel.sysctls import write_sysctls
from .devices import KEY_BYTES, OVERHEAD, add_device, add_macsec, delay_packets, move_to, set_device
from .key_installer import KeyInstaller

# The kernel delays carrier events by up to a second where a device has the index of the one below it.
_FIRST_INDEX = 1_000_000
_LARGEST_MTU = 65535
_LINK_EVENTS = 1

_ATTACHED = "containers that you deployed are left as they are"
_NEEDS_ROOT = "Linux takes MACsec keys only from root"


@dataclass
class MacsecWire:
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
        self.under: dict[Port, MacsecWire] = {}
        self._networks = networks
        self._port_indexes: dict[Port, int] = {}
        self._lock = threading.Lock()
        self._events = selectors.DefaultSelector()
        self._listening_to: set[str] = set()
        write_sysctls(self.network, {"ipv6/conf/default/disable_ipv6": "1"})

    def add(self, port: Port, device: Device) -> MacsecWire:
        """Take a port's veth end away, and leave a MACsec device without keys in its place."""
        wire, network = MacsecWire(_FIRST_INDEX + len(self.under)), self._networks[port.node]
        identity = attribute(IFLA_IFNAME, wire.name) + u32(IFLA_MTU, _LARGEST_MTU)
        set_device(network, device.ifindex, move_to(self.network, wire.ifindex) + identity, up=False)
        add_macsec(self.network, wire.ifindex, network, device, wire.ifindex)
        self.under[port], self._port_indexes[port] = wire, device.ifindex
        return wire

    def follow(self, ports: Iterable[Port]) -> None:
        """Copy the state of these ports to their wires now. Ports without a wire are skipped."""
        with self._lock:
            for port in ports:
                if wire := self.under.get(port):
                    devices = read_devices(self._networks[port.node])
                    self._match(wire, devices.get(self._port_indexes[port]))

    def keep_following(self) -> None:
        """Start a thread that keeps the wires in step with whatever a config or a command does to a port."""
        self._listen()
        self.follow(self.under)
        threading.Thread(target=self._follow_events, daemon=True).start()

    @contextmanager
    def exchanging(self, devices: Mapping[Port, Device]) -> Iterator[None]:
        """Wrap a swap of two ports' devices. Each wire moves with its device."""
        with self._lock:
            yield
            wires = [self.under.pop(port, None) for port in devices]
            for (port, device), wire in zip(devices.items(), reversed(wires), strict=True):
                if wire:
                    self.under[port], self._port_indexes[port] = wire, device.ifindex
            self._listen()

    def _match(self, wire: MacsecWire, device: Device | None) -> None:
        if device and device.mtu != wire.mtu:
            with Netlink(self.network, nftables.NETLINK_NETFILTER) as kernel:
                nftables.drop_longer_packets(kernel, wire.name, device.mtu + OVERHEAD)
            wire.mtu = device.mtu
        if (up := bool(device and device.up)) != wire.up:
            set_device(self.network, wire.ifindex, up=up)
            wire.up = up

    def _listen(self) -> None:
        for node in {port.node for port in self.under} - self._listening_to:
            listener = open_socket(self._networks[node], socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)
            listener.bind((0, _LINK_EVENTS))
            self._events.register(listener, selectors.EVENT_READ, (listener, node))
            self._listening_to.add(node)

    def _follow_events(self) -> None:
        while True:
            for key, _ in self._events.select():
                listener, node = key.data
                with suppress(OSError):  # None is left, or some were lost. Only the present state matters.
                    while listener.recv(1, socket.MSG_DONTWAIT):
                        pass
                self.follow(port for port in self.under if port.node == node)


class PhysicalLayer:
    def __init__(self, fabric: Fabric) -> None:
        """Call it before the supervisor isolates itself."""
        self._fabric = fabric
        self._encrypted = [link for link in fabric.links if link.macsec]
        self._delays = {port: link.delay_ms for link in fabric.links if link.delay_ms for port in link.ports}
        self._installer = KeyInstaller() if self._encrypted and not os.geteuid() else None
        self._networks: Mapping[str, int] = {}
        self._keys = {link: os.urandom(KEY_BYTES) for link in self._encrypted}
        self._wires: Wires | None = None
        # A backend that attaches never asks for `build`.
        self._why_clear = _ATTACHED if self._encrypted else None
        self._why_undelayed = _ATTACHED if self._delays else None

    def build(self, networks: Mapping[str, int]) -> None:
        """Add MACsec and delay. Call this once the links exist, and before any node boots."""
        self._networks = networks
        self._why_clear = self._obstacle_to_macsec() if self._encrypted else None
        if self._encrypted and not self._why_clear:
            self._wires = Wires(networks)
            for link in self._encrypted:
                self._encrypt(link, self._wires)
            self._wires.keep_following()
        elif self._installer:
            self._installer.close()
        self._why_undelayed = None
        try:
            self._delay(self._delays)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.EOPNOTSUPP):
                raise
            self._delays, self._why_undelayed = {}, "this kernel has no netem"

    @property
    def notes(self) -> tuple[Problem, ...]:
        """What was not emulated. MACsec and delay share one note, because most machines lack both."""
        gaps = {
            "MACsec links were emulated in the clear": self._why_clear,
            "timings are without link delay": self._why_undelayed,
        }
        text = ", and ".join(gap for gap, cause in gaps.items() if cause)
        cause = "; ".join(dict.fromkeys(filter(None, gaps.values())))
        return (Problem("not-emulated", "", cause, text),) if text else ()

    def wires(self) -> dict[str, tuple[int, str]]:
        """For each encrypted port, the namespace and the interface on which its encrypted frames can be captured."""
        if not self._wires:
            return {}
        return {str(port): (self._wires.network, wire.name) for port, wire in self._wires.under.items()}

    def follow(self, ports: Iterable[Port]) -> None:
        """Call it when ports have gone down or up, so that their far ends know at once."""
        if self._wires:
            self._wires.follow(ports)

    @contextmanager
    def exchanging(self, devices: Mapping[Port, Device]) -> Iterator[None]:
        """Wrap a swap of two ports' cables. Encryption and delay stay with the cable."""
        with self._wires.exchanging(devices) if self._wires else nullcontext():
            yield
        if not self._why_undelayed:
            delays = [self._delays.pop(port, 0.0) for port in devices]
            moved = {port: delay for port, delay in zip(devices, reversed(delays), strict=True) if delay}
            self._delays |= moved
            self._delay(moved)  # A device loses its queue when it changes namespace.

    def require_keys(self) -> None:
        if self._why_clear:
            raise InputError(
                f"a key mismatch cannot be injected, because the links run in the clear: {self._why_clear}"
            )

    def set_key_into(self, port: Port, *, wrong: bool) -> None:
        """Set a right or a wrong key for the frames that go to a port.

        The key always changes at the link's second end.
        """
        link = self._fabric.link_at[port]
        self._set_key(link.b, os.urandom(KEY_BYTES) if wrong else self._keys[link], receiving=port == link.b)

    def _encrypt(self, link: Link, wires: Wires) -> None:
        try:
            for port in link.ports:
                wires.add(port, self._device(port))
            for port in link.ports:
                self._set_key(port, self._keys[link], receiving=True)
                self._set_key(port, self._keys[link], receiving=False)
        except OSError as error:
            raise FabriclabError(f"cannot set up MACsec on the link {link}: {error.strerror}") from None

    def _set_key(self, port: Port, key: bytes, *, receiving: bool) -> None:
        assert self._installer and self._wires
        sender = self._wires.under[self._fabric.peer_of[port]].ifindex if receiving else None
        self._installer.set_key(self._networks[port.node], self._device(port).ifindex, key, sender)

    def _delay(self, delays: Mapping[Port, float]) -> None:
        for port, delay_ms in delays.items():
            if self._wires and port in self._wires.under:
                delay_packets(self._wires.network, self._wires.under[port].ifindex, delay_ms)
            else:
                delay_packets(self._networks[port.node], self._device(port).ifindex, delay_ms)

    def _device(self, port: Port) -> Device:
        for device in read_devices(self._networks[port.node]).values():
            if device.name == port.interface:
                return device
        raise FabriclabError(f"the interface {port} no longer exists")

    def _obstacle_to_macsec(self) -> str | None:
        """Say why MACsec cannot be used, if it cannot. It is tried on a spare veth, so no link is left half done."""
        network, index, obstacle = new_network(), 100, "this kernel has no MACsec"
        try:
            add_device(network, index, "veth")
            veth = read_devices(network)[index]
            add_macsec(network, index, network, veth._replace(ifindex=index + 10, name="trial", mtu=1280), index)
            obstacle = "this kernel has no nftables, which MACsec links need"
            with Netlink(network, nftables.NETLINK_NETFILTER) as kernel:
                nftables.drop_longer_packets(kernel, veth.name, veth.mtu)
            if not self._installer:
                return _NEEDS_ROOT
            obstacle = "this kernel takes no GCM-AES-256 key"
            self._installer.set_key(network, index + 10, bytes(KEY_BYTES), None)
        except OSError as error:
            return _NEEDS_ROOT if error.errno == errno.EPERM else obstacle
        finally:
            os.close(network)
        return None
