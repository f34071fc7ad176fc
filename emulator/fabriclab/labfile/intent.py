"""The sections of a lab file that say what the lab is meant to do, and reading them into an `Intent`."""

from collections.abc import Iterable
from dataclasses import replace
from fnmatch import fnmatchcase
from ipaddress import ip_network
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from ..analysis.targets import target_links
from ..checks.registry import WORD, built_in_code_like, waivable_codes
from ..common.schema import Asn, Duration, KeyProblem, Name, Prefix, Section, Share, Speed
from ..common.text import suggestion
from ..inputs.document import Place
from ..inputs.validation import given, known
from ..model.errors import InputError
from ..model.fabric import Fabric, Link, LinkUcmp, Node, NodeKind, Port
from ..model.intent import Aggregate, Endpoint, HardwareBudget, Intent, Reduction, Ucmp, Waiver, by_role
from ..model.packets import Probing
from ..model.scenario import Target
from ..model.topology import Topology
from .isolation import with_isolation

if TYPE_CHECKING:
    from .lab import LabFile


AsPath = Annotated[tuple[Asn, ...], Field(max_length=250)]


class NodeSection(Section):
    role: Name | None = None
    tier: NonNegativeInt | None = None
    """Height in the fabric: 0 for servers, 1 for leaves. Paths go up and then down."""
    region: Name | None = None
    pod: Name | None = None
    plane: NonNegativeInt | None = None


class LinkSection(Section):
    speed: Speed | None = None
    long_haul: bool = False
    """Joins two regions."""
    backup: bool = False
    """Carries only signals and scoped backup paths."""
    delay_ms: Duration = Field(0.0, alias="delay")
    macsec: bool = False
    length_m: NonNegativeFloat = 0.0
    ucmp: LinkUcmp | None = None
    """An exception to the cumulative rule for routes that come down: `summed` or `uncounted`."""


class UcmpSection(Section):
    rule: Literal["link-speed", "cumulative", "none", "received"] | None = None
    """How next hops should be weighted. Unless set: link-speed once a link has a speed, and otherwise received."""
    scale: PositiveInt = 1
    """What real speeds are divided by before they are signalled."""


class EndpointSection(Section):
    node: str
    prefixes: tuple[Prefix, ...] = Field(min_length=1)
    vrf: str = ""
    """The node's VRF that has these prefixes, or `default`. Unless set: the one that has such addresses."""
    tenant: str = ""
    """Endpoints must reach those of the same tenant. Unless set: the name of its VRF, or of a host's gateway's VRF."""


class AggregateSection(Section):
    node: str
    prefix: Prefix
    contributors: tuple[Prefix, ...] = Field(min_length=1)
    towards: tuple[str, ...] = Field(min_length=1)
    """The neighbouring nodes that get the aggregate."""
    condition: Literal["any", "all", "count", "capacity"] = "all"
    """Which contributors the node must have for it to advertise the aggregate."""
    threshold: PositiveInt | Share | None = None
    """The least number of contributors for count; the least share of their capacity for capacity."""
    follows_capacity: bool = False
    """Its link bandwidth shrinks with the contributors' capacity."""

    @model_validator(mode="after")
    def _threshold_fits(self) -> Self:
        if self.condition == "count" and not (isinstance(self.threshold, int) and self.threshold > 0):
            raise KeyProblem("the condition count needs a whole number as its threshold", "threshold")
        if self.condition == "capacity" and not (self.threshold and self.threshold <= 1):
            raise KeyProblem("the condition capacity needs a share as its threshold, such as 75%", "threshold")
        if self.condition in ("any", "all") and self.threshold is not None:
            raise KeyProblem("only the conditions count and capacity take a threshold", "threshold")
        return self


class HardwareBudgetSection(Section):
    """What the forwarding chip of each router with a role can hold, both families together."""

    routes: PositiveInt | None = None
    ecmp_width: PositiveInt | None = None
    next_hop_groups: PositiveInt | None = None


def _offer_codes(schema: dict[str, Any]) -> None:
    """An editor completes fabriclab's own codes, and also accepts a user's."""
    schema["anyOf"] = [{"enum": waivable_codes()}, {"pattern": f"^{WORD.pattern}$"}]


class CoverageSection(Section):
    minimum: Share
    """The least share of route-map entries and list entries that a route must match."""


class WaiverSection(Section):
    code: str = Field(json_schema_extra=_offer_codes)
    """The finding's code: one of fabriclab's, or one of a check of your own."""
    reason: str = Field(min_length=1)
    nodes: tuple[str, ...] = ()
    """Waives only findings within these nodes."""
    line: str | None = None
    """The config or exec line, with * and ?. rejected-line, failed-exec and undefined-policy need it."""


class PairSection(Section):
    source: str = Field(alias="from")
    destination: str = Field(alias="to")


class ProbesSection(Section):
    flows: int = Field(64, ge=0, le=16_000)
    """For each probed pair of endpoints and each family. Zero sends no packets."""
    mtu: Annotated[int, Field(ge=1280, le=65535)] | None = None
    """A packet size that every path must carry."""
    watch: tuple[PairSection, ...] = ()
    """Nodes or endpoints between which packets flow during every step."""


class ReductionSection(Section):
    stand_ins: dict[str, dict[Name, tuple[Name, ...]]] = Field(default_factory=dict)
    """For each ExaBGP node, the routers that it speaks for, by role."""
    bundles: NonNegativeInt = 0
    """How many links between real routers stand for several."""
    bundled_links: NonNegativeInt = 0
    """How many those stand for."""
    split_domains: tuple[Name, ...] = ()
    """The design's failure domains whose loss would be a fault inside a stand-in."""


def topology_intent(file: "LabFile", topology: Topology, place: Place) -> Intent:
    """Read the sections that only a `topology` lab has. A generated fabric works these out for itself."""
    fabric = _described_fabric(file, topology, place)
    endpoints = None
    if file.endpoints is not None:
        endpoints = tuple(Endpoint(name, **given(section)) for name, section in file.endpoints.items())
        for endpoint in endpoints:
            known("node", endpoint.node, fabric.nodes, place / "endpoints" / endpoint.name / "node")
    return Intent(
        fabric,
        endpoints,
        aggregates=tuple(_aggregate(each, fabric, place / "aggregates" / n) for n, each in enumerate(file.aggregates)),
        ucmp=declared_ucmp(file),
        detours=tuple(matching_nodes(group, fabric, place / "detours" / n) for n, group in enumerate(file.detours)),
        reserved=file.reserved,
        reduction=_reduction(file.reduction, fabric, place / "reduction") if file.reduction else None,
    )


def _reduction(section: ReductionSection, fabric: Fabric, place: Place) -> Reduction:
    speakers = [name for name, node in fabric.nodes.items() if node.kind is NodeKind.INJECTOR]
    for name in section.stand_ins:
        known("ExaBGP node", name, speakers, place / "stand_ins" / name)
    return Reduction(by_role(node for node in fabric.nodes.values() if node.kind is NodeKind.ROUTER), **dict(section))


def declared_ucmp(file: "LabFile") -> Ucmp:
    has_speeds = any(section.speed for section in file.links.values())
    default = Ucmp("link-speed" if has_speeds else "received")
    return Ucmp(file.ucmp.rule or default.rule, file.ucmp.scale) if file.ucmp else default


def with_shared_sections(intent: Intent, topology: Topology, file: "LabFile", place: Place) -> Intent:
    """Add the sections that both `fabric` and `topology` labs have."""
    fabric = intent.fabric
    intent = with_isolation(intent, file.isolated, endpoint_names(intent), topology, place / "isolated")
    for role in file.hardware:
        known(
            "role", role, sorted({node.role for node in fabric.nodes.values() if node.role}), place / "hardware" / role
        )
    domains = {name: matching_nodes(nodes, fabric, place / "domains" / name) for name, nodes in file.domains.items()}
    hardware = {budget.role: budget for budget in intent.hardware}
    hardware |= {role: HardwareBudget(role, **given(section)) for role, section in file.hardware.items()}
    waivers = tuple(_waiver(each, fabric, place / "waivers" / index) for index, each in enumerate(file.waivers))
    return replace(
        intent,
        domains=intent.domains | domains,
        hardware=tuple(hardware.values()),
        waivers=intent.waivers + waivers,
        min_coverage=file.coverage.minimum if file.coverage else None,
        probing=_probing(file.probes, intent, place / "probes") if file.probes else intent.probing,
    )


def _waiver(section: WaiverSection, fabric: Fabric, place: Place) -> Waiver:
    """A code that is nothing like fabriclab's own may be a user's. It is verified once the checks are loaded."""
    code, at_code = section.code, place / "code"
    ours, waivable = built_in_code_like(code), waivable_codes()
    if ours and ours not in waivable:
        raise at_code.error(f"{ours} cannot be waived: it is about the run itself, and not about the lab")
    if ours not in (None, code) or not WORD.fullmatch(code):
        raise at_code.error(f"no check has the code {code[:80]!r}; {suggestion(ours or code, waivable)}")
    waiver = Waiver(**given(section, nodes=matching_nodes(section.nodes, fabric, place / "nodes")))
    return waiver if ours else replace(waiver, location=at_code.location)


def _described_fabric(file: "LabFile", topology: Topology, place: Place) -> Fabric:
    bare = Fabric({name: Node(name, spec.kind) for name, spec in topology.nodes.items()}, topology.links)
    nodes = dict(bare.nodes)
    for pattern, node_section in file.nodes.items():
        for name in matching_nodes([pattern], bare, place / "nodes" / pattern):
            nodes[name] = replace(nodes[name], **given(node_section))
    links = {link.a: link for link in bare.links}
    for ends, link_section in file.links.items():
        with (place / "links" / ends).blamed():
            for link in matching_links(ends, bare):
                links[link.a] = replace(links[link.a], **given(link_section))
    return Fabric(nodes, tuple(links.values()))


def _aggregate(section: AggregateSection, fabric: Fabric, place: Place) -> Aggregate:
    known_router(section.node, fabric, place / "node")
    whole: Any = ip_network(section.prefix)
    for index, contributor in enumerate(section.contributors):
        part = ip_network(contributor)
        if part.version != whole.version or not part.subnet_of(whole):
            raise (place / "contributors" / index).error(f"{contributor} is not within {section.prefix}")
    return Aggregate(**given(section, towards=matching_nodes(section.towards, fabric, place / "towards")))


def _probing(section: ProbesSection, intent: Intent, place: Place) -> Probing:
    names = [*intent.fabric.nodes, *endpoint_names(intent)]
    watch = tuple(
        (
            known("node or endpoint", pair.source, names, place / "watch" / index / "from"),
            known("node or endpoint", pair.destination, names, place / "watch" / index / "to"),
        )
        for index, pair in enumerate(section.watch)
    )
    return replace(intent.probing, **given(section, watch=watch))


def known_router(name: str, fabric: Fabric, place: Place) -> str:
    if fabric.nodes[known("node", name, fabric.nodes, place)].kind is not NodeKind.ROUTER:
        raise place.error(f"{name} is not a router; it is a node of kind {fabric.nodes[name].kind}")
    return name


def endpoint_names(intent: Intent) -> list[str]:
    """The names of the endpoints. If none are declared, any node's name may be one."""
    return list(intent.fabric.nodes) if intent.endpoints is None else [each.name for each in intent.endpoints]


def matching_nodes(patterns: Iterable[str], fabric: Fabric, place: Place) -> tuple[str, ...]:
    found: list[str] = []
    for index, pattern in enumerate(patterns):
        if not _is_pattern(pattern):
            found.append(known("node", pattern, fabric.nodes, place / index))
        elif matches := [name for name in fabric.nodes if fnmatchcase(name, pattern)]:
            found += matches
        else:
            raise (place / index).error(f"no node matches {pattern!r}")
    return tuple(dict.fromkeys(found))


def matching_links(ends: str, fabric: Fabric) -> list[Link]:
    words = ends.split()
    if len(words) != 2:
        raise InputError("name a link by its two ends, as A[:IF] B[:IF]")
    if not _is_pattern(ends):
        return [fabric.link_at[near] for near, _ in target_links(Target("link", tuple(words)), fabric)]
    links = [
        link
        for link in fabric.links
        if any(_fits(near, words[0]) and _fits(far, words[1]) for near, far in (link.ports, link.ports[::-1]))
    ]
    if not links:
        raise InputError("no link matches this")
    return links


def _is_pattern(text: str) -> bool:
    return "*" in text or "?" in text


def _fits(port: Port, pattern: str) -> bool:
    node, _, interface = pattern.partition(":")
    return fnmatchcase(port.node, node) and fnmatchcase(port.interface, interface or "*")
