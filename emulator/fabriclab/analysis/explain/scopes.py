"""One VRF of each router, shown as if it were the default VRF, so that whatever explains plain routes explains its.

A scope starts at one VRF of one router. It takes in whichever VRF is at the far end of each BGP session, and on every
other router the VRF of the same name. A router has only one VRF in a scope.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from ...model.kernel import MAIN_TABLE, Interface, KernelState, vrf_of
from ...model.recording import NodeState, RouterState, Snapshot
from ..frr.config import FrrConfig, Statement, parse_config
from ..frr.routers import ScopedRouter
from ..frr.sessions import Session

_OF_A_VRF = ("router", "vrf", "interface")


class Instance(NamedTuple):
    """One VRF of one node."""

    node: str
    vrf: str


class VrfScope(NamedTuple):
    vrf: str
    others: frozenset[Instance] = frozenset()
    """The nodes that take part with a VRF of another name."""


class Scopes:
    def __init__(self, sessions: Iterable[Session]) -> None:
        self._peers: dict[Instance, list[Instance]] = defaultdict(list)
        for each in sessions:
            if each.peer:
                near, far = Instance(each.node, each.vrf), Instance(each.peer, each.peer_vrf)
                self._peers[near].append(far)
                self._peers[far].append(near)
        self._is_mixed = any(near.vrf != far.vrf for near, peers in self._peers.items() for far in peers)
        self.joined = cache(self._joined)

    def _joined(self, start: Instance) -> list[Instance]:
        """The instances that sessions lead to, the nearest first."""
        found, nodes = [start], {start.node}
        for near in found:
            for far in self._peers.get(near, ()):
                if far.node not in nodes:
                    nodes.add(far.node)
                    found.append(far)
        return found

    def of(self, start: Instance) -> VrfScope:
        joined = self.joined(start) if self._is_mixed else ()
        return VrfScope(start.vrf, frozenset(each for each in joined if each.vrf != start.vrf))


class Views:
    """A snapshot in any scope. Each node is sorted by VRF only once, however many tenants are asked for."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._interfaces = cache(self._interfaces_by_vrf)
        self._statements = cache(self._statements_by_vrf)
        self._node = cache(self._node_in)

    def of(self, scope: VrfScope) -> Snapshot:
        others = dict(scope.others)
        nodes = {name: self._node(name, others.get(name, scope.vrf)) for name in self._snapshot.nodes}
        return replace(self._snapshot, nodes=nodes)

    def _node_in(self, name: str, vrf: str) -> NodeState:
        state = self._snapshot.nodes[name]
        router = state.router
        # A host is in every scope, since its tenant is not in its own kernel.
        if not state.kernel.vrfs and not (router and (router.vrf_bgp or (vrf and router.bgp))):
            return state
        routes = (line for line in state.exec if "route" not in line.command or (vrf or "route") in line.command)
        view = router and self._router(name, router, vrf)
        return replace(state, kernel=self._kernel(name, vrf), router=view, exec=tuple(routes))

    def _kernel(self, name: str, vrf: str) -> KernelState:
        kernel = self._snapshot.nodes[name].kernel
        tables = {MAIN_TABLE: kernel.table_of(vrf)}
        return replace(kernel, interfaces=self._interfaces(name).get(vrf, {}), tables=tables, rules=())

    def _interfaces_by_vrf(self, name: str) -> Mapping[str, dict[str, Interface]]:
        interfaces, found = self._snapshot.nodes[name].kernel.interfaces, defaultdict[str, dict[str, Interface]](dict)
        for each in interfaces.values():
            vrf = vrf_of(interfaces, each.name)
            found[vrf][each.name] = replace(each, master=None, table=None) if vrf else each
        return found

    def _router(self, name: str, router: RouterState, vrf: str) -> ScopedRouter:
        lines = self._statements(name)
        config = FrrConfig(tuple(sorted((*lines.get(None, ()), *lines.get(vrf, ())), key=lambda each: each.line)))
        fields = vars(replace(router.in_vrf(vrf), vrf_bgp={}, vrf_routing={}, evpn=None))
        return ScopedRouter(**fields, view=config)

    def _statements_by_vrf(self, name: str) -> Mapping[str | None, list[Statement]]:
        """Under None are the lines that all VRFs share, such as route-maps."""
        router, found = self._snapshot.nodes[name].router, defaultdict(list)
        for line in parse_config(router.config if router else "").statements:
            block = line.block[: line.block.index("vrf")] if line.vrf else line.block
            found[vrf_of_line(line)].append(replace(line, block=block) if line.vrf else line)
        return found


def vrf_of_line(line: Statement) -> str | None:
    """The VRF that a line of a config is about. None if it is about all of them."""
    if line.words[1:2] in (("route",), ("protocol",), ("nht",)) and line.words[0] in ("ip", "ipv6"):
        return line.vrf or internal_name(line.after("vrf") or "")
    if line.within("interface") or not line.block or line.block[0] not in _OF_A_VRF:
        return None
    return line.vrf or ""


def vrf_names(snapshot: Snapshot) -> list[str]:
    """As users write them, of all nodes."""
    return ["default", *dict.fromkeys(vrf for state in snapshot.nodes.values() for vrf in state.kernel.vrfs)]


def internal_name(vrf: str) -> str:
    """Users call the default VRF `default`, and the data gives it no name."""
    return "" if vrf == "default" else vrf
