"""Why a route that one router has does not become a usable path at its neighbour.

The recording says at which end the route stopped. The configs must predict a stop at that same end, or else the cause
is unknown.
"""

from dataclasses import replace
from itertools import pairwise

from ...common.text import listed
from ...model.bgp import BgpPath
from ...model.result import SourceLine
from ..frr.config import Statement
from ..frr.policy import route_maps
from ..frr.sessions import Session
from . import fib
from .control_plane import DEFAULT_ROUTES, ControlPlane, Peering, details_of, disputed, nodes_of, version_of
from .model import Event, Hop
from .policy_text import denial, names_nothing_like_it, setting_any, unknown_clause
from .prediction import Obstacle, Prediction, predict_receiving, predict_sending, rib_matches
from .trail import Setter, Stage, originated_default, send_default, setters, trail

_WELL_KNOWN = {
    "no-advertise": "to no neighbour",
    "no-export": "to no eBGP neighbour",
    "local-AS": "to no neighbour outside its own AS",
}


def look_further(node: str, prefix: str) -> str:
    return f"look further with `fabriclab why RUN {node} {prefix}`"


class Crossing:
    """One prefix on one established session. `session` is the sender's end."""

    def __init__(self, plane: ControlPlane, session: Session, prefix: str, path: BgpPath | None = None) -> None:
        self._plane, self._session, self.prefix, self._version = plane, session, prefix, version_of(prefix)
        self._sender, self._receiver = session.node, session.peer or session.neighbor.name
        self._far, self._default = plane.far_end(session), originated_default(plane, session, prefix)
        self._path = path or plane.best(session.node, prefix)
        self.was_sent = prefix in plane.advertised(session.node, session.neighbor.name)
        self.sending: Prediction | None = None
        if self._default:
            self.sending = send_default(plane, session, prefix, self._default)
        elif self._path:
            self.sending = predict_sending(plane, session, plane.held(session.node, prefix, self._path))
        self.receiving: Prediction | None = None
        if self._far and self.sending and not self.sending.obstacle:
            self.receiving = predict_receiving(plane, self._far, self.sending.held)

    @property
    def obstacle(self) -> Prediction | None:
        """The predicted stop, if it is at the end where the route did stop."""
        prediction = self.receiving if self.was_sent else self.sending
        return prediction if prediction and prediction.obstacle and not prediction.is_unknown else None

    @property
    def arrived(self) -> BgpPath | None:
        """The path that the receiver has from this session, if it cannot be used."""
        paths = self._plane.paths(self._receiver, self.prefix)
        heard = (path for path in paths if self._far and path.neighbor == self._far.neighbor.name)
        return next((path for path in heard if not path.valid or details_of(path).dampened), None)

    def stages(self) -> list[Stage]:
        """The route's way to the sender."""
        if self._default:
            return [Stage(self._sender, None, self._default)]
        return trail(self._plane, self._sender, self.prefix, self._path) if self._path else []

    def loss(self) -> Hop:
        hop = self._not_accepted() if self.was_sent else self._not_sent()
        return replace(hop, prefix=self.prefix, peer=self._sender if hop.node != self._sender else self._receiver)

    def _hop(self, text: str, advice: str, lines: tuple[SourceLine, ...], code: str = "route-filtered") -> Hop:
        node, event = (self._receiver, Event.DENIED) if self.was_sent else (self._sender, Event.NOT_SENT)
        return Hop(node, event, text, lines=disputed(*lines), advice=advice, code=code, blamed=nodes_of(lines))

    def _unknown(self) -> Hop:
        sender, receiver = self._sender, self._receiver
        text = f"{sender} has the route and does not send it to {receiver}"
        if self.was_sent:
            text = f"{sender} has the route and sends it to {receiver}, which does not keep it"
        prediction = self.receiving if self.was_sent and self.receiving else self.sending
        clause = unknown_clause(prediction.policy) if prediction and prediction.policy else None
        why = f"fabriclab cannot evaluate `{clause.text}` for it" if clause else "the configs do not say why"
        hop = self._hop(f"the cause is unknown: {text}, and {why}", look_further(receiver, self.prefix), (), "no-route")
        return replace(hop, known=False)

    def _not_sent(self) -> Hop:
        plane, node, stop = self._plane, self._sender, self.obstacle
        opening = f"{node} does not send the route to {self._receiver}"
        if self._default and self._default.line:
            return self._conditional_default(self._default.line)
        if not stop:
            return self._over_limit(opening)
        cited, lines = plane.cite(node, stop.line) if stop.line else "", plane.lines(node, stop.line)
        match stop.obstacle:
            case Obstacle.POLICY if stop.policy:
                action = f"{node} suppresses the route with {cited}, and" if stop.line else node
                opening = f"{action} filters the route to {self._receiver}"
                return self._or_default(denial(plane, node, Event.NOT_SENT, opening, stop.policy, self.stages()), stop)
            case Obstacle.SUPPRESSED:
                advice = "send the aggregate to that neighbour, or let the route through with `unsuppress-map`"
                return self._hop(f"{opening}, since {cited} suppresses it", advice, lines)
            case Obstacle.COMMUNITY:
                return self._well_known(opening, stop.detail)
            case Obstacle.NOT_REFLECTED:
                return self._not_reflected(stop)
            case Obstacle.CLIENT_TO_CLIENT:
                text = f"{opening}: with {cited} it reflects nothing from one client to another"
                return self._hop(text, "remove that line, or mesh the clients", lines, "ibgp-not-reflected")
            case Obstacle.SENDER_LOOP:
                text = f"{opening}: its AS path has AS {stop.detail}, and {node} has {cited}"
                return self._hop(text, "give the routers different ASNs, or remove that line", lines, "as-path-loop")
            case Obstacle.CONDITION if stop.line:
                return self._condition(opening, stop.line)
            case Obstacle.ROLE:
                text = f"{opening}: it came from a provider or a peer, and with {cited} it goes only to customers"
                return self._hop(text, "correct the roles, if the route is meant to pass", lines)
            case Obstacle.AS_SET:
                return self._as_set(node, cited, lines)
        return self._unknown()

    def _or_default(self, hop: Hop, stop: Prediction) -> Hop:
        """A filter that names nothing like a learned route may be meant to go with a default route."""
        plane, node, default = self._plane, self._sender, DEFAULT_ROUTES[self._version]
        sends_one = default in plane.advertised(node, self._session.neighbor.name)
        if not stop.held.source or not stop.policy or not names_nothing_like_it(stop.policy) or sends_one:
            return hop
        if hop.code != "route-filtered" or hop.blamed != (node,) or self.prefix == default:
            return hop
        advice = f"{hop.advice}; or send a default route in its place, with `default-originate`"
        lines = (*hop.lines, *plane.block(node, self._version))
        return replace(hop, text=f"{hop.text}; nor does {node} send a default route", lines=lines, advice=advice)

    def _over_limit(self, opening: str) -> Hop:
        plane, node = self._plane, self._sender
        line = plane.setting(self._session, self._version, "maximum-prefix-out")
        sent = sum(version_of(each) == self._version for each in plane.advertised(node, self._session.neighbor.name))
        if not line or not line.words[-1].isdecimal() or sent < int(line.words[-1]):
            return self._unknown()
        text = f"{opening}: it has sent as many as {plane.cite(node, line)} allows"
        return self._hop(text, "raise the limit, or send fewer routes", plane.lines(node, line))

    def _conditional_default(self, line: Statement) -> Hop:
        plane, node, name = self._plane, self._sender, line.after("route-map")
        if not name or rib_matches(plane, node, name, self._version) is not False:
            return self._unknown()
        opening = f"{node} sends {self._receiver} no default route"
        return self._unmet(
            f"{opening}: {plane.cite(node, line)} needs a path that route-map {name} permits", line, name
        )

    def _condition(self, opening: str, line: Statement) -> Hop:
        plane, node, name = self._plane, self._sender, line.words[-1]
        text = f"{opening}: {plane.cite(node, line)} sends it only while route-map {name} permits"
        if "exist-map" in line.words:
            return self._unmet(f"{text} some path", line, name)
        advice = f"correct route-map {name}, if the route is meant to be sent now"
        return self._hop(f"{text} no path, and it permits one", advice, plane.lines(node, line))

    def _unmet(self, text: str, line: Statement, name: str) -> Hop:
        plane, node = self._plane, self._sender
        entries = route_maps(plane.config(node)).get(name)
        if not entries:
            text = f"{text}, but {node} never defines route-map {name}"
            return self._hop(text, "define it, or correct the name", plane.lines(node, line), "undefined-policy")
        advice = f"restore the route that {name} looks for, or correct the route-map"
        return self._hop(f"{text}, and its RIB has none", advice, plane.lines(node, line, entries[0].statement))

    def _well_known(self, opening: str, community: str) -> Hop:
        text = f"{opening}: it carries the community {community}, and such a route is sent {_WELL_KNOWN[community]}"
        stages = self.stages()
        on_the_way = list(setters(stages))
        marked = setting_any(on_the_way, {community})
        if not marked and community == "no-export" and (marked := setting_any(on_the_way, {"blackhole"})):
            text += "; FRR adds no-export to a route that has the community blackhole"
        if not marked:
            first = self._plane.sender_of(stages[0].node, stages[0].path) if stages[0].path else stages[0].node
            return self._hop(f"{text}; the route comes from {first}", f"remove {community} where it is set", ())
        node, line = marked[-1].node, marked[-1].line
        text += f"; {node} sets it with {self._plane.cite(node, line)}"
        advice = f"remove that community on {node}, if the route is meant to go further"
        return self._hop(text, advice, self._plane.lines(node, line))

    def _not_reflected(self, stop: Prediction) -> Hop:
        plane, node = self._plane, self._sender
        source = stop.held.source.peer if stop.held.source else None
        text = (
            f"{node} learned the route by iBGP from {source}, and does not pass it to its iBGP neighbour "
            f"{self._receiver}: neither is its `route-reflector-client`"
        )
        advice = f"make {node} a route reflector for one of them, or mesh the routers"
        return self._hop(text, advice, plane.block(node, self._version), "ibgp-not-reflected")

    def _as_set(self, node: str, cited: str, lines: tuple[SourceLine, ...]) -> Hop:
        text, first = f"the route's AS path has a set, which {node} refuses with {cited}", self.stages()[0]
        if first.origin and first.origin.line and "as-set" in first.origin.line.words:
            text += f"; {first.node} makes it with {self._plane.cite(first.node, first.origin.line)}"
            lines += self._plane.lines(first.node, first.origin.line)
        return self._hop(text, "aggregate without `as-set`, or add `no bgp reject-as-sets`", lines)

    def _not_accepted(self) -> Hop:
        plane, node, stop, far = self._plane, self._receiver, self.obstacle, self._far
        if path := self.arrived:
            return unusable(plane, node, self.prefix, path)
        opening = f"{node} refuses the route from {self._sender}"
        if not stop and (shared := plane.shared_mac(self._sender, node)):
            text = f"{opening}: it carries the MAC {shared[0]}, which {node}:{shared[1]} has too"
            hop = self._hop(text, f"give {node}:{shared[1]} a MAC that no other router or host has", ())
            return replace(hop, blamed=(node,))
        if not stop or not far or not self.sending:
            return self._unknown()
        cited, lines = plane.cite(node, stop.line) if stop.line else "", plane.lines(node, stop.line)
        stages = [*self.stages(), Stage(node, None, None, self.sending, Prediction(stop.held))]
        match stop.obstacle:
            case Obstacle.POLICY if stop.policy:
                opening = f"{node} filters the route from {self._sender}"
                return denial(plane, node, Event.DENIED, opening, stop.policy, stages)
            case Obstacle.AS_LOOP:
                return self._as_loop(opening, stop, far, stages)
            case Obstacle.FIRST_AS:
                return self._first_as(opening, stop, far)
            case Obstacle.CLUSTER | Obstacle.ORIGINATOR:
                return self._shared_id(opening, stop, stages)
            case Obstacle.OWN_NEXT_HOP:
                own = [Setter(node, *each) for each in stop.sets]
                text, lines = _next_hop_set(plane, [*setters(stages), *own])
                text = f"{opening}: its next hop, {stop.detail}, is an address of {node} itself{text}"
                advice = "correct that next hop" if lines else f"give {stop.detail} to one router only"
                return self._hop(text, advice, lines, "next-hop-unreachable")
            case Obstacle.ROLE:
                text = f"{opening}: it is marked as only for customers, and {node} has {cited}"
                return self._hop(text, "correct the roles, if the route is meant to pass", lines)
            case Obstacle.AS_SET:
                return self._as_set(node, cited, lines)
        return self._unknown()

    def _as_loop(self, opening: str, stop: Prediction, far: Session, stages: list[Stage]) -> Hop:
        plane, node, asn = self._plane, self._receiver, stop.detail
        own = self._asn_line(node, asn, far)
        lines, sources = plane.lines(node, own, stop.line), []
        for stage in stages[:-1]:
            if stage.node != node and (line := self._asn_line(stage.node, asn)):
                sources.append(f"{stage.node} has {plane.cite(stage.node, line)}")
                lines += plane.lines(stage.node, line)
        advice = "give the routers different ASNs, or use `allowas-in`"
        for each in setters(stages):
            if each.attribute == "as_path" and asn in each.line.words[2:]:
                sources.append(f"{each.node} adds it with {plane.cite(each.node, each.line)}")
                lines += plane.lines(each.node, each.line)
                advice = f"use another ASN in that line on {each.node}, or `allowas-in` on {node}"
        text = f"{opening}: its AS path, {stop.held.route.as_path}, already has AS {asn}"
        text += f", more often than {plane.cite(node, stop.line)} allows" if stop.line else ""
        text += f"; {listed([*([f'{node} has {plane.cite(node, own)}'] if own else []), *sources])}"
        hop = self._hop(text.removesuffix("; "), advice, lines, "as-path-loop")
        # Routers that share an ASN refuse each other's routes, and the finding must not depend on which came first.
        return replace(hop, blamed=tuple(sorted(hop.blamed)))

    def _asn_line(self, node: str, asn: str, session: Session | None = None) -> Statement | None:
        """The line that gives a router an ASN."""
        plane = self._plane
        if session and str(plane.local_as(session)) == asn:
            return plane.setting(session, 4, "local-as")
        if str(plane.confederation_id(node)) == asn:
            return plane.option(node, "bgp", "confederation", "identifier")
        return plane.option(node, "router", "bgp") if str(plane.speakers[node].asn) == asn else None

    def _first_as(self, opening: str, stop: Prediction, far: Session) -> Hop:
        plane, node, sender = self._plane, self._receiver, self._sender
        rule = plane.cite(node, stop.line) if stop.line else "`enforce-first-as`, which is on by default in FRR 10,"
        text = f"{opening}: {rule} needs its AS path to start with AS {far.neighbor.remote_asn}, not {stop.detail}"
        lines = plane.lines(node, stop.line) or plane.block(node)
        if plane.confederation_id(sender) and (local := plane.setting(self._session, 4, "local-as")):
            text += f"; in a confederation, FRR leaves the ASN of {plane.cite(sender, local)} out of the AS path"
            lines += plane.lines(sender, local)
        for line, attribute in reversed(self.sending.sets if self.sending else ()):
            if attribute == "as_path":
                text += f"; {sender} leaves its own ASN out because of {plane.cite(sender, line)}"
                lines += plane.lines(sender, line)
                break
        return self._hop(text, f"add `no neighbor {far.neighbor.name} enforce-first-as` on {node}", lines)

    def _shared_id(self, opening: str, stop: Prediction, stages: list[Stage]) -> Hop:
        plane, node, cluster = self._plane, self._receiver, stop.obstacle is Obstacle.CLUSTER

        def id_of(name: str) -> str:
            return plane.cluster_id(name) if cluster else plane.speakers[name].router_id

        sharing = list(dict.fromkeys([node, *(each.node for each in stages if id_of(each.node) == stop.detail)]))
        said, lines = [], list[SourceLine]()
        for name in sharing:
            line = (cluster and plane.option(name, "bgp", "cluster-id")) or plane.option(name, "bgp", "router-id")
            said.append(f"{name} has {plane.cite(name, line)}" if line else f"{name} takes it from an address")
            lines += plane.lines(name, line) or plane.block(name)
        what = "its cluster list has the cluster ID" if cluster else "its originator ID is the router ID"
        text = f"{opening}: {what} of {node}, {stop.detail}; {listed(said)}"
        advice = "give each router its own `bgp router-id`"
        if cluster:
            advice = "give each reflector its own `bgp cluster-id`, or connect every client to all of them"
        return self._hop(text, advice, tuple(lines), "reflection-loop")


def _next_hop_set(plane: ControlPlane, found: list[Setter]) -> tuple[str, tuple[SourceLine, ...]]:
    for each in reversed(found):
        if each.attribute == "next_hop":
            return f"; {each.node} sets it with {plane.cite(each.node, each.line)}", plane.lines(each.node, each.line)
    return "", ()


def unusable(plane: ControlPlane, node: str, prefix: str, path: BgpPath) -> Hop:
    """Why a path in the RIB cannot be selected."""
    sender, address = plane.sender_of(node, path), path.next_hop or ""

    def hop(text: str, advice: str, lines: tuple[SourceLine, ...], code: str = "next-hop-unreachable") -> Hop:
        text = f"{node} has the route from {sender}, but {text}"
        return Hop(node, Event.UNUSABLE, text, prefix, sender, lines, (), advice, code, nodes_of(lines))

    if details_of(path).dampened:
        line = plane.option(node, "bgp", "dampening")
        advice = "wait until it is used again, or run `clear ip bgp dampening`"
        return hop("flap dampening suppresses it", advice, plane.lines(node, line), "route-filtered")
    stages = trail(plane, node, prefix, path)
    found = [each for each in setters(stages) if each.node == node or address in each.line.words]
    text, lines = _next_hop_set(plane, found)
    if lines:
        return hop(f"cannot reach its next hop, {address}{text}", "correct that next hop, or add a route to it", lines)
    if tracking := address and fib.unresolved(plane.snapshot, node, address, path.neighbor or ""):
        return replace(tracking, prefix=prefix, peer=sender)
    if keeper := _kept_next_hop(plane, stages, address):
        text = f"no route to its next hop, {address}, which {keeper} passed on unchanged"
        advice = f"add `next-hop-self` on {keeper}, or carry the next hop in the IGP"
        return hop(text, advice, plane.block(keeper, version_of(prefix)))
    session = plane.source_of(node, path)
    far = plane.far_end(session) if session else None
    line = plane.setting(far, version_of(prefix), "next-hop-self") if far and details_of(path).cluster_list else None
    if line and line.words[-1] == "next-hop-self":
        text = f"no route to its next hop, {address}; {plane.cite(sender, line)} does not apply to reflected routes"
        advice = f"add `force` to that line on {sender}, or carry the next hop in the IGP"
        return hop(text, advice, plane.lines(sender, line))
    advice = f"give {node} a route to the next hop; {look_further(node, address)}"
    return hop(f"no route to its next hop, {address}", advice, ())


def _kept_next_hop(plane: ControlPlane, stages: list[Stage], address: str) -> str | None:
    """The router that passed the route on inside its AS or confederation, with a next hop that is not its own."""
    for before, stage in reversed(list(pairwise(stages))):
        into, came = (plane.source_of(each.node, each.path) if each.path else None for each in (stage, before))
        if not into or plane.peering(into) is Peering.EXTERNAL:
            return None
        if not came or plane.peering(came) is Peering.EXTERNAL:
            return before.node if before.path and before.path.next_hop == address else None
        crosses = Peering.CONFEDERATION in (plane.peering(into), plane.peering(came))
        if crosses and before.path and before.path.next_hop == came.neighbor.address == address:
            return before.node
    return None
