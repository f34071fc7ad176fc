"""Time and memory of the all-paths checks on a synthetic EVPN fabric, in which every leaf has every tenant.

Each tenant has a VRF, a layer 3 VNI and a rack on each leaf, with a type-5 route to its other racks. All tenants
are declared isolated. Each case runs in a process of its own, whose peak memory includes the recording.
"""

import resource
import time
from collections.abc import Iterator

from fabriclab.checks import isolation
from fabriclab.checks.context import StepContext
from fabriclab.checks.forwarding import check_black_holes, check_loops
from fabriclab.common.memory import gc_paused
from fabriclab.model.fabric import Fabric, Link, Node, Port
from fabriclab.model.intent import ALL_TENANTS, Endpoint, Intent
from fabriclab.model.kernel import LOCAL_TABLE, MAIN_TABLE, HopGroup, Interface, KernelState, NextHop, RouteTable, Rule
from fabriclab.model.layer2 import BridgeEntry, NeighborEntry, Vtep, Vxlan, VxlanEntry
from fabriclab.model.recording import Environment, NodeState, Recording, Snapshot, StepRecord
from fabriclab.model.scenario import StepSpec

from .measuring import Row, in_own_process, typical

LEAVES, SPINES, TENANTS = 64, 8, 100
SAME, OWN, HOLE, LEAK = "the same addresses", "addresses of their own", "a hole in the underlay", "a leak"
FOUND = {HOLE: [("discard-route", ("spine0",))], LEAK: [("not-isolated", ("leaf0",))]}

_RULES = tuple(
    Rule(4, priority, table=table, other_selectors=() if table else ("l3mdev",))
    for priority, table in ((0, LOCAL_TABLE), (1000, None), (32766, MAIN_TABLE))
)
_UNNUMBERED = "169.254.0.1"


def vtep(leaf: int) -> str:
    return f"192.0.2.{leaf + 1}"


def rack(leaf: int, tenant: int, case: str) -> str:
    """The first three bytes of its /24."""
    return f"10.{0 if case == SAME else tenant}.{leaf}"


def router_mac(leaf: int, tenant: int) -> str:
    return f"02:00:00:00:{leaf:02x}:{tenant:02x}"


def leaf_kernel(leaf: int, leaves: int, tenants: int, case: str) -> KernelState:
    uplinks = [f"spine{spine}" for spine in range(SPINES)]
    others = [other for other in range(leaves) if other != leaf]
    interfaces = [Interface("lo", kind="loopback", addresses=(f"{vtep(leaf)}/32",))]
    interfaces += (Interface(name, mtu=9216) for name in uplinks)
    upward = HopGroup(tuple(NextHop(name, _UNNUMBERED) for name in uplinks))
    tables = {
        LOCAL_TABLE: RouteTable.of([(f"{vtep(leaf)}/32", HopGroup((NextHop("lo"),), "local", "kernel"))]),
        MAIN_TABLE: RouteTable.of((f"{vtep(other)}/32", upward) for other in others),
    }
    macs, bridged, tunnelled, neighbors = {}, [], [], []
    for tenant in range(tenants):
        vrf, bridge, device, port = (f"{kind}{tenant}" for kind in ("tenant", "br", "vni", "rack"))
        own, macs[bridge] = rack(leaf, tenant, case), router_mac(leaf, tenant)
        interfaces += (
            Interface(vrf, kind="vrf", table=1000 + tenant),
            Interface(bridge, kind="bridge", master=vrf),
            Interface(device, kind="vxlan", master=bridge, vxlan=Vxlan(1000 + tenant, vtep(leaf))),
            Interface(port, kind="dummy", master=vrf, addresses=(f"{own}.1/24",)),
        )
        routes = [
            ("0.0.0.0/0", HopGroup(type="unreachable")),
            (f"{own}.0/24", HopGroup((NextHop(port),), protocol="kernel")),
            (f"{own}.1/32", HopGroup((NextHop(port),), "local", "kernel")),
        ]
        if case == LEAK and (leaf, tenant) == (0, 0):
            routes.append((f"{rack(0, 1, case)}.0/24", HopGroup((NextHop("tenant1"),), protocol="static")))
        for other in others:
            mac, address = router_mac(other, tenant), vtep(other)
            routes.append((f"{rack(other, tenant, case)}.0/24", HopGroup((NextHop(bridge, address),))))
            bridged.append(BridgeEntry(bridge, 0, mac, device))
            tunnelled.append(VxlanEntry(device, 0, mac, (Vtep(address),)))
            neighbors.append(NeighborEntry(bridge, address, mac))
        tables[1000 + tenant] = RouteTable.of(routes)
    fdbs = {"bridge_fdb": tuple(bridged), "vxlan_fdb": tuple(tunnelled), "evpn_neighbors": tuple(neighbors)}
    return KernelState({each.name: each for each in interfaces}, tables, _RULES, macs=macs, **fdbs)


def spine_kernel(spine: int, leaves: int, case: str) -> KernelState:
    routes = {f"{vtep(leaf)}/32": HopGroup((NextHop(f"leaf{leaf}", _UNNUMBERED),)) for leaf in range(leaves)}
    if case == HOLE and spine == 0:
        routes[f"{vtep(0)}/32"] = HopGroup(type="blackhole", protocol="static")
    interfaces = {f"leaf{leaf}": Interface(f"leaf{leaf}", mtu=9216) for leaf in range(leaves)}
    return KernelState(interfaces, {MAIN_TABLE: RouteTable.of(routes.items())})


def record(case: str, leaves: int = LEAVES, tenants: int = TENANTS) -> StepContext:
    kernels = {f"leaf{leaf}": leaf_kernel(leaf, leaves, tenants, case) for leaf in range(leaves)}
    pairs = [(leaf, f"spine{spine}") for leaf in kernels for spine in range(SPINES)]
    kernels |= {f"spine{spine}": spine_kernel(spine, leaves, case) for spine in range(SPINES)}
    fabric = Fabric(
        {name: Node(name, tier=1 + name.startswith("spine")) for name in kernels},
        tuple(Link(Port(leaf, spine), Port(spine, leaf)) for leaf, spine in pairs),
    )
    endpoints = tuple(
        Endpoint(f"leaf{leaf}-{name}", f"leaf{leaf}", (f"{rack(leaf, tenant, case)}.0/24",), tenant=name, vrf=name)
        for tenant, name in ((tenant, f"tenant{tenant}") for tenant in range(tenants))
        for leaf in range(leaves)
    )
    intent = Intent(fabric, endpoints, isolated_tenants=((ALL_TENANTS,),))
    step = StepRecord(StepSpec("baseline"), Snapshot({name: NodeState(kernel) for name, kernel in kernels.items()}))
    return StepContext(Recording("synthetic", intent, Environment("none", {}), step), None, step)


def run(case: str, leaves: int = LEAVES, tenants: int = TENANTS) -> tuple[float, float]:
    """Return the processor time in seconds, and the peak memory in GiB."""
    with gc_paused():  # As when a step is judged.
        context = record(case, leaves, tenants)
        started = time.process_time()
        verdicts = check_black_holes(context), check_loops(context), isolation.check(context)
        seconds = time.process_time() - started
    found = [(finding.code, finding.nodes) for verdict in verdicts for finding in verdict.findings]
    if found != FOUND.get(case, []) or not all(verdict.checked for verdict in verdicts):
        raise RuntimeError(f"wrong verdict with {case}: {found}")
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def rows() -> Iterator[Row]:
    costs = {case: typical(in_own_process, run, case) for case in (SAME, OWN, HOLE, LEAK)}
    for case, (seconds, _) in costs.items():
        yield Row(f"{LEAVES} leaves with {TENANTS} tenants, with {case}", seconds, "s", "limit", 10)
    yield Row("the same, peak memory", max(memory for _, memory in costs.values()), "GiB", "limit", 2)
