"""What the generated policies of the live tests do not reach: unknown clauses, and how a config is read."""

from dataclasses import replace

import pytest

from fabriclab.analysis.frr.config import parse_config
from fabriclab.analysis.frr.policy import PolicyRoute, apply_filters

ROUTE = PolicyRoute("10.1.0.0/24", "65001 65002", frozenset({"1:1"}))
ATTACHED = "router bgp 1; neighbor G peer-group; neighbor N peer-group G; neighbor G route-map M in; exit; "
NEVER, NEEDS = "match origin egp", "match ip address prefix-list L"

CASES = {
    "an unknown clause": ("route-map M permit 1; match rpki valid", None),
    "beside one that fails": (f"route-map M permit 1; match rpki valid; {NEVER}", False),
    "after the entry that decides": ("route-map M permit 1; route-map M deny 2; match rpki valid", True),
    "an unknown set, not read": ("route-map M permit 1; set metric rtt", True),
    "and read": ("route-map M permit 1; set metric rtt; on-match next; route-map M permit 2; match metric 5", None),
    "sets whose order decides": (
        "bgp as-path access-list A permit _7_; route-map M permit 1; set as-path prepend 7; set as-path exclude 7;"
        "on-match next; route-map M permit 2; match as-path A",
        None,
    ),
    "a regex that Python reads otherwise": (
        r"bgp as-path access-list A permit \d; route-map M permit 1; match as-path A",
        None,
    ),
    "a later clause of one type": (f"route-map M permit 1; {NEVER}; match origin igp", True),
    "an entry that is taken back": ("route-map M deny 1; route-map M permit 2; no route-map M deny 1", True),
    "numbering without seq": (
        f"ip prefix-list L deny any; ip prefix-list L seq 4 permit 10.1.0.0/24; route-map M permit 1; {NEEDS}",
        True,
    ),
    "a seq that is used again": (
        f"ip prefix-list L seq 5 permit any; ip prefix-list L seq 5 permit 10.2.0.0/24; route-map M permit 1; {NEEDS}",
        False,
    ),
    "endless calls": ("route-map M permit 1; call M", False),
    "the neighbour's own map": ("route-map O permit 1; router bgp 1; neighbor N route-map O in", True),
    "its map for the other way": ("route-map O permit 1; router bgp 1; neighbor N route-map O out", False),
}


def decide(lines, route=ROUTE):
    return apply_filters(parse_config((ATTACHED + lines).replace(";", "\n")), "N", "in", route)


@pytest.mark.parametrize(("lines", "permitted"), CASES.values(), ids=CASES)
def test_a_policy_permits_denies_or_is_unknown(lines, permitted):
    assert decide(lines).permitted is permitted


def test_a_neighbour_from_a_listen_range_has_the_policy_of_its_peer_group():
    config = parse_config((ATTACHED + "route-map M deny 1").replace(";", "\n"))
    assert apply_filters(config, "G", "in", ROUTE).permitted is False


def test_an_attribute_that_was_not_recorded_is_not_taken_for_its_default():
    lines = "route-map M permit 1; match tag 7"
    assert decide(lines).permitted is False
    assert decide(lines, replace(ROUTE, unknown=frozenset({"tag"}))).permitted is None
