"""Reading BGP neighbours from bgpd's JSON, in the forms of FRR 8 to 10."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...model.bgp import BgpNeighbor, BgpState
from .daemons import Daemons
from .tables import BgpTable, as_number, show_bgp

Json = dict[str, Any]

FAMILIES = {"ipv4Unicast": 4, "ipv6Unicast": 6}
EVPN_FAMILY = "l2VpnEvpn"
_DEFAULT_ROUTES = {4: "0.0.0.0/0", 6: "::/0"}
_PROFILE = re.compile(rb"\0(?:-F\0?|--profile[=\0])(\w+)")
_LOG_PREFIX = re.compile(r"^.*?\[\w{5}-\w{5}\](?:\[EC \d+\])? *")
_UNRESOLVED = re.compile(r"^ ([\da-f.:]+)\S* invalid.*((?:\n  .*)*)", re.MULTILINE)
_STALE = re.compile(r'"stale": *true')
_NEIGHBORS = "neighbors json"
_TABLE_VERSION = re.compile(r'"tableVersion": *(\d+)')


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
        remote_asn=as_number(entry.get("remoteAs", 0)) or None,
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


def unresolved_next_hops(daemons: Daemons, bgp: BgpState, vrf: str, has_invalid_paths: bool) -> dict[str, bool]:
    """bgpd is asked only if a neighbour is down or a learned path is invalid."""
    if all(each.established for each in bgp.neighbors) and not has_invalid_paths:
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


def table_versions(daemons: Daemons) -> list[str]:
    """Numbers that move whenever a route of the default VRF is selected anew."""
    return _TABLE_VERSION.findall(daemons.text("bgpd", "show bgp summary json"))


def traffic_so_far(entry: Json) -> tuple[object, ...]:
    """A neighbour's counters that move whenever it sends or is sent a route, or loses its routes."""
    counts = (count for kind, count in entry["messageStats"].items() if kind.startswith(("updates", "routeRefresh")))
    held = (each.get("acceptedPrefixCounter") for each in families(entry).values())
    return entry["bgpState"], entry["connectionsEstablished"], entry["connectionsDropped"], *counts, *held


def bgp_state(daemons: Daemons, table: BgpTable, entries: dict[str, Json]) -> BgpState:
    """Without its paths. `entries` are its neighbours."""
    neighbors = tuple(parse_neighbor(name, entry) for name, entry in entries.items())
    sent = {
        each.name: tuple(dict.fromkeys((*_originated_defaults(entries[each.name]), *table.sent.get(each.name, ()))))
        for each in neighbors
        if each.established
    }
    return BgpState(table.asn, table.router_id, neighbors, {}, sent, profile=_profile(daemons), has_details=True)


def _profile(daemons: Daemons) -> str:
    given = _PROFILE.findall(Path(f"/proc/{daemons.process('bgpd')}/cmdline").read_bytes())
    return given[-1].decode() if given else ""


def _originated_defaults(entry: Json) -> Iterator[str]:
    """`default-originate` sends a route that is in no table."""
    return (_DEFAULT_ROUTES[version] for version, settings in families(entry).items() if settings.get("defaultSent"))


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
