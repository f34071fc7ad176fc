"""Where traffic passes from one tenant to another, and the line that lets it."""

from collections.abc import Iterator
from typing import NamedTuple

from ...analysis.forwarding.fib import LOCAL_TYPES, FibEntry
from ...analysis.forwarding.flow import DELIVERED, Branch, Bridged, Flow, Hop, Passage
from ...analysis.forwarding.leaks import SharedSegment, TenantTraffic
from ...analysis.forwarding.plan import TrafficSource
from ...analysis.frr.config import Statement
from ...analysis.frr.routers import config_of, evpn_of
from ...analysis.intent.addresses import parse_addresses, static_routes
from ...common.text import listed
from ...model.intent import tenant_label
from ...model.kernel import vrf_of
from ..context import Cause, StepContext
from .lines import Lines, config_lines, either, exec_lines, lacking

CODE = "not-isolated"


class Opening(NamedTuple):
    """A way from one tenant into another."""

    kind: str
    """A few words, the same for each router and prefix that leaks in this way."""
    cause: Cause


def opening_for(context: StepContext, traffic: TenantTraffic, source: TrafficSource, number: int, own: str) -> Opening:
    """Where a source's traffic first leaves its own tenant. Its header names the tenant that it comes to."""
    forwarding = context.forwarding
    flow, hop = forwarding.flow(number, source.header), forwarding.origin(source.node, source.vrf)
    bridging = None
    for here, branch in _delivering_path(flow, hop):
        if opening := _by_route(context, here, source, number):
            return opening
        beyond = traffic.tenants_at(branch.target.node, branch.target.vrf) if isinstance(branch.target, Hop) else ()
        if bridging is None and here != hop and len(traffic.tenants_at(here.node, here.vrf)) > 1:
            bridging = here
        if isinstance(branch.target, Hop) and own not in beyond:
            if bridging:
                break
            return _by_layer2(context, here.node, branch.target.node, branch.passage, (here.vrf, branch.target.vrf))
    place = bridging or hop
    route = forwarding.describe_route(place.node, number, source.header, place.vrf)
    text = f"{place.node} serves both tenants from one routing table, and {route} leads from one to the other"
    advice = "put each tenant in a VRF of its own there, or filter the traffic between them"
    return Opening(f"routed by {place.node}", Cause(CODE, text, advice, (place.node,), _static(context, place, number)))


def opening_between(context: StepContext, shared: SharedSegment) -> Opening:
    return _by_layer2(context, shared.sender.node, shared.receiver.node, shared.receiver.passage, None)


def _delivering_path(flow: Flow, hop: Hop) -> Iterator[tuple[Hop, Branch]]:
    passed = {hop}
    while True:
        onward = (
            each
            for each in flow.decision(hop).branches
            if each.share and each.target not in passed
            if each.target == DELIVERED
            or (isinstance(each.target, Hop) and DELIVERED in flow.dispositions(each.target))
        )
        if (branch := next(onward, None)) is None:
            return
        yield hop, branch
        if not isinstance(branch.target, Hop):
            return
        passed.add(hop := branch.target)


def _by_route(context: StepContext, hop: Hop, source: TrafficSource, number: int) -> Opening | None:
    """The opening, if a node's look-up in one VRF ends in another."""
    (node, incoming, vrf), forwarding = hop, context.forwarding
    route = forwarding.fibs[node].look_up(number, incoming, source.header.sources, vrf)
    if not isinstance(route, FibEntry):
        return None
    kernel, prefix = context.snapshot.nodes[node].kernel, str(forwarding.plan.tree.networks[route.prefix])
    others = [other for each in route.group.hops if (other := vrf_of(kernel.interfaces, each.interface)) != vrf]
    if not others:
        return None
    where, into = f"{node}'s VRF {tenant_label(vrf)}", f"VRF {tenant_label(others[0])}"
    if route.group not in kernel.routes_to(prefix, vrf):
        return _by_rule(context, hop, route, prefix, into)
    instance, family = config_of(context.snapshot, node, vrf).bgp, forwarding.plan.tree.families[number]
    if route.group.protocol == "bgp":
        lines = [each for each in instance.statements if each.ip_version == family and not each.in_evpn]
        imports = [each for each in lines if each.words == ("import", "vrf", tenant_label(others[0]))]
        targets = [each for each in lines if each.words[1:2] == ("vpn",) and {"import", "both"} & {*each.words[2:3]}]
        if blamed := imports or [each for each in targets if each.words[0] in ("rt", "route-target")]:
            text = f"{where} takes its route for {prefix} from {into}, by `{blamed[0].text}`"
            advice = "remove that line, or let a route-map choose what is imported"
            located = config_lines(context.snapshot, node, blamed)
            return Opening(f"`{blamed[0].text}` on {node}", Cause(CODE, text, advice, (node,), located))
    kind = "static" if route.group.protocol in ("static", "boot") else route.group.protocol
    text = f"{where} has a {kind} route for {prefix} that leads into {into}"
    cause = Cause(CODE, text, "remove that route", (node,), _static(context, hop, route.prefix, exactly=True))
    return Opening(f"a {kind} route on {node}", cause)


def _by_rule(context: StepContext, hop: Hop, route: FibEntry, prefix: str, into: str) -> Opening:
    (node, _, vrf), snapshot = hop, context.snapshot
    where, kernel = f"{node}'s VRF {tenant_label(vrf)}", snapshot.nodes[node].kernel
    opens = [each for each in config_of(snapshot, node).find("vrf", vrf) if each.words == each.block]
    block = lacking(config_lines(snapshot, node, opens) or exec_lines(snapshot, node, vrf, "type", "vrf"))
    if vrf and route.group.type in LOCAL_TYPES and into == "VRF default":
        text = f"{node} looks in its local table before that of VRF {vrf}, and so takes traffic for its own {prefix}"
        advice = "move that rule behind the VRFs': `ip rule add pref 32765 table local`, then `ip rule del pref 0`"
        return Opening("the local table comes before the VRF's", Cause(CODE, text, advice, (node,), block))
    steering = [rule for rule in kernel.rules if rule.table and (rule.source or rule.destination or rule.incoming)]
    if vrf and not steering and route.group in kernel.routes_to(prefix):
        default = "ipv6 route ::/0" if ":" in prefix else "ip route 0.0.0.0/0"
        text = f"{where} has no route for {prefix}, so the look-up falls through to the main table"
        advice = f"end it in the VRF, as with `{default} reject 254` under `vrf {vrf}`"
        return Opening("fall-through to the main table", Cause(CODE, text, advice, (node,), block))
    text = f"a policy rule sends the look-ups of {where} to a table whose route for {prefix} leads into {into}"
    cause = Cause(CODE, text, "remove or narrow that rule", (node,), exec_lines(snapshot, node, "rule", "add"))
    return Opening(f"a policy rule on {node}", cause)


def _static(context: StepContext, hop: Hop, number: int, exactly: bool = False) -> Lines:
    """The lines that give a VRF its route for a class."""
    snapshot, tree = context.snapshot, context.forwarding.plan.tree
    route = None if exactly else context.forwarding.fibs[hop.node].look_up(number, "", frozenset(), hop.vrf)
    network = tree.networks[route.prefix if isinstance(route, FibEntry) else number]
    names = {str(network), "default"} if not network.prefixlen else {str(network)}

    def is_for(words: list[str]) -> bool:
        return bool(names & {*words}) or any(each.network == network for each in parse_addresses(words))

    statics = static_routes(config_of(snapshot, hop.node)).get(hop.vrf, ())
    table = {hop.vrf, str(snapshot.nodes[hop.node].kernel.vrfs.get(hop.vrf))}
    commands = ((each, each.text.split()) for each in exec_lines(snapshot, hop.node, "route"))
    return config_lines(snapshot, hop.node, (each for each in statics if is_for([*each.words[2:3]]))) or tuple(
        each for each, words in commands if is_for(words) and (not hop.vrf or table & {*words})
    )


def _by_layer2(
    context: StepContext, sender: str, receiver: str, passage: Passage | None, vrfs: tuple[str, str] | None
) -> Opening:
    """The opening, if frames that a node sends in one tenant come to an interface of another."""
    snapshot, bridges = context.snapshot, passage.bridges if passage else ()
    if passage and passage.tunnels:
        vni, crossing = passage.tunnels[0]
        near, far = crossing.start.node, crossing.end.node
        if vrfs and vrfs[0] and (opening := _by_route_target(context, near, vrfs[0], vni)):
            return opening
        text = f"VNI {vni} carries one tenant on {near}, and the other on {far}"
        sides = [_vni_lines(context, node, vni) for node in (near, far)]
        ports = [_port_lines(context, each.node, each.bridge, each.vlan, name) for each, name in _outer(passage)]
        advice = "give each tenant VNIs of its own, and put each port in its own tenant's VLAN or bridge"
        located = either(*filter(None, (*sides, *ports)))
        return Opening(f"VNI {vni}", Cause(CODE, text, advice, tuple(sorted({near, far})), located))
    if passage and bridges:
        first = bridges[0]
        bridge = first.node if first.bridge == first.node else f"the bridge {first.node}:{first.bridge}"
        what = f"VLAN {first.vlan} of {bridge}" if first.vlan else bridge
        lines = either(
            *(_port_lines(context, each.node, each.bridge, each.vlan, name) for each, name in _outer(passage))
        )
        advice = "put each port in its own tenant's VLAN or bridge"
        return Opening(what, Cause(CODE, f"{what} has ports of both tenants", advice, (first.node,), lines))
    text = f"a cable joins {listed(sorted({sender, receiver}))}, and its ends are in different tenants"
    ends = (port for port in context.intent.fabric.ports_of[sender] if context.cabling.peer_of[port].node == receiver)
    ports_ = [each for port in ends for each in (port, context.cabling.peer_of[port])]
    lines = tuple(line for port in ports_ for line in exec_lines(snapshot, port.node, port.interface, "master"))
    cause = Cause(CODE, text, "put both ends in one VRF", tuple(sorted({sender, receiver})), lines)
    return Opening(f"the cable between {listed(cause.nodes)}", cause)


def _by_route_target(context: StepContext, node: str, vrf: str, vni: int) -> Opening | None:
    """A route that brings its own VNI leads into whichever tenant has that VNI at the far end."""
    evpn = evpn_of(context.snapshot, node)
    own = next((each for each in evpn.vnis.values() if each.vrf == vrf and each.layer == 3), None) if evpn else None
    if evpn is None or own is None or own.number == vni:
        return None
    paths = (path for route in evpn.routes for path in route.paths if vni in path.vnis)
    target = next((each for path in paths for each in path.route_targets if own.imports([each])), None)
    if target is None:
        return None

    def imports(line: Statement) -> bool:
        return line.words[1:2] != ("export",) and bool({target, f"*:{target.rpartition(':')[2]}"} & {*line.words})

    lines = filter(imports, config_of(context.snapshot, node, vrf).bgp.find("route-target"))
    text = f"{node}'s VRF {vrf} imports the route target {target}, and with it routes that lead into VNI {vni}"
    cause = Cause(
        CODE, text, "import only the tenant's own route targets", (node,), config_lines(context.snapshot, node, lines)
    )
    return Opening(f"route target {target} on {node}", cause)


def _outer(passage: Passage) -> list[tuple[Bridged, str]]:
    """The first and the last bridge on a frame's way, with the ports by which it enters and leaves them."""
    return (
        [(passage.bridges[0], passage.bridges[0].incoming), (passage.bridges[-1], passage.bridges[-1].outgoing)]
        if passage.bridges
        else []
    )


def _vni_lines(context: StepContext, node: str, vni: int) -> Lines:
    stated = (each for each in config_of(context.snapshot, node).find("vni", str(vni)) if each.within("vrf"))
    return config_lines(context.snapshot, node, stated) or exec_lines(context.snapshot, node, "id", str(vni))


def _port_lines(context: StepContext, node: str, bridge: str, vlan: int, name: str) -> Lines:
    """The line that puts a port in a VLAN or a bridge; or, for the bridge's own interface, in a VRF."""
    in_vlan = exec_lines(context.snapshot, node, name, "vid", str(vlan)) if vlan else ()
    return in_vlan or exec_lines(context.snapshot, node, name, "master", bridge)
