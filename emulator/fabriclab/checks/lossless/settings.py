"""Every rule about ports' settings, applied to RoCE's hops in one step."""

from collections.abc import Iterator

from ...model.fabric import Port
from ...model.lossless import Lossless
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
    found: list[Fault | Unknown] = [each for hops in groups for each in pause.faults(lossless, hops)]
    found += (*markings.tunnel_faults(roce), *markings.rewrite_faults(roce, groups))
    found += queues.faults(context, roce, groups)
    found += (each for hops in groups for each in buffers.faults(lossless, hops))
    found += buffers.over_buffer(context.intent.fabric, lossless, list(roce.paths.at))
    for name in roce.paths.at:
        if unread := lossless.node(name).unread:
            what = f"the effect of QoS settings of {name} that fabriclab does not read"
            found.append(Unknown(what, [], lines=tuple((name, origin) for origin in unread)))
    yield from joined(each for each in found if isinstance(each, Fault))
    yield from unknown_findings(each for each in found if isinstance(each, Unknown))


def unknown_pfc(lossless: Lossless) -> Iterator[Finding]:
    """For a lab that is not checked, the switches whose QoS settings may turn PFC on after all."""
    ends = (
        End(node, port, False, [Port(name, "")])
        for name, node in lossless.nodes.items()
        for port in (node.default, *node.ports.values())
        if node.configured and port.pfc is None
    )
    return unknown_findings(unknown(end, "whether PFC is on", "pfc") for end in ends)
