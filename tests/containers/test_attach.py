"""A lab that the image's own entrypoint started, as it does under containerlab."""

import pytest

from fabriclab.backends.base import BackendOptions
from fabriclab.backends.processes import becomes_true
from fabriclab.harness.client import SupervisorClient
from fabriclab.labfile.load import load_lab
from fabriclab.model.errors import FabriclabError
from fabriclab.model.scenario import Apply, Fail, FaultMode, StepSpec, Target
from fabriclab.model.topology import FRR_CONF, NodeFile
from tests.containers.labs import SMALL_LEAF_SPINE, in_docker, verdicts
from tests.live.backends.labs import act
from tests.live.cli import checks_of, document, fabriclab, findings_of

ATTACH = ("--backend", "containerlab", "--attach")


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    file = tmp_path_factory.mktemp("attach") / "lab.yml"
    file.write_text(SMALL_LEAF_SPINE)
    return file


@pytest.fixture(scope="module")
def containers(client, image, file):
    with in_docker(client, load_lab(str(file)).topology, file.parent) as containers:
        yield containers


def attach(file):
    return SupervisorClient.start(load_lab(str(file)), BackendOptions("containerlab", attach=True))


def paths_from_leaf2(containers):
    return containers["leaf2"].exec_run("ip route show 10.9.0.0/16").output.count(b"nexthop")


def test_verdicts_are_those_of_the_embedded_backend_and_the_lab_stays_up(containers, file, rootfs):
    attached, embedded = document("run", file, *ATTACH), document("run", file, "--frr", rootfs)
    assert attached["status"] == "passed"
    assert [row[:3] for row in verdicts(attached)] == [row[:3] for row in verdicts(embedded)]
    assert "syntax" in str(findings_of(attached["scenarios"][0]))
    assert checks_of(attached["scenarios"][0])["black-holes"]["status"] == "passed"
    assert becomes_true(lambda: paths_from_leaf2(containers) == 2, 60)


def test_faults_still_in_force_are_undone_on_leaving(containers, file):
    with attach(file) as live:
        crashed = act(live, Fail(Target("node", ("spine1",)), FaultMode.CRASH))
        assert "bgpd" not in crashed.nodes["spine1"].router.daemons
        act(live, Fail(Target("node", ("spine2",))))
        assert paths_from_leaf2(containers) == 0
    assert becomes_true(lambda: paths_from_leaf2(containers) == 2, 60)


def test_the_users_source_files_are_never_written(containers, file):
    sources = {path: path.read_bytes() for path in (file.parent / "leaf1").iterdir()}
    config = load_lab(str(file)).topology.nodes["leaf1"].files[FRR_CONF].content
    with attach(file) as live, pytest.raises(FabriclabError, match="your own files"):
        live.perform(StepSpec("apply", Apply({"leaf1": NodeFile(config + b"! changed\n", "new.conf")})))
    assert {path: path.read_bytes() for path in sources} == sources


def test_a_lab_that_is_not_deployed_is_named():
    assert "runs no lab called 'leaf-spine'" in fabriclab("run", "leaf-spine", *ATTACH, status=2).stderr
