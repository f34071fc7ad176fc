import pytest
from hypothesis import given
from hypothesis import strategies as st

from fabriclab.labfile.load import load_lab
from fabriclab.labfile.starter import lab_from_configs, write_new
from fabriclab.model.errors import InputError
from fabriclab.model.fabric import Link, Port
from fabriclab.model.topology import FRR_CONF, FRR_DAEMONS
from tests.labfile.labs import refusal, write

CONFIGS = {
    "leaf1/frr.conf": "hostname tor-a.example.net\nrouter bgp 65001\n neighbor swp1 interface remote-as external\n",
    "spine1.conf": "router bgp 65000\n neighbor Ethernet0 interface remote-as external\n neighbor Ethernet0 bfd\n",
}
HEADINGS = "device_a,port_a,device_b,port_b,speed\n"
CABLE = "leaf1,swp1,spine1,Ethernet0,400G\n"
LINK = Link(Port("leaf1", "swp1"), Port("spine1", "Ethernet0"), 400 * 10**9)


def imported(folder, sheet, configs=()):
    write(folder / "mes $configs é", CONFIGS | dict(configs))
    write(folder, {"links.csv": sheet})
    return lab_from_configs("007", folder / "mes $configs é", folder / "links.csv", folder / "lab")


def made(folder, sheet=HEADINGS + CABLE, configs=()):
    files, notes = imported(folder, sheet, configs)
    write_new(files, folder / "lab")
    return load_lab(str(folder / "lab")), notes


def test_the_lab_uses_the_configs_where_they_are(tmp_path):
    lab, notes = made(tmp_path)
    assert (lab.name, notes, lab.notes, lab.intent.ucmp.rule) == ("007", [], (), "received")
    assert lab.topology.nodes["spine1"].files[FRR_DAEMONS].content.split() == [
        b"bgpd=yes",
        b"bfdd=yes",
        b"vtysh_enable=yes",
        b'zebra_options="--v6-rr-semantics"',
    ]
    assert lab.topology.nodes["spine1"].files[FRR_CONF].source == str(tmp_path / "mes $configs é/spine1.conf")


def test_a_router_s_own_daemons_file_is_kept(tmp_path):
    lab, _ = made(tmp_path, configs={"leaf1/daemons": "bgpd=no\n"})
    assert lab.topology.nodes["leaf1"].files[FRR_DAEMONS].content == b"bgpd=no\n"


@pytest.mark.parametrize(
    "sheet",
    [
        "\ufeff" + (HEADINGS + CABLE).replace("\n", "\r\n"),
        "sep=;\n" + (HEADINGS + CABLE).replace(",", ";"),
        (HEADINGS + CABLE).replace(",", "\t").replace("\n", "\r"),
        f"Cabling, hall 2,,,\n,,,,\n{HEADINGS}\n{CABLE},,,,\n{HEADINGS}# spare\n",
        'Source Device, Source Port, Dest Device, Dest Port, Speed\n"leaf1", "swp1", spine1 ,Ethernet0,400 gbps',
        "Z-end port,A-end device,Z-end device,Cable ID,A-end port,Speed (Gb/s)\nEthernet0,leaf1,spine1,9,swp1,400",
        "Peer,Peer Interface,Hostname,Interface,Bandwidth\nSPINE1,ethernet0,tor-a,SWP1,400GbE",
        "StartDevice,StartPort,EndDevice,EndPort,Speed (Mbps)\nleaf1.example.net,swp1,spine1,Ethernet0,4.0E+05",
        "from,to,speed\nleaf1:swp1,spine1:Ethernet0,400G",
        "from;to;speed\nleaf1:swp1;spine1:Ethernet0;0,4T",
        "from;to;speed (Mbps)\nleaf1:swp1;spine1:Ethernet0;400\xa0000",
        HEADINGS + CABLE + "spine1,Ethernet0,leaf1,swp1,400G",
        f"{HEADINGS.strip()},remarque\n{CABLE.strip()},câble neuf".encode("cp1252"),
    ],
)
def test_sheets_as_spreadsheets_save_them(tmp_path, sheet):
    lab, notes = made(tmp_path, sheet)
    assert (lab.intent.fabric.links, notes) == ((LINK,), [])


def test_a_sheet_without_headings(tmp_path):
    assert made(tmp_path, "leaf1,swp1,spine1,Ethernet0\n")[0].topology.links == (Link(LINK.a, LINK.b),)


def test_everything_that_was_assumed_or_left_out_is_said(tmp_path):
    leaf = (
        "interface Loopback0\n ip address 10.0.0.2/32\ninterface swp1.10\n ip address 10.9.0.0/31\n"
        "router bgp 65002\n neighbor swp7 interface remote-as external\n address-family l2vpn evpn\n"
        "  advertise-all-vni\n"
        "router bgp 65002 vrf red\n"
    )
    sheet = f"{HEADINGS}{CABLE}leaf2,swp1,server1,eth0,\nleaf2,swp2,,,\nTotal: 2 cables\n"
    lab, notes = made(tmp_path, sheet, {"leaf2/etc/frr/frr.conf": leaf, "spare.cfg": ""})
    expected = [
        "links.csv:4: this row does not name two ends",
        "links.csv:5: this row does not name two ends",
        "spare: no cable reaches it",
        "frr.conf:8: `advertise-all-vni` is not emulated: FRR makes no VXLAN devices",
        "1 cabled device without a config did not run: server1",
        "the lab has 1 test server",
    ]
    for note, words in zip(notes, expected, strict=True):
        assert words in note
    assert [line.command for line in lab.topology.nodes["leaf2"].exec if " add " in line.command][2:6] == [
        "ip link add name red type vrf table 1001",
        "ip link add name Loopback0 up type bridge",
        "ip link add name swp1 type dummy",
        "ip link add link swp1 name swp1.10 type vlan id 10",
    ]


@pytest.mark.parametrize(
    ("sheet", "words"),
    [
        (HEADINGS + "leaf1,swp1,spnie1,Ethernet0", "csv:2: 'spnie1' has no config; did you mean 'spine1'?"),
        (HEADINGS + CABLE + "leaf1,swp1,spine1,Ethernet4", "csv:3: leaf1:swp1 already has the cable on line 2"),
        (HEADINGS + CABLE + "spine1,Ethernet0,leaf1,swp1,100G", "csv:3: line 2 gives this cable another speed"),
        (HEADINGS + CABLE + ",swp2,spine1,Ethernet4", "csv:3: this cable lacks a device"),
        (HEADINGS + "leaf1,swp1,spine1,", "csv:2: this cable lacks a port"),
        (HEADINGS + "leaf1,swp1,leaf1,swp1", "csv:2: this cable joins leaf1:swp1 to itself"),
        (HEADINGS + "leaf1,swp1,spine1,Ethernet0,400", "csv:2: '400' has no unit"),
        ("from;to;speed\nleaf1:swp1;spine1:Ethernet0;1.600G", "csv:2: '1.600G' could have a decimal mark or"),
        (HEADINGS + "a,eth1,b,eth1", "no device in"),
        (HEADINGS + 'leaf1,swp1,spine1,"Ethernet0\n' + CABLE, "csv:2: a quote in this row is never closed"),
        (HEADINGS, "lists no cables"),
        ("what,where\nleaf1,here", "no row has headings for both ends"),
        ((HEADINGS + CABLE).encode("utf-16"), "save the sheet as 'CSV UTF-8'"),
    ],
)
def test_a_wrong_sheet_is_refused_and_nothing_is_written(tmp_path, sheet, words):
    assert words in str(refusal(made, tmp_path, sheet))
    assert not (tmp_path / "lab").exists()


_PIECES = st.sampled_from([*',;:"\n\t .-#é', "leaf1", "spine1", "no", "007", "swp1", "1e99", "400G", "0", "$A", "{{"])


@given(st.integers(0, len(CABLE)), st.integers(0, 9), st.lists(_PIECES, max_size=6))
def test_a_mangled_sheet_is_refused_or_gives_a_lab_that_loads(tmp_path_factory, start, length, pieces):
    folder = tmp_path_factory.mktemp("sheet")
    try:
        files, _ = imported(folder, HEADINGS + CABLE[:start] + "".join(pieces) + CABLE[start + length :])
    except InputError as error:
        assert "links.csv" in str(error)
    else:
        write_new(files, folder / "lab")
        assert load_lab(str(folder / "lab")).topology.links


def test_two_configs_for_one_router(tmp_path):
    assert "would configure leaf1" in str(refusal(made, tmp_path, configs={"leaf1_frr.conf": ""}))
