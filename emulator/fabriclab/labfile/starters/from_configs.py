"""A lab made from routers' configs and a cabling sheet. It binds the configs where they are, so edits take effect."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...common.units import format_speed
from ...model.errors import InputError
from ...model.fabric import Link
from ...model.topology import FRR_CONF, FRR_DAEMONS
from ...render.containerlab import topology_text
from ...render.yaml_writer import yaml_text
from ..containerlab.links import interface_problem, stand_in_command
from ..frr_files import FORWARDING, daemons_file, daemons_needed
from ..name import STARTER_FILE, read_path
from ..sections.lab import VERSION
from .cabling import read_cables
from .configs import RouterConfig, read_configs
from .wiring import Devices, links_of

_MANAGEMENT_PORT = "eth0"
_SCENARIO_HINT = """
# Every pair of routers that originate prefixes must reach each other. Add failures to try:
# scenarios:
#   link-failure:
#     steps:
#       - fail: link {link}
"""


def lab_from_configs(name: str, folder: Path, sheet: Path, out: Path) -> tuple[dict[str, bytes], list[str]]:
    """The files to write into `out`, and what the user should know about them."""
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
    files[STARTER_FILE] = _lab_text(name, links)
    return files, notes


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


def _lab_text(name: str, links: list[Link]) -> bytes:
    sections: dict[str, Any] = {"version": VERSION, "name": name, "topology": f"{name}.clab.yml"}
    if speeds := {str(link): {"speed": format_speed(link.speed)} for link in links if link.speed}:
        # A sheet's speeds do not say that the routers weight their paths by them.
        sections |= {"ucmp": {"rule": "received"}, "links": speeds}
    return (yaml_text(sections) + _SCENARIO_HINT.format(link=links[0])).encode()
