"""What one router's bgpd reports. It explains the kernel's routes, but forwarding is judged from the kernel alone."""

from dataclasses import dataclass, field, fields
from operator import attrgetter


@dataclass(frozen=True)
class BgpNeighbor:
    name: str
    """As configured: an interface or an address."""
    state: str
    remote_asn: int | None = None
    address: str | None = None
    interface: str | None = None
    """Set for an unnumbered neighbour."""
    shutdown: bool = False
    families: tuple[int, ...] = ()
    """The address families, 4 and 6, that this side activated."""
    negotiated: tuple[int, ...] = ()
    """The address families that both sides activated."""
    lacks_policy: tuple[str, ...] = ()
    """The directions, `in` or `out`, in which FRR discards updates because eBGP requires a policy."""
    last_reset: str = ""
    drops: int = 0
    updates_sent: int = 0
    last_log: str = ""
    """For a neighbour that is down: bgpd's last log line about it, without the time."""
    over_limit: bool = False
    """It is held down because it sent more prefixes than `maximum-prefix` allows."""
    just_started: bool = False
    """Its OPEN had graceful restart's R bit, which FRR sets for the first two minutes."""
    evpn_activated: bool = False
    """Whether this side activated `l2vpn evpn`."""
    evpn_negotiated: bool = False
    """Whether both sides did."""

    @property
    def established(self) -> bool:
        return self.state == "Established"


@dataclass(frozen=True)
class PathDetails:
    """The attributes that few paths have. They are kept apart so that the others stay small."""

    as_path: str | None = None
    """As FRR shows it, where it has a set or a confederation segment: `(65001) 65010 {65020,65030}`."""
    originator_id: str | None = None
    cluster_list: tuple[str, ...] = ()
    tag: int = 0
    from_network: bool = False
    """Made here by a `network` line. Any other path without a neighbour is redistributed, or an aggregate."""
    dampened: bool = False
    only_to_customer: int | None = None
    """The ASN in the OTC attribute of RFC 9234."""
    path_id: int = 0
    """The add-path ID with which it was received."""
    sent_to: tuple[str, ...] | None = None
    """The neighbours that were sent this very path. FRR says so only while some neighbour has add-path."""
    from_vrf: str | None = None
    """The VRF that `import vrf` took it from."""
    from_rd: str | None = None
    """The RD of the EVPN route that it was imported from. `BgpPath.neighbor` is then the one that sent that route."""


@dataclass(unsafe_hash=True, slots=True)
class BgpPath:
    """One path in the BGP RIB.

    Treat it as read-only. It is not frozen because that would double the time to build a million of them.
    """

    neighbor: str | None
    """The `BgpNeighbor.name` that sent the path, or None if the router originates it."""
    valid: bool = True
    best: bool = False
    multipath: bool = False
    """Whether the path is in use: it is the best path, or equal to it."""
    aggregate: bool = False
    """Made here by `aggregate-address`."""
    stale: bool = False
    origin: str = "igp"
    as_path: tuple[int, ...] = ()
    communities: tuple[str, ...] = ()
    local_preference: int | None = None
    med: int | None = None
    bandwidth: int | None = None
    """The link bandwidth in bits a second, as FRR holds it: scaled down, and perhaps overflowed."""
    next_hop: str | None = None
    metrics: tuple[int, int, int] | None = None
    """The weight, the AS path length as BGP counts it, and the IGP metric to the next hop, if recorded."""
    extended_communities: tuple[str, ...] = ()
    """Route targets and sites of origin."""
    won_by: str | None = field(default=None, compare=False)
    """For the best path, FRR's name for the last step at which it won, such as `Local Pref`."""
    details: PathDetails | None = field(default=None, compare=False)
    """None if the path has none of them, or if `BgpState.has_details` is false."""

    @property
    def is_imported(self) -> bool:
        """Whether it came from EVPN or from another VRF, and so over no unicast session of its own VRF."""
        return self.details is not None and (self.details.from_rd is not None or self.details.from_vrf is not None)

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle's own way, by the names of the fields, takes three times as long."""
        return BgpPath, _path_values(self)


_path_values = attrgetter(*(each.name for each in fields(BgpPath)))

Paths = dict[str, tuple[BgpPath, ...]]


@dataclass(frozen=True)
class SentRoutes:
    """Prefixes that left a router with the same attributes."""

    prefixes: tuple[str, ...]
    as_path: tuple[int, ...] = ()
    """Includes the router's own ASN."""
    origin: str = "igp"
    med: int | None = None
    communities: tuple[str, ...] = ()
    """Standard and large communities. The well-known ones have FRR's names."""
    extended_communities: tuple[str, ...] = ()
    """All extended communities except the link bandwidth."""
    bandwidth: int | None = None
    next_hop: str | None = None
    """None if the next hop is only a link-local address."""
    local_preference: int | None = None
    as_path_length: int | None = field(default=None, compare=False)
    """As BGP counts it: a set is one, and a confederation's members are none."""


@dataclass(frozen=True)
class AdjRibOut:
    """The routes that a group of neighbours was sent, as captured on the wire."""

    neighbors: tuple[str, ...]
    routes: tuple[SentRoutes, ...] | None
    """None if some of the messages were missed. With add-path, a prefix may come several times."""


@dataclass(frozen=True)
class BgpState:
    asn: int
    router_id: str
    neighbors: tuple[BgpNeighbor, ...] = ()
    paths: dict[str, tuple[BgpPath, ...]] = field(default_factory=dict)
    """The RIB: the paths for each prefix, after inbound policy."""
    advertised: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The prefixes sent to each established neighbour, by its name."""
    sent: tuple[AdjRibOut, ...] | None = None
    """Recorded at the baseline, for the routers that may have external peers."""
    captured: tuple[AdjRibOut, ...] | None = None
    """What each established neighbour has been sent by this step. Recorded where an expectation asks for attributes."""
    profile: str = ""
    """The defaults with which bgpd was started. `frr defaults` in the config overrides them."""
    has_details: bool = False
    """Whether `BgpPath.details` and `BgpPath.won_by` were recorded."""
