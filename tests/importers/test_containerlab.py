import json
import socket

import pytest

from fabriclab.importers.containerlab.nodes import MAX_FOLDER_FILES
from fabriclab.importers.containerlab.preprocess import substitute
from fabriclab.labfile.load import load_lab
from fabriclab.model.fabric import Link, NodeKind, Port
from fabriclab.model.topology import EXABGP_CONF, FRR_CONF, FRR_DAEMONS
from tests.labfile.labs import TOPOLOGY, load_topology, refusal, write

ROUTER = "binds: [daemons:/etc/frr/daemons]"


def with_node(body, link="{endpoints: [x:eth1, spine1:eth9]}"):
    """The sample topology with a node x, on line 12, and one more link, on line 25."""
    return TOPOLOGY.replace("  nodes:\n", f"  nodes:\n    x: {body}\n") + (f"    - {link}\n" if link else "")


def node_x(folder, body, files=()):
    lab = load_topology(folder, with_node(body), files)
    assert {note.kind for note in lab.notes} <= {"not-emulated"}
    return lab.topology.nodes["x"], [note.cause for note in lab.notes]


def commands(node):
    return [line.command for line in node.exec]


def test_inheritance(tmp_path):
    text = """
        name: layers
        topology:
          defaults:
            image: default
            exec: [default, twice]
            env: {A: default, B: default, C: default, D: default}
            binds: [leaf1.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
            kind: linux
          kinds:
            linux: {image: kind, group: g, exec: [kind], env: {B: kind, C: kind, D: kind}}
          groups:
            g: {exec: [group], env: {C: group, D: group}, sysctls: {net.ipv4.ip_forward: 1}}
          nodes:
            a:
              image: node
              exec: [twice, echo __clabNodeName__, echo __clabNodeName__]
              env: {D: 007, E: }
              binds: [leaf2.conf:/etc/frr/frr.conf:ro]
            b: {group: just-a-label, exec: }
          links:
            - endpoints: [a:eth1, b:eth1]
    """
    a, b = load_topology(tmp_path, text).topology.nodes.values()
    lines = [(line.command, line.location.line) for line in a.exec]
    assert lines == [("default", 5), ("twice", 5), ("kind", 10), ("group", 12), ("echo a", 16)]
    assert a.env == {"A": "default", "B": "kind", "C": "group", "D": "007", "E": ""}
    assert (a.image, a.sysctls, a.files[FRR_CONF].content) == (
        "node",
        {"net.ipv4.ip_forward": "1"},
        b"router bgp 65002\n",
    )
    assert (b.image, b.sysctls, b.files[FRR_CONF].source) == ("kind", {}, str(tmp_path / "leaf1.conf"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$SET ${SET} $$SET $$$SET", "yes yes $SET $yes"),
        ("$UNSET ${UNSET} $1 $(date) \\$ '", "$UNSET $UNSET $1 $(date) \\$ '"),
        ("${UNSET-a} ${UNSET:-b} ${UNSET=c} ${UNSET:=d} ${SET:=e} ${UNSET:-$SET}", "a b c d yes yes"),
        ("<${EMPTY-a}> <${EMPTY:-b}> <${SET:+c}> <${UNSET+d}>", "<$EMPTY> <b> <c> <>"),
    ],
)
def test_variables(text, expected):
    assert substitute(text, {"SET": "yes", "EMPTY": ""}) == expected


def test_the_environment_reaches_the_topology(tmp_path, monkeypatch):
    monkeypatch.setenv("HOST_IMAGE", "alpine:9")
    node, _ = node_x(
        tmp_path, '{image: "${HOST_IMAGE:=alpine:3}", env-files: [x.env], env: {B: 3}}', {"x.env": "A=1\nB=2"}
    )
    assert (node.image, node.env) == ("alpine:9", {"A": "1", "B": "3"})


def test_a_bound_folder_is_copied_and_a_bind_inside_it_wins(tmp_path):
    files = {"x/frr.conf": "old", "x/daemons": "\ufeffbgpd=yes\r\n", "x/deep/data": b"\r\n\0"}
    node, _ = node_x(tmp_path / "lab", "{binds: [../lab/leaf1.conf:/etc/frr/frr.conf, x:/etc/frr/]}", files)
    assert {path: file.content for path, file in node.files.items()} == {
        FRR_CONF: b"router bgp 65001\n",
        FRR_DAEMONS: b"bgpd=yes\n",
        "/etc/frr/deep/data": b"\r\n\0",
    }


def test_binds_that_routing_does_not_need_are_left_out_with_a_note(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("engine.sock")
    many = {f"many/{number}": "" for number in range(MAX_FOLDER_FILES + 1)}
    node, notes = node_x(tmp_path, "{binds: [logs:/a, engine.sock:/b, many:/c, /lib/modules:/lib/modules]}", many)
    assert node.files == {}
    for note, words in zip(notes, ("No such file", "not an ordinary", "over the limit", "the machine"), strict=True):
        assert words in note


@pytest.mark.parametrize(
    ("limit", "value", "words"),
    [
        ("MAX_BOUND_BYTES", 60, "node spine1 takes the lab's bound files past the limit"),
        ("MAX_NODES", 3, "has 4 nodes, and the limit is 3"),
        ("MAX_SETTINGS", 6, "more than the limit of 6 settings"),
    ],
)
def test_the_limits_of_a_whole_topology(tmp_path, monkeypatch, limit, value, words):
    monkeypatch.setattr(f"fabriclab.importers.containerlab.reader.{limit}", value)
    assert words in str(refusal(load_topology, tmp_path, TOPOLOGY))


def test_a_host_side_stage_is_noted_and_never_becomes_a_command(tmp_path):
    stages = (
        "{configure: {exec: [{command: late}, {command: outside, target: host}]}, create: {exec: [{command: early}]}}"
    )
    node, notes = node_x(tmp_path, f"{{exec: [middle], stages: {stages}}}")
    assert commands(node) == ["early", "middle", "late"]
    assert notes == ["a stage's command for the host is never run"]


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("", NodeKind.HOST),
        ("{cmd: sleep infinity, ports: [80:80], some-newer-key: 1, startup-delay: 3}", NodeKind.HOST),
        ("{image: my/frr-tools, exec: [ip -6 addr add fd00::1/64 dev eth1]}", NodeKind.HOST),
        ("{entrypoint: /bin/bash, cmd: -c 'exec tail -f /dev/null'}", NodeKind.HOST),
        (f"{{{ROUTER}}}", NodeKind.ROUTER),
        (f"{{{ROUTER}, entrypoint: /sbin/tini -- /usr/lib/frr/docker-start}}", NodeKind.ROUTER),
        (f"{{{ROUTER}, cmd: bash -c 'chown -R frr /etc/frr && service frr start && sleep inf'}}", NodeKind.ROUTER),
        ("{binds: [leaf1.conf:/etc/frr/bgpd.conf]}", NodeKind.ROUTER),
        ("{exec: [\"sh -c 'cat /a /b > /etc/frr/frr.conf'\"]}", NodeKind.ROUTER),
        ("{binds: [setup.sh:/setup.sh], exec: [sh /setup.sh]}", NodeKind.ROUTER),
        (f"{{binds: [leaf1.conf:{EXABGP_CONF}]}}", NodeKind.INJECTOR),
        ("{kind: bridge}", NodeKind.BRIDGE),
        ("{kind: ovs-bridge}", NodeKind.BRIDGE),
    ],
)
def test_what_a_node_is(tmp_path, body, kind):
    node, notes = node_x(tmp_path, body, {"setup.sh": "vtysh -f /config"})
    assert (node.kind, notes) == (kind, [])


def test_a_bridge_s_commands_would_run_on_the_host_and_are_dropped(tmp_path):
    assert node_x(tmp_path, "{kind: bridge, exec: [touch /x]}")[0].exec == ()


def test_the_frr_kind(tmp_path):
    node, _ = node_x(tmp_path, "{kind: frr, startup-config: x.conf}", {"x.conf": "router ospf6\nrouter  bgp 1\n"})
    assert node.files[FRR_DAEMONS].content == b"bgpd=yes\nospf6d=yes\nvtysh_enable=yes\n"
    assert (node.kind, node.sysctls["net.ipv6.conf.all.forwarding"]) == (NodeKind.ROUTER, "1")
    node, _ = node_x(tmp_path, '{kind: frrouting, startup-config: "router bgp 1\\n", extras: {frr: {daemons: [bfdd]}}}')
    assert node.files[FRR_CONF].content == b"router bgp 1\n"
    assert node.files[FRR_DAEMONS].content == b"bfdd=yes\nvtysh_enable=yes\n"


def test_the_daemons_own_files_become_one_config_unless_there_is_one(tmp_path):
    files = {"x/bgpd.conf": "router bgp 1\r\n", "x/zebra.conf": "hostname x\nend", "x/old.conf": "router rip"}
    node, _ = node_x(tmp_path, "{binds: [x:/etc/frr]}", files)
    assert node.files[FRR_CONF].content == b"hostname x\n!\nrouter bgp 1\n"
    assert node.files[FRR_CONF].source.endswith("x/zebra.conf+bgpd.conf")
    assert "/etc/frr/bgpd.conf" not in node.files
    assert node_x(tmp_path, "{binds: [x:/etc/frr]}", {"x/frr.conf": "!"})[0].files[FRR_CONF].content == b"!"


@pytest.mark.parametrize("start", ["/usr/lib/frr/frrinit.sh start", "service frr  restart"])
def test_exec_lines_that_switch_daemons_on_and_start_frr(tmp_path, start):
    edit = "sed -i -e s/bgpd=no/bgpd=yes/ -e s/ospfd=yes/ospfd=no/ /etc/frr/daemons"
    node, notes = node_x(tmp_path, f"{{exec: [{edit}, {start}, vtysh -c configure]}}")
    assert (node.files[FRR_DAEMONS].content, notes) == (b"bgpd=yes\nvtysh_enable=yes\n", [])
    assert [line.command for line in node.exec] == [edit, "vtysh -c configure"]
    assert FRR_DAEMONS not in node_x(tmp_path, f"{{exec: [{edit}, vtysh -c configure]}}")[0].files


def test_a_missing_daemons_file_is_made_up_only_where_the_image_may_hold_one(tmp_path):
    node, notes = node_x(tmp_path, "{image: my/router, binds: [leaf1.conf:/etc/frr/frr.conf]}")
    assert b"bgpd=yes" in node.files[FRR_DAEMONS].content
    assert "inside its image" in notes[0]
    assert FRR_DAEMONS not in node_x(tmp_path, "{binds: [leaf1.conf:/etc/frr/frr.conf]}")[0].files


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("{cmd: /setup.sh}", "its cmd was not run"),
        ("{cmd: /usr/lib/frr/docker-start}", "its cmd was not run"),
        (f"{{{ROUTER}, entrypoint: /etc/frr/setup.sh}}", "its entrypoint was not run"),
        (f"{{{ROUTER}, cmd: sh -c 'ip link set eth1 down; /usr/lib/frr/docker-start'}}", "its cmd was not run"),
        ("{network-mode: 'container:elsewhere'}", "network of its own"),
    ],
)
def test_container_settings_that_do_not_apply_are_noted(tmp_path, body, words):
    (note,) = node_x(tmp_path, body)[1]
    assert words in note


@pytest.mark.parametrize(
    ("edit", "then", "daemons", "noted"),
    [
        ("s/bgpd=no/bgpd=yes/;s/zebra=no/zebra=yes/", "/usr/lib/frr/docker-start", [b"bgpd"], False),
        ("/^bgpd=/s/no/yes/;/^isisd=/s/no/yes/", "/usr/lib/frr/docker-start", [b"bgpd", b"isisd"], False),
        ("s/bgpd=no/bgpd=yes/g", "ip link set eth1 down && service frr start", [b"bgpd"], True),
        ("s/bgpd=no/bgpd=yes/", "sleep infinity", [], True),
        ("s/=no/=yes/", "/usr/lib/frr/docker-start", [], True),
    ],
)
def test_a_cmd_may_enable_daemons(tmp_path, edit, then, daemons, noted):
    command = f"""sh -c "sed -i '{edit}' /etc/frr/daemons && {then}\""""
    node, notes = node_x(tmp_path, f"{{binds: [leaf1.conf:/etc/frr/frr.conf], cmd: {command}}}")
    lines = node.files[FRR_DAEMONS].content.split() if FRR_DAEMONS in node.files else []
    assert [line.removesuffix(b"=yes") for line in lines if line.endswith(b"d=yes")] == daemons
    assert bool(notes) == noted


ADD = "ip route add default via 10.0.0.1"


@pytest.mark.parametrize(
    ("settings", "keeps"),
    [
        (f"exec: [{ADD}]", True),
        (f"exec: [ip -6 route del default, {ADD}]", True),
        (f"exec: [ip route del default, {ADD}]", False),
        (f"exec: [ip link set eth0 down, {ADD}]", False),
        (f"exec: [{ADD}], network-mode: none", False),
        ("exec: [ip r replace 0/0 via 10.0.0.1]", False),
        ("exec: [route add default gw 10.0.0.1]", False),
        ("binds: [x.conf:/etc/frr/frr.conf]", True),
        ("binds: [x.conf:/etc/frr/frr.conf], exec: [ip route del default dev eth0]", False),
    ],
)
def test_which_nodes_would_keep_the_management_network_s_default_route(tmp_path, settings, keeps):
    lab = load_topology(tmp_path, with_node(f"{{{settings}}}"), {"x.conf": "ip route 0.0.0.0/0 eth1\n"})
    assert [note.kind for note in lab.notes if note.node == "x"] == ["management-route"] * keeps


@pytest.mark.parametrize(
    ("lines", "stand_in"),
    [
        (["ip route change default via 10.0.0.1"], 0),
        (["ip link", f"sh -c 'ip route del default && {ADD}'"], 1),
        (["sh /setup.sh"], 0),
        (["ip route del default", ADD], None),
        ([ADD, "ip route change default via 10.0.0.2"], None),
    ],
)
def test_a_command_that_builds_on_the_management_network_s_route_gets_a_stand_in(tmp_path, lines, stand_in):
    body = f"{{binds: [setup.sh:/setup.sh], exec: {json.dumps(lines)}}}"
    lab = load_topology(tmp_path, with_node(body), {"setup.sh": f"set -e\nip route del default\n{ADD}\n"})
    if stand_in is not None:
        lines = [*lines[:stand_in], "ip route add unreachable default", *lines[stand_in:]]
    assert commands(lab.topology.nodes["x"]) == lines


def test_a_node_without_links_is_skipped_whatever_it_is(tmp_path):
    lab = load_topology(tmp_path, with_node("{kind: nokia_srlinux, binds: [absent:/etc/frr]}", link=None))
    assert "x" not in lab.topology.nodes
    assert [(note.kind, note.node, note.location.line) for note in lab.notes] == [("skipped", "x", 12)]


def test_an_extended_link(tmp_path):
    ends = "[{node: x, interface: swp1, mac: '02:00:00:00:00:01'}, {node: spine1, interface: Ethernet0}]"
    topology = load_topology(tmp_path, with_node("", f"{{type: veth, mtu: 1500, endpoints: {ends}}}")).topology
    macs = "02:00:00:00:00:01", None
    assert topology.links[-1] == Link(Port("x", "swp1"), Port("spine1", "Ethernet0"), mtu=1500, macs=macs)


@pytest.mark.parametrize(
    ("link", "noted"),
    [
        ("{endpoints: [host:out, spine1:eth9]}", True),
        ("{endpoints: [spine1:eth9, x:out]}", True),
        ("{type: macvlan, endpoint: {node: spine1, interface: eth9}, host-interface: eno1}", True),
        ("{type: dummy, endpoint: {node: spine1, interface: eth9}}", False),
    ],
)
def test_a_link_out_of_the_lab_leaves_only_its_port(tmp_path, link, noted):
    lab = load_topology(tmp_path, with_node("{kind: host, exec: [touch /x]}", link))
    assert len(lab.topology.links) == 4
    assert "x" not in lab.topology.nodes
    assert commands(lab.topology.nodes["spine1"]) == ["ip link add name eth9 up type bridge"]
    assert any("leads out of the lab" in note.cause for note in lab.notes) is noted


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (with_node("{kind: nokia_srlinux}", "{endpoints: [x:ethernet-1/1, h1:eth2]}"), 12, "vendor's image"),
        (with_node("{kind: linuxx}"), 12, "did you mean 'linux'?"),
        (with_node("{image: pierky/bird:2}"), 12, "other than FRR"),
        (with_node("{image: my/exabgp}"), 12, "use an injector"),
        (with_node("{image: my/clab-frr, env: {ASN: 1}}"), 12, "made inside its image"),
        (with_node("{image: my/clab-frr, binds: [daemons:/etc/frr/daemons]}"), 12, "made inside its image"),
        (with_node("{group: routers, network-mode: 'container:h1'}", None), 12, "shares the network of h1"),
        (with_node("{binds: [absent.conf:/etc/frr/frr.conf]}"), 12, "absent.conf: No such file"),
        (with_node("{binds: [leaf1.conf]}"), 12, "is not a bind"),
        (with_node("{bind: [a:/b]}"), 12, "did you mean 'binds'?"),
        (with_node("{exec: ip link}"), 12, "expected a list"),
        (with_node("{kind: frr, startup-config: 'https://example.com/a'}"), 12, "downloads nothing"),
        (with_node("{kind: frr, extras: {frr: {daemons: [$(id)]}}}"), 12, "not the name of an FRR daemon"),
        (with_node("{image: '{{ .image }}'}"), 12, "Go template"),
        (with_node("").replace("x:", "a b:"), 12, "needs another name"),
        (with_node("").replace("kind: linux", "type: a"), 12, "has no kind"),
        (with_node("", "{endpoints: [x:eth1, spin1:eth9]}"), 25, "did you mean 'spine1'?"),
        (with_node("", "{endpoints: [x:eth1, spine1:eth1]}"), 25, "spine1:eth1 already has the link on line 21"),
        (with_node("", "{endpoints: [x:eth1]}"), 25, "needs two endpoints"),
        (with_node("", "{endpoints: [x, h1:eth2]}"), 25, "write NODE:INTERFACE"),
        (with_node("", "{endpoints: [x:Ethernet1/1, h1:eth2]}"), 25, "cannot name a Linux port"),
        (with_node("", "{type: vet, endpoints: [x:eth1, h1:eth2]}"), 25, "did you mean 'veth'?"),
        (TOPOLOGY.replace("{group: routers}", ""), 11, "no node with a link is an FRR router"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_what_cannot_run_is_named(tmp_path, text, line, words):
    error = refusal(load_topology, tmp_path, text)
    assert words in error.cause
    assert (error.location.file, error.location.line) == (str(tmp_path / "sample.clab.yml"), line)


def test_a_config_in_utf_16_is_named(tmp_path):
    error = refusal(load_topology, tmp_path, TOPOLOGY, {"leaf1.conf": "router bgp 1".encode("utf-16")})
    assert str(error).endswith("leaf1.conf:1: this is not UTF-8 text; save the file as UTF-8")


def test_a_topology_is_known_by_its_text_whatever_its_name(tmp_path):
    clean = load_topology(tmp_path, TOPOLOGY)
    write(tmp_path, {"topo.yaml": "\ufeff" + TOPOLOGY.replace("\n", "\r\n") + "# {{ .comment }}"})
    lab = load_lab(str(tmp_path / "topo.yaml"))
    assert (lab.intent, lab.topology.nodes["leaf1"]) == (clean.intent, clean.topology.nodes["leaf1"])


def test_the_limit_on_variables(tmp_path):
    assert "limit of 50,000 `$` signs" in refusal(load_topology, tmp_path, f"{TOPOLOGY}# {'$A' * 50_001}").cause
