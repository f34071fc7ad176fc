"""bgpd's JSON, in the shapes of FRR 8 to 10."""

import re
from collections.abc import Iterator
from typing import Any

from ...analysis.frr_config import parse_asn
from ...model.bgp import BgpNeighbor, BgpPath, BgpState
from .daemons import Daemons

Json = dict[str, Any]

FAMILIES = {"ipv4Unicast": 4, "ipv6Unicast": 6}
_DEFAULT_ROUTES = {4: "0.0.0.0/0", 6: "::/0"}
_BANDWIDTH = re.compile(r"\bLB:\d+:(\d+)")
_OWN_PEER = ("0.0.0.0", "::")


def read_neighbors(daemons: Daemons) -> dict[str, Json]:
    listed = daemons.json("bgpd", "show bgp neighbors")
    return {name: entry for name, entry in listed.items() if isinstance(entry, dict) and "bgpState" in entry}


def families(entry: Json) -> dict[int, Json]:
    """A neighbour's settings in each activated family."""
    return {FAMILIES[name]: each for name, each in entry.get("addressFamilyInfo", {}).items() if name in FAMILIES}


def parse_neighbor(name: str, entry: Json) -> BgpNeighbor:
    unnumbered = "bgpNeighborAddr" in entry
    address = entry["bgpNeighborAddr"] if unnumbered else name
    offered = entry.get("neighborCapabilities", {}).get("multiprotocolExtensions", {})
    negotiated = [version for key, version in FAMILIES.items() if offered.get(key, {}).get("advertisedAndReceived")]
    in_use = [settings for version, settings in families(entry).items() if version in negotiated]
    return BgpNeighbor(
        name=name,
        state=entry["bgpState"],
        remote_asn=_asn(entry.get("remoteAs", 0)) or None,
        address=None if address == "none" else address,
        interface=name if unnumbered else None,
        shutdown=bool(entry.get("adminShutDown")),
        families=tuple(families(entry)),
        negotiated=tuple(negotiated),
        lacks_policy=tuple(way for way in ("in", "out") if any(lacks_policy(each, way) for each in in_use)),
        last_reset=": ".join(entry[key] for key in ("lastResetDueTo", "lastNotificationReason") if entry.get(key)),
        drops=entry["connectionsDropped"],
        updates_sent=entry["messageStats"]["updatesSent"],
        updates_received=entry["messageStats"]["updatesRecv"],
    )


def lacks_policy(settings: Json, way: str) -> bool:
    return f"{way}boundEbgpRequiresPolicy" in settings


def read_bgp(daemons: Daemons) -> BgpState | None:
    tables = [daemons.json("bgpd", f"show bgp ipv{version} unicast json detail") for version in (4, 6)]
    if "localAS" not in tables[0]:
        return None
    entries = read_neighbors(daemons)
    neighbors = tuple(parse_neighbor(name, entry) for name, entry in entries.items())
    advertised = {each.name: list(_originated_defaults(entries[each.name])) for each in neighbors if each.established}
    paths: dict[str, tuple[BgpPath, ...]] = {}
    shared: dict[BgpPath, BgpPath] = {}
    for table in tables:
        for prefix, entry in table.get("routes", {}).items():
            header, listed = _header_and_paths(entry)
            if listed:
                paths[prefix] = tuple(shared.setdefault(path, path) for path in map(_parse_path, listed))
            for name in header.get("advertisedTo", {}).keys() & advertised.keys():
                advertised[name].append(prefix)
    sent = {name: tuple(dict.fromkeys(prefixes)) for name, prefixes in advertised.items()}
    return BgpState(_asn(tables[0]["localAS"]), tables[0]["routerId"], neighbors, paths, sent)


def _originated_defaults(entry: Json) -> Iterator[str]:
    """`default-originate` sends a route that is in no table."""
    return (_DEFAULT_ROUTES[version] for version, settings in families(entry).items() if settings.get("defaultSent"))


def _header_and_paths(entry: Json | list[Json]) -> tuple[Json, list[Json]]:
    if isinstance(entry, dict):
        return entry, entry.get("paths", [])
    return next((each for each in entry if "prefix" in each), {}), [each for each in entry if "peer" in each]


def _parse_path(path: Json) -> BgpPath:
    peer, best = path["peer"], bool(path.get("bestpath", {}).get("overall"))
    hops = path.get("nexthops", [])
    hop: Json = next((each for each in hops if each.get("used")), hops[0] if hops else {})
    extended = (path.get(key, {}).get("string", "") for key in ("extendedIpv6Community", "extendedCommunity"))
    bandwidth = _BANDWIDTH.search(" ".join(extended))
    communities = (path.get(key, {}).get("string", "") for key in ("community", "largeCommunity"))
    return BgpPath(
        neighbor=peer.get("interface") or (None if peer["peerId"] in _OWN_PEER else peer["peerId"]),
        valid=bool(path.get("valid")),
        best=best,
        multipath=best or bool(path.get("multipath")),
        aggregate=bool(path.get("aggregated")),
        stale=bool(path.get("stale")),
        origin=path.get("origin", "incomplete").lower(),
        as_path=tuple(_asn(asn) for segment in path.get("aspath", {}).get("segments", ()) for asn in segment["list"]),
        communities=tuple(" ".join(communities).split()),
        local_preference=path.get("locPrf"),
        med=path.get("metric"),
        bandwidth=int(bandwidth[1]) * 8 if bandwidth else None,
        next_hop=hop.get("ip"),
    )


def _asn(value: int | str) -> int:
    """FRR 9 and later show an ASN as it was configured, which may be dotted."""
    return value if isinstance(value, int) else parse_asn(value) or 0
