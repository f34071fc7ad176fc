"""Giving links the MACsec and the delay that they declare, or saying why they go without."""

import errno
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext

from ...backends.linux import new_network
from ...backends.netlink import Netlink
from ...model.errors import FabriclabError, InputError
from ...model.fabric import Fabric, Link, Port
from ...model.recording import Problem
from ..kernel import nftables, parsing
from .devices import add_device, delay_packets, list_devices
from .key_installer import KeyInstaller
from .macsec import KEY_BYTES, add_macsec
from .wires import Wires

_ATTACHED = "containers that you deployed are left as they are"
_NEEDS_ROOT = "Linux takes MACsec keys only from root"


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
        """Once the links exist, and before any node boots."""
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
        """One at most, because most machines lack both."""
        gaps = {
            "MACsec links were emulated in the clear": self._why_clear,
            "timings are without link delay": self._why_undelayed,
        }
        text = ", and ".join(gap for gap, cause in gaps.items() if cause)
        cause = "; ".join(dict.fromkeys(filter(None, gaps.values())))
        return (Problem("not-emulated", "", cause, text),) if text else ()

    def wires(self) -> dict[str, tuple[int, str]]:
        """For each encrypted port, the namespace and the interface where its frames are as they travel."""
        if not self._wires:
            return {}
        return {str(port): (self._wires.network, wire.name) for port, wire in self._wires.under.items()}

    def follow(self, ports: Iterable[Port]) -> None:
        """Call it when ports have gone down or up, so that their far ends know at once."""
        if self._wires:
            self._wires.follow(ports)

    @contextmanager
    def exchanging(self, devices: Mapping[Port, parsing.Link]) -> Iterator[None]:
        """While two ports change cables. Encryption and delay stay with the cable."""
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
        """For the frames that go to a port. Whichever way they go, it is the link's second end that changes."""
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

    def _device(self, port: Port) -> parsing.Link:
        for device in list_devices(self._networks[port.node]):
            if device.name == port.interface:
                return device
        raise FabriclabError(f"the interface {port} no longer exists")

    def _obstacle_to_macsec(self) -> str | None:
        """Tried on a spare veth, so that no link is left half done."""
        network, index, obstacle = new_network(), 100, "this kernel has no MACsec"
        try:
            add_device(network, index, "veth")
            veth = next(device for device in list_devices(network) if device.ifindex == index)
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
