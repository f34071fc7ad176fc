"""What a verdict says that it checked, and left out."""

import json

import pytest

from fabriclab.checks.judge import judge, judge_step
from fabriclab.reports.document import as_markdown
from fabriclab.reports.html.page import run_page
from fabriclab.reports.json_result import result_json
from fabriclab.reports.junit import junit_xml
from fabriclab.reports.text import extent_text
from fabriclab.reports.views import result_view
from tests.bgp_builders import BgpNet
from tests.builders import clos, recording


def line(net, baseline=None):
    context = net.context(baseline=baseline)
    return extent_text(judge_step(context.recording, context.previous, context.record).extent)


def racks():
    """In each family, each of two leaves has a subnet and its own address in it."""
    return clos(2, 2)


def spines_with_one_asn():
    net = BgpNet("leaf1 spine1", "leaf1 spine2", "leaf2 spine1", "leaf2 spine2")
    for number, name in enumerate(("leaf1", "leaf2", "spine1", "spine2"), 1):
        net.address(name, "lo", f"10.0.0.{number}/32")
        net.router(name, f"router bgp {65000 + min(number, 3)}\n network 10.0.0.{number}/32\n")
    return net


CASES = {
    "all": (racks(), "Checked 8 pairs among 2 routers (IPv4, IPv6; declared endpoints). Left out: nothing."),
    "a link": (
        racks().address("leaf1", "spine1", "172.16.0.0/31").address("spine1", "leaf1", "172.16.0.1/31"),
        "Left out: 1 link subnet.",
    ),
    "a loopback": (racks().address("spine1", "lo", "10.9.9.9/32"), "Left out: 1 address not declared."),
    "a host": (clos(2, 2, "leaf1 host1"), "Left out: 1 host not declared."),
    "transit routers": (spines_with_one_asn(), "Left out: 2 pairs to or from transit routers."),
    "a family": (spines_with_one_asn().address("leaf1", "lo", "fd00::1/128"), "not originated, all of IPv6."),
}


@pytest.mark.parametrize(("net", "ending"), CASES.values(), ids=CASES)
def test_the_line_names_what_is_left_out(net, ending):
    assert line(net).endswith(ending)


def test_pairs_that_pass_what_is_not_modelled_are_not_counted_as_checked():
    net = racks()
    net.kernel("spine1", unmodelled=("a firewall rule",))
    assert line(net).startswith("Checked 0 pairs")
    assert line(net).endswith("Left out: 8 pairs whose path is not modelled.")


def test_pairs_that_a_fault_cuts_off_are_not_counted_as_checked():
    net = clos(3, 2)
    net.power_off("leaf3")
    assert line(net.converge(), baseline=clos(3, 2)).startswith("Checked 8 pairs")
    assert line(net, baseline=clos(3, 2)).endswith("Left out: 12 pairs cut off by a fault.")


def test_every_format_has_the_baseline_and_the_most_that_a_step_left_out():
    net = clos(3, 2)
    net.power_off("leaf3")
    run = recording(net.intent(), clos(3, 2).record(), net.converge().record())
    result = judge(run)
    text = "Checked 24 pairs among 3 routers (IPv4, IPv6; declared endpoints). "
    text += "Left out: up to 12 pairs cut off by a fault."
    assert text in as_markdown(result_view(result))
    assert text in run_page(run, result)
    assert "Left out: 12 pairs cut off by a fault." in junit_xml(result)
    checked = json.loads(json.dumps(result_json(result)))["checked"]
    assert (checked["pairs"], checked["families"], checked["left_out"]) == (24, [4, 6], {"pairs-cut-off": 12})
