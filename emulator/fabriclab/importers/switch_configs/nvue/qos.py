"""NVUE's `qos`, with the defaults that the Cumulus Linux user guide gives for it and for `qos roce`.

A port takes each feature from the profile that it or its bond names, or else from `default-global`. `qos roce` fills
in `default-global`, and the user's own settings there go on top.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Literal

from ....model.errors import InputError, Location, Origin
from ....model.lossless import AUTO, DSCPS, PRIORITIES, ROCE_PRIORITY, STRICT, Marking, NodeQos, PortQos
from ..qos import bond_of
from ..switch import Device, Switch
from .forms import expanded
from .settings import Setting

_GLOBAL = "default-global"
_MARKING = Marking(150_000, 1_500_000)
_CABLE_M, _ROCE_CABLE_M = 10, 100
_ROCE_QUEUES = (0, 0, 0, 3, 0, 0, 6, 0)
_Shares = dict[int, int | Literal["strict"]]
_ROCE_SHARES: _Shares = {0: 50, 3: 50, 6: STRICT}
_SHARES: _Shares = {queue: 12 + queue % 2 for queue in PRIORITIES}
_MOST_BYTES = 2**32
# These change no setting that is checked.
_IGNORED = re.compile(
    r"(interface \S+ )?qos (pfc-watchdog|egress-shaper|traffic-pool \S+ memory-percent|link-pause"
    r"|pfc \S+ xon-threshold|mapping \S+ pcp|remark \S+ switch-priority \S+ pcp"
    r"|congestion-control \S+ traffic-class \S+ red)\b"
)
# Since 5.0, traffic.conf and datapath.conf have hashing and table sizes, and no QoS.
_SNIPPET = re.compile(r"qos_features|qos_infra")

_Fields = dict[str, Any]


def read_qos(root: Setting, switch: Switch) -> NodeQos:
    qos = root / "qos"
    snippets = (leaf for leaf in (root / "system config snippet").leaves() if _SNIPPET.search(leaf.path))
    if snippet := next(snippets, None):
        port = PortQos(origins={"": snippet.origin}, notes={"": "a snippet changes the switch's QoS files"})
        return NodeQos(port, system=switch.system, configured=True)
    reader = _Reader(root, switch)
    default = reader.port(None)
    ports = {name: reader.port(device) for name, device in switch.devices.items() if device.kind == "port"}
    own = [qos, *(each / "qos" for each in (root / "interface").children.values())]
    unread = (leaf.origin for each in own for leaf in each.unread() if not _IGNORED.match(leaf.path))
    return NodeQos(
        default,
        {name: port for name, port in ports.items() if port is not default},
        switch.system,
        configured=any(own),
        unread=tuple({each.line: each for each in unread}.values()),
        **_tunnels(root / "nve vxlan"),
    )


def _tunnels(vxlan: Setting) -> _Fields:
    """Both actions are `derive` unless set, which takes the DSCP from a table whose default is not documented."""
    entering, leaving = (vxlan / "encapsulation dscp action").value, (vxlan / "decapsulation dscp action").value
    value = (vxlan / "encapsulation dscp value").value
    dscp: int | str | None = "copy" if entering.word == "copy" else None
    if entering.word == "set":
        dscp = _dscp_named(value.word)
    return {
        "tunnel_dscp": dscp,
        "tunnel_ecn": True,
        "tunnel_restores": leaving.word in ("preserve", "copy") or None,
        "origins": {"tunnel_dscp": entering.origin, "tunnel_restores": leaving.origin} if vxlan else {},
    }


def _dscp_named(word: str) -> int | None:
    if found := re.fullmatch(r"af([1-4])([1-3])|cs([0-7])", word.lower()):
        return 8 * int(found[3]) if found[3] else 8 * int(found[1]) + 2 * int(found[2])
    return int(word) if re.fullmatch(r"[0-9]{1,2}", word) else {"ef": 46, "be": 0}.get(word.lower())


def _numbered(collection: Setting, highest: int) -> Iterator[tuple[int, Setting]]:
    """The members of a collection such as `dscp 24-31`, in the file's order, so that a later one wins."""
    for word in list(collection.children):
        member = collection.child(word)
        for each in expanded(word, Location(member.file, member.line)):
            yield replace(member, word=each).number(0, highest), member


def _is_on(setting: Setting, default: bool = True) -> bool:
    return default if (flag := setting.flag) is None else flag


def _number(setting: Setting, highest: int = _MOST_BYTES) -> int | None:
    return value.number(0, highest) if (value := setting.value) else None


class _Reader:
    def __init__(self, root: Setting, switch: Switch) -> None:
        self._root, self._qos, self._switch = root, root / "qos", switch
        roce = self._qos / "roce"
        self._roce = roce.active()
        mode = (roce / "mode").value
        self._lossless = self._roce and mode.word != "lossy"
        first = root / "interface" or next(iter(root.children.values()))
        self._base: Origin = (roce.switch or mode or roce).origin if roce else (self._qos or first).origin
        """What to cite for a default."""
        self._mode = mode if self._roce else roce.child("")
        self._tagging = {each.parent for each in switch.devices.values() if each.kind == "vlan"}
        self._known: dict[object, PortQos] = {}
        self._features: dict[str, tuple[Callable[[Setting, bool], _Fields], tuple[str, ...]]] = {
            "mapping": (self._mapping, ("priorities",)),
            "pfc": (self._pfc, ("pfc", "obeys", "headroom", "cable_m")),
            "link-pause": (self._link_pause, ("link_pause",)),
            "congestion-control": (self._ecn, ("ecn",)),
            "egress-queue-mapping": (self._queues, ("queues",)),
            "egress-scheduler": (self._scheduler, ("shares",)),
            "remark": (self._remark, ("rewrites",)),
        }
        for feature, (read, _) in self._features.items():
            for profile in self._qos / feature:  # One that no port names is still not a misspelling.
                self._read(read, profile, tagged=False)

    def port(self, device: Device | None) -> PortQos:
        """Ports with the same profiles share one object."""
        layers = [each for each in (device, device and bond_of(self._switch, device)) if each]
        interfaces = [(self._root / "interface").child(each.name) for each in layers]
        named = {feature: self._named(interfaces, feature) for feature in self._features}
        tagged = any(each.tagged.keys() - {each.untagged} or each.name in self._tagging for each in layers)
        offers = self._roce or any((each / "lldp dcbx-pfc-tlv").value.word in ("on", "enabled") for each in interfaces)
        key = *((each.word, each.line) if each else None for each in named.values()), tagged, offers
        if key not in self._known:
            port = self._assembled(named, tagged, offers)
            plain = self._known.get((*key[:-2], False, offers))
            self._known[key] = plain if plain and plain == port else port
        return self._known[key]

    def _named(self, interfaces: list[Setting], feature: str) -> Setting | None:
        """The guide also shows a profile's name without the word `profile`."""
        for own in filter(None, (each / "qos" / feature for each in interfaces)):
            if name := (own / "profile" or own).value:
                return name
        return None

    def _assembled(self, named: dict[str, Setting | None], tagged: bool, offers: bool) -> PortQos:
        fields: _Fields = {"willing": False, "advertises": offers}
        origins, notes = {"": self._base}, dict[str, str]()
        for feature, (read, sets) in self._features.items():
            name = named[feature]
            profile = (self._qos / feature).child(name.word if name else _GLOBAL)
            if name and not profile and name.word != _GLOBAL:
                own: _Fields = {"notes": {sets[0]: f"the profile {name.word[:40]} is not defined"}}
            else:
                own = self._read(read, profile, tagged)
            if cited := name or profile:
                origins |= dict.fromkeys(sets, cited.origin)
            origins |= own.pop("origins", {})
            notes |= own.pop("notes", {})
            if why := str(own.pop("why", "")):
                notes |= dict.fromkeys(sets, why)
            fields |= own
        return PortQos(**fields, origins=origins, notes=notes)

    def _read(self, read: Callable[[Setting, bool], _Fields], profile: Setting, tagged: bool) -> _Fields:
        try:
            return read(profile, tagged)
        except InputError as error:
            profile.skip()
            return {"why": f"{error.location}: {error.cause}"}

    def _inherits(self, profile: Setting) -> bool:
        return self._roce and profile.word == _GLOBAL

    def _mapping(self, profile: Setting, tagged: bool) -> _Fields:
        trust = (profile / "trust").value
        fallback = _number(profile / "port-default-sp", 7) or 0
        priorities, origins = [dscp // 8 for dscp in DSCPS], {}
        for dscp, entry in _numbered(profile / "dscp", 63):
            if value := (entry / "switch-priority").value:
                priorities[dscp], origins[f"priorities.{dscp}"] = value.number(0, 7), value.origin
        trusted = trust.word if trust else "both" if self._inherits(profile) else "l2"
        if trusted in ("l3", "both"):
            return {"priorities": tuple(priorities), "origins": origins}
        if trusted not in ("l2", "port"):
            raise trust.error("write l2, l3, port or both")
        cited = {"origins": {"priorities": trust.origin}} if trust else {}
        if trusted == "l2" and tagged:
            return {"why": "it trusts the priority in the VLAN tag, which the sender chooses", **cited}
        why = f"it does not trust the DSCP (`trust {trusted}`{'' if trust else ', the default'})"
        return {"priorities": (fallback,) * len(DSCPS), "why": why, **cited}

    def _pfc(self, profile: Setting, _: bool) -> _Fields:
        if self._mode and not re.fullmatch(r"lossy|lossless(-single-ipool)?", self._mode.word):
            raise self._mode.error("the defaults of this mode are not known")
        inherits = self._inherits(profile) and self._lossless
        listed = dict(_numbered(profile / "switch-priority", 7))
        priorities = tuple(sorted(listed)) or ((ROCE_PRIORITY,) if inherits else ())
        sends, obeys = _is_on(profile / "tx"), _is_on(profile / "rx")
        length = profile / "cable-length"
        if self._inherits(profile) and (older := self._qos / "roce cable-length").value:  # Its place until 5.3.
            length = length or older
        cable = _number(length)
        whole, xoff = _number(profile / "port-buffer"), _number(profile / "xoff-threshold")
        cited = {
            "pfc": (profile / "tx").value if not sends else next(iter(listed.values()), None),
            "obeys": (profile / "rx").value if not obeys else next(iter(listed.values()), None),
            "cable_m": length.value,
            "headroom": (profile / "port-buffer").value,
            "pause_from": (profile / "xoff-threshold").value,
        }
        origins = {name: each.origin for name, each in cited.items() if each}
        origins |= {f"pfc.{priority}": each.origin for priority, each in listed.items() if sends}
        notes = {}
        if not priorities and profile.word == _GLOBAL:
            notes["pfc"] = "`qos roce` is in lossy mode" if self._roce else "`qos roce` is off, and no profile has PFC"
            origins |= {"pfc": self._mode.origin} if self._mode else {}
        if cable is None:
            notes["cable_m"] = "that is the default"
        return {
            "pfc": priorities if sends else (),
            "obeys": priorities if obeys else (),
            "cable_m": (_ROCE_CABLE_M if inherits else _CABLE_M) if cable is None else cable,
            "headroom": dict.fromkeys(priorities, AUTO if whole is None else max(0, whole - (xoff or 0))),
            "bounds": ("headroom",) if whole is not None and xoff is None else (),
            "pause_from": xoff,
            "origins": origins,
            "notes": notes,
        }

    def _link_pause(self, profile: Setting, _: bool) -> _Fields:
        return {"link_pause": bool(profile) and (_is_on(profile / "tx") or _is_on(profile / "rx"))}

    def _ecn(self, profile: Setting, _: bool) -> _Fields:
        marking = (0, ROCE_PRIORITY) if self._inherits(profile) else (0,) if profile.word == _GLOBAL else ()
        ecn, off, origins = dict.fromkeys(marking, _MARKING), set(), {}
        for queue, entry in _numbered(profile / "traffic-class", 15):
            least, most = (entry / f"{end}-threshold" or entry / f"{end}-threshold-bytes" for end in ("min", "max"))
            before, given = ecn.get(queue, _MARKING), {"least": _number(least), "most": _number(most)}
            given["percent"] = _number(entry / "probability", 100)
            ecn[queue] = replace(before, **{end: size for end, size in given.items() if size is not None})
            if not _is_on(entry / "ecn", queue not in off):
                off.add(queue)
            origins[f"ecn.{queue}"] = ((entry / "ecn" if queue in off else least or most).value or entry).origin
        return {"ecn": {queue: each for queue, each in sorted(ecn.items()) if queue not in off}, "origins": origins}

    def _queues(self, profile: Setting, _: bool) -> _Fields:
        queues, origins = list(_ROCE_QUEUES if self._roce else PRIORITIES), {}
        for priority, entry in _numbered(profile / "switch-priority", 7):
            if value := (entry / "traffic-class").value:
                queues[priority], origins[f"queues.{priority}"] = value.number(0, 15), value.origin
        return {"queues": tuple(queues), "origins": origins}

    def _scheduler(self, profile: Setting, _: bool) -> _Fields:
        modes, weights, origins = {}, {}, {}
        for queue, entry in _numbered(profile / "traffic-class", 15):
            if mode := (entry / "mode").value:
                modes[queue] = mode
            if weight := (entry / "bw-percent").value:
                weights[queue] = weight
        own: _Shares = {}
        for queue in sorted(modes.keys() | weights.keys()):
            if queue in modes and modes[queue].word not in ("strict", "dwrr"):
                raise modes[queue].error("write dwrr or strict")
            if queue in modes and modes[queue].word == "strict":
                own[queue], origins[f"shares.{queue}"] = STRICT, modes[queue].origin
            elif queue in weights:
                own[queue], origins[f"shares.{queue}"] = weights[queue].number(0, 100), weights[queue].origin
            elif not self._inherits(profile) or _ROCE_SHARES.get(queue) == STRICT:
                own[queue], origins[f"shares.{queue}"] = 0, modes[queue].origin
        below = _ROCE_SHARES if self._inherits(profile) else {} if own or profile.word != _GLOBAL else _SHARES
        return {"shares": dict.fromkeys(PRIORITIES, 0) | below | own, "in_percent": True, "origins": origins}

    def _remark(self, profile: Setting, _: bool) -> _Fields:
        """The ingress port turns rewriting on and the egress port has the table, so any profile may turn it on."""
        table: dict[int, int | None] = dict.fromkeys(PRIORITIES)
        origins = {}
        for priority, entry in _numbered(profile / "switch-priority", 7):
            if value := (entry / "dscp").value:
                table[priority], origins[f"rewrites.{priority}"] = value.number(0, 63), value.origin
        rules = (rule for acl in (self._root / "acl").children.values() for rule in (acl / "rule").children.values())
        if setting := next(filter(None, (rule / "action set" for rule in rules)), None):
            return {"why": "an access list sets the DSCP or the class", "origins": {"rewrites": setting.origin}}
        modes = [(each / "rewrite").value.word for each in self._qos / "remark"]
        return {"rewrites": table if {"l3", "both"}.intersection(modes) else {}, "origins": origins}
