"""Reading the EVPN RIB from bgpd, and VNIs and Ethernet segments from both bgpd and zebra."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace

from ...model.bgp import BgpPath, PathDetails, Paths
from ...model.evpn import (
    AUTO_DISCOVERY,
    MAC_IP,
    PREFIX,
    SEGMENT,
    EthernetSegment,
    EvpnPath,
    EvpnRoute,
    EvpnState,
    Vni,
    unmapped,
)
from .bgp import Json
from .daemons import Daemons
from .tables import parse_path

_FIELD = re.compile(r"\[([^\]]*)\]")
_ROUTER_MAC = re.compile(r"\bRmac:(\S+)")
_NOTHING = ("", "None", "none", "unknown", "Unknown", "0.0.0.0", "00:00:00:00:00:00")


def read_evpn(daemons: Daemons, running: Collection[str]) -> EvpnState:
    """`running` has bgpd only if that has an instance."""
    vnis = _zebra_vnis(daemons) if "zebra" in running else {}
    segments = tuple(_segments(daemons)) if vnis else ()
    if "bgpd" not in running:
        return EvpnState(vnis=vnis, segments=segments)
    listed = daemons.json("bgpd", "show bgp l2vpn evpn vni")
    _add_bgp_view(daemons, vnis, [entry for entry in listed.values() if isinstance(entry, dict)])
    enabled = listed.get("advertiseAllVnis") == "Enabled"
    return EvpnState(enabled, tuple(_routes(daemons)), dict(sorted(vnis.items())), segments)


def _value(entry: Json, *keys: str) -> str:
    """The first of these keys that has a value. Releases name them differently, and have many words for none."""
    return next((entry[key] for key in keys if entry.get(key, "") not in _NOTHING), "")


def _zebra_vnis(daemons: Daemons) -> dict[int, Vni]:
    """Without `advertise-all-vni`, zebra lists only the L3VNIs, and only by VRF."""
    owned = daemons.json("zebra", "show vrf vni").get("vrfs", ())
    entries = {each["vni"]: {**each, "type": "L3"} for each in owned if each.get("vni")}
    for each in daemons.json("zebra", "show evpn vni detail"):
        entries[each["vni"]] = entries.get(each["vni"], {}) | each
    next_hops = daemons.json("zebra", "show evpn next-hops vni all") if owned else {}
    return {number: _zebra_vni(entry, next_hops.get(str(number), {})) for number, entry in entries.items()}


def _zebra_vni(entry: Json, next_hops: Json) -> Vni:
    # FRR 8.4 lists the VTEPs under the key that later releases use for their number.
    flooded = (each for key in ("remoteVteps", "numRemoteVteps") if isinstance(each := entry.get(key), list))
    vteps = {each["ip"] if isinstance(each, dict) else each for each in next(flooded, ())}
    vteps |= {unmapped(each["nexthopIp"]) for each in next_hops.values() if isinstance(each, dict)}
    vrf = _value(entry, "tenantVrf", "vrf")
    return Vni(
        number=entry["vni"],
        layer=3 if entry["type"] == "L3" else 2,
        vrf="" if vrf == "default" else vrf,
        device=_value(entry, "vxlanInterface", "vxlanIntf"),
        svi=_value(entry, "sviInterface", "sviIntf"),
        up=entry.get("state", "Up") == "Up",
        local_vtep=_value(entry, "vtepIp", "localVtepIp"),
        router_mac=_value(entry, "routerMac"),
        remote_vteps=tuple(sorted(vteps)),
        in_bgp=False,
    )


def _add_bgp_view(daemons: Daemons, vnis: dict[int, Vni], entries: list[Json]) -> None:
    imports = _import_targets(daemons) if entries else {}
    for entry in entries:
        number, layer, live = entry["vni"], 3 if entry["type"] == "L3" else 2, entry["inKernel"] == "True"
        known = vnis.get(number)
        if known and known.layer != layer:  # A `vni` block of bgpd's for what zebra has as an L3VNI.
            continue
        known = known or Vni(number, layer, up=False)
        vnis[number] = replace(
            known,
            # zebra keeps an L2VNI whose device is down, and only tells bgpd to drop it.
            up=known.up and (live or layer == 3),
            in_bgp=live,
            rd=entry["rd"],
            import_targets=tuple(sorted(imports.get(known.vrf if layer == 3 else number) or entry["importRTs"])),
            export_targets=tuple(entry["exportRTs"]),
        )


def _import_targets(daemons: Daemons) -> dict[int | str, list[str]]:
    """By L2VNI or by VRF. Only these two tables show which targets match any ASN."""
    targets: dict[int | str, list[str]] = defaultdict(list)
    for table, key in (("import-rt", "vnis"), ("vrf-import-rt", "vrfs")):
        for target, entry in daemons.json("bgpd", f"show bgp l2vpn evpn {table}").items():
            for importer in entry[key]:
                targets["" if importer == "default" else importer].append(re.sub(r"^0:", "*:", target))
    return targets


def _segments(daemons: Daemons) -> Iterator[EthernetSegment]:
    for entry in daemons.json("zebra", "show evpn es detail"):
        flags = entry.get("flags", ())
        up = "operUp" in flags
        vteps = tuple(sorted(each["vtep"] for each in entry.get("vteps", ())))
        yield EthernetSegment(entry["esi"], _value(entry, "accessPort"), up, up and "nonDF" not in flags, vteps)


def _routes(daemons: Daemons) -> Iterator[EvpnRoute]:
    for rd, table in daemons.json("bgpd", "show bgp l2vpn evpn route detail").items():
        for name, entry in table.items() if isinstance(table, dict) else ():
            if isinstance(entry, dict) and (listed := [path for each in entry["paths"] for path in each]):
                sent_to = {peer: None for each in (entry, *listed) for peer in each.get("advertisedTo", ())}
                yield parse_route(name, rd, tuple(map(_path, listed)), tuple(sent_to))


def parse_route(name: str, rd: str, paths: tuple[EvpnPath, ...] = (), sent_to: tuple[str, ...] = ()) -> EvpnRoute:
    """From FRR's name for it, such as `[5]:[0]:[24]:[10.1.1.0]`."""
    number, *fields = _FIELD.findall(name)
    route = EvpnRoute(int(number), rd, paths, sent_to=sent_to)
    if route.type == AUTO_DISCOVERY:
        return replace(route, esi=fields[1])
    if route.type == MAC_IP:
        return replace(route, mac=fields[2], address="".join(fields[4:5]))
    if route.type == PREFIX:
        return replace(route, prefix=f"{fields[2]}/{fields[1]}")
    return replace(route, address=fields[-1], esi=fields[0] if route.type == SEGMENT else "")


def _path(entry: Json) -> EvpnPath:
    path = parse_path(entry)
    router_mac = _ROUTER_MAC.search(entry.get("extendedCommunity", {}).get("string", ""))
    return EvpnPath(
        neighbor=path.neighbor,
        next_hop=path.next_hop or "",
        vnis=tuple(int(each) for each in re.findall(r"\d+", str(entry.get("vni", ""))) if int(each)),
        route_targets=tuple(each.removeprefix("RT:") for each in path.extended_communities if each.startswith("RT:")),
        router_mac=router_mac[1] if router_mac else "",
        esi=entry.get("esi", ""),
        valid=path.valid,
        best=path.best,
        stale=path.stale,
        as_path=path.as_path,
        communities=path.communities,
        bandwidth=path.bandwidth,
    )


class Imports:
    """Tells which paths of a VRF came from EVPN. FRR 8.4 does not say so in JSON."""

    def __init__(self, evpn: EvpnState) -> None:
        self._rds: dict[tuple[str, str | None, str], list[tuple[str, EvpnPath]]] = defaultdict(list)
        for route in (route for route in evpn.routes if route.type in (MAC_IP, PREFIX)):
            prefix = route.prefix or f"{route.address}/{128 if ':' in route.address else 32}"
            for path in (path for path in route.paths if path.neighbor):
                self._rds[prefix, path.neighbor, path.next_hop].append((route.rd, path))

    def marked(self, paths: Paths) -> Paths:
        return {prefix: tuple(self._marked(prefix, path) for path in own) for prefix, own in paths.items()}

    def _marked(self, prefix: str, path: BgpPath) -> BgpPath:
        details = path.details or PathDetails()
        if details.from_rd or details.from_vrf is not None:
            return path
        for rd, source in self._rds.get((prefix, path.neighbor, unmapped(path.next_hop)), ()):
            if source.route_targets and all(f"RT:{each}" in path.extended_communities for each in source.route_targets):
                return replace(path, details=replace(details, from_rd=rd))
        return path
