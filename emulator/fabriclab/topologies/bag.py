"""Backend Aggregation: planes of super-spines that join the pods of a region, and regions to each other."""

from collections import defaultdict
from itertools import chain, combinations, product

from ..model.design import Design
from ..model.fabric import Node
from .bag_parameters import Bag, Building, LongHaul
from .draft import Draft
from .family import Family
from .pod import Site, fill_racks

Planes = list[list[str]]
"""A region's BAG switches, plane by plane."""

_FIBRE_DELAY_MS_PER_KM = 0.005
_ROLES = {"nsf": ("leaf", "spine"), "dsf": ("zone", "edge")}


def build(name: str, fabric: Bag) -> Design:
    draft = Draft(name, fabric)
    regions = {region: _add_region(draft, fabric, region) for region in fabric.regions}
    outside: defaultdict[str, list[str]] = defaultdict(list)
    for first, second, haul in fabric.region_pairs():
        for near, far in _join_regions(draft, regions[first], regions[second], haul):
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
        switches = [switch for site in sites for switch in _add_pod(site, building, planes)]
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


def _add_pod(site: Site, building: Building, planes: Planes) -> list[str]:
    draft = site.draft
    leaf_role, spine_role = _ROLES[building.type]
    leaves = site.add_leaves(building.leaves, leaf_role)
    spines = site.add_spines(len(planes), building.spines_per_plane, spine_role)
    draft.connect(leaves, spines, building.uplinks)
    fill_racks(draft, leaves, building)
    above = {spine: planes[index // building.spines_per_plane] for index, spine in enumerate(spines)}
    for spine, switches in above.items():
        draft.connect([spine], switches, building.bag_links, length_m=building.distance_m)
    site.close_pod(leaves, spines, above.__getitem__)
    return [*leaves, *spines]


def _join_planes(draft: Draft, planes: Planes, speeds: tuple[int, ...], macsec: bool) -> None:
    if len(planes) == 1:
        return
    for matching in zip(*planes, strict=True):
        for first, second in combinations(matching, 2):
            draft.connect([first], [second], speeds, backup=True, macsec=macsec)
        draft.detours.append(matching)


def _join_regions(draft: Draft, first: Planes, second: Planes, haul: LongHaul) -> list[tuple[str, str]]:
    """Returns the pairs of switches that now meet."""
    delay_ms = round(haul.distance_km * _FIBRE_DELAY_MS_PER_KM, 6)
    attributes = {"long_haul": True, "macsec": haul.macsec, "length_m": haul.distance_km * 1000, "delay_ms": delay_ms}
    pairs: list[tuple[str, str]] = []
    for near in range(len(first)):
        for far in range(len(second)) if haul.pattern == "spread" else [near]:
            draft.connect(first[near], second[far], haul.between(near, far), **attributes)
            pairs += product(first[near], second[far])
    return pairs


FAMILY = Family(Bag, build)
