"""A lab file's `lossless`, and joining it with the settings in switches' own configs.

A config has the last word. The lab file gives the settings of the other nodes, and those that a config leaves unknown.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeFloat, WithJsonSchema, model_validator

from ..common.schema import Duration, KeyProblem, Name, Section
from ..common.units import parse_size
from ..inputs.document import Place
from ..inputs.validation import known
from ..model.errors import Origin
from ..model.fabric import Fabric, Node, NodeKind
from ..model.intent import Intent
from ..model.lossless import (
    AUTO,
    CNP_DSCP,
    CNP_PRIORITY,
    DETOUR_DSCP,
    DETOUR_PRIORITY,
    DSCPS,
    PRIORITIES,
    ROCE_DSCP,
    ROCE_PRIORITY,
    STRICT,
    Detour,
    Lossless,
    Marking,
    NodeQos,
    OtherTraffic,
    PortQos,
)
from ..model.topology import Topology
from .intent import matching_nodes

Dscp = Annotated[int, Field(ge=0, le=63)]
Priority = Annotated[int, Field(ge=0, le=7)]
_SIZE_SCHEMA = WithJsonSchema({"type": ["integer", "string"], "examples": ["150KB", "64MiB"]})
Size = Annotated[int, BeforeValidator(lambda value: parse_size(str(value))), _SIZE_SCHEMA]
Headroom = Annotated[
    int | Literal["auto"],
    BeforeValidator(lambda value: value if value == AUTO else parse_size(str(value))),
    _SIZE_SCHEMA,
]


def _share(value: object) -> object:
    if value == STRICT or ((text := str(value).removesuffix("%").strip()).isdecimal() and int(text[:4]) <= 100):
        return value if value == STRICT else int(text)
    raise ValueError(f"{str(value)[:40]!r} is not a queue's share; write a whole percentage such as 50%, or strict")


QueueShare = Annotated[
    int | Literal["strict"],
    BeforeValidator(_share),
    WithJsonSchema({"type": ["integer", "string"], "examples": ["50%", "strict"]}),
]


class MarkingSection(Section):
    min: Size | None = None
    """The length of the queue at which marking starts."""
    max: Size | None = None
    """The length from which every packet is marked."""


class PortSection(Section):
    priorities: dict[Dscp, Priority] | None = None
    """The priority of each DSCP. Each priority has the queue of its number."""
    pfc: tuple[Priority, ...] | None = None
    """The priorities that it pauses, and for which it obeys a pause."""
    link_pause: bool | None = None
    """Whether it uses the older pause frames, which stop every priority."""
    dcbx: Literal["none", "advertise", "willing"] | None = None
    """A willing port takes its PFC priorities from a far end that advertises them."""
    ecn: MarkingSection | bool | None = None
    """Whether RoCE's queue marks packets, or its thresholds."""
    ets: dict[Priority, QueueShare] | None = None
    """Each priority's share of the link."""
    headroom: Headroom | None = None
    """For each lossless priority. With auto, the switch works it out from `cable_m`."""
    cable_m: NonNegativeFloat | None = None
    """The length of cable that the port is set for."""
    pause_at: Size | None = None
    """The most that a lossless priority holds before the port pauses it."""


class SwitchSection(PortSection):
    buffer: Size | None = None
    """The whole packet buffer."""
    headroom_pool: Size | None = None
    """The headroom that all ports share."""
    occupancy: Annotated[float, Field(ge=1, le=16)] | None = None
    """How many bytes of buffer one byte on the wire may take."""
    tunnel_dscp: Dscp | Literal["copy"] | None = None
    """The DSCP of a VXLAN packet's outer header."""
    tunnel_ecn: bool | None = None
    """Whether the ECN bits are copied to the outer header and back."""


class OtherSection(Section):
    dscp: Dscp
    priority: Priority = 0
    """On the ports whose settings the lab file gives."""
    endpoints: tuple[str, ...] = ()
    """Whose traffic it is. Unless set, it may be on any link."""
    lossless: bool = False
    """Whether its priority has PFC too."""


class DetourSection(Section):
    dscp: Dscp = DETOUR_DSCP
    priority: Priority = DETOUR_PRIORITY
    lossless: bool = True
    """Whether this priority has PFC too. Without it, detours can drop packets, and can never deadlock."""
    nodes: tuple[str, ...] = ()
    """The switches that re-mark, with * and ?. Unless set, all whose settings the lab file gives."""


class LosslessSection(Section):
    dscp: Dscp = ROCE_DSCP
    priority: Priority = ROCE_PRIORITY
    cnp_dscp: Dscp = CNP_DSCP
    """That of congestion notifications."""
    cnp_priority: Priority = CNP_PRIORITY
    """On the ports whose settings the lab file gives."""
    pfc: tuple[Priority, ...] | None = None
    """The only priorities that may be paused."""
    endpoints: tuple[str, ...] = ()
    """Who sends RoCE: endpoints, nodes, tenants, roles, pods, regions or domains, with * and ?."""
    others: dict[Name, OtherSection] = Field(default_factory=dict)
    """Traffic that must neither share RoCE's queue nor starve it, such as storage."""
    detour: DetourSection | None = None
    """The class into which a switch moves RoCE that has come down or across, and that it sends up or across again."""
    macsec_delay_ms: Duration | None = Field(None, alias="macsec_delay")
    """What MACsec adds to one crossing of a link."""
    switches: SwitchSection | None = None
    """Settings of every switch. Those below override them, in this order."""
    servers: PortSection | None = None
    """Settings of every server's NICs."""
    roles: dict[Name, SwitchSection] = Field(default_factory=dict)
    nodes: dict[str, SwitchSection] = Field(default_factory=dict)
    """By name, with * and ?."""
    ports: dict[str, PortSection] = Field(default_factory=dict)
    """By NODE:PORT, with * and ?."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.pfc is not None and self.priority not in self.pfc:
            raise KeyProblem(f"this must have RoCE's priority, {self.priority}", "pfc")
        if self.cnp_dscp == self.dscp:
            raise KeyProblem(f"RoCE and its congestion notifications cannot both have DSCP {self.dscp}", "cnp_dscp")
        return self

    @model_validator(mode="after")
    def _detour_has_its_own_class(self) -> Self:
        if not (detour := self.detour):
            return self
        if detour.dscp in (0, self.dscp, self.cnp_dscp, *(each.dscp for each in self.others.values())):
            raise KeyProblem(f"other traffic has DSCP {detour.dscp}; give detours a `dscp` of their own", "detour")
        if detour.priority == self.priority:
            raise KeyProblem(
                f"RoCE has priority {self.priority}; detours need another `priority` to break a cycle", "detour"
            )
        if detour.lossless and self.pfc is not None and detour.priority not in self.pfc:
            raise KeyProblem(f"this must have the priority of detours, {detour.priority}", "pfc")
        return self


_Layer = tuple[PortSection, Place]
_OF_A_NODE = SwitchSection.model_fields.keys() - PortSection.model_fields.keys()


def with_lossless(intent: Intent, topology: Topology, section: LosslessSection | None, place: Place) -> Intent:
    configs = {name: node.qos for name, node in topology.nodes.items() if node.qos}
    whole = intent.reduction is None
    return replace(intent, lossless=read_lossless(intent.fabric, configs, section, place, whole))


def read_lossless(
    fabric: Fabric, configs: Mapping[str, NodeQos], section: LosslessSection | None, place: Place, whole: bool = True
) -> Lossless | None:
    """Unless the fabric is `whole`, a name may be that of a node that does not run."""
    if section is None and not any(each.configured for each in configs.values()):
        return None
    if section is None:
        dscp, priority = _most_lossless(configs.values())
        lossless = Lossless(dict(configs), dscp=dscp, priority=priority)
    else:
        lossless = _Declared(section, place).read(fabric, configs, whole)
    wanted = {
        f"priorities.{each}" for each in (0, lossless.dscp, lossless.cnp_dscp, *(x.dscp for x in lossless.others))
    }
    pruned = {name: _citing(lossless.nodes[name], wanted) for name in configs}
    return replace(lossless, nodes=lossless.nodes | pruned)


def _most_lossless(nodes: Iterable[NodeQos]) -> tuple[int, int]:
    """The DSCP that most switches keep lossless, and its priority on most of them. Any switch's 26 decides for 26."""
    votes: Counter[tuple[int, int]] = Counter()
    for node in nodes:
        tables = {(each.priorities, each.pfc) for each in (node.default, *node.ports.values())}
        votes.update(
            {(n, x) for table, pfc in tables for n, x in enumerate(table or ()) if x is not None and x in (pfc or ())}
        )
    ranked = sorted(votes, key=lambda x: (x[0] != ROCE_DSCP, -votes[x], x[0] == 0, x[1] != ROCE_PRIORITY, x))
    return ranked[0] if ranked else (ROCE_DSCP, ROCE_PRIORITY)


def _citing(node: NodeQos, wanted: set[str]) -> NodeQos:
    """Without the lines of the other DSCPs, which would be most of a stored run."""
    kept: dict[int, PortQos] = {}
    for port in (node.default, *node.ports.values()):
        origins = {key: x for key, x in port.origins.items() if key in wanted or not key.startswith("priorities.")}
        kept[id(port)] = replace(port, origins=origins)
    ports = {name: kept[id(port)] for name, port in node.ports.items()}
    return replace(node, default=kept[id(node.default)], ports=ports)


def _origin(place: Place) -> Origin:
    value = "" if place.keys == ("lossless",) else f": {json.dumps(place.value, default=str)}".replace('"', "")
    return Origin(place.location.file, place.location.line or 0, f"{'.'.join(map(str, place.keys))}{value}"[:200])


class _Declared:
    def __init__(self, section: LosslessSection, place: Place) -> None:
        self._section, self._place = section, place
        detour = section.detour
        others: list[OtherSection | DetourSection] = [*section.others.values(), *([detour] if detour else [])]
        self._marked = [section.priority, *([detour.priority] if detour else [])]
        """The priorities that carry RoCE."""
        self._priorities = {each.dscp: each.priority for each in others}
        self._priorities |= {section.cnp_dscp: section.cnp_priority, section.dscp: section.priority}
        pfc = tuple(sorted({*(section.pfc or (section.priority, *(x.priority for x in others if x.lossless)))}))
        origins = {f"priorities.{x.dscp}": _origin(place / "others" / name) for name, x in section.others.items()}
        port = PortQos(
            tuple(self._priorities.get(dscp, 0) for dscp in DSCPS),
            pfc,
            pfc,
            link_pause=False,
            willing=False,
            advertises=True,
            queues=tuple(PRIORITIES),
            ecn=dict.fromkeys(self._marked, Marking()),
            rewrites={},
            origins={"": _origin(place), **origins},
        )
        self._plain = NodeQos(port, tunnel_dscp="copy", tunnel_ecn=True, tunnel_restores=True)

    def read(self, fabric: Fabric, configs: Mapping[str, NodeQos], whole: bool) -> Lossless:
        section, place = self._section, self._place
        switches: list[_Layer] = [(section.switches, place / "switches")] if section.switches else []
        servers = [(section.servers, place / "servers")] if section.servers else []
        layers: dict[str, list[_Layer]] = {
            name: [*(servers if _is_server(node) else switches)] for name, node in fabric.nodes.items()
        }
        for names, layer in self._selected(fabric, whole):
            for name in names:
                layers[name].append(layer)
        by_port = self._by_port(fabric, configs, whole)
        alike = {(): self._plain, _key(switches): (default := self._node(self._plain, switches))}
        nodes = {}
        for name, own in layers.items():
            base = configs.get(name, self._plain)
            if name in configs or name in by_port:
                nodes[name] = self._node(base, own, by_port.get(name))
                continue
            if (key := _key(own)) not in alike:
                alike[key] = self._node(base, own)
            if alike[key] is not default:
                nodes[name] = alike[key]
        others = (
            OtherTraffic(name, each.dscp, each.endpoints, each.lossless, _origin(place / "others" / name))
            for name, each in section.others.items()
        )
        lossless = Lossless(
            nodes,
            default,
            section.dscp,
            section.priority,
            section.cnp_dscp,
            section.pfc and tuple(sorted({*section.pfc})),
            section.endpoints,
            tuple(others),
            self._port(self._plain.default, servers, False) if servers else None,
            section.macsec_delay_ms,
            declared=True,
        )
        return _with_detour(lossless, fabric, section.detour, place / "detour", whole) if section.detour else lossless

    def _selected(self, fabric: Fabric, whole: bool) -> Iterator[tuple[Iterable[str], _Layer]]:
        roles = sorted({node.role for node in fabric.nodes.values() if node.role})
        for role, settings in self._section.roles.items():
            at = self._place / "roles" / role
            if whole:
                known("role", role, roles, at)
            yield [name for name, node in fabric.nodes.items() if node.role == role], (settings, at)
        for pattern, settings in self._section.nodes.items():
            at = self._place / "nodes" / pattern
            yield _nodes(pattern, fabric, at, whole), (settings, at)

    def _by_port(
        self, fabric: Fabric, configs: Mapping[str, NodeQos], whole: bool
    ) -> dict[str, dict[str, list[_Layer]]]:
        found: dict[str, dict[str, list[_Layer]]] = defaultdict(lambda: defaultdict(list))
        for pattern, settings in self._section.ports.items():
            at, (node, _, interface) = self._place / "ports" / pattern, pattern.partition(":")
            if not interface:
                raise at.error("name a port as NODE:PORT")
            matches = [
                (name, each)
                for name in _nodes(node, fabric, at, whole)
                for each in dict.fromkeys(
                    (*(x.interface for x in fabric.ports_of[name]), *configs.get(name, self._plain).switch_ports)
                )
                if fnmatchcase(each, interface)
            ]
            if whole and not matches:
                raise at.error("no port matches this")
            for name, each in matches:
                found[name][each].append((settings, at))
        return found

    def _node(self, base: NodeQos, layers: list[_Layer], by_port: Mapping[str, list[_Layer]] | None = None) -> NodeQos:
        fills = bool(base.system)
        fields, origins = {}, dict(base.origins)
        for settings, at in layers:
            for key in _OF_A_NODE:
                if (value := getattr(settings, key, None)) is not None and not (
                    fills and getattr(base, key) is not None
                ):
                    fields[key], origins[key] = value, _origin(at / key)
        if fields.get("tunnel_dscp") == "copy":
            fields["tunnel_restores"] = True
        ports = {
            name: self._port(base.port(name), [*layers, *(by_port or {}).get(name, ())], fills)
            for name in (*base.ports, *(by_port or ()))
        }
        return replace(base, default=self._port(base.default, layers, fills), ports=ports, origins=origins, **fields)

    def _port(self, base: PortQos, layers: list[_Layer], fills: bool) -> PortQos:
        """With `fills`, only the settings that are unknown change."""
        port = base
        for settings, at in layers:
            for key in PortSection.model_fields:
                if (value := getattr(settings, key)) is not None:
                    new = self._fields(key, value, port)
                    new = {name: x for name, x in new.items() if not fills or _may_fill(base, name, x)}
                    origins = {name: x for name, x in port.origins.items() if name.partition(".")[0] not in new}
                    bounds = tuple(name for name in port.bounds if name not in new)
                    port = replace(port, **new, bounds=bounds, origins=origins | dict.fromkeys(new, _origin(at / key)))
        return port

    def _fields(self, key: str, value: Any, port: PortQos) -> dict[str, Any]:
        match key:
            case "priorities":
                below = port.priorities or self._plain.default.priorities or ()
                table = tuple(value.get(dscp, priority) for dscp, priority in enumerate(below))
                return {"priorities": table, "queues": tuple(PRIORITIES)}
            case "pfc":
                return dict.fromkeys(("pfc", "obeys"), tuple(sorted({*value})))
            case "dcbx":
                return {"willing": value == "willing", "advertises": value != "none"}
            case "ecn":
                marking = Marking(value.min, value.max) if isinstance(value, MarkingSection) else Marking()
                return {"ecn": {} if value is False else dict.fromkeys(self._marked, marking)}
            case "ets":
                return {"shares": dict.fromkeys(PRIORITIES, 0) | value, "in_percent": True}
            case "headroom":
                return {"headroom": dict.fromkeys(PRIORITIES, value)}
        return {key: value}


def _with_detour(lossless: Lossless, fabric: Fabric, section: DetourSection, place: Place, whole: bool) -> Lossless:
    """A switch with a config does only what that says, and no config's rule for re-marking is read."""
    named = {name for pattern in section.nodes for name in _nodes(pattern, fabric, place / "nodes", whole)}
    if configured := sorted(name for name in named if lossless.node(name).system):
        raise (place / "nodes").error(f"{configured[0]} has its own config, in which fabriclab reads no re-marking")
    candidates = (name for name in (named if section.nodes else fabric.nodes) if not lossless.node(name).system)
    switches = {name for name in candidates if fabric.nodes[name].tier}
    if whole and not switches:
        raise place.error("no switch can re-mark: that takes one with a `tier`, whose settings the lab file gives")
    # Nodes that are set up alike go on sharing one object, by which their hops are grouped.
    marking = {id(x): replace(x, detour_dscp=section.dscp) for x in (lossless.default, *lossless.nodes.values())}
    every = {name: lossless.node(name) for name in fabric.nodes}
    every |= {name: marking[id(every[name])] for name in switches}
    default = lossless.default if section.nodes else marking[id(lossless.default)]
    traffic = OtherTraffic("detoured", section.dscp, lossless=section.lossless, origin=_origin(place))
    return replace(
        lossless,
        nodes={name: each for name, each in every.items() if each is not default},
        default=default,
        others=(*lossless.others, traffic),
        detour=Detour(traffic, section.priority),
    )


def _may_fill(port: PortQos, name: str, new: Any) -> bool:
    """What a config leaves unknown. Where it gives an upper bound, the lab file may only say that there is less."""
    value = getattr(port, name)
    if value is None or name not in port.bounds:
        return value is None or (name == "headroom" and set(value.values()) == {None})
    pairs = [(new[key], bound) for key, bound in value.items()] if name == "headroom" else [(new, value)]
    return all(isinstance(size, int) and isinstance(bound, int) and size <= bound for size, bound in pairs)


def _is_server(node: Node) -> bool:
    return node.kind is NodeKind.HOST or node.tier == 0


def _nodes(pattern: str, fabric: Fabric, place: Place, whole: bool) -> Iterable[str]:
    return matching_nodes([pattern], fabric, place) if whole else [x for x in fabric.nodes if fnmatchcase(x, pattern)]


def _key(layers: Iterable[_Layer]) -> tuple[object, ...]:
    return tuple(place.keys for _, place in layers)
