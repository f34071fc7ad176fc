"""The defaults and known bugs that differ between FRR releases, and how to tell that one affects a router."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from ipaddress import ip_address, ip_network
from typing import Literal

from ...model.bgp import BgpPath, BgpState
from ...model.evpn import EvpnPath
from ...model.kernel import MAIN_TABLE, HopGroup, Interface, KernelState
from ...model.layer2 import NeighborEntry, VxlanEntry
from ...model.recording import Snapshot
from .config import FrrConfig, Statement, parse_asn
from .references import references
from .releases import Span, Version
from .routers import advertised, bgp_of, cite, config_of, evpn_of, router_of
from .sessions import Session

_BEYOND_THE_LINK = ("ebgp-multihop", "disable-connected-check", "ttl-security")
_CLASS_E = re.compile(r"2[45]\d(\.\d+){3}")
_NOT_ZEBRAS = ("kernel", "boot", "ra")


@dataclass(frozen=True)
class RouterStep:
    """One router at one step."""

    node: str
    snapshot: Snapshot
    previous: Snapshot | None
    sessions: Iterable[Session]
    ran_with_it: bool
    """Whether the release that ran behaves as the difference describes."""
    saved_by: Version | None
    vrf: str = ""

    @property
    def config(self) -> FrrConfig:
        return config_of(self.snapshot, self.node, self.vrf)

    @property
    def kernel(self) -> KernelState:
        return self.snapshot.nodes[self.node].kernel

    @property
    def bgp(self) -> BgpState | None:
        return bgp_of(self.snapshot, self.node, self.vrf)

    @property
    def paths(self) -> dict[str, tuple[BgpPath, ...]]:
        return self.bgp.paths if self.bgp else {}

    @property
    def routes(self) -> Iterator[tuple[str, HopGroup]]:
        return self.kernel.table_of(self.vrf).routes()

    @property
    def evpn_paths(self) -> Iterator[EvpnPath]:
        evpn = None if self.vrf else evpn_of(self.snapshot, self.node)
        return (path for route in (evpn.routes if evpn else ()) for path in route.paths)

    def cite(self, line: Statement) -> str:
        return cite(self.snapshot, self.node, line)

    def keeps_defaults_before(self, version: Version) -> bool:
        """FRR gives some defaults by the config's `frr version` line, whichever release reads it."""
        return (self.saved_by or version) < version


@dataclass(frozen=True)
class ReleaseDifference:
    spans: tuple[Span, ...]
    behaviour: str
    """What those releases do, and the others do not."""
    evidence: Callable[[RouterStep], Iterator[str]]
    changes: Literal["sessions", "vnis", "routes", "weights"] = "routes"
    """What it can change. Changed sessions and VNIs also change routes, and changed routes also change weights."""

    def holds_in(self, version: Version) -> bool:
        return any(version in span for span in self.spans)


def _foreign_first_as(step: RouterStep) -> Iterator[str]:
    config, bgp = step.config, step.bgp
    if not bgp or step.keeps_defaults_before((9, 1)) or config.bgp.find("no", "bgp", "enforce-first-as"):
        return
    members = {parse_asn(word) for line in config.bgp.find("bgp", "confederation", "peers") for word in line.words}
    firsts = {
        (path.neighbor, path.as_path[:1]) for paths in step.paths.values() for path in paths if not path.is_imported
    }
    firsts |= {(path.neighbor, path.as_path[:1]) for path in step.evpn_paths}
    for session in step.sessions:
        name, asn = session.neighbor.name, session.neighbor.remote_asn
        local = config.neighbor_setting(name, "local-as")
        own = parse_asn(local.after("local-as") or "") if local else bgp.asn
        if not session.neighbor.established or asn in {own, *members} or _sets(config, name, "enforce-first-as"):
            continue
        rewritten = local or (config.find("set", "as-path") and _filters_inbound(config, name))
        if step.ran_with_it or rewritten:
            yield from _sent_without_own_as(step.snapshot, session)
        elif any(sender == name and first != (asn,) for sender, first in firsts):
            yield f"{step.node} has routes from {session.peer or name} whose AS path does not begin with {asn}"


def _sets(config: FrrConfig, neighbor: str, keyword: str) -> bool:
    """Whether the config turns a neighbour's setting either on or off."""
    names = {neighbor, *(line.after("peer-group") for line in config.neighbors.get(neighbor, ()))}
    lines = (*config.bgp.find("neighbor"), *config.bgp.find("no", "neighbor"))
    return any(line.words[-1] == keyword and line.after("neighbor") in names for line in lines)


def _filters_inbound(config: FrrConfig, neighbor: str) -> bool:
    return any("route-map" in line.words and line.words[-1] == "in" for line in config.neighbors.get(neighbor, ()))


def _sent_without_own_as(snapshot: Snapshot, session: Session) -> Iterator[str]:
    """Looks for the evidence at the sender, because the receiver may have dropped or rewritten the paths."""
    bgp = bgp_of(snapshot, session.peer, session.peer_vrf)
    if not (bgp and session.peer and session.mirror):
        return
    sent = advertised(snapshot, Session(session.peer, session.mirror, vrf=session.peer_vrf))
    unicast = [path.as_path for prefix in sent for path in bgp.paths.get(prefix, ()) if path.best]
    evpn = evpn_of(snapshot, session.peer) if session.mirror.evpn_negotiated else None
    routes = (route for route in (evpn.routes if evpn else ()) if session.mirror.name in route.sent_to)
    overlay = [path.as_path for route in routes for path in route.paths if path.best]
    for line in config_of(snapshot, session.peer, session.peer_vrf).neighbors.get(session.mirror.name, ()):
        paths = overlay if line.in_evpn else unicast
        relays = any(path[:1] not in ((), (session.neighbor.remote_asn,)) for path in paths)
        unchanged = line.words[2] == "attribute-unchanged" and (not line.words[3:] or "as-path" in line.words)
        if (unchanged and relays) or (line.words[2] == "route-server-client" and paths):
            yield f"{session.peer} leaves its own AS out of its paths: {cite(snapshot, session.peer, line)}"


def _next_hop_behind_default(step: RouterStep) -> Iterator[str]:
    config = step.config
    if any(line.words[2:] != ("traditional",) for line in config.find("frr", "defaults")):
        return
    others = {number for vrf, number in (step.kernel.vrfs | {"": MAIN_TABLE}).items() if vrf != step.vrf}
    prefixes = {
        prefix for number, table in step.kernel.tables.items() if number not in others for prefix in table.prefixes
    }
    for version, word, default in ((4, "ip", "0.0.0.0/0"), (6, "ipv6", "::/0")):
        setting = word, "nht", "resolve-via-default"
        if config.find(*setting) or config.find("no", *setting):
            continue
        if any(group.hops for group in step.kernel.routes_to(default, step.vrf)):
            for address in sorted(_tracked_addresses(step, word, default)):
                if _is_outside(address, version, prefixes):
                    yield f"only the default route of {step.node} leads to {address}"


def _tracked_addresses(step: RouterStep, word: str, default: str) -> set[str]:
    """The addresses that zebra resolves recursively. The default route cannot be resolved through itself."""
    config, bgp = step.config, step.bgp
    distant = {
        neighbor.name
        for neighbor in (bgp.neighbors if bgp else ())
        if (bgp and neighbor.remote_asn == bgp.asn)
        or any(config.neighbor_setting(neighbor.name, keyword) for keyword in _BEYOND_THE_LINK)
    }
    learnt = (
        path for prefix, paths in step.paths.items() if prefix != default for path in paths if not path.is_imported
    )
    statics = [
        line.words[3:] if "/" in line.text else line.words[4:]  # After the prefix, or after an address and a mask.
        for line in config.find(word, "route")
        if (line.vrf or "") == step.vrf and line.after("route") not in (default, "0.0.0.0")
    ]
    return {
        *distant,
        *(path.next_hop for path in learnt if path.next_hop and path.neighbor in distant),
        *(path.next_hop for path in step.evpn_paths if path.neighbor),
        *(words[0] for words in statics if words and step.kernel.interfaces.keys().isdisjoint(words[1:2])),
    }


def _is_outside(text: str, version: int, prefixes: set[str]) -> bool:
    """Whether it is an address of this family, in none of the prefixes other than a default route."""
    try:
        address = ip_address(text)
    except ValueError:
        return False
    if address.version != version or address.is_link_local or address.is_unspecified:
        return False
    lengths = range(1, address.max_prefixlen + 1)
    return not any(str(ip_network((address, length), strict=False)) in prefixes for length in lengths)


def _class_e_next_hop(step: RouterStep) -> Iterator[str]:
    if not step.config.find("allow-reserved-ranges"):
        for neighbor in (session.neighbor for session in step.sessions if session.neighbor.established):
            if 4 in neighbor.negotiated and _CLASS_E.fullmatch(neighbor.address or ""):
                yield f"{step.node} has the neighbour {neighbor.address}"


def _as_set(step: RouterStep) -> Iterator[str]:
    bgp = step.config.bgp
    if not (bgp.find("bgp", "reject-as-sets") or bgp.find("no", "bgp", "reject-as-sets")):
        yield from (step.cite(line) for line in bgp.find("aggregate-address") if "as-set" in line.words)


def _zero_community(step: RouterStep) -> Iterator[str]:
    if step.vrf:  # All VRFs share the lists.
        return
    used = {each.name for each in references(step.config) if each.kind == "bgp community-list"}
    for line in step.config.find("bgp", "community-list"):
        if "0:0" in line.words and "expanded" not in line.words and used.intersection(line.words[2:4]):
            yield step.cite(line)


def _restart_after_silence(step: RouterStep) -> Iterator[str]:
    bgp = step.config.bgp
    stated = bgp.find("bgp", "graceful-restart", "notification") + bgp.find("no", "bgp", "graceful-restart")
    if stated or step.keeps_defaults_before((8, 3)):
        return
    if any(drop.port.node == step.node for drop in step.snapshot.conditions.drops):
        yield from (step.cite(line) for line in bgp.find("bgp", "graceful-restart") if not line.words[2:])


def unresolved_vteps(
    interfaces: Mapping[str, Interface], groups: Iterable[HopGroup], entries: Iterable[object]
) -> set[tuple[str, str]]:
    """Each SVI of a layer 3 VNI with a VTEP that routes use, although `entries` lack that VTEP's router MAC."""
    tunnels: dict[tuple[str | None, int], set[str]] = defaultdict(set)
    for each in (each for each in interfaces.values() if each.vxlan and each.master and each.up):
        for vlan in (each.bridging.vlans if each.bridging else ()) or (0,):
            tunnels[each.master, vlan].add(each.name)
    svis = {
        name: tunnels[place]
        for name, each in interfaces.items()
        if (place := (each.parent or name, each.vlan or 0)) in tunnels and not each.has_subnet
    }
    if not svis:
        return set()
    known = list(entries)
    macs = {(each.interface, each.mac) for each in known if isinstance(each, VxlanEntry)}
    resolved = {
        (each.interface, each.address)
        for each in known
        if isinstance(each, NeighborEntry)
        and any((tunnel, each.mac) in macs for tunnel in svis.get(each.interface, ()))
    }
    used = {(hop.interface, hop.gateway) for group in groups if group.protocol == "bgp" for hop in group.hops}
    return {(svi, vtep) for svi, vtep in used - resolved if svi in svis and vtep and not ip_address(vtep).is_link_local}


def lost_router_macs(kernel: KernelState) -> Iterator[str]:
    groups = (group for table in kernel.tables.values() for group in table.groups)
    for _, vtep in sorted(unresolved_vteps(kernel.interfaces, groups, (*kernel.vxlan_fdb, *kernel.evpn_neighbors))):
        yield f"has routes through the VTEP {vtep}, and no entry for that VTEP's router MAC"


def _lost_router_mac(step: RouterStep) -> Iterator[str]:
    return (f"{step.node} {each}" for each in lost_router_macs(step.kernel) if step.ran_with_it)


def _repaired_link(step: RouterStep) -> Iterator[str]:
    router = router_of(step.snapshot, step.node, step.vrf)
    if not router or step.config.find("no", "zebra", "nexthop", "kernel", "enable"):
        return
    routes = ((prefix, group) for prefix, group in step.routes if group.protocol not in _NOT_ZEBRAS)
    if step.ran_with_it:
        if unsynced := set(router.unsynced):
            stale = (prefix for prefix, group in routes if prefix in unsynced and group.hops)
            yield from (f"the kernel of {step.node} has other next hops for {each} than FRR shows" for each in stale)
    elif step.previous and (before := step.previous.nodes.get(step.node)):
        down = {name for name, interface in before.kernel.interfaces.items() if not interface.carrier}
        for _, group in routes if down else ():
            ports = (hop.interface for hop in group.hops if group.hops[1:] and hop.interface in down)
            yield from (f"{step.node}:{port} has come back, and is one of several next hops" for port in ports)


def _non_transitive_bandwidth(step: RouterStep) -> Iterator[str]:
    for session in step.sessions:
        config = config_of(step.snapshot, session.peer, session.peer_vrf)
        lines = [line for line in config.find("set", "extcommunity", "bandwidth") if "non-transitive" in line.words]
        if lines and session.mirror:
            own = config.neighbors.get(session.mirror.name, [])
            uses = (each for each in references(config_of(step.snapshot, session.peer)) if each.kind == "route-map")
            maps = {each.name for each in uses if each.statement in own or not each.statement.starts("neighbor")}
            lines = [line for line in lines if maps.intersection(line.block[1:2])]
        if lines and any(path.neighbor == session.neighbor.name for path in _weighted_paths(step)):
            yield cite(step.snapshot, session.peer or "", lines[0])


def _recursive_weights(step: RouterStep) -> Iterator[str]:
    hops = {path.next_hop for path in _weighted_paths(step) if path.next_hop and not path.is_imported}
    connected = {prefix for prefix, group in step.routes if group.protocol == "kernel"} if hops else set()
    for hop in sorted(hops):
        if _is_outside(hop, 6 if ":" in hop else 4, connected):
            yield f"{step.node} weighs paths by bandwidth, and their next hop {hop} is not on a link of its own"


def _weighted_paths(step: RouterStep) -> Iterator[BgpPath]:
    """The paths in use of those routes whose paths have unequal bandwidths."""
    if step.config.bandwidth_mode != "ignore":
        for paths in step.paths.values():
            used = [path for path in paths if path.best or path.multipath]
            if len({path.bandwidth for path in used}) > 1:
                yield from (path for path in used if path.bandwidth is not None)


def _one_device_for_all_vnis(step: RouterStep) -> Iterator[str]:
    for each in _evpn_devices(step):
        if each.vxlan and not each.vxlan.vni:
            yield f"{step.node}:{each.name} is an `external` VXLAN device"


def _ipv6_vtep(step: RouterStep) -> Iterator[str]:
    for each in _evpn_devices(step):
        if each.vxlan and ":" in each.vxlan.local:
            yield f"{step.node}:{each.name} has the local address {each.vxlan.local}"


def _evpn_devices(step: RouterStep) -> Iterable[Interface]:
    return step.kernel.interfaces.values() if step.config.evpn.find("advertise-all-vni") else ()


LOSES_ROUTER_MACS = ReleaseDifference(
    (Span((8, 4), (8, 4, 5)), Span((8, 5), (8, 5, 3)), Span((9, 0), (9, 0, 1))),
    "deletes a VTEP's router MAC when the best path of an EVPN route changes",
    _lost_router_mac,
)

DIFFERENCES = (
    ReleaseDifference(
        (Span((10, 0)),),
        "drops an eBGP route whose AS path does not begin with the neighbour's AS (`enforce-first-as`)",
        _foreign_first_as,
    ),
    ReleaseDifference(
        (Span((9, 1)),),
        "resolves next hops through the default route under the traditional profile (`nht resolve-via-default`)",
        _next_hop_behind_default,
        "sessions",
    ),
    ReleaseDifference(
        (Span(until=(10, 3, 2)),),
        "drops a BGP route whose next hop is in 240.0.0.0/4 (`allow-reserved-ranges`)",
        _class_e_next_hop,
    ),
    ReleaseDifference((Span((10, 5)),), "neither makes nor accepts AS sets (`bgp reject-as-sets`)", _as_set),
    ReleaseDifference((Span(until=(9, 1)),), "lets 0:0 in a community list match every route", _zero_community),
    ReleaseDifference(
        (Span((8, 3)),),
        "keeps a restarting neighbour's routes when its hold timer expires (`bgp graceful-restart notification`)",
        _restart_after_silence,
    ),
    LOSES_ROUTER_MACS,
    ReleaseDifference(
        (Span(until=(8, 5, 5)),), "leaves a repaired link out of the kernel's next-hop groups", _repaired_link
    ),
    ReleaseDifference(
        (Span((10, 3), (10, 3, 4)), Span((10, 4), (10, 4, 3)), Span((10, 5), (10, 5, 2))),
        "leaves a non-transitive link bandwidth out of the weights",
        _non_transitive_bandwidth,
        "weights",
    ),
    ReleaseDifference(
        (Span(until=(10, 2)),), "loses the weights of recursive next hops", _recursive_weights, "weights"
    ),
    ReleaseDifference(
        (Span((9, 0)),), "can run EVPN on one VXLAN device for all VNIs", _one_device_for_all_vnis, "vnis"
    ),
    ReleaseDifference((Span((10, 6)),), "can run EVPN between IPv6 VTEPs", _ipv6_vtep, "vnis"),
)
