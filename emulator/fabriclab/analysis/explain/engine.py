"""Explains why a node has the route that it has to a target, or none."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from ipaddress import ip_network

from ...common.text import counted, listed
from ...model.errors import InputError
from ...model.kernel import HopGroup
from ..frr.policy import PolicyResult, PolicyRoute
from ..frr.routers import DEFAULT_LOCAL_PREFERENCE
from ..intent.addresses import host_addresses, host_prefix
from ..targets import require_known
from . import fib
from .control_plane import ControlPlane, covering, covers, length_of, protocol_of, version_of
from .crossing import Crossing
from .losses import Loss, Losses, WhyBroken
from .model import Change, Event, Explanation, Hop
from .origination import originated
from .policy_text import ATTRIBUTE_NAMES, permission, shown
from .prediction import Prediction
from .selection import selection
from .trail import Stage, setters, trail

_MOST_OTHERS = 64


class Explainer:
    """Explains the routes of one step. It keeps what it learns, so use one for all questions about that step."""

    def __init__(self, plane: ControlPlane, baseline: ControlPlane | None, why_broken: WhyBroken) -> None:
        self.plane, self.why_broken = plane, why_broken
        self.losses = Losses(plane, baseline, why_broken)
        self._baseline = baseline or plane

    def explain(self, node: str, target: str) -> Explanation:
        """The target is an address, a prefix or a node."""
        plane = self.plane
        require_known("node", node, plane.fabric.nodes)
        destinations = self._destinations(target)
        if node not in plane.snapshot.nodes:
            why = plane.snapshot.unobserved.get(node)
            summary = f"{node} was not observed: {why}" if why else f"{node} is powered off"
            return Explanation(node, target, destinations[0], None, summary)
        destination = next((each for each in destinations if not self._is_routed(node, each)), destinations[0])
        others = tuple(each for each in destinations if each != destination)
        return replace(self._explain(node, destination), target=target, other_destinations=others)

    def _destinations(self, target: str) -> list[str]:
        plane = self.plane
        if target not in plane.fabric.nodes:
            with suppress(ValueError):
                return [str(ip_network(target, strict=False))]
            if target.replace(".", "").replace("/", "").isdecimal() or ":" in target:
                raise InputError(f"{target!r} is not an address or a prefix; write it like 10.1.0.1 or 10.1.0.0/16")
            require_known("node", target, plane.fabric.nodes)
        state = self._baseline.snapshot.nodes.get(target) or plane.snapshot.nodes.get(target)
        addresses = [host_prefix(each) for each in host_addresses(target, state, plane.fabric)] if state else []
        if not addresses:
            raise InputError(f"{target} has no address; name an address or a prefix instead")
        # Link addresses are seldom meant to be reached, so those that BGP knows of stand for the node.
        known = self._baseline.known_prefixes
        return [each for each in addresses if any(p in known and length_of(p) for p in covering(each))] or addresses

    def _is_routed(self, node: str, destination: str) -> bool:
        route = self.plane.longest_match(node, destination)
        return self._is_own(node, destination) or bool(route and route[1].type == "unicast")

    def _is_own(self, node: str, destination: str) -> bool:
        interfaces = self.plane.snapshot.nodes[node].kernel.interfaces.values()
        address, length = destination.split("/")
        single = int(length) == (32 if version_of(destination) == 4 else 128)
        return single and any(own.partition("/")[0] == address for each in interfaces for own in each.addresses)

    def _explain(self, node: str, destination: str) -> Explanation:
        plane = self.plane
        if self._is_own(node, destination):
            own = self.best_path(node, destination)
            return Explanation(node, "", destination, destination, f"{destination} is {node}'s own address", tuple(own))
        prefix, group = plane.longest_match(node, destination) or (None, None)
        hops, others = self._route(node, prefix, group) if prefix and group else ([], [])
        summary = self._summary(node, destination, prefix, group)
        usable = bool(group and group.type == "unicast")
        shortest = length_of(prefix) + 1 if prefix else 0
        losses = self.lost(node, destination, shortest, every=True) if shortest <= length_of(destination) else []
        cause = losses[0].hop if losses and not usable else None
        if cause:
            others = [*hops, *others]
            hops = [*self.along(losses[0].stages, cause.prefix), cause]
        others += (loss.hop for loss in losses if loss.hop is not cause)
        if not prefix and not losses:
            summary += self._nothing_known(node, destination)
        if inside := [each for each in plane.kernel_routes(node) if each != destination and covers(destination, each)]:
            summary += f"; it has {counted(len(inside), 'longer route')} inside it, such as {inside[0]}"
        unique = tuple(dict.fromkeys(others))[:_MOST_OTHERS]
        return Explanation(node, "", destination, prefix, summary, tuple(hops), unique, cause)

    def lost(self, node: str, destination: str, shortest: int = 0, *, every: bool = False) -> list[Loss]:
        """Why the kernel has no route to a destination that is at least `shortest` bits long, the likeliest first."""
        plane = self.plane
        for prefix in (each for each in covering(destination) if length_of(each) >= shortest):
            best = plane.best(node, prefix)
            if best and best.neighbor:
                hop = fib.not_installed(plane.snapshot, node, prefix)
                if hop or length_of(prefix):
                    return [Loss(hop, tuple(trail(plane, node, prefix, best)))] if hop else []
        return self.losses.find(node, destination, shortest=shortest, every=every)

    def _nothing_known(self, node: str, destination: str) -> str:
        plane = self.plane
        if not plane.bgp(node):
            return ", and runs no BGP"
        prefixes = [each for each in covering(destination) if each in plane.known_prefixes]
        if holders := [name for name in plane.speakers if self.losses.leading(name, destination, prefixes)]:
            return f"; no working session leads to a router that has one ({listed(holders)})"
        if around := [each for each in prefixes if any(plane.best(name, each) for name in plane.speakers)]:
            return f", and BGP has only {listed(around)} around it, whose origin has no route to it"
        return ", and no router has one in BGP"

    def _summary(self, node: str, destination: str, prefix: str | None, group: HopGroup | None) -> str:
        if not prefix or not group:
            return f"{node} has no route to {destination}"
        match = f"{prefix}" if prefix == destination else f"{prefix}, its longest match for {destination},"
        if group.type != "unicast":
            return f"{node} discards traffic to {destination} with its {group.type} route for {prefix}"
        return f"{node} has a {_protocol(group)} route for {match} {self._ways(node, group)}"

    def _ways(self, node: str, group: HopGroup) -> str:
        ports = {port.interface: self.plane.fabric.peer_of[port].node for port in self.plane.fabric.ports_of[node]}
        if not any(hop.gateway for hop in group.hops):
            return f"on {listed(hop.interface for hop in group.hops)}"
        ways = (f"{ports.get(hop.interface, hop.gateway)} ({hop.interface})" for hop in group.hops)
        return f"through {listed(ways, limit=8)}"

    def _route(self, node: str, prefix: str, group: HopGroup) -> tuple[list[Hop], list[Hop]]:
        plane = self.plane
        hops, others = self.best_path(node, prefix), self.other_paths(node, prefix)
        refused = fib.not_installed(plane.snapshot, node, prefix)
        if group.protocol == "bgp":
            what = f"it {self._ways(node, group)}" if group.hops else "a discard route for it"
            return [*hops, refused or Hop(node, Event.INSTALLED, f"{node} installs {what}", prefix)], others
        statics = plane.config(node).find("ip" if version_of(prefix) == 4 else "ipv6", "route", prefix)
        lines = plane.lines(node, *statics) if protocol_of(group) == "static" else ()
        text = f"{node} has a {_protocol(group)} route" + (f" from {plane.cite(node, statics[0])}" if lines else "")
        if protocol_of(group) not in ("static", "connected", "kernel"):
            text += "; its way through that protocol is not recorded"
        installed = Hop(node, Event.INSTALLED, text, prefix, lines=lines)
        return [installed], [*hops[-2:], *filter(None, [refused]), *others]

    def best_path(self, node: str, prefix: str) -> list[Hop]:
        best = self.plane.best(node, prefix)
        return self.along(trail(self.plane, node, prefix, best), prefix) if best else []

    def other_paths(self, node: str, prefix: str) -> list[Hop]:
        """What became of a router's paths beside the best one, and of the paths that its neighbours have."""
        plane = self.plane
        best, paths = plane.best(node, prefix), plane.paths(node, prefix)
        others = [selection(plane, node, prefix, path) for path in paths[:_MOST_OTHERS] if path is not best]
        heard = {path.neighbor for path in paths}
        silent = [each for each in plane.sessions[node].values() if each.neighbor.name not in heard]
        for session in silent[:_MOST_OTHERS] if best and best.neighbor else ():
            theirs, far = plane.best(session.peer, prefix), plane.far_end(session)
            if not theirs or not session.peer:
                continue
            if any(stage.node == node for stage in trail(plane, session.peer, prefix, theirs)):
                continue
            if broken := self.why_broken(session, version_of(prefix)):
                others.append(broken)
            elif far and far.neighbor.established:
                others.append(Crossing(plane, far, prefix).loss())
        return others

    def along(self, stages: Sequence[Stage], prefix: str) -> list[Hop]:
        """What happened to a route at each router of a trail."""
        plane, hops = self.plane, []
        for index, stage in enumerate(stages):
            if not index:
                hops.append(originated(plane, stage, prefix))
            else:
                hops += self._crossed(stages[index - 1], stage, prefix)
            if stage.path and (stage.path.neighbor or len(plane.paths(stage.node, prefix)) > 1):
                hops.append(selection(plane, stage.node, prefix, stage.path))
        return hops

    def _crossed(self, before: Stage, stage: Stage, prefix: str) -> Iterator[Hop]:
        plane, sender, node = self.plane, before.node, stage.node
        yield self._passed(sender, Event.SENT, f"{sender} sends it to {node}", node, prefix, stage.sending)
        hop = self._passed(node, Event.RECEIVED, f"{node} accepts it from {sender}", sender, prefix, stage.receiving)
        changes = tuple(changes_between(plane, before, stage, prefix))
        changed = {change.attribute for change in changes}
        lines = list(hop.lines)
        text = hop.text
        for each in setters([replace(before, origin=None), stage]):
            if ATTRIBUTE_NAMES[each.attribute] in changed and is_as_predicted(plane, stage, prefix, each.attribute):
                name = ATTRIBUTE_NAMES[each.attribute]
                text += f"; {each.node} changes its {name} with {plane.cite(each.node, each.line)}"
                lines += plane.lines(each.node, each.line)
        yield replace(hop, text=text, lines=tuple(lines), changes=changes)

    def _passed(self, node: str, event: Event, text: str, peer: str, prefix: str, predicted: Prediction | None) -> Hop:
        if not predicted or predicted.obstacle:
            unknown = predicted and predicted.is_unknown
            why = "fabriclab cannot evaluate its policy" if unknown else "by its config it should not"
            return Hop(node, event, f"{text}; which line decided is unknown, since {why}", prefix, peer, known=False)
        permit = permission(self.plane, node, predicted.policy or PolicyResult(True, predicted.held.route))
        return Hop(node, event, f"{text}, {permit.text}" if permit.text else text, prefix, peer, permit.lines)


def _protocol(group: HopGroup) -> str:
    name = protocol_of(group)
    return {"isis": "IS-IS"}.get(name, name.upper() if name in ("bgp", "ospf", "rip") else name)


def changes_between(plane: ControlPlane, before: Stage, stage: Stage, prefix: str) -> Iterator[Change]:
    """The recorded differences between the sender's path and the receiver's."""
    if not before.path or not stage.path:
        return
    old, new = (
        plane.held(each.node, prefix, path).route for each, path in ((before, before.path), (stage, stage.path))
    )
    old, new = (replace(each, local_preference=_preference(each)) for each in (old, new))
    for attribute, name in ATTRIBUTE_NAMES.items():
        # A router's own path has no next hop, and weights and tags never leave their router.
        unset = not getattr(old, attribute) if attribute == "next_hop" else False
        unset = unset or (attribute in ("weight", "tag") and not getattr(new, attribute))
        if shown(old, attribute) != shown(new, attribute) and not unset:
            yield Change(name, shown(old, attribute), shown(new, attribute))


def _preference(route: PolicyRoute) -> int:
    return DEFAULT_LOCAL_PREFERENCE if route.local_preference is None else route.local_preference


def is_as_predicted(plane: ControlPlane, stage: Stage, prefix: str, attribute: str) -> bool:
    """Whether the configs give an attribute the value that was recorded."""
    if not stage.path or not stage.receiving or attribute in stage.receiving.held.route.unknown:
        return False
    recorded = plane.held(stage.node, prefix, stage.path).route
    return shown(stage.receiving.held.route, attribute) == shown(recorded, attribute)
