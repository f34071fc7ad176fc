"""Labs with `configs`: finding the files, and the nodes, links and servers that are made of them."""

import json
import subprocess
from dataclasses import replace

import pytest

from fabriclab.backends.features import needs_of
from fabriclab.labfile.load import generate_files, load_cabling, load_lab
from fabriclab.labfile.revision import load_lab_at
from fabriclab.labfile.starter import lab_from_configs
from fabriclab.model.fabric import TEST_SERVER, NodeKind
from fabriclab.model.topology import FRR_CONF
from tests.labfile.labs import refusal, write
from tests.nvue_builders import as_commands, as_yaml
from tests.switch_labs import CABLES, HEAD, MLAG, MLAG_CABLES, load_fabric, routed_by_hosts, write_fabric

PORT = "interface swp1 ip address 10.0.0.1/24"
FRR = "interface swp1\n ip address 10.0.0.1/24\n"
SPEEDS = ("a", "100G"), ("c", "400G")
PAIR = "from,to\na:swp1,b:swp1\n"


def commands(lab, node, word=""):
    return [line.command for line in lab.topology.nodes[node].exec if word in line.command]


def addresses(lab):
    hosts = (name for name, node in lab.topology.nodes.items() if node.kind is NodeKind.HOST)
    return {name: [each.split()[3] for each in commands(lab, name, "address add")] for name in hosts}


def subnets(lab):
    return {name: [each.rpartition(".")[0] for each in own] for name, own in addresses(lab).items()}


def config_db(ports, **tables):
    return json.dumps({"PORT": {name: {"admin_status": "up"} for name in ports}, **tables}, indent=1)


def load_pair(folder, files, head=HEAD, cables=PAIR):
    write(folder, {"configs/b.conf": "", "cables.csv": cables, "lab.yml": head} | files)
    return load_lab(str(folder / "lab.yml"))


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.yaml", as_yaml(PORT)),
        ("a.cfg", as_commands(PORT)),
        ("a-startup.YML", as_yaml(PORT)),
        ("a/startup.yaml", as_yaml(PORT)),
        ("site/pod1/a/etc/nvue.d/startup.yaml", as_yaml(PORT)),
        ("site/a.sh", as_commands(PORT)),
        ("site/a.conf", FRR),
        ("a/etc/frr/frr.conf", FRR),
        ("a/zebra.conf", FRR),
        ("a_config_db.json", config_db(["swp1"], INTERFACE={"swp1|10.0.0.1/24": {}})),
    ],
)
def test_files_as_people_keep_them(tmp_path, path, text):
    others = {"README.md": "nv set", "deploy.sh": "ssh a", "a/etc/ntp.conf": "", ".old/a.conf": FRR, "vars.yml": "a: 1"}
    others["lldp agent.conf"] = "configure lldp tx-interval 5"
    lab = load_pair(tmp_path, {f"configs/{name}": each for name, each in (others | {path: text}).items()})
    node = lab.topology.nodes["a"]
    assert list(lab.topology.nodes) == ["a", "b"]
    assert "skipped" not in {note.kind for note in lab.notes}
    assert "10.0.0.1/24" in node.files[FRR_CONF].content.decode() + "".join(commands(lab, "a"))
    assert node.files[FRR_CONF].source.endswith(path)


@pytest.mark.parametrize(
    ("paths", "chosen", "other"),
    [(("set/a.sh", "yaml/a.yaml"), "configs/yaml", "configs/set"), (("a.sh", "a.yaml"), "configs/*.yaml", "*.sh")],
)
def test_of_two_forms_init_takes_one_and_a_run_says_what_to_type(tmp_path, paths, chosen, other):
    files = {path.replace("a.", f"{name}."): path for path in paths for name in "ab"}
    texts = {f"configs/{name}": (as_yaml if "yaml" in name else as_commands)(PORT) for name in files}
    write(tmp_path, texts | {"cables.csv": PAIR, "lab.yml": HEAD})
    assert f"name '{tmp_path / chosen}' or" in str(refusal(load_lab, str(tmp_path / "lab.yml")))
    written, notes = lab_from_configs("x", tmp_path / "configs", None, tmp_path)
    write(tmp_path, written)
    assert other in notes[0]
    assert load_lab(str(tmp_path / "lab.yml")).topology.nodes["a"].files[FRR_CONF].source.endswith("a.yaml")


def test_a_config_in_no_dialect_does_not_turn_its_switch_into_a_server(tmp_path):
    files = {"configs/a.yaml": as_yaml(PORT), "configs/c.yaml": "sett: {}"}
    assert "should be the config of c" in str(refusal(load_pair, tmp_path, files, cables=PAIR + "a:swp2,c:swp1"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "should be the config of c"), ("net add bgp\n", "should be the config of c"), (" " * 2**23, "4 MiB")],
    ids=["empty", "NCLU", "large"],
)
def test_the_only_file_of_its_form_is_not_lost_either_but_a_server_may_have_a_script(tmp_path, text, cause):
    files = {"configs/a.yaml": as_yaml(PORT), "configs/c.sh": text}
    assert cause in str(refusal(load_pair, tmp_path, files, cables=PAIR + "a:swp2,c:swp1"))
    assert "c" not in load_pair(tmp_path, files, cables=PAIR + "a:swp2,c:eth1").topology.nodes


@pytest.mark.parametrize(
    ("cable", "cause"),
    [
        ("a (new):swp2,b:swp2", "did you mean 'a'?"),
        ("a:swp2,hall2-c:swp1", "did you mean 'c'?"),
        ("a:swp2,c:1", "c has no port '1'; did you mean 'swp1'?"),
    ],
)
def test_a_cable_is_not_lost_to_the_way_that_its_end_is_written(tmp_path, cable, cause):
    files = {"configs/a.yaml": as_yaml(PORT), "configs/c.yaml": as_yaml(PORT)}
    assert cause in str(refusal(load_pair, tmp_path, files, cables=PAIR + cable))


def test_a_file_that_only_quotes_stanzas_is_no_config(tmp_path):
    files = {"configs/a.txt": "# a\nauto swp1\niface swp1\n", "configs/Vagrantfile": "x = <<END\niface eth0\nEND\n"}
    assert list(load_pair(tmp_path, files).topology.nodes) == ["a", "b"]


def test_cabling_is_found_only_if_one_file_fits(tmp_path):
    head, files = HEAD.replace("cabling: cables.csv\n", ""), {"configs/a.conf": "", "prices.csv": "from,to\nx:1,y:2"}
    assert len(load_pair(tmp_path, files, head).topology.links) == 1
    assert "each list cables" in str(refusal(load_pair, tmp_path, {"old.csv": PAIR}, head))


def test_a_revision_reads_its_own_configs_and_their_neighbours(tmp_path):
    def files(port):
        near = config_db(["Ethernet0"], DEVICE_NEIGHBOR={"Ethernet0": {"name": "b", "port": port}})
        return {"configs/a/config_db.json": near, "configs/b/config_db.json": config_db(["Ethernet0", "Ethernet4"])}

    write(tmp_path, files("Ethernet0") | {"lab.yml": "version: 1\nname: x\nconfigs: configs\n"})
    for words in ("init -q", "add .", "-c user.name=t -c user.email=t@example.com commit -qm first"):
        subprocess.run(["git", *words.split()], cwd=tmp_path, check=True)
    write(tmp_path, files("Ethernet4"))
    old, new = (load_lab_at(f"{tmp_path}/lab.yml{at}", ()) for at in ("@HEAD", ""))
    assert [lab.topology.links[0].b.interface for lab in (old, new)] == ["Ethernet0", "Ethernet4"]
    assert {line.location.file for line in old.topology.nodes["b"].exec} == {"HEAD:configs/b/config_db.json"}


def test_a_revision_does_not_take_its_cables_from_the_work_tree(tmp_path):
    load_pair(tmp_path, {"configs/a.conf": ""}, HEAD.replace("cables.csv", str(tmp_path / "cables.csv")))
    for words in ("init -q", "add .", "-c user.name=t -c user.email=t@example.com commit -qm first"):
        subprocess.run(["git", *words.split()], cwd=tmp_path, check=True)
    assert "cables.csv from the work tree" in str(refusal(load_lab_at, f"{tmp_path}/lab.yml@HEAD", ()))


def test_what_generate_writes_is_the_lab_that_runs(tmp_path):
    lab = load_fabric(tmp_path)
    write(tmp_path / "configs/out", generate_files(str(tmp_path / "lab.yml")))
    written = load_lab(str(tmp_path / "configs/out"))

    def plain(node):
        files = {path: file.content for path, file in node.files.items()}
        return replace(node, image=None, files=files, exec=[line.command for line in node.exec])

    assert list(map(plain, written.topology.nodes.values())) == list(map(plain, lab.topology.nodes.values()))
    assert written.intent.fabric == lab.intent.fabric
    assert load_lab(str(tmp_path / "lab.yml")) == lab


def test_every_line_of_a_switch_cites_the_user_s_file(tmp_path):
    leaf = load_fabric(tmp_path).topology.nodes["leaf1"]
    config = leaf.files[FRR_CONF]
    assert len(config.origins) == config.content.count(b"\n")
    origins = (*config.origins, *(line.origin for line in leaf.exec))
    assert {each.file for each in origins} == {str(tmp_path / "configs/leaf1.sh")}
    vlan = next(line for line in leaf.exec if line.command == "bridge vlan add dev bond1 vid 10 pvid untagged")
    assert vlan.origin.text.endswith("bond1 bridge domain br_default access 10")


def test_a_few_test_servers_cover_each_vlan_of_each_switch(tmp_path):
    lab = load_fabric(tmp_path)
    assert subnets(lab) == {
        "test-leaf1-bond1": ["10.1.10"],
        "test-access1-swp1": ["10.1.10"],
        "test-leaf3-swp1": ["10.1.10"],
        **{f"test-leaf{number}-swp4": ["198.18.20"] for number in (1, 2, 3)},
        "test-leaf3": [],
    }
    assert {lab.intent.fabric.nodes[name].role for name in subnets(lab)} == {TEST_SERVER}
    assert [str(port) for port in lab.intent.fabric.ports_of["test-leaf3"]] == ["test-leaf3:eth1"]
    assert "ip route add default via 10.1.10.1 dev bond0" in commands(lab, "test-leaf1-bond1")
    assert len(lab.intent.fabric.ports_of["test-leaf1-bond1"]) == 2
    assert not commands(lab, "leaf1", "bond3")
    assert b"es-id 3" not in lab.topology.nodes["leaf1"].files[FRR_CONF].content
    assert any(note.text.endswith("did not run: provider and web") for note in lab.notes)


@pytest.mark.parametrize(
    "edit", [("vlan 20 vni 10020", "vlan 20 vni 10021"), ("vlan 20 vni 10020", "vlan 20")], ids=["wrong", "missing"]
)
def test_a_server_stays_in_its_subnet_when_its_vni_is(tmp_path, edit):
    assert addresses(load_fabric(tmp_path / "bad", [("leaf3", *edit)])) == addresses(load_fabric(tmp_path / "good"))


@pytest.mark.parametrize(
    "edit",
    [
        ("bond3 bridge domain br_default access 10", "bond3 bridge domain br_default access 20"),
        ("bond3 evpn multihoming segment local-id 3", "bond3 evpn multihoming segment local-id 4"),
    ],
)
def test_a_bond_on_which_its_switches_disagree_gets_a_server(tmp_path, edit):
    cables = CABLES + "leaf1:swp3,db:eth1\nleaf2:swp3,db:eth2\n"
    assert "test-leaf1-bond3" not in load_fabric(tmp_path, cables=cables).topology.nodes
    assert len(load_fabric(tmp_path, [("leaf2", *edit)], cables=cables).intent.fabric.ports_of["test-leaf1-bond3"]) == 2


def test_the_lab_file_gives_servers_their_addresses(tmp_path):
    lab = load_fabric(tmp_path, body="servers: {WEB: 10.1.10.80/24, 'leaf3:swp5': [10.3.0.1/31]}")
    found = addresses(lab)
    assert (found["web"], found["server-leaf3-swp5"]) == (["10.1.10.80/24"], ["10.3.0.1/31"])
    assert not {"test-leaf1-bond1", "test-leaf3"} & found.keys()
    assert "ip route add default via 10.3.0.0 dev eth1" in commands(lab, "server-leaf3-swp5")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("servers: {wbe: 10.1.10.80/24}", "lab.yml:5: servers.wbe: 'wbe' is neither a cabled device"),
        ("servers: {web: 10.1.10.80}", "not an address with the length of its subnet"),
        ("servers: {web: 10.1.10.1/24}", "already has 10.1.10.1"),
        ("topology: a.clab.yml", "either `topology` or `configs`"),
    ],
)
def test_a_wrong_lab_file(tmp_path, body, words):
    assert words in str(refusal(load_fabric, tmp_path, body=body))


def test_a_drawing_has_the_devices_without_configs(tmp_path):
    assert "provider" in load_cabling(str(write_fabric(tmp_path))).intent.fabric.nodes


def test_a_ring_of_bridges_is_opened_and_is_an_error(tmp_path):
    assert not [note for note in load_fabric(tmp_path).notes if note.kind == "untranslated"]
    lab = load_fabric(tmp_path, cables=CABLES + "leaf3:swp2,access1:swp2\n")
    assert any("spanning tree" in note.cause for note in lab.notes if note.kind == "untranslated")
    assert any(commands(lab, node, "down")[-1].endswith(("bond2 down", "swp2 down")) for node in ("leaf1", "leaf3"))


def test_ports_of_different_speeds_have_no_link(tmp_path):
    files = {f"configs/{name}.sh": as_commands(f"interface swp1 link speed {speed}") for name, speed in SPEEDS}
    lab = load_pair(tmp_path, files, cables="from,to\na:swp1,c:swp1")
    assert [(note.node, note.location.line) for note in lab.notes if note.kind == "speed-mismatch"] == [("a", 1)]
    assert "ip link set dev swp1 down" in commands(lab, "a")


def test_port_names_that_linux_refuses_are_changed_everywhere(tmp_path):
    ports = "Ethernet1/1", "HundredGigabitEthernet1", "HundredGigabitEthernet10"
    config = "router bgp 1\n" + "".join(f" neighbor {port} interface remote-as external\n" for port in ports)
    cables = "from,to\n" + "".join(f"a:{port},b:swp{number}\n" for number, port in enumerate(ports))
    topology = load_pair(tmp_path, {"configs/a.conf": config}, cables=cables).topology
    named = [line.split()[1] for line in topology.nodes["a"].files[FRR_CONF].content.decode().split("\n")[1:4]]
    assert named == topology.interfaces["a"]
    assert (named[0], max(map(len, named)), len(set(named))) == ("Ethernet1_1", 15, 3)


def test_containerlab_s_sonic_and_cumulus_kinds(tmp_path):
    topology = """\
name: kinds
topology:
  nodes:
    a: {kind: sonic-vm, startup-config: a.json, exec: [config bgp shutdown all]}
    b: {kind: nvidia_cumulusvx, startup-config: b.yaml}
  links:
    - endpoints: [a:eth2, b:eth1]
    - endpoints: [a:eth1, b:swp2]
"""
    write(tmp_path, {"k.clab.yml": topology, "a.json": config_db(["Ethernet4"]), "b.yaml": as_yaml(PORT)})
    lab = load_lab(str(tmp_path))
    assert list(map(str, lab.topology.links)) == ["a:Ethernet4 b:swp1", "a:Ethernet0 b:swp2"]
    assert {"ip address add 10.0.0.1/24 dev swp1", "ip link set dev swp2 down"} <= {*commands(lab, "b")}
    assert [note.text for note in lab.notes if note.kind == "untranslated"] == ["config bgp shutdown all"]
    write(tmp_path, {"k.clab.yml": topology.replace(", startup-config: b.yaml", "")})
    assert "give it a startup-config" in str(refusal(load_lab, str(tmp_path)))


def test_a_file_that_is_bound_into_a_switchs_kind_is_read_or_named(tmp_path):
    topology = """
name: kinds
topology:
  nodes:
    a: {kind: cvx, binds: [a:/etc/network, bgp:/etc/frr/bgpd.conf, drop:/etc/cumulus/acl/policy.d/50.rules]}
    b: {kind: cvx, binds: [a/interfaces:/etc/network/interfaces, more:/etc/network/interfaces.d/2.intf, drop:/etc/motd]}
  links:
    - endpoints: [a:swp1, b:swp1]
"""
    files = {"a/interfaces": "source interfaces.d/*\n", "a/interfaces.d/1.intf": "auto swp1\niface swp1\n"}
    files |= {"bgp": "router bgp 65001\n", "drop": "-A FORWARD -j DROP\n", "more": "auto swp2\niface swp2\n"}
    write(tmp_path, files | {"k.clab.yml": topology})
    lab = load_lab(str(tmp_path))
    assert b"router bgp 65001" in lab.topology.nodes["a"].files[FRR_CONF].content
    unread = [(note.node, note.text) for note in lab.notes if note.kind == "untranslated"]
    assert unread == [("a", "/etc/cumulus/acl/policy.d/50.rules"), ("b", "/etc/network/interfaces.d/2.intf")]


def test_an_mlag_pair_keeps_its_peer_link_out_of_its_tunnels_without_nftables(tmp_path):
    lab = load_fabric(tmp_path, cables=MLAG_CABLES, switches=MLAG)
    assert commands(lab, "leaf1", "flower") == [
        f"tc filter add dev vni{vni} egress flower indev peerlink action drop" for vni in (10010, 10020)
    ]
    assert commands(lab, "leaf1", "peerlink type bridge_slave learning off")
    assert lab.topology.nodes["leaf1"].sysctls["net.ipv4.conf.all.accept_local"] == "1"
    assert {"nftables", "tc flower"} & needs_of(lab.topology) == {"tc flower"}


def test_a_subnet_that_evpn_knows_only_by_its_hosts_gets_one(tmp_path):
    edits = routed_by_hosts()
    assert "test-leaf3-swp1" not in load_fabric(tmp_path, edits[:2]).topology.nodes
    assert subnets(load_fabric(tmp_path, edits))["test-leaf3-swp1"][0] == "10.1.30"
