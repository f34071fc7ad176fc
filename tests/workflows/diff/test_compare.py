from dataclasses import replace

import pytest

from fabriclab.analysis.targets import parse_target
from fabriclab.model.errors import InputError
from fabriclab.model.expectation import HasRoute, Reach
from fabriclab.model.intent import Waiver
from fabriclab.model.recording import Activity
from fabriclab.model.result import CheckResult, Finding, ScenarioResult, Severity, Status, StepResult
from fabriclab.workflows.diff.behaviour import with_sweep
from fabriclab.workflows.diff.compare import parse_declaration
from fabriclab.workflows.diff.model import StepKind
from fabriclab.workflows.sweep.plan import Failure, FailureResult, SweepPlan, SweepResult
from tests.bgp_builders import BgpNet
from tests.builders import Net
from tests.diff_builders import RACK1, RACK2, diff_of, fabric, filtered, outline, relearn, side

LEAK = "192.0.2.0/24"


def test_a_lab_does_not_differ_from_itself():
    diff = diff_of(fabric(), fabric())
    assert (diff.status, diff.causes, diff.idle_edits) == ("passed", (), ())


def test_a_change_starts_at_the_edited_sender_and_shows_its_lines():
    diff = diff_of(fabric(), filtered().configure("leaf2", " timers bgp 1 3"))
    assert (diff.status, outline(diff)) == ("failed", {"spine1": ["regression paths leaf1"]})
    line, _ = diff.causes[0].edits[0].added
    assert (line.text, line.place) == ("neighbor leaf1 filter-list X out", "spine1/frr.conf:3")
    assert (diff.changes[0].before, diff.changes[0].after) == ("via spine1, spine2", "via spine2")
    assert [edit.node for edit in diff.idle_edits] == ["leaf2"]


def test_of_two_edited_ends_the_one_that_changes_other_routes_is_blamed():
    after = filtered().configure("leaf1", " timers bgp 1 3")
    assert list(outline(diff_of(fabric(), after))) == ["leaf1 spine1"]
    assert list(outline(diff_of(fabric(), relearn(after, "leaf2", RACK1, "spine2")))) == ["spine1"]


def leaking(net):
    net.configure("leaf2", f" network {LEAK}").path("leaf2", LEAK)
    return relearn(relearn(net, "spine2", LEAK, "leaf2"), "leaf1", LEAK, "spine2")


def test_two_mistakes_are_two_causes_and_a_leak_is_followed_upstream():
    assert outline(diff_of(fabric(), leaking(filtered()))) == {
        "leaf2": ["regression leaked leaf1", "regression leaked leaf2", "regression leaked spine2"],
        "spine1": ["regression paths leaf1"],
    }


def test_the_same_edit_on_several_nodes_is_one_cause():
    after = fabric()
    for leaf, prefix in (("leaf1", RACK2), ("leaf2", RACK1)):
        relearn(after.configure(leaf, " maximum-paths 1"), leaf, prefix, "spine1")
    assert list(outline(diff_of(fabric(), after))) == ["leaf1 leaf2"]


def black_holed():
    return fabric().configure("spine1", " table-map NONE").forget("spine1", RACK2)


def test_lost_reachability_is_a_regression_and_its_repair_is_not():
    lost = diff_of(fabric(), black_holed())
    assert (lost.changes[0].kind, lost.changes[0].after, list(outline(lost))) == ("unreachable", "50% lost", ["spine1"])
    repaired = diff_of(black_holed(), fabric())
    assert repaired.status == "passed"
    assert {change.kind for change in repaired.changes} == {"reachable", "mended", "added"}


def test_a_failure_that_is_waived_is_not_mended_and_excuses_nothing():
    unwanted = {"expectations": (HasRoute("leaf1", RACK2, present=False),)}
    after = filtered()
    after.intent_fields["waivers"] = (Waiver("expected-no-route", "known"),)
    diff = diff_of(side(fabric(), **unwanted), side(after, **unwanted))
    assert outline(diff) == {"spine1": ["regression paths leaf1"]}


def test_wrong_weights_are_not_mended_by_losing_a_path():
    skewed = relearn(fabric(), "leaf1", RACK2, "spine1*25", "spine2*75")
    assert outline(diff_of(skewed, filtered()))["spine1"][0] == "regression paths leaf1"
    assert diff_of(skewed, fabric().configure("leaf1", " timers bgp 1 3")).status == "passed"


def test_a_broken_expectation_does_not_hide_another_from_the_same_node():
    def expecting(*unreachable):
        return side(fabric(3), expectations=tuple(Reach("leaf1", name, reachable=False) for name in unreachable))

    assert diff_of(expecting("leaf2"), expecting("leaf2")).status == "passed"
    assert diff_of(expecting("leaf2"), expecting("leaf2", "leaf3")).status == "failed"


def test_a_failure_is_new_where_its_node_and_its_prefix_were_only_known_apart():
    def holding(*routes):
        return side(fabric(), expectations=tuple(HasRoute(*route, present=False) for route in routes))

    known = ("spine1", RACK1), ("spine2", RACK2)
    assert diff_of(holding(*known), holding(*known, ("spine1", RACK2))).status == "failed"


def test_a_repair_does_not_excuse_a_lost_default_route():
    before = relearn(black_holed(), "leaf1", "0.0.0.0/0", "spine2")
    lost = [each for each in diff_of(before, fabric()).changes if each.rating == "regression"]
    assert [(each.kind, each.prefixes) for each in lost] == [("withdrawn", ("0.0.0.0/0",))]


def test_what_is_sent_to_a_speaker_without_a_table_is_compared():
    def sending(*prefixes):
        net = BgpNet("leaf1 leaf2", "leaf1 injector").rack("leaf1", RACK1).rack("leaf2", RACK2)
        net.converge().configure("leaf1", *(f" network {prefix}" for prefix in prefixes))
        return net.send("leaf1", "injector", *prefixes)

    assert outline(diff_of(sending(RACK1), sending(RACK1, RACK2))) == {"leaf1": ["regression leaked injector"]}
    assert outline(diff_of(sending(RACK1), sending())) == {"leaf1": ["regression withdrawn injector"]}


def test_a_failure_on_both_sides_is_said_and_passes():
    diff = diff_of(black_holed(), black_holed())
    assert (diff.status, diff.causes) == ("passed", ())
    assert "undefined-policy" in diff.standing


@pytest.mark.parametrize("size", [{"leaves": 3}, {"spines": 3}])
def test_growth_passes_and_shrinking_does_not(size):
    grown = diff_of(fabric(), fabric(**size))
    assert grown.status == "passed" and grown.changes
    assert diff_of(fabric(**size), fabric()).status == "failed"


def test_growth_does_not_excuse_a_lost_community():
    before = relearn(fabric(), "spine1", RACK2, "leaf2", communities=("1:1",))
    changes = [each for each in diff_of(before, fabric(spines=3)).changes if each.rating == "regression"]
    assert [(each.kind, each.before, each.after) for each in changes] == [("attributes", "community 1:1", "without it")]


def test_reaching_what_was_isolated_is_a_regression():
    apart = fabric(3, isolated=(("leaf1", "leaf2"),)).forget("leaf1", RACK2).forget("leaf2", RACK1)
    diff = diff_of(apart, fabric(3).configure("leaf1", " no neighbor X"))
    assert {(each.before, each.rating) for each in diff.changes if each.kind == "reachable"} == {
        ("isolated", "regression")
    }


def weighted(first, second, frr):
    return replace(side(relearn(fabric(), "leaf1", RACK2, f"spine1*{first}", f"spine2*{second}")), frr=frr)


def test_weights_are_compared_within_rounding_between_versions():
    assert diff_of(weighted(25, 75, "8.4.4"), weighted(84, 254, "10.3")).causes == ()
    assert outline(diff_of(weighted(25, 75, "8.4.4"), weighted(127, 254, "10.3"))) == {
        "leaf1": ["regression weights leaf1"]
    }


def test_a_spare_path_that_comes_or_goes_is_a_regression():
    valley = fabric().configure("leaf1", " no neighbor X").path("spine1", RACK2, "leaf1", used=False)
    assert outline(diff_of(fabric(), valley)) == {"leaf1": ["regression leaked spine1"]}
    assert outline(diff_of(valley, fabric())) == {"leaf1": ["regression withdrawn spine1"]}


def test_a_failure_that_is_no_longer_survived():
    survived = fabric().power_off("spine1").converge()
    edited = fabric().configure("spine2", " timers bgp 1 3")
    diff = diff_of(side(fabric(), survived), side(edited, survived.copy().forget("spine2", RACK2)))
    assert outline(diff) == {"spine2": ["regression unreachable leaf1", "regression failure spine2"]}
    assert {change.steps for change in diff.changes} == {("scenario 1: step",)}


def test_a_scenario_that_is_no_longer_tried_is_a_regression():
    assert outline(diff_of(side(fabric(), fabric()), fabric())) == {"": ["regression untried"]}


def test_so_is_a_step_of_one_but_not_a_step_more():
    one, two = side(fabric(), fabric()), side(fabric(), fabric(), fabric())
    assert [change.steps for change in diff_of(two, one).changes] == [("scenario 2: step",)]
    assert diff_of(one, two).causes == ()


def swept(**findings):
    """The finding, if any, of the death of each named node."""
    outcomes = []
    for node, finding in findings.items():
        step = StepResult("fail", (CheckResult("check", Status.PASSED, (finding,) if finding else ()),))
        outcomes.append(FailureResult(Failure((parse_target(["node", node]),)), ScenarioResult(node, (step,))))
    return with_sweep(side(fabric()), SweepResult("lab", SweepPlan(1, ()), ScenarioResult("", ()), tuple(outcomes)))


def test_a_swept_failure_that_now_partitions_is_a_regression_unless_it_is_new():
    parted = Finding("partition", Severity.WARNING, ("leaf1",), "cut off")
    assert diff_of(swept(spine1=None), swept(spine1=parted)).changes[0].steps == ("sweep: node spine1",)
    assert diff_of(swept(spine1=None), swept(spine1=None, leaf1=parted)).causes == ()
    assert diff_of(swept(spine1=None), swept(spine1=Finding("x", Severity.ERROR, (), "not run"))).status == "error"
    assert outline(diff_of(swept(spine1=None), fabric())) == {"": ["regression untried"]}


def test_a_domain_that_is_no_longer_swept_is_a_regression():
    after = swept(spine1=None)
    domain = replace(after.steps["sweep: node spine1"], kind=StepKind.SWEPT_DOMAIN)
    before = replace(after, steps=after.steps | {"sweep: domain hall": domain})
    assert [(each.kind, each.steps) for each in diff_of(before, after).changes] == [
        ("untried", ("sweep: domain hall",))
    ]


def test_swept_failures_that_fail_alike_are_one_change():
    lost = {name: Finding("no-route", Severity.FAILURE, (name,), f"lost at {name}") for name in ("spine1", "spine2")}
    before, after = swept(spine1=None, spine2=None), swept(**lost)
    (change,) = diff_of(before, after).changes
    assert (change.nodes, change.steps) == (("spine1", "spine2"), ("sweep: node spine1", "sweep: node spine2"))


def test_a_daemon_that_comes_with_a_release_is_no_edit():
    daemons = fabric().routers["leaf1"].daemons
    assert diff_of(fabric(), fabric().state("leaf1", daemons=(*daemons, "mgmtd"))).idle_edits == ()
    assert diff_of(fabric(), fabric().state("leaf1", daemons=(*daemons, "ospfd"))).idle_edits != ()


@pytest.mark.parametrize(
    ("fits", "frr", "ratings"),
    [
        (99, "8.4.4", ["regression"]),
        (99, "10.3", []),
        (90, "10.3", ["regression"]),
        (200, "8.4.4", ["harmless"]),
        (None, "8.4.4", ["regression"]),
    ],
)
def test_load(fits, frr, ratings):
    def carrying(throughput, **fields):
        lab = side(fabric())
        return replace(lab, steps={"baseline": replace(lab.steps["baseline"], throughput=throughput)}, **fields)

    assert [change.rating for change in diff_of(carrying(100), carrying(fits, frr=frr)).changes] == ratings


@pytest.mark.parametrize(
    ("before", "after", "ratings"),
    [
        ((1, 1), (1.5, 1.5), ["regression"]),
        ((0.5, 0.5), (1, 1), ["harmless"]),
        ((2, 2.5), (1.5, 1.75), ["harmless"]),
        ((2, 2.5), (2.25, 2.5), []),
        (None, (2, 2), []),
    ],
)
def test_the_worst_link_of_queue_pairs(before, after, ratings):
    def pinned(worst):
        lab = side(fabric())
        step = replace(lab.steps["baseline"], worst_links={"pinned": worst} if worst else {})
        return replace(lab, steps={"baseline": step})

    assert [change.rating for change in diff_of(pinned(before), pinned(after)).changes] == ratings


def test_a_side_that_was_not_seen_never_passes():
    moving = side(fabric(), unsettled=(Activity("leaf1", "routes change"),))
    assert diff_of(moving, moving).status == diff_of(moving, fabric()).status == "error"
    assert diff_of(fabric(), moving).status == "failed"
    assert diff_of(fabric(), moving, "failure").status == "error"
    blind = fabric()
    blind.snapshot = lambda whole=blind.snapshot: whole(unobserved={"spine1": "no answer"})
    assert diff_of(blind, blind).status == "error"
    assert diff_of(Net("a b"), Net("a b")).errors[-1].endswith("no two endpoints are meant to reach each other")


@pytest.mark.parametrize(
    ("declaration", "passes"),
    [
        ("paths", True),
        ("routes spine1", True),
        ("paths leaf*", True),
        ("paths spine1 10.1.0.0/16", True),
        ("paths spine2", False),
        ("paths spine1 10.1.1.0/24", False),
        ("paths fd00::/8", False),
        ("weights", False),
    ],
)
def test_declarations(declaration, passes):
    diff = diff_of(fabric(), filtered(), declaration)
    assert (diff.status, diff.unused) == (("passed", ()) if passes else ("failed", (declaration,)))


def test_declaring_routes_does_not_excuse_lost_traffic():
    assert diff_of(fabric(), black_holed(), "routes").status == "failed"
    assert diff_of(fabric(), black_holed(), "routes", "unreachable spine1", "failure spine1").status == "passed"


@pytest.mark.parametrize(
    ("text", "cause"), [("leak", "did you mean 'leaked'"), ("", "choose from"), ("paths 10.0.0.1/8", "host bits")]
)
def test_a_bad_declaration_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_declaration(text)


def test_a_changed_secret_is_noticed_and_not_shown():
    old, new = (fabric().configure("leaf1", f" neighbor spine1 password {word}") for word in ("hunter1", "hunter2"))
    diff = diff_of(old, new)
    assert [edit.node for edit in diff.idle_edits] == ["leaf1"] and "hunter" not in repr(diff)
