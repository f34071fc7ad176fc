"""Causes of a missing route that lie outside BGP, and the lines behind drops that no routing protocol made."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from ipaddress import ip_network

from ...analysis.forwarding.flow import Disposition, Reason
from ...analysis.frr.routers import config_of
from ...analysis.intent.addresses import InterfaceAddress, kernel_addresses
from ...model.fabric import Port
from ..context import Cause, StepContext
from .addresses import facing, misplaced, no_neighbor, no_static_route, setting_lines, unusable_static
from .igp import is_in_ospf, not_in_ospf
from .lines import Lines, address_lines, block
from .peering import both_listen


def before_bgp(context: StepContext, node: str, prefix: str) -> Cause | None:
    """The route was to come from the node's own config, or from OSPF."""
    if cause := unusable_static(context, node, prefix):
        return cause
    network = ip_network(prefix)
    if network.num_addresses > 1 or not block(context.snapshot, node, "router", "ospf"):
        return None
    for owner, state in context.snapshot.nodes.items():
        loopback = state.kernel.interfaces.get("lo")
        if loopback and str(network) in loopback.addresses and not _is_for_bgp(context, owner, prefix):
            return not_in_ospf(context, node, owner, str(network.network_address))
    return None


def _is_for_bgp(context: StepContext, owner: str, prefix: str) -> bool:
    bgp = config_of(context.snapshot, owner).bgp
    return bool(bgp.find("network", prefix) or bgp.find("redistribute", "connected"))


def beside_bgp(context: StepContext, node: str, prefix: str, cause: Cause | None) -> Cause | None:
    """BGP's answer, unless it is that a prefix is not originated which was never to reach the node by BGP.

    The address itself may be the mistake, so its line is added.
    """
    if not cause or cause.code != "not-originated":
        return cause
    snapshot, first = context.snapshot, ip_network(prefix).network_address
    asn = config_of(snapshot, node).asn
    if asn is None:
        return None
    lines: Lines = ()
    for owner, interface, own in _attached(context, cause.nodes, prefix):
        port = Port(owner, interface)
        moved = (
            misplaced(context, far.node, str(each.ip))
            for far in facing(context, port)
            for each in _on(context, far.node, own)
        )
        if found := next(filter(None, moved), None):
            return found
        in_igp = is_in_ospf(snapshot, port, own) and config_of(snapshot, owner).asn == asn
        if in_igp and own.ip == first and not _is_for_bgp(context, owner, prefix):
            return None
        lines += address_lines(snapshot, port, own, with_block=own.network.num_addresses == 1 and interface != "lo")
    return replace(cause, locations=tuple(dict.fromkeys((*cause.locations, *lines))))


def _attached(context: StepContext, nodes: Iterable[str], prefix: str) -> Iterator[tuple[str, str, InterfaceAddress]]:
    first = ip_network(prefix).network_address
    for name in (each for each in nodes if each in context.snapshot.nodes):
        own = kernel_addresses(name, context.snapshot.nodes[name], context.intent.fabric)
        yield from ((name, interface, each) for interface, each in own if first in each.network)


def _on(context: StepContext, node: str, like: InterfaceAddress) -> list[InterfaceAddress]:
    """The node's addresses in the subnet of another."""
    return [each for *_, each in _attached(context, [node], str(like.network))]


def after_bgp(context: StepContext, node: str, prefix: str) -> Cause | None:
    """For a route of which BGP shows no trace on the way to the node."""
    elsewhere = (unusable_static(context, name, prefix, shortest=1) for name in context.snapshot.nodes)
    return (
        both_listen(context, node, prefix)
        or no_static_route(context, node, prefix)
        or next(filter(None, elsewhere), None)
    )


def with_lines(context: StepContext, cause: Cause, disposition: Disposition, number: int) -> Cause:
    """A cause that only restates how the kernel dropped the traffic, with the lines that made it do so."""
    if cause.locations or cause.code != disposition.reason.value:
        return cause
    if disposition.reason is Reason.NO_NEIGHBOR:
        return no_neighbor(context, disposition, number) or cause
    if disposition.vrf and disposition.reason is Reason.DISCARD_ROUTE:
        return cause  # The lines that would be found are those of the default VRF.
    return replace(cause, locations=setting_lines(context, disposition, context.forwarding.plan.tree.families[number]))
