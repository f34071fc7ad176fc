"""What a lab does, apart from anything that depends on timing, and how a change alters that."""

from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from ...analysis.route_summary import Attributes, RouteSummary
from ...model.errors import Origin
from ...model.fabric import Fabric
from ...model.intent import Reduction
from ...model.recording import Conditions, Release
from ...model.result import BASELINE, Extent, Finding, Status, worst

SWEEP = "sweep"

Settings = dict[str, tuple[str, ...]]
"""By a kind of thing and its name, such as `bond bond0`: its members, rules or values."""


class StepKind(StrEnum):
    SCENARIO = "scenario"
    """The baseline, or a step that a scenario lists."""
    RESTORE = "restore"
    """The step that is added to a scenario to restore the lab."""
    SWEPT = "swept"
    SWEPT_DOMAIN = "swept-domain"
    """A sweep's failure of one domain alone."""


@dataclass(frozen=True)
class SetupLine:
    """A line of frr.conf, or another fact of how a node is set up, such as a link."""

    text: str
    block: str = ""
    place: str = ""
    written: str = ""
    """The user's text, where this is a translation. An `Edit` has it in the place of `text`."""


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
    routes: dict[str, RouteSummary] = field(default_factory=dict)
    """By prefix; outside the main table, by `prefix@VRF` or `prefix@table`. The other fields name prefixes alike."""
    setup: tuple[SetupLine, ...] | None = None
    """A baseline file has only the digest."""
    delivery: Delivery | None = None
    """This and `sent` are none where they were not recorded."""
    sent: dict[str, dict[str, Attributes]] | None = None
    """What each eBGP neighbour is sent, by prefix."""
    aliases: dict[str, str] = field(default_factory=dict)
    """Its names for communities, which a stored side may have in place of their numbers."""
    settings: Settings | None = None
    """Its VRFs, VLANs, bonds, VNIs, route targets and firewall rules. None where they were not recorded."""
    commands: tuple[SetupLine, ...] = ()
    """For a translated switch, the commands that made its devices. They lead from a difference to the user's line."""
    written: dict[str, Origin] = field(default_factory=dict)
    """For such a switch, the line of each setting. They show an edit of a line that only adds to another's meaning."""


@dataclass(frozen=True)
class Destination:
    owners: tuple[str, ...]
    isolated: tuple[str, ...] = ()
    """The sources that must not reach it."""


@dataclass(frozen=True)
class StepBehaviour:
    """How one step ended."""

    failures: tuple[Finding, ...] = ()
    """In a sweep also the partitions, which stand in for `unreached`."""
    unreached: dict[str, dict[str, int]] = field(default_factory=dict)
    """The percentage lost, by destination and source."""
    throughput: int | None = None
    """The highest load that fits, where traffic is declared."""
    errors: tuple[str, ...] = field(default=(), metadata={"alias": "doubts"})
    """Why it was not seen whole and at rest."""
    waived: tuple[str, ...] = ()
    """The codes of the findings that a waiver covers. They are not failures, and not mended either."""
    scenario: str = ""
    """Empty where a file does not store it."""
    kind: StepKind = StepKind.SCENARIO
    leaks: tuple[tuple[str, str], ...] = ()
    """Each tenant that reaches another, with that other."""
    worst_links: dict[str, tuple[float, float]] = field(default_factory=dict)
    """For each way of spreading queue pairs, the worst link's median utilisation and its 95th percentile."""

    @property
    def is_swept(self) -> bool:
        return self.kind in (StepKind.SWEPT, StepKind.SWEPT_DOMAIN)


@dataclass(frozen=True)
class Behaviour:
    lab: str
    frr: str
    nodes: dict[str, NodeBehaviour]
    sources: dict[str, tuple[int, ...]]
    """Each endpoint's address families."""
    destinations: dict[str, Destination]
    """By prefix; outside the default tenant, by `prefix@tenant`."""
    steps: dict[str, StepBehaviour]
    """By title: `baseline`, `SCENARIO N: STEP` or `sweep: FAILURE`."""
    declared: bool = True
    """Whether the lab declares its endpoints."""
    ordered: bool = True
    """Whether every router breaks ties by router ID. Otherwise spare paths follow timing, and are left out."""
    sweep_depth: int = 0
    checks: tuple[str, ...] = ()
    """The names of the users' checks that judged it."""
    tenants: dict[str, str] = field(default_factory=dict)
    """The tenant of each source that is not in the default one."""
    fabric: Fabric | None = None
    """This and the fields below are for reports. A baseline file has none of them."""
    inputs: dict[str, str] = field(default_factory=dict)
    reduction: Reduction | None = None
    versions: dict[str, str] = field(default_factory=dict)
    releases: tuple[Release, ...] = ()
    release_warnings: tuple[str, ...] = ()
    older_run: bool = False
    """It comes from a recording that has no BFD sessions, stuck OSPF neighbours or routes' own MTUs."""
    extent: Extent | None = None
    faults: dict[str, Conditions] = field(default_factory=dict)
    """The faults and drains that are active in each step, by its title. Older diffs do not have them."""
    domains: dict[str, tuple[str, ...]] = field(default_factory=dict)
    images: dict[str, str] | None = None
    """The digest of each router's pulled image. Two builds of FRR may have the same version."""

    @property
    def errors(self) -> list[str]:
        return [f"in {title}, {error}" for title, step in self.steps.items() for error in step.errors]

    def senders_to(self, prefix: str) -> set[str]:
        """The sources that are meant to reach a prefix."""
        if not (destination := self.destinations.get(prefix)):
            return set()
        bare, _, tenant = prefix.partition("@")
        return self._able.get((tenant, 6 if ":" in bare else 4), set()) - {*destination.owners, *destination.isolated}

    @cached_property
    def _able(self) -> dict[tuple[str, int], set[str]]:
        """The sources, by tenant and IP version."""
        able: dict[tuple[str, int], set[str]] = {}
        for name, families in self.sources.items():
            for family in families:
                able.setdefault((self.tenants.get(name, ""), family), set()).add(name)
        return able

    @property
    def has_settings(self) -> bool:
        """Whether they were recorded."""
        return any(node.settings is not None for node in self.nodes.values())


COMPARISON_VERSION = 1


class Kind(StrEnum):
    """The gravest first."""

    UNREACHABLE = "unreachable"
    FAILURE = "failure"
    CROSSING = "crossing"
    REACHABLE = "reachable"
    LEAKED = "leaked"
    WITHDRAWN = "withdrawn"
    PATHS = "paths"
    WEIGHTS = "weights"
    ATTRIBUTES = "attributes"
    SETTINGS = "settings"
    LOAD = "load"
    UNTRIED = "untried"
    UNSTABLE = "unstable"
    MENDED = "mended"
    ADDED = "added"


ROUTE_KINDS = (Kind.LEAKED, Kind.WITHDRAWN, Kind.PATHS, Kind.WEIGHTS, Kind.ATTRIBUTES, Kind.ADDED)


class Rating(StrEnum):
    """The gravest first."""

    REGRESSION = "regression"
    UNSTABLE = "unstable"
    EXPECTED = "expected"
    HARMLESS = "harmless"

    @property
    def status(self) -> Status:
        return {Rating.REGRESSION: Status.FAILED, Rating.UNSTABLE: Status.ERROR}.get(self, Status.PASSED)


@dataclass(frozen=True)
class Change:
    """One difference, which holds for each of its nodes, prefixes and steps."""

    kind: Kind
    rating: Rating
    nodes: tuple[str, ...]
    """Where it shows: the routers, the sources that lose or gain a destination, or the nodes of a finding."""
    prefixes: tuple[str, ...]
    before: str
    after: str
    steps: tuple[str, ...] = (BASELINE,)
    finding: Finding | None = None


@dataclass(frozen=True)
class Edit:
    node: str
    removed: tuple[SetupLine, ...] = ()
    added: tuple[SetupLine, ...] = ()
    """Both are empty where only a secret differs, or a side is a baseline file."""


@dataclass(frozen=True)
class Cause:
    nodes: tuple[str, ...]
    """Where its changes start."""
    edits: tuple[Edit, ...]
    """Empty if no node is set up differently."""
    changes: tuple[Change, ...]

    @property
    def rating(self) -> Rating:
        return min((change.rating for change in self.changes), key=list(Rating).index)


@dataclass(frozen=True)
class Comparison:
    """All that a diff is made from. `--out` stores it."""

    before: Behaviour
    after: Behaviour
    labels: tuple[str, str] = ("before", "after")
    expected: tuple[str, ...] = ()
    """The user's declarations, as typed."""
    format_version: int = COMPARISON_VERSION

    @property
    def unrecorded(self) -> list[tuple[str, list[str]]]:
        """Each side's label, and what it lacks that the other has, as one stored by an older release can."""
        lacking = _lacking(self.before, self.after), _lacking(self.after, self.before)
        return [(label, parts) for label, parts in zip(self.labels, lacking, strict=True) if parts]


def _lacking(side: Behaviour, other: Behaviour) -> list[str]:
    has_sent, other_sent = (any(node.sent is not None for node in each.nodes.values()) for each in (side, other))
    has_own, other_own = (any(node.delivery for node in each.nodes.values()) for each in (side, other))
    same_nodes = side.nodes.keys() == other.nodes.keys()
    parts = {
        "what routers send to their eBGP neighbours": other_sent and not has_sent and same_nodes,
        "the nodes' own addresses": other_own and not has_own,
        "VRFs, VLANs, bonds, VNIs and firewall rules": (
            not side.has_settings and any(node.settings for node in other.nodes.values())
        ),
    }
    return [part for part, lacks in parts.items() if lacks]


@dataclass(frozen=True)
class Diff:
    comparison: Comparison
    causes: tuple[Cause, ...] = ()
    errors: tuple[str, ...] = ()
    idle_edits: tuple[Edit, ...] = ()
    """Those to which no change was traced."""
    unused: tuple[str, ...] = ()
    """Declarations that matched nothing."""
    standing: tuple[str, ...] = ()
    """The codes of failures that both sides have."""

    @property
    def changes(self) -> list[Change]:
        return [change for cause in self.causes for change in cause.changes]

    @property
    def status(self) -> Status:
        observed = Status.ERROR if self.errors else Status.PASSED
        return worst([observed, *(change.rating.status for change in self.changes)])
