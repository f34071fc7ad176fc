"""What netlab's inventory says that a lab joins and keeps apart."""

import json

import pytest

from fabriclab.labfile.load import load_lab
from tests.labfile.labs import refusal
from tests.outside_builders import write


def host(address, *neighbors):
    return {"role": "host", "interfaces": [{"ipv4": address, "neighbors": list(neighbors)}]}


def routing(node):
    return {"node": node, "ipv4": True}


def bridging(node):
    return {"node": node, "vlan": {"name": "red"}}


def lab_of(folder, body="", **nodes):
    first, *others = nodes
    specs = {name: {"kind": "linux"} for name in nodes} | {first: {"kind": "linux", "binds": ["f:/etc/frr/frr.conf"]}}
    links = [{"endpoints": [f"{first}:to{name}", f"{name}:eth1"]} for name in others]
    files = {f"host_vars/{name}/topology.json": json.dumps(each) for name, each in nodes.items()}
    files |= {"clab.yml": json.dumps({"name": "a", "topology": {"nodes": specs, "links": links}}), "f": ""}
    write(folder, files | {"node_files/hosts": "", "lab.yml": f"version: 1\nname: a\ntopology: clab.yml\n{body}"})
    return load_lab(str(folder / "lab.yml"))


def two_vlans(subnet):
    hosts = {"a": ("10.0.0.1", "b"), "b": ("10.0.0.2", "a"), "c": (f"{subnet}.3", "d"), "d": (f"{subnet}.4", "c")}
    return {"s": {}} | {name: host(f"{ip}/24", routing(peer), bridging("s")) for name, (ip, peer) in hosts.items()}


@pytest.mark.parametrize(("subnet", "isolated"), [("10.0.0", 4), ("10.0.1", 0)])
def test_vlans_without_a_gateway_are_islands(tmp_path, subnet, isolated):
    intent = lab_of(tmp_path, **two_vlans(subnet)).intent
    assert (intent.islands, len(intent.isolated)) == ((("s",), ("a", "b"), ("c", "d")), isolated)


def test_a_host_that_has_no_neighbour_must_still_be_reached(tmp_path):
    intent = lab_of(tmp_path, **two_vlans("10.0.0"), lost=host("10.0.0.9/24", bridging("s"))).intent
    assert not any("lost" in each for each in (*intent.islands, *intent.isolated))


def test_declared_endpoints_take_the_place_of_the_inventory(tmp_path):
    intent = lab_of(tmp_path, "endpoints: {a: {node: a, prefixes: [10.0.0.1/32]}}", **two_vlans("10.0.0")).intent
    assert (intent.islands, intent.isolated) == ((), ())


@pytest.mark.parametrize(("hub_imports", "isolated"), [(["1:1", "1:2"], (("a", "b"),)), (["1:1"], ())])
def test_spokes_are_apart_only_if_a_hub_joins_both(tmp_path, hub_imports, isolated):
    def switch(cabled, imports, export):
        evpn = {"import": imports, "export": [export]}
        return {"interfaces": [{"neighbors": [{"node": cabled}]}], "vlans": {"red": {"evpn": evpn}}}

    switches = {"hub": switch("x", hub_imports, "1:9"), "s": switch("a", ["1:9"], "1:1")}
    switches["t"] = switch("b", ["1:9"], "1:2")
    hosts = {
        name: host(f"10.0.0.{number}/24", *map(bridging, switches), *map(routing, "abx".replace(name, "")))
        for number, name in enumerate("abx", 1)
    }
    assert lab_of(tmp_path, **switches, **hosts).intent.isolated == isolated


def test_route_targets_say_which_vrfs_of_a_router_meet(tmp_path):
    imports = {"a": ["a", "x"], "b": ["b", "x"], "x": ["a", "b", "x"]}
    router = {
        "vrfs": {name: {"import": own, "export": [name]} for name, own in imports.items()},
        "interfaces": [{"ipv4": True, "vrf": name, "neighbors": [routing(name)]} for name in imports],
    }
    lab = lab_of(tmp_path, r=router, **{name: host(f"10.0.{n}.2/24", routing("r")) for n, name in enumerate(imports)})
    assert lab.intent.isolated == (("a", "b"),)
    assert [each.source + each.destination for each in lab.expectations] == ["ax", "xa", "bx", "xb"]


@pytest.mark.parametrize("variables", [[], {"interfaces": 1}, host("10.0.0.300/24")])
def test_a_damaged_inventory(tmp_path, variables):
    assert "host_vars/a/topology.json" in str(refusal(lab_of, tmp_path, s={}, a=variables))
