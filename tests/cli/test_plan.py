import json
import re
import subprocess
import sys


def plan(*words):
    return subprocess.run([sys.executable, "-m", "fabriclab", "plan", *words], capture_output=True, text=True)


def test_json_has_the_fixed_keys():
    result = plan("stripes", "--format", "json")
    document = json.loads(result.stdout)
    assert (result.returncode, document["format_version"]) == (0, 1)
    assert (document["switches"], document["links"], document["gpus"]) == (20, 64, 64)
    assert document["tiers"] == [
        {"lower": "server", "upper": "leaf", "capacity_gbps": 25600, "oversubscription": None},
        {"lower": "leaf", "upper": "spine", "capacity_gbps": 25600, "oversubscription": 1.0},
    ]
    assert document["domains"][0]["tiers"][1] == {"lower": "leaf", "upper": "spine", "capacity_gbps": 12800}


def test_the_files_own_domains_are_sized_too():
    result = plan("bag", "--set", 'domains.duct=["*-bag1", north]', "--format", "json")
    duct = json.loads(result.stdout)["domains"][-1]
    assert (duct["name"], duct["region_pairs"][0]["capacity_gbps"]) == ("duct", 400)


def test_a_broken_rule_exits_1_after_the_tables():
    result = plan("bag-hub", "--set", "fabric.power_feeds=1")
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert result.returncode == 1
    assert "central - north 1.2T 1.33:1" in lines
    assert "east-pod2 (and 3 alike) server - zone 50%, zone - edge 50%, edge - bag 50% 56" in lines
    assert "shared-power-feed planes 1 and 2 share the power feed east-feed1" in lines
    assert lines[-1] == "bag-hub breaks 4 design rules"


def test_too_large_a_fabric_exits_2_with_its_line(tmp_path):
    lab = tmp_path / "lab.yml"
    lab.write_text("version: 1\nname: huge\nfabric: {kind: leaf-spine, leaves: 1000000}\n")
    result = plan(str(lab))
    assert (result.returncode, result.stdout) == (2, "")
    assert "lab.yml:3" in result.stderr
    assert "1,000,002 routers, and the limit is 20,000" in result.stderr


def test_an_imported_lab_says_what_is_unknown_and_its_advice_works(tmp_path):
    (lab := tmp_path / "own.clab.yml").write_text("""
        name: own
        topology:
          nodes: {leaf1: {kind: ceos}, leaf2: {kind: ceos}, spine: {kind: ceos}, h1: {kind: linux}, h2: {kind: linux}}
          links:
            - endpoints: [h1:eth1, leaf1:eth1]
            - endpoints: [h2:eth1, leaf2:eth1]
            - endpoints: [leaf1:eth2, spine:eth1]
            - endpoints: [leaf2:eth2, spine:eth2]
    """)
    result = plan(str(lab), "--set", "links.leaf1 spine.speed=50G")
    text = " ".join(result.stdout.split())
    assert result.returncode == 0 and "tier 1 - tier 2 2 unknown, at least 50G unknown" in text
    assert "The speed of 3 links is unknown" in text and "No design rule was checked" in text
    advice = re.search("--set '(.*?)'", text)[1]
    document = json.loads(plan(str(lab), "--set", advice, "--format", "json").stdout)
    assert [(tier["capacity_gbps"], tier["oversubscription"]) for tier in document["tiers"]] == [(200, None), (200, 1)]
    assert (document["unknown"], document["gpus"]) == ({"speeds": [], "tiers": []}, None)
