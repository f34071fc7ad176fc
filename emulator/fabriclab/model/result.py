"""The verdict on a run: findings, measurements, and how much of the lab was checked."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum

from ..common.text import listed
from .intent import Reduction
from .load import Load
from .recording import Release


class Omission(StrEnum):
    """Why something was not checked. The first word of each value says what is counted."""

    UNMODELLED = "pairs-unmodelled"
    CUT_OFF = "pairs-cut-off"
    DECLARED_APART = "pairs-declared-apart"
    OTHER_ISLAND = "pairs-that-no-subnet-joins"
    OTHER_IGP = "pairs-in-another-igp"
    TRANSIT = "pairs-with-transit-router"
    UPSTREAM = "pairs-from-upstream"
    SCREENED = "pairs-from-routed-server"
    UNROUTED = "pairs-without-host-route"
    OVERLAY = "pairs-between-overlay-and-underlay"
    UNORIGINATED = "pairs-with-unoriginated-rack"
    OWN_SUBNET = "pairs-on-own-subnet"
    NODES = "nodes-not-seen"
    HOSTS = "hosts-without-endpoint"
    MANAGEMENT = "hosts-in-management-vrf"
    PREFIXES = "prefixes-without-endpoint"
    ADDRESSES = "addresses-without-endpoint"
    LINKS = "subnets-of-links"


@dataclass(frozen=True)
class TenantExtent:
    name: str
    pairs: int
    hosts: int
    routers: int


@dataclass(frozen=True)
class TenantLeak:
    """Traffic from one tenant that is delivered in another."""

    source: str
    destination: str
    through: str
    """A few words for how it passes, such as `VNI 100`."""
    cause: str
    sender: str
    receiver: str
    """With `sender`, one example of who reaches whom."""


@dataclass(frozen=True)
class Extent:
    """How much of a lab's forwarding a verdict covers."""

    pairs: int
    """How many pairs of a source and a destination prefix were checked."""
    hosts: int
    routers: int
    families: tuple[int, ...]
    """The address families that have pairs: 4, 6 or both."""
    declared: bool
    """Whether the lab declares its endpoints."""
    left_out: dict[Omission, int] = field(default_factory=dict)
    idle_families: tuple[int, ...] = ()
    """The address families in which the lab has addresses, but no pair to check."""
    tenants: tuple[TenantExtent, ...] = ()
    """What was checked in each tenant. Empty if the lab has only the default one."""
    leaks: tuple[TenantLeak, ...] = ()


def overall_extent(extents: Iterable[Extent | None]) -> Extent | None:
    """The first step's extent, with the largest number that any step left out for each reason, and every leak."""
    known = [each for each in extents if each]
    if not known:
        return None
    most = {why: max(each.left_out.get(why, 0) for each in known) for why in Omission}
    leaks = {(leak.source, leak.destination): leak for each in reversed(known) for leak in each.leaks}
    left_out = {why: number for why, number in most.items() if number}
    return replace(known[0], left_out=left_out, leaks=tuple(leaks[key] for key in sorted(leaks)))


BASELINE = "baseline"
"""The name of the scenario, and of its one step, that stands for the lab as it started."""


class Status(StrEnum):
    """From the least serious to the most."""

    SKIPPED = "skipped"
    PASSED = "passed"
    ERROR = "error"
    FAILED = "failed"


def worst(statuses: Iterable[Status]) -> Status:
    return max(statuses, key=list(Status).index, default=Status.SKIPPED)


class Severity(StrEnum):
    FAILURE = "failure"
    ERROR = "error"
    """Something could not be observed or judged."""
    WARNING = "warning"


BYSTANDER_LOSS = "bystander-loss"
"""The code of the failure whose victims and place follow timing, so that sweeps and diffs cannot go by them."""

# As warnings, these say no more than what an injected fault did.
_CAUSED_BY_FAULTS = ("neighbor-down-by-fault", "partition", "traffic-cut-off")


@dataclass(frozen=True)
class SourceLine:
    """A line of a config or of a lab's file that a finding blames."""

    node: str
    file: str
    line: int
    text: str
    missing: bool = False
    """A line is missing. This one opens the block that lacks it, or belongs to the list that does."""
    disputed: bool = False
    """It disagrees with another of the finding's lines, and the recording does not show which is wrong."""


@dataclass(frozen=True)
class Finding:
    """Who is hurt, where, why, and what to try. Findings with one cause are one finding."""

    code: str
    severity: Severity
    nodes: tuple[str, ...]
    message: str
    path: tuple[str, ...] = ()
    cause: str | None = None
    advice: str | None = None
    prefixes: tuple[str, ...] = ()
    share: float | None = None
    waived: str | None = None
    """The user's reason, for a failure that became a warning."""
    lines: tuple[str, ...] = ()
    """The config or `exec` lines that the finding is about."""
    locations: tuple[SourceLine, ...] = ()
    """Where to edit. It is empty where the recording does not show that."""

    @property
    def is_expected(self) -> bool:
        """Whether it is a warning that an injected fault is bound to cause."""
        return self.severity is Severity.WARNING and self.waived is None and self.code in _CAUSED_BY_FAULTS

    @property
    def is_open_warning(self) -> bool:
        """Whether it is a warning that is neither waived nor expected."""
        return self.severity is Severity.WARNING and self.waived is None and not self.is_expected


@dataclass(frozen=True)
class CheckResult:
    name: str
    status: Status
    findings: tuple[Finding, ...] = ()
    summary: str = ""
    """How much was checked, or why nothing was."""


@dataclass(frozen=True)
class RouteChange:
    """A change to a kernel route, at a node where traffic was lost."""

    node: str
    prefix: str
    time_ms: float
    next_hops: tuple[str, ...]
    """The neighbours, or else the interfaces, that the route then used; or `blackhole`. Empty once it is gone."""
    half_replaced: bool = False
    """zebra deleted the route only to add it again."""

    def __str__(self) -> str:
        what = f"routed {self.prefix} to {listed(self.next_hops)}" if self.next_hops else f"lost {self.prefix}"
        return f"{self.node} {what} at {self.time_ms:,.1f} ms"


@dataclass(frozen=True)
class Loss:
    """Traffic that was lost for a while during convergence."""

    sources: tuple[str, ...]
    destinations: tuple[str, ...]
    start_ms: float
    end_ms: float
    share: float
    looped: bool
    nodes: tuple[str, ...]
    """The nodes that dropped or looped the traffic."""
    bystander: bool = False
    """Whether the traffic had paths before the step, and none of them touched what failed."""
    doubtful: bool = False
    """A bystander's loss that may not have happened: the events at its two ends are too close in time to order."""
    changes: tuple[RouteChange, ...] = ()
    """For a bystander's loss or a loop: the changes at `nodes` that led to it, and those that followed it."""

    @property
    def harms_bystanders(self) -> bool:
        return self.bystander and not self.doubtful

    @property
    def cause(self) -> str:
        """The changes in words: the last two that led to the loss, and the first two that followed."""
        changes = sorted(self.changes, key=lambda change: change.time_ms)
        led = sum(change.time_ms <= self.start_ms for change in changes)
        return "; ".join(map(str, changes[max(led - 2, 0) : led + 2]))

    @property
    def cost(self) -> float:
        return self.share * (self.end_ms - self.start_ms) * len(self.sources) * len(self.destinations)


@dataclass(frozen=True)
class Convergence:
    """One step's measures. Times count from the action."""

    convergence_ms: float
    """The time until the last change to any FIB."""
    detection_ms: float | None
    """The time until a routing daemon first changed a route, or None if none did."""
    loss_ms: float
    lateness_ms: float
    updates: int
    routers: int
    routes: int
    losses: tuple[Loss, ...] = ()
    starved_ms: float = 0.0
    """How long routers waited for a processor, if that was long enough to make the times unreliable. Otherwise 0."""
    guest: str = ""
    """The kind of guest kernel whose times these are. Empty for the machine's own kernel."""
    bystander_loss_ms: float = 0.0
    """For how long bystanders were losing traffic, by drop or by loop."""
    micro_loop_ms: float = 0.0
    """For how long any traffic was looping, a bystander's or not."""
    unavoidable_loss_ms: float = 0.0
    """For how long traffic whose paths touched what failed was being dropped, with no loop."""


@dataclass(frozen=True)
class StepResult:
    name: str
    checks: tuple[CheckResult, ...]
    convergence: Convergence | None = None
    load: Load | None = None
    extent: Extent | None = None
    """None where forwarding was not judged."""
    put_back: tuple[str, ...] = ()
    """The routers on which a restore undid edits that were made by hand."""

    @property
    def status(self) -> Status:
        return worst(check.status for check in self.checks)

    @property
    def findings(self) -> list[Finding]:
        """Each once, the gravest first."""
        distinct = dict.fromkeys(finding for check in self.checks for finding in check.findings)
        return sorted(distinct, key=lambda finding: list(Severity).index(finding.severity))


@dataclass(frozen=True)
class ScenarioResult:
    """The baseline is a scenario of one step."""

    name: str
    steps: tuple[StepResult, ...]

    @property
    def status(self) -> Status:
        return worst(step.status for step in self.steps)


@dataclass(frozen=True)
class RunResult:
    lab: str
    scenarios: tuple[ScenarioResult, ...]
    versions: dict[str, str] = field(default_factory=dict)
    reduction: Reduction | None = None
    frr: tuple[Release, ...] = ()
    guest: str = ""

    @property
    def extent(self) -> Extent | None:
        return overall_extent(step.extent for scenario in self.scenarios for step in scenario.steps)

    @property
    def checked_nothing(self) -> bool:
        return all(scenario.status is Status.SKIPPED for scenario in self.scenarios)

    @property
    def status(self) -> Status:
        return Status.ERROR if self.checked_nothing else worst(scenario.status for scenario in self.scenarios)


@dataclass(frozen=True)
class TracedPath:
    nodes: tuple[str, ...]
    share: float
    outcome: str
    """`delivered`, `looped`, `unknown`, or why it was dropped."""
    tunnels: tuple[tuple[int, int, int], ...] = ()
    """For each tunnel on the way: the positions in `nodes` at which it begins and ends, and its VNI."""


@dataclass(frozen=True)
class TracedTunnel:
    source: str
    destination: str | None
    """The node at the far end, or None for the share that is lost in the underlay."""
    source_address: str
    address: str
    vni: int
    share: float


@dataclass(frozen=True)
class TraceReason:
    """Why a share of the traffic is not delivered."""

    node: str
    outcome: str
    """As in `TracedPath`."""
    share: float
    text: str


@dataclass(frozen=True)
class Trace:
    """Where traffic from one node to one address goes. `delivered`, `looped`, `unknown` and `dropped` add up to 1."""

    delivered: float
    looped: float
    unknown: float
    dropped: dict[str, float]
    nodes: dict[str, float]
    paths: tuple[TracedPath, ...] = ()
    """The heaviest first. The list may be cut short; the shares above never are."""
    links: dict[str, float] = field(default_factory=dict)
    """The share that leaves through each port, written `node:interface`."""
    reasons: tuple[TraceReason, ...] = ()
    """One for each drop, loop and thing that is not modelled, the heaviest first. It is never cut short."""
    address: str = ""
    """The address that was traced. Of a node's addresses, the one that fares worst."""
    addresses: dict[str, float] = field(default_factory=dict)
    """Where the target is a node: the share that is delivered to each of its addresses."""
    vrf: str = ""
    """The VRF in which the traffic starts. The default VRF has no name."""
    tunnels: tuple[TracedTunnel, ...] = ()
