"""Backend Aggregation: planes of super-spines that join the pods of a region, and regions to each other."""

from collections import defaultdict
from functools import partial
from itertools import chain, combinations, product
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from ..common.schema import KeyProblem, Name, Section
from ..common.text import suggestion
from ..model.design import Design
from ..model.fabric import LinkUcmp, Node
from .draft import Draft
from .family import Family
from .parameters import GIGABIT, Bundle, Count, CountOrZero, FabricParameters, Metres
from .pod import Racks, Site, fill_racks
from .size import Size

MAX_REGIONS = 200
MAX_BUILDINGS = 64
MAX_LISTED_PLANES = 64
_MOST_SUMMED_LINKS = 8

BundleByPlane = Annotated[
    tuple[Bundle, ...],
    Field(min_length=1, max_length=MAX_LISTED_PLANES),
    BeforeValidator(lambda value: value if isinstance(value, list) else [value]),
    WithJsonSchema({"type": ["string", "array"], "items": {"type": "string"}, "examples": ["800G + 400G"]}),
]


class Building(Racks):
    """One data hall. In a DSF building, each of `leaves` is a whole scheduled zone, and the spines are its edge pod."""

    type: Literal["nsf", "dsf"] = "nsf"
    pods: Count = 2
    spines_per_plane: Count = 1
    """Each pod has this many spines for every BAG plane."""
    bag_links: Bundle = (800 * GIGABIT,)
    """The links between a spine and each BAG switch of its plane."""
    distance_m: Metres = 500
    """The length of those links, in metres."""


Buildings = Annotated[tuple[Building, ...], Field(max_length=MAX_BUILDINGS)]


class LongHaul(Section):
    pattern: Literal["planar", "spread"] = "planar"
    """`planar`: a switch meets the far switches of its own plane. `spread`: it meets those of every plane."""
    links: BundleByPlane = ((800 * GIGABIT,),)
    """The links between two switches, or a list with an entry for each plane."""
    distance_km: Annotated[float, Field(ge=0, le=40_000)] = 0
    """Sets the links' length, and their delay at 5 microseconds a kilometre."""
    macsec: bool = True

    def between(self, near: int, far: int) -> tuple[int, ...]:
        """The links between switches of two planes, counted from 0. Spread rotates through the list."""
        return self.links[(near + far if self.pattern == "spread" else near) % len(self.links)]

    def link_count(self, planes: int) -> int:
        """Between two regions with one switch a plane."""
        each_plane_once = sum(map(len, self.links)) * planes // len(self.links)
        return each_plane_once * (planes if self.pattern == "spread" else 1)


class Region(Section):
    """What a region has in place of the fabric's own values."""

    buildings: Buildings | None = None
    switches_per_plane: Count | None = None
    long_haul: LongHaul | None = None
    """Its links to the hub or, without a hub, to each region listed before it."""


def _regions_by_name(value: Any) -> Any:
    if isinstance(value, list) and all(isinstance(name, str | int) for name in value):
        if len(set(map(str, value))) < len(value):
            raise ValueError("a region is listed twice")
        return {str(name): {} for name in value}
    if isinstance(value, dict):
        return {name: {} if region is None else region for name, region in value.items()}
    return value


Regions = Annotated[
    dict[Name, Region],
    Field(min_length=1, max_length=MAX_REGIONS),
    BeforeValidator(_regions_by_name, json_schema_input_type=list[Name] | dict[Name, Region | None]),
]


class Bag(FabricParameters):
    kind: Literal["bag"]
    regions: Regions = Field(default_factory=lambda: {"east": Region(), "west": Region()})
    """A list of names, or a mapping from each name to what is particular to that region."""
    planes: Count = 2
    switches_per_plane: Count = 1
    buildings: Buildings = Field(default_factory=lambda: (Building(),))
    """The buildings of each region."""
    long_haul: LongHaul = Field(default_factory=LongHaul)
    backup_links: Bundle | None = (400 * GIGABIT,)
    """The links between matching switches of a region's planes. They carry only signals and backup paths."""
    hub: Name | None = None
    """The region that all others meet. Without one, every region meets every other."""
    backbone_links: Bundle | None = None
    """Adds a backbone router, with these links to each switch of the hub."""
    power_feeds: CountOrZero = 0
    """The feeds of each region. Planes take them in turn, with their spines."""

    def buildings_of(self, region: str) -> tuple[Building, ...]:
        own = self.regions[region].buildings
        return self.buildings if own is None else own

    def width_of(self, region: str) -> int:
        return self.regions[region].switches_per_plane or self.switches_per_plane

    def backup_links_of(self, region: str) -> tuple[int, ...]:
        return (self.backup_links or ()) if self.buildings_of(region) else ()

    def region_pairs(self) -> list[tuple[str, str, LongHaul]]:
        """The regions that meet, with the hub or the earlier one first."""
        spokes = [(self.hub, name) for name in self.regions if name != self.hub] if self.hub else None
        pairs = combinations(self.regions, 2) if spokes is None else spokes
        return [(first, second, self.regions[second].long_haul or self.long_haul) for first, second in pairs]

    def pod_link_ucmp(self, region: str, building: Building) -> LinkUcmp | None:
        """A spine's links are not counted if, with one of them down, they still carry its share of the long haul."""
        links = building.bag_links
        if self.width_of(region) > 1 or len(set(links)) > 1 or len(set(building.uplinks)) > 1:
            return None  # The spine needs weights of its own.
        below = sum(each.pods * each.spines_per_plane * sum(each.bag_links) for each in self.buildings_of(region))
        beyond = max(self._leaving(region, plane) for plane in range(self.planes))
        return "uncounted" if 0 < beyond * len(links) <= below * (len(links) - 1) else None

    def _leaving(self, region: str, plane: int) -> int:
        """The speed of all links from one switch of a plane to other regions and the backbone."""
        total = sum(self.backbone_links or ()) if region == self.hub else 0
        for first, second, haul in self.region_pairs():
            if region in (first, second):
                planes = range(self.planes) if haul.pattern == "spread" else [plane]
                width = self.width_of(second if region == first else first)
                total += width * sum(sum(haul.between(plane, far)) for far in planes)
        return total

    def long_haul_ucmp(self, own: LongHaul) -> LinkUcmp | None:
        """A hub sends a spoke its sums if what lies beyond the hub is never wider than the spoke's own links.

        Sums say nothing of those links, so they must all be alike. Across wider planes they would soon overflow.
        """
        if not self.hub or self.buildings_of(self.hub) or any(self.width_of(each) > 1 for each in self.regions):
            return None
        hauls, links = [haul for _, _, haul in self.region_pairs()], own.links[0]
        if len(set(own.links)) > 1 or len(set(links)) > 1 or len(links) > _MOST_SUMMED_LINKS:
            return None
        widest = max(map(sum, chain(*(haul.links for haul in hauls), [self.backbone_links or ()])))
        return "summed" if sum(links) >= widest and all(haul.pattern == "planar" for haul in hauls) else None

    def size(self) -> Size:
        size = sum(map(self._region_size, self.regions), Size())
        for first, second, haul in self.region_pairs():
            size += Size(links=haul.link_count(self.planes) * self.width_of(first) * self.width_of(second))
        if self.hub and self.backbone_links:
            size += Size(1, self.planes * self.width_of(self.hub) * len(self.backbone_links))
        return size

    def _region_size(self, region: str) -> Size:
        width = self.width_of(region)
        size = Size(self.planes, self.planes * (self.planes - 1) // 2 * len(self.backup_links_of(region))) * width
        for building in self.buildings_of(region):
            spines = self.planes * building.spines_per_plane
            size += (building.pod_size(spines) + Size(links=spines * width * len(building.bag_links))) * building.pods
        return size

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.hub and self.hub not in self.regions:
            raise KeyProblem(f"no region is called {self.hub!r}; {suggestion(self.hub, self.regions)}", "hub")
        if self.backbone_links and not self.hub:
            raise KeyProblem("the backbone meets the hub; name one with `hub`", "backbone_links")
        if self.power_feeds > self.planes:
            raise KeyProblem(f"{self.planes} planes cannot use {self.power_feeds} power feeds", "power_feeds")
        for name in self.regions:
            if not self.buildings_of(name) and (name != self.hub or len(self.regions) == 1):
                raise KeyProblem(f"{name} has no buildings, which only a hub with spokes may lack", "regions")
        self._check_long_haul()
        return self

    def _check_long_haul(self) -> None:
        first = self.hub or next(iter(self.regions))
        if self.regions[first].long_haul:
            raise KeyProblem(f"set long_haul on the regions that meet {first}, not on {first} itself", "regions")
        for _, second, haul in self.region_pairs():
            if len(haul.links) not in (1, self.planes):
                key = "regions" if self.regions[second].long_haul else "long_haul"
                raise KeyProblem(f"long_haul.links has {len(haul.links)} entries for {self.planes} planes", key)


Planes = list[list[str]]
"""A region's BAG switches, plane by plane."""

_FIBRE_DELAY_MS_PER_KM = 0.005
_ROLES = {"nsf": ("leaf", "spine"), "dsf": ("zone", "edge")}


def build(name: str, fabric: Bag) -> Design:
    draft = Draft(name, fabric)
    regions = {region: _add_region(draft, fabric, region) for region in fabric.regions}
    outside: defaultdict[str, list[str]] = defaultdict(list)
    for first, second, haul in fabric.region_pairs():
        for near, far in _join_regions(draft, regions[first], regions[second], haul, fabric.long_haul_ucmp(haul)):
            outside[near].append(far)
            outside[far].append(near)
    if fabric.hub and fabric.backbone_links:
        backbone = draft.add_router(Node("backbone", role="backbone", tier=5))
        draft.add_rack(backbone)
        for switch in chain(*regions[fabric.hub]):
            draft.connect([switch], [backbone], fabric.backbone_links)
            outside[switch].append(backbone)
    for region, planes in regions.items():
        if fabric.buildings_of(region):
            for switch in filter(outside.__contains__, chain(*planes)):
                draft.summarise(switch, "region", outside[switch])
    return draft.finish()


def _add_region(draft: Draft, fabric: Bag, region: str) -> Planes:
    planes = _add_planes(draft, fabric, region)
    members = list(chain(*planes))
    pod_count = 0
    for hall, building in enumerate(fabric.buildings_of(region), 1):
        sites = [Site(draft, f"{region}-pod{pod_count + pod}", region) for pod in range(1, building.pods + 1)]
        ucmp = fabric.pod_link_ucmp(region, building)
        switches = [switch for site in sites for switch in _add_pod(site, building, planes, ucmp)]
        draft.add_domain(f"{region}-hall{hall}", switches)
        members += switches
        pod_count += building.pods
    if backup := fabric.backup_links_of(region):
        _join_planes(draft, planes, backup, fabric.long_haul.macsec)
    for feed in range(1, fabric.power_feeds + 1):
        fed_planes = range(feed, fabric.planes + 1, fabric.power_feeds)
        fed = [node for node in members if (draft.nodes[node].plane or 0) in fed_planes]
        draft.add_domain(f"{region}-feed{feed}", fed, power_feed=True)
    draft.add_domain(region, members)
    return planes


def _add_planes(draft: Draft, fabric: Bag, region: str) -> Planes:
    role, tier = ("hub", 4) if region == fabric.hub else ("bag", 3)
    width = fabric.width_of(region)
    planes = []
    for plane in range(1, fabric.planes + 1):
        names = [f"{region}-bag{(plane - 1) * width + number}" for number in range(1, width + 1)]
        switches = [draft.add_router(Node(name, role=role, tier=tier, region=region, plane=plane)) for name in names]
        draft.add_domain(f"{region}-plane{plane}", switches)
        planes.append(switches)
    return planes


def _add_pod(site: Site, building: Building, planes: Planes, ucmp: LinkUcmp | None) -> list[str]:
    draft = site.draft
    leaf_role, spine_role = _ROLES[building.type]
    leaves = site.add_leaves(building.leaves, leaf_role)
    spines = site.add_spines(len(planes), building.spines_per_plane, spine_role)
    draft.connect(leaves, spines, building.uplinks)
    fill_racks(draft, leaves, building)
    above = {spine: planes[index // building.spines_per_plane] for index, spine in enumerate(spines)}
    for spine, switches in above.items():
        draft.connect([spine], switches, building.bag_links, length_m=building.distance_m, ucmp=ucmp)
    site.close_pod(leaves, spines, above.__getitem__)
    return [*leaves, *spines]


def _join_planes(draft: Draft, planes: Planes, speeds: tuple[int, ...], macsec: bool) -> None:
    if len(planes) == 1:
        return
    for matching in zip(*planes, strict=True):
        for first, second in combinations(matching, 2):
            draft.connect([first], [second], speeds, backup=True, macsec=macsec)
        draft.detours.append(matching)


def _join_regions(
    draft: Draft, first: Planes, second: Planes, haul: LongHaul, ucmp: LinkUcmp | None
) -> list[tuple[str, str]]:
    """Returns the pairs of switches that now meet."""
    delay_ms = round(haul.distance_km * _FIBRE_DELAY_MS_PER_KM, 6)
    connect = partial(
        draft.connect, long_haul=True, macsec=haul.macsec, length_m=haul.distance_km * 1000, delay_ms=delay_ms
    )
    pairs: list[tuple[str, str]] = []
    for near in range(len(first)):
        for far in range(len(second)) if haul.pattern == "spread" else [near]:
            connect(first[near], second[far], haul.between(near, far), ucmp=ucmp)
            pairs += product(first[near], second[far])
    return pairs


FAMILY = Family(Bag, build)
