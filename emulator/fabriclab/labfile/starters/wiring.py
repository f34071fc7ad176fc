"""Matching a cabling sheet's devices and ports with the routers' configs."""

import re
from difflib import get_close_matches

from ...common.schema import NAME_PATTERN
from ...model.errors import InputError, Location
from ...model.fabric import Link, Port
from ..containerlab.links import OUTSIDE_NODES, interface_problem
from .cabling import Cable
from .configs import RouterConfig


class Devices:
    """Sheets vary in letter case, and may use a router's host name, with or without its domain."""

    def __init__(self, configs: dict[str, RouterConfig]) -> None:
        self._configs = configs
        claims = [(alias, name) for name, config in configs.items() for alias in config.aliases]
        claims += [(alias.partition(".")[0], name) for alias, name in claims]
        owners: dict[str, set[str]] = {}
        for alias, name in claims:
            owners.setdefault(alias, set()).add(name)
        self._routers = {alias: min(names) for alias, names in owners.items() if len(names) == 1}
        self._routers |= {name.lower(): name for name in configs}
        self._hosts: dict[str, str] = {}

    def router(self, device: str) -> str | None:
        return self._routers.get(device.lower()) or self._routers.get(device.lower().partition(".")[0])

    def port(self, end: Port, location: Location) -> Port:
        if problem := interface_problem(end.interface):
            raise InputError(problem, location)
        router = self.router(end.node)
        name = router or self._host(end.node, location)
        if not re.fullmatch(NAME_PATTERN, name) or len(name) > 60 or name in OUTSIDE_NODES:
            raise InputError(f"{name!r} cannot name a node; use at most 60 letters, digits, '-', '_' and '.'", location)
        spellings = {port.lower(): port for port in self._configs[router].interfaces} if router else {}
        return Port(name, spellings.get(end.interface.lower(), end.interface))

    def _host(self, device: str, location: Location) -> str:
        if device.lower() not in self._hosts:
            same_number = [alias for alias in self._routers if _numbers(alias) == _numbers(device)]
            if nearest := get_close_matches(device.lower(), same_number, n=1, cutoff=0.8):
                raise InputError(f"{device!r} has no config; did you mean {self._routers[nearest[0]]!r}?", location)
        return self._hosts.setdefault(device.lower(), device)


def links_of(cables: list[Cable], devices: Devices) -> list[Link]:
    """A cable that is listed from each of its ends is one link."""
    links = []
    used: dict[Port, tuple[Port, Cable]] = {}
    for cable in cables:
        near, far = (devices.port(end, cable.location) for end in cable.ends)
        if near == far:
            raise InputError(f"this cable joins {near} to itself", cable.location)
        if near in used and used[near][0] == far:
            if (first := used[near][1]).speed != cable.speed and cable.speed:
                raise InputError(f"line {first.location.line} gives this cable another speed", cable.location)
            continue
        for port, peer in ((near, far), (far, near)):
            if port in used:
                raise InputError(f"{port} already has the cable on line {used[port][1].location.line}", cable.location)
            used[port] = peer, cable
        links.append(Link(near, far, cable.speed))
    return links


def _numbers(name: str) -> list[str]:
    return [digits.lstrip("0") for digits in re.findall(r"[0-9]+", name)]
