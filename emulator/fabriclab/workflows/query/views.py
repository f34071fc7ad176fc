"""The answers to queries, as text and as JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import groupby
from typing import TYPE_CHECKING

from ...analysis.explain.model import Event, Hop
from ...common.text import counted, listed, percent
from ...common.units import rounded_speed
from ...model.result import Trace, TracedPath
from ...reports.document import Block, Detail, Document, Fields, Heading, Styled, Table, Tone, columns
from ...reports.text import fault_lines

if TYPE_CHECKING:
    from ...checks.step import BgpPath, EvpnPath, Route
    from .answers import Why
    from .routes import NodeRoutes
    from .runs import Run, RunStep

_LINK_LOCAL = ("169.254.0.1", "fe80:", "0.0.0.0")
_ADDRESSES_SHOWN = 12
_OTHERS_SHOWN = 6

_Peers = dict[tuple[str, str], str | None]


def source_json(run: "Run", at: "RunStep") -> dict[str, object]:
    return {
        "lab": at.recording.lab,
        "source": run.source,
        "step": at.title,
        "settled": not at.record.unsettled,
        "faults": fault_lines(at.record.snapshot.conditions),
    }


def source_lines(run: "Run", at: "RunStep") -> list[str]:
    faults = "; ".join(fault_lines(at.record.snapshot.conditions))
    return [*([f"In force: {faults}"] if faults else []), f"From {run}, step: {at.title}"]


def _peer_of(path: "BgpPath", peers: _Peers) -> str | None:
    """An imported path has the neighbour that sent it to the VRF that it came from."""
    return peers.get(("default" if path.from_rd else path.from_vrf or path.vrf, path.neighbor or ""))


def routes_json(listing: Sequence["NodeRoutes"], vrf: str | None = None) -> dict[str, object]:
    def node_json(each: "NodeRoutes") -> dict[str, object]:
        peers = each.peers or {}
        paths = [{**vars(path), "peer": _peer_of(path, peers)} for path in each.bgp_paths or ()]
        evpn = [{**vars(path), "peer": peers.get(("default", path.neighbor or ""))} for path in each.evpn_paths]
        routes = [{**vars(route), "next_hops": list(map(vars, route.next_hops))} for route in each.routes]
        return {
            "name": each.node,
            "routes": None if each.unavailable else routes,
            "bgp_paths": None if each.bgp_paths is None else paths,
            "evpn_paths": None if each.unavailable else evpn,
            "unavailable": each.unavailable,
            "notes": each.notes,
        }

    has_vrfs = any(each.vrfs[1:] for each in listing)
    return {"vrf": vrf or ("*" if has_vrfs else "default"), "nodes": list(map(node_json, listing))}


def routes_lines(listing: Sequence["NodeRoutes"]) -> Iterator[str]:
    """Plain lines and not a `Document`, whose layout would take minutes for every route of a large lab."""
    for each in listing:
        if each.unavailable:
            yield from (f"{each.node} {each.unavailable}.", "")
            continue
        routes = {vrf: list(group) for vrf, group in groupby(each.routes, lambda route: route.vrf)}
        paths = {vrf: list(group) for vrf, group in groupby(each.bgp_paths or (), lambda path: path.vrf)}
        shown = [vrf for vrf in each.vrfs if vrf in routes or vrf in paths]
        for vrf in shown or each.vrfs[:1]:
            title = each.node if [*each.vrfs] == ["default"] else f"{each.node}, VRF {vrf}"
            title = title if shown or not each.vrfs[1:] else f"{each.node}, in {counted(len(each.vrfs), 'VRF')}"
            yield f"{title}: {_amount(routes.get(vrf, ()), 'kernel route')}"
            rows = (row for route in routes.get(vrf, ()) for row in _route_rows(route))
            yield from _aligned(("Prefix", "Source", "To", "Interface", "Gateway", "Weight"), list(rows))
            yield from (f"  {note}" for note in each.notes if vrf == (shown or each.vrfs)[0])
            if each.bgp_paths is not None:
                yield f"{title}: {_amount(paths.get(vrf, ()), 'BGP path')}"
                yield from _path_lines(paths.get(vrf, ()), each.peers or {})
        if each.evpn_paths:
            yield f"{each.node}: {counted(len(each.evpn_paths), 'EVPN path')}"
            yield from _evpn_lines(each.evpn_paths, each.peers or {})
        yield ""


def _amount(found: Sequence[object], noun: str) -> str:
    return counted(len(found), noun) if found else f"no {noun}"


def _evpn_lines(paths: Sequence["EvpnPath"], peers: _Peers) -> list[str]:
    rows = []
    for route, group in groupby(paths, lambda path: (str(path.type), path.rd, _evpn_subject(path))):
        for number, path in enumerate(group):
            status = "best" if path.best else "other" if path.valid else "invalid"
            sender = peers.get(("default", path.neighbor or "")) or path.neighbor or "(local)"
            marks = " ".join(map(str, path.vnis)), " ".join(path.route_targets)
            rows.append((*(("", "", "") if number else route), status, sender, path.next_hop, *marks))
    return _aligned(("Type", "RD", "Route", "Status", "From", "VTEP", "VNI", "Route targets"), rows)


def _evpn_subject(path: "EvpnPath") -> str:
    return " ".join(filter(None, (path.mac, path.prefix))) or path.esi or ""


def _route_rows(route: "Route") -> Iterator[tuple[str, ...]]:
    first = route.prefix, route.protocol
    if route.type != "unicast" or not route.next_hops:
        yield *first, "(no live next hop)" if route.type == "unicast" else f"({route.type})", "", "", ""
        return
    weighted = len({hop.weight for hop in route.next_hops}) > 1
    for number, hop in enumerate(route.next_hops):
        to = (hop.peer or "") if hop.gateway else "(connected)"
        weight = str(hop.weight) if weighted else ""
        yield *(("", "") if number else first), to, hop.interface, _unless_link_local(hop.gateway), weight


def _unless_link_local(address: str | None) -> str:
    return "" if address is None or address == "::" or address.startswith(_LINK_LOCAL) else address


def _path_lines(paths: Sequence["BgpPath"], peers: _Peers) -> Iterator[str]:
    """A path's attributes go on a line below it, so that the table fits a narrow terminal."""
    rows = []
    for prefix, group in groupby(paths, lambda path: path.prefix):
        for number, path in enumerate(group):
            status = "best" if path.best else "multipath" if path.multipath else "unused" if path.valid else "invalid"
            peer = _peer_of(path, peers)
            sender = f"{peer} ({path.neighbor})" if peer else path.neighbor or "(local)"
            rows.append(("" if number else prefix, status, sender, " ".join(map(str, path.as_path))))
    lines = _aligned(("Prefix", "Status", "From", "AS path"), rows)
    indent = " " * (lines[0].index("Status") + 2) if lines else ""
    yield from lines[:1]
    for line, path in zip(lines[1:], paths, strict=True):
        yield line
        if attributes := "; ".join(_attributes(path)):
            yield indent + attributes


def _attributes(path: "BgpPath") -> Iterator[str]:
    """Those that differ from what a path has by default."""
    if path.from_vrf or path.from_rd:
        yield f"imported from VRF {path.from_vrf}" if path.from_vrf else f"imported from EVPN, RD {path.from_rd}"
    if (next_hop := _unless_link_local(path.next_hop)) and next_hop != path.neighbor:
        yield f"next hop {next_hop}"
    if path.local_preference not in (None, 100):
        yield f"local preference {path.local_preference}"
    if path.med:
        yield f"MED {path.med}"
    if path.origin != "igp":
        yield f"origin {path.origin}"
    if path.bandwidth is not None:
        yield f"bandwidth {rounded_speed(path.bandwidth)}"
    if communities := (*path.communities, *path.extended_communities):
        yield f"communities {' '.join(communities)}"


def _aligned(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """A column with no text is left out."""
    shown = [index for index in range(len(headings)) if any(row[index] for row in rows)]
    widths = {index: max(len(row[index]) for row in (headings, *rows)) for index in shown}
    lines = ("".join(f"  {row[index]:{width}}" for index, width in widths.items()) for row in (headings, *rows))
    return [line.rstrip() for line in lines] if rows else []


def trace_view(trace: Trace, causes: Sequence[Hop], source: Sequence[str]) -> Document:
    rows = [(percent(path.share), path.outcome, _path_text(path)) for path in trace.paths]
    body: list[Block] = [Table(columns("Share", "Outcome", "Path"), rows)]
    if len(trace.addresses) > 1:
        ranked = sorted(trace.addresses.items(), key=lambda item: round(item[1], 9))
        shares = [(address, percent(share)) for address, share in ranked[:_ADDRESSES_SHOWN]]
        more = [f"and {len(ranked) - len(shares):,} more, which fare no worse"] if ranked[len(shares) :] else []
        body = [Table(columns("Address", numeric=["Delivered"]), shares, more), Heading(f"To {trace.address}"), *body]
    elif trace.addresses:
        body.insert(0, Heading(f"To {trace.address}"))
    if trace.tunnels:
        tunnels = [
            (
                percent(each.share),
                str(each.vni),
                f"{each.source} {each.source_address}",
                f"{each.destination or '(lost)'} {each.address}",
            )
            for each in trace.tunnels
        ]
        body += [Heading("Tunnels"), Table(columns("Share", "VNI", "From", "To"), tunnels)]
    reasons = [(percent(each.share), f"{each.text}.") for each in trace.reasons]
    body += [Heading("Not delivered"), Fields(reasons)] if reasons else []
    body += [Fields(list(_cause_fields(cause))) for cause in causes]
    totals = {"delivered": trace.delivered, "looped": trace.looped, "not modelled": trace.unknown}
    totals |= {f"dropped at {node}": share for node, share in trace.dropped.items()}
    shown = sum(path.share for path in trace.paths)
    notes = [f"The paths above carry {percent(shown)} of the traffic."] if shown < 0.9995 else []
    notes += [f"The traffic starts in VRF {trace.vrf}."] if trace.vrf else []
    summary = ", ".join(f"{percent(share)} {what}" for what, share in totals.items() if share)
    return Document(body, scope=[*_quiet(source), *notes, summary])


def _path_text(path: TracedPath) -> str:
    """Such as `h1 > leaf1 [VNI 10 > spine1 > leaf2] > h2`. The brackets hold the hops of the underlay."""
    words = list(path.nodes)
    for first, last, vni in path.tunnels:
        words[first] += f" [VNI {vni}"
        words[last] += "]"
    return " > ".join(words)


def why_json(answer: "Why") -> dict[str, object]:
    trace = answer.trace
    traffic = trace and {
        "address": trace.address,
        "delivered": trace.delivered,
        "reasons": list(map(asdict, trace.reasons)),
        "causes": list(map(asdict, answer.causes)),
    }
    return asdict(answer.explanation) | {"traffic": traffic}


def why_view(answer: "Why", source: Sequence[str], verbose: bool) -> Document:
    """A terminal is read from the bottom, so the answer and its cause come last."""
    explanation, trace = answer.explanation, answer.trace
    hops, cause = explanation.hops, explanation.cause
    body: list[Block] = []
    if way := [hop for hop in hops if hop is not cause]:
        body += [Heading(f"The way of {way[0].prefix or explanation.destination}"), _hops_block(way, verbose)]
    # The answer names the paths that are used beside the best one.
    others = [hop for hop in explanation.others if verbose or hop.event is not Event.MULTIPATH]
    if shown := others if verbose else others[:_OTHERS_SHOWN]:
        body += [Heading("Other paths"), _hops_block(shown, verbose, hops[0].prefix if hops else "")]
    body.append(Detail(len(others) - len(shown), "more path", []))
    fields = [("Answer", f"{explanation.summary}."), *(_cause_fields(cause) if cause else ())]
    if trace and trace.reasons:
        lost = [f"{percent(each.share)}: {each.text}." for each in trace.reasons[:_OTHERS_SHOWN]]
        lost += ["`fabriclab trace` has the rest."] if trace.reasons[_OTHERS_SHOWN:] else []
        fields.append(("Traffic", "\n".join([f"{percent(trace.delivered)} arrives at {trace.address}.", *lost])))
        fields += (field for each in answer.causes for field in _cause_fields(each))
    elif trace:
        fields.append(("Traffic", "All of it is delivered."))
    if explanation.other_destinations:
        fields.append(("Also", f"{explanation.target} also has {listed(explanation.other_destinations)}."))
    return Document([*body, Fields(fields)], scope=_quiet(source))


def _cause_fields(cause: Hop) -> Iterator[tuple[str, str]]:
    yield "Cause", cause.text.replace("; ", ";\n") + "."
    for each in cause.lines:
        if f"({each.file}:{each.line})" not in cause.text:
            lack = "a line is missing near " if each.missing else ""
            yield "Line", f"{lack}`{each.text.strip()}` ({each.file}:{each.line})"
    if cause.advice:
        yield "Try", f"{cause.advice}."


def _quiet(lines: Sequence[str]) -> list[Styled]:
    return [Styled(line, Tone.QUIET) for line in lines]


def _hops_block(hops: Sequence[Hop], verbose: bool, about: str | None = None) -> Fields:
    """A hop says which prefix it is about, if that is not the one before."""
    about = hops[0].prefix if about is None else about
    pairs = []
    for hop in hops:
        prefix = f"{hop.prefix}: " if hop.prefix not in (about, "") and hop.prefix not in hop.text else ""
        details = [f"{each.attribute}: {each.before} > {each.after}" for each in hop.changes if verbose]
        details += [f"Try: {hop.advice}."] if hop.advice and (verbose or hop.event is Event.SESSION_DOWN) else []
        pairs.append((hop.event.value, "\n  ".join([f"{prefix}{hop.text}.", *details])))
    return Fields(pairs)
