"""Reading OSPF and IS-IS interfaces and neighbours, in one form for both, and BFD sessions."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from ...model.recording import BfdPeer
from .daemons import Daemons

_ISIS_INTERFACE = re.compile(r"Interface: (\S+), State: Up, Active(.*?)(?=Interface:|\Z)", re.DOTALL)
_ISIS_HELLO = re.compile(r"Hello interval: (\d+)")
_ISIS_NEIGHBOR = re.compile(r"^ *(\S+) +(\S+) +([123]) +(\w+) ", re.MULTILINE)
_ISIS_LSP = re.compile(r" (0x[0-9a-f]{8}) +(0x[0-9a-f]{4}) +\d")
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

    def add_neighbor(self, name: str, state: str) -> None:
        state = state.partition("/")[0]
        (self.adjacent if state.lower() in _ADJACENT else self.forming).add(name)
        if state in _EXCHANGING:
            self.exchanging[name] = state


def _ospf(daemons: Daemons) -> dict[str, IgpInterface]:
    interfaces = {
        name: IgpInterface(
            each["timerMsecs"] / 1000,
            terms=(each["area"], each["timerMsecs"], each["timerDeadSecs"]),
            electing=each["state"] == "Waiting",
        )
        for name, each in daemons.json("ospfd", "show ip ospf interface").get("interfaces", {}).items()
        if each.get("state") not in (None, "Down", "Loopback") and not each.get("timerPassiveIface")
    }
    for name, entries in daemons.json("ospfd", "show ip ospf neighbor").get("neighbors", {}).items():
        for entry in entries:
            if interface := interfaces.get(entry["ifaceName"].rpartition(":")[0]):
                interface.add_neighbor(name, entry["nbrState"])
                interface.unacknowledged |= bool(entry["linkStateRetransmissionListCounter"])
    return interfaces


def _ospf6(daemons: Daemons) -> dict[str, IgpInterface]:
    interfaces = {
        name: IgpInterface(
            each["timerIntervalsConfigHello"],
            terms=(each["areaId"], each["timerIntervalsConfigHello"], each["timerIntervalsConfigDead"]),
            electing=each["ospf6InterfaceState"] == "Waiting",
        )
        for name, each in daemons.json("ospf6d", "show ipv6 ospf6 interface").items()
        if each.get("attachedToArea")
        and each.get("ospf6InterfaceState") not in (None, "Down", "Loopback")
        and not each.get("timerPassiveIface")
    }
    for entry in daemons.json("ospf6d", "show ipv6 ospf6 neighbor").get("neighbors", ()):
        if interface := interfaces.get(entry["interfaceName"]):
            interface.add_neighbor(entry["neighborId"], entry["state"])
    return interfaces


def _isis(daemons: Daemons) -> dict[str, IgpInterface]:
    interfaces = {
        name: IgpInterface(max(map(int, _ISIS_HELLO.findall(details)), default=0))
        for name, details in _ISIS_INTERFACE.findall(daemons.text("isisd", "show isis interface detail"))
    }
    for neighbor, name, level, state in _ISIS_NEIGHBOR.findall(daemons.text("isisd", "show isis neighbor")):
        if interface := interfaces.get(name):
            interface.add_neighbor(neighbor, state)
            interface.levels |= {each for each in (1, 2) if int(level) & each}
    return interfaces


def isis_databases(daemons: Daemons) -> Iterator[tuple[int, list[tuple[str, str]]]]:
    """Each level, with the sequence number and checksum of each live LSP."""
    for section in daemons.text("isisd", "show isis database").split("IS-IS Level-")[1:]:
        yield int(section[0]), sorted(_ISIS_LSP.findall(section))


IGPS: dict[str, tuple[str, Callable[[Daemons], dict[str, IgpInterface]]]] = {
    "ospfd": ("OSPF", _ospf),
    "ospf6d": ("OSPFv3", _ospf6),
    "isisd": ("IS-IS", _isis),
}
"""Each daemon's protocol, and how to read its interfaces."""


def read_bfd(daemons: Daemons) -> tuple[BfdPeer, ...]:
    peers = (
        BfdPeer(each["peer"], each["status"], each.get("interface", ""), each.get("local", ""), each["multihop"])
        for each in daemons.json("bfdd", "show bfd peers")
        if each.get("vrf", "default") == "default"
    )
    return tuple(sorted(peers))
