"""`restoration`: once every fault is undone, the lab forwards as it did at the baseline."""

from collections import Counter
from collections.abc import Callable, Container, Iterator
from dataclasses import fields
from functools import cached_property, partial
from ipaddress import ip_interface, ip_network

from ..analysis.frr.ties import other_ways_in
from ..common.text import counted, listed
from ..model.kernel import HopGroup, Interface, KernelState, NextHop
from ..model.layer2 import FLOOD_MAC, Vtep
from ..model.recording import Conditions, Snapshot
from ..model.result import Finding, Severity
from . import registry
from .context import StepContext, Verdict

_SETTINGS = {
    "kind": "kind",
    "master": "bridge, bond or VRF",
    "parent": "parent",
    "vlan": "VLAN ID",
    "table": "routing table",
    "bond_mode": "bond mode",
    "bond_hash": "hash policy",
    "vlan_aware": "VLAN filtering",
    "bridging": "VLANs or bridge port settings",
    "vxlan": "VXLAN settings",
}
_IsTied = Callable[[str, str], bool]


@registry.check("restoration", codes=["not-restored"])
def check_restoration(context: StepContext) -> Verdict:
    if context.is_baseline:
        return Verdict(0, "this is the baseline")
    if _unordered(context.snapshot.conditions) != _unordered(context.baseline.conditions):
        return Verdict(0, "the lab is not back at its baseline")
    before, now = context.baseline.nodes, context.snapshot.nodes
    nodes = [name for name in before if name in now]
    learned = _LearnedHosts(context.baseline)
    changes = [
        (name, *each)
        for name in nodes
        for each in _changes(before[name].kernel, now[name].kernel, learned, partial(_is_tied, context, name))
    ]
    if not context.record.step.action:
        # An address that was added by hand has joined the intent, and the other checks judge its routes.
        added = _addressed(context.snapshot) - _addressed(context.baseline) if changes else set()
        changes = [change for change in changes if change[1] not in added]
    routed = sum(_has_routes(before[name].kernel) for name in nodes)
    findings = (_finding(context, changes),) if changes else ()
    return Verdict(routed, f"{counted(routed, 'node')} with routes compared", findings)


class _LearnedHosts:
    """The host routes that EVPN makes from ARP and ND entries. They come and go with traffic."""

    def __init__(self, baseline: Snapshot) -> None:
        self._baseline = baseline

    def __contains__(self, prefix: object) -> bool:
        host = ip_network(str(prefix))
        if host.prefixlen < host.max_prefixlen:
            return False
        lengths = (length for version, length in self._lengths if version == host.version)
        return any(str(host.supernet(new_prefix=length)) in self._subnets for length in lengths)

    @cached_property
    def _subnets(self) -> set[str]:
        """The subnets of the bridges that have a VXLAN port, and of the devices on top of those."""
        subnets = set()
        for interfaces in (node.kernel.interfaces for node in self._baseline.nodes.values()):
            bridges = {each.master for each in interfaces.values() if each.vxlan}
            for interface in interfaces.values():
                lower = interface
                while lower.kind in ("vlan", "macvlan") and lower.parent in interfaces:
                    lower = interfaces[lower.parent]
                if lower.name in bridges:
                    subnets |= {str(ip_interface(address).network) for address in interface.addresses}
        return subnets

    @cached_property
    def _lengths(self) -> set[tuple[int, int]]:
        return {(subnet.version, subnet.prefixlen) for subnet in map(ip_network, self._subnets)}


def _is_tied(context: StepContext, node: str, prefix: str, vrf: str) -> bool:
    """Whether timing decides, both at the baseline and now, in which VNI a route's traffic goes to its VTEP."""
    return all(other_ways_in(each, node, prefix, vrf) for each in (context.baseline, context.snapshot))


def _addressed(snapshot: Snapshot) -> set[str]:
    """The prefixes of the routes that come with addresses."""
    tables = (table for node in snapshot.nodes.values() for table in node.kernel.tables.values())
    return {prefix for table in tables for prefix, group in table.routes() if group.protocol == "kernel"}


def _has_routes(kernel: KernelState) -> bool:
    """Whether it has any route beyond its connected ones."""
    return any(group.protocol != "kernel" for table in kernel.tables.values() for group in table.groups)


def _unordered(conditions: Conditions) -> list[set[object]]:
    return [set(getattr(conditions, field.name)) for field in fields(conditions)]


def _finding(context: StepContext, changes: list[tuple[str, str | None, str]]) -> Finding:
    nodes = tuple(dict.fromkeys(node for node, _, _ in changes))
    more = f", and there are {counted(len(changes) - 1, 'more difference')}" if len(changes) > 1 else ""
    cause = f"on {changes[0][0]}, {changes[0][2]}{more}"
    advice = "look for a route that was not installed again, or a tie that BGP gives to the oldest path"
    if not any(prefix for _, prefix, _ in changes):
        advice = "look for a change that was made by hand, or an `exec` line that acts otherwise on a second boot"
    if unsynced := [node for node in nodes if (router := context.snapshot.nodes[node].router) and router.unsynced]:
        cause += f"; FRR on {listed(unsynced)} shows routes that the kernel does not hold that way"
        advice = (
            "add `no zebra nexthop kernel enable`, or use a newer FRR: 8.4 leaves a repaired link out of its groups"
        )
    return Finding(
        "not-restored",
        Severity.FAILURE,
        nodes,
        f"every fault is undone, but forwarding on {listed(nodes)} differs from the baseline's",
        cause=cause,
        advice=advice,
        prefixes=tuple(dict.fromkeys(prefix for _, prefix, _ in changes if prefix)),
    )


def _changes(
    before: KernelState, now: KernelState, learned: Container[str], is_tied: _IsTied
) -> Iterator[tuple[str | None, str]]:
    """Each difference as a phrase, after the prefix that it concerns, if any."""
    if before.tables != now.tables:
        yield from _route_changes(before, now, learned, is_tied)
    for name, interface in before.interfaces.items():
        if interface.carrier and not (name in now.interfaces and now.interfaces[name].carrier):
            yield None, f"{name} is still down"
        elif name in now.interfaces and (settings := _changed_settings(interface, now.interfaces[name])):
            yield None, f"{name} differs in its {listed(settings)}"
    yield from ((None, phrase) for phrase in (*_bond_changes(before, now), *_tunnel_changes(before, now)))
    if before.rules != now.rules:
        yield None, "the policy rules differ"
    for name in sorted(before.sysctls.keys() & now.sysctls.keys()):
        if before.sysctls[name] != now.sysctls[name]:
            yield None, f"{name} was {before.sysctls[name]} and is {now.sysctls[name]}"


def _route_changes(
    before: KernelState, now: KernelState, learned: Container[str], is_tied: _IsTied
) -> Iterator[tuple[str, str]]:
    old, new = _routes(before), _routes(now)
    vrfs = {table: name for name, table in before.vrfs.items()}
    for key in sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key)):
        prefix, table, _ = key
        groups, vrf = (old.get(key), new.get(key)), vrfs.get(table, "")
        gateways = [{hop.gateway for hop in group.hops} if group else None for group in groups]
        if gateways[0] == gateways[1] and is_tied(prefix, vrf):
            continue
        was, is_now = (_describe_group(group) if group else "not routed" for group in groups)
        if was != is_now and not (all(group.protocol == "bgp" for group in groups if group) and prefix in learned):
            yield prefix, f"{prefix}{f' in the VRF {vrf}' if vrf else ''} was {was} and is {is_now}"


def _routes(kernel: KernelState) -> dict[tuple[str, int, int], HopGroup]:
    """Leave out BGP's route to a connected subnet. zebra may leave one behind it, which no packet takes."""
    routes, connected = {}, set()
    for number, table in kernel.tables.items():
        for prefix, group in table.routes():  # The lowest metric first.
            if group.protocol == "kernel" and not any(hop.dead for hop in group.hops):
                connected.add((prefix, number))
            if group.protocol != "bgp" or (prefix, number) not in connected:
                routes[prefix, number, group.metric] = group
    return routes


def _changed_settings(before: Interface, now: Interface) -> list[str]:
    return [words for name, words in _SETTINGS.items() if getattr(before, name) != getattr(now, name)]


def _bond_changes(before: KernelState, now: KernelState) -> Iterator[str]:
    """Only the number of members counts, because an active-backup bond keeps the one that it changed to."""
    old, new = (
        Counter(each.master for each in kernel.interfaces.values() if each.bond_active) for kernel in (before, now)
    )
    return (
        f"{bond} used {counted(old[bond], 'member')} and uses {new[bond]}" for bond in old if old[bond] != new[bond]
    )


def _tunnel_changes(before: KernelState, now: KernelState) -> Iterator[str]:
    """MAC addresses are not compared. They come and go with traffic, and a device that is made again has a new one."""
    if (before.vxlan_fdb, before.evpn_neighbors) == (now.vxlan_fdb, now.evpn_neighbors):
        return
    old, new = _flood_lists(before), _flood_lists(now)
    for place in sorted(old.keys() | new.keys()):
        if old.get(place) != new.get(place):
            was, is_now = _describe_vteps(old.get(place)), _describe_vteps(new.get(place))
            yield f"{place} flooded to {was} and floods to {is_now}"
    for interface, gateway in sorted(_unresolved_gateways(now) & _resolved_gateways(before)):
        yield f"the next hop {gateway} on {interface} no longer has its EVPN neighbour and FDB entries"


def _flood_lists(kernel: KernelState) -> dict[str, tuple[Vtep, ...]]:
    floods = (entry for entry in kernel.vxlan_fdb if entry.mac == FLOOD_MAC)
    return {f"VNI {each.vni} on {each.interface}" if each.vni else each.interface: each.vteps for each in floods}


def _describe_vteps(vteps: tuple[Vtep, ...] | None) -> str:
    return listed([vtep.address for vtep in vteps]) if vteps else "no VTEP"


def _resolved_gateways(kernel: KernelState) -> set[tuple[str, str]]:
    """The next hops that are themselves the far end of a tunnel, and that EVPN has resolved to it."""
    vteps = {(entry.mac, vtep.address) for entry in kernel.vxlan_fdb for vtep in entry.vteps}
    return {
        (each.interface, each.address)
        for each in kernel.evpn_neighbors
        if (each.mac, each.address.removeprefix("::ffff:")) in vteps
    }


def _unresolved_gateways(kernel: KernelState) -> set[tuple[str, str]]:
    hops = (hop for table in kernel.tables.values() for group in table.groups for hop in group.hops)
    return {(hop.interface, hop.gateway) for hop in hops} - _resolved_gateways(kernel)


def _describe_group(group: HopGroup) -> str:
    if group.type != "unicast":
        return group.type
    return "via " + ", ".join(_describe_hop(hop, weighted=len(group.hops) > 1) for hop in group.hops)


def _describe_hop(hop: NextHop, weighted: bool) -> str:
    # A link-local gateway only names the neighbour on the link, and may change when that restarts.
    named = hop.gateway and not hop.gateway.startswith(("fe80:", "169.254."))
    text = f"{hop.gateway} on {hop.interface}" if named else hop.interface
    text += f" in VNI {hop.vni} to {hop.vtep}" if hop.vtep else ""
    return text + (f" weight {hop.weight}" if weighted else "") + (" (dead)" if hop.dead else "")
