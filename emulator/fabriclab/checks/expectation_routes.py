"""Routes that OSPF, IS-IS, a static route or an `exec` line gave a router, which its BGP table does not show."""

from dataclasses import replace

from ..analysis.frr.routers import config_of, router_of
from ..model.expectation import HasRoute
from ..model.kernel import MAIN_TABLE
from .base import StepContext


def _names_bgp_attributes(wanted: HasRoute) -> bool:
    return replace(wanted, via=None) != HasRoute(wanted.node, wanted.prefix, wanted.present)


def other_protocols(context: StepContext, wanted: HasRoute) -> list[str]:
    """Those, apart from BGP, whose route in the kernel fits."""
    state = context.snapshot.nodes.get(wanted.node)
    if not state or MAIN_TABLE not in state.kernel.tables or _names_bgp_attributes(wanted):
        return []
    via = context.snapshot.nodes.get(wanted.via or "")
    gateways = {a.partition("/")[0] for each in via.kernel.interfaces.values() for a in each.addresses} if via else ()
    return [
        group.protocol
        for prefix, group in state.kernel.tables[MAIN_TABLE].routes()
        if prefix == wanted.prefix and group.protocol != "bgp"
        if wanted.via is None or any(hop.gateway in gateways for hop in group.hops)
    ]


def runs_no_bgp(context: StepContext, wanted: HasRoute) -> bool:
    """Whether the kernel's table is all there is to look in."""
    router = router_of(context.snapshot, wanted.node)
    return (
        bool(router)
        and not config_of(context.snapshot, wanted.node).bgp.statements
        and not _names_bgp_attributes(wanted)
    )
