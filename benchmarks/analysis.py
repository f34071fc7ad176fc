"""Time and memory of the all-paths checks on a synthetic three-tier fabric, without aggregation.

At full size there are 1,000 routers, each with all of 10,000 prefixes, and 32-way ECMP at leaves and spines.
A leaf's prefixes are all routed alike, as its racks would be, so there are 488 distinct ways through the fabric.
Each case runs in a process of its own, whose peak memory includes the recording: kernel tables, built and not read.
"""

import random
import resource
import time
from collections.abc import Iterator

from fabriclab.checks.context import StepContext
from fabriclab.checks.forwarding import check_black_holes, check_loops
from fabriclab.common.memory import gc_paused
from fabriclab.model.fabric import Fabric, Link, Node, Port
from fabriclab.model.intent import Endpoint, Intent
from fabriclab.model.kernel import MAIN_TABLE, HopGroup, Interface, KernelState, NextHop, RouteTable
from fabriclab.model.recording import Environment, NodeState, Recording, Snapshot, StepRecord
from fabriclab.model.scenario import StepSpec

from .measuring import Row, in_own_process, typical

WIDTH = 32
PREFIXES_A_ROUTER = 10
WEIGHTINGS = 4
"""Each router has this many differently weighted groups of its uplinks, and each rack gets one at random."""

SMALL, FULL = 250, 1000
BROKEN = {"a spine drops": "spine0-0", "a core drops": "core0"}


def three_tiers(routers: int) -> Fabric:
    pods = (routers - WIDTH) // (2 * WIDTH)
    cores = [Node(f"core{number}", tier=3) for number in range(WIDTH)]
    spines = [Node(f"spine{pod}-{number}", tier=2, pod=str(pod)) for pod in range(pods) for number in range(WIDTH)]
    leaves = [Node(f"leaf{number}", tier=1, pod=str(number % pods)) for number in range(routers - WIDTH - len(spines))]
    pairs = [(leaf, spine) for leaf in leaves for spine in spines if leaf.pod == spine.pod]
    pairs += [(spine, core) for spine in spines for core in cores]
    links = tuple(Link(Port(lower.name, upper.name), Port(upper.name, lower.name)) for lower, upper in pairs)
    return Fabric({node.name: node for node in (*leaves, *spines, *cores)}, links)


def routes(fabric: Fabric, node: Node, racks: dict[str, Node], chance: random.Random) -> RouteTable:
    """A router sends traffic down if it has a link to the prefix's leaf or pod, and otherwise up."""
    peers = [fabric.nodes[port.interface] for port in fabric.ports_of[node.name]]
    above = [peer for peer in peers if peer.tier > node.tier]
    ways = {"own": [node]} | {number: above for number in range(WEIGHTINGS) if above}
    for peer in peers:
        if peer.tier < node.tier:
            ways.setdefault(peer.name if peer.tier == 1 else peer.pod, []).append(peer)
    groups = [
        HopGroup(tuple(NextHop(peer.name, "169.254.0.1", chance.randint(1, 9)) for peer in way))
        for way in ways.values()
    ]
    groups[0] = HopGroup(type="blackhole")
    numbers = {key: number for number, key in enumerate(ways)} | {node.name: 0}
    chosen = {
        rack.name: numbers.get(rack.name, numbers.get(rack.pod, numbers.get(chance.randrange(WEIGHTINGS))))
        for rack in fabric.nodes.values()
        if rack.tier == 1
    }
    return RouteTable(tuple(racks), tuple(chosen[rack.name] for rack in racks.values()), tuple(groups))


def record(routers: int, broken: str | None) -> StepContext:
    fabric, chance = three_tiers(routers), random.Random(1)
    leaves = [node for node in fabric.nodes.values() if node.tier == 1]
    numbers = range(PREFIXES_A_ROUTER * routers)
    racks = {f"10.{number // 256}.{number % 256}.0/24": leaves[number % len(leaves)] for number in numbers}
    endpoints = tuple(Endpoint(leaf.name, leaf.name, tuple(p for p in racks if racks[p] is leaf)) for leaf in leaves)
    nodes = {}
    for name, node in fabric.nodes.items():
        interfaces = {port.interface: Interface(port.interface) for port in fabric.ports_of[name]}
        sysctls = {"ipv4/conf/all/forwarding": "0" if name == broken else "1"}
        nodes[name] = NodeState(KernelState(interfaces, {MAIN_TABLE: routes(fabric, node, racks, chance)}, (), sysctls))
    step = StepRecord(StepSpec("baseline"), Snapshot(nodes))
    return StepContext(Recording("synthetic", Intent(fabric, endpoints), Environment("none", {}), step), None, step)


def run(routers: int, case: str) -> tuple[float, float]:
    """Return the processor time in seconds, and the peak memory in GiB."""
    context = record(routers, BROKEN.get(case))
    started = time.process_time()
    with gc_paused():  # As when a step is judged.
        verdicts = check_black_holes(context), check_loops(context)
    seconds = time.process_time() - started
    found = [(finding.code, finding.nodes) for verdict in verdicts for finding in verdict.findings]
    if found != ([("forwarding-off", (BROKEN[case],))] if case in BROKEN else []):
        raise RuntimeError(f"wrong verdict where {case}: {found}")
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def rows() -> Iterator[Row]:
    small, _ = typical(in_own_process, run, SMALL, "healthy")
    costs = {case: typical(in_own_process, run, FULL, case) for case in ("healthy", *BROKEN)}
    for case, (seconds, _) in costs.items():
        yield Row(f"all paths of {FULL:,} routers, {case}", seconds, "s", "limit", 5 if case == "a core drops" else 10)
    yield Row("the same, peak memory", max(memory for _, memory in costs.values()), "GiB", "limit", 2)
    growth = (FULL / SMALL) ** 2
    yield Row(f"the same, growth from {SMALL} routers", costs["healthy"][0] / small, "x", "the tables'", growth)
