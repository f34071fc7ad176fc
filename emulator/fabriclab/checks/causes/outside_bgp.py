"""Causes of a missing route that lie outside BGP, and the lines behind drops that no routing protocol made."""

from dataclasses import replace
from ipaddress import ip_network

from ...analysis.forwarding.flow import Disposition, Reason
from ...analysis.frr.routers import config_of
from ..context import Cause, StepContext
from .addresses import no_neighbor, no_static_route, setting_lines, unusable_static
from .igp import not_in_ospf
from .lines import block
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
    return replace(cause, locations=setting_lines(context, disposition, context.forwarding.plan.tree.families[number]))
