"""What a lab does, without anything that depends on timing. It is one side of a diff, and a baseline file's content."""

from dataclasses import dataclass, field

from .fabric import Fabric
from .intent import Reduction
from .recording import Release
from .result import Coverage, Finding

BASELINE_STEP = "baseline"
SWEEP = "sweep"
OWN = "self"
"""In place of a neighbour, for a path that the router makes itself."""
LOOPED = "looped"
"""In place of the AS path of a route that goes back to an AS that it came through, and that the peer ignores."""
ANY_ASN = "*"
"""In an AS path, where equal paths differ, so that a tie-break decides which ASN is sent on."""

Attributes = dict[str, str]


@dataclass(frozen=True)
class Route:
    """One node's view of one prefix. A neighbour is its node's name, with `(interface)` if links run in parallel."""

    via: dict[str, int] = field(default_factory=dict)
    """The kernel's next hops with their weights, all 1 where equal; or a word such as `[blackhole]`."""
    paths: dict[str, Attributes] = field(default_factory=dict)
    """The BGP paths in use, by neighbour."""
    spare: tuple[str, ...] = ()
    """Neighbours whose paths are valid and not in use."""
    raced: bool = False
    """BGP uses only the oldest of equal paths. `via` and `paths` then hold every candidate."""

    @property
    def senders(self) -> set[str]:
        return {*self.paths, *self.spare}


def is_swept(title: str) -> bool:
    """Whether a step is one of a sweep's. A scenario may be called `sweep` too."""
    return title.startswith(f"{SWEEP}: ")


def node_of(neighbor: str) -> str:
    return neighbor.partition("(")[0]


@dataclass(frozen=True)
class SetupLine:
    """A line of frr.conf, or another fact of how a node is set up, such as a link."""

    text: str
    block: str = ""
    place: str = ""


@dataclass(frozen=True)
class Delivery:
    """What decides a packet's fate at a node, beside its routes."""

    addresses: dict[str, str] = field(default_factory=dict)
    """The prefixes that it takes as its own, each with the node at the other end of its link, if it is on one."""
    unanswered: tuple[str, ...] = ()
    """The routes with a gateway that no neighbour has."""
    forwards: tuple[int, ...] = ()
    """The IP versions that it forwards from every port."""


@dataclass(frozen=True)
class NodeBehaviour:
    setup_digest: str
    peers: tuple[str, ...]
    """The nodes that it is cabled to."""
    routes: dict[str, Route] = field(default_factory=dict)
    """By prefix; outside the main table, by `prefix@table`."""
    setup: tuple[SetupLine, ...] | None = None
    """A baseline file has only the digest."""
    delivery: Delivery | None = None
    """This and `sent` are none where they were not recorded."""
    sent: dict[str, dict[str, Attributes]] | None = None
    """What each eBGP neighbour is sent, by prefix."""
    aliases: dict[str, str] = field(default_factory=dict)
    """Its names for communities, which a stored side may have in place of their numbers."""


@dataclass(frozen=True)
class Destination:
    owners: tuple[str, ...]
    isolated: tuple[str, ...] = ()
    """The sources that must not reach it."""


@dataclass(frozen=True)
class Outcome:
    """How one step ended."""

    failures: tuple[Finding, ...] = ()
    """In a sweep also the partitions, which stand in for `unreached`."""
    unreached: dict[str, dict[str, int]] = field(default_factory=dict)
    """The percentage lost, by destination and source."""
    throughput: int | None = None
    """The highest load that fits, where traffic is declared."""
    doubts: tuple[str, ...] = ()
    """Why it was not seen whole and at rest."""
    waived: tuple[str, ...] = ()
    """The codes of the findings that a waiver covers. They are not failures, and not mended either."""


@dataclass(frozen=True)
class Behaviour:
    lab: str
    frr: str
    nodes: dict[str, NodeBehaviour]
    sources: dict[str, tuple[int, ...]]
    """Each endpoint's address families."""
    destinations: dict[str, Destination]
    steps: dict[str, Outcome]
    """By title: `baseline`, `SCENARIO N: STEP` or `sweep: FAILURE`."""
    declared: bool = True
    """Whether the lab declares its endpoints."""
    ordered: bool = True
    """Whether every router breaks ties by router ID. Otherwise spare paths follow timing, and are left out."""
    sweep_depth: int = 0
    fabric: Fabric | None = None
    """This and the fields below are for reports. A baseline file has none of them."""
    inputs: dict[str, str] = field(default_factory=dict)
    reduction: Reduction | None = None
    versions: dict[str, str] = field(default_factory=dict)
    releases: tuple[Release, ...] = ()
    release_warnings: tuple[str, ...] = ()
    older_run: bool = False
    """It comes from a recording that has no BFD sessions, stuck OSPF neighbours or routes' own MTUs."""
    extent: Coverage | None = None

    @property
    def doubts(self) -> list[str]:
        return [f"in {title}, {doubt}" for title, step in self.steps.items() for doubt in step.doubts]

    def senders_to(self, prefix: str) -> set[str]:
        """The sources that are meant to reach a prefix."""
        if not (destination := self.destinations.get(prefix)):
            return set()
        family = 6 if ":" in prefix else 4
        able = {name for name, families in self.sources.items() if family in families}
        return able - {*destination.owners, *destination.isolated}
