"""Keeping floods finite. A switch does that in its chip, and Linux bridges in a ring would pass a frame on for ever."""

from collections import defaultdict

from ...common.groups import Groups
from ...model.fabric import Link, Port
from .segments import Segments
from .switch import Omitted, Switch

_RING = "this port closes a ring of bridges, which only spanning tree would open; it is down here"
_TWO_PAIRS = "a bond between two pairs of switches runs on one switch of this pair only"


def open_rings(switches: dict[str, Switch], links: list[Link]) -> None:
    """Take down the ports that would close a ring, and note each as a setting that is not emulated."""
    segments = Segments(switches, links)

    def take_down(port: Port, why: str, affects_forwarding: bool) -> None:
        switch, top = switches[port.node], segments.top(port)
        top.up = False
        if (note := Omitted(top.name, top.origin, why, affects_forwarding)) not in switch.omitted:
            switch.omitted.append(note)

    joined = Groups()
    # The two switches of an MLAG pair are one VTEP, and no tunnel joins them.
    for (vni, _), segment in {(vni, segments.vteps[each]): each for each, vni in segments.vnis.items()}.items():
        joined.join(segment, vni)
    echoes = False
    for bundle in _bundles(switches, segments, links):
        sides = [{link.ports[side].node for link in bundle} for side in (0, 1)]
        if all(len(side) > 1 for side in sides):
            for link in (each for each in bundle if each.a.node != min(sides[0])):
                take_down(link.a, _TWO_PAIRS, False)
        echoes |= any(len(side) > 1 for side in sides)
        near, far = (segments.carried(port) for port in bundle[0].ports)
        pairs = [(near[tag], far[tag]) for tag in near.keys() & far.keys()]
        pairs = [pair for pair in pairs if all(map(segments.is_bridge, pair))]
        if any(joined.of(first) == joined.of(second) for first, second in pairs):
            for link in bundle:
                take_down(link.a, _RING, True)
        else:
            for pair in pairs:
                joined.join(*pair)
    # A pair of switches sends no flood back down the bond that it came from. Linux does, so the switches below the
    # pair must not learn from it.
    for port in (port for link in links for port in link.ports) if echoes else ():
        if not any(each.kind == "vxlan" for each in switches[port.node].devices.values()):
            segments.top(port).learns = False


def _bundles(switches: dict[str, Switch], segments: Segments, links: list[Link]) -> list[list[Link]]:
    """The working links between bridges, grouped by the bonds that they form, each with its ends in one order.

    The link between the two switches of an MLAG pair comes before the bonds that rest on it.
    """
    groups, sides = Groups(), Groups()
    tops = {port: Port(port.node, segments.top(port).name) for link in links for port in link.ports}
    working = [
        link
        for link in links
        if all(segments.top(end).up and switches[end.node].devices[end.interface].up for end in link.ports)
        if all(map(segments.is_bridged, link.ports))
    ]
    for link in working:
        groups.join(tops[link.a], tops[link.b])
        sides.join((tops[link.a], False), (tops[link.b], True))
        sides.join((tops[link.a], True), (tops[link.b], False))
    bundles: dict[object, list[Link]] = defaultdict(list)
    for link in working:
        bundle = bundles[groups.of(tops[link.a])]
        is_turned = bundle and sides.of((tops[link.a], False)) != sides.of((tops[bundle[0].a], False))
        bundle.append(Link(link.b, link.a) if is_turned else link)
    return sorted(bundles.values(), key=lambda each: len({port.node for link in each for port in link.ports}))
