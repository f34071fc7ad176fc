from dataclasses import replace

import pytest

from fabriclab.model.errors import InputError
from fabriclab.workflows.diff.baseline_file import baseline_text, parse_baseline
from tests.diff_builders import RACK2, diff_of, fabric, filtered, outline, relearn, side

VERSION_1 = """\
fabriclab baseline 1
lab lab frr=8.4.4 endpoints=declared ties=router-id sweep=1

source leaf1 ip=4
source leaf2 ip=4,6
destination 10.1.2.0/24 owners=leaf2 isolated=leaf3

node leaf1 setup=0123456789ab peers=spine1,spine2
route leaf1 10.1.2.0/24 via=spine1(eth1)*66,spine1(eth2)*33 spare=spine2
 path leaf1 10.1.2.0/24 from=spine1(eth1),spine1(eth2) length=2 preference=50 med=5 communities=1:1,no-export
route leaf1 10.1.10.0/24@7 via=[blackhole]
route leaf1 fd00::/8 oldest-of=spine1,spine2

step baseline
  fits 1.6T

step sweep: node spine1
  fits 0bps
  failure no-route nodes=spine2 prefixes=10.1.2.0/24
  warning partition nodes=leaf1
  waived loop
  unreached 10.1.2.0/24 lost=50% from=leaf1

end
"""


def test_version_1_is_read_and_written_back_unchanged():
    assert baseline_text(parse_baseline(VERSION_1, "x")) == VERSION_1


def test_the_worst_links_are_read_and_written_back():
    text = VERSION_1.replace("  fits 1.6T\n", "  fits 1.6T\n  worst-link hashed median=233.3% p95=275.0%\n")
    behaviour = parse_baseline(text, "x")
    assert behaviour.steps["baseline"].worst_links == {"hashed": (2.333, 2.75)}
    assert baseline_text(behaviour) == text


def test_line_ends_spacing_and_comments_do_not_matter():
    edited = VERSION_1.replace("\n", "  \r\n").replace("node leaf1", "# reviewed\n\tnode  leaf1")
    assert parse_baseline(edited, "x") == parse_baseline(VERSION_1, "x")


def test_a_file_stands_in_for_its_lab():
    broken = relearn(fabric(), "leaf1", RACK2, "spine1*25", "spine2*75", med=3).forget("spine1", RACK2)
    lab = side(broken, fabric().power_off("leaf2"))
    assert diff_of(parse_baseline(baseline_text(lab), "x"), lab).causes == ()
    stored = parse_baseline(baseline_text(side(fabric())), "x")
    assert outline(diff_of(stored, filtered())) == {"spine1": ["regression paths leaf1"]}


def test_the_text_does_not_follow_the_order_of_observation():
    lab = side(fabric(3))
    nodes = {
        name: replace(node, routes=dict(reversed(node.routes.items()))) for name, node in reversed(lab.nodes.items())
    }
    assert baseline_text(replace(lab, nodes=nodes, sources=dict(reversed(lab.sources.items())))) == baseline_text(lab)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("baseline 1", "baseline 2", "x:1: .*upgrade"),
        ("source leaf1", "<<<<<<< HEAD\nsource leaf1", "x:4: a merge conflict"),
        ("spare=", "spar=", "x:9: this line is damaged"),
        ("*66", "*0", "x:9: this line is damaged"),
        ("10.1.10.0/24", "10.1.1000.0/24", "x:11: this line is damaged"),
        ("route leaf1 fd00", "route leaf9 fd00", "x:12: this line is damaged"),
        ("\nend\n", "", "x:22: the file is cut short"),
        ("step baseline\n  fits 1.6T", "", "cut short"),
    ],
)
def test_damage_is_named_with_its_line(old, new, message):
    with pytest.raises(InputError, match=message):
        parse_baseline(VERSION_1.replace(old, new), "x")
