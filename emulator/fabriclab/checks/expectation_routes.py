"""Routes that OSPF, IS-IS, a static route or an `exec` line gave a router, which its BGP table does not show."""

from dataclasses import replace

from ..analysis.cabling import Cabling
from ..analysis.frr.routers import config_of, router_of
from ..model.expectation import HasRoute
from ..model.kernel import HopGroup
from .base import StepContext


def _names_bgp_attributes(wanted: HasRoute) -> bool:
    return replace(wanted, via=None) != HasRoute(wanted.node, wanted.prefix, wanted.present)


def other_protocols(context: StepContext, wanted: HasRoute) -> list[str]:
    """Those, apart from BGP, whose route in the kernel fits."""
    state = context.snapshot.nodes.get(wanted.node)
    if not state or _names_bgp_attributes(wanted):
        return []
    return [
        group.protocol
        for group in state.kernel.routes_to(wanted.prefix)
        if group.protocol != "bgp"
        if wanted.via is None or _leads_to(context, wanted.node, group, wanted.via)
    ]


def _leads_to(context: StepContext, node: str, group: HopGroup, via: str) -> bool:
    """By a gateway that the neighbour holds, or by a route that only names the interface towards it."""
    far = context.snapshot.nodes.get(via)
    held = {a.partition("/")[0] for each in far.kernel.interfaces.values() for a in each.addresses} if far else ()
    towards = () if group.protocol == "kernel" else interfaces_towards(context, node, via)
    return any(hop.gateway in held if hop.gateway else hop.interface in towards for hop in group.hops)


def interfaces_towards(context: StepContext, node: str, other: str) -> list[str]:
    """Those of a node that are cabled to another, directly or through bridges."""
    cabling = Cabling(context.intent.fabric, context.snapshot.conditions)
    ports = context.intent.fabric.ports_of[node]
    return [port.interface for port in ports if any(far.node == other for far in cabling.segment(port))]


def runs_no_bgp(context: StepContext, wanted: HasRoute) -> bool:
    """Whether the kernel's table is all there is to look in."""
    router = router_of(context.snapshot, wanted.node)
    return (
        bool(router)
        and not config_of(context.snapshot, wanted.node).bgp.statements
        and not _names_bgp_attributes(wanted)
    )
