"""Nodes of containerlab's SONiC and Cumulus kinds. Their files are translated, and no vendor's image runs."""

import re
from collections.abc import Iterator
from dataclasses import replace
from os.path import normpath

from ...inputs.folders import Folder
from ...model.errors import Origin
from ...model.fabric import Port
from ...model.recording import Problem
from ...model.topology import FRR_CONF, FRR_DAEMONS, ExecLine, NodeFile, NodeSpec
from ..frr_files import integrated
from ..switch_configs.dialects import Configured, read_switch
from ..switch_configs.files import Form, SwitchFiles, form_of
from ..switch_configs.nodes import omissions, one_device_a_vni, switch_node
from ..switch_configs.pairs import disagreements
from ..switch_configs.rings import open_rings
from ..switch_configs.segments import Segments
from ..switch_configs.switch import Omitted, Switch
from ..switch_configs.wiring import Wiring as SwitchWiring
from ..switch_configs.wiring import add_port, port_spellings, with_linux_names
from .links import Wiring
from .nodes import read_binds, startup_config
from .schema import InheritedNode

_BOUND: dict[str, Form] = {
    "/etc/nvue.d/startup.yaml": "nvue",
    "/etc/sonic/config_db.json": "config_db",
    "/etc/network/interfaces": "interfaces",
    "/etc/sonic/frr/frr.conf": "frr",
    FRR_CONF: "frr",
    FRR_DAEMONS: "daemons",
}
_BOUND_CONFIG = re.compile(
    r"/etc/(frr/(?!vtysh|support)\w+\.conf$|sonic/(frr/(?!vtysh)|.*config_db|constants)|nvue\.d/|network/interfaces"
    r"|cumulus/acl/|sysctl|ip6?tables|nftables)"
)
_CONFIGURES = re.compile(r"(?<![\w.-])(nv|net|config|sonic-\S+|redis-cli|if(up|down|reload)|\S+\.sh)(?![\w./-])")
_SETTING = re.compile(rb"(?m)^[ \t]*[^\s#!]")
_LANES = 4


def switch_specs(
    nodes: list[InheritedNode], wiring: Wiring, folder: Folder, notes: list[Problem]
) -> dict[str, NodeSpec]:
    """Translate these nodes, and give the ends of their links the switches' own port names."""
    configured = {node.name: _read(node, folder, notes) for node in nodes}
    switches = {name: each.switch for name, each in configured.items()}
    ports: dict[Port, Port] = {}
    for name, switch in switches.items():
        spellings = port_spellings(switch)
        ends = {end: _own_name(switch, spellings, end.interface) for end in wiring.places if end.node == name}
        for end, own in ends.items():
            if [*ends.values()].count(own) > 1:
                raise wiring.places[end].error(f"{end} is the port {own}, which another link uses too")
            add_port(switch, own, wiring.places.pop(end).location)
        renamed = with_linux_names(switch)
        one_device_a_vni(switch)
        ports |= {end: Port(name, renamed.get(own, own)) for end, own in ends.items()}
    wiring.links = [replace(link, a=ports.get(link.a, link.a), b=ports.get(link.b, link.b)) for link in wiring.links]
    inner = [link for link in wiring.links if link.a.node in switches and link.b.node in switches]
    open_rings(switches, inner)
    cables = (pair for link in wiring.links for pair in ((link.a, link.b), (link.b, link.a)))
    outside = {near: far for near, far in cables if near.node in switches and far.node not in switches}
    notes += disagreements(switches, SwitchWiring(inner, outside), Segments(switches, inner))
    specs = {}
    for node in nodes:
        cabled = {port.interface for link in wiring.links for port in link.ports if port.node == node.name}
        spec = switch_node(configured[node.name], cabled)
        notes += omissions(switches[node.name])
        specs[node.name] = replace(spec, exec=(*spec.exec, *_exec_lines(node, notes)))
    return specs


def _read(node: InheritedNode, folder: Folder, notes: list[Problem]) -> Configured:
    bound = integrated(read_binds(node, folder, notes))
    files: dict[Form, NodeFile] = {form: bound[path] for path, form in _BOUND.items() if path in bound}
    if (setting := node.single("startup_config")).text:
        file = startup_config(node, setting, folder)
        if not (form := form_of(file, file.source.rpartition("/")[2].lower(), is_expected=False)):
            raise setting.place.error(f"{file.source} is not NVUE, SONiC's config_db.json or a config of FRR")
        files[form] = file
    if not files.keys() - {"daemons"}:
        raise node.refusal(f"is of kind {node.kind}, whose image fabriclab does not run; give it a startup-config")
    configured = read_switch(SwitchFiles(node.name, files))
    switch = configured.switch
    origins = (*switch.settings.values(), *(each.origin for each in switch.omitted))
    read = {normpath(each) for each in (*(x.source for x in files.values()), *(x.file for x in origins))}
    for path, file in bound.items():
        if _BOUND_CONFIG.match(path) and normpath(file.source) not in read and _SETTING.search(file.content):
            switch.omitted.append(Omitted(path, Origin(file.source, 1, path), "this bound file is not read"))
    return configured


def _own_name(switch: Switch, spellings: dict[str, str], interface: str) -> str:
    """containerlab counts a switch's ports from eth1. SONiC numbers them by their first lanes."""
    if not (found := re.fullmatch(r"eth([1-9][0-9]{0,3})", interface)) or interface in switch.devices:
        return spellings.get(interface.lower(), interface)
    index = int(found[1]) - 1
    if switch.system != "SONiC":
        return f"swp{index + 1}" if switch.system != "FRR" else interface
    numbers = sorted(int(each[1]) for name in switch.devices if (each := re.fullmatch(r"Ethernet([0-9]+)", name)))
    is_usual = index >= len(numbers) or not any(number % _LANES for number in numbers)
    return f"Ethernet{index * _LANES if is_usual else numbers[index]}"


def _exec_lines(node: InheritedNode, notes: list[Problem]) -> Iterator[ExecLine]:
    for line in node.listed("exec"):
        if _CONFIGURES.search(line.text):
            cause = "it needs the vendor's image; put its settings in the startup-config"
            notes.append(replace(node.note(cause, line), kind="untranslated"))
        else:
            yield ExecLine(node.expand(line.text), line.place.location)
