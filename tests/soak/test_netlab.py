"""netlab's own integration labs agree with the pings that they state, and pass with no lab file.

FABRICLAB_NETLAB names `tests/integration` in a checkout of ipspace/netlab, and `netlab` must be on the PATH.
FABRICLAB_NETLAB_WORK names a folder that keeps what was created and run, so that it is only judged again.
"""

import json
import os
import re
import shutil
import subprocess
from ipaddress import ip_address, ip_interface
from pathlib import Path

import pytest

from fabriclab.api import load
from tests.live.cli import COMMAND

SOURCE = os.environ.get("FABRICLAB_NETLAB")
LABS = [
    path for kind in ("vrf", "vlan", "lag", "evpn") for path in sorted(Path(SOURCE or "/-", kind).glob("[0-9]*.yml"))
]
OUTPUTS = ("-o", "config", "-o", "provider", "-o", "ansible:dirs", "-o", "json=netlab.json")


def name_of(path):
    return f"{path.parent.name}-{path.stem}"


@pytest.fixture
def work(tmp_path):
    return Path(os.environ.get("FABRICLAB_NETLAB_WORK", tmp_path))


@pytest.mark.parametrize("source", LABS, ids=name_of)
def test_the_stated_pings(source, work):
    lab, out = work / "labs" / name_of(source), work / "runs" / name_of(source)
    topology = created(source, lab)
    pings = list(stated_pings(topology))
    if not pings or {node["device"] for node in topology["nodes"].values()} - {"frr", "linux"}:
        pytest.skip("it states no ping, or needs a vendor's image")
    if re.search(r"(?m)^\s*(mpls|segment-routing)", "".join(map(Path.read_text, lab.glob("node_files/*/*")))):
        pytest.skip("it needs MPLS")
    if not (out / "result.json").exists():
        done = subprocess.run([*COMMAND, "run", lab, "--out", out], capture_output=True, text=True)
        assert (out / "result.json").exists(), done.stderr
    step, names = load(out).baseline, host_names(lab)
    found = {}
    for node, target, options in pings:
        address = resolved(target, options.get("af"), names)
        found[node, target, str(options)] = answers(step, topology, node, address, options.get("src"))
    assert found == {(node, target, str(x)): x.get("expect") != "fail" for node, target, x in pings}
    assert json.loads((out / "result.json").read_text())["status"] == "passed"


def created(source, lab):
    if not (lab / "netlab.json").exists():
        if not shutil.which("netlab"):
            pytest.skip("needs netlab: pip install networklab")
        lab.mkdir(parents=True, exist_ok=True)
        words = ["netlab", "create", "-d", "frr", "-p", "clab", *OUTPUTS, source.resolve()]
        done = subprocess.run(words, cwd=lab, capture_output=True, text=True)
        if not (lab / "netlab.json").exists():
            pytest.skip(f"netlab does not create it for FRR: {done.stderr[:200]}")
    return json.loads((lab / "netlab.json").read_text())


def stated_pings(topology):
    for test in topology.get("validate", ()):
        if call := re.fullmatch(r"ping\((.*)\)", str(test.get("plugin", "")).strip()):
            for node in test["nodes"]:
                target, *rest = (each.strip() for each in call[1].split(","))
                options = {key: value_of(text, topology, node) for key, text in (each.split("=") for each in rest)}
                yield node, value_of(target, topology, node), options


def value_of(text, topology, node):
    """A quoted word, a number, or a path such as nodes.h1.interfaces[0].ipv4."""
    if not text[0].isalpha():
        return text.strip("'\"")
    value = topology | {"node": topology["nodes"][node]}
    for key in re.findall(r"\w+", text):
        value = value[int(key) if isinstance(value, list) else key]
    return value.partition("/")[0]


def host_names(lab):
    rows = (line.split() for line in (lab / "node_files/-shared-hosts").read_text().splitlines())
    return [(name, ip_address(row[0])) for row in rows if row and row[0][0] != "#" for name in row[1:]]


def resolved(target, family, names):
    known = [address for name, address in names if name == target and family in (None, f"ipv{address.version}")]
    return min(known, key=lambda each: each.version) if known else ip_address(target)


def addresses_of(node):
    """Each address of a netlab node with its VRF."""
    ports = [*node.get("interfaces", ()), node.get("loopback", {})]
    for port in ports:
        for holder in (
            port,
            port.get("gateway", {}) if port.get("gateway", {}).get("protocol") and node["device"] == "frr" else {},
        ):
            yield from (
                (ip_interface(holder[x]), port.get("vrf")) for x in ("ipv4", "ipv6") if isinstance(holder.get(x), str)
            )


def answers(step, topology, node, address, source):
    """Whether the request reaches the node that has the address, and the reply comes back."""
    nodes = topology["nodes"]
    there = step.trace(node, str(address))
    assert there.unknown == 0 and there.delivered in (0, 1)
    if not there.delivered:
        return False
    # Like the kernel, take an address of the interface that leads there; every lab's sender has just one, or names it.
    own = [each for each, _ in addresses_of(nodes[node]) if each.version == address.version]
    source = source or str(next((each for each in own if address in each.network), own[0]).ip)
    back = []
    for receiver in {path.nodes[-1] for path in there.paths}:
        vrfs = {vrf for each, vrf in addresses_of(nodes[receiver]) if each.ip == address}
        assert vrfs, f"{receiver} took a packet for {address}"
        back += [step.trace(receiver, source, vrf=vrf) if vrf else step.trace(receiver, source) for vrf in vrfs]
    assert all(each.unknown == 0 for each in back)
    return all(each.delivered == 1 and {path.nodes[-1] for path in each.paths} == {node} for each in back)
