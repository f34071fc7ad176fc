"""Port settings that the lab does not emulate, and that would take a link between two switches down."""

from collections.abc import Iterator

from ...model.fabric import Link, Port
from ...model.recording import Problem
from .segments import Segments
from .switch import Switch

_FEC = {"rs": "rs", "baser": "baser", "fc": "baser", "off": "off", "none": "off"}


def link_mistakes(switches: dict[str, Switch], links: list[Link], segments: Segments) -> list[Problem]:
    found: list[Problem] = []
    for link in links:
        if all(switches[port.node].devices[port.interface].up and segments.top(port).up for port in link.ports):
            found += _fec(switches, link)
            found += _guard(switches, segments, link.a, link.b)
            found += _guard(switches, segments, link.b, link.a)
    return [*dict.fromkeys(found)]


def _fec(switches: dict[str, Switch], link: Link) -> Iterator[Problem]:
    ends = {port: switches[port.node].devices[port.interface] for port in link.ports}
    modes = {_FEC.get(device.fec.lower()) for device in ends.values()}
    if len(modes - {None}) > 1 and not all(device.negotiates for device in ends.values()):
        cause = "the link would stay down: " + " and ".join(f"{port} has FEC {x.fec}" for port, x in ends.items())
        for port, device in ends.items():
            origin = device.origin_of("fec")
            yield Problem("pair-mismatch", port.node, cause, origin.text, origin.location)


def _guard(switches: dict[str, Switch], segments: Segments, near: Port, far: Port) -> Iterator[Problem]:
    def runs_stp(port: Port) -> bool:
        switch, top = switches[port.node], segments.top(port)
        bridge = switch.devices.get(top.master or "")
        is_bridged = bridge and bridge.kind == "bridge" and not bridge.filters_bpdus
        return bool(switch.system == "Cumulus Linux" and is_bridged and not top.filters_bpdus)

    if (own := segments.top(near)).guards_bpdus and runs_stp(near) and runs_stp(far):
        origin = own.origin_of("guards_bpdus")
        cause = f"spanning tree does not run in the lab; BPDUs from {far.node} would shut {near.node}:{own.name} down"
        yield Problem("untranslated", near.node, cause, origin.text, origin.location, setting=f"{own.name} BPDU guard")
