"""On a kernel without MACsec and netem, a run goes on without them and says so. tests/guest has the real thing."""

import json
import subprocess

import pytest

from tests.live.cli import fabriclab, findings_of
from tests.live.harness.long_haul import long_haul_file

NOTE = "MACsec links were emulated in the clear, and timings are without link delay"
SCENARIOS = """
scenarios:
  cut: {steps: [{fail: "link r1:eth1 r2"}]}
  wrong-key: {steps: [{fail: "link r1:eth1 r2", mode: key-mismatch}]}
"""


def kernel_takes(command):
    line = f"ip link add name near type veth && {command}"
    return not subprocess.run(["unshare", "--map-root-user", "--net", "sh", "-c", line], capture_output=True).returncode


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    if kernel_takes("ip link add link near type macsec") or kernel_takes("tc qdisc add dev near root netem"):
        pytest.skip("this kernel has MACsec or netem")
    folder = tmp_path_factory.mktemp("long-haul")
    done = fabriclab("run", long_haul_file(folder, SCENARIOS), "--out", folder / "out", status=2)
    return done.stdout, folder / "out"


def scenarios(out):
    return {each["name"]: each for each in json.loads((out / "result.json").read_text())["scenarios"]}


def test_every_output_says_once_what_was_left_out(run):
    terminal, out = run
    assert " ".join(terminal.split()).count(NOTE) == 1
    for name in ("junit.xml", "summary.md"):
        assert (out / name).read_text().count(NOTE) == 1, name
    assert NOTE in (out / "report.html").read_text()
    (note,) = findings_of(scenarios(out)["baseline"])
    assert (note["code"], note["severity"], note["message"]) == ("not-emulated", "warning", NOTE)
    assert note["cause"] == "this kernel has no MACsec; this kernel has no netem"
    assert scenarios(out)["cut"]["status"] == "passed"


def test_a_key_mismatch_is_refused_with_the_reason(run):
    refused = scenarios(run[1])["wrong-key"]
    assert refused["status"] == "error"
    assert "the links run in the clear: this kernel has no MACsec" in json.dumps(findings_of(refused))
