import pytest
from hypothesis import given
from hypothesis import strategies as st

from fabriclab.analysis.frr.config import parse_asn, parse_config
from fabriclab.analysis.frr.references import lines_by_daemon, undefined_references

CONFIG = """\
! a comment
interface eth1
 ip address 10.0.0.1/24
router bgp 65001
neighbor UP peer-group
neighbor UP remote-as external
neighbor eth1 interface peer-group UP
neighbor eth2 interface peer-group UP
neighbor eth2 remote-as 65009
neighbor eth1 description remote-as 1
address-family ipv6 unicast
neighbor UP activate
exit-address-family
bgp router-id 192.0.2.1
ip prefix-list ALL permit any
router bgp 65001 vrf red
 neighbor eth9 interface remote-as external
"""


def test_blocks_need_neither_indentation_nor_exit():
    config = parse_config(CONFIG)
    places = {statement.line: (statement.block, statement.family) for statement in config.statements}
    assert places[3] == (("interface", "eth1"), ())
    assert places[12] == (("router", "bgp", "65001"), ("ipv6", "unicast"))
    assert places[14] == (("router", "bgp", "65001"), ())
    assert places[15] == ((), ())


def test_line_endings_and_spacing_change_nothing():
    untidy = CONFIG.replace("\n", "  \r\n").replace(" ", "\t ")
    assert parse_config(untidy).statements == parse_config(CONFIG).statements


def test_neighbours_inherit_from_their_group_and_override_it():
    config = parse_config(CONFIG)
    assert sorted(config.neighbors) == ["eth1", "eth2"]
    assert config.neighbor_setting("eth1", "remote-as").line == 6
    assert config.neighbor_setting("eth2", "remote-as").line == 9


def test_later_lines_override_and_take_back_earlier_ones():
    later = "router bgp 65001\nneighbor eth2 remote-as 7\nno neighbor eth1\nno router bgp 65001 vrf red\n"
    config = parse_config(CONFIG + later)
    assert list(config.neighbors) == ["eth2"]
    assert config.neighbor_setting("eth2", "remote-as").after("remote-as") == "7"
    assert not any(statement.vrf for statement in config.statements)


@pytest.mark.parametrize(("text", "asn"), [("65001", 65001), ("1.10", 65546), ("external", None), ("1.", None)])
def test_asn(text, asn):
    assert parse_asn(text) == asn


@pytest.mark.parametrize(
    ("use", "kind", "definition"),
    [
        ("neighbor a route-map X in", "route-map", "route-map X permit 10"),
        ("redistribute connected route-map X", "route-map", "route-map X deny 1"),
        ("aggregate-address 10.0.0.0/8 suppress-map X", "route-map", "route-map X permit 10"),
        ("neighbor a prefix-list X out", "ip prefix-list", "ip prefix-list X seq 5 permit any"),
        ("address-family ipv6\nneighbor a prefix-list X in", "ipv6 prefix-list", "ipv6 prefix-list X permit any"),
        ("neighbor a filter-list X in", "bgp as-path access-list", "bgp as-path access-list X permit ^$"),
        ("route-map R permit 1\ncall X", "route-map", "route-map X permit 10"),
        ("route-map R permit 1\nmatch ipv6 address prefix-list X", "ipv6 prefix-list", "ipv6 prefix-list X deny any"),
        ("route-map R permit 1\nmatch ip address X", "access-list", "access-list X permit any"),
        ("route-map R permit 1\nmatch community X any", "bgp community-list", "bgp community-list standard X deny 1:1"),
        ("route-map R permit 1\nset comm-list X delete", "bgp community-list", "bgp community-list X permit 1:1"),
    ],
)
def test_a_name_is_undefined_until_its_own_kind_defines_it(use, kind, definition):
    decoy = "ip prefix-list X permit any" if kind != "ip prefix-list" else "ipv6 prefix-list X permit any"
    text = f"{decoy}\nrouter bgp 1\n{use}\n"
    assert [(each.kind, each.name) for each in undefined_references(parse_config(text))] == [(kind, "X")]
    assert undefined_references(parse_config(text + definition)) == []


@pytest.mark.parametrize(
    "line",
    [
        "bgp route-map delay-timer 1",
        "neighbor a description see route-map X",
        "no neighbor a route-map X in",
        "match ip address prefix-len 24",
    ],
)
def test_these_name_nothing(line):
    assert undefined_references(parse_config(f"router bgp 1\n{line}")) == []


def test_daemons_that_lines_need():
    text = "interface e\n ip ospf cost 1\nrouter bgp 1\n neighbor a bfd\nip route 10.0.0.0/8 blackhole\n"
    needed = {daemon: [line.line for line in lines] for daemon, lines in lines_by_daemon(parse_config(text)).items()}
    assert needed == {"ospfd": [2], "bgpd": [3, 4], "bfdd": [4], "staticd": [5]}


WORDS = (
    "router bgp vrf neighbor route-map permit match ip address prefix-list peer-group exit no community-list 1 \n \n"
)


@given(st.lists(st.sampled_from(WORDS.split(" ")), max_size=40))
def test_mangled_text_is_read_line_for_line(words):
    text = " ".join(words)
    config = parse_config(text)
    lines = text.split("\n")
    found = [
        *config.statements,
        *(reference.statement for reference in undefined_references(config)),
        *(line for own in config.neighbors.values() for line in own),
    ]
    assert all(statement.words == tuple(lines[statement.line - 1].split()) for statement in found)
