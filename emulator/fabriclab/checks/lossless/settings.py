"""Every rule about ports' settings, applied to RoCE's hops in one step."""

from collections.abc import Iterator

from ...analysis.lossless.senders import LOOPBACKS, STORAGE
from ...common.text import listed
from ...model.fabric import Port
from ...model.lossless import ROCE_DSCP, Lossless
from ...model.result import Finding, Severity
from ..context import StepContext
from . import buffers, markings, pause, queues
from .hops import End, Fault, Unknown, joined, roce_hops, unknown, unknown_findings
from .traffic import Roce

CODES = (*pause.CODES, *markings.CODES, *queues.CODES, *buffers.CODES, "lossless-unknown")


def findings(context: StepContext, roce: Roce) -> Iterator[Finding]:
    lossless, groups = roce.lossless, context.shared(roce_hops)
    for name in roce.senders.unmatched:
        message = f"`lossless` in the lab file names {name!r}, which matches no endpoint"
        advice = "name an endpoint, or its node, tenant, role, pod, region or domain"
        yield Finding("lossless-unknown", Severity.ERROR, (), message, advice=advice)
    if lossless.endpoints and not roce.senders.unmatched and len(roce.senders.roce) == 1 < len(context.endpoints):
        message = f"`lossless` in the lab file has only {roce.senders.roce[0].name} send RoCE, so no path was checked"
        yield Finding(
            "lossless-unknown", Severity.ERROR, (), message, advice="name its receivers under `endpoints` too"
        )
    found: list[Fault | Unknown] = [*_guesses(context, roce)]
    found += (each for hops in groups for each in pause.faults(lossless, hops))
    found += (*markings.tunnel_faults(roce), *markings.rewrite_faults(roce, groups))
    found += (*queues.faults(context, roce, groups), *queues.lossy_others(context, lossless, groups))
    found += (each for hops in groups for each in buffers.faults(lossless, hops))
    found += buffers.over_buffer(context.intent.fabric, lossless, list(roce.paths.at))
    for name in roce.paths.at:
        if unread := lossless.node(name).unread:
            what = f"the effect of QoS settings of {name} that fabriclab does not read"
            found.append(Unknown(what, [], lines=tuple((name, origin) for origin in unread)))
    yield from joined(each for each in found if isinstance(each, Fault))
    yield from unknown_findings(each for each in found if isinstance(each, Unknown))


def _guesses(context: StepContext, roce: Roce) -> Iterator[Unknown]:
    """What was inferred about the traffic, wherever a wrong guess would leave something unchecked."""
    lossless, nodes = roce.lossless, context.intent.fabric.nodes

    def may_have_gpus(name: str) -> bool:
        node = lossless.node(name)
        if node.system:
            return any(port.vlan is not None for port in node.switch_ports.values())
        return nodes[name].tier is None

    if not lossless.declared and lossless.dscp != ROCE_DSCP:
        yield Unknown(f"whether the NICs send RoCE as DSCP {lossless.dscp}, which the switches keep lossless", [])
    for why, endpoints in roce.senders.left_out.items():
        if why == LOOPBACKS:
            endpoints = tuple(x for x in endpoints if x.node not in roce.paths.at and may_have_gpus(x.node))
        if endpoints and why != STORAGE:
            names = listed(each.name for each in endpoints)
            yield Unknown(f"whether RoCE is sent by {names}, left out as {why} (`endpoints` says who sends it)", [])


def unknown_pfc(lossless: Lossless) -> Iterator[Finding]:
    """For a lab that is not checked, the switches whose QoS settings may turn PFC on after all."""
    ends = (
        End(node, port, False, [Port(name, "")])
        for name, node in lossless.nodes.items()
        for port in (node.default, *node.ports.values())
        if node.configured and port.pfc is None
    )
    return unknown_findings(unknown(end, "whether PFC is on", "pfc") for end in ends)
