"""Reading bgpd's tables of paths, in the forms of FRR 8 to 10.

A large lab has a million paths, and bgpd writes a kilobyte for each. The structures below name the keys that are used,
so the others are skipped and never built.
"""

import re
from collections import defaultdict
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from ...analysis.frr.config import parse_asn
from ...model.bgp import BgpPath, PathDetails, Paths
from .daemons import Daemons, NoAnswer

_TABLES = ("ipv4 unicast json detail", "ipv6 unicast json detail")
_BANDWIDTH = re.compile(r"\bLB:\d+:(\d+)")
_TARGET_OR_SITE = re.compile(r"\b(?:RT|SoO):\S+")
_OWN_PEER = ("0.0.0.0", "::")


class _Object(msgspec.Struct, frozen=True, gc=False, rename="camel"):
    """One of bgpd's JSON objects. Values have any type, as some differ between releases."""


class _Text(_Object, frozen=True):
    string: Any = None


class _List(_Object, frozen=True):
    list: tuple[Any, ...] = ()


class _AsPath(_Object, frozen=True):
    string: Any = ""
    segments: tuple[_List, ...] = ()
    length: Any = 0


class _Selection(_Object, frozen=True):
    overall: Any = False
    selection_reason: Any = None


class _NextHop(_Object, frozen=True):
    ip: Any = None
    used: Any = False
    metric: Any = 0


class _Peer(_Object, frozen=True):
    peer_id: Any
    interface: Any = None


class _Entry(_Object, frozen=True):
    """A path. FRR 8 also lists a prefix's header among its paths, and that has no peer."""

    prefix: Any = None
    advertised_to: dict[str, _Object] | None = None
    peer: _Peer | None = None
    valid: Any = False
    bestpath: _Selection = _Selection()
    multipath: Any = False
    aggregated: Any = False
    stale: Any = False
    origin: Any = "incomplete"
    aspath: _AsPath = _AsPath()
    community: _Text = _Text()
    large_community: _Text = _Text()
    extended_community: _Text = _Text()
    extended_ipv6_community: _Text = _Text()
    loc_prf: Any = None
    metric: Any = None
    weight: Any = 0
    nexthops: tuple[_NextHop, ...] = ()
    originator_id: Any = None
    cluster_list: _List | None = None
    tag: Any = None
    sourced: Any = None
    local: Any = None
    dampening_suppressed: Any = None
    otc: Any = None
    addpath_rx_id: Any = None
    imported_from: Any = None
    nh_vrf_name: Any = None


class _Prefix(_Object, frozen=True):
    advertised_to: dict[str, _Object] | None = None
    paths: tuple[_Entry, ...] = ()


class _Table(_Object, frozen=True):
    local_as: Any = msgspec.field(default=None, name="localAS")
    router_id: Any = ""
    routes: dict[str, _Prefix | list[_Entry]] = {}


_DECODER = msgspec.json.Decoder(_Table)


class BgpTable(NamedTuple):
    asn: int
    router_id: str
    paths: Paths
    sent: dict[str, list[str]]
    """The prefixes that each neighbour has been sent."""

    @property
    def has_invalid_paths(self) -> bool:
        return any(not path.valid and path.neighbor for paths in self.paths.values() for path in paths)


def show_bgp(vrf: str, words: str) -> str:
    return f"show bgp vrf {vrf} {words}" if vrf else f"show bgp {words}"


def read_table(daemons: Daemons, vrf: str = "") -> BgpTable | None:
    """None if the VRF has no BGP instance."""
    families = [_family(daemons, show_bgp(vrf, command)) for command in _TABLES]
    if families[0].local_as is None:
        return None
    paths: Paths = {}
    sent: dict[str, list[str]] = defaultdict(list)
    parsed = lru_cache(maxsize=None)(_parse)
    for prefix, listed in (each for family in families for each in family.routes.items()):
        header: _Prefix | _Entry | None
        if isinstance(listed, _Prefix):
            header, entries = listed, list(listed.paths)
        else:
            header = next((each for each in listed if each.prefix), None)
            entries = [each for each in listed if each.peer]
        if entries:
            paths[prefix] = tuple([parsed(each) if each.advertised_to is None else _parse(each) for each in entries])
        # With add-path on any neighbour, each path has its own list.
        for each in (header,) if header and header.advertised_to is not None else entries:
            for name in each.advertised_to or ():
                sent[name].append(prefix)
    return BgpTable(as_number(families[0].local_as), families[0].router_id, paths, dict(sent))


def _family(daemons: Daemons, command: str) -> _Table:
    try:
        return _DECODER.decode(daemons.json_text("bgpd", command))
    except msgspec.DecodeError as error:
        raise NoAnswer(daemons.name, f"bgpd answered `{command}` with broken JSON: {error}") from None


def parse_path(entry: dict[str, Any]) -> BgpPath:
    return _parse(msgspec.convert(entry, _Entry))


def _parse(entry: _Entry) -> BgpPath:
    assert entry.peer
    hops = entry.nexthops or (_NextHop(),)
    used = hops[0] if len(hops) == 1 else next((hop for hop in hops if hop.used), hops[0])
    as_path, shown = _as_path(entry.aspath)
    best, extended = bool(entry.bestpath.overall), entry.extended_community.string
    rare = (
        shown,
        entry.originator_id,
        entry.cluster_list,
        entry.tag,
        entry.sourced,
        entry.dampening_suppressed,
        entry.otc,
        entry.addpath_rx_id,
        None if entry.advertised_to is None else tuple(entry.advertised_to),
        entry.imported_from,
        entry.nh_vrf_name,
    )
    return BgpPath(
        entry.peer.interface or (None if entry.peer.peer_id in _OWN_PEER else entry.peer.peer_id),
        bool(entry.valid),
        best,
        best or bool(entry.multipath),
        bool(entry.aggregated),
        bool(entry.stale),
        _origin(entry.origin),
        as_path,
        _words(entry.community.string, entry.large_community.string),
        entry.loc_prf,
        entry.metric,
        _bandwidth(entry.extended_ipv6_community.string, extended),
        _shared(used.ip),
        _shared((entry.weight, entry.aspath.length, hops[0].metric)),
        _targets_and_sites(extended),
        _shared(entry.bestpath.selection_reason),
        None if rare.count(None) == len(rare) else _details(rare, bool(entry.local)),
    )


@lru_cache(maxsize=1 << 10)
def _details(rare: tuple[Any, ...], is_local: bool) -> PathDetails:
    as_path, originator, clusters, tag, sourced, dampened, otc, path_id, sent_to, rd, leaked = rare
    return PathDetails(
        as_path=as_path,
        originator_id=originator,
        cluster_list=clusters.list if clusters else (),
        tag=tag or 0,
        from_network=bool(sourced) and is_local,
        dampened=bool(dampened),
        only_to_customer=otc,
        path_id=path_id or 0,
        sent_to=sent_to,
        from_vrf="" if leaked == "default" else leaked,
        from_rd=None if leaked else rd,
    )


@lru_cache(maxsize=1 << 12)
def _shared(value: Any) -> Any:
    """One object for equal values, which is then held and copied once."""
    return value


_origin = lru_cache(str.lower)


@lru_cache(maxsize=1 << 12)
def _targets_and_sites(communities: str | None) -> tuple[str, ...]:
    return tuple(_TARGET_OR_SITE.findall(communities or ""))


@lru_cache(maxsize=1 << 14)
def _as_path(shown: _AsPath) -> tuple[tuple[int, ...], str | None]:
    """The ASNs, and FRR's text where it has a set or a confederation segment."""
    asns = tuple(as_number(asn) for segment in shown.segments for asn in segment.list)
    return asns, None if len(asns) == shown.length and "{" not in shown.string else shown.string


@lru_cache(maxsize=1 << 12)
def _words(*texts: str | None) -> tuple[str, ...]:
    return tuple(" ".join(filter(None, texts)).split())


@lru_cache(maxsize=1 << 12)
def _bandwidth(*communities: str | None) -> int | None:
    found = _BANDWIDTH.search(" ".join(filter(None, communities)))
    return int(found[1]) * 8 if found else None


def as_number(value: int | str) -> int:
    """FRR 9 and later show an ASN as it was configured, which may be dotted."""
    return value if isinstance(value, int) else parse_asn(value) or 0
