"""What counters and recorded routes prove about each entry of a policy, and the minimum that a lab demands."""

from dataclasses import replace
from pathlib import Path

import pytest

from fabriclab import api
from fabriclab.analysis.coverage.tally import coverage_of
from fabriclab.checks.judge import judge
from fabriclab.checks.registry import Checks
from fabriclab.importers.frr_files import appended
from fabriclab.model.coverage import ConfigCounters, PolicyCounters
from fabriclab.model.topology import FilePart, NodeFile
from fabriclab.reports.coverage import lcov
from fabriclab.reports.views import run_reports
from fabriclab.workflows.base import RunReport
from tests.bgp_builders import BgpNet
from tests.builders import recording

LETTERS = {"matched": "Y", "unmatched": "n", "unmeasured": "?"}
IN, OUT = "neighbor b route-map M in", "neighbor b route-map M out"
REDISTRIBUTED = "redistribute static route-map M"
PREFIX = "10.1.0.0/24"


def lines(text):
    return [line.strip() for line in text.split(";")]


def net_with(attachment, policy):
    return BgpNet("a b").configure("b", "neighbor a interface").configure("a", *lines(f"{attachment}; {policy}"))


def counters(node="a", counts=None, config=None, source="a.conf", daemon="bgpd", **fields):
    """A route-map's entry is written `M permit 10`."""
    named = {key if "list" in key else f"route-map {key}": count for key, count in (counts or {}).items()}
    return ConfigCounters(node, config, fields.pop("parts", (FilePart(1, source),)), {daemon: named}, **fields)


def run_of(net, *configs, actions=0, **intent):
    baseline = replace(net.record(), counters=PolicyCounters(configs, actions))
    return recording(replace(net.intent(), **intent), baseline)


def statuses(run):
    return "".join(LETTERS[each.status] for each in coverage_of(run).entries)


ONWARD = "route-map M permit 10; on-match next; route-map M deny 20; match tag 1; route-map M permit 30; match tag 2"
GOTO = "route-map M permit 10; on-match goto 30; route-map M deny 20; match tag 1; route-map M permit 30; match tag 2"
PLAIN = "route-map M deny 10; match tag 1; route-map M permit 20"
LISTED = "ip prefix-list P permit 10.0.0.0/8 ge 9; route-map M permit 10; match ip address prefix-list P"
HIT = "ip prefix-list P seq 10 permit 10.0.0.0/8 ge 9 le 32"
ONE_PERMIT = "bgp community-list standard C permit 1:1; route-map M permit 10; match community C"


@pytest.mark.parametrize(
    ("policy", "counts", "fields", "expected"),
    [
        (PLAIN, {"M permit 20": 1}, {}, "nY"),
        (PLAIN, {"M deny 10": 1}, {"unread": ("zebra",)}, "Y?"),
        (PLAIN, {"M deny 10": 4, "M permit 20": 4}, {"unoptimised": ("M",)}, "nY"),
        (PLAIN, {"M deny 10": 4, "M permit 20": 3}, {"unoptimised": ("M",)}, "YY"),
        ("route-map M permit 10", {"M permit 10": 4}, {"unoptimised": ("M",)}, "?"),
        (ONWARD, {"M permit 10": 4, "M deny 20": 4, "M permit 30": 4}, {}, "Y??"),
        (ONWARD, {"M permit 10": 4, "M deny 20": 4, "M permit 30": 3}, {}, "YY?"),
        (ONWARD, {"M permit 10": 4, "M deny 20": 4, "M permit 30": 5}, {}, "Y?Y"),
        (GOTO, {"M permit 10": 4, "M permit 30": 4}, {}, "Yn?"),
        (LISTED, {"M permit 10": 1, HIT: 1}, {}, "YY"),
        (LISTED, {HIT: 1}, {}, "nn"),
        (LISTED, {"M permit 10": 1}, {}, "n?"),
        (ONE_PERMIT, {"M permit 10": 1}, {}, "YY"),
        (ONE_PERMIT, {"M permit 10": 1}, {"daemon": "zebra"}, "?Y"),
        (ONE_PERMIT, {}, {}, "nn"),
        (f"bgp community-list standard C permit 2:2; {ONE_PERMIT}", {"M permit 10": 1}, {}, "??Y"),
        ("access-list 10 permit any; route-map M permit 10; match tag 10", {"M permit 10": 1}, {}, "nY"),
        ("route-map FABRICLAB-PERMIT-ALL permit 10; route-map M permit 10", {}, {}, "n"),
        ("access-list VTY permit any; route-map M permit 10; line vty; access-class VTY", {}, {}, "n"),
    ],
)
def test_what_the_counters_prove(policy, counts, fields, expected):
    assert statuses(run_of(net_with(REDISTRIBUTED, policy), counters(counts=counts, **fields))) == expected


TWO = "ip prefix-list P seq 5 permit 10.1.0.0/24; ip prefix-list P seq 10 permit 10.2.0.0/24"
BOTH_HIT = {"ip prefix-list P seq 5 permit 10.1.0.0/24": 1, "ip prefix-list P seq 10 permit 10.2.0.0/24": 1}
BY_LIST = "route-map M permit 20; match ip address prefix-list P"
BY_OTHER_LIST = "route-map M deny 10; match ip address prefix-list Q"
OTHER_HIT = {"M deny 10": 1, "ip prefix-list Q seq 5 permit 10.3.0.0/24": 1}


@pytest.mark.parametrize(
    ("policy", "counts", "expected"),
    [
        (f"route-map M deny 10; match tag 1; {BY_LIST}", {}, "YYnY"),
        (f"route-map M deny 10; match tag 1; {BY_LIST}", {"M deny 10": 1}, "??YY"),
        (f"{BY_LIST}; match tag 1", {}, "??Y"),
        (f"{BY_LIST}; route-map M permit 30; match ip address prefix-list P; match tag 1", {}, "??Yn"),
        (f"ip prefix-list Q seq 5 permit 10.3.0.0/24; {BY_OTHER_LIST}; {BY_LIST}", OTHER_HIT, "YYYYY"),
    ],
)
def test_a_hit_is_no_proof_where_the_route_may_have_gone_another_way(policy, counts, expected):
    counted = counters(counts={"M permit 20": 1, **BOTH_HIT, **counts})
    assert statuses(run_of(net_with(REDISTRIBUTED, f"{TWO}; {policy}"), counted)) == expected


def test_recorded_routes_settle_a_hit_of_a_route_that_an_earlier_entry_took():
    policy = f"{TWO}; bgp community-list standard C permit 1:1; route-map M permit 10; match community C; {BY_LIST}"
    net = net_with(OUT, policy).path("a", PREFIX, communities=("1:1",)).path("a", "10.2.0.0/24")
    counted = counters(counts={"M permit 10": 1, "M permit 20": 1, **BOTH_HIT})
    assert statuses(run_of(net.send("a", "b", PREFIX, "10.2.0.0/24"), counted)) == "nYYYY"


def test_what_is_counted_between_steps_proves_no_match():
    counted = counters(counts={"M deny 10": 1}, between_steps={"bgpd": {"route-map M permit 20": 3}})
    assert statuses(run_of(net_with(REDISTRIBUTED, PLAIN), counted)) == "Y?"


def test_evpn_routes_are_counted_at_every_entry_that_they_try():
    net = net_with(f"address-family l2vpn evpn; {IN}", PLAIN)
    assert statuses(run_of(net, counters(counts={"M deny 10": 2, "M permit 20": 2}))) == "?Y"


PATHS = "bgp as-path access-list L deny _64600_; bgp as-path access-list L permit _64601_"
TAGS = "bgp community-list standard C permit 1:1; bgp community-list standard C permit 2:2"
TAGGED = f"{TAGS}; route-map M permit 10; match community C"


@pytest.mark.parametrize(
    ("policy", "path", "sent", "expected"),
    [
        ("", {"as_path": (64600,)}, False, "Yn"),
        ("", {"as_path": (64601,)}, True, "nY"),
        ("", {"as_path": (64600,)}, True, "?n"),
        ("", {"as_path": (64600,), "communities": ("no-export",)}, False, "?n"),
        ("aggregate-address 10.0.0.0/8 summary-only;", {"as_path": (64600,)}, False, "?n"),
        ("neighbor b addpath-tx-all-paths;", {"as_path": (64601,)}, True, "??"),
    ],
)
def test_a_route_counts_for_an_outbound_list_only_if_it_met_the_list(policy, path, sent, expected):
    net = net_with(f"{policy} neighbor b filter-list L out", PATHS).path("a", PREFIX, **path)
    assert statuses(run_of(net.send("a", "b", *[PREFIX] * sent), counters())) == expected


@pytest.mark.parametrize(
    ("sender", "path", "expected"),
    [
        ("", {"communities": ("2:2",)}, "nYY"),
        ("neighbor a route-map S out; route-map S permit 1; set community 1:1", {"communities": ("2:2",)}, "YnY"),
        ("no neighbor a send-community", {"communities": ("2:2",)}, "??Y"),
        ("", {"communities": ("2:2",), "as_path": (65001,)}, "??Y"),
    ],
)
def test_an_inbound_list_meets_what_the_neighbour_sent(sender, path, expected):
    net = net_with(IN, TAGGED).configure("b", *lines(sender)).path("b", PREFIX, **path).send("b", "a", PREFIX)
    assert statuses(run_of(net.path("a", PREFIX, "b"), counters(counts={"M permit 10": 1}))) == expected


def filtering(*as_path):
    return net_with("neighbor b filter-list L in", PATHS).path("b", PREFIX, as_path=as_path)


def accepting():
    return filtering(64601).send("b", "a", PREFIX).path("a", PREFIX, "b")


@pytest.mark.parametrize(
    ("first", "later", "expected"),
    [
        (accepting(), accepting(), "nY"),
        (accepting(), filtering(64600).send("b", "a", PREFIX), "YY"),
        (filtering(64600), filtering(64600).send("b", "a", PREFIX), "Yn"),
        (filtering(64601).send("b", "a", PREFIX).down("a", "b"), accepting(), "nY"),
        (net_with("", PATHS).path("b", PREFIX, as_path=(64601,)).send("b", "a", PREFIX), accepting(), "nY"),
    ],
)
def test_a_later_step_adds_what_has_changed(first, later, expected):
    start, then = (run_of(net, counters()) for net in (first, later))
    found = coverage_of(recording(start.intent, start.baseline, then.baseline)).entries
    assert "".join(LETTERS[each.status] for each in found if each.file == "a.conf") == expected


def test_routes_cannot_clear_a_list_where_steps_are_missing():
    net = net_with("neighbor b filter-list L out", PATHS)
    assert statuses(run_of(net, counters())) == "nn"
    assert statuses(run_of(net, counters(), actions=1)) == "??"


def test_routers_whose_lists_have_the_same_names_do_not_share_results():
    net = net_with("neighbor b filter-list L out", PATHS).path("a", PREFIX, as_path=(64600,))
    net.configure("b", *lines("neighbor a filter-list L out; bgp as-path access-list L permit _64600_"))
    net.path("b", PREFIX, as_path=(64600,)).send("b", "a", PREFIX)
    assert statuses(run_of(net, counters(), counters("b", source="b.conf"))) == "YnY"


def test_routers_that_share_a_file_share_its_lines():
    net = net_with(IN, PLAIN).configure("b", *lines(PLAIN))
    net.state("b", config=net.routers["a"].config)
    parts = (FilePart(1, "a.conf", "lab/a.conf"),)
    run = run_of(net, counters(parts=parts), counters("b", {"M permit 20": 9}, parts=parts))
    assert [(each.nodes, each.matched_on) for each in coverage_of(run).entries] == [
        (("a", "b"), ()),
        (("a", "b"), ("b",)),
    ]
    assert lcov(coverage_of(run)) == "TN:\nSF:lab/a.conf\nDA:3,0\nDA:5,1\nLF:2\nLH:1\nend_of_record\n"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (f"{IN}; {PLAIN}", f"{IN}; network 10.0.0.0/8; {PLAIN}", "Yn"),
        (f"{IN}; {PLAIN}", f"{IN}; {OUT}; {PLAIN}", "Yn"),
        (f"{IN}; {OUT}; {PLAIN}", f"{IN}; {PLAIN}", "?n"),
        (f"{IN}; {PLAIN}", f"{OUT}; {PLAIN}", "nn"),
        (f"{IN}; {PLAIN}", f"{IN}; {PLAIN.replace('tag 1', 'tag 2')}", "nn"),
    ],
)
def test_an_applied_config_keeps_the_matches_of_a_policy_that_it_leaves_alone(old, new, expected):
    before = counters(counts={"M deny 10": 1}, config=net_with("", old).routers["a"].config, source="old.conf")
    assert statuses(run_of(net_with("", new), before, counters(source="new.conf"))) == expected + "Yn"


def test_lines_that_change_an_entry_do_not_cover_the_files_own():
    net = net_with(IN, PLAIN)
    first = net.routers["a"].config
    longer = appended(NodeFile(first.encode(), "a.conf"), b"route-map M deny 10\n match tag 2", "a step")
    net.state("a", config=longer.content.decode())
    coverage = coverage_of(run_of(net, counters(config=first), counters(counts={"M deny 10": 1}, parts=longer.parts)))
    assert [(each.file, each.line, each.status) for each in coverage.entries] == [
        ("a step", 2, "matched"),
        ("a.conf", 3, "unmatched"),
        ("a.conf", 5, "unmatched"),
    ]
    assert "a step" not in lcov(coverage)


def test_an_edited_file_is_not_cited_for_its_earlier_lines():
    old = net_with(IN, "route-map M permit 5").routers["a"].config
    run = run_of(net_with(IN, PLAIN), counters(counts={"M permit 5": 1}, config=old), counters())
    assert [each.file for each in coverage_of(run).matched] == ["an earlier version of a.conf"]
    assert "LH:0" in lcov(coverage_of(run))


def coverage_check(run):
    (check,) = (each for each in judge(run).scenarios[0].steps[0].checks if each.name == "coverage")
    return check.status, [finding.code for finding in check.findings]


@pytest.mark.parametrize(
    ("minimum", "expected"),
    [
        (1 / 3, ("passed", [])),
        (0.5, ("error", ["unmeasured-coverage"])),
        (2 / 3, ("error", ["unmeasured-coverage"])),
        (0.67, ("failed", ["low-coverage"])),
    ],
)
def test_an_unmeasured_entry_neither_meets_the_minimum_nor_misses_it(minimum, expected):
    counted = counters(counts={"M permit 10": 4, "M permit 30": 4})
    run = run_of(net_with(REDISTRIBUTED, GOTO), counted, min_coverage=minimum)
    assert coverage_check(replace(run, all_scenarios=True)) == expected
    assert coverage_check(run) == ("skipped", [])


def test_a_minimum_is_an_error_where_nothing_was_measured():
    no_policy = replace(run_of(BgpNet("a b"), min_coverage=0.0), all_scenarios=True)
    whole = replace(run_of(net_with(IN, PLAIN), counters(), min_coverage=0.5), all_scenarios=True)
    no_counters = replace(whole, baseline=replace(whole.baseline, counters=None))
    stopped = replace(whole, scenarios=recording(whole.intent, whole.baseline, error="it broke").scenarios)
    for run in (no_policy, no_counters, stopped):
        assert coverage_check(run) == ("error", ["unmeasured-coverage"])


def test_the_page_shows_names_as_text_and_says_when_there_are_no_counters():
    run = run_of(net_with(IN, "route-map <b> permit 10"), counters(source="<i>\nSF:x"))
    files = run_reports(run, judge(run), coverage_of(run))
    assert b"route-map &lt;b&gt; permit 10" in files["report.html"]
    assert b"<i>\nSF" not in files["report.html"]
    assert files["coverage.lcov"].count(b"\nSF:") == 1
    old = replace(run, baseline=replace(run.baseline, counters=None))
    files = run_reports(old, judge(old), coverage_of(old))
    assert b"holds no policy counters" in files["report.html"]
    assert "coverage.lcov" not in files


def test_a_stored_run_gives_the_same_coverage_and_an_older_one_says_that_it_has_none(tmp_path):
    first, later = (run_of(net_with(IN, PLAIN), counters(counts={entry: 1})) for entry in ("M permit 20", "M deny 10"))
    run = recording(first.intent, first.baseline, later.baseline, first.baseline)
    assert statuses(run) == "YY"
    RunReport(run, Checks()).store(tmp_path)
    assert api.coverage(tmp_path) == api.load(tmp_path).coverage == coverage_of(run)
    for older in ("run", "sweep"):
        with pytest.raises(api.InputError, match="holds no policy counters"):
            api.coverage(Path(__file__).parents[1] / "compatibility/with-manifests" / older)
