"""A switch as it runs: ifupdown2's /etc/network/interfaces, beside its frr.conf."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace

from ....inputs.folders import Folder, text_of
from ....model.errors import InputError, Location, Origin
from ....model.topology import NodeFile
from ...frr_files import daemons_needed
from ..cumulus import DEFAULT_MTU, MANAGEMENT_VRF, SYSCTLS
from ..frr import frr_lines
from ..switch import Line, Omitted, Switch
from .accounting import Hooks, account
from .devices import Devices
from .stanzas import Attribute, Interfaces, Stanza

__all__ = ["own_daemons", "read_interfaces"]

_LINUX = {"mtu": "1500", "bond-mode": "balance-rr"}
_CUMULUS_3 = {"mtu": "1500", "bond-mode": "802.3ad"}
_CUMULUS = _CUMULUS_3 | {"mtu": str(DEFAULT_MTU), "bridge-arp-nd-suppress": "on"}
_WITH_DEFAULTS = (*_CUMULUS, "bond-min-links", "bridge-vlan-aware")
_POLICIES = "ifupdown2/policy.d"
_ACL_FOLDERS = ("../cumulus/acl/policy.d", "cumulus/acl/policy.d", "acl/policy.d", "policy.d")
_STOCK_ACLS = ("00control_plane.rules", "99control_plane_catch_all.rules")


def read_interfaces(name: str, interfaces: NodeFile, frr: NodeFile | None, folder: Folder) -> Switch:
    """`folder` holds `interfaces`."""
    files = Interfaces(interfaces, folder)
    build = re.search(rb"(?m)^\W*frr version \S+\+cl([0-9]+)", frr.content) if frr else None
    words = (word for stanza in files.stanzas.values() for each in stanza.attributes for word in each.text.split())
    is_cumulus = bool(build) or any(re.match(r"swp[0-9[]", word) for word in (*files.stanzas, *words))
    switch = Switch(name, "Cumulus Linux" if is_cumulus else "Linux", omitted=files.omitted)
    switch.sysctls |= SYSCTLS if is_cumulus else {}
    stock = _LINUX if not is_cumulus else _CUMULUS_3 if build and build[1] == b"3" else _CUMULUS
    defaults = {key: Attribute(key, text, Origin(interfaces.source, 1, key)) for key, text in stock.items()}
    defaults |= _policies(folder, switch)
    management = {name for name, stanza in files.stanzas.items() if _is_management(stanza, is_cumulus)}
    stanzas = {name: stanza for name, stanza in files.stanzas.items() if name not in management}
    Devices(stanzas, switch, defaults).add_all()
    hooks = Hooks(switch, stanzas.values(), management - switch.devices.keys())
    for stanza in files.stanzas.values():
        hooks.add(stanza)
        switch.settings |= _settings(stanza) if stanza.name in stanzas else {}
        switch.omitted += account(stanza) if stanza.name in stanzas else _management_notes(stanza)
    switch.omitted += _acl_files(folder)
    if frr:
        _add_frr(switch, frr)
    # A line with a range is named once, and not for each of its ports.
    switch.omitted = [*{(each.origin, each.why): each for each in switch.omitted}.values()]
    return switch


def _settings(stanza: Stanza) -> dict[str, Origin]:
    own = {f"iface {stanza.name} {each.origin.text}": each.origin for each in stanza.attributes if each.is_read}
    return own | ({f"auto {stanza.name}": stanza.origin} if stanza.is_auto else {})


def _is_management(stanza: Stanza, is_cumulus: bool) -> bool:
    if stanza.name in (MANAGEMENT_VRF, "vagrant") or (is_cumulus and stanza.name == "eth0"):
        return True
    settings = {(each.key, each.text) for each in stanza.attributes}
    is_eth = bool(re.fullmatch(r"eth[0-9]+", stanza.name))
    return (is_eth and ("vrf", MANAGEMENT_VRF) in settings) or (
        stanza.name == "eth0" and ("method", "dhcp") in settings
    )


def _management_notes(stanza: Stanza) -> Iterator[Omitted]:
    if stanza.name != MANAGEMENT_VRF and not stanza.has("vrf"):
        for each in stanza.all("address", "gateway")[:1]:
            yield each.omitted("the management port is left out, and so are the routes through it", harmless=True)


def _policies(folder: Folder, switch: Switch) -> dict[str, Attribute]:
    """The defaults that the switch's own policy files set, by attribute, or by interface and attribute."""
    defaults = {}
    for file in (folder.read(f"{_POLICIES}/{name}") for name in folder.walk(_POLICIES) if name.endswith(".json")):
        text = text_of(file)
        try:
            modules = json.loads(text).values()
            scopes = [("", module.get(key, {})) for module in modules for key in ("defaults", "module_globals")]
            scopes += [scope for module in modules for scope in module.get("iface_defaults", {}).items()]
            settings = [(name, key, str(value)) for name, values in scopes for key, value in values.items()]
        except (ValueError, AttributeError, RecursionError) as error:
            location = Location(file.source, getattr(error, "lineno", 1))
            raise InputError("this is not a policy of ifupdown2, in JSON", location) from None
        for name, key, value in settings:
            origin = Origin(file.source, text.count("\n", 0, max(0, text.find(f'"{key}"'))) + 1, key)
            if key in _WITH_DEFAULTS:
                defaults[f"{name} {key}".strip()] = Attribute(key, value, origin)
            else:
                switch.omitted += account(Stanza(name, origin, attributes=[Attribute(key, value, origin)]))
    return defaults


def _acl_files(folder: Folder) -> Iterator[Omitted]:
    for path in _ACL_FOLDERS:
        for name in folder.walk(path):
            if name.endswith(".rules") and name not in _STOCK_ACLS:
                origin = Origin(folder.read(f"{path}/{name}").source, 1, name)
                yield Omitted(name, origin, "the rules of cl-acltool are not read")


def _add_frr(switch: Switch, file: NodeFile) -> None:
    lines, omitted = frr_lines(file, eth0_is_management="eth0" not in switch.devices)
    switch.omitted += omitted
    switch.aliases |= {line.text.split()[-1] for line in lines if line.text.startswith("hostname ")}
    segment = next((line for line in lines if line.text.lstrip().startswith("evpn mh ")), None)
    # A switch holds its multihomed bonds down for three minutes after it starts.
    lines = [line for line in lines if not line.text.lstrip().startswith("evpn mh startup-delay ")]
    start = sum(line.text.startswith(("frr version ", "frr defaults ")) for line in lines[:2])
    if segment:
        lines.insert(start, Line("evpn mh startup-delay 0", segment.origin))
    if switch.system == "Cumulus Linux" and lines and not any(line.text.startswith("frr defaults ") for line in lines):
        lines.insert(start, Line("frr defaults datacenter", lines[0].origin))
    switch.frr = lines


def own_daemons(switch: Switch, daemons: NodeFile) -> NodeFile:
    """The daemons that the file turns on, without the options and modules of Cumulus's build. Each keeps its line."""
    if switch.system != "Cumulus Linux":
        return daemons
    lines = [line if re.match(rb"\s*[a-z0-9]+=", line) else b"" for line in daemons.content.split(b"\n")]
    # On Cumulus, ptmd does the work of bfdd.
    if "bfdd" in daemons_needed("\n".join(line.text for line in switch.frr).encode()):
        lines = [b"" if line.lstrip().startswith(b"bfdd=") else line for line in lines] + [b"bfdd=yes"]
    return replace(daemons, content=b"\n".join((*lines, b"vtysh_enable=yes\n")))
