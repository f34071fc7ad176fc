"""Reading a switch's files in their dialect. A router that has only an frr.conf is read here."""

from dataclasses import dataclass

from ...analysis.frr.config import Statement, parse_config
from ...model.errors import Origin
from ...model.topology import NodeFile
from ..frr_files import cleaned, own_origins
from .files import SwitchFiles, beside
from .ifupdown import own_daemons, read_interfaces
from .nvue import read_nvue
from .sonic import read_sonic
from .switch import Device, Line, Omitted, Switch

_MANAGEMENT_VRFS = ("mgmt", "management")


@dataclass
class Configured:
    """A switch, with the files that run as they are."""

    switch: Switch
    source: NodeFile
    """Its main file."""
    daemons: NodeFile | None = None

    @property
    def is_plain(self) -> bool:
        """Whether it has only an frr.conf, and so has any port that a cable names."""
        return self.switch.system == "FRR"


def read_switch(found: SwitchFiles) -> Configured:
    name, files = found.name, found.files
    daemons = cleaned(files["daemons"]) if "daemons" in files else None
    if "nvue" in files:
        switch = read_nvue(name, files["nvue"])
        why = f"NVUE writes this file from {files['nvue'].source}, which was read in its place"
        unread = (files[form].source for form in ("interfaces", "frr") if form in files)
        switch.omitted += [Omitted("this file", Origin(path, 1, "this file"), why, False) for path in unread]
        return Configured(switch, found.main)
    if "config_db" in files:
        return Configured(read_sonic(name, files["config_db"], files.get("frr")), found.main)
    if "interfaces" in files:
        switch = read_interfaces(name, found.main, files.get("frr"), beside(found.main))
        return Configured(switch, files.get("frr", found.main), daemons and own_daemons(switch, daemons))
    config = cleaned(files["frr"])
    return Configured(_plain_switch(name, config), config, daemons)


def _plain_switch(name: str, file: NodeFile) -> Switch:
    """The devices that an frr.conf implies. FRR gives them their addresses."""
    text = file.content.decode(errors="replace")
    config = parse_config(text)
    lines = list(map(Line, text.split("\n"), own_origins(file.content, file.source)))
    switch = Switch(name, "FRR", frr=lines)
    switch.aliases = {line.words[-1] for line in config.find("hostname") if not line.block}

    def origin(line: Statement) -> Origin:
        return lines[line.line - 1].origin

    for line in config.statements:
        if line.vrf and line.vrf.lower() not in _MANAGEMENT_VRFS:
            switch.devices.setdefault(line.vrf, Device(line.vrf, "vrf", origin(line)))
    named = [line for line in config.find("interface") if len(line.words) > 1]
    named += [line for line in config.find("neighbor") if line.words[2:3] == ("interface",)]
    for line in named:
        port = line.words[1]
        device = switch.devices.setdefault(port, Device(port, "loopback" if port == "lo" else "port", origin(line)))
        if device.kind == "port" and line.vrf in switch.devices:
            device.master, device.origins["master"] = line.vrf, origin(line)
    for line in (*config.find("vni"), *config.find("advertise-all-vni"))[:1]:
        why = "FRR makes no VXLAN devices or bridges; put the switch's /etc/network/interfaces beside its frr.conf"
        switch.omitted.append(Omitted(line.text, origin(line), why))
    return switch
