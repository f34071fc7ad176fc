"""Everything that was observed in a run. Checks and reports need nothing else.

Times are nanoseconds on one monotonic clock.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal, Self

from ..common.text import StoredAsText
from .bgp import BgpState
from .coverage import PolicyCounters
from .errors import Location, Origin
from .evpn import EvpnState
from .fabric import Port
from .intent import Announcement, Intent
from .kernel import HopGroup, Interface, KernelState
from .layer2 import BridgeEntry, NeighborEntry, VxlanEntry
from .packets import PacketRecord
from .scenario import StepSpec
from .topology import ExecLine

Choice = Literal["default", "option", "image"]
"""Why this FRR ran: it is the backend's default, `--frr` asked for it, or it came with the routers' own image."""


@dataclass(frozen=True)
class FrrRun:
    """A group of routers that ask for the same FRR, and the FRR that they ran."""

    nodes: tuple[str, ...]
    image: str | None
    ran: str
    choice: Choice = "default"
    saved_by: str | None = None
    """The release in the `frr version` line of the config that they booted with."""
    system: str = ""
    """The switches' operating system, where upstream FRR stood in for the vendor's build."""
    digest: str | None = None
    """Of the pulled image that they ran."""


@dataclass(frozen=True)
class Release:
    """For a group of routers, the FRR release that ran and the release that the lab names."""

    nodes: tuple[str, ...]
    ran: str
    named: str | None = None
    """None where nothing names a release, as with the tag `latest`."""
    named_by: str | None = None
    """What names the release: the image, or else the `frr version` line."""
    choice: Choice = "default"
    stands_in_for: str = ""
    """The operating system, such as SONiC, whose own build of FRR the real switches run."""

    @property
    def image(self) -> str | None:
        return None if (self.named_by or "").startswith("frr version ") else self.named_by

    @property
    def name(self) -> str:
        return self.named or (f"{self.named_by} (release unknown)" if self.named_by else "no release")


RECORDING_VERSION = 1
HARMLESS_WAIT_SHARE = 0.2
"""Routers count as starved if they wait for a processor for more than this share of a step."""


@dataclass(frozen=True)
class Problem:
    """Something that went wrong, or was left out, while a node was set up."""

    kind: Literal[
        "rejected-line", "failed-exec", "skipped", "not-emulated", "management-route", "untranslated", "speed-mismatch",
        "failed-setup", "unused-setup", "pair-mismatch", "wrong-vlan", "odd-vlan", "missing-cable",
    ]  # fmt: skip
    node: str
    cause: str
    text: str = ""
    """The offending line, if any. For a problem of the whole lab, which has no node, it says what was left out."""
    location: Location | None = None
    in_script: bool = False
    """Whether the text is one command of a script, which the `exec` line at that location runs."""
    origin: Origin | None = None
    """Where the text is a translation: the user's line, which is the one to cite."""
    setting: str = ""
    """For a setting that was not translated: its name and value, spelt alike in each form of the switch's file."""


@dataclass(frozen=True, order=True)
class BfdPeer:
    """One router's end of a BFD session."""

    address: str
    status: str
    """`up`, `init`, `down` or `shutdown`."""
    interface: str = ""
    local_address: str = ""
    multihop: bool = False
    vrf: str = ""


@dataclass(frozen=True, order=True)
class StuckNeighbor:
    """An OSPF neighbour that hears the router's hellos, and has not finished exchanging databases with it."""

    protocol: str
    interface: str
    router_id: str
    state: str


@dataclass(frozen=True)
class Uninstalled:
    """The routes that zebra was given and did not put in the kernel."""

    inactive: tuple[str, ...] = ()
    """Prefixes with a route that has no usable next hop: none resolves, or zebra's route-map denies them all."""
    refused: tuple[str, ...] = ()
    """Prefixes whose route the kernel refused."""
    error: str = ""
    """The kernel's last reason for a refusal, from zebra's log."""


@dataclass(frozen=True)
class VrfRouting:
    """For one VRF, what the fields of the same names in `RouterState` say of the default VRF."""

    unsynced: tuple[str, ...] = ()
    penalised: tuple[str, ...] = ()
    uninstalled: Uninstalled | None = None
    unresolved: dict[str, bool] | None = None


@dataclass(frozen=True)
class RouterState:
    config: str
    """The frr.conf in force, as the user wrote it."""
    config_source: str
    daemons: tuple[str, ...] = ()
    """The daemons that are running."""
    bgp: BgpState | None = None
    """The default VRF's instance. None without a running bgpd, or without that instance."""
    unsynced: tuple[str, ...] = ()
    """Prefixes whose kernel route differs from zebra's, although zebra has no work left."""
    adjacencies: dict[str, dict[str, int]] = field(default_factory=dict)
    """By protocol, such as OSPF: each interface that sends hellos, and how many neighbours it has."""
    stuck_neighbors: tuple[StuckNeighbor, ...] = ()
    bfd: tuple[BfdPeer, ...] | None = None
    """None without a running bfdd, and where it was not recorded."""
    penalised: tuple[str, ...] = ()
    """Prefixes that have a path with a flap-dampening penalty."""
    uninstalled: Uninstalled | None = None
    """None without a running zebra, and where it was not recorded."""
    unresolved: dict[str, bool] | None = None
    """Each neighbour or next hop that bgpd's next-hop tracking cannot reach, and whether it must be directly connected.

    None without BGP, and where it was not recorded.
    """
    vrf_bgp: dict[str, BgpState] = field(default_factory=dict)
    """The BGP instance of each other VRF, including those that bgpd makes by itself for an L3VNI."""
    vrf_routing: dict[str, VrfRouting] = field(default_factory=dict)
    evpn: EvpnState | None = None
    """None if the router has no VNI and no neighbour in the EVPN family."""
    namespace_vrfs: tuple[str, ...] = ()
    """The VRFs that are network namespaces and not VRF devices. Their kernel state is not read."""
    covers_vrfs: bool = False
    """Whether VRFs and EVPN were recorded. Earlier releases read only the default VRF's unicast families."""
    origins: tuple[Origin, ...] = ()
    """For a config that was translated from a switch's files, the user's line for each of its lines."""

    @property
    def bgp_instances(self) -> dict[str, BgpState]:
        """Every BGP instance, by VRF."""
        return {"": self.bgp, **self.vrf_bgp} if self.bgp else self.vrf_bgp

    def in_vrf(self, vrf: str) -> "RouterState":
        """The router with one VRF's BGP instance and routes in the place of the default VRF's."""
        if not vrf:
            return self
        return replace(self, bgp=self.vrf_bgp.get(vrf), **vars(self.vrf_routing.get(vrf, VrfRouting())))


@dataclass(frozen=True)
class NodeState:
    kernel: KernelState
    router: RouterState | None = None
    problems: tuple[Problem, ...] = ()
    exec: tuple[ExecLine, ...] = ()
    """The topology's `exec` lines that set up the node's interfaces, addresses, routes and sysctls."""
    firewall_lines: tuple[ExecLine, ...] = ()
    """The `exec` lines, and the lines of its files, that may have made a firewall rule that drops."""


@dataclass(frozen=True)
class Drop:
    """An injected drop of packets that arrive at a port."""

    port: Port
    share: float = 1.0
    wrong_key: bool = False
    """MACsec drops them, because they do not fit the port's key."""


@dataclass(frozen=True)
class Conditions:
    """The active faults, drains, applied configs and announcements."""

    powered_off: tuple[str, ...] = ()
    down: tuple[Port, ...] = ()
    """Both ends of each failed link."""
    drops: tuple[Drop, ...] = ()
    rewired: tuple[tuple[Port, Port], ...] = ()
    """Cables as they now run, where that differs from the fabric."""
    crashed: tuple[tuple[str, str], ...] = ()
    """Each killed daemon, as a node name and a daemon name."""
    drained_nodes: tuple[str, ...] = ()
    drained_ports: tuple[Port, ...] = ()
    reconfigured: tuple[str, ...] = ()
    announcements: tuple[Announcement, ...] = ()
    """Every route that the injectors now announce, each with its `to` filled in."""
    altered: tuple[str, ...] = ()
    """The nodes that a rollout has added or removed, or whose cables or devices it has changed."""


@dataclass(frozen=True)
class SessionDrops:
    """How often a router has lost a BGP neighbour since its bgpd started."""

    node: str
    vrf: str
    neighbor: str
    count: int


@dataclass(frozen=True)
class Snapshot:
    nodes: dict[str, NodeState]
    """The state of every node that is neither powered off nor unobserved."""
    conditions: Conditions = Conditions()
    unobserved: dict[str, str] = field(default_factory=dict)
    """For each node that could not be read, the reason."""
    deaths: dict[str, str] = field(default_factory=dict)
    """For each node on which a daemon died by itself: the daemon's name and the end of its log."""

    def session_drops(self) -> tuple[SessionDrops, ...]:
        """Those that are not zero."""
        routers = ((name, state.router) for name, state in self.nodes.items() if state.router)
        return tuple(
            SessionDrops(name, vrf, each.name, each.drops)
            for name, router in routers
            for vrf, bgp in router.bgp_instances.items()
            for each in bgp.neighbors
            if each.drops
        )


@dataclass(frozen=True)
class RouteEvent:
    """A prefix's routes changed. This includes changes that the kernel makes without a netlink message."""

    time: int
    node: str
    table: int
    prefix: str
    groups: tuple[HopGroup, ...]
    """All of the prefix's routes afterwards, by metric; empty once it is gone."""
    kind: Literal["route"] = "route"


@dataclass(frozen=True)
class InterfaceEvent:
    time: int
    node: str
    interface: Interface
    removed: bool = False
    kind: Literal["interface"] = "interface"
    mac: str = ""
    """Empty where it was not recorded."""


@dataclass(frozen=True)
class FdbEvent:
    """One entry, of one of the three kinds, was added, replaced or removed."""

    time: int
    node: str
    bridge: BridgeEntry | None = None
    vxlan: VxlanEntry | None = None
    neighbor: NeighborEntry | None = None
    removed: bool = False
    kind: Literal["fdb"] = "fdb"


@dataclass(frozen=True)
class ConditionsEvent:
    time: int
    conditions: Conditions
    kind: Literal["conditions"] = "conditions"


Event = RouteEvent | InterfaceEvent | FdbEvent | ConditionsEvent


@dataclass(frozen=True)
class Transition:
    """The events between two snapshots: replaying them on the first snapshot gives the second.

    Events before `started` were not caused by the action. They bring the first snapshot up to date. A node that was
    powered off starts with no routes.
    """

    started: int
    """When the action began to take effect."""
    ended: int
    events: tuple[Event, ...] = ()
    updates_sent: int = 0
    lateness_ms: float = 0.0
    """A measured bound on how late any event was stamped."""
    lost_events: tuple[str, ...] = ()
    """Nodes whose events overflowed, or did not replay to the snapshot."""
    lost_causes: tuple[str, ...] = ()
    """For each of those nodes, a sentence that says which of the two happened."""
    waited_ms: float = 0.0
    """How long routers waited for a processor before the last change. The times may be too long by that much."""
    reads: tuple[tuple[int, int], ...] = ()
    """For each batch of events that was read together: the earliest time that they can have, and their last stamp.

    Where it was not recorded, any event may be `lateness_ms` late.
    """
    restored_macs: tuple[str, ...] = ()
    """Routers whose FRR deleted a router MAC by a bug, and got it back only once the lab was idle."""


@dataclass(frozen=True)
class Activity(StoredAsText):
    """Something that a node is still doing, and that keeps the lab from settling."""

    node: str
    description: str

    def __str__(self) -> str:
        return f"{self.node}: {self.description}"

    @classmethod
    def from_text(cls, text: str) -> Self:
        node, _, description = text.partition(": ")
        return cls(node, description)


@dataclass(frozen=True)
class StepRecord:
    step: StepSpec
    snapshot: Snapshot
    transition: Transition | None = None
    """None if the step had no action, as at the baseline."""
    unsettled: tuple[Activity, ...] = ()
    """What was still going on at the deadline. Empty if the lab settled."""
    packets: PacketRecord | None = None
    starved: bool = False
    """The lab waited for a processor for most of the step, which may be the only reason that it did not settle."""
    fresh_boot: "StepRecord | None" = None
    """At a rollout's last stage: the baseline of another copy, which was started with the configs now in force."""
    counters: PolicyCounters | None = None
    """None where they were not recorded."""
    put_back: tuple[str, ...] = ()
    """The routers on which a restore undid edits that were made by hand."""
    drops_before: tuple[SessionDrops, ...] | None = None
    """At a scenario's first step. The lab that ran it may not be the one that gave the baseline, or the last record."""


@dataclass(frozen=True)
class ScenarioRecord:
    name: str
    steps: tuple[StepRecord, ...]
    """The first step starts from the baseline's state."""
    error: str | None = None
    """Why the scenario stopped early."""


@dataclass(frozen=True)
class Environment:
    backend: str
    versions: dict[str, str]
    """The versions of fabriclab, FRR, ExaBGP and Linux."""
    frr: tuple[FrrRun, ...] = ()
    guest: str = ""
    """The kind of guest kernel that ran the lab, whose times these then are. Empty for the machine's own kernel."""
    needs: tuple[str, ...] = ()
    """In a guest: the kernel features that the lab used."""

    def frr_releases(self) -> Callable[[str], str]:
        """A look-up of the release that a router ran. Older recordings have only one release for the whole lab."""
        ran = {node: run.ran for run in self.frr if run.ran != "unknown" for node in run.nodes}
        return lambda node: ran.get(node) or self.versions.get("frr", "")


@dataclass(frozen=True)
class Recording:
    lab: str
    intent: Intent
    environment: Environment
    baseline: StepRecord
    scenarios: tuple[ScenarioRecord, ...] = ()
    notes: tuple[Problem, ...] = ()
    inputs: dict[str, str] = field(default_factory=dict)
    """The SHA-256 of what ran: the topology, the intent with its scenarios, and each node's files."""
    reference_baseline: bool = False
    """The baseline is only there to compare with, and is not part of the verdict."""
    checks: tuple[str, ...] = ()
    """The names of the users' checks that judged it. It is never judged again without them."""
    all_scenarios: bool = False
    """Whether it is of a lab that was started to run each scenario of its lab file, and nothing else."""
    format_version: int = RECORDING_VERSION
    settings: dict[str, dict[str, Origin]] = field(default_factory=dict)
    """By switch, the settings that it was started with, as `NodeSpec.settings` has them."""
    later_notes: tuple[Problem, ...] = ()
    """For a rollout: the settings that the change brings, and that are not emulated. Its last stage reports them."""

    @property
    def is_spot_check(self) -> bool:
        """Whether it is of a deployed lab as it stood. What had been done to that lab is not recorded."""
        steps = (record.step for scenario in self.scenarios for record in scenario.steps)
        return self.reference_baseline and all(step.action is None for step in steps)
