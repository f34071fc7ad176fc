"""What one router's bgpd says. It explains the kernel's state and never stands in for it."""

from dataclasses import dataclass, field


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
    """Those activated on this side: 4 and 6."""
    negotiated: tuple[int, ...] = ()
    """Those that both sides activated."""
    lacks_policy: tuple[str, ...] = ()
    """`in` and `out`, where FRR discards updates because eBGP requires a policy."""
    last_reset: str = ""
    drops: int = 0
    updates_sent: int = 0

    @property
    def established(self) -> bool:
        return self.state == "Established"


@dataclass(unsafe_hash=True)
class BgpPath:
    """Never changed. Freezing it would double the time that a snapshot takes to make up to a million of them."""

    neighbor: str | None
    """The `BgpNeighbor.name` that sent it; none if it is the router's own."""
    valid: bool = True
    best: bool = False
    multipath: bool = False
    """In use: the best path or one of its equals."""
    aggregate: bool = False
    """Made here by `aggregate-address`."""
    stale: bool = False
    origin: str = "igp"
    as_path: tuple[int, ...] = ()
    communities: tuple[str, ...] = ()
    local_preference: int | None = None
    med: int | None = None
    bandwidth: int | None = None
    """In bits a second, as FRR holds it: scaled, and perhaps overflowed."""
    next_hop: str | None = None
    metrics: tuple[int, int, int] | None = None
    """Its weight, the length that BGP gives its AS path, and the IGP's metric to its next hop; if recorded."""
    extended_communities: tuple[str, ...] = ()
    """Route targets and sites of origin."""


@dataclass(frozen=True)
class SentRoutes:
    """Prefixes that left a router with the same attributes."""

    prefixes: tuple[str, ...]
    as_path: tuple[int, ...] = ()
    """With the router's own ASN."""
    origin: str = "igp"
    med: int | None = None
    communities: tuple[str, ...] = ()
    """Large ones too. The well-known ones have FRR's names."""
    extended_communities: tuple[str, ...] = ()
    """All but the link bandwidth."""
    bandwidth: int | None = None
    next_hop: str | None = None
    """None if it has only a link-local one."""


@dataclass(frozen=True)
class AdjRibOut:
    """What each of some eBGP neighbours was sent, as it went over the wire."""

    neighbors: tuple[str, ...]
    routes: tuple[SentRoutes, ...] | None
    """None if some of the messages were missed. With add-path, a prefix may come several times."""


@dataclass(frozen=True)
class BgpState:
    asn: int
    router_id: str
    neighbors: tuple[BgpNeighbor, ...] = ()
    paths: dict[str, tuple[BgpPath, ...]] = field(default_factory=dict)
    """By prefix, after inbound policy."""
    advertised: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The prefixes sent to each established neighbour, by its name."""
    sent: tuple[AdjRibOut, ...] | None = None
    """Recorded at the baseline, for the routers that may have external peers."""
    profile: str = ""
    """The defaults with which bgpd was started. `frr defaults` in the config overrides them."""
