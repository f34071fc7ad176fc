"""Matching cables with switches and their ports, and giving each port a name that Linux allows."""

import re
import zlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

from ...common.schema import NAME_PATTERN
from ...model.errors import InputError, Location, Origin
from ...model.fabric import Link, Port
from ..ports import OUTSIDE_NODES, interface_problem
from .cabling import Cable
from .switch import Device, Line, Switch

_MANAGEMENT_PORT = re.compile(r"(?i)eth0|(mgmt|management|ma)[ -]?[0-9/]*")
_SWITCH_PORT = re.compile(r"(?i)swp[0-9]+(s[0-9]+)?|Ethernet[0-9/]+")
_LONGEST_NAME = 60


@dataclass
class Wiring:
    links: list[Link] = field(default_factory=list)
    """The cables between two switches."""
    outside: dict[Port, Port] = field(default_factory=dict)
    """For a switch's port, the far end of its cable, if that is a management port or a device without a config."""
    speeds: dict[Port, int | None] = field(default_factory=dict)
    """The speed that the cabling gives each of those ports."""
    absent: dict[str, Location] = field(default_factory=dict)
    """The devices without configs, each with its first cable."""
    absent_switches: set[str] = field(default_factory=set)
    """Those of them that have ports such as swp1, as no server does."""


class Names:
    """Matches device names with switches: in any letter case, or by host name with or without a domain."""

    def __init__(self, switches: Collection[Switch]) -> None:
        claims = [(alias.lower(), each.name) for each in switches for alias in (each.name, *each.aliases)]
        claims += [(alias.partition(".")[0], name) for alias, name in claims]
        owners: dict[str, set[str]] = {}
        for alias, name in claims:
            owners.setdefault(alias, set()).add(name)
        self._switches = {alias: min(names) for alias, names in owners.items() if len(names) == 1}
        self._switches |= {each.name.lower(): each.name for each in switches}
        self._others: dict[str, str] = {}

    def switch(self, device: str) -> str | None:
        return self._switches.get(device.lower()) or self._switches.get(device.lower().partition(".")[0])

    def is_switch(self, device: str) -> bool:
        return bool(self.switch(device))

    def other(self, device: str, uncabled: Collection[str], location: Location) -> str:
        """A name that is nearly that of a switch is a slip, unless they only differ as `leaf1` and `leaf1-bmc` do."""
        if device.lower() not in self._others:
            alike = [alias for alias in self._switches if _numbers(alias) == _numbers(device)]
            for alias in get_close_matches(device.lower(), alike, n=1, cutoff=0.8):
                is_slip = sorted(alias) == sorted(device.lower()) or _letters(alias) == _letters(device)
                if is_slip or self._switches[alias] in uncabled or _lacks_a_letter(alias, device.lower()):
                    raise InputError(f"{device!r} has no config; did you mean {self._switches[alias]!r}?", location)
        return self._others.setdefault(device.lower(), device)

    def refuse_padded(self, device: str, uncabled: Collection[str], location: Location) -> None:
        """`leaf1 (new)` means leaf1. So does `dc1-leaf1`, if no other cable reaches leaf1."""
        words = [self.switch(word) for word in re.findall(r"[a-z0-9._-]+", device.lower())]
        words += (name for name in uncabled if re.search(rf"(?i)(?<![a-z0-9]){re.escape(name)}(?![a-z0-9])", device))
        if meant := next(filter(None, words), None):
            raise InputError(f"{device!r} has no config; did you mean {meant!r}?", location)


def wire(cables: list[Cable], switches: dict[str, Switch]) -> Wiring:
    """Sort the cables, and add the ports that only they name. A cable that is listed from each end counts once."""
    names, wiring = Names(switches.values()), Wiring()
    uncabled = switches.keys() - {names.switch(end.node) for cable in cables for end in cable.ends}
    spellings = {name: port_spellings(switch) for name, switch in switches.items()}
    used: dict[Port, tuple[Port, Cable]] = {}

    def port(end: Port, location: Location) -> Port:
        if not (name := names.switch(end.node)):
            wiring.absent.setdefault(other := names.other(end.node, uncabled, location), location)
            if _SWITCH_PORT.fullmatch(end.interface) and other not in wiring.absent_switches:
                names.refuse_padded(other, uncabled, location)
                wiring.absent_switches.add(other)
            return Port(other, end.interface)
        return Port(name, spellings[name].setdefault(end.interface.lower(), end.interface))

    for cable in cables:
        near, far = (port(end, cable.location) for end in cable.ends)
        if near == far:
            raise InputError(f"this cable joins {near} to itself", cable.location)
        if near in used and used[near][0] == far:
            if (first := used[near][1]).speed != cable.speed and cable.speed:
                raise InputError(f"{_place(first, cable)} gives this cable another speed", cable.location)
            continue
        for end, peer in ((near, far), (far, near)):
            if end in used:
                raise InputError(f"{end} already has the cable on {_place(used[end][1], cable)}", cable.location)
            used[end] = peer, cable
        inside = [end for end in (near, far) if end.node in switches and _is_data_port(end, switches[end.node])]
        for end in inside:
            if len(inside) == 2:
                _require_possible(end.interface, switches[end.node], cable.location)
            add_port(switches[end.node], end.interface, cable.location)
        if len(inside) == 2:
            wiring.links.append(Link(near, far, cable.speed))
        elif inside:
            wiring.outside[inside[0]], wiring.speeds[inside[0]] = used[inside[0]][0], cable.speed
    return wiring


def add_port(switch: Switch, name: str, location: Location) -> None:
    """A port that a switch's files do not have is down, as on the switch. Plain FRR has whatever is cabled."""
    origin = Origin(location.file, location.line or 1, f"the cable at {switch.name}:{name}")
    device = switch.devices.setdefault(name, Device(name, "port", origin, up=switch.system == "FRR"))
    if device.kind != "port":
        members = [each.name for each in switch.devices.values() if each.master == name and device.kind == "bond"]
        advice = f"; name its members: {', '.join(members)}" if members else ""
        raise InputError(f"{switch.name}:{name} is a {device.kind}, and a cable needs a port{advice}", location)


def _require_possible(port: str, switch: Switch, location: Location) -> None:
    """A misspelt port would be down, and the lab would run without that cable."""
    if switch.system in ("Cumulus Linux", "SONiC") and port not in switch.devices and not _SWITCH_PORT.fullmatch(port):
        ports = [name for name, device in switch.devices.items() if device.kind == "port"]
        alike = next((f"; did you mean {name!r}?" for name in ports if _numbers(name) == _numbers(port)), "")
        raise InputError(f"{switch.name} has no port {port!r}{alike}", location)


def _is_data_port(port: Port, switch: Switch) -> bool:
    return port.interface in switch.devices or not _MANAGEMENT_PORT.fullmatch(port.interface)


def port_spellings(switch: Switch) -> dict[str, str]:
    aliases = {alias.lower(): name for name, device in switch.devices.items() for alias in device.aliases}
    return aliases | {name.lower(): name for name in switch.devices}


def _place(first: Cable, second: Cable) -> str:
    return f"line {first.location.line}" if first.location.file == second.location.file else str(first.location)


def _numbers(name: str) -> list[str]:
    return [digits.lstrip("0") for digits in re.findall(r"[0-9]+", name)]


def _letters(name: str) -> str:
    return re.sub(r"[^a-z]", "", name.lower())


def _lacks_a_letter(first: str, second: str) -> bool:
    short, long = sorted((first, second), key=len)
    return any(long[:index] + long[index + 1 :] == short for index in range(len(long)))


def is_node_name(name: str) -> bool:
    return bool(re.fullmatch(NAME_PATTERN, name)) and len(name) <= _LONGEST_NAME and name not in OUTSIDE_NODES


def node_name(text: str) -> str:
    """A name for a node that is as near to the text as can be."""
    name = re.sub(r"[^A-Za-z0-9._-]+", "-", text).strip("._-")
    return name if is_node_name(name) else f"{name[: _LONGEST_NAME - 5] or 'node'}-{_digest(text)}"


def linux_name(name: str) -> str:
    if name == "lo" or not interface_problem(name):
        return name
    plain = re.sub(r"[^A-Za-z0-9._-]", "_", name)
    for long, short in (("PortChannel", "Po"), ("Ethernet", "Eth")):
        plain = plain.replace(long, short) if interface_problem(plain) else plain
    return f"p{_digest(name)}{plain[-10:]}" if interface_problem(plain) else plain


def _digest(text: str) -> str:
    return f"{zlib.crc32(text.encode()) & 0xFFFF:04x}"


def with_linux_names(switch: Switch) -> dict[str, str]:
    """Rename the devices whose names Linux refuses, wherever the switch uses them. Return the new names."""
    names = {name: new for name in switch.devices if (new := linux_name(name)) != name}
    for name, new in names.items():
        if new in switch.devices or [*names.values()].count(new) > 1:
            names[name] = f"p{_digest(name)}{new[-10:]}"
    if not names:
        return names
    words = re.compile(rf"(?<![\w.-])({'|'.join(map(re.escape, sorted(names, key=len, reverse=True)))})(?![\w.-])")

    def renamed(lines: Iterable[Line]) -> list[Line]:
        return [replace(line, text=words.sub(lambda found: names[found[0]], line.text)) for line in lines]

    for device in switch.devices.values():
        device.name = names.get(device.name, device.name)
        device.master, device.parent = (each and names.get(each, each) for each in (device.master, device.parent))
    switch.devices = {device.name: device for device in switch.devices.values()}
    switch.frr, switch.commands = renamed(switch.frr), renamed(switch.commands)
    if switch.qos:
        switch.qos = replace(switch.qos, ports={names.get(name, name): own for name, own in switch.qos.ports.items()})
    return names
