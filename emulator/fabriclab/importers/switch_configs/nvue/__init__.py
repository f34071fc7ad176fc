"""Cumulus Linux 5's NVUE, as YAML or as `nv set` commands, translated to a switch."""

from collections.abc import Iterator

from ....model.errors import Origin
from ....model.topology import NodeFile
from ..cumulus import SYSCTLS
from ..switch import Line, Switch
from .accounting import account
from .acl import acl_commands
from .devices import Devices
from .forms import is_nvue, read_config
from .qos import read_qos
from .routing import frr_config
from .settings import Setting, redacted

__all__ = ["is_nvue", "read_nvue"]


def read_nvue(name: str, file: NodeFile) -> Switch:
    config = read_config(file)
    root = config.root
    switch = Switch(name, "Cumulus Linux", config.release, sysctls=dict(SYSCTLS), omitted=config.omitted)
    if hostname := (root / "system hostname").value:
        switch.aliases.add(hostname.word)
    if not (root / "evpn").enabled(default=False):
        for key in ("vni", "evi", "route-advertise"):
            (root / "evpn" / key).skip()
    Devices(root, switch).add_all()
    switch.frr += frr_config(root, switch)
    switch.frr += _snippet((root / "system config snippet frr.conf").value)
    switch.commands += acl_commands(root, switch)
    switch.qos = read_qos(root, switch)
    account(root, switch)
    return switch


def _snippet(snippet: Setting) -> Iterator[Line]:
    """FRR config that Cumulus adds to what it writes. In YAML it begins on the line below its key."""
    start = snippet.line + (not snippet.command and "\n" in snippet.word)
    for number, text in enumerate(snippet.word.splitlines(), start):
        if text.strip():
            yield Line(text, Origin(snippet.file, number, redacted(text)))
