"""Reading netlab's files, a host's `cmd`, and set-up scripts."""

import json
from dataclasses import replace

import pytest

from fabriclab.analysis.changes import require_only_configs_differ
from fabriclab.analysis.redaction import input_digests
from fabriclab.backends.features import needs_of
from fabriclab.importers import setup_script
from fabriclab.importers.frr_files import loads_all_config
from fabriclab.labfile.load import generate_files, load_lab
from fabriclab.model.errors import InputError
from fabriclab.model.fabric import NodeKind
from fabriclab.model.topology import FRR_CONF
from tests.outside_builders import INITIAL, netlab_lab, write

PAIR = """\
name: demo
topology:
  nodes:
    r1: {kind: linux, image: "frrouting/frr:v8.4.0", binds: [frr.conf:/etc/frr/frr.conf]}
    h1: {kind: linux, binds: [start.sh:/start.sh], cmd: CMD}
  links:
    - endpoints: ["r1:eth1", "h1:eth1"]
"""
SCRIPT = "#!/bin/sh\ndocker exec clab-demo-h1 ip addr add 10.0.0.2/24 dev eth1\n"


def pair(folder, cmd="sleep infinity", **files):
    own = {"demo.clab.yml": PAIR.replace("CMD", json.dumps(cmd)), "frr.conf": "hostname r1\n", "start.sh": "true\n"}
    return str(write(folder, own | {f"{name}.sh": text for name, text in files.items()}))


def commands(lab, node):
    return [line.command for line in lab.topology.nodes[node].exec]


@pytest.mark.parametrize("saved", [INITIAL, "\ufeff" + INITIAL.replace("\n", "\r\n")])
def test_netlabs_scripts_run_in_order_and_their_config_has_their_lines(tmp_path, saved):
    lab = load_lab(str(write(netlab_lab(tmp_path), {"node_files/r1/initial": saved})))
    assert commands(lab, "r1") == ["/etc/config/01-initial.sh", "/etc/config/02-bgp.sh"]
    assert commands(lab, "h1") == ["/etc/config/initial.sh", "/etc/config/routing.sh"]
    config = lab.topology.nodes["r1"].files[FRR_CONF]
    places = dict(zip(config.content.decode().splitlines(), config.origins, strict=True))
    assert str(places["interface eth2"].location) == f"{tmp_path}/node_files/r1/initial:8"
    assert str(places["router bgp 65001"].location) == f"{tmp_path}/node_files/r1/bgp:3"
    assert loads_all_config(lab.topology.nodes["r1"])


def test_netlabs_inventory_gives_the_order(tmp_path):
    listed = [{"source": name, "mode": "ns"} for name in ("initial", "extra", "routing")]
    files = {"host_vars/h1/topology.json": json.dumps({"clab": {"config_templates": listed}})}
    lab = load_lab(str(write(netlab_lab(tmp_path), files | {"node_files/h1/extra": "true\n"})))
    assert commands(lab, "h1")[1] == "sh /etc/config/extra.sh"


@pytest.mark.parametrize("more", ["vtysh -c 'configure' -c 'no ip forwarding'\n", "vtysh -f /tmp/other\n"])
def test_config_that_cannot_be_read_from_a_script_is_asked_of_frr(tmp_path, more):
    lab = load_lab(str(write(netlab_lab(tmp_path), {"node_files/r1/initial": INITIAL + more})))
    assert not loads_all_config(lab.topology.nodes["r1"])


def test_a_lost_netlab_script_is_an_error(tmp_path):
    (netlab_lab(tmp_path) / "node_files/r1/bgp").unlink()
    with pytest.raises(InputError, match=r"02-bgp\.sh; run `netlab create` again"):
        load_lab(str(tmp_path))


def test_netlabs_management_vrf_needs_no_guest_and_its_flush_cannot_race(tmp_path):
    more = "if ip link show dev eth0; then\n  ip link add oob type vrf table 9\nfi\n"
    more += "ip link add vlan7 type bridge\nip addr flush dev vlan7\nip addr flush dev eth1\n"
    topology = load_lab(str(write(netlab_lab(tmp_path), {"node_files/r1/initial": INITIAL + more}))).topology
    assert needs_of(topology) == {"bridge"}
    assert topology.nodes["r1"].files["/etc/config/01-initial.sh"].content.endswith(b"\n:\nip addr flush dev eth1\n")


@pytest.mark.parametrize(
    ("cmd", "run"),
    [
        ("/start.sh", ["/start.sh"]),
        ("bash -c 'sh /start.sh; sleep infinity'", ["sh /start.sh"]),
        ("sh -c 'cd / && ./start.sh'", ["sh -c 'cd / && ./start.sh'"]),
        ("nginx", []),
    ],
)
def test_a_hosts_cmd_runs_if_it_runs_a_bound_script(tmp_path, cmd, run):
    lab = load_lab(pair(tmp_path, cmd))
    assert commands(lab, "h1") == run
    assert bool(lab.notes) != bool(run)


def test_a_script_that_changes_containers_is_noticed_unless_it_is_named(tmp_path):
    folder = pair(tmp_path, setup=SCRIPT, check="docker exec clab-demo-h1 ping 10.0.0.1\n")
    assert [str(note.location) for note in load_lab(folder).notes] == [f"{folder}/setup.sh:2"]
    assert load_lab(folder, ["setup=setup.sh"]).notes == ()


@pytest.mark.parametrize(
    ("prefix", "start"), [("", "clab-demo-"), ('prefix: ""\n', ""), ("prefix: __lab-name\n", "demo-")]
)
def test_containers_are_named_as_containerlab_names_them(tmp_path, prefix, start):
    pair(tmp_path)
    write(tmp_path, {"demo.clab.yml": prefix + PAIR})
    assert load_lab(str(tmp_path)).topology.container_prefix == start


def test_a_script_gets_the_labs_folder_without_hidden_folders_and_output(tmp_path):
    folder = pair(tmp_path, setup="\ufeff" + SCRIPT.replace("\n", "\r\n"))
    write(tmp_path, {".git/config": "", "out/.fabriclab-files.json": "", "hosts/h1": ""})
    setup = load_lab(folder, ["setup=setup.sh"]).topology.setup
    assert sorted(setup.files) == ["demo.clab.yml", "frr.conf", "hosts/h1", "setup.sh", "start.sh"]
    assert setup.files["setup.sh"].content == SCRIPT.encode()


def test_a_folder_past_the_limit_a_lost_script_and_generate_are_refused(tmp_path, monkeypatch):
    folder = pair(tmp_path, setup=SCRIPT)
    with pytest.raises(InputError, match=r"cannot read .*lost\.sh"):
        load_lab(folder, ["setup=lost.sh"])
    with pytest.raises(InputError, match="cannot write out"):
        generate_files(folder, ["setup=setup.sh"])
    monkeypatch.setattr(setup_script, "MAX_FILES", 2)
    with pytest.raises(InputError, match="over the limit of 2 files"):
        load_lab(folder, ["setup=setup.sh"])


def test_a_changed_script_is_another_lab_and_cannot_be_rolled_out(tmp_path):
    before = load_lab(pair(tmp_path, setup=SCRIPT), ["setup=setup.sh"])
    write(tmp_path, {"frr.conf": "hostname other\n"})
    require_only_configs_differ(before.topology, load_lab(str(tmp_path), ["setup=setup.sh"]).topology)
    after = load_lab(pair(tmp_path, setup=SCRIPT + "true\n"), ["setup=setup.sh"])
    assert input_digests(replace(after, notes=())) != input_digests(before)
    with pytest.raises(InputError, match="set-up script"):
        require_only_configs_differ(before.topology, after.topology)


@pytest.mark.parametrize("node", ["image: mirror.example/frr:10.3", "image: my-frr, binds: [daemons:/etc/frr/daemons]"])
def test_a_router_that_a_script_configures_may_have_any_registrys_image(tmp_path, node):
    folder = pair(tmp_path, setup=SCRIPT)
    topology = (tmp_path / "demo.clab.yml").read_text()
    stock = 'image: "frrouting/frr:v8.4.0", binds: [frr.conf:/etc/frr/frr.conf]'
    write(tmp_path, {"demo.clab.yml": topology.replace(stock, node), "daemons": "bgpd=yes\n"})
    assert load_lab(folder, ["setup=setup.sh"]).topology.nodes["r1"].kind is NodeKind.ROUTER
    with pytest.raises(InputError, match="--setup"):
        load_lab(folder)
