"""What the kernels are still bound to change: bonds that negotiate, and carriers that climb a stack of devices.

None of this has a timer that can be read. So each wait lasts until the expected state comes, or until the device has
kept its state for longer than the kernel's timers allow.
"""

import time
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ...model.fabric import Port
from ...model.recording import Conditions
from .devices import LACP, Bond, BondMember, Device, MemberLink

_ACTIVE, _DISTRIBUTING, _DEFAULTED, _EXPIRED = 0x01, 0x20, 0x40, 0x80
_MARGIN_S = 2.0
_CARRIER_S = 1.0  # Linux acts on carriers at most once a second.
_SELECTION_S = 8.0  # A new bond waits so long for partners before it chooses an aggregator.
_SLOW_PERIOD_S, _FAST_TIMEOUT_S, _SLOW_TIMEOUT_S = 30.0, 3.0, 90.0
_ARP_ROUNDS = 5  # Two may be missed, one finds that out, and two prove the next member.

Devices = Mapping[int, Device]


class Pending(NamedTuple):
    port: Port
    description: str
    seconds: float
    """The longest that it can still take."""


class PendingDevices:
    """Remembers since when each device has been waited for, from one step to the next."""

    def __init__(self) -> None:
        self._since: dict[Port, tuple[object, float]] = {}

    def pending(
        self,
        devices: Mapping[str, Devices],
        announced: Mapping[str, Devices],
        peer_of: Mapping[Port, Port],
        conditions: Conditions,
    ) -> list[Pending]:
        """`devices` is a fresh reading of some nodes, and `announced` is what their kernels' messages have told."""
        now, before, found = time.monotonic(), self._since, []
        self._since = {}
        for port, state, description, limit_s in _Lab(devices, peer_of, conditions).waits(announced):
            known, since = before.get(port, (None, now))
            self._since[port] = (state, description), since if known == (state, description) else now
            if (left_s := self._since[port][1] + limit_s + _MARGIN_S - now) > 0:
                found.append(Pending(port, description, left_s))
        return found


class _Lab:
    def __init__(self, devices: Mapping[str, Devices], peer_of: Mapping[Port, Port], conditions: Conditions) -> None:
        self._devices, self._peer_of, self._conditions = devices, peer_of, conditions
        self._loss = {drop.port: drop.share for drop in conditions.drops}
        self._members = {
            Port(node, link.name): (link, link.member, master.bond)
            for node, links in devices.items()
            for link in links.values()
            if link.member and (master := links.get(link.master)) and master.bond and master.up
        }

    def waits(self, announced: Mapping[str, Devices]) -> Iterator[tuple[Port, object, str, float]]:
        """Each device that is not at rest, with its state, a description, and how long that state can last."""
        for node, links in self._devices.items():
            for link in links.values():
                port, told = Port(node, link.name), announced[node].get(link.ifindex, link)
                if port in self._members and (wait := self._bond_wait(port, *self._members[port])):
                    # Any fault may cut an ARP monitor off from its target.
                    faults = self._conditions if self._members[port][2].arp_interval_ms else None
                    yield port, (_state(link), link.member, faults), *wait
                elif link.running != link.carrier or _state(link) != _state(told):
                    yield port, _state(link), f"the carrier of {link.name} is changing", _CARRIER_S

    def _bond_wait(self, port: Port, link: Device, member: BondMember, bond: Bond) -> tuple[str, float] | None:
        name = self._devices[port.node][link.master].name
        if bond.arp_interval_ms:
            return f"{name} still tests {link.name} with ARP", _ARP_ROUNDS * bond.arp_interval_ms / 1000
        if bond.miimon_ms and member.link is not (MemberLink.UP if link.carrier else MemberLink.DOWN):
            change = "is back" if link.carrier else "is down"
            return f"{name} has not noticed that {link.name} {change}", (bond.miimon_ms + bond.delay_ms) / 1000
        if bond.mode != LACP or not link.carrier:
            return None
        negotiating = f"{name} still negotiates LACP on {link.name}"
        if member.actor & _DEFAULTED:
            if self._hears_lacp(port, member):
                return negotiating, _SLOW_PERIOD_S
        elif self._hears_lacp(port, member) is False:
            timeout_s = _FAST_TIMEOUT_S if bond.fast_lacp else _SLOW_TIMEOUT_S
            return f"{name} has not noticed that LACP is silent on {link.name}", timeout_s + _FAST_TIMEOUT_S
        agreed = member.actor & _DEFAULTED or member.actor & member.partner & _DISTRIBUTING
        return None if member.selected and agreed and not member.actor & _EXPIRED else (negotiating, _SELECTION_S)

    def _hears_lacp(self, port: Port, member: BondMember) -> bool | None:
        """Whether LACP packets arrive at a member. None if that cannot be told."""
        far, loss = self._peer_of.get(port), self._loss.get(port, 0)
        if far is None or 0 < loss < 1:
            return None
        if loss or far not in self._members:
            return False
        _, partner, bond = self._members[far]
        return bond.mode == LACP and bool((member.actor | partner.actor) & _ACTIVE)


def _state(link: Device) -> tuple[object, ...]:
    return link.carrier, link.running, link.member and (link.member.selected, link.member.link)
