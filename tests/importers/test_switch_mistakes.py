"""Mistakes that switches' files show by themselves, and that traffic would not."""

from dataclasses import replace

import pytest

from fabriclab.checks import config
from fabriclab.labfile.load import generate_files, load_lab
from fabriclab.workflows.rollout.plan import plan_rollout
from tests.builders import clos
from tests.labfile.labs import refusal, write
from tests.switch_labs import BGP, CABLES, MLAG, MLAG_CABLES, SWITCHES, load_fabric, routed_by_hosts, speaker

SEGMENT = "bond{} evpn multihoming segment"
CODES = ("pair-mismatch", "wrong-vlan", "missing-cable")
PAIRS = {"cables": MLAG_CABLES, "switches": MLAG}


def findings(lab, *codes):
    context = clos().context()
    context = replace(context, recording=replace(context.recording, notes=lab.notes))
    return [each for each in config.check(context).findings if each.code in (codes or CODES)]


def identifier(bond, number):
    return "leaf2", f"{SEGMENT.format(bond)} local-id {bond}", f"{SEGMENT.format(bond)} local-id {number}"


def mac(bond):
    line = f"{SEGMENT.format(bond)} mac-address 44:38:39:ff:00:0"
    return "leaf2", f"{line}1", f"{line}2"


def access(switch, port, old, new):
    return switch, *(f"{port} bridge domain br_default access {vlan}" for vlan in (old, new))


@pytest.mark.parametrize("fabric", [{}, PAIRS, {"edits": routed_by_hosts()}])
def test_a_sound_fabric_has_none_and_says_what_it_cannot_know(tmp_path, fabric):
    lab = load_fabric(tmp_path, **fabric)
    assert findings(lab) == []
    warnings = " ".join(each.message for each in findings(lab, "not-emulated"))
    assert "should be in another VLAN was not checked" in warnings
    assert "no other switch" not in warnings


@pytest.mark.parametrize(
    ("edit", "fabric", "words"),
    [
        (identifier(1, 7), {}, "the segment ID differs in 1 bond: leaf1:bond1 with leaf2:bond1 (to web)"),
        (identifier(2, 7), {}, "leaf1:bond2 with leaf2:bond2 (to access1)"),
        (identifier(3, 7), {}, "leaf1:bond3 with leaf2:bond3"),
        (mac(1), {}, "the system MAC differs"),
        (mac(2), {}, "the system MAC differs"),
        (mac(3), {}, "the system MAC differs"),
        (("leaf2", "ff:00:01", "ff:00:02"), {}, "leaf1:bond"),
        (access("leaf2", "bond3", 10, 20), {}, "the untagged VLAN differs"),
        (("leaf2", "bond1 bond mlag id 1", "bond1 bond mlag id 9"), PAIRS, "the MLAG ID differs"),
        (("leaf4", "bond1 bond mlag id 1", "bond1 bond mlag id 9"), PAIRS, "leaf3:bond1 with leaf4:bond1"),
        (("leaf4", "ff:00:02", "ff:00:01"), PAIRS, "the system MAC differs in 2 bonds"),
        (("leaf4", "10.0.1.2", "10.0.1.3"), PAIRS, "start at 10.0.1.2 and at 10.0.1.3"),
    ],
)
def test_two_switches_disagree(tmp_path, edit, fabric, words):
    found = findings(load_fabric(tmp_path, [edit], **fabric))
    assert {(each.code, each.severity, len(each.locations)) for each in found} == {("pair-mismatch", "failure", 2)}
    assert all(words in each.cause for each in found)
    assert all(any(x.node == edit[0] and edit[2] in x.text for x in each.locations) for each in found)


def test_identifiers_that_are_swapped_on_one_switch(tmp_path):
    found = findings(load_fabric(tmp_path, [identifier(1, 3), identifier(3, 1)]))
    assert ["(to web)" in each.cause for each in found] == [True]


def test_a_leg_that_is_not_shared_at_all(tmp_path):
    (found,) = findings(load_fabric(tmp_path, [("leaf2", "interface bond1 bond mlag id 1", "")], **PAIRS))
    assert found.nodes == ("leaf1", "leaf2")


def test_a_server_may_have_two_bonds_and_they_other_names_on_each_switch(tmp_path):
    cables = CABLES + "leaf1:swp3,web:eth3\nleaf2:swp3,web:eth4\n"
    assert findings(load_fabric(tmp_path, [("leaf2", "bond3", "storage")], cables=cables)) == []


def test_a_bond_whose_other_switch_is_not_in_the_lab_is_named(tmp_path):
    cables = "".join(line for line in CABLES.splitlines(True) if "leaf2" not in line)
    lab = load_fabric(tmp_path, cables=cables)
    assert findings(lab) == []
    assert any("no other switch of the lab shares leaf1:bond1" in note.text for note in lab.notes)


def test_clag_ids_of_ifupdown(tmp_path):
    text = """auto all\niface bond1\nbond-slaves swp1\nclag-id {}\niface peerlink\nbond-slaves swp49
        iface peerlink.4094\nclagd-peer-ip linklocal\nclagd-sys-mac 44:38:39:ff:00:01
        iface bridge\nbridge-ports bond1 peerlink\n"""
    files = {f"configs/a{number}/interfaces": text.format(number) for number in (1, 2)}
    files |= {"topology.dot": "graph { a1:swp49 -- a2:swp49 }", "lab.yml": "version: 1\nname: a\nconfigs: configs\n"}
    write(tmp_path, files)
    (found,) = findings(load_lab(str(tmp_path / "lab.yml")))
    assert [(each.line, each.text) for each in found.locations] == [(4, "clag-id 1"), (4, "clag-id 2")]


DB = CABLES + "leaf3:swp4,db:eth1\n"
DECLARED = ("leaf3", "vlan 20 vni 10020", "vlan 20 vni 10020\nbridge domain br_default vlan 99")
PARKED = access("leaf3", "swp4", 20, 99)


@pytest.mark.parametrize(
    ("edits", "cables", "words"),
    [
        ([PARKED], DB, "is not among the VLANs of br_default"),
        ([PARKED, DECLARED], DB, "no gateway, no VNI and no other port"),
        ([PARKED], CABLES.replace("leaf3:swp9,provider:ge-0/0/1\n", ""), "is not among the VLANs"),
        ([PARKED], CABLES, "is not among the VLANs"),
        ([PARKED, DECLARED], CABLES, None),
        ([PARKED, DECLARED, access("leaf3", "swp1-2", 10, 99)], DB, None),
    ],
    ids=["unlisted", "alone", "no cables", "not cabled", "unused", "an island"],
)
def test_a_port_in_a_vlan_that_leads_nowhere(tmp_path, edits, cables, words):
    found = findings(load_fabric(tmp_path, edits, cables=cables))
    assert [(x.severity, words in x.cause, x.lines) for x in found] == (
        [("failure", True, (f"nv set interface {PARKED[2]}",))] if words else []
    )


@pytest.mark.parametrize(
    ("wrong", "servers", "body", "expected"),
    [
        ([11], [11, 12, 13], "", ["failure"]),
        ([11], [11], "", ["warning"]),
        ([11, 12, 13], [11, 12, 13], "", []),
        ([11], [11, 12, 13], "servers: {s11: [10.1.10.80/24, 10.1.20.80/24]}", []),
    ],
    ids=["unlike the others", "the only one", "all alike", "declared"],
)
def test_a_server_whose_two_ports_are_in_two_vlans(tmp_path, wrong, servers, body, expected):
    def ports(switch):
        vlans = {each: 20 if switch == "leaf2" and each in wrong else 10 for each in servers}
        lines = "".join(f"interface swp{each} bridge domain br_default access {vlans[each]}\n" for each in servers)
        return switch, "evpn multihoming enable on\n", f"evpn multihoming enable on\n{lines}"

    cables = CABLES + "".join(f"leaf{leg}:swp{each},s{each}:eth{leg}\n" for each in servers for leg in (1, 2))
    found = findings(load_fabric(tmp_path, [ports("leaf1"), ports("leaf2")], body, cables))
    assert [each.severity for each in found] == expected
    assert all("s11 has VLAN 10 on leaf1:swp11 and VLAN 20 on leaf2:swp11" in each.cause for each in found)


@pytest.mark.parametrize("name", ["", "fabric.clab.yml"])
def test_the_copy_that_generate_writes_has_the_same_findings(tmp_path, name):
    setting = ("leaf3", "evpn enable on", "evpn enable on\ninterface swp5 router pbr map '{{$STEER}}'")
    lab = load_fabric(tmp_path, [setting, identifier(1, 7), PARKED], cables=DB)
    write(tmp_path / "out", generate_files(str(tmp_path / "lab.yml")))
    write(tmp_path / "again", generate_files(str(tmp_path / "out")))
    assert {"untranslated", "pair-mismatch", "wrong-vlan"} <= {note.kind for note in lab.notes}
    for folder in ("out", "again"):
        assert set(load_lab(str(tmp_path / folder / name)).notes) == set(lab.notes)
    topology = tmp_path / "out/fabric.clab.yml"
    topology.write_text(topology.read_text().replace("untranslated", "fine"))
    assert "is not as `generate` wrote it" in str(refusal(load_lab, str(topology)))


def more(switch, *lines):
    return switch, "evpn enable on", "\n".join(("evpn enable on", *lines))


def numbered(port="swp52", *lines):
    near = more("leaf1", f"interface {port} ip address 10.9.0.0/31", *lines)
    return [near, more("spine1", "interface swp7 ip address 10.9.0.1/31")]


def unnumbered(near="external", far="external", other="spine1"):
    return [
        more("leaf1", f"{BGP} neighbor swp52 remote-as {near}"),
        more(other, f"{BGP} neighbor swp7 remote-as {far}"),
    ]


def declared(edits):
    return [
        *edits,
        more("leaf1", "interface swp52-53"),
        more("spine1", "interface swp7-8"),
        more("leaf3", "interface swp7"),
    ]


@pytest.mark.parametrize(
    ("edits", "rows", "words"),
    [
        (numbered(), "", "leaf1:swp52 and spine1:swp7, though they are the two ends of 10.9.0.0/31"),
        (numbered(), "leaf1:swp53,spine1:swp8", "the two ends"),
        (numbered(), "leaf1:swp52,other:eth1", "the two ends"),
        (numbered("swp52.5"), "", "leaf1:swp52 and"),
        (numbered("bond9", "interface bond9 bond member swp52-53"), "", "leaf1:bond9 and"),
        (numbered("bond9", "interface bond9 bond member swp52-53"), "leaf1:swp52,spine1:swp7", None),
        (numbered(), "leaf1:swp52,spine1:swp7", None),
        (numbered(), "leaf1:swp52,wall:eth1\nspine1:swp7,wall:eth2", None),
        (numbered("swp52", "interface swp52 link state down"), "", None),
        (unnumbered(), "leaf1:swp53,spine1:swp8", "carries nothing"),
        (unnumbered(), "leaf1:swp4,spine1:swp30", "carries nothing"),
        (unnumbered(), "", None),
        (unnumbered("64999"), "leaf1:swp53,spine1:swp8", None),
        (unnumbered(), "leaf1:swp53,spine1:swp8\nleaf1:swp52,spine1:swp7", None),
        (unnumbered("65003", other="leaf3"), "", "leaf1:swp52 and leaf3:swp7, though each has a BGP neighbour, and by"),
        (unnumbered("65003", "64999", "leaf3"), "", None),
        (unnumbered(other="leaf3"), "", None),
    ],
)
def test_ports_that_are_neighbours_need_a_cable(tmp_path, edits, rows, words):
    found = findings(load_fabric(tmp_path, declared(edits), cables=CABLES + rows))
    assert [(x.code, x.severity, len(x.locations), words in x.cause) for x in found] == (
        [("missing-cable", "failure", 2, True)] if words else []
    )


def test_a_peer_link_needs_a_cable(tmp_path):
    cables = MLAG_CABLES.replace("leaf3:swp49,leaf4:swp49\n", "")
    (found,) = findings(load_fabric(tmp_path, cables=cables, switches=MLAG))
    assert "leaf3:peerlink and leaf4:peerlink" in found.cause


def test_a_switch_that_has_lost_its_only_cable(tmp_path):
    text = "interface eth{0}\n ip address 10.9.{0}.{1}/31\nexit\n"
    configs = {"a": text.format(1, 0) + text.format(2, 0), "b": text.format(1, 1), "c": text.format(2, 1)}
    files = {f"configs/{name}/frr.conf": config for name, config in configs.items()}
    write(tmp_path, files | {"a.csv": "from,to\na:eth1,b:eth1", "lab.yml": "version: 1\nname: a\nconfigs: configs\n"})
    (found,) = findings(load_lab(str(tmp_path / "lab.yml")))
    assert "a:eth2 and c:eth2" in found.cause


def test_a_rollout_is_judged_by_what_the_later_files_show(tmp_path):
    ready = load_fabric(tmp_path / "a", numbered())
    cabled = load_fabric(tmp_path / "b", [*numbered(), PARKED], cables=DB + "leaf1:swp52,spine1:swp7")
    laid, pulled = (plan_rollout(*labs, (), "node", False)[0] for labs in ((ready, cabled), (cabled, ready)))
    assert [each.kind for each in (*laid.notes, *laid.later_notes) if each.kind in CODES] == ["wrong-vlan"]
    assert {each.kind for each in pulled.later_notes} == {"missing-cable"}


def fec(near, far, *lines):
    ends = ("leaf1", "swp51", near), ("spine1", "swp1", far)
    return [more(name, *(f"interface {port} link {x}" for x in (f"fec {mode}", *lines))) for name, port, mode in ends]


GUARD = more("leaf1", "interface bond1-2 bridge domain br_default stp bpdu-guard on")


def on_access1(line):
    return "access1", "br_default vlan 10", f"br_default vlan 10\n{line}"


@pytest.mark.parametrize(
    ("edits", "words"),
    [
        (fec("rs", "off"), "leaf1:swp51 has FEC rs and spine1:swp1 has FEC off"),
        (fec("rs", "rs"), None),
        (fec("rs", "auto"), None),
        (fec("rs", "off", "auto-negotiate on"), None),
        ([GUARD], "BPDUs from access1 would shut leaf1:bond2 down"),
        ([GUARD, on_access1("bridge domain br_default stp state down")], None),
        ([GUARD, on_access1("interface uplink bridge domain br_default stp bpdu-filter on")], None),
    ],
)
def test_settings_that_would_take_a_link_down(tmp_path, edits, words):
    found = findings(load_fabric(tmp_path, edits), "pair-mismatch", "untranslated")
    assert [words in each.cause for each in found] == ([True] if words else [])


def test_fec_is_compared_between_sonic_and_ifupdown(tmp_path):
    port = (
        '{"PORT": {"Ethernet0": {"admin_status": "up", "fec": "fc"}, "Ethernet4": {"admin_status": "up", "fec": "fc"}}}'
    )
    files = {
        "configs/a/config_db.json": port,
        "configs/b/interfaces": "auto all\niface swp1\nlink-fec baser\niface swp2\nlink-fec rs\n",
        "a.dot": "graph { a:Ethernet0 -- b:swp1 a:Ethernet4 -- b:swp2 }",
    }
    write(tmp_path, files | {"lab.yml": "version: 1\nname: a\nconfigs: configs\n"})
    (found,) = findings(load_lab(str(tmp_path / "lab.yml")))
    assert [each.text for each in found.locations] == ["PORT Ethernet4 fec fc", "link-fec rs"]


def test_a_rollout_names_a_new_switch_that_no_cable_reaches(tmp_path):
    before = load_fabric(tmp_path / "a", switches=SWITCHES | {"spare": speaker(8, "swp1")})
    switches = SWITCHES | {"spare": speaker(8, "swp1"), "leaf4": speaker(4, "swp51"), "spine1": speaker(9, "swp1-4")}
    lab, _ = plan_rollout(before, load_fabric(tmp_path / "b", switches=switches), (), "node", False)
    assert [(each.kind, each.node) for each in lab.later_notes] == [("skipped", "leaf4")]
