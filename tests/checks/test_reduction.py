"""A stand-in's racks are destinations and never sources, and every format says what was not real."""

import json

import pytest

from fabriclab.checks.judge import judge
from fabriclab.model.intent import Reduction
from fabriclab.model.result import Severity, Status
from fabriclab.reports.document import as_markdown
from fabriclab.reports.html.page import run_page
from fabriclab.reports.json_result import result_json
from fabriclab.reports.views import result_view
from tests.builders import Net, recording
from tests.reports.results import on_screen

REDUCTION = Reduction({"leaf": ("leaf1",), "spine": ("spine1",)}, {"injector": {"leaf": ("leaf2", "leaf3")}}, 1, 4)


def reduced_net():
    net = Net("leaf1 spine1", "spine1 injector", reduction=REDUCTION).rack("leaf1", "10.1.1.0/24")
    net.endpoint("injector", "10.1.2.0/24", name="leaf2")
    return net.route("leaf1", "10.1.2.0/24", "spine1").route("spine1", "10.1.2.0/24", "injector")


def checks(net):
    (baseline,) = judge(recording(net.intent(), net.record())).scenarios[0].steps
    return {check.name: check for check in baseline.checks}


def test_a_stand_in_need_reach_nobody_and_the_statement_is_no_pass():
    found = checks(reduced_net())
    assert (found["black-holes"].status, found["reduction"].status) == (Status.PASSED, Status.SKIPPED)
    assert "1 pair" in found["black-holes"].summary


def test_traffic_that_does_not_reach_a_stand_in_is_a_black_hole():
    (finding,) = checks(reduced_net().unroute("spine1", "10.1.2.0/24"))["black-holes"].findings
    assert finding.severity is Severity.FAILURE
    assert "10.1.2.0/24 (leaf2) is dropped at spine1" in finding.message


def terminal(_, result):
    return on_screen(result_view(result), width=400)


@pytest.mark.parametrize(
    "render",
    [terminal, run_page, lambda _, result: as_markdown(result_view(result)), lambda _, r: json.dumps(result_json(r))],
    ids=["terminal", "html", "markdown", "json"],
)
def test_every_format_states_what_was_real(render):
    net = reduced_net()
    run = recording(net.intent(), net.record())
    text = render(run, judge(run))
    assert "2 of 4 routers were real" in text
    assert "FRR ran on 2 routers (1 leaf, 1 spine); ExaBGP stood in for 2 routers (2 leaf)" in text
    assert "traffic was sent only from leaf1," in text
    assert "4 parallel links ran as 1" in text


def test_json_names_every_router():
    net = reduced_net()
    document = json.loads(json.dumps(result_json(judge(recording(net.intent(), net.record())))))
    assert document["reduction"]["real"] == {"leaf": ["leaf1"], "spine": ["spine1"]}
    assert document["reduction"]["stand_ins"] == {"injector": {"leaf": ["leaf2", "leaf3"]}}
