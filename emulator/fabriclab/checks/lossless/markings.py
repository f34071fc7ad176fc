"""RoCE keeps its DSCP and its ECN bits from end to end: through tunnels, and past ports that rewrite."""

from collections.abc import Iterator

from ...model.fabric import Port
from .hops import Fault, Hops, Unknown, unknown
from .pause import is_lossy
from .traffic import Roce

CODES = ("marking-lost",)


def tunnel_faults(roce: Roce) -> Iterator[Fault | Unknown]:
    entries, exits = (dict.fromkeys(ends[side] for ends in roce.paths.tunnels) for side in (0, 1))
    for name in entries | exits:
        node, at = roce.lossless.node(name), [Port(name, "")]
        lines = {key: [(name, origin)] for key, origin in node.origins.items()}
        if name in entries and node.tunnel_dscp is None:
            yield Unknown("the DSCP of a tunnel's outer header", at, lines=tuple(lines.get("tunnel_dscp", ())))
        elif name in entries and node.tunnel_dscp != "copy":
            message = "RoCE and its congestion notifications lose their DSCP in the tunnels from {ports}"
            cause, advice = f"every outer header gets DSCP {node.tunnel_dscp}", "copy the DSCP from the inner header"
            yield Fault("marking-lost", message, at, cause, advice, lines.get("tunnel_dscp", []))
        if name in exits and not node.tunnel_restores and not isinstance(node.tunnel_dscp, int):
            yield Unknown("the DSCP with which a packet leaves a tunnel", at)
        if node.tunnel_ecn is None:
            yield Unknown("whether tunnels carry the ECN bits", at)
        elif not node.tunnel_ecn:
            message, cause = "ECN marks are lost in the tunnels of {ports}", "the ECN bits are not copied"
            advice = "copy them to the outer header and back, as RFC 6040 says"
            yield Fault("marking-lost", message, at, cause, advice, lines.get("tunnel_ecn", []))


def rewrite_faults(roce: Roce, groups: list[Hops]) -> Iterator[Fault | Unknown]:
    """A new DSCP does no harm if every port on RoCE's paths treats it as it does the old one."""
    lossless = roce.lossless
    tables = {each.receiver.qos.priorities for each in groups if each.receiver and each.receiver.qos.priorities}
    for end in (each.sender for each in groups if each.sender and not is_lossy(lossless, each.sender)):
        if end.qos.rewrites is None:
            yield unknown(end, "whether the DSCP is rewritten", "rewrites")
            continue
        for name, dscp in (("RoCE", lossless.dscp), ("congestion notifications", lossless.cnp_dscp)):
            priority = end.qos.priority(dscp)
            if priority is None or (new := end.qos.rewrites.get(priority, dscp)) == dscp:
                continue
            if new is None:
                yield unknown(end, f"the DSCP that is written into {name}", "rewrites")
            elif wrong := sorted({str(table[new]) for table in tables if table[new] != table[dscp]}):
                message = f"the DSCP of {name} is lost at {{ports}}"
                cause = f"priority {priority} is rewritten to DSCP {new}, which other ports put in priority {wrong[0]}"
                advice = f"rewrite it to {dscp}, or not at all"
                yield Fault("marking-lost", message, end.ports, cause, advice, end.cite("rewrites", priority))
