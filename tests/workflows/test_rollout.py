from dataclasses import replace

import pytest

from fabriclab.checks.forwarding import check_black_holes
from fabriclab.labfile.load import load_lab
from fabriclab.model.errors import InputError
from fabriclab.model.expectation import HasRoute
from fabriclab.model.intent import Endpoint
from fabriclab.workflows.rollout.plan import plan_rollout, shared_intent
from tests.builders import clos, codes


@pytest.fixture(scope="module")
def rename():
    return load_lab("rename-before"), load_lab("rename-after", ["budget.loss=0ms"])


def test_named_stages_come_first_and_the_rollback_reverses_them_all(rename):
    _, scenario = plan_rollout(*rename, ["node spine2", "role leaf"], "node", drain=False)
    stages = [sorted(step.action.configs) for step in scenario.steps]
    assert stages == [["spine2"], ["leaf1", "leaf2"], ["spine1"], ["spine1"], ["leaf1", "leaf2"], ["spine2"]]
    assert b"permit 65100:2" in scenario.steps[0].action.configs["spine2"].content
    assert b"permit 65100:1" in scenario.steps[-1].action.configs["spine2"].content
    assert {step.budget.loss_ms for step in scenario.steps} == {0}


def test_a_new_prefix_is_demanded_once_the_change_is_complete(rename):
    _, scenario = plan_rollout(*rename, [], "tier", drain=False)
    assert [step.staged for step in scenario.steps] == [True, False, True, False]


def test_half_way_only_what_both_labs_intend_is_demanded():
    before, after = load_lab("bag", ["policy.aggregation.mode=static"]), load_lab("bag")
    lab, scenario = plan_rollout(before, after, ["region east"], "region", drain=False)
    half_way, rolled_out, _, rolled_back = scenario.steps
    assert {each.node for each in half_way.intent.aggregates}.isdisjoint({"east-bag1", "west-bag2"})
    assert half_way.intent.endpoints == before.intent.endpoints
    assert (rolled_out.intent, rolled_out.expectations) == (after.intent, after.expectations)
    assert rolled_back.intent is None
    assert lab.intent.aggregates == before.intent.aggregates


def test_a_standing_rule_of_both_labs_holds_through_the_drains(rename):
    both, old, new = (HasRoute("leaf*", f"10.{number}.0.0/16", always=True) for number in range(3))
    before = replace(rename[0], expectations=(replace(both, always=False), old))
    _, scenario = plan_rollout(before, replace(rename[1], expectations=(both, new)), ["node *"], "node", drain=True)
    in_force = [{*step.expectations, *step.standing} for step in scenario.steps]
    assert in_force == [{both}, {both}, {both, new}, {both}, {both}, set(before.expectations)]


def judged_half_way(rename, net, before=None, after=None):
    """The codes of lost traffic in a state, between two labs that differ from its intent in some fields."""
    fields = {"endpoints": net.intent().endpoints}
    labs = (
        replace(lab, intent=replace(lab.intent, **fields | (own or {})))
        for lab, own in zip(rename, (before, after), strict=True)
    )
    lab, scenario = plan_rollout(*labs, [], "tier", drain=False)
    intent = replace(scenario.steps[0].intent or lab.intent, fabric=net.fabric)
    return codes(check_black_holes(net.context(intent=intent)))


@pytest.mark.parametrize(
    "changed",
    [{"name": "renamed"}, {"prefixes": ("10.1.2.0/23",)}, {"prefixes": ("10.1.2.0/25",)}],
    ids=["renamed", "widened", "narrowed"],
)
def test_addresses_that_both_labs_serve_must_be_reached_half_way(rename, changed):
    net = clos()
    after = net.endpoints["leaf1"], replace(Endpoint("leaf2", "leaf2", ("10.1.2.0/24",)), **changed)
    assert judged_half_way(rename, net, after={"endpoints": after}) == []
    assert judged_half_way(rename, net.unroute("spine1", "10.1.2.0/24"), after={"endpoints": after}) == ["no-route"]


@pytest.mark.parametrize("side", ["before", "after"])
def test_a_pair_that_only_one_lab_isolates_need_not_be_reached_half_way(rename, side):
    net = clos(3).unroute("leaf1", "10.1.2.0/24")
    isolating = {side: {"isolated": (("leaf1", "leaf2"),)}}
    assert judged_half_way(rename, net, **isolating) == []
    assert judged_half_way(rename, net.unroute("leaf3", "10.1.2.0/24"), **isolating) == ["no-route"]


@pytest.mark.parametrize(("drain", "counts"), [(False, [1, 2, 1, 1]), (True, [0, 0, 1, 0, 0, 2, 0, 0, 1, 0, 0, 1])])
def test_what_both_labs_expect_is_demanded_after_every_stage(drain, counts):
    both = "no_route: {at: spine1, prefix: 192.0.2.0/24}"
    before = load_lab("rename-before", [f"expect=[{both}]"])
    after = load_lab("rename-after", [f"expect=[reachable: {{from: leaf1, to: leaf2}}, {both}]"])
    _, scenario = plan_rollout(before, after, [], "tier", drain)
    assert [len(step.expectations) for step in scenario.steps] == counts
    assert all(step.expectations[-1:] in ((), before.expectations) for step in scenario.steps)


@pytest.mark.parametrize(
    ("stages", "grouping", "message"),
    [
        (["spine1"], "node", "'spine1' is not a stage"),
        (["role core"], "node", "has no changed node"),
        (["domain hall"], "node", "no domain is called 'hall'"),
        ([], "region", "leaf1 changes and has no region"),
        ([], "teir", "did you mean 'tier'"),
    ],
)
def test_wrong_stages(rename, stages, grouping, message):
    with pytest.raises(InputError, match=message):
        plan_rollout(*rename, stages, grouping, drain=False)


def test_a_router_cannot_change_its_image(rename):
    before, after = rename
    nodes = after.topology.nodes | {"leaf1": replace(after.topology.nodes["leaf1"], image="frr:10.3.0")}
    with pytest.raises(InputError, match="leaf1 has another image"):
        plan_rollout(before, replace(after, topology=replace(after.topology, nodes=nodes)), [], "node", drain=False)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("policy.bfd={}", "more than frr.conf differs on leaf1: /etc/frr/daemons cannot change"),
        ("name=x", "nothing to roll"),
    ],
)
def test_a_change_that_cannot_be_applied_live(rename, override, message):
    with pytest.raises(InputError, match=message):
        plan_rollout(rename[0], load_lab("rename-before", [override]), [], "node", drain=False)


@pytest.mark.parametrize(
    ("before", "after", "both"),
    [(["*"], ["*"], ["*"]), (["*"], ["a b"], ["a b"]), (["a b c"], ["b c d"], ["b c"]), (["a b"], [], [])],
)
def test_half_way_only_the_tenants_that_both_labs_isolate_are_kept_apart(before, after, both):
    lab = load_lab("leaf-spine", ["fabric.tenants=[a, b]"]).intent
    old, new = (replace(lab, isolated_tenants=tuple(tuple(each.split()) for each in side)) for side in (before, after))
    shared = shared_intent(old, new)
    assert [" ".join(group) for group in shared.isolated_tenants] == both
    assert shared.endpoints == lab.endpoints
