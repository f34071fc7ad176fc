"""Stored runs that hold secrets or control characters, and the digests of a lab that has secrets."""

from dataclasses import replace
from hashlib import sha256

import pytest

from fabriclab.analysis.redaction import Redactor, input_digests
from fabriclab.checks.judge import judge
from fabriclab.checks.registry import Checks
from fabriclab.labfile.load import load_lab
from fabriclab.model.errors import Location
from fabriclab.model.intent import Waiver
from fabriclab.model.recording import Activity, Problem
from fabriclab.model.scenario import Apply, Target
from fabriclab.model.topology import NodeFile
from fabriclab.store.folder import RECORDING, packed
from fabriclab.workflows.diff.model import Comparison, SetupLine
from fabriclab.workflows.diff.workflow import COMPARISON
from fabriclab.workflows.sweep.folder import SweepFolder
from fabriclab.workflows.sweep.plan import Failure, FailureClass, SweepPlan
from tests.builders import recording
from tests.diff_builders import fabric, filtered, side
from tests.forked_cli import fabriclab
from tests.leaks import everything_in, has_controls, reports_in
from tests.live.verdicts.fabric import Fabric

DIGEST = sha256(b"a file with its secrets").hexdigest()
CONTROLS = "\x1b[2J\x07\r\x9b\u202e"


def run_with(line, log=""):
    net = fabric().configure("leaf1", line)
    record = net.record()
    problem = Problem("rejected-line", "leaf1", f"bad value {line.split()[-1]}", line, Location("leaf1.conf", 3))
    nodes = record.snapshot.nodes | {"leaf1": replace(record.snapshot.nodes["leaf1"], problems=(problem,))}
    record = replace(record, snapshot=replace(record.snapshot, nodes=nodes))
    step = replace(record.step, action=Apply({"leaf1": NodeFile(line.encode(), "new.conf")}))
    last = replace(record, step=step, snapshot=replace(record.snapshot, deaths={"leaf2": f"exabgp died\n{log}"}))
    return replace(recording(net.intent(), record, last), inputs={"the whole lab": DIGEST})


def store_run(folder, run):
    (folder / RECORDING).write_bytes(packed(run))


def store_sweep(folder, run):
    failure = Failure((Target("node", ("spine1",)),))
    sweep = SweepFolder(folder, replace(run, scenarios=()), Checks())
    line = run.baseline.snapshot.nodes["leaf1"].problems[0].text
    sweep.begin(SweepPlan(1, (FailureClass(failure),), f"`{line}` is not understood"))
    sweep.write(failure, replace(run, reference_baseline=True))


def store_diff(folder, run):
    (problem,) = run.baseline.snapshot.nodes["leaf1"].problems
    before, after = side(fabric()), side(filtered().configure("spine1", f"route-map {CONTROLS} permit 10"))
    node = after.nodes["spine1"]
    node = replace(node, setup=(*node.setup, SetupLine(problem.text)), setup_digest=DIGEST[:12])
    after = replace(after, nodes=after.nodes | {"spine1": node}, inputs=run.inputs)
    (folder / COMPARISON).write_bytes(packed(Comparison(before, after)))


def reported(store, run, folder):
    store(folder, run)
    status = 1
    done = [fabriclab("report", folder, "--out", folder / "new", "--format", each, status=status) for each in FORMATS]
    return "".join(each.stdout + each.stderr for each in done)


FORMATS = ("table", "json")
STORES = pytest.mark.parametrize("store", [store_run, store_sweep, store_diff])


@STORES
def test_a_stored_secret_is_not_repeated(store, tmp_path):
    run = run_with("ip rip authentication string S3CRET", "line 4: md5-password S3CRETspeaker;\ncannot use S3CRET")
    written = reported(store, run, tmp_path) + everything_in(tmp_path / "new")
    assert "ip rip authentication (hidden)" in written
    assert "S3CRET" not in written and DIGEST[:12] not in written


@STORES
def test_no_report_has_a_control_character(store, tmp_path):
    written = reported(store, run_with(f"no-such {CONTROLS}line", CONTROLS), tmp_path) + reports_in(tmp_path / "new")
    assert "no-such \ufffd" in written and not has_controls(written)


def digests(folder, password):
    lab = Fabric().add("leaf1", f"password {password}").exec("h1", f"login --password {password}")
    lab.nodes["h1"] |= {"env": {"LOGIN": password}, "binds": ["word:/etc/word"]}
    (lab.write(folder) / "word").write_text(password)
    return input_digests(load_lab(str(folder)))


def test_digests_tell_no_more_of_a_secret_than_its_fingerprint(tmp_path):
    first = digests(tmp_path, "hunter375")
    assert first == digests(tmp_path, "hunter778") != digests(tmp_path, "another")
    plain = next(digest for name, digest in first.items() if name.endswith("leaf2.conf"))
    assert plain == sha256((tmp_path / "leaf2.conf").read_bytes()).hexdigest()


@pytest.mark.parametrize("pattern", ["tacacs-server key S3CRET", "tacacs-server key *", "tacacs-server *"])
def test_a_waiver_matches_a_line_with_a_secret_and_does_not_repeat_it(pattern):
    run = run_with("tacacs-server key S3CRET")
    waivers = Waiver("rejected-line", "Known.", line=pattern), Waiver("failed-exec", "Old.", line="sshpass -p S3CRET2")
    redacted = Redactor().recording(replace(run, intent=replace(run.intent, waivers=waivers)))
    findings = [each for check in judge(redacted).scenarios[0].steps[0].checks for each in check.findings]
    assert [each.waived for each in findings if each.code == "rejected-line"] == ["Known."]
    assert "S3CRET" not in str(redacted)


def test_a_fresh_boot_and_what_was_unsettled_lose_their_secrets():
    boot = replace(run_with("password S3CRET").baseline, unsettled=(Activity("leaf1", "it said S3CRET"),))
    run = run_with("no-such line")
    assert "S3CRET" not in str(Redactor().recording(replace(run, baseline=replace(run.baseline, fresh_boot=boot))))


@pytest.mark.parametrize("line", ["env: {PW: *S3CRET}", "env: {PW: !S3CRET }", "exec: [login --password S3CRET: a: b]"])
def test_an_error_in_a_topology_repeats_no_secret(line, tmp_path):
    (tmp_path / "a.clab.yml").write_text(f"name: a\ntopology:\n  nodes:\n    a:\n      {line}\n")
    said = fabriclab("run", tmp_path, "--debug", status=2).stderr
    assert "Traceback" in said and "a.clab.yml:5" in said and "S3CRET" not in said
