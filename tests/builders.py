"""Terse snapshots and recordings for table tests.

    net = Net("leaf1 spine1", "leaf2 spine1", tiers={"leaf": 1, "spine": 2})
    net.rack("leaf1", "10.1.1.0/24").rack("leaf2", "10.1.2.0/24")
    net.route("leaf1", "10.1.2.0/24", "spine1*3", "spine2")
    net.route("spine1", "10.1.0.0/16", type="blackhole")
    verdict = check(net.context())

An interface is named after the node at its other end, unless the link is written `a:eth1 b:eth1`.
"""

import copy
from dataclasses import replace
from ipaddress import ip_interface, ip_network

from fabriclab.checks.context import StepContext
from fabriclab.model.expectation import Budget
from fabriclab.model.fabric import Fabric, Link, Node, NodeKind, Port
from fabriclab.model.intent import Endpoint, Intent
from fabriclab.model.kernel import (
    LOCAL_TABLE,
    MAIN_TABLE,
    HopGroup,
    Interface,
    KernelState,
    NextHop,
    RouteTable,
    vrf_of,
)
from fabriclab.model.recording import (
    Conditions,
    ConditionsEvent,
    Drop,
    Environment,
    FdbEvent,
    InterfaceEvent,
    NodeState,
    Recording,
    RouteEvent,
    RouterState,
    ScenarioRecord,
    Snapshot,
    StepRecord,
    Transition,
)
from fabriclab.model.scenario import StepSpec

KINDS = {"host": NodeKind.HOST, "bridge": NodeKind.BRIDGE, "injector": NodeKind.INJECTOR}


def link(text, **fields):
    """`link("a b", speed=400 * 10**9, long_haul=True)`."""
    (a, _, a_port), (b, _, b_port) = (end.partition(":") for end in text.split())
    return Link(Port(a, a_port or b), Port(b, b_port or a), **fields)


def port(text):
    return Port(*text.split(":"))


def recording(intent, baseline, *steps, error=None):
    """A baseline and, if there are steps, one scenario."""
    scenarios = (ScenarioRecord("scenario", steps, error),) if steps or error else ()
    return Recording("lab", intent, Environment("netns", {"frr": "8.4.4"}), baseline, scenarios)


def codes(verdict):
    return sorted(finding.code for finding in verdict.findings)


class Net:
    """A lab's state, built up by chained calls. Nodes called host*, bridge* and injector* are of that kind."""

    def __init__(self, *links, tiers=None, **intent):
        """`tiers` maps a part of a name to a tier. Other keywords are fields of the intent."""
        links = tuple(link(each) if isinstance(each, str) else each for each in links)
        names = dict.fromkeys(end.node for each in links for end in each.ports)
        self.fabric = Fabric({name: _node(name, tiers or {}) for name in names}, links)
        self.intent_fields = intent
        self.endpoints = {}
        self.conditions = Conditions(announcements=intent.get("announcements", ()))
        self.interfaces = {name: {"lo": Interface("lo", kind="loopback")} for name in names}
        self.routes = {name: {} for name in names}
        self.kernel_fields = {name: {} for name in names}
        self.routers = {}
        self.problems = {}
        for number, end in enumerate(self.fabric.link_at, 1):
            self.interfaces[end.node][end.interface] = Interface(end.interface, addresses=(f"fe80::{number:x}/64",))

    def copy(self):
        return copy.deepcopy(self)

    def interface(self, node, name, **fields):
        self.interfaces[node][name] = replace(self.interfaces[node].get(name, Interface(name)), **fields)
        return self

    def address(self, node, name, address):
        """Add an address with the routes that Linux makes for it."""
        parsed = ip_interface(address)
        self.interface(node, name, addresses=(*self.interfaces[node][name].addresses, address))
        here = (NextHop(name),)
        vrf = vrf_of(self.interfaces[node], name)
        table = vrf and self.interfaces[node][vrf].table
        local = parsed.network if name == "lo" and parsed.version == 4 else ip_network(parsed.ip)
        self.put(node, str(local), HopGroup(here, "local", "kernel"), table or LOCAL_TABLE)
        if local != parsed.network:
            metric = 256 if parsed.version == 6 else 0
            self.put(node, str(parsed.network), HopGroup(here, protocol="kernel", metric=metric), table or MAIN_TABLE)
        return self

    def endpoint(self, node, *prefixes, name=None, **fields):
        self.endpoints[name or node] = Endpoint(name or node, node, prefixes, **fields)
        return self

    def rack(self, node, *prefixes):
        """An endpoint whose prefixes are on the node's loopback."""
        for prefix in map(ip_network, prefixes):
            self.address(node, "lo", f"{next(iter(prefix.hosts()))}/{prefix.prefixlen}")
        return self.endpoint(node, *prefixes)

    def group(self, node, prefix, *hops, **fields):
        """Each hop is `interface[@gateway][*weight][!]`: `@` alone is a connected route, and `!` a dead hop."""
        return HopGroup(tuple(sorted(self._hop(node, prefix, hop) for hop in hops)), **fields)

    def route(self, node, prefix, *hops, table=MAIN_TABLE, **fields):
        """Add or replace a route. Hops are as for `group`; other keywords are `type`, `protocol` and `metric`."""
        return self.put(node, prefix, self.group(node, prefix, *hops, **fields), table)

    def put(self, node, prefix, group, table=MAIN_TABLE):
        self.routes[node][table, prefix, group.metric] = group
        return self

    def unroute(self, node, prefix):
        self.routes[node] = {key: group for key, group in self.routes[node].items() if key[1] != prefix}
        return self

    def converge(self):
        """Route every endpoint's prefixes over all shortest paths between the routers that are left."""
        for endpoint in self.endpoints.values():
            for node in self.routes.keys() - {endpoint.node}:
                for prefix in endpoint.prefixes:
                    self.unroute(node, prefix)
            seen, frontier = {endpoint.node}, [endpoint.node]
            while frontier:
                hops = {}
                for near in (near for node in frontier for near in self.fabric.ports_of[node]):
                    far = self.fabric.peer_of[near]
                    if far.node not in seen and self.interfaces[near.node][near.interface].carrier:
                        hops.setdefault(far.node, []).append(far.interface)
                for node, interfaces in hops.items():
                    for prefix in endpoint.prefixes:
                        self.route(node, prefix, *interfaces)
                seen.update(hops)
                frontier = [node for node in hops if self.fabric.nodes[node].kind is NodeKind.ROUTER]
        return self

    def kernel(self, node, **fields):
        """Set `rules`, `sysctls` or `unmodelled`."""
        self.kernel_fields[node].update(fields)
        return self

    def router(self, node, config="", bgp=None, daemons=("zebra", "bgpd"), problems=()):
        self.routers[node] = RouterState(config, f"{node}/frr.conf", daemons, bgp)
        self.problems[node] = tuple(problems)
        return self

    def condition(self, **fields):
        self.conditions = replace(self.conditions, **fields)
        return self

    def cut(self, text):
        """Fail the link at the port `node:interface`. Routes stay as they are."""
        ends = self.fabric.link_at[port(text)].ports
        for end in ends:
            self.interface(end.node, end.interface, carrier=False)
        return self.condition(down=(*self.conditions.down, *ends))

    def drop(self, text, share=1.0):
        """Drop what arrives at the port `node:interface`."""
        return self.condition(drops=(*self.conditions.drops, Drop(port(text), share)))

    def power_off(self, node):
        for near in self.fabric.ports_of[node]:
            for end in (near, self.fabric.peer_of[near]):
                self.interface(end.node, end.interface, carrier=False)
        return self.condition(powered_off=(*self.conditions.powered_off, node))

    def intent(self):
        return Intent(self.fabric, **{"endpoints": tuple(self.endpoints.values()) or None, **self.intent_fields})

    def snapshot(self, unobserved=None, deaths=None):
        absent = {*self.conditions.powered_off, *(unobserved or ())}
        nodes = {
            name: NodeState(self._kernel(name), self.routers.get(name), self.problems.get(name, ()))
            for name in self.fabric.nodes
            if name not in absent
        }
        return Snapshot(nodes, self.conditions, unobserved or {}, deaths or {})

    def record(self, transition=None, unsettled=(), **step):
        """Other keywords are fields of the step, such as `expectations` and `budget`."""
        return StepRecord(StepSpec(**{"name": "step", **step}), self.snapshot(), transition, unsettled)

    def context(self, baseline=None, **record):
        """This state as the baseline, or as the first step after another `Net`."""
        present = self.record(**record)
        first = baseline.record() if baseline else None
        return StepContext(recording(self.intent(), first or present), first, present)

    def _hop(self, node, prefix, text):
        rest, _, weight = text.removesuffix("!").partition("*")
        name, explicit, gateway = rest.partition("@")
        if not explicit:
            far = self.fabric.peer_of[Port(node, name)]
            link_local = self.interfaces[far.node][far.interface].addresses[0].partition("/")[0]
            gateway = link_local if ":" in prefix else "169.254.0.1"
        return NextHop(name, gateway, int(weight or 1), text.endswith("!"))

    def _kernel(self, node):
        tables = {}
        for (table, prefix, _), group in self.routes[node].items():
            tables.setdefault(table, []).append((prefix, group))
        tables = {table: RouteTable.of(routes) for table, routes in tables.items()}
        return KernelState(dict(self.interfaces[node]), tables, **self.kernel_fields[node])


def _node(name, tiers):
    kind = next((kind for word, kind in KINDS.items() if name.startswith(word)), NodeKind.ROUTER)
    return Node(name, kind, tier=next((tier for word, tier in tiers.items() if word in name), None))


TIERS = {"host": 0, "leaf": 1, "spine": 2, "bag": 3}


def clos(leaves=2, spines=2, *further, **intent):
    """A converged leaf-spine fabric, in which leaf N has 10.1.N.0/24 and fd00:N::/64."""
    links = [f"leaf{leaf} spine{spine}" for leaf in range(1, leaves + 1) for spine in range(1, spines + 1)]
    net = Net(*links, *further, tiers=TIERS, **intent)
    for leaf in range(1, leaves + 1):
        net.rack(f"leaf{leaf}", f"10.1.{leaf}.0/24", f"fd00:{leaf}::/64")
    return net.converge()


class Story:
    """A transition, told as the states that a `Net` passes through.

    story = Story(net)
    net.cut("spine1:leaf2"); story.at(0)
    net.converge(); story.at(120)
    """

    STARTED = 5_000_000_000

    def __init__(self, net):
        self._net, self._first, self._last, self._events = net, net.record(), net.copy(), []

    def at(self, milliseconds):
        """Record all that has changed since the last call, as simultaneous events."""
        time, old, new = self.STARTED + round(milliseconds * 1e6), self._last, self._net
        if new.conditions != old.conditions:
            self._events.append(ConditionsEvent(time, new.conditions))
        for node in sorted(new.routes.keys() - set(new.conditions.powered_off)):
            was_on = node not in old.conditions.powered_off
            interfaces, routes = (old.interfaces[node], old.routes[node]) if was_on else ({}, {})
            changed = (each for name, each in new.interfaces[node].items() if each != interfaces.get(name))
            self._events += [InterfaceEvent(time, node, interface) for interface in changed]
            removed = (each for name, each in interfaces.items() if name not in new.interfaces[node])
            self._events += [InterfaceEvent(time, node, interface, removed=True) for interface in removed]
            for table, kind in {"bridge_fdb": "bridge", "vxlan_fdb": "vxlan", "evpn_neighbors": "neighbor"}.items():
                had, has = (set(each.kernel_fields[node].get(table, ())) for each in (old, new))
                self._events += [FdbEvent(time, node, **{kind: each}, removed=True) for each in sorted(had - has)]
                self._events += [FdbEvent(time, node, **{kind: each}) for each in sorted(has - had)]
            for key in sorted({key[:2] for key, _ in routes.items() ^ new.routes[node].items()}):
                groups = tuple(group for each, group in sorted(new.routes[node].items()) if each[:2] == key)
                self._events.append(RouteEvent(time, node, *key, groups))
        self._last = new.copy()
        return self

    def context(self, budget=Budget(), **transition):
        ended = max((event.time for event in self._events), default=self.STARTED) + 1_000_000_000
        record = self._net.record(Transition(self.STARTED, ended, tuple(self._events), **transition), budget=budget)
        return StepContext(recording(self._net.intent(), self._first, record), self._first, record)
