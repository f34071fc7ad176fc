"""The forwarding model against Linux's own route look-ups, on random tables and rules."""

import json
import random
from collections import Counter
from ipaddress import ip_network

import pytest

from fabriclab.analysis.forwarding.forwarding import Forwarding
from fabriclab.backends.base import BackendOptions
from fabriclab.harness.client import SupervisorClient
from fabriclab.labfile.load import load_lab
from fabriclab.model.scenario import StepSpec

PORTS = range(1, 7)
"""The router's eth1 leads to n1, and so on. Traffic comes from n1 and n2."""
SPACE = {4: ip_network("10.9.0.0/27"), 6: ip_network("fd09::/123")}
ROUNDS = 8


def address(family, port, host):
    return f"10.0.{port}.{host}" if family == 4 else f"fd00:{port}::{host}"


def shell(lab, node, lines):
    done = lab.run(node, ["sh", "-ec", "\n".join(lines)])
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def add_addresses(lab, node, interface, port, host):
    lines = [f"ip -4 address replace {address(4, port, host)}/24 dev {interface}"]
    shell(lab, node, [*lines, f"ip -6 address replace {address(6, port, host)}/64 dev {interface} nodad"])


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    nodes = {f"n{port}": {"kind": "linux", "image": "alpine"} for port in PORTS}
    nodes["r"] = {"kind": "linux", "image": "frr", "binds": ["daemons:/etc/frr/daemons", "frr.conf:/etc/frr/frr.conf"]}
    links = [{"endpoints": [f"r:eth{port}", f"n{port}:eth1"]} for port in PORTS]
    path = tmp_path_factory.mktemp("look-ups") / "star.clab.yml"
    path.write_text(json.dumps({"name": "star", "topology": {"nodes": nodes, "links": links}}))
    path.with_name("daemons").write_text("zebra=yes\n")
    path.with_name("frr.conf").write_text("ip forwarding\nipv6 forwarding\n")
    with SupervisorClient.start(load_lab(str(path)), BackendOptions()) as lab:
        settings = ("ipv4.fib_multipath_hash_policy", "ipv6.fib_multipath_hash_policy")
        shell(lab, "r", [f"echo 1 > /proc/sys/net/{name.replace('.', '/')}" for name in settings])
        for port in PORTS:
            add_addresses(lab, "r", f"eth{port}", port, 1)
            add_addresses(lab, f"n{port}", "eth1", port, 2)
        for port in (1, 2):
            shell(lab, f"n{port}", [f"ip -{each} route add default via {address(each, port, 1)}" for each in SPACE])
        yield lab


def model(lab):
    return Forwarding.of(lab.recording().intent, lab.perform(StepSpec("look")).snapshot, ())


def look_up(family, port, destination, flow=1):
    return f"route get {destination} from {address(family, port, 2)} iif eth{port} ipproto udp sport {flow} dport 4791"


def kernel_choice(line):
    words = line.split()
    if words[0] == "RTNETLINK":
        return "discarded"
    return "local" if words[0] == "local" else words[words.index("dev") + 1]


def model_choices(forwarding, port, destination):
    trace = forwarding.trace(f"n{port}", str(destination))
    names = {"delivered": "local", "link-down": "eth6"}
    return {
        f"eth{path.nodes[2][1:]}" if len(path.nodes) > 2 else names.get(path.outcome, "discarded")
        for path in trace.paths
        if path.outcome != "unknown"
    }


def random_prefix(chance, family):
    space = SPACE[family]
    return chance.choice(list(space.subnets(prefixlen_diff=chance.randint(0, 4))))


def random_routes(chance, family):
    routes = {}
    for _ in range(24):
        prefix, table = random_prefix(chance, family), chance.choice(["main", "main", 7, 8])
        key = f"{prefix} table {table} metric {chance.randint(1, 2)}"
        ports = chance.sample(PORTS[2:], chance.randint(1, 3))
        hops = " ".join(f"nexthop via {address(family, port, 2)} weight {chance.randint(1, 3)}" for port in ports)
        kind = chance.choice(["unicast"] * 8 + ["blackhole", "unreachable", "prohibit", "throw"])
        routes[key] = f"ip -{family} route add {kind} {key} proto 99 {hops if kind == 'unicast' else ''}"
    local = f"ip -{family} route add local {list(SPACE[family].subnets(prefixlen_diff=2))[1]} dev lo proto 99"
    return [*routes.values(), local]


def random_rule(chance, family, priority):
    selectors = [f"from {address(family, 1, 2)}", "iif eth2", f"to {random_prefix(chance, family)}"]
    chosen = " ".join(chance.sample(selectors, chance.randint(1, 2)))
    action = chance.choice(["lookup 7", "lookup 7", "lookup 8", "lookup 8", "prohibit"])
    return f"ip -{family} rule add priority {priority} {chance.choice(['', '', 'not'])} {chosen} {action}"


def test_weights(lab):
    flows = 600
    for family, space in SPACE.items():
        hops = f"nexthop via {address(family, 3, 2)} weight 1 nexthop via {address(family, 4, 2)} weight 4"
        shell(lab, "r", [f"ip -{family} route add {space} proto 99 {hops}"])
        look_ups = (look_up(family, 1, space[1], flow) for flow in range(1, flows + 1))
        lines = shell(lab, "r", [f"ip -o -{family} -batch - <<END", *look_ups, "END"])
        counts, links = Counter(map(kernel_choice, lines)), model(lab).trace("n1", str(space[1])).links
        assert links["r:eth4"] == 0.8
        assert counts["eth4"] / flows == pytest.approx(links["r:eth4"], abs=0.1)  # Six standard deviations.


def test_random_tables_and_rules(lab):
    seen = Counter()
    for number in range(ROUNDS):
        chance = random.Random(number)
        shell(lab, "n6", ["ip link set eth1 up"])
        shell(lab, "r", ["ip link set eth5 up", *(f"ip -{each} route flush table all proto 99" for each in SPACE)])
        add_addresses(lab, "r", "eth5", 5, 1)
        add_addresses(lab, "n6", "eth1", 6, 2)
        lines = [line for family in SPACE for line in random_routes(chance, family)]
        # The first rounds have no rules: once there has been one, IPv4 never again searches two tables as one.
        lines += [random_rule(chance, family, 100 - number) for family in SPACE if number > 2]
        shell(lab, "r", [*lines, "ip link set eth5 down"])
        shell(lab, "n6", ["ip link set eth1 down"])
        forwarding = model(lab)
        queries = [(family, port, each) for family, space in SPACE.items() for port in (1, 2) for each in space]
        answers = shell(lab, "r", [f"ip -o {look_up(*query)} 2>&1 || true" for query in queries])
        for query, line in zip(queries, answers, strict=True):
            assert kernel_choice(line) in model_choices(forwarding, *query[1:]), (number, query, line)
            seen[kernel_choice(line)] += 1
    assert seen.keys() == {"eth3", "eth4", "eth6", "local", "discarded"}
