"""The kernel routes of every node in every step, packed for the page's script.

Prefixes, next hops, groups of next hops and tables are each listed once, and referred to by their number. A step lists
only the nodes that differ from the step before it.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from sys import intern

from ...analysis.endpoints import endpoints
from ...analysis.reference import intent_of
from ...model.fabric import Fabric
from ...model.kernel import LOCAL_TABLE, HopGroup, Interface, KernelState, NextHop, RouteTable
from ...model.recording import NodeState, Recording, Snapshot, StepRecord

MOST_ROUTES_A_NODE = 20_000
MOST_BYTES = 3_000_000
"""Once the routes fill about this much of the page, tables that it does not have yet are left out."""

State = str | list[tuple[int | str, int]]
"""A node's tables, each as its VRF's name or its kernel's number, and our number; or else why the page has none."""


def whole_fabric(recording: Recording) -> Fabric:
    """Every node and cable that any step has. In a rollout, a port may have one cable before and another after."""
    first = recording.intent.fabric
    records = (record for each in recording.scenarios for record in each.steps if record.snapshot.conditions.altered)
    if not (others := [intent_of(recording, record).fabric for record in records]):
        return first
    nodes = {name: node for fabric in (first, *others) for name, node in fabric.nodes.items()}
    links = {frozenset(link.ports): link for fabric in (first, *others) for link in fabric.links}
    return Fabric(nodes, tuple(links.values()))


class PackedRoutes:
    def __init__(self, recording: Recording) -> None:
        self._fabric = whole_fabric(recording)
        self._lists: dict[str, dict[Hashable, int]] = {name: {} for name in ("prefixes", "hops", "groups", "tables")}
        self._known: dict[RouteTable, int] = {}
        self._bytes = 0
        self._overlay = _overlay(recording)
        first = self._states(recording.baseline.snapshot, recording.intent.fabric)
        self._steps: list[dict[str, object]] = [self._step(None, first, recording, recording.baseline)]
        self.numbers: dict[str, list[int]] = {}
        """For each scenario, our numbers for its recorded steps. The baseline is 0."""
        for scenario in recording.scenarios:
            numbers, old = [0], first
            for record in scenario.steps:
                new = self._states(record.snapshot, intent_of(recording, record).fabric)
                changed = {name: state for name, state in new.items() if state != old[name]}
                self._steps.append(self._step(numbers[-1], changed, recording, record))
                numbers, old = [*numbers, len(self._steps) - 1], new
            self.numbers[scenario.name] = numbers[1:]

    @property
    def data(self) -> dict[str, object]:
        lists = {name: list(numbered) for name, numbered in self._lists.items()}
        return {**lists, "steps": self._steps, "peers": _peers(self._fabric), **self._overlay}

    def _step(
        self, before: int | None, nodes: dict[str, State], recording: Recording, record: StepRecord
    ) -> dict[str, object]:
        fabric, swapped = intent_of(recording, record).fabric, record.snapshot.conditions.rewired
        own = () if fabric is self._fabric else fabric.peer_of.items()
        moved = (ends for ends in own if self._fabric.peer_of[ends[0]] != ends[1])
        cables = (*moved, *(ends for cable in swapped for ends in (cable, cable[::-1])))
        return {"before": before, "nodes": nodes, "rewired": {str(near): far.node for near, far in cables}}

    def _states(self, snapshot: Snapshot, fabric: Fabric) -> dict[str, State]:
        return {name: self._state(name, snapshot) if name in fabric.nodes else "absent" for name in self._fabric.nodes}

    def _state(self, name: str, snapshot: Snapshot) -> State:
        if name in snapshot.conditions.powered_off:
            return "off"
        if name not in snapshot.nodes:
            return "unread"
        tables = _tables(snapshot.nodes[name].kernel)
        if sum(len(table.prefixes) for table in tables.values()) > MOST_ROUTES_A_NODE:
            return "large"
        if self._bytes > MOST_BYTES and not all(table in self._known for table in tables.values()):
            return "full"
        return [(number, self._table(table)) for number, table in tables.items()]

    def _table(self, table: RouteTable) -> int:
        """A table is a flat list of triples: a first prefix, how many follow each other from there, and their group."""
        if (known := self._known.get(table)) is not None:
            return known
        groups = list(map(self._group, table.groups))
        runs: list[int] = []
        for prefix, index in zip(table.prefixes, table.group_indexes, strict=True):
            number = self._number("prefixes", prefix)
            if runs and runs[-3] + runs[-2] == number and runs[-1] == groups[index]:
                runs[-2] += 1
            else:
                runs += number, 1, groups[index]
        return self._known.setdefault(table, self._number("tables", tuple(runs)))

    def _group(self, group: HopGroup) -> int:
        hops = (self._number("hops", _hop(hop)) for hop in group.hops)
        kind = "" if group.type == "unicast" else group.type
        return self._number("groups", (kind, group.protocol, group.metric, group.mtu, *hops))

    def _number(self, name: str, value: Hashable) -> int:
        numbered = self._lists[name]
        if value not in numbered:
            numbered[value] = len(numbered)
            self._bytes += len(repr(value))
        return numbered[value]


def _tables(kernel: KernelState) -> dict[int | str, RouteTable]:
    """Without the node's own addresses, which a VRF has among its routes."""
    tables: dict[int | str, RouteTable] = {}
    vrfs = {number: name for name, number in kernel.vrfs.items()}
    for number, table in sorted(kernel.tables.items()):
        if number in vrfs:
            routes = (route for route in table.routes() if route[1].type not in ("local", "anycast"))
            tables[vrfs[number]] = RouteTable.of(routes)
        elif number != LOCAL_TABLE:
            tables[number] = table
    return tables


def _hop(hop: NextHop) -> tuple[str | int, ...]:
    return hop.interface, hop.gateway, hop.weight, int(hop.dead), *((hop.vni, hop.vtep) if hop.vtep else ())


def _overlay(recording: Recording) -> dict[str, object]:
    """Who is in which VRF, the interfaces that lead into one tunnel, and the nodes at which tunnels end."""
    baseline = recording.baseline.snapshot
    members: dict[str, list[str]] = defaultdict(list)
    tunnels: dict[str, dict[str, int]] = defaultdict(dict)
    vteps: dict[str, dict[str, None]] = defaultdict(dict)
    for name, node in baseline.nodes.items():
        interfaces = node.kernel.interfaces
        for vrf in node.kernel.vrfs:
            members[vrf].append(name)
        for device in interfaces.values():
            if device.vxlan:
                vteps[device.vxlan.local][name] = None
        if node.kernel.evpn_neighbors:
            tunnels[name] = dict(_vnis(interfaces))
    for each in endpoints(recording.intent, baseline) if members else ():
        if each.tenant in members and not each.vrf:
            members[each.tenant].append(each.node)
    return {"vrfs": members, "vnis": tunnels, "vteps": {address: ", ".join(names) for address, names in vteps.items()}}


def _vnis(interfaces: Mapping[str, Interface]) -> Iterator[tuple[str, int]]:
    """The VNI behind each bridge or SVI."""
    of_vlan: dict[tuple[str | None, int | None], int] = {}
    for port in interfaces.values():
        if port.vxlan and port.bridging and port.master and interfaces[port.master].vlan_aware:
            mapped = port.bridging.vnis or ((port.bridging.pvid, port.vxlan.vni),)
            of_vlan |= {(port.master, vlan): vni for vlan, vni in mapped}
        elif port.vxlan and port.master:
            yield port.master, port.vxlan.vni
    yield from ((name, vni) for name, svi in interfaces.items() if (vni := of_vlan.get((svi.parent, svi.vlan))))


def _peers(fabric: Fabric) -> dict[str, dict[str, str]]:
    return {
        name: {port.interface: fabric.peer_of[port].node for port in ports} for name, ports in fabric.ports_of.items()
    }


def for_the_page(snapshot: Snapshot) -> Snapshot:
    """Only what a page shows of it, so that those of many steps fit in memory."""

    def tables(state: NodeState) -> dict[int, RouteTable]:
        own = state.kernel.tables.items()
        return {n: replace(t, prefixes=tuple(map(intern, t.prefixes))) for n, t in own if n != LOCAL_TABLE}

    def vrfs(state: NodeState) -> dict[str, Interface]:
        return {name: state.kernel.interfaces[name] for name in state.kernel.vrfs}

    nodes = {name: NodeState(KernelState(vrfs(state), tables(state))) for name, state in snapshot.nodes.items()}
    return replace(snapshot, nodes=nodes)
