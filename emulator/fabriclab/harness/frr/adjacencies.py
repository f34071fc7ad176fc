"""Reading OSPF and IS-IS interfaces and neighbours, in one form for both, and BFD sessions."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from ...model.recording import BfdPeer
from .bgp import Json
from .daemons import Daemons

_ISIS_INTERFACE = re.compile(r"Interface: (\S+), State: Up, Active(.*?)(?=Interface:|\Z)", re.DOTALL)
_ISIS_HELLO = re.compile(r"Hello interval: (\d+)")
_ISIS_NEIGHBOR = re.compile(r"^ *(\S+) +(\S+) +([123]) +(\w+) ", re.MULTILINE)
_ISIS_LSP = re.compile(r" (0x[0-9a-f]{8}) +(0x[0-9a-f]{4}) +\d")
_CLOCK = re.compile(r"(\d+):(\d\d):(\d\d)")
_ADJACENT = ("full", "2-way", "twoway", "up")
_EXCHANGING = ("ExStart", "Exchange", "ExChange", "Loading")


@dataclass
class IgpInterface:
    """An interface on which an IGP sends hellos."""

    hello_s: float
    terms: tuple[object, ...] = ()
    """The settings that a neighbour must agree on, such as the area and the timers."""
    electing: bool = False
    adjacent: set[str] = field(default_factory=set)
    forming: set[str] = field(default_factory=set)
    exchanging: dict[str, str] = field(default_factory=dict)
    """The neighbours in `forming` that have begun to exchange databases, with their states."""
    unacknowledged: bool = False
    levels: set[int] = field(default_factory=set)
    """The IS-IS levels at which the interface has a neighbour."""
    dead_s: float = 0
    silent_s: float = 0
    """For OSPF, the longest time since any neighbour's last hello."""

    def add_neighbor(self, name: str, state: str) -> None:
        state = state.partition("/")[0]
        (self.adjacent if state.lower() in _ADJACENT else self.forming).add(name)
        if state in _EXCHANGING:
            self.exchanging[name] = state


def _ospf_listing(daemons: Daemons, vrfs: Collection[str], subject: str) -> Iterator[tuple[str, Any]]:
    """Each interface or neighbour of every instance."""
    shown = daemons.json("ospfd", f"show ip ospf {'vrf all ' if vrfs else ''}{subject}")
    for instance in shown.values() if vrfs else (shown,):
        yield from instance.get(f"{subject}s", {}).items() if isinstance(instance, dict) else ()


def _in_each(daemons: Daemons, vrfs: Collection[str], subject: str) -> Iterator[Json]:
    """ospf6d's answer for all VRFs at once is not one JSON document."""
    return (daemons.json("ospf6d", f"show ipv6 ospf6 {_inside(vrf)}{subject}") for vrf in ("", *vrfs))


def _inside(vrf: str) -> str:
    return f"vrf {vrf} " if vrf else ""


def _ospf(daemons: Daemons, vrfs: Collection[str]) -> dict[str, IgpInterface]:
    interfaces = {
        name: IgpInterface(
            each["timerMsecs"] / 1000,
            terms=(each["area"], each["timerMsecs"], each["timerDeadSecs"]),
            electing=each["state"] == "Waiting",
            dead_s=each["timerDeadSecs"],
        )
        for name, each in _ospf_listing(daemons, vrfs, "interface")
        if each.get("state") not in (None, "Down", "Loopback") and not each.get("timerPassiveIface")
    }
    for name, entries in _ospf_listing(daemons, vrfs, "neighbor"):
        for entry in entries:
            if interface := interfaces.get(entry["ifaceName"].rpartition(":")[0]):
                interface.add_neighbor(name, entry["nbrState"])
                interface.unacknowledged |= bool(entry["linkStateRetransmissionListCounter"])
                if isinstance(left_ms := entry.get("routerDeadIntervalTimerDueMsec"), int):
                    interface.silent_s = max(interface.silent_s, interface.dead_s - left_ms / 1000)
    return interfaces


def _ospf6(daemons: Daemons, vrfs: Collection[str]) -> dict[str, IgpInterface]:
    interfaces = {
        name: IgpInterface(
            each["timerIntervalsConfigHello"],
            terms=(each["areaId"], each["timerIntervalsConfigHello"], each["timerIntervalsConfigDead"]),
            electing=each["ospf6InterfaceState"] == "Waiting",
            dead_s=each["timerIntervalsConfigDead"],
        )
        for shown in _in_each(daemons, vrfs, "interface")
        for name, each in shown.items()
        if isinstance(each, dict)
        and each.get("attachedToArea")
        and each.get("ospf6InterfaceState") not in (None, "Down", "Loopback")
        and not each.get("timerPassiveIface")
    }
    for entry in (each for shown in _in_each(daemons, vrfs, "neighbor") for each in shown.get("neighbors", ())):
        if interface := interfaces.get(entry["interfaceName"]):
            interface.add_neighbor(entry["neighborId"], entry["state"])
            if left := _CLOCK.fullmatch(entry.get("deadTime", "")):
                left_s = int(left[1]) * 3600 + int(left[2]) * 60 + int(left[3])
                interface.silent_s = max(interface.silent_s, interface.dead_s - left_s)
    return interfaces


def _isis(daemons: Daemons, vrfs: Collection[str]) -> dict[str, IgpInterface]:
    show = "show isis vrf all" if vrfs else "show isis"
    interfaces = {
        name: IgpInterface(max(map(int, _ISIS_HELLO.findall(details)), default=0))
        for name, details in _ISIS_INTERFACE.findall(daemons.text("isisd", f"{show} interface detail"))
    }
    for neighbor, name, level, state in _ISIS_NEIGHBOR.findall(daemons.text("isisd", f"{show} neighbor")):
        if interface := interfaces.get(name):
            interface.add_neighbor(neighbor, state)
            interface.levels |= {each for each in (1, 2) if int(level) & each}
    return interfaces


def isis_databases(daemons: Daemons, vrf: str = "") -> Iterator[tuple[int, list[tuple[str, str]]]]:
    """Each level, with the sequence number and checksum of each live LSP."""
    for section in daemons.text("isisd", f"show isis {_inside(vrf)}database").split("IS-IS Level-")[1:]:
        yield int(section[0]), sorted(_ISIS_LSP.findall(section))


IGPS: dict[str, tuple[str, Callable[[Daemons, Collection[str]], dict[str, IgpInterface]]]] = {
    "ospfd": ("OSPF", _ospf),
    "ospf6d": ("OSPFv3", _ospf6),
    "isisd": ("IS-IS", _isis),
}
"""Each daemon's protocol, and how to read its interfaces, given the router's VRFs."""


def read_bfd(daemons: Daemons) -> tuple[BfdPeer, ...]:
    peers = (
        BfdPeer(
            each["peer"],
            each["status"],
            each.get("interface", ""),
            each.get("local", ""),
            each["multihop"],
            "" if (vrf := each.get("vrf", "default")) == "default" else vrf,
        )
        for each in daemons.json("bfdd", "show bfd peers")
    )
    return tuple(sorted(peers))
