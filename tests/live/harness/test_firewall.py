import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.live.cases import CASES
from tests.live.cli import document, findings_of, on
from tests.machine import require

TOOLS = ("nft", "iptables-nft", "iptables-legacy")


def exercise(tool, first_seed, count):
    require(shutil.which(tool), tool)
    program = Path(__file__).with_name("firewall_exercise.py")
    command = ["unshare", "--map-root-user", "--net", sys.executable, program, tool, str(first_seed), str(count)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=1800)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("tool", TOOLS)
def test_random_rules_treat_real_packets_as_the_model_says(tool):
    exercise(tool, 0, 12)


def test_rules_load_in_a_root_file_system_without_the_tools(other_frr, tmp_path):
    topology = shutil.copytree(CASES / "healthy", tmp_path / "lab") / "lab.clab.yml"
    rules = [
        "iptables -A FORWARD -d 10.2.0.0/24 -j DROP",
        "nft 'add table ip6 guard; add chain ip6 guard rules { type filter hook forward priority 0; policy drop; }'",
    ]
    topology.write_text(
        topology.read_text().replace("    spine2:\n", f"    spine2:\n      exec: {json.dumps(rules)}\n")
    )
    (baseline,) = document("run", topology, *on(other_frr), status=1)["scenarios"]
    failures = [each for each in findings_of(baseline) if each["severity"] != "warning"]
    assert [(each["code"], each["nodes"], each["share"]) for each in failures] == [("filtered", ["spine2"], 0.5)] * 2
