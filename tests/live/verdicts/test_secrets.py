"""Secrets and control characters reach no output and no stored file."""

import json

from tests.leaks import everything_in, has_controls, reports_in
from tests.live.cli import fabriclab, findings_of, invoke, on
from tests.live.verdicts.fabric import Fabric
from tests.machine import soak_on_machine_frr

GROUP = " neighbor FABRIC remote-as external\n"


def with_password(password, **shape):
    fabric = Fabric(**shape)
    for router in fabric.configs:
        fabric.edit(router, GROUP, f"{GROUP} neighbor FABRIC password {password}\n")
    return fabric


@soak_on_machine_frr
def test_a_run_finds_the_mistakes_and_repeats_no_secret(frr, tmp_path):
    fabric = with_password("S3CRETbgp").edit("spine1", "S3CRETbgp", "S3CRETother")
    fabric.edit("leaf2", GROUP, f"{GROUP} neighbor FABRIC pasword S3CRETtypo\n neighbor FABRIC S3CRETbgp\n")
    fabric.add("leaf1", "en pass S3CRETenable", "key chain K", " key 1", "  key-string S3CRETkey", " exit", "exit")
    fabric.add("leaf1", "! was S3CRETother", "! password S3CRETold", "no-such \x1b[2Jline\x07")
    fabric.exec("leaf1", "vtysh -c conf -c 'router bgp' -c 'neighbor nobody password S3CRETexec'")
    fabric.exec("h1", "sh -c 'echo $LOGIN; false'").nodes["h1"]["env"] = {"LOGIN": "S3CRETenv"}
    change = {"apply": {"spine1": {"append": "router bgp 65100\n neighbor FABRIC password S3CRETbgp\n"}}}
    fabric.declare(scenarios={"mend": {"steps": [change]}})
    out = tmp_path / "out"
    done = fabriclab("run", fabric.write(tmp_path / "lab"), "--out", out, *on(frr), status=1)
    written = done.stdout + done.stderr + everything_in(out)
    assert "S3CRET" not in written and not has_controls(done.stdout + reports_in(out))
    baseline, mend = json.loads((out / "result.json").read_text())["scenarios"]
    assert "password-mismatch" in {each["code"] for each in findings_of(baseline)}
    assert "password-mismatch" not in {each["code"] for each in findings_of(mend["steps"][0])}
    assert "`neighbor FABRIC pasword (hidden)`" in str(findings_of(baseline))


def test_a_changed_password_shows_against_a_stored_run_and_a_baseline_file(tmp_path):
    old, new = (with_password(word, spines=1).write(tmp_path / word[-3:]) for word in ("S3CRETold", "S3CRETnew"))
    out = tmp_path / "out"
    invoke("run", old, "--out", out / "old")
    invoke("run", new, "--out", out / "new")
    fabriclab("baseline", out / "old", out / "old.baseline")
    for before in ("old.baseline", "old"):
        edits = invoke("diff", out / before, out / "new", "--out", out / "diff")["idle_edits"]
        assert [edit["node"] for edit in edits] == ["leaf1", "leaf2", "spine1"]
    assert [line["text"] for line in edits[0]["added"]] == ["neighbor FABRIC password (hidden)"]
    assert invoke("diff", out / "old.baseline", out / "old")["idle_edits"] == []
    assert "S3CRET" not in everything_in(out)


def test_apply_changes_just_the_routers_whose_password_changed(tmp_path):
    fabric, name = with_password("hunter375", spines=1), ("--name", f"secrets-{tmp_path.parent.name}")
    fabriclab("deploy", fabric.write(tmp_path), *name)
    try:
        fabric.edit("leaf1", "hunter375", "hunter778").write(tmp_path)  # Their fingerprints are equal.
        step = json.loads(fabriclab("apply", tmp_path, *name, "--format", "json").stdout)
    finally:
        fabriclab("destroy", tmp_path, *name)
    assert step["name"] == "apply leaf1"
