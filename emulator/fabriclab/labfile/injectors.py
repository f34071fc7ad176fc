"""A lab file's injectors, and the routes that it gives them."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from ..common.schema import Asn, Community, Prefix, Section, Speed
from ..importers.frr_files import appended
from ..inputs.document import Place
from ..inputs.validation import given, known
from ..model.fabric import NodeKind
from ..model.intent import Announcement, Injector
from ..model.topology import NodeFile, Topology
from ..render.exabgp import AGENT, attach_injector, peerings, signalled_bandwidth
from .intent import AsPath

if TYPE_CHECKING:
    from .lab import LabFile


# FRR's own names, such as those of route-maps, are any one word.
FrrName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][!-~]*$", max_length=128)]


class RouteSection(Section):
    prefix: Prefix
    to: str | None = None
    """One attached router. All of them unless set."""
    bandwidth: Speed | None = None
    """The real speed, before scaling."""
    as_path: AsPath = ()
    """What follows the injector's own ASN."""
    communities: tuple[Community, ...] = Field((), max_length=200)
    reachable: bool = True
    """Whether endpoints must reach it."""


class InjectorSection(Section):
    """An ExaBGP node. Without attach and asn, one that is already in the topology."""

    attach: tuple[str, ...] = ()
    """The routers that get a link to it, and an unnumbered eBGP neighbour."""
    asn: Asn | None = None
    announce: tuple[RouteSection, ...] = ()
    peer_group: FrrName | None = None
    """A peer group of the attached routers, which the new neighbour joins."""
    route_map_in: FrrName | None = None
    """A route-map of the attached routers, for routes from the injector."""
    route_map_out: FrrName | None = None
    """A route-map of the attached routers, for routes to the injector."""


def new_injectors(file: "LabFile", nodes: Collection[str], routers: Collection[str], place: Place) -> list[Injector]:
    """The injectors that the file adds to the lab. An entry with only `announce` refers to an existing node."""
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
    """Append to a router's new config the lines that were added to its first config for the injectors."""
    headings = [
        f"! {name}: ExaBGP\n".encode() for name, spec in topology.nodes.items() if spec.kind is NodeKind.INJECTOR
    ]
    starts = [first.content.index(heading) for heading in headings if heading in first.content]
    if not starts or any(heading in new.content for heading in headings):
        return new
    return appended(new, first.content[min(starts) :], "lines added for the injectors")


def first_announcements(file: "LabFile", topology: Topology, scale: int, place: Place) -> tuple[Announcement, ...]:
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
