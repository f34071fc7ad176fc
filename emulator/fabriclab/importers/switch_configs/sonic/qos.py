"""SONiC's QoS and buffer tables, read as qosorch and buffermgrd of sonic-swss apply them.

SONiC maps a DSCP to a traffic class, and that to a queue and to a priority group, whose buffer sends pause frames for
a PFC priority. A class that ends in a PFC priority is given that priority's number here.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal

from ....model.errors import InputError, Origin
from ....model.lossless import AUTO, DSCPS, PRIORITIES, STRICT, Marking, NodeQos, PortQos
from ..switch import Switch
from .tables import Item

_MAPS = {
    "dscp_to_tc_map": "DSCP_TO_TC_MAP",
    "dot1p_to_tc_map": "DOT1P_TO_TC_MAP",
    "tc_to_queue_map": "TC_TO_QUEUE_MAP",
    "tc_to_pg_map": "TC_TO_PRIORITY_GROUP_MAP",
    "tc_to_dscp_map": "TC_TO_DSCP_MAP",
    "pfc_to_queue_map": "MAP_PFC_PRIORITY_TO_QUEUE",
    "pfc_to_pg_map": "PFC_PRIORITY_TO_PRIORITY_GROUP_MAP",
}
_OTHER_FIELDS = ("pfc_enable", "pfcwd_sw_enable", "scheduler", "tc_to_dot1p_map")
_LOSSLESS_POOL = "ingress_lossless_pool"
_MOST_BYTES = 10**10 - 1
_MOST_CLASSES = 16


def read_qos(root: Item, switch: Switch) -> NodeQos:
    tables = _Tables(root)
    unread = (
        each.origin
        for entry in (root / "PORT_QOS_MAP").ordered()
        for key, each in entry.children.items()
        if key not in _MAPS and key not in _OTHER_FIELDS
    )
    pool, tunnel = root / "BUFFER_POOL" / _LOSSLESS_POOL / "xoff", next(iter((root / "VXLAN_TUNNEL").ordered()), None)
    node: dict[str, Any] = {"origins": {"headroom_pool": pool.origin} if pool else {}}
    with suppress(InputError):
        node["headroom_pool"] = _size(pool) or None
    # Only vendors' releases have `qos-mode`. Upstream leaves a tunnel's DSCP and ECN bits to the chip's defaults.
    if tunnel and (mode := tunnel / "qos-mode"):
        with suppress(InputError):
            is_uniform = mode.choice("pipe", "uniform") == "uniform"
            node["tunnel_dscp"] = "copy" if is_uniform else (tunnel / "dscp").number(0, 63)
            node["tunnel_restores"], node["origins"]["tunnel_dscp"] = True, mode.origin
    return NodeQos(
        _Port(tables, "").read(),
        {name: _Port(tables, name).read() for name, device in switch.devices.items() if device.kind == "port"},
        switch.system,
        configured=bool(tables.maps or tables.groups or tables.queues or tables.preset),
        asks_for_pfc=any((entry / "pfc_enable").text for entry in tables.maps.values()),
        unread=tuple(unread),
        **node,
    )


def _size(item: Item) -> int | None:
    return item.number(0, _MOST_BYTES) if item.text else None


def _referred(field: Item) -> str:
    """Until 2021 a reference was `[TABLE|name]`."""
    return re.sub(r"^\[[^|:]*[|:](.*)\]$", r"\1", field.text)


class _Tables:
    def __init__(self, root: Item) -> None:
        self.root = root
        self.maps: dict[str, Item] = {
            name.strip(): entry for entry in root / "PORT_QOS_MAP" for name in entry.key.split(",")
        }
        self.groups, self.queues = self._by_port("BUFFER_PG"), self._by_port("QUEUE")
        self.cables = {each.key: each for entry in root / "CABLE_LENGTH" for each in entry}
        self.is_dynamic = (root / "DEVICE_METADATA" / "localhost" / "buffer_model").text.lower() == "dynamic"
        profiles = (self.profile(entry) for own in self.groups.values() for entry in own.values())
        self.lists_lossless_groups = any(each / "xoff" for each in profiles)
        """If so, buffermgrd has already written those that it can work out."""
        ratios = (each / "over_subscribe_ratio" for each in (root / "DEFAULT_LOSSLESS_BUFFER_PARAMETER").ordered())
        self.shares_headroom = any(x.text.strip("0") for x in (root / "BUFFER_POOL" / _LOSSLESS_POOL / "xoff", *ratios))
        """If not, a group's headroom is a part of its own `size`."""
        switches = (each for entry in (root / "SWITCH").ordered() for each in entry.ordered())
        self.preset = next((x for x in switches if "roce" in x.key and x.text.lower() not in ("false", "")), None)
        """A vendor's switch that turns on RoCE's settings without listing them."""
        actions = (each for rule in (root / "ACL_RULE").ordered() for each in rule.ordered())
        self.remarking = next((x for x in actions if x.key.upper() in ("DSCP_ACTION", "TC_ACTION")), None)
        self._numbers: dict[Item, dict[int, tuple[int, Origin]]] = {}

    def _by_port(self, table: str) -> dict[str, dict[int, Item]]:
        """A key is such as `Ethernet0,Ethernet4|3-4`."""
        found: dict[str, dict[int, Item]] = defaultdict(dict)
        for entry in self.root / table:
            if key := re.fullmatch(r"(?:.*\|)?([^|]+)\|\s*([0-9]{1,2})(?:-([0-9]{1,2}))?", entry.key):
                for name in key[1].split(","):
                    found[name.strip()] |= dict.fromkeys(range(int(key[2]), int(key[3] or key[2]) + 1), entry)
        return dict(found)

    def target(self, field: Item, table: str) -> Item:
        return self.root / table / _referred(field)

    def profile(self, group: Item) -> Item:
        return self.target(group / "profile", "BUFFER_PROFILE")

    def numbers(self, entry: Item) -> dict[int, tuple[int, Origin]]:
        if entry not in self._numbers:
            pairs = ((each.holding(each.key).number(0, 63), each) for each in entry)
            self._numbers[entry] = {key: (each.number(0, 63), each.origin) for key, each in pairs}
        return self._numbers[entry]


class _Port:
    def __init__(self, tables: _Tables, name: str) -> None:
        self._tables, self._name, root = tables, name, tables.root
        self._entry = tables.maps.get(name) or root / "PORT_QOS_MAP" / ""
        self._own = root / "PORT" / name
        self._fields: dict[str, Any] = {"link_pause": False, "willing": False, "advertises": False}
        # Without reading it, so that the run still says that MACsec is not emulated.
        self._fields["macsec"] = "macsec" in self._own.children and bool(self._own.children["macsec"].text)
        self._origins = {"": (self._entry or self._own or root / "PORT").origin}
        self._notes: dict[str, str] = {}
        self._bounds: set[str] = set()
        self._classes: dict[int, list[int]] = {}
        """The traffic classes in use that have each priority."""

    def read(self) -> PortQos:
        if (preset := self._tables.preset) and not self._tables.maps:
            why = "the vendor's release fills in RoCE's settings, and the file does not list them"
            return PortQos(origins={"": preset.origin}, notes={"": why})
        references = (self._entry / key for key in _MAPS)
        if missing := next((x for x in references if x and not self._tables.target(x, _MAPS[x.key])), None):
            self._origins["pfc"] = missing.origin
            self._notes["pfc"] = f"{_MAPS[missing.key]} has no {_referred(missing)}, so SONiC skips the port's entry"
            self._entry = self._entry / ""
        elif not self._entry:
            self._notes["pfc"] = "PORT_QOS_MAP has no entry for the port"
        parts: list[tuple[Callable[[], None], tuple[str, ...]]] = [
            (self._classify, ("priorities", "pfc", "obeys", "queues")),
            (self._buffers, ("headroom", "cable_m")),
            (self._queues, ("ecn", "shares")),
        ]
        for read, names in parts:
            try:
                read()
            except InputError as error:
                self._fields |= dict.fromkeys(names)
                self._notes |= dict.fromkeys(names, f"{error.location}: {error.cause}")
        return PortQos(**self._fields, bounds=tuple(sorted(self._bounds)), origins=self._origins, notes=self._notes)

    def _map(self, key: str, entry: Item | None = None) -> dict[int, tuple[int, Origin]] | None:
        field = (self._entry if entry is None else entry) / key
        return self._tables.numbers(self._tables.target(field, _MAPS[key])) if field else None

    def _through(self, key: str, number: int, default: int | None = None) -> int | None:
        """A map gives 0 for what it does not list."""
        found = self._map(key)
        return default if found is None else found[number][0] if number in found else 0

    def _classify(self) -> None:
        enable = self._entry / "pfc_enable"
        enabled = tuple(sorted({each.number(0, 7) for each in enable.values}))
        if enable:
            self._origins["pfc"] = self._origins["obeys"] = enable.origin
        everywhere = self._tables.maps.get("global")
        mapping = self._entry if self._entry / "dscp_to_tc_map" or not everywhere else everywhere
        table = self._map("dscp_to_tc_map", mapping) or {}
        if field := mapping / "dscp_to_tc_map":
            self._origins["priorities"] = field.origin
        else:
            self._notes["priorities"] = "the port has no `dscp_to_tc_map`"
        self._origins |= {f"priorities.{dscp}": origin for dscp, (_, origin) in table.items()}
        classes = [table[dscp][0] if dscp in table else 0 for dscp in DSCPS]
        priority_of = {each: self._priority(each, enabled) for each in sorted({*classes})}
        # A lossy class may have the number that a lossless one has just taken.
        taken = {priority for each, priority in priority_of.items() if priority not in (each, None)}
        named = {
            each: (None if each in taken else each) if priority is None else priority
            for each, priority in priority_of.items()
        }
        for each, priority in named.items():
            if priority is not None:
                self._classes.setdefault(priority, []).append(each)
        by_tag = bool(self._entry / "dot1p_to_tc_map") and not self._entry / "dscp_to_tc_map"
        if by_tag:
            self._notes["priorities"] = "it trusts the priority in the VLAN tag, which the sender chooses"
        queues = tuple(self._agreed("tc_to_queue_map", priority, "queues") for priority in range(_MOST_CLASSES))
        if self._map("tc_to_queue_map") is None:
            self._notes["queues"] = "the port has no `tc_to_queue_map`"
        heard = PRIORITIES if (self._own / "pfc_asym").text.lower() == "on" else enabled
        stopped = {each: self._through("pfc_to_queue_map", each, each) for each in heard}
        obeys = tuple(each for each in heard if queues[each] in (None, stopped[each]))
        if deaf := [each for each in enabled if each not in obeys]:
            self._notes["obeys"] = f"a pause for priority {deaf[0]} stops queue {stopped[deaf[0]]}, and not its own"
            paused = self._map("pfc_to_queue_map") or {}
            self._origins["obeys"] = paused[deaf[0]][1] if deaf[0] in paused else self._origins[f"queues.{deaf[0]}"]
        self._fields |= {
            "priorities": None if by_tag else tuple(named[each] for each in classes),
            "pfc": enabled,
            "obeys": obeys,
            "queues": queues,
            "rewrites": self._rewrites(),
        }

    def _priority(self, traffic_class: int, enabled: tuple[int, ...]) -> int | None:
        """The PFC priority whose pause frames protect a class."""
        group = self._through("tc_to_pg_map", traffic_class, traffic_class)
        pausing = [each for each in enabled if self._through("pfc_to_pg_map", each, each) == group]
        return traffic_class if traffic_class in pausing else next(iter(pausing), None)

    def _agreed(self, key: str, priority: int, setting: str) -> int | None:
        """What a map gives for the classes of one priority. None if they differ, or the port has no such map."""
        classes, found = self._classes.get(priority, [priority]), self._map(key)
        if found is not None:
            cited = found[classes[0]][1] if classes[0] in found else (self._entry / key).origin
            self._origins[f"{setting}.{priority}"] = cited
        values = {self._through(key, each) for each in classes}
        return values.pop() if len(values) == 1 else None

    def _rewrites(self) -> dict[int, int | None] | None:
        policies = self._tables.root / "POLICY_BINDING_TABLE"
        bound = policies.children.get(self._name) or policies.children.get("Switch")
        if bound and (policy := next((each for each in bound.ordered() if "QOS" in each.key), None)):
            self._origins["rewrites"], self._notes["rewrites"] = policy.origin, "a QoS policy is bound to the port"
            return None
        if action := self._tables.remarking:
            self._origins["rewrites"], self._notes["rewrites"] = (
                action.origin,
                "an access list sets the DSCP or the class",
            )
            return None
        if self._map("tc_to_dscp_map") is None:
            return {}
        return {priority: self._agreed("tc_to_dscp_map", priority, "rewrites") for priority in self._classes}

    def _buffers(self) -> None:
        if cable := self._tables.cables.get(self._name):
            if not (length := re.fullmatch(r"([0-9]{1,7}(?:\.[0-9]{1,3})?) ?m", cable.text.lower())):
                raise cable.error("write a length such as 40m")
            self._fields["cable_m"], self._origins["cable_m"] = float(length[1]), cable.origin
        headroom: dict[int, int | Literal["auto"] | None] = {}
        limits: list[tuple[int, bool, Origin]] = []
        for priority in self._fields["pfc"] or ():
            group = self._agreed("tc_to_pg_map", priority, "headroom")
            if group is None:
                headroom[priority], self._notes["headroom"] = None, "the port has no `tc_to_pg_map`"
                continue
            entry = self._tables.groups.get(self._name, {}).get(group)
            size, why, origin = self._headroom(priority, group, entry)
            self._origins |= {f"headroom.{priority}": origin} if origin else {}
            if size is None:
                self._notes[f"headroom.{priority}"] = why
            else:
                headroom[priority] = size
                limits += self._pause_point(entry)
        self._fields["headroom"] = headroom
        if limits:
            self._fields["pause_at"], is_exact, self._origins["pause_at"] = max(limits, key=lambda each: each[0])
            if not is_exact or len({each[0] for each in limits}) > 1:
                self._bounds.add("pause_at")

    def _headroom(
        self, priority: int, group: int, entry: Item | None
    ) -> tuple[int | Literal["auto"] | None, str, Origin | None]:
        """A priority group's headroom, or else why it has none, and the line that says so."""
        tables, field = self._tables, (entry or self._entry) / "profile"
        profile = tables.target(field, "BUFFER_PROFILE")
        if entry and (xoff := profile / "xoff"):
            size = xoff.number(0, _MOST_BYTES)
            if not tables.shares_headroom and (own := _size(profile / "size")) is not None and own < size:
                self._bounds.add("headroom")
            return size, "", xoff.origin
        is_calculated = _referred(field) in ("NULL", "") or (profile / "headroom_type").text == "dynamic"
        if group != self._through("pfc_to_pg_map", priority, priority):
            return None, f"its traffic class goes to priority group {group}, which sends no pause frames", None
        if entry and not (is_calculated and tables.is_dynamic):
            why = f"its profile {_referred(field)} {'has no `xoff`' if profile else 'is not in BUFFER_PROFILE'}"
            why = "only the dynamic buffer model calculates headroom, and it is off" if is_calculated else why
            return None, why, field.origin
        if not entry and (tables.is_dynamic or tables.lists_lossless_groups):
            return None, f"BUFFER_PG has no entry for priority group {group} of the port", self._origins["pfc"]
        if not self._fields.get("cable_m"):
            why = "SONiC works headroom out from the cable's length, and CABLE_LENGTH has none for the port"
            return None, why, self._origins.get("cable_m") or (field.origin if entry else self._origins["pfc"])
        if not tables.root / "BUFFER_POOL" / _LOSSLESS_POOL:
            return None, f"BUFFER_POOL has no {_LOSSLESS_POOL}", self._origins["pfc"]
        if not tables.is_dynamic:
            self._notes["table"] = "whether the platform's table of headroom has each port's speed and cable length"
        return AUTO, "", self._origins["cable_m"]

    def _pause_point(self, entry: Item | None) -> list[tuple[int, bool, Origin]]:
        """A group with a dynamic threshold may take alpha times what is free, so alpha / (1 + alpha) of its pool."""
        root = self._tables.root
        profile = self._tables.profile(entry or self._entry)
        reserved = max(0, (_size(profile / "size") or 0) - (_size(profile / "xoff") or 0))
        if static := profile / "static_th":
            return [(reserved + static.number(0, _MOST_BYTES), True, static.origin)]
        pool = root / "BUFFER_POOL" / (_referred(profile / "pool") or _LOSSLESS_POOL) / "size"
        if not (size := _size(pool)):
            return []
        if not re.fullmatch(r"-?[0-9]", (threshold := profile / "dynamic_th").text):
            return [(reserved + size, False, pool.origin)]
        alpha = 2.0 ** int(threshold.text)
        return [(reserved + round(size * alpha / (1 + alpha)), True, threshold.origin)]

    def _queues(self) -> None:
        ecn: dict[int, Marking] = {}
        shares: dict[int, int | Literal["strict"]] = {}
        for queue, entry in sorted(self._tables.queues.get(self._name, {}).items()):
            wred = self._tables.target(entry / "wred_profile", "WRED_PROFILE")
            cited = wred / "ecn" or wred or entry / "wred_profile" or entry
            if re.fullmatch(r"ecn_(all|green\w*)", (wred / "ecn").text.lower()):
                ecn[queue] = Marking(
                    *(_size(wred / f"green_{x}") for x in ("min_threshold", "max_threshold", "drop_probability"))
                )
                cited = wred / "green_min_threshold" or cited
            self._origins[f"ecn.{queue}"] = cited.origin
            scheduler = self._tables.target(entry / "scheduler", "SCHEDULER")
            self._origins[f"shares.{queue}"] = (entry / "scheduler" or entry).origin
            # With a rate limit, a queue's share is unknown: it may starve others, or itself, or neither.
            is_limited = (scheduler / "pir").text.strip("0")
            if (scheduler / "type").text.upper() == "STRICT" and not is_limited:
                shares[queue] = STRICT
            elif scheduler and not is_limited:
                shares[queue] = weight.number(0, 255) if (weight := scheduler / "weight") else 1
        self._fields |= {"ecn": ecn, "shares": shares, "in_percent": False}
