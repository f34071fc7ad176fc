"""Making a containerlab topology from routers' configs and a cabling sheet.

The topology binds the configs where they are, so later edits to them take effect.
"""

import os
import re
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from ...common.schema import NAME_PATTERN
from ...inputs.folders import read_path
from ...model.errors import InputError, Location
from ...model.fabric import Link, Port
from ...model.topology import FRR_CONF, FRR_DAEMONS
from ...render.containerlab import topology_text
from ..containerlab.links import OUTSIDE_NODES, interface_problem, stand_in_command
from ..frr_files import FORWARDING, daemons_file, daemons_needed
from .cabling import Cable, read_cables
from .frr import RouterConfig, read_configs

_MANAGEMENT_PORT = "eth0"


class ImportedTopology(NamedTuple):
    files: dict[str, bytes]
    """`NAME.clab.yml` and the daemons files that it binds, to be written into the output folder."""
    links: list[Link]
    notes: list[str]
    """What the user should know about the import."""


def topology_from_configs(name: str, folder: Path, sheet: Path, out: Path) -> ImportedTopology:
    configs = read_configs(folder)
    devices = Devices(configs)
    notes: list[str] = []
    links = links_of(read_cables(read_path(sheet), lambda device: bool(devices.router(device)), notes), devices)
    ports: dict[str, list[str]] = {}
    for port in (port for link in links for port in link.ports):
        ports.setdefault(port.node, []).append(port.interface)
    routers = [config for config in configs.values() if config.name in ports]
    if not routers:
        raise InputError(f"no device in {sheet} has a config in {folder}, which holds {', '.join([*configs][:12])}")
    hosts = sorted(ports.keys() - configs.keys())
    notes += [
        f"{config.path} was left out: no cable reaches it" for config in configs.values() if config.name not in ports
    ]
    if hosts:
        notes.append(f"these have no config, so they are hosts without addresses: {', '.join(hosts)}")
    notes += [note for config in routers for note in _notes(config, ports[config.name])]
    files: dict[str, bytes] = {}
    nodes = {config.name: _router(config, ports[config.name], out, files) for config in routers}
    files[f"{name}.clab.yml"] = topology_text(name, nodes | {host: {} for host in hosts}, links, {}).encode()
    return ImportedTopology(files, links, notes)


def _router(config: RouterConfig, ports: list[str], out: Path, files: dict[str, bytes]) -> dict[str, Any]:
    if (own := config.path.with_name("daemons")).is_file():
        daemons = _bind_source(own, out)
    else:
        daemons = f"{config.name}.daemons"
        files[daemons] = daemons_file(daemons_needed(config.content))
    node: dict[str, Any] = {
        "binds": [f"{_bind_source(config.path, out)}:{FRR_CONF}", f"{daemons}:{FRR_DAEMONS}"],
        "sysctls": FORWARDING,
    }
    commands = [
        f"ip link add link {parent} name {interface} up type vlan id {vlan}"
        for interface, parent, vlan in _subinterfaces(config, ports)
    ]
    commands += [stand_in_command(interface) for interface in _stand_ins(config, ports)]
    return node | ({"exec": commands} if commands else {})


def _subinterfaces(config: RouterConfig, ports: list[str]) -> list[tuple[str, str, str]]:
    parts = ((interface, *interface.rpartition(".")[::2]) for interface in config.interfaces if interface not in ports)
    return [(name, parent, vlan) for name, parent, vlan in parts if parent in ports and vlan.isdecimal()]


def _stand_ins(config: RouterConfig, ports: list[str]) -> list[str]:
    """Loopbacks, VLAN interfaces and the like, which hold addresses and have no cable."""
    present = {"lo", _MANAGEMENT_PORT, *ports, *(name for name, _, _ in _subinterfaces(config, ports))}
    return [name for name in config.addressed_interfaces if name not in present and not interface_problem(name)]


def _notes(config: RouterConfig, ports: list[str]) -> Iterator[str]:
    yield from config.unmodelled()
    cabled = {*ports, *(name for name, _, _ in _subinterfaces(config, ports))}
    if loose := [port for port in dict.fromkeys(config.neighbor_ports) if port not in cabled]:
        yield f"{config.name} has BGP neighbours on ports that no cable reaches: {', '.join(loose)}"
    if stand_ins := _stand_ins(config, ports):
        yield f"{config.name} gets empty interfaces for addresses that no cable reaches: {', '.join(stand_ins)}"
    originates = config.parsed.bgp.find("network") or config.parsed.bgp.find("redistribute", "connected")
    if originates and not config.addressed_interfaces:
        yield f"{config.name} has no addresses in its frr.conf; add them there, or as exec lines in the topology"


def _bind_source(path: Path, out: Path) -> str:
    source = os.path.relpath(path.parent.resolve() / path.name, out.resolve())
    if ":" in source:
        raise InputError(f"containerlab cannot bind {path}, whose path holds ':'; rename it")
    return source


class Devices:
    """Matches a sheet's device names with routers, in any letter case, or by host name with or without its domain."""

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
    """Turn cables into links. A cable that is listed once from each end is one link."""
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
