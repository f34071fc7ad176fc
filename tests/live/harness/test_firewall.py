import shutil
import subprocess
import sys
from pathlib import Path

import pytest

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
