"""Small labs written by hand, and a driver that holds every step to the recording's promises."""

import json
from dataclasses import replace

from fabriclab.analysis.targets import parse_target
from fabriclab.backends.base import BackendOptions
from fabriclab.harness.client import SupervisorClient
from fabriclab.harness.kernel.switching import place_of
from fabriclab.labfile.load import load_lab
from fabriclab.model.kernel import MAIN_TABLE
from fabriclab.model.scenario import Restore, StepSpec


def make_lab(folder, links, routers=None, hosts=(), bridges=(), commands=None, daemons=("bgpd",), **settings):
    """`links` are like `a:eth1 b:eth1`, `routers` gives each one's frr.conf, and `commands` its `exec` lines."""
    folder.mkdir(exist_ok=True)
    (folder / "daemons").write_text("".join(f"{daemon}=yes\n" for daemon in daemons))
    nodes = {name: {"kind": "linux", "image": "alpine"} for name in hosts} | {n: {"kind": "bridge"} for n in bridges}
    for name, config in (routers or {}).items():
        (folder / f"{name}.conf").write_text(config)
        binds = [f"{name}.conf:/etc/frr/frr.conf", "daemons:/etc/frr/daemons"]
        nodes[name] = {"kind": "linux", "image": "frr", "binds": binds}
    for name, lines in (commands or {}).items():
        nodes[name]["exec"] = lines
    topology = {"name": "test", "topology": {"nodes": nodes, "links": [{"endpoints": each.split()} for each in links]}}
    (folder / "test.clab.yml").write_text(json.dumps(topology, indent=1))
    return replace(load_lab(str(folder / "test.clab.yml")), **settings)


def bgp_router(number, ports, *, bgp="", ipv4="", top=""):
    """Router N is AS 6500N, has unnumbered neighbours on `ports`, and originates 10.N.0.0/24 and fd00:N::/64."""
    neighbors = "".join(f" neighbor {port} interface peer-group FABRIC\n" for port in ports)
    return f"""frr defaults datacenter
bgp route-map delay-timer 1
ipv6 forwarding
{top}
router bgp {65000 + number}
 bgp router-id 192.0.2.{number}
 no bgp network import-check
 bgp bestpath as-path multipath-relax
 coalesce-time 0
 neighbor FABRIC peer-group
 neighbor FABRIC remote-as external
 neighbor FABRIC timers 1 5
 neighbor FABRIC timers connect 1
{neighbors}{bgp}
 address-family ipv4 unicast
  network 10.{number}.0.0/24
{ipv4}
 exit-address-family
 address-family ipv6 unicast
  neighbor FABRIC activate
  network fd00:{number}::/64
 exit-address-family
exit
"""


def target(words):
    return parse_target(words.split())


def routes(snapshot, node):
    found = {}
    for table, listed in snapshot.nodes[node].kernel.tables.items():
        for prefix, group in listed.routes():
            found[table, prefix] = (*found.get((table, prefix), ()), group)
    return found


def exits(snapshot, node, prefix):
    """The interfaces by which a node's kernel sends a prefix."""
    groups = routes(snapshot, node).get((MAIN_TABLE, prefix), ())
    return {hop.interface for group in groups[:1] for hop in group.hops if not hop.dead}


def down_neighbors(snapshot, node):
    return {neighbor.name for neighbor in snapshot.nodes[node].router.bgp.neighbors if not neighbor.established}


def replayed(before, events, node):
    tables = routes(before, node) if node in before.nodes else {}
    interfaces = dict(before.nodes[node].kernel.interfaces) if node in before.nodes else {}
    for event in (each for each in events if each.kind in ("route", "interface") and each.node == node):
        if event.kind == "route":
            tables[event.table, event.prefix] = event.groups
        elif event.kind == "interface":
            interfaces[event.interface.name] = None if event.removed else event.interface
    return {key: each for key, each in tables.items() if each}, {key: each for key, each in interfaces.items() if each}


def entries(kernel):
    return {place_of(entry): entry for entry in (*kernel.bridge_fdb, *kernel.vxlan_fdb, *kernel.evpn_neighbors)}


def replayed_entries(before, events, node):
    found = entries(before.nodes[node].kernel) if node in before.nodes else {}
    for event in (each for each in events if each.kind == "fdb" and each.node == node):
        entry = event.bridge or event.vxlan or event.neighbor
        if event.removed:
            del found[place_of(entry)]
        else:
            found[place_of(entry)] = entry
    return found


class Driver:
    def __init__(self, lab, frr=None):
        self.live = SupervisorClient.start(lab, BackendOptions(frr=frr))
        self.first = self.live.recording().baseline
        self.baseline = self.snapshot = self.first.snapshot

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.live.destroy()

    def do(self, action):
        before, record = self.snapshot, self.live.perform(StepSpec("step", action))
        self.snapshot, self.transition = record.snapshot, record.transition
        assert not record.unsettled
        assert not record.snapshot.unobserved and not record.snapshot.deaths
        assert not self.transition.lost_events, self.transition.lost_causes
        late = [event for event in self.transition.events if event.time < self.transition.started]
        late = [event for event in late if event.node in before.nodes]
        assert not late, "the step before this one returned before the lab had settled"
        for name, node in record.snapshot.nodes.items():
            assert replayed(before, self.transition.events, name) == (
                routes(self.snapshot, name),
                node.kernel.interfaces,
            )
            assert replayed_entries(before, self.transition.events, name) == entries(node.kernel)
        return record.snapshot

    def restore(self, words=None):
        snapshot = self.do(Restore(words and target(words)))
        assert snapshot.conditions == self.baseline.conditions
        for name, node in self.baseline.nodes.items():
            assert snapshot.nodes[name].kernel == node.kernel, name
            assert snapshot.nodes[name].problems == node.problems

    def observe(self):
        record = self.live.perform(StepSpec("observe"))
        self.snapshot = record.snapshot
        return record

    def run(self, node, line):
        done = self.live.run(node, ["sh", "-c", line])
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout
