"""A lab file's injectors, and the routes that it gives them."""

from collections.abc import Collection, Sequence

from ..model.fabric import NodeKind
from ..model.intent import Announcement, Injector
from ..model.topology import NodeFile, Topology
from ..render.exabgp import AGENT, attach_injector, peerings, signalled_bandwidth
from .document import Place
from .frr_files import appended
from .intent_reader import given
from .names import known
from .sections.intent import InjectorSection, RouteSection
from .sections.lab import LabFile


def new_injectors(file: LabFile, nodes: Collection[str], routers: Collection[str], place: Place) -> list[Injector]:
    """Those that the file adds to the lab, as against those that it only gives routes."""
    return [
        _new_injector(name, section, nodes, routers, place / "injectors" / name)
        for name, section in file.injectors.items()
        if name not in nodes or section.model_fields_set - {"announce"}
    ]


def _new_injector(
    name: str, section: InjectorSection, nodes: Collection[str], routers: Collection[str], place: Place
) -> Injector:
    if name in nodes:
        raise place.error(f"the lab already has a node called {name}; give the injector another name")
    if not section.attach or section.asn is None:
        raise place.error(f"the key {'asn' if section.attach else 'attach'!r} is missing")
    for index, router in enumerate(section.attach):
        known("router", router, routers, place / "attach" / index)
        if router in section.attach[:index]:
            raise (place / "attach" / index).error(f"{router} is listed twice")
    routes = [
        _announcement(name, route, section.attach, place / "announce" / index)
        for index, route in enumerate(section.announce)
    ]
    settings = {key: value for key, value in given(section).items() if key != "announce"}
    return Injector(name, announcements=tuple(routes), **settings)


def with_injectors(topology: Topology, injectors: Sequence[Injector], scale: int, place: Place) -> Topology:
    for injector in injectors:
        with (place / "injectors" / injector.name).blamed():
            topology = attach_injector(topology, injector, scale)
    return topology


def with_injector_lines(new: NodeFile, first: NodeFile, topology: Topology) -> NodeFile:
    """A router's new config, with the lines that attaching injectors added to the end of its first."""
    headings = [
        f"! {name}: ExaBGP\n".encode() for name, spec in topology.nodes.items() if spec.kind is NodeKind.INJECTOR
    ]
    starts = [first.content.index(heading) for heading in headings if heading in first.content]
    if not starts or any(heading in new.content for heading in headings):
        return new
    return appended(new, first.content[min(starts) :])


def first_announcements(file: LabFile, topology: Topology, scale: int, place: Place) -> tuple[Announcement, ...]:
    return tuple(
        checked_announcement(name, route, topology, scale, place / "injectors" / name / "announce" / index)
        for name, section in file.injectors.items()
        for index, route in enumerate(section.announce)
    )


def checked_announcement(
    injector: str | None, route: RouteSection, topology: Topology, scale: int, place: Place
) -> Announcement:
    name = chosen_injector(injector, topology, place)
    if route.bandwidth is not None:
        with (place / "bandwidth").blamed():
            signalled_bandwidth(route.bandwidth, scale, route.prefix)
    return _announcement(name, route, attached_routers(name, topology), place)


def chosen_injector(name: str | None, topology: Topology, place: Place) -> str:
    names = [spec.name for spec in topology.nodes.values() if spec.kind is NodeKind.INJECTOR and AGENT in spec.files]
    if not names:
        raise place.error("the lab has no injector; add one under `injectors`, with attach and asn")
    if name is None and len(names) > 1:
        raise place.error(f"the key 'injector' is missing; choose from {', '.join(names)}")
    return known("injector", name or names[0], names, place / "injector")


def attached_routers(injector: str, topology: Topology) -> list[str]:
    return [peering.router.node for peering in peerings(injector, topology.links)]


def _announcement(injector: str, route: RouteSection, attached: Collection[str], place: Place) -> Announcement:
    if route.to is not None:
        known(f"router attached to {injector}", route.to, attached, place / "to")
    return Announcement(**given(route, injector=injector))
