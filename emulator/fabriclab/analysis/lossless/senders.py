"""Which endpoints send RoCE. Unless the lab file names them, those that plainly do not are left out."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from ...model.fabric import NodeKind, Port
from ...model.intent import Endpoint, Intent, tenant_label
from ...model.lossless import Lossless

_MANAGEMENT = re.compile(r"(?<![a-z])(oob|oobm|mgmt|management|ipmi|bmc)(?![a-z])", re.IGNORECASE)
_ROCE = re.compile(r"gpu|roce|rdma", re.IGNORECASE)
_MANAGEMENT_SPEED = 10**9


class Senders(NamedTuple):
    roce: tuple[Endpoint, ...]
    left_out: dict[str, tuple[Endpoint, ...]]
    """By the reason."""
    unmatched: tuple[str, ...] = ()
    """The names in the lab file that match no endpoint."""


STORAGE, LOOPBACKS = "storage", "switches' loopbacks"


def named_endpoints(intent: Intent, endpoints: Iterable[Endpoint], patterns: Sequence[str]) -> list[Endpoint]:
    domains = {node for name, nodes in intent.domains.items() if _fits([name], patterns) for node in nodes}

    def names(each: Endpoint) -> list[str | None]:
        node = intent.fabric.nodes[each.node]
        return [each.name, each.node, tenant_label(each.tenant), node.role, node.pod, node.region]

    return [each for each in endpoints if each.node in domains or _fits(names(each), patterns)] if patterns else []


def _fits(names: Iterable[str | None], patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for name in names if name for pattern in patterns)


def roce_senders(intent: Intent, lossless: Lossless, endpoints: Sequence[Endpoint]) -> Senders:
    patterns = (*lossless.endpoints, *(name for other in lossless.others for name in other.endpoints))
    unmatched = tuple(each for each in patterns if not named_endpoints(intent, endpoints, [each]))
    if lossless.endpoints:
        return Senders(tuple(named_endpoints(intent, endpoints, lossless.endpoints)), {}, unmatched)
    left, left_out = list(endpoints), {}

    def leave_out(why: str, some: Iterable[Endpoint]) -> None:
        """A guess never leaves out so much that nothing would be checked."""
        names = {each.name for each in some}
        rest = [each for each in left if each.name not in names]
        if len(rest) < len(left) and len({each.node for each in rest}) > 1:
            left_out[why] = tuple(each for each in left if each.name in names)
            left[:] = rest

    for other in lossless.others:
        leave_out(f"{other.name} traffic", named_endpoints(intent, left, other.endpoints))
    racks = intent.traffic.racks
    leave_out(STORAGE, (each for each in left if each.name in racks and racks[each.name].use == "storage"))
    if any(node.system for node in lossless.nodes.values()):
        leave_out("management", (each for each in left if _is_management(intent, lossless, each)))
    if intent.endpoints is None:
        loopbacks = [each for each in left if _is_loopback(intent, each)]
        leave_out(LOOPBACKS, loopbacks)
        if LOOPBACKS not in left_out:
            # The leaves' loopbacks stand for their racks. Those of two spines would make a path that goes down and up.
            tiers = {each.name: intent.fabric.nodes[each.node].tier or 0 for each in loopbacks}
            lowest = min(tiers.values(), default=0)
            leave_out(LOOPBACKS, (each for each in loopbacks if tiers[each.name] > lowest))
    if not lossless.declared:
        tenants = {each.tenant for each in left if any(lossless.node(x).has_pfc for x in _switches(intent, each))}
        tenants |= {each.tenant for each in left if _ROCE.search(f"{each.tenant} {each.node}")}
        leave_out("tenants on switches without PFC", (each for each in left if each.tenant not in tenants))
    return Senders(tuple(left), left_out, unmatched)


def _switches(intent: Intent, endpoint: Endpoint) -> list[str]:
    fabric = intent.fabric
    if fabric.nodes[endpoint.node].kind is NodeKind.ROUTER:
        return [endpoint.node]
    ports: list[Port] = fabric.ports_of[endpoint.node]
    return [fabric.peer_of[port].node for port in ports]


def _is_loopback(intent: Intent, endpoint: Endpoint) -> bool:
    node = intent.fabric.nodes[endpoint.node]
    is_switch = node.kind is NodeKind.ROUTER and node.tier != 0
    return is_switch and all(each.endswith("/128" if ":" in each else "/32") for each in endpoint.prefixes)


def _is_management(intent: Intent, lossless: Lossless, endpoint: Endpoint) -> bool:
    """By its tenant's name, or because its switches have no PFC and are named or built for management."""

    def manages(name: str) -> bool:
        node = lossless.node(name)
        speeds = [port.speed for port in node.switch_ports.values()]
        is_slow = sum(speed <= _MANAGEMENT_SPEED for speed in speeds if speed) * 2 > len(speeds)
        role = intent.fabric.nodes[name].role or ""
        return not node.has_pfc and (is_slow or bool(_MANAGEMENT.search(f"{name} {role}")))

    return bool(_MANAGEMENT.search(endpoint.tenant)) or all(map(manages, _switches(intent, endpoint)))
