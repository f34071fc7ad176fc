"""Reading BGP neighbours and paths from bgpd's JSON, in the forms of FRR 8 to 10."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from ...analysis.frr.config import parse_asn
from ...model.bgp import BgpNeighbor, BgpPath, BgpState, PathDetails
from .daemons import Daemons

Json = dict[str, Any]

FAMILIES = {"ipv4Unicast": 4, "ipv6Unicast": 6}
EVPN_FAMILY = "l2VpnEvpn"
_DEFAULT_ROUTES = {4: "0.0.0.0/0", 6: "::/0"}
_BANDWIDTH = re.compile(r"\bLB:\d+:(\d+)")
_TARGET_OR_SITE = re.compile(r"\b(?:RT|SoO):\S+")
_PROFILE = re.compile(rb"\0(?:-F\0?|--profile[=\0])(\w+)")
_LOG_PREFIX = re.compile(r"^.*?\[\w{5}-\w{5}\](?:\[EC \d+\])? *")
_UNRESOLVED = re.compile(r"^ ([\da-f.:]+)\S* invalid.*((?:\n  .*)*)", re.MULTILINE)
_STALE = re.compile(r'"stale": *true')
_OWN_PEER = ("0.0.0.0", "::")
_NEIGHBORS = "neighbors json"
_TABLES = ("ipv4 unicast json detail", "ipv6 unicast json detail")
_NOTHING: Json = {}
_DETAILS = frozenset(
    ("originatorId", "clusterList", "tag", "sourced", "dampeningSuppressed", "otc", "addpathRxId", "advertisedTo")
) | {"importedFrom", "nhVrfName"}


def show_bgp(vrf: str, words: str) -> str:
    return f"show bgp vrf {vrf} {words}" if vrf else f"show bgp {words}"


def neighbor_name(vrf: str, name: str) -> str:
    return f"{name} in VRF {vrf}" if vrf else name


def read_instances(daemons: Daemons) -> dict[str, int]:
    """The VRFs other than the default one that have a BGP instance, each with its number of neighbours."""
    listed = daemons.json("bgpd", "show bgp vrfs").get("vrfs", {})
    return {name: each["numConfiguredPeers"] for name, each in listed.items() if each["type"] == "VRF"}


def read_neighbors(daemons: Daemons, vrf: str = "") -> dict[str, Json]:
    listed = daemons.json("bgpd", show_bgp(vrf, _NEIGHBORS))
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
    evpn = entry.get("addressFamilyInfo", {}).get(EVPN_FAMILY)
    evpn_negotiated = bool(offered.get(EVPN_FAMILY, {}).get("advertisedAndReceived"))
    in_use += [evpn] if evpn and evpn_negotiated else []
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
        over_limit=bool(entry.get("prefixesConfigExceedMax")),
        just_started=bool(entry.get("gracefulRestartInfo", {}).get("rBit")),
        evpn_activated=evpn is not None,
        evpn_negotiated=evpn_negotiated,
    )


def with_last_logs(bgp: BgpState, log: str) -> BgpState:
    lines = [_LOG_PREFIX.sub("", line) for line in reversed(log.splitlines())]

    def last_log(neighbor: BgpNeighbor) -> str:
        name = re.compile(rf"(?<![\w.:]){re.escape(neighbor.name)}(?![\w.]|:\w)")
        return next((line for line in lines if name.search(line) and "End-of-RIB" not in line), "")

    neighbors = (each if each.established else replace(each, last_log=last_log(each)) for each in bgp.neighbors)
    return replace(bgp, neighbors=tuple(neighbors))


def unresolved_next_hops(daemons: Daemons, bgp: BgpState, vrf: str = "", invalid_evpn: bool = False) -> dict[str, bool]:
    """bgpd is asked only if a neighbour is down or a learned path is invalid."""
    invalid = (path for paths in bgp.paths.values() for path in paths if not path.valid and path.neighbor)
    if all(each.established for each in bgp.neighbors) and not (invalid_evpn or any(invalid)):
        return {}
    return invalid_next_hops(daemons, vrf)


def invalid_next_hops(daemons: Daemons, vrf: str) -> dict[str, bool]:
    """The addresses that next-hop tracking refuses, and whether each has to be on a connected subnet."""
    found = _UNRESOLVED.findall(daemons.text("bgpd", show_bgp(vrf, "nexthop")))
    return {address: "Must be Connected" in details for address, details in found}


def clear_session(daemons: Daemons, vrf: str, neighbor: str) -> None:
    daemons.text("bgpd", f"clear bgp vrf {vrf} {neighbor}" if vrf else f"clear bgp {neighbor}")


def lacks_policy(settings: Json, way: str) -> bool:
    return f"{way}boundEbgpRequiresPolicy" in settings


def prepare_bgp(daemons: Daemons) -> None:
    """Send the queries of `read_bgp` in advance, so that bgpd prepares its answers meanwhile."""
    for command in (*_TABLES, _NEIGHBORS):
        daemons.ask_ahead("bgpd", show_bgp("", command))


def read_bgp(daemons: Daemons, vrf: str = "") -> BgpState | None:
    tables = [daemons.json("bgpd", show_bgp(vrf, command)) for command in _TABLES]
    if "localAS" not in tables[0]:
        return None
    entries = read_neighbors(daemons, vrf)
    neighbors = tuple(parse_neighbor(name, entry) for name, entry in entries.items())
    advertised = {each.name: list(_originated_defaults(entries[each.name])) for each in neighbors if each.established}
    paths: dict[str, tuple[BgpPath, ...]] = {}
    for table in tables:
        for prefix, entry in table.get("routes", {}).items():
            header, listed = _header_and_paths(entry)
            if listed:
                paths[prefix] = tuple(map(parse_path, listed))
            # With add-path on any neighbour, each path has its own list.
            for each in (header,) if "advertisedTo" in header else listed:
                for name in each.get("advertisedTo", _NOTHING).keys() & advertised.keys():
                    advertised[name].append(prefix)
    sent = {name: tuple(dict.fromkeys(prefixes)) for name, prefixes in advertised.items()}
    asn, router_id = _asn(tables[0]["localAS"]), tables[0]["routerId"]
    return BgpState(asn, router_id, neighbors, paths, sent, profile=_profile(daemons), has_details=True)


def _profile(daemons: Daemons) -> str:
    given = _PROFILE.findall(Path(f"/proc/{daemons.process('bgpd')}/cmdline").read_bytes())
    return given[-1].decode() if given else ""


def _originated_defaults(entry: Json) -> Iterator[str]:
    """`default-originate` sends a route that is in no table."""
    return (_DEFAULT_ROUTES[version] for version, settings in families(entry).items() if settings.get("defaultSent"))


def _header_and_paths(entry: Json | list[Json]) -> tuple[Json, list[Json]]:
    if isinstance(entry, dict):
        return entry, entry.get("paths", [])
    return next((each for each in entry if "prefix" in each), {}), [each for each in entry if "peer" in each]


def parse_path(path: Json) -> BgpPath:
    """This runs for up to a million paths, so it leaves as much as it can to the cached functions below."""
    get, peer = path.get, path["peer"]
    selection = get("bestpath", _NOTHING)
    best = bool(selection.get("overall"))
    hops = get("nexthops") or [_NOTHING]
    used = [hop for hop in hops if hop.get("used")] or hops
    aspath, extended = get("aspath", _NOTHING), get("extendedCommunity", _NOTHING).get("string")
    as_path = [asn for segment in aspath.get("segments", ()) for asn in segment["list"]]
    plain = len(as_path) == aspath.get("length", 0) and "{" not in aspath.get("string", "")
    return BgpPath(
        neighbor=peer.get("interface") or (None if peer["peerId"] in _OWN_PEER else peer["peerId"]),
        valid=bool(get("valid")),
        best=best,
        multipath=best or bool(get("multipath")),
        aggregate=bool(get("aggregated")),
        stale=bool(get("stale")),
        origin=get("origin", "incomplete").lower(),
        as_path=_as_path(*as_path),
        communities=_words(get("community", _NOTHING).get("string"), get("largeCommunity", _NOTHING).get("string")),
        local_preference=get("locPrf"),
        med=get("metric"),
        bandwidth=_bandwidth(get("extendedIpv6Community", _NOTHING).get("string"), extended),
        next_hop=used[0].get("ip"),
        metrics=_metrics(get("weight", 0), aspath.get("length", 0), hops[0].get("metric", 0)),
        extended_communities=_targets_and_sites(extended),
        won_by=selection.get("selectionReason"),
        details=None if plain and _DETAILS.isdisjoint(path) else _details(path, plain),
    )


def _details(path: Json, plain_as_path: bool) -> PathDetails:
    leaked = path.get("nhVrfName")
    return PathDetails(
        as_path=None if plain_as_path else path["aspath"]["string"],
        originator_id=path.get("originatorId"),
        cluster_list=tuple(path.get("clusterList", _NOTHING).get("list", ())),
        tag=path.get("tag", 0),
        from_network=bool(path.get("sourced") and path.get("local")),
        dampened=bool(path.get("dampeningSuppressed")),
        only_to_customer=path.get("otc"),
        path_id=path.get("addpathRxId", 0),
        sent_to=tuple(path["advertisedTo"]) if "advertisedTo" in path else None,
        from_vrf="" if leaked == "default" else leaked,
        from_rd=None if leaked else path.get("importedFrom"),
    )


@lru_cache(maxsize=1 << 10)
def _metrics(weight: int, length: int, igp_metric: int) -> tuple[int, int, int]:
    return weight, length, igp_metric


@lru_cache(maxsize=1 << 12)
def _targets_and_sites(communities: str | None) -> tuple[str, ...]:
    return tuple(_TARGET_OR_SITE.findall(communities or ""))


@lru_cache(maxsize=1 << 14)
def _as_path(*asns: int | str) -> tuple[int, ...]:
    return tuple(map(_asn, asns))


@lru_cache(maxsize=1 << 12)
def _words(*texts: str | None) -> tuple[str, ...]:
    return tuple(" ".join(filter(None, texts)).split())


@lru_cache(maxsize=1 << 12)
def _bandwidth(*communities: str | None) -> int | None:
    found = _BANDWIDTH.search(" ".join(filter(None, communities)))
    return int(found[1]) * 8 if found else None


def _asn(value: int | str) -> int:
    """FRR 9 and later show an ASN as it was configured, which may be dotted."""
    return value if isinstance(value, int) else parse_asn(value) or 0


def has_stale_paths(daemons: Daemons, vrfs: Iterable[str], evpn: bool) -> bool:
    if any(path.get("stale") for vrf in vrfs for _, path in _paths(daemons, vrf)):
        return True
    return evpn and bool(_STALE.search(daemons.text("bgpd", "show bgp l2vpn evpn route json")))


def suppressed_for_s(daemons: Daemons, vrfs: Iterable[str]) -> list[float]:
    """For each path that flap dampening suppresses, bgpd's estimate of the seconds until it is used again."""
    paths = (path for vrf in vrfs for _, path in _paths(daemons, vrf, "dampening dampened-paths"))
    return [path.get("reuseTimerMsecs", 0) / 1000 for path in paths]


def penalised_prefixes(daemons: Daemons, vrf: str = "") -> tuple[str, ...]:
    return tuple(dict.fromkeys(prefix for prefix, _ in _paths(daemons, vrf, "dampening flap-statistics")))


def _paths(daemons: Daemons, vrf: str, selection: str = "") -> Iterator[tuple[str, Json]]:
    for version in FAMILIES.values():
        table = daemons.json("bgpd", show_bgp(vrf, f"ipv{version} unicast {selection}".strip()))
        yield from ((prefix, path) for prefix, paths in table.get("routes", {}).items() for path in paths)
