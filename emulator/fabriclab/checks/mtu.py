"""The part of `packets` that finds where large packets are lost and small ones are not."""

from collections.abc import Iterator, Sequence

from ..analysis.forwarding.path_mtu import Bottleneck, Mismatch, Narrowing, PathMtus
from ..analysis.frr.config import parse_config
from ..analysis.probes import expected_share, probe_trace
from ..common.text import counted, listed
from ..model.fabric import TEST_SERVER, NodeKind, Port
from ..model.packets import BurstResult
from ..model.result import Finding, Severity
from .causes.addresses import mtu_lines
from .context import StepContext, Verdict

_JUMBO = 9000
"""The most that servers are commonly set to. Switches' defaults are larger, to leave room for tunnels."""
_STATE_A_SIZE = "raise it, or set probes.mtu to the size that every path must carry"
_OF_VXLAN = "; a VXLAN device does not take that of the links, so set it there or on the hosts"


def compare_sizes(context: StepContext, results: Sequence[BurstResult]) -> Verdict:
    mtus = PathMtus(context.forwarding, context.snapshot)
    lost: dict[Port, list[BurstResult]] = {}
    # On a link with random loss, the small packets may have arrived only by luck.
    results = [each for each in results if each.lost_at and not _loses_anyway(context, each)]
    if tunnels := _tunnels(mtus):
        largest = min(each.mtu for each in tunnels)
        results = [each for each in results if each.burst.size <= largest or not _has_room(context, tunnels)]
    for result in results:
        for port, _ in result.lost_at:
            lost.setdefault(port, []).append(result)
    findings = [*_mismatches(context, mtus, lost), *_bottlenecks(context, mtus), *_below_required(context, mtus)]
    failed = {node for finding in findings if finding.severity is Severity.FAILURE for node in finding.nodes}
    named = {node for finding in findings for node in finding.nodes}
    seen = (_lost(context, mtus, port, hit) for port, hit in lost.items())
    findings += (
        each for each in seen if (failed if each.severity is Severity.FAILURE else named).isdisjoint(each.nodes)
    )
    return Verdict(len(mtus.links), f"the MTUs of {counted(len(mtus.links), 'link')}", tuple(findings))


def _loses_anyway(context: StepContext, result: BurstResult) -> bool:
    least, most = expected_share(context.data_plane, result.burst.route)
    # Linux keeps a tunnel or a bond's flows to one path, so a partial loss may show as all or nothing.
    return most < 1 - 1e-9 or (least < 1 - 1e-9 and bool(probe_trace(context.data_plane, result.burst.route).dropped))


def _mismatches(context: StepContext, mtus: PathMtus, lost: dict[Port, list[BurstResult]]) -> Iterator[Finding]:
    """One finding for each interface that drops large packets, however many neighbours send to it."""
    first: dict[Port, Mismatch] = {}
    for mismatch in mtus.mismatches:
        first.setdefault(mismatch.receiver, mismatch)
    for sender, receiver in first.values():
        hit = lost.get(context.forwarding.layer2.peer_of.get(receiver, sender))
        lost_packets = _victims(hit) if hit else f"packets of more than {mtus.mtu(receiver)} bytes"
        message = f"{lost_packets} vanish after {sender}, while small ones arrive"
        device = context.forwarding.interfaces.get(receiver.node, {}).get(receiver.interface)
        if (
            receiver not in context.intent.fabric.link_at and not hit and not (device and device.vxlan)
        ):  # A bridge takes what its port has let in.
            message = f"{sender} and {receiver} are on one segment, and disagree about its MTU"
        ends = receiver, context.forwarding.layer2.peer_of.get(receiver, receiver)
        is_access = any(context.intent.fabric.nodes[end.node].role == TEST_SERVER for end in ends)
        yield Finding(
            "mtu-black-hole" if hit else "mtu-mismatch",
            Severity.WARNING if is_access and not hit else Severity.FAILURE,
            tuple(dict.fromkeys((sender.node, receiver.node))),
            message,
            cause=f"{sender} has an MTU of {mtus.mtu(sender)} and {receiver} of {mtus.mtu(receiver)}",
            advice="give both ends the same MTU" + _OF_VXLAN * bool(device and device.vxlan),
            locations=mtu_lines(context.snapshot, sender, receiver),
        )


def _tunnels(mtus: PathMtus) -> dict[Bottleneck, Narrowing]:
    return {each: narrowing for each, narrowing in (*mtus.uneven.items(), *mtus.narrow.items()) if each.overhead}


def _has_room(context: StepContext, tunnels: dict[Bottleneck, Narrowing]) -> bool:
    """Whether the tunnels take jumbo frames, in a lab that has no real host to ask for more."""
    hosts = (each for each in context.intent.fabric.nodes.values() if each.kind is NodeKind.HOST)
    is_known = context.intent.probing.mtu or any(each.role != TEST_SERVER for each in hosts)
    return not is_known and all(each.mtu >= _JUMBO for each in tunnels)


def _bottlenecks(context: StepContext, mtus: PathMtus) -> Iterator[Finding]:
    """Each link is named once, and not at all if its ends differ."""
    told = {mismatch.receiver for mismatch in mtus.mismatches}
    tunnels = _tunnels(mtus)
    if tunnels and not context.intent.probing.mtu:
        yield _no_room_for_tunnels(context, tunnels)
    told.update(each.port for each in tunnels)
    for bottleneck, narrowing in mtus.uneven.items():
        if bottleneck.port not in told:
            told.update(_ends(context, bottleneck))
            yield _uneven(context, bottleneck, narrowing)
    alike: dict[tuple[int, bool], dict[Bottleneck, Narrowing]] = {}
    for bottleneck, narrowing in () if context.intent.probing.mtu else mtus.narrow.items():
        if bottleneck.port not in told:
            told.update(_ends(context, bottleneck))
            alike.setdefault((bottleneck.mtu, _is_odd_link(context, bottleneck)), {})[bottleneck] = narrowing
    yield from (_narrow(context, narrow, odd) for (_, odd), narrow in alike.items())


def _ends(context: StepContext, bottleneck: Bottleneck) -> tuple[Port, ...]:
    far = context.forwarding.layer2.peer_of.get(bottleneck.port)
    return (bottleneck.port, far) if far and not bottleneck.setting else (bottleneck.port,)


def _nodes(context: StepContext, *bottlenecks: Bottleneck) -> tuple[str, ...]:
    return tuple(dict.fromkeys(end.node for each in bottlenecks for end in _ends(context, each)))


def _uneven(context: StepContext, bottleneck: Bottleneck, narrowing: Narrowing) -> Finding:
    prefixes = _prefixes(context, narrowing)
    return Finding(
        "small-mtu",
        Severity.FAILURE,
        _nodes(context, bottleneck),
        f"equal-cost paths from {listed(narrowing.nodes)} to {listed(prefixes)} differ in MTU, "
        "so only some flows can send large packets",
        cause=f"{_described(bottleneck)}, and another path carries {narrowing.size}",
        advice="give all of the paths the same MTU",
        prefixes=prefixes,
    )


def _narrow(context: StepContext, narrow: dict[Bottleneck, Narrowing], odd: bool) -> Finding:
    """Paths that are narrower than their ends. TCP adapts and RoCE does not, so this fails only inside a fabric."""
    prefixes = _prefixes(context, *narrow.values())
    sources = dict.fromkeys(node for each in narrow.values() for node in each.nodes)
    places = dict.fromkeys(each.port.node for each in narrow)
    return Finding(
        "small-mtu",
        Severity.FAILURE if odd else Severity.WARNING,
        _nodes(context, *narrow),
        f"packets of {max(each.size for each in narrow.values())} bytes from {listed(sources)} to {listed(prefixes)} "
        f"are refused at {listed(places)}, though both ends take that size",
        cause=listed(map(_described, narrow)) + (", less than the data centre's links around it" if odd else ""),
        advice=_STATE_A_SIZE,
        prefixes=prefixes,
    )


def _no_room_for_tunnels(context: StepContext, narrow: dict[Bottleneck, Narrowing]) -> Finding:
    prefixes, size = _prefixes(context, *narrow.values()), max(each.size for each in narrow.values())
    sources = dict.fromkeys(node for each in narrow.values() for node in each.nodes)
    overhead = max(each.overhead for each in narrow)
    advice = f"raise the underlay's MTU to {size + overhead} or more, or lower that of the hosts"
    if has_room := _has_room(context, narrow):
        fitting = min(each.mtu for each in narrow)
        advice = f"keep your servers' MTU at {fitting} or less, and state it as probes.mtu to have it checked"
    return Finding(
        "small-mtu",
        Severity.WARNING if has_room else Severity.FAILURE,
        _nodes(context, *narrow),
        f"packets of {size} bytes from {listed(sources)} to {listed(prefixes)} do not fit the underlay",
        cause=f"VXLAN adds {overhead} bytes, and {listed(map(_described, narrow))}",
        advice=advice,
        prefixes=prefixes,
        locations=mtu_lines(context.snapshot, *_ends(context, next(iter(narrow)))),
    )


def _is_odd_link(context: StepContext, bottleneck: Bottleneck) -> bool:
    link = context.intent.fabric.link_at.get(bottleneck.port)
    wan = link is not None and (link.long_haul or link.delay_ms > 0)
    return not wan and all(_in_wider_fabric(context, node, bottleneck.mtu) for node in _nodes(context, bottleneck))


def _in_wider_fabric(context: StepContext, node: str, mtu: int) -> bool:
    """Whether it is a data centre's router, with a link of a larger MTU to another router."""
    fabric, state = context.intent.fabric, context.snapshot.nodes.get(node)
    if not (state and state.router and parse_config(state.router.config).find("frr", "defaults", "datacenter")):
        return False
    ports = (port for port in fabric.ports_of[node] if fabric.nodes[fabric.peer_of[port].node].kind is NodeKind.ROUTER)
    return any((interface := state.kernel.interfaces.get(port.interface)) and interface.mtu > mtu for port in ports)


def _described(bottleneck: Bottleneck) -> str:
    return f"{bottleneck.setting} {bottleneck.port} has an MTU of {bottleneck.mtu + bottleneck.overhead}".lstrip()


def _prefixes(context: StepContext, *narrowings: Narrowing) -> tuple[str, ...]:
    classes = {number for each in narrowings for number in each.classes}
    return tuple(str(context.forwarding.plan.tree.networks[number]) for number in sorted(classes))


def _below_required(context: StepContext, mtus: PathMtus) -> Iterator[Finding]:
    if not (required := context.intent.probing.mtu):
        return
    for each in mtus.tunnels:
        if each.mtu < required <= each.mtu + each.overhead:
            message = (
                f"{_described(each)}, and every path must carry {required} bytes, to which VXLAN adds {each.overhead}"
            )
            yield Finding(
                "small-mtu", Severity.FAILURE, (each.port.node,), message, advice=f"raise the MTU of {each.port}"
            )
    for node in context.snapshot.nodes:
        for place, mtu in _limits(context, mtus, node):
            if mtu < required:
                message = f"{place} has an MTU of {mtu}, and every path must carry {required} bytes"
                yield Finding("small-mtu", Severity.FAILURE, (node,), message, advice=f"raise the MTU of {place}")


def _limits(context: StepContext, mtus: PathMtus, node: str) -> Iterator[tuple[str, int]]:
    interfaces = context.forwarding.interfaces.get(node, {})
    ports = [
        interfaces[port.interface] for port in context.intent.fabric.ports_of[node] if port.interface in interfaces
    ]
    bridges = dict.fromkeys(interfaces[port.master] for port in ports if port.master in interfaces)
    bridges |= dict.fromkeys(
        each for each in interfaces.values() if each.up and (each.vxlan or each.vlan or each.bond_mode)
    )
    yield from ((f"{node}:{each.name}", each.mtu) for each in (*ports, *bridges))
    yield from mtus.settings(node) if interfaces else ()


def _lost(context: StepContext, mtus: PathMtus, port: Port, hit: list[BurstResult]) -> Finding:
    """Probes that were lost where the MTUs show no fault."""
    size = max(result.burst.size for result in hit)
    small = [f"{place} ({mtu})" for place, mtu in _limits(context, mtus, port.node) if mtu < size]
    if small and not port.interface:  # Such as from a source whose own route keeps its packets smaller.
        message = f"{_victims(hit)} are dropped at {port.node}, while small ones arrive"
        cause = f"the MTU of {listed(small)} is too small"
        return Finding("small-mtu", Severity.WARNING, (port.node,), message, cause=cause, advice=_STATE_A_SIZE)
    far = context.forwarding.layer2.peer_of.get(port, port)
    shares = f"vanish after {port}" if port.interface else f"are dropped at {port.node}"
    return Finding(
        "mtu-black-hole",
        Severity.FAILURE,
        tuple(dict.fromkeys((port.node, far.node))),
        f"{_victims(hit)} {shares}, while small ones arrive",
        advice="no MTU explains it; look with `fabriclab capture`",
    )


def _victims(hit: list[BurstResult]) -> str:
    (first, *others) = hit
    route, more = first.burst.route, f" (and on {counted(len(others), 'more route')})" if others else ""
    return f"packets of {first.burst.size} bytes from {route.source} to {route.address}{more}"
